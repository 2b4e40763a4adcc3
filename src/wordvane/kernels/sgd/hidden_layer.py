"""The forward and backward pass between an example's inputs and its hidden vector.

    hidden = sum(weight[i] * position_weights[offset[i]] * input[i]) + hidden_bias

The position weights (applied elementwise) and the bias are optional. Without
`Examples.input_weights`, each weight is 1 / the number of inputs.

In all functions, the row of `examples.input_rows[i]` is at `tiles.read_rows[input_base + i]`, and
a gradient has already been multiplied by minus the learning rate, so it is added to the weights.
"""

import numpy as np

from wordvane.kernels.compiler.jit import compile_inline, compile_kernel
from wordvane.kernels.compiler.simd import SIMD_WIDTH, fma, load, slice_unchecked, splat, store
from wordvane.kernels.sampling.windows import get_offset_index
from wordvane.kernels.sgd.matrix_products import compute_weighted_sums, scatter_scaled_row
from wordvane.kernels.state import Examples, ModelConfig, WorkerState
from wordvane.runtime.array_types import Float32Array, Int32Array


@compile_inline
def clear_row(parameters: Float32Array, row: int, padded_dim: int) -> None:
    for column in range(0, padded_dim, SIMD_WIDTH):
        store(splat(0.0), parameters, row, column)


@compile_kernel
def _add_elementwise_product(
    parameters: Float32Array, padded_dim: int, destination_row: int, left_row: int, right_row: int,
    factor: np.float32,
) -> None:  # fmt: skip
    """Add `factor` times the elementwise product of two rows to `destination_row`."""
    for column in range(0, padded_dim, SIMD_WIDTH):
        left = load(parameters, left_row, column) * splat(factor)
        right = load(parameters, right_row, column)
        total = fma(left, right, load(parameters, destination_row, column))
        store(total, parameters, destination_row, column)


@compile_kernel
def _add_row(
    parameters: Float32Array, padded_dim: int, destination_row: int, source_row: int
) -> None:
    for column in range(0, padded_dim, SIMD_WIDTH):
        total = load(parameters, destination_row, column) + load(parameters, source_row, column)
        store(total, parameters, destination_row, column)


@compile_inline
def _get_input_range(examples: Examples, example: int) -> tuple[int, int]:
    """Return the index of an example's first input, and its number of inputs."""
    start = examples.input_starts[np.uint64(example)]
    return start, examples.input_starts[np.uint64(example + 1)] - start


@compile_inline
def _get_input_weight(examples: Examples, index: int, default: np.float32) -> np.float32:
    """Return the weight of input `index`, or `default` if the examples have no input weights."""
    return examples.input_weights[np.uint64(index)] if len(examples.input_weights) else default


@compile_inline
def _get_position_index(examples: Examples, index: int, model_config: ModelConfig) -> int:
    """Return which row of the position-weight matrix multiplies the input word `index`.

    The matrix has one row for each position of a context word relative to the target word.
    """
    return get_offset_index(examples.input_offsets[np.uint64(index)], model_config.window)


@compile_inline
def compute_hidden_vector(
    parameters: Float32Array, hidden_rows: Int32Array, example: int, input_base: int,
    model_config: ModelConfig, worker: WorkerState,
) -> None:  # fmt: skip
    """Write the hidden vector of `example`, a weighted sum of its inputs, to row hidden_rows[0]."""
    examples, read_rows = worker.examples, worker.tiles.read_rows
    padded_dim, hidden_row = model_config.padded_dim, hidden_rows[0]
    start, count = _get_input_range(examples, example)
    input_rows = slice_unchecked(read_rows, input_base + start, count)
    # `compute_weighted_sums` has code for each number of destination rows. Passing a slice of
    # constant length 1 lets the compiler remove all but the single-row code.
    destination = slice_unchecked(hidden_rows, 0, 1)
    mean_weight = np.float32(1) / np.float32(count)
    if model_config.position_row_count:
        clear_row(parameters, hidden_row, padded_dim)
        for index in range(count):
            position = _get_position_index(examples, start + index, model_config)
            position_row = read_rows[model_config.hidden_bias_row_count + position]
            weight = _get_input_weight(examples, start + index, mean_weight)
            _add_elementwise_product(
                parameters, padded_dim, hidden_row, input_rows[index], position_row, weight
            )
    elif len(examples.input_weights):
        weights = examples.input_weights
        compute_weighted_sums(
            parameters, padded_dim, destination, input_rows, weights, start, 0, 1, False
        )
    else:
        weights = worker.scratch.scale_factor
        weights[0] = mean_weight
        compute_weighted_sums(
            parameters, padded_dim, destination, input_rows, weights, 0, 0, 0, False
        )
    if model_config.hidden_bias_row_count:
        _add_row(parameters, padded_dim, hidden_row, read_rows[0])
    if model_config.uses_softmax:
        # Column `dim` of an output row is its bias, so this 1 adds the bias to each dot product.
        parameters[hidden_row, model_config.dim] = 1


@compile_inline
def scatter_hidden_gradient(
    parameters: Float32Array, gradient_row: int, example: int, input_base: int,
    model_config: ModelConfig, worker: WorkerState,
) -> None:  # fmt: skip
    """Propagate the gradient of a hidden vector to the hidden bias and the inputs of `example`.

    With neither batches nor input weights, each input gets the whole gradient instead of 1 / n of
    it. The original word2vec and gensim do the same, and their learning rates depend on it.
    """
    examples, tiles, padded_dim = worker.examples, worker.tiles, model_config.padded_dim
    start, count = _get_input_range(examples, example)
    input_rows = slice_unchecked(tiles.write_rows, input_base + start, count)
    default_weight = np.float32(1) / np.float32(count if model_config.batch_size else 1)
    if model_config.uses_softmax:
        # Column `dim` of the hidden vector is the constant 1 that multiplies the output bias, so it
        # has no gradient.
        parameters[gradient_row, model_config.dim] = 0
    if model_config.hidden_bias_row_count:
        _add_row(parameters, padded_dim, tiles.write_rows[0], gradient_row)
    if model_config.position_row_count:
        for index in range(count):
            position = _get_position_index(examples, start + index, model_config)
            position_row = tiles.read_rows[model_config.hidden_bias_row_count + position]
            weight = _get_input_weight(examples, start + index, default_weight)
            _add_elementwise_product(
                parameters, padded_dim, input_rows[index], position_row, gradient_row, weight
            )
    elif len(examples.input_weights):
        weights = examples.input_weights
        scatter_scaled_row(parameters, padded_dim, input_rows, gradient_row, weights, start, 1)
    else:
        weights = worker.scratch.scale_factor
        weights[0] = default_weight
        scatter_scaled_row(parameters, padded_dim, input_rows, gradient_row, weights, 0, 0)


@compile_inline
def accumulate_position_gradients(
    parameters: Float32Array, gradient_row: int, example: int, input_base: int,
    model_config: ModelConfig, worker: WorkerState,
) -> None:  # fmt: skip
    """Add an example's gradients for the position weights to `scratch.position_gradient_rows`.

    They depend on the inputs, so this must run before the inputs are updated.
    """
    examples = worker.examples
    start, count = _get_input_range(examples, example)
    mean_weight = np.float32(1) / np.float32(count)
    for index in range(start, start + count):
        position = _get_position_index(examples, index, model_config)
        sum_row = worker.scratch.position_gradient_rows[position]
        input_row = worker.tiles.read_rows[input_base + index]
        weight = _get_input_weight(examples, index, mean_weight)
        _add_elementwise_product(
            parameters, model_config.padded_dim, sum_row, input_row, gradient_row, weight
        )


@compile_inline
def apply_position_gradients(
    parameters: Float32Array, model_config: ModelConfig, worker: WorkerState
) -> None:
    """Add the accumulated gradients to the position weights, and reset them to zero."""
    for position in range(model_config.position_row_count):
        sum_row = worker.scratch.position_gradient_rows[position]
        position_row = worker.tiles.write_rows[model_config.hidden_bias_row_count + position]
        _add_row(parameters, model_config.padded_dim, position_row, sum_row)
        clear_row(parameters, sum_row, model_config.padded_dim)
