"""The CPU kernels, compared with the reference. test_builds.py repeats this for other CPUs."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference
from harness import assert_cpu_matches_reference, copy_backend_weights, create_config_and_backend
from samples import train_small_model
from wordvane import OptionError
from wordvane.errors import InsufficientDataError
from wordvane.kernels.state import COMPLETED_BATCH_COUNT, MAX_BATCH_COUNT
from wordvane.training import parameters
from wordvane.training.objectives import OBJECTIVES

# With few distinct words, rows repeat within windows and negative samples often equal the target.
DOCUMENTS = [list("abacabdeafga"), ["b"], list("hhbica")]
OPTIMIZERS = {
    "sgd": {},
    "batch": {"batch_size": 500},
    "adagrad": {"optimizer": "adagrad", "batch_size": 500},
}
ARCHITECTURES = {
    "skipgram": {"architecture": "skipgram"},
    "cbow": {"architecture": "cbow"},
    "cbow num_skips": {"architecture": "cbow", "num_skips": 3},
    "skipgram num_skips": {"architecture": "skipgram", "num_skips": 2},
    "flatten": {"architecture": "cbow", "flatten": True, "hidden_bias": True},
    "per-offset outputs": {"architecture": "skipgram", "word_order": True},
    "position weights": {"architecture": "cbow", "word_order": True, "hidden_bias": True},
}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_combination_matches_the_reference(objective, optimizer, architecture, monkeypatch):
    # This gives the group sizes of a large vocabulary.
    monkeypatch.setattr(parameters, "_SMALL_VOCABULARY_SIZE", 0)
    options = OPTIMIZERS[optimizer] | ARCHITECTURES[architecture]
    assert_cpu_matches_reference(DOCUMENTS, objective=objective, dim=19, window=3, **options)


@given(
    dim=st.sampled_from([1, 2, 15, 16, 17, 31, 100, 129, 300]),
    window=st.integers(1, 20),
    negative=st.integers(1, 40),
    architecture=st.sampled_from(["skipgram", "cbow"]),
    seed=st.integers(0, 2**63 - 1),
)
def test_any_size_matches_the_reference(dim, window, negative, architecture, seed):
    assert_cpu_matches_reference(
        [DOCUMENTS[0][:7], DOCUMENTS[2]],
        architecture=architecture,
        seed=seed,
        dim=dim,
        window=window,
        negative=negative,
        learning_rate=0.5 / (negative + 5),  # A diverging run would amplify rounding errors.
    )


def compute_first_step_deltas(idle_worker=None):
    """Return the change of each row in the first sync step of two workers."""
    document = np.random.default_rng(0).integers(2, size=9000).tolist()
    config, backend = create_config_and_backend(
        [document], architecture="cbow", num_skips=30, dim=8, workers=2, learning_rate=0.002
    )
    with closing(backend):
        rows = backend.parameters[: config.model_config.layout.extra_offset]
        initial_rows = rows.copy()
        if idle_worker is not None:
            batch_counters = backend._worker_states.batch_counters
            batch_counters[idle_worker, [COMPLETED_BATCH_COUNT, MAX_BATCH_COUNT]] = 1
        backend.train_sync_steps(0, 1)
        return rows - initial_rows


def test_the_merge_applies_the_scaled_sum_of_the_workers_changes():
    worker_deltas = np.stack([compute_first_step_deltas(0), compute_first_step_deltas(1)], axis=1)
    expected = [reference.merge_deltas(row_deltas) for row_deltas in worker_deltas]
    assert not np.allclose(expected, worker_deltas.sum(axis=1), atol=1e-3)
    np.testing.assert_allclose(compute_first_step_deltas(), expected, atol=1e-5)


def test_evaluating_the_loss_changes_no_weight():
    config, backend = create_config_and_backend(DOCUMENTS, dim=5, optimizer="adagrad")
    with closing(backend):
        before = copy_backend_weights(config, backend)
        assert backend.evaluate_loss(config.token_ids)[1] > 0
        after = copy_backend_weights(config, backend)
    assert all(map(np.array_equal, before.get_arrays(), after.get_arrays()))


def test_any_corpus_trains_or_is_rejected():
    trained_count = 0

    @given(
        documents=st.lists(st.lists(st.integers(0, 30), max_size=300), min_size=1, max_size=6),
        repeat_count=st.sampled_from([1, 1, 40]),
        options=st.fixed_dictionaries(
            {
                "objective": st.sampled_from(list(OBJECTIVES)),
                "dim": st.integers(1, 40),
                "workers": st.integers(1, 5),
            },
            optional={
                "architecture": st.sampled_from(["skipgram", "cbow"]),
                "window": st.sampled_from([1, 2, 9, 40, "all"]),
                "batch_size": st.sampled_from([1, 7, 300, "all"]),
                "min_count": st.integers(1, 3),
                "sample": st.sampled_from([0.0, 0.01]),
                **dict.fromkeys(["word_order", "subwords", "unk", "hidden_bias"], st.booleans()),
            },
        ),
    )
    def check_training(documents, repeat_count, options):
        nonlocal trained_count
        if options.get("word_order") and options.get("window") == "all":
            with pytest.raises(OptionError):
                train_small_model(documents, **options)
            return
        corpus = documents * repeat_count
        try:
            model = train_small_model(corpus, epochs=1, learning_rate=0.002, **options)
        except InsufficientDataError:
            return
        assert np.isfinite(model.vectors.matrix).all()
        trained_count += 1

    check_training()
    assert trained_count >= 15  # About 25 of the 40 generated cases have enough data.
