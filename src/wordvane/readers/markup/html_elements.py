"""Definitions that the readers of HTML pages and of MediaWiki dumps share."""

import re

# CJK characters and full-width punctuation, for use in a regex character class. A line break in
# the markup between two such characters is removed instead of becoming a space.
UNSPACED_SCRIPT_RANGES = "\u3000-\u9fff\uff00-\uffef\U00020000-\U0003ffff"

# This skips whitespace, XML declarations and comments, and captures the first tag or doctype name.
_ROOT_TAG_PATTERN = re.compile(
    r"(?>(?:[\s\ufeff]|<\?.*?>|<!--.*?-->)*)<(?:!doctype\s+)?([a-z]+)[\s>\[]",
    re.DOTALL | re.IGNORECASE,
)


def find_root_tag(head: str) -> str:
    """Return the root tag or doctype name in `head`, the first characters of a file, or ""."""
    match = _ROOT_TAG_PATTERN.match(head)
    return match[1] if match else ""
