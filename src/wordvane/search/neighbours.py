"""Nearest-neighbour search for many vocabulary rows at once, with the results as arrays."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wordvane.errors import WordvaneWarning
from wordvane.options.value_types import make_float_type
from wordvane.runtime.chunks import iterate_slices
from wordvane.runtime.option_syntax import format_option
from wordvane.runtime.progress import track_items
from wordvane.search.lookup import VectorLookup
from wordvane.search.top_k import (
    BLOCK_ROW_COUNT,
    Array,
    find_nearest_rows,
    iterate_all_nearest_rows,
    normalize_l2,
)

_MAX_RESULTS_PER_CHUNK = 1 << 20
# The symmetric search computes each pair's cosine once for both rows, but keeps the partial results
# of all rows in memory, at up to 60 bytes each. It is used for at most this many results.
_MAX_BUFFERED_RESULTS = 1 << 22
_THRESHOLD_TYPE = make_float_type("a cosine from -1 to 1", lambda value: -1 <= value <= 1)


class Rankings(NamedTuple):
    """The top row indices and their scores for a batch of queries, with one query per array row.

    If a query has fewer results than there are columns, the remaining scores are -inf.
    """

    rows: Array
    scores: Array


def find_neighbours(
    vectors: VectorLookup, rows: Array, topn: int, candidate_rows: Array | None = None
) -> Rankings:
    """Return the `topn` nearest other rows for each of `rows`, with their cosines."""
    queries = normalize_l2(vectors.matrix[rows])
    nearest_rows, cosines = find_nearest_rows(
        vectors.matrix, vectors.inverse_norms, queries, topn + 1, candidate_rows
    )
    return _remove_self_matches(rows, nearest_rows, cosines, topn)


def find_neighbour_rows(vectors: VectorLookup, rows: Array, topn: int) -> Array:
    """Return the indices of the `topn` nearest other rows for each of `rows`."""
    # The all-pairs search computes each pair's cosine once for both rows, so it costs as much as
    # separate queries for half of the rows. It is therefore faster if over half are requested.
    if 2 * len(rows) > len(vectors):
        chunks = _iterate_neighbour_chunks(vectors, topn, None)
        return np.concatenate([rankings.rows for rankings in chunks])[rows]
    blocks = track_slices(len(rows), BLOCK_ROW_COUNT)
    return np.concatenate([find_neighbours(vectors, rows[block], topn).rows for block in blocks])


def _remove_self_matches(
    query_rows: Array, nearest_rows: Array, cosines: Array, topn: int
) -> Rankings:
    """Return the first `topn` results of each query other than the query's own row."""
    is_self_match = nearest_rows == query_rows[:, None]
    columns = np.argsort(is_self_match, axis=1, kind="stable")[:, :topn]
    cosines[is_self_match] = -np.inf
    return Rankings(
        np.take_along_axis(nearest_rows, columns, axis=1),
        np.take_along_axis(cosines, columns, axis=1),
    )


def resolve_min_similarity(threshold: float | None) -> float:
    """Validate `threshold`, and return the lowest cosine that passes it."""
    if threshold is None:
        return -np.inf
    _THRESHOLD_TYPE.validate_value("threshold", threshold)
    return min(threshold, 1 - 1e-6)  # The cosine of identical vectors may round to just below 1.


def iterate_all_neighbours(
    vectors: VectorLookup, topn: int, candidate_rows: Array, min_similarity: float
) -> Iterator[Rankings]:
    """Yield the neighbours of every row, in chunks of consecutive rows.

    Warns if `topn` may have cut off neighbours whose cosine is at least `min_similarity`.
    """
    is_filtered = len(candidate_rows) < len(vectors)
    chunks = _iterate_neighbour_chunks(vectors, topn, candidate_rows if is_filtered else None)
    truncated_count = 0
    for rankings in chunks:
        rankings.scores[rankings.scores < min_similarity] = -np.inf
        truncated_count += int(np.count_nonzero(rankings.scores[:, -1:] > -np.inf))
        yield rankings
    if truncated_count and min_similarity > -np.inf and topn < len(candidate_rows) - 1:
        warnings.warn(
            f"{truncated_count:,} keys have {topn:,} neighbours above the threshold and may have "
            f"more. Increase {format_option('topn')} to list them all.",
            WordvaneWarning,
            stacklevel=4,
        )


def _iterate_neighbour_chunks(
    vectors: VectorLookup, topn: int, candidate_rows: Array | None
) -> Iterator[Rankings]:
    """Yield the neighbours of all rows in order, in chunks.

    Where memory allows, each pair's cosine is computed only once for both rows.
    """
    rows = np.arange(len(vectors))
    fits_in_memory = topn < BLOCK_ROW_COUNT and topn * len(rows) <= _MAX_BUFFERED_RESULTS
    if candidate_rows is None and fits_in_memory:
        blocks = track_slices(len(rows), BLOCK_ROW_COUNT)
        results = iterate_all_nearest_rows(vectors.matrix, vectors.inverse_norms, topn + 1)
        for block, (nearest_rows, cosines) in zip(blocks, results, strict=True):
            yield _remove_self_matches(rows[block], nearest_rows, cosines, topn)
    else:
        chunk_size = min(BLOCK_ROW_COUNT, max(1, _MAX_RESULTS_PER_CHUNK // min(topn, len(rows))))
        for chunk in track_slices(len(rows), chunk_size):
            yield find_neighbours(vectors, rows[chunk], topn, candidate_rows)


def track_slices(length: int, chunk_size: int, detail: str = "") -> Iterator[slice]:
    """Yield slices of `chunk_size` that cover range(`length`), and report the progress."""
    return track_items(list(iterate_slices(length, chunk_size)), detail)
