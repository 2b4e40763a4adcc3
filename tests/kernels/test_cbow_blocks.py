"""CBOW blocks, compared with the reference. test_builds.py repeats this for other CPUs."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference
from harness import assert_blocks_match_reference, copy_backend_weights, create_config_and_backend
from samples import train_small_model
from wordvane.kernels.state import CbowWorkerState
from wordvane.training import parameters, schedule

GENERATOR = np.random.default_rng(0)
# The documents have very different lengths, and some of them span shard boundaries.
DOCUMENTS = [
    (GENERATOR.zipf(1.1, length) % 400).tolist() for length in (700, 1, 2, 3, 1, 1, 40, 500, 9, 120)
]


@pytest.fixture(autouse=True, scope="module")
def use_large_corpus_sizes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schedule, "_MIN_SHARD_LENGTH", 1024)
        patch.setattr(parameters, "_SMALL_VOCABULARY_SIZE", 0)
        yield


def compare_with_reference(documents, **options):
    """Assert that one epoch matches the reference, and return the lengths of its blocks."""
    options = {"dim": 5, "learning_rate": 0.002} | options
    config, backend = create_config_and_backend(documents, **options)
    with closing(backend):
        return assert_blocks_match_reference(config, backend)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dim": 150, "window": 1, "negative": 1},
        {"window": 7, "negative": 6, "fixed_window": True},
        {"window": 4, "negative": 17, "full_windows": True},
        {"window": 16, "negative": 44, "sample": 0.01, "min_count": 2},
    ],
    ids=str,
)
def test_full_blocks_match_the_reference(options):
    assert max(compare_with_reference(DOCUMENTS, **options)) >= 128


@given(
    lengths=st.lists(st.integers(1, 90), min_size=1, max_size=5),
    word_count=st.sampled_from([2, 9, 300]),
    window=st.integers(1, 16),
    negative=st.integers(1, 20),
)
def test_any_corpus_matches_the_reference(lengths, word_count, window, negative):
    generator = np.random.default_rng(lengths)
    documents = [generator.integers(word_count, size=length).tolist() for length in lengths]
    compare_with_reference(
        [[0, 1], *documents], window=window, negative=negative, learning_rate=0.02
    )


def test_blocks_are_short_where_words_repeat():
    document = [*range(400), *[400, 401, 402] * 100]
    block_lengths = compare_with_reference([document], learning_rate=0.03)
    assert block_lengths[:3] == [128] * 3
    assert max(block_lengths[4:]) < 10


@pytest.mark.parametrize("negative", [1, 5, 10, 13])
def test_shared_samples_preserve_the_expected_loss_and_gradient(negative):
    document = GENERATOR.integers(6, size=30).tolist()
    epoch_count = 2000
    options = {"dim": 3, "window": 2, "fixed_window": True, "negative": negative}
    config, backend = create_config_and_backend(
        [document], learning_rate=1e-3, epochs=epoch_count, **options
    )
    with closing(backend):
        initial_weights = copy_backend_weights(config, backend)
        initial_rows = backend.parameters[:12].copy()
        mean_change = 0
        losses = []
        for epoch in range(epoch_count):
            backend.parameters[:12] = initial_rows
            losses.append(backend.train_sync_steps(epoch, 1)[0, 0])
            mean_change += (backend.parameters[:12] - initial_rows)[:, :3] / epoch_count

    token_ids = config.token_ids[:30].tolist()
    noise_probabilities = config.word_counts**0.75 / (config.word_counts**0.75).sum()
    examples = []
    for position, target_id in enumerate(token_ids):
        noise_ids = [word for word in range(6) if word != target_id]
        left_context = token_ids[max(0, position - 2) : position]
        input_ids = left_context + token_ids[position + 1 : position + 3]
        labels = [1] + [-1] * len(noise_ids)
        loss_weights = [1, *(negative * noise_probabilities[noise_ids])]
        examples.append(reference.Example(input_ids, [target_id, *noise_ids], labels, loss_weights))
    expected_loss, gradient = reference.sum_losses_and_gradients(
        initial_weights, examples, uses_undivided_gradient=True
    )
    expected_change = -1e-3 * np.concatenate([gradient.inputs, gradient.outputs[0]])
    assert np.mean(losses) == pytest.approx(expected_loss, rel=0.03)
    assert np.linalg.norm(mean_change - expected_change) < 0.05 * np.linalg.norm(expected_change)


def test_training_on_replicas_equals_training_on_model_rows():
    def train_first_shard(uses_replicas):
        config, backend = create_config_and_backend(
            DOCUMENTS * 7, dim=20, workers=2, learning_rate=0.01
        )
        with closing(backend):
            backend._schedule_config = backend._schedule_config._replace(
                shard_count=1, sync_steps_per_epoch=1, uses_replicas=uses_replicas
            )
            assert config.schedule.worker_count == 2
            assert backend.train_sync_steps(0, 1)[0, 1] > 100
            return backend.parameters[: config.model_config.layout.extra_offset].copy()

    assert np.array_equal(train_first_shard(True), train_first_shard(False))


@pytest.mark.parametrize("period", [3, 12, 40, 60])
def test_periodic_text_does_not_diverge(period):
    tokens = list(range(period)) * 100
    documents = [tokens[index % period :][:240] for index in range(300)]
    model = train_small_model(documents, dim=100, epochs=4, workers=1)
    assert model.history[-1].loss < 4


@pytest.mark.parametrize("options", [{}, {"preset": "classic"}, {"subwords": True}], ids=str)
def test_plain_cbow_is_trained_in_blocks(options):
    _, backend = create_config_and_backend(DOCUMENTS, **options)
    with closing(backend):
        assert isinstance(backend._worker_states, CbowWorkerState)
