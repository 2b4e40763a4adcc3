"""Projection of vectors to two dimensions, by t-SNE or PCA, and their clustering by k-means."""

import logging
import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy.linalg import orthogonal_procrustes
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.manifold import TSNE

from wordvane.errors import OptionError
from wordvane.runtime.option_syntax import format_option
from wordvane.runtime.progress import report_progress
from wordvane.search.top_k import Array, normalize_l2

_PROGRESS_INTERVAL_ITERATIONS = 25
# For plots with at most this many points, t-SNE is configured to produce less compact clusters,
# which leaves room for a text label at every point.
_MAX_SPREAD_POINTS = 200
# Above this many points, t-SNE interpolates its forces on a grid by FFT instead of Barnes-Hut.
_MAX_BARNES_HUT_POINTS = 2_000
# These t-SNE settings use a coarser interpolation grid and fewer iterations than openTSNE's
# defaults. They preserve as many neighbours, in a fraction of the time.
_FFT_TSNE_SETTINGS: dict[str, Any] = {
    "perplexity": 15,
    "early_exaggeration_iter": 125,
    "n_iter": 375,
    "negative_gradient_method": "fft",
    "ints_in_interval": 1.5,
    "min_num_intervals": 20,
}

logging.getLogger("openTSNE").setLevel(logging.ERROR)


def project_to_2d(vectors: Array, method: str, seed: int) -> Array:
    """Return a 2-D point for each vector.

    "tsne" and "pca" project the unit vectors, because queries compare only directions.
    """
    if method == "raw":
        if vectors.shape[1] != 2:
            raise OptionError(
                f"{format_option('method', 'raw')} needs vectors of dim 2, not "
                f"{vectors.shape[1]}. Use tsne or pca instead."
            )
        return vectors.astype(np.float64)
    unit_vectors = normalize_l2(vectors).astype(np.float64)
    pca_points = project_onto_principal_components(unit_vectors - unit_vectors.mean(axis=0), 2)
    # Up to three points lie in a plane, so PCA shows them exactly.
    if method == "pca" or len(vectors) < 4 or pca_points.std() < 1e-9:
        return pca_points
    initial_points = pca_points * (1e-4 / pca_points[:, 0].std())
    initial_points += np.random.default_rng(seed).normal(0, 1e-6, pca_points.shape)
    return _run_tsne(unit_vectors, initial_points, seed % 2**32)


def _run_tsne(vectors: Array, initial_points: Array, seed: int) -> Array:
    """Run openTSNE or, where that has no wheel, scikit-learn's slower t-SNE."""
    is_large = len(vectors) > _MAX_BARNES_HUT_POINTS
    settings = _FFT_TSNE_SETTINGS if is_large else _build_barnes_hut_settings(len(vectors))
    if not find_spec("openTSNE"):
        # scikit-learn's t-SNE has no degrees-of-freedom parameter to spread clusters out. Stopping
        # early keeps them wide enough for their labels.
        iteration_count = 400 if len(vectors) <= _MAX_SPREAD_POINTS else 1000
        fallback = TSNE(
            perplexity=settings["perplexity"],
            max_iter=iteration_count,
            init=initial_points,
            random_state=seed,
        )
        return fallback.fit_transform(vectors).astype(np.float64)
    import openTSNE

    total = settings["early_exaggeration_iter"] + settings["n_iter"]
    iterations = iter(
        range(_PROGRESS_INTERVAL_ITERATIONS, total + 1, _PROGRESS_INTERVAL_ITERATIONS)
    )
    tsne = openTSNE.TSNE(
        **settings,
        initialization=initial_points,
        neighbors="exact",
        callbacks=lambda *_: report_progress(next(iterations) / total),
        callbacks_every_iters=_PROGRESS_INTERVAL_ITERATIONS,
        random_state=seed,
    )
    return np.array(tsne.fit(vectors))


def _build_barnes_hut_settings(point_count: int) -> dict[str, Any]:
    return {
        "perplexity": max(1, min(30, point_count // 12 + 2, (point_count - 1) // 3)),
        "early_exaggeration_iter": 250,
        "n_iter": 500,
        "negative_gradient_method": "bh",
        # More degrees of freedom spread each cluster out, which leaves room for labels.
        "dof": 8 if point_count <= _MAX_SPREAD_POINTS else 1,
    }


def align_points(points: Array, anchors: Array, targets: Array) -> Array:
    """Apply to `points` the rotation or reflection that best maps `anchors` onto `targets`."""
    rotation, _ = orthogonal_procrustes(
        anchors - anchors.mean(axis=0), targets - targets.mean(axis=0)
    )
    return points @ rotation


def project_onto_principal_components(rows: Array, count: int) -> Array:
    """Return the coordinates of `rows` along their first `count` right singular vectors."""
    directions = np.linalg.svd(rows, full_matrices=False)[2][:count]
    # A singular vector's sign is arbitrary, so make its largest entry positive.
    signs = np.sign(np.take_along_axis(directions, np.abs(directions).argmax(1)[:, None], 1))
    return np.pad(rows @ (directions * signs).T, ((0, 0), (0, count - len(directions))))


def assign_clusters(vectors: Array, count: int, seed: int) -> Array:
    """Return each vector's k-means cluster, computed on the unit vectors before any projection."""
    k_means = KMeans(min(count, len(vectors)), n_init=3, random_state=seed % 2**32)
    # scikit-learn warns if identical vectors leave fewer clusters than requested.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return k_means.fit_predict(normalize_l2(vectors))
