"""The loop around the gradient step: shard order, learning rate, merges and frozen rows."""

from contextlib import closing
from dataclasses import replace
from typing import get_type_hints

import numba
import numpy as np
import pytest
from numpy.typing import NDArray

from harness import copy_backend_weights, create_config_and_backend
from samples import make_topic_documents, train_small_model
from wordvane.kernels import state
from wordvane.training.backends.cpu import buffers
from wordvane.training.backends.cpu.cpu_schedule import make_worker_sync_policy

# Document n has only the words n and n + 100, so the updated rows show which text was trained.
DISJOINT_DOCUMENTS = [[word, word + 100] * 32 for word in range(100)]
ZIPF_DOCUMENTS = (np.random.default_rng(0).zipf(1.2, (2000, 100)) % 3000).tolist()


def measure_input_changes(config, backend, step):
    """Train one sync step, and return the L1 norm of each input row's change."""
    before = copy_backend_weights(config, backend).inputs
    backend.train_sync_steps(step, 1)
    return np.abs(copy_backend_weights(config, backend).inputs - before).sum(axis=1)


def test_each_epoch_trains_every_shard_in_a_different_order():
    config, backend = create_config_and_backend(DISJOINT_DOCUMENTS, dim=4, window=1, epochs=2)
    step_count = config.schedule.sync_steps_per_epoch
    with closing(backend):
        words_by_step = [
            set(np.flatnonzero(measure_input_changes(config, backend, step)))
            for step in range(2 * step_count)
        ]
    first_epoch, second_epoch = words_by_step[:step_count], words_by_step[step_count:]
    step_length = len(config.token_ids) // step_count + 2 * config.window_config.shard_length
    unshuffled_words = set(config.token_ids[:step_length].tolist())
    assert step_count > 4
    assert len(first_epoch[0] - unshuffled_words) > len(first_epoch[0]) / 2
    assert len(first_epoch[0] & second_epoch[0]) < len(first_epoch[0]) / 2
    assert set.union(*first_epoch) == set.union(*second_epoch) == set(range(200))


def test_the_learning_rate_of_the_kernel_decays_linearly():
    def measure_step_size(epoch, **options):
        config, backend = create_config_and_backend(
            [list("abcdefgh")], dim=4, epochs=4, learning_rate=1e-3, **options
        )
        with closing(backend):
            return measure_input_changes(config, backend, epoch).sum()

    linear = {"schedule": "linear", "min_learning_rate": 0.0}
    ratios = [measure_step_size(epoch, **linear) / measure_step_size(epoch) for epoch in range(4)]
    assert ratios == pytest.approx([1, 0.75, 0.5, 0.25], rel=0.01)


def test_only_frequent_rows_are_merged_between_full_syncs():
    config, backend = create_config_and_backend(
        ZIPF_DOCUMENTS, dim=4, workers=2, epochs=9, learning_rate=0.01
    )
    schedule, policy = config.schedule, make_worker_sync_policy(config)
    row_count = len(schedule.rows_by_update_rate)
    last_epoch_start = 8 * schedule.sync_steps_per_epoch
    counts = schedule.count_rows_to_merge(policy, last_epoch_start, 8)
    assert 0 < counts[0] == counts[2] < counts[1] < counts[3] < counts[7] <= row_count
    assert schedule.count_rows_to_merge(policy, last_epoch_start - 1, 1) == row_count
    with closing(backend):
        before = backend.parameters[:row_count].copy()
        backend.train_sync_steps(last_epoch_start, 1)
        has_changed = (backend.parameters[:row_count] != before).any(axis=1)
    assert has_changed[schedule.rows_by_update_rate[:10]].all()
    assert not has_changed[schedule.rows_by_update_rate[counts[0] :]].any()


def test_all_replicas_are_released_above_the_threshold(monkeypatch):
    def train_one_step():
        documents = [list(range(start, start + 50)) for start in range(0, 100_000, 50)]
        config, backend = create_config_and_backend(
            documents, dim=4, workers=2, epochs=9, negative=1
        )
        step = 8 * config.schedule.sync_steps_per_epoch
        with closing(backend):
            changed_count = np.count_nonzero(measure_input_changes(config, backend, step))
            replica_map = backend._worker_states.replica_map
            counters = replica_map.counters
            replica_counts = counters[:, state.NEXT_FREE_ROW] - counters[:, state.FIRST_ROW]
            has_mapped_rows = replica_map.worker_row_by_model_row.any()
            if not has_mapped_rows:  # With bounds checks, this fails unless the rows are reused.
                backend.train_sync_steps(step + 1, 20)
        return changed_count, replica_counts.tolist(), has_mapped_rows

    changed_count, replica_counts, _ = train_one_step()
    assert changed_count == 0
    assert min(replica_counts) > 500

    monkeypatch.setattr(buffers, "_TOTAL_REPLICA_ROWS", 500)
    monkeypatch.setattr(buffers, "_MIN_REPLICA_ROWS_PER_WORKER", 1)
    changed_count, replica_counts, has_mapped_rows = train_one_step()
    assert changed_count > 500
    assert replica_counts == [0, 0]
    assert not has_mapped_rows


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"add_outputs": False},
        {"optimizer": "adagrad"},
        {"objective": "softmax", "hidden_bias": True},
    ],
    ids=str,
)
def test_the_rows_of_frozen_words_do_not_change(options, workers):
    pretrained = train_small_model(make_topic_documents(), **options)
    config, backend = create_config_and_backend(
        make_topic_documents(), start_from=pretrained, freeze=["red1"], workers=workers
    )
    with closing(backend):
        before = copy_backend_weights(config, backend)
        backend.train_sync_steps(0, config.schedule.sync_steps_per_epoch)
        after = copy_backend_weights(config, backend)
    frozen_row = pretrained.vectors.row("red1")
    unchanged_inputs = np.flatnonzero((after.inputs == before.inputs).all(axis=1)).tolist()
    unchanged_outputs = np.flatnonzero((after.outputs == before.outputs)[0].all(axis=1)).tolist()
    assert unchanged_inputs == [frozen_row]
    assert unchanged_outputs == ([frozen_row] if pretrained.options["add_outputs"] else [])
    assert np.array_equal(after.hidden_bias, before.hidden_bias)


@pytest.mark.parametrize("objective", ["negative", "hierarchical"])
def test_annotations_match_the_allocated_dtypes(objective):
    def check_dtypes(buffer_tuple):
        for name, hint in get_type_hints(type(buffer_tuple)).items():
            value = getattr(buffer_tuple, name)
            if isinstance(value, tuple):
                check_dtypes(value)
            else:
                assert hint.__value__ == NDArray[value.dtype.type], name

    config, backend = create_config_and_backend(DISJOINT_DOCUMENTS, objective=objective)
    with closing(backend):
        check_dtypes(config.sampling_tables)
        check_dtypes(backend._worker_states)


@pytest.mark.skipif(
    not numba.config.BOUNDSCHECK, reason="test_builds.py runs this with bounds checks"
)
@pytest.mark.parametrize(
    ("size_name", "divisor"),
    [
        ("replica_row_count", 4),
        ("gradient_row_count", 4),
        ("read_row_count", 40),
        ("score_count", 4),
        ("hidden_row_count", 4),
    ],
)
def test_bounds_checks_detect_a_buffer_that_is_too_small(size_name, divisor, monkeypatch):
    compute_sizes = buffers.BufferSizes.from_config

    def compute_reduced_sizes(config):
        sizes = compute_sizes(config)
        return replace(sizes, **{size_name: getattr(sizes, size_name) // divisor})

    monkeypatch.setattr(buffers.BufferSizes, "from_config", compute_reduced_sizes)
    with pytest.raises(IndexError):
        train_small_model(
            make_topic_documents(), batch_size=500, objective="sampled-softmax", negative=30
        )
