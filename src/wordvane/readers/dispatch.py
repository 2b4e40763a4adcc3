"""Reading of any corpus: files, a data frame, or documents in memory.

These functions take a corpus whose paths have been resolved by `resolve_paths`.
"""

from collections.abc import Callable, Generator, Iterator

from wordvane.errors import CorpusError
from wordvane.options.declarations import ORIGIN_CHOSEN, Options
from wordvane.readers.layout import ReadReport, SourceReader, TableReader, TextReader
from wordvane.readers.logs.event_log import EventChunk, read_sequences, read_table_events
from wordvane.readers.markup import wikiextractor
from wordvane.readers.python_objects import Fragment, read_python_object
from wordvane.readers.registry import open_source
from wordvane.readers.sources import CorpusFiles, CorpusSource, get_corpus_kind, read_files
from wordvane.readers.tables.cells import read_table_documents
from wordvane.readers.tables.structured import open_data_frame
from wordvane.runtime.option_syntax import format_option


def read_corpus(corpus: CorpusSource, options: Options, report: ReadReport) -> Generator[Fragment]:
    """Yield the documents of `corpus` in chunks of text or of token lists.

    If `options.group` names columns, all table rows with the same values there form one document.
    """
    if get_corpus_kind(corpus) == "objects":
        yield from read_python_object(corpus)
    elif options.group is None:
        yield from read_sources(
            corpus, options, report, lambda reader: read_fragments(reader, options, report)
        )
    else:
        yield from read_sequences(read_events(corpus, options, report), options, report)


def read_events(corpus: CorpusSource, options: Options, report: ReadReport) -> Iterator[EventChunk]:
    """Yield the rows of an event log (a table with one item per row) from files or a data frame."""

    def read_source_events(reader: SourceReader) -> Iterator[EventChunk]:
        return read_table_events(require_table(reader, "group"), options, report)

    return read_sources(corpus, options, report, read_source_events)


def read_sources[T](
    corpus: CorpusSource,
    options: Options,
    report: ReadReport,
    read_source: Callable[[SourceReader], Iterator[T]],
) -> Iterator[T]:
    """Call `read_source` with a reader for each file of `corpus`, and chain the results.

    If `corpus` is a data frame, `read_source` is called once, with a reader for the frame.
    """
    if isinstance(corpus, CorpusFiles):
        return read_files(corpus, lambda source: read_source(open_source(source, options, report)))
    return read_source(open_data_frame(corpus))


def read_fragments(
    reader: SourceReader, options: Options, report: ReadReport
) -> Iterator[Fragment]:
    """Yield the documents of one open file or data frame, in chunks of text or of token lists.

    For the JSON articles of WikiExtractor, the column "text" is the default, and HTML is removed.
    """
    if isinstance(reader, TextReader):
        report.add_layout(reader.layout.to_record())
        return reader.chunks
    if reader.layout.kind == "json" and wikiextractor.has_article_keys(reader.column_names):
        options = options.fill_unset_values(ORIGIN_CHOSEN, {"column": "text"})
        return (
            wikiextractor.strip_html_from_lines(fragment) if isinstance(fragment, str) else fragment
            for fragment in read_table_documents(reader, options, report)
        )
    return read_table_documents(reader, options, report)


def require_table(reader: SourceReader, option_name: str) -> TableReader:
    """Return `reader` if it reads a table, or raise CorpusError that `option_name` needs one."""
    if isinstance(reader, TextReader):
        raise CorpusError(
            f"{format_option(option_name)} requires a table, but {reader.source_name} is "
            f"{reader.layout.kind} input, not a table. Remove the option, or exclude the file."
        )
    return reader
