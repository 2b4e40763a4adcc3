"""Reading of untokenized documents together with a key: an id, or a file name and a number."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from wordvane.errors import CorpusError
from wordvane.io.streams import iterate_lines
from wordvane.options.conflicts import make_exclusion_error, reject_unused_options
from wordvane.options.declarations import ORIGIN_GIVEN, Options
from wordvane.readers.dispatch import read_fragments, read_sources, require_table
from wordvane.readers.layout import ReadReport, SourceReader, TableReader, to_cell_list
from wordvane.readers.logs.event_log import EventChunk, normalize_column, read_table_events
from wordvane.readers.python_objects import Fragment
from wordvane.readers.registry import open_source, validate_layout_options
from wordvane.readers.sources import CorpusFiles, CorpusSource, Source, get_corpus_kind, read_files
from wordvane.readers.tables.cells import join_sentence_cells, read_cells
from wordvane.readers.tables.columns import find_column_index, select_columns
from wordvane.runtime.option_syntax import format_option, format_value
from wordvane.tokenization.document_types import is_missing, to_document_list


class KeyedDocument(NamedTuple):
    """A document's key, and its content as a string or a list of tokens."""

    key: Any
    content: Any


def read_keyed_documents(
    corpus: CorpusSource, id_column: str | int | None, options: Options, report: ReadReport
) -> Iterator[KeyedDocument]:
    """Yield the non-empty documents of resolved paths, a data frame, a mapping or a list.

    The key is the cell in `id_column`. Without one, it is "file:number" for files, the key for a
    mapping, and the index for a data frame or a list.
    """
    corpus_kind = get_corpus_kind(corpus)
    validate_layout_options(options, [corpus_kind])
    if corpus_kind == "objects":
        if id_column is not None:
            remedy = "pass a table or a mapping from ids to texts"
            reject_unused_options({"id": id_column}, "on a corpus that has no columns", remedy)
        documents = _read_python_documents(corpus)
    elif id_column is None:
        documents = read_sources(
            corpus,
            options,
            report,
            lambda reader: _read_numbered_documents(reader, options, report),
        )
    else:
        # Header detection treats the first row as a header if it contains a column name that the
        # `group` option lists. Set `group` to `id_column`, so that a row with the name of the
        # document id column is detected as the header.
        opening_options = options.replace_values(ORIGIN_GIVEN, {"group": id_column})
        documents = read_sources(
            corpus,
            opening_options,
            report,
            lambda reader: _read_documents_with_ids(reader, id_column, options, report),
        )
    for document in documents:
        content = document.content
        if is_missing(content) or not (content.strip() if isinstance(content, str) else content):
            report.skip_counts["empty documents"] += 1
        else:
            yield document
    validate_layout_options(options, report.source_kinds)


def require_unique_keys(documents: Iterable[KeyedDocument]) -> Iterator[KeyedDocument]:
    """Yield `documents`, and raise CorpusError if a key repeats or if there is no document."""
    seen_keys = set[str]()
    for document in documents:
        if str(document.key) in seen_keys:
            raise CorpusError(
                f"Two documents have the key {format_value(document.key)}. Give each a unique id, "
                f"or remove {format_option('id')} to key the documents by file and number."
            )
        seen_keys.add(str(document.key))
        yield document
    if not seen_keys:
        raise CorpusError(
            f"The collection has 0 documents. Check the path and {format_option('column')}."
        )


def parse_document_key(key: str) -> tuple[str, int]:
    """Split a key of the form "file:number" into the file name and the number."""
    source_name, _, number = key.rpartition(":")
    return source_name, int(number)


def read_key_value_pairs(files: CorpusFiles, options: Options) -> Iterator[tuple[str, str]]:
    """Yield the cells in the columns `options.group` and `options.column` of each row.

    A .json file may instead contain one object that maps keys to values.
    """

    def read_source_pairs(source: Source) -> Iterator[EventChunk]:
        """Return one file's keys and values, in chunks with a key column and a value column."""
        table = require_table(open_source(source, options, ReadReport()), "group")
        if source.suffix == ".json" and not options.header and len(table.sample_rows) == 1:
            return iter([EventChunk(list(table.sample_rows[0]), [table.column_names], None)])
        return read_table_events(table, options, ReadReport())

    for chunk in read_files(files, read_source_pairs):
        keys, _ = normalize_column(chunk.group_columns[0], "NFC")
        values, _ = normalize_column(chunk.items, "NFC")
        yield from zip(keys.to_pylist(), values.to_pylist(), strict=True)


def _read_python_documents(corpus: object) -> Iterator[KeyedDocument]:
    """Pair each document with its key in a mapping or Series, or with its index in a list."""
    if hasattr(corpus, "items"):  # This is a mapping or a pandas Series.
        keys = [key for key, _ in corpus.items()]
        return map(KeyedDocument, keys, to_document_list([text for _, text in corpus.items()]))
    return map(KeyedDocument._make, enumerate(to_document_list(corpus)))


def _read_numbered_documents(
    reader: SourceReader, options: Options, report: ReadReport
) -> Iterator[KeyedDocument]:
    """Yield documents with the key "file:number" (from 1), or the row index for a data frame."""
    if isinstance(reader, TableReader):
        reader = join_sentence_cells(reader, options)
    is_data_frame = reader.layout.kind == "frame"
    for index, content in enumerate(_split_into_documents(read_fragments(reader, options, report))):
        key = index if is_data_frame else f"{reader.source_name}:{index + 1}"
        yield KeyedDocument(key, content)


def _split_into_documents(fragments: Iterable[Fragment]) -> Iterator[object]:
    """Split chunks of text into lines, and arrays of token lists into lists, one per document."""
    for is_text, group in groupby(fragments, lambda fragment: isinstance(fragment, str)):
        if is_text:
            yield from iterate_lines(group)
        else:
            for token_lists in group:
                yield from to_cell_list(token_lists)


def _read_documents_with_ids(
    reader: SourceReader, id_column: str | int, options: Options, report: ReadReport
) -> Iterator[KeyedDocument]:
    """Yield the document in each row of a table, with the row's cell in `id_column` as its key."""
    table = require_table(reader, "id")
    id_index = find_column_index(table, str(id_column), "id")
    layout, column_indices = select_columns(table, options, excluded_index=id_index)
    if len(column_indices) != 1:  # The whole row is the document, so no cell is left for an id.
        raise make_exclusion_error(id=id_column, cells=layout.cells)
    report.add_layout(layout.to_record())
    row_number = 0
    for cells, ids in join_sentence_cells(table, options).read_columns([*column_indices, id_index]):
        keys, has_integer_keys = normalize_column(ids, "NFC")
        contents = _split_into_documents(read_cells(cells, layout, table.source_name))
        for key, content in zip(keys.to_pylist(), contents, strict=True):
            row_number += 1
            if not key and content:
                raise CorpusError(
                    f"{table.source_name}: row {row_number:,} of the data has no id. Add one."
                )
            yield KeyedDocument(int(key) if has_integer_keys and key else key, content)
