"""Classification of Unicode characters for the pre-tokenizer, applied to arrays of code points."""

import unicodedata
from collections.abc import Callable

import numpy as np

from wordvane.runtime.array_types import AnyArray, UInt8Array

type CodePointArray = AnyArray  # The dtype is uint32, or uint8 for ASCII text.

# The order of the character classes matters. Classes from LETTER up are word characters, and
# classes from KANA up are the "unspaced" scripts, which are written without spaces between words.
SEPARATOR = 1
NEWLINE = 2
LETTER_JOINER = 3  # Punctuation that joins two letters into a word, as in "don't".
DIGIT_JOINER = 4  # Punctuation that joins two digits into a number, as in "3.14".
EMOJI = 5
LETTER = 6
DIGIT = 7
KANA = 8
SOUTHEAST_ASIAN = 9  # Thai, Lao, Burmese and Khmer.
HAN = 10

SPACE_CODE_POINT = ord(" ")
LINE_FEED_CODE_POINT = ord("\n")

# Apart from the numeral 〇 (U+3007), no character below this one is a Han character.
FIRST_HAN_IDEOGRAPH = "\u3400"
_HAN_RANGES = (
    (0x3007, 0x3007),
    (ord(FIRST_HAN_IDEOGRAPH), 0x9FFF),
    (0xF900, 0xFAFF),
    (0x20000, 0x3FFFF),
)
HAN_CHARACTER_PATTERN = "[" + "".join(f"{chr(low)}-{chr(high)}" for low, high in _HAN_RANGES) + "]"
# The UTF-8 encoding of a Han character starts with this byte or a higher one.
MIN_HAN_LEAD_BYTE = FIRST_HAN_IDEOGRAPH.encode()[0]
_UNSPACED_SCRIPT_RANGES = {
    HAN: _HAN_RANGES,
    KANA: ((0x3040, 0x30FF), (0x31F0, 0x31FF), (0xFF66, 0xFF9F)),
    SOUTHEAST_ASIAN: ((0xE00, 0xEFF), (0x1000, 0x109F), (0x1780, 0x17FF)),
}

# This selector makes the preceding symbol, such as ▶, display as an emoji instead of as text.
EMOJI_VARIATION_SELECTOR = "\ufe0f"
# These are the soft hyphen, the two direction marks and the word joiner.
_INVISIBLE_CHARACTERS = "\u00ad\u200e\u200f\u2060"
# This `str.translate` table deletes invisible characters and unifies apostrophes and middle dots.
CHARACTER_REPLACEMENTS = {
    **dict.fromkeys(map(ord, _INVISIBLE_CHARACTERS)),
    0x2019: "'",
    0x2027: "·",
    0x30FB: "·",
}


class CharacterTable:
    """A lookup table that applies `compute_value` to arrays of code points.

    Each character's value is computed on first use. It must not be 0, which means "not computed".
    """

    def __init__(self, compute_value: Callable[[str], int], dtype: type) -> None:
        self._compute_value = compute_value
        self._values: AnyArray = np.zeros(0x110000, dtype)

    def __getitem__(self, code_points: CodePointArray) -> AnyArray:
        values = self._values.take(code_points)
        if values.all():
            return values
        is_new = np.zeros(len(self._values), bool)
        is_new[code_points[values == 0]] = True
        for code_point in np.flatnonzero(is_new).tolist():
            self._values[code_point] = self._compute_value(chr(code_point))
        return self._values.take(code_points)


def _classify_character(character: str) -> int:
    """Return the character's class for tokenization, such as LETTER, DIGIT, HAN or SEPARATOR."""
    code_point = ord(character)
    if character == "\n":
        return NEWLINE
    if character in "'\u2019\u00b7\u2027\u30fb":  # These are apostrophes and middle dots.
        return LETTER_JOINER
    if character in ".,\uff0e":
        return DIGIT_JOINER
    if character in "_\u200c\u200d" or character in _INVISIBLE_CHARACTERS:
        return LETTER
    if 0xFE00 <= code_point <= 0xFE0F:  # These are the variation selectors that follow emoji.
        return SEPARATOR
    normalized = unicodedata.normalize("NFKC", character)
    # The Unicode categories L, M and N are letters, combining marks and numbers.
    if any(unicodedata.category(part)[0] not in "LMN" for part in character + normalized):
        return EMOJI if _is_emoji(character) else SEPARATOR
    for script_class, ranges in _UNSPACED_SCRIPT_RANGES.items():
        is_in_script = any(low <= code_point <= high for low, high in ranges)
        if is_in_script and (script_class == HAN or not normalized.isdigit()):
            return script_class
    return DIGIT if normalized.isdigit() else LETTER


def _is_emoji(symbol: str) -> bool:
    """Return whether `symbol` is an emoji, excluding typographic ones such as © and arrows."""
    if symbol < "\u231a" or unicodedata.category(symbol)[0] == "P":
        return False
    import regex

    return bool(regex.match(r"\p{Emoji}" if symbol >= "\u2600" else r"\p{EPres}", symbol))


CHARACTER_CLASSES = CharacterTable(_classify_character, np.uint8)
_ASCII_CHARACTER_CLASSES = bytes(_classify_character(chr(code)) for code in range(128)).ljust(256)


def to_code_points(text: str) -> CodePointArray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def to_text(code_points: CodePointArray) -> str:
    return str(code_points.data, "utf-32-le", "surrogatepass")


def classify_text(text: str) -> tuple[CodePointArray, UInt8Array]:
    """Return the code points of `text` (as uint8 if it is ASCII) and their character classes."""
    if text.isascii():
        data = text.encode()
        classes = data.translate(_ASCII_CHARACTER_CLASSES)
        return np.frombuffer(data, np.uint8), np.frombuffer(classes, np.uint8)
    # Unlike `to_code_points`, this raises UnicodeEncodeError for an unpaired surrogate.
    code_points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    return code_points, CHARACTER_CLASSES[code_points]


def has_unspaced_script(text: str) -> bool:
    """Return whether `text` contains a script that is written without spaces between words."""
    return not text.isascii() and bool(CHARACTER_CLASSES[to_code_points(text)].max() >= KANA)
