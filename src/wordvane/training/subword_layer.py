"""Character n-gram vectors, as in fastText, implemented as a layer on top of any backend.

The backend trains only the rows of whole words. After each full sync, this layer adds each word's
update to its subword rows, and then resets each word's row to the mean of its subword rows.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from wordvane.kernels.state import ModelConfig
from wordvane.kernels.sync.subword_sync import (
    compose_word_vectors,
    extract_word_deltas,
    merge_deltas_into_ngrams,
)
from wordvane.options.declarations import Options
from wordvane.runtime.array_types import (
    AnyArray,
    BoolArray,
    Float32Array,
    Int32Array,
    Int64Array,
    UInt8Array,
)
from wordvane.runtime.chunks import iterate_slices
from wordvane.runtime.threads import map_in_threads
from wordvane.tokenization.ngrams import CJK_CHARACTER_WIDTH, SubwordTable, encode_utf8, hash_ngrams
from wordvane.training.parameters import allocate_aligned, require_memory

_MIN_ROWS_PER_THREAD = 4096


class SubwordLayer:
    """The subword weights of a vocabulary, and the mapping between them and the words.

    Attributes:
        subword_rows: A private row for each word, then a row for each n-gram that occurs more
            than once. Any other n-gram would receive the same updates as its word's private row,
            so it is mapped to that row.
        composed_rows: Each word's vector as of the last sync.
        ngram_table: The lookup from n-gram hashes to `subword_rows`.
        subwords_by_word: Each word's subword rows, as (offsets, indices) in CSR form.
        words_by_subword: The transpose of `subwords_by_word`.
    """

    def __init__(
        self,
        words: list[str],
        options: Options,
        model_config: ModelConfig,
        frozen_mask: UInt8Array,
        pretrained_ngrams: SubwordTable | None,
    ) -> None:
        self._word_count = word_count = len(words)
        self._frozen_mask = frozen_mask
        self._worker_count = options.workers or 1

        # N-grams match those of a pretrained model only if they use the same `cjk_width`.
        cjk_width = pretrained_ngrams.cjk_width if pretrained_ngrams else CJK_CHARACTER_WIDTH
        ngram_settings = options.min_ngram, options.max_ngram, cjk_width
        word_indices, hashes = _hash_vocabulary_ngrams(words, *ngram_settings)
        hashes, first_occurrences, ngram_indices, occurrence_counts = np.unique(
            hashes, return_index=True, return_inverse=True, return_counts=True
        )
        is_shared = occurrence_counts > 1
        ngram_rows = np.where(
            is_shared, word_count + is_shared.cumsum() - 1, word_indices[first_occurrences]
        ).astype(np.int32)

        row_count = word_count + int(is_shared.sum())
        require_memory(row_count + word_count, model_config.padded_dim, model_config)
        self.subword_rows = allocate_aligned((row_count, model_config.padded_dim))
        self.subword_rows[:] = 0
        self.composed_rows = allocate_aligned((word_count, model_config.padded_dim))
        self.ngram_table = SubwordTable(
            *ngram_settings, self.subword_rows[:, : model_config.dim], 0, hashes, ngram_rows
        )

        private_rows = np.arange(word_count, dtype=np.int32)
        word_indices = np.append(private_rows, word_indices)
        row_indices = np.append(private_rows, ngram_rows[ngram_indices])
        self.subwords_by_word = _group_values_by_key(word_indices, row_indices)
        self.words_by_subword = _group_values_by_key(row_indices, word_indices)

    def copy_pretrained_ngrams(
        self, pretrained: SubwordTable, convert_to_weights: Callable[[AnyArray], Float32Array]
    ) -> None:
        """Copy the vectors of character n-grams from the table `pretrained` into this layer.

        This covers the n-grams that are in `pretrained` and occur more than once in the vocabulary.
        """
        table = self.ngram_table
        assert table.hashes is not None and table.rows is not None
        is_shared = table.rows >= self._word_count
        is_known, pretrained_rows = pretrained.look_up_hashes(table.hashes[is_shared])
        weights = convert_to_weights(pretrained.matrix[pretrained_rows])
        table.matrix[table.rows[is_shared][is_known]] = weights

    def initialize_word_rows(self, parameters: Float32Array, is_new: BoolArray) -> None:
        """Set each word's own subword row so that the word keeps its vector in `parameters`.

        A word's vector is the mean of its own row and the rows of its character n-grams, so the
        n-grams' contribution is subtracted from its own row. That subtraction is skipped for the
        words in the mask `is_new`, whose vectors therefore start near their n-grams' vectors.
        """
        shared_terms = self._compose_all_words()  # The private rows are still zero.
        shared_terms[is_new] = 0
        word_rows = parameters[: self._word_count, : shared_terms.shape[1]]
        private_row_weights = self._compute_private_row_weights()
        self.subword_rows[: self._word_count] = (word_rows - shared_terms) / private_row_weights
        self._compose_word_rows(parameters)

    def refit_frozen_words(self) -> None:
        """Adjust each frozen word's own subword row to cancel the training of its n-gram rows.

        Afterwards, every word's vector equals the mean of its own row and its character n-gram
        rows, which continued training from the saved model requires.
        """
        frozen = np.flatnonzero(self._frozen_mask[: self._word_count])
        if len(frozen):
            self.subword_rows[frozen] = 0
            residuals = self.composed_rows[frozen] - self._compose_all_words()[frozen]
            self.subword_rows[frozen] = residuals / self._compute_private_row_weights()[frozen]

    def _compose_all_words(self) -> Float32Array:
        """Return the mean of each word's subword rows, also for frozen words."""
        means = np.empty_like(self.composed_rows)
        arrays = means, means, self.subword_rows, *self.subwords_by_word
        compose_word_vectors(0, self._word_count, *arrays, self._frozen_mask[:0])
        return means

    def _compute_private_row_weights(self) -> Float32Array:
        """Return the coefficient of each word's own row in the mean of its subword rows.

        The result has the shape (word count, 1). A character n-gram that occurs only once in the
        vocabulary is stored in its word's own row, so that row can count several times.
        """
        offsets, row_indices = self.subwords_by_word
        is_private = row_indices < self._word_count
        private_counts = np.add.reduceat(is_private, offsets[:-1], dtype=np.int32)
        return (private_counts / np.diff(offsets)).astype(np.float32)[:, None]

    def restore_composed_rows(self, parameters: Float32Array) -> None:
        """Restore `composed_rows`, the cached word vectors, from a checkpoint's `parameters`."""
        self.composed_rows[:] = parameters[: self._word_count, : self.composed_rows.shape[1]]

    def sync_subwords(self, parameters: Float32Array) -> None:
        """Add each word vector's change since the last call to the word's character n-gram rows.

        Then reset each word's vector in `parameters` to the mean of its subword rows.
        """
        subword_rows = self.subword_rows
        deltas = self.composed_rows  # The kernel overwrites each composed row with its change.
        squared_norms = np.empty(self._word_count, np.float32)

        def extract_deltas(start: int, stop: int) -> None:
            extract_word_deltas(start, stop, parameters, deltas, squared_norms, subword_rows)

        def merge_deltas(start: int, stop: int) -> None:
            sum_buffer = allocate_aligned((1, subword_rows.shape[1]))[0]
            merge_deltas_into_ngrams(
                start, stop, deltas, squared_norms, subword_rows, *self.words_by_subword, sum_buffer
            )

        self._run_range_in_threads(extract_deltas, 0, self._word_count)
        self._run_range_in_threads(merge_deltas, self._word_count, len(subword_rows))
        self._compose_word_rows(parameters)

    def apply_weight_decay(self, factors: Float32Array, parameters: Float32Array) -> None:
        """Multiply each subword row by the smallest of the `factors` of the words that use it."""
        offsets, word_indices = self.words_by_subword
        self.subword_rows *= np.minimum.reduceat(factors[word_indices], offsets[:-1])[:, None]
        self._compose_word_rows(parameters)

    def _compose_word_rows(self, parameters: Float32Array) -> None:
        def compose_range(start: int, stop: int) -> None:
            arrays = parameters, self.composed_rows, self.subword_rows, *self.subwords_by_word
            compose_word_vectors(start, stop, *arrays, self._frozen_mask)

        self._run_range_in_threads(compose_range, 0, self._word_count)

    def _run_range_in_threads(
        self, process_range: Callable[[int, int], None], start: int, stop: int
    ) -> None:
        thread_count = min(self._worker_count, (stop - start) // _MIN_ROWS_PER_THREAD)
        if thread_count < 2:
            process_range(start, stop)
            return
        bounds = np.linspace(start, stop, 4 * thread_count + 1).astype(int).tolist()
        list(map_in_threads(lambda pair: process_range(*pair), pairwise(bounds), thread_count))


def _hash_vocabulary_ngrams(
    words: list[str], min_length: int, max_length: int, cjk_width: int
) -> tuple[Int32Array, AnyArray]:
    """Return the word index and the hash of every n-gram occurrence in `words`."""
    index_chunks, hash_chunks = [], []
    for chunk in iterate_slices(len(words)):
        spellings = [encode_utf8(str(word)) for word in words[chunk]]
        indices, hashes = hash_ngrams(spellings, min_length, max_length, cjk_width)
        index_chunks.append(indices + chunk.start)
        hash_chunks.append(hashes)
    return np.concatenate(index_chunks), np.concatenate(hash_chunks)


def _group_values_by_key(keys: Int32Array, values: Int32Array) -> tuple[Int64Array, Int32Array]:
    """Return the values of each key in CSR form: the offsets, and the values sorted by key."""
    # Sorting packed pairs is much faster than a stable argsort.
    packed_pairs = np.sort(keys.astype(np.int64) << 32 | values)
    return np.append(0, np.bincount(keys).cumsum()), packed_pairs.astype(np.int32)
