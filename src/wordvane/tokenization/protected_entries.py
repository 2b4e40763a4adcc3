"""Detection of the entries that the pre-tokenizer must not split, such as "e-mail" or "c++".

An entry is a word from the user's dictionary, the stop words, an existing model's vocabulary, or
the terms learned from a Chinese corpus.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from wordvane.runtime.array_types import BoolArray, UInt8Array
from wordvane.tokenization.array_segments import compute_lengths, sum_by_segment
from wordvane.tokenization.character_classes import (
    CHARACTER_CLASSES,
    DIGIT,
    DIGIT_JOINER,
    HAN,
    KANA,
    LETTER,
    LETTER_JOINER,
    CharacterTable,
    CodePointArray,
    to_code_points,
)
from wordvane.tokenization.chinese.variants import FOLDING_TABLE, fold_words
from wordvane.tokenization.string_matching import Matches, TrieMatcher
from wordvane.tokenization.word_lists import MAX_ENTRY_LENGTH

_PROGRAMMING_LANGUAGE_NAMES = "c++", "g++", "c#", "f#"
_PROGRAMMING_LANGUAGE_SUFFIXES = "++", "#", "＋＋", "＃"
_PUNCTUATION = ".,;:!?'\"()[]{}<>*-–—…“”‘’。，、！？；：「」（）"
_BASE_CHARACTER, _COMBINING_MARK = 1, 2


def _classify_combining_character(character: str) -> int:
    """Return _COMBINING_MARK for a combining mark such as an accent, or else _BASE_CHARACTER."""
    is_mark = character < "\u3100" and unicodedata.category(character) == "Mn"
    return _COMBINING_MARK if is_mark else _BASE_CHARACTER


_MARK_CLASSES = CharacterTable(_classify_combining_character, np.uint8)


class EntryMasks(NamedTuple):
    """Two boolean masks over a list of words, which say how to keep each word as a single token.

    A word is either added to the Chinese segmenter's dictionary (`is_han`) or found by string
    search (`needs_matching`). Both are false for a word that is never split, such as "cat".
    """

    # The word has only Chinese characters, so the segmenter jieba can take it as a dictionary word.
    is_han: BoolArray
    # True for a word with symbols, such as "e-mail" or "c++". The tokenizer must search the text
    # for it, because splitting at punctuation would divide the word or drop its symbols.
    needs_matching: BoolArray


def compute_word_mask(classes: UInt8Array, can_join_han: bool) -> BoolArray:
    """Return which characters belong to a word, given their character `classes`.

    With `can_join_han`, a middle dot or an apostrophe next to a Han character is part of the word.
    """
    is_word = classes >= LETTER
    inner_classes = classes[1:-1]
    joiners = np.flatnonzero((inner_classes == LETTER_JOINER) | (inner_classes == DIGIT_JOINER)) + 1
    neighbours = classes[[joiners - 1, joiners + 1]]
    is_digit = neighbours == DIGIT
    is_letter = (neighbours >= LETTER) & ~is_digit & ((neighbours != HAN) | can_join_han)
    is_word[joiners] = np.where(classes[joiners] == DIGIT_JOINER, is_digit, is_letter).all(axis=0)
    return is_word


def classify_entries(entries: Sequence[str], requires_letters: bool = True) -> EntryMasks:
    """Return masks of the words that are all Chinese, and of those that need string matching.

    The tokenizer would split a word of the second kind, such as "e-mail", unless it searches for
    it. With `requires_letters`, that mask excludes words without a letter or digit, such as ":)".
    """
    classes = CHARACTER_CLASSES[to_code_points("\n".join(entries) + "\n")]
    lengths = compute_lengths(entries)
    ends = (lengths + 1).cumsum()
    is_han = (sum_by_segment(classes == HAN, ends) == lengths) & (lengths > 0)
    is_plain_character = compute_word_mask(classes, can_join_han=False) & (classes < KANA)
    is_plain_word = sum_by_segment(is_plain_character, ends) == lengths
    needs_matching = ~is_han & ~is_plain_word & (lengths <= MAX_ENTRY_LENGTH)
    if requires_letters:
        needs_matching &= sum_by_segment(classes >= LETTER, ends) > 0
    return EntryMasks(is_han, needs_matching)


def select_non_alphanumeric_words(words: Iterable[object]) -> list[str]:
    """Return the strings in `words` that are not only ASCII letters and digits."""
    return [
        word for word in words if isinstance(word, str) and not (word.isascii() and word.isalnum())
    ]


def select_words_with_symbols(candidates: list[str], vocabulary: Sequence[object]) -> list[str]:
    """Return the `candidates` that the tokenizer would split by default, such as "e-mail".

    Large vector files also have words with attached punctuation, such as "end.". Such a word is
    omitted if its stripped form ("end") comes earlier in `vocabulary`, which is sorted by
    descending frequency.
    """
    words = list(compress(candidates, classify_entries(candidates).needs_matching))
    if not words:
        return []
    stripped_forms = {word: word.strip(_PUNCTUATION) for word in words}
    compared_words = {*words, *stripped_forms.values()}
    ranks = {word: rank for rank, word in enumerate(vocabulary) if word in compared_words}
    return [
        word for word in words if ranks[word] <= ranks.get(stripped_forms[word], len(vocabulary))
    ]


def build_entry_matcher(entries: Sequence[str]) -> TrieMatcher | None:
    """Return a trie that finds the words `entries`, and names such as "c++", in a text.

    Return None if `entries` is empty.
    """
    return TrieMatcher(fold_words([*entries, *_PROGRAMMING_LANGUAGE_NAMES])) if entries else None


def select_default_matcher(text: str) -> TrieMatcher | None:
    """Return the matcher for names such as "c++" and "c#", or None if `text` cannot contain one."""
    # Searching for one character first is much faster on text that lacks it.
    if any(suffix[0] in text and suffix in text for suffix in _PROGRAMMING_LANGUAGE_SUFFIXES):
        return _build_programming_language_matcher()
    return None


@cache
def _build_programming_language_matcher() -> TrieMatcher:
    return TrieMatcher(_PROGRAMMING_LANGUAGE_NAMES)


def find_entry_matches(
    matcher: TrieMatcher, code_points: CodePointArray, is_boundary: BoolArray
) -> Matches:
    """Return the matches that start and stop at offsets where `is_boundary` is true.

    A match that would separate a letter from its combining mark is excluded.
    """
    matches = matcher.find_matches(FOLDING_TABLE[code_points], is_boundary)
    matches = matches.select_matches(matches.stops < len(code_points))
    offsets = np.stack([matches.starts, matches.stops])
    is_valid = is_boundary[offsets] & (_MARK_CLASSES[code_points[offsets]] == _BASE_CHARACTER)
    return matches.select_matches(is_valid.all(axis=0))
