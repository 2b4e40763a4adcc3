"""Conversion of trained weights into word vectors, and of edited vectors back into weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from wordvane.runtime.array_types import AnyArray, Float32Array, Int32Array
from wordvane.runtime.chunks import iterate_slices
from wordvane.search.top_k import normalize_l2
from wordvane.storage.embedding_data import EmbeddingData, compute_row_checksums
from wordvane.storage.native.container import Tensors
from wordvane.tokenization.ngrams import SubwordTable
from wordvane.training.ngram_smoothing import NgramSmoother
from wordvane.training.objectives import OBJECTIVES
from wordvane.training.parameters import Weights

type RowSelection = Int32Array | slice

AFFINE_TRANSFORM_TENSOR = "frame"
SMOOTHED_CHECKSUMS_TENSOR = "blended"
# This maps the name of a saved tensor to the index of its axis that has one entry per vocabulary
# word.
VOCABULARY_AXIS_BY_TENSOR = {
    "inputs": 0,
    "outputs": 1,
    "output_biases": 1,
    "assumed_counts": 0,
    SMOOTHED_CHECKSUMS_TENSOR: 0,
}


class SmoothingBaseline(NamedTuple):
    """The pretrained words' vectors at the start of a run, without and with smoothing.

    Smoothing moves a rare word's vector toward a prediction from its character n-grams.
    """

    word_indices: Int32Array
    unsmoothed_vectors: Float32Array
    smoothed_vectors: AnyArray


@dataclass(frozen=True, eq=False)
class EmbeddingExtractor:
    """Computes word vectors from weights in four steps.

    1. It sums the word's input row, the hidden bias and, with `adds_outputs`, its output row.
    2. It applies `affine_transform`, whose rows are the scales and the offsets. This exists only
       if training started from vectors without an output layer (see `weight_estimation.py`).
    3. With `uses_unit_length`, it normalizes the result.
    4. It applies `smoother`, which moves rare words' vectors toward a prediction from their
       character n-grams. This step is not invertible, so a model stores a checksum of each smoothed
       vector. `fit_input_weights` compares them to recognize the vectors that were not edited.
    """

    adds_outputs: bool
    uses_unit_length: bool
    affine_transform: Float32Array | None = None
    smoother: NgramSmoother | None = None

    @classmethod
    def from_saved_model(cls, options: Mapping[str, Any], tensors: Tensors) -> "EmbeddingExtractor":
        """Return the converter between weights and word vectors for a saved model.

        It omits the smoothing by character n-grams, which `fit_input_weights` does not need.
        """
        affine_transform = tensors.get(AFFINE_TRANSFORM_TENSOR)
        return cls(options["add_outputs"], options["unit_length"], affine_transform)

    def extract_vectors(self, weights: Weights, baseline: SmoothingBaseline | None) -> Float32Array:
        """Compute all word vectors from `weights`. If they equal the inputs, no copy is made.

        `self.smoother`, if set, moves rare words toward a prediction from their character n-grams.
        `baseline` has the pretrained words' earlier vectors, so that untrained words keep them.
        """
        if self._are_vectors_input_rows(weights):
            return weights.inputs
        matrix = np.empty(weights.inputs.shape, np.float32)
        for rows in iterate_slices(len(matrix)):
            matrix[rows] = self.compute_unsmoothed_vectors(weights, rows)
        if self.smoother:
            self.smoother.smooth_vectors(matrix, self.smoother.estimate_reliability(matrix))
            if baseline:
                self._mix_old_and_new_smoothed_vectors(matrix, weights, baseline)
        return matrix

    def compute_unsmoothed_vectors(self, weights: Weights, rows: RowSelection) -> Float32Array:
        """Return the word vectors of `rows`, before any smoothing by character n-grams."""
        vectors = self._compute_unnormalized_vectors(weights, rows)
        return normalize_l2(vectors) if self.uses_unit_length else vectors

    def fit_input_weights(
        self,
        weights: Weights,
        word_indices: Int32Array,
        vectors: AnyArray,
        smoothed_checksums: AnyArray | None = None,
    ) -> None:
        """Change the input weights of `word_indices` so that those words' vectors become `vectors`.

        A word is skipped if its vector was not edited. That is the case if its weights already give
        that vector, or if the vector's checksum equals its entry in `smoothed_checksums`, which
        were recorded for the model's final vectors after smoothing by character n-grams.
        """
        for chunk in iterate_slices(len(word_indices)):
            rows, targets = word_indices[chunk], vectors[chunk]
            is_edited = (self.compute_unsmoothed_vectors(weights, rows) != targets).any(axis=1)
            if smoothed_checksums is not None:
                is_edited &= compute_row_checksums(targets) != smoothed_checksums[chunk]
            rows, targets = rows[is_edited], targets[is_edited].astype(np.float32)
            if self.uses_unit_length:
                # The vectors are normalized, so any length of the weights gives the same vector.
                # Each word therefore keeps its current length.
                current_vectors = self._compute_unnormalized_vectors(weights, rows)
                norms = np.linalg.norm(current_vectors, axis=1, keepdims=True)
                targets = normalize_l2(targets) * np.where(norms > 0, norms, 1)
            other_terms = self._add_bias_and_output_rows(weights, rows, np.zeros_like(targets))
            weights.inputs[rows] = self._invert_affine_transform(targets) - other_terms

    def extract_subwords(self, weights: Weights, ngram_weights: SubwordTable) -> SubwordTable:
        """Return the n-gram vectors, whose mean is the vector of an out-of-vocabulary word."""
        sums = ngram_weights.matrix + weights.hidden_bias.sum(axis=0)
        matrix = self._apply_affine_transform(sums)
        return replace(ngram_weights, matrix=matrix, unit_length=self.uses_unit_length)

    def recover_subword_weights(self, weights: Weights, ngram_vectors: AnyArray) -> Float32Array:
        """Convert character n-gram vectors back to the weights that they were computed from.

        This inverts `extract_subwords`: it undoes the affine transform and subtracts the hidden
        bias.
        """
        return self._invert_affine_transform(ngram_vectors) - weights.hidden_bias.sum(axis=0)

    def collect_tensors(self, weights: Weights) -> Tensors:
        """Return the tensors that a model stores in addition to its vectors."""
        tensors = weights.to_tensors()
        if self.affine_transform is not None:
            tensors[AFFINE_TRANSFORM_TENSOR] = self.affine_transform
        if self._are_vectors_input_rows(weights):
            del tensors["inputs"]
        return tensors

    def _are_vectors_input_rows(self, weights: Weights) -> bool:
        """Return whether the word vectors equal the input weights, with no post-processing."""
        has_added_terms = self.adds_outputs or len(weights.hidden_bias) or self.smoother
        return not (has_added_terms or self.uses_unit_length or self.affine_transform is not None)

    def _add_bias_and_output_rows(
        self, weights: Weights, rows: RowSelection, inputs: AnyArray
    ) -> Float32Array:
        """Return `inputs` plus the hidden bias and, with `adds_outputs`, the output `rows`."""
        sums = inputs + weights.hidden_bias.sum(axis=0)
        if self.adds_outputs:
            sums += weights.outputs[0, rows]
        return sums

    def _compute_unnormalized_vectors(self, weights: Weights, rows: RowSelection) -> Float32Array:
        return self._apply_affine_transform(
            self._add_bias_and_output_rows(weights, rows, weights.inputs[rows])
        )

    def _apply_affine_transform(self, sums: Float32Array) -> Float32Array:
        """Scale and shift `sums` in place by `affine_transform`, if it is set, and return it."""
        if self.affine_transform is not None:
            scales, offsets = self.affine_transform
            sums *= scales
            sums += offsets
        return sums

    def _invert_affine_transform(self, vectors: AnyArray) -> Float32Array:
        if self.affine_transform is None:
            return vectors
        scales, offsets = self.affine_transform
        return (vectors - offsets) / scales

    def _mix_old_and_new_smoothed_vectors(
        self, matrix: Float32Array, weights: Weights, baseline: SmoothingBaseline
    ) -> None:
        """Interpolate in `matrix` between each pretrained word's vector before and after this run.

        Both are smoothed, that is, moved toward a prediction from character n-grams. The further
        training moved a word, the more weight its new vector gets. New words and counts change
        every n-gram prediction, so they would otherwise also move the words that this run did not
        train.
        """
        for chunk in iterate_slices(len(baseline.word_indices)):
            rows = baseline.word_indices[chunk]
            initial_vectors = baseline.unsmoothed_vectors[chunk]
            deltas = self.compute_unsmoothed_vectors(weights, rows) - initial_vectors
            initial_norms = np.linalg.norm(initial_vectors, axis=1, keepdims=True).clip(1e-30)
            ratios = np.minimum(1, np.linalg.norm(deltas, axis=1, keepdims=True) / initial_norms)
            shifted_baseline = baseline.smoothed_vectors[chunk] + deltas
            mixed = (1 - ratios) * shifted_baseline + ratios * matrix[rows]
            matrix[rows] = normalize_l2(mixed) if self.uses_unit_length else mixed


def restore_unchanged_vectors(
    matrix: Float32Array, word_indices: Int32Array, original_vectors: AnyArray
) -> None:
    """Restore the rows that differ from `original_vectors` only by rounding error."""
    for chunk in iterate_slices(len(word_indices)):
        rows, originals = word_indices[chunk], original_vectors[chunk]
        tolerance = 1e-6 * float(np.abs(originals).max())
        is_unchanged = np.abs(matrix[rows] - originals).max(axis=1) <= tolerance
        matrix[rows[is_unchanged]] = originals[is_unchanged]


def refit_weights(tensors: Tensors, data: EmbeddingData) -> Tensors:
    """Return a model's weight `tensors`, changed so that they give the edited vectors in `data`.

    Words that were added to `data` get output weights of zero.
    """
    options = data.metadata["options"]
    tensors = dict(tensors)
    if added_count := len(data.words) - tensors["outputs"].shape[1]:
        if not OBJECTIVES[options["objective"]].has_word_outputs:
            # Added words change the Huffman tree, which invalidates the vectors of its nodes.
            tensors["outputs"] = np.zeros_like(tensors["outputs"])
        for name in tensors.keys() & VOCABULARY_AXIS_BY_TENSOR.keys():
            padding = [(0, 0)] * tensors[name].ndim
            padding[VOCABULARY_AXIS_BY_TENSOR[name]] = 0, added_count
            tensors[name] = np.pad(tensors[name], padding)
    if "inputs" in tensors:
        tensors["inputs"] = tensors["inputs"].copy()
        word_indices = np.arange(len(data.words), dtype=np.int32)
        checksums = tensors.get(SMOOTHED_CHECKSUMS_TENSOR)
        extractor = EmbeddingExtractor.from_saved_model(options, tensors)
        weights = Weights.from_tensors(tensors)
        extractor.fit_input_weights(weights, word_indices, data.matrix, checksums)
    return tensors
