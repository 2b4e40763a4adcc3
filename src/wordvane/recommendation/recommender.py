"""Recommendations for baskets and histories.

A candidate's score is the weighted sum of the item-to-item scores from the items of the basket.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Unpack

import numpy as np
from scipy import sparse

from wordvane.corpus.vocabulary import UNK_TOKEN
from wordvane.errors import QueryError, WordvaneWarning
from wordvane.options.presets import has_item_tokens
from wordvane.options.value_types import UNLIMITED, make_float_type, make_integer_type
from wordvane.recommendation.item_scorer import (
    ORDERED_SCORER_CONFIG,
    UNORDERED_SCORER_CONFIG,
    ItemScorer,
    compute_dense_chunk_size,
)
from wordvane.runtime.option_syntax import format_option
from wordvane.search.candidates import find_item_row, select_candidate_rows
from wordvane.search.lookup import VectorLookup
from wordvane.search.neighbours import Rankings, track_slices
from wordvane.search.query_types import (
    KeyFilter,
    Neighbours,
    RecommendOptions,
    is_key,
    to_term_list,
)
from wordvane.search.top_k import Array, select_top_k
from wordvane.storage.embedding_data import Key
from wordvane.storage.native.container import Tensors
from wordvane.tokenization.suggestions import build_spelling_hint

# The row indices of a basket's distinct items, with the most recent item first.
type Basket = list[int]

CANDIDATES_PER_ITEM = 128  # Each item contributes scores to at least this many top candidates.
PREPARE_HINT = "For a file or a table, pass wordvane.prepare(log, preset='items', ...)."

# Older items of a history get exponentially smaller weights in a recommendation. For a model that
# was trained with this `window`, each item has half the weight of the next more recent item.
_HALF_RECENCY_WINDOW = 4
# An old item of a history whose recency weight is below this threshold adds nothing to the
# candidates' scores. Like all items of the history, it is still never recommended.
_MIN_RECENCY_WEIGHT = 1e-3
_MAX_LISTED_ITEMS = 5
_RECENCY_TYPE = make_float_type("a number above 0 and up to 1", lambda value: 0 < value <= 1)


class Recommender:
    """Ranks the items of a model for baskets.

    `weights` are those of a Model. If they have no output layer, cosine similarities are used.

    Attributes:
        is_ordered: Whether the model was trained on ordered histories instead of unordered baskets.
        recency: The default weight of an item relative to the next more recent one.
    """

    def __init__(self, vectors: VectorLookup, weights: Tensors) -> None:
        self.vectors = vectors
        options = vectors.about.get("options", {})
        window = options.get("window", "all")
        is_item_model = has_item_tokens(options.get("preset")) or options.get("order") is not None
        self.is_ordered: bool = is_item_model and window != "all"
        self.recency: float = window / (window + _HALF_RECENCY_WINDOW) if self.is_ordered else 1.0
        config = ORDERED_SCORER_CONFIG if self.is_ordered else UNORDERED_SCORER_CONFIG
        self._scorer = ItemScorer(vectors, weights, config)
        has_unk_token = options.get("unk") and UNK_TOKEN in vectors.index
        self._excluded_rows = [vectors.index[UNK_TOKEN]] if has_unk_token else []

    def recommend_items(
        self, items: Key | Iterable[Key], topn: int, **search: Unpack[RecommendOptions]
    ) -> Neighbours:
        """Return the `topn` best (item, score) pairs for one basket, which needs a known item."""
        basket = _to_item_list(items)
        if not basket:
            raise QueryError("The basket is empty. Pass at least one item.")
        if all(find_item_row(self.vectors, item) is None for item in basket):
            self.vectors.row(basket[0])  # This raises UnknownWordError with spelling suggestions.
        return self._build_recommendation_lists([basket], topn, search)[0]

    def recommend_batch(
        self, baskets: Iterable[object], topn: int, **search: Unpack[RecommendOptions]
    ) -> list[Neighbours]:
        """Return the `topn` best (item, score) pairs for each basket."""
        if is_key(baskets) or isinstance(baskets, Mapping) or hasattr(baskets, "columns"):
            raise QueryError(
                f"Expected a list of baskets, not a {type(baskets).__name__}. {PREPARE_HINT}"
            )
        self.warn_if_log_unordered(getattr(baskets, "findings", {}))
        return self._build_recommendation_lists(baskets, topn, search)

    def _build_recommendation_lists(
        self, baskets: Iterable[object], topn: int, search: RecommendOptions
    ) -> list[Neighbours]:
        """Return each basket's `topn` best (item, score) pairs, under the options in `search`."""
        if unknown_names := search.keys() - RecommendOptions.__optional_keys__:
            raise TypeError(
                f"recommend has no parameter {min(unknown_names)!r}. "
                "Its keywords are topn, within, exclude and recency."
            )
        keys = np.array(self.vectors.words, object)
        results = []
        for rows, scores in self.iterate_rankings(self.encode_baskets(baskets), topn, **search):
            result_counts = (scores > -np.inf).sum(axis=1).tolist()
            rankings = zip(keys[rows].tolist(), scores.tolist(), result_counts, strict=True)
            for items, item_scores, count in rankings:
                results.append(list(zip(items[:count], item_scores[:count], strict=True)))
        return results

    def warn_if_log_unordered(self, read_report: Mapping[str, Any]) -> None:
        """Warn if the model expects histories, but an event log was read with no `order` column."""
        layouts = read_report.get("layouts", ())
        has_unordered_log = any("group" in layout and "order" not in layout for layout in layouts)
        if self.is_ordered and has_unordered_log:
            option = format_option("order")
            warnings.warn(
                "The model was trained on ordered histories, but this log is read without "
                f"{option}, so its rows are assumed to be sorted from oldest to newest. If they "
                f"are not, set {option} to the column with the time.",
                WordvaneWarning,
                stacklevel=4,
            )

    def parse_basket(self, basket: object) -> Sequence[Key]:
        """Return the items of one basket of a batch. A string that is not an item is tokenized."""
        if not isinstance(basket, str) or basket in self.vectors.index:
            return _to_item_list(basket)
        tokenizer = self.vectors.data.tokenizer
        if not tokenizer or tokenizer.name in ("whitespace", "tokens"):
            return basket.split()
        return self.vectors.key_resolver.resolve_text(basket)

    def encode_baskets(self, baskets: Iterable[object]) -> list[Basket]:
        """Convert baskets to row indices, with a single warning about all unknown items."""
        index = self.vectors.index
        unknown_counts = Counter[Key]()
        encoded_baskets = []
        for basket in baskets:
            rows = dict[int, None]()  # An ordered set.
            for item in reversed(self.parse_basket(basket)):
                row = index[item] if item in index else find_item_row(self.vectors, item)
                if row is None:
                    unknown_counts[item] += 1
                else:
                    rows[row] = None
            encoded_baskets.append(list(rows))
        if message := _describe_unknown_items(unknown_counts, encoded_baskets):
            if len(encoded_baskets) == 1 and unknown_counts:
                first_unknown = str(next(iter(unknown_counts)))
                message += build_spelling_hint(first_unknown, self.vectors.key_resolver)
            warnings.warn(message, WordvaneWarning, stacklevel=5)
        return encoded_baskets

    def iterate_rankings(
        self,
        baskets: list[Basket],
        topn: int,
        *,
        within: KeyFilter = None,
        exclude: KeyFilter = (),
        recency: float | None = None,
    ) -> Iterator[Rankings]:
        """Return an iterator over the rankings for chunks of consecutive baskets."""
        make_integer_type(1, UNLIMITED).validate_value("topn", topn)
        recency = self.recency if recency is None else recency
        _RECENCY_TYPE.validate_value("recency", recency)
        candidate_rows = select_candidate_rows(self.vectors, within, exclude)
        candidate_rows = np.setdiff1d(candidate_rows, self._excluded_rows, assume_unique=True)
        basket_matrix = build_basket_matrix(baskets, recency, len(self.vectors))
        active_rows, active_weights = select_active_items(basket_matrix)
        if not len(active_rows):
            no_scores = sparse.csr_array((0, len(candidate_rows)))
            return rank_candidates(active_weights, no_scores, basket_matrix, candidate_rows, topn)

        scorer = self._scorer
        k = max(CANDIDATES_PER_ITEM, 2 * topn)
        cooccurrence_scores = scorer.compute_cooccurrence_scores(active_rows, candidate_rows, k)
        ease_weights = scorer.compute_local_ease_weights(active_rows, candidate_rows)
        # Co-occurrence probabilities are averaged over a basket's items, whereas regression (EASE)
        # weights are summed.
        weight_sums = np.maximum(basket_matrix.sum(axis=1), 1)
        mean_weights = sparse.diags_array(1 / weight_sums) @ basket_matrix
        item_weights = sparse.hstack([mean_weights[:, active_rows], active_weights], "csr")
        item_scores = sparse.vstack([cooccurrence_scores, ease_weights], "csr")
        odds_exponent = scorer.config.history_odds_exponent

        def compute_history_log_odds(chunk: slice) -> Array:
            """Return each candidate item's log odds, predicted from all items of a basket.

            `chunk` selects the baskets. The log odds are multiplied by `history_odds_exponent`.
            """
            return odds_exponent * scorer.compute_logits(mean_weights[chunk])[:, candidate_rows]

        compute_log_factors = compute_history_log_odds if odds_exponent else None
        return rank_candidates(
            item_weights, item_scores, basket_matrix, candidate_rows, topn, compute_log_factors
        )


def _to_item_list(basket: object) -> list[Key]:
    """Convert None, one item or an iterable of items to a list, and check the items' types."""
    items = to_term_list(basket, only_keys=True)
    if not set(map(type, items)) <= {str, int}:  # This is much faster than calling is_key.
        for item in items:
            if not is_key(item):
                raise QueryError(
                    f"An item must be a string or an integer, not {item!r:.60}. For several "
                    "baskets, call recommend_batch with a list of items for each."
                )
    return items


def _describe_unknown_items(unknown_counts: Counter[Key], baskets: list[Basket]) -> str:
    """Return a warning about unknown items and empty baskets, or "" if there are none."""
    sentences = []
    if unknown_counts:
        names = [f"{item!r:.60}" for item, _ in unknown_counts.most_common(_MAX_LISTED_ITEMS)]
        if len(unknown_counts) > _MAX_LISTED_ITEMS:
            names.append("...")
        sentences.append(f"Skipped unknown items ({len(unknown_counts):,}): {', '.join(names)}.")
    if empty_count := baskets.count([]):
        sentences.append(
            f"{empty_count:,} of {len(baskets):,} baskets have no known item and get no "
            "recommendations."
        )
    return " ".join(sentences)


def build_basket_matrix(baskets: list[Basket], recency: float, item_count: int) -> sparse.csr_array:
    """Return a baskets-by-items matrix, in which the item at index i has weight `recency ** i`.

    Negligible weights are stored as explicit zeros, so that every item of a basket has an entry.
    """
    sizes = np.fromiter(map(len, baskets), np.int64, len(baskets))
    offsets = np.append(0, sizes.cumsum())
    item_rows = np.fromiter(chain.from_iterable(baskets), np.int32, offsets[-1])
    indices_in_basket = np.arange(len(item_rows)) - offsets[:-1].repeat(sizes)
    weights = (recency**indices_in_basket).astype(np.float32)
    weights[weights < _MIN_RECENCY_WEIGHT] = 0
    return sparse.csr_array((weights, item_rows, offsets), (len(baskets), item_count))


def select_active_items(basket_matrix: sparse.csr_array) -> tuple[Array, sparse.csr_array]:
    """Return the items with a positive weight in any basket, and their columns of the matrix."""
    active_rows = np.unique(basket_matrix.indices[basket_matrix.data > 0])
    active_weights = basket_matrix[:, active_rows]
    active_weights.eliminate_zeros()
    return active_rows, active_weights


def rank_candidates(
    item_weights: sparse.csr_array,
    item_scores: sparse.csr_array,
    basket_matrix: sparse.csr_array,
    candidate_rows: Array,
    topn: int,
    compute_log_factors: Callable[[slice], Array] | None = None,
) -> Iterator[Rankings]:
    """Yield the `topn` candidates by `item_weights @ item_scores`, for chunks of baskets.

    A basket's own items, which are its entries in `basket_matrix`, are excluded. Ties go to the
    lower row. `compute_log_factors` returns, for a chunk of baskets, the logarithms of additional
    factors on the scores. These are normalized so that each basket's largest factor is 1.
    """
    basket_count, item_count = basket_matrix.shape
    basket_candidates = basket_matrix[:, candidate_rows]
    for chunk in track_slices(basket_count, compute_dense_chunk_size(item_count), "ranking"):
        scores = (item_weights[chunk] @ item_scores).toarray().astype(np.float32, copy=False)
        basket_entries = basket_candidates[chunk].tocoo().coords
        if compute_log_factors:
            log_factors = compute_log_factors(chunk)
            log_factors[basket_entries] = np.finfo(np.float32).min / 2
            scores *= np.exp(log_factors - log_factors.max(axis=1, keepdims=True))
        scores[basket_entries] = -np.inf
        columns, top_scores = select_top_k([scores], min(topn, len(candidate_rows)))
        is_empty_basket = np.diff(basket_matrix[chunk].indptr) == 0
        top_scores[is_empty_basket] = -np.inf
        yield Rankings(candidate_rows[columns], top_scores)
