"""The segmenter stage, which finds the words in scripts that are written without spaces.

All segmenters are thread-safe. The one for Chinese is in `chinese/jieba_segmenter.py`.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from wordvane.errors import require_extra
from wordvane.runtime.array_types import BoolArray, Int64Array
from wordvane.tokenization.array_segments import (
    compute_lengths,
    concatenate_ranges,
    find_segment_ends,
)
from wordvane.tokenization.character_classes import SPACE_CODE_POINT, CodePointArray, to_text
from wordvane.tokenization.chinese.variants import FOLDING_TABLE, fold_words

# A segmenter takes text that ends with whitespace, and returns the end offset of each word.
type Segmenter = Callable[[CodePointArray], Int64Array]


def find_word_boundaries(
    code_points: CodePointArray, is_selected: BoolArray, segmenter: Segmenter
) -> Int64Array:
    """Return the offsets at which the word segmenter splits the text where `is_selected` is true.

    `segmenter` receives each whitespace-delimited span that has a selected character. Offsets that
    are not adjacent to a selected character are discarded, because jieba would also split a
    non-Chinese word such as "café".
    """
    span_offsets = np.concatenate([[0], find_segment_ends(code_points <= SPACE_CODE_POINT)])
    selection_starts = np.flatnonzero(is_selected & ~np.append(False, is_selected[:-1]))
    span_numbers = span_offsets.searchsorted(selection_starts, "right")
    span_numbers = span_numbers[np.diff(span_numbers, prepend=0) > 0]
    offsets = concatenate_ranges(span_offsets[span_numbers - 1], span_offsets[span_numbers])
    if not len(offsets):
        return offsets
    word_ends = segmenter(code_points[offsets])
    boundaries = offsets[word_ends[word_ends < len(offsets)]]
    return boundaries[is_selected[boundaries] | is_selected[boundaries - 1]]


class VocabularySegmenter:
    """Splits Han text into as few of `words` as possible. `words` is sorted by descending count."""

    def __init__(self, words: Sequence[str]) -> None:
        self._words = words

    @cached_property
    def _jieba(self) -> Any:
        import rjieba

        jieba = rjieba.Jieba.empty()
        folded_words = fold_words(self._words)
        # Give the words frequencies by Zipf's law. They are added in reverse, so that the most
        # frequent word wins if several are equal after case and script folding.
        for rank in reversed(range(len(folded_words))):
            jieba.add_word(folded_words[rank], 1 + 10**6 // (rank + 1), None)
        # This dummy word's huge frequency makes every real word improbable, so that jieba always
        # prefers the segmentation with the fewest words.
        jieba.add_word("\0", 10**15, None)
        return jieba

    def __call__(self, code_points: CodePointArray) -> Int64Array:
        return compute_lengths(self._jieba.cut(to_text(FOLDING_TABLE[code_points]), False)).cumsum()


def create_icu_segmenter() -> Segmenter:
    with require_extra("icu", "Segmenting Japanese, Thai, Lao, Khmer or Burmese text"):
        from icu4py.breakers import WordBreaker
    return lambda code_points: compute_lengths(
        list(WordBreaker(to_text(code_points), "und"))
    ).cumsum()
