"""The `spelling` option: smoothing of rare words' vectors toward the prediction of their n-grams.

Ridge regression fits a vector to each character n-gram that several words share, so that the sum of
a word's n-grams approximates the word's centred unit vector. That prediction is then added to the
word's vector, with a weight that decreases with the word's count. The vector keeps its norm.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wordvane.kernels.compiler.simd import SIMD_WIDTH
from wordvane.kernels.ridge import run_gauss_seidel_sweep
from wordvane.runtime.array_types import AnyArray, Float32Array, Int32Array, Int64Array
from wordvane.runtime.chunks import iterate_slices
from wordvane.runtime.threads import map_in_threads
from wordvane.tokenization.ngrams import CJK_CHARACTER_WIDTH, encode_utf8, hash_ngrams
from wordvane.training.parameters import allocate_aligned

_MIN_NGRAM_LENGTH = 3
_MAX_NGRAM_LENGTH = 6
_RIDGE_PENALTY = 10.0
_SWEEP_COUNT = 4
# A vector that is predicted from a word's character n-grams is added to the word's vector with the
# weight _MAX_PREDICTION_WEIGHT / (1 + word count / _HALF_WEIGHT_COUNT), so rare words change most.
_MAX_PREDICTION_WEIGHT = 2.0
_HALF_WEIGHT_COUNT = 100
# Word vectors are moved toward vectors that are predicted from character n-grams, but only if such
# predictions correlate with the true vectors of held-out words. The correlation and its z-score are
# each mapped linearly from these ranges to [0, 1], and their product scales the change.
_Z_SCORE_RANGE = 2, 3.5
_CORRELATION_RANGE = 0.03, 0.06

_CHUNK_SIZE = 1 << 13  # Each thread holds temporary arrays for this many words.
_HASH_PARTITION_COUNT = 32  # The hashes are sorted in this many ranges, which bounds memory use.
_WORD_INDEX_BITS = 31  # A packed pair has the word index in these low bits, below the n-gram hash.


@dataclass(frozen=True, eq=False)
class NgramSmoother:
    """Moves the vectors of rare `words` toward a prediction from their character n-grams.

    `strength` is the value of the option `spelling`, and scales the weight of that prediction.
    """

    strength: float
    words: Sequence[object]
    word_counts: Int64Array
    worker_count: int

    def estimate_reliability(self, matrix: Float32Array) -> float:
        """Return a score from 0 to 1 for how well n-grams predict the vectors of held-out words.

        The n-grams are fitted to the even rows and tested on the odd rows, using only the first
        SIMD_WIDTH columns. Ids and codes score 0, because their shared n-grams carry no meaning.
        """
        offsets, word_indices = self._words_by_ngram
        columns = matrix[:, :SIMD_WIDTH] - matrix[:, :SIMD_WIDTH].mean(axis=0, dtype=np.float64)
        residuals = _allocate_column_block(len(matrix))
        residuals[:, : columns.shape[1]] = columns / _compute_row_norms(columns).clip(1e-30)
        residuals -= residuals.mean(axis=0, dtype=np.float64).astype(np.float32)
        del columns
        targets = residuals[1::2].copy()
        weights = _allocate_column_block(len(offsets))
        run_gauss_seidel_sweep(residuals, weights, offsets, word_indices, _RIDGE_PENALTY, True)
        predictions = targets - residuals[1::2]
        dot_products = np.einsum("ij,ij->i", predictions, targets).astype(np.float64)
        total = dot_products.sum()
        if total <= 0:
            return 0.0
        z_score = total / np.sqrt(np.square(dot_products).sum())
        correlation = total / np.sqrt(np.square(predictions, dtype=np.float64).sum() * len(targets))
        return float(
            np.interp(z_score, _Z_SCORE_RANGE, (0, 1))
            * np.interp(correlation, _CORRELATION_RANGE, (0, 1))
        )

    def smooth_vectors(self, matrix: Float32Array, reliability: float = 1.0) -> None:
        """Move each row of `matrix` toward a prediction from its word's character n-grams.

        The change is in place. Rare words move most, and each vector keeps its norm. `reliability`
        scales the prediction.
        """
        offsets, word_indices = self._words_by_ngram
        mean = matrix.mean(axis=0, dtype=np.float64).astype(np.float32)
        chunks = list(iterate_slices(len(matrix), _CHUNK_SIZE))
        norms = np.concatenate([_compute_row_norms(matrix[rows]) for rows in chunks])
        centred_norms = np.concatenate([_compute_row_norms(matrix[rows] - mean) for rows in chunks])
        centred_norms = centred_norms.clip(1e-30)
        max_weight = reliability * self.strength * _MAX_PREDICTION_WEIGHT
        prediction_weights = max_weight / (1 + self.word_counts[:, None] / _HALF_WEIGHT_COUNT)
        prediction_scales = prediction_weights.astype(np.float32) * centred_norms

        def smooth_columns(columns: slice) -> None:
            """Fit n-gram vectors to `columns` of the word vectors, and add their predictions."""
            block = matrix[:, columns]
            padded_residuals = _allocate_column_block(len(matrix))
            residuals = padded_residuals[:, : block.shape[1]]
            weights = _allocate_column_block(len(offsets))
            for rows in chunks:
                residuals[rows] = (block[rows] - mean[columns]) / centred_norms[rows]
            for _ in range(_SWEEP_COUNT):
                run_gauss_seidel_sweep(
                    padded_residuals, weights, offsets, word_indices, _RIDGE_PENALTY, False
                )
            for rows in chunks:
                targets = (block[rows] - mean[columns]) / centred_norms[rows]
                block[rows] += prediction_scales[rows] * (targets - residuals[rows])

        column_blocks = iterate_slices(matrix.shape[1], SIMD_WIDTH)
        list(map_in_threads(smooth_columns, column_blocks, self.worker_count))
        for rows in chunks:
            matrix[rows] *= norms[rows] / _compute_row_norms(matrix[rows]).clip(1e-30)

    @cached_property
    def _words_by_ngram(self) -> tuple[Int64Array, Int32Array]:
        """The indices of the words that contain each character n-gram, as CSR (offsets, indices).

        Only the n-grams that occur in more than one word are included.
        """
        word_chunks = iterate_slices(len(self.words), _CHUNK_SIZE)
        pair_chunks = list(map_in_threads(self._pack_ngram_pairs, word_chunks, self.worker_count))

        def find_shared_ngrams(partition: int) -> tuple[Int64Array, Int32Array]:
            """Find the n-grams that several words share, in one range of n-gram hashes.

            Returns the number of words that contain each n-gram, and the concatenated indices of
            those words.
            """
            partition_size = np.uint64(2**63 // _HASH_PARTITION_COUNT)
            bounds = np.array([partition, partition + 1], np.uint64) * partition_size
            pairs = np.concatenate(
                [chunk[slice(*chunk.searchsorted(bounds))] for chunk in pair_chunks]
            )
            pairs.sort()
            _, counts = np.unique(pairs >> _WORD_INDEX_BITS, return_counts=True)
            shared_pairs = pairs[np.repeat(counts > 1, counts)]
            return counts[counts > 1], (shared_pairs & (2**_WORD_INDEX_BITS - 1)).astype(np.int32)

        partitions = range(_HASH_PARTITION_COUNT)
        counts, word_indices = zip(
            *map_in_threads(find_shared_ngrams, partitions, self.worker_count), strict=True
        )
        pair_chunks.clear()
        return np.concatenate([[0], *counts]).cumsum(), np.concatenate(word_indices)

    def _pack_ngram_pairs(self, chunk: slice) -> AnyArray:
        """Return the distinct packed (n-gram hash, word index) pairs of `words[chunk]`, sorted."""
        spellings = [encode_utf8(str(word)) for word in self.words[chunk]]
        indices, hashes = hash_ngrams(
            spellings, _MIN_NGRAM_LENGTH, _MAX_NGRAM_LENGTH, CJK_CHARACTER_WIDTH
        )
        word_indices = (indices + chunk.start).astype(np.uint64)
        pairs = np.sort(hashes.astype(np.uint64) << _WORD_INDEX_BITS | word_indices)
        return np.append(pairs[:1], pairs[1:][pairs[1:] != pairs[:-1]])


def _allocate_column_block(row_count: int) -> Float32Array:
    """Return an aligned matrix of zeros with SIMD_WIDTH columns, as the ridge kernel requires."""
    block = allocate_aligned((row_count, SIMD_WIDTH))
    block[:] = 0
    return block


def _compute_row_norms(vectors: Float32Array) -> Float32Array:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
