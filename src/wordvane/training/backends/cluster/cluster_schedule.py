"""How often the processes (ranks) of a cluster exchange their updates of the weight rows."""

import numpy as np

from wordvane.kernels.sync.merge_scale import MAX_MERGE_GAIN
from wordvane.runtime.array_types import Float32Array
from wordvane.training.schedule import ClusterSyncLimits, SyncSchedule, Workload

_SHORT_TRAINING_TOKENS = 1e8  # A run is short if it has at most this many tokens over all epochs.
# The interval between weight merges is computed as if a job of 3 processes had this many, which
# makes merges more frequent. A job of 2 processes can merge rarely, because the sum of 2 identical
# updates is scaled down by only 10%, whereas the sum of 3 is scaled down by 40%.
_MIN_EFFECTIVE_WORLD_SIZE = 4
# After this many updates between two merges across ranks, a row has converged on each rank
# separately. Moving it much further than one rank's delta only makes it oscillate, so its merged
# delta is limited to _CONVERGED_MAX_MERGE_GAIN times that of one rank.
_CONVERGENCE_UPDATE_COUNT = 200
_CONVERGED_MAX_MERGE_GAIN = 1.3

# Each process trains on _SYNC_TOKENS_SCALE / world_size**3 tokens between two merges of weight
# updates, within the limits below. The result is less than _SOFT_MIN_SYNC_TOKENS only for a small
# corpus or vocabulary.
_SYNC_TOKENS_SCALE = 1 << 21
_MAX_SYNC_TOKENS = 1 << 20
_SOFT_MIN_SYNC_TOKENS = 2048
_MIN_SYNC_TOKENS = 128
_MIN_SYNCS_PER_EPOCH = 16
# Between two exchanges of updates, all ranks together train at most this many tokens per vocabulary
# word.
_MAX_SYNC_TOKENS_PER_WORD = 64
# Merging all weight rows across ranks is slow, so between two such merges each rank trains at least
# this many tokens per vocabulary word.
_MIN_FULL_SYNC_TOKENS_PER_WORD = 400

# Between exchanges, all ranks together may update a row _STALE_UPDATES_SCALE / world_size times.
_STALE_UPDATES_SCALE = 2000
_MIN_STALE_UPDATES = 100
# Weights change quickly early in training, so the interval between two merges of a weight row
# across processes is at most a fraction of the steps completed so far. That fraction is
# _WARMUP_RATIO_SCALE / world_size**3, and at least _MIN_WARMUP_RATIO.
_WARMUP_RATIO_SCALE = 16
_MIN_WARMUP_RATIO = 0.03


def plan_cluster_sync(workload: Workload) -> ClusterSyncLimits:
    """Return the limits on how long the ranks may train without exchanging rows.

    The limits grow in proportion to the total number of training tokens, because a long run has
    time to correct the errors from training on out-of-date weights.
    """
    word_count = workload.model_config.layout.vocabulary_size
    world_size = len(workload.rank_id_counts)
    if world_size > 2:
        world_size = max(world_size, _MIN_EFFECTIVE_WORLD_SIZE)
    total_tokens = sum(workload.rank_id_counts) * (workload.options.epochs or 1)
    length_factor = max(1, 2 * total_tokens / _SHORT_TRAINING_TOKENS - 1)
    sync_tokens = min(
        int(length_factor * max(_SOFT_MIN_SYNC_TOKENS, _SYNC_TOKENS_SCALE // world_size**3)),
        _MAX_SYNC_TOKENS,
        workload.max_id_count // _MIN_SYNCS_PER_EPOCH,
        _MAX_SYNC_TOKENS_PER_WORD * word_count // world_size,
    )
    total_stale_updates = length_factor * max(_MIN_STALE_UPDATES, _STALE_UPDATES_SCALE / world_size)
    return ClusterSyncLimits(
        max_tokens_per_exchange=max(_MIN_SYNC_TOKENS, sync_tokens),
        min_tokens_per_full_sync=_MIN_FULL_SYNC_TOKENS_PER_WORD * word_count,
        max_stale_updates=total_stale_updates / world_size,
        warmup_ratio=length_factor * max(_MIN_WARMUP_RATIO, _WARMUP_RATIO_SCALE / world_size**3),
    )


def compute_max_merge_gains(schedule: SyncSchedule) -> Float32Array:
    """Return, for each weight row, the limit on its merged delta as a multiple of one rank's delta.

    The limit applies when the ranks' deltas are identical, and is lower for rows that are updated
    very often between merges. The order is that of `schedule.rows_by_update_rate`.
    """
    updates_per_exchange = schedule.exchange_interval / schedule.steps_per_update
    has_converged = updates_per_exchange > _CONVERGENCE_UPDATE_COUNT
    return np.where(has_converged, _CONVERGED_MAX_MERGE_GAIN, MAX_MERGE_GAIN).astype(np.float32)
