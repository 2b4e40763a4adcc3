"""Exact top-k search by cosine similarity.

The matrix is scanned in blocks of rows. Dot products are scaled by precomputed inverse norms, so
no normalized copy of the matrix is needed.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wordvane.runtime.chunks import iterate_slices

Array = NDArray[Any]

# The row indices, column indices and values of selected entries of a score matrix.
type _ScoreEntries = tuple[Array, Array, Array]

BLOCK_ROW_COUNT = 1024

# A block of this many scores stays in the CPU cache between the matrix product and the selection.
_MAX_SCORES_PER_BLOCK = 1 << 20
_MAX_QUERIES_PER_CHUNK = 1024
# For this many queries, one matrix-vector product each is faster than one matrix product.
_MAX_MATVEC_QUERY_COUNT = 4
# The top-k selection takes the maximum of each group of this many scores, and skips the groups
# whose maximum is too low to be among the k largest.
_MAX_POOL_SIZE = 16
# The k-th largest score in a sample of this size is a lower bound for the k largest of all scores.
_THRESHOLD_SAMPLE_SIZE = 2048
# Smaller squared norms lose precision in float32.
_MIN_SQUARED_NORM = 1e-30


def compute_inverse_norms(matrix: Array) -> Array:
    """Return 1 / (L2 norm) of each row as float32, or 0 for a row of zeros."""
    with np.errstate(all="ignore"):
        squared_norms = np.einsum("ij,ij->i", matrix, matrix, dtype=np.float32)
        inverse_norms = 1 / np.sqrt(squared_norms)
        is_in_range = (squared_norms > _MIN_SQUARED_NORM) & (squared_norms < np.inf)
        if not is_in_range.all():  # Recompute in float64 the rows that overflowed or underflowed.
            vectors = matrix[~is_in_range]
            norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
            inverse_norms[~is_in_range] = np.where(norms > 1e-37, 1 / norms, 0)
    return inverse_norms


def _compute_vector_norm(vector: Array) -> float:
    """Return the L2 norm of one vector, or 0 if its square overflows or underflows.

    For a single vector this is ten times as fast as `compute_inverse_norms`.
    """
    squared_norm = float(np.vdot(vector, vector))
    return math.sqrt(squared_norm) if _MIN_SQUARED_NORM < squared_norm < math.inf else 0.0


def compute_cosine(first: Array, second: Array) -> float:
    """Return the cosine similarity of two vectors, or 0 if one of them is zero."""
    norm_product = _compute_vector_norm(first) * _compute_vector_norm(second)
    if norm_product:
        cosine = float(first.dot(second)) / norm_product
    else:
        cosine = float(normalize_l2(first) @ normalize_l2(second))
    return max(-1.0, min(1.0, cosine))


def compute_cosines(matrix: Array, inverse_norms: Array, query: Array) -> Array:
    """Return the cosine similarity of each row of `matrix` to the unit vector `query`."""
    cosines = matrix @ query
    cosines *= inverse_norms
    return cosines


def normalize_l2(vectors: Array) -> Array:
    """Scale a vector, or each row of a matrix, to unit length in float32. Zeros stay zeros."""
    if vectors.ndim == 1 and vectors.dtype == np.float32:
        if norm := _compute_vector_norm(vectors):
            return vectors * (1 / norm)
    rows = np.atleast_2d(vectors).astype(np.float32, copy=False)
    return (rows * compute_inverse_norms(rows)[:, None]).reshape(vectors.shape)


def find_nearest_rows(
    matrix: Array,
    inverse_norms: Array,
    queries: Array,
    k: int,
    candidate_rows: Array | None = None,
    combine_cosines: Callable[[Array], Array] | None = None,
) -> tuple[Array, Array]:
    """Return the indices and cosines of the `k` rows of `matrix` that are nearest to each query.

    `queries` are unit vectors. Ties go to the lower row index. `combine_cosines` reduces the
    cosines of all queries to a matrix with one row of scores, which is then ranked instead.
    """
    k = min(k, len(matrix if candidate_rows is None else candidate_rows))
    if not k or not len(queries):
        return np.zeros((len(queries), 0), np.int64), np.zeros((len(queries), 0), np.float32)

    has_few_queries = len(queries) <= (_MAX_MATVEC_QUERY_COUNT if combine_cosines else 1)
    if has_few_queries and candidate_rows is None and matrix.dtype == np.float32:
        cosines = [compute_cosines(matrix, inverse_norms, query) for query in queries]
        scores = combine_cosines(np.array(cosines))[0] if combine_cosines else cosines[0]
        rows = find_top_k_indices(scores, k)[None]
        scores = scores[rows].astype(np.float32, copy=False)
        # On a small array, minimum and maximum are faster than clip.
        return rows, scores if combine_cosines else np.minimum(1, np.maximum(-1, scores))

    chunk_count = 1 if combine_cosines else math.ceil(len(queries) / _MAX_QUERIES_PER_CHUNK)
    results = []
    for query_chunk in np.array_split(queries, chunk_count):
        blocks = _iterate_cosine_blocks(matrix, inverse_norms, query_chunk, k, candidate_rows)
        results.append(select_top_k(map(combine_cosines, blocks) if combine_cosines else blocks, k))
    indices, scores = map(np.concatenate, zip(*results, strict=True))
    rows = indices if candidate_rows is None else candidate_rows[indices]
    return rows, scores if combine_cosines else scores.clip(-1, 1)


def find_top_k_indices(scores: Array, k: int) -> Array:
    """Return the indices of the `k` largest scores, largest first. Ties go to the lower index."""
    sample = scores[:: max(1, len(scores) // max(_THRESHOLD_SAMPLE_SIZE, 4 * k))]
    threshold = np.partition(sample, -k)[-k] if k < len(sample) else -np.inf
    indices = (scores >= threshold).nonzero()[0]
    return indices[(-scores[indices]).argsort(kind="stable")[:k]]


def iterate_all_nearest_rows(
    matrix: Array, inverse_norms: Array, k: int
) -> Iterator[tuple[Array, Array]]:
    """Yield the `k` nearest rows and their cosines for all rows, BLOCK_ROW_COUNT rows at a time.

    Cosine similarity is symmetric, so each pair of blocks is multiplied only once and the product
    updates the results of both. `k` must not exceed BLOCK_ROW_COUNT.
    """
    pending = deque(
        (block, _TopKAccumulator(min(k, len(matrix))))
        for block in iterate_slices(len(matrix), BLOCK_ROW_COUNT)
    )
    while pending:
        query_block, query_accumulator = pending[0]
        queries = matrix[query_block] * inverse_norms[query_block, None]
        for block, accumulator in pending:
            cosines = (matrix[block] * inverse_norms[block, None]) @ queries.T
            query_accumulator.add_block(cosines.T)
            if accumulator is not query_accumulator:
                accumulator.add_block(cosines)
        pending.popleft()
        rows, top_cosines = query_accumulator.compute_top_k()
        yield rows, top_cosines.clip(-1, 1)


def _iterate_cosine_blocks(
    matrix: Array, inverse_norms: Array, queries: Array, k: int, candidate_rows: Array | None
) -> Iterator[Array]:
    """Yield the cosines of `queries` (rows) with consecutive blocks of candidates (columns)."""
    candidate_count = len(matrix if candidate_rows is None else candidate_rows)
    dim = matrix.shape[1]
    # The inverse norms are applied to the block's vectors or to its scores, whichever are fewer.
    scales_vectors = len(queries) > dim
    copies_vectors = scales_vectors or candidate_rows is not None or matrix.dtype != np.float32
    values_per_candidate = max(len(queries), dim // 4 if copies_vectors else 1)
    block_size = max(k, _MAX_SCORES_PER_BLOCK // values_per_candidate, 256)
    block_size += -block_size % _MAX_POOL_SIZE
    for block in iterate_slices(candidate_count, block_size):
        rows = block if candidate_rows is None else candidate_rows[block]
        vectors = matrix[rows].astype(np.float32, copy=False)
        if scales_vectors:
            yield ((vectors * inverse_norms[rows, None]) @ queries.T).T
        else:
            scores = (vectors @ queries.T).T
            yield np.multiply(scores, inverse_norms[rows], out=scores)


def select_top_k(blocks: Iterable[Array], k: int) -> tuple[Array, Array]:
    """Return the column indices and values of the `k` largest scores in each row of a matrix.

    `blocks` are consecutive ranges of the matrix's columns. The first has at least `k` columns.
    """
    accumulator = _TopKAccumulator(k)
    for block in blocks:
        accumulator.add_block(block)
    return accumulator.compute_top_k()


class _TopKAccumulator:
    """Tracks the `k` largest scores in each row of a matrix that arrives in blocks of columns.

    Only scores above a row's threshold, a lower bound for its k-th largest score, are stored.
    Such scores become rare after the first few blocks.
    """

    def __init__(self, k: int) -> None:
        self._k = k
        self._thresholds = np.zeros(0, np.float32)
        self._candidates: list[_ScoreEntries] = []
        self._column_offset = 0
        self._unmerged_count = 0

    def add_block(self, block: Array) -> None:
        """Add the next columns of the score matrix. The first block has at least `k` columns."""
        k = self._k
        row_count, column_count = block.shape
        is_first_block = not self._column_offset
        if is_first_block:
            # The k-th largest score in the first few columns is a cheap initial threshold.
            sample = np.array(block[:, : max(int((column_count * k) ** 0.5) * 4, k)], order="C")
            sample.partition(-k)
            self._thresholds = sample[:, -k].copy()
        # In later blocks, a score equal to the threshold would lose the tie to an earlier column.
        compare = np.greater_equal if is_first_block else np.greater
        rows, columns, scores = _select_scores_above_thresholds(block, self._thresholds, compare)
        self._candidates.append((rows, columns + self._column_offset, scores))
        self._column_offset += column_count
        self._unmerged_count += len(rows)
        if self._unmerged_count > 2 * k * row_count:
            self._thresholds = self.compute_top_k()[1][:, -1].copy()

    def compute_top_k(self) -> tuple[Array, Array]:
        """Return the column indices and values of each row's `k` largest scores so far."""
        if self._unmerged_count:
            row_count = len(self._thresholds)
            self._candidates = [_merge_top_k_candidates(self._candidates, row_count, self._k)]
            self._unmerged_count = 0
        _, columns, scores = self._candidates[0]
        return columns.reshape(-1, self._k), scores.reshape(-1, self._k)


def _select_scores_above_thresholds(
    block: Array, thresholds: Array, compare: np.ufunc
) -> _ScoreEntries:
    """Return the entries of `block` for which `compare(score, threshold of its row)` is true.

    The entries of each row are in ascending column order.
    """
    row_count, column_count = block.shape
    if not block.flags.f_contiguous:
        rows, columns = np.divmod(np.flatnonzero(compare(block, thresholds[:, None])), column_count)
        return rows, columns, block[rows, columns]
    # It is faster to max-pool the columns, and to inspect only the pools whose maximum passes,
    # than to compare every score. Each column of `pools` is one pool.
    pool_size = 1 if column_count % _MAX_POOL_SIZE else _MAX_POOL_SIZE
    pools = block.T.reshape(pool_size, -1)
    passing_pools = np.flatnonzero(compare(pools.max(axis=0).reshape(-1, row_count), thresholds))
    first_columns, rows = np.divmod(passing_pools, row_count)
    scores = pools[:, passing_pools]
    passing_scores = np.flatnonzero(compare(scores, thresholds[rows]))
    positions, pool_indices = np.divmod(passing_scores, max(1, len(rows)))
    columns = positions * (column_count // pool_size) + first_columns[pool_indices]
    return rows[pool_indices], columns, scores[positions, pool_indices]


def _merge_top_k_candidates(
    candidates: list[_ScoreEntries], row_count: int, k: int
) -> _ScoreEntries:
    """Return the `k` largest of each row's candidates, sorted by row and by descending score."""
    rows, columns, scores = map(np.concatenate, zip(*candidates, strict=True))
    # Each float32 score is mapped to an int32 with the same ordering, so that one integer key
    # sorts by row and then by descending score. Adding zero turns -0.0 into 0.0.
    bits = (scores.astype(np.float32) + np.float32(0)).view(np.int32)
    sort_keys = (rows << 32) - (bits ^ ((bits >> 31) & 0x7FFFFFFF))
    counts = np.bincount(rows, minlength=row_count)
    row_offsets = counts.cumsum() - counts
    selected = np.argsort(sort_keys, kind="stable")[(row_offsets[:, None] + np.arange(k)).ravel()]
    return rows[selected], columns[selected], scores[selected]
