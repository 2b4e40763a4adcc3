"""gensim's Phrases and FrozenPhrases, which detect collocations and join them into one token."""

import inspect
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from wordvane.compat.gensim._internal import phrase_files, phrase_matcher
from wordvane.compat.gensim._internal.change_tracking import ChangeTrackingDict
from wordvane.compat.gensim._internal.paths import PathOrFile
from wordvane.compat.gensim._internal.phrase_files import PhraseData, iterate_entries
from wordvane.compat.gensim._internal.phrase_matcher import PhraseTokens, PhraseTrie
from wordvane.compat.gensim._internal.sentence_readers import Sentences
from wordvane.compat.gensim._internal.unsupported import validate_gensim_arguments
from wordvane.errors import OptionError
from wordvane.runtime.option_syntax import format_option
from wordvane.tokenization.npmi import compute_npmi

if TYPE_CHECKING:  # That module loads Numba and PyArrow, which queries do not need.
    from wordvane.compat.gensim._internal.phrase_counts import KeyCounts

logger = logging.getLogger(__name__)

type Scorer = Callable[..., float]
type PhraseScores = dict[PhraseTokens, float]

NEGATIVE_INFINITY = -math.inf
ENGLISH_CONNECTOR_WORDS = frozenset([
    "a", "an", "and", "at", "by", "for", "from", "in", "of", "on", "or", "the", "to", "with",
    "without",
])  # fmt: skip


def original_scorer(
    worda_count: int, wordb_count: int, bigram_count: int, len_vocab: int, min_count: int,
    corpus_word_count: int,
) -> float:  # fmt: skip
    """Return the phrase score of Mikolov et al. (2013), multiplied by the vocabulary size."""
    count_product = worda_count * wordb_count
    return (bigram_count - min_count) / count_product * len_vocab if count_product else -math.inf


def npmi_scorer(
    worda_count: int, wordb_count: int, bigram_count: int, len_vocab: int, min_count: int,
    corpus_word_count: int,
) -> float:  # fmt: skip
    """Return the normalized pointwise mutual information, or -inf below `min_count`."""
    if bigram_count < max(1, min_count) or not worda_count * wordb_count:
        return -math.inf
    if bigram_count == corpus_word_count:
        return 1.0
    total = corpus_word_count
    return compute_npmi(bigram_count / total, worda_count / total, wordb_count / total, math.log)


_SCORERS: dict[object, Scorer] = {
    "default": original_scorer,
    "original_scorer": original_scorer,
    "npmi": npmi_scorer,
    "npmi_scorer": npmi_scorer,
}


class _PhrasesBase:
    """The methods that Phrases and FrozenPhrases share.

    The phrases are cached until an attribute is set, or `vocab` or `phrasegrams` is modified.
    """

    threshold: float
    min_count: int
    delimiter: str
    connector_words: frozenset[str]
    scoring: Any
    _tracked_entries: ChangeTrackingDict | None = None  # This is `vocab` or `phrasegrams`.
    _phrase_cache: tuple[PhraseScores, PhraseTrie] | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)["_phrase_cache"] = None
        super().__setattr__(name, frozenset(value) if name == "connector_words" else value)

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes as plain data, so that a pickle names no internal class."""
        entries = None if self._tracked_entries is None else dict(self._tracked_entries)
        return vars(self) | {"_tracked_entries": entries, "_phrase_cache": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._tracked_entries is not None:
            self._set_entries(self._tracked_entries)

    def _set_entries(self, entries: Mapping[str, float] | Iterable[tuple[str, float]]) -> None:
        self._tracked_entries = ChangeTrackingDict(entries)
        self._tracked_entries.is_modified = True

    def _compute_phrase_scores(self) -> PhraseScores:
        """Return the score of every token sequence that exceeds `threshold`."""
        raise NotImplementedError

    def _find_splits(self, phrase: str) -> list[PhraseTokens]:
        return phrase_matcher.find_phrase_splits(phrase, self.delimiter, self.connector_words)

    def _get_scores_and_trie(self) -> tuple[PhraseScores, PhraseTrie]:
        entries = self._tracked_entries
        if self._phrase_cache is None or (entries is not None and entries.is_modified):
            scores = self._compute_phrase_scores()
            self._phrase_cache = scores, phrase_matcher.build_phrase_trie(scores, self.delimiter)
        return self._phrase_cache

    def __getitem__(self, sentence: Iterable[Any]) -> Any:
        """Join the phrases in a list of tokens. For a corpus, return a lazy TransformedCorpus."""
        is_token_list = type(sentence) is list and sentence and type(sentence[0]) is str
        if not is_token_list:
            iterator = iter(sentence)
            try:
                first_item = next(iterator)
            except StopIteration:
                return []
            items = chain([first_item], iterator)
            if not isinstance(first_item, str):
                return TransformedCorpus(self, items if iterator is sentence else sentence)
            sentence = items
        return phrase_matcher.join_phrases(sentence, self._get_scores_and_trie()[1])

    def analyze_sentence(self, sentence: Iterable[str]) -> Iterator[tuple[str, float | None]]:
        """Yield each token of the joined sentence with its score, or None if it is no phrase."""
        scores, trie = self._get_scores_and_trie()
        for words in phrase_matcher.iterate_token_groups(sentence, trie, self.delimiter):
            yield self.delimiter.join(words), scores.get(words)

    def score_candidate(
        self, word_a: str, word_b: str, in_between: list[str]
    ) -> tuple[str | None, float | None]:
        """Return (phrase, score) if the words form a phrase, and otherwise (None, None)."""
        words = (word_a, *in_between, word_b)
        score = self._get_scores_and_trie()[0].get(words)
        return (None, None) if score is None else (self.delimiter.join(words), score)

    def find_phrases(self, sentences: Sentences) -> dict[str, float]:
        """Return the score of each phrase that occurs in `sentences`."""
        scored_tokens = chain.from_iterable(map(self.analyze_sentence, sentences))
        return {phrase: score for phrase, score in scored_tokens if score is not None}

    def _to_phrase_data(self) -> PhraseData:
        raise NotImplementedError

    def _get_settings(self) -> dict[str, Any]:
        """Return the settings as JSON data. A custom scoring function is stored as None."""
        numeric_settings = {
            name: np.asarray(getattr(self, name, None)).item()
            for name in phrase_files.NUMERIC_SETTING_DEFAULTS
        }
        scorer_names = (name for name, scorer in _SCORERS.items() if scorer is self.scoring)
        return numeric_settings | {
            "delimiter": self.delimiter,
            "connector_words": sorted(self.connector_words),
            "scoring": next(scorer_names, None),
        }

    def save(self, fname_or_handle: PathOrFile, *args: object, **kwargs: object) -> None:
        """Save to a path or an open binary file in wordvane's format, which gensim cannot open."""
        validate_gensim_arguments(kwargs)
        phrase_files.write_phrases(fname_or_handle, self._to_phrase_data())

    @classmethod
    def load(cls, fname: PathOrFile, mmap: str | None = None) -> Self:
        """Load the Phrases or FrozenPhrases that wordvane or gensim saved.

        Files do not store a custom scoring function, so set `scoring` again after loading.

        Args:
            fname: The path of the file.
            mmap: Ignored.

        Raises:
            FileNotFoundError: The file does not exist.
            FormatError: The file is corrupt or contains another kind of object.
        """
        data = phrase_files.read_phrases(fname)
        saved_class: Any = FrozenPhrases if data.is_frozen else Phrases
        phrases = object.__new__(cls if issubclass(cls, saved_class) else saved_class)
        for name, value in data.settings.items():
            setattr(phrases, name, _SCORERS.get(value) if name == "scoring" else value)
        if isinstance(phrases, Phrases):
            phrases._key_counts = data.keys, data.values
        else:
            phrases._set_entries(iterate_entries(data.keys, data.values))
        return phrases


class TransformedCorpus:
    """A view of `corpus` that applies the phrase model `obj` to each sentence on access."""

    def __init__(self, obj: _PhrasesBase, corpus: Any) -> None:
        self.obj = obj
        self.corpus = corpus

    def __len__(self) -> int:
        return len(self.corpus)

    def __iter__(self) -> Iterator[list[str]]:
        return map(self.obj.__getitem__, self.corpus)

    def __getitem__(self, index: int | slice) -> Any:
        return self.obj[self.corpus[index]]


class Phrases(_PhrasesBase):
    """Learns phrases from the counts of adjacent words. `phrases[sentence]` joins them.

    Args:
        sentences: The corpus, as lists of strings.
        min_count: The minimum count of a phrase, which is passed to the scoring function.
        threshold: The score that a phrase must exceed.
        max_vocab_size: The maximum number of counted words and pairs. Rare ones are pruned.
        delimiter: The string that joins the words of a phrase.
        progress_per: Ignored.
        scoring: "default", "npmi", or a function with the parameters of `original_scorer`.
        connector_words: Words such as "of" that may occur inside a phrase, but not at its ends.

    Raises:
        OptionError: An argument is invalid or not supported.
        CorpusError: The tokens are not strings.
    """

    def __init__(
        self, sentences: Sentences | None = None, min_count: int = 5, threshold: float = 10.0,
        max_vocab_size: int = 40_000_000, delimiter: str = "_", progress_per: int = 10_000,
        scoring: str | Scorer = "default", connector_words: Iterable[str] = frozenset(),
        **kwargs: object,
    ) -> None:  # fmt: skip
        validate_gensim_arguments(kwargs)
        threshold_option = format_option("threshold", threshold)
        if min_count <= 0:
            raise OptionError(f"{format_option('min_count', min_count)} must be at least 1.")
        if scoring == "default" and threshold <= 0:
            raise OptionError(f"{threshold_option} must be positive with scoring='default'.")
        if scoring == "npmi" and abs(threshold) > 1:
            raise OptionError(f"{threshold_option} must be from -1 to 1 with scoring='npmi'.")
        if not isinstance(delimiter, str):
            raise OptionError(f"{format_option('delimiter', delimiter)} must be a str in gensim 4.")
        self.min_count = min_count
        self.threshold = threshold
        self.scoring = _resolve_scorer(scoring)
        self.delimiter = delimiter
        self.connector_words = frozenset(connector_words)
        self.max_vocab_size = max_vocab_size
        self.progress_per = progress_per
        self.min_reduce = 1
        self.corpus_word_count = 0
        self.vocab = {}
        if sentences is not None:
            self.add_vocab(sentences)

    def __repr__(self) -> str:
        entry_count = len(self._get_key_counts()[1])
        return (
            f"{type(self).__name__}<{entry_count} vocab, min_count={self.min_count}, "
            f"threshold={self.threshold}, max_vocab_size={self.max_vocab_size}>"
        )

    @property
    def vocab(self) -> dict[str, int]:
        """The counts of all words and phrase candidates. The dict is built on first access."""
        if self._tracked_entries is None:
            self._tracked_entries = ChangeTrackingDict(iterate_entries(*self._key_counts))
        return self._tracked_entries

    @vocab.setter
    def vocab(self, counts: dict[str, int]) -> None:
        self._set_entries(counts)

    def _get_key_counts(self) -> "KeyCounts":
        """Return the counts as arrays, which are rebuilt if `vocab` has been modified."""
        entries = self._tracked_entries
        if entries is not None and entries.is_modified:
            self._key_counts: KeyCounts = phrase_files.split_keys_and_values(entries, np.int64)
            entries.is_modified = False
        return self._key_counts

    def add_vocab(self, sentences: Sentences) -> None:
        """Add the counts of `sentences`, which are lists of strings."""
        from wordvane.compat.gensim._internal.phrase_counts import PhraseCounter

        counter = PhraseCounter(self._get_key_counts(), self.max_vocab_size, self.min_reduce)
        token_count = counter.add_sentences(sentences, self.connector_words, self.delimiter)
        self._key_counts = counter.key_counts
        self._tracked_entries = None
        self.min_reduce = counter.prune_threshold
        self.corpus_word_count += token_count
        logger.info("collected %s from a corpus of %d words", self, token_count)

    def _score_candidates(self, find_splits: Callable[[str], list[PhraseTokens]]) -> PhraseScores:
        """Score each counted phrase candidate, and return those with a score above `threshold`.

        `find_splits` returns the ways to split a candidate, such as "new_york", into its words.
        """
        from wordvane.compat.gensim._internal import phrase_counts

        key_counts = self._get_key_counts()
        scorer = _resolve_scorer(self.scoring)
        # For speed, keys are skipped if they are too rare to pass a built-in scorer.
        min_key_count = self.min_count if scorer is npmi_scorer else 1
        if scorer is original_scorer and self.threshold >= 0:
            min_key_count = self.min_count + 1
        entries = iterate_entries(*phrase_counts.filter_by_min_count(key_counts, min_key_count))
        candidates = [(words, count) for key, count in entries for words in find_splits(key)]
        end_words = {words[end] for words, _ in candidates for end in (0, -1)}
        word_counts = dict(iterate_entries(*phrase_counts.filter_by_keys(key_counts, end_words)))
        entry_count = len(key_counts[1])
        scores = {}
        for words, phrase_count in candidates:
            first_count, last_count = word_counts.get(words[0], 0), word_counts.get(words[-1], 0)
            if first_count > 0 and last_count > 0:
                score = scorer(
                    worda_count=first_count, wordb_count=last_count, bigram_count=phrase_count,
                    len_vocab=entry_count, min_count=self.min_count,
                    corpus_word_count=self.corpus_word_count,
                )  # fmt: skip
                if score > self.threshold:
                    scores[words] = score
        return scores

    def _compute_phrase_scores(self) -> PhraseScores:
        return self._score_candidates(self._find_splits)

    def export_phrases(self) -> dict[str, float]:
        """Return the score of every phrase above `threshold`.

        As in gensim, a key is split at every delimiter, and scored by its first and last parts.
        """
        delimiter = self.delimiter

        def split_at_delimiter(key: str) -> list[PhraseTokens]:
            return [tuple(key.split(delimiter))] if delimiter in key else []

        scores = self._score_candidates(split_at_delimiter if delimiter else self._find_splits)
        return {delimiter.join(words): score for words, score in scores.items()}

    def freeze(self) -> "FrozenPhrases":
        """Return a FrozenPhrases, which needs less memory but cannot learn more."""
        return FrozenPhrases(self)

    def _to_phrase_data(self) -> PhraseData:
        return PhraseData(False, self._get_settings(), *self._get_key_counts())


class FrozenPhrases(_PhrasesBase):
    """The phrases of `phrases_model` without its counts. `frozen[sentence]` joins them."""

    def __init__(self, phrases_model: Phrases) -> None:
        for name in "threshold", "min_count", "delimiter", "scoring", "connector_words":
            setattr(self, name, getattr(phrases_model, name))
        self.phrasegrams = phrases_model.export_phrases()
        logger.info("exported %s", self)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}<{len(self.phrasegrams)} phrases, "
            f"min_count={self.min_count}, threshold={self.threshold}>"
        )

    @property
    def phrasegrams(self) -> Any:
        """The dict from each phrase to its score. Modifications take effect immediately."""
        return self._tracked_entries

    @phrasegrams.setter
    def phrasegrams(self, scores: Mapping[str, float]) -> None:
        self._set_entries(scores)

    def _compute_phrase_scores(self) -> PhraseScores:
        self.phrasegrams.is_modified = False
        return {
            words: score
            for phrase, score in self.phrasegrams.items()
            if score > self.threshold
            for words in self._find_splits(phrase)
        }

    def _to_phrase_data(self) -> PhraseData:
        keys, scores = phrase_files.split_keys_and_values(self.phrasegrams, np.float64)
        return PhraseData(True, self._get_settings(), keys, scores)


Phraser = FrozenPhrases


def _resolve_scorer(scoring: object) -> Scorer:
    """Return the function for a scorer's name, or validate the signature of a custom function."""
    if not callable(scoring):
        if scoring in _SCORERS:
            return _SCORERS[scoring]
        raise OptionError(
            f"{format_option('scoring', scoring)} must be 'default', 'npmi' or a function. Files "
            "do not store a custom function, so set scoring again after loading."
        )
    parameter_names = list(inspect.signature(original_scorer).parameters)
    try:
        inspect.signature(scoring).bind(**dict.fromkeys(parameter_names))
    except TypeError:
        raise OptionError(
            f"A scoring function must accept the parameters {', '.join(parameter_names)}."
        ) from None
    return scoring
