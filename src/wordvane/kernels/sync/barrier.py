"""A spin barrier for kernels. Threads meet about every 1 ms, too often to return to Python."""

import sys

from llvmlite import ir
from numba import types

from wordvane.kernels.compiler.intrinsics import (
    I32,
    I64,
    IrArray,
    IrValue,
    define_intrinsic,
    emit_call,
)
from wordvane.kernels.compiler.jit import compile_kernel
from wordvane.runtime.array_types import Int64Array

# The threads share an int64 array of STATE_SIZE elements. Its fields are in separate cache lines.
STATE_SIZE = 32
ARRIVAL_COUNT_INDEX = 0
ABORT_FLAG_INDEX = 16

_MAX_SPIN_COUNT = 2000  # After this many polls, a waiting thread yields its core between polls.


@define_intrinsic(types.int64)
def load_atomic(builder: ir.IRBuilder, array: IrArray, index: IrValue) -> IrValue:
    return builder.load_atomic(array.get_pointer(index), "acquire", 8)


@define_intrinsic(types.int64)
def _increment_atomic(builder: ir.IRBuilder, array: IrArray, index: IrValue) -> IrValue:
    """Add 1 to `array[index]`, and return its previous value."""
    return builder.atomic_rmw("add", array.get_pointer(index), I64(1), "acq_rel")


@define_intrinsic()
def _yield_thread(builder: ir.IRBuilder) -> None:
    emit_call(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", I32)


@compile_kernel
def wait_for_threads(state: Int64Array, thread_count: int) -> bool:
    """Return True when all threads have arrived, or False as soon as the abort flag is set."""
    # The arrival count is never reset, so the barrier opens at its next multiple of thread_count.
    generation = _increment_atomic(state, ARRIVAL_COUNT_INDEX) // thread_count
    release_count = (generation + 1) * thread_count
    spin_count = 0
    while load_atomic(state, ARRIVAL_COUNT_INDEX) < release_count:
        if load_atomic(state, ABORT_FLAG_INDEX):
            break
        spin_count += 1
        if spin_count > _MAX_SPIN_COUNT:
            _yield_thread()
    return not load_atomic(state, ABORT_FLAG_INDEX)
