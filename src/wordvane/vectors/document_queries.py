"""The methods of `Vectors` that embed, compare and search documents."""

import os
import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from wordvane.errors import FormatError, QueryError, WordvaneWarning
from wordvane.io.streams import PathLike
from wordvane.options.value_types import make_choice_type
from wordvane.runtime.option_syntax import format_option
from wordvane.search.document_files import resolve_saved_weighting
from wordvane.search.query_types import Neighbours
from wordvane.search.top_k import Array, compute_inverse_norms, find_nearest_rows, normalize_l2
from wordvane.storage.embedding_data import Key
from wordvane.vectors.word_queries import TOPN_TYPE, WordQueries

# The embedder is imported on first use, because it loads PyArrow and SciPy.
if TYPE_CHECKING:
    from wordvane.search.document_embedding import DocumentEmbedder

# A raw text, or a list of tokens.
type Document = str | Iterable[Key]

_UNKNOWN_POLICY_TYPE = make_choice_type("error", "warn", "zeros", "nan")
_MAX_LISTED_WORDS = 10


class DocumentQueries(WordQueries):
    """The base class of `Vectors` that has the queries on documents."""

    def embed(
        self,
        documents: Iterable[Document | None],
        *,
        weighting: str | None = None,
        unknown: str = "error",
    ) -> Array:
        """Return a vector for each document, which is a weighted mean of its word vectors.

        Args:
            documents: Raw texts, which are tokenized as in training, or lists of tokens.
            weighting: "whitened" (the default), "sif" or "mean". docs/documents.md compares them.
            unknown: How to treat a document without a known word: "error" raises, "nan" and
                "zeros" fill its row, and "warn" fills it with zeros and warns.

        Returns:
            A float32 matrix with a row for each document and `dim` columns.

        Raises:
            QueryError: A document has no known word, and `unknown` is "error".

        Example:
            matrix = vectors.embed(["Read the file.", "Write a string."])
        """
        from wordvane.search.document_embedding import describe_unknown_documents

        _UNKNOWN_POLICY_TYPE.validate_value("unknown", unknown)
        embeddings, has_known_word = self._embed_documents(documents, weighting)
        if unknown in ("error", "warn") and not has_known_word.all():
            problem = describe_unknown_documents(has_known_word)
            if unknown == "error":
                raise QueryError(
                    f"{problem} Remove them, or pass {format_option('unknown', 'zeros')} or "
                    f"{format_option('unknown', 'nan')}."
                )
            warnings.warn(f"{problem} Their vectors are zeros.", WordvaneWarning, stacklevel=2)
        embeddings[~has_known_word] = np.nan if unknown == "nan" else 0
        return embeddings

    def text_similarity(
        self, first: Document, second: Document, *, weighting: str | None = None
    ) -> float:
        """Return the cosine similarity of two documents.

        Args:
            first: A raw text or a list of tokens.
            second: A raw text or a list of tokens.
            weighting: The weighting of the words, as in `embed`.

        Returns:
            A number from -1 to 1.

        Raises:
            QueryError: A document has no known word.

        Example:
            vectors.text_similarity("Read the file.", "Write the data.")
        """
        return self.similarity(
            self._embed_document(first, weighting), self._embed_document(second, weighting)
        )

    def nearest_documents(
        self,
        query: Document,
        documents: Iterable[Document | None] | Mapping[Any, Document] | WordQueries | PathLike,
        topn: int = 10,
        *,
        weighting: str | None = None,
    ) -> Neighbours:
        """Return the documents with the highest cosine similarity to `query`.

        Args:
            query: A raw text or a list of tokens.
            documents: A list of texts, a mapping from ids to texts, or the result of
                `wordvane.embed` or the path of its file, which need not be embedded again.
            topn: The maximum number of results.
            weighting: The weighting of the words, as in `embed`. Documents that are already
                embedded use the weighting that they were embedded with.

        Returns:
            (id, similarity) pairs by descending similarity. For a list, the id is the index.
            Documents without a known word are skipped with a warning.

        Raises:
            QueryError: No word of `query` is in the vocabulary, or `documents` were embedded with
                another model or weighting.

        Example:
            vectors.nearest_documents("read a file", ["Write the data.", "Raise an error."])
        """
        from wordvane.search.document_embedding import describe_unknown_documents

        TOPN_TYPE.validate_value("topn", topn)
        if isinstance(documents, str | os.PathLike):
            if not isinstance(documents, str) or os.path.isfile(documents):
                from wordvane.storage.loading import read_embeddings

                try:
                    documents = WordQueries(read_embeddings(documents, None, "utf-8"))
                except FormatError as error:
                    raise FormatError(
                        f"{error} To search a file of texts, pass wordvane.embed(vectors, path)."
                    ) from None
        if isinstance(documents, WordQueries):
            weighting = resolve_saved_weighting(documents, self, weighting)
            return documents.most_similar([self._embed_query(query, weighting)], topn=topn)

        query_vector = normalize_l2(self._embed_query(query, weighting))
        keys = None
        if isinstance(documents, Mapping):
            keys = list(documents)
            documents = list(documents.values())
        embeddings, has_known_word = self._embed_documents(documents, weighting)
        if not has_known_word.all():
            problem = describe_unknown_documents(has_known_word, keys)
            warnings.warn(f"{problem} They are skipped.", WordvaneWarning, stacklevel=2)
        inverse_norms = compute_inverse_norms(embeddings)
        rows, scores = find_nearest_rows(
            embeddings, inverse_norms, query_vector[None], topn, np.flatnonzero(has_known_word)
        )
        ids = rows[0].tolist() if keys is None else [keys[row] for row in rows[0]]
        return list(zip(ids, scores[0].tolist(), strict=True))

    @cached_property
    def _embedders_by_weighting(self) -> dict[str, "DocumentEmbedder"]:
        return {}

    def _embed_documents(self, documents: object, weighting: str | None) -> tuple[Array, Array]:
        """Return a vector for each document, and a mask of the documents with a known word."""
        from wordvane.search.document_embedding import DocumentEmbedder, select_weighting
        from wordvane.tokenization.document_types import to_document_list

        weighting = select_weighting(weighting)
        embedders = self._embedders_by_weighting
        if weighting not in embedders:
            embedders[weighting] = DocumentEmbedder(self, weighting)
        return embedders[weighting].embed_documents(to_document_list(documents))

    def _embed_document(self, document: Document, weighting: str | None) -> Array:
        embeddings, has_known_word = self._embed_documents([document], weighting)
        if not has_known_word[0]:
            raise QueryError(f"No word of {document!r:.100} is in the vocabulary.")
        return embeddings[0]

    def _embed_query(self, query: Document, weighting: str | None) -> Array:
        """Embed a search query and warn about its unknown words, which often matter the most."""
        from wordvane.tokenization.document_types import to_document_list

        vector = self._embed_document(query, weighting)
        token_ids, tokens = self.key_resolver.encode_documents(to_document_list([query]))
        rows = self.key_resolver.find_row_indices(tokens)
        # The last token id is the end-of-document marker, so it is skipped.
        unknown_words = dict.fromkeys(
            tokens[token_id] for token_id in token_ids[:-1].tolist() if rows[token_id] < 0
        )
        if unknown_words and not self.data.subwords:
            examples = ", ".join(f"{word!r:.60}" for word in [*unknown_words][:_MAX_LISTED_WORDS])
            warnings.warn(
                f"The search ignores the query's unknown words ({len(unknown_words):,}): "
                f"{examples}.",
                WordvaneWarning,
                stacklevel=3,
            )
        return vector
