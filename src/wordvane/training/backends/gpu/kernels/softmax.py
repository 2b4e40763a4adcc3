# mypy: allow-untyped-defs, allow-incomplete-defs
"""The loss and gradients of the full and the sampled softmax."""

import triton
import triton.language as tl

from wordvane.training.backends.gpu.kernels.row_updates import (
    accumulate_gradients,
    load_rows,
    mark_dirty,
)

_MASKED_LOGIT = tl.constexpr(-1e30)


@triton.jit
def _compute_logits(
    weights, hidden, candidate_rows, logit_offsets, start, candidate_count, target_rows, width,
    stride, PRECISION: tl.constexpr,
):  # fmt: skip
    """Return the row indices, weights and logits of the block of candidates from `start`.

    A candidate's logit is masked in the examples that have that candidate as their target.
    """
    indices = start + tl.arange(0, hidden.shape[0])
    rows = tl.load(candidate_rows + indices, indices < candidate_count, -1)
    outputs = load_rows(weights, rows, tl.arange(0, hidden.shape[1]), width, stride)
    logits = tl.dot(hidden, tl.trans(outputs), input_precision=PRECISION)
    logits += tl.load(logit_offsets + indices, indices < candidate_count, 0.0)[None, :]
    is_valid = (rows >= 0)[None, :] & (rows[None, :] != target_rows[:, None])
    return rows, outputs, tl.where(is_valid, logits, _MASKED_LOGIT)


@triton.jit
def _update_logsumexp(logsumexp, logits):
    """Return ln(exp(logsumexp) + sum(exp(logits))) for each example, without overflow."""
    maximum = tl.maximum(logsumexp, tl.max(logits, 1))
    return maximum + tl.log(
        tl.exp(logsumexp - maximum) + tl.sum(tl.exp(logits - maximum[:, None]), 1)
    )


@triton.jit(do_not_specialize=["first_example", "end_example", "first_candidate", "sums_width"])
def compute_softmax_gradients(
    first_example, end_example, first_candidate, weights, gradient_sums, squared_norm_sums,
    input_rows, all_target_rows, target_logit_offsets, candidate_rows, candidate_logit_offsets,
    losses, partial_logsumexps, candidate_count, max_input_count, bias_row,
    dim, width, sums_width, stride, fixed_point_scale,
    TILE_SIZE: tl.constexpr, BLOCK_WIDTH: tl.constexpr, SPLIT_COUNT: tl.constexpr,
    PRECISION: tl.constexpr, IS_FIRST_PASS: tl.constexpr, IS_TRAINING: tl.constexpr,
):  # fmt: skip
    """Score TILE_SIZE examples of a batch against one of SPLIT_COUNT splits of its candidates.

    The kernel runs twice for each batch. The first pass writes each split's log-sum-exp to
    `partial_logsumexps`. The second pass combines those into the softmax normalizer, writes
    `losses` and, if IS_TRAINING, accumulates the gradients. `sums_width` equals `width`; see
    `accumulate_gradients` for why it is a separate argument.
    """
    batch_positions = tl.program_id(0).to(tl.int64) * TILE_SIZE + tl.arange(0, TILE_SIZE)
    split = tl.program_id(1)
    examples = first_example + batch_positions
    columns = tl.arange(0, BLOCK_WIDTH)
    is_example = examples < end_example
    candidate_rows += first_candidate
    candidate_logit_offsets += first_candidate
    hidden = tl.zeros((TILE_SIZE, BLOCK_WIDTH), tl.float32)
    input_counts = tl.zeros((TILE_SIZE,), tl.float32)
    for input_index in range(max_input_count):
        rows = tl.load(input_rows + examples * max_input_count + input_index, is_example, -1)
        hidden += load_rows(weights, rows, columns, width, stride)
        input_counts += (rows >= 0).to(tl.float32)
    mean_factors = 1 / tl.maximum(input_counts, 1.0)[:, None]
    bias_rows = tl.where(is_example, bias_row, -1)
    hidden = hidden * mean_factors + load_rows(weights, bias_rows, columns, width, stride)
    # Column `dim` of an output row is its bias, which a constant 1 adds to the dot product.
    hidden = tl.where(columns[None, :] == dim, 1.0, hidden)
    target_rows = tl.load(all_target_rows + examples, is_example, -1)

    if IS_FIRST_PASS:
        logsumexp = tl.full((TILE_SIZE,), _MASKED_LOGIT, tl.float32)
        for start in range(split * TILE_SIZE, candidate_count, SPLIT_COUNT * TILE_SIZE):
            rows, outputs, logits = _compute_logits(
                weights, hidden, candidate_rows, candidate_logit_offsets, start, candidate_count,
                target_rows, width, stride, PRECISION,
            )  # fmt: skip
            logsumexp = _update_logsumexp(logsumexp, logits)
        tl.store(partial_logsumexps + batch_positions * SPLIT_COUNT + split, logsumexp, is_example)
        return

    targets = load_rows(weights, target_rows, columns, width, stride)
    target_logits = tl.sum(hidden * targets, 1)
    target_logits += tl.load(target_logit_offsets + examples, is_example, 0.0)
    partial_pointers = partial_logsumexps + batch_positions[:, None] * SPLIT_COUNT
    partial_pointers += tl.arange(0, SPLIT_COUNT)[None, :]
    log_normalizers = _update_logsumexp(
        target_logits, tl.load(partial_pointers, is_example[:, None], 0.0)
    )
    if split == 0:
        tl.store(losses + examples, log_normalizers - target_logits, is_example)
    if IS_TRAINING:
        hidden_deltas = tl.zeros((TILE_SIZE, BLOCK_WIDTH), tl.float32)
        # The candidates are split among GPU programs. The first of those also computes the
        # gradients that involve the targets.
        if split == 0:
            target_errors = (1 - tl.exp(target_logits - log_normalizers))[:, None]
            target_norms = accumulate_gradients(
                gradient_sums, target_rows, 0, sums_width, target_errors * hidden, fixed_point_scale
            )
            mark_dirty(squared_norm_sums, target_rows, target_norms)
            hidden_deltas = target_errors * targets
        for start in range(split * TILE_SIZE, candidate_count, SPLIT_COUNT * TILE_SIZE):
            rows, outputs, logits = _compute_logits(
                weights, hidden, candidate_rows, candidate_logit_offsets, start, candidate_count,
                target_rows, width, stride, PRECISION,
            )  # fmt: skip
            errors = tl.where(is_example[:, None], -tl.exp(logits - log_normalizers[:, None]), 0.0)
            hidden_deltas = tl.dot(errors, outputs, hidden_deltas, PRECISION)
            output_deltas = tl.dot(tl.trans(errors), hidden, input_precision=PRECISION)
            output_norms = accumulate_gradients(
                gradient_sums, rows, 0, sums_width, output_deltas, fixed_point_scale
            )
            mark_dirty(squared_norm_sums, rows, output_norms)
        hidden_deltas = tl.where(columns[None, :] == dim, 0.0, hidden_deltas)
        bias_norms = accumulate_gradients(
            gradient_sums, bias_rows, 0, sums_width, hidden_deltas, fixed_point_scale
        )
        mark_dirty(squared_norm_sums, bias_rows, bias_norms)
        for input_index in range(max_input_count):
            rows = tl.load(input_rows + examples * max_input_count + input_index, is_example, -1)
            input_norms = accumulate_gradients(
                gradient_sums, rows, 0, sums_width, hidden_deltas * mean_factors, fixed_point_scale
            )
            mark_dirty(squared_norm_sums, rows, input_norms)
