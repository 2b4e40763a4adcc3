"""Comparisons with TensorFlow's results, which fixtures/make_tensorflow.py recorded."""

import numpy as np
import pytest

import recipes
import reference
import wordvane
from samples import FIXTURES_DIRECTORY, make_topic_documents

EXPECTED = dict(np.load(FIXTURES_DIRECTORY / "tensorflow.npz"))


@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
def test_loss_gradients_and_adagrad_step_match_tensorflow(architecture):
    step = recipes.run_sampled_softmax_step(architecture)
    _, gradient = reference.sum_losses_and_gradients(step.initial_weights, step.examples)
    assert np.array_equal(step.candidate_ids, EXPECTED[f"{architecture} samples"])
    assert step.mean_loss == pytest.approx(EXPECTED[f"{architecture} loss"], abs=1e-5)
    for name in recipes.PARAMETER_NAMES:
        key = f"{architecture} {name}"
        mean_gradient = getattr(gradient, name).squeeze() / len(step.examples)
        final_weights = getattr(step.final_weights, name).squeeze()
        np.testing.assert_allclose(mean_gradient, EXPECTED[f"{key} gradient"], atol=1e-5)
        np.testing.assert_allclose(final_weights, EXPECTED[key], atol=1e-5)


def test_expected_counts_match_the_log_uniform_sampler():
    # TensorFlow does not report its trial count, so one of all plausible counts must match.
    counts = [
        reference.compute_expected_count(np.arange(50), 50, 20, trial_count)
        for trial_count in range(20, 200)
    ]
    assert np.abs(np.array(counts) - EXPECTED["expected counts"]).max(axis=1).min() < 1e-6


def test_the_textbook_preset_matches_the_losses_and_vectors_of_tensorflow():
    model = wordvane.train(recipes.ROYALTY_SENTENCES, preset="textbook", progress=False)
    losses = [model.history[epoch].loss for epoch in recipes.CHECKED_EPOCHS]
    np.testing.assert_allclose(losses, EXPECTED["textbook losses"], atol=1e-4)
    np.testing.assert_allclose(model.vectors.matrix, EXPECTED["textbook vectors"], atol=1e-2)


def test_the_tutorial_preset_initializes_and_normalizes_like_tensorflow():
    options = {"preset": "tensorflow-tutorial", "max_vocab": 50, "negative": 8}
    untrained = recipes.build_untrained_model(make_topic_documents(), **options)
    assert (len(untrained.vectors), untrained.vectors.words[0]) == (50, "UNK")
    assert 0.99 < np.abs(untrained.inputs).max() <= 1
    assert np.abs(untrained.weights["outputs"]).max() <= 2 / 128**0.5
    assert untrained.weights["outputs"].std() == pytest.approx(0.88 / 128**0.5, rel=0.05)
    assert not untrained.weights["output_biases"].any()
    vectors = wordvane.train(make_topic_documents(), steps=50, progress=False, **options).vectors
    np.testing.assert_allclose(np.linalg.norm(vectors.matrix, axis=1), 1, atol=1e-6)
