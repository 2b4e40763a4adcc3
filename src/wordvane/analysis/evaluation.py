"""Analogy accuracy and rank correlation, computed as gensim computes them."""

import unicodedata
from collections.abc import Iterable

import numpy as np

from wordvane.analysis.evaluation_sets import (
    AnalogyDataset,
    SimilarityDataset,
    read_evaluation_dataset,
)
from wordvane.io.streams import PathLike
from wordvane.options.value_types import UNLIMITED, make_integer_type
from wordvane.search.evaluation_score import Score
from wordvane.search.top_k import Array, find_nearest_rows, normalize_l2
from wordvane.storage.embedding_data import Key
from wordvane.tokenization.chinese.variants import VariantIndex
from wordvane.vectors.conversion import ModelSource, to_vectors
from wordvane.vectors.queries import Vectors

DEFAULT_VOCABULARY_LIMIT = 300_000
# The number of nearest neighbours to retrieve for an analogy question. Removing the question's
# three input words leaves at least five candidates, as in gensim. The prediction is the first
# candidate that is not an input word in another letter case.
_ANALOGY_CANDIDATE_COUNT = 8


def evaluate(
    model: ModelSource,
    dataset: PathLike,
    *,
    top: int = DEFAULT_VOCABULARY_LIMIT,
    encoding: str = "utf-8",
) -> Score:
    """Score a model on analogies or on rated word pairs, ignoring letter case.

    Args:
        model: A `Model`, `Vectors` or the path of either.
        dataset: A file, or the name of a data set to download, such as "google" or "men".
        top: Only questions whose words are all among this many most frequent words count.
        encoding: The text encoding of `dataset`, if it is your own file.

    Returns:
        The accuracy for analogies, or Spearman's correlation for pairs, with the coverage.

    Raises:
        FileError: `dataset` is neither a file nor a known name, or cannot be downloaded.
        FormatError: The file holds neither analogies nor rated pairs.

    Example:
        print(wordvane.evaluate(model, "pairs.tsv").value)
    """
    return score_dataset(to_vectors(model), read_evaluation_dataset(dataset, encoding), top)


def score_dataset(vectors: Vectors, dataset: AnalogyDataset | SimilarityDataset, top: int) -> Score:
    """Return the analogy accuracy or Spearman's correlation, using the `top` commonest words."""
    make_integer_type(1, UNLIMITED).validate_value("top", top)
    if isinstance(dataset, AnalogyDataset):
        return _score_analogies(vectors, dataset, top)
    from scipy.stats import spearmanr

    cosines, ratings = compute_pair_similarities(vectors, dataset, top)
    has_variance = len(set(ratings)) > 1 and len(set(cosines)) > 1
    correlation = float(spearmanr(cosines, ratings).statistic) if has_variance else None
    return Score(dataset.name, "spearman", correlation, len(ratings), len(dataset.ratings))


def compute_pair_similarities(
    vectors: Vectors, dataset: SimilarityDataset, top: int
) -> tuple[Array, Array]:
    """Return the cosine similarities and the ratings of the pairs whose words the model has."""
    word_rows, _ = _find_word_rows(vectors, top, [word for pair in dataset.pairs for word in pair])
    pair_rows = word_rows.reshape(-1, 2)
    is_covered = (pair_rows >= 0).all(axis=1)
    first, second = (normalize_l2(vectors.matrix[rows]) for rows in pair_rows[is_covered].T)
    return (first * second).sum(axis=1), np.array(dataset.ratings)[is_covered]


def solve_analogies(vectors: Vectors, dataset: AnalogyDataset, top: int) -> tuple[Array, Array]:
    """Solve analogies by vector arithmetic (3CosAdd), and return two masks over the questions.

    The first marks those whose words are all among the `top` most frequent, and the second those
    that are answered correctly.
    """
    words = [
        word for _, questions in dataset.sections for question in questions for word in question
    ]
    word_rows, canonical_rows = _find_word_rows(vectors, top, words)
    is_covered = np.asarray((word_rows.reshape(-1, 4) >= 0).all(axis=1))
    question_rows = word_rows.reshape(-1, 4)[is_covered]
    distinct_rows, indices = np.unique(question_rows[:, :3], return_inverse=True)
    unit_vectors = normalize_l2(vectors.matrix[distinct_rows])
    a, b, c = indices.reshape(-1, 3).T
    queries = normalize_l2(unit_vectors[b] - unit_vectors[a] + unit_vectors[c])
    nearest_rows, _ = find_nearest_rows(
        vectors.matrix[:top], vectors.inverse_norms[:top], queries, _ANALOGY_CANDIDATE_COUNT
    )
    candidates = canonical_rows[nearest_rows]
    questions = canonical_rows[question_rows]
    is_eligible = (candidates[:, :, None] != questions[:, None, :3]).all(axis=2)
    is_answer = is_eligible & (is_eligible.cumsum(axis=1) == 1)
    is_correct = np.zeros(len(is_covered), bool)
    is_correct[is_covered] = (is_answer & (candidates == questions[:, 3:])).any(axis=1)
    return is_covered, is_correct


def _score_analogies(vectors: Vectors, dataset: AnalogyDataset, top: int) -> Score:
    is_covered, is_correct = solve_analogies(vectors, dataset, top)

    def score_questions(name: str, indices: slice, sections: Iterable[Score] = ()) -> Score:
        covered_count = int(is_covered[indices].sum())
        accuracy = int(is_correct[indices].sum()) / covered_count if covered_count else None
        total = len(is_covered[indices])
        return Score(name, "accuracy", accuracy, covered_count, total, tuple(sections))

    section_scores = []
    start = 0
    for name, questions in dataset.sections:
        section_scores.append(score_questions(name, slice(start, start + len(questions))))
        start += len(questions)
    return score_questions(dataset.name, slice(None), section_scores)


def _find_word_rows(vectors: Vectors, top: int, words: list[str]) -> tuple[Array, Array]:
    """Return the row of each of `words`, or -1, and the canonical row of each of the `top` rows.

    A row's canonical row is the first that spells the same word, ignoring letter case, character
    width and Chinese variants.
    """
    spellings = [_fold_case_and_width(word) for word in vectors.words[:top]]
    # Map each spelling to the index of its first row. The iteration is reversed because a dict
    # keeps the last value that is assigned to a key.
    first_rows = dict(zip(reversed(spellings), reversed(range(len(spellings))), strict=True))
    rows_by_word = {word: first_rows.get(_fold_case_and_width(word), -1) for word in set(words)}
    unmatched_words = [word for word, row in rows_by_word.items() if row < 0]
    resolver = vectors.key_resolver
    keys = resolver.resolve_tokens(list(map(resolver.normalize_word, unmatched_words)))
    for word, key in zip(unmatched_words, keys, strict=True):
        if key is not None and vectors.index[key] < top:
            rows_by_word[word] = vectors.index[key]
    preferred_spellings = VariantIndex(spellings).map_to_most_frequent_spelling()
    canonical_rows = [
        first_rows[preferred_spellings.get(spelling, spelling)] for spelling in spellings
    ]
    return np.array([rows_by_word[word] for word in words]), np.array(canonical_rows)


def _fold_case_and_width(word: Key) -> str:
    return unicodedata.normalize("NFKC", str(word)).upper()
