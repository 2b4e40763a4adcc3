"""Measurement of how much each word's meaning differs between two corpora."""

import warnings
from itertools import combinations, product
from typing import Any

import numpy as np

from wordvane.analysis.alignment import MAX_ANCHOR_COUNT, solve_procrustes
from wordvane.analysis.comparison_results import Change, Comparison, Stability
from wordvane.analysis.model_groups import (
    ModelGroupSource,
    compute_mean_counts,
    find_shared_rows,
    load_model_group,
    match_word_rows,
)
from wordvane.errors import QueryError, WordvaneWarning
from wordvane.options.value_types import make_integer_type
from wordvane.runtime.option_syntax import format_option
from wordvane.search.neighbours import find_neighbour_rows
from wordvane.search.top_k import Array, normalize_l2
from wordvane.storage.embedding_data import Key
from wordvane.vectors.queries import Vectors

# A word's cosine distance between two corpora is standardized among about this many words of
# similar frequency.
_FREQUENCY_BIN_SIZE = 400
# The lower bound on a z-score's denominator. The distances of frequent words vary very little, so
# without it a negligible change in meaning would rank first.
_MIN_STANDARD_DEVIATION = 0.03
# A word's meaning counts as changed if its cosine distance between the corpora reaches both this
# z-score and this multiple of its distance between training runs on one corpus (the noise).
_MIN_CHANGE_Z_SCORE = 3
_MIN_DISTANCE_TO_NOISE_RATIO = 2
# With fewer shared words per dimension than this, each fold of words is aligned by a rotation that
# is fitted on the other folds, to avoid overfitting.
_CROSS_FIT_MAX_WORDS_PER_DIM = 30
_FOLD_COUNT = 10


def compare(
    old: ModelGroupSource, new: ModelGroupSource | None = None, *, neighbours: int = 10
) -> Comparison:
    """Rank the words that all models share by how much their meaning differs between two corpora.

    Args:
        old: A `Model`, `Vectors` or path, or a list of them from one corpus. Several models
            allow the random variation between training runs (the noise) to be measured.
        new: The same for the other corpus. If it is omitted, the stability of the models of `old`
            is measured instead.
        neighbours: The number of neighbours to list for each word.

    Returns:
        `Change` rows with the largest change first or, without `new`, `Stability` rows with the
        least stable word first.

    Raises:
        QueryError: There is only one model, two models of one corpus are identical, or the
            models share no more words than they have dimensions.

    Example:
        for row in wordvane.compare(model, "other.wv")[:3]:
            print(row.word, row.change)
    """
    make_integer_type(1, 1_000).validate_value("neighbours", neighbours)
    old_group = load_model_group(old)
    new_group = [] if new is None else load_model_group(new)
    models = [*old_group, *new_group]
    if len(models) < 2:
        raise QueryError("A comparison needs at least two models, but got one. Pass another model.")
    shared_rows = find_shared_rows(models)
    dim = max(vectors.dim for vectors in models)
    if shared_rows.shape[1] <= dim:
        raise QueryError(
            f"The models share {shared_rows.shape[1]:,} words, which is too few to align vectors "
            f"of dim {dim}. Train on more text, or with a lower {format_option('dim')}."
        )
    _warn_if_segmentation_differs(models[0], models[-1])
    matrices = [
        _center_and_normalize_vectors(vectors.matrix[rows])
        for vectors, rows in zip(models, shared_rows, strict=True)
    ]
    old_matrices = matrices[: len(old_group)]
    new_matrices = matrices[len(old_group) :]
    within_group_pairs = [*combinations(old_matrices, 2), *combinations(new_matrices, 2)]
    # The noise is each word's mean cosine distance between training runs on the same corpus.
    if not new_group:
        noise = _compute_mean_distances(within_group_pairs)
        return _build_stability_comparison(old_group, shared_rows, noise, neighbours)
    return _build_change_comparison(
        old_group,
        new_group,
        shared_rows,
        _compute_mean_distances(list(product(old_matrices, new_matrices))),
        _compute_mean_distances(within_group_pairs) if within_group_pairs else None,
        neighbours,
    )


def _warn_if_segmentation_differs(old: Vectors, new: Vectors) -> None:
    """Warn if the models learned different Chinese terms, which changes the words' contexts."""
    tokenizers = old.data.tokenizer, new.data.tokenizer
    old_terms, new_terms = (
        dict(tokenizer.terms if tokenizer and tokenizer.name == "chinese" else ())
        for tokenizer in tokenizers
    )
    if not (old_terms and new_terms):
        return
    # Chinese tokenizers that were learned from the same corpus may store different subsets of its
    # terms, but store the same frequency for each shared term. A different frequency therefore
    # means that the two corpora were segmented into words with different dictionaries.
    shared_terms = old_terms.keys() & new_terms.keys()
    if not shared_terms or any(old_terms[term] != new_terms[term] for term in shared_terms):
        warnings.warn(
            "Each group learned its own Chinese terms, so some words differ only in how the text "
            "was segmented. Write the terms of both corpora with `wordvane terms`, and train both "
            f"with that {format_option('dictionary')} and {format_option('terms', False)}.",
            WordvaneWarning,
            stacklevel=3,
        )


def _center_and_normalize_vectors(matrix: Array) -> Array:
    """L2-normalize the rows, subtract the mean row, and L2-normalize them again.

    The mean is removed because its norm depends on the size of the training corpus.
    """
    unit_vectors = normalize_l2(matrix)
    return normalize_l2(unit_vectors - unit_vectors.mean(axis=0))


def _compute_aligned_distances(source: Array, target: Array) -> Array:
    """Return each row's cosine distance after `source` is aligned with `target`.

    An alignment overfits if there are few rows. Then each fold of rows is rotated by an alignment
    that is fitted on the other folds.
    """
    if len(source) >= _CROSS_FIT_MAX_WORDS_PER_DIM * source.shape[1]:
        aligned = source @ solve_procrustes(source[:MAX_ANCHOR_COUNT], target[:MAX_ANCHOR_COUNT])
    else:
        aligned = np.empty(target.shape, np.float32)
        for fold in range(_FOLD_COUNT):
            is_in_fold = np.arange(len(source)) % _FOLD_COUNT == fold
            rotation = solve_procrustes(source[~is_in_fold], target[~is_in_fold])
            aligned[is_in_fold] = source[is_in_fold] @ rotation
    return (1 - np.einsum("ij,ij->i", aligned, target).astype(np.float64)).clip(0, 2)


def _compute_mean_distances(matrix_pairs: list[tuple[Array, Array]]) -> Array:
    """Return each word's cosine distance after alignment, averaged over `matrix_pairs`."""
    return np.mean([_compute_aligned_distances(*pair) for pair in matrix_pairs], axis=0)


def _compute_z_scores_by_frequency(values: Array, rarity: Array) -> Array:
    """Return a robust z-score of each value among the words of similar `rarity`.

    Within each bin of words, the median replaces the mean, and the distance from the median to the
    84th percentile replaces the standard deviation. Both are interpolated between bins.
    """
    order = np.argsort(rarity, kind="stable")
    bins = np.array_split(order, max(1, len(order) // _FREQUENCY_BIN_SIZE))
    # Words are binned by `rarity` (about 1 / count). The statistics of bins with the same median
    # rarity are averaged, so that words with equal counts get the same z-score baseline.
    bin_centers, center_indices = np.unique(
        [np.median(rarity[indices]) for indices in bins], return_inverse=True
    )
    quantiles = np.array([np.quantile(values[indices], [0.5, 0.84]) for indices in bins])
    median, upper_quantile = (
        np.interp(
            rarity, bin_centers, np.bincount(center_indices, column) / np.bincount(center_indices)
        )
        for column in quantiles.T
    )
    return (values - median) / np.maximum(upper_quantile - median, _MIN_STANDARD_DEVIATION)


def _build_change_comparison(
    old_group: list[Vectors],
    new_group: list[Vectors],
    shared_rows: Array,
    distance: Array,
    noise: Array | None,
    neighbour_count: int,
) -> Comparison:
    """Rank the shared words by how much their meaning differs between two corpora's models.

    `distance` is each word's cosine distance between the corpora, and `noise` is its mean distance
    between training runs on the same corpus, which measures the random variation of training.
    `noise` is None if each corpus has only one model.
    """
    groups = (old_group, shared_rows[: len(old_group)]), (new_group, shared_rows[len(old_group) :])
    group_counts = [compute_mean_counts(group, rows) for group, rows in groups]
    # `rarity` estimates the sampling variance of each word's vector as 1 / count, summed over both
    # corpora. If a file has no counts, the word's relative frequency rank is used instead, because
    # by Zipf's law it is proportional to 1 / count.
    rarity = sum(
        (rows[0] + 1.0) / len(group[0]) if counts is None else 1 / counts.clip(1)
        for (group, rows), counts in zip(groups, group_counts, strict=True)
    )
    change = _compute_z_scores_by_frequency(
        distance if noise is None else distance - noise, np.log(rarity)
    )
    is_changed = None
    if noise is not None:
        exceeds_noise = distance >= _MIN_DISTANCE_TO_NOISE_RATIO * noise
        is_changed = (change >= _MIN_CHANGE_Z_SCORE) & exceeds_noise
    order = np.argsort(-change, kind="stable")

    def build_changes(positions: slice) -> list[Change]:
        """Return the results for a slice of the words, which are sorted by descending change."""
        indices = order[positions]
        words = [old_group[0].words[row] for row in shared_rows[0, indices]]
        columns = [
            _select_values(column, indices)
            for column in (change, distance, noise, is_changed, *group_counts)
        ]
        neighbours = [
            _find_neighbour_words(group[0], rows[0, indices], neighbour_count)
            for group, rows in groups
        ]
        return list(map(Change, words, *columns, *neighbours))

    comparison = Comparison(old_group[0], shared_rows[0, order], build_changes)
    comparison.only_old = _find_exclusive_words(old_group, new_group)
    comparison.only_new = _find_exclusive_words(new_group, old_group)
    comparison.changed = None if is_changed is None else int(is_changed.sum())
    return comparison


def _select_values(column: Array | None, indices: Array) -> list[Any]:
    return [None] * len(indices) if column is None else column[indices].tolist()


def _find_neighbour_words(vectors: Vectors, rows: Array, count: int) -> list[list[Key]]:
    neighbour_rows = find_neighbour_rows(vectors, rows, min(count, len(vectors) - 1))
    return [[vectors.words[row] for row in ranking] for ranking in neighbour_rows.tolist()]


def _find_exclusive_words(
    group: list[Vectors], other_group: list[Vectors]
) -> list[tuple[Key, int | None]]:
    """Return (word, count) for the words in every model of `group` and in none of `other_group`."""
    shared_rows = find_shared_rows(group)
    words = [group[0].words[row] for row in shared_rows[0]]
    other_rows = [match_word_rows(vectors, words) for vectors in other_group]
    indices = np.flatnonzero(np.max(other_rows, axis=0) < 0)
    counts = compute_mean_counts(group, shared_rows)
    if counts is not None:
        indices = indices[np.argsort(-counts[indices], kind="stable")]
    return list(
        zip([words[index] for index in indices], _select_values(counts, indices), strict=True)
    )


def _build_stability_comparison(
    group: list[Vectors], shared_rows: Array, noise: Array, neighbour_count: int
) -> Comparison:
    """Rank words by the fraction of their neighbours that the models in `group` agree on.

    The models are training runs on one corpus, and `noise` is each word's mean cosine distance
    between them, which measures the random variation of training. The least stable word is first.
    """
    words = [group[0].words[row] for row in shared_rows[0]]
    neighbour_count = min(neighbour_count, len(words) - 1)
    # For each model, each shared word's neighbours as indices into `words`.
    rankings = [
        find_neighbour_rows(
            Vectors(vectors.data.select_rows(rows)), np.arange(len(rows)), neighbour_count
        )
        for vectors, rows in zip(group, shared_rows, strict=True)
    ]
    overlaps = [
        _compute_row_membership_mask(*pair).mean(axis=1) for pair in combinations(rankings, 2)
    ]
    stability = np.mean(overlaps, axis=0)
    is_in_all_models = np.all(
        [_compute_row_membership_mask(rankings[0], other) for other in rankings[1:]], axis=0
    )
    counts = compute_mean_counts(group, shared_rows)
    order = np.argsort(stability, kind="stable")

    def build_stabilities(positions: slice) -> list[Stability]:
        """Return the results for a slice of the words, sorted by ascending neighbour overlap."""
        indices = order[positions]
        columns = [_select_values(column, indices) for column in (stability, noise, counts)]
        neighbours = [
            [words[neighbour] for neighbour in rankings[0][index, is_in_all_models[index]]]
            for index in indices
        ]
        return list(map(Stability, [words[index] for index in indices], *columns, neighbours))

    comparison = Comparison(group[0], shared_rows[0, order], build_stabilities)
    comparison.stability = float(stability.mean())
    return comparison


def _compute_row_membership_mask(first: Array, second: Array) -> Array:
    """Return whether each entry of `first` occurs in the same row of `second`."""
    # Every entry is less than len(first). Adding row_index * len(first) makes the value ranges of
    # the rows disjoint, so that one np.isin call tests membership within each row.
    offsets = np.arange(len(first))[:, None] * len(first)
    return np.isin(first + offsets, second + offsets)
