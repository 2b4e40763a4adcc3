"""Projection of words onto an axis between opposite words, averaged over several models."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from wordvane.analysis.model_groups import ModelGroupSource, load_model_group
from wordvane.errors import UnknownWordError
from wordvane.search.query_types import to_term_list
from wordvane.storage.embedding_data import Key
from wordvane.vectors.queries import Vectors

# The two ends of a semantic axis, as (positive word, negative word) pairs such as ("good", "bad").
type Poles = Iterable[tuple[Key, Key]]


class Placing(NamedTuple):
    """A word's score on a semantic axis, the direction between opposite words such as good/bad.

    Attributes:
        word: The word.
        score: Its mean cosine similarity with the axis. It is positive toward the first word of
            each pair of opposites.
        low: The lower end of a 95% interval, or None if there is only one model.
        high: The upper end of that interval, or None.
    """

    word: Key
    score: float
    low: float | None
    high: float | None


def axis(models: ModelGroupSource, poles: Poles, words: Iterable[Key]) -> list[Placing]:
    """Score words on the direction between opposite words, averaged over models of one corpus.

    Each model's score is that of `Vectors.axis`. The 95% interval's half-width is Student's t times
    the scores' standard deviation. It is not divided by the root of the number of models, because
    bootstrap samples estimate the corpus's own uncertainty.

    Args:
        models: A `Model`, `Vectors` or path, or a list of them, as `train_runs` returns.
        poles: Pairs of a positive word and a negative word, which define the axis.
        words: The words to score.

    Returns:
        A `Placing` (word, score, low, high) for each of `words`, in their order.

    Raises:
        UnknownWordError: A model lacks one of `poles` or `words`.
        QueryError: Two of `models` are identical.

    Example:
        print(wordvane.axis([model, "other.wv"], [("read", "write")], ["file", "data"]))
    """
    group = load_model_group(models)
    keys = to_term_list(words, True)
    if isinstance(poles, Iterator):
        poles = list(poles)  # An iterator would be exhausted after the first model.
    scores = []
    for number, vectors in enumerate(group, 1):
        try:
            scores.append([score for _, score in vectors.axis(poles, keys)])
        except UnknownWordError as error:
            if len(group) == 1:
                raise
            paths = vectors.data.input_paths
            model_name = paths[0].name if paths else f"model {number}"
            raise UnknownWordError(f"{model_name}: {error}") from None
    means = np.mean(scores, axis=0)
    if len(group) == 1:
        return [
            Placing(key, mean, None, None) for key, mean in zip(keys, means.tolist(), strict=True)
        ]
    from scipy.special import stdtrit

    half_widths = stdtrit(len(group) - 1, 0.975) * np.std(scores, axis=0, ddof=1)
    lows, highs = np.clip([means - half_widths, means + half_widths], -1, 1).tolist()
    return list(map(Placing, keys, means.tolist(), lows, highs))


def project_groups_on_axis(
    groups: Mapping[str, list[Vectors]], poles: Poles, words: list[Key]
) -> dict[str, list[Placing | None]]:
    """Score `words` on the direction between the opposite words in `poles`, for each corpus.

    `groups` maps a name to the models of one corpus. The result maps that name to each word's score
    and interval, or to None for a word that only another corpus's models have.
    """
    known_words = {
        name: {word for word in words if all(word in vectors for vectors in group)}
        for name, group in groups.items()
    }
    # Words that are unknown for every corpus are still passed to axis(), which composes their
    # vectors from subwords or raises UnknownWordError.
    unknown_words = set(words).difference(*known_words.values())
    placings_by_group = {}
    for name, group in groups.items():
        scored_words = [
            word for word in words if word in known_words[name] or word in unknown_words
        ]
        placings = axis(group, poles, scored_words) if scored_words else []
        placing_by_word = dict(zip(scored_words, placings, strict=True))
        placings_by_group[name] = [placing_by_word.get(word) for word in words]
    return placings_by_group
