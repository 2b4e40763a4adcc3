# mypy: allow-untyped-defs, allow-incomplete-defs
"""The loss and gradients of negative sampling, computed as matrix products on the tensor cores."""

import triton
import triton.language as tl

from wordvane.training.backends.gpu.kernels.row_updates import (
    accumulate_gradients,
    load_rows,
    mark_dirty,
)


@triton.jit
def _matmul_float16(left, right, accumulator=None):
    """Return `left @ right + accumulator`. float16 is as precise as TF32, in half the memory."""
    return tl.dot(left.to(tl.float16), right.to(tl.float16), accumulator)


@triton.jit
def _compute_logistic_loss(margin, weight):
    """Return the sum of `weight * ln(1 + exp(-margin))`, and each term's negative derivative."""
    exponential = tl.exp(-tl.abs(margin))
    loss = weight * (tl.maximum(-margin, 0.0) + tl.log(1 + exponential))
    return tl.sum(loss), weight * tl.where(margin < 0, 1.0, exponential) / (1 + exponential)


@triton.jit(do_not_specialize=["first_tile", "sums_width"])
def compute_negative_sampling_gradients(
    first_tile, weights, gradient_sums, squared_norm_sums, row_indices, document_ids, window_radii,
    tile_losses, negative_weight, width, sums_width, fixed_point_scale,
    TILE_SIZE: tl.constexpr, NEGATIVE_COUNT: tl.constexpr, BLOCK_WIDTH: tl.constexpr,
    IS_CBOW: tl.constexpr, IS_TRAINING: tl.constexpr,
):  # fmt: skip
    """Compute the loss and example count of one tile, a run of TILE_SIZE consecutive tokens.

    With IS_TRAINING, also add its gradients to `gradient_sums`. Each token is both an input and a
    target. Every example is scored against all NEGATIVE_COUNT negative samples of the tile, each
    weighted by `negative_weight`. `sums_width` equals `width`; see `accumulate_gradients` for why
    it is a separate argument.
    """
    tile = (first_tile + tl.program_id(0)).to(tl.int64)
    positions = tl.arange(0, TILE_SIZE)
    row_indices += tile * (2 * TILE_SIZE + NEGATIVE_COUNT)
    input_rows = tl.load(row_indices + positions)
    target_rows = tl.load(row_indices + TILE_SIZE + positions)
    negative_rows = tl.load(row_indices + 2 * TILE_SIZE + tl.arange(0, NEGATIVE_COUNT))
    documents = tl.load(document_ids + tile * TILE_SIZE + positions)
    radii = tl.load(window_radii + tile * TILE_SIZE + positions)
    distances = tl.abs(positions[:, None] - positions[None, :])
    is_valid_pair = (distances > 0) & (documents[:, None] == documents[None, :])

    negative_scores = tl.zeros((TILE_SIZE, NEGATIVE_COUNT), tl.float32)
    if IS_CBOW:
        # context_mask[centre, position] is 1 if the position is in the centre's window.
        context_mask = (is_valid_pair & (distances <= radii[:, None])).to(tl.float32)
        context_sizes = tl.sum(context_mask, 1)
        mean_factors = 1 / tl.maximum(context_sizes, 1.0)[:, None]
        target_scores = tl.zeros((TILE_SIZE,), tl.float32)
    else:
        target_scores = tl.zeros((TILE_SIZE, TILE_SIZE), tl.float32)
    for start in range(0, width, BLOCK_WIDTH):
        columns = start + tl.arange(0, BLOCK_WIDTH)
        hidden = load_rows(weights, input_rows, columns, width, width)
        targets = load_rows(weights, target_rows, columns, width, width)
        negatives = load_rows(weights, negative_rows, columns, width, width)
        if IS_CBOW:
            hidden = _matmul_float16(context_mask, hidden) * mean_factors
            target_scores += tl.sum(hidden * targets, 1)
        else:
            target_scores = _matmul_float16(hidden, tl.trans(targets), target_scores)
        negative_scores = _matmul_float16(hidden, tl.trans(negatives), negative_scores)

    # centre_mask[position, centre] is 1 if the position is in the centre's window.
    centre_mask = (is_valid_pair & (distances <= radii[None, :])).to(tl.float32)
    # A negative sample is ignored in the examples whose target is the same word.
    negative_mask = (target_rows[:, None] != negative_rows[None, :]).to(tl.float32)
    if IS_CBOW:
        example_mask = (context_sizes > 0).to(tl.float32)
        negative_counts = negative_mask * example_mask[:, None]
    else:
        example_mask = centre_mask
        negative_counts = _matmul_float16(centre_mask, negative_mask)
    target_loss, target_errors = _compute_logistic_loss(target_scores, example_mask)
    negative_loss, negative_errors = _compute_logistic_loss(
        -negative_scores, negative_counts * negative_weight
    )
    tl.store(tile_losses + 2 * tile, target_loss + negative_loss)
    tl.store(tile_losses + 2 * tile + 1, tl.sum(example_mask))

    if IS_TRAINING:
        input_squared_norms = tl.zeros((TILE_SIZE,), tl.float32)
        target_squared_norms = tl.zeros((TILE_SIZE,), tl.float32)
        negative_squared_norms = tl.zeros((NEGATIVE_COUNT,), tl.float32)
        for start in range(0, width, BLOCK_WIDTH):
            columns = start + tl.arange(0, BLOCK_WIDTH)
            hidden = load_rows(weights, input_rows, columns, width, width)
            targets = load_rows(weights, target_rows, columns, width, width)
            negatives = load_rows(weights, negative_rows, columns, width, width)
            if IS_CBOW:  # Every input receives the whole gradient of the mean, as on the CPU.
                hidden = _matmul_float16(context_mask, hidden) * mean_factors
                input_deltas = _matmul_float16(
                    centre_mask,
                    _matmul_float16(-negative_errors, negatives, targets * target_errors[:, None]),
                )
            else:
                input_deltas = _matmul_float16(
                    -negative_errors, negatives, _matmul_float16(target_errors, targets)
                )
            input_squared_norms += accumulate_gradients(
                gradient_sums, input_rows, start, sums_width, input_deltas, fixed_point_scale
            )
            target_deltas = (
                hidden * target_errors[:, None]
                if IS_CBOW
                else _matmul_float16(tl.trans(target_errors), hidden)
            )
            target_squared_norms += accumulate_gradients(
                gradient_sums, target_rows, start, sums_width, target_deltas, fixed_point_scale
            )
            negative_deltas = _matmul_float16(tl.trans(-negative_errors), hidden)
            negative_squared_norms += accumulate_gradients(
                gradient_sums, negative_rows, start, sums_width, negative_deltas, fixed_point_scale
            )
        mark_dirty(squared_norm_sums, input_rows, input_squared_norms)
        mark_dirty(squared_norm_sums, target_rows, target_squared_norms)
        mark_dirty(squared_norm_sums, negative_rows, negative_squared_norms)
