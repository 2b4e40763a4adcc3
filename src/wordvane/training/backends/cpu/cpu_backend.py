"""The backend that runs the Numba training loop on a pool of threads."""

import math
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

import numpy as np

from wordvane.kernels import state
from wordvane.kernels.compiler.jit import describe_instruction_set
from wordvane.kernels.state import AnyWorkerState, ScheduleConfig
from wordvane.kernels.sync import barrier
from wordvane.kernels.worker_loop import run_sync_steps
from wordvane.runtime.array_types import Float32Array, Float64Array, Int32Array, Int64Array
from wordvane.runtime.resources import count_available_cpus
from wordvane.training.backends.base import Backend
from wordvane.training.backends.cpu.buffers import (
    BufferSizes,
    allocate_parameters,
    allocate_worker_states,
)
from wordvane.training.backends.cpu.cpu_schedule import make_worker_sync_policy
from wordvane.training.config import TrainingConfig


class CpuBackend(Backend):
    """Trains with one thread per worker, but with no more threads than there are CPUs."""

    def __init__(self, config: TrainingConfig) -> None:
        schedule, options = config.schedule, config.options
        worker_count = schedule.worker_count
        self._config = config
        self._buffer_sizes = BufferSizes.from_config(config)
        self.hardware_name = describe_instruction_set()
        self.parameters = allocate_parameters(config.model_config, self._buffer_sizes, worker_count)
        self._worker_states = allocate_worker_states(config, self._buffer_sizes)
        batch_counters = self._worker_states.batch_counters
        self.batch_counts = batch_counters[:, state.COMPLETED_BATCH_COUNT]
        if options.steps:  # Divide the batches evenly. The first workers take the remainder.
            max_batch_counts = (options.steps + np.arange(worker_count)[::-1]) // worker_count
            batch_counters[:, state.MAX_BATCH_COUNT] = max_batch_counts
        initial_rate, final_rate = config.learning_rate_range
        self._schedule_config = ScheduleConfig(
            shard_count=schedule.count_shards(config.token_ids),
            sync_steps_per_epoch=schedule.sync_steps_per_epoch,
            full_sync_interval=schedule.full_sync_interval,
            epoch_count=float(options.epochs or math.inf),
            initial_learning_rate=initial_rate,
            final_learning_rate=final_rate,
            examples_per_plan=self._buffer_sizes.examples_per_plan,
            uses_replicas=worker_count > 1,
            replica_release_threshold=self._buffer_sizes.replica_release_threshold,
        )
        self._is_compiled = False
        self._thread_count = min(worker_count, count_available_cpus())
        self._barrier_state = np.zeros(barrier.STATE_SIZE, np.int64)
        self._thread_pool = ThreadPoolExecutor(self._thread_count, "wordvane")

    def close(self) -> None:
        self._barrier_state[barrier.ABORT_FLAG_INDEX] = 1
        self._thread_pool.shutdown()

    def train_sync_steps(self, first_step: int, step_count: int) -> Float64Array:
        """Train for `step_count` sync steps, and return each one's (loss sum, example count).

        A sync step is the training between two merges of the workers' updates.
        """
        config, schedule = self._config, self._config.schedule
        # A row that is due to be sent to other processes must first be merged among the workers.
        merge_counts = np.maximum(
            schedule.count_rows_to_merge(make_worker_sync_policy(config), first_step, step_count),
            schedule.count_rows_to_merge(schedule.cluster_sync_policy, first_step, step_count),
        )
        return self._run_workers(
            config.token_ids, self._schedule_config, self._worker_states, first_step, merge_counts
        )

    def evaluate_loss(self, token_ids: Int32Array) -> Float64Array:
        schedule_config = self._schedule_config._replace(
            shard_count=self._config.schedule.count_shards(token_ids),
            sync_steps_per_epoch=1,
            uses_replicas=False,
        )
        # New worker states keep the evaluation from changing the batch counters of training.
        workers = allocate_worker_states(self._config, self._buffer_sizes)
        merge_counts = np.zeros(1, np.int64)
        loss_totals = self._run_workers(
            token_ids, schedule_config, workers, 0, merge_counts, is_training=False
        )
        return loss_totals[0]

    def apply_weight_decay(self, factors: Float32Array, column_count: int) -> None:
        def scale_rows(rows: Float32Array, row_factors: Float32Array) -> None:
            rows *= row_factors

        weights = self.parameters[: len(factors), :column_count]
        weight_chunks = np.array_split(weights, self._thread_count)
        factor_chunks = np.array_split(factors[:, None], self._thread_count)
        list(self._thread_pool.map(scale_rows, weight_chunks, factor_chunks))

    def _run_workers(
        self, token_ids: Int32Array, schedule_config: ScheduleConfig, workers: AnyWorkerState,
        first_step: int, merge_counts: Int64Array, is_training: bool = True,
    ) -> Float64Array:  # fmt: skip
        """Run the training kernel on all threads, and return each step's (loss sum, example count).

        There are len(merge_counts) steps. After step n, the workers' updates to the merge_counts[n]
        most often updated rows are merged.
        """
        config = self._config
        model_config = config.model_config._replace(is_training=is_training)
        loss_totals = np.zeros((len(merge_counts), config.schedule.worker_count, 2))

        def run_thread(thread_index: int, step_count: int = len(merge_counts)) -> int:
            """Run one thread's part of `step_count` training steps; return how many completed."""
            return run_sync_steps(
                thread_index, self._thread_count, first_step, merge_counts[:step_count],
                loss_totals, self._barrier_state, token_ids, self.parameters,
                config.schedule.rows_by_update_rate, schedule_config, config.example_generator,
                model_config, config.sampling_tables, workers,
            )  # fmt: skip

        if not self._is_compiled:
            # A call with no steps compiles the kernel in this thread, where Ctrl-C can stop it.
            run_thread(0, step_count=0)
            self._is_compiled = True
        futures = [
            self._thread_pool.submit(run_thread, index) for index in range(self._thread_count)
        ]
        finished_futures = wait(futures, return_when=FIRST_EXCEPTION).done
        completed_steps = min(future.result() for future in finished_futures)
        return loss_totals[:completed_steps].sum(axis=1)
