"""CBOW with negative sampling, at a cost per window that does not depend on the window size.

Consecutive windows are trained as a block, during which the input rows do not change.

1. Forward pass, by prefix sums. Let S[p] be the sum of the input vectors before token position p.
   The context of a window sums to S[right] - S[left] - input[center], so each token is added once
   however many windows contain it.
2. Output layer, in groups of windows. Of n groups, group g has the windows g, g + n, g + 2n and
   so on. They share their negative samples, which turns the work into three small matrix products.
   Adjacent windows are kept apart, because their hidden vectors are nearly equal and sharing
   samples between them would lower quality. Each sample has the weight negative_count /
   shared_negative_count, so the expected loss and gradient are those of negative_count samples.
3. Backward pass, by a difference array. Each window adds its gradient at D[left] and subtracts it
   at D[right]. The running sum of D at position p is then the total gradient of the windows that
   contain p. The gradient of the window that is centered on p is subtracted from it.

Only 2 * window + 2 entries of S or D are needed at a time, so both use one ring buffer of rows.

`blocks.hidden_rows` is divided into slots of MAX_GROUP_SIZE rows. Group g has its hidden vectors in
slot g + 1, and writes their gradients to slot g, which the previous group no longer needs. The
input row of token position p is at `blocks.read_rows[p - first_position]`.
"""

import numpy as np

from wordvane.kernels.compiler.jit import compile_inline, compile_kernel
from wordvane.kernels.compiler.simd import (
    SIMD_WIDTH,
    fma,
    load,
    prefetch,
    reduce_sum,
    select_prefix,
    slice_unchecked,
    splat,
    store,
    zero_where_equal,
)
from wordvane.kernels.sampling.block_planning import (
    MAX_GROUP_SIZE,
    compute_group_count,
    find_token_range,
)
from wordvane.kernels.sgd.hidden_layer import clear_row
from wordvane.kernels.sgd.losses import (
    LossAccumulator,
    compute_logistic_errors,
    compute_total_loss,
    create_loss_accumulator,
)
from wordvane.kernels.sgd.matrix_products import (
    MAX_DOT_PRODUCT_ROWS,
    SCORE_CHUNK_SIZE,
    compute_dot_products,
    compute_weighted_sums,
)
from wordvane.kernels.state import BlockPlan, CbowWorkerState, ModelConfig, WindowBounds
from wordvane.kernels.sync.replicas import (
    copy_rows_to_replicas,
    count_pending_rows_before,
    flush_pending_rows,
)
from wordvane.runtime.array_types import Float32Array, Int32Array

_PREFETCH_DISTANCE = 8  # An input row is prefetched this many token positions before its use.


@compile_inline
def _get_next_window_row_index(hidden_index: int, group_count: int) -> int:
    """Return the index of the next CBOW window's hidden vector, given that of the current window.

    Consecutive windows are assigned round-robin to `group_count` groups, and each group stores its
    vectors in MAX_GROUP_SIZE consecutive rows. The next window is therefore in the next group, or
    after the last group it is the next member of group 0.
    """
    hidden_index += MAX_GROUP_SIZE
    row_count = group_count * MAX_GROUP_SIZE
    return hidden_index if hidden_index < row_count else hidden_index - row_count + 1


@compile_inline
def _average_context_vectors(
    parameters: Float32Array, start_window: int, stop_window: int, start_position: int,
    stop_position: int, first_position: int, model_config: ModelConfig, bounds: WindowBounds,
    blocks: BlockPlan,
) -> None:  # fmt: skip
    """Write the mean context vector of each CBOW window in a range to `blocks.hidden_rows`.

    The windows are those from `start_window` up to `stop_window`, and cover the token positions
    from `start_position` up to `stop_position`. Each context sum is the difference of two prefix
    sums of the input vectors, minus the center word's vector.
    """
    padded_dim, read_rows = model_config.padded_dim, blocks.read_rows
    ring_start, ring_mask = blocks.prefix_sum_rows[0], len(blocks.prefix_sum_rows) - 1
    group_count = compute_group_count(stop_window - start_window, model_config)
    clear_row(parameters, ring_start + (start_position & ring_mask), padded_dim)
    position = start_position
    hidden_index = 0
    for window in range(np.uint64(start_window), np.uint64(stop_window)):
        center = bounds.centers[window]
        left, right = bounds.left_bounds[window], bounds.right_bounds[window]
        # Compute the prefix sums of the input vectors up to `model_config.window` tokens after the
        # center word, which is the furthest that its context window can extend.
        while position < min(stop_position, center + model_config.window + 1):
            read_index = position - first_position
            input_row = np.uint32(read_rows[np.uint64(read_index)])
            prefetch_row = np.uint32(read_rows[np.uint64(read_index + _PREFETCH_DISTANCE)])
            sum_row = ring_start + (position & ring_mask)
            next_sum_row = ring_start + ((position + 1) & ring_mask)
            for column in range(0, padded_dim, SIMD_WIDTH):
                prefetch(parameters, prefetch_row, column)
                total = load(parameters, sum_row, column) + load(parameters, input_row, column)
                store(total, parameters, next_sum_row, column)
            position += 1

        inverse_count = splat(np.float32(1) / np.float32(right - left - 1))
        center_row = read_rows[np.uint64(center - first_position)]
        hidden_row = blocks.hidden_rows[0] + MAX_GROUP_SIZE + hidden_index
        left_row, right_row = ring_start + (left & ring_mask), ring_start + (right & ring_mask)
        for column in range(0, padded_dim, SIMD_WIDTH):
            total = load(parameters, right_row, column) - load(parameters, left_row, column)
            mean = (total - load(parameters, center_row, column)) * inverse_count
            store(mean, parameters, hidden_row, column)
        hidden_index = _get_next_window_row_index(hidden_index, group_count)


@compile_inline
def _compute_group_errors(
    parameters: Float32Array, hidden_rows: Int32Array, noise_index: int, score_stride: int,
    learning_rate: float, noise_loss: LossAccumulator, target_loss: LossAccumulator,
    model_config: ModelConfig, blocks: BlockPlan,
) -> tuple[LossAccumulator, LossAccumulator]:  # fmt: skip
    """Score a group of CBOW windows that share negative samples, and return the updated losses.

    `blocks.noise_scores` (for the negative samples) and `blocks.target_scores` receive the errors:
    the learning rate times the negative derivative of the loss with respect to each score. The rows
    of the negative samples start at read_rows[noise_index], and those of the targets follow them.
    """
    read_rows, scores, labels = blocks.read_rows, blocks.noise_scores, blocks.labels
    noise_count, group_size = model_config.shared_negative_count, len(hidden_rows)
    zero = splat(0.0)
    for column in range(0, noise_count, MAX_DOT_PRODUCT_ROWS):
        noise_rows = slice_unchecked(read_rows, noise_index + column, MAX_DOT_PRODUCT_ROWS)
        compute_dot_products(
            parameters, model_config.dim, hidden_rows, noise_rows, None, scores, column,
            score_stride,
        )  # fmt: skip

    for index in range(group_size):
        target_index = noise_index + noise_count + index
        target_row = read_rows[np.uint64(target_index)]
        next_group_target = read_rows[np.uint64(target_index + group_size + noise_count)]
        products = zero
        for column in range(0, model_config.padded_dim, SIMD_WIDTH):
            prefetch(parameters, next_group_target, column)
            hidden = load(parameters, hidden_rows[index], column)
            products = fma(hidden, load(parameters, target_row, column), products)
        blocks.target_scores[index] = reduce_sum(products)
        # Negative samples have the label -1. Padding, and a sample that equals the target, have 0.
        for column in range(0, score_stride, SIMD_WIDTH):
            row_labels = zero_where_equal(read_rows, noise_index + column, target_row, splat(-1.0))
            row_labels = select_prefix(noise_count - column, row_labels, zero)
            store(row_labels, labels, index * score_stride + column)

    score_count = group_size * score_stride
    # The loss reads whole SIMD vectors, so the labels after the last score are set to 0 (ignore).
    store(zero, labels, score_count)
    noise_rate = learning_rate * model_config.negative_count / noise_count
    noise_loss = compute_logistic_errors(scores, labels, score_count, noise_rate, noise_loss)
    store(select_prefix(group_size, splat(1.0), zero), labels, 0)
    return noise_loss, compute_logistic_errors(
        blocks.target_scores, labels, group_size, learning_rate, target_loss
    )


@compile_inline
def _add_scaled_row(
    parameters: Float32Array, padded_dim: int, destination_row: int, base_row: int,
    source_row: int, factor: float, prefetch_row: int,
) -> None:  # fmt: skip
    """Set `destination_row` to base_row + factor * source_row, and prefetch `prefetch_row`."""
    for column in range(0, padded_dim, SIMD_WIDTH):
        prefetch(parameters, prefetch_row, column)
        source, base = load(parameters, source_row, column), load(parameters, base_row, column)
        store(fma(splat(factor), source, base), parameters, destination_row, column)


@compile_kernel
def _add_matrix_product(
    parameters: Float32Array, width: int, destination_rows: Int32Array, source_rows: Int32Array,
    weights: Float32Array, destination_stride: int, source_stride: int,
) -> None:  # fmt: skip
    """Add to each of `destination_rows` a sum of `source_rows`, weighted by the matrix `weights`.

    This wrapper exists so that the long code of `compute_weighted_sums` is compiled only once.
    """
    compute_weighted_sums(
        parameters, width, destination_rows, source_rows, weights, 0, destination_stride,
        source_stride, True,
    )  # fmt: skip


@compile_inline
def _backpropagate_group(
    parameters: Float32Array, hidden_rows: Int32Array, gradient_rows: Int32Array, noise_index: int,
    score_stride: int, prefetch_index: int, model_config: ModelConfig, blocks: BlockPlan,
) -> None:  # fmt: skip
    """Run the output layer's backward pass for a group of CBOW windows that share negative samples.

    It writes the gradients of their hidden vectors to `gradient_rows`, and then updates the output
    rows of their targets and negative samples. It also prefetches the next group's negative
    samples, and input rows from read_rows[prefetch_index] on.
    """
    dim, padded_dim = model_config.dim, model_config.padded_dim
    read_rows, write_rows = blocks.read_rows, blocks.write_rows
    target_errors, noise_errors = blocks.target_scores, blocks.noise_scores
    noise_count, group_size = model_config.shared_negative_count, len(hidden_rows)
    target_index = noise_index + noise_count

    for index in range(group_size):
        target_row = read_rows[np.uint64(target_index + index)]
        prefetch_row = read_rows[np.uint64(target_index + group_size + min(index, noise_count - 1))]
        _add_scaled_row(
            parameters, padded_dim, gradient_rows[index], blocks.zero_row[0], target_row,
            target_errors[index], prefetch_row,
        )  # fmt: skip
    noise_rows = slice_unchecked(read_rows, noise_index, noise_count)
    _add_matrix_product(parameters, dim, gradient_rows, noise_rows, noise_errors, score_stride, 1)

    for index in range(group_size):
        target_row = write_rows[np.uint64(target_index + index)]
        prefetch_row = read_rows[np.uint64(prefetch_index + index)]
        _add_scaled_row(
            parameters, padded_dim, target_row, target_row, hidden_rows[index],
            target_errors[index], prefetch_row,
        )  # fmt: skip
    noise_rows = slice_unchecked(write_rows, noise_index, noise_count)
    _add_matrix_product(parameters, dim, noise_rows, hidden_rows, noise_errors, 1, score_stride)


@compile_inline
def _scatter_input_gradients(
    parameters: Float32Array, start_window: int, stop_window: int, start_position: int,
    stop_position: int, first_position: int, model_config: ModelConfig, bounds: WindowBounds,
    blocks: BlockPlan,
) -> None:  # fmt: skip
    """Add to each token's input row the gradients of the CBOW windows that have it as context.

    The windows are those from `start_window` up to `stop_window`. Their gradients are summed with a
    difference array. As in the original word2vec, a gradient is not divided by the context size.
    """
    padded_dim, zero = model_config.padded_dim, splat(0.0)
    ring_start, ring_mask = blocks.prefix_sum_rows[0], len(blocks.prefix_sum_rows) - 1
    group_count = compute_group_count(stop_window - start_window, model_config)
    first_gradient_row = blocks.hidden_rows[0]
    # `sum_row` holds the running sum of the CBOW window gradients. It reuses a scratch row that
    # held a hidden vector in the forward pass and is no longer needed.
    sum_row = first_gradient_row + group_count * MAX_GROUP_SIZE
    for position in range(start_position, min(stop_position, start_position + ring_mask) + 1):
        clear_row(parameters, ring_start + (position & ring_mask), padded_dim)
    clear_row(parameters, sum_row, padded_dim)

    # The loop below iterates over token positions with two indices into the CBOW windows. `window`
    # is the next window whose gradient must be added to the difference array (whose prefix sums are
    # the per-token gradients). `center_window` is the next window whose center word the loop will
    # reach. `gradient_index` and `center_gradient_index` are the row offsets of their gradients.
    window = center_window = np.int64(start_window)
    gradient_index = center_gradient_index = 0
    for position in range(start_position, stop_position):
        max_center = position + model_config.window
        while window < stop_window and bounds.centers[np.uint64(window)] <= max_center:
            left_row = ring_start + (bounds.left_bounds[np.uint64(window)] & ring_mask)
            right_row = ring_start + (bounds.right_bounds[np.uint64(window)] & ring_mask)
            for column in range(0, padded_dim, SIMD_WIDTH):
                gradient = load(parameters, first_gradient_row + gradient_index, column)
                store(load(parameters, left_row, column) + gradient, parameters, left_row, column)
                store(load(parameters, right_row, column) - gradient, parameters, right_row, column)
            window += 1
            gradient_index = _get_next_window_row_index(gradient_index, group_count)

        # A word is not part of its own context, so the gradient of its own window is excluded.
        excluded_row = blocks.zero_row[0]
        if center_window < stop_window and bounds.centers[np.uint64(center_window)] == position:
            excluded_row = first_gradient_row + center_gradient_index
            center_window += 1
            center_gradient_index = _get_next_window_row_index(center_gradient_index, group_count)

        input_row = np.uint32(blocks.write_rows[np.uint64(position - first_position)])
        difference_row = ring_start + (position & ring_mask)
        for column in range(0, padded_dim, SIMD_WIDTH):
            total = load(parameters, sum_row, column) + load(parameters, difference_row, column)
            store(zero, parameters, difference_row, column)
            store(total, parameters, sum_row, column)
            gradient = total - load(parameters, excluded_row, column)
            store(load(parameters, input_row, column) + gradient, parameters, input_row, column)


@compile_kernel
def train_blocks(
    parameters: Float32Array, window_count: int, learning_rate: float, model_config: ModelConfig,
    worker: CbowWorkerState,
) -> float:  # fmt: skip
    """Train CBOW on `window_count` context windows, and return their summed loss.

    `plan_blocks` must have filled `worker.blocks`. It divides the windows into blocks, runs of
    consecutive windows that are computed from the same prefix sums of the input vectors. Each block
    is trained in groups of windows that share their negative samples.
    """
    bounds, blocks, replica_map = worker.window_bounds, worker.blocks, worker.replica_map
    noise_count = model_config.shared_negative_count
    first_position, end_position = find_token_range(0, window_count, bounds)
    # Each row of scores needs padding, because `compute_dot_products` always writes
    # SCORE_CHUNK_SIZE values, even for the last few negative samples.
    score_count = noise_count - MAX_DOT_PRODUCT_ROWS + SCORE_CHUNK_SIZE
    score_stride = (score_count + SCORE_CHUNK_SIZE - 1) & -SCORE_CHUNK_SIZE
    noise_index = end_position - first_position
    # Each worker copies a weight row to its private memory just before it first uses the row. The
    # queue of rows to copy lists all input-matrix rows before all output-matrix rows.
    # `next_input_copy` and `next_output_copy` are the current indices in those two parts.
    next_input_copy = 0
    next_output_copy = count_pending_rows_before(replica_map, noise_index)
    noise_loss, target_loss = create_loss_accumulator(), create_loss_accumulator()
    start_window = block = 0
    while start_window < window_count:
        stop_window = blocks.block_ends[block]
        block_length = stop_window - start_window
        group_count = compute_group_count(block_length, model_config)
        start_position, stop_position = find_token_range(start_window, stop_window, bounds)
        input_end = stop_position - first_position
        next_input_copy = copy_rows_to_replicas(parameters, replica_map, next_input_copy, input_end)
        _average_context_vectors(
            parameters, start_window, stop_window, start_position, stop_position, first_position,
            model_config, bounds, blocks,
        )  # fmt: skip
        for group in range(group_count):
            # The windows are assigned round-robin to the groups that share negative samples, so
            # this group has ceil((block_length - group) / group_count) of them. Unsigned division
            # is faster.
            dividend = np.uint32(block_length - group + group_count - 1)
            group_size: int = np.int64(dividend // np.uint32(group_count))  # type: ignore[assignment]
            output_end = noise_index + noise_count + group_size
            next_output_copy = copy_rows_to_replicas(
                parameters, replica_map, next_output_copy, output_end
            )
            slot = group * MAX_GROUP_SIZE
            gradient_rows = slice_unchecked(blocks.hidden_rows, slot, group_size)
            hidden_rows = slice_unchecked(blocks.hidden_rows, slot + MAX_GROUP_SIZE, group_size)
            noise_loss, target_loss = _compute_group_errors(
                parameters, hidden_rows, noise_index, score_stride, learning_rate, noise_loss,
                target_loss, model_config, blocks,
            )  # fmt: skip
            if model_config.is_training:
                prefetch_index = min(stop_position + slot, end_position) - first_position
                _backpropagate_group(
                    parameters, hidden_rows, gradient_rows, noise_index, score_stride,
                    prefetch_index, model_config, blocks,
                )  # fmt: skip
            noise_index = output_end
        if model_config.is_training:
            _scatter_input_gradients(
                parameters, start_window, stop_window, start_position, stop_position,
                first_position, model_config, bounds, blocks,
            )  # fmt: skip
        start_window = stop_window
        block += 1
    flush_pending_rows(parameters, replica_map, next_output_copy)
    weighted_noise_loss = compute_total_loss(noise_loss) * model_config.negative_count / noise_count
    return float(weighted_noise_loss + compute_total_loss(target_loss))
