"""The readers of files that are not tables. Each yields text with one document per line."""

from collections.abc import Iterator

from wordvane.io.streams import iterate_lines
from wordvane.options.declarations import Options
from wordvane.readers.layout import ReadReport
from wordvane.readers.markup import subtitles, web_pages, wiki_dump, wikiextractor
from wordvane.readers.sources import Source, ensure_trailing_newline


def read_plain_text(source: Source, options: Options) -> Iterator[str]:
    """Yield a file's text in chunks, as one line if the whole file is to be one document."""
    chunks = source.iterate_text(options.encoding)
    if options.document == "file":
        chunks = (chunk.replace("\n", " ") for chunk in chunks)
    return ensure_trailing_newline(chunks)


def read_web_page(source: Source, options: Options, report: ReadReport) -> Iterator[str]:
    paragraphs = web_pages.extract_paragraphs("".join(source.iterate_text(options.encoding)))
    yield _format_as_document_lines("\n".join(paragraphs), options)


def read_subtitles(source: Source, options: Options, report: ReadReport) -> Iterator[str]:
    lines = iterate_lines(source.iterate_text(options.encoding))
    yield _format_as_document_lines(subtitles.extract_subtitle_text(lines), options)


def read_mediawiki(source: Source, options: Options, report: ReadReport) -> Iterator[str]:
    articles = wiki_dump.read_wiki_dump(
        source.stream, source.name, options.workers or 0, options.script, report.skip_counts
    )
    return (_format_as_document_lines(article, options) for article in articles)


def read_wikiextractor(source: Source, options: Options, report: ReadReport) -> Iterator[str]:
    articles = wikiextractor.iterate_articles(iterate_lines(source.iterate_text(options.encoding)))
    return (_format_as_document_lines(article, options) for article in articles)


def _format_as_document_lines(article: str, options: Options) -> str:
    """Return `article` with one line per paragraph, or as one line if each file is a document."""
    return (article.replace("\n", " ") if options.document == "file" else article) + "\n"
