"""The state of KeyedVectors that a wordvane file stores in addition to the words and vectors."""

from typing import Any

import numpy as np

from wordvane.compat.gensim._internal.keyed_vectors_base import KeyedVectorsBase
from wordvane.compat.gensim._internal.paths import PathOrFile
from wordvane.compat.gensim._internal.subword_mixin import SubwordMixin
from wordvane.errors import FormatError
from wordvane.storage.gensim.model_reader import (
    FLOAT64_VECTORS_TENSOR,
    LOCK_FACTORS_TENSOR,
    VECATTRS_TENSOR,
)
from wordvane.storage.loading import find_native_path
from wordvane.storage.native import container

# A regular model file needs at least one word, so a model with an empty vocabulary is saved as a
# header-only file. This string identifies that file type in the file's metadata.
_HEADER_ONLY_FILE_KIND = "blank"


def write_header_only_file(path: str, wv: KeyedVectorsBase, **extra_fields: object) -> None:
    """Save `wv`, whose vocabulary is empty, as a file with a JSON header and no vectors.

    The header has the dimension, the dtype, any n-gram settings, and `extra_fields`.
    """
    header: dict[str, object] = {"vector_size": wv.vector_size, "dtype": wv.vectors.dtype.name}
    if isinstance(wv, SubwordMixin):
        header["ngrams"] = [wv.min_n, wv.max_n, wv.bucket]
    container.write_container(path, _HEADER_ONLY_FILE_KIND, header | extra_fields, {})


def read_header_only_file(source: PathOrFile) -> dict[str, Any] | None:
    """Return the JSON header of a file from `write_header_only_file`, or None for other files."""
    path = find_native_path(source)
    if path is None or container.read_tensor_names(path) != {"__metadata__", "header"}:
        return None
    with container.open_container(path, _HEADER_ONLY_FILE_KIND) as (header, _):
        return header


def build_extra_tensors(wv: KeyedVectorsBase) -> container.Tensors:
    """Return the gensim-specific arrays of `wv` that a saved model needs, by tensor name.

    Each is included only if it is in use: the vectors in float64, `vectors_lockf` (per-word factors
    on training updates), and the attributes from `set_vecattr`.
    """
    wv._validate_key_index()
    tensors: container.Tensors = {}
    if wv.vectors.dtype == np.float64:
        tensors[FLOAT64_VECTORS_TENSOR] = wv.vectors
    if (np.asarray(wv.vectors_lockf) != 1).any():
        tensors[LOCK_FACTORS_TENSOR] = np.asarray(wv.vectors_lockf, np.float32)
    if names := sorted(wv.expandos.keys() - {"count"}):
        attributes = {name: wv._get_attribute_column(name).tolist() for name in names}
        try:
            tensors[VECATTRS_TENSOR] = container.pack_json(attributes)
        except TypeError as error:
            raise FormatError(
                f"Cannot save the attributes from set_vecattr: {error}. Use only numbers, strings, "
                "lists and dicts as values."
            ) from None
    return tensors


def restore_extra_tensors(wv: KeyedVectorsBase, tensors: container.Tensors) -> None:
    """Restore `wv.vectors_lockf` and the `set_vecattr` attributes from a file's `tensors`."""
    if LOCK_FACTORS_TENSOR in tensors:
        wv.vectors_lockf = np.array(tensors[LOCK_FACTORS_TENSOR])
    if VECATTRS_TENSOR in tensors:
        for name, values in container.unpack_json(tensors[VECATTRS_TENSOR]).items():
            is_numeric = all(isinstance(value, int | float) for value in values)
            wv.expandos[name] = np.array(values) if is_numeric else np.fromiter(values, object)
