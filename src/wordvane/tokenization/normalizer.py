"""The normalizer stage, which unifies the Unicode form, case and Chinese script of tokens."""

import re
import unicodedata
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from wordvane.runtime.array_types import Int64Array
from wordvane.tokenization.character_classes import (
    CHARACTER_CLASSES,
    CHARACTER_REPLACEMENTS,
    EMOJI,
    EMOJI_VARIATION_SELECTOR,
    to_code_points,
)
from wordvane.tokenization.chinese.script_conversion import (
    SIMPLIFIED,
    convert_to_script,
    convert_words,
)
from wordvane.tokenization.rules import TokenizerRules

if TYPE_CHECKING:
    import pyarrow as pa

type UnicodeForm = Literal["NFKC", "NFC"] | None

# A token that consists only of these characters is not a word.
_JOINER_CHARACTERS = "_·'\u200c\u200d\u20e3"
_TEXT_VARIATION_SELECTOR = "\ufe0e"
# This `str.translate` table deletes the selectors that choose a glyph for a Han character.
_IDEOGRAPHIC_VARIATION_SELECTORS = dict.fromkeys(range(0xE0100, 0xE01F0))
_SYMBOL_PATTERN = re.compile(r"\W")
# This matches the underscores of _emphasis_ in plain text, but not those of __init__.
_EMPHASIS_UNDERSCORE_PATTERN = re.compile(r"^_(?=[^\W_])|(?<=[^\W_])_$")


@dataclass(frozen=True)
class Normalizer:
    """Converts tokens to the form in which a vocabulary stores them."""

    unicode_form: UnicodeForm
    lowercase: bool
    script: str | None
    rules: TokenizerRules

    def convert_script(self, text: str, document_ends: Int64Array | None = None) -> str:
        """Convert Chinese text to `self.script`, which is Traditional or Simplified, if it is set.

        The conversion depends on neighbouring characters, so it runs before the text is split.
        """
        if self.script and self.rules.converts_script_by_clause:
            return convert_to_script(text, self.script, document_ends)
        return text

    def normalize_tokens(self, tokens: list[str]) -> list[str]:
        """Return the normalized tokens, with "" for each one that is not a word."""
        if self.unicode_form == "NFKC":
            normalized = map(
                _apply_refined_nfkc if self.rules.refines_nfkc else _apply_nfkc, tokens
            )
            tokens = [token if token.strip(_JOINER_CHARACTERS) else "" for token in normalized]
        elif self.unicode_form == "NFC":
            tokens = [unicodedata.normalize("NFC", token) for token in tokens]
        if self.lowercase:
            tokens = [token.lower() for token in tokens]
        if self.script and not self.rules.converts_script_by_clause:
            tokens = convert_words(tokens, SIMPLIFIED)
            if self.script != SIMPLIFIED:
                tokens = convert_words(tokens, self.script)
        return tokens

    def normalize_array(self, tokens: "pa.Array") -> tuple["pa.Array", list[str]]:
        """Return the normalized Arrow array, and a list of its tokens that Python code normalized.

        Those are the tokens that were not plain ASCII. A plain ASCII token can only change case,
        which Arrow does without creating Python strings.
        """
        import pyarrow.compute as pc

        from wordvane.tokenization.arrow_arrays import to_string_array

        needs_python = pc.or_(
            pc.invert(pc.string_is_ascii(tokens)), pc.match_substring_regex(tokens, "^[_']|_$")
        )
        python_tokens = self.normalize_tokens(tokens.filter(needs_python).to_pylist())
        if self.lowercase:
            tokens = pc.ascii_lower(tokens)
        normalized = pc.replace_with_mask(tokens, needs_python, to_string_array(python_tokens))
        return normalized, python_tokens


def _apply_nfkc(token: str) -> str:
    return unicodedata.normalize("NFKC", token).translate(CHARACTER_REPLACEMENTS)


def _apply_refined_nfkc(token: str) -> str:
    """Apply NFKC except to emoji, and remove variation selectors and emphasis underscores."""
    if _SYMBOL_PATTERN.match(token) and CHARACTER_CLASSES[to_code_points(token[0])][0] == EMOJI:
        return token.replace(EMOJI_VARIATION_SELECTOR, "").replace(_TEXT_VARIATION_SELECTOR, "")
    # The variation selector U+FE0F makes the first character an emoji, so keep the token as is.
    if EMOJI_VARIATION_SELECTOR in token[1:2]:
        return token
    token = _apply_nfkc(token).translate(_IDEOGRAPHIC_VARIATION_SELECTORS)
    if "_" in token:
        token = _EMPHASIS_UNDERSCORE_PATTERN.sub("", token)
    # Recompose the Thai and Lao vowel "am". NFKC splits it, but users type it as one character.
    return token.replace("\u0e4d\u0e32", "\u0e33").replace("\u0ecd\u0eb2", "\u0eb3")
