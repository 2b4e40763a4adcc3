"""Chinese word segmentation with jieba, for Simplified and Traditional text."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wordvane.runtime.array_types import BoolArray, Int64Array
from wordvane.tokenization.array_segments import compute_lengths, split_text_by_lengths
from wordvane.tokenization.character_classes import (
    SPACE_CODE_POINT,
    CharacterTable,
    CodePointArray,
    to_code_points,
    to_text,
)
from wordvane.tokenization.chinese.script_conversion import (
    TO_SIMPLIFIED_TABLE_NAMES,
    convert_character,
)
from wordvane.tokenization.word_lists import DictionaryEntries

# jieba tends to attach these function words to their neighbours, as in 这是 and 我的.
FUNCTION_WORDS = (
    "的了是在和与也都就而及或被把将于从对为以这那他她它我你其该此有"
    "并但则又很更最等之着会要能到向由所个不已"
)
_FUNCTION_WORD_AFFIX_PATTERN = re.compile(f"([{FUNCTION_WORDS}]*)(.*?)([{FUNCTION_WORDS}]*)")
NUMERAL_CLASSIFIER_PATTERN = re.compile(
    "([一二两三四五六七八九十百千万几]+)[个位名种条张项次年天座家场份段件只部本]"
)
_NAME_AND_IDIOM_POS_TAGS = "nr", "ns", "nt", "nz", "i"
_LENGTH_BIT_COUNT = 32
_MAX_SPLITTABLE_WORD_LENGTH = 8
_MAX_CACHE_SIZE = 1 << 20

# Simplified text writes these characters differently only in certain words. Each row has the
# character, its replacement, and the preceding and the following characters that trigger it.
_CONTEXTUAL_REPLACEMENTS = (
    ("画", "划", "计规企策筹", ""),
    ("瞭", "了", "明", "解"),
    ("覆", "复", "回答反", ""),
)
# In conversion to Simplified Chinese, 著 is replaced by 着. It is kept if the previous
# character is in the first string (as in 显著), or the next character is in the second (as in
# 著名).
_ZHU_PRESERVING_CONTEXT = "显土原卓昭编论专巨名", "名作称述者"


def _find_character_in_context(
    code_points: CodePointArray, character: str, preceding: str, following: str
) -> tuple[Int64Array, BoolArray]:
    """Return the offsets of `character` in `code_points`, and a boolean for each offset.

    It is true if the previous character is in `preceding`, or the next one is in `following`.
    """
    offsets = np.flatnonzero(code_points == ord(character))
    matches_before = np.isin(code_points.take(offsets - 1, mode="wrap"), to_code_points(preceding))
    matches_after = np.isin(code_points.take(offsets + 1, mode="wrap"), to_code_points(following))
    return offsets, matches_before | matches_after


def _simplify_character(character: str) -> int:
    """Return the code point of the NFKC-normalized, lowercase, Simplified form of `character`."""
    normalized = unicodedata.normalize("NFKC", character).lower()
    if len(normalized) != 1:
        normalized = character
    return ord(convert_character(normalized, TO_SIMPLIFIED_TABLE_NAMES)) or SPACE_CODE_POINT


_SIMPLIFICATION_TABLE = CharacterTable(_simplify_character, np.uint32)


class ChineseSegmenter:
    """Segments Chinese text with jieba, which receives a Simplified copy of the same length.

    With `applies_corrections`, it simplifies some characters by context, makes sure that dictionary
    words stay whole, and splits function words, classifiers and compounds that jieba joins.
    """

    def __init__(self, dictionary: DictionaryEntries, applies_corrections: bool) -> None:
        import rjieba

        self._applies_corrections = applies_corrections
        # Words that are added to the module's global instance would affect other users of rjieba.
        self._jieba: Any = rjieba.Jieba() if dictionary else rjieba
        lines = [word + "\n" for word, _ in dictionary]
        simplified_text = self.to_simplified_text(to_code_points("".join(lines)))
        words = [line[:-1] for line in split_text_by_lengths(simplified_text, map(len, lines))]
        self._dictionary_words = set(words)
        self._split_cache = _BoundedCache(self._pack_length_and_splits)
        entries = [
            (word, frequency) for word, (_, frequency) in zip(words, dictionary, strict=True)
        ]
        if applies_corrections:
            # Add dictionary words to jieba from shortest to longest. The frequency that keeps a
            # word from being split depends on the frequencies of the shorter words inside it.
            entries.sort(key=lambda entry: len(entry[0]))
        for word, frequency in entries:
            if frequency and applies_corrections:
                frequency = max(frequency, self._jieba.suggest_freq(word))
            self._jieba.add_word(word, frequency, None)

    def to_simplified_text(self, code_points: CodePointArray) -> str:
        """Return the lowercase Simplified text that jieba receives, with unchanged offsets."""
        simplified = _SIMPLIFICATION_TABLE[code_points]
        if self._applies_corrections:
            for character, replacement, *context in _CONTEXTUAL_REPLACEMENTS:
                offsets, is_in_context = _find_character_in_context(simplified, character, *context)
                simplified[offsets[is_in_context]] = ord(replacement)
            simplified[simplified == ord("〇")] = ord("零")
            offsets, is_preserved = _find_character_in_context(
                simplified, "著", *_ZHU_PRESERVING_CONTEXT
            )
            simplified[offsets[~is_preserved]] = ord("着")
        return to_text(simplified)

    def __call__(self, code_points: CodePointArray, uses_hmm: bool = True) -> Int64Array:
        """Return the end offset of each word. With `uses_hmm`, jieba also infers unknown words."""
        words = self._jieba.cut(self.to_simplified_text(code_points), uses_hmm)
        if not self._applies_corrections:
            return compute_lengths(words).cumsum()
        packed_lengths_and_splits = np.fromiter(
            map(self._split_cache.__getitem__, words), np.int64, len(words)
        )
        lengths = packed_lengths_and_splits & ((1 << _LENGTH_BIT_COUNT) - 1)
        split_masks = packed_lengths_and_splits >> _LENGTH_BIT_COUNT
        ends = lengths.cumsum()
        split_word_indices = np.flatnonzero(split_masks)
        split_bits = (
            split_masks[split_word_indices, None] >> np.arange(_MAX_SPLITTABLE_WORD_LENGTH) & 1
        )
        rows, offsets_in_word = np.nonzero(split_bits)
        extra_ends = (ends - lengths)[split_word_indices[rows]] + offsets_in_word
        return np.sort(np.append(ends, extra_ends), kind="stable")

    def get_pos_tag(self, word: str) -> str:
        """Return jieba's part-of-speech tag for a Simplified `word`, or "" if it is unknown."""
        return str(self._jieba.tag(word, False)[0][1]) if self._jieba.has_word(word) else ""

    def _pack_length_and_splits(self, word: str) -> int:
        """Encode the length of `word` and the offsets at which to split it as one integer.

        The low _LENGTH_BIT_COUNT bits hold the length. In the remaining bits, bit `i` is set if the
        word is split at character offset `i`.
        """
        split_mask = sum(1 << offset for offset in set(self._find_split_offsets(word)))
        return len(word) | split_mask << _LENGTH_BIT_COUNT

    def _find_split_offsets(self, word: str) -> Sequence[int]:
        """Return the offsets at which one of jieba's words should be split further."""
        is_splittable = 1 < len(word) <= _MAX_SPLITTABLE_WORD_LENGTH and not word.isascii()
        if not is_splittable or word in self._dictionary_words:
            return ()
        if match := NUMERAL_CLASSIFIER_PATTERN.fullmatch(word):
            return [match.end(1)]
        has_word = self._jieba.has_word
        if not has_word(word) and (match := _FUNCTION_WORD_AFFIX_PATTERN.fullmatch(word)):
            return [*range(1, match.end(1) + 1), *range(match.start(3), len(word))]
        # Split a four-character word that consists of two two-character dictionary words, unless it
        # is a name or an idiom. If the corpus uses it as a fixed term, the step that learns new
        # dictionary words from the corpus joins it again.
        is_compound = len(word) == 4 and has_word(word[:2]) and has_word(word[2:])
        if is_compound and not self.get_pos_tag(word).startswith(_NAME_AND_IDIOM_POS_TAGS):
            return [2]
        return ()


class _BoundedCache(dict[str, int]):
    """A memoizing dict, which is faster than `lru_cache` and is cleared when it is full."""

    def __init__(self, compute_value: Callable[[str], int]) -> None:
        self._compute_value = compute_value

    def __missing__(self, word: str) -> int:
        if len(self) > _MAX_CACHE_SIZE:
            self.clear()
        self[word] = value = self._compute_value(word)
        return value
