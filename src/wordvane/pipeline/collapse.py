"""Detection of collapsed embeddings, whose vectors all lie in nearly the same direction."""

import math
import warnings

import numpy as np

from wordvane.errors import WordvaneWarning
from wordvane.model import Model
from wordvane.options.declarations import ORIGIN_CHOSEN
from wordvane.reporting.summaries import get_training_length
from wordvane.runtime.option_syntax import format_option
from wordvane.search.top_k import normalize_l2
from wordvane.vectors.queries import Vectors

_MIN_CHECKED_SIZE = 10  # With fewer words or dimensions, similar vectors are normal.
_MAX_MEAN_COSINE = 0.9
_MAX_PRINCIPAL_AXIS_RATIO = 0.6
_SAMPLE_SIZE = 500


def warn_if_collapsed(model: Model) -> None:
    """Warn if too much weight decay or too little training has left the vectors uninformative."""
    vectors = model.vectors
    if min(len(vectors), vectors.dim) < _MIN_CHECKED_SIZE:
        return
    weight_decay = model.options["weight_decay"]
    length, unit = get_training_length(vectors.about)
    train_longer = f"Raise {format_option(f'{unit}s')}, which is {length:,}, or add text."
    if weight_decay and _compute_principal_axis_ratio(vectors) > _MAX_PRINCIPAL_AXIS_RATIO:
        if vectors.about["origins"]["weight_decay"] == ORIGIN_CHOSEN:
            # `weight_decay` was chosen automatically to suit the corpus, so the message recommends
            # more training instead of a lower `weight_decay`.
            message = f"The vectors are all alike, which means too little training. {train_longer}"
        else:
            message = (
                "The vectors have collapsed onto one line, because "
                f"{format_option('weight_decay', weight_decay)} is too strong for this corpus. "
                "Lower it, or set it to 0."
            )
    elif (mean_cosine := compute_mean_cosine(vectors)) > _MAX_MEAN_COSINE:
        message = (
            f"The vectors are all alike (mean cosine {mean_cosine:.2f}), which means too little "
            f"training. {train_longer}"
        )
    else:
        return
    warnings.warn(message, WordvaneWarning, stacklevel=3)


def compute_mean_cosine(vectors: Vectors) -> float:
    """Return the mean cosine similarity over all pairs of different words, in linear time."""
    unit_sum = np.einsum("i,ij->j", vectors.inverse_norms, vectors.matrix, dtype=np.float32)
    cosine_sum = float(unit_sum @ unit_sum) - np.count_nonzero(vectors.inverse_norms)
    return cosine_sum / (len(vectors) * (len(vectors) - 1))


def _compute_principal_axis_ratio(vectors: Vectors) -> float:
    """Return the mean squared cosine between a sample of the vectors and their principal axis."""
    unit_vectors = normalize_l2(vectors.matrix[:: math.ceil(len(vectors) / _SAMPLE_SIZE)])
    return float(np.linalg.eigvalsh(unit_vectors @ unit_vectors.T)[-1]) / len(unit_vectors)
