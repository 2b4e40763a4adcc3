"""Conversion of MediaWiki markup (wikitext) to plain text.

Each rule rewrites a whole batch of pages with Arrow's RE2 engine, which releases the GIL and never
backtracks. Nested markup is removed from the innermost pair outwards, so that an opening delimiter
that is never closed does not remove the text after it.
"""

import html
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from wordvane.readers.markup.html_elements import UNSPACED_SCRIPT_RANGES
from wordvane.readers.markup.wiki_language_conversion import select_variant
from wordvane.tokenization.arrow_arrays import to_string_array

# XML cannot contain these control characters, so the rules can use them as temporary markers.
_OPEN_MARKER = "\x01"
_CLOSE_MARKER = "\x02"
_HEADING_MARKER = "\x03"
_REMOVAL_MARKER = "\x04"  # This marks the position of markup that has been removed.
_PARAGRAPH_MARKER = "\x05"
_MAX_NESTING_DEPTH = 40  # This limit keeps the running time linear in the length of a page.
_MAX_CAPTION_BRACKET_DEPTH = 4  # This allows a link within a link within an image's caption.

_CODE_TAGS = (
    "math|chem|ce|pre|source|syntaxhighlight|code|nowiki|score|timeline|graph|hiero|mapframe|"
    "maplink|templatedata|inputbox|categorytree|dynamicpagelist|dpl|rss|youtube|script|style"
)
_AUXILIARY_TAGS = "ref|references|gallery|imagemap|table|infobox|indicator|includeonly|rt|rp"
_BLOCK_TAGS = "p|div|center|blockquote|poem|h[1-6]|hr|[oud]l|li|d[dt]|t[rdh]|caption|tabber"
_INLINE_TAGS = (
    "a|b|i|u|s|q|em|strong|span|font|small|big|su[bp]|tt|var|kbd|samp|abbr|cite|dfn|del|ins|"
    "strike|mark|bd[io]|time|data|wbr|ruby|rb|rtc|tbody|thead|noinclude|onlyinclude|translate"
)
# Names of the MediaWiki file and category namespaces, whose links are removed from the text. These
# English names and Chinese aliases are valid even if a dump's <siteinfo> omits them.
_HIDDEN_NAMESPACES = "file|image|category|文件|檔案|档案|图像|圖像|图片|圖片|分类|分類"
_MEDIA_SUFFIXES = "jpe?g|png|svg|gif|tiff?|webp|og[gva]|webm|mid|wav|pdf|djvu"
# A tag may not span a blank line, because an unmatched "<" may be ordinary text.
_TAG_END_REGEX = r"(?:[\s/](?:\n?[^<>\n])*\n?)?>"
# These are the digits and letters of the scripts that separate their words with spaces.
_SPACED_SCRIPT_RANGES = r"0-9A-Za-z\x{C0}-\x{1FFF}\x{AC00}-\x{D7AF}"

type RewriteRule = Callable[[pa.Array], pa.Array]


def _make_replace_rule(pattern: str, replacement: str = "") -> RewriteRule:
    return partial(pc.replace_substring_regex, pattern=pattern, replacement=replacement)


def _make_callback_rule(pattern: str, function: Callable[[str], str]) -> RewriteRule:
    """Return a rule that replaces each match by `function(first group)`.

    Only the pages that have a match are converted to Python strings.
    """
    compiled_pattern = re.compile(pattern)

    def apply_rule(pages: pa.Array) -> pa.Array:
        has_match = pc.match_substring_regex(pages, pattern)
        rewritten_pages = [
            compiled_pattern.sub(lambda match: function(match[1]), page)
            for page in pages.filter(has_match).to_pylist()
        ]
        return pc.replace_with_mask(pages, has_match, to_string_array(rewritten_pages))

    return apply_rule


@dataclass(frozen=True)
class _NestedMarkupRule:
    """A rule that removes pairs of delimiters and their content, starting with the innermost.

    A pair never spans a heading, so two stray delimiters cannot remove the sections between them.
    """

    opening_pattern: str
    closing_pattern: str
    render_content: Callable[[str], str] | None = None  # If set, its result replaces the pair.
    unclosed_replacement: str = ""  # This replaces an opening delimiter that is never closed.

    def __call__(self, pages: pa.Array) -> pa.Array:
        content_regex = f"[^{_OPEN_MARKER}{_CLOSE_MARKER}{_HEADING_MARKER}]*"
        innermost_regex = f"{_OPEN_MARKER}({content_regex}){_CLOSE_MARKER}"
        if self.render_content:
            replace_innermost = _make_callback_rule(innermost_regex, self.render_content)
        else:
            replace_innermost = _make_replace_rule(innermost_regex, _REMOVAL_MARKER)
        pages = pc.replace_substring_regex(pages, self.opening_pattern, _OPEN_MARKER)
        pages = pc.replace_substring_regex(pages, self.closing_pattern, _CLOSE_MARKER)
        for _ in range(_MAX_NESTING_DEPTH):
            rewritten_pages = replace_innermost(pages)
            if rewritten_pages.equals(pages):
                break
            pages = rewritten_pages
        pages = pc.replace_substring_regex(pages, _OPEN_MARKER, self.unclosed_replacement)
        return pc.replace_substring_regex(pages, _CLOSE_MARKER, _REMOVAL_MARKER)


def _make_element_rule(tag_names: str) -> RewriteRule:
    """Return a rule that removes the elements `tag_names` ("a|b") including their content."""
    return _NestedMarkupRule(rf"<(?i:{tag_names}){_TAG_END_REGEX}", rf"</(?i:{tag_names})\s*>")


def _make_tag_rule(tag_names: str, replacement: str) -> RewriteRule:
    """Return a rule that replaces the start and end tags `tag_names`, but keeps their content."""
    return _make_replace_rule(rf"</?(?i:{tag_names}){_TAG_END_REGEX}", replacement)


def _build_block_rules() -> list[RewriteRule]:
    """Return the rules that remove comments, code, headings, references, templates and tables."""
    return [
        _make_replace_rule(r"(?s)<!--.*?-->"),
        _make_replace_rule(r"<(?i:nowiki)>([^<{}\[\]|]*)</(?i:nowiki)>", r"\1"),
        # Keep code that is a single identifier, because it is part of a sentence.
        _make_replace_rule(r"<(?i:code)>([\w.+#-]+)</(?i:code)>", r"\1"),
        _make_replace_rule(
            r"<(?i:ref|references|nowiki|section|templatestyles|map[a-z]+)\b[^<>]*/\s*>"
        ),
        # Remove code first, because delimiters inside it are literal text and may be unbalanced.
        _make_element_rule(_CODE_TAGS),
        _make_replace_rule(r"(?m)^=.+=[ \t]*$", f"\n{_HEADING_MARKER}\n"),
        _make_element_rule(_AUXILIARY_TAGS),
        _NestedMarkupRule(r"\{\{", r"\}\}", unclosed_replacement="{{"),
        _NestedMarkupRule(
            rf"(?m)^[: \t{_REMOVAL_MARKER}]*\{{\|",
            rf"(?m)^[ \t{_REMOVAL_MARKER}]*\|\}}",
            unclosed_replacement="|",
        ),
    ]


def _build_link_rules(hidden_namespaces: Sequence[str]) -> list[RewriteRule]:
    """Return the rules that remove images, categories and URLs, and reduce links to their label."""
    localized_regexes = [re.escape(name).replace(r"\ ", "[ _]") for name in hidden_namespaces]
    namespace_regex = "|".join([_HIDDEN_NAMESPACES, *localized_regexes])
    media_file_regex = rf"[^\[\]|:\n]+:[^\[\]|\n]+\.(?:{_MEDIA_SUFFIXES})\b"
    hidden_link_start = rf"\[\[ *(?i:(?:{namespace_regex}) *:|{media_file_regex})"
    caption_regex = r"[^\[\]]*"
    for _ in range(_MAX_CAPTION_BRACKET_DEPTH):
        caption_regex = rf"(?:[^\[\]]|\[{caption_regex}\])*"
    return [
        _make_replace_rule(rf"{hidden_link_start}{caption_regex}\]\]", _REMOVAL_MARKER),
        # Replace the start of a file or category link that lacks its closing "]]" with "{{". A
        # later rule then removes it in the same way as a template that lacks its closing "}}".
        _make_replace_rule(hidden_link_start, "{{"),
        # Remove the links to the same article in other languages.
        _make_replace_rule(r"\[\[(?:[a-z]{2,3}(?:-[a-z]+)*|simple):[^\[\]|\n]*\]\]"),
        # Remove the target from [[target|label]]. A "|" inside -{...}- does not start the label.
        _make_replace_rule(r"\[\[(?:[^\[\]{|\n]|\{[^\[\]{}\n]*\})*\|"),
        _make_replace_rule(rf"\[\[(?::?(?:[a-z-]+|(?i:{namespace_regex})):|:)?"),
        _make_replace_rule(r"\]\]"),
        _make_replace_rule(r"\[(?i:https?://|ftp://|mailto:|//)[^\s\]]*\s*([^\]\n]*)\]", r"\1"),
        _make_replace_rule(r"(?:https?|ftp)://[!#-;=?-Z_a-z~]+"),
    ]


def _build_formatting_rules() -> list[RewriteRule]:
    """Return the rules that remove unclosed markup, list markers and tags, and decode entities."""
    return [
        _make_replace_rule(r"\{\{(?:[^{\n]*\|)?", _REMOVAL_MARKER),
        # Remove the remaining lines that start with "|" or "!". They are the rows of a wiki table
        # whose opening delimiter was in a template, or the parameters of a template that lacks its
        # "}}".
        _make_replace_rule(rf"(?m)^[ \t{_REMOVAL_MARKER}]*[|!].*", "\n"),
        # An indented ASCII line that does not end with a period is code.
        _make_replace_rule(r"(?m)^ [\t -~]*[!-\-/-~] *$", "\n"),
        # Each list item becomes its own paragraph.
        _make_replace_rule(rf"(?m)^{_REMOVAL_MARKER}*(?:[*#:;]+|-{{4,}})(.*)", "\n\\1\n"),
        _make_tag_rule(_BLOCK_TAGS, "\n\n"),
        _make_tag_rule("br", " "),
        _make_tag_rule(f"{_INLINE_TAGS}|{_CODE_TAGS}|{_AUXILIARY_TAGS}", ""),
        # Remove unknown tags and unclosed comments.
        _make_replace_rule(r"<[A-Za-z]+ +[\w-]+ *=[^<>\n]*>|</[A-Za-z]+>|<!--", " "),
        _make_replace_rule(r"''+"),
        # Remove behavior switches such as __NOTOC__, including their translations.
        _make_replace_rule(r"__[A-Z\x{80}-\x{10FFFF}][A-Z_\x{80}-\x{10FFFF}]{1,30}__"),
        _make_replace_rule(r"&(?:amp;)*nbsp;?", " "),
        _make_callback_rule(
            r"&(?:amp;)*(#?[0-9A-Za-z]{1,32};)", lambda entity: html.unescape(f"&{entity}")
        ),
    ]


def _build_paragraph_rules() -> list[RewriteRule]:
    """Return the rewrite rules that delete placeholders and put each paragraph on one line.

    The placeholders are control characters that earlier rules inserted where they removed markup.
    """
    return [
        _make_replace_rule(_HEADING_MARKER),
        # Removed markup separates words, so "one{{dash}}two" becomes "one two".
        _make_replace_rule(rf"{_REMOVAL_MARKER}([{_SPACED_SCRIPT_RANGES}])", r" \1"),
        _make_replace_rule(_REMOVAL_MARKER),
        _make_replace_rule(r"\n[ \t]*\n\s*", _PARAGRAPH_MARKER),
        _make_replace_rule(rf"\n([{UNSPACED_SCRIPT_RANGES}])", r"\1"),
        _make_replace_rule(r"[\s\x{A0}]{2,}|[\t\n\r\x{A0}]", " "),
        _make_replace_rule(rf" ?{_PARAGRAPH_MARKER}[ {_PARAGRAPH_MARKER}]*", "\n"),
        pc.utf8_trim_whitespace,
    ]


def to_plain_text(
    pages: Sequence[str], hidden_namespaces: Sequence[str], script: str | None
) -> list[str]:
    """Convert the wikitext of each page to plain text, with one paragraph per line.

    `hidden_namespaces` are the wiki's localized names of the file and category namespaces.
    `script` selects the Chinese variant of language conversion markup.
    """
    rules: list[RewriteRule] = [
        *_build_block_rules(),
        *_build_link_rules(hidden_namespaces),
        *_build_formatting_rules(),
        _NestedMarkupRule(r"-\{", r"\}-", render_content=partial(select_variant, script=script)),
        *_build_paragraph_rules(),
    ]
    texts = to_string_array(pages)
    for rule in rules:
        texts = rule(texts)
    return texts.to_pylist()
