"""Item-to-item scores, computed from the vectors of a model.

A recommendation adds two kinds of score. Co-occurrence scores are the softmax probabilities that
other items occur with an item, so they favour popular items. Local EASE weights, which are ridge
regression coefficients between neighbours, favour the items with the nearest vectors, such as other
colours of the same product. The constants were tuned together on the training files of
benchmarks/items.py.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from wordvane.search.lookup import VectorLookup
from wordvane.search.neighbours import find_neighbours, track_slices
from wordvane.search.top_k import Array, normalize_l2
from wordvane.storage.embedding_data import estimate_zipf_counts
from wordvane.storage.native.container import Tensors

MAX_SCORES_PER_CHUNK = 1 << 22  # This bounds the size of dense temporary score matrices.

# With fewer rows in a matrix product, reading the item matrix costs more than the multiplication.
_MIN_CHUNK_ROW_COUNT = 32
_EASE_NEIGHBOUR_COUNT = 32
_RIDGE_PENALTY = 0.1
# A regression (EASE) weight from an item to its neighbour is multiplied by
# (neighbour's count / item's count) to this power, which favours popular neighbours.
_EASE_POPULARITY_EXPONENT = 0.3
# If the model's output weights are missing or cannot score item pairs, the co-occurrence logit of a
# candidate item is _COSINE_LOGIT_SCALE * cosine + _COSINE_POPULARITY_EXPONENT * log(its count).
_COSINE_LOGIT_SCALE = 6.0
_COSINE_POPULARITY_EXPONENT = 0.9
# If a model has no item counts, they are estimated by Zipf's law from each item's rank plus an
# offset. The offset is this fraction of the number of items, so that the top-ranked items get
# similar counts.
_ZIPF_RANK_OFFSET_FRACTION = 0.03


@dataclass(frozen=True)
class ItemScorerConfig:
    """The hyperparameters that differ between unordered baskets and ordered histories."""

    inverse_temperature: float  # The factor on the co-occurrence logits.
    popularity_discount: float  # This is subtracted from the exponent of a candidate's count.
    ease_weight: float  # The weight of the EASE term relative to the co-occurrence term.
    # A candidate item's score is multiplied by odds ** history_odds_exponent, where the odds are
    # the model's prediction for that item from all items of the user's history. The exponent is 0
    # for unordered baskets, because this factor lowers their hit rate.
    history_odds_exponent: float


UNORDERED_SCORER_CONFIG = ItemScorerConfig(
    inverse_temperature=0.85, popularity_discount=0.1, ease_weight=0.02, history_odds_exponent=0.0
)
ORDERED_SCORER_CONFIG = ItemScorerConfig(
    inverse_temperature=0.7, popularity_discount=0.2, ease_weight=0.005, history_odds_exponent=0.5
)


class _LogitTerms(NamedTuple):
    """logit(i, j) = scale * sum(left[i] @ right[j] for left, right in matrix_pairs) + prior[j]."""

    matrix_pairs: list[tuple[Array, Array]]
    scale: float
    prior: Array


class ItemScorer:
    """Computes the co-occurrence scores and ridge regression (EASE) weights between items."""

    def __init__(self, vectors: VectorLookup, weights: Tensors, config: ItemScorerConfig) -> None:
        self._vectors = vectors
        self._weights = weights
        self.config = config

    @cached_property
    def _item_counts(self) -> Array:
        """The count of each item, estimated from its rank if the file has no counts."""
        if self._vectors.counts is not None:
            return np.maximum(self._vectors.counts, 1).astype(np.float32)
        item_count = len(self._vectors)
        rank_offset = _ZIPF_RANK_OFFSET_FRACTION * item_count
        return estimate_zipf_counts(item_count, rank_offset=rank_offset, dtype=np.float32)

    @cached_property
    def _logit_terms(self) -> _LogitTerms:
        """The matrices, scale and popularity prior that give two items' co-occurrence logit."""
        options = self._vectors.about.get("options", {})
        if "outputs" in self._weights and _has_pairwise_logits(options):
            # For inputs u, outputs v and negative sampling exponent e, u_i @ v_j estimates
            # log P(j | i) - e * log count_j. By Bayes' rule, u_j @ v_i estimates
            # log P(j | i) - log count_j, up to a term that depends only on i. The mean of the two
            # estimates has half the variance.
            inputs = self._weights.get("inputs", self._vectors.matrix)
            outputs = self._weights["outputs"][0]
            matrix_pairs = [(inputs, outputs), (outputs, inputs)]
            scale = 0.5
            count_exponent = (1 + options["noise_exponent"]) / 2
        else:
            unit_vectors = normalize_l2(self._vectors.matrix)
            matrix_pairs = [(unit_vectors, unit_vectors)]
            scale = _COSINE_LOGIT_SCALE
            count_exponent = _COSINE_POPULARITY_EXPONENT
        count_exponent -= self.config.popularity_discount
        inverse_temperature = self.config.inverse_temperature
        prior = np.float32(inverse_temperature * count_exponent) * np.log(self._item_counts)
        return _LogitTerms(matrix_pairs, inverse_temperature * scale, prior)

    def compute_logits(self, basket_weights: sparse.csr_array) -> Array:
        """Return the co-occurrence logit of every item for each basket.

        Each row of `basket_weights` has the weights with which a basket's items are averaged.
        """
        matrix_pairs, scale, prior = self._logit_terms
        item_rows = np.unique(basket_weights.indices)
        basket_weights = basket_weights[:, item_rows]
        logits = np.tile(prior, (basket_weights.shape[0], 1))
        for left, right in matrix_pairs:
            logits += (basket_weights @ left[item_rows] * np.float32(scale)) @ right.T
        return logits

    def compute_cooccurrence_scores(
        self, item_rows: Array, candidate_rows: Array, k: int
    ) -> sparse.csr_array:
        """Return, for each of `item_rows`, the softmax probabilities of its `k` best candidates.

        The softmax is over all other items. The result has a column for each of `candidate_rows`.
        """
        item_count = len(self._vectors)
        chunk_size = compute_dense_chunk_size(item_count)
        score_chunks = []
        for chunk in track_slices(len(item_rows), chunk_size, "co-occurring items"):
            rows = item_rows[chunk]
            one_hot = _build_csr_array(rows[:, None], np.ones(len(rows), np.float32), item_count)
            logits = self.compute_logits(one_hot)
            logits[np.arange(len(rows)), rows] = np.finfo(np.float32).min
            logits -= logits.max(axis=1, keepdims=True)
            odds = np.exp(logits, out=logits)
            candidate_odds = odds if len(candidate_rows) == item_count else odds[:, candidate_rows]
            top_odds = _select_top_k_sparse(candidate_odds, k)
            score_chunks.append(sparse.diags_array(1 / odds.sum(axis=1)) @ top_odds)
        return sparse.vstack(score_chunks, "csr")

    def compute_local_ease_weights(
        self, item_rows: Array, candidate_rows: Array
    ) -> sparse.csr_array:
        """Return each item's coefficient in the ridge regression of each of its nearest neighbours.

        This is the EASE recommender (Steck, 2019) restricted to the item's nearest neighbours, with
        squared cosines in place of co-occurrence counts. Regression discounts redundant items: ten
        near-duplicates in a basket add about 1 in total to a similar candidate's score, whereas
        summed cosines would add about 10.
        """
        vectors = self._vectors
        neighbour_count = min(_EASE_NEIGHBOUR_COUNT, len(vectors) - 1)
        values_per_item = _EASE_NEIGHBOUR_COUNT * max(vectors.dim, _EASE_NEIGHBOUR_COUNT)
        chunk_size = max(1, MAX_SCORES_PER_CHUNK // values_per_item)
        penalty = _RIDGE_PENALTY * np.eye(neighbour_count + 1, dtype=np.float32)
        weight_chunks = []
        for chunk in track_slices(len(item_rows), chunk_size, "similar items"):
            rows = item_rows[chunk]
            neighbour_rows, cosines = find_neighbours(vectors, rows, neighbour_count)
            local_rows = np.column_stack([rows, neighbour_rows])
            unit_vectors = vectors.matrix[local_rows] * vectors.inverse_norms[local_rows][..., None]
            # Squaring would make a vector with a negative cosine look similar, so it is zeroed.
            unit_vectors[:, 1:][cosines <= 0] = 0
            # For the inverse P of the regularized Gram matrix, -P_ij / P_jj is the coefficient of
            # item i in the regression of item j on all others.
            precision = np.linalg.inv(np.square(unit_vectors @ unit_vectors.mT) + penalty)
            weights = -precision[:, 0, 1:] / np.diagonal(precision, 0, 1, 2)[:, 1:]
            count_ratios = self._item_counts[neighbour_rows] / self._item_counts[rows, None]
            weights *= count_ratios**_EASE_POPULARITY_EXPONENT
            weights *= self.config.ease_weight
            weight_chunks.append(_build_csr_array(neighbour_rows, weights, len(vectors)))
        return sparse.vstack(weight_chunks, "csr")[:, candidate_rows]


def compute_dense_chunk_size(item_count: int) -> int:
    """Return how many rows of scores to compute at a time, if each has a score for every item."""
    return max(_MIN_CHUNK_ROW_COUNT, MAX_SCORES_PER_CHUNK // 4 // item_count)


def _has_pairwise_logits(options: Mapping[str, object]) -> bool:
    """Return whether input @ output is the log odds of an item pair, regardless of position."""
    return options["objective"] == "negative" and not options["word_order"]


def _select_top_k_sparse(scores: Array, k: int) -> sparse.csr_array:
    """Return a sparse copy of `scores` with only the `k` largest values of each row."""
    k = min(k, scores.shape[1])
    columns = np.argpartition(scores, -k, axis=1)[:, -k:]
    return _build_csr_array(columns, np.take_along_axis(scores, columns, axis=1), scores.shape[1])


def _build_csr_array(columns: Array, values: Array, column_count: int) -> sparse.csr_array:
    """Build a sparse matrix whose row i has `values[i]` at the indices `columns[i]`."""
    row_offsets = np.arange(len(columns) + 1, dtype=np.int32) * columns.shape[1]
    return sparse.csr_array(
        (values.ravel(), columns.astype(np.int32).ravel(), row_offsets),
        (len(columns), column_count),
    )
