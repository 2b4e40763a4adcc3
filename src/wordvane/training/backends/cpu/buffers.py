"""Memory allocation for the CPU backend: the parameter matrix and each worker's buffers.

The kernels allocate nothing, so every buffer has the size of its worst case. In the parameter
matrix, the model rows are followed by one range of private rows per worker. Each range has the
scratch rows first, and then the replicas, which are the worker's copies of model rows.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from wordvane.kernels import state
from wordvane.kernels.compiler.simd import SIMD_WIDTH
from wordvane.kernels.sampling.block_planning import (
    MAX_GROUP_SIZE,
    MAX_GROUPS_PER_BLOCK,
    REPEAT_COUNTER_COUNT,
)
from wordvane.kernels.sampling.tile_planning import NOISE_REUSE_COUNT, NOISE_REUSE_DISTANCE
from wordvane.kernels.sgd.matrix_products import SCORE_CHUNK_SIZE
from wordvane.kernels.state import (
    AnyWorkerState,
    BlockPlan,
    CbowWorkerState,
    ModelConfig,
    NoiseSamples,
    RowMap,
    ScratchBuffers,
    TilePlan,
    WorkerState,
)
from wordvane.kernels.sync.merge import MERGE_LIST_SIZE
from wordvane.options.value_types import UNLIMITED
from wordvane.runtime.array_types import Float32Array, Int32Array
from wordvane.training.config import TrainingConfig
from wordvane.training.examples import SIMD_PADDING, allocate_examples, allocate_window_bounds
from wordvane.training.parameters import (
    allocate_aligned,
    allocate_worker_array,
    count_model_rows,
    require_memory,
    round_up_to_multiple,
)

# A worker lists the indices of about this many weight rows before it trains on them, so that the
# list stays in the CPU cache.
_READ_ROWS_PER_PLAN = 1 << 15
# Each worker thread trains on replicas, its thread-local copies of weight rows. All replicas are
# merged and freed when one worker has more than _TOTAL_REPLICA_ROWS / worker_count of them, a
# threshold that the two limits below adjust. With many workers, freeing them costs little, because
# one worker seldom needs the row of a rare word twice.
_TOTAL_REPLICA_ROWS = 1 << 19
_MIN_REPLICA_ROWS_PER_WORKER = 1 << 15
_MAX_REPLICA_BYTES_PER_WORKER = 128 << 20


@dataclass(frozen=True)
class BufferSizes:
    """The capacities of one worker's buffers."""

    examples_per_plan: int
    # The list of weight rows that a worker is about to read has at most this many entries.
    read_row_count: int
    # A worker needs at most this many rows for the hidden vectors that it processes together.
    hidden_row_count: int
    score_count: int
    # A worker uses at most this many model rows between two merges of the workers' updates.
    model_rows_per_step: int
    gradient_row_count: int = 0  # A batch updates at most this many rows.
    prefix_sum_row_count: int = 0
    replica_row_count: int = 0
    replica_release_threshold: int = UNLIMITED

    @staticmethod
    def from_config(config: TrainingConfig) -> "BufferSizes":
        """Return the worst-case buffer sizes of one worker in the training run `config`.

        With several workers, they include the replicas, a worker's private copies of weight rows,
        and the number of replicas above which all are merged and freed.
        """
        model_config, worker_count = config.model_config, config.schedule.worker_count
        if model_config.shared_negative_count:
            sizes = _compute_cbow_buffer_sizes(config)
        else:
            sizes = _compute_general_buffer_sizes(config)
        if worker_count == 1:
            return sizes
        release_threshold = min(
            max(_TOTAL_REPLICA_ROWS // worker_count, _MIN_REPLICA_ROWS_PER_WORKER),
            _MAX_REPLICA_BYTES_PER_WORKER // (4 * _compute_row_stride(model_config)),
        )
        # A worker's number of private row copies is compared with `release_threshold` only at each
        # merge, so it can exceed that by the rows used between two merges.
        replica_count = release_threshold + sizes.model_rows_per_step
        if replica_count >= count_model_rows(model_config):
            return replace(sizes, replica_row_count=count_model_rows(model_config))
        return replace(
            sizes, replica_row_count=replica_count, replica_release_threshold=release_threshold
        )

    def count_scratch_rows(self, model_config: ModelConfig) -> int:
        """Return how many rows a worker needs for temporary vectors, such as gradients and sums."""
        if model_config.shared_negative_count:
            # The specialized CBOW kernels need temporary rows for prefix sums of input vectors and
            # for hidden vectors (context means), and 1 constant row of zeros.
            row_count = self.prefix_sum_row_count + self.hidden_row_count + 1
        else:  # Each hidden vector and each row of position weights has a row for its gradient.
            row_count = 2 * self.hidden_row_count + model_config.position_row_count
        # Add the rows for a batch's gradient sums, and 1 row that absorbs updates of frozen
        # weights.
        return row_count + self.gradient_row_count + 1

    def count_worker_rows(self, model_config: ModelConfig) -> int:
        """Return how many rows a worker owns: its scratch rows plus its copies of weight rows."""
        return self.count_scratch_rows(model_config) + self.replica_row_count


def _compute_row_stride(model_config: ModelConfig) -> int:
    """Return the number of floats in a row. Adagrad stores an accumulator for each weight."""
    return model_config.padded_dim * (2 if model_config.uses_adagrad else 1)


def _compute_general_buffer_sizes(config: TrainingConfig) -> BufferSizes:
    """Return one worker's worst-case buffer sizes for the general training kernels.

    These kernels train every model that the specialized CBOW kernels in `cbow_blocks` do not
    support, such as skip-gram. They list the weight row indices of `examples_per_plan` examples at
    a time, and then train on those examples.
    """
    model_config, bounds = config.model_config, config.example_generator.compute_bounds()
    outputs = config.objective.compute_output_bounds(model_config, config.sampling_tables)
    rows_per_example = bounds.inputs_per_example + outputs.rows_per_example
    extra_row_count = model_config.hidden_bias_row_count + model_config.position_row_count
    shared_row_count = outputs.shared_row_count + extra_row_count
    examples_per_plan = min(
        max(4 * NOISE_REUSE_DISTANCE, _READ_ROWS_PER_PLAN // rows_per_example),
        bounds.example_count,
        outputs.max_examples_per_plan,
    )
    if model_config.combines_inputs:
        hidden_row_count = model_config.group_size * model_config.examples_per_tile
    else:
        hidden_row_count = model_config.group_size * bounds.inputs_per_example
    score_stride = round_up_to_multiple(outputs.rows_per_tile + SCORE_CHUNK_SIZE, SIMD_WIDTH)
    gradient_row_count = 0
    if model_config.batch_size:
        batch_row_count = model_config.batch_size * rows_per_example + shared_row_count
        gradient_row_count = min(count_model_rows(model_config), batch_row_count)
    rows_per_shard = (
        bounds.distinct_input_count
        + bounds.example_count * outputs.new_rows_per_example
        # Examples reuse the negative samples of earlier ones. The first NOISE_REUSE_DISTANCE
        # examples of a corpus slice cannot, so all their output rows are counted.
        + NOISE_REUSE_DISTANCE * outputs.rows_per_example
    )
    rows_per_step = config.schedule.shards_per_worker * rows_per_shard
    return BufferSizes(
        examples_per_plan=examples_per_plan,
        read_row_count=examples_per_plan * rows_per_example + shared_row_count,
        hidden_row_count=hidden_row_count,
        score_count=hidden_row_count * score_stride,
        model_rows_per_step=rows_per_step + shared_row_count + gradient_row_count,
        gradient_row_count=gradient_row_count,
    )


def _compute_cbow_buffer_sizes(config: TrainingConfig) -> BufferSizes:
    """Return one worker's worst-case buffer sizes for the specialized CBOW kernels.

    These kernels (`cbow_blocks`) train CBOW with negative sampling and without `word_order`,
    `hidden_bias`, `num_skips` or `batch_size`. They process one shard (a slice of the corpus) at a
    time, in groups of context windows that share their negative samples.
    """
    shard_length, window = config.window_config.shard_length, config.window_config.window
    noise_count = config.model_config.shared_negative_count
    # In the worst case, on repetitive text, no windows share negative samples, so each window needs
    # an input row, a target row and `noise_count` rows of samples.
    rows_per_shard = shard_length * (2 + noise_count) + 2 * window
    # Prefetching reads ahead in the list of rows, by one set of negative samples and the targets of
    # the windows that share them.
    prefetch_margin = noise_count + MAX_GROUP_SIZE
    return BufferSizes(
        examples_per_plan=shard_length,
        read_row_count=rows_per_shard + prefetch_margin + SIMD_PADDING,
        hidden_row_count=(MAX_GROUPS_PER_BLOCK + 1) * MAX_GROUP_SIZE,
        score_count=MAX_GROUP_SIZE * (noise_count + 2 * SCORE_CHUNK_SIZE),
        model_rows_per_step=config.schedule.shards_per_worker * rows_per_shard,
        prefix_sum_row_count=1 << (2 * window + 1).bit_length(),
    )


def allocate_parameters(
    model_config: ModelConfig, sizes: BufferSizes, worker_count: int
) -> Float32Array:
    """Allocate the parameter matrix. Only the workers' scratch rows are initialized, to zero."""
    model_row_count = count_model_rows(model_config)
    rows_per_worker = sizes.count_worker_rows(model_config)
    shape = model_row_count + worker_count * rows_per_worker, _compute_row_stride(model_config)
    require_memory(*shape, model_config)
    parameters = allocate_aligned(shape)
    private_rows = parameters[model_row_count:].reshape(worker_count, rows_per_worker, -1)
    private_rows[:, : sizes.count_scratch_rows(model_config)] = 0
    return parameters


def allocate_worker_states(config: TrainingConfig, sizes: BufferSizes) -> AnyWorkerState:
    """Allocate the index and score buffers of all workers, as arrays with one row per worker.

    Each worker is also assigned its range of private rows in the matrix from `allocate_parameters`,
    for temporary vectors and for its copies of weight rows.
    """
    model_config, worker_count = config.model_config, config.schedule.worker_count
    model_row_count = count_model_rows(model_config)
    rows_per_worker = sizes.count_worker_rows(model_config)
    next_rows = model_row_count + rows_per_worker * np.arange(worker_count)
    allocate_array = partial(allocate_worker_array, worker_count)

    def reserve_rows(count: int) -> Int32Array:
        """Allocate `count` thread-local matrix rows per worker, and return their indices."""
        rows = next_rows[:, None] + np.arange(count)
        next_rows[:] += count
        return rows.astype(np.int32)

    def allocate_row_map(capacity: int) -> RowMap:
        """Allocate `capacity` thread-local matrix rows per worker, and return an empty `RowMap`.

        The `RowMap` records which shared weight row each of those rows is assigned to.
        """
        counters = allocate_array(4, np.int64)
        counters[:, state.FIRST_ROW] = counters[:, state.NEXT_FREE_ROW] = next_rows
        next_rows[:] += capacity
        counters[:, state.END_ROW] = next_rows
        mapping = allocate_array(model_row_count if capacity else 0)
        return RowMap(mapping, allocate_array(capacity), allocate_array(capacity), counters)

    read_rows = write_rows = allocate_array(sizes.read_row_count)
    if model_config.batch_size or len(config.sampling_tables.frozen_row_mask):
        write_rows = allocate_array(sizes.read_row_count)
    scores = allocate_array(sizes.score_count + SIMD_PADDING, np.float32)
    labels = allocate_array(sizes.score_count + SIMD_PADDING, np.float32)
    window_bounds = allocate_window_bounds(config.window_config, worker_count)
    discard_row = reserve_rows(1)
    batch_counters = allocate_array(3, np.int64)
    batch_counters[:, state.MAX_BATCH_COUNT] = UNLIMITED
    max_merge_list_size = MERGE_LIST_SIZE + worker_count + 1
    row_index_buffer = allocate_array(max(max_merge_list_size, sizes.gradient_row_count))

    if model_config.shared_negative_count:
        blocks = BlockPlan(
            block_ends=allocate_array(sizes.examples_per_plan, np.int64),
            read_rows=read_rows,
            write_rows=write_rows,
            repeat_counts=allocate_array(REPEAT_COUNTER_COUNT, np.uint8),
            prefix_sum_rows=reserve_rows(sizes.prefix_sum_row_count),
            hidden_rows=reserve_rows(sizes.hidden_row_count),
            zero_row=reserve_rows(1),
            noise_scores=scores,
            labels=labels,
            target_scores=allocate_array(MAX_GROUP_SIZE, np.float32),
        )
        replica_map = allocate_row_map(sizes.replica_row_count)
        return CbowWorkerState(
            window_bounds, blocks, replica_map, batch_counters, row_index_buffer, discard_row
        )

    example_count = config.example_generator.compute_bounds().example_count
    tiles = TilePlan(
        example_starts=allocate_array(sizes.examples_per_plan + 1),
        output_starts=allocate_array(sizes.examples_per_plan),
        output_counts=allocate_array(sizes.examples_per_plan),
        read_rows=read_rows,
        write_rows=write_rows,
        labels_or_logit_offsets=allocate_array(sizes.read_row_count + SIMD_PADDING, np.float32),
        hidden_counts=allocate_array(sizes.examples_per_plan),
        shared_hidden_counts=allocate_array(example_count),
        target_columns=allocate_array(example_count),
        target_logit_offsets=allocate_array(example_count, np.float32),
        accidental_hit_columns=allocate_array(example_count),
    )
    # `shared_hidden_counts` has the number of examples that use the same hidden vector. Only the
    # softmax objectives write it. The other objectives only read it, and need the value 1.
    tiles.shared_hidden_counts[:] = 1
    sequence_count = model_config.negative_count // NOISE_REUSE_COUNT + 1
    sequence_length = sizes.examples_per_plan + NOISE_REUSE_DISTANCE * NOISE_REUSE_COUNT
    candidate_count = model_config.layout.output_count if model_config.uses_softmax else 0
    return WorkerState(
        window_bounds=window_bounds,
        examples=allocate_examples(config, worker_count),
        tiles=tiles,
        noise=NoiseSamples(
            word_ids=allocate_array(sequence_count * sequence_length),
            logit_offsets=allocate_array(model_config.negative_count, np.float32),
            column_by_word=allocate_array(candidate_count),
            trial_count=allocate_array(1, np.int64),
        ),
        scratch=ScratchBuffers(
            hidden_rows=reserve_rows(sizes.hidden_row_count),
            hidden_gradient_rows=reserve_rows(sizes.hidden_row_count),
            position_gradient_rows=reserve_rows(model_config.position_row_count),
            scores=scores,
            labels=labels,
            scale_factor=allocate_array(1, np.float32),
        ),
        gradient_map=allocate_row_map(sizes.gradient_row_count),
        # The copies of weight rows are reserved last, because `allocate_parameters` zeroes only the
        # scratch rows at the start of each worker's range.
        replica_map=allocate_row_map(sizes.replica_row_count),
        batch_counters=batch_counters,
        row_index_buffer=row_index_buffer,
        discard_row=discard_row,
    )
