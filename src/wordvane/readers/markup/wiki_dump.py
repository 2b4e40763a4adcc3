"""Reading of the articles in a MediaWiki XML dump.

In XML, an unescaped `<` always starts a tag, so the dump can be split after any `</page>` and the
chunks can be parsed in parallel. No chunk includes the XML prolog, so a DTD is never processed.
"""

import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from typing import IO, TYPE_CHECKING

from wordvane.errors import CorpusError
from wordvane.io.streams import (
    READ_CHUNK_BYTES,
    UTF16_BYTE_ORDER_MARKS,
    decode_chunks,
    read_chunks,
)
from wordvane.readers.markup.html_elements import find_root_tag
from wordvane.readers.markup.wikitext import to_plain_text
from wordvane.runtime.threads import map_in_threads

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

_ROOT_TAG_PATTERN = re.compile(rb"<mediawiki(?:\s[^<>]*)?>")
_REDIRECT_PATTERN = re.compile(r"\s*#(?:REDIRECT|重定向|重新導向)", re.IGNORECASE)
_ALPHANUMERIC_PATTERN = re.compile(r"[^\W_]")
_PAGE_END_TAG = b"</page>"
_REVISION_START_TAG = b"<revision>"
_MAX_REVISION_BYTES = 64 << 20  # Wikipedia limits the text of a revision to 2 MB.
_ARTICLE_NAMESPACE_ID = "0"
_FILE_NAMESPACE_ID = "6"
_CATEGORY_NAMESPACE_ID = "14"


@dataclass(frozen=True)
class _PageChunk:
    """Consecutive pages of a dump, wrapped in a root element so that they parse on their own."""

    xml: bytes
    first_line_number: int


@dataclass(frozen=True)
class SiteInfo:
    """The <siteinfo> of a dump. `namespace_ids` maps each localized namespace name to its id."""

    namespace_ids: dict[str, str]

    @property
    def hidden_namespaces(self) -> list[str]:
        """The names of the file and category namespaces, whose links are not part of the text."""
        return [
            name
            for name, namespace_id in self.namespace_ids.items()
            if namespace_id in (_FILE_NAMESPACE_ID, _CATEGORY_NAMESPACE_ID)
        ]

    def get_namespace_id(self, page_fields: Mapping[str, "Element"]) -> str:
        """Return a page's namespace id, given the child elements of its <page> by tag."""
        if "ns" in page_fields:
            return page_fields["ns"].text
        # Dumps from before 2012 have the namespace only as a prefix of the title.
        title = page_fields["title"].text if "title" in page_fields else None
        prefix, colon, _ = (title or "").partition(":")
        if colon and prefix in self.namespace_ids:
            return self.namespace_ids[prefix]
        return _ARTICLE_NAMESPACE_ID


def is_wiki_dump(head: str) -> bool:
    return find_root_tag(head) == "mediawiki"


def read_wiki_dump(
    stream: IO[bytes], name: str, thread_count: int, script: str | None, skip_counts: Counter[str]
) -> Iterator[str]:
    """Yield each article's text, one paragraph per line. Count other pages in `skip_counts`."""

    def extract_articles(root: "Element", site: SiteInfo) -> tuple[list[str], Counter[str]]:
        wikitexts, chunk_skip_counts = _extract_article_wikitexts(root, site)
        texts = to_plain_text(wikitexts, site.hidden_namespaces, script)
        articles = list(filter(_ALPHANUMERIC_PATTERN.search, texts))
        if len(articles) < len(texts):
            chunk_skip_counts["pages without prose"] = len(texts) - len(articles)
        return articles, chunk_skip_counts

    with closing(map_page_chunks(extract_articles, stream, name, thread_count)) as results:
        for articles, chunk_skip_counts in results:
            skip_counts.update(chunk_skip_counts)
            yield from articles


def map_page_chunks[T](
    function: Callable[["Element", SiteInfo], T], stream: IO[bytes], name: str, thread_count: int
) -> Generator[T, None, None]:
    """Parse chunks of pages in parallel, and yield `function(root element, site)` for each."""
    chunks = _iterate_page_chunks(_read_utf8_chunks(stream, name), name)
    first_chunk = next(chunks)
    namespaces = _parse_page_chunk(first_chunk, name).iterfind("siteinfo/namespaces/namespace")
    site = SiteInfo({element.text: element.get("key") for element in namespaces if element.text})
    yield from map_in_threads(
        lambda chunk: function(_parse_page_chunk(chunk, name), site),
        chain([first_chunk], chunks),
        thread_count,
    )


def _read_utf8_chunks(stream: IO[bytes], name: str) -> Iterator[bytes]:
    """Convert UTF-16 to UTF-8. UTF-8 is left for the XML parser to validate in parallel."""
    head = stream.read(READ_CHUNK_BYTES)
    chunks = chain([head], read_chunks(stream))
    if head.startswith(UTF16_BYTE_ORDER_MARKS):
        return map(str.encode, decode_chunks(chunks, name, None, CorpusError))
    return chunks


def _iterate_page_chunks(chunks: Iterator[bytes], name: str) -> Iterator[_PageChunk]:
    """Regroup a dump's byte chunks into XML documents that each contain whole <page> elements."""
    head = next(chunks)
    root_tag = _ROOT_TAG_PATTERN.search(head)
    if root_tag is None:
        raise CorpusError(f"{name} is not a MediaWiki dump. Use the dump as it was published.")
    line_number = 1 + head.count(b"\n", 0, root_tag.end())
    buffer = b""
    for chunk in chain([head[root_tag.end() :]], chunks):
        pages, end_tag, buffer = (buffer + chunk).rpartition(_PAGE_END_TAG)
        if end_tag:
            xml = b"".join([b"<mediawiki>", pages, end_tag, b"</mediawiki>"])
            yield _PageChunk(xml, line_number)
            line_number += pages.count(b"\n")
        else:
            # One page's history may not fit in memory, so keep only its latest revision so far.
            first_offset = buffer.find(_REVISION_START_TAG)
            last_offset = buffer.rfind(_REVISION_START_TAG)
            if first_offset < last_offset:
                line_number += buffer.count(b"\n", first_offset, last_offset)
                buffer = buffer[:first_offset] + buffer[last_offset:]
        if len(buffer) > _MAX_REVISION_BYTES:
            raise CorpusError(
                f"{name} has no </page> tag in the {_MAX_REVISION_BYTES >> 20} MB after line "
                f"{line_number}. Use a dump of pages, such as pages-articles."
            )
    # No end tag is added to the last chunk, so that a truncated dump fails to parse.
    yield _PageChunk(b"<mediawiki>" + buffer, line_number)


def _parse_page_chunk(chunk: _PageChunk, name: str) -> "Element":
    from lxml import etree

    try:
        return etree.fromstring(chunk.xml, etree.XMLParser(huge_tree=True))
    except etree.XMLSyntaxError as error:
        # Remove lxml's line number from its message, because it is relative to the chunk.
        reason = re.split(r",? line \d", error.msg)[0].strip()
        line_number = chunk.first_line_number + error.lineno - 1
        raise CorpusError(
            f"{name} is corrupt or truncated at line {line_number} ({reason}). Download it again "
            "or, if it is a concatenation of several dumps, pass them as separate files."
        ) from None


def _extract_article_wikitexts(root: "Element", site: SiteInfo) -> tuple[list[str], Counter[str]]:
    """Return the wikitext of each article, and the number of other pages by reason."""
    wikitexts = []
    skip_counts = Counter[str]()
    for page in root.iter("page"):
        page_fields = {child.tag: child for child in page}  # The last <revision> replaces others.
        if site.get_namespace_id(page_fields) != _ARTICLE_NAMESPACE_ID:
            skip_counts["pages outside the articles"] += 1
            continue
        revision = {child.tag: child.text for child in page_fields.get("revision", ())}
        wikitext = revision.get("text") or ""
        if "redirect" in page_fields or _REDIRECT_PATTERN.match(wikitext):
            skip_counts["redirects"] += 1
        elif revision.get("model", "wikitext") != "wikitext":
            skip_counts["pages of code or data"] += 1
        else:
            wikitexts.append(wikitext)
    return wikitexts, skip_counts
