"""The settings and output layers of Word2Vec, and their conversion to a native Model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from wordvane.compat.gensim._internal.errors import UnsupportedError, translate_option_names
from wordvane.compat.gensim._internal.keyed_vectors_base import KeyedVectorsBase
from wordvane.compat.gensim._internal.output_weights import OutputWeights
from wordvane.compat.gensim._internal.subword_mixin import SubwordMixin
from wordvane.compat.gensim._internal.unsupported import GensimBase
from wordvane.errors import OptionError, TrainingError
from wordvane.model import Model
from wordvane.options.declarations import Options
from wordvane.runtime.array_types import AnyArray, Int64Array
from wordvane.runtime.option_syntax import format_option
from wordvane.storage.embedding_data import Key
from wordvane.storage.gensim.model_reader import build_output_tensors
from wordvane.storage.gensim.settings import (
    DEFAULT_GENSIM_SETTINGS,
    build_options_record,
    convert_settings_to_options,
)
from wordvane.storage.native.container import Tensors
from wordvane.vectors.queries import Vectors

_OUTPUT_WEIGHT_ATTRIBUTES = "_output_weights", "_unused_syn1neg_weights"


class Word2VecBase(GensimBase):
    """The state of a Word2Vec model. `Word2Vec.__init__` sets the attributes."""

    wv: KeyedVectorsBase
    hs: int
    negative: int
    alpha: float
    window: Any  # An integer, or "all" in a model from wordvane.train.
    epochs: int
    sample: float
    seed: int
    workers: int
    min_count: int
    max_vocab_size: int | None
    max_final_vocab: int | None
    sorted_vocab: int
    raw_vocab: Mapping[Key, int]
    train_count: int
    total_train_time: float
    running_training_loss: float
    min_alpha_yet_reached: float
    _output_weights: OutputWeights
    # gensim can train hierarchical softmax and negative sampling at once, but wordvane trains only
    # the former. This keeps a loaded model's negative sampling weights until it is trained again.
    _unused_syn1neg_weights: OutputWeights

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes as plain data, so that a pickle names no internal class."""
        return vars(self) | {name: vars(getattr(self, name)) for name in _OUTPUT_WEIGHT_ATTRIBUTES}

    def __setstate__(self, state: dict[str, Any]) -> None:
        weights = {name: OutputWeights(**state[name]) for name in _OUTPUT_WEIGHT_ATTRIBUTES}
        vars(self).update(state | weights)

    @property
    def vector_size(self) -> int:
        """The dimension of the vectors. It can be set only while the vocabulary is empty."""
        return self.wv.vector_size

    @vector_size.setter
    def vector_size(self, size: int) -> None:
        self.wv.vector_size = size

    layer1_size = vector_size

    @property
    def _subword_vectors(self) -> SubwordMixin | None:
        """The word vectors `wv` if they have character n-grams, and otherwise None."""
        return self.wv if isinstance(self.wv, SubwordMixin) and self.wv.bucket else None

    def _get_gensim_settings(self) -> dict[str, Any]:
        """Return the settings that are saved with a model, with NumPy scalars as Python numbers."""
        settings = {name: getattr(self, name) for name in DEFAULT_GENSIM_SETTINGS}
        return {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in settings.items()
        }

    def _get_ngram_range(self) -> tuple[int, int] | None:
        vectors = self._subword_vectors
        return None if vectors is None else (vectors.min_n, vectors.max_n)

    def _build_native_options(self) -> dict[str, Any]:
        """Convert the current settings to keyword arguments of `wordvane.train`."""
        if not self.hs and self.negative <= 0:
            raise OptionError(
                f"hs=0 and {format_option('negative', self.negative)} leave no training objective. "
                "Set hs=1, or set negative to a positive number."
            )
        if not self.alpha > 0:
            raise OptionError(f"{format_option('alpha', self.alpha)} must be greater than 0.")
        return convert_settings_to_options(self._get_gensim_settings(), self._get_ngram_range())

    def _validate_settings(self) -> None:
        with translate_option_names():
            Options.from_keywords(self._build_native_options())

    def _build_options_record(self) -> dict[str, Any]:
        with translate_option_names():
            return build_options_record(self._get_gensim_settings(), self._get_ngram_range())

    def _get_word_counts(self) -> Int64Array:
        """Return the counts that training uses, which are estimated if the vectors have none."""
        vectors = Vectors(self.wv._to_plain_embedding_data())
        return Model(vectors, self._get_assumed_count_tensors()).vocabulary.counts

    def _get_assumed_count_tensors(self) -> Tensors:
        """Return the tensor "assumed_counts" in a dict, if it has one entry per word in `wv`.

        It holds estimated counts for words from a pretrained file that had no word counts. The dict
        is empty if the tensor is missing or has another length.
        """
        counts = self._output_weights.tensors.get("assumed_counts")
        return {} if counts is None or len(counts) != len(self.wv) else {"assumed_counts": counts}

    def _sync_output_weights(self) -> OutputWeights:
        """Remap the output weights to the current vocabulary of `wv`, and return them."""
        self._output_weights = self._output_weights.remap_to_vocabulary(
            self.wv.index_to_key, self._get_word_counts()
        )
        return self._output_weights

    def _reset_output_weights(self) -> None:
        """Set the output layer to zeros, and discard the metadata of any earlier training."""
        zeros = np.zeros((len(self.wv), self.vector_size), np.float32)
        self._set_output_matrix(zeros, is_hierarchical=bool(self.hs))
        self._unused_syn1neg_weights = OutputWeights()
        self.wv._update_source_data(metadata={"options": self._build_options_record()})

    def _set_output_matrix(self, matrix: AnyArray, is_hierarchical: bool) -> None:
        expected_shape = len(self.wv), self.vector_size
        if np.shape(matrix) != expected_shape:
            raise UnsupportedError(
                f"The output layer must have the shape of wv.vectors, {expected_shape}, "
                f"not {np.shape(matrix)}."
            )
        tensors = build_output_tensors(np.asarray(matrix, np.float32))
        self._output_weights = OutputWeights(
            tensors, list(self.wv.index_to_key), self._get_word_counts(), is_hierarchical
        )

    def _get_output_matrix(self, is_hierarchical: bool) -> AnyArray:
        weights = self._output_weights
        if weights.is_hierarchical != is_hierarchical:
            weights = OutputWeights() if is_hierarchical else self._unused_syn1neg_weights
        elif weights.tensors and len(weights.words) != len(self.wv):
            weights = self._sync_output_weights()
        if not weights.tensors:
            raise UnsupportedError(
                f"The model has no {'syn1' if is_hierarchical else 'syn1neg'}. build_vocab creates "
                "syn1 if hs=1, and syn1neg otherwise."
            )
        return weights.tensors["outputs"][0]

    @property
    def syn1neg(self) -> AnyArray:
        """The output layer of negative sampling, with one row for each word."""
        return self._get_output_matrix(is_hierarchical=False)

    @syn1neg.setter
    def syn1neg(self, matrix: AnyArray) -> None:
        if self.hs:
            raise UnsupportedError("syn1neg is not trained with hs=1. Set hs=0 before setting it.")
        self._set_output_matrix(matrix, is_hierarchical=False)

    @property
    def syn1(self) -> AnyArray:
        """The output layer of the hierarchical softmax, with one row for each tree node."""
        return self._get_output_matrix(is_hierarchical=True)

    @syn1.setter
    def syn1(self, matrix: AnyArray) -> None:
        if not self.hs:
            raise UnsupportedError("syn1 is not trained with hs=0. Set hs=1 before setting it.")
        self._set_output_matrix(matrix, is_hierarchical=True)

    @property
    def model(self) -> Model:
        """The current weights and settings as a `wordvane.Model`."""
        if not self.wv.key_to_index:
            raise TrainingError("The model has no vocabulary. Call build_vocab first.")
        data = self.wv._to_embedding_data()
        weights = self._sync_output_weights()
        if weights.tensors and weights.tensors["outputs"].shape[2] != self.vector_size:
            # The caller has assigned word vectors of another dimension, so the output layer no
            # longer matches them and is discarded.
            weights = self._output_weights = OutputWeights()
        options = data.metadata.get("options") or self._build_options_record()
        if not options["word_order"]:
            # The `objective` option in the metadata (hierarchical softmax or negative sampling)
            # must describe the existing output weights, even if the caller has changed `hs` since
            # training.
            objective = options["objective"]
            if weights.is_hierarchical:
                objective = "hierarchical"
            elif objective == "hierarchical":
                objective = "negative"
            options = options | self._build_native_options() | {"objective": objective}
        metadata = data.metadata | {"options": options, "gensim": self._get_gensim_settings()}
        return Model.from_edited_vectors(Vectors(replace(data, metadata=metadata)), weights.tensors)

    def _copy_trained_weights(self, trained_model: Model) -> None:
        """Update the vectors in place, so that references to them see the change as in gensim."""
        data = trained_model.vectors.data
        if data.subwords and self._subword_vectors is not None:
            self._subword_vectors._apply_trained_subwords(data.subwords)
        if self.wv.vectors.flags.writeable:
            self.wv.vectors[:] = data.matrix
            self.wv.norms = None
        else:
            self.wv.vectors = data.matrix
        self.wv._update_source_data(
            tokenizer=data.tokenizer, metadata=data.metadata, input_paths=data.input_paths
        )
        self._output_weights = OutputWeights(
            trained_model.weights, data.words, trained_model.vocabulary.counts, bool(self.hs)
        )
        self._unused_syn1neg_weights = OutputWeights()

    def estimate_memory(self, vocab_size: int | None = None) -> dict[str, int]:
        """Estimate the model's memory. Training needs up to three times that of the matrices.

        Args:
            vocab_size: The number of words, by default that of the current vocabulary.

        Returns:
            The size in bytes of each component, and their sum under "total".
        """
        word_count = vocab_size or len(self.wv)
        row_bytes = 4 * self.vector_size
        matrix_bytes = word_count * row_bytes
        output_name = "syn1" if self.hs else "syn1neg"
        sizes = {"vocab": 150 * word_count, "vectors": matrix_bytes, output_name: matrix_bytes}
        if self._subword_vectors is not None:
            sizes["syn0_vocab"] = matrix_bytes
            sizes["syn0_ngrams"] = self._subword_vectors.bucket * row_bytes
        return sizes | {"total": sum(sizes.values())}


def compute_total_loss(model: Model, first_epoch: int = 0) -> float:
    """Return the loss summed over all examples from `first_epoch` on, as gensim reports it."""
    return sum((epoch.loss or 0) * epoch.examples for epoch in model.history[first_epoch:])
