"""gensim's conventions for files in word2vec format, on top of the native reader and writer."""

import os
import re
import warnings
from dataclasses import replace

import numpy as np

from wordvane.compat.gensim._internal.paths import (
    PathOrFile,
    provide_output_path,
    resolve_input_path,
)
from wordvane.errors import FormatError, WordvaneWarning
from wordvane.io.atomic_writes import open_output, validate_output_path
from wordvane.io.compression import create_output_files
from wordvane.io.streams import PathLike
from wordvane.runtime.array_types import AnyArray, Int64Array
from wordvane.runtime.option_syntax import format_option, format_value
from wordvane.storage import word2vec_format
from wordvane.storage.embedding_data import EmbeddingData, Key, validate_finite_vectors
from wordvane.storage.loading import read_embeddings
from wordvane.vectors.queries import Vectors

# The native reader represents undecodable bytes in a key as escapes such as \xe9.
_BYTE_ESCAPE_PATTERN = re.compile(r"(?:\\x[89a-f][0-9a-f])+")


def read_vectors(
    source: PathOrFile, limit: int | None, encoding: str, unicode_errors: str
) -> EmbeddingData:
    """Read a vector file, and apply the error handler `unicode_errors` to undecodable keys."""
    data = read_embeddings(resolve_input_path(source), int(limit) if limit else None, encoding)
    if unicode_errors == "strict":
        return data

    def decode_escapes(match: re.Match[str]) -> str:
        return bytes.fromhex(match[0].replace("\\x", "")).decode(encoding, unicode_errors)

    words = [
        _BYTE_ESCAPE_PATTERN.sub(decode_escapes, word) if "\\x" in str(word) else word
        for word in data.words
    ]
    return replace(data, words=words).drop_duplicates(str(source))


def remove_blank_keys(words: list[Key], rows: Int64Array, target: PathOrFile) -> Int64Array:
    """Return `rows` without those whose key is only whitespace, as segmenters often produce."""
    is_blank = np.array([not str(word).strip() for word in words], bool)
    if is_blank.any():
        warnings.warn(
            f"Keys that consist only of whitespace ({is_blank.sum():,} in total) are omitted from "
            f"{target}, because the word2vec format cannot store them. Use save() to keep them.",
            WordvaneWarning,
            stacklevel=3,
        )
    return rows[~is_blank[rows]]


def write_vectors(data: EmbeddingData, target: PathOrFile, binary: bool, has_header: bool) -> None:
    with provide_output_path(target) as path:
        if binary:
            Vectors(data).save(path, "word2vec-binary")
        elif any(" " in word for word in data.words):
            _write_text_with_spaces_in_keys(data, path, has_header)
        else:
            Vectors(data).save(path, "word2vec-text" if has_header else "glove")


def _write_text_with_spaces_in_keys(data: EmbeddingData, path: str, has_header: bool) -> None:
    """Write keys such as 'New York' unchanged, as gensim does. The native writer rejects them."""
    invalid_key = next((word for word in data.words if re.search(r"^\s|\s$|\n", word)), None)
    if invalid_key:
        raise FormatError(
            f"The word2vec text format cannot store the key {format_value(invalid_key)}, which "
            "has a line break, or leading or trailing whitespace. Use save() instead."
        )
    validate_output_path(path, data.input_paths)
    validate_finite_vectors(data.words, data.matrix, f"Cannot write {path}")
    with create_output_files(path) as (file,):
        if has_header:
            word2vec_format.write_header(file, data.matrix)
        word2vec_format.write_text_records(file, data.words, data.matrix, " ")


def read_counts(fvocab: PathLike, words: list[Key], unicode_errors: str) -> Int64Array:
    """Return the count of each of `words` from a file of 'word count' lines, or 0 if absent."""
    counts: dict[Key, int] = {}
    with open(resolve_input_path(fvocab), encoding="utf-8", errors=unicode_errors) as file:
        for line in filter(None, map(str.strip, file)):
            word, _, count = line.rpartition(" ")
            if not count.isdecimal():
                raise FormatError(
                    f"Each line of {format_option('fvocab', fvocab)} must be a word and its count, "
                    f"not {format_value(line)}."
                )
            counts[word] = int(count)
    return np.array([counts.get(word, 0) for word in words], np.int64)


def write_counts(fvocab: PathLike, words: list[Key], counts: AnyArray) -> None:
    with open_output(os.path.expanduser(fvocab)) as file:
        entries = zip(words, counts.tolist(), strict=True)
        file.writelines(f"{word} {count}\n".encode() for word, count in entries)
