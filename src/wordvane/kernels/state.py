"""The configuration and buffer types that the training kernels take as arguments.

All weights are rows of one float32 matrix, `parameters`. It starts with the model rows (see
`ParameterLayout`). They are followed by each worker's private rows, which hold scratch vectors,
gradient sums and replicas (private copies) of model rows. A worker is a fixed part of the training
work, and any thread can run it.

Inner loops cast their indices to np.uint32 or np.uint64. That removes the test for negative
indices which Numba generates for signed integers.
"""

from typing import NamedTuple, Protocol

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.np.arrayobj import populate_array

from wordvane.kernels.compiler.intrinsics import I64, IrArray, IrValue, define_intrinsic
from wordvane.runtime.array_types import (
    Float32Array,
    Int32Array,
    Int64Array,
    UInt8Array,
    UInt32Array,
)

END_OF_DOCUMENT = -1  # This id follows each document in an encoded corpus.
MASKED_LOGIT = -1e30  # A softmax gives this logit a probability of zero.


def get_offset_index(offset: int, window: int) -> int:
    """Map the offsets -window, ..., -1, 1, ..., window to the indices 0, ..., 2 * window - 1."""
    return offset + window - (offset > 0)


class ScheduleConfig(NamedTuple):
    """The learning rates of a training run, and its division into shards and sync steps.

    A shard is a slice of the corpus. A sync step is the training between two merges of the workers'
    replicas, their private copies of weight rows.
    """

    shard_count: int
    sync_steps_per_epoch: int
    # The workers' copies of all weight rows are merged after this many steps, and after each epoch.
    full_sync_interval: int
    epoch_count: float  # This is infinite if only the number of batches limits the run.
    initial_learning_rate: float
    final_learning_rate: float
    # Training first lists the indices of the weight rows that a range of examples will use (a
    # `TilePlan`), and then trains on that range. This is the maximum number of examples in a range.
    examples_per_plan: int
    # If true, each worker trains private copies of the rows. A single worker updates the model
    # directly.
    uses_replicas: bool
    # If a worker holds more private copies of rows than this, all workers merge and free theirs.
    replica_release_threshold: int


class ExampleBounds(NamedTuple):
    """Upper bounds on the number of training examples and inputs generated from one corpus slice.

    They determine the buffer sizes. `has_weights` and `has_offsets` specify whether the optional
    arrays `Examples.input_weights` and `Examples.input_offsets` are needed.
    """

    example_count: int
    input_count: int
    distinct_input_count: int
    inputs_per_example: int
    has_weights: bool = False
    has_offsets: bool = False


class ExampleGenerator(Protocol):
    """The protocol of a NamedTuple that configures a kernel which generates training examples.

    `sampling.generators` maps each such class to its kernel.
    """

    @property
    def seed(self) -> int:
        """The random seed for example generation, corpus shuffling and negative sampling."""

    def compute_bounds(self) -> ExampleBounds:
        """Return upper bounds on the examples of one corpus slice, for sizing the buffers."""


class WindowConfig(NamedTuple):
    """The settings of the kernel that generates training examples from context windows."""

    seed: int
    vocabulary_size: int  # Ids from this value up are out of vocabulary, and are skipped.
    # The corpus is cut into shards of this many consecutive token ids, which are the unit of
    # shuffling.
    shard_length: int
    window: int  # A context window has at most this many words on each side of its center.
    uses_fixed_window: bool  # If false, each window's radius is drawn uniformly from 1 to `window`.
    # If true, a word within `window` of the edge of its document is not the center of a window.
    requires_full_windows: bool
    num_skips: int  # This many context words are sampled from a window. 0 keeps all of them.
    uses_distinct_context: bool  # If true, a word that repeats within a window is used only once.
    # If true, the center word is the input, and a context word is the target.
    predicts_context: bool
    max_input_count: int  # A window with more context words is split into several examples.

    def compute_bounds(self) -> ExampleBounds:
        """Return upper bounds on the examples of `shard_length` tokens, for sizing the buffers."""
        context_size = 2 * self.window
        examples_per_window = -(-context_size // self.max_input_count)
        return ExampleBounds(
            example_count=self.shard_length * examples_per_window,
            input_count=self.shard_length * context_size,
            distinct_input_count=self.shard_length + context_size,
            inputs_per_example=self.max_input_count,
            has_offsets=True,
        )


class ParameterLayout(NamedTuple):
    """The row ranges of the weight matrices, which are stacked in one `parameters` matrix.

    The input embeddings start at row 0. In a model that has one input row and one output row per
    vocabulary entry, `vocabulary_size`, `input_count` and `output_count` are equal.
    """

    vocabulary_size: int
    input_count: int
    output_count: int  # Each output matrix has this many rows.
    output_offset: int  # The first output matrix starts at this row.
    extra_offset: int  # The hidden bias and then the position weights start at this row.


class ModelConfig(NamedTuple):
    """The shape of the model, its loss and its optimizer."""

    objective_id: int  # This selects the loss function. `sampling.tile_planning` defines the ids.
    # If false, the loss is logistic. If true, it is softmax cross-entropy, and each row of the
    # output matrix stores its bias in column `dim`, after its weights.
    uses_softmax: bool
    negative_count: int
    # In the specialized kernels for CBOW with negative sampling (`sgd.cbow_blocks`), a group of
    # context windows shares this many negative samples. 0 selects the general kernels (`sgd.step`).
    shared_negative_count: int
    layout: ParameterLayout
    dim: int
    # A row has this many weights, a multiple of SIMD_WIDTH. Adagrad's accumulators follow them.
    padded_dim: int
    window: int
    # If true, the input embeddings of an example are averaged or summed into one hidden vector, as
    # in CBOW. If false, each input embedding predicts the target separately, as in skip-gram.
    combines_inputs: bool
    # If true, there is a separate output matrix for each position of the target word relative to
    # the input word (structured skip-gram).
    has_per_offset_outputs: bool
    hidden_bias_row_count: int  # This is 1 if the hidden layer has a bias vector, and otherwise 0.
    position_row_count: int  # This is 0, or one row of elementwise weights for each input offset.
    # This many examples are scored together as one matrix product. It is 1 unless the loss is a
    # softmax.
    examples_per_tile: int
    # The gradients of this many CBOW windows, or tiles (examples that share their output rows), are
    # computed before any of them is applied.
    group_size: int
    batch_size: int  # With 0, gradients are applied immediately and are not averaged.
    uses_adagrad: bool
    is_training: bool  # If false, the kernels only compute the loss.


class SamplingTables(NamedTuple):
    """The read-only lookup tables of a training run. See `training.sampling_tables`."""

    # Subsampling keeps a word if a random 31-bit integer is below its threshold. The last entry
    # also applies to all later words.
    keep_thresholds: UInt32Array
    # This is the alias-method table for drawing negative samples. Each row describes a range of
    # equally probable word ids: (acceptance threshold, alias row, first word id, number of ids).
    alias_table: UInt32Array
    # The Huffman path of target i is huffman_paths[starts[i] : starts[i + 1]]. It goes from the
    # leaf to the root, and each entry is 2 * node + branch.
    huffman_path_starts: Int64Array
    huffman_paths: Int32Array
    # Model rows with a 1 must not change. The array is empty if no row is frozen.
    frozen_row_mask: UInt8Array


class WindowBounds(NamedTuple):
    """The context windows of one shard (a slice of the corpus), as positions in `tokens`.

    Window i is tokens[left_bounds[i] : right_bounds[i]], without the position centers[i].
    """

    # These are the token ids of a corpus slice that remain after subsampling of frequent words. Up
    # to `window` tokens from the adjacent slices precede and follow them, as context.
    tokens: Int32Array
    document_ends: Int32Array
    centers: Int32Array
    left_bounds: Int32Array
    right_bounds: Int32Array


class Examples(NamedTuple):
    """The training examples of one corpus slice, with inputs in compressed sparse row form.

    Example i predicts target_ids[i] from input_rows[input_starts[i] : input_starts[i + 1]], which
    must not be empty. The last three arrays are optional, and have length 0 if they are unused.
    """

    input_starts: Int32Array
    input_rows: Int32Array
    target_ids: Int32Array  # Each target id is less than `ParameterLayout.output_count`.
    # If the model combines inputs, the hidden vector is the sum of the inputs times these weights.
    # Without weights it is their mean.
    input_weights: Float32Array
    # The offset of each input is its position in the text minus the position of the target. Models
    # that use word order require it.
    input_offsets: Int32Array
    # Entry i is 1 if example i has the same inputs as example i - 1, so that their hidden vector is
    # computed and scored only once. This array is used only by softmax models that have no
    # per-position weights for context words.
    repeats_inputs: UInt8Array


class TilePlan(NamedTuple):
    """The indices of the weight rows that a range of examples reads and writes, divided into tiles.

    A tile is a range of consecutive examples that are scored against the same output rows.
    """

    # Tile t, a range of examples that share output rows, is example_starts[t] up to
    # example_starts[t + 1].
    example_starts: Int32Array
    # The output rows that the examples of tile t share start at read_rows[output_starts[t]].
    output_starts: Int32Array
    output_counts: Int32Array
    # These are the indices of the parameter rows that the examples read, in this order: the hidden
    # layer's bias, the weights of the context positions, the input embeddings, and the output
    # embeddings.
    read_rows: Int32Array
    write_rows: Int32Array  # The update for read_rows[i] is added to row write_rows[i].
    # Entry i belongs to the output embedding read_rows[i]. With a softmax loss, it is a constant
    # that is added to that output's logit, such as the sampling correction. With the logistic loss,
    # it is the label: 1 (positive), -1 (negative) or 0 (ignored).
    labels_or_logit_offsets: Float32Array
    # Entry t is the number of hidden vectors in tile t, a range of examples that are scored against
    # the same output rows. This field and the following ones are used only with a softmax loss.
    hidden_counts: Int32Array
    # Consecutive examples with identical inputs share one hidden vector. At the index of the first
    # example of each such run, this array holds the number of examples in the run.
    shared_hidden_counts: Int32Array
    # For each example, this is its target's index among the output rows that it is scored against.
    target_columns: Int32Array
    target_logit_offsets: Float32Array
    # For each example, this is the index of a sampled output that equals its target, or -1.
    accidental_hit_columns: Int32Array


class NoiseSamples(NamedTuple):
    """The current negative samples. Only sampled softmax uses the fields after `word_ids`."""

    word_ids: Int32Array
    logit_offsets: Float32Array  # Each is minus the log of the sample's expected count.
    column_by_word: Int32Array  # This is 1 + the word's index in `word_ids`, or 0 if it is absent.
    trial_count: Int64Array  # Its one element counts the draws that gave the distinct samples.


class ScratchBuffers(NamedTuple):
    """The temporary memory of one forward and backward pass. `_rows` fields hold row indices."""

    hidden_rows: Int32Array
    hidden_gradient_rows: Int32Array
    position_gradient_rows: Int32Array
    # These are the dot products of hidden vectors and output embeddings. The loss function
    # overwrites each score with -learning_rate * d(loss)/d(score).
    scores: Float32Array
    labels: Float32Array  # A softmax has no labels, and keeps two temporary score rows here.
    scale_factor: Float32Array  # Its one element passes a scalar weight to a matrix product.


class BlockPlan(NamedTuple):
    """The row indices and scratch memory for CBOW with negative sampling on one corpus slice.

    The slice is divided into blocks: runs of consecutive windows that are computed from the same
    prefix sums of the input vectors. See `sgd.cbow_blocks`.
    """

    # For each block (a run of CBOW windows that are trained together), this is its exclusive end.
    block_ends: Int64Array
    # This lists the input row of each token. Then, for each group of windows that share negative
    # samples, it lists the rows of those samples and of the windows' targets.
    read_rows: Int32Array
    write_rows: Int32Array  # The update for read_rows[i] is added to row write_rows[i].
    # This hash table counts repeated words and bigrams in a run of consecutive windows.
    repeat_counts: UInt8Array
    # These consecutive rows are a ring buffer of prefix sums of input vectors. Its size is a power
    # of two.
    prefix_sum_rows: Int32Array
    hidden_rows: Int32Array  # These consecutive rows hold hidden vectors and their gradients.
    zero_row: Int32Array  # Its one element is the index of a row of zeros.
    noise_scores: Float32Array
    labels: Float32Array
    target_scores: Float32Array


class RowMap(NamedTuple):
    """A map from the index of a shared weight row to the index of a row that one worker owns.

    Depending on the map, the worker's row holds either a copy of the shared row, or the sum of its
    gradients over the current mini-batch.
    """

    # For each model row, this is the index of the worker's private row, the negative of that index
    # if the private row is stale, or 0 if there is none.
    worker_row_by_model_row: Int32Array
    # This queue holds the indices of shared weight rows. In a map of private copies, they are the
    # rows that still have to be copied to the worker. In a map of gradient sums, they are the rows
    # to update at the end of the mini-batch.
    pending_rows: Int32Array
    # `pending_rows` is a queue of weight rows to copy to a worker's private memory. Entry i here is
    # the index at which pending_rows[i] first occurs in the list of rows that training will read.
    # The copy is deferred until training approaches that index.
    first_use_indices: Int32Array
    counters: Int64Array


# These index RowMap.counters. The private rows from FIRST_ROW to NEXT_FREE_ROW are in use, and
# those from there to END_ROW are free.
FIRST_ROW, NEXT_FREE_ROW, END_ROW, PENDING_ROW_COUNT = range(4)
# These are indices into WorkerState.batch_counters, which holds the number of examples in the
# current mini-batch, the number of completed mini-batches, and the limit on that number.
BATCH_EXAMPLE_COUNT, COMPLETED_BATCH_COUNT, MAX_BATCH_COUNT = range(3)


class WorkerState(NamedTuple):
    """The buffers of a worker that runs the general training kernels of `sgd.step`.

    Python holds all workers in one instance, whose arrays have the worker as their first axis.
    `get_worker_state` selects one worker from it.
    """

    window_bounds: WindowBounds
    examples: Examples
    tiles: TilePlan
    noise: NoiseSamples
    scratch: ScratchBuffers
    replica_map: RowMap
    gradient_map: RowMap
    batch_counters: Int64Array
    # This is scratch memory for the lists of row indices that merges and batch updates build.
    row_index_buffer: Int32Array
    # Its one element is the index of a scratch row. Updates of frozen rows are written there, so
    # that they have no effect.
    discard_row: Int32Array


class CbowWorkerState(NamedTuple):
    """The buffers of a worker that runs the specialized CBOW kernels of `sgd.cbow_blocks`.

    Passing this type selects those kernels at compile time. They support negative sampling without
    the options `word_order`, `hidden_bias`, `num_skips` and `batch_size`.
    """

    window_bounds: WindowBounds
    blocks: BlockPlan
    replica_map: RowMap
    batch_counters: Int64Array
    row_index_buffer: Int32Array
    discard_row: Int32Array


type AnyWorkerState = WorkerState | CbowWorkerState


def _infer_worker_state_type(numba_type: types.Type, *_: types.Type) -> types.Type:
    """Return `numba_type`, a 2-D array type or a nested tuple of them, with each array made 1-D.

    This is the type of one worker's state, since each 2-D array has one row per worker.
    """
    if isinstance(numba_type, types.Array):
        return numba_type.copy(ndim=1)
    field_types = [_infer_worker_state_type(field_type) for field_type in numba_type]
    return types.BaseTuple.from_types(field_types, numba_type.instance_class)


def _emit_worker_slice(
    context: BaseContext, builder: ir.IRBuilder, numba_type: types.Type, value: IrValue,
    index: IrValue,
) -> IrValue:  # fmt: skip
    """Emit the code that selects row `index` of a matrix, or of each matrix in a nested tuple."""
    result_type = _infer_worker_state_type(numba_type)
    if not isinstance(numba_type, types.Array):
        fields = zip(numba_type, cgutils.unpack_tuple(builder, value), strict=True)
        slices = [_emit_worker_slice(context, builder, *field, index) for field in fields]
        return context.make_tuple(builder, result_type, slices)
    matrix = IrArray(context, builder, numba_type, value)
    item_size = matrix.struct.itemsize
    data = matrix.get_pointer(index, I64(0), element_count=matrix.shape[1])
    row = context.make_array(result_type)(context, builder)
    return populate_array(row, data, matrix.shape[1:], [item_size], item_size, None)._getvalue()


@define_intrinsic(_infer_worker_state_type)
def get_worker_state(builder: ir.IRBuilder, workers: IrValue, index: IrValue) -> IrValue:
    """Return the state of worker `index`, as views of the arrays in `workers`."""
    context, _, numba_type, value = workers
    return _emit_worker_slice(context, builder, numba_type, value, index)
