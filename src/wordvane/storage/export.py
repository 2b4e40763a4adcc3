"""Export of vectors to wordvane's own format and to the formats of other tools."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from wordvane.errors import FormatError, OptionError, wrap_file_errors
from wordvane.io.atomic_writes import is_stream, open_output, validate_output_path
from wordvane.io.compression import create_output_files
from wordvane.io.streams import PathLike
from wordvane.options.declarations import EXPORT_FORMATS
from wordvane.options.value_types import UNLIMITED, make_choice_type, make_integer_type
from wordvane.runtime.array_types import AnyArray
from wordvane.runtime.option_syntax import format_option
from wordvane.runtime.progress import track_step
from wordvane.storage import word2vec_format
from wordvane.storage.embedding_data import EmbeddingData, validate_finite_vectors
from wordvane.storage.native import model_file
from wordvane.tokenization.tokenizer import Tokenizer

_FLOAT16_FORMATS = ("native", "npy", "parquet")
_NON_NATIVE_SUFFIXES = {".txt", ".vec", ".csv", ".tsv", ".npy", ".parquet"}
_PROJECTOR_FILE_NAMES = ("vectors.tsv", "metadata.tsv", "projector_config.pbtxt")
_PROJECTOR_CONFIG = b"""\
embeddings {
  tensor_name: "words"
  tensor_path: "vectors.tsv"
  metadata_path: "metadata.tsv"
}
"""

# This matches the characters that a word cannot contain in formats with whitespace-separated
# fields, such as word2vec's. It also matches an empty word.
_INVALID_FIELD_PATTERN = re.compile("[ \t\n\r\v\f\0\ud800-\udfff]|^\ufeff|^$")
# This matches a blank word, and the characters that a word cannot contain in formats with one word
# per line. They include every line boundary of str.splitlines, with which users read such files.
_INVALID_LINE_PATTERN = re.compile("[\t\n\r\v\f\0\x1c-\x1e\x85\u2028\u2029\ud800-\udfff]|^\\s*$")
_INVALID_KEY_PATTERN_BY_FORMAT = {
    "word2vec-text": _INVALID_FIELD_PATTERN,
    "word2vec-binary": _INVALID_FIELD_PATTERN,
    "glove": _INVALID_FIELD_PATTERN,
    "npy": _INVALID_LINE_PATTERN,
    "projector": _INVALID_LINE_PATTERN,
    "parquet": re.compile("[\ud800-\udfff]"),  # UTF-8 cannot encode lone surrogates.
}


def get_default_format(path: PathLike) -> str:
    """Return "native" (wordvane's own format), unless the extension of `path` implies another.

    In that case, raise OptionError to ask for an explicit format.
    """
    suffixes = set() if is_stream(path) else set(Path(str(path).lower()).suffixes[-2:])
    if non_native_suffixes := suffixes & _NON_NATIVE_SUFFIXES:
        raise OptionError(
            f"A file name with {min(non_native_suffixes)} needs a format to be specified, because "
            "that extension does not suggest the default, wordvane's native format. Set "
            f"{format_option('format')} to one of {', '.join(EXPORT_FORMATS)}."
        )
    return "native"


def export_embeddings(
    data: EmbeddingData,
    path: PathLike,
    format: str,
    float16: bool,
    top: int | None,
    replace_spaces: str | None,
) -> None:
    """Validate the arguments of `Vectors.save`, and write `data` to `path`."""
    make_choice_type(*EXPORT_FORMATS).validate_value("format", format)
    if top is not None:
        make_integer_type(1, UNLIMITED).validate_value("top", top)
        data = data.limit_rows(top)
    _validate_output_paths(data, path, format, float16)
    validate_finite_vectors(data.words, data.matrix, f"Cannot write {path}")
    if float16:
        if format not in _FLOAT16_FORMATS:
            raise OptionError(
                f"{format_option('format', format)} does not support "
                f"{format_option('float16', True)}. Use one of {', '.join(_FLOAT16_FORMATS)}."
            )
        data = _convert_to_float16(data, path)
    # No progress is shown for a stream, because its output may go to the same terminal.
    with track_step("" if is_stream(path) else f"writing {path}"):
        _write_embeddings(data, path, format, replace_spaces)


def _write_embeddings(
    data: EmbeddingData, path: PathLike, format: str, replace_spaces: str | None
) -> None:
    """Write `data` to `path` with the writer for `format`. "native" is wordvane's own format."""
    if format == "native":
        model_file.write_model_file(path, data.prune_for_export())
    elif format == "dictionary":
        write_dictionary(data.prune_for_export().tokenizer, path)
    elif format == "parquet":
        _write_parquet(data, path, replace_spaces)
    else:
        keys = _format_keys(data.words, format, replace_spaces)
        if format == "npy":
            _write_npy(keys, data.matrix, Path(path))
        elif format == "projector":
            _write_projector(keys, data.matrix, Path(path))
        else:
            _write_word2vec(keys, data.matrix, path, format)


def _validate_output_paths(data: EmbeddingData, path: PathLike, format: str, float16: bool) -> None:
    """Raise an error if an output file of `format` is unwritable or would overwrite an input."""
    if format in ("npy", "projector") and is_stream(path):
        raise OptionError(
            f"{format_option('format', format)} writes several files, so it cannot be written to "
            f"the stream {path}. Use another format, or a regular path."
        )
    if format == "native" and not float16:
        model_file.validate_model_output_path(path, data)
    elif format != "projector":
        validate_output_path(path, data.input_paths)
    if format == "npy" or (format == "projector" and Path(path).exists()):
        for output_path in _list_output_paths(Path(path), format):
            validate_output_path(output_path, data.input_paths)


def _list_output_paths(path: Path, format: str) -> list[Path]:
    """Return the files of a multi-file `format`, which is "projector" or "npy"."""
    if format == "projector":
        return [path / name for name in _PROJECTOR_FILE_NAMES]
    return [path, path.with_suffix(".words.txt")]


def _convert_to_float16(data: EmbeddingData, path: PathLike) -> EmbeddingData:
    """Cast the vectors to float16, or raise FormatError if a word's vector overflows."""
    subwords = data.subwords
    with np.errstate(over="ignore"):
        matrix = data.matrix.astype(np.float16)
        if subwords:
            subwords = replace(subwords, matrix=subwords.matrix.astype(np.float16))
    error_prefix = f"Cannot write {path} as float16, whose largest value is 65,504"
    validate_finite_vectors(data.words, matrix, error_prefix)
    return replace(data, matrix=matrix, subwords=subwords)


def _format_keys(words: Iterable[object], format: str, replacement: str | None) -> list[str]:
    """Convert `words` to strings that are distinct and valid in `format`, or raise FormatError."""
    invalid_pattern = _INVALID_KEY_PATTERN_BY_FORMAT[format]
    keys = list(map(str, words))
    if replacement is not None:
        keys = [invalid_pattern.sub(lambda _: replacement, key) for key in keys]
    invalid_key = next(filter(invalid_pattern.search, keys), None)
    if invalid_key is not None:
        raise FormatError(
            f"The {format} format cannot store the word {invalid_key!a:.60}. Pass a replacement "
            f"for its invalid characters, such as {format_option('replace_spaces', '_')}, or use "
            "the native format."
        )
    if len(set(keys)) < len(keys):
        duplicate_key = Counter(keys).most_common(1)[0][0]
        raise FormatError(
            f"Two words would both be written as {duplicate_key!r:.60}. Set "
            f"{format_option('replace_spaces')} to another replacement, or use the native format."
        )
    return keys


def _write_word2vec(keys: list[str], matrix: AnyArray, path: PathLike, format: str) -> None:
    """Write the word2vec-text, word2vec-binary or glove format."""
    if format == "glove" and matrix.shape[1] == 1 and keys[0].isdecimal():
        raise FormatError(
            "The first GloVe line would consist of two numbers and be mistaken for a word2vec "
            f"header. Use {format_option('format', 'word2vec-text')}."
        )
    with create_output_files(path) as (file,):
        if format == "word2vec-binary":
            word2vec_format.write_binary_vectors(file, keys, matrix)
            return
        if format == "word2vec-text":
            word2vec_format.write_header(file, matrix)
        word2vec_format.write_text_records(file, keys, matrix, " ")


def write_dictionary(tokenizer: Tokenizer | None, path: PathLike) -> None:
    """Write the words that `tokenizer` never splits, as lines of "word frequency".

    These are the terms learned from a Chinese corpus, and the entries of the user's dictionary.
    """
    frequencies = dict(tokenizer.terms + tokenizer.dictionary) if tokenizer else {}
    if not frequencies:
        raise FormatError(
            "There are no words to write: the model has no learned Chinese words and no user "
            f"dictionary. Train on unsegmented Chinese text, or with {format_option('dictionary')}."
        )
    # Write a frequency on every line. Otherwise the 10 in an entry such as "Windows 10" would be
    # read back as its frequency.
    lines = [f"{word} {1 if count is None else count}" for word, count in frequencies.items()]
    with create_output_files(path) as (file,):
        file.write(_encode_lines(lines))


def _encode_lines(lines: list[str]) -> bytes:
    return "\n".join([*lines, ""]).encode()


def _write_npy(keys: list[str], matrix: AnyArray, path: Path) -> None:
    """Write the matrix as a .npy file, and the keys as a text file next to it."""
    matrix = np.ascontiguousarray(matrix)
    with create_output_files(*_list_output_paths(path, "npy")) as (matrix_file, words_file):
        # np.save would write directly to the file descriptor and bypass any compression.
        header = np.lib.format.header_data_from_array_1_0(matrix)
        np.lib.format.write_array_header_1_0(matrix_file, header)
        matrix_file.write(matrix.data)
        words_file.write(_encode_lines(keys))


def _write_projector(keys: list[str], matrix: AnyArray, directory: Path) -> None:
    """Write the files that TensorBoard's Embedding Projector reads."""
    with wrap_file_errors(f"create the directory {directory}"):
        directory.mkdir(exist_ok=True)
    paths = _list_output_paths(directory, "projector")
    with create_output_files(*paths) as (matrix_file, words_file, config_file):
        word2vec_format.write_text_records(matrix_file, None, matrix, "\t")
        words_file.write(_encode_lines(keys))
        config_file.write(_PROJECTOR_CONFIG)


def _write_parquet(data: EmbeddingData, path: PathLike, replace_spaces: str | None) -> None:
    """Write a table with the columns word, vector and, if the counts are known, count."""
    import pyarrow as pa
    from pyarrow import parquet

    keys = data.words
    if not all(isinstance(key, int) for key in keys):
        keys = _format_keys(keys, "parquet", replace_spaces)
    vectors = pa.FixedSizeListArray.from_arrays(data.matrix.ravel(), data.matrix.shape[1])
    columns = {"word": keys, "vector": vectors}
    if data.counts is not None:
        columns["count"] = data.counts
    with open_output(path) as file:
        parquet.write_table(pa.table(columns), file, row_group_size=1 << 15, use_dictionary=False)
