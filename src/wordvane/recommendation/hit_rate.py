"""Leave-one-out evaluation of recommendations, compared with two baselines.

One item is held out of each test sequence, and the others are the input basket. A hit is a test
case whose held-out item is among the top k recommendations.
"""

import math
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from wordvane.errors import CorpusError, WordvaneWarning
from wordvane.options.value_types import UNLIMITED, make_choice_type, make_integer_type
from wordvane.recommendation.item_knn import ItemKnn, ItemKnnConfig
from wordvane.recommendation.recommender import PREPARE_HINT, Basket, Recommender
from wordvane.runtime.option_syntax import format_option, is_command_line
from wordvane.search.candidates import find_item_row
from wordvane.search.evaluation_score import Score
from wordvane.search.neighbours import Rankings
from wordvane.search.top_k import Array
from wordvane.storage.embedding_data import Key

# The row index of each item in chronological order. Unknown items have negative ids.
type ItemSequence = list[int]

UNKNOWN_ROW = -1

_FOLD_COUNT = 5
# A test sequence is suspected to be in the training data if it ends with the same items as a
# training sequence, compared over this many items. Such a match rarely occurs by chance.
_LEAK_SUFFIX_LENGTH = 5
# The warning about test data in the training set compares each item's test count with its training
# count. Items with equal counts must outnumber by this factor the items with a higher test count or
# those with a lower one, whichever are fewer.
_LEAK_MATCHES_PER_MISMATCH = 10
_MAX_TUNING_CASE_COUNT = 3000


@dataclass(frozen=True)
class ItemScore(Score):
    """The hit rate of one recommendation method, as `Model.hit_rate` returns it.

    `value` is the hit rate over the `covered` test cases. `total` is the number of sequences with
    at least two distinct items.

    Attributes:
        ndcg: The normalized discounted cumulative gain: a hit at rank r counts 1 / log2(1 + r).
        catalogue: The catalogue coverage: the fraction of all items that were ever recommended.
        left_out: The number of sequences that were not scored, for each reason.
        settings: The parameters of the method, such as the tuned hyperparameters of item-kNN.
    """

    ndcg: float = 0.0
    catalogue: float = 0.0
    left_out: dict[str, int] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def standard_error(self) -> float:
        """The standard error of the hit rate, with add-one smoothing so that it is never 0."""
        rate = ((self.value or 0) * self.covered + 1) / (self.covered + 2)
        return float(np.sqrt(rate * (1 - rate) / self.covered))


class HoldOutCases(NamedTuple):
    """Leave-one-out test cases. The first three fields have one element per case."""

    input_baskets: list[Basket]
    target_rows: Array  # The held-out items.
    sequence_indices: Array  # The index of the sequence that each case was made from.
    skip_counts: Counter[str]  # The number of sequences that gave no case, for each reason.


def evaluate_hit_rates(
    recommender: Recommender,
    sequences: Iterable[object],
    k: int = 10,
    hold_out: str | None = None,
    seed: int = 1,
    known: Iterable[object] | None = None,
    recency: float | None = None,
) -> list[ItemScore]:
    """Score `recommender`, item-kNN and the most popular items on the same test cases.

    The baselines are fitted on `known`, the training sequences. Without them, item-kNN is fitted on
    `sequences` by five-fold cross-validation, and popularity follows the vocabulary's order.
    In item-kNN's settings, `counted_in` names the sequences that it was fitted on.
    """
    make_integer_type(1, UNLIMITED).validate_value("k", k)
    hold_out = hold_out or ("last" if recommender.is_ordered else "random")
    make_choice_type("random", "last").validate_value("hold_out", hold_out)
    item_count = len(recommender.vectors)
    k = min(k, item_count)
    test_sequences = encode_item_sequences(recommender, sequences)
    cases = make_hold_out_cases(test_sequences, hold_out, seed)
    eligible_count = len(test_sequences) - cases.skip_counts["only one item"]
    if not cases.input_baskets:
        raise CorpusError(
            f"None of the {eligible_count:,} sequences with two or more items can be scored, "
            "because their items are not in the model. Check that the item ids match."
        )
    training_sequences = None if known is None else encode_item_sequences(recommender, known)
    if training_sequences is not None and not any(map(_make_basket, training_sequences)):
        raise CorpusError(
            f"{format_option('known')} has none of the model's items. Pass the sequences that the "
            "model was trained on."
        )
    recommender.warn_if_log_unordered(getattr(sequences, "findings", {}))
    _warn_if_test_data_leaked(test_sequences, training_sequences, recommender.vectors.counts)

    knn_config = _tune_item_knn(training_sequences or test_sequences, item_count, k, hold_out, seed)
    if training_sequences is None:
        knn_source = "the other test sequences"
        knn_rows = _recommend_by_cross_fitting(test_sequences, cases, item_count, k, knn_config)
        rows_by_popularity = np.arange(item_count)
    else:
        knn_source = "the known sequences"
        training_baskets = list(map(_make_basket, training_sequences))
        knn = ItemKnn(training_baskets, item_count)
        knn_rankings = knn.iterate_rankings(cases.input_baskets, k, knn_config)
        knn_rows = collect_recommended_rows(knn_rankings)
        rows_by_popularity = np.argsort(-_count_items(training_baskets, item_count), stable=True)
    model_rankings = recommender.iterate_rankings(cases.input_baskets, k, recency=recency)
    popular_rows = _recommend_most_popular(rows_by_popularity, cases.input_baskets, k)

    def score_method(name: str, recommended_rows: Array, **settings: object) -> ItemScore:
        """Return the hit rate, NDCG and catalogue coverage of one method's recommendations.

        `catalogue` is that coverage: the fraction of all items that were recommended. `left_out`
        counts the skipped test sequences by reason.
        """
        hit_rate, ndcg = compute_hit_rate_and_ndcg(recommended_rows, cases.target_rows)
        distinct_rows = np.unique(recommended_rows[recommended_rows != UNKNOWN_ROW])
        return ItemScore(
            name,
            f"hit rate at {k}",
            hit_rate,
            covered=len(cases.input_baskets),
            total=eligible_count,
            ndcg=ndcg,
            catalogue=len(distinct_rows) / item_count,
            left_out=dict(cases.skip_counts),
            settings=settings,
        )

    return [
        score_method("recommend", collect_recommended_rows(model_rankings), hold_out=hold_out),
        score_method("item-kNN", knn_rows, counted_in=knn_source, **knn_config._asdict()),
        score_method("most popular", popular_rows),
    ]


def _warn_if_test_data_leaked(
    test_sequences: list[ItemSequence],
    training_sequences: list[ItemSequence] | None,
    training_counts: Array | None,
) -> None:
    """Warn if the model or the baselines appear to have been fitted on the test sequences."""
    if training_counts is not None and _is_test_data_in_training_counts(
        test_sequences, training_sequences, training_counts
    ):
        problem = "The model appears to have been trained on test sequences"
    elif training_sequences is not None and _has_mostly_shared_suffixes(
        test_sequences, training_sequences
    ):
        problem = f"Most of the test sequences are also in {format_option('known')}"
    else:
        return
    split_name = "wordvane split" if is_command_line() else "wordvane.split_by_time"
    warnings.warn(
        f"{problem}, so the scores are too high. Test on later sequences, such as those that "
        f"{split_name} produces.",
        WordvaneWarning,
        stacklevel=4,
    )


def _has_mostly_shared_suffixes(
    test_sequences: list[ItemSequence], training_sequences: list[ItemSequence]
) -> bool:
    """Return whether most of the long test sequences end with a training sequence's last items."""

    def collect_suffixes(sequences: list[ItemSequence]) -> set[tuple[int, ...]]:
        long_sequences = (rows for rows in sequences if len(set(rows)) >= _LEAK_SUFFIX_LENGTH)
        return {tuple(rows[-_LEAK_SUFFIX_LENGTH:]) for rows in long_sequences}

    test_suffixes = collect_suffixes(test_sequences)
    return 2 * len(test_suffixes & collect_suffixes(training_sequences)) > len(test_suffixes) + 1


def _is_test_data_in_training_counts(
    test_sequences: list[ItemSequence],
    training_sequences: list[ItemSequence] | None,
    training_counts: Array,
) -> bool:
    """Return whether the model's item counts indicate that it was trained on the test sequences.

    With independent test data, some items would have a higher count than in training, and others a
    lower count. If the model was trained on the test data, many counts are equal, and the others
    are nearly all higher or nearly all lower.
    """
    item_count = len(training_counts)
    test_counts = _count_items(test_sequences, item_count)
    if training_sequences is not None:
        combined_counts = _count_items(training_sequences, item_count) + test_counts
        if np.mean((combined_counts == training_counts)[test_counts > 0]) > 0.5:
            return True
    unknown_ids = {row for sequence in test_sequences for row in sequence if row < 0}
    equal_count = np.count_nonzero(test_counts == training_counts)
    higher_count = np.count_nonzero(test_counts > training_counts) + len(unknown_ids)
    lower_count = np.count_nonzero(test_counts < training_counts)
    min_equal_count = _LEAK_MATCHES_PER_MISMATCH * (1 + min(higher_count, lower_count))
    return bool(equal_count == item_count or equal_count >= min_equal_count)


def _count_items(sequences: list[ItemSequence], item_count: int) -> Array:
    """Return the number of occurrences of each item that is in the vocabulary."""
    rows = [row for sequence in sequences for row in sequence if row >= 0]
    return np.bincount(rows, minlength=item_count)


def encode_item_sequences(
    recommender: Recommender, sequences: Iterable[object]
) -> list[ItemSequence]:
    """Convert items to row indices.

    Each unknown item gets a distinct negative id instead of being dropped, because it may be the
    item that is held out.
    """
    is_table = hasattr(sequences, "columns")
    if is_table or isinstance(sequences, str) or not isinstance(sequences, Iterable):
        raise CorpusError(
            f"Expected sequences of items, not a {type(sequences).__name__}. {PREPARE_HINT}"
        )
    ids_by_item: dict[Key, int] = {}

    def encode_item(item: Key) -> int:
        if item not in ids_by_item:
            row = find_item_row(recommender.vectors, item)
            ids_by_item[item] = UNKNOWN_ROW - len(ids_by_item) if row is None else row
        return ids_by_item[item]

    return [list(map(encode_item, recommender.parse_basket(sequence))) for sequence in sequences]


def make_hold_out_cases(sequences: list[ItemSequence], hold_out: str, seed: int) -> HoldOutCases:
    """Split each sequence into an input basket and one held-out item.

    With "last", the held-out item is the last one to occur for the first time, and the basket has
    the items before it. With "random", it is a random item, and the basket has all others.
    """
    rng = np.random.default_rng(seed)
    skip_counts = Counter[str]()
    baskets, target_rows, sequence_indices = [], [], []
    for sequence_index, sequence in enumerate(sequences):
        distinct_rows = list(dict.fromkeys(sequence))
        if len(distinct_rows) < 2:
            skip_counts["only one item"] += 1
            continue
        if hold_out == "last":
            target_row = distinct_rows[-1]
            basket = _make_basket(sequence[: sequence.index(target_row)])
        else:
            target_row = distinct_rows[-1 - rng.integers(len(distinct_rows))]
            basket = [row for row in _make_basket(sequence) if row != target_row]
        if target_row < 0:
            skip_counts["the held-out item is unknown"] += 1
        elif not basket:
            skip_counts["no other item is known"] += 1
        else:
            baskets.append(basket)
            target_rows.append(target_row)
            sequence_indices.append(sequence_index)
    return HoldOutCases(
        baskets, np.array(target_rows, np.int64), np.array(sequence_indices, np.int64), skip_counts
    )


def _make_basket(sequence: ItemSequence) -> Basket:
    """Return the distinct in-vocabulary items of `sequence`, with the most recent first."""
    return [row for row in dict.fromkeys(reversed(sequence)) if row >= 0]


def collect_recommended_rows(rankings: Iterator[Rankings]) -> Array:
    """Concatenate chunks of rankings into a cases-by-k matrix, padded with UNKNOWN_ROW."""
    return np.concatenate(
        [np.where(scores > -np.inf, rows, UNKNOWN_ROW) for rows, scores in rankings]
    )


def compute_hit_rate_and_ndcg(recommended_rows: Array, target_rows: Array) -> tuple[float, float]:
    """Return the hit rate and the NDCG, in which a hit at rank r counts 1 / log2(1 + r)."""
    hit_ranks = np.nonzero(recommended_rows == target_rows[:, None])[1] + 1
    total_gain = float((1 / np.log2(1 + hit_ranks)).sum())
    return len(hit_ranks) / len(target_rows), total_gain / len(target_rows)


def _tune_item_knn(
    sequences: list[ItemSequence], item_count: int, k: int, hold_out: str, seed: int
) -> ItemKnnConfig:
    """Grid-search item-kNN for the best hit rate plus NDCG on the last fifth of `sequences`."""
    split_index = len(sequences) - len(sequences) // _FOLD_COUNT
    cases = make_hold_out_cases(sequences[split_index:], hold_out, seed)
    if not cases.input_baskets:
        return ItemKnnConfig()
    stride = math.ceil(len(cases.input_baskets) / _MAX_TUNING_CASE_COUNT)
    baskets = cases.input_baskets[::stride]
    target_rows = cases.target_rows[::stride]
    knn = ItemKnn(list(map(_make_basket, sequences[:split_index])), item_count)
    scores_by_config = {
        config: sum(compute_hit_rate_and_ndcg(collect_recommended_rows(rankings), target_rows))
        for config, rankings in knn.iterate_grid_rankings(baskets, k, hold_out == "last")
    }
    return max(scores_by_config, key=scores_by_config.__getitem__)


def _recommend_by_cross_fitting(
    sequences: list[ItemSequence],
    cases: HoldOutCases,
    item_count: int,
    k: int,
    config: ItemKnnConfig,
) -> Array:
    """Recommend for the cases of each fold with an item-kNN that is fitted on the other folds.

    The folds are contiguous, because adjacent sequences of a file may be near duplicates.
    """
    recommended_rows = np.empty((len(cases.input_baskets), k), np.int64)
    sequence_folds = np.arange(len(sequences)) * _FOLD_COUNT // len(sequences)
    case_folds = sequence_folds[cases.sequence_indices]
    for fold in np.unique(case_folds):
        training_indices = np.flatnonzero(sequence_folds != fold)
        knn = ItemKnn([_make_basket(sequences[index]) for index in training_indices], item_count)
        case_indices = np.flatnonzero(case_folds == fold)
        baskets = [cases.input_baskets[index] for index in case_indices]
        rankings = knn.iterate_rankings(baskets, k, config)
        recommended_rows[case_indices] = collect_recommended_rows(rankings)
    return recommended_rows


def _recommend_most_popular(rows_by_popularity: Array, baskets: list[Basket], k: int) -> Array:
    """Return, for each basket, the `k` most popular items that it does not contain."""
    recommended_rows = np.full((len(baskets), k), UNKNOWN_ROW)
    for index, basket in enumerate(map(set, baskets)):
        popular_rows = rows_by_popularity[: k + len(basket)].tolist()
        new_rows = [row for row in popular_rows if row not in basket][:k]
        recommended_rows[index, : len(new_rows)] = new_rows
    return recommended_rows
