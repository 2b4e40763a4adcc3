"""The division of a training run into shards and sync steps, and the time of each row's merges.

A shard is a slice of the corpus. In one sync step, every worker trains a few shards on its replicas
(private copies of weight rows), which are then merged. Quality drops if a row is updated many times
between two merges, so frequently updated rows are merged after every step, and rare rows seldom. A
full sync merges all rows. Each backend has a `make_schedule` that chooses the sizes that suit its
device.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wordvane.kernels.state import ModelConfig
from wordvane.options.declarations import Options
from wordvane.options.value_types import UNLIMITED
from wordvane.runtime.array_types import Float64Array, Int32Array, Int64Array

# Subword (character n-gram) rows are updated only at a full sync, a merge of all workers' updates.
# These bound the tokens between two full syncs, per vocabulary word. With more, the subword rows
# are too stale. With fewer, the syncs take too long.
_MAX_SUBWORD_SYNC_TOKENS_PER_WORD = 48
_MIN_SUBWORD_SYNC_TOKENS_PER_WORD = 12
# A run aims to propagate word updates to the character n-gram rows this many times. Doing it only
# 15 times lowers the accuracy on word analogies by 3 percentage points.
_TARGET_SUBWORD_SYNC_COUNT = 56
# Merging all weight rows (a full sync) ends the current mini-batch early, so at least this many
# batches lie between two such merges.
_MIN_BATCHES_PER_FULL_SYNC = 256
# A small corpus is cut into shorter slices (shards), so that there are about this many to shuffle.
_TARGET_SHARD_COUNT = 256
_MIN_SHARD_LENGTH = 64
# The number of updates that a weight row may receive between two merges grows during training, but
# not beyond this.
_MAX_STALENESS_LIMIT = 2000


@dataclass(frozen=True)
class SyncPolicy:
    """The rule for how often the workers' private copies of each weight row are merged.

    A row is merged every 1, 2, 4, 8... base periods: the longest interval in which its expected
    number of updates stays below the staleness limit.

    Attributes:
        base_period: The shortest interval between merges, in sync steps (units of training).
        max_stale_updates: The staleness limit at the start of training.
        warmup_ratio: No interval exceeds this fraction of the steps so far, because the weights
            change quickly early in training.
        lr_decay_per_step: The fraction of the initial learning rate that each step removes.
        staleness_growth_per_step: The fraction of the initial limit that each step adds.
    """

    base_period: int
    max_stale_updates: float
    warmup_ratio: float
    lr_decay_per_step: float = 0
    staleness_growth_per_step: float = 0

    def compute_staleness_limits(self, steps: Int64Array) -> Float64Array:
        """Return the number of unmerged updates that a row may have at each of `steps`.

        The limit grows, because updates shrink as the learning rate falls and the model converges.
        """
        relative_learning_rates = np.maximum(1 - self.lr_decay_per_step * steps, 1e-9)
        growth = (1 + self.staleness_growth_per_step * steps) / relative_learning_rates
        max_limit = max(self.max_stale_updates, _MAX_STALENESS_LIMIT)
        return np.minimum(self.max_stale_updates * growth, max_limit)


@dataclass(frozen=True)
class ClusterSyncLimits:
    """The constraints of distributed training on each process's schedule. The defaults set none.

    An exchange is a merge of weight updates between processes. `max_tokens_per_exchange` and
    `min_tokens_per_full_sync` (a merge of all rows) count the tokens of one process.
    `max_stale_updates` and `warmup_ratio` configure the `SyncPolicy` for exchanges.
    """

    max_tokens_per_exchange: int = UNLIMITED
    min_tokens_per_full_sync: int = 0
    max_stale_updates: float = 0
    warmup_ratio: float = 0


@dataclass(frozen=True)
class SyncSchedule:
    """When the workers of a training run merge their updates, and which weight rows they merge.

    A shard is a slice of the corpus. A sync step is the training between two merges. A full sync is
    a merge of all rows.
    """

    shard_length: int
    # A worker trains at most this many shards (corpus slices) between two merges of updates.
    shards_per_worker: int
    worker_count: int
    sync_steps_per_epoch: int
    # All weight rows are merged after this many training steps, and at the end of each epoch.
    full_sync_interval: int
    rows_by_update_rate: Int32Array  # These are all model rows, the most often updated first.
    # For each of `rows_by_update_rate`, this is the mean number of training steps between two
    # updates of the row in one process.
    steps_per_update: Float64Array
    # This tells how often rows are merged across processes. It is None for a single process.
    cluster_sync_policy: SyncPolicy | None

    @property
    def exchange_interval(self) -> int:
        """The number of local training steps between two merges of updates across processes."""
        return self.cluster_sync_policy.base_period if self.cluster_sync_policy else 1

    def count_shards(self, token_ids: Int32Array) -> int:
        """Return the number of shards, slices of `shard_length` ids, that cover `token_ids`."""
        return -(-len(token_ids) // self.shard_length)

    def count_rows_to_merge(
        self, policy: SyncPolicy | None, first_step: int, step_count: int
    ) -> Int64Array:
        """Return how many weight rows have the workers' updates merged after each training step.

        The steps are the `step_count` from `first_step` on. A count of n selects the first n of
        `rows_by_update_rate`, the most often updated rows. With no `policy`, all counts are 0.
        """
        if policy is None:
            return np.zeros(step_count, np.int64)
        steps = np.arange(first_step, first_step + step_count)
        steps_since_full_sync = steps % self.sync_steps_per_epoch % self.full_sync_interval + 1
        periods, remainders = np.divmod(steps_since_full_sync, policy.base_period)
        # Each row is merged at an interval of a power of two periods. Let 2**k be the largest power
        # of two that divides the number of elapsed periods. The rows that are due now are those
        # that would collect too many unmerged updates in an interval of 2**(k + 1) periods.
        largest_powers = periods & -periods
        next_intervals = np.where(remainders == 0, 2 * largest_powers * policy.base_period, 0)
        min_steps_per_update = next_intervals / policy.compute_staleness_limits(steps)
        due_counts = np.searchsorted(self.steps_per_update, min_steps_per_update)
        is_warmup = next_intervals > policy.warmup_ratio * (steps + 1)
        is_full_sync = self.count_steps_until_full_sync(steps) == 1
        return np.where(is_warmup | is_full_sync, len(self.rows_by_update_rate), due_counts)

    def count_steps_until_full_sync(self, completed_steps: int | Int64Array) -> Int64Array:
        """Return the number of further steps after which all rows are merged, which is at least 1.

        An integer argument gives a NumPy scalar.
        """
        epoch_steps = completed_steps % self.sync_steps_per_epoch
        return np.minimum(
            self.full_sync_interval - epoch_steps % self.full_sync_interval,
            self.sync_steps_per_epoch - epoch_steps,
        )


@dataclass(frozen=True)
class Workload:
    """The options, model shape and corpus size from which a backend chooses its merge schedule."""

    options: Options
    model_config: ModelConfig
    rank_id_counts: list[int]  # This is the length of each process's partition of the corpus.
    update_rates: Float64Array  # These are the expected updates of each model row per token.

    @property
    def max_id_count(self) -> int:
        return max(self.rank_id_counts)

    def choose_full_sync_tokens(
        self, preferred_tokens: int, worker_count: int, limits: ClusterSyncLimits
    ) -> int:
        """Return how many tokens a worker trains between full syncs (merges of all weight rows).

        The result is as close to `preferred_tokens` as allowed. Distributed training and batches
        set a minimum, and subwords a maximum.
        """
        tokens = max(preferred_tokens, limits.min_tokens_per_full_sync // worker_count)
        if self.options.subwords:
            vocabulary_size = self.model_config.layout.vocabulary_size
            training_tokens = sum(self.rank_id_counts) * (self.options.epochs or UNLIMITED)
            sync_tokens = training_tokens // _TARGET_SUBWORD_SYNC_COUNT
            sync_tokens = max(sync_tokens, _MIN_SUBWORD_SYNC_TOKENS_PER_WORD * vocabulary_size)
            sync_tokens = min(sync_tokens, _MAX_SUBWORD_SYNC_TOKENS_PER_WORD * vocabulary_size)
            tokens = min(tokens, sync_tokens // (worker_count * len(self.rank_id_counts)))
        # batch_size="all" is stored as the very large integer UNLIMITED. It is capped at 2**40, so
        # that the product below stays within the int64 range.
        batch_size = min(self.model_config.batch_size, 1 << 40)
        return max(tokens, _MIN_BATCHES_PER_FULL_SYNC * batch_size)

    def choose_shard_layout(self, max_shard_length: int, step_tokens: int) -> tuple[int, int]:
        """Divide the `step_tokens` that a worker trains between merges into shards (corpus slices).

        Returns the length of a shard and their number.
        """
        if self.options.batch_size == "all":
            return max_shard_length, max(1, step_tokens // max_shard_length) + 1
        shard_length = max(_MIN_SHARD_LENGTH, self.max_id_count // _TARGET_SHARD_COUNT)
        shard_length = min(shard_length, max_shard_length)
        return shard_length, max(1, step_tokens // shard_length)

    def build_schedule(
        self,
        worker_count: int,
        shard_layout: tuple[int, int],
        full_sync_tokens: int,
        limits: ClusterSyncLimits,
    ) -> SyncSchedule:
        """Return the schedule on which `worker_count` workers merge their updates of each row.

        `shard_layout` is the length and the number of the corpus slices that a worker trains
        between two merges. `full_sync_tokens` is a worker's token count between two merges of all
        rows.
        """
        shard_length, shards_per_worker = shard_layout
        step_tokens = shard_length * shards_per_worker
        steps_per_epoch = max(1, -(-self.max_id_count // (worker_count * step_tokens)))
        updates_per_step = np.maximum(self.update_rates * worker_count * step_tokens, 1e-9)
        # The rows' update rates are rounded to powers of sqrt(2), so that many are equal. The
        # stable sort by rate then keeps those rows in memory order, which makes merging them
        # faster.
        steps_per_update = np.exp2(-np.round(2 * np.log2(updates_per_step)) / 2)
        rows_by_update_rate = np.argsort(steps_per_update, kind="stable").astype(np.int32)
        cluster_sync_policy = None
        if len(self.rank_id_counts) > 1:
            max_period = max(1, limits.max_tokens_per_exchange // worker_count // step_tokens)
            period = 1 << (max_period.bit_length() - 1)  # Round down to a power of two.
            cluster_sync_policy = SyncPolicy(period, limits.max_stale_updates, limits.warmup_ratio)
        return SyncSchedule(
            shard_length=shard_length,
            shards_per_worker=shards_per_worker,
            worker_count=worker_count,
            sync_steps_per_epoch=steps_per_epoch,
            full_sync_interval=min(max(1, full_sync_tokens // step_tokens), steps_per_epoch),
            rows_by_update_rate=rows_by_update_rate,
            steps_per_update=steps_per_update[rows_by_update_rate],
            cluster_sync_policy=cluster_sync_policy,
        )


type ScheduleBuilder = Callable[[Workload], SyncSchedule]
