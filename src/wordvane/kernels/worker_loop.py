"""The CPU training loop, which every thread runs.

Training proceeds in sync steps. In one step, each worker trains a few shards (slices of the corpus)
on its replicas (private copies of the model rows). The threads then meet at a barrier, merge the
replicas into the model rows, and meet again. No result depends on which thread runs a worker or
when, so training is deterministic.
"""

from wordvane.kernels.compiler.jit import compile_entry_point, compile_inline
from wordvane.kernels.compiler.simd import slice_unchecked
from wordvane.kernels.sampling.random_numbers import (
    SHARD_ORDER_STREAM,
    generate_random_bits,
    get_shuffled_shard_index,
)
from wordvane.kernels.sgd.shard_training import compute_learning_rate, flush_batch, train_shard
from wordvane.kernels.state import (
    BATCH_EXAMPLE_COUNT,
    COMPLETED_BATCH_COUNT,
    FIRST_ROW,
    MAX_BATCH_COUNT,
    NEXT_FREE_ROW,
    AnyWorkerState,
    ExampleGenerator,
    ModelConfig,
    SamplingTables,
    ScheduleConfig,
    get_worker_state,
)
from wordvane.kernels.sync import barrier
from wordvane.kernels.sync.merge import merge_replicas
from wordvane.runtime.array_types import Float32Array, Float64Array, Int32Array, Int64Array


@compile_inline
def _find_max_replica_count(workers: AnyWorkerState) -> int:
    """Return the largest number of private copies of weight rows that any worker holds."""
    counters = workers.replica_map.counters
    max_count = 0
    for index in range(len(counters)):
        max_count = max(max_count, counters[index, NEXT_FREE_ROW] - counters[index, FIRST_ROW])
    return max_count


@compile_inline
def _have_completed_all_batches(workers: AnyWorkerState) -> bool:
    counters = workers.batch_counters
    is_complete = True
    for index in range(len(counters)):
        is_complete &= counters[index, COMPLETED_BATCH_COUNT] >= counters[index, MAX_BATCH_COUNT]
    return is_complete


@compile_entry_point
def run_sync_steps(
    thread_index: int, thread_count: int, first_step: int, merge_counts: Int64Array,
    loss_totals: Float64Array, barrier_state: Int64Array, token_ids: Int32Array,
    parameters: Float32Array, rows_by_update_rate: Int32Array, schedule: ScheduleConfig,
    generator: ExampleGenerator, model_config: ModelConfig, tables: SamplingTables,
    workers: AnyWorkerState,
) -> int:  # fmt: skip
    """Run this thread's part of len(merge_counts) sync steps, starting with step `first_step`.

    After the n-th of them, the first merge_counts[n] rows of `rows_by_update_rate` are merged, and
    loss_totals[n, worker] holds the worker's summed loss and its number of examples.

    In a sync step, each worker trains a few shards (slices of the corpus) on its replicas (private
    copies of weight rows), and the threads then merge those copies into the model.

    Returns:
        The number of completed steps. It is lower than requested if the run is aborted, or if
        all workers reach their maximum number of batches.
    """
    worker_count = len(workers.batch_counters)
    steps_per_epoch, shard_count = schedule.sync_steps_per_epoch, schedule.shard_count
    shards_per_worker = (shard_count + worker_count - 1) // worker_count
    for step in range(len(merge_counts)):
        epoch, epoch_step = divmod(first_step + step, steps_per_epoch)
        epoch_seed = generate_random_bits(generator.seed, epoch)
        order_seed = generate_random_bits(epoch_seed, SHARD_ORDER_STREAM)
        # This step trains the corpus slices from `start` up to `stop` in the epoch's shuffled
        # order.
        next_step = epoch_step + 1
        start = worker_count * (epoch_step * shards_per_worker // steps_per_epoch)
        stop = min(shard_count, worker_count * (next_step * shards_per_worker // steps_per_epoch))
        is_full_sync = next_step == steps_per_epoch or next_step % schedule.full_sync_interval == 0

        for index in range(thread_index, worker_count, thread_count):
            worker = get_worker_state(workers, index)
            loss, example_count = 0.0, 0
            completed_epochs = epoch + epoch_step / steps_per_epoch
            learning_rate = compute_learning_rate(schedule, completed_epochs, worker.batch_counters)
            for position in range(start + index, stop, worker_count):
                if barrier.load_atomic(barrier_state, barrier.ABORT_FLAG_INDEX):
                    return step
                shard = get_shuffled_shard_index(position, shard_count, order_seed)
                completed_epochs = epoch + position / shard_count
                shard_loss, shard_example_count, learning_rate = train_shard(
                    parameters, token_ids, shard, epoch, completed_epochs, learning_rate,
                    barrier_state, schedule, generator, model_config, tables, worker,
                )  # fmt: skip
                loss += shard_loss
                example_count += shard_example_count
            if is_full_sync and worker.batch_counters[BATCH_EXAMPLE_COUNT]:
                flush_batch(parameters, learning_rate, schedule, model_config, worker)
            loss_totals[step, index, 0] = loss
            loss_totals[step, index, 1] = example_count
        if not barrier.wait_for_threads(barrier_state, thread_count):
            return step

        is_finished = _have_completed_all_batches(workers)
        is_over_limit = _find_max_replica_count(workers) > schedule.replica_release_threshold
        releases_replicas = schedule.uses_replicas and (
            is_full_sync or is_finished or is_over_limit
        )
        if schedule.uses_replicas:
            merge_count = len(rows_by_update_rate) if releases_replicas else merge_counts[step]
            merge_replicas(
                parameters, slice_unchecked(rows_by_update_rate, 0, merge_count),
                workers.replica_map.worker_row_by_model_row, model_config.padded_dim,
                releases_replicas, thread_index, thread_count,
                get_worker_state(workers, thread_index),
            )  # fmt: skip
        if not barrier.wait_for_threads(barrier_state, thread_count):
            return step

        # Free the workers' private copies of weight rows by resetting their allocation counters.
        # This must follow the barrier above, because until then other threads may still read the
        # counters.
        if releases_replicas:
            counters = workers.replica_map.counters
            for index in range(thread_index, worker_count, thread_count):
                counters[index, NEXT_FREE_ROW] = counters[index, FIRST_ROW]
        if is_finished:
            return step + 1
    return len(merge_counts)
