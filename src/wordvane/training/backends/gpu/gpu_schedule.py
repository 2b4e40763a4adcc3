"""How much of the corpus is copied to the GPU at a time, and how often GPUs merge their updates.

A GPU counts as one worker. The tokens of each synchronization interval (a sync step) are copied to
it in one transfer.
"""

from wordvane.training.schedule import ClusterSyncLimits, SyncSchedule, Workload

# The corpus is shuffled in slices (shards) of at most this many tokens. They are long, so that few
# of the GPU's 64-token work units span two of them.
_SHARD_LENGTH = 4096
_FULL_SYNC_TOKENS = 1 << 22
# With mini-batches, all weight rows are merged after this many tokens. The interval is shorter,
# because batches run sequentially and each token takes much longer.
_BATCHED_FULL_SYNC_TOKENS = 1 << 16
# This is the preferred minimum of tokens per transfer to the GPU. With fewer, the GPU is idle
# between transfers.
_MIN_SYNC_STEP_TOKENS = 1 << 16
# An epoch is split into this many transfers to the GPU, so that the host can read one part of the
# corpus while the GPU trains on another.
_SYNC_STEPS_PER_EPOCH = 8


def make_schedule(workload: Workload, cluster_limits: ClusterSyncLimits) -> SyncSchedule:
    """Return the schedule for training `workload` on a GPU.

    It sets the length of a shard (a slice of the corpus), the tokens per sync step (one transfer to
    the GPU), and the tokens between full syncs (merges of all weight rows across processes).
    """
    batch_size = workload.options.batch_size
    preferred_tokens = _BATCHED_FULL_SYNC_TOKENS if batch_size else _FULL_SYNC_TOKENS
    full_sync_tokens = workload.choose_full_sync_tokens(preferred_tokens, 1, cluster_limits)
    step_tokens = min(full_sync_tokens, cluster_limits.max_tokens_per_exchange)
    if batch_size == "all":
        step_tokens = workload.max_id_count
    elif not batch_size:
        pipelined_tokens = workload.max_id_count // _SYNC_STEPS_PER_EPOCH
        step_tokens = min(step_tokens, max(_MIN_SYNC_STEP_TOKENS, pipelined_tokens))
    if len(workload.rank_id_counts) == 1:
        # With one GPU, there are no other copies of the weights to merge, so they are up to date
        # after every step. 0 selects the shortest interval between full merges.
        full_sync_tokens = 0
    shard_layout = workload.choose_shard_layout(_SHARD_LENGTH, step_tokens)
    return workload.build_schedule(1, shard_layout, full_sync_tokens, cluster_limits)
