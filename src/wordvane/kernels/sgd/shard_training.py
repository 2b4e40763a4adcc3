"""Training of one worker on one shard, a slice of the corpus.

The steps are: generate the examples, list the weight rows that they use, map those rows to the
worker's private copies, and run the gradient step. CBOW with negative sampling uses the prefix-sum
kernels of `cbow_blocks`, unless `word_order`, `hidden_bias`, `num_skips` or `batch_size` is set.
Everything else uses the general kernels of `step`. The type of the worker's state selects which is
compiled.
"""

from wordvane.kernels import learning_rate as rate_schedule
from wordvane.kernels.compiler.jit import compile_inline, dispatch_on_last_argument
from wordvane.kernels.compiler.simd import slice_unchecked
from wordvane.kernels.sampling.block_planning import plan_blocks
from wordvane.kernels.sampling.generators import run_example_generator
from wordvane.kernels.sampling.random_numbers import NOISE_STREAM, generate_random_bits
from wordvane.kernels.sampling.tile_planning import plan_tiles
from wordvane.kernels.sampling.windows import compute_window_bounds
from wordvane.kernels.sgd.cbow_blocks import train_blocks
from wordvane.kernels.sgd.optimizers import apply_batch_gradients
from wordvane.kernels.sgd.step import train_tiles
from wordvane.kernels.state import (
    BATCH_EXAMPLE_COUNT,
    COMPLETED_BATCH_COUNT,
    MAX_BATCH_COUNT,
    PENDING_ROW_COUNT,
    AnyWorkerState,
    CbowWorkerState,
    ExampleGenerator,
    ModelConfig,
    SamplingTables,
    ScheduleConfig,
    WindowConfig,
    WorkerState,
)
from wordvane.kernels.sync import barrier
from wordvane.kernels.sync.replicas import allocate_replicas, flush_pending_rows
from wordvane.runtime.array_types import Float32Array, Int32Array, Int64Array, UInt8Array

# This placeholder in `write_rows` means that the update goes to the row that was read. It is
# replaced once the worker's private copy of that row is known.
_SAME_AS_READ_ROW = -1

_compute_progress_fraction = compile_inline(rate_schedule.compute_progress_fraction)
_interpolate_learning_rate = compile_inline(rate_schedule.interpolate_learning_rate)


@compile_inline
def compute_learning_rate(
    schedule: ScheduleConfig, completed_epochs: float, batch_counters: Int64Array
) -> float:
    """Return a worker's learning rate after `completed_epochs` and its completed batches."""
    batch_count, max_batches = (
        batch_counters[COMPLETED_BATCH_COUNT],
        batch_counters[MAX_BATCH_COUNT],
    )
    fraction = _compute_progress_fraction(
        completed_epochs, schedule.epoch_count, batch_count, max_batches
    )
    return _interpolate_learning_rate(
        schedule.initial_learning_rate, schedule.final_learning_rate, fraction
    )


@compile_inline
def _derive_negative_sampling_seed(seed: int, epoch: int, shard: int) -> int:
    """Return the seed for the negative samples of one corpus slice (`shard`) in one epoch."""
    epoch_seed = generate_random_bits(seed, epoch)
    return generate_random_bits(generate_random_bits(epoch_seed, NOISE_STREAM), shard)


@compile_inline
def _map_to_worker_rows(
    read_rows: Int32Array, write_rows: Int32Array, frozen_row_mask: UInt8Array,
    schedule: ScheduleConfig, model_config: ModelConfig, worker: AnyWorkerState,
) -> None:  # fmt: skip
    """Redirect `read_rows` to the worker's private copies of those rows, and fill `write_rows`.

    write_rows[i] is the row that receives the update for read_rows[i]. Updates of frozen rows go to
    `worker.discard_row`, a scratch row that is no part of the model. With batches, `write_rows`
    already holds the rows of the gradient sums. With neither frozen rows nor batches, it is the
    same array as `read_rows`.
    """
    if len(frozen_row_mask):
        for index in range(len(read_rows)):
            if frozen_row_mask[read_rows[index]]:
                write_rows[index] = worker.discard_row[0]
            elif not model_config.batch_size:
                write_rows[index] = _SAME_AS_READ_ROW
    if schedule.uses_replicas:
        allocate_replicas(read_rows, read_rows, worker.replica_map)
    if len(frozen_row_mask):
        for index in range(len(read_rows)):
            if write_rows[index] == _SAME_AS_READ_ROW:
                write_rows[index] = read_rows[index]


def _train_shard_in_blocks(
    parameters: Float32Array, token_ids: Int32Array, shard: int, epoch: int,
    completed_epochs: float, learning_rate: float, barrier_state: Int64Array,
    schedule: ScheduleConfig, window_config: WindowConfig, model_config: ModelConfig,
    tables: SamplingTables, worker: CbowWorkerState,
) -> tuple[float, int, float]:  # fmt: skip
    """Train CBOW with negative sampling on corpus slice number `shard`.

    Consecutive context windows are processed in blocks. Returns the summed loss, the number of
    windows and the learning rate that was used.
    """
    bounds, blocks = worker.window_bounds, worker.blocks
    learning_rate = compute_learning_rate(schedule, completed_epochs, worker.batch_counters)
    window_count = compute_window_bounds(
        token_ids, shard, epoch, tables.keep_thresholds, window_config, bounds
    )
    if window_count == 0:
        return 0.0, 0, learning_rate
    seed = _derive_negative_sampling_seed(window_config.seed, epoch, shard)
    row_count = plan_blocks(window_count, seed, learning_rate, model_config, tables, bounds, blocks)
    read_rows = slice_unchecked(blocks.read_rows, 0, row_count)
    _map_to_worker_rows(
        read_rows, blocks.write_rows, tables.frozen_row_mask, schedule, model_config, worker
    )
    loss = train_blocks(parameters, window_count, learning_rate, model_config, worker)
    return loss, window_count, learning_rate


def _train_shard_in_tiles(
    parameters: Float32Array, token_ids: Int32Array, shard: int, epoch: int,
    completed_epochs: float, learning_rate: float, barrier_state: Int64Array,
    schedule: ScheduleConfig, generator: ExampleGenerator, model_config: ModelConfig,
    tables: SamplingTables, worker: WorkerState,
) -> tuple[float, int, float]:  # fmt: skip
    """Generate the examples of corpus slice number `shard`, and train on them.

    Up to `schedule.examples_per_plan` examples at a time are divided into tiles, ranges that are
    scored against the same output rows as one matrix product. Returns the summed loss, the number
    of predictions in that sum, and the current learning rate.
    """
    examples, tiles, counters = worker.examples, worker.tiles, worker.batch_counters
    batch_size = model_config.batch_size
    example_count = run_example_generator(
        token_ids, shard, epoch, tables.keep_thresholds, worker.window_bounds, examples, generator
    )
    shard_seed = _derive_negative_sampling_seed(generator.seed, epoch, shard)
    loss = 0.0
    prediction_count = start = 0
    while start < example_count and counters[COMPLETED_BATCH_COUNT] < counters[MAX_BATCH_COUNT]:
        if barrier.load_atomic(barrier_state, barrier.ABORT_FLAG_INDEX):
            break
        starts_batch = counters[BATCH_EXAMPLE_COUNT] == 0
        if starts_batch:
            learning_rate = compute_learning_rate(schedule, completed_epochs, counters)
        stop = min(example_count, start + schedule.examples_per_plan)
        if batch_size:
            stop = min(stop, start + batch_size - counters[BATCH_EXAMPLE_COUNT])

        seed = generate_random_bits(shard_seed, start)
        tile_count, row_count = plan_tiles(
            start, stop, seed, starts_batch, model_config, tables, examples, worker.noise, tiles
        )
        read_rows = slice_unchecked(tiles.read_rows, 0, row_count)
        if batch_size and model_config.is_training:
            allocate_replicas(read_rows, tiles.write_rows, worker.gradient_map)
        _map_to_worker_rows(
            read_rows, tiles.write_rows, tables.frozen_row_mask, schedule, model_config, worker
        )
        # A batch sums unscaled gradients, and `flush_batch` applies the learning rate.
        step_size = 1.0 if batch_size else learning_rate
        loss += train_tiles(parameters, tile_count, step_size, model_config, worker)

        input_count = examples.input_starts[stop] - examples.input_starts[start]
        prediction_count += stop - start if model_config.combines_inputs else input_count
        if batch_size:
            counters[BATCH_EXAMPLE_COUNT] += stop - start
            if counters[BATCH_EXAMPLE_COUNT] == batch_size:
                flush_batch(parameters, learning_rate, schedule, model_config, worker)
        start = stop
    return loss, prediction_count, learning_rate


def _apply_pending_batch(
    parameters: Float32Array, learning_rate: float, schedule: ScheduleConfig,
    model_config: ModelConfig, worker: WorkerState,
) -> None:  # fmt: skip
    """Apply the summed gradients of the current batch, and start the next batch."""
    gradient_map, counters = worker.gradient_map, worker.batch_counters
    if model_config.is_training:
        row_count = gradient_map.counters[PENDING_ROW_COUNT]
        model_rows = updated_rows = slice_unchecked(gradient_map.pending_rows, 0, row_count)
        # The worker's private copies of the rows may be stale after a merge during the batch, so
        # refresh them.
        if schedule.uses_replicas:
            updated_rows = slice_unchecked(worker.row_index_buffer, 0, row_count)
            allocate_replicas(model_rows, updated_rows, worker.replica_map)
            flush_pending_rows(parameters, worker.replica_map, 0)
        example_count = counters[BATCH_EXAMPLE_COUNT]
        apply_batch_gradients(
            parameters, updated_rows, gradient_map, example_count, learning_rate, model_config
        )
    counters[BATCH_EXAMPLE_COUNT] = 0
    counters[COMPLETED_BATCH_COUNT] += 1


def _skip_batch_flush(
    parameters: Float32Array, learning_rate: float, schedule: ScheduleConfig,
    model_config: ModelConfig, worker: CbowWorkerState,
) -> None:  # fmt: skip
    """Do nothing, because the specialized CBOW kernels never accumulate mini-batch gradients.

    This is their implementation of `flush_batch`, which applies the accumulated gradients.
    """


# `train_shard` trains on one slice of the corpus. It returns the summed loss, the number of
# predictions in that sum, and the current learning rate. The caller passes the rate to the next
# call, because a batch that spans several slices keeps the rate that it started with.
train_shard = dispatch_on_last_argument(
    {CbowWorkerState: _train_shard_in_blocks, WorkerState: _train_shard_in_tiles}
)
flush_batch = dispatch_on_last_argument(
    {CbowWorkerState: _skip_batch_flush, WorkerState: _apply_pending_batch}
)
