"""Lookup of rows and vectors by word."""

import json
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import xxhash

from wordvane.errors import QueryError, UnknownWordError
from wordvane.options.presets import has_item_tokens
from wordvane.runtime.option_syntax import is_command_line
from wordvane.search.query_types import Term, is_key
from wordvane.search.top_k import Array, compute_inverse_norms
from wordvane.storage.embedding_data import EmbeddingData, Key
from wordvane.tokenization.key_resolver import KeyResolver
from wordvane.tokenization.ngrams import encode_utf8
from wordvane.tokenization.suggestions import build_unknown_word_hint


class VectorLookup:
    """A vocabulary in order of descending frequency, with a vector for each word."""

    def __init__(self, data: EmbeddingData) -> None:
        self.data = data

    @property
    def words(self) -> list[Any]:
        """The word of each row. The words are either all strings or all integers."""
        return self.data.words

    @property
    def matrix(self) -> Array:
        """The vectors, in the order of `words`. It is read-only, because the norms are cached."""
        view = self.data.matrix.view()
        view.flags.writeable = False
        return view

    @property
    def counts(self) -> Array | None:
        """The number of times each word occurred in training, or None if that is unknown."""
        return self.data.counts

    @property
    def about(self) -> dict[str, Any]:
        """The model's metadata as JSON-compatible values, such as its training options."""
        return self.data.metadata

    @property
    def dim(self) -> int:
        """The number of dimensions of a vector."""
        return int(self.data.matrix.shape[1])

    @property
    def has_integer_keys(self) -> bool:
        """Whether the words are integers, such as item ids."""
        return self.key_resolver.has_integer_keys

    @cached_property
    def key_resolver(self) -> KeyResolver:
        """The resolver that maps raw text and variant spellings to the vocabulary's keys."""
        preset = self.about.get("options", {}).get("preset")
        keys_are_ids = has_item_tokens(preset) or "documents" in self.about
        return KeyResolver(self.words, self.data.tokenizer, keys_are_ids)

    @cached_property
    def inverse_norms(self) -> Array:
        """The reciprocal of each row's L2 norm, or 0 for a row of zeros."""
        return compute_inverse_norms(self.data.matrix)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the words, their vectors and their counts."""
        digest = xxhash.xxh3_64(json.dumps(self.words).encode())
        for array in self.matrix, self.counts:
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    @cached_property
    def index(self) -> dict[Any, int]:
        """A mapping from each word, spelled exactly as in `words`, to its row index."""
        return self.key_resolver.index

    def __len__(self) -> int:
        return len(self.words)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.words)

    def __contains__(self, word: object) -> bool:
        """Return whether `word` is in the vocabulary, even if subwords could give it a vector."""
        return self.find(word) is not None

    def __getitem__(self, words: Key | Iterable[Key]) -> Array:
        """Return the float32 vector of one word, or a matrix with a row for each of several."""
        # This shortcut halves the time of the most common call, an exactly spelled word.
        if isinstance(words, str) and (row := self.index.get(words)) is not None:
            return self.data.matrix[row].astype(np.float32)
        if isinstance(words, Iterable) and not isinstance(words, str | bytes):
            keys = list(words)
            rows = list(map(self.find, keys))
            if None not in rows:
                return self.data.matrix[np.array(rows, np.int64)].astype(np.float32, copy=False)
            return np.array([self[key] for key in keys], np.float32).reshape(-1, self.dim)
        if (row := self.find(words)) is not None:
            return self.data.matrix[row].astype(np.float32)
        if self.data.subwords and isinstance(words, str):
            spelling = encode_utf8(self.key_resolver.normalize_word(words))
            vector = self.data.subwords.compose_vectors([spelling])[0]
            if vector.any():
                return vector
        raise self._make_unknown_word_error(words)

    def find(self, word: object) -> int | None:
        """Return the row index of a word, or None if it is not in the vocabulary.

        Args:
            word: The word. It is looked up exactly, then normalized as in training, and then in
                its variant spellings.

        Returns:
            An index into `words` and `matrix`, or None.

        Example:
            row = vectors.find("File")
        """
        if not is_key(word):
            return None
        row = self.index.get(word)
        if row is None and isinstance(word, str):
            row = self.index.get(self.key_resolver.resolve_word(word))
        return row

    def row(self, word: Key) -> int:
        """Return the row index of a word that must be in the vocabulary.

        Args:
            word: The word, in any spelling that `find` accepts.

        Returns:
            An index into `words` and `matrix`.

        Raises:
            UnknownWordError: `word` is not in the vocabulary.

        Example:
            count = vectors.counts[vectors.row("file")]
        """
        if (row := self.find(word)) is None:
            raise self._make_unknown_word_error(word)
        return row

    def vector_of(self, term: Term) -> Array:
        """Return the vector of a query term.

        Args:
            term: A word, or a raw vector of `dim` finite numbers.

        Returns:
            The word's vector, or the raw vector, as a float32 array.

        Raises:
            UnknownWordError: The word has no vector.
            QueryError: `term` is neither a word nor a valid vector.

        Example:
            vector = vectors.vector_of("file")
        """
        if is_key(term):
            return self[term]
        try:
            vector = np.asarray(term, np.float32)
        except (TypeError, ValueError):
            vector = np.zeros(0, np.float32)
        if vector.shape != (self.dim,) or not np.isfinite(vector).all():
            raise QueryError(
                f"Expected a word or a vector of {self.dim} finite numbers, not {term!r:.60}."
            )
        return vector

    def _make_unknown_word_error(self, word: object) -> UnknownWordError:
        """Return the exception for a key that is not in the vocabulary.

        The message refers to a document instead of a word if these are document vectors.
        """
        if "documents" in self.about:
            search = "the documents command" if is_command_line() else "nearest_documents"
            return UnknownWordError(
                f"{word!r:.100} is not the key of one of these {len(self):,} documents. To search "
                f"them by text, use {search} with the model that embedded them."
            )
        return UnknownWordError(
            f"{word!r:.100} is not in the vocabulary of {len(self):,} words.",
            lambda: build_unknown_word_hint(str(word), self.key_resolver),
        )
