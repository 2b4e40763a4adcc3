"""gensim's KeyedVectors and FastTextKeyedVectors, with their loading, saving and evaluation."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from wordvane.compat.gensim._internal import native_files, word2vec_files
from wordvane.compat.gensim._internal.errors import ArgumentError
from wordvane.compat.gensim._internal.keyed_vectors_base import KeyLike
from wordvane.compat.gensim._internal.paths import (
    PathOrFile,
    provide_output_path,
    resolve_input_path,
)
from wordvane.compat.gensim._internal.query_mixin import QueryMixin
from wordvane.compat.gensim._internal.subword_mixin import SubwordMixin
from wordvane.compat.gensim._internal.unsupported import validate_gensim_arguments
from wordvane.errors import FormatError
from wordvane.io.atomic_writes import validate_output_path
from wordvane.io.streams import PathLike
from wordvane.options.conflicts import make_exclusion_error
from wordvane.runtime.array_types import AnyArray
from wordvane.runtime.option_syntax import format_option
from wordvane.storage.embedding_data import EmbeddingData
from wordvane.storage.gensim.model_reader import FLOAT64_VECTORS_TENSOR
from wordvane.storage.loading import find_native_path, read_model
from wordvane.storage.native import model_file
from wordvane.storage.native.container import Tensors
from wordvane.vectors.queries import Vectors

logger = logging.getLogger(__name__)

REAL = np.float32
_DEFAULT_RESTRICT_VOCAB = 300_000
# These values of metadata["source"] mark files that contain more than vectors.
_FULL_MODEL_SOURCES = "gensim model", "fastText model"


class KeyedVectors(QueryMixin):
    """A mapping from keys to vectors, with similarity queries.

    `wv[key]` returns a key's vector, and `wv.native` returns the same data as `wordvane.Vectors`.

    Args:
        vector_size: The dimension of the vectors.
        count: The number of rows to preallocate for `add_vector`.
        dtype: The data type of the vectors.
        mapfile_path: Ignored.
    """

    @classmethod
    def wrap(cls, vectors: Vectors, mmap: str | None = None) -> "KeyedVectors":
        """Convert `wordvane.Vectors`. A read-only matrix is copied unless `mmap` is set."""
        return cls._from_embedding_data(vectors.data, {}, mmap)

    @classmethod
    def _from_embedding_data(
        cls, data: EmbeddingData, tensors: Tensors, mmap: str | None = None
    ) -> "KeyedVectors":
        """Create an instance, which is a FastTextKeyedVectors if `data` has n-grams."""
        has_ngrams = data.subwords or "gensim_ngrams" in data.metadata
        needs_subclass = has_ngrams and not issubclass(cls, FastTextKeyedVectors)
        vectors_class = FastTextKeyedVectors if needs_subclass else cls
        wv = vectors_class.__new__(vectors_class)
        KeyedVectors.__init__(wv, data.matrix.shape[1])
        matrix = tensors.get(FLOAT64_VECTORS_TENSOR, data.matrix)[: len(data.words)]
        if not mmap:
            matrix = np.require(matrix, requirements="W")
        wv._set_embedding_data(replace(data, matrix=matrix))
        if isinstance(wv, FastTextKeyedVectors) and not mmap:
            wv._ensure_subwords_writable()
        native_files.restore_extra_tensors(wv, tensors)
        return wv

    @staticmethod
    def _from_header_only_file(header: dict[str, Any]) -> "KeyedVectors":
        if "ngrams" in header:
            return FastTextKeyedVectors(header["vector_size"], *header["ngrams"])
        return KeyedVectors(header["vector_size"], dtype=header["dtype"])

    @property
    def wv(self) -> Self:
        """The object itself, for programs that open a full model with `KeyedVectors.load`."""
        return self

    @classmethod
    def load(cls, fname: PathOrFile, mmap: str | None = None) -> "KeyedVectors":
        """Load the vectors from any file that `wordvane.load` opens.

        Args:
            fname: A path or an open binary file.
            mmap: If set, the vectors of a wordvane file stay memory-mapped and read-only.

        Raises:
            FileNotFoundError: The file does not exist.
            FormatError: The file is corrupt or contains no vectors.
        """
        logger.info("loading %s from %s", cls.__name__, fname)
        source = resolve_input_path(fname)
        if header := native_files.read_header_only_file(source):
            return cls._from_header_only_file(header)
        data, tensors = read_model(source)
        wv = cls._from_embedding_data(data, tensors, mmap)
        if find_native_path(source) is None:
            wv._allow_source_overwrite(data.metadata.get("source") in _FULL_MODEL_SOURCES)
        return wv

    def _allow_source_overwrite(self, is_full_model: bool) -> None:
        """Allow `save` to overwrite the file that these vectors were loaded from.

        If `is_full_model`, that file also has an output layer, so it remains protected from being
        overwritten by the vectors alone.
        """
        self._source_model_paths = self._source_data.input_paths if is_full_model else ()
        self._update_source_data(input_paths=())

    def save(self, fname_or_handle: PathOrFile, *args: object, **kwargs: object) -> None:
        """Save the vectors in wordvane's format, which gensim cannot open.

        Args:
            fname_or_handle: A path or an open binary file. gensim's other arguments are ignored.

        Raises:
            FormatError: `key_to_index` does not match `index_to_key`.
            WordvaneError: The path is the corpus, or the full model that the vectors came from.
        """
        validate_gensim_arguments(kwargs)
        data = self._to_embedding_data()
        with provide_output_path(fname_or_handle) as path:
            validate_output_path(path, self._source_model_paths)
            model_file.validate_model_output_path(path, data)
            if data.words:
                metadata = {key: value for key, value in data.metadata.items() if key != "gensim"}
                data = replace(data.prune_for_export(), metadata=metadata)
                model_file.write_model_file(path, data, native_files.build_extra_tensors(self))
            else:
                native_files.write_header_only_file(path, self)
        logger.info("saved %s", fname_or_handle)

    @classmethod
    def load_word2vec_format(
        cls, fname: PathOrFile, fvocab: PathLike | None = None, binary: bool = False,
        encoding: str = "utf8", unicode_errors: str = "strict", limit: int | None = None,
        datatype: DTypeLike = np.float32, no_header: bool = False,
    ) -> "KeyedVectors":  # fmt: skip
        """Load vectors in word2vec or GloVe format.

        Args:
            fname: A path or an open binary file, which may be compressed.
            fvocab: A file with a word and its count on each line.
            binary: Ignored, because the format is detected from the content.
            encoding: The encoding of the keys.
            unicode_errors: The handler for undecodable bytes. With "strict" they become escapes.
            limit: The maximum number of vectors to read.
            datatype: The data type of the loaded vectors.
            no_header: Ignored, like `binary`.

        Raises:
            FileNotFoundError: The file does not exist.
            FormatError: The file is corrupt or contains no vectors.
        """
        logger.info("loading projection weights from %s", fname)
        data = word2vec_files.read_vectors(fname, limit, encoding, unicode_errors)
        matrix = data.matrix.astype(datatype, copy=False)
        # As in gensim, saving may overwrite the input file. If `limit` is set, that is forbidden,
        # because the vectors that were not read would be lost.
        protected_paths = data.input_paths if limit else ()
        wv = cls._from_embedding_data(replace(data, matrix=matrix, input_paths=protected_paths), {})
        if data.metadata.get("source") in _FULL_MODEL_SOURCES:
            wv._source_model_paths = data.input_paths
        if fvocab is not None:
            wv.expandos["count"] = word2vec_files.read_counts(fvocab, data.words, unicode_errors)
        logger.info("loaded %s matrix from %s", wv.vectors.shape, fname)
        return wv

    def save_word2vec_format(
        self, fname: PathOrFile, fvocab: PathLike | None = None, binary: bool = False,
        total_vec: int | None = None, write_header: bool = True, prefix: str = "",
        append: bool = False, sort_attr: str = "count",
    ) -> None:  # fmt: skip
        """Save the vectors in word2vec format. Keys of only whitespace are omitted with a warning.

        Args:
            fname: A path or an open binary file.
            fvocab: A second file, which receives each key with its value of `sort_attr`.
            binary: Whether to write the binary format instead of text.
            total_vec: If passed, it must be the number of keys.
            write_header: Whether a text file starts with the shape of the matrix.
            prefix: A string to prepend to each key.
            append: Not supported.
            sort_attr: The attribute by which the keys are sorted in descending order.

        Raises:
            OptionError: The arguments contradict each other.
            FormatError: There are no keys, or the format cannot store one of them.
        """
        validate_gensim_arguments({"append": append})
        if binary and not write_header:
            raise make_exclusion_error(binary=binary, write_header=write_header)
        if total_vec not in (None, len(self)):
            raise ArgumentError(
                f"{format_option('total_vec', total_vec)} is not the number of keys, "
                f"{len(self):,}. Remove it."
            )
        data = self._to_plain_embedding_data()
        self._validate_key_index()
        rows = all_rows = np.arange(len(data.words))
        if sort_attr in self.expandos or fvocab is not None:
            rows = np.argsort(-self._get_attribute_column(sort_attr)[rows], kind="stable")
        rows = word2vec_files.remove_blank_keys(data.words, rows, fname)
        if not len(rows):
            raise FormatError(f"There are no vectors to write to {fname}.")
        if not np.array_equal(rows, all_rows):
            data = data.select_rows(rows)
        data = replace(
            data,
            words=[f"{prefix}{word}" for word in data.words],
            input_paths=[*data.input_paths, *self._source_model_paths],
        )
        if fvocab is not None:
            validate_output_path(os.path.expanduser(fvocab), data.input_paths)
        logger.info("storing %dx%d projection weights into %s", *data.matrix.shape, fname)
        word2vec_files.write_vectors(data, fname, binary, write_header)
        if fvocab is not None:
            counts = self._get_attribute_column(sort_attr)[rows]
            word2vec_files.write_counts(fvocab, data.words, counts)

    def intersect_word2vec_format(
        self, fname: PathOrFile, lockf: float = 0.0, binary: bool = False, encoding: str = "utf8",
        unicode_errors: str = "strict",
    ) -> None:  # fmt: skip
        """Replace the vectors of the keys that also occur in a word2vec file. No keys are added.

        `lockf` becomes their entry in `vectors_lockf`: 0 freezes them, and 1 lets them train. The
        other parameters are those of `load_word2vec_format`.

        Raises:
            FormatError: The file's vectors have another dimension.
        """
        other = KeyedVectors.load_word2vec_format(fname, None, binary, encoding, unicode_errors)
        if other.vector_size != self.vector_size:
            raise FormatError(
                f"The vectors in {fname} have size {other.vector_size}, which does not match "
                f"{format_option('vector_size', self.vector_size)}."
            )
        shared_keys = [key for key in self.index_to_key if key in other.key_to_index]
        self.add_vectors(shared_keys, other[shared_keys], replace=True)
        self.vectors_lockf = np.resize(self.vectors_lockf, len(self))
        self.vectors_lockf[[self.key_to_index[key] for key in shared_keys]] = lockf
        logger.info("merged %d vectors from %s", len(shared_keys), fname)

    def vectors_for_all(
        self, keys: Iterable[KeyLike], allow_inference: bool = True, copy_vecattrs: bool = False
    ) -> "KeyedVectors":
        """Return a new KeyedVectors with only `keys`, in that order.

        Args:
            keys: The keys to keep. Duplicates and keys without a vector are skipped.
            allow_inference: Whether FastText may compute unknown words from their n-grams.
            copy_vecattrs: Whether to copy the keys' attributes, such as their counts.
        """
        available_keys = self if allow_inference else self.key_to_index
        kept_keys = [key for key in dict.fromkeys(keys) if key in available_keys]
        subset = KeyedVectors(self.vector_size, dtype=self.vectors.dtype)
        subset.add_vectors(kept_keys, self[kept_keys], {"count": np.arange(len(kept_keys), 0, -1)})
        subset._has_rank_counts = True
        if copy_vecattrs:
            for key in filter(self.has_index_for, kept_keys):
                for name in self.expandos:
                    subset.set_vecattr(key, name, self.get_vecattr(key, name))
        return subset

    def evaluate_word_analogies(
        self, analogies: PathLike, restrict_vocab: int = _DEFAULT_RESTRICT_VOCAB,
        case_insensitive: bool = True, dummy4unknown: bool = False,
        similarity_function: str = "most_similar",
    ) -> tuple[float, list[dict[str, Any]]]:  # fmt: skip
        """Compute the accuracy on a file of analogy questions.

        Args:
            analogies: A file with four words per line, and section headers that start with ": ".
            restrict_vocab: The number of leading keys to use.
            case_insensitive: Whether to ignore case when matching words.
            dummy4unknown: Whether a question with an unknown word counts as incorrect instead of
                being skipped.
            similarity_function: Only the default is supported.

        Returns:
            The accuracy, and one dict for each section and for the total, with the keys
            "section", "correct" and "incorrect".
        """
        from wordvane.compat.gensim._internal.evaluation_results import evaluate_analogies

        validate_gensim_arguments({"similarity_function": similarity_function})
        path = os.path.expanduser(analogies)
        word_count = restrict_vocab or len(self)
        return evaluate_analogies(self.native, path, word_count, case_insensitive, dummy4unknown)

    def evaluate_word_pairs(
        self, pairs: PathLike, delimiter: str = "\t", encoding: str = "utf8",
        restrict_vocab: int = _DEFAULT_RESTRICT_VOCAB, case_insensitive: bool = True,
        dummy4unknown: bool = False,
    ) -> tuple[Any, Any, float]:  # fmt: skip
        """Correlate cosine similarities with human ratings of word pairs.

        Args:
            pairs: A file with two words and a rating on each line.
            delimiter: Ignored, because the delimiter is detected from the content.
            encoding: The encoding of the file.
            restrict_vocab: The number of leading keys to use.
            case_insensitive: Whether to ignore case when matching words.
            dummy4unknown: Whether a pair with an unknown word gets a similarity of 0 instead of
                being skipped.

        Returns:
            SciPy's Pearson and Spearman results, and the percentage of pairs with an unknown word.

        Raises:
            QueryError: Fewer than two pairs are in the vocabulary.
        """
        from wordvane.compat.gensim._internal.evaluation_results import evaluate_pairs

        path = os.path.expanduser(pairs)
        word_count = restrict_vocab or len(self)
        return evaluate_pairs(
            self.native, path, encoding, word_count, case_insensitive, dummy4unknown
        )


class FastTextKeyedVectors(SubwordMixin, KeyedVectors):
    """KeyedVectors that compute the vector of an unknown word from its character n-grams.

    Args:
        vector_size: The dimension of the vectors.
        min_n: The minimum length of an n-gram.
        max_n: The maximum length of an n-gram. A value below `min_n` disables n-grams.
        bucket: The number of hash buckets for n-grams.
        count: The number of rows to preallocate for `add_vector`.
        dtype: The data type of the word vectors.
    """

    def __init__(
        self, vector_size: int, min_n: int, max_n: int, bucket: int, count: int = 0,
        dtype: DTypeLike = np.float32,
    ) -> None:  # fmt: skip
        super().__init__(vector_size, count, dtype)
        self._initialize_buckets(min_n, max_n, int(bucket) if max_n >= max(1, min_n) else 0)

    def get_sentence_vector(self, sentence: Sequence[KeyLike]) -> AnyArray:
        """Return the mean of the unit vectors of the tokens in `sentence`."""
        return self.get_mean_vector(sentence)


Word2VecKeyedVectors = KeyedVectors
load_word2vec_format = KeyedVectors.load_word2vec_format
