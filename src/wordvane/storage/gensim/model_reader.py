"""Reader for the pickles of gensim's Word2Vec, FastText and KeyedVectors, from gensim 3.8 on.

"vecattrs" is gensim's term for per-word attributes, such as the count and the Huffman code.
"""

import struct
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import filterfalse
from typing import Any

import numpy as np

from wordvane.errors import FileError, FormatError, OptionError, WordvaneWarning
from wordvane.runtime.array_types import AnyArray
from wordvane.storage.embedding_data import MAX_DIM, EmbeddingData, Key, validate_finite_vectors
from wordvane.storage.fasttext_format import MAX_NGRAM_LENGTH
from wordvane.storage.gensim.array_files import ArrayFileReader
from wordvane.storage.gensim.pickle_parser import (
    PickleDecoder,
    PickleNode,
    get_type_name,
    is_scalar,
    parse_pickle,
)
from wordvane.storage.gensim.settings import DEFAULT_GENSIM_SETTINGS, build_options_record
from wordvane.storage.native.container import Tensors, pack_json
from wordvane.storage.tree_conversion import compute_leaf_vectors
from wordvane.tokenization.ngrams import SubwordTable, encode_utf8

# gensim's per-word attributes ("vecattrs"): for each name, the undecoded value of each word.
type _Vecattrs = dict[str, list[Any]]

# These are the names of the tensors that only the gensim interface uses.
LOCK_FACTORS_TENSOR = "gensim_locks"
FLOAT64_VECTORS_TENSOR = "gensim_float64"
VECATTRS_TENSOR = "gensim_vecattrs"
SYN1NEG_TENSOR = "gensim_syn1neg"
GENSIM_COMPAT_TENSORS = (
    LOCK_FACTORS_TENSOR, FLOAT64_VECTORS_TENSOR, VECATTRS_TENSOR, SYN1NEG_TENSOR,
)  # fmt: skip

# gensim sets these per-word attributes itself. All others were set by the user.
_DERIVED_VECATTR_NAMES = ("count", "index", "sample_int", "code", "point")
_UNSUPPORTED_CLASS_HINTS = {
    "Doc2Vec": "Export its word vectors with wv.save_word2vec_format.",
    **dict.fromkeys(
        ("Phrases", "FrozenPhrases", "Phraser"),
        "It has no vectors. Load it with wordvane.compat.gensim.Phrases.load.",
    ),
}
_MAX_TREE_DEPTH = 128  # A Huffman tree over 64-bit counts cannot be this deep.
_PARSE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, struct.error)


@contextmanager
def open_pickle(data: bytes, file_name: str) -> Iterator[tuple[Any, PickleDecoder]]:
    """Yield the root object of a pickle, and a decoder for its values.

    An error that malformed content causes in the `with` block is converted to a FormatError.
    """
    if not data.startswith(b"\x80"):
        raise FormatError(
            f"{file_name} is a pickle in a text protocol, which is not supported. Save the model "
            "with gensim's save method."
        )
    try:
        with np.errstate(all="ignore"):
            yield parse_pickle(data), PickleDecoder(len(data))
    except (FormatError, FileError):
        raise
    except _PARSE_ERRORS as error:
        if b"joblib.numpy_pickle" in data:  # joblib writes raw array data between the opcodes.
            raise make_joblib_error(file_name) from error
        cause = str(error) if isinstance(error, ValueError) else "unexpected structure"
        raise FormatError(
            f"{file_name} is a pickle that is corrupt, truncated or not written by gensim's save "
            f"method ({cause:.200}). Copy it again."
        ) from error


def make_joblib_error(file_name: str) -> FormatError:
    return FormatError(
        f"{file_name} was written by joblib.dump, whose format wordvane does not read. If you "
        "trust the file, load it with joblib.load and save the model with model.save."
    )


class _GensimObject:
    """Gives access to the attributes of a pickled gensim object, including its array files."""

    def __init__(
        self, node: object, decoder: PickleDecoder, array_reader: ArrayFileReader, prefix: str = ""
    ) -> None:
        self.attributes = decoder.decode_attributes(node)
        self.decoder = decoder
        self._array_reader = array_reader
        self._attribute_prefix = prefix
        external_names = decoder.decode_sequence(self.attributes.get("__numpys", ()))
        self._external_array_names = list(map(decoder.decode_scalar, external_names))

    def get_child(self, name: str) -> "_GensimObject":
        """Return the attribute `name` as an object, which has no attributes if it is missing."""
        node = self.attributes.get(name)
        return _GensimObject(node, self.decoder, self._array_reader, f"{name}.")

    def read_scalar(self, name: str) -> Any:
        return self.decoder.decode_scalar(self.attributes.get(name))

    def has_any_attribute(self, *names: str) -> bool:
        return any(
            name in self._external_array_names or self.attributes.get(name) is not None
            for name in names
        )

    def read_array(self, *names: str) -> AnyArray:
        """Read the first existing one of `names`, an array's names in different gensim versions."""
        name = next(filter(self.has_any_attribute, names), names[0])
        # An inline array takes precedence, because a model that was saved and later pickled still
        # lists the array files of that save.
        if name in self._external_array_names and self.attributes.get(name) is None:
            return self._array_reader.read_array(self._attribute_prefix + name)
        return self.decoder.decode_array(self.attributes.get(name))


def read_gensim_model(
    data: bytes, file_name: str, array_reader: ArrayFileReader, includes_weights: bool
) -> tuple[EmbeddingData, Tensors]:
    """Return the vectors and the further tensors of a gensim pickle.

    Without `includes_weights`, the output layer is not read, so its array file may be missing.
    """
    with open_pickle(data, file_name) as (root, decoder):
        model = _GensimObject(root, decoder, array_reader)
        keyed_vectors = model.get_child("wv") if model.has_any_attribute("wv") else model
        is_doc2vec = model.has_any_attribute("dv", "docvecs")
        if is_doc2vec or not keyed_vectors.has_any_attribute("index_to_key", "index2word"):
            type_name = get_type_name(root)
            hint = _UNSUPPORTED_CLASS_HINTS.get(type_name, "Pass a file that one of those saved.")
            raise FormatError(
                f"{file_name} is a pickle of {type_name!r:.60}, not gensim's Word2Vec, FastText or "
                f"KeyedVectors. {hint}"
            )
        words = _read_words(keyed_vectors, file_name)
        vecattrs = _read_vecattrs(keyed_vectors, len(words))
        counts = _parse_counts(vecattrs.get("count"), len(words), keyed_vectors is model)
        metadata: dict[str, Any] = {"source": "gensim KeyedVectors"}
        tensors: Tensors = {}
        subwords = None
        if keyed_vectors.has_any_attribute("min_n"):
            matrix, subwords = _compose_fasttext_vectors(keyed_vectors, model, words, file_name)
            metadata["gensim_ngrams"] = _read_ngram_range(keyed_vectors)
        else:
            matrix, tensors = _read_vectors(keyed_vectors, len(words))
        validate_finite_vectors(words, matrix, file_name)
        if model.has_any_attribute("alpha"):
            metadata |= _read_metadata(model, matrix.shape[1], subwords)
        if includes_weights:
            tensors |= _pack_custom_vecattrs(vecattrs, decoder)
            tensors |= _read_lock_factors(model, keyed_vectors)
            if "options" in metadata and counts is not None:
                tensors |= _read_output_layer(model, metadata["gensim"], vecattrs, *matrix.shape)
        return EmbeddingData(words, matrix, counts, None, subwords, metadata), tensors


def _read_words(keyed_vectors: _GensimObject, file_name: str) -> list[Key]:
    """Return the keys in row order, after checking that they are strings or 64-bit integers."""
    attributes = keyed_vectors.attributes
    decoder = keyed_vectors.decoder
    keys = decoder.decode_sequence(attributes.get("index_to_key", attributes.get("index2word")))
    invalid_key = next(filterfalse(is_scalar, keys), None)
    if invalid_key is not None:
        raise FormatError(
            f"{file_name} has keys of the type {get_type_name(invalid_key)!r:.60}, but wordvane "
            "only supports strings and integers. Convert them in gensim, and save the model again."
        )
    words = list(map(decoder.decode_scalar, keys))
    while words and words[-1] is None:  # These are preallocated rows that add_vector never filled.
        words.pop()
    if not words:
        raise FormatError(f"{file_name} contains no words. It was saved before build_vocab.")
    if not set(map(type, words)) <= {str, int}:
        raise FormatError(f"{file_name} has keys that are neither strings nor integers.")
    if any(isinstance(word, int) and word.bit_length() > 64 for word in words):
        raise FormatError(f"{file_name} has integer keys of more than 64 bits.")
    key_to_index = attributes.get("key_to_index")
    if isinstance(key_to_index, PickleNode):
        indexed_count = len(key_to_index.items) // 2
        if indexed_count != len(set(words)):
            warnings.warn(
                f"{file_name} has {indexed_count:,} keys in key_to_index and {len(words):,} in "
                "index_to_key. Only index_to_key is read, so edits of key_to_index are lost.",
                WordvaneWarning,
                stacklevel=2,
            )
    return words


def _read_vecattrs(keyed_vectors: _GensimObject, word_count: int) -> _Vecattrs:
    """Read the per-word attributes from `expandos` (gensim 4) or from `vocab` (gensim 3)."""
    decoder = keyed_vectors.decoder
    vecattrs: _Vecattrs = {}
    if keyed_vectors.has_any_attribute("expandos"):
        for key, column in decoder.iterate_dict_items(keyed_vectors.attributes["expandos"]):
            name = str(decoder.decode_scalar(key))
            if name != "sample_int":
                vecattrs[name] = decoder.decode_sequence(column)[:word_count]
        return vecattrs
    for _, entry in decoder.iterate_dict_items(keyed_vectors.attributes["vocab"]):
        attributes = decoder.decode_attributes(entry)
        row = decoder.decode_scalar(attributes["index"])
        for name in attributes.keys() & {"count", "code", "point"}:
            if name not in vecattrs:
                vecattrs[name] = [None] * word_count
            value = attributes[name]
            vecattrs[name][row] = decoder.decode_scalar(value) if name == "count" else value
    return vecattrs


def _parse_counts(values: list[Any] | None, word_count: int, may_be_ranks: bool) -> AnyArray | None:
    """Validate gensim's word counts, and return them as an array, or None if they are not real.

    They are not real if all are zero or, with `may_be_ranks`, if they are n, n - 1, ..., 1.
    """
    if values is None:
        return None
    if not all(value is None or isinstance(value, int | float) for value in values):
        raise ValueError("a word count is not a number")
    counts = np.zeros(word_count, np.int64)
    counts[: len(values)] = [value or 0 for value in values]
    if counts.min() < 0 or counts.sum(dtype=float) > 2**62:
        raise ValueError("a word count is out of range")
    return discard_synthetic_counts(counts, may_be_ranks)


def discard_synthetic_counts(counts: AnyArray, may_be_ranks: bool) -> AnyArray | None:
    """Return `counts`, or None if they are all zero or are gensim's placeholders.

    For a file without counts, gensim assigns the placeholders n, n - 1, ..., 1. They are only
    looked for if `may_be_ranks` is true.
    """
    trimmed_counts = np.trim_zeros(counts, "b")
    placeholders = np.arange(len(trimmed_counts), 0, -1)
    if not len(trimmed_counts) or (may_be_ranks and np.array_equal(trimmed_counts, placeholders)):
        return None
    return counts


def _pack_custom_vecattrs(vecattrs: _Vecattrs, decoder: PickleDecoder) -> Tensors:
    """Return a JSON tensor of the user-defined per-word attributes that are numbers or strings."""
    custom_vecattrs = {}
    for name, column in vecattrs.items():
        if name not in _DERIVED_VECATTR_NAMES and all(map(is_scalar, column)):
            values = list(map(decoder.decode_scalar, column))
            # A pickle can reference one long string many times, and the JSON output would contain a
            # copy for each reference. To bound memory use, the strings' lengths are therefore
            # counted against the decoder's limit on the total size of decoded values.
            decoder.consume_quota(sum(len(text) // 64 for text in values if isinstance(text, str)))
            custom_vecattrs[name] = values
    return {VECATTRS_TENSOR: pack_json(custom_vecattrs)} if custom_vecattrs else {}


def _read_vectors(keyed_vectors: _GensimObject, word_count: int) -> tuple[AnyArray, Tensors]:
    """Return the vectors as float16 or float32, and a tensor with the originals if float64."""
    matrix = keyed_vectors.read_array("vectors", "syn0")
    if matrix.ndim != 2 or len(matrix) < word_count or not 0 < matrix.shape[1] <= MAX_DIM:
        raise ValueError(f"the vectors of {word_count:,} words have the shape {matrix.shape}")
    matrix = matrix[:word_count]
    tensors = {FLOAT64_VECTORS_TENSOR: matrix} if matrix.dtype == np.float64 else {}
    dtype = np.float16 if matrix.dtype == np.float16 else np.float32
    return np.require(matrix, dtype, ("C_CONTIGUOUS", "ALIGNED", "WRITEABLE")), tensors


def _read_ngram_range(keyed_vectors: _GensimObject) -> list[int]:
    """Return the minimum and maximum character n-gram length of FastText vectors."""
    return [int(keyed_vectors.read_scalar("min_n")), int(keyed_vectors.read_scalar("max_n"))]


def _compose_fasttext_vectors(
    keyed_vectors: _GensimObject, model: _GensimObject, words: list[Key], file_name: str
) -> tuple[AnyArray, SubwordTable | None]:
    """Return FastText's word vectors, which gensim 4 does not save, and its n-gram table."""
    if not keyed_vectors.read_scalar("compatible_hash"):
        raise FormatError(
            f"{file_name} uses the n-gram hash of gensim before 3.7, which is not supported. "
            "Export its word vectors with save_word2vec_format, or train it again."
        )
    dim = int(keyed_vectors.read_scalar("vector_size"))
    min_n, max_n = _read_ngram_range(keyed_vectors)
    bucket_count = int(keyed_vectors.read_scalar("bucket") or model.read_scalar("bucket") or 0)
    word_inputs = keyed_vectors.read_array("vectors_vocab")
    if word_inputs.ndim != 2 or word_inputs.shape[1] != dim or len(word_inputs) < len(words):
        raise ValueError("the shape of vectors_vocab does not match the words")
    if not 0 < dim <= MAX_DIM or min(min_n, max_n) < 0 or max(min_n, max_n) > MAX_NGRAM_LENGTH:
        raise ValueError("vector_size, min_n or max_n is out of range")
    word_inputs = word_inputs[: len(words)].astype(np.float32)
    if not bucket_count or max_n < max(1, min_n):
        return word_inputs, None
    if len(set(words)) < len(words):
        raise ValueError("a word is listed twice")
    bucket_inputs = keyed_vectors.read_array("vectors_ngrams")
    if len(bucket_inputs) < bucket_count and keyed_vectors.has_any_attribute("hash2index"):
        raise FormatError(
            f"{file_name} uses the n-gram layout of gensim before 3.8, which is not supported. "
            "Load it with gensim 3.8.3 and save it again."
        )
    has_expected_shape = bucket_inputs.shape == (bucket_count, dim)
    if not has_expected_shape or not np.isfinite([bucket_inputs.min(), bucket_inputs.max()]).all():
        raise ValueError(f"vectors_ngrams is not {bucket_count:,} rows of {dim:,} finite numbers")
    inputs = np.concatenate([word_inputs, bucket_inputs], dtype=np.float32)
    del bucket_inputs  # It can take gigabytes, which are freed before the vectors are composed.
    subwords = SubwordTable(min_n, max_n, cjk_width=1, matrix=inputs, buckets=bucket_count)
    spellings = [encode_utf8(str(word)) for word in words]
    return subwords.compose_vectors(spellings, np.arange(len(words))), subwords


def _read_metadata(model: _GensimObject, dim: int, subwords: SubwordTable | None) -> dict[str, Any]:
    """Return the model's settings and, if wordvane can train with them, the equivalent options."""
    # gensim 3 spreads the settings over three objects, and earlier named the epochs "iter".
    attributes = model.get_child("trainables").attributes | model.get_child("vocabulary").attributes
    attributes |= {"epochs": model.attributes.get("iter", 5)} | model.attributes
    settings = DEFAULT_GENSIM_SETTINGS | {
        name: model.decoder.decode_scalar(attributes[name])
        for name in DEFAULT_GENSIM_SETTINGS.keys() & attributes.keys()
        if is_scalar(attributes[name])
    }
    for name, value in settings.items():
        if isinstance(value, str) and name != "comment":
            raise ValueError(f"{name} is not a number")
    settings |= {"vector_size": dim, "epochs": settings["epochs"] or 5}
    ngram_range = (subwords.min_ngram, subwords.max_ngram) if subwords else None
    metadata = {"source": "gensim model", "gensim": settings}
    try:
        return metadata | {"options": build_options_record(settings, ngram_range)}
    except OptionError:  # With settings such as hs=0 and negative=0, the vectors are still usable.
        return metadata


def _read_lock_factors(model: _GensimObject, keyed_vectors: _GensimObject) -> Tensors:
    """Return `vectors_lockf`, the per-word factors on training updates, unless they are all 1."""
    for owner in keyed_vectors, model.get_child("trainables"):
        if owner.has_any_attribute("vectors_lockf"):
            factors = owner.read_array("vectors_lockf").astype(np.float32)
            has_effect = factors.ndim == 1 and (factors != 1).any()
            return {LOCK_FACTORS_TENSOR: factors} if has_effect else {}
    return {}


def _read_output_layer(
    model: _GensimObject,
    settings: Mapping[str, Any],
    vecattrs: _Vecattrs,
    word_count: int,
    dim: int,
) -> Tensors:
    """Return the tensors of the output layer, or an empty dict if it is missing or unusable.

    A hierarchical softmax is returned as leaf vectors under "leaves", because gensim's Huffman tree
    differs from wordvane's. See storage/tree_conversion.py.
    """
    owner = model.get_child("trainables") if model.has_any_attribute("trainables") else model
    if not owner.has_any_attribute("syn1" if settings["hs"] else "syn1neg"):
        return {}

    def read_weight_matrix(name: str) -> AnyArray:
        matrix = owner.read_array(name)
        if matrix.ndim != 2 or matrix.shape[1] != dim or not np.isfinite(matrix).all():
            raise ValueError(f"{name} does not consist of rows of {dim:,} finite numbers")
        matrix = np.require(matrix, np.float32, ("C_CONTIGUOUS", "ALIGNED", "WRITEABLE"))
        missing_count = word_count - len(matrix)  # Words from add_vector have no output row.
        return np.pad(matrix, ((0, missing_count), (0, 0))) if missing_count > 0 else matrix

    if not settings["hs"]:
        outputs = read_weight_matrix("syn1neg")
        # If the output matrix does not have exactly one row per word, the vocabulary was edited
        # after training. Its rows can then not be matched to words, so it is discarded.
        return build_output_tensors(outputs) if len(outputs) == word_count else {}
    path_offsets, paths = _read_huffman_tree(vecattrs, model.decoder, word_count)
    tensors = build_output_tensors(np.zeros((word_count, dim), np.float32))
    tensors["leaves"] = compute_leaf_vectors(path_offsets, paths, read_weight_matrix("syn1"))
    if settings["negative"] and owner.has_any_attribute("syn1neg"):
        tensors[SYN1NEG_TENSOR] = read_weight_matrix("syn1neg")[:word_count]
    return tensors


def _read_huffman_tree(
    vecattrs: _Vecattrs, decoder: PickleDecoder, word_count: int
) -> tuple[AnyArray, AnyArray]:
    """Return gensim's Huffman tree as (offset of each word's path, concatenated paths).

    A path runs from the leaf to the root, and each step is 2 * inner node + branch bit. In the per-
    word attributes `vecattrs`, "point" has the inner nodes and "code" has the branch bits.
    """
    paths = [np.zeros(0, np.int64)] * word_count
    for row, (point, code) in enumerate(zip(vecattrs["point"], vecattrs["code"], strict=True)):
        if isinstance(point, PickleNode):  # Words from add_vector have no path.
            nodes = decoder.decode_array(point).astype(np.int64)
            branches = decoder.decode_array(code).astype(np.int64)
            if nodes.ndim != 1 or nodes.shape != branches.shape or len(nodes) > _MAX_TREE_DEPTH:
                raise ValueError("its Huffman tree is invalid")
            paths[row] = (2 * nodes + branches)[::-1]
    return np.cumsum([0, *map(len, paths)]), np.concatenate(paths)


def build_output_tensors(outputs: AnyArray) -> Tensors:
    """Return a model's weight tensors: the output matrix `outputs`, with all others empty."""
    word_count, dim = outputs.shape
    return {
        "outputs": outputs[None],
        "output_biases": np.zeros((1, word_count, 0), np.float32),
        "hidden_bias": np.zeros((0, dim), np.float32),
        "positions": np.zeros((0, dim), np.float32),
    }
