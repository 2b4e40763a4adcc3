"""The weight update at the end of a mini-batch, by SGD or by Adagrad."""

from wordvane.kernels.compiler.jit import compile_kernel
from wordvane.kernels.compiler.simd import (
    SIMD_WIDTH,
    compute_sqrt,
    fma,
    load,
    prefetch,
    splat,
    store,
)
from wordvane.kernels.state import FIRST_ROW, NEXT_FREE_ROW, PENDING_ROW_COUNT, ModelConfig, RowMap
from wordvane.runtime.array_types import Float32Array, Int32Array

_PREFETCH_DISTANCE = 4  # A row is prefetched this many rows before its update.


@compile_kernel
def apply_batch_gradients(
    parameters: Float32Array, updated_rows: Int32Array, gradient_map: RowMap, example_count: int,
    learning_rate: float, model_config: ModelConfig,
) -> None:  # fmt: skip
    """Update each of `updated_rows` with its mean gradient over a batch, by SGD or Adagrad.

    The i-th scratch row of `gradient_map` holds the sum of negative gradients for updated_rows[i].
    The sums and the map are reset for the next batch.
    """
    padded_dim, counters = model_config.padded_dim, gradient_map.counters
    inverse_count, learning_rates = splat(1 / example_count), splat(learning_rate)
    # The weights are already in the CPU cache, so only the Adagrad accumulators, which follow them
    # in each row, need prefetching.
    prefetch_offset = parameters.shape[1] - padded_dim
    for index in range(counters[PENDING_ROW_COUNT]):
        row = updated_rows[index]
        sum_row = counters[FIRST_ROW] + index
        gradient_map.worker_row_by_model_row[gradient_map.pending_rows[index]] = 0
        prefetch_row = updated_rows[min(index + _PREFETCH_DISTANCE, len(updated_rows) - 1)]
        for column in range(0, padded_dim, SIMD_WIDTH):
            prefetch(parameters, prefetch_row, prefetch_offset + column)
            direction = load(parameters, sum_row, column) * inverse_count
            store(splat(0.0), parameters, sum_row, column)
            if model_config.uses_adagrad:
                accumulator = fma(direction, direction, load(parameters, row, padded_dim + column))
                store(accumulator, parameters, row, padded_dim + column)
                direction = direction / compute_sqrt(accumulator)
            updated = fma(learning_rates, direction, load(parameters, row, column))
            store(updated, parameters, row, column)
    counters[NEXT_FREE_ROW] = counters[FIRST_ROW]
    counters[PENDING_ROW_COUNT] = 0
