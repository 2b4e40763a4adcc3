"""Item-kNN, a baseline that recommends from co-occurrence counts and needs no training."""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from wordvane.recommendation.item_scorer import MAX_SCORES_PER_CHUNK
from wordvane.recommendation.recommender import (
    CANDIDATES_PER_ITEM,
    Basket,
    build_basket_matrix,
    rank_candidates,
    select_active_items,
)
from wordvane.runtime.chunks import iterate_slices
from wordvane.search.neighbours import Rankings
from wordvane.search.top_k import Array

_DISCOUNT_GRID = (0.5, 0.35, 0.2, 0.0)
_POWER_GRID = (1, 2, 3, 4)
_RECENCY_GRID = (1.0, 0.8, 0.5, 0.2)


class ItemKnnConfig(NamedTuple):
    """The hyperparameters of item-kNN.

    Item i gives item j the score (n_ij / (n_i ** (1 - discount) * n_j ** discount)) ** power,
    where n counts the baskets that contain the items. A discount of 0.5 gives the cosine
    similarity, and 0 gives P(j | i). `recency` is a decay factor: an item's weight relative to
    the next more recent item.
    """

    discount: float = 0.5
    power: int = 1
    recency: float = 1.0


class ItemKnn:
    """Ranks items by how often they occur with a basket's items in `training_baskets`."""

    def __init__(self, training_baskets: list[Basket], item_count: int) -> None:
        self._basket_item_matrix = build_basket_matrix(training_baskets, 1.0, item_count)
        self._item_basket_matrix = self._basket_item_matrix.T.tocsr()
        self._item_counts = np.maximum(self._basket_item_matrix.sum(axis=0), 1)

    def iterate_rankings(
        self, baskets: list[Basket], topn: int, config: ItemKnnConfig
    ) -> Iterator[Rankings]:
        """Return an iterator over the rankings for chunks of consecutive baskets."""
        _, rankings = next(self._iterate_config_rankings(baskets, topn, [config]))
        return rankings

    def iterate_grid_rankings(
        self, baskets: list[Basket], topn: int, is_ordered: bool
    ) -> Iterator[tuple[ItemKnnConfig, Iterator[Rankings]]]:
        """Yield each configuration of the hyperparameter grid with its rankings."""
        for discount in _DISCOUNT_GRID:
            grid = product(_POWER_GRID, _RECENCY_GRID if is_ordered else [1.0])
            configs = [ItemKnnConfig(discount, power, recency) for power, recency in grid]
            yield from self._iterate_config_rankings(baskets, topn, configs)

    def _iterate_config_rankings(
        self, baskets: list[Basket], topn: int, configs: list[ItemKnnConfig]
    ) -> Iterator[tuple[ItemKnnConfig, Iterator[Rankings]]]:
        """Yield each of `configs` with its rankings of recommended items for `baskets`.

        All must have the same popularity `discount`, because they share one similarity matrix.
        """
        all_rows = np.arange(len(self._item_counts))
        matrices_by_recency = {
            recency: build_basket_matrix(baskets, recency, len(all_rows))
            for recency in {config.recency for config in configs}
        }
        # `recency` is a decay factor, so its largest value leaves the most items a nonzero weight.
        active_rows, _ = select_active_items(matrices_by_recency[max(matrices_by_recency)])
        k = max(CANDIDATES_PER_ITEM, 2 * topn)
        similarities = self._compute_similarities(active_rows, configs[0].discount, k)
        for config in configs:
            basket_matrix = matrices_by_recency[config.recency]
            item_weights = basket_matrix[:, active_rows]
            item_scores = similarities.power(config.power)
            yield config, rank_candidates(item_weights, item_scores, basket_matrix, all_rows, topn)

    def _compute_similarities(self, item_rows: Array, discount: float, k: int) -> sparse.csr_array:
        """Return the `k` largest normalized co-occurrence counts of each of `item_rows`."""
        item_count = len(self._item_counts)
        divisors = self._item_counts**discount
        columns = []
        values = []
        for chunk in iterate_slices(len(item_rows), max(1, MAX_SCORES_PER_CHUNK // item_count)):
            rows = item_rows[chunk]
            pair_counts = self._item_basket_matrix[rows] @ self._basket_item_matrix
            for row, (start, stop) in zip(rows, pairwise(pair_counts.indptr), strict=True):
                other_rows = pair_counts.indices[start:stop]
                scores = pair_counts.data[start:stop] * (other_rows != row) / divisors[other_rows]
                top_indices = np.argsort(-scores, kind="stable")[:k]
                columns.append(other_rows[top_indices])
                values.append(scores[top_indices] / self._item_counts[row] ** (1 - discount))
        row_offsets = np.cumsum([0, *map(len, columns)])
        return sparse.csr_array(
            (np.concatenate(values), np.concatenate(columns), row_offsets),
            (len(item_rows), item_count),
        )
