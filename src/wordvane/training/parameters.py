"""The parameter matrix: its shape as the options determine it, its memory and initial values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import config as numba_config

from wordvane.errors import TrainingError
from wordvane.kernels.compiler.simd import SIMD_WIDTH
from wordvane.kernels.sampling.block_planning import MAX_GROUP_SIZE
from wordvane.kernels.sgd.matrix_products import MAX_DOT_PRODUCT_ROWS
from wordvane.kernels.state import ModelConfig, ParameterLayout, WindowConfig
from wordvane.options.declarations import Options
from wordvane.options.value_types import UNLIMITED
from wordvane.runtime.array_types import AnyArray, Float32Array, Int32Array, UInt8Array
from wordvane.runtime.chunks import iterate_slices
from wordvane.runtime.option_syntax import format_option
from wordvane.runtime.resources import get_available_memory, release_pages
from wordvane.training.objectives import get_objective

INITIAL_ADAGRAD_ACCUMULATOR = 0.1
_CACHE_LINE_BYTES = 64
# Gradients that are computed from the same weights add up when a row repeats, and too many of them
# make training diverge. So an update has a limited number of inputs, and fewer examples if the
# vocabulary is small.
_MAX_INPUTS_PER_UPDATE = 12
_SMALL_VOCABULARY_SIZE = 1000
# This many rows are initialized or moved at a time. Their temporary arrays add to the peak memory.
_CHUNK_SIZE = 4096


def round_up_to_multiple(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def allocate_aligned(shape: tuple[int, int], dtype: type = np.float32) -> AnyArray:
    """Return an uninitialized matrix that starts on a cache line.

    The memory comes from NumPy, which requests huge pages where the system has them.
    """
    byte_count = shape[0] * shape[1] * np.dtype(dtype).itemsize
    memory = np.empty(byte_count + _CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE_BYTES
    return memory[start : start + byte_count].view(dtype).reshape(shape)


def allocate_worker_array(worker_count: int, length: int, dtype: type = np.int32) -> AnyArray:
    """Return a matrix of zeros with a row of at least `length` elements for each worker.

    To avoid false sharing, rows are padded to pairs of cache lines, which CPUs fetch together.
    With NUMBA_BOUNDSCHECK they are not, so that an access beyond `length` is detected. Rows of
    length 0 stay empty, because kernels test the length of optional arrays.
    """
    if length and not numba_config.BOUNDSCHECK:
        length = round_up_to_multiple(length + 2 * SIMD_WIDTH, 2 * SIMD_WIDTH)
    array = allocate_aligned((worker_count, length), dtype)
    array[:] = 0
    return array


def uses_context_mean(options: Options) -> bool:
    """Return whether the hidden vector is the mean of a whole context window, as in CBOW."""
    return options.architecture == "cbow" and not options.flatten


def build_window_config(
    options: Options, vocabulary_size: int, shard_length: int, rank: int
) -> WindowConfig:
    """Return the configuration of the window generator for the process with this `rank`.

    In plain skip-gram the context words predict the center word, as in gensim. That gives the same
    word pairs as the textbook direction, and all inputs of a window share their output rows.
    Options that treat center and context differently use the textbook direction.
    """
    predicts_context = options.architecture == "skipgram" and bool(
        options.num_skips or options.full_windows or options.word_order
    )
    is_softmax = get_objective(options).is_softmax
    if uses_context_mean(options):
        max_input_count = 2 * options.window_radius
    elif predicts_context or options.batch_size or options.hidden_bias or is_softmax:
        max_input_count = 1  # Each word pair must be an example of its own.
    else:
        max_input_count = min(2 * options.window_radius, _MAX_INPUTS_PER_UPDATE)
    return WindowConfig(
        seed=options.seed ^ (rank << 40),
        vocabulary_size=vocabulary_size,
        shard_length=shard_length,
        window=options.window_radius,
        uses_fixed_window=options.fixed_window,
        requires_full_windows=options.full_windows,
        num_skips=options.num_skips or 0,
        uses_distinct_context=options.flatten,
        predicts_context=predicts_context,
        max_input_count=max_input_count,
    )


def _supports_cbow_blocks(options: Options) -> bool:
    """Return whether the faster, specialized CBOW kernels in `cbow_blocks` support `options`.

    They need CBOW with negative sampling, and no `word_order`, `hidden_bias`, `num_skips` or
    `batch_size`.
    """
    return (
        uses_context_mean(options)
        and get_objective(options).supports_cbow_blocks
        and not (options.word_order or options.hidden_bias or options.num_skips)
        and not options.batch_size
    )


def build_model_config(
    options: Options,
    vocabulary_size: int,
    input_count: int | None = None,
    output_count: int | None = None,
    has_window_examples: bool = True,
) -> ModelConfig:
    """Return the shape of the model and the way that the kernels train it.

    Args:
        options: The options, with all automatic values resolved.
        vocabulary_size: The number of words.
        input_count: The number of input rows. The default is one for each word.
        output_count: The number of target ids. The default is one for each word.
        has_window_examples: Whether the examples are the context windows of the corpus.
    """
    input_count = input_count or vocabulary_size
    output_count = output_count or vocabulary_size
    objective = get_objective(options)
    offset_count = 2 * options.window_radius
    has_per_offset_outputs = options.word_order and not uses_context_mean(options)
    output_matrix_count = offset_count if has_per_offset_outputs else 1
    combines_inputs = uses_context_mean(options) or objective.is_softmax or options.hidden_bias
    has_few_rows = min(input_count, output_count) < _SMALL_VOCABULARY_SIZE

    shared_negative_count = 0
    if has_window_examples and _supports_cbow_blocks(options):
        shared_negative_count = round_up_to_multiple(options.negative or 0, MAX_DOT_PRODUCT_ROWS)
    if shared_negative_count:
        # `group_size` windows share their negative samples. With a small vocabulary, sharing among
        # many windows gives noisy vectors.
        group_size = MAX_GROUP_SIZE // 4 if has_few_rows else MAX_GROUP_SIZE
    elif objective.is_softmax or has_few_rows:
        group_size = 1
    elif combines_inputs:
        group_size = 4
    else:
        group_size = 1 if offset_count > _MAX_INPUTS_PER_UPDATE else 2

    bias_column_count = int(objective.is_softmax)
    return ModelConfig(
        objective_id=objective.kernel_id,
        uses_softmax=objective.is_softmax,
        negative_count=options.negative or 0,
        shared_negative_count=shared_negative_count,
        layout=ParameterLayout(
            vocabulary_size=vocabulary_size,
            input_count=input_count,
            output_count=output_count,
            output_offset=input_count,
            extra_offset=input_count + output_matrix_count * output_count,
        ),
        dim=options.dim,
        padded_dim=round_up_to_multiple(options.dim + bias_column_count, SIMD_WIDTH),
        window=options.window_radius,
        combines_inputs=combines_inputs,
        has_per_offset_outputs=has_per_offset_outputs,
        hidden_bias_row_count=int(options.hidden_bias),
        position_row_count=offset_count if options.word_order and not has_per_offset_outputs else 0,
        examples_per_tile=objective.choose_examples_per_tile(output_count, options),
        group_size=group_size,
        batch_size=UNLIMITED if options.batch_size == "all" else int(options.batch_size or 0),
        uses_adagrad=options.optimizer == "adagrad",
        is_training=True,
    )


def count_model_rows(model_config: ModelConfig) -> int:
    """Return the number of rows that hold weights, as opposed to the workers' private rows."""
    extra_row_count = model_config.hidden_bias_row_count + model_config.position_row_count
    return model_config.layout.extra_offset + extra_row_count


def build_frozen_mask(
    frozen_words: Int32Array, options: Options, model_config: ModelConfig
) -> UInt8Array:
    """Return a mask of the model rows that the vectors of `frozen_words` are computed from.

    The mask is empty if no word is frozen.
    """
    if not len(frozen_words):
        return np.zeros(0, np.uint8)
    layout = model_config.layout
    mask = np.zeros(count_model_rows(model_config), np.uint8)
    mask[frozen_words] = 1
    if options.add_outputs:
        mask[layout.output_offset + frozen_words] = 1
    mask[layout.extra_offset : layout.extra_offset + model_config.hidden_bias_row_count] = 1
    return mask


def require_memory(row_count: int, row_stride: int, model_config: ModelConfig) -> None:
    """Raise TrainingError if a parameter matrix and the final vectors would not fit in memory.

    Without this check, the operating system would kill the process in the middle of training.
    """
    vocabulary_size = model_config.layout.vocabulary_size
    required_bytes = 4 * (row_count * row_stride + vocabulary_size * model_config.dim)
    available_bytes = get_available_memory()
    if required_bytes > available_bytes or row_count >= 2**31:
        raise TrainingError(
            f"Training {vocabulary_size:,} words with {format_option('dim', model_config.dim)} "
            f"needs {required_bytes / 1e9:,.1f} GB of memory, but {available_bytes / 1e9:,.1f} GB "
            f"are available. Lower {format_option('dim')}, {format_option('max_vocab')} or "
            f"{format_option('workers')}."
        )


@dataclass(frozen=True)
class Weights:
    """The weight arrays of a model, usually as views of the parameter matrix.

    Attributes:
        inputs: Shape (input_count, dim).
        outputs: Shape (output matrices, output_count, dim). With hierarchical softmax, the rows
            belong to the inner nodes of the Huffman tree.
        output_biases: Shape (output matrices, output_count, 1) for a softmax. Otherwise the last
            axis has length 0.
        hidden_bias: Shape (1, dim), or (0, dim) if the model has none.
        positions: The position weights, of shape (2 * window, dim) or (0, dim).
    """

    inputs: Float32Array
    outputs: Float32Array
    output_biases: Float32Array
    hidden_bias: Float32Array
    positions: Float32Array

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, AnyArray]) -> Self:
        """Return the weights among the tensors of a stored model."""
        return cls(
            inputs=tensors["inputs"],
            outputs=tensors["outputs"],
            output_biases=tensors["output_biases"],
            hidden_bias=tensors["hidden_bias"],
            positions=tensors["positions"],
        )

    def to_tensors(self) -> dict[str, AnyArray]:
        """Return the arrays under the keys that they have in a stored model."""
        return {
            "inputs": self.inputs,
            "outputs": self.outputs,
            "output_biases": self.output_biases,
            "hidden_bias": self.hidden_bias,
            "positions": self.positions,
        }

    @classmethod
    def view_parameters(cls, parameters: Float32Array, model_config: ModelConfig) -> Self:
        """Return views of the parameter matrix, without its padding and Adagrad accumulators."""
        dim, layout = model_config.dim, model_config.layout
        output_rows = parameters[layout.output_offset : layout.extra_offset]
        outputs = output_rows.reshape(-1, layout.output_count, parameters.shape[1])
        position_offset = layout.extra_offset + model_config.hidden_bias_row_count
        return cls(
            inputs=parameters[: layout.input_count, :dim],
            outputs=outputs[..., :dim],
            output_biases=outputs[..., dim : dim + model_config.uses_softmax],
            hidden_bias=parameters[layout.extra_offset : position_offset, :dim],
            positions=parameters[position_offset : count_model_rows(model_config), :dim],
        )

    def copy(self) -> "Weights":
        return Weights(*(array.copy() for array in vars(self).values()))

    @classmethod
    def pack_parameters_in_place(cls, parameters: Float32Array, model_config: ModelConfig) -> Self:
        """Return contiguous weights that reuse the memory of `parameters`, which is overwritten."""
        dim, layout = model_config.dim, model_config.layout
        views = cls.view_parameters(parameters, model_config)
        small_arrays = [
            views.output_biases.copy(),
            views.hidden_bias.copy(),
            views.positions.copy(),
        ]
        used, unused = np.split(parameters.reshape(-1), [layout.extra_offset * dim])
        packed = used.reshape(-1, dim)
        # NumPy makes a temporary copy of a source that overlaps its destination.
        for chunk in iterate_slices(len(packed), _CHUNK_SIZE):
            packed[chunk] = parameters[chunk, :dim]
        release_pages(unused.ctypes.data, unused.nbytes)
        outputs = packed[layout.output_offset :].reshape(-1, layout.output_count, dim)
        return cls(packed[: layout.input_count], outputs, *small_arrays)


def initialize_parameters(
    parameters: Float32Array, model_config: ModelConfig, options: Options
) -> None:
    """Set the model's rows of `parameters` to the initial values that `options.init` selects."""
    model_rows = parameters[: count_model_rows(model_config)]
    model_rows[:, : model_config.padded_dim] = 0
    model_rows[:, model_config.padded_dim :] = INITIAL_ADAGRAD_ACCUMULATOR
    weights = Weights.view_parameters(parameters, model_config)
    weights.positions[:] = 1
    generator = np.random.default_rng(options.seed)
    if options.init == "normal":
        for array in (weights.inputs, weights.outputs, weights.output_biases, weights.hidden_bias):
            array[:] = generator.standard_normal(array.shape, np.float32)
        return
    scale = np.float32(1 if options.init == "uniform" else 1 / options.dim)
    for chunk in iterate_slices(len(weights.inputs), _CHUNK_SIZE):
        inputs = weights.inputs[chunk]
        inputs[:] = (generator.random(inputs.shape, np.float32) * 2 - 1) * scale
    if options.init == "uniform":
        # The outputs follow a normal distribution that is truncated at 2, as in TensorFlow.
        values = generator.standard_normal(weights.outputs.shape, np.float32)
        while (is_outlier := np.abs(values) > 2).any():
            values[is_outlier] = generator.standard_normal(is_outlier.sum(), np.float32)
        np.multiply(values, options.dim**-0.5, out=weights.outputs)
