"""Embedding of documents as weighted means of their word vectors.

There are three weightings. "mean" is the plain average. "sif" (smooth inverse frequency) gives a
word of frequency f the weight a / (a + f), and subtracts the weighted mean of the vocabulary.
"whitened" does the same with unit vectors, and then partially whitens the result.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from wordvane.options.declarations import WEIGHTINGS
from wordvane.options.value_types import make_choice_type
from wordvane.runtime.progress import report_progress
from wordvane.search.lookup import VectorLookup
from wordvane.search.top_k import Array, normalize_l2
from wordvane.storage.embedding_data import estimate_zipf_counts
from wordvane.tokenization.batch_encoding import END_OF_DOCUMENT
from wordvane.tokenization.document_types import is_missing
from wordvane.tokenization.ngrams import encode_utf8

_DEFAULT_WEIGHTING = "whitened"
_BATCH_CHARACTER_COUNT = 1 << 23
# With smooth inverse frequency ("sif") weighting, a word of this frequency has the weight 0.5.
_SIF_SMOOTHING = 1e-3
# With the "whitened" weighting, a word has the weight 0.5 in a document's mean if its frequency is
# this multiple of the geometric mean frequency.
_WHITENED_SMOOTHING_FACTOR = 1.5
# The covariance for whitening is estimated from this many of the most frequent words.
_MAX_WHITENING_WORD_COUNT = 50_000
# Larger vectors are not whitened, because the eigendecomposition costs O(dim ** 3).
_MAX_WHITENING_DIM = 2048
# This is added to each variance, relative to the mean variance, so that whitening does not
# amplify directions that have almost none.
_MIN_RELATIVE_VARIANCE = 0.01
_MAX_LISTED_DOCUMENTS = 5


def select_weighting(weighting: str | None) -> str:
    """Validate and return the name of a word weighting scheme, or the default for None."""
    if weighting is None:
        return _DEFAULT_WEIGHTING
    make_choice_type(*WEIGHTINGS).validate_value("weighting", weighting)
    return weighting


class DocumentEmbedder:
    """Embeds documents with the vectors of one model and one weighting.

    All statistics come from the model, so a document's vector does not depend on its batch.
    """

    def __init__(self, vectors: VectorLookup, weighting: str) -> None:
        self._vectors = vectors
        self._uses_whitening = weighting == "whitened"
        self._word_weights = np.ones(len(vectors), np.float32)
        self._mean_vector = np.zeros(vectors.dim, np.float32)
        self._whitening_matrix: Array | None = None
        if weighting == "mean":
            return
        frequencies = _estimate_word_frequencies(vectors)
        smoothing = _SIF_SMOOTHING
        if self._uses_whitening:
            # The smoothing term scales with the corpus, because the informative words of a
            # single-topic corpus are frequent, and a constant would give them too little weight.
            smoothing = _WHITENED_SMOOTHING_FACTOR * _compute_geometric_mean_frequency(frequencies)
        self._word_weights = (smoothing / (smoothing + frequencies)).astype(np.float32)

        rows = slice(_MAX_WHITENING_WORD_COUNT if self._uses_whitening else None)
        row_weights = (frequencies * self._word_weights)[rows]
        row_weights = (row_weights / row_weights.sum()).astype(np.float32)
        matrix = normalize_l2(vectors.matrix[rows]) if self._uses_whitening else vectors.matrix
        self._mean_vector = np.einsum("i,ij->j", row_weights, matrix, dtype=np.float32)
        if self._uses_whitening and vectors.dim <= _MAX_WHITENING_DIM:
            deviations = (matrix - self._mean_vector) * np.sqrt(row_weights)[:, None]
            self._whitening_matrix = _compute_partial_whitening_matrix(deviations)

    def embed_documents(self, documents: Sequence[Any]) -> tuple[Array, Array]:
        """Return a vector for each document, and a mask of the documents with a known word.

        The vector of a document without a known word is zero.
        """
        embeddings = np.zeros((len(documents), self._vectors.dim), np.float32)
        has_known_word = np.zeros(len(documents), bool)
        for batch in _iterate_batch_slices(documents):
            token_ids, tokens = self._vectors.key_resolver.encode_documents(documents[batch])
            vector_sums, weight_sums = self._sum_weighted_vectors(token_ids, tokens)
            mask = weight_sums > 0
            means = vector_sums[mask] / weight_sums[mask, None] - self._mean_vector
            if self._whitening_matrix is not None:
                means = means @ self._whitening_matrix
            embeddings[batch][mask] = means
            has_known_word[batch] = mask
            report_progress(batch.stop / len(documents))
        return embeddings, has_known_word

    def _sum_weighted_vectors(self, token_ids: Array, tokens: list[str]) -> tuple[Array, Array]:
        """Return each document's weighted sum of token vectors, and its sum of weights.

        `token_ids` are indices into `tokens`, with END_OF_DOCUMENT after each document.
        """
        data = self._vectors.data
        rows = self._vectors.key_resolver.find_row_indices(tokens)
        token_vectors = data.matrix[rows].astype(np.float32, copy=False)
        token_weights = np.where(rows >= 0, self._word_weights[rows], 0)
        unknown_ids = np.flatnonzero(rows < 0)
        if data.subwords and len(unknown_ids):
            spellings = [encode_utf8(tokens[token_id]) for token_id in unknown_ids]
            token_vectors[unknown_ids] = data.subwords.compose_vectors(spellings)
            token_weights[unknown_ids] = token_vectors[unknown_ids].any(axis=1)
        if self._uses_whitening:
            token_vectors = normalize_l2(token_vectors)

        end_positions = np.flatnonzero(token_ids == END_OF_DOCUMENT)
        document_offsets = np.append(0, end_positions - np.arange(len(end_positions)))
        token_ids = token_ids[token_ids != END_OF_DOCUMENT]
        document_term_matrix = csr_array(
            (token_weights[token_ids], token_ids, document_offsets),
            (len(end_positions), len(tokens)),
        )
        return document_term_matrix @ token_vectors, document_term_matrix.sum(axis=1)


def _estimate_word_frequencies(vectors: VectorLookup) -> Array:
    """Return each word's relative frequency, assuming Zipf's law if the counts are unknown."""
    counts = vectors.counts
    if counts is None or not counts.any():
        counts = estimate_zipf_counts(len(vectors))
    return counts / counts.sum()


def _compute_geometric_mean_frequency(frequencies: Array) -> float:
    """Return the geometric mean of the word frequency over all tokens of the corpus."""
    nonzero_frequencies = frequencies[frequencies > 0]
    return float(np.exp((nonzero_frequencies * np.log(nonzero_frequencies)).sum()))


def _compute_partial_whitening_matrix(deviations: Array) -> Array:
    """Return the symmetric (ZCA) transform that maps each principal variance to its square root.

    Full whitening is slightly better for long documents, but worse for short ones.
    """
    variances, axes = np.linalg.eigh((deviations.T @ deviations).astype(np.float64))
    relative_variances = variances.clip(0) / max(variances.mean(), 1e-30) + _MIN_RELATIVE_VARIANCE
    return ((axes * relative_variances**-0.25) @ axes.T).astype(np.float32)


def _iterate_batch_slices(documents: Sequence[Any]) -> Iterator[slice]:
    """Yield consecutive slices of `documents` of about _BATCH_CHARACTER_COUNT characters each."""
    start = batch_size = 0
    for stop, document in enumerate(documents, 1):
        # Each document counts as 16 extra characters, so that a batch of empty documents also
        # reaches the size limit.
        batch_size += 16 + (0 if is_missing(document) else len(document))
        if batch_size >= _BATCH_CHARACTER_COUNT or stop == len(documents):
            yield slice(start, stop)
            start = stop
            batch_size = 0


def describe_unknown_documents(has_known_word: Array, keys: Sequence[object] | None = None) -> str:
    """Return a sentence that counts the documents without a known word and names the first few."""
    indices = np.flatnonzero(~has_known_word).tolist()
    if keys is None:
        examples = "index " + ", ".join(map(str, indices[:_MAX_LISTED_DOCUMENTS]))
    else:
        examples = ", ".join(f"{keys[index]!r:.300}" for index in indices[:_MAX_LISTED_DOCUMENTS])
    if len(indices) > _MAX_LISTED_DOCUMENTS:
        examples += ", ..."
    return f"{len(indices):,} of {len(has_known_word):,} documents have no known word ({examples})."
