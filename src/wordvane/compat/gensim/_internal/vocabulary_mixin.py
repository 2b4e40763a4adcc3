"""The methods of Word2Vec that build and update its vocabulary."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from wordvane.compat.gensim._internal.model_base import Word2VecBase
from wordvane.compat.gensim._internal.sentence_readers import Sentences
from wordvane.compat.gensim._internal.unsupported import validate_gensim_arguments
from wordvane.compat.gensim._internal.vocabulary_rules import (
    TrimRule,
    build_vocabulary_report,
    compute_effective_min_count,
    compute_keep_mask,
)
from wordvane.errors import TrainingError
from wordvane.io.streams import PathLike
from wordvane.runtime.array_types import Int64Array
from wordvane.storage.embedding_data import Key

if TYPE_CHECKING:  # The corpus modules load Numba, which queries do not need.
    from wordvane.corpus.encoded_corpus import Corpus

logger = logging.getLogger(__name__)


class VocabularyMixin(Word2VecBase):
    """`build_vocab`, and the steps of it that gensim also exposes."""

    def _read_corpus(
        self, sentences: Sentences | None, corpus_file: PathLike | None, is_first: bool = False
    ) -> "Corpus":
        """Encode a corpus. Unless it is the model's first, the model's tokenizer is used."""
        from wordvane.compat.gensim._internal.sentence_encoding import encode_training_corpus

        tokenizer = None if is_first else self.wv._source_data.tokenizer
        words = [] if is_first else self.wv.index_to_key
        return encode_training_corpus(sentences, corpus_file, tokenizer, words, self.workers)

    def build_vocab(
        self, corpus_iterable: Sentences | None = None, corpus_file: PathLike | None = None,
        update: bool = False, progress_per: int = 10_000, keep_raw_vocab: bool = False,
        trim_rule: TrimRule | None = None, min_count: int | None = None,
        sample: float | None = None, **kwargs: object,
    ) -> None:  # fmt: skip
        """Count the tokens of a corpus, select the vocabulary, and initialize its weights.

        Args:
            corpus_iterable: The sentences, each a list of tokens.
            corpus_file: A text file with one sentence per line, instead of `corpus_iterable`.
            update: Whether to add to the current vocabulary instead of replacing it.
            progress_per: Ignored.
            keep_raw_vocab: Whether to keep the counts of all tokens in `raw_vocab`.
            trim_rule: A function of (word, count, min_count) that returns `utils.RULE_KEEP`,
                `utils.RULE_DISCARD` or `utils.RULE_DEFAULT`.
            min_count: The minimum count of a word, by default the model's.
            sample: The subsampling threshold, by default the model's.

        Raises:
            OptionError: Both or neither of `corpus_iterable` and `corpus_file` are passed.
            CorpusError: The tokens are not all strings or all integers.
            TrainingError: `update` is set, but the model has no vocabulary.
        """
        validate_gensim_arguments(kwargs)
        corpus = self._read_corpus(corpus_iterable, corpus_file, is_first=not update)
        self.sample = sample or self.sample
        self._build_vocabulary_from_corpus(corpus, trim_rule, update, keep_raw_vocab, min_count)

    def _build_vocabulary_from_corpus(
        self, corpus: "Corpus", trim_rule: TrimRule | None, update: bool = False,
        keep_raw_vocab: bool = False, min_count: int | None = None,
    ) -> None:  # fmt: skip
        self.corpus_count = corpus.documents + corpus.empty_documents
        self.corpus_total_words = int(corpus.counts.sum())
        logger.info(
            "collected %d word types from a corpus of %d raw words and %d sentences",
            len(corpus.counts), self.corpus_total_words, self.corpus_count,
        )  # fmt: skip
        self._select_vocabulary(
            corpus.words(), corpus.counts, trim_rule, update, keep_raw_vocab, min_count
        )
        input_paths = [*self.wv._source_data.input_paths, *corpus.inputs]
        self.wv._update_source_data(tokenizer=corpus.tokenizer, input_paths=input_paths)

    def build_vocab_from_freq(
        self, word_freq: Mapping[Any, int], keep_raw_vocab: bool = False,
        corpus_count: int | None = None, trim_rule: TrimRule | None = None, update: bool = False,
    ) -> None:  # fmt: skip
        """Build the vocabulary from token counts instead of a corpus.

        Args:
            word_freq: The count of each token.
            keep_raw_vocab: As for `build_vocab`.
            corpus_count: The number of sentences that were counted.
            trim_rule: As for `build_vocab`.
            update: As for `build_vocab`.

        Raises:
            TrainingError: `update` is set, but the model has no vocabulary.
        """
        counts = np.array([*word_freq.values()], np.int64)
        self.corpus_count = corpus_count or 0
        self._select_vocabulary(list(word_freq), counts, trim_rule, update, keep_raw_vocab)

    def scan_vocab(
        self, corpus_iterable: Sentences | None = None, corpus_file: PathLike | None = None,
        progress_per: int = 10_000, workers: int | None = None, trim_rule: TrimRule | None = None,
    ) -> tuple[int, int]:  # fmt: skip
        """Count a corpus's tokens into `raw_vocab`, and return (token count, sentence count)."""
        corpus = self._read_corpus(corpus_iterable, corpus_file)
        self.raw_vocab = dict(zip(corpus.words(), corpus.counts.tolist(), strict=True))
        return int(corpus.counts.sum()), corpus.documents + corpus.empty_documents

    def prepare_vocab(
        self, update: bool = False, keep_raw_vocab: bool = False,
        trim_rule: TrimRule | None = None, min_count: int | None = None,
        sample: float | None = None, dry_run: bool = False,
    ) -> dict[str, int]:  # fmt: skip
        """Select the vocabulary from `raw_vocab`, and return statistics of the selection.

        With `dry_run`, the model is not changed. The other parameters are those of `build_vocab`.
        """
        tokens = list(self.raw_vocab)
        counts = np.array([*self.raw_vocab.values()], np.int64)
        effective_min_count = self._compute_effective_min_count(counts, min_count)
        is_kept = compute_keep_mask(tokens, counts, effective_min_count, trim_rule)
        report = build_vocabulary_report(counts, is_kept, sample or self.sample)
        if not dry_run:
            self.sample = sample or self.sample
            self._select_vocabulary(tokens, counts, trim_rule, update, keep_raw_vocab, min_count)
        return report

    def prepare_weights(self, update: bool = False) -> None:
        """Reinitialize the weights, unless `update` is set: new words already have weights."""
        if not update:
            self.init_weights()

    def _compute_effective_min_count(self, counts: Int64Array, min_count: int | None) -> int:
        min_count = min_count or self.min_count or 0
        return compute_effective_min_count(
            counts, min_count, self.max_final_vocab, self.max_vocab_size or None
        )

    def _select_vocabulary(
        self, tokens: list[Key], counts: Int64Array, trim_rule: TrimRule | None, update: bool,
        keep_raw_vocab: bool, min_count: int | None = None,
    ) -> None:  # fmt: skip
        """Add the tokens that pass the count threshold and `trim_rule` to `wv`, with counts."""
        wv = self.wv
        if update and not len(wv):
            raise TrainingError("The model has no vocabulary to update. Remove update=True.")
        threshold = self.effective_min_count = self._compute_effective_min_count(counts, min_count)
        self.raw_vocab = dict(zip(tokens, counts.tolist(), strict=True)) if keep_raw_vocab else {}
        kept_indices = np.flatnonzero(compute_keep_mask(tokens, counts, threshold, trim_rule))
        if update:
            assumed_counts = self._get_assumed_count_tensors().get("assumed_counts", 0)
            wv.expandos["count"] = self._get_word_counts() - assumed_counts
        else:
            self.min_count = min_count or self.min_count or 0
            if self.sorted_vocab:
                # Reversing an ascending sort breaks ties in the same order as gensim.
                kept_indices = kept_indices[np.argsort(counts[kept_indices], kind="stable")[::-1]]
            wv._clear_vocabulary()
        kept_tokens = (tokens[index] for index in kept_indices)
        self._add_words([token for token in kept_tokens if token not in wv.key_to_index])
        rows = np.array([wv.key_to_index.get(token, -1) for token in tokens], np.int64)
        wv._get_attribute_column("count", np.int64)[rows[rows >= 0]] += counts[rows >= 0]
        if not update or not self._output_weights.tensors:
            self._reset_output_weights()
        logger.info("effective_min_count=%s retains %d unique words", threshold, len(wv))

    def _add_words(self, words: list[Key]) -> None:
        self.wv._add_untrained_keys(words, np.random.default_rng([self.seed or 0, len(self.wv)]))

    def reset_from(self, other_model: "VocabularyMixin") -> None:
        """Copy the words and counts of `other_model`, and initialize new weights for them."""
        words = list(other_model.wv.index_to_key)
        counts = other_model._get_word_counts()
        self.wv._clear_vocabulary()
        self._add_words(words)
        self.wv.expandos["count"] = counts
        self.corpus_count = other_model.corpus_count
        self._reset_output_weights()

    def init_weights(self) -> None:
        """Reinitialize all weights, and keep the vocabulary."""
        self.reset_from(self)
