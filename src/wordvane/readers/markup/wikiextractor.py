"""Extraction of articles from the output of WikiExtractor, in its <doc> and JSON formats."""

import html
import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from wordvane.io.streams import iterate_lines
from wordvane.readers.markup.web_pages import extract_paragraphs

_START_TAG = '<doc id="'
_START_TAG_PATTERN = re.compile(rf"^[ \t]*{_START_TAG}", re.MULTILINE)
_JSON_KEYS = {"id", "url", "title", "text"}


def has_article_tag(head: str) -> bool:
    """Return whether any line starts an article. A split file may begin inside an article."""
    return _START_TAG in head and bool(_START_TAG_PATTERN.search(head))


def has_article_keys(keys: Iterable[str]) -> bool:
    """Return whether `keys` include all keys of an article in WikiExtractor's JSON output."""
    return _JSON_KEYS.issubset(keys)


def iterate_articles(lines: Iterable[str]) -> Iterator[str]:
    """Yield the text between <doc> tags, with one paragraph per line."""
    for is_tag, group in groupby(lines, lambda line: line.startswith(("</doc>", _START_TAG))):
        if not is_tag and (paragraphs := [_strip_html(line) for line in group if line.strip()]):
            yield "\n".join(paragraphs)


def strip_html_from_lines(text: str) -> str:
    return "".join(f"{_strip_html(line)}\n" for line in iterate_lines([text]))


def _strip_html(line: str) -> str:
    """Remove the HTML tags that WikiExtractor leaves in the text in escaped form."""
    if "&" not in line and "<" not in line:
        return line
    return " ".join(extract_paragraphs(html.unescape(line)))
