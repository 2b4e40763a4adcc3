"""Rendering of MediaWiki's language conversion markup, `-{...}-`, which Chinese wikis use.

The markup lists regional variants of a text, as in `-{zh-cn:软件;zh-tw:軟體}-`.
"""

import re

_TRADITIONAL_VARIANTS = ("zh-tw", "zh-hant", "zh-hk", "zh-mo")
_SIMPLIFIED_VARIANTS = ("zh-cn", "zh-hans", "zh-sg", "zh-my")

_FLAGS_PATTERN = re.compile(r"((?>(?:[\s;ADHNRT-]|zh(?:-[a-z]+)?)*))\|")
# These flags add or remove a conversion rule, set the page title, or insert a variant's name.
_NO_OUTPUT_FLAGS = {"H", "T", "-", "N"}
_RAW_FLAG = "R"
# This matches `zh-tw:`, and also `source=>zh-tw:`, which is a one-way conversion of `source`.
_VARIANT_PREFIX_PATTERN = re.compile(
    r"(?:^|;)(?:([^;=]*+)=>)?\s*+(zh(?:-[a-z]++)?)\s*+:", re.IGNORECASE
)


def select_variant(content: str, script: str | None) -> str:
    """Return the text that the MediaWiki markup `-{content}-` displays in a Chinese script.

    That is Simplified if `script` is "simplified", and otherwise Traditional.
    """
    flags = set[str]()
    if match := _FLAGS_PATTERN.match(content):
        flags = {flag.strip() for flag in match[1].split(";")}
        content = content[match.end() :]
    if flags & _NO_OUTPUT_FLAGS:
        return ""
    if _RAW_FLAG in flags or not _VARIANT_PREFIX_PATTERN.match(content):
        return content
    _, *parts = _VARIANT_PREFIX_PATTERN.split(content)
    source_texts, variants, texts = parts[0::3], parts[1::3], parts[2::3]
    text_by_variant = dict(zip(map(str.lower, variants), texts, strict=True))
    is_simplified = script == "simplified"
    preferred_variants = _SIMPLIFIED_VARIANTS if is_simplified else _TRADITIONAL_VARIANTS
    fallback_variants = _TRADITIONAL_VARIANTS if is_simplified else _SIMPLIFIED_VARIANTS
    candidates = [
        *map(text_by_variant.get, (*preferred_variants, "zh")),
        *source_texts,
        *map(text_by_variant.get, fallback_variants),
        texts[0],
    ]
    return next(text for text in candidates if text is not None).strip().rstrip(";").rstrip()
