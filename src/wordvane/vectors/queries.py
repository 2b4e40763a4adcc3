"""The public `Vectors` class and `load`. The class inherits its queries from its base classes."""

import io
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from wordvane.errors import FormatError, QueryError
from wordvane.io.streams import PathLike
from wordvane.runtime.option_syntax import format_option
from wordvane.search.query_types import is_key, to_builtin_key
from wordvane.search.top_k import Array
from wordvane.storage.embedding_data import EmbeddingData, Key, validate_finite_vectors
from wordvane.vectors.document_queries import DocumentQueries


def load(
    path: PathLike | IO[Any], *, limit: int | None = None, encoding: str = "utf-8"
) -> "Vectors":
    """Load the vectors in a file, whose format is detected from its content.

    It reads wordvane's own files, word2vec text and binary, GloVe, fastText .vec and .bin, and
    the Word2Vec, FastText and KeyedVectors files that gensim saves. The files of other tools may
    be compressed or inside an archive.

    Args:
        path: A path, an open file, or "-" for standard input. A file inside an archive is named
            as in "archive.zip/member".
        limit: The number of leading words to keep. By default, all are kept.
        encoding: The encoding of the words in a word2vec, GloVe or fastText file.

    Returns:
        The words and their vectors.

    Raises:
        FileError: The file cannot be read.
        FormatError: The file is corrupt, or its format is not supported.

    Example:
        vectors = wordvane.load("model.wv", limit=1000)
    """
    from wordvane.storage.loading import read_embeddings

    return Vectors(read_embeddings(path, limit, encoding))


# Pickles of `Vectors` refer to this function by its public name, so internal modules can move.
load.__module__ = "wordvane"


class Vectors(DocumentQueries):
    """Words and their vectors, from `load`, `model.vectors` or `Vectors.from_matrix`.

    `vectors["cat"]` is the vector of a word. `len`, `in` and iteration apply to the words.
    Queries that take a word also take a raw vector. A pickle contains the bytes of a wordvane
    file, so later versions of wordvane can load it.

    Example:
        vector = vectors["file"]
        matrix = vectors[["read", "write"]]
    """

    @classmethod
    def from_matrix(cls, words: Iterable[Key], matrix: ArrayLike) -> "Vectors":
        """Create vectors from words and a matrix with one row per word.

        Args:
            words: Strings or integers in the order of the rows, or a dict from word to row index
                or from row index to word. Put the most frequent words first, because `top` and
                `within` count from the first row.
            matrix: A two-dimensional array, which is copied as float32.

        Returns:
            The new vectors. For a duplicate word, the first row is kept, with a warning.

        Raises:
            FormatError: The shape of `matrix` does not match `words`, a value is not finite, or a
                word is neither a string nor an integer.

        Example:
            wordvane.Vectors.from_matrix(["cat", "dog"], [[1.0, 0.0], [0.8, 0.6]])
        """
        keys = list(map(to_builtin_key, _order_words_by_row(words)))
        rows = np.array(matrix, np.float32, order="C")
        if rows.ndim != 2 or not rows.size or len(rows) != len(keys):
            raise FormatError(
                f"The matrix must be non-empty and have one row for each of the {len(keys):,} "
                f"words, but its shape is {rows.shape}."
            )
        validate_finite_vectors(keys, rows, "The matrix")
        return cls(EmbeddingData(keys, rows).drop_duplicates("The word list"))

    def __repr__(self) -> str:
        return f"<Vectors of {len(self):,} words, dim {self.dim}>"

    def __copy__(self) -> Self:
        """Return a shallow copy without the serialization that `__reduce__` would cause."""
        return type(self)(self.data)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle as a `wordvane.load` call on the vectors serialized in the .wv file format.

        Attributes that this format does not store are pickled separately as the object's state.
        """
        from wordvane.storage.native.model_file import serialize_model

        return load, (io.BytesIO(serialize_model(self.data)),), self.__getstate__()

    def __getstate__(self) -> dict[str, object]:
        """Return the attributes that a pickle needs but wordvane's own file format lacks."""
        data = self.data
        return {
            "tokenizer_function": data.tokenizer and data.tokenizer.custom_function,
            "input_paths": list(map(str, data.input_paths)),
            "is_partial": data.is_partial,
            "is_derived": data.is_derived,
            "subclass": None if type(self) is Vectors else type(self),
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        tokenizer = self.data.tokenizer
        self.data = replace(
            self.data,
            tokenizer=tokenizer and replace(tokenizer, custom_function=state["tokenizer_function"]),
            input_paths=tuple(map(Path, state["input_paths"])),
            is_partial=state["is_partial"],
            is_derived=state["is_derived"],
        )
        self.__class__ = state["subclass"] or Vectors

    def unit_length(self) -> "Vectors":
        """Return a copy whose vectors are scaled to an L2 norm of 1.

        Returns:
            New vectors with the same words. A zero vector stays zero.

        Example:
            normalized = vectors.unit_length()
        """
        subwords = self.data.subwords and replace(self.data.subwords, unit_length=True)
        matrix = self.data.matrix * self.inverse_norms[:, None]
        return Vectors(replace(self.data, matrix=matrix, subwords=subwords))

    def joined(self, other: "Vectors", *, overwrite: bool = False) -> "Vectors":
        """Return a copy to which the words of `other` are added.

        Args:
            other: Vectors with the same `dim`.
            overwrite: Whether a word that is in both takes its vector from `other`.

        Returns:
            New vectors, in which the added words come last and have a count of 0.

        Raises:
            QueryError: The dimensions differ.

        Example:
            extra = wordvane.Vectors.from_matrix(["filepath"], [vectors["file"] + vectors["path"]])
            extended = vectors.joined(extra)
        """
        if other.dim != self.dim:
            raise QueryError(f"Cannot join vectors of dim {other.dim} to those of dim {self.dim}.")
        rows = np.array([self.index.get(word, -1) for word in other.words])
        is_new = rows < 0
        matrix = np.concatenate([self.matrix, other.matrix[is_new]], dtype=np.float32)
        if overwrite:
            matrix[rows[~is_new]] = other.matrix[~is_new]
        words = self.words + [word for word in other.words if word not in self.index]
        counts = None if self.counts is None else np.pad(self.counts, (0, len(words) - len(self)))
        return Vectors(replace(self.data, words=words, matrix=matrix, counts=counts))

    def embedding_table(
        self, pad: str = "<pad>", unk: str = "<unk>"
    ) -> tuple[Array, dict[Any, int]]:
        """Return the weights and the word index for the embedding layer of a neural network.

        Args:
            pad: The padding token, in row 0. Its vector is zero unless it is in the vocabulary.
            unk: The token for unknown words, in row 1. Its vector is the mean of all vectors
                unless it is in the vocabulary.

        Returns:
            A float32 matrix, and a dict from each token to its row index.

        Raises:
            QueryError: `pad` equals `unk`.

        Example:
            weights, index = vectors.embedding_table()
        """
        if pad == unk:
            raise QueryError(
                f"{format_option('pad', pad)} and {format_option('unk', unk)} are the same token. "
                "Pass two different tokens."
            )
        words = [pad, unk, *(word for word in self.words if word not in (pad, unk))]
        index = {word: row for row, word in enumerate(words)}
        matrix = np.zeros((len(words), self.dim), np.float32)
        matrix[1] = self.matrix.mean(axis=0, dtype=np.float64)
        matrix[[index[word] for word in self.words]] = self.matrix
        return matrix, index

    def save(
        self,
        path: PathLike,
        format: str | None = None,
        *,
        float16: bool = False,
        top: int | None = None,
        replace_spaces: str | None = None,
    ) -> None:
        """Write the vectors to a file. docs/vector-files.md describes the formats.

        Args:
            path: The output file, or a directory for the projector format.
            format: "native", "word2vec-text", "word2vec-binary", "glove", "npy", "parquet",
                "projector" or "dictionary". The default is "native", except that a path with the
                extension of another format, such as `.txt`, requires an explicit format.
            float16: Whether to store half-precision floats, for native, npy and parquet.
            top: The number of most frequent words to write. By default, all are written.
            replace_spaces: A replacement for the characters that the format does not allow in a
                word, such as spaces and line breaks.

        Raises:
            OptionError: `format` is missing or invalid, or does not support `float16`.
            FormatError: The format cannot store one of the words or values.
            FileError: The file cannot be written, or would overwrite an input.

        Example:
            vectors.save("vectors.txt", "word2vec-text", top=1000)
        """
        from wordvane.storage.export import export_embeddings, get_default_format

        format = get_default_format(path) if format is None else format
        export_embeddings(self.data, path, format, float16, top, replace_spaces)


def _order_words_by_row(words: Iterable[Key]) -> Iterable[Key]:
    """Return the words in row order. `words` may map words to row indices, or the reverse."""
    if isinstance(words, set | frozenset):
        raise FormatError(
            "A set has no order, so its words cannot be matched to the matrix rows. Pass a list of "
            "the words in the order of the rows."
        )
    if not isinstance(words, Mapping) or isinstance(words, Counter):
        return words
    if _is_row_permutation(words.values()):
        return sorted(words, key=words.__getitem__)
    if _is_row_permutation(words) and all(map(is_key, words.values())):
        return [words[row] for row in sorted(words)]
    return words


def _is_row_permutation(values: Collection[object]) -> bool:
    """Return whether `values` is a permutation of 0 to n - 1 or, as in Keras, of 1 to n."""
    if not all(isinstance(value, int | np.integer) for value in values):
        return False
    return any(set(values) == set(range(start, start + len(values))) for start in (0, 1))
