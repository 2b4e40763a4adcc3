"""The Gauss-Seidel solver for ridge regression."""

import numpy as np

import reference
from wordvane.kernels.ridge import run_gauss_seidel_sweep

PENALTY = 3.0


def fit_random_problem(holds_out_odd_rows):
    """Return random features and targets, and the predictions and weights after 50 sweeps."""
    generator = np.random.default_rng(0)
    features = generator.random((40, 25)) < 0.2
    targets = generator.normal(size=(40, 16))
    feature_starts = np.append(0, features.sum(axis=0).cumsum())
    row_indices = np.nonzero(features.T)[1].astype(np.int32)
    residuals = targets.astype(np.float32)
    weights = np.zeros((25, 16), np.float32)
    for _ in range(50):
        run_gauss_seidel_sweep(
            residuals, weights, feature_starts, row_indices, PENALTY, holds_out_odd_rows
        )
    return features.astype(float), targets, targets - residuals, weights


def test_sweeps_converge_to_the_exact_solution():
    features, targets, predictions, weights = fit_random_problem(holds_out_odd_rows=False)
    expected = reference.compute_ridge_predictions(features, targets, PENALTY)
    np.testing.assert_allclose(predictions, expected, atol=1e-5)
    np.testing.assert_allclose(features @ weights, expected, atol=1e-5)


def test_held_out_odd_rows_do_not_affect_the_weights():
    features, targets, predictions, _ = fit_random_problem(holds_out_odd_rows=True)
    even_features = features[::2]
    gram_matrix = even_features.T @ even_features + PENALTY * np.eye(25)
    expected_weights = np.linalg.solve(gram_matrix, even_features.T @ targets[::2])
    np.testing.assert_allclose(predictions, features @ expected_weights, atol=1e-5)
