"""Loading of vector files in any supported format, which is detected from the content."""

import codecs
import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

from wordvane.errors import FormatError, OptionError, wrap_file_errors
from wordvane.io import archives, file_types
from wordvane.io.archives import ArchiveMember
from wordvane.io.compression import strip_compression_suffix
from wordvane.io.file_types import format_not_vectors_message
from wordvane.io.streams import (
    READ_CHUNK_BYTES,
    PathLike,
    decode_chunks,
    make_chunk_stream,
    read_chunks,
    resolve_encoding,
)
from wordvane.options.conflicts import reject_unused_options
from wordvane.options.value_types import UNLIMITED, make_integer_type
from wordvane.runtime.progress import track_step
from wordvane.storage import fasttext_format, word2vec_format
from wordvane.storage.embedding_data import EmbeddingData
from wordvane.storage.gensim import model_reader, pickle_parser
from wordvane.storage.gensim.array_files import ArrayFileReader
from wordvane.storage.native import container, model_file
from wordvane.storage.native.container import Tensors

type FileSource = PathLike | IO[Any]
type ModelContent = tuple[EmbeddingData, Tensors]

# The number of leading bytes from which a format is detected. They can hold one word and its vector
# as text, even with the maximum number of dimensions.
_HEAD_SIZE = 1 << 22
# The number of bytes read from each archive member, which is enough to distinguish vectors from
# other text, such as a README.
_PROBE_SIZE = 1 << 18
_FORMAT_SUFFIX_PATTERN = re.compile(r"(?i)\.(bin|txt|vec|model|kv)$")
_MAX_LISTED_MEMBERS = 12
_GENSIM_CLASS_PATTERN = re.compile(rb"gensim\.models\.(word2vec|fasttext|keyedvectors)")
_UNKNOWN_DIM = -1  # The first bytes of a gensim file do not reveal its dimension.


class _MemberInfo(NamedTuple):
    """The result of inspecting the first bytes of a file in an archive."""

    name: str
    dim: int  # The vector dimension, or 0 if the file does not appear to contain vectors.
    # If an archive has the same vectors in several formats, the file with the lowest `format_rank`
    # is loaded. Full models (0) have the most information, and binary vectors (1) load faster than
    # text (2).
    format_rank: int


class _ReadRequest(NamedTuple):
    path: Path | None  # The file or the archive that contains it. None for an unnamed stream.
    limit: int
    encoding: str
    includes_weights: bool  # Whether to also read the weights that further training needs.


def read_embeddings(source: FileSource, limit: int | None, encoding: str) -> EmbeddingData:
    """Read the vectors in a file, or only the first `limit` of them."""
    with track_step(f"reading {source}"):
        return _read_source(source, limit, encoding, includes_weights=False)[0]


def read_model(source: FileSource) -> ModelContent:
    """Read the vectors in a file and, for wordvane and gensim models, the training weights."""
    with track_step(f"reading {source}"):
        return _read_source(source, None, "utf-8", includes_weights=True)


def _read_source(
    source: FileSource, limit: int | None, encoding: str, includes_weights: bool
) -> ModelContent:
    """Read the vectors, and any training weights, from a path or an open file of any format."""
    resolve_encoding(encoding)  # This rejects an unknown encoding before any input is read.
    if limit is not None:
        make_integer_type(1, UNLIMITED).validate_value("limit", limit)
    if isinstance(source, str) and source == "-":
        source = sys.stdin.buffer
    if native_source := _find_native_source(source):
        _reject_unused_encoding(encoding, f"on the wordvane file {native_source}")
        data, weights = model_file.read_model_file(native_source)
        return data.limit_rows(limit), weights

    path: PathLike | None
    if isinstance(source, str | os.PathLike):
        name = str(source)
        path = archives.find_enclosing_file(source)
        member_parts = Path(source).relative_to(path).parts
        request = _ReadRequest(Path(path), limit or UNLIMITED, encoding, includes_weights)
        with wrap_file_errors(f"read {name}"), open(path, "rb") as file:
            data, weights = _read_file(file, str(path), member_parts, request)
    else:
        path = _get_file_path(source)
        name = str(path or "The open file")
        request = _ReadRequest(
            Path(path) if path else None, limit or UNLIMITED, encoding, includes_weights
        )
        data, weights = _read_file(_to_binary_stream(source, name, encoding), name, (), request)
    input_paths = (Path(path).absolute(), *data.input_paths) if path else ()
    unique_data = replace(data, input_paths=input_paths).drop_duplicates(name)
    # After duplicates are dropped, the rows of the weights no longer match the words.
    return unique_data, weights if len(unique_data.words) == len(data.words) else {}


def find_native_path(source: FileSource) -> PathLike | None:
    """Return the path of `source` if it is a wordvane file, and otherwise None."""
    path = source if isinstance(source, str | os.PathLike) else _get_file_path(source)
    return path if path and container.is_container(path) else None


def _find_native_source(source: FileSource) -> PathLike | io.BytesIO | None:
    """Return `source` or its path if it is in wordvane's own format, and otherwise None.

    `source` may be a path, an open file, or the BytesIO from which a pickled model is restored.
    """
    if isinstance(source, io.BytesIO) and not source.closed:
        return source if container.has_signature(source.getvalue()) else None
    return find_native_path(source)


def _get_file_path(file: IO[Any]) -> PathLike | None:
    """Return the path of an open regular file, or None for any other stream."""
    path = getattr(file, "name", None)
    return path if isinstance(path, str | os.PathLike) and os.path.isfile(path) else None


def _reject_unused_encoding(encoding: str, context: str, remedy: str = "") -> None:
    """Raise OptionError if `encoding`, which would be ignored, is not the default UTF-8."""
    if resolve_encoding(encoding).name != "utf-8":
        reject_unused_options({"encoding": encoding}, context, remedy)


def _to_binary_stream(file: IO[Any], file_name: str, encoding: str) -> IO[bytes]:
    """Return a binary file unchanged, and wrap a text file in a stream of its UTF-8 bytes."""
    try:
        is_text = isinstance(file.read(0), str)
    except (AttributeError, ValueError):
        raise OptionError(f"Expected a path or a readable open file, not {file!r:.80}.") from None
    if not is_text:
        return file
    _reject_unused_encoding(
        encoding, "on a file that is open in text mode", "pass it to open() instead"
    )
    return make_chunk_stream(_iterate_encoded_chunks(file, file_name))


def _iterate_encoded_chunks(file: IO[str], file_name: str) -> Iterator[bytes]:
    try:
        while text := file.read(READ_CHUNK_BYTES):
            yield text.encode(errors="surrogateescape")
    except UnicodeError as error:
        raise FormatError(f"{file_name} is not text ({error}). Open it with mode 'rb'.") from None


def _read_file(
    file: IO[bytes], file_name: str, member_parts: tuple[str, ...], request: _ReadRequest
) -> ModelContent:
    """Read a file that may be compressed or an archive. `member_parts` is a path inside it."""
    is_on_disk = file_types.is_regular_file(file)
    start_offset = file.tell() if is_on_disk else 0
    file_size = os.fstat(file.fileno()).st_size if is_on_disk else 0
    read_member = partial(_read_member, file_name=file_name, file_size=file_size, request=request)
    requested_name = "/".join([file_name, *member_parts])
    with archives.open_with_head(file, file_name) as (head, stream):
        if not archives.is_archive(head):
            if member_parts:
                raise FormatError(
                    f"{requested_name} does not exist: {file_name} is not a directory or archive."
                )
            return read_member(ArchiveMember(file_name, stream))
        if not is_on_disk:
            with archives.open_seekable(stream, file_name) as copy:
                return _read_archive(copy, file_name, requested_name, read_member)
    file.seek(start_offset)
    return _read_archive(file, file_name, requested_name, read_member)


def _read_archive(
    file: IO[bytes],
    archive_name: str,
    requested_name: str,
    read_member: Callable[[ArchiveMember], ModelContent],
) -> ModelContent:
    """Load the vector file at or below `requested_name` in an archive.

    A first pass inspects the start of every member, and a second pass reads the selected one.
    """
    start_offset = file.tell()
    members = list(archives.read_members(file, archive_name, _probe_member))
    selected_name = _select_member(members, archive_name, requested_name)

    def read_if_selected(member: ArchiveMember) -> Iterator[ModelContent]:
        if member.name == selected_name:
            yield read_member(member)

    file.seek(start_offset)
    with closing(archives.read_members(file, archive_name, read_if_selected)) as contents:
        return next(contents)


def _probe_member(member: ArchiveMember) -> Iterator[_MemberInfo]:
    """Yield the vector dimension of an archive member, and the loading priority of its format."""
    head = member.stream.read(_PROBE_SIZE).removeprefix(codecs.BOM_UTF8)
    if dim := fasttext_format.detect_dim(head):
        yield _MemberInfo(member.name, dim, format_rank=0)
    elif pickle_parser.SIGNATURE_PATTERN.match(head):
        dim = _UNKNOWN_DIM if _GENSIM_CLASS_PATTERN.search(head[:100]) else 0
        yield _MemberInfo(member.name, dim, format_rank=0)
    else:
        dim = word2vec_format.detect_dim(head)
        yield _MemberInfo(member.name, dim, format_rank=1 if b"\0" in head else 2)


def _select_member(members: list[_MemberInfo], archive_name: str, requested_name: str) -> str:
    """Return the name of the one vector file in the archive at or below `requested_name`.

    Raise FormatError if there is none, or if several files contain different vectors.
    """
    matches = [member for member in members if f"{member.name}/".startswith(f"{requested_name}/")]
    if len(matches) == 1:
        return matches[0].name
    # Files with the same stem and dimension, such as model.bin and model.txt, are assumed to
    # contain the same vectors, so only the one in the preferred format is kept.
    names_by_stem_and_dim: dict[tuple[str, int], str] = {}
    for member in sorted(matches, key=lambda member: member.format_rank):
        stem = _FORMAT_SUFFIX_PATTERN.sub("", strip_compression_suffix(member.name))
        if member.dim and (stem, _UNKNOWN_DIM) not in names_by_stem_and_dim:
            names_by_stem_and_dim.setdefault((stem, member.dim), member.name)
    names = list(names_by_stem_and_dim.values())
    if len(names) == 1:
        return names[0]
    if names:
        raise FormatError(
            f"{requested_name} contains {len(names)} sets of vectors: "
            f"{_format_member_names(names, archive_name)}. Append one of these names to the "
            f"archive's path, as in {names[0]}."
        )
    all_names = _format_member_names([member.name for member in members], archive_name)
    raise FormatError(
        f"Found no word vectors at {requested_name}. The archive contains "
        f"{all_names or 'no files'}. If one of them has vectors, pass it as {archive_name}/NAME."
    )


def _format_member_names(names: list[str], archive_name: str) -> str:
    short_names = [name.removeprefix(f"{archive_name}/") for name in names[:_MAX_LISTED_MEMBERS]]
    return ", ".join(short_names) + (", ..." if len(names) > _MAX_LISTED_MEMBERS else "")


def _read_member(
    member: ArchiveMember, file_name: str, file_size: int, request: _ReadRequest
) -> ModelContent:
    """Detect the format of a decompressed file or archive member, and call its reader."""
    name = member.name
    head = member.stream.read(_HEAD_SIZE)
    if member.document_type:
        raise FormatError(format_not_vectors_message(name, member.document_type))
    if container.has_signature(head):
        raise FormatError(
            f"{name} is a wordvane model, which cannot be read from a stream, a compressed file or "
            "an archive. Unpack it to a regular file first."
        )
    chunks = read_chunks(member.stream)
    if fasttext_format.is_fasttext_model(head):
        data = fasttext_format.read_vectors(
            chain([head], chunks), name, file_size, request.limit, request.encoding
        )
        return replace(data, metadata={"source": "fastText model"}), {}
    if pickle_parser.SIGNATURE_PATTERN.match(head):
        _reject_unused_encoding(request.encoding, f"on the gensim file {name}")
        array_reader = ArrayFileReader(name, request.path, is_in_archive=name != file_name)
        data, weights = model_reader.read_gensim_model(
            b"".join([head, *chunks]), name, array_reader, request.includes_weights
        )
        data = replace(data.limit_rows(request.limit), input_paths=array_reader.loaded_paths)
        return data, weights
    if pickle_parser.is_zlib_pickle(head):
        raise model_reader.make_joblib_error(name)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # decode_chunks follows the byte order mark instead of the encoding that is passed.
        texts = decode_chunks(chain([head], chunks), name, "utf-8", FormatError)
        chunks = (text.encode() for text in texts)
    else:
        chunks = chain([head.removeprefix(codecs.BOM_UTF8)], chunks)
    data = word2vec_format.read_vectors(chunks, name, file_size, request.limit, request.encoding)
    return replace(data, metadata={"source": "word2vec or GloVe vectors"}), {}
