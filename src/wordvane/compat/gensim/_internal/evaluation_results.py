"""Conversion of wordvane's evaluation results to the structures that gensim returns."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from wordvane.analysis import evaluation, evaluation_sets
from wordvane.errors import OptionError, QueryError
from wordvane.io.streams import PathLike
from wordvane.storage.embedding_data import EmbeddingData, Key
from wordvane.vectors.queries import Vectors

logger = logging.getLogger(__name__)


def _hex_encode_word(word: Key) -> str:
    """Return the UTF-8 bytes of `word` in hexadecimal, for a case-sensitive evaluation.

    wordvane's evaluation functions ignore letter case, but "Apple" and "apple" remain distinct
    after this encoding.
    """
    return str(word).encode("utf-8", "surrogatepass").hex()


def _hex_encode_vocabulary(vectors: Vectors, word_count: int) -> Vectors:
    words = [*map(_hex_encode_word, vectors.words[:word_count])]
    return Vectors(EmbeddingData(words, vectors.data.matrix[:word_count]))


def evaluate_analogies(
    vectors: Vectors, path: PathLike, restrict_vocab: int, case_insensitive: bool,
    dummy4unknown: bool,
) -> tuple[float, list[dict[str, Any]]]:  # fmt: skip
    """Return the accuracy on a file of analogies, and gensim's results for each section."""
    dataset = evaluation_sets.read_evaluation_dataset(path)
    if not isinstance(dataset, evaluation_sets.AnalogyDataset):
        raise OptionError(f"{path} contains word pairs, not analogies. Use evaluate_word_pairs.")
    original_sections = dataset.sections
    if not case_insensitive:
        vectors = _hex_encode_vocabulary(vectors, restrict_vocab)
        encoded_sections = [
            (name, [[*map(_hex_encode_word, question)] for question in questions])
            for name, questions in original_sections
        ]
        dataset = replace(dataset, sections=encoded_sections)
    outcomes = zip(*evaluation.solve_analogies(vectors, dataset, restrict_vocab), strict=True)
    total: dict[str, Any] = {"section": "Total accuracy", "correct": [], "incorrect": []}
    sections = []
    for name, questions in original_sections:
        section: dict[str, Any] = {"section": name, "correct": [], "incorrect": []}
        for question, (is_covered, is_correct) in zip(questions, outcomes, strict=False):
            if is_covered or dummy4unknown:
                words = tuple(map(str.upper, question) if case_insensitive else question)
                outcome = "correct" if is_correct else "incorrect"
                section[outcome].append(words)
                total[outcome].append(words)
        _log_accuracy(section)
        sections.append(section)
    return _log_accuracy(total), [*sections, total]


def _log_accuracy(section: dict[str, Any]) -> float:
    """Log and return the fraction of correct answers, which is 0 for an empty section."""
    correct_count = len(section["correct"])
    count = correct_count + len(section["incorrect"])
    if not count:
        return 0.0
    accuracy = correct_count / count
    logger.info("%s: %.1f%% (%d/%d)", section["section"], 100 * accuracy, correct_count, count)
    return accuracy


def evaluate_pairs(
    vectors: Vectors, path: PathLike, encoding: str, restrict_vocab: int, case_insensitive: bool,
    dummy4unknown: bool,
) -> tuple[Any, Any, float]:  # fmt: skip
    """Return Pearson's and Spearman's correlation with ratings, and the % of unknown pairs."""
    from scipy import stats

    dataset = evaluation_sets.read_evaluation_dataset(path, encoding)
    if not isinstance(dataset, evaluation_sets.SimilarityDataset):
        raise OptionError(f"{path} contains analogies, not pairs. Use evaluate_word_analogies.")
    if not case_insensitive:
        vectors = _hex_encode_vocabulary(vectors, restrict_vocab)
        pairs = [(_hex_encode_word(left), _hex_encode_word(right)) for left, right in dataset.pairs]
        dataset = replace(dataset, pairs=pairs)
    ratings = np.array(dataset.ratings)
    # compute_pair_similarities returns the ratings of only those word pairs whose words are both in
    # the vocabulary. Each pair's index is passed as its rating, to get the indices of those pairs.
    covered_cosines, covered_indices = evaluation.compute_pair_similarities(
        vectors, replace(dataset, ratings=list(range(len(ratings)))), restrict_vocab
    )
    if len(covered_indices) < 2:
        raise QueryError(
            f"The vocabulary covers {len(covered_indices)} of the word pairs in {path}, but a "
            "correlation needs at least 2."
        )
    cosines = np.zeros(len(ratings))
    cosines[covered_indices] = covered_cosines
    scored_pairs = slice(None) if dummy4unknown else covered_indices
    pearson = stats.pearsonr(ratings[scored_pairs], cosines[scored_pairs])
    spearman = stats.spearmanr(ratings[scored_pairs], cosines[scored_pairs])
    unknown_percentage = 100 * (1 - len(covered_indices) / len(ratings))
    logger.info(
        "%s: Pearson %.4f, Spearman %.4f, %.1f%% of pairs unknown",
        path, pearson[0], spearman[0], unknown_percentage,
    )  # fmt: skip
    return pearson, spearman, unknown_percentage
