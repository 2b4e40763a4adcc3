"""Kernels that periodically propagate word updates to n-gram rows, and recompute the word rows.

Training updates each word's row of `parameters`, which is the mean of its `subword_rows`: one of
its own, and one for each n-gram. `composed_rows` holds that mean as of the last sync. Each kernel
processes the rows from `start` to `stop`, so that threads can divide the work.
"""

from wordvane.kernels.compiler.jit import compile_entry_point
from wordvane.kernels.compiler.simd import SIMD_WIDTH, fma, load, prefetch, reduce_sum, splat, store
from wordvane.kernels.sync.merge import compute_merge_scale
from wordvane.kernels.sync.merge_scale import MAX_NGRAM_MERGE_GAIN
from wordvane.runtime.array_types import Float32Array, Int32Array, Int64Array, UInt8Array

_PREFETCH_DISTANCE = 8  # A row is prefetched this many iterations before it is read.


@compile_entry_point
def extract_word_deltas(
    start: int, stop: int, parameters: Float32Array, composed_rows: Float32Array,
    squared_norms: Float32Array, subword_rows: Float32Array,
) -> None:  # fmt: skip
    """Add the change that training made to each word's row to its whole-word row in `subword_rows`.

    The change (delta) is the row of `parameters` minus its earlier value in `composed_rows`. It
    overwrites that earlier value, and its squared norm is stored in `squared_norms`.
    """
    for word in range(start, stop):
        squares = splat(0.0)
        for column in range(0, subword_rows.shape[1], SIMD_WIDTH):
            delta = load(parameters, word, column) - load(composed_rows, word, column)
            store(delta, composed_rows, word, column)
            store(load(subword_rows, word, column) + delta, subword_rows, word, column)
            squares = fma(delta, delta, squares)
        squared_norms[word] = reduce_sum(squares)


@compile_entry_point
def merge_deltas_into_ngrams(
    start: int, stop: int, deltas: Float32Array, squared_norms: Float32Array,
    subword_rows: Float32Array, word_starts: Int64Array, word_ids: Int32Array,
    delta_sum: Float32Array,
) -> None:  # fmt: skip
    """Add to each n-gram row the scaled sum of the deltas of the words that contain the n-gram.

    The words of row r are `word_ids[word_starts[r] : word_starts[r + 1]]`. `delta_sum` is a scratch
    buffer for one row.
    """
    padded_dim = subword_rows.shape[1]
    for row in range(start, stop):
        squared_norm_sum = 0.0
        for column in range(0, padded_dim, SIMD_WIDTH):
            store(splat(0.0), delta_sum, column)
        for index in range(word_starts[row], word_starts[row + 1]):
            word = word_ids[index]
            prefetch_word = word_ids[min(index + _PREFETCH_DISTANCE, len(word_ids) - 1)]
            # Most words have not occurred since the n-gram rows were last updated, so their deltas
            # are zero and are skipped.
            if squared_norms[prefetch_word]:
                for column in range(0, padded_dim, SIMD_WIDTH):
                    prefetch(deltas, prefetch_word, column)
            if squared_norms[word]:
                for column in range(0, padded_dim, SIMD_WIDTH):
                    store(load(delta_sum, column) + load(deltas, word, column), delta_sum, column)
            squared_norm_sum += squared_norms[word]
        if not squared_norm_sum:
            continue
        squares = splat(0.0)
        for column in range(0, padded_dim, SIMD_WIDTH):
            squares = fma(load(delta_sum, column), load(delta_sum, column), squares)
        scale = compute_merge_scale(squared_norm_sum, reduce_sum(squares), MAX_NGRAM_MERGE_GAIN)
        for column in range(0, padded_dim, SIMD_WIDTH):
            updated = fma(splat(scale), load(delta_sum, column), load(subword_rows, row, column))
            store(updated, subword_rows, row, column)


@compile_entry_point
def compose_word_vectors(
    start: int, stop: int, parameters: Float32Array, composed_rows: Float32Array,
    subword_rows: Float32Array, subword_starts: Int64Array, subword_ids: Int32Array,
    frozen_mask: UInt8Array,
) -> None:  # fmt: skip
    """Write the mean of each word's subword rows to both `parameters` and `composed_rows`.

    The rows of word w are `subword_ids[subword_starts[w] : subword_starts[w + 1]]`. A frozen word
    keeps its value in `parameters`.
    """
    padded_dim = subword_rows.shape[1]
    for word in range(start, stop):
        if len(frozen_mask) and frozen_mask[word]:
            for column in range(0, padded_dim, SIMD_WIDTH):
                store(load(parameters, word, column), composed_rows, word, column)
            continue
        weight = splat(1 / (subword_starts[word + 1] - subword_starts[word]))
        for column in range(0, padded_dim, SIMD_WIDTH):
            store(splat(0.0), composed_rows, word, column)
        for index in range(subword_starts[word], subword_starts[word + 1]):
            row = subword_ids[index]
            prefetch_row = subword_ids[min(index + _PREFETCH_DISTANCE, len(subword_ids) - 1)]
            for column in range(0, padded_dim, SIMD_WIDTH):
                prefetch(subword_rows, prefetch_row, column)
                subword = load(subword_rows, row, column)
                partial_mean = fma(weight, subword, load(composed_rows, word, column))
                store(partial_mean, composed_rows, word, column)
        for column in range(0, padded_dim, SIMD_WIDTH):
            store(load(composed_rows, word, column), parameters, word, column)
