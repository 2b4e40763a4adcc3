"""gensim's FastText, and the loading and saving of fastText's .bin files."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wordvane.compat.gensim._internal.errors import ClassifierError
from wordvane.compat.gensim._internal.output_weights import build_huffman_tree
from wordvane.compat.gensim._internal.paths import (
    PathOrFile,
    provide_output_path,
    resolve_input_path,
)
from wordvane.compat.gensim._internal.sentence_readers import Sentences
from wordvane.compat.gensim._internal.subword_mixin import DEFAULT_BUCKET_COUNT
from wordvane.compat.gensim._internal.vocabulary_rules import TrimRule
from wordvane.compat.gensim.models.keyedvectors import FastTextKeyedVectors, KeyedVectors
from wordvane.compat.gensim.models.word2vec import Word2Vec
from wordvane.errors import FormatError
from wordvane.io import archives
from wordvane.io.atomic_writes import validate_output_path
from wordvane.io.compression import create_output_files
from wordvane.io.streams import PathLike, read_chunks
from wordvane.runtime.array_types import AnyArray, Int64Array
from wordvane.runtime.option_syntax import format_value
from wordvane.storage import fasttext_format
from wordvane.storage.loading import read_embeddings
from wordvane.storage.tree_conversion import compute_leaf_vectors, compute_node_vectors
from wordvane.tokenization.ngrams import encode_utf8, hash_ngrams

__all__ = [
    "FastText",
    "FastTextKeyedVectors",
    "ft_ngram_hashes",
    "load_facebook_model",
    "load_facebook_vectors",
    "save_facebook_model",
]

# These are the codes of the "loss" and "model" fields in the header of a .bin file.
_LOSS_HIERARCHICAL_SOFTMAX = 1
_LOSS_NEGATIVE_SAMPLING = 2
_MODEL_CBOW = 1
_MODEL_SKIPGRAM = 2
_HEADER_FIELD_BY_SETTING = {
    "window": "ws",
    "epochs": "epoch",
    "min_count": "min_count",
    "negative": "neg",
    "sample": "t",
}


class FastText(Word2Vec):
    """A Word2Vec model that also learns character n-grams, so that unknown words have vectors.

    It takes the parameters of Word2Vec, and the following ones.

    Args:
        word_ngrams: Only 1 is supported.
        min_n: The minimum length of an n-gram.
        max_n: The maximum length of an n-gram. A value below `min_n` disables n-grams.
        bucket: The number of hash buckets for n-grams.
    """

    wv: FastTextKeyedVectors

    def __init__(
        self, sentences: Sentences | None = None, corpus_file: PathLike | None = None,
        sg: int = 0, hs: int = 0, vector_size: int = 100, alpha: float = 0.025, window: int = 5,
        min_count: int = 5, max_vocab_size: int | None = None, word_ngrams: int = 1,
        sample: float = 1e-3, seed: int = 1, workers: int = 3, *, min_n: int = 3, max_n: int = 6,
        bucket: int = DEFAULT_BUCKET_COUNT, trim_rule: TrimRule | None = None,
        callbacks: Sequence[object] = (), **kwargs: Any,
    ) -> None:  # fmt: skip
        self.word_ngrams = word_ngrams
        self.wv = FastTextKeyedVectors(int(vector_size), min_n, max_n, bucket)
        super().__init__(
            sentences, corpus_file, vector_size, alpha, window, min_count, max_vocab_size, sample,
            seed, workers, sg=sg, hs=hs, trim_rule=trim_rule, callbacks=callbacks, **kwargs,
        )  # fmt: skip

    @classmethod
    def load_fasttext_format(cls, model_file: PathLike, encoding: str = "utf8") -> "FastText":
        """Call `load_facebook_model`. This is its deprecated name in gensim."""
        return load_facebook_model(model_file, encoding)


Word2Vec._subword_model_class = FastText


def ft_ngram_hashes(word: str, minn: int, maxn: int, num_buckets: int) -> list[int]:
    """Return the bucket index of each character n-gram of `word`, shortest n-grams first."""
    _, hashes = hash_ngrams([encode_utf8(word)], minn, maxn, 1)
    return (hashes.astype(np.int64) % num_buckets).tolist()


def load_facebook_vectors(path: PathOrFile, encoding: str = "utf-8") -> KeyedVectors:
    """Load the word and n-gram vectors of a fastText .bin file, without its output layer.

    Args:
        path: A path or an open binary file, which may be compressed.
        encoding: The encoding of the words.

    Raises:
        FormatError: The file is corrupt or contains no vectors.
    """
    data = read_embeddings(resolve_input_path(path), None, encoding)
    wv = FastTextKeyedVectors._from_embedding_data(data, {})
    wv._allow_source_overwrite(is_full_model=True)
    return wv


def load_facebook_model(path: PathLike, encoding: str = "utf-8") -> FastText:
    """Load a fastText .bin file as a model that can be trained further.

    Args:
        path: The path of the file, which may be compressed.
        encoding: The encoding of the words.

    Raises:
        FormatError: The file is corrupt, has another format, or contains a classifier.
    """
    path = resolve_input_path(path)
    with open(path, "rb") as file, archives.open_with_head(file, path) as (head, stream):
        if not fasttext_format.is_fasttext_model(head):
            raise FormatError(f"{path} is not a fastText .bin file. Use KeyedVectors.load.")
        file_size = os.fstat(file.fileno()).st_size
        data, header, outputs = fasttext_format.read_full_model(
            read_chunks(stream), path, file_size, encoding
        )
    if outputs is None:
        raise ClassifierError(
            f"{path} is a supervised classifier. Load its word vectors with load_facebook_vectors."
        )
    data = replace(data, metadata={"gensim_ngrams": [header["minn"], header["maxn"]]})
    settings = {setting: header[field] for setting, field in _HEADER_FIELD_BY_SETTING.items()} | {
        "sg": int(header["model"] == _MODEL_SKIPGRAM),
        "hs": int(header["loss"] == _LOSS_HIERARCHICAL_SOFTMAX),
        "corpus_total_words": header["tokens"],
    }
    wv = FastTextKeyedVectors._from_embedding_data(data, {})
    wv._source_model_paths = (Path(path).absolute(),)
    model = FastText._from_keyed_vectors(wv, settings)
    if model.hs:
        counts = model._get_word_counts()
        leaves = compute_leaf_vectors(*_build_fasttext_huffman_tree(counts), outputs)
        outputs = compute_node_vectors(*build_huffman_tree(counts), leaves)
    model._set_output_matrix(outputs, is_hierarchical=bool(model.hs))
    return model


def save_facebook_model(
    model: FastText, path: PathOrFile, encoding: str = "utf-8", lr_update_rate: int = 100,
    word_ngrams: int = 1,
) -> None:  # fmt: skip
    """Save a model as a .bin file, which fastText and gensim can open.

    Args:
        model: A model that the FastText class or fastText itself trained.
        path: A path or an open binary file.
        encoding: The encoding of the words.
        lr_update_rate: A value for the file's header, which only fastText uses.
        word_ngrams: Another such value.

    Raises:
        FormatError: The model comes from `wordvane.train`, or a word contains a NUL character.
    """
    native_model = model.model
    data, tensors = native_model.vectors.data, native_model.weights
    subwords = data.subwords
    if "inputs" in tensors or not tensors or (subwords and not subwords.buckets):
        raise FormatError(
            "The fastText format can store only a model trained by the FastText class or by "
            "Facebook's fastText program. Use model.save instead."
        )
    counts = native_model.vocabulary.counts
    order = np.argsort(-counts, kind="stable")
    outputs = tensors["outputs"][0]
    is_hierarchical = model._output_weights.is_hierarchical
    if is_hierarchical:
        leaves = compute_leaf_vectors(*build_huffman_tree(counts), outputs)[order]
        outputs = compute_node_vectors(*_build_fasttext_huffman_tree(counts[order]), leaves)
    else:
        outputs = outputs[order]
    header = {field: getattr(model, name) or 0 for name, field in _HEADER_FIELD_BY_SETTING.items()}
    header |= {
        "dim": model.vector_size,
        "word_ngrams": word_ngrams,
        "loss": _LOSS_HIERARCHICAL_SOFTMAX if is_hierarchical else _LOSS_NEGATIVE_SAMPLING,
        "model": _MODEL_SKIPGRAM if model.sg else _MODEL_CBOW,
        "bucket": subwords.buckets if subwords else 0,
        "minn": subwords.min_ngram if subwords else 0,
        "maxn": subwords.max_ngram if subwords else 0,
        "lr_update_rate": lr_update_rate,
        "tokens": model.corpus_total_words or 0,
    }
    entries = [(str(data.words[row]).encode(encoding), int(counts[row])) for row in order]
    input_matrix = subwords.matrix if subwords else data.matrix
    word_rows = input_matrix[order]
    for index, (word, _) in enumerate(entries):
        if b"\0" in word:
            raise FormatError(
                f"The fastText format cannot store the word {format_value(word.decode(encoding))}, "
                "which contains a NUL character. Use model.save instead."
            )
        if word == fasttext_format.END_OF_LINE_TOKEN:  # fastText gives this token no n-grams.
            word_rows[index] = data.matrix[order[index]]
    with provide_output_path(path) as output_path:
        validate_output_path(output_path, data.input_paths)
        with create_output_files(output_path) as (file,):
            ngram_rows = input_matrix[len(word_rows) :]
            fasttext_format.write_model(file, header, entries, word_rows, ngram_rows, outputs)


def _build_fasttext_huffman_tree(counts: Int64Array) -> tuple[Int64Array, AnyArray]:
    """Return the paths of fastText's Huffman tree, in the form of `build_huffman_tree`.

    On equal counts, fastText merges an inner node before a leaf. Scaling the counts and
    subtracting 1 from each reproduces that. It also numbers nodes and branches in reverse.
    """
    path_offsets, paths = build_huffman_tree(np.maximum(counts, 1) * (len(counts) + 1) - 1)
    return path_offsets, 2 * (len(counts) - 2) + 1 - paths
