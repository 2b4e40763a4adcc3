"""The character n-grams of FastTextKeyedVectors, hashed into buckets as in gensim and fastText."""

from dataclasses import replace
from typing import Any

import numpy as np
import xxhash
from numpy.typing import ArrayLike

from wordvane.compat.gensim._internal.errors import UnsupportedError
from wordvane.compat.gensim._internal.keyed_vectors_base import KeyedVectorsBase, KeyLike
from wordvane.runtime.array_types import AnyArray, Float32Array
from wordvane.runtime.chunks import iterate_slices
from wordvane.search.top_k import normalize_l2
from wordvane.storage.embedding_data import EmbeddingData, Key, compute_row_checksums
from wordvane.tokenization.ngrams import SubwordTable, encode_utf8

DEFAULT_BUCKET_COUNT = 2_000_000


class SubwordMixin(KeyedVectorsBase):
    """Keeps the word vectors consistent with the subword matrix.

    The subword matrix has one row for each word (`vectors_vocab`), followed by one for each
    n-gram bucket (`vectors_ngrams`). A word's vector is the mean of its word row and its n-gram
    rows. A program may modify either `vectors` or that matrix. So before training or saving,
    word rows are refitted to modified vectors, and vectors are recomputed from a modified matrix.
    """

    def _initialize_subwords(self, subwords: SubwordTable) -> None:
        self._subwords = subwords
        self.compatible_hash = True
        self.vectors_vocab_lockf = np.ones(1, np.float32)
        self.vectors_ngrams_lockf = np.ones(1, np.float32)
        # A checksum of each row of `vectors`, from when it was last consistent with the word and
        # n-gram matrix. A different checksum later shows that the caller has modified that row.
        self._vector_checksums = compute_row_checksums(self.vectors[: self._word_row_count])
        # A hash of the word and n-gram matrix, for detecting in-place modifications. Computing it
        # is slow, so it is None until the caller accesses that matrix.
        self._subword_digest: bytes | None = None

    def _initialize_buckets(self, min_n: int, max_n: int, bucket_count: int) -> None:
        # The zeros use no physical memory until they are written.
        matrix = np.zeros((bucket_count, self.vector_size), np.float32)
        self._initialize_subwords(SubwordTable(min_n, max_n, 1, matrix, bucket_count))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_subwords": vars(self._subwords)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_subwords": SubwordTable(**state["_subwords"])})

    def _set_embedding_data(self, data: EmbeddingData) -> None:
        super()._set_embedding_data(data)
        min_n, max_n = data.metadata.get("gensim_ngrams", (3, 0))
        self._initialize_subwords(data.subwords or SubwordTable(min_n, max_n, 1, data.matrix[:0]))

    def _to_embedding_data(self) -> EmbeddingData:
        self._to_plain_embedding_data()  # This raises an error if keys and vectors do not match.
        self._sync_subwords()
        data = self._to_plain_embedding_data()
        metadata = data.metadata | {"gensim_ngrams": [self.min_n, self.max_n]}
        return replace(data, subwords=self._subwords if self.bucket else None, metadata=metadata)

    def _clear_vocabulary(self) -> None:
        super()._clear_vocabulary()
        bucket_count = DEFAULT_BUCKET_COUNT if self._has_explicit_ngrams else self.bucket
        self._initialize_buckets(self.min_n, self.max_n, bucket_count)

    def _add_untrained_keys(self, keys: list[Key], generator: np.random.Generator) -> None:
        """Add `keys`, and initialize each vector as the mean of its word and n-gram vectors.

        Words with similar spellings therefore start with similar vectors. An n-gram hash bucket is
        initialized randomly when a word first uses it, and unused buckets stay zero.
        """
        first_row = len(self)
        self._sync_subwords()
        super()._add_untrained_keys(keys, generator)
        if self._has_explicit_ngrams:
            self.vectors[first_row:] += self._subwords.compose_vectors(_encode_words(keys))
        if not self._has_buckets:
            return
        self._resize_word_rows()
        self._ensure_subwords_writable()
        matrix = self._subwords.matrix
        new_words = self.index_to_key[first_row:]
        new_vectors = self.vectors[first_row:]
        for chunk in iterate_slices(len(new_words)):
            _, ngram_rows = self._subwords.find_ngram_rows(_encode_words(new_words[chunk]))
            ngram_rows = np.unique(ngram_rows)
            zero_rows = ngram_rows[~matrix[ngram_rows].any(axis=1)]
            matrix[zero_rows] = self._generate_random_vectors(len(zero_rows), generator)
            ngram_sums, ngram_counts = self._sum_ngram_vectors(new_words[chunk])
            new_vectors[chunk] = (new_vectors[chunk] + ngram_sums) / (ngram_counts + 1)
        self._invalidate_word_rows()

    def _ensure_subwords_writable(self) -> None:
        matrix = np.require(self._subwords.matrix, np.float32, "W")
        self._subwords = replace(self._subwords, matrix=matrix)

    @property
    def _word_row_count(self) -> int:
        return len(self._subwords.matrix) - self.bucket

    @property
    def _has_explicit_ngrams(self) -> bool:
        """Whether each character n-gram has its own row, instead of sharing a hash bucket.

        That is the case for a model from `wordvane.train`. The word vectors of such a model are not
        always the mean of their word and n-gram rows.
        """
        return self._subwords.hashes is not None

    @property
    def _has_buckets(self) -> bool:
        return bool(self.bucket) and not self._has_explicit_ngrams

    @property
    def min_n(self) -> int:
        """The minimum length of a character n-gram."""
        return self._subwords.min_ngram

    @property
    def max_n(self) -> int:
        """The maximum length of a character n-gram."""
        return self._subwords.max_ngram

    @property
    def bucket(self) -> int:
        """The number of rows in `vectors_ngrams`."""
        return len(self._subwords.matrix) if self._has_explicit_ngrams else self._subwords.buckets

    def _track_subword_edits(self) -> None:
        """Bring the subword matrix up to date, and start to detect modifications of it."""
        if len(self._vector_checksums) != len(self):
            self._sync_subwords()
        if self._subword_digest is None:
            self._subword_digest = compute_array_digest(self._subwords.matrix)

    def _refresh_subword_digest(self) -> None:
        """Rehash the word and n-gram matrix, if its hash is in use to detect modifications."""
        if self._subword_digest is not None:
            self._subword_digest = compute_array_digest(self._subwords.matrix)

    def _invalidate_word_rows(self) -> None:
        """Mark every row of `vectors_vocab` as stale, after the n-gram vectors have changed.

        The next `_sync_subwords` recomputes those rows so that they reproduce `vectors`.
        """
        self._vector_checksums = self._vector_checksums[:0]
        self._refresh_subword_digest()

    def _sync_subwords(self, should_recompose: bool = False) -> None:
        """Make `vectors` and the subword matrix consistent, whichever has been modified."""
        if self._subword_digest is not None and not should_recompose:
            should_recompose = self._subword_digest != compute_array_digest(self._subwords.matrix)
        if self._has_buckets:
            self._fit_word_rows()
            if should_recompose:
                spellings = _encode_words(self.index_to_key)
                self.vectors = self._subwords.compose_vectors(spellings, np.arange(len(self)))
                self._vector_checksums = compute_row_checksums(self.vectors)
        self._refresh_subword_digest()

    @property
    def vectors_vocab(self) -> AnyArray:
        """The row of each word itself, before it is averaged with the word's n-grams."""
        if not self._has_buckets:
            return self.vectors
        self._track_subword_edits()
        return self._subwords.matrix[: self._word_row_count]

    @vectors_vocab.setter
    def vectors_vocab(self, matrix: AnyArray) -> None:
        _assign_in_place(self.vectors_vocab, matrix, "vectors_vocab")

    @property
    def vectors_ngrams(self) -> AnyArray:
        """The vector of each n-gram bucket."""
        self._track_subword_edits()
        return self._subwords.matrix[self._word_row_count :]

    @vectors_ngrams.setter
    def vectors_ngrams(self, matrix: AnyArray) -> None:
        _assign_in_place(self.vectors_ngrams, matrix, "vectors_ngrams")

    def __contains__(self, key: object) -> bool:
        return bool(self.bucket and isinstance(key, str)) or self.has_index_for(key)

    def get_vector(self, key: KeyLike, norm: bool = False) -> AnyArray:
        """Return the vector of `key`. For an unknown word, it is the mean of its n-grams."""
        if key in self.key_to_index or not (self.bucket and isinstance(key, str)):
            return super().get_vector(key, norm)
        _, rows = self._subwords.find_ngram_rows([encode_utf8(key)])
        vector = self._subwords.matrix[rows].sum(axis=0, dtype=np.float32) / max(1, len(rows))
        return normalize_l2(vector) if norm or self._subwords.unit_length else vector

    word_vec = get_vector

    def adjust_vectors(self) -> None:
        """Recompute `vectors` from `vectors_vocab` and `vectors_ngrams`."""
        self._sync_subwords(should_recompose=True)

    def _resize_word_rows(self) -> None:
        """Resize the matrix of word rows and n-gram buckets to have one word row for each key."""
        old_row_count = self._word_row_count
        if old_row_count == len(self):
            return
        old_matrix = self._subwords.matrix
        matrix = np.zeros((len(self) + self.bucket, self.vector_size), np.float32)
        kept_count = min(old_row_count, len(self))
        matrix[:kept_count] = old_matrix[:kept_count]
        if old_row_count or self._subword_digest:  # Otherwise all buckets are still zero.
            matrix[len(self) :] = old_matrix[old_row_count:]
        self._subwords = replace(self._subwords, matrix=matrix)

    def _fit_word_rows(self) -> None:
        """Update `vectors_vocab` for the entries of `vectors` that were modified, moved or added.

        A word's vector is the mean of its `vectors_vocab` row and its n-gram vectors, so that
        equation is solved for the row.
        """
        checksums = compute_row_checksums(self.vectors)
        common_rows = slice(min(len(self), len(self._vector_checksums)))
        is_changed = np.ones(len(self), bool)
        is_changed[common_rows] = checksums[common_rows] != self._vector_checksums[common_rows]
        self._resize_word_rows()
        changed_rows = np.flatnonzero(is_changed)
        if len(changed_rows):
            self._ensure_subwords_writable()
        for chunk in iterate_slices(len(changed_rows)):
            rows = changed_rows[chunk]
            words = [self.index_to_key[row] for row in rows]
            ngram_sums, ngram_counts = self._sum_ngram_vectors(words)
            self._subwords.matrix[rows] = self.vectors[rows] * (ngram_counts + 1) - ngram_sums
        self._vector_checksums = checksums

    def _sum_ngram_vectors(self, words: list[Key]) -> tuple[Float32Array, Float32Array]:
        """Return the sum of each word's n-gram vectors, and their number as a column vector."""
        from scipy.sparse import csr_array

        word_indices, rows = self._subwords.find_ngram_rows(_encode_words(words))
        ngram_counts = np.bincount(word_indices, minlength=len(words))
        matrix = self._subwords.matrix
        incidence_matrix = csr_array(
            (np.ones(len(rows), np.float32), rows, np.append(0, ngram_counts.cumsum())),
            (len(words), len(matrix)),
        )
        return incidence_matrix @ matrix, ngram_counts[:, None].astype(np.float32)

    def _apply_trained_subwords(self, trained: SubwordTable) -> None:
        """Copy the n-gram vectors in `trained` into fastText's hash buckets.

        Call this before replacing `vectors`. Training does not hash n-grams into buckets, so each
        bucket is changed by the mean change of the n-grams that hash to it. An n-gram that occurs
        in only one word ("exclusive") has no row of its own during training, so the change of that
        word's row is used as its change.
        """
        if self._has_explicit_ngrams:
            self._subwords = trained
            return
        assert trained.hashes is not None and trained.rows is not None
        self._sync_subwords()
        self._ensure_subwords_writable()
        matrix = self._subwords.matrix
        _, bucket_rows = self._subwords.look_up_hashes(trained.hashes)
        is_exclusive = trained.rows < len(self)
        word_rows = np.arange(len(self))
        initial_word_rows = _compute_group_means(
            np.append(word_rows, trained.rows[is_exclusive]),
            np.append(word_rows, bucket_rows[is_exclusive]),
            matrix,
        )
        updates = np.array(trained.matrix, order="C")
        updates[: len(self)] -= initial_word_rows
        used_rows, groups, group_sizes = np.unique(
            bucket_rows, return_inverse=True, return_counts=True
        )
        # Each hash bucket becomes the mean of the new vectors of its n-grams. For an n-gram that
        # occurs in several words, `updates` has the new vector. For one that occurs in only one
        # word (exclusive), it has a difference to add to the old bucket vector. The old vector is
        # therefore weighted by the fraction of the bucket's n-grams that are exclusive.
        exclusive_fractions = (np.bincount(groups, is_exclusive) / group_sizes).astype(np.float32)
        mean_updates = _compute_group_means(groups, trained.rows, updates)
        for chunk in iterate_slices(len(used_rows)):
            rows = used_rows[chunk]
            matrix[rows] = matrix[rows] * exclusive_fractions[chunk, None] + mean_updates[chunk]
        self._invalidate_word_rows()


def compute_array_digest(array: ArrayLike) -> bytes:
    return xxhash.xxh3_64_digest(np.ravel(array).view(np.uint8).data)


def _compute_group_means(groups: AnyArray, rows: AnyArray, matrix: AnyArray) -> AnyArray:
    """Return the mean of `matrix[rows]` within each group. Groups are numbered from 0."""
    from scipy.sparse import csr_array

    group_sizes = np.bincount(groups)
    weights = (1 / group_sizes[groups]).astype(np.float32)
    return csr_array((weights, (groups, rows)), (len(group_sizes), len(matrix))) @ matrix


def _encode_words(words: list[Key]) -> list[bytes]:
    return [encode_utf8(str(word)) for word in words]


def _assign_in_place(target: AnyArray, values: AnyArray, name: str) -> None:
    if np.shape(values) != target.shape:
        raise UnsupportedError(
            f"{name} must keep its shape {target.shape}, but the new value has {np.shape(values)}."
        )
    target[:] = values
