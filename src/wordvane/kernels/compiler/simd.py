"""A Numba type for a SIMD vector of 16 floats, and the intrinsics that operate on it.

LLVM lowers the vector to AVX-512, AVX2 or NEON registers. It supports the operators +, -, * and /.
"""

import math
import operator
from collections.abc import Callable
from functools import partial

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from wordvane.kernels.compiler.intrinsics import (
    F32,
    I32,
    I64,
    IrArray,
    IrValue,
    define_intrinsic,
    emit_broadcast,
    emit_call,
    emit_shuffle,
    emit_vector_call,
    emit_vector_load,
    emit_vector_store,
)

# A vector fills one 64-byte cache line. Parameter rows are padded to a multiple of this width.
SIMD_WIDTH = 16
_FLOAT_VECTOR = ir.VectorType(F32, SIMD_WIDTH)
_INT_VECTOR = ir.VectorType(I32, SIMD_WIDTH)
_ELEMENT_INDICES = ir.Constant(_INT_VECTOR, list(range(SIMD_WIDTH)))
_MANTISSA_BITS = 23


class _FloatVectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("float32x16")


float32x16 = _FloatVectorType()


@register_model(_FloatVectorType)
class _FloatVectorModel(models.PrimitiveModel):
    def __init__(self, model_manager: object, numba_type: types.Type) -> None:
        super().__init__(model_manager, numba_type, _FLOAT_VECTOR)


def _make_float_constant(value: float) -> IrValue:
    return ir.Constant(_FLOAT_VECTOR, [value] * SIMD_WIDTH)


def _make_int_constant(value: int) -> IrValue:
    return ir.Constant(_INT_VECTOR, [value] * SIMD_WIDTH)


def _get_vector_pointer(array: IrArray, *index: IrValue) -> IrValue:
    return array.get_pointer(*index, element_count=I64(SIMD_WIDTH))


def _emit_int32_broadcast(builder: ir.IRBuilder, scalar: IrValue) -> IrValue:
    return emit_broadcast(builder, builder.trunc(scalar, I32), SIMD_WIDTH)


@define_intrinsic(float32x16)
def load(builder: ir.IRBuilder, array: IrArray, *index: IrValue) -> IrValue:
    """Return the SIMD vector of SIMD_WIDTH floats that starts at `array[index]`."""
    return emit_vector_load(builder, _get_vector_pointer(array, *index), SIMD_WIDTH)


@define_intrinsic()
def store(builder: ir.IRBuilder, vector: IrValue, array: IrArray, *index: IrValue) -> None:
    """Write the SIMD `vector` to the SIMD_WIDTH elements that start at `array[index]`."""
    emit_vector_store(builder, _get_vector_pointer(array, *index), vector)


def _emit_prefetch(builder: ir.IRBuilder, pointer: IrValue, is_write: bool) -> None:
    address = builder.bitcast(pointer, ir.IntType(8).as_pointer())
    flags = (I32(int(is_write)), I32(3), I32(1))  # 3 is the highest locality, and 1 the data cache.
    emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *flags)


@define_intrinsic()
def prefetch(builder: ir.IRBuilder, array: IrArray, *index: IrValue) -> None:
    """Ask the CPU to load the cache line that holds `array[index]`, for a later read."""
    _emit_prefetch(builder, array.get_pointer(*index), is_write=False)


@define_intrinsic()
def prefetch_for_write(builder: ir.IRBuilder, array: IrArray, *index: IrValue) -> None:
    """Prefetch a cache line in the exclusive state, so that a write waits for no other core."""
    _emit_prefetch(builder, array.get_pointer(*index), is_write=True)


@define_intrinsic()
def store_range_excluding(
    builder: ir.IRBuilder, array: IrArray, offset: IrValue, first: IrValue, excluded: IrValue
) -> None:
    """Write SIMD_WIDTH increasing int32 values to `array`, starting at index `offset`.

    The values are first, first + 1, and so on, with 1 added to each that is at least `excluded`.
    For example, first=-2 and excluded=0 give -2, -1, 1, 2, ...
    """
    first_vector = _emit_int32_broadcast(builder, first)
    excluded_vector = _emit_int32_broadcast(builder, excluded)
    values = builder.add(first_vector, _ELEMENT_INDICES)
    increments = builder.zext(builder.icmp_signed(">=", values, excluded_vector), _INT_VECTOR)
    values = builder.add(values, increments)
    emit_vector_store(builder, _get_vector_pointer(array, offset), values)


@define_intrinsic(types.int64)
def count_trailing_zeros(builder: ir.IRBuilder, bits: IrValue) -> IrValue:
    return emit_call(builder, "llvm.cttz.i64", I64, bits, ir.IntType(1)(0))


@define_intrinsic(types.int64)
def count_set_bits(builder: ir.IRBuilder, bits: IrValue) -> IrValue:
    return emit_call(builder, "llvm.ctpop.i64", I64, bits)


@define_intrinsic(lambda array_type, start_type, count_type: array_type)
def slice_unchecked(
    builder: ir.IRBuilder, array: IrArray, start: IrValue, count: IrValue
) -> IrValue:
    """Return `array[start : start + count]` without clamping the indices to the array's length.

    An ordinary slice clamps them, which is too slow for inner loops.
    """
    view_class = array.context.make_array(array.numba_type)
    view = view_class(array.context, builder, array.struct._getvalue())
    view.data = array.get_pointer(start, element_count=count)
    view.shape = builder.insert_value(view.shape, count, 0)
    view.nitems = count
    return view._getvalue()


@define_intrinsic(float32x16)
def splat(builder: ir.IRBuilder, scalar: IrValue) -> IrValue:
    """Return a SIMD vector with `scalar` in every element."""
    return emit_broadcast(builder, scalar, SIMD_WIDTH)


@define_intrinsic(float32x16)
def fma(builder: ir.IRBuilder, a: IrValue, b: IrValue, c: IrValue) -> IrValue:
    """Return `a * b + c`, as a fused multiply-add if the CPU has one."""
    return emit_vector_call(builder, "fmuladd", a, b, c)


@define_intrinsic(float32x16)
def compute_sqrt(builder: ir.IRBuilder, vector: IrValue) -> IrValue:
    """Return the square root of each element of a SIMD vector."""
    return emit_vector_call(builder, "sqrt", vector)


@define_intrinsic(float32x16)
def select_if_less(
    builder: ir.IRBuilder, a: IrValue, b: IrValue, if_less: IrValue, otherwise: IrValue
) -> IrValue:
    """Return the elements of `if_less` where `a < b`, and those of `otherwise` elsewhere."""
    return builder.select(builder.fcmp_ordered("<", a, b), if_less, otherwise)


@define_intrinsic(float32x16)
def select_prefix(
    builder: ir.IRBuilder, count: IrValue, prefix: IrValue, suffix: IrValue
) -> IrValue:
    """Return the first `count` elements of `prefix`, and the remaining elements of `suffix`."""
    is_prefix = builder.icmp_signed("<", _ELEMENT_INDICES, _emit_int32_broadcast(builder, count))
    return builder.select(is_prefix, prefix, suffix)


@define_intrinsic(float32x16)
def zero_where_equal(
    builder: ir.IRBuilder, keys: IrArray, offset: IrValue, key: IrValue, vector: IrValue
) -> IrValue:
    """Return `vector` with element i set to zero where the int32 `keys[offset + i] == key`."""
    pointer = builder.bitcast(_get_vector_pointer(keys, offset), _INT_VECTOR.as_pointer())
    key_vector = _emit_int32_broadcast(builder, key)
    is_equal = builder.icmp_signed("==", builder.load(pointer, align=4), key_vector)
    return builder.select(is_equal, _make_float_constant(0.0), vector)


def _emit_maximum(builder: ir.IRBuilder, a: IrValue, b: IrValue) -> IrValue:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@define_intrinsic(float32x16)
def maximum(builder: ir.IRBuilder, a: IrValue, b: IrValue) -> IrValue:
    """Return the elementwise maximum, or the element of `b` where either is NaN."""
    return _emit_maximum(builder, a, b)


def _emit_reduction(
    builder: ir.IRBuilder, vector: IrValue, combine: Callable[[IrValue, IrValue], IrValue]
) -> IrValue:
    """Reduce `vector` to a scalar by repeatedly combining its lower and upper halves."""
    while vector.type.count > 1:
        half_length = vector.type.count // 2
        lower_half = emit_shuffle(builder, vector, vector, range(half_length))
        upper_half = emit_shuffle(builder, vector, vector, range(half_length, 2 * half_length))
        vector = combine(lower_half, upper_half)
    return builder.extract_element(vector, I32(0))


@define_intrinsic(types.float32)
def reduce_sum(builder: ir.IRBuilder, vector: IrValue) -> IrValue:
    return _emit_reduction(builder, vector, builder.fadd)


@define_intrinsic(types.float32)
def reduce_max(builder: ir.IRBuilder, vector: IrValue) -> IrValue:
    return _emit_reduction(builder, vector, partial(_emit_maximum, builder))


def _emit_polynomial(builder: ir.IRBuilder, x: IrValue, coefficients: list[float]) -> IrValue:
    """Evaluate a polynomial by Horner's method. `coefficients` starts with the constant term."""
    result = _make_float_constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = emit_vector_call(builder, "fmuladd", result, x, _make_float_constant(coefficient))
    return result


@define_intrinsic(float32x16)
def compute_exp(builder: ir.IRBuilder, x: IrValue) -> IrValue:
    """Return e**x for each element x <= 0 of a SIMD vector, to a relative error of 1e-6.

    The result is 2**n * 2**f for an integer n and a fraction f, with a Taylor series for 2**f.
    It is at least 2**-60, which avoids slow arithmetic on subnormal numbers.
    """
    log2_result = builder.fmul(x, _make_float_constant(1 / math.log(2)))
    log2_result = _emit_maximum(builder, _make_float_constant(-60.0), log2_result)
    # Adding 1.5 * 2**23 rounds a float to an integer, and leaves that integer in the low bits.
    rounding_offset = _make_float_constant(1.5 * 2**_MANTISSA_BITS)
    rounded = builder.fadd(log2_result, rounding_offset)
    fraction = builder.fsub(log2_result, builder.fsub(rounded, rounding_offset))
    coefficients = [math.log(2) ** n / math.factorial(n) for n in range(7)]
    shift = _make_int_constant(_MANTISSA_BITS)
    exponent_bits = builder.shl(builder.bitcast(rounded, _INT_VECTOR), shift)
    mantissa_bits = builder.bitcast(_emit_polynomial(builder, fraction, coefficients), _INT_VECTOR)
    return builder.bitcast(builder.add(mantissa_bits, exponent_bits), _FLOAT_VECTOR)


@define_intrinsic(float32x16)
def compute_log(builder: ir.IRBuilder, x: IrValue) -> IrValue:
    """Return ln(x) for each element of a SIMD vector, which must be positive and not subnormal.

    With x = m * 2**n, this is n ln(2) + 2 artanh((m - 1) / (m + 1)), by the series for artanh.
    """
    bits = builder.bitcast(x, _INT_VECTOR)
    shift = _make_int_constant(_MANTISSA_BITS)
    one = _make_float_constant(1.0)
    # Split the input into mantissa * 2**exponent. Subtracting the bit pattern of sqrt(0.5) puts the
    # mantissa between sqrt(0.5) and sqrt(2), where the logarithm's series converges quickly.
    exponent = builder.ashr(builder.sub(bits, _make_int_constant(0x3F3504F3)), shift)
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), _FLOAT_VECTOR)
    ratio = builder.fdiv(builder.fsub(mantissa, one), builder.fadd(mantissa, one))
    series = _emit_polynomial(builder, builder.fmul(ratio, ratio), [2 / n for n in (1, 3, 5, 7)])
    exponent_term = builder.fmul(
        builder.sitofp(exponent, _FLOAT_VECTOR), _make_float_constant(math.log(2))
    )
    return emit_vector_call(builder, "fmuladd", series, ratio, exponent_term)


def _register_operator(python_operator: Callable[..., object], instruction: str) -> None:
    """Make Numba compile `python_operator` on two vectors to the LLVM `instruction`."""

    def infer_result_type(left: types.Type, right: types.Type) -> types.Type | None:
        return float32x16 if left == right == float32x16 else None

    type_callable(python_operator)(lambda _: infer_result_type)
    lower_builtin(python_operator, float32x16, float32x16)(
        lambda context, builder, signature, operands: getattr(builder, instruction)(*operands)
    )


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")
