"""Replicas: a worker's private copies of the model rows that it trains.

Workers never write to the same row, so they need no locks. A replica is made on first use, in two
steps. `allocate_replicas` assigns a private row and queues the copy. `copy_rows_to_replicas` then
works through the queue just ahead of the training step, so that memory reads overlap computation.
"""

import numpy as np
from numba import config

from wordvane.kernels.compiler.jit import compile_inline, compile_kernel
from wordvane.kernels.compiler.simd import SIMD_WIDTH, load, prefetch, prefetch_for_write, store
from wordvane.kernels.state import END_ROW, NEXT_FREE_ROW, PENDING_ROW_COUNT, RowMap
from wordvane.runtime.array_types import Float32Array, Int32Array

_PREFETCH_DISTANCE = 8  # A row is prefetched this many rows before it is copied.
# The lookup table from model rows to a worker's private copies is prefetched this many loop
# iterations ahead. The distance is larger than for weight rows, because a table lookup takes less
# time than copying a row.
_MAP_PREFETCH_DISTANCE = 64
_IS_CAPACITY_CHECK_ENABLED = bool(config.BOUNDSCHECK)


@compile_kernel
def allocate_replicas(model_rows: Int32Array, worker_rows: Int32Array, row_map: RowMap) -> None:
    """Allocate a replica (a worker's private copy of a weight row) for each of `model_rows`.

    The row index of the replica of model_rows[i] is written to worker_rows[i]. The two arguments
    may be the same array. No weights are copied here: each model row whose replica is new or out of
    date is appended to the queue `row_map.pending_rows`, which the caller processes later.
    """
    mapping = row_map.worker_row_by_model_row
    next_free_row = row_map.counters[NEXT_FREE_ROW]
    pending_count = row_map.counters[PENDING_ROW_COUNT]
    for index in range(len(model_rows)):
        model_row = np.uint32(model_rows[index])
        prefetch_index = np.uint64(min(index + _MAP_PREFETCH_DISTANCE, len(model_rows) - 1))
        prefetch_for_write(mapping, np.uint32(model_rows[prefetch_index]))
        worker_row = mapping[model_row]
        if worker_row <= 0:
            is_new = worker_row == 0
            worker_row = next_free_row if is_new else -worker_row
            next_free_row += is_new
            mapping[model_row] = worker_row
            row_map.pending_rows[np.uint64(pending_count)] = model_row
            row_map.first_use_indices[np.uint64(pending_count)] = index
            pending_count += 1
        worker_rows[index] = worker_row
    # Numba's bounds checks cannot detect this overflow, as the next worker's rows follow directly.
    if _IS_CAPACITY_CHECK_ENABLED and next_free_row > row_map.counters[END_ROW]:
        raise IndexError("A worker allocated more private rows than its RowMap has.")
    row_map.counters[NEXT_FREE_ROW] = next_free_row
    row_map.counters[PENDING_ROW_COUNT] = pending_count


@compile_inline
def count_pending_rows_before(row_map: RowMap, use_limit: int) -> int:
    """Count the entries of `row_map.first_use_indices` that are less than `use_limit`.

    There is one entry for each weight row that is queued to be copied to a worker's private memory.
    It is the index of that row's first occurrence in the list of rows that training will read.
    """
    count = 0
    for index in range(row_map.counters[PENDING_ROW_COUNT]):
        count += row_map.first_use_indices[index] < use_limit
    return count


@compile_inline
def copy_rows_to_replicas(
    parameters: Float32Array, row_map: RowMap, queue_index: int, use_limit: int
) -> int:
    """Copy queued model rows to the worker's private rows (replicas), starting at `queue_index`.

    Copying stops at the first row that is not needed before index `use_limit` of the worker's list
    of rows to read. Returns the queue index of that row.
    """
    pending_count = row_map.counters[PENDING_ROW_COUNT]
    first_uses = row_map.first_use_indices
    while queue_index < pending_count and first_uses[np.uint64(queue_index)] < use_limit:
        prefetch_index = np.uint64(min(queue_index + _PREFETCH_DISTANCE, pending_count - 1))
        row = np.uint32(row_map.pending_rows[np.uint64(queue_index)])
        prefetch_row = np.uint32(row_map.pending_rows[prefetch_index])
        replica = np.uint32(row_map.worker_row_by_model_row[row])
        prefetch_replica = np.uint32(row_map.worker_row_by_model_row[prefetch_row])
        for column in range(0, parameters.shape[1], SIMD_WIDTH):
            prefetch(parameters, prefetch_row, column)
            prefetch_for_write(parameters, prefetch_replica, column)
            store(load(parameters, row, column), parameters, replica, column)
        queue_index += 1
    return queue_index


@compile_kernel
def flush_pending_rows(parameters: Float32Array, row_map: RowMap, queue_index: int) -> None:
    """Copy the queued model rows from `queue_index` on to the worker's private rows.

    The queue `row_map.pending_rows` is empty afterwards.
    """
    copy_rows_to_replicas(parameters, row_map, queue_index, 2**31)
    row_map.counters[PENDING_ROW_COUNT] = 0
