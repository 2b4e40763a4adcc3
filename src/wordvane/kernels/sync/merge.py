"""Merging of the workers' replicas (private copies of weight rows) into the model rows.

A model row does not change while workers train on replicas of it. So the change that worker i made
is d_i = replica_i - row. The merge adds scale * sum(d_i) to the row. The scale is 1 if the changes
are unrelated, and lower if they point the same way, where their sum would overshoot (see
`merge_scale`). The replicas are then marked stale, so that each is copied again on its next use.

Most replicas are in the caches of other cores, and reading them is slow. A thread therefore works
in two passes. The first collects row indices in a merge list, and the second does the arithmetic
while it prefetches the rows of later entries. For each model row that has replicas, the merge list
holds the replica rows and then the bitwise complement of the model row. The complement is negative,
so it also marks the end of those replicas.
"""

import numpy as np

from wordvane.kernels.compiler.jit import compile_inline, compile_kernel
from wordvane.kernels.compiler.simd import (
    SIMD_WIDTH,
    fma,
    load,
    prefetch,
    reduce_sum,
    slice_unchecked,
    splat,
    store,
)
from wordvane.kernels.state import AnyWorkerState
from wordvane.kernels.sync import merge_scale
from wordvane.kernels.sync.merge_scale import MAX_MERGE_GAIN
from wordvane.runtime.array_types import Float32Array, Int32Array

# A thread collects this many indices of rows and of their per-worker copies before it merges them.
MERGE_LIST_SIZE = 2048
_PREFETCH_DISTANCE = 16  # A row is prefetched this many list entries before its use.
# The weight rows to merge are divided into chunks, which are assigned to the threads round-robin.
# The first rows are updated most often and take longest to merge, so each thread gets several
# chunks to balance the load. A minimum chunk size reduces false sharing, in which threads write to
# the same cache line of a worker's table of row indices.
_CHUNKS_PER_THREAD = 8
_MIN_CHUNK_SIZE = 8
_MAX_CHUNK_SIZE = 256

compute_merge_scale = compile_inline(merge_scale.compute_merge_scale)


@compile_kernel
def merge_replicas(
    parameters: Float32Array, model_rows: Int32Array, replica_maps: Int32Array, padded_dim: int,
    releases_replicas: bool, thread_index: int, thread_count: int, worker: AnyWorkerState,
) -> None:  # fmt: skip
    """Merge the workers' replicas (private copies) of this thread's part of `model_rows`.

    replica_maps[i] maps each model row to the copy of worker i. The entries of merged rows are
    cleared if `releases_replicas` is true, and marked stale otherwise. `worker` only supplies
    scratch memory.
    """
    chunk_size = len(model_rows) // (_CHUNKS_PER_THREAD * thread_count)
    chunk_size = max(_MIN_CHUNK_SIZE, min(_MAX_CHUNK_SIZE, chunk_size))
    merge_list = worker.row_index_buffer
    sum_row = worker.discard_row[0]
    length = 0
    for start in range(thread_index * chunk_size, len(model_rows), thread_count * chunk_size):
        for row in slice_unchecked(model_rows, start, min(chunk_size, len(model_rows) - start)):
            # A branch on whether the worker has a copy of the row would be mispredicted. So each
            # entry is always written, and `length` advances only if the copy exists and is not
            # stale.
            previous_length = length
            for index in range(len(replica_maps)):
                replica = replica_maps[index, np.uint32(row)]
                replica_maps[index, np.uint32(row)] = 0 if releases_replicas else -abs(replica)
                merge_list[np.uint64(length)] = replica
                length += replica > 0
            merge_list[np.uint64(length)] = ~row
            length += length > previous_length
            if length >= MERGE_LIST_SIZE:
                entries = slice_unchecked(merge_list, 0, length)
                _process_merge_list(parameters, entries, sum_row, padded_dim)
                length = 0
    _process_merge_list(parameters, slice_unchecked(merge_list, 0, length), sum_row, padded_dim)


@compile_kernel
def _process_merge_list(
    parameters: Float32Array, merge_list: Int32Array, sum_row: int, padded_dim: int
) -> None:
    """Add to each listed model row the scaled sum of the changes that workers made to their copies.

    For each model row, `merge_list` has the indices of its copies (replicas) and then the bitwise
    complement of its own index. The row `sum_row` is overwritten. Columns from `padded_dim` on hold
    Adagrad's accumulators, whose changes are summed without scaling.
    """
    row_stride = parameters.shape[1]
    zero = splat(0.0)
    start = 0
    while start < len(merge_list):
        # The entries from `start` up to `end` are the workers' copies of one model row. Entry `end`
        # is that row's complemented index.
        end = start + 1
        while merge_list[np.uint64(end)] >= 0:
            end += 1
        row = np.uint32(~merge_list[np.uint64(end)])
        prefetch_row = _get_prefetch_row(merge_list, end)

        # Only one worker changed the row, so its copy replaces the row without scaling.
        if end == start + 1:
            replica = np.uint32(merge_list[np.uint64(start)])
            other_prefetch_row = _get_prefetch_row(merge_list, start)
            for column in range(0, row_stride, SIMD_WIDTH):
                prefetch(parameters, other_prefetch_row, column)
                prefetch(parameters, prefetch_row, column)
                store(load(parameters, replica, column), parameters, row, column)
            start = end + 1
            continue

        sum_of_squares = square_of_sum = zero
        for column in range(0, row_stride, SIMD_WIDTH):
            store(zero, parameters, sum_row, column)
        for index in range(start, end):
            replica = np.uint32(merge_list[np.uint64(index)])
            other_prefetch_row = _get_prefetch_row(merge_list, index)
            for column in range(0, row_stride, SIMD_WIDTH):
                prefetch(parameters, other_prefetch_row, column)
                change = load(parameters, replica, column) - load(parameters, row, column)
                store(load(parameters, sum_row, column) + change, parameters, sum_row, column)
                if column < padded_dim:
                    sum_of_squares = fma(change, change, sum_of_squares)
        for column in range(0, padded_dim, SIMD_WIDTH):
            total = load(parameters, sum_row, column)
            square_of_sum = fma(total, total, square_of_sum)
        scale = compute_merge_scale(
            reduce_sum(sum_of_squares), reduce_sum(square_of_sum), MAX_MERGE_GAIN
        )
        for column in range(0, row_stride, SIMD_WIDTH):
            prefetch(parameters, prefetch_row, column)
            scales = splat(scale if column < padded_dim else 1.0)
            merged = fma(scales, load(parameters, sum_row, column), load(parameters, row, column))
            store(merged, parameters, row, column)
        start = end + 1


@compile_inline
def _get_prefetch_row(merge_list: Int32Array, index: int) -> np.uint32:
    """Return the row index _PREFETCH_DISTANCE entries after `index` in `merge_list`.

    The list stores model rows as their bitwise complement, and the workers' copies unchanged.
    """
    entry = merge_list[np.uint64(min(index + _PREFETCH_DISTANCE, len(merge_list) - 1))]
    return np.uint32(max(entry, ~entry))
