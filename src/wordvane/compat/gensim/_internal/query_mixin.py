"""The similarity queries of KeyedVectors, with gensim's arguments and results.

Programs call these methods in tight loops, so they use the native array functions directly,
without the validation and key resolution of `wordvane.Vectors`.
"""

import math
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wordvane.compat.gensim._internal.errors import EmptyListError
from wordvane.compat.gensim._internal.keyed_vectors_base import (
    KEY_TYPES,
    KeyedVectorsBase,
    KeyLike,
)
from wordvane.compat.gensim._internal.unsupported import validate_gensim_arguments
from wordvane.errors import QueryError, WordvaneWarning, require_extra
from wordvane.runtime.array_types import AnyArray
from wordvane.runtime.option_syntax import format_option, format_value
from wordvane.search.analogies import (
    compute_3cosadd_query,
    compute_3cosmul_scores,
    compute_centrality,
)
from wordvane.search.query_types import Neighbours, to_term_list
from wordvane.search.top_k import compute_cosine, compute_cosines, find_top_k_indices, normalize_l2

type Term = KeyLike | AnyArray
type Terms = Term | Iterable[Term | Sequence[Any]] | None


class QueryMixin(KeyedVectorsBase):
    """The query methods of KeyedVectors."""

    def get_mean_vector(
        self, keys: Sequence[Term], weights: Sequence[float] | AnyArray | None = None,
        pre_normalize: bool = True, post_normalize: bool = False, ignore_missing: bool = True,
    ) -> AnyArray:  # fmt: skip
        """Return the weighted mean of the vectors of `keys`.

        Args:
            keys: Keys, or raw vectors, which are never normalized.
            weights: One weight for each key, by default 1.
            pre_normalize: Whether to scale each key's vector to unit length first.
            post_normalize: Whether to scale the result to unit length.
            ignore_missing: Whether to skip unknown keys. If all are unknown, the mean is zero.

        Raises:
            QueryError: `keys` is empty, or `weights` has another length.
            KeyError: A key is unknown, and `ignore_missing` is False.
        """
        if not len(keys):
            raise QueryError("Cannot compute the mean vector of an empty list of keys.")
        if weights is not None and len(weights) != len(keys):
            raise QueryError(f"weights has {len(weights):,} values, but keys has {len(keys):,}.")
        vector_sum = np.zeros(self.vectors.shape[1], np.result_type(self.vectors, "f4"))
        weight_sum = 0.0
        for index, key in enumerate(keys):
            if isinstance(key, np.ndarray):
                vector = key
            elif ignore_missing and key not in self:
                continue
            else:
                vector = self.get_vector(key, pre_normalize)
            weight = 1.0 if weights is None else float(weights[index])
            vector_sum += vector if weight == 1 else weight * vector
            weight_sum += abs(weight)
        if not weight_sum:
            message = "None of the keys is in the vocabulary, so their mean vector is zero."
            warnings.warn(message, WordvaneWarning, stacklevel=2)
        divisor = math.sqrt(vector_sum.dot(vector_sum)) if post_normalize else weight_sum
        return vector_sum / (divisor or 1)

    def _select_top_neighbours(
        self, scores: AnyArray, topn: int, query_terms: list[Term], first_row: int = 0
    ) -> Neighbours:
        """Return the `topn` (key, score) pairs with the highest `scores`, except `query_terms`.

        `scores[i]` is the score of the key at row index `first_row + i`.
        """
        excluded = {self.get_index(term, -1) for term in query_terms if isinstance(term, KEY_TYPES)}
        indices = find_top_k_indices(scores, int(topn) + len(excluded))
        # Passing strict= to zip would measurably slow down a query on a small vocabulary.
        matches = zip((indices + first_row).tolist(), scores[indices].tolist())  # noqa: B905
        keys = self.index_to_key
        return [(keys[row], score) for row, score in matches if row not in excluded][:topn]

    def _compute_cosines(self, unit_vector: AnyArray, rows: slice) -> AnyArray:
        return compute_cosines(self.vectors[rows], self._get_inverse_norms()[rows], unit_vector)

    def _get_term_vector(self, term: Term) -> AnyArray:
        """Return a key's unit vector, or a raw vector, which gensim does not normalize."""
        if isinstance(term, np.ndarray):
            return term.astype(np.result_type(self.vectors, "f4"), copy=False)
        return self.get_vector(term, True)

    def most_similar(
        self, positive: Terms = None, negative: Terms = None, topn: int | None = 10,
        clip_start: int = 0, clip_end: int | None = None, restrict_vocab: int | None = None,
        indexer: None = None,
    ) -> Any:  # fmt: skip
        """Return the keys most similar to `positive` minus `negative` (3CosAdd).

        Args:
            positive: A key or a vector, or a list of keys, vectors and (key, weight) pairs.
            negative: The same, with a default weight of -1.
            topn: The maximum number of results, or None for the similarities of all keys.
            clip_start: The first row to search.
            clip_end: The row before which the search stops.
            restrict_vocab: The number of leading rows to search. It overrides both clip limits.
            indexer: Not supported.

        Returns:
            (key, cosine similarity) pairs in descending order, without the query's own keys.
            With `topn=None`, an array of the similarities in row order.

        Raises:
            KeyError: A key is unknown.
            QueryError: The query is empty.
        """
        if indexer is not None:
            validate_gensim_arguments({"indexer": indexer})
        if topn is not None and topn < 1:
            return []
        query_terms = []
        added_vectors: list[AnyArray] = []
        subtracted_vectors: list[AnyArray] = []
        for terms, vectors in (positive, added_vectors), (negative, subtracted_vectors):
            for term in _parse_query_terms(terms):
                if isinstance(term, tuple | list):  # In gensim, a weight includes its sign.
                    query_terms.append(term[0])
                    added_vectors.append(float(term[1]) * self._get_term_vector(term[0]))
                else:
                    query_terms.append(term)
                    vectors.append(self._get_term_vector(term))
        if not query_terms:
            raise QueryError("The query is empty. Pass at least one key in positive or negative.")
        query = compute_3cosadd_query(added_vectors, subtracted_vectors)
        start, stop = (0, restrict_vocab) if restrict_vocab else (clip_start, clip_end or None)
        scores = self._compute_cosines(query, slice(start, stop))
        if topn is None:
            return scores
        return self._select_top_neighbours(scores, topn, query_terms, start)

    def most_similar_cosmul(
        self, positive: Terms = None, negative: Terms = None, topn: int | None = 10,
        restrict_vocab: int | None = None,
    ) -> Any:  # fmt: skip
        """Return the best keys by the multiplicative analogy score 3CosMul.

        The parameters and the result are those of `most_similar`, but terms have no weights.

        Raises:
            KeyError: A key is unknown.
            QueryError: `positive` is empty.
        """
        if topn is not None and topn < 1:
            return []
        positive_terms = _parse_query_terms(positive)
        if not positive_terms:
            raise QueryError("positive is empty. Pass at least one key or vector.")
        terms = positive_terms + _parse_query_terms(negative)
        rows = slice(restrict_vocab)
        vectors = map(self._get_term_vector, terms)
        cosines = np.array([self._compute_cosines(vector, rows) for vector in vectors])
        scores = compute_3cosmul_scores(cosines, len(positive_terms))
        return scores if topn is None else self._select_top_neighbours(scores, topn, terms)

    def similar_by_key(self, key: Term, topn: int = 10, restrict_vocab: int | None = None) -> Any:
        """Return the result of `most_similar` for a single key."""
        return self.most_similar([key], topn=topn, restrict_vocab=restrict_vocab)

    def similar_by_word(self, word: Term, topn: int = 10, restrict_vocab: int | None = None) -> Any:
        """Return the result of `most_similar` for a single word."""
        return self.similar_by_key(word, topn, restrict_vocab)

    def similar_by_vector(
        self, vector: ArrayLike, topn: int = 10, restrict_vocab: int | None = None
    ) -> Any:
        """Return the result of `most_similar` for a single vector."""
        return self.similar_by_key(np.asarray(vector), topn, restrict_vocab)

    def similarity(self, w1: KeyLike, w2: KeyLike) -> float:
        """Return the cosine similarity of two keys, or raise KeyError if one is unknown."""
        return _compute_numpy_cosine(self.get_vector(w1), self.get_vector(w2))

    def distance(self, w1: KeyLike, w2: KeyLike) -> float:
        """Return the cosine distance of two keys, which is 1 minus their similarity."""
        return 1 - self.similarity(w1, w2)

    def n_similarity(self, ws1: Sequence[Term], ws2: Sequence[Term]) -> float:
        """Return the cosine similarity of the mean vectors of two non-empty lists of keys."""
        if not len(ws1) or not len(ws2):
            raise EmptyListError("n_similarity needs at least one key in each of its two lists.")
        return _compute_numpy_cosine(
            self.get_mean_vector(ws1, pre_normalize=False),
            self.get_mean_vector(ws2, pre_normalize=False),
        )

    def relative_cosine_similarity(self, wa: KeyLike, wb: KeyLike, topn: int = 10) -> float:
        """Divide the similarity of two keys by the sum of the `topn` best similarities of `wa`."""
        neighbours = self.similar_by_key(wa, topn)
        if not neighbours:
            raise QueryError(
                f"Cannot compute a relative similarity, because {format_value(wa)} has no "
                f"neighbours with {format_option('topn', topn)}."
            )
        return self.similarity(wa, wb) / sum(score for _, score in neighbours)

    @staticmethod
    def cosine_similarities(vector_1: ArrayLike, vectors_all: ArrayLike) -> AnyArray:
        """Return the cosine similarity of `vector_1` to each row of `vectors_all`."""
        return normalize_l2(np.asarray(vectors_all)) @ normalize_l2(np.asarray(vector_1))

    def distances(self, word_or_vector: Term, other_words: Sequence[KeyLike] = ()) -> AnyArray:
        """Return the cosine distances to `other_words`, or to all keys if that is empty."""
        if isinstance(word_or_vector, KEY_TYPES):
            vector = self.get_vector(word_or_vector)
        else:
            vector = np.asarray(word_or_vector)
        if len(other_words):
            return 1 - self.cosine_similarities(vector, self[other_words])
        return 1 - self._compute_cosines(normalize_l2(vector), slice(None))

    def most_similar_to_given(self, key1: KeyLike, keys_list: Sequence[Any]) -> Any:
        """Return the key of `keys_list` that is most similar to `key1`."""
        return max(keys_list, key=lambda key: self.similarity(key1, key))

    def closer_than(self, key1: KeyLike, key2: KeyLike) -> list[Any]:
        """Return the keys that are closer to `key1` than `key2` is."""
        distances = self.distances(key1)
        query_row = self.get_index(key1)
        closer_rows = np.flatnonzero(distances < distances[self.get_index(key2)])
        return [self.index_to_key[row] for row in closer_rows if row != query_row]

    words_closer_than = closer_than

    def rank(self, key1: KeyLike, key2: KeyLike) -> int:
        """Return the rank of `key2` among the neighbours of `key1`, starting at 1."""
        return len(self.closer_than(key1, key2)) + 1

    def rank_by_centrality(
        self, words: Iterable[KeyLike], use_norm: bool = True
    ) -> list[tuple[float, Any]]:
        """Rank words by their similarity to the mean of their vectors.

        Args:
            words: The words to rank. Unknown ones are skipped.
            use_norm: Whether to scale each vector to unit length first.

        Returns:
            (similarity, word) pairs in descending order.

        Raises:
            QueryError: All words are unknown.
        """
        known_words = [word for word in words if word in self]
        if not known_words:
            raise QueryError("None of the words is in the vocabulary.")
        vectors = np.array([self.get_vector(word, use_norm) for word in known_words])
        return sorted(zip(compute_centrality(vectors), known_words, strict=True), reverse=True)

    def doesnt_match(self, words: Iterable[KeyLike]) -> Any:
        """Return the word that is farthest from the mean of `words`, skipping unknown ones."""
        return self.rank_by_centrality(words)[-1][1]

    def wmdistance(
        self, document1: Iterable[KeyLike], document2: Iterable[KeyLike], norm: bool = True
    ) -> float:
        """Return the Word Mover's Distance between two documents.

        Args:
            document1: A list of tokens. Unknown ones are skipped.
            document2: Another list of tokens.
            norm: Whether to scale the word vectors to unit length.

        Returns:
            The distance, or infinity if a document has no known word.

        Raises:
            SetupError: The wmd extra is not installed.
        """
        with require_extra("wmd", "wmdistance"):
            from ot import emd2
        from scipy.spatial.distance import cdist

        bags = [Counter(word for word in text if word in self) for text in (document1, document2)]
        if not all(bags):
            return math.inf
        vectors = ([self.get_vector(word, norm) for word in bag] for bag in bags)
        frequencies = (np.array([*bag.values()]) / bag.total() for bag in bags)
        return float(emd2(*frequencies, cdist(*vectors)))


def _parse_query_terms(terms: Terms) -> list[Any]:
    """Return a list of keys, arrays and (term, weight) pairs, also for a single term."""
    if terms is None:
        return []
    is_vector = isinstance(terms, np.ndarray) and terms.ndim == 1 and terms.dtype.kind in "iuf"
    if is_vector or isinstance(terms, str):
        return [terms]
    return [
        np.asarray(term) if isinstance(term, list) and not _is_weighted_term(term) else term
        for term in to_term_list(terms)
    ]


def _is_weighted_term(term: list[object]) -> bool:
    """Distinguish a [term, weight] pair from a vector that is written as a list."""
    return len(term) == 2 and not isinstance(term[0], float | np.floating)


def _compute_numpy_cosine(first: AnyArray, second: AnyArray) -> float:
    """Return the cosine as a NumPy scalar of at least single precision, as gensim does."""
    if first.itemsize < 4:
        first, second = first.astype(np.float32), second.astype(np.float32)
    return first.dtype.type(compute_cosine(first, second))
