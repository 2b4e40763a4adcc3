"""The logistic and the softmax loss.

Both turn scores into errors. The error of a score is the learning rate times the negative
derivative of the loss with respect to that score.
"""

import numpy as np

from wordvane.kernels.compiler.intrinsics import IrValue
from wordvane.kernels.compiler.jit import compile_inline
from wordvane.kernels.compiler.simd import (
    SIMD_WIDTH,
    compute_exp,
    compute_log,
    fma,
    load,
    maximum,
    reduce_max,
    reduce_sum,
    select_if_less,
    select_prefix,
    splat,
    store,
)
from wordvane.kernels.state import MASKED_LOGIT
from wordvane.runtime.array_types import Float32Array

_MAX_PRODUCT_FACTORS = 100  # A product of this many factors of at most 2 fits in a float32.

# A running loss is (sums, products, factor_count). The first two are SIMD vectors, and the total is
# sum(sums + log(products)). Multiplying terms replaces many logarithms by one.
type LossAccumulator = tuple[IrValue, IrValue, int]


@compile_inline
def create_loss_accumulator() -> LossAccumulator:
    """Return a loss accumulator (sums, products, factor_count) whose total is zero.

    `sums` and `products` are SIMD vectors, and the total is sum(sums + log(products)).
    `factor_count` is the number of factors that have been multiplied into `products`.
    """
    return splat(0.0), splat(1.0), 0


@compile_inline
def add_loss(accumulator: LossAccumulator, loss: float) -> LossAccumulator:
    """Add the scalar `loss` to a loss accumulator, and return the new accumulator.

    The accumulator's sum is a SIMD vector, so each of its elements receives loss / SIMD_WIDTH.
    """
    sums, products, factor_count = accumulator
    return sums + splat(loss / SIMD_WIDTH), products, factor_count


@compile_inline
def compute_total_loss(accumulator: LossAccumulator) -> np.float32:
    """Return the scalar total of a loss accumulator, sum(sums + log(products)).

    The accumulator holds two SIMD vectors: sums of loss terms, and products of the terms whose
    logarithm has been deferred.
    """
    sums, products, _ = accumulator
    return reduce_sum(sums + compute_log(products))


@compile_inline
def compute_logistic_errors(
    scores: Float32Array, labels: Float32Array, count: int, learning_rate: float,
    accumulator: LossAccumulator,
) -> LossAccumulator:  # fmt: skip
    """Replace `count` scores by their errors, and return `accumulator` plus their logistic loss.

    A label is 1 or -1, or 0 to ignore the score. `count` is rounded up to a multiple of SIMD_WIDTH,
    so the labels up to there must be 0. With margin = label * score, the loss ln(1 + exp(-margin))
    is computed as max(-margin, 0) + ln(1 + exp(-|margin|)), which cannot overflow.

    An error is `learning_rate` times the negative derivative of the loss with respect to a score.
    """
    zero, one, learning_rates = splat(0.0), splat(1.0), splat(learning_rate)
    sums, products, factor_count = accumulator
    for index in range(0, count, SIMD_WIDTH):
        if factor_count == _MAX_PRODUCT_FACTORS:
            sums = sums + compute_log(products)
            products = one
            factor_count = 0
        label = load(labels, index)
        margin = load(scores, index) * label
        exponential = compute_exp(zero - maximum(margin, zero - margin)) * (label * label)
        wrong_probability = select_if_less(margin, zero, one, exponential) / (one + exponential)
        store(wrong_probability * (label * learning_rates), scores, index)
        sums = sums + maximum(zero, zero - margin)
        products = products * (one + exponential)
        factor_count += 1
    return sums, products, factor_count


@compile_inline
def compute_softmax_errors(
    scores: Float32Array, logit_offsets: Float32Array, count: int, target_column: int,
    target_logit_offset: float, masked_column: int, learning_rate: float, scratch: Float32Array,
    errors: Float32Array,
) -> float:  # fmt: skip
    """Add one example's errors to `errors`, and return its softmax cross-entropy.

    The logits are the first `count` scores plus `logit_offsets`. The target uses
    `target_logit_offset` instead, and `masked_column` is left out unless it is -1.

    An error is `learning_rate` times the negative derivative of the loss with respect to a score.
    """
    target_logit = scores[target_column] + target_logit_offset
    for index in range(0, count, SIMD_WIDTH):
        logits = load(scores, index) + load(logit_offsets, index)
        store(select_prefix(count - index, logits, splat(MASKED_LOGIT)), scratch, index)
    scratch[target_column] = target_logit
    if masked_column >= 0:
        scratch[masked_column] = MASKED_LOGIT

    maxima = splat(MASKED_LOGIT)
    for index in range(0, count, SIMD_WIDTH):
        maxima = maximum(maxima, load(scratch, index))
    max_logit = reduce_max(maxima)
    sums = splat(0.0)
    for index in range(0, count, SIMD_WIDTH):
        exponentials = compute_exp(load(scratch, index) - splat(max_logit))
        store(exponentials, scratch, index)
        sums = sums + exponentials
    normalizer = reduce_sum(sums)

    scales = splat(-learning_rate / normalizer)
    for index in range(0, count, SIMD_WIDTH):
        store(fma(load(scratch, index), scales, load(errors, index)), errors, index)
    errors[target_column] += learning_rate
    return np.log(normalizer) + (max_logit - target_logit)
