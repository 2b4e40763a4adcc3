"""The formulas of analogy and odd-one-out queries, as functions on arrays.

`Vectors` and the gensim interface both call them, so they do not validate their arguments.
3CosAdd and 3CosMul are defined by Levy and Goldberg (2014).
"""

import math
from collections.abc import Sequence

import numpy as np

from wordvane.search.top_k import Array, normalize_l2

_3COSMUL_EPSILON = 1e-6  # Prevents a division by zero.


def compute_3cosadd_query(positive: Sequence[Array], negative: Sequence[Array]) -> Array:
    """Return sum(`positive`) - sum(`negative`), scaled to unit length unless it is zero.

    The caller normalizes and weights the vectors. The result is float64 if one of them is, and
    otherwise float32.
    """
    query = np.subtract(sum(positive), sum(negative))
    if query.dtype == np.float64:
        return query / (math.sqrt(query.dot(query)) or 1)
    return normalize_l2(query)


def compute_3cosmul_scores(cosines: Array, positive_count: int) -> Array:
    """Return each candidate's product of positive similarities divided by that of the negative.

    `cosines` has a row per query term and a column per candidate. Its first `positive_count`
    rows belong to the positive terms. Cosines are first mapped from [-1, 1] to [0, 1].
    """
    similarities = (1 + cosines) / 2
    numerators = similarities[:positive_count].prod(axis=0)
    return numerators / (similarities[positive_count:].prod(axis=0) + _3COSMUL_EPSILON)


def compute_centrality(vectors: Array) -> Array:
    """Return the dot product of each row with the normalized mean of all rows.

    The row with the lowest value is the odd one out.
    """
    return vectors @ normalize_l2(vectors.mean(axis=0))
