"""Helpers for writing Numba intrinsics in LLVM IR. Each `emit_` function appends instructions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

IrValue = Any  # This is an llvmlite value during code generation, and a Numba type during typing.

I32 = ir.IntType(32)
I64 = ir.IntType(64)
F32 = ir.FloatType()


class IrArray:
    """A C-contiguous array of one or two dimensions that is an argument of an intrinsic."""

    def __init__(
        self, context: BaseContext, builder: ir.IRBuilder, numba_type: types.Array, value: IrValue
    ) -> None:
        self.context = context
        self.builder = builder
        self.numba_type = numba_type
        self.struct = context.make_array(numba_type)(context, builder, value)
        self.shape = cgutils.unpack_tuple(builder, self.struct.shape)

    def get_pointer(self, *index: IrValue, element_count: IrValue = None) -> IrValue:
        """Return the address of the element at `index`.

        With NUMBA_BOUNDSCHECK, also check that `element_count` elements from there fit in the row.
        """
        builder = self.builder
        if config.BOUNDSCHECK:
            self._emit_bounds_checks(index, element_count or I64(1))
        offset = index[0]
        if len(index) == 2:
            offset = builder.add(builder.mul(offset, self.shape[1]), index[1])
        return builder.gep(self.struct.data, [offset], inbounds=True)

    def _emit_bounds_checks(self, index: Sequence[IrValue], element_count: IrValue) -> None:
        builder = self.builder
        if len(index) == 2:
            cgutils.do_boundscheck(self.context, builder, index[0], self.shape[0])
        # The bounds check requires value < limit. The end index of a range of elements may equal
        # the row length, so the limit is the row length plus 1.
        exclusive_limit = builder.add(self.shape[-1], I64(1))
        for value in (index[-1], element_count, builder.add(index[-1], element_count)):
            cgutils.do_boundscheck(self.context, builder, value, exclusive_limit)


def define_intrinsic(
    return_type: types.Type | Callable[..., types.Type] = types.void,
) -> Callable[[Callable[..., IrValue]], Callable[..., Any]]:
    """Return a decorator that turns `emit_body(builder, *arguments)` into a Numba intrinsic.

    Kernels call the intrinsic without `builder`. `emit_body` receives arrays as `IrArray`, integers
    as int64, floats as float32, and tuples as (context, builder, Numba type, value).
    `return_type` is a Numba type, or a function that computes one from the argument types.
    """

    def make_intrinsic(emit_body: Callable[..., IrValue]) -> Callable[..., Any]:
        def generate_code(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, star_args: IrValue
        ) -> IrValue:
            argument_types = signature.args[0]
            values = cgutils.unpack_tuple(builder, star_args[0], len(argument_types))
            arguments = [
                _convert_argument(context, builder, numba_type, value)
                for numba_type, value in zip(argument_types, values, strict=True)
            ]
            result = emit_body(builder, *arguments)
            return context.get_dummy_value() if result is None else result

        def resolve_signature(_: object, *argument_types: types.Type) -> tuple[Signature, object]:
            argument_types = tuple(map(types.unliteral, argument_types))
            is_fixed = isinstance(return_type, types.Type)
            result_type = return_type if is_fixed else return_type(*argument_types)
            return result_type(types.StarArgTuple.from_types(argument_types)), generate_code

        resolve_signature.__name__ = emit_body.__name__
        return intrinsic(resolve_signature)

    return make_intrinsic


def _convert_argument(
    context: BaseContext, builder: ir.IRBuilder, numba_type: types.Type, value: IrValue
) -> object:
    """Wrap an intrinsic's array argument in `IrArray`, or cast a number to int64 or float32.

    A tuple is returned together with the objects that are needed to unpack it.
    """
    if isinstance(numba_type, types.Array):
        return IrArray(context, builder, numba_type, value)
    if isinstance(numba_type, types.Integer):
        return context.cast(builder, value, numba_type, types.int64)
    if isinstance(numba_type, types.Float):
        return context.cast(builder, value, numba_type, types.float32)
    if isinstance(numba_type, types.BaseTuple):
        return context, builder, numba_type, value
    return value


@contextmanager
def emit_loop(builder: ir.IRBuilder, stop: IrValue, step: int) -> Iterator[IrValue]:
    """Emit `for index in range(0, stop, step)` and yield `index`. `stop` must be positive."""
    entry_block = builder.basic_block
    body_block = builder.append_basic_block("loop")
    builder.branch(body_block)
    builder.position_at_end(body_block)
    index = builder.phi(I64)
    index.add_incoming(I64(0), entry_block)
    yield index
    next_index = builder.add(index, I64(step))
    index.add_incoming(next_index, builder.basic_block)
    exit_block = builder.append_basic_block("loop.done")
    branch = builder.cbranch(builder.icmp_signed("<", next_index, stop), body_block, exit_block)
    # These loops have few iterations, so unrolling would only add compile time and branches.
    module = builder.module
    loop_metadata = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop_metadata.operands = (loop_metadata, module.add_metadata(["llvm.loop.unroll.disable"]))
    branch.set_metadata("llvm.loop", loop_metadata)
    builder.position_at_end(exit_block)


def emit_switch_cases(builder: ir.IRBuilder, selector: IrValue, max_case: int) -> Iterator[int]:
    """Emit a switch on `min(selector, max_case)`, where `selector` is positive.

    Yield each case from 1 to `max_case`, with `builder` positioned in that case's block.
    """
    case_blocks = [builder.append_basic_block(f"case{case}") for case in range(1, max_case + 1)]
    exit_block = builder.append_basic_block("cases.done")
    switch = builder.switch(selector, case_blocks[-1])
    for case, block in enumerate(case_blocks, 1):
        if case < max_case:
            switch.add_case(I64(case), block)
        builder.position_at_end(block)
        yield case
        builder.branch(exit_block)
    builder.position_at_end(exit_block)


def emit_call(
    builder: ir.IRBuilder, name: str, return_type: ir.Type, *arguments: IrValue
) -> IrValue:
    """Emit a call to the external function or LLVM intrinsic `name`."""
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, arguments)


def emit_vector_call(builder: ir.IRBuilder, name: str, *arguments: IrValue) -> IrValue:
    """Emit a call to the elementwise LLVM intrinsic `name` on float32 vectors."""
    vector_type = arguments[0].type
    return emit_call(builder, f"llvm.{name}.v{vector_type.count}f32", vector_type, *arguments)


def emit_shuffle(
    builder: ir.IRBuilder, first: IrValue, second: IrValue, indices: Sequence[int]
) -> IrValue:
    """Emit a vector of the elements at `indices` in the concatenation of `first` and `second`."""
    mask = ir.Constant(ir.VectorType(I32, len(indices)), list(indices))
    return builder.shuffle_vector(first, second, mask)


def emit_broadcast(builder: ir.IRBuilder, scalar: IrValue, length: int) -> IrValue:
    """Emit a vector of `length` copies of `scalar`."""
    undefined = ir.Constant(ir.VectorType(scalar.type, length), ir.Undefined)
    vector = builder.insert_element(undefined, scalar, I32(0))
    return emit_shuffle(builder, vector, undefined, [0] * length)


def emit_vector_load(builder: ir.IRBuilder, pointer: IrValue, length: int) -> IrValue:
    return builder.load(builder.bitcast(pointer, ir.VectorType(F32, length).as_pointer()), align=4)


def emit_vector_store(builder: ir.IRBuilder, pointer: IrValue, value: IrValue) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=4)
