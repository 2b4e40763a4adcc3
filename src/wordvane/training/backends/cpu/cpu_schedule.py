"""The CPU backend's choice of worker count, corpus slice length and interval between merges."""

import math

from wordvane.training.config import TrainingConfig
from wordvane.training.objectives import get_objective
from wordvane.training.parameters import uses_context_mean
from wordvane.training.schedule import ClusterSyncLimits, SyncPolicy, SyncSchedule, Workload

_MIN_TOKENS_PER_WORKER = 4096  # A smaller corpus uses fewer workers than were requested.

# These limit a worker's work to about one second between two full syncs, which merge all workers'
# updates to all weight rows.
_MULTIPLICATIONS_PER_FULL_SYNC = 1 << 35
_MAX_TOKENS_PER_FULL_SYNC = 1 << 22

_MIN_SHARD_LENGTH = 16
_MAX_SHARD_LENGTH = 1024
# This limits the length of a shard (a corpus slice) times the window radius, so that the shard's
# examples fit in the CPU cache. It does not apply to the specialized CBOW kernels (`cbow_blocks`).
_MAX_CONTEXT_POSITIONS_PER_SHARD = 16_384

# A worker trains _SYNC_STEP_TOKEN_SCALE / worker_count**3 tokens per sync step, the interval
# between two merges of the workers' updates. With more workers, each one's copy of the weights goes
# stale sooner, and this ratio preserves quality. Below the preferred minimum, thread barriers take
# most of the time, so only a small corpus or vocabulary, or distributed training, goes lower.
_SYNC_STEP_TOKEN_SCALE = 1 << 19
_MAX_SYNC_STEP_TOKENS = 1 << 16
_PREFERRED_MIN_SYNC_STEP_TOKENS = 512
_MIN_SYNC_STEP_TOKENS = 128
_MIN_SYNC_STEPS_PER_EPOCH = 64
# In a small vocabulary, every weight row is updated often. So all workers together train at most
# this many tokens per row between two merges of their updates.
_MAX_SYNC_STEP_TOKENS_PER_ROW = 16

# A weight row may receive _TOTAL_STALE_UPDATE_LIMIT / worker_count updates before the worker
# threads must merge their copies of it. That limit is also divided by the square of
# `contention_factor`, and is at least _MIN_STALE_UPDATE_LIMIT.
_TOTAL_STALE_UPDATE_LIMIT = 2000
_MIN_STALE_UPDATE_LIMIT = 100
# The number of updates that a weight row may receive between two merges grows during training. It
# doubles over this many tokens.
_STALE_LIMIT_DOUBLING_TOKENS = 5e7
# Weights change quickly early in training, so the interval between two merges of the threads'
# copies of a weight row is at most a fraction of the steps completed so far. That fraction is
# _WARMUP_RATIO_SCALE / worker_count**2, within the two limits below.
_WARMUP_RATIO_SCALE = 4
_MIN_WARMUP_RATIO = 0.03
_MAX_WARMUP_RATIO = 0.125


def make_schedule(workload: Workload, limits: ClusterSyncLimits) -> SyncSchedule:
    """Choose the number of CPU workers, and how many tokens they train between merges of updates.

    A shard is a slice of the corpus, and a full sync is a merge of all weight rows. `limits` has
    the constraints of distributed training.
    """
    options, model_config = workload.options, workload.model_config
    requested_workers = 1 if options.batch_size == "all" else options.workers or 1
    worker_count = max(1, min(requested_workers, workload.max_id_count // _MIN_TOKENS_PER_WORKER))
    step_tokens = min(
        _compute_sync_step_tokens(workload, worker_count),
        max(_MIN_SYNC_STEP_TOKENS, limits.max_tokens_per_exchange // worker_count),
    )
    shard_length = min(_MAX_SHARD_LENGTH, step_tokens)
    if not model_config.shared_negative_count:
        shard_length = min(shard_length, _MAX_CONTEXT_POSITIONS_PER_SHARD // model_config.window)
    shard_layout = workload.choose_shard_layout(max(_MIN_SHARD_LENGTH, shard_length), step_tokens)

    output_count = get_objective(options).estimate_outputs_per_example(model_config)
    if uses_context_mean(options):
        rows_per_token = output_count + model_config.window
    else:
        rows_per_token = output_count * model_config.window
    # Each row takes part in three products: one for the score, and two for the gradients.
    multiplications_per_token = 3 * model_config.padded_dim * rows_per_token
    preferred_tokens = min(
        _MAX_TOKENS_PER_FULL_SYNC, _MULTIPLICATIONS_PER_FULL_SYNC // multiplications_per_token
    )
    full_sync_tokens = workload.choose_full_sync_tokens(preferred_tokens, worker_count, limits)
    return workload.build_schedule(worker_count, shard_layout, full_sync_tokens, limits)


def _compute_sync_step_tokens(workload: Workload, worker_count: int) -> int:
    """Return how many tokens one worker trains between two merges of the workers' updates."""
    effective_worker_count = worker_count * get_objective(workload.options).contention_factor
    tokens = _SYNC_STEP_TOKEN_SCALE // effective_worker_count**3
    tokens = max(_PREFERRED_MIN_SYNC_STEP_TOKENS, min(_MAX_SYNC_STEP_TOKENS, tokens))
    corpus_limit = workload.max_id_count // _MIN_SYNC_STEPS_PER_EPOCH
    if worker_count == 1:  # A single worker never merges, and has steps only to report its loss.
        return min(tokens, max(_MAX_SHARD_LENGTH, corpus_limit))
    layout = workload.model_config.layout
    row_limit = _MAX_SYNC_STEP_TOKENS_PER_ROW * min(layout.input_count, layout.output_count)
    return max(_MIN_SYNC_STEP_TOKENS, min(tokens, min(corpus_limit, row_limit) // worker_count))


def make_worker_sync_policy(config: TrainingConfig) -> SyncPolicy:
    """Return the rule for how often the threads of one process merge their updates of each row."""
    schedule, contention_factor = config.schedule, config.objective.contention_factor
    worker_count = schedule.worker_count
    initial_rate, final_rate = config.learning_rate_range
    step_count = schedule.sync_steps_per_epoch * (config.options.epochs or math.inf)
    step_tokens = worker_count * schedule.shards_per_worker * schedule.shard_length
    max_stale_updates = _TOTAL_STALE_UPDATE_LIMIT / worker_count / contention_factor**2
    warmup_ratio = _WARMUP_RATIO_SCALE / (worker_count * contention_factor) ** 2
    return SyncPolicy(
        base_period=1,
        max_stale_updates=max(_MIN_STALE_UPDATE_LIMIT, max_stale_updates),
        warmup_ratio=max(_MIN_WARMUP_RATIO, min(_MAX_WARMUP_RATIO, warmup_ratio)),
        lr_decay_per_step=(1 - final_rate / initial_rate) / step_count,
        staleness_growth_per_step=step_tokens / _STALE_LIMIT_DOUBLING_TOKENS,
    )
