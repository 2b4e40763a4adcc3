"""wordvane's model file: the vectors with their metadata, and optionally the training weights."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wordvane.io.atomic_writes import validate_output_path
from wordvane.io.streams import PathLike
from wordvane.storage.embedding_data import EmbeddingData
from wordvane.storage.native import container
from wordvane.storage.native.container import Tensors
from wordvane.storage.native.migrations import Header
from wordvane.tokenization.ngrams import SubwordTable
from wordvane.tokenization.tokenizer import Tokenizer

_SUBWORD_FIELD_BY_HEADER_KEY = {
    "shortest": "min_ngram",
    "longest": "max_ngram",
    "wide": "cjk_width",
    "buckets": "buckets",
    "unit_length": "unit_length",
}


def get_protected_paths(
    output_path: PathLike, input_paths: Sequence[Path], has_outputs: bool
) -> Sequence[Path]:
    """Return the input files that saving a model to `output_path` must not overwrite.

    A model file may be updated in place, unless it has an output layer and the new model has none.
    """
    tensor_names = container.read_tensor_names(output_path)
    loses_outputs = "outputs" in tensor_names and not has_outputs
    return () if "vectors" in tensor_names and not loses_outputs else input_paths


def validate_model_output_path(
    path: PathLike, data: EmbeddingData, has_outputs: bool = False
) -> None:
    """Check that the vectors in `data` can be saved to `path`.

    Vectors that were truncated or derived from others may not overwrite any of their input files.
    `has_outputs` is whether the saved model includes its output layer.
    """
    protected_paths = data.input_paths
    if not data.is_partial and not data.is_derived:
        protected_paths = get_protected_paths(path, data.input_paths, has_outputs)
    validate_output_path(path, protected_paths)


def write_model_file(path: PathLike, data: EmbeddingData, weights: Tensors | None = None) -> None:
    """Write `data` and any additional `weights` to a model file."""
    container.write_container(path, "model", *_pack_model(data, weights))


def serialize_model(data: EmbeddingData, weights: Tensors | None = None) -> bytes:
    """Return the bytes of a model file. `read_model_file` reads them from an `io.BytesIO`."""
    return container.serialize_container("model", *_pack_model(data, weights))


def _pack_model(data: EmbeddingData, weights: Tensors | None) -> tuple[Header, Tensors]:
    """Return the header and the tensors of a model file. The key "about" holds its metadata."""
    header = {"about": data.metadata, "tokenizer": data.tokenizer and data.tokenizer.to_record()}
    tensors = {
        "words": container.pack_json(data.words),
        "vectors": data.matrix,
        "counts": data.counts,
    }
    if subwords := data.subwords:
        header["subwords"] = {
            key: getattr(subwords, field) for key, field in _SUBWORD_FIELD_BY_HEADER_KEY.items()
        }
        tensors |= {
            "subword_matrix": subwords.matrix,
            "subword_hashes": subwords.hashes,
            "subword_rows": subwords.rows,
        }
    present_tensors = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    return header, present_tensors | (weights or {})


def read_model_file(source: PathLike | io.BytesIO) -> tuple[EmbeddingData, Tensors]:
    """Return the vectors and the remaining tensors of a model file.

    The header key "about" holds the model's metadata.
    """
    input_paths = () if isinstance(source, io.BytesIO) else (Path(source).absolute(),)
    with container.open_container(source, "model") as (header, tensors):
        words = container.unpack_json(tensors.pop("words"))
        matrix = tensors.pop("vectors")
        counts = tensors.pop("counts", None)
        # A matrix without elements is accepted from a pickle (which has no `input_paths`), so that
        # an empty gensim KeyedVectors can be unpickled. In a file on disk, it is an error.
        is_empty_file = not matrix.size and bool(input_paths)
        if matrix.ndim != 2 or matrix.dtype not in (np.float32, np.float16) or is_empty_file:
            raise ValueError("the vectors are not a matrix of floats")
        if len(matrix) != len(words) or (counts is not None and len(counts) != len(words)):
            raise ValueError("the words, vectors and counts differ in length")
        tokenizer = Tokenizer.from_record(header["tokenizer"]) if header["tokenizer"] else None
        subwords = None
        if "subwords" in header:
            record = header["subwords"]
            subwords = SubwordTable(
                matrix=tensors.pop("subword_matrix"),
                hashes=tensors.pop("subword_hashes", None),
                rows=tensors.pop("subword_rows", None),
                **{field: record[key] for key, field in _SUBWORD_FIELD_BY_HEADER_KEY.items()},
            )
        metadata = header["about"]
        data = EmbeddingData(words, matrix, counts, tokenizer, subwords, metadata, input_paths)
        return data, tensors
