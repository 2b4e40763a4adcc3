# mypy: allow-untyped-defs, allow-incomplete-defs
"""Triton functions that load parameter rows, accumulate their gradients, and apply the sums.

The sums are fixed-point integers. Integer addition is associative, so a run is deterministic
whatever the order of the atomic additions. A negative row index marks an entry to be skipped.
"""

from types import FunctionType

import triton
import triton.language as tl

from wordvane.kernels.sync.merge_scale import compute_merge_scale

# The function is rebuilt with this module's globals, where Triton's interpreter looks for `tl`.
_compute_merge_scale = triton.jit(FunctionType(compute_merge_scale.__code__, globals()))
_SQUARED_NORM_SCALE = tl.constexpr(2.0**24)  # This integer represents a squared norm of 1.0.


@triton.jit
def _compute_offsets_and_mask(rows, columns, width, stride):
    """Return the flat offsets of `matrix[rows, columns]`, and the mask of the valid elements."""
    offsets = rows.to(tl.int64)[:, None] * stride + columns[None, :]
    return offsets, (rows >= 0)[:, None] & (columns < width)[None, :]


@triton.jit
def _deinterleave_columns(block):
    """Return the even columns and the odd columns of `block`."""
    return tl.split(tl.reshape(block, (block.shape[0], block.shape[1] // 2, 2)))


@triton.jit
def load_rows(weights, rows, columns, width, stride):
    """Return `weights[rows, columns]`, with zeros for negative rows and columns beyond `width`."""
    offsets, mask = _compute_offsets_and_mask(rows, columns, width, stride)
    return tl.load(weights + offsets, mask, 0.0)


@triton.jit
def accumulate_gradients(gradient_sums, rows, first_column, width, deltas, fixed_point_scale):
    """Atomically add `deltas` to `rows` from `first_column`, and return their squared norms.

    The calling kernel should not be specialized on `width`. Triton would then assign consecutive
    elements to each thread, and the atomic additions of a warp would no longer be coalesced.
    """
    quantized = tl.floor(deltas * fixed_point_scale + 0.5).to(gradient_sums.dtype.element_ty)
    if gradient_sums.dtype.element_ty == tl.int32:  # One 64-bit addition updates two columns.
        even, odd = _deinterleave_columns(quantized)
        pairs = even.to(tl.int64) + (odd.to(tl.int64) << 32)
        _add_rows_atomically(
            gradient_sums.to(tl.pointer_type(tl.int64)), rows, first_column // 2, width // 2, pairs
        )
    else:
        _add_rows_atomically(gradient_sums, rows, first_column, width, quantized)
    return tl.sum(deltas * deltas, 1)


@triton.jit
def _add_rows_atomically(matrix, rows, first_column, width, values):
    columns = first_column + tl.arange(0, values.shape[1])
    offsets, mask = _compute_offsets_and_mask(rows, columns, width, width)
    tl.atomic_add(matrix + offsets, values, mask, sem="relaxed")


@triton.jit
def mark_dirty(squared_norm_sums, rows, squared_norms):
    """Record that `rows` have pending gradients, by adding `squared_norms` to their running sums.

    The sums are fixed-point integers. An extra 1 makes the sum nonzero even for a zero gradient,
    and `apply_gradients` updates only the rows whose sum is nonzero.
    """
    quantized = (squared_norms * _SQUARED_NORM_SCALE).to(tl.int64) + 1
    tl.atomic_add(squared_norm_sums + rows, quantized, rows >= 0, sem="relaxed")


@triton.jit(do_not_specialize=["start", "stop"])
def apply_gradients(
    start, stop, learning_rate, gradient_factor, weights, gradient_sums, squared_norm_sums,
    row_indices, frozen_mask, max_merge_gain, max_norm, width, stride, fixed_point_scale,
    BLOCK_ROWS: tl.constexpr, BLOCK_WIDTH: tl.constexpr, USES_MERGE_SCALE: tl.constexpr,
    USES_ADAGRAD: tl.constexpr,
):  # fmt: skip
    """Apply the accumulated gradients to the weight rows `row_indices[start:stop]`, and clear them.

    Each row's gradient sum is multiplied by `gradient_factor` and `learning_rate`.

    A row can be listed many times. It is updated once, by the program that atomically swaps out its
    nonzero squared norm sum. With USES_MERGE_SCALE, each sum is scaled and clipped to `max_norm`.
    """
    indices = start + tl.program_id(0) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
    columns = tl.arange(0, BLOCK_WIDTH)
    rows = tl.load(row_indices + indices, indices < stop, -1)
    quantized_norm_sums = tl.atomic_xchg(
        squared_norm_sums + rows, tl.zeros((BLOCK_ROWS,), tl.int64), rows >= 0, sem="relaxed"
    )
    rows = tl.where(quantized_norm_sums != 0, rows, -1)
    offsets, mask = _compute_offsets_and_mask(rows, columns, width, width)
    quantized = tl.load(gradient_sums + offsets, mask, 0)
    tl.debug_barrier()  # The thread that clears an element may not be the one that read it.
    tl.store(gradient_sums + offsets, 0, mask)
    if gradient_sums.dtype.element_ty == tl.int32:
        # Each pair of adjacent int32 gradient columns was accumulated with one int64 atomic
        # addition. A negative sum in the low 32 bits (the even column) subtracts 1 from the high 32
        # bits (the odd column), so that 1 is added back here.
        even, odd = _deinterleave_columns(quantized)
        quantized = tl.interleave(even, odd + (even < 0).to(tl.int32))
    deltas = quantized.to(tl.float32) / fixed_point_scale
    if USES_MERGE_SCALE:
        norm_sums = tl.where(rows >= 0, quantized_norm_sums, 0).to(tl.float32) / _SQUARED_NORM_SCALE
        squared_norms = tl.maximum(tl.sum(deltas * deltas, 1), 1e-12)
        scales = tl.minimum(
            _compute_merge_scale(norm_sums, squared_norms, max_merge_gain),
            max_norm / tl.sqrt(squared_norms),
        )
        deltas *= scales[:, None]
    deltas *= gradient_factor
    rows = tl.where(tl.load(frozen_mask + rows, rows >= 0, 1) != 0, -1, rows)
    offsets, mask = _compute_offsets_and_mask(rows, columns, width, stride)
    if USES_ADAGRAD:  # A row's accumulators follow its `width` weights.
        accumulators = tl.load(weights + offsets + width, mask, 1.0) + deltas * deltas
        tl.store(weights + offsets + width, accumulators, mask)
        deltas /= tl.sqrt(accumulators)
    tl.store(
        weights + offsets, tl.load(weights + offsets, mask, 0.0) + learning_rate * deltas, mask
    )
