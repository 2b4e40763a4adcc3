"""Continued training: the weights, counts and frozen words that come from `start_from`."""

import os
import warnings
from dataclasses import dataclass

import numpy as np

from wordvane.corpus.encoded_corpus import Corpus
from wordvane.corpus.token_ids import compute_fingerprint
from wordvane.errors import CorpusError, OptionError, WordvaneWarning
from wordvane.io.streams import read_lines
from wordvane.model import Model
from wordvane.options.declarations import Options
from wordvane.runtime.array_types import AnyArray, Float32Array, Int32Array, Int64Array
from wordvane.runtime.option_syntax import format_option, format_value
from wordvane.runtime.process_group import ProcessGroup
from wordvane.storage.gensim.model_reader import LOCK_FACTORS_TENSOR
from wordvane.tokenization.key_resolver import parse_key
from wordvane.training.config import TrainingConfig
from wordvane.training.embedding_extractor import SMOOTHED_CHECKSUMS_TENSOR, EmbeddingExtractor
from wordvane.training.parameters import Weights
from wordvane.training.weight_estimation import estimate_weights_from_vectors

# An output layer is reusable only if these options are unchanged.
_OUTPUT_LAYER_OPTION_NAMES = "objective", "word_order", "hidden_bias"
_MIN_PHRASE_COUNT = 5  # With fewer underscored words, they may be identifiers, not phrases.


@dataclass(frozen=True)
class PretrainedModel:
    """The model in `start_from`, mapped onto the vocabulary of the new run.

    Attributes:
        model: The pretrained model. It has no weights if its file had only vectors.
        word_indices: For each row of `model`, the word's index in the new vocabulary.
        frozen_rows: The rows of `model` whose vectors must not change.
    """

    model: Model
    word_indices: Int32Array
    frozen_rows: Int32Array

    @property
    def frozen_word_indices(self) -> Int32Array:
        return self.word_indices[self.frozen_rows]

    @property
    def frozen_vectors(self) -> AnyArray:
        return self.model.vectors.matrix[self.frozen_rows]

    def compute_fingerprint(self) -> str:
        return compute_fingerprint(self.model.vectors.matrix.ravel(), self.frozen_rows.tolist())

    def compute_assumed_counts(self, vocabulary_size: int) -> Int64Array:
        """Return the part of each word's count that was estimated, not observed in a corpus."""
        observed_counts = self.model.vectors.counts
        assumed_counts = np.zeros(vocabulary_size, np.int64)
        assumed_counts[self.word_indices] = self.model.vocabulary.counts
        if observed_counts is not None:
            assumed_counts[self.word_indices] -= observed_counts.astype(np.int64)
        return assumed_counts

    def copy_weights(
        self, weights: Weights, config: TrainingConfig, process_group: ProcessGroup
    ) -> Float32Array | None:
        """Initialize the pretrained words' rows of `weights` from the pretrained model.

        Returns the affine transform that maps the weights to that model's vector space, if any.
        """
        model, rows = self.model, self.word_indices
        if not self._has_reusable_output_layer(config.options):
            return estimate_weights_from_vectors(
                model.vectors.matrix, model.vocabulary.counts, weights, rows, config, process_group
            )
        saved = Weights.from_tensors(model.weights | {"inputs": model.inputs})
        weights.inputs[rows] = saved.inputs
        weights.hidden_bias[:] = saved.hidden_bias
        weights.positions[:] = saved.positions
        if config.objective.has_word_outputs or self._has_same_huffman_tree(config):
            weights.outputs[:, rows] = saved.outputs
            weights.output_biases[:, rows] = saved.output_biases
        # Vectors that were edited after training take precedence over the saved input rows.
        extractor = EmbeddingExtractor.from_saved_model(model.options, model.weights)
        checksums = model.weights.get(SMOOTHED_CHECKSUMS_TENSOR)
        extractor.fit_input_weights(weights, rows, model.vectors.matrix, checksums)
        return extractor.affine_transform

    def _has_reusable_output_layer(self, options: Options) -> bool:
        if "outputs" not in self.model.weights:
            return False
        names: tuple[str, ...] = _OUTPUT_LAYER_OPTION_NAMES
        if options.word_order:
            names += "window", "architecture"
        saved_options = self.model.options
        return all(saved_options[name] == getattr(options, name) for name in names)

    def _has_same_huffman_tree(self, config: TrainingConfig) -> bool:
        """Return whether the new word counts give the same Huffman tree as the pretrained model's.

        If so, the hierarchical softmax weights of the tree's inner nodes can be reused.
        """
        if not np.array_equal(self.word_indices, np.arange(len(config.word_counts))):
            return False
        tables = config.objective.build_tables(self.model.vocabulary.counts, config.options)
        return all(
            np.array_equal(table, getattr(config.sampling_tables, name))
            for name, table in tables.items()
        )


def find_frozen_rows(model: Model, options: Options) -> Int32Array:
    """Return the rows of `model` that training must not change.

    The option `freeze` selects them or, if it is unset, the zeros in gensim's `vectors_lockf`.
    """
    vectors, freeze = model.vectors, options.freeze
    if freeze is None:
        rows = _find_locked_rows(model)
    elif isinstance(freeze, str) and freeze == "all":
        rows = np.arange(len(vectors), dtype=np.int32)
    else:
        if isinstance(freeze, str | os.PathLike):
            freeze = [line.strip() for line in read_lines(freeze, CorpusError) if line.strip()]
        keys = [parse_key(word, vectors.has_integer_keys) for word in freeze]
        rows = np.array([vectors.row(key) for key in keys], np.int32)
    if options.unit_length:
        inverse_norms = vectors.inverse_norms[rows]
        if not np.allclose(inverse_norms[inverse_norms > 0], 1, atol=1e-2):
            raise OptionError(
                f"{format_option('unit_length')} would scale the vectors that "
                f"{format_option('freeze')} keeps unchanged. Remove one of the two options, or "
                "start from the result of vectors.unit_length()."
            )
    return rows


def _find_locked_rows(model: Model) -> Int32Array:
    """Return the rows whose update factor in gensim's `vectors_lockf` is 0."""
    factors = np.resize(model.weights.get(LOCK_FACTORS_TENSOR, 1), len(model.vectors))
    if not np.isin(factors, (0, 1)).all():
        raise OptionError(
            f"{format_option('start_from')} has vectors_lockf values other than 0 and 1, but "
            f"wordvane cannot scale updates. Set {format_option('freeze')}, which overrides them."
        )
    return np.flatnonzero(factors == 0).astype(np.int32)


def warn_if_phrases_missing(model: Model, corpus: Corpus, options: Options) -> None:
    """Warn if `model` has phrases such as new_york, and `corpus` has only their separate words.

    gensim saves a model's Phrases in a separate file, so the model cannot join them in raw text.
    """
    # The gensim interface trains on token lists with a fixed vocabulary, possibly a few at a time.
    may_be_partial_corpus = options.fixed_vocab and corpus.tokenizer.name == "tokens"
    if corpus.tokenizer.phrases or may_be_partial_corpus:
        return
    phrases = [word for word in map(str, model.vectors.words) if "_" in word.strip("_")]
    if len(phrases) < _MIN_PHRASE_COUNT:
        return
    tokens = set(corpus.words())
    split_phrases = [phrase for phrase in phrases if tokens.issuperset(phrase.split("_"))]
    if tokens.isdisjoint(phrases) and len(split_phrases) >= _MIN_PHRASE_COUNT:
        warnings.warn(
            f"{format_option('start_from')} has {len(phrases):,} phrases, such as "
            f"{format_value(split_phrases[0])}, but the corpus has only their separate words, so "
            "they are not trained. Apply the Phrases object that created them to the corpus.",
            WordvaneWarning,
            stacklevel=3,
        )
