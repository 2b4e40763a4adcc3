"""Ridge regression on sparse binary features, for SIMD_WIDTH target columns at a time."""

import numpy as np

from wordvane.kernels.compiler.jit import compile_entry_point
from wordvane.kernels.compiler.simd import fma, load, prefetch, slice_unchecked, splat, store
from wordvane.runtime.array_types import Float32Array, Int32Array, Int64Array

# A row of residuals is prefetched this many loop iterations before it is read.
_PREFETCH_DISTANCE = 16


@compile_entry_point
def run_gauss_seidel_sweep(
    residuals: Float32Array,
    weights: Float32Array,
    feature_starts: Int64Array,
    row_indices: Int32Array,
    penalty: float,
    holds_out_odd_rows: bool,
) -> None:
    """Set each feature's weights in turn to their optimum given all other weights, in place.

    Feature f is 1 in the rows `row_indices[feature_starts[f] : feature_starts[f + 1]]`.
    `residuals` holds the targets minus the predictions, and `penalty` is the L2 coefficient.
    With `holds_out_odd_rows`, odd rows do not affect the weights, but their residuals are updated.
    """
    for feature in range(len(feature_starts) - 1):
        start = feature_starts[feature]
        feature_rows = slice_unchecked(row_indices, start, feature_starts[feature + 1] - start)
        weight = load(weights, feature, 0)
        negative_gradient = weight * splat(-penalty)
        fitted_row_count = 0
        for index in range(len(feature_rows)):
            prefetch_index = min(start + index + _PREFETCH_DISTANCE, len(row_indices) - 1)
            prefetch(residuals, row_indices[np.uint64(prefetch_index)], 0)
            is_fitted = 1 - (feature_rows[index] & holds_out_odd_rows)
            residual = load(residuals, feature_rows[index], 0)
            negative_gradient = fma(splat(np.float32(is_fitted)), residual, negative_gradient)
            fitted_row_count += is_fitted
        delta = negative_gradient / splat(fitted_row_count + penalty)
        store(weight + delta, weights, feature, 0)
        for row in feature_rows:
            store(load(residuals, row, 0) - delta, residuals, row, 0)
