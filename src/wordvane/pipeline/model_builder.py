"""Initialization of a run's weights, and their conversion into a `Model`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import wordvane
from wordvane.model import Model
from wordvane.pipeline.pretrained import PretrainedModel
from wordvane.pipeline.setup import TrainingSetup
from wordvane.runtime.array_types import BoolArray, Float32Array
from wordvane.runtime.process_group import SINGLE_PROCESS, ProcessGroup
from wordvane.storage.embedding_data import EmbeddingData, compute_row_checksums
from wordvane.tokenization.ngrams import SubwordTable
from wordvane.training.backends.selection import open_backend
from wordvane.training.embedding_extractor import (
    SMOOTHED_CHECKSUMS_TENSOR,
    EmbeddingExtractor,
    SmoothingBaseline,
    restore_unchanged_vectors,
)
from wordvane.training.loss_history import LossHistory, serialize_epoch
from wordvane.training.ngram_smoothing import NgramSmoother
from wordvane.training.parameters import Weights, initialize_parameters
from wordvane.training.subword_layer import SubwordLayer
from wordvane.training.weight_estimation import initialize_new_words
from wordvane.vectors.queries import Vectors

_EXTRACTOR_OPTION_NAMES = "spelling", "add_outputs", "unit_length"


class ModelBuilder:
    """Holds the weights of a run: it opens and initializes a backend, and builds models from it.

    `input_paths` are the files that the resulting model must not overwrite.
    """

    def __init__(
        self,
        setup: TrainingSetup,
        process_group: ProcessGroup = SINGLE_PROCESS,
        input_paths: Sequence[Path] = (),
    ) -> None:
        config, options, words = setup.config, setup.options, setup.vocabulary.words
        self._setup = setup
        self._input_paths = input_paths
        self.backend = open_backend(config, process_group)
        initialize_parameters(self.backend.parameters, config.model_config, options)
        self._weights = Weights.view_parameters(self.backend.parameters, config.model_config)

        smoother = None
        if options.spelling:
            worker_count = options.workers or 1
            smoother = NgramSmoother(options.spelling, words, config.word_counts, worker_count)
        self._extractor = EmbeddingExtractor(
            bool(options.add_outputs), options.unit_length, smoother=smoother
        )
        self._smoothing_baseline: SmoothingBaseline | None = None

        is_random = np.ones(len(words), bool)
        if setup.pretrained:
            is_random = self._load_pretrained_weights(setup.pretrained, process_group)
            self._preserve_pretrained_vectors(setup.pretrained)
        self.subword_layer = self._create_subword_layer(is_random) if options.subwords else None
        self.backend.push_parameters()

    def _load_pretrained_weights(
        self, pretrained: PretrainedModel, process_group: ProcessGroup
    ) -> BoolArray:
        """Copy or estimate the initial weights from the model `pretrained`.

        Returns a boolean mask of the vocabulary words that keep their random initial weights.
        """
        config = self._setup.config
        affine_transform = pretrained.copy_weights(self._weights, config, process_group)
        self._extractor = replace(self._extractor, affine_transform=affine_transform)
        is_new = np.ones(len(config.word_counts), bool)
        is_new[pretrained.word_indices] = False
        if affine_transform is not None and config.options.init == "small" and is_new.any():
            initialize_new_words(self._weights, is_new, config, process_group)
            return np.zeros_like(is_new)
        return is_new

    def _preserve_pretrained_vectors(self, pretrained: PretrainedModel) -> None:
        """Keep post-processing from changing pretrained vectors that training leaves unchanged.

        The extractor is that post-processing: it turns weights into the final word vectors, and may
        smooth them toward words with similar spellings.
        """
        saved_options, options = pretrained.model.options, self._setup.options
        if self._extractor.smoother and all(
            saved_options.get(name) == getattr(options, name) for name in _EXTRACTOR_OPTION_NAMES
        ):
            rows = pretrained.word_indices
            unsmoothed = self._extractor.compute_unsmoothed_vectors(self._weights, rows)
            smoothed = pretrained.model.vectors.matrix
            self._smoothing_baseline = SmoothingBaseline(rows, unsmoothed, smoothed)
        else:
            # The conversion from weights to vectors may differ from the pretrained model's, so the
            # frozen words' input weights are refitted to reproduce their vectors.
            self._extractor.fit_input_weights(
                self._weights, pretrained.frozen_word_indices, pretrained.frozen_vectors
            )

    def _create_subword_layer(self, is_random: BoolArray) -> SubwordLayer:
        setup = self._setup
        ngrams = setup.pretrained.model.vectors.data.subwords if setup.pretrained else None
        frozen_mask = setup.config.sampling_tables.frozen_row_mask
        layer = SubwordLayer(
            setup.vocabulary.words, setup.options, setup.config.model_config, frozen_mask, ngrams
        )
        if ngrams:
            convert_to_weights = partial(self._extractor.recover_subword_weights, self._weights)
            layer.copy_pretrained_ngrams(ngrams, convert_to_weights)
        layer.initialize_word_rows(self.backend.parameters, is_random)
        return layer

    def estimate_file_size(self) -> int:
        """Return the approximate size of the model file in bytes."""
        inputs = self._weights.inputs
        tensors = self._extractor.collect_tensors(self._weights)
        size = inputs.nbytes + sum(tensor.nbytes for tensor in tensors.values())
        size += 32 * len(inputs)  # This covers each word's spelling and count.
        if self.subword_layer:  # One eighth is added for the n-grams' hashes.
            size += self.subword_layer.ngram_table.matrix.nbytes * 9 // 8
        return size

    def create_snapshot(self, history: LossHistory | None) -> Model:
        """Return a model with a copy of the current weights."""
        self.backend.pull_parameters()
        return self._build_model(self._weights.copy(), history)

    def finalize_model(self, history: LossHistory | None) -> Model:
        """Return a model that takes over the backend's memory, so training cannot continue."""
        parameters = self.backend.pull_parameters()
        self._weights = Weights.pack_parameters_in_place(
            parameters, self._setup.config.model_config
        )
        return self._build_model(self._weights, history)

    def _build_model(self, weights: Weights, history: LossHistory | None) -> Model:
        """Assemble a `Model` from `weights`, with its vectors, counts, tokenizer and metadata.

        If a pretrained vector file had no word counts, they were estimated. That estimated part of
        each count is stored separately, as `assumed_counts`.
        """
        setup, pretrained = self._setup, self._setup.pretrained
        words, counts = setup.vocabulary.words, setup.vocabulary.counts
        matrix = self._extract_vectors(weights)
        tensors = self._extractor.collect_tensors(weights)
        if self._extractor.smoother:
            tensors[SMOOTHED_CHECKSUMS_TENSOR] = compute_row_checksums(matrix)
        assumed_counts = np.zeros_like(counts)
        if pretrained:
            assumed_counts = pretrained.compute_assumed_counts(len(words))
        if assumed_counts.any():
            tensors["assumed_counts"] = assumed_counts
        data = EmbeddingData(
            words,
            matrix,
            counts - assumed_counts,
            setup.corpus.tokenizer.restrict_to_words(words),
            self._extract_subwords(weights),
            self._build_metadata(history),
            self._input_paths,
            is_partial=bool(pretrained and pretrained.model.vectors.data.is_partial),
        )
        return Model(Vectors(data), tensors)

    def _extract_vectors(self, weights: Weights) -> Float32Array:
        """Return all vectors, with the exact original values of frozen and untrained words."""
        matrix = self._extractor.extract_vectors(weights, self._smoothing_baseline)
        if pretrained := self._setup.pretrained:
            matrix[pretrained.frozen_word_indices] = pretrained.frozen_vectors
            if self._extractor.affine_transform is not None:
                original_vectors = pretrained.model.vectors.matrix
                restore_unchanged_vectors(matrix, pretrained.word_indices, original_vectors)
        return matrix

    def _extract_subwords(self, weights: Weights) -> SubwordTable | None:
        """Return the character n-gram vectors for unknown words, or None if there are none."""
        layer = self.subword_layer
        if not layer or layer.ngram_table.hashes is None or not len(layer.ngram_table.hashes):
            return None
        layer.refit_frozen_words()
        return self._extractor.extract_subwords(weights, layer.ngram_table)

    def _build_metadata(self, history: LossHistory | None) -> dict[str, object]:
        metadata = self._setup.metadata | {
            "version": wordvane.__version__,
            "hardware": self.backend.hardware_name,
            "history": list(map(serialize_epoch, history.list_epochs())) if history else [],
            "curve": list(map(list, history.compute_curve())) if history else [],
        }
        if history and history.batch_count:
            metadata["curve_steps"] = history.compute_curve_steps()
        return metadata
