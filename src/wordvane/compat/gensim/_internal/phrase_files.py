"""Saving and loading of Phrases and FrozenPhrases, including gensim's pickles.

PyArrow is imported inside the functions, so that importing the gensim interface does not load it.
"""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wordvane.compat.gensim._internal.paths import (
    PathOrFile,
    provide_output_path,
    resolve_input_path,
)
from wordvane.errors import FormatError
from wordvane.io import archives
from wordvane.io.atomic_writes import validate_output_path
from wordvane.runtime.array_types import AnyArray
from wordvane.storage.gensim import pickle_parser
from wordvane.storage.gensim.model_reader import open_pickle
from wordvane.storage.loading import find_native_path
from wordvane.storage.native import container

if TYPE_CHECKING:
    import pyarrow as pa

NUMERIC_SETTING_DEFAULTS = {
    "threshold": 10.0,
    "min_count": 5,
    "max_vocab_size": 40_000_000,
    "min_reduce": 1,
    "corpus_word_count": 0,
}
_SETTING_NAMES = *NUMERIC_SETTING_DEFAULTS, "delimiter", "connector_words", "scoring"
_FILE_KIND = "phrases"


class PhraseData(NamedTuple):
    """A saved phrase model. `values` has phrase scores if `is_frozen`, and otherwise counts."""

    is_frozen: bool
    settings: dict[str, Any]
    keys: "pa.Array"
    values: AnyArray


def split_keys_and_values(entries: Mapping[str, float], dtype: type) -> "tuple[pa.Array, AnyArray]":
    """Return the keys of `entries` as an Arrow array, and the values as a NumPy array."""
    from wordvane.tokenization.arrow_arrays import to_string_array

    return to_string_array(list(entries)), np.fromiter(entries.values(), dtype, len(entries))


def iterate_entries(keys: "pa.Array", values: AnyArray) -> Iterator[tuple[str, Any]]:
    """Return the (key, value) pairs as Python objects. This reverses `split_keys_and_values`."""
    return zip(keys.to_pylist(), values.tolist(), strict=True)


def write_phrases(target: PathOrFile, data: PhraseData) -> None:
    from wordvane.tokenization.arrow_arrays import to_buffers

    key_bytes, offsets = to_buffers(data.keys)
    tensors: container.Tensors = {"spellings": key_bytes, "offsets": offsets, "values": data.values}
    header = {"is_frozen": data.is_frozen, "settings": data.settings}
    with provide_output_path(target) as path:
        validate_output_path(path)
        container.write_container(path, _FILE_KIND, header, tensors)


def read_phrases(fname: PathOrFile) -> PhraseData:
    """Read a file that `write_phrases` or gensim saved."""
    from wordvane.tokenization.arrow_arrays import from_buffers

    source: Any = resolve_input_path(fname)
    if path := find_native_path(source):
        with container.open_container(path, _FILE_KIND) as (header, tensors):
            keys = from_buffers(tensors["spellings"], tensors["offsets"])
            keys.validate(full=True)
            settings = {name: header["settings"][name] for name in _SETTING_NAMES}
            values = tensors["values"].reshape(len(keys))
            return PhraseData(header["is_frozen"], settings, keys, values)
    with open(source, "rb") if isinstance(source, str) else nullcontext(source) as file:
        name = str(getattr(file, "name", "The file"))
        with archives.open_with_head(file, name) as (head, stream):
            if not pickle_parser.SIGNATURE_PATTERN.match(head):
                raise FormatError(f"{name} is not a saved Phrases or FrozenPhrases object.")
            return _parse_gensim_pickle(stream.read(), name)


def _parse_gensim_pickle(pickle_bytes: bytes, file_name: str) -> PhraseData:
    """Extract the settings and entries from a pickle of gensim 3 or 4, without executing it."""
    with open_pickle(pickle_bytes, file_name) as (root, decoder):
        attributes = decoder.decode_attributes(root)
        if "delimiter" not in attributes:
            raise FormatError(
                f"{file_name} is a pickle, but not of gensim's Phrases or FrozenPhrases."
            )

        def decode_text(value: object) -> str:
            text = str(decoder.decode_scalar(value))
            decoder.consume_quota(len(text))
            return text

        settings: dict[str, Any] = {
            name: type(default)(decoder.decode_scalar(attributes.get(name, default)))
            for name, default in NUMERIC_SETTING_DEFAULTS.items()
        }
        delimiter = decode_text(attributes["delimiter"])
        scoring = attributes.get("scoring", "default")
        connectors = attributes.get("connector_words", attributes.get("common_terms", ()))
        settings |= {
            "delimiter": delimiter,
            "connector_words": [*map(decode_text, decoder.decode_sequence(connectors))],
            "scoring": decode_text(scoring) if pickle_parser.is_scalar(scoring) else scoring.name,
        }
        is_frozen = "phrasegrams" in attributes
        pickled_entries = attributes["phrasegrams" if is_frozen else "vocab"]
        entries = {}
        for key, value in decoder.iterate_dict_items(pickled_entries):
            # gensim 3 stores a phrase as a tuple of words, and its value as (count, score).
            words = key if isinstance(key, tuple) else (key,)
            decoder.consume_quota(len(words) * (len(delimiter) + 1))
            number = decoder.decode_scalar(value[-1] if isinstance(value, tuple) else value)
            entries[delimiter.join(map(decode_text, words))] = number
        keys, values = split_keys_and_values(entries, np.float64 if is_frozen else np.int64)
        return PhraseData(is_frozen, settings, keys, values)
