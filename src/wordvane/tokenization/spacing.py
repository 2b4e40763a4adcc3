"""Per-line detection of the language of Asian text, and of whether spaces separate its words."""

from dataclasses import dataclass

import numpy as np

from wordvane.runtime.array_types import BoolArray, Int64Array, UInt8Array, UInt32Array
from wordvane.tokenization.array_segments import find_segment_ends, sum_by_segment
from wordvane.tokenization.character_classes import (
    HAN,
    KANA,
    LINE_FEED_CODE_POINT,
    SOUTHEAST_ASIAN,
    CodePointArray,
)

_SPACE_CODE_POINTS = [ord(space) for space in " \t\xa0\u3000\u200b"]
# Chinese text counts as already split into words if at least this fraction of the gaps between its
# characters have a space. The fraction is about 0.55 in such text, and about 0.2 in poetry.
_MIN_SEGMENTED_SPACE_FRACTION = 0.3
# This many consecutive Han characters are unlikely to be a single word.
_MIN_CLAUSE_LENGTH = 5
# This many Southeast Asian letters carry about as much information as one Han character.
_LETTERS_PER_HAN_CHARACTER = 3
# Text is Japanese if more than this fraction of its characters are kana. Chinese text has only a
# few kana, in names.
_MIN_KANA_FRACTION = 0.2


def is_japanese(classes: UInt8Array, ends: Int64Array) -> BoolArray:
    """Return whether each segment of a text has enough kana to be Japanese."""
    kana_counts = sum_by_segment(classes == KANA, ends)
    return kana_counts > _MIN_KANA_FRACTION * (kana_counts + sum_by_segment(classes == HAN, ends))


def filter_unspaced_context(
    code_points: CodePointArray, classes: UInt8Array
) -> tuple[CodePointArray, UInt8Array]:
    """Drop most characters that are not in a script without word spacing, such as Chinese.

    Line feeds are kept, and so are the two characters after each character of such a script. That
    preserves `LineStatistics`, and greatly shortens English text that quotes Chinese. If over a
    quarter of the text is in such scripts, it is returned unchanged.
    """
    is_unspaced = classes >= KANA
    if 4 * np.count_nonzero(is_unspaced) > len(code_points):
        return code_points, classes
    is_kept = is_unspaced | (code_points == LINE_FEED_CODE_POINT)
    is_kept[1:] |= is_unspaced[:-1]
    is_kept[2:] |= is_unspaced[:-2]
    is_kept[-1] = True
    return code_points[is_kept], classes[is_kept]


@dataclass(frozen=True)
class LineStatistics:
    """Arrays with one element for each line of a text.

    Attributes:
        end_offsets: The offset after the line.
        unspaced_character_counts: The number of characters in scripts without word spacing.
        is_chinese: Whether those are Chinese rather than Japanese, Thai, Lao, Khmer or Burmese.
        is_segmented: Whether they already have spaces between words.
        has_clause: Whether they include an unbroken sequence that is too long to be one word.
    """

    end_offsets: Int64Array
    unspaced_character_counts: UInt32Array
    is_chinese: BoolArray
    is_segmented: BoolArray
    has_clause: BoolArray

    @classmethod
    def from_code_points(cls, code_points: CodePointArray, classes: UInt8Array) -> "LineStatistics":
        """Compute each line's language and word spacing, given its characters and their classes."""
        end_offsets = find_segment_ends(code_points == LINE_FEED_CODE_POINT)
        code_points, classes = filter_unspaced_context(code_points, classes)
        line_starts = np.append(0, find_segment_ends(code_points == LINE_FEED_CODE_POINT)[:-1])
        length = len(code_points)

        def count_true_per_line(mask: BoolArray) -> UInt32Array:
            return np.add.reduceat(mask[:length].view(np.uint8), line_starts, dtype=np.uint32)

        padding = np.zeros(_MIN_CLAUSE_LENGTH, bool)
        is_unspaced = np.append(classes >= KANA, padding)
        is_space = np.append(np.isin(code_points, _SPACE_CODE_POINTS, kind="sort"), padding)
        character_counts = count_true_per_line(is_unspaced)
        is_southeast_asian = 2 * count_true_per_line(classes == SOUTHEAST_ASIAN) > character_counts

        precedes_space = is_unspaced[:-2] & is_space[1:-1]
        space_counts = count_true_per_line(precedes_space)
        has_inner_space = count_true_per_line(precedes_space & (is_unspaced[2:] | is_space[2:])) > 0
        letters_per_unit = np.where(is_southeast_asian, _LETTERS_PER_HAN_CHARACTER, 1)
        adjacent_counts = count_true_per_line(is_unspaced[:-1] & is_unspaced[1:]) / letters_per_unit
        min_space_counts = _MIN_SEGMENTED_SPACE_FRACTION * (space_counts + adjacent_counts)

        starts_clause = np.logical_and.reduce(
            [is_unspaced[shift : length + shift] for shift in range(_MIN_CLAUSE_LENGTH)]
        )
        return cls(
            end_offsets,
            character_counts,
            is_chinese=count_true_per_line(classes == HAN)
            > (1 - _MIN_KANA_FRACTION) * character_counts,
            is_segmented=has_inner_space & (space_counts >= min_space_counts),
            has_clause=count_true_per_line(starts_clause)
            > _MIN_CLAUSE_LENGTH * (letters_per_unit - 1),
        )
