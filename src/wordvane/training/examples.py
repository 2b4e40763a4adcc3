"""Buffers for training examples, and access from Python to the examples that a kernel generates."""

from collections.abc import Iterable, Iterator

import numpy as np

from wordvane.kernels.compiler.simd import SIMD_WIDTH
from wordvane.kernels.sampling.generators import generate_shard_examples
from wordvane.kernels.state import Examples, WindowBounds, WindowConfig
from wordvane.runtime.array_types import AnyArray, Int32Array
from wordvane.training.config import TrainingConfig
from wordvane.training.parameters import allocate_worker_array

SIMD_PADDING = 2 * SIMD_WIDTH  # SIMD loads and stores can reach this far past the last element.


def allocate_window_bounds(window_config: WindowConfig, worker_count: int) -> WindowBounds:
    """Allocate each worker's buffers for the context windows of one shard (a corpus slice)."""
    shard_length, window = window_config.shard_length, window_config.window
    # The token buffer has `window` tokens of context on each side of a corpus slice. It needs a
    # third such margin, because the example generator always reads a window of the maximum size.
    token_count = shard_length + 3 * window + SIMD_PADDING
    return WindowBounds(
        tokens=allocate_worker_array(worker_count, token_count),
        document_ends=allocate_worker_array(worker_count, shard_length),
        centers=allocate_worker_array(worker_count, shard_length),
        left_bounds=allocate_worker_array(worker_count, max(shard_length, window)),
        right_bounds=allocate_worker_array(worker_count, shard_length),
    )


def allocate_examples(config: TrainingConfig, worker_count: int) -> Examples:
    """Allocate each worker's buffers for the training examples of one slice of the corpus."""

    def allocate_array(length: int, dtype: type = np.int32, is_used: bool = True) -> AnyArray:
        return allocate_worker_array(worker_count, length if is_used else 0, dtype)

    bounds, model_config = config.example_generator.compute_bounds(), config.model_config
    input_count = bounds.input_count + SIMD_PADDING
    shares_hidden_vectors = model_config.uses_softmax and not model_config.position_row_count
    return Examples(
        input_starts=allocate_array(bounds.example_count + 1),
        input_rows=allocate_array(input_count),
        target_ids=allocate_array(bounds.example_count),
        input_weights=allocate_array(input_count, np.float32, is_used=bounds.has_weights),
        input_offsets=allocate_array(input_count, is_used=bounds.has_offsets),
        repeats_inputs=allocate_array(bounds.example_count, np.uint8, shares_hidden_vectors),
    )


def iterate_example_arrays(
    config: TrainingConfig, token_ids: Int32Array, shards: Iterable[int], epoch: int
) -> Iterator[tuple[Int32Array, Int32Array]]:
    """Yield the training examples of each shard (corpus slice) as (input matrix, target ids).

    The matrix has the input rows of one example in each row, padded with -1. If the model does not
    combine inputs, each input is an example of its own. Input weights are not included.
    """
    generator, keep_thresholds = config.example_generator, config.sampling_tables.keep_thresholds
    bounds = WindowBounds(*(array[0] for array in allocate_window_bounds(config.window_config, 1)))
    examples = Examples(*(array[0] for array in allocate_examples(config, 1)))
    max_input_count = generator.compute_bounds().inputs_per_example
    for shard in shards:
        example_count = generate_shard_examples(
            token_ids, shard, epoch, keep_thresholds, bounds, examples, generator
        )
        input_counts = np.diff(examples.input_starts[: example_count + 1])
        # The arrays are copied, because the next iteration overwrites the buffers in `examples`.
        input_rows = examples.input_rows[: input_counts.sum()].copy()
        target_ids = examples.target_ids[:example_count].copy()
        if max_input_count == 1 or not config.model_config.combines_inputs:
            yield input_rows[:, None], np.repeat(target_ids, input_counts)
        else:
            input_matrix = np.full((example_count, max_input_count), -1, np.int32)
            input_matrix[np.arange(max_input_count) < input_counts[:, None]] = input_rows
            yield input_matrix, target_ids
