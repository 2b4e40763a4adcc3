"""The keys, vectors and per-key attributes of KeyedVectors.

They are plain lists, dicts and arrays, because gensim programs modify them directly.
"""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from wordvane.compat.gensim._internal.errors import UnsupportedError
from wordvane.compat.gensim._internal.unsupported import GensimBase
from wordvane.errors import FormatError, QueryError, UnknownWordError
from wordvane.runtime.array_types import AnyArray, Float32Array
from wordvane.runtime.option_syntax import format_option, format_value
from wordvane.search.query_types import to_builtin_key
from wordvane.search.top_k import compute_inverse_norms
from wordvane.storage.embedding_data import EmbeddingData, Key
from wordvane.storage.gensim.model_reader import discard_synthetic_counts
from wordvane.tokenization.key_resolver import KeyResolver
from wordvane.tokenization.suggestions import build_unknown_word_hint
from wordvane.tokenization.tokenizer import Tokenizer
from wordvane.vectors.queries import Vectors

type KeyLike = str | int | np.integer[Any]
KEY_TYPES = str, int, np.integer
_EMPTY_DATA = EmbeddingData([], np.zeros((0, 0), np.float32))


class KeyedVectorsBase(GensimBase):
    """Storage and lookup for KeyedVectors."""

    # The paths of the trainable model (with an output layer) that these vectors were loaded from.
    # `save` writes only the vectors, so it must not overwrite those files.
    _source_model_paths: Sequence[Path] = ()

    def __init__(
        self, vector_size: int, count: int = 0, dtype: DTypeLike = np.float32,
        mapfile_path: None = None,
    ) -> None:  # fmt: skip
        self.index_to_key: list[Any] = [None] * count  # None marks a preallocated row.
        self.key_to_index: dict[Any, int] = {}
        self.vectors: AnyArray = np.zeros((count, int(vector_size)), dtype)
        self.vectors_lockf: AnyArray = np.ones(1, np.float32)
        self.expandos: dict[str, AnyArray] = {}
        self.next_index = 0
        # This holds the tokenizer, the metadata and the input paths, but no words or vectors.
        self._source_data = _EMPTY_DATA
        self._cached_inverse_norms: AnyArray | None = None
        # Whether the word counts are placeholders. For a file of n words without counts, gensim
        # assigns the counts n, n - 1, ..., 1.
        self._has_rank_counts = False

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "vectors":
            value = np.asarray(value)
            self._cached_inverse_norms = None
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes as plain data, so that a pickle names no internal class."""
        tokenizer = self._source_data.tokenizer
        source_fields = vars(self._source_data) | {"tokenizer": tokenizer and tokenizer.to_record()}
        tokenizer_function = tokenizer and tokenizer.custom_function
        return vars(self) | {"_source_data": (source_fields, tokenizer_function)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        source_fields, tokenizer_function = state["_source_data"]
        vars(self).update(state, _source_data=EmbeddingData(**source_fields))
        if record := source_fields["tokenizer"]:
            tokenizer = replace(Tokenizer.from_record(record), custom_function=tokenizer_function)
            self._update_source_data(tokenizer=tokenizer)

    def _update_source_data(self, **fields: Any) -> None:
        """Replace the stored tokenizer, metadata or input paths by the values in `fields`."""
        self._source_data = replace(self._source_data, **fields)

    def _set_embedding_data(self, data: EmbeddingData) -> None:
        """Replace the keys, vectors and counts by those of `data`, without copying its matrix."""
        self.index_to_key = list(data.words)
        self.vectors = data.matrix
        self._rebuild_key_index()
        self._has_rank_counts = data.counts is None
        counts = np.arange(len(self), 0, -1) if data.counts is None else data.counts
        self.expandos = {"count": counts.astype(np.int64)}
        self._source_data = replace(
            data, words=[], matrix=_EMPTY_DATA.matrix, counts=None, subwords=None
        )

    def _rebuild_key_index(self) -> None:
        self.key_to_index = dict(zip(self.index_to_key, range(len(self)), strict=True))
        self.next_index = len(self)

    def _to_plain_embedding_data(self) -> EmbeddingData:
        """Return the words, vectors and counts without n-grams, sharing the matrix if possible."""
        words = list(self.index_to_key)
        if self.vectors.ndim != 2 or len(self.vectors) != len(words):
            raise FormatError(
                f"index_to_key has {len(words):,} keys, but vectors has the shape "
                f"{self.vectors.shape}. Assign index_to_key, key_to_index and vectors together."
            )
        while words and words[-1] is None:
            words.pop()
        if not set(map(type, words)) <= {str, int}:
            words = list(map(to_builtin_key, words))
        counts = None
        if "count" in self.expandos:
            stored_counts = self._get_attribute_column("count")[: len(words)].astype(np.int64)
            counts = discard_synthetic_counts(stored_counts, self._has_rank_counts)
        dtype = np.float16 if self.vectors.dtype == np.float16 else np.float32
        matrix = self.vectors[: len(words)].astype(dtype, copy=False)
        return replace(self._source_data, words=words, matrix=matrix, counts=counts)

    def _to_embedding_data(self) -> EmbeddingData:
        """Return the current state, including the n-grams of a subclass that has them."""
        return self._to_plain_embedding_data()

    @property
    def native(self) -> Vectors:
        """The current vectors as `wordvane.Vectors`.

        After modifying the keys or vectors, access this property again to get an up-to-date object.
        """
        return Vectors(self._to_embedding_data())

    @property
    def vector_size(self) -> int:
        """The dimension of the vectors. It can be set only while there are none."""
        return int(self.vectors.shape[-1])

    @vector_size.setter
    def vector_size(self, size: int) -> None:
        if len(self.vectors) and size != self.vector_size:
            raise UnsupportedError(
                f"{format_option('vector_size', size)} does not match the existing vectors, whose "
                f"size is {self.vector_size}. Assign new vectors first, or create a new model."
            )
        self.vectors = self.vectors.reshape(len(self.vectors), size)

    def __repr__(self) -> str:
        return f"{type(self).__name__}<vector_size={self.vector_size}, {len(self)} keys>"

    def __len__(self) -> int:
        return len(self.index_to_key)

    def __getitem__(self, keys: KeyLike | Iterable[KeyLike]) -> AnyArray:
        if type(keys) is str or isinstance(keys, KEY_TYPES):  # The first test is a fast path.
            return self.get_vector(keys)
        vectors = [*map(self.get_vector, keys)]
        return np.array(vectors) if vectors else self.vectors[:0].copy()

    def __setitem__(self, keys: KeyLike | Iterable[KeyLike], weights: ArrayLike) -> None:
        self.add_vectors(keys, weights, replace=True)

    def _is_row_index(self, key: object) -> bool:
        """Return whether `key` is an integer that can be used as a row index of `vectors`.

        This is always False if the vocabulary's keys are integers, because `key` is then a key.
        """
        if isinstance(key, str) or not isinstance(key, numbers.Integral):
            return False
        return 0 <= int(key) < len(self) and isinstance(self.index_to_key[0], str)

    def has_index_for(self, key: object) -> bool:
        """Return whether `key` is in the vocabulary or is a valid row index."""
        return key in self.key_to_index or self._is_row_index(key)

    __contains__ = has_index_for

    def get_index(self, key: Any, default: int | None = None) -> int:
        """Return the row index of `key`.

        Args:
            key: A key, or a row index if the keys are strings.
            default: The result for an unknown key.

        Raises:
            KeyError: `key` is unknown, and `default` is None.
        """
        if (row := self.key_to_index.get(key)) is not None:
            return row
        if self._is_row_index(key):
            return key
        if default is not None:
            return default
        raise UnknownWordError(
            f"Key {format_value(key)} not present in the vocabulary of {len(self):,} words.",
            lambda: build_unknown_word_hint(str(key), KeyResolver(self.index_to_key, None)),
        )

    def get_vector(self, key: KeyLike, norm: bool = False) -> AnyArray:
        """Return a copy of the vector of `key`.

        Args:
            key: A key, or a row index if the keys are strings.
            norm: Whether to scale the vector to unit length.

        Raises:
            KeyError: `key` is unknown.
        """
        if (row := self.key_to_index.get(key)) is None:
            row = self.get_index(key)
        if norm:
            return self.vectors[row] * self._get_inverse_norms()[row]
        return self.vectors[row].copy()

    word_vec = get_vector

    def _get_inverse_norms(self) -> AnyArray:
        if self._cached_inverse_norms is None:
            matrix = self.vectors.astype(np.float32, copy=False)
            self._cached_inverse_norms = compute_inverse_norms(matrix)
        return self._cached_inverse_norms

    @property
    def norms(self) -> AnyArray:
        """The L2 norm of each vector. Set it to None after modifying `vectors` in place."""
        inverses = self._get_inverse_norms()
        return np.divide(1, inverses, out=np.zeros_like(inverses), where=inverses > 0)

    @norms.setter
    def norms(self, norms: AnyArray | None) -> None:
        self._cached_inverse_norms = None if norms is None else 1 / np.where(norms, norms, np.inf)

    def fill_norms(self, force: bool = False) -> None:
        """Compute and cache the norms. With `force`, recompute them even if they are cached."""
        if force:
            self._cached_inverse_norms = None
        self._get_inverse_norms()

    def get_normed_vectors(self) -> AnyArray:
        """Return a copy of `vectors` in which each row has unit length."""
        return self.vectors * self._get_inverse_norms()[:, None]

    def unit_normalize_all(self) -> None:
        """Replace each vector by its unit-length version."""
        self._cached_inverse_norms = None
        self.vectors = self.get_normed_vectors().astype(self.vectors.dtype, copy=False)

    def init_sims(self, replace: bool = False) -> None:
        """Call `unit_normalize_all` if `replace` is set, and otherwise `fill_norms`."""
        if replace:
            self.unit_normalize_all()
        else:
            self.fill_norms()

    def add_vector(self, key: KeyLike, vector: ArrayLike) -> int:
        """Add one key, in a preallocated row if one is free, and return its row index."""
        row = self.next_index
        if row >= len(self) or self.index_to_key[row] is not None or key in self.key_to_index:
            self.add_vectors([key], np.asarray(vector)[None])
            return self.key_to_index[key]
        self.vectors[row] = vector
        self.index_to_key[row] = key
        self.key_to_index[key] = row
        self.next_index = row + 1
        self._cached_inverse_norms = None
        return row

    def add_vectors(
        self, keys: KeyLike | Iterable[KeyLike], weights: ArrayLike,
        extras: Mapping[str, ArrayLike] | None = None, replace: bool = False,
    ) -> None:  # fmt: skip
        """Add keys with their vectors.

        Args:
            keys: One key or several.
            weights: One vector for each key.
            extras: Attributes by name, each with one value for each key.
            replace: Whether to overwrite the vectors of keys that are already present.

        Raises:
            QueryError: The shape of `weights` does not match `keys` and `vector_size`.
        """
        keys = [keys] if isinstance(keys, KEY_TYPES) else list(keys)
        new_vectors = np.atleast_2d(np.asarray(weights, self.vectors.dtype))
        if not keys and not new_vectors.size:
            return
        if new_vectors.shape != (len(keys), self.vector_size):
            raise QueryError(
                f"weights must have the shape {(len(keys), self.vector_size)}, with one vector for "
                f"each key, not {new_vectors.shape}."
            )
        old_length = len(self)
        self._append_keys([key for key in dict.fromkeys(keys) if key not in self.key_to_index])
        rows = np.array([self.key_to_index[key] for key in keys])
        # Without `replace`, the order is reversed so that a repeated key keeps its first vector.
        indices = np.arange(len(keys)) if replace else np.flatnonzero(rows >= old_length)[::-1]
        self.vectors[rows[indices]] = new_vectors[indices]
        self._cached_inverse_norms = None
        for name, values in (extras or {}).items():
            values = np.asarray(values)
            self._get_attribute_column(name, values.dtype)[rows[indices]] = values[indices]

    def _append_keys(self, keys: list[KeyLike]) -> None:
        """Append `keys` with zero vectors, and make a memory-mapped matrix writable."""
        if keys or not self.vectors.flags.writeable:
            zeros = np.zeros((len(keys), self.vector_size), self.vectors.dtype)
            self.vectors = np.concatenate([self.vectors, zeros])
        self.key_to_index.update(zip(keys, range(len(self), len(self) + len(keys)), strict=True))
        self.index_to_key += keys
        self.allocate_vecattrs()

    def _clear_vocabulary(self) -> None:
        self.index_to_key = []
        self.expandos = {}
        self.vectors = np.zeros((0, self.vector_size), np.float32)
        self._source_data = _EMPTY_DATA
        self._has_rank_counts = False
        self._rebuild_key_index()

    def _add_untrained_keys(self, keys: list[Key], generator: np.random.Generator) -> None:
        self.add_vectors(keys, self._generate_random_vectors(len(keys), generator))

    def _generate_random_vectors(self, count: int, generator: np.random.Generator) -> Float32Array:
        """Return gensim's initial vectors, which are uniform between ±1 / vector_size."""
        uniform_values = generator.random((count, self.vector_size), np.float32) * 2 - 1
        return uniform_values / np.float32(self.vector_size)

    def _validate_key_index(self) -> None:
        """Raise FormatError unless `key_to_index` is the inverse of `index_to_key`.

        A file stores only one key for each row, so saving would silently lose any other entry.
        """
        keys, rows = self.index_to_key, self.key_to_index
        mismatched_keys = [
            key for key, row in rows.items() if not 0 <= row < len(keys) or keys[row] != key
        ]
        mismatched_keys += [key for key in keys if key is not None and key not in rows]
        if mismatched_keys:
            raise FormatError(
                f"Cannot save, because key_to_index and index_to_key disagree on the key "
                f"{format_value(mismatched_keys[0])}. Add an alias with wv[alias] = wv[word], "
                "and remove keys with wv.vectors_for_all(keys_to_keep)."
            )

    def _get_attribute_column(self, name: str, dtype: DTypeLike | None = None) -> AnyArray:
        """Return the array of attribute `name`, resized to one value for each key.

        If `dtype` is passed, the array is created or promoted to hold values of that type.
        """
        column = self.expandos.get(name)
        if dtype is not None:
            dtype = np.dtype(dtype if np.dtype(dtype).kind in "biuf" else object)
            if column is None:
                column = np.zeros(0, dtype)
            elif dtype.kind != column.dtype.kind:
                column = column.astype(np.result_type(dtype, column.dtype), copy=False)
        if column is None:
            raise UnknownWordError(f"The keys have no attribute {name!r}. Set it with set_vecattr.")
        if len(column) != len(self):
            column = np.append(column, np.zeros(len(self), column.dtype))[: len(self)].copy()
        self.expandos[name] = column
        return column

    def allocate_vecattrs(
        self, attrs: Iterable[str] | None = None, types: Iterable[DTypeLike | None] | None = None
    ) -> None:
        """Create or resize the arrays of the attributes `attrs` (by default all) with `types`."""
        names = list(self.expandos if attrs is None else attrs)
        for name, dtype in zip(names, types or [None] * len(names), strict=True):
            self._get_attribute_column(name, dtype)

    def set_vecattr(self, key: KeyLike, attr: str, val: object) -> None:
        """Set the attribute `attr` of `key` to `val`."""
        row = self.get_index(key)
        dtype = type(val) if isinstance(val, numbers.Real | np.bool) else object
        self._get_attribute_column(attr, dtype)[row] = val

    def get_vecattr(self, key: KeyLike, attr: str) -> Any:
        """Return the attribute `attr` of `key`, such as its "count"."""
        row = self.get_index(key)
        if attr == "count" and attr not in self.expandos:
            return len(self) - row
        return self._get_attribute_column(attr)[row]

    def sort_by_descending_frequency(self) -> None:
        """Reorder the keys, with their vectors and attributes, by descending count."""
        order = np.argsort(self._get_attribute_column("count"), kind="stable")[::-1]
        self.expandos = {name: self._get_attribute_column(name)[order] for name in [*self.expandos]}
        if len(self.vectors_lockf) == len(self):
            self.vectors_lockf = np.asarray(self.vectors_lockf)[order]
        self.index_to_key = [self.index_to_key[row] for row in order]
        self.vectors = self.vectors[order]
        self._rebuild_key_index()
