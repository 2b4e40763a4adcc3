"""The methods of `Vectors` that compare and rank words or items."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Unpack

import numpy as np

from wordvane.errors import QueryError
from wordvane.options.value_types import UNLIMITED, make_choice_type, make_integer_type
from wordvane.runtime.option_syntax import format_option
from wordvane.search.analogies import (
    compute_3cosadd_query,
    compute_3cosmul_scores,
    compute_centrality,
)
from wordvane.search.candidates import resolve_candidates
from wordvane.search.lookup import VectorLookup
from wordvane.search.query_types import (
    KeyFilter,
    Neighbours,
    RecommendOptions,
    SimilarityOptions,
    Term,
    is_key,
    to_term_list,
)
from wordvane.search.top_k import Array, compute_cosine, find_nearest_rows, normalize_l2
from wordvane.storage.embedding_data import Key

if TYPE_CHECKING:
    from wordvane.recommendation.recommender import Recommender

TOPN_TYPE = make_integer_type(1, UNLIMITED)

_METHOD_TYPE = make_choice_type("add", "mul")
# If a query excludes at most this many words, the search covers the whole matrix, requests extra
# neighbours, and filters the excluded words out of the results. That is faster than copying all the
# non-excluded rows into a new matrix.
_MAX_POSTFILTERED_ROW_COUNT = 100


class WordQueries(VectorLookup):
    """The base class of `Vectors` that has the similarity, analogy and recommendation queries."""

    def similarity(self, first: Term, second: Term) -> float:
        """Return the cosine similarity of two words.

        Args:
            first: A word or a raw vector.
            second: A word or a raw vector.

        Returns:
            A number from -1 to 1, which is 0 if either vector is zero.

        Raises:
            UnknownWordError: A word has no vector.

        Example:
            vectors.similarity("read", "write")
        """
        return compute_cosine(self.vector_of(first), self.vector_of(second))

    def most_similar(
        self,
        positive: Term | Iterable[Term] = (),
        negative: Term | Iterable[Term] = (),
        topn: int = 10,
        *,
        method: str = "add",
        within: KeyFilter = None,
        exclude: KeyFilter = (),
    ) -> Neighbours:
        """Return the words that are most similar to `positive` and least similar to `negative`.

        Args:
            positive: A word, a raw vector, or a list of them.
            negative: A word, a raw vector, or a list of them.
            topn: The maximum number of results.
            method: "add" (3CosAdd) ranks by the cosine similarity to the sum of the positive minus
                the negative unit vectors. "mul" (3CosMul) multiplies and divides the similarities.
            within: Return only these words or, for an integer, only that many of the most frequent
                words. Unknown words are ignored.
            exclude: Never return these words. Unknown words are ignored.

        Returns:
            (word, score) pairs by descending score, without the words of the query.

        Raises:
            UnknownWordError: A word of the query has no vector.
            QueryError: The query is empty, or `within` and `exclude` leave no known word.

        Example:
            vectors.most_similar("file", topn=5)
            vectors.most_similar(["write", "reading"], "read", within=1000)
        """
        _METHOD_TYPE.validate_value("method", method)
        positive_terms = to_term_list(positive)
        positive_count = len(positive_terms)
        terms = positive_terms + to_term_list(negative)
        if not terms:
            raise QueryError("The query is empty. Pass at least one word.")
        unit_vectors = [normalize_l2(self.vector_of(term)) for term in terms]
        if method == "add":
            query = compute_3cosadd_query(
                unit_vectors[:positive_count], unit_vectors[positive_count:]
            )
            return self._search_neighbours(query[None], [terms], topn, within, exclude)[0]

        def combine_cosines(cosines: Array) -> Array:
            return compute_3cosmul_scores(cosines, positive_count)[None]

        queries = np.array(unit_vectors)
        return self._search_neighbours(queries, [terms], topn, within, exclude, combine_cosines)[0]

    def most_similar_batch(
        self,
        queries: Iterable[Term],
        topn: int = 10,
        *,
        within: KeyFilter = None,
        exclude: KeyFilter = (),
    ) -> list[Neighbours]:
        """Return the most similar words for each of many queries, in one pass over the matrix.

        Args:
            queries: Words or raw vectors, each of which is a separate query.
            topn: The maximum number of results per query.
            within: The words that may be returned, as in `most_similar`.
            exclude: The words that are never returned, as in `most_similar`.

        Returns:
            For each query, (word, similarity) pairs by descending cosine similarity.

        Raises:
            UnknownWordError: A word has no vector.
            QueryError: `within` and `exclude` leave no known word.

        Example:
            vectors.most_similar_batch(["file", "string", "error"], topn=3)
        """
        terms = [queries] if is_key(queries) else list(queries)
        query_matrix = np.array([self.vector_of(term) for term in terms]).reshape(-1, self.dim)
        terms_by_query = [[term] for term in terms]
        return self._search_neighbours(
            normalize_l2(query_matrix), terms_by_query, topn, within, exclude
        )

    def analogy(
        self, a: Term, b: Term, c: Term, topn: int = 10, **search: Unpack[SimilarityOptions]
    ) -> Neighbours:
        """Return the words that best complete the analogy "`a` is to `b` as `c` is to ?".

        Args:
            a: The first word of the example pair.
            b: The second word of the example pair.
            c: The word whose counterpart is requested.
            topn: The maximum number of results.
            **search: `method`, `within` and `exclude`, as in `most_similar`.

        Returns:
            (word, score) pairs by descending score, without `a`, `b` and `c`.

        Raises:
            UnknownWordError: A word has no vector.

        Example:
            vectors.analogy("read", "reading", "write", topn=3)
        """
        return self.most_similar([b, c], [a], topn, **search)

    def recommend(
        self, items: Key | Iterable[Key], topn: int = 10, **search: Unpack[RecommendOptions]
    ) -> Neighbours:
        """Return the items that are most likely to occur with a basket or to follow a history.

        `Model.recommend` is more accurate, because it also uses the output layer.

        Args:
            items: An item or a list of items, with the most recent one last. Unknown items are
                skipped with a warning.
            topn: The maximum number of results.
            **search: `within`, `exclude` and `recency`, as in `Model.recommend`.

        Returns:
            (item, score) pairs by descending score, without the items of the basket.

        Raises:
            UnknownWordError: No item of the basket is in the vocabulary.
            QueryError: The basket is empty, or `within` and `exclude` leave no known item.

        Example:
            wordvane.load("items.wv").recommend(["item 1", "item 2"], topn=3)
        """
        return self._recommender.recommend_items(items, topn, **search)

    def recommend_batch(
        self,
        baskets: Iterable[str | Iterable[Key]],
        topn: int = 10,
        **search: Unpack[RecommendOptions],
    ) -> list[Neighbours]:
        """Return the recommendations for each of many baskets.

        Args:
            baskets: Lists of items, strings of items, or a corpus from `wordvane.prepare`.
            topn: The maximum number of results per basket.
            **search: `within`, `exclude` and `recency`, as in `Model.recommend`.

        Returns:
            The result of `recommend` for each basket, or an empty list for a basket without a
            known item.

        Raises:
            QueryError: `baskets` is not a list of baskets, or `within` and `exclude` leave no
                known item.

        Example:
            wordvane.load("items.wv").recommend_batch([["item 1"], ["item 2", "item 3"]], topn=3)
        """
        return self._recommender.recommend_batch(baskets, topn, **search)

    @cached_property
    def _recommender(self) -> "Recommender":
        from wordvane.recommendation.recommender import Recommender

        return Recommender(self, {})

    def axis(self, poles: Iterable[tuple[Term, Term]], words: Iterable[Key]) -> Neighbours:
        """Score words on a semantic axis, which is the mean difference of pairs of opposites.

        Args:
            poles: Pairs of opposites, such as [("rich", "poor"), ("wealthy", "needy")]. The axis
                points from the second word of each pair to the first.
            words: The words to score.

        Returns:
            (word, cosine similarity to the axis) pairs in the order of `words`. A positive score
            means that the word is closer to the first words of `poles`.

        Raises:
            UnknownWordError: A word has no vector.
            QueryError: `poles` is not a list of pairs, or the pairs' differences sum to zero.

        Example:
            vectors.axis([("read", "write")], ["file", "string", "data"])
        """
        pairs = to_term_list(poles)
        keys = to_term_list(words, only_keys=True)
        if not pairs or any(isinstance(pair, str) or np.shape(pair)[:1] != (2,) for pair in pairs):
            raise QueryError(
                f"{format_option('poles')} must be a list of pairs of words, such as "
                f"[('rich', 'poor')], not {pairs!r:.60}."
            )
        positive_poles = normalize_l2(np.array([self.vector_of(pair[0]) for pair in pairs]))
        negative_poles = normalize_l2(np.array([self.vector_of(pair[1]) for pair in pairs]))
        direction = (positive_poles - negative_poles).mean(axis=0)
        if np.abs(direction).max() < 1e-6:
            raise QueryError(
                "The poles cancel out: the vector differences of the word pairs average to zero, "
                "so the axis has no direction. Use two different words in each pair, and order "
                "all pairs alike, as in [('rich', 'poor'), ('wealthy', 'needy')]."
            )
        cosines = (normalize_l2(self[keys]) @ normalize_l2(direction)).clip(-1, 1)
        return list(zip(keys, cosines.tolist(), strict=True))

    def odd_one_out(self, words: Sequence[Key]) -> Key:
        """Return the word that is least similar to the mean of all the words' unit vectors.

        Args:
            words: Three or more words.

        Returns:
            One of `words`.

        Raises:
            UnknownWordError: A word has no vector.
            QueryError: There are fewer than three words.

        Example:
            vectors.odd_one_out(["read", "write", "error"])
        """
        keys = to_term_list(words)
        if len(keys) < 3:
            raise QueryError(f"odd_one_out needs at least three words, but got {len(keys)}.")
        unit_vectors = np.array([normalize_l2(self[key]) for key in keys])
        return keys[int(compute_centrality(unit_vectors).argmin())]

    def _search_neighbours(
        self,
        queries: Array,
        terms_by_query: Sequence[Sequence[Term]],
        topn: int,
        within: KeyFilter,
        exclude: KeyFilter,
        combine_cosines: Callable[[Array], Array] | None = None,
    ) -> list[Neighbours]:
        """Return the `topn` nearest words to each query vector, other than the query's own terms.

        `queries` and `combine_cosines` are passed to `find_nearest_rows`.
        """
        TOPN_TYPE.validate_value("topn", topn)
        candidates = resolve_candidates(self, within, exclude)
        row_limit, candidate_rows, excluded_rows = candidates
        if len(excluded_rows) > _MAX_POSTFILTERED_ROW_COUNT:
            candidate_rows = candidates.list_rows()
            excluded_rows = set()
        # Extra neighbours are requested to replace those that are filtered out below.
        k = topn + len(excluded_rows) + max(map(len, terms_by_query), default=0)
        matrix = self.data.matrix[:row_limit]
        nearest_rows, nearest_scores = find_nearest_rows(
            matrix, self.inverse_norms[:row_limit], queries, k, candidate_rows, combine_cosines
        )
        words = self.words
        results = []
        rankings = zip(terms_by_query, nearest_rows.tolist(), nearest_scores.tolist(), strict=False)
        for terms, rows, scores in rankings:
            skipped_rows = excluded_rows.union(map(self.find, terms))
            pairs = zip(rows, scores, strict=True)
            neighbours = [(words[row], score) for row, score in pairs if row not in skipped_rows]
            results.append(neighbours[:topn])
        return results
