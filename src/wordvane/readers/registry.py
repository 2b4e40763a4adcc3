"""The registry of file formats: how each is detected and opened, and which options it supports.

To add a format, write its reader, add a record to `_FILE_FORMATS`, and add its name to `FileKind`
in options/keywords.py.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

from wordvane.errors import CorpusError, wrap_file_errors
from wordvane.io.streams import HEAD_BYTES, UTF16_BYTE_ORDER_MARKS, peek_head, resolve_encoding
from wordvane.options.conflicts import reject_unused_options
from wordvane.options.declarations import LAYOUT_OPTIONS, Options
from wordvane.readers import format_detection, text_files
from wordvane.readers.format_detection import FileHead
from wordvane.readers.layout import Layout, ReadReport, SourceReader, TableReader, TextReader
from wordvane.readers.markup import subtitles, web_pages, wiki_dump, wikiextractor
from wordvane.readers.sources import Source, read_files
from wordvane.readers.tables import delimited, json_files, structured
from wordvane.readers.text_files import read_plain_text
from wordvane.runtime.option_syntax import format_option

_FILE_OPTIONS = ("encoding", "kind", "document")
_COLUMN_OPTIONS = ("column", "cells", "group", "order", "date_format")
_HEADER_OPTIONS = ("skip_rows", "header")
# In these encodings, the bytes of a line feed and a space never occur inside another character.
_SPLITTABLE_ENCODINGS = ("utf-8", "big5", "gb18030")


@dataclass(frozen=True)
class FileFormat:
    """How one format of corpus files is detected and opened.

    Attributes:
        kind: The value of the `kind` option that selects the format.
        open_file: Returns a TableReader, or lazily yields text with one document per line.
        matches_content: Returns whether the start of a file is in this format.
        suffixes: The file suffixes that select the format.
        overrides_suffix: Whether matching content takes precedence over another format's suffix.
        layout_options: The parsing options, such as `separator`, that have an effect on the format.
    """

    kind: str
    open_file: Callable[[Source, Options, ReadReport], TableReader | Iterator[str]]
    matches_content: Callable[[FileHead, Options], bool]
    suffixes: Collection[str] = ()
    overrides_suffix: bool = False
    layout_options: Collection[str] = _FILE_OPTIONS


def _reject_unsupported_file(content_description: str, source: Source, *_: object) -> NoReturn:
    raise CorpusError(
        f"{source.name} contains {content_description}, not plain text. Exclude it or, to read it "
        f"as text anyway, pass {format_option('kind', 'text')}."
    )


# The known file formats. If a file's content matches several of them, the first one applies.
_FILE_FORMATS = (
    FileFormat(
        "parquet",
        lambda source, *_: structured.open_parquet(source),
        lambda head, _: head.data.startswith(b"PAR1\x15"),
        suffixes=(".parquet", ".pq"),
        overrides_suffix=True,
        layout_options=_FILE_OPTIONS + _COLUMN_OPTIONS,
    ),
    FileFormat(
        "workbook",
        structured.open_workbook,
        lambda head, _: head.data.startswith(b"PK\3\4"),  # Other zip files are read as archives.
        suffixes=(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
        overrides_suffix=True,
        layout_options=(*_FILE_OPTIONS, *_COLUMN_OPTIONS, *_HEADER_OPTIONS, "sheet"),
    ),
    FileFormat(
        "mediawiki",
        text_files.read_mediawiki,
        lambda head, _: wiki_dump.is_wiki_dump(head.text),
        overrides_suffix=True,
    ),
    FileFormat(
        "json",
        lambda source, options, _: json_files.open_json_file(source, options),
        lambda head, _: format_detection.has_json_objects(head),
        suffixes=(".jsonl", ".ndjson", ".json"),
        overrides_suffix=True,
        layout_options=_FILE_OPTIONS + _COLUMN_OPTIONS,
    ),
    FileFormat(
        "html",
        text_files.read_web_page,
        lambda head, _: web_pages.is_html_page(head.text),
        suffixes=(".html", ".htm", ".xhtml"),
    ),
    FileFormat(
        "subtitles",
        text_files.read_subtitles,
        lambda head, _: subtitles.is_subtitle_file(head.text),
    ),
    FileFormat(
        "wikiextractor",
        text_files.read_wikiextractor,
        lambda head, _: wikiextractor.has_article_tag(head.text),
    ),
    FileFormat(
        "xml",
        partial(_reject_unsupported_file, "XML in an unsupported format"),
        lambda head, _: head.text.lstrip().startswith("<?xml"),
    ),
    FileFormat(
        "binary vectors",
        partial(_reject_unsupported_file, "word vectors"),
        lambda head, _: format_detection.has_binary_vectors(head),
    ),
    FileFormat(
        "csv",
        delimited.open_delimited_file,
        format_detection.is_delimited_table,
        suffixes=(".csv", ".tsv", ".tab"),
        layout_options=(*_FILE_OPTIONS, *_COLUMN_OPTIONS, *_HEADER_OPTIONS, "separator", "quoting"),
    ),
    FileFormat(
        "text vectors",
        partial(_reject_unsupported_file, "word vectors"),
        lambda head, _: format_detection.has_text_vectors(head),
    ),
    FileFormat(
        "text", lambda source, options, _: read_plain_text(source, options), lambda *_: True
    ),
)
_FILE_FORMATS_BY_KIND = {file_format.kind: file_format for file_format in _FILE_FORMATS}

_LAYOUT_OPTIONS_BY_KIND: dict[str, Collection[str]] = {
    **{file_format.kind: file_format.layout_options for file_format in _FILE_FORMATS},
    "unopened": LAYOUT_OPTIONS,  # Files whose format is not known yet may support any option.
    "frame": _COLUMN_OPTIONS,
    "objects": (),
    "prepared": (),
}
_KIND_DESCRIPTIONS = {
    "frame": "a data frame",
    "objects": "a corpus in memory",
    "prepared": "a prepared corpus, which was created without this option",
}


def _detect_file_format(suffix: str, head_bytes: bytes, options: Options) -> FileFormat:
    """Return the format of a file, given its suffix and its first bytes.

    In order of precedence, it is selected by the `kind` option (the user's choice of format), by
    content that is unambiguous, by the suffix, and by any other matching content.
    """
    if options.kind:
        return _FILE_FORMATS_BY_KIND[options.kind]
    head = format_detection.decode_head(head_bytes)
    for file_format in _FILE_FORMATS:
        if file_format.overrides_suffix and file_format.matches_content(head, options):
            return file_format
    for file_format in _FILE_FORMATS:
        if suffix in file_format.suffixes:
            return file_format
    return next(
        file_format
        for file_format in _FILE_FORMATS
        if not file_format.overrides_suffix and file_format.matches_content(head, options)
    )


def open_source(source: Source, options: Options, report: ReadReport) -> SourceReader:
    """Detect the format of `source`, and return its reader."""
    head_bytes, stream = peek_head(source.stream)
    file_format = _detect_file_format(source.suffix, head_bytes, options)
    content = file_format.open_file(Source(source.name, stream), options, report)
    if isinstance(content, TableReader):
        return content
    return TextReader(source.name, Layout(file_format.kind), content)


def validate_layout_options(options: Options, source_kinds: Sequence[str]) -> None:
    """Raise OptionError if a parsing option, such as `column`, applies to none of the inputs.

    `source_kinds` has the format of each input, such as "csv" or "text".
    """
    if not source_kinds:
        return
    supported_names = {name for kind in source_kinds for name in _LAYOUT_OPTIONS_BY_KIND[kind]}
    unused_options = {
        name: getattr(options, name)
        for name in LAYOUT_OPTIONS
        if name in options.origins and name not in supported_names and not options.is_default(name)
    }
    description = _KIND_DESCRIPTIONS.get(source_kinds[0], f"{source_kinds[0]} input")
    reject_unused_options(unused_options, f"on {description}")


def is_splittable_file(path: Path, options: Options) -> bool:
    """Return whether `path` is plain text that can be read starting from any line."""
    with wrap_file_errors(f"read {path}"), open(path, "rb") as file:
        head_bytes = file.read(HEAD_BYTES)
        suffix = Source(str(path), file).suffix
    if (
        options.document != "line"
        or resolve_encoding(options.encoding).name not in _SPLITTABLE_ENCODINGS
        or head_bytes.startswith(UTF16_BYTE_ORDER_MARKS)
        or _detect_file_format(suffix, head_bytes, options).kind != "text"
    ):
        return False
    # The content of a compressed file or an archive differs from its bytes on disk.
    content_heads = read_files([path], lambda source: iter([source.stream.read(HEAD_BYTES)]))
    return list(content_heads) == [head_bytes]
