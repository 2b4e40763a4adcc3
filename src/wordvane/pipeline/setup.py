"""Preparation of a run's data: the encoded corpus, the vocabulary and the final options."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from wordvane.corpus.encoded_corpus import Corpus
from wordvane.corpus.encoder import apply_corpus_options, encode_corpus, open_corpus
from wordvane.corpus.token_ids import compute_fingerprint
from wordvane.corpus.vocabulary import (
    EMPTY_VOCABULARY,
    Vocabulary,
    count_eligible_tokens,
    extend_vocabulary,
)
from wordvane.errors import CorpusError, InsufficientDataError, OptionError
from wordvane.model import Model
from wordvane.options.declarations import Options
from wordvane.pipeline.inherited_options import resolve_training_options
from wordvane.pipeline.pretrained import PretrainedModel, find_frozen_rows
from wordvane.readers.registry import validate_layout_options
from wordvane.readers.sources import CorpusSource
from wordvane.runtime.array_types import Int32Array, Int64Array
from wordvane.runtime.option_syntax import format_option
from wordvane.runtime.process_group import SINGLE_PROCESS, ProcessGroup
from wordvane.training.config import TrainingConfig
from wordvane.training.held_out_loss import map_to_vocabulary, prepare_evaluation_ids
from wordvane.training.objectives import get_objective
from wordvane.training.tasks.registry import get_task
from wordvane.training.weight_decay import WeightDecay


def open_training_corpus(source: CorpusSource, options: Options) -> tuple[CorpusSource, Options]:
    """Resolve the paths of `source` and `held_out`, and apply a prepared corpus's options."""
    source = open_corpus(source)
    held_out = None if options.held_out is None else open_corpus(options.held_out)
    return source, apply_corpus_options(replace(options, held_out=held_out), source, held_out)


@dataclass(frozen=True)
class TrainingSetup:
    """The immutable inputs of a run. `ModelBuilder` holds its weights, and `Trainer` its progress.

    Attributes:
        options: The final options. Unlike in `config.options`, `window` may still be "all".
        corpus: The corpus, in its own token ids.
        vocabulary: The words to train, with counts that include those of `pretrained`.
        corpus_counts: Each word's count in `corpus` alone.
        pretrained: The model in `start_from`, or None.
        config: The input of the backend, with the corpus in vocabulary ids.
        metadata: The description of the options and the corpus that the model file stores.
    """

    options: Options
    corpus: Corpus
    vocabulary: Vocabulary
    corpus_counts: Int64Array
    pretrained: PretrainedModel | None
    config: TrainingConfig
    metadata: dict[str, Any]

    @classmethod
    def from_user_options(cls, source: CorpusSource, user_options: Mapping[str, Any]) -> Self:
        """Resolve `user_options` and read `source`, for a run in a single process."""
        options, base_model = resolve_training_options(user_options)
        source, options = open_training_corpus(source, options)
        return cls.from_resolved_options(source, options, base_model, SINGLE_PROCESS)

    @classmethod
    def from_resolved_options(
        cls,
        source: CorpusSource,
        options: Options,
        base_model: Model | None,
        process_group: ProcessGroup,
    ) -> Self:
        """Read `source`, choose the unset options, and extend the vocabulary of `base_model`."""
        task = get_task(options)
        # The option `freeze` is resolved first, so that its errors precede the slow reading.
        frozen_rows = find_frozen_rows(base_model, options) if base_model else np.zeros(0, np.int32)
        base_vocabulary = base_model.vocabulary if base_model else EMPTY_VOCABULARY

        corpus = _read_corpus(source, options, base_model, process_group)
        corpus = task.prepare_corpus(corpus, options, process_group)
        options = task.choose_defaults(options, corpus, process_group, len(base_vocabulary.words))
        vocabulary, ids, corpus_counts = _build_vocabulary(corpus, base_vocabulary, options)
        _validate_vocabulary(corpus, corpus_counts, options)

        pretrained = None
        if base_model:
            word_indices = vocabulary.encode_tokens(base_vocabulary.words, uses_unk=False)
            pretrained = PretrainedModel(base_model, word_indices, frozen_rows)
        frozen_words = _get_frozen_words(pretrained)
        config = task.build_config(
            options, corpus, ids, vocabulary.counts, corpus_counts, frozen_words, process_group
        )
        rank_fingerprints = process_group.gather_objects(compute_fingerprint(ids, vocabulary.words))
        metadata = {
            "options": options.to_record(),
            "origins": options.get_non_default_origins(),
            "corpus": _summarize_corpus(corpus, corpus_counts, " ".join(rank_fingerprints)),
        }
        return cls(options, corpus, vocabulary, corpus_counts, pretrained, config, metadata)

    def build_weight_decay(self) -> WeightDecay | None:
        if not self.options.weight_decay:
            return None
        return WeightDecay(self.config, self.corpus_counts, _get_frozen_words(self.pretrained))

    def encode_held_out_corpus(self) -> Int32Array | None:
        """Return the `held_out` corpus in vocabulary ids, or None if that option is unset."""
        options, words = self.options, self.vocabulary.words
        if options.held_out is None:
            return None
        held_out = encode_corpus(options.held_out, options, self.corpus.tokenizer, base_words=words)
        # A file parsing option, such as `column`, is valid if it applies to the training corpus or
        # to the held-out corpus.
        layouts = [*self.corpus.findings.get("layouts", ()), *held_out.findings.get("layouts", ())]
        validate_layout_options(options, [layout["kind"] for layout in layouts])
        name = format_option("held_out")
        ids, _ = prepare_evaluation_ids(held_out, name, options, self.vocabulary)
        _, ids = TrainingConfig.resolve_window(options, ids)
        return ids

    def compute_fingerprints(self, held_out_ids: Int32Array | None) -> dict[str, str | None]:
        """Return a fingerprint of each data source that the result depends on."""
        return {
            "corpus": self.metadata["corpus"]["fingerprint"],
            "start_from": self.pretrained.compute_fingerprint() if self.pretrained else None,
            "held_out": None if held_out_ids is None else compute_fingerprint(held_out_ids, []),
        }


def _get_frozen_words(pretrained: PretrainedModel | None) -> Int32Array:
    return pretrained.frozen_word_indices if pretrained else np.zeros(0, np.int32)


def _read_corpus(
    source: CorpusSource, options: Options, base_model: Model | None, process_group: ProcessGroup
) -> Corpus:
    """Encode and validate `source`, using the tokenizer of `base_model` if there is one."""
    base_words = base_model.vectors.words if base_model else []
    tokenizer = base_model.vectors.data.tokenizer if base_model else None
    if tokenizer:
        tokenizer = tokenizer.apply_custom_function(options)
    can_learn_terms = not options.fixed_vocab
    corpus = encode_corpus(source, options, tokenizer, process_group, base_words, can_learn_terms)
    _validate_corpus(corpus, options, base_model)
    return corpus


def _build_vocabulary(
    corpus: Corpus, base_vocabulary: Vocabulary, options: Options
) -> tuple[Vocabulary, Int32Array, Int64Array]:
    """Return the vocabulary, `corpus` re-encoded with vocabulary indices, and its word counts."""
    counts = corpus.counts
    # A word of the pretrained vocabulary is kept even if it is rare in this corpus. With a
    # pretrained model, all distinct tokens are therefore considered, however low their count.
    candidate_count = (
        len(counts) if base_vocabulary.words else count_eligible_tokens(counts, options)
    )
    candidates = corpus.words(candidate_count)
    vocabulary = base_vocabulary
    if not options.fixed_vocab:
        remaining_count = int(counts[candidate_count:].sum())
        vocabulary = extend_vocabulary(
            base_vocabulary, candidates, counts[:candidate_count], remaining_count, options
        )
    if not base_vocabulary.words and not options.unk:
        # The vocabulary equals the first entries of the corpus's frequency-sorted token list, so
        # the corpus's token ids are already vocabulary ids.
        return vocabulary, corpus.ids, counts[: len(vocabulary.words)]
    return vocabulary, *map_to_vocabulary(corpus, candidates, vocabulary, options.unk)


def _summarize_corpus(
    corpus: Corpus, corpus_counts: Int64Array, fingerprint: str
) -> dict[str, object]:
    return {
        "documents": corpus.documents,
        "empty_documents": corpus.empty_documents,
        "tokens": int(corpus.counts.sum()),
        "covered_tokens": int(corpus_counts.sum()),
        "distinct_tokens": len(corpus.counts),
        **corpus.findings,
        "fingerprint": fingerprint,
    }


def require_tokens(corpus: Corpus) -> None:
    if not len(corpus.counts):
        raise InsufficientDataError(
            f"The corpus has 0 tokens in {corpus.empty_documents:,} documents. Check the path, "
            f"{format_option('column')} and {format_option('stop_words')}."
        )


def _validate_corpus(corpus: Corpus, options: Options, base_model: Model | None) -> None:
    require_tokens(corpus)
    token_count = int(corpus.counts.sum())
    if token_count < 1.001 * corpus.documents:
        quantifier = "Each" if token_count == corpus.documents else "Nearly each"
        raise InsufficientDataError(
            f"{quantifier} of the {corpus.documents:,} documents has one token, so words have no "
            "context. Put a whole sentence or sequence in each document: set "
            f"{format_option('group')} to join the rows of a table, or "
            f"{format_option('document', 'file')} to join the lines of a text file."
        )
    if base_model and corpus.integer_tokens != base_model.vectors.has_integer_keys:
        actual, expected = ("integer", "string") if corpus.integer_tokens else ("string", "integer")
        raise CorpusError(
            f"The corpus has {actual} tokens, but {format_option('start_from')} has {expected} "
            f"tokens. Convert the corpus's tokens to {expected}s."
        )
    if options.spelling and corpus.integer_tokens:
        raise OptionError(
            f"{format_option('spelling', options.spelling)} needs words, but the corpus has "
            "integer tokens. Remove it."
        )


def _validate_vocabulary(corpus: Corpus, corpus_counts: Int64Array, options: Options) -> None:
    word_count = np.count_nonzero(corpus_counts)
    if word_count < 2:
        raise InsufficientDataError(
            f"Training needs two different words, but {word_count} of {len(corpus.counts):,} "
            f"distinct tokens are left at {format_option('min_count', options.min_count)} (the "
            f"corpus has {corpus.counts.sum():,} tokens, and the most frequent occurs "
            f"{corpus.counts[0]:,} times). Add text, or lower {format_option('min_count')}."
        )
    if get_objective(options).get_min_vocabulary_size(options) > len(corpus_counts):
        raise CorpusError(
            f"{format_option('objective', options.objective)} cannot draw {options.negative} "
            f"distinct words from a vocabulary of {len(corpus_counts)}. Lower "
            f"{format_option('negative')}, or use {format_option('objective', 'softmax')}."
        )
