"""Extraction of the visible text of an HTML page, with one paragraph per block element."""

import re
from typing import TYPE_CHECKING

from wordvane.readers.markup.html_elements import UNSPACED_SCRIPT_RANGES, find_root_tag

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_BLOCK_SELECTOR = (
    "address, article, aside, blockquote, br, caption, center, dd, details, dialog, dir, div, dl, "
    "dt, fieldset, figcaption, figure, footer, form, h1, h2, h3, h4, h5, h6, header, hgroup, hr, "
    "legend, li, main, marquee, menu, nav, ol, p, pre, search, section, summary, table, td, th, ul"
)
# These elements separate the words around them, but do not end the paragraph.
_INLINE_BLOCK_SELECTOR = "img, input, button, select, textarea, svg, math, iframe"
_NON_TEXT_SELECTOR = (
    "script, style, template, title, svg, math, rt, rp, option, textarea, iframe, noembed, noframes"
)
# These elements are removed unless they contain the main text, which happens if the page hides
# its text until a script runs, or if it omits an end tag.
_BOILERPLATE_SELECTOR = (
    "noscript, button, select, label, audio, video, canvas, object, dialog:not([open]), "
    "nav, [role=navigation], [role=menu], [role=menubar], #nav, .nav, .navbar, .breadcrumb, "
    "[hidden]:not([hidden=until-found]), [aria-hidden=true], "
    '[style*="display:none" i], [style*="display: none" i], '
    '[style*="visibility:hidden" i], [style*="visibility: hidden" i]'
)
# An element contains the main text if it has this many characters, and half of the page's text.
_MIN_MAIN_TEXT_LENGTH = 200
_BLOCK_SEPARATOR = "\0"  # The HTML parser removes this character from its input.

# XHTML allows these self-closing tags. An HTML parser would read the rest of the page as their
# content, so they are removed before parsing.
_SELF_CLOSING_TAG_PATTERN = re.compile(
    r"<(script|style|title|textarea|iframe)(?:\s[^<>]*)?/>", re.IGNORECASE
)
_UNSPACED_LINE_BREAK_PATTERN = re.compile(
    rf"(?<=[{UNSPACED_SCRIPT_RANGES}])[ \t]*+\n[ \t\n]*+(?=[{UNSPACED_SCRIPT_RANGES}])"
)


def is_html_page(head: str) -> bool:
    return find_root_tag(head).lower() == "html"


def extract_paragraphs(html: str) -> list[str]:
    """Return the text of each block of an HTML page or fragment, without navigation or code."""
    from selectolax.lexbor import LexborHTMLParser

    # Separate adjacent links, so that the last word of one does not merge with the next.
    html = html.removeprefix("\ufeff").replace("</a><a", "</a> <a")
    body = LexborHTMLParser(_SELF_CLOSING_TAG_PATTERN.sub("", html)).body
    if body is None:  # A frameset page has no body.
        return []
    _insert_separators(body)
    for element in reversed(body.css(_NON_TEXT_SELECTOR)):
        element.decompose()
    min_main_length = max(_MIN_MAIN_TEXT_LENGTH, _count_non_link_characters(body) // 2)
    for element in reversed(body.css(_BOILERPLATE_SELECTOR)):
        if element.tag != "body" and _count_non_link_characters(element) < min_main_length:
            element.decompose()
    blocks = _UNSPACED_LINE_BREAK_PATTERN.sub("", body.text()).split(_BLOCK_SEPARATOR)
    return [" ".join(words) for block in blocks if (words := block.split())]


def _insert_separators(body: "LexborNode") -> None:
    """Mark the boundaries of block elements, and the line breaks in preformatted text."""
    for preformatted in body.css("pre:not(pre pre)"):
        for node in list(preformatted.traverse(include_text=True)):
            if node.is_text_node and (text := node.text_content):
                node.replace_with(text.replace("\n", _BLOCK_SEPARATOR))
    separators = {_BLOCK_SELECTOR: _BLOCK_SEPARATOR, _INLINE_BLOCK_SELECTOR: "\n"}
    for selector, separator in separators.items():
        for element in body.css(selector):
            element.insert_before(separator)
            element.insert_after(separator)


def _count_non_link_characters(element: "LexborNode") -> int:
    """Return the length of an HTML element's text, excluding the text of links.

    Links are excluded so that a long navigation menu is not mistaken for the page's main text.
    """
    link_length = sum(_count_characters(link) for link in element.css("a[href]"))
    return _count_characters(element) - link_length


def _count_characters(element: "LexborNode") -> int:
    return sum(map(len, element.text().replace(_BLOCK_SEPARATOR, "").split()))
