"""Register-blocked matrix products whose operands are lists of rows of the parameter matrix.

These are Numba intrinsics: the Python code emits LLVM instructions, and kernels call it without
the `builder` argument. Code is emitted for every block size and selected at run time, so one
compilation serves every `dim`, `window` and `negative` without padding rows. `width` is the number
of columns to process, and is rounded up to whole registers.
"""

from collections.abc import Iterator

from llvmlite import ir
from numba.core import cgutils

from wordvane.kernels.compiler.intrinsics import (
    F32,
    I64,
    IrArray,
    IrValue,
    define_intrinsic,
    emit_broadcast,
    emit_loop,
    emit_shuffle,
    emit_switch_cases,
    emit_vector_call,
    emit_vector_load,
    emit_vector_store,
)
from wordvane.kernels.compiler.jit import get_cpu_features

# A block of 2 x 6 dot products needs 12 accumulators, which fit AVX2's 16 registers with operands.
_LEFT_BLOCK_ROWS = 2
MAX_DOT_PRODUCT_ROWS = 6
SCORE_CHUNK_SIZE = 8  # Dot products are stored as vectors of this length.

# A SIMD register holds _REGISTER_WIDTH floats (on NEON, a pair of registers does). The matrix
# product `compute_weighted_sums` accumulates up to _REGISTER_BLOCK_ROWS result rows at a time, in
# up to _REGISTER_BLOCK_COLUMNS registers per row. With AVX-512, 9 registers hold 144 floats, enough
# for a whole row of 128 weights and a bias.
_HAS_AVX512 = "+avx512f" in get_cpu_features()
_REGISTER_WIDTH = 16 if _HAS_AVX512 else 8
_REGISTER_BLOCK_ROWS = 3
_REGISTER_BLOCK_COLUMNS = 9 if _HAS_AVX512 else 4
_ZERO_VECTOR = ir.Constant(ir.VectorType(F32, _REGISTER_WIDTH), None)


@define_intrinsic()
def compute_dot_products(
    builder: ir.IRBuilder, parameters: IrArray, width: IrValue, left_rows: IrArray,
    right_rows: IrArray, copy_rows: IrArray | None, scores: IrArray, score_start: IrValue,
    score_stride: IrValue,
) -> None:  # fmt: skip
    """Set scores[score_start + i * score_stride + j] to left_rows[i] dot right_rows[j].

    There are at most MAX_DOT_PRODUCT_ROWS right rows. The scores of each left row are padded with
    zeros to SCORE_CHUNK_SIZE. Unless `copy_rows` is None, the left rows are also copied to them.
    """

    def get_row_pointers(rows: IrArray, indices: list[IrValue]) -> list[IrValue]:
        return [_get_row_pointer(parameters, rows, index, width) for index in indices]

    for right_count in emit_switch_cases(builder, right_rows.shape[0], MAX_DOT_PRODUCT_ROWS):
        right_pointers = get_row_pointers(right_rows, [I64(index) for index in range(right_count)])
        for indices in _iterate_row_blocks(builder, left_rows, _LEFT_BLOCK_ROWS):
            left_pointers = get_row_pointers(left_rows, indices)
            copy_pointers = []
            if isinstance(copy_rows, IrArray):
                copy_pointers = get_row_pointers(copy_rows, indices)
            sums = _emit_dot_products(builder, left_pointers, right_pointers, copy_pointers, width)
            for index, chunk in zip(indices, _emit_horizontal_sums(builder, sums), strict=True):
                start = builder.add(score_start, builder.mul(score_stride, index))
                pointer = scores.get_pointer(start, element_count=I64(SCORE_CHUNK_SIZE))
                emit_vector_store(builder, pointer, chunk)


def _emit_dot_products(
    builder: ir.IRBuilder, left_pointers: list[IrValue], right_pointers: list[IrValue],
    copy_pointers: list[IrValue], width: IrValue,
) -> list[list[IrValue]]:  # fmt: skip
    """Return, for each left and right row, a register whose elements sum to their dot product."""
    accumulators = _allocate_accumulators(builder, len(left_pointers), len(right_pointers))
    with emit_loop(builder, width, _REGISTER_WIDTH) as column:
        left_values = [_load_register(builder, pointer, column) for pointer in left_pointers]
        for index, pointer in enumerate(right_pointers):
            right_value = _load_register(builder, pointer, column)
            for left_value, row in zip(left_values, accumulators, strict=True):
                _accumulate_product(builder, row[index], left_value, right_value)
        for left_value, pointer in zip(left_values, copy_pointers, strict=False):
            _store_register(builder, pointer, column, left_value)
    return [[builder.load(accumulator) for accumulator in row] for row in accumulators]


@define_intrinsic()
def compute_weighted_sums(
    builder: ir.IRBuilder, parameters: IrArray, width: IrValue, destination_rows: IrArray,
    source_rows: IrArray, weights: IrArray, weight_start: IrValue, destination_stride: IrValue,
    source_stride: IrValue, accumulates: IrValue,
) -> None:  # fmt: skip
    """Write a weighted sum of the source rows to each destination row, or add it if `accumulates`.

    Source j has the weight weights[weight_start + i * destination_stride + j * source_stride] for
    destination i. Destinations are updated in sequence, so a row may occur more than once.
    """
    for indices in _iterate_row_blocks(builder, destination_rows, _REGISTER_BLOCK_ROWS):
        weight_starts = [
            builder.add(weight_start, builder.mul(index, destination_stride)) for index in indices
        ]
        for columns in _iterate_column_chunks(builder, width):
            accumulators = _allocate_accumulators(builder, len(indices), len(columns))
            with emit_loop(builder, source_rows.shape[0], 1) as source_index:
                source = _get_row_pointer(parameters, source_rows, source_index, width)
                offset = builder.mul(source_index, source_stride)
                factors = [
                    _broadcast_weight(weights, builder.add(start, offset))
                    for start in weight_starts
                ]
                for column_index, column in enumerate(columns):
                    value = _load_register(builder, source, column)
                    for factor, row in zip(factors, accumulators, strict=True):
                        _accumulate_product(builder, row[column_index], factor, value)
            destinations = [
                _get_row_pointer(parameters, destination_rows, index, width) for index in indices
            ]
            with builder.if_else(accumulates) as (then_branch, else_branch):
                with then_branch:
                    _store_accumulators(builder, accumulators, destinations, columns, True)
                with else_branch:
                    _store_accumulators(builder, accumulators, destinations, columns, False)


@define_intrinsic()
def scatter_scaled_row(
    builder: ir.IRBuilder, parameters: IrArray, width: IrValue, destination_rows: IrArray,
    source_row: IrValue, weights: IrArray, weight_start: IrValue, weight_stride: IrValue,
) -> None:  # fmt: skip
    """Add `source_row` times weights[weight_start + i * weight_stride] to destination_rows[i]."""
    source = parameters.get_pointer(source_row, I64(0), element_count=width)
    for columns in _iterate_column_chunks(builder, width):
        values = [_load_register(builder, source, column) for column in columns]
        with emit_loop(builder, destination_rows.shape[0], 1) as index:
            destination = _get_row_pointer(parameters, destination_rows, index, width)
            weight_index = builder.add(weight_start, builder.mul(index, weight_stride))
            factor = _broadcast_weight(weights, weight_index)
            for column, value in zip(columns, values, strict=True):
                previous = _load_register(builder, destination, column)
                total = emit_vector_call(builder, "fmuladd", factor, value, previous)
                _store_register(builder, destination, column, total)


def _iterate_row_blocks(
    builder: ir.IRBuilder, rows: IrArray, max_block_size: int
) -> Iterator[list[IrValue]]:
    """Emit an LLVM loop that processes `rows` a few at a time (register blocking).

    The loop body is generated once for each possible number of rows in an iteration. For each such
    number, this generator yields the indices into `rows`, and the caller emits the body.
    """
    with emit_loop(builder, rows.shape[0], max_block_size) as start:
        remaining_count = builder.sub(rows.shape[0], start)
        for block_size in emit_switch_cases(builder, remaining_count, max_block_size):
            yield [builder.add(start, I64(index)) for index in range(block_size)]


def _iterate_column_chunks(builder: ir.IRBuilder, width: IrValue) -> Iterator[list[IrValue]]:
    """Emit an LLVM loop that processes `width` columns, a few SIMD registers at a time.

    The loop body is generated once for each possible number of registers in an iteration. For each
    such number, this generator yields the first column index of each register, and the caller emits
    the body.
    """
    with emit_loop(builder, width, _REGISTER_BLOCK_COLUMNS * _REGISTER_WIDTH) as start:
        padded_remainder = builder.add(builder.sub(width, start), I64(_REGISTER_WIDTH - 1))
        register_count = builder.udiv(padded_remainder, I64(_REGISTER_WIDTH))
        for chunk_size in emit_switch_cases(builder, register_count, _REGISTER_BLOCK_COLUMNS):
            yield [builder.add(start, I64(index * _REGISTER_WIDTH)) for index in range(chunk_size)]


def _get_row_pointer(parameters: IrArray, rows: IrArray, index: IrValue, width: IrValue) -> IrValue:
    """Return the address of parameters[rows[index]]."""
    row = rows.builder.zext(rows.builder.load(rows.get_pointer(index)), I64)
    return parameters.get_pointer(row, I64(0), element_count=width)


def _broadcast_weight(weights: IrArray, index: IrValue) -> IrValue:
    """Emit a SIMD register that has `weights[index]` in every element."""
    weight = weights.builder.load(weights.get_pointer(index))
    return emit_broadcast(weights.builder, weight, _REGISTER_WIDTH)


def _load_register(builder: ir.IRBuilder, pointer: IrValue, column: IrValue) -> IrValue:
    return emit_vector_load(builder, builder.gep(pointer, [column]), _REGISTER_WIDTH)


def _store_register(
    builder: ir.IRBuilder, pointer: IrValue, column: IrValue, value: IrValue
) -> None:
    emit_vector_store(builder, builder.gep(pointer, [column]), value)


def _allocate_accumulators(
    builder: ir.IRBuilder, row_count: int, column_count: int
) -> list[list[IrValue]]:
    """Return a matrix of zeroed stack variables, which LLVM keeps in registers."""
    return [
        [cgutils.alloca_once_value(builder, _ZERO_VECTOR) for _ in range(column_count)]
        for _ in range(row_count)
    ]


def _accumulate_product(
    builder: ir.IRBuilder, accumulator: IrValue, left: IrValue, right: IrValue
) -> None:
    total = emit_vector_call(builder, "fmuladd", left, right, builder.load(accumulator))
    builder.store(total, accumulator)


def _store_accumulators(
    builder: ir.IRBuilder, accumulators: list[list[IrValue]], destinations: list[IrValue],
    columns: list[IrValue], adds_previous_value: bool,
) -> None:  # fmt: skip
    """Emit stores of a matrix of SIMD accumulators to `columns` of the rows at `destinations`."""
    for row, destination in zip(accumulators, destinations, strict=True):
        for accumulator, column in zip(row, columns, strict=True):
            value = builder.load(accumulator)
            if adds_previous_value:
                value = builder.fadd(value, _load_register(builder, destination, column))
            _store_register(builder, destination, column, value)


def _emit_horizontal_sums(builder: ir.IRBuilder, matrix: list[list[IrValue]]) -> list[IrValue]:
    """Emit the horizontal sum (the sum of all elements) of each SIMD register in `matrix`.

    Returns one vector for each row i, whose element j is the horizontal sum of matrix[i][j]. All
    registers are reduced together in a binary tree. Each level adds pairs of partial sums and packs
    the results of two registers into one. None stands for a register of zeros.
    """
    registers = [value for row in matrix for value in row + [None] * (SCORE_CHUNK_SIZE - len(row))]
    registers += [None] * (-len(registers) % _REGISTER_WIDTH)
    # The elements of each SIMD register are summed by a tree of shuffles and additions. Its first
    # two levels add adjacent elements within 128-bit lanes of four floats, where shuffles are
    # cheapest. Later levels add whole lanes. `within_lanes` and `across_lanes` are the shuffle
    # indices that select the left operands of these two kinds of addition.
    lanes = range(0, _REGISTER_WIDTH, 4)
    operand_offsets = (0, 2, _REGISTER_WIDTH, _REGISTER_WIDTH + 2)
    within_lanes = [lane + offset for lane in lanes for offset in operand_offsets]
    across_lanes = [2 * lane + offset for lane in lanes for offset in range(4)]

    def emit_pairwise_sums(first: IrValue, second: IrValue, depth: int) -> IrValue:
        """Emit additions of neighbouring partial sums in two registers, and pack them into one."""
        if first is None:
            return None
        second = _ZERO_VECTOR if second is None else second
        indices, distance = (within_lanes, 1) if depth < 2 else (across_lanes, 4)
        left = emit_shuffle(builder, first, second, indices)
        right = emit_shuffle(builder, first, second, [index + distance for index in indices])
        return builder.fadd(left, right)

    for depth in range(_REGISTER_WIDTH.bit_length() - 1):
        pairs = zip(registers[::2], registers[1::2], strict=True)
        registers = [emit_pairwise_sums(first, second, depth) for first, second in pairs]
    locations = [divmod(row * SCORE_CHUNK_SIZE, _REGISTER_WIDTH) for row in range(len(matrix))]
    return [
        emit_shuffle(
            builder, registers[index], _ZERO_VECTOR, range(start, start + SCORE_CHUNK_SIZE)
        )
        for index, start in locations
    ]
