"""Vectorized operations on consecutive segments of an array, such as the lines of a text.

Segments are described by `ends`, the exclusive end offset of each one.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from wordvane.runtime.array_types import AnyArray, BoolArray, Int32Array, Int64Array


def sum_by_segment(values: AnyArray, ends: Int64Array) -> Int32Array:
    """Return the sum of each consecutive slice of `values`. `ends` has the slices' end offsets."""
    prefix_sums = np.zeros(len(values) + 1, np.int32)
    np.cumsum(values, dtype=np.int32, out=prefix_sums[1:])
    return np.diff(prefix_sums[ends], prepend=0)


def repeat_by_segment(segment_values: AnyArray, ends: Int64Array) -> AnyArray:
    """Expand one value per slice to one value per element. `ends` has the slices' end offsets."""
    return np.repeat(segment_values, np.diff(ends, prepend=0))


def find_segment_ends(is_last: BoolArray) -> Int64Array:
    """Return the end offsets of the slices whose last elements are marked in `is_last`.

    The final offset is always `len(is_last)`.
    """
    return np.append(np.flatnonzero(is_last[:-1]) + 1, len(is_last))


def concatenate_ranges(starts: AnyArray, stops: AnyArray) -> Int64Array:
    """Return the concatenation of `range(start, stop)` for each start and stop."""
    lengths = stops - starts
    return np.repeat(stops - lengths.cumsum(), lengths) + np.arange(lengths.sum())


def compute_lengths(strings: Sequence[str]) -> Int64Array:
    return np.fromiter(map(len, strings), np.int64, len(strings))


def split_text_by_lengths(text: str, lengths: Iterable[int]) -> list[str]:
    return [text[start:stop] for start, stop in pairwise(accumulate(lengths, initial=0))]
