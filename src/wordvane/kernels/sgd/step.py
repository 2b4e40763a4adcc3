"""The general SGD step, which serves every objective and every kind of example.

A tile (see `TilePlan`) has some hidden vectors H that are all scored against the same output rows
W. If the model combines inputs, each example has one hidden vector (see `hidden_layer`). Otherwise
each input row is a hidden vector itself. The step consists of three small matrix products:

    scores = H @ W.T        The loss function turns the scores into errors (see `losses`).
    inputs += errors @ W    For combined inputs, this goes through the hidden layer.
    W += errors.T @ H

Tiles are processed in groups of `group_size`. All gradients of a group are computed from the
weights as they were before the group, and each is then added to its row in memory. The result is
therefore exact even if a row occurs several times in the group.

The scores of a tile are a matrix of `hidden_count` rows and `output_count` columns, whose rows are
`score_stride` apart in `scratch.scores`. The tiles of a group follow each other there. The row of
`examples.input_rows[i]` is at `tiles.read_rows[input_base + i]`.
"""

import numpy as np

from wordvane.kernels.compiler.jit import compile_inline, compile_kernel
from wordvane.kernels.compiler.simd import (
    SIMD_WIDTH,
    load,
    prefetch,
    select_prefix,
    slice_unchecked,
    splat,
    store,
)
from wordvane.kernels.sgd.hidden_layer import (
    accumulate_position_gradients,
    apply_position_gradients,
    compute_hidden_vector,
    scatter_hidden_gradient,
)
from wordvane.kernels.sgd.losses import (
    LossAccumulator,
    add_loss,
    compute_logistic_errors,
    compute_softmax_errors,
    compute_total_loss,
    create_loss_accumulator,
)
from wordvane.kernels.sgd.matrix_products import (
    MAX_DOT_PRODUCT_ROWS,
    SCORE_CHUNK_SIZE,
    compute_dot_products,
    compute_weighted_sums,
    scatter_scaled_row,
)
from wordvane.kernels.state import PENDING_ROW_COUNT, ModelConfig, TilePlan, WorkerState
from wordvane.kernels.sync.replicas import (
    copy_rows_to_replicas,
    count_pending_rows_before,
    flush_pending_rows,
)
from wordvane.runtime.array_types import Float32Array, Int32Array

# A weight row is prefetched this many tiles (examples that are scored together) before its use.
_PREFETCH_DISTANCE = 6
_OUTPUT_CHUNK_SIZE = 32  # This many output rows stay in the L1 cache during a matrix product.


@compile_inline
def _prefetch_upcoming_rows(
    parameters: Float32Array, tile: int, tile_count: int, input_base: int,
    model_config: ModelConfig, worker: WorkerState,
) -> None:  # fmt: skip
    """Prefetch one input row and two output rows that training will need shortly.

    A tile is a range of examples that are scored together. The output rows are the first two of the
    tile that is _PREFETCH_DISTANCE after `tile`: its target and a new negative sample, which are
    the least likely to be cached.
    """
    tiles, examples = worker.tiles, worker.examples
    later_tile = np.uint64(min(tile + _PREFETCH_DISTANCE, tile_count - 1))
    output_start, output_count = tiles.output_starts[later_tile], tiles.output_counts[later_tile]
    output_rows = slice_unchecked(tiles.read_rows, output_start, output_count)
    first_output = np.uint32(output_rows[0])
    second_output = np.uint32(output_rows[np.uint64(min(1, len(output_rows) - 1))])
    # Prefetch one input embedding of a later example: that of the context word directly after its
    # target word. The window advances by one token per example, so every token is prefetched once.
    # A token enters the context up to `window` examples before it is adjacent to the target, so
    # `window` is added to the prefetch distance.
    later_tile = np.uint64(min(tile + _PREFETCH_DISTANCE + model_config.window, tile_count - 1))
    input_index = examples.input_starts[np.uint32(tiles.example_starts[later_tile])]
    if len(examples.input_offsets):
        input_index += max(0, -examples.input_offsets[np.uint32(input_index)])
    read_index = min(input_base + input_index, tiles.output_starts[0])
    input_row = np.uint32(tiles.read_rows[np.uint64(read_index)])
    for column in range(0, model_config.padded_dim, SIMD_WIDTH):
        prefetch(parameters, first_output, column)
        prefetch(parameters, second_output, column)
        prefetch(parameters, input_row, column)


@compile_inline
def _get_unpadded_dim(model_config: ModelConfig) -> int:
    """Return the number of columns in use in a weight row: `dim`, plus 1 for a softmax's bias."""
    return model_config.dim + model_config.uses_softmax


@compile_inline
def _compute_score_stride(output_count: int, model_config: ModelConfig) -> int:
    """Return the padded length, in floats, of one row of `output_count` scores.

    `compute_dot_products` writes SCORE_CHUNK_SIZE values for each chunk of outputs, also for the
    last chunk. A softmax processes each row separately, and needs whole SIMD vectors.
    """
    last_output = output_count - 1
    last_chunk_start = last_output - np.uint32(last_output) % np.uint32(MAX_DOT_PRODUCT_ROWS)
    alignment = SIMD_WIDTH if model_config.uses_softmax else SCORE_CHUNK_SIZE  # A power of two.
    return (last_chunk_start + SCORE_CHUNK_SIZE + alignment - 1) & -alignment  # type: ignore[return-value]


@compile_inline
def _get_tile_shape(
    tile: int, model_config: ModelConfig, worker: WorkerState
) -> tuple[int, int, int, int]:
    """Return the dimensions of a tile, a range of examples that are scored as one matrix product.

    The result is the index of its first example, its number of hidden vectors, its number of output
    rows, and the padded length of one row of its score matrix.
    """
    tiles, input_starts = worker.tiles, worker.examples.input_starts
    start = tiles.example_starts[np.uint64(tile)]
    stop = tiles.example_starts[np.uint64(tile + 1)]
    input_count = input_starts[np.uint32(stop)] - input_starts[np.uint32(start)]
    output_count = tiles.output_counts[np.uint64(tile)]
    if model_config.uses_softmax:
        hidden_count = tiles.hidden_counts[np.uint64(tile)]
    else:
        hidden_count = 1 if model_config.combines_inputs else input_count
    return start, hidden_count, output_count, _compute_score_stride(output_count, model_config)


@compile_kernel
def _sum_softmax_errors(
    scores: Float32Array, logit_offsets: Float32Array, output_count: int, first_example: int,
    learning_rate: float, tiles: TilePlan, scratch: Float32Array,
) -> float:  # fmt: skip
    """Replace a hidden vector's `scores` by the softmax gradients of all examples that share it.

    The gradients are summed and multiplied by minus `learning_rate`. Returns the sum of the
    examples' losses. `scratch` must be twice as long as `scores`.
    """
    for index in range(0, output_count, SIMD_WIDTH):
        store(load(scores, index), scratch, index)
        store(splat(0.0), scores, index)
    saved_scores, errors = scratch, scores
    softmax_scratch = slice_unchecked(scratch, len(scores), len(scores))
    loss = 0.0
    for example in range(first_example, first_example + tiles.shared_hidden_counts[first_example]):
        loss += compute_softmax_errors(
            saved_scores, logit_offsets, output_count, tiles.target_columns[example],
            tiles.target_logit_offsets[example], tiles.accidental_hit_columns[example],
            learning_rate, softmax_scratch, errors,
        )  # fmt: skip
    return loss


@compile_inline
def _compute_group_errors(
    parameters: Float32Array, start_tile: int, stop_tile: int, tile_count: int, input_base: int,
    learning_rate: float, accumulator: LossAccumulator, model_config: ModelConfig,
    worker: WorkerState,
) -> LossAccumulator:  # fmt: skip
    """Run the forward pass from `start_tile` up to `stop_tile`; return `accumulator` plus the loss.

    A tile is a range of examples that are scored against the same output rows. This leaves the
    hidden vectors in `scratch.hidden_rows`, and in `scratch.scores` the errors: `learning_rate`
    times the negative derivative of the loss with respect to each score.
    """
    tiles, scratch = worker.tiles, worker.scratch
    scores, width = scratch.scores, _get_unpadded_dim(model_config)
    softmax_loss = 0.0
    hidden_index = score_index = 0
    for tile in range(start_tile, stop_tile):
        _prefetch_upcoming_rows(parameters, tile, tile_count, input_base, model_config, worker)
        first_example, hidden_count, output_count, score_stride = _get_tile_shape(
            tile, model_config, worker
        )
        # The update of the outputs needs the hidden vectors from before the update of the inputs.
        # Therefore `compute_dot_products` copies them to `saved_rows`.
        hidden_rows = saved_rows = slice_unchecked(scratch.hidden_rows, hidden_index, hidden_count)
        if model_config.combines_inputs:
            example = first_example
            for index in range(hidden_count):
                row = slice_unchecked(hidden_rows, index, 1)
                compute_hidden_vector(parameters, row, example, input_base, model_config, worker)
                example += tiles.shared_hidden_counts[example]
        else:
            read_index = input_base + worker.examples.input_starts[first_example]
            hidden_rows = slice_unchecked(tiles.read_rows, read_index, hidden_count)

        output_start = tiles.output_starts[tile]
        for column in range(0, output_count, MAX_DOT_PRODUCT_ROWS):
            chunk_size = min(MAX_DOT_PRODUCT_ROWS, output_count - column)
            output_rows = slice_unchecked(tiles.read_rows, output_start + column, chunk_size)
            compute_dot_products(
                parameters, width, hidden_rows, output_rows, saved_rows, scores,
                score_index + column, score_stride,
            )  # fmt: skip

        example = first_example
        for _ in range(hidden_count):
            if model_config.uses_softmax:
                softmax_loss += _sum_softmax_errors(
                    slice_unchecked(scores, score_index, score_stride),
                    slice_unchecked(tiles.labels_or_logit_offsets, output_start, score_stride),
                    output_count, example, learning_rate, tiles, scratch.labels,
                )  # fmt: skip
                example += tiles.shared_hidden_counts[example]
            # Copy the labels to `scratch.labels` with the same padded layout as `scratch.scores`,
            # so that one `compute_logistic_errors` call can process all scores.
            else:
                for column in range(0, score_stride, SIMD_WIDTH):
                    labels = load(tiles.labels_or_logit_offsets, output_start + column)
                    labels = select_prefix(output_count - column, labels, splat(0.0))
                    store(labels, scratch.labels, score_index + column)
            score_index += score_stride
        hidden_index += hidden_count
    if model_config.uses_softmax:
        return add_loss(accumulator, softmax_loss)
    # The loss reads whole SIMD vectors, so the labels after the last score are set to 0 (ignore).
    store(splat(0.0), scratch.labels, score_index)
    return compute_logistic_errors(scores, scratch.labels, score_index, learning_rate, accumulator)


@compile_inline
def _apply_group_gradients(
    parameters: Float32Array, start_tile: int, stop_tile: int, input_base: int,
    model_config: ModelConfig, worker: WorkerState,
) -> None:  # fmt: skip
    """Run the backward pass from `start_tile` up to `stop_tile`, and update inputs and outputs.

    A tile is a range of examples that are scored against the same output rows.
    `_compute_group_errors` must have left their hidden vectors and score gradients in
    `worker.scratch`.
    """
    tiles, scratch = worker.tiles, worker.scratch
    errors, width = scratch.scores, _get_unpadded_dim(model_config)

    # Compute the gradients of the hidden vectors, errors @ output rows. If each hidden vector is an
    # input row itself, they are added to those rows directly.
    hidden_index = error_index = 0
    for tile in range(start_tile, stop_tile):
        first_example, hidden_count, output_count, score_stride = _get_tile_shape(
            tile, model_config, worker
        )
        if model_config.combines_inputs:
            destinations = slice_unchecked(scratch.hidden_gradient_rows, hidden_index, hidden_count)
        else:
            write_index = input_base + worker.examples.input_starts[first_example]
            destinations = slice_unchecked(tiles.write_rows, write_index, hidden_count)
        for column in range(0, output_count, _OUTPUT_CHUNK_SIZE):
            chunk_size = min(_OUTPUT_CHUNK_SIZE, output_count - column)
            read_index = tiles.output_starts[tile] + column
            output_rows = slice_unchecked(tiles.read_rows, read_index, chunk_size)
            # The scratch rows for the gradients hold old values, so the first chunk of outputs
            # overwrites them, and later chunks add to them.
            accumulates = column > 0 or not model_config.combines_inputs
            compute_weighted_sums(
                parameters, width, destinations, output_rows, errors, error_index + column,
                score_stride, 1, accumulates,
            )  # fmt: skip
        hidden_index += hidden_count
        error_index += hidden_count * score_stride

    # Update the output rows by adding errors.T @ hidden vectors.
    hidden_index = error_index = 0
    for tile in range(start_tile, stop_tile):
        _, hidden_count, output_count, score_stride = _get_tile_shape(tile, model_config, worker)
        destinations = slice_unchecked(tiles.write_rows, tiles.output_starts[tile], output_count)
        if hidden_count == 1:
            hidden_row = scratch.hidden_rows[hidden_index]
            scatter_scaled_row(parameters, width, destinations, hidden_row, errors, error_index, 1)
        else:
            hidden_rows = slice_unchecked(scratch.hidden_rows, hidden_index, hidden_count)
            compute_weighted_sums(
                parameters, width, destinations, hidden_rows, errors, error_index, 1, score_stride,
                True,
            )  # fmt: skip
        hidden_index += hidden_count
        error_index += hidden_count * score_stride

    if model_config.combines_inputs:
        example = tiles.example_starts[start_tile]
        gradient_rows = slice_unchecked(scratch.hidden_gradient_rows, 0, hidden_index)
        _backpropagate_hidden_layer(
            parameters, gradient_rows, example, input_base, model_config, worker
        )


@compile_inline
def _backpropagate_hidden_layer(
    parameters: Float32Array, gradient_rows: Int32Array, example: int, input_base: int,
    model_config: ModelConfig, worker: WorkerState,
) -> None:  # fmt: skip
    """Propagate hidden-vector gradients to the input rows, hidden bias and position weights.

    `gradient_rows` has one row per hidden vector, for the consecutive examples from `example` on.
    """
    # A model with position weights (a learned multiplier for each context position) never shares a
    # hidden vector between examples, so gradient_rows[i] belongs to example number `example + i`.
    if model_config.position_row_count:
        for index in range(len(gradient_rows)):
            accumulate_position_gradients(
                parameters, gradient_rows[index], example + index, input_base, model_config, worker
            )
    for gradient_row in gradient_rows:
        scatter_hidden_gradient(parameters, gradient_row, example, input_base, model_config, worker)
        example += worker.tiles.shared_hidden_counts[example]
    apply_position_gradients(parameters, model_config, worker)


@compile_kernel
def train_tiles(
    parameters: Float32Array, tile_count: int, learning_rate: float, model_config: ModelConfig,
    worker: WorkerState,
) -> float:  # fmt: skip
    """Run SGD on the examples listed in `worker.tiles`, and return the sum of their losses.

    They form `tile_count` tiles, ranges of examples that are scored against the same output rows as
    one matrix product. The gradients of `group_size` tiles are computed before any is applied.
    """
    tiles, replica_map = worker.tiles, worker.replica_map
    input_starts, example_starts = worker.examples.input_starts, tiles.example_starts
    extra_count = model_config.hidden_bias_row_count + model_config.position_row_count
    input_base = extra_count - input_starts[example_starts[0]]
    # Each worker copies a weight row to its private memory just before it first uses the row. The
    # queue of rows to copy lists all input-matrix rows before all output-matrix rows.
    # `next_input_copy` and `next_output_copy` are the current indices in those two parts.
    input_end = input_base + input_starts[example_starts[tile_count]]
    next_input_copy = 0
    next_output_copy = count_pending_rows_before(replica_map, input_end)
    accumulator = create_loss_accumulator()
    for start_tile in range(0, tile_count, model_config.group_size):
        stop_tile = min(tile_count, start_tile + model_config.group_size)
        if replica_map.counters[PENDING_ROW_COUNT]:
            input_end = input_base + input_starts[np.uint32(example_starts[np.uint64(stop_tile)])]
            next_input_copy = copy_rows_to_replicas(
                parameters, replica_map, next_input_copy, input_end
            )
            last_tile = np.uint64(stop_tile - 1)
            output_end = tiles.output_starts[last_tile] + tiles.output_counts[last_tile]
            next_output_copy = copy_rows_to_replicas(
                parameters, replica_map, next_output_copy, output_end
            )
        accumulator = _compute_group_errors(
            parameters, start_tile, stop_tile, tile_count, input_base, learning_rate, accumulator,
            model_config, worker,
        )  # fmt: skip
        if model_config.is_training:
            _apply_group_gradients(
                parameters, start_tile, stop_tile, input_base, model_config, worker
            )
    flush_pending_rows(parameters, replica_map, next_output_copy)
    return float(compute_total_loss(accumulator))
