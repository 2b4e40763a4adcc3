"""Streaming of input files: decompression, decoding, and splitting into lines."""

import codecs
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Buffer, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import IO

import webencodings

from wordvane.errors import OptionError, WordvaneError, make_corrupt_file_error, wrap_file_errors
from wordvane.io.bzip2 import is_bzip2_file, open_parallel_bzip2
from wordvane.io.file_types import detect_file_type, format_not_text_message, is_regular_file
from wordvane.runtime.option_syntax import format_option

type PathLike = str | os.PathLike[str]

READ_CHUNK_BYTES = 1 << 20
HEAD_BYTES = 1 << 16  # A file's format is detected from this many leading bytes.
STDIO_PATH = Path("-")  # This path stands for standard input or standard output.
UTF16_BYTE_ORDER_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
EURO_ERROR_HANDLER = "wordvane-euro"

_HIDDEN_PREFIXES = (".", "~$", "_committed_", "_started_")
_OS_METADATA_FILENAMES = ("thumbs.db", "desktop.ini", "__macosx")
_SPARK_METADATA_FILENAMES = ("_SUCCESS", "_metadata", "_common_metadata", "_delta_log")
# Windows encodes the euro sign with these bytes, which Python's codecs do not define.
_EURO_BYTES_BY_ENCODING = {"big5hkscs": b"\xa3\xe1", "gb18030": b"\x80"}


def _decode_euro_sign(error: UnicodeError) -> tuple[str, int]:
    """Handle a codec error by decoding the Windows euro sign. Re-raise any other error."""
    if isinstance(error, UnicodeDecodeError):
        euro_bytes = _EURO_BYTES_BY_ENCODING.get(error.encoding)
        if euro_bytes and error.object.startswith(euro_bytes, error.start):
            return "€", error.start + len(euro_bytes)
    raise error


codecs.register_error(EURO_ERROR_HANDLER, _decode_euro_sign)


@contextmanager
def open_decompressed_stream(file: IO[bytes], name: str) -> Iterator[IO[bytes]]:
    """Open the content of a plain, gzip, bzip2, xz or zstd file. `file` itself stays open."""
    import xopen

    try:
        with wrap_file_errors(f"read {name}"):
            if is_bzip2_file(file):
                with open_parallel_bzip2(file, name) as bzip2_stream:
                    yield bzip2_stream
                return
            stream = xopen.xopen(file, "rb", threads=0)
            if stream is file:
                yield file
                return
            with stream:
                yield make_chunk_stream(_read_decompressed_chunks(stream, name))
    except (EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        # Reading raises these exceptions if `file` is a corrupt member of a zip archive.
        raise make_corrupt_file_error(name, error) from error


def _read_decompressed_chunks(decompressor: IO[bytes], name: str) -> Iterator[bytes]:
    try:
        yield from read_chunks(decompressor)
    except (WordvaneError, OSError, MemoryError):
        raise
    except Exception as error:  # Each library that xopen may select has its own exception types.
        raise make_corrupt_file_error(name, error) from error


def is_hidden_file(filename: str) -> bool:
    """Return whether `filename` is a dot file, or metadata of a file manager, Office or Spark."""
    return (
        filename.startswith(_HIDDEN_PREFIXES)
        or filename.lower() in _OS_METADATA_FILENAMES
        or filename in _SPARK_METADATA_FILENAMES
    )


@cache
def resolve_encoding(label: str) -> webencodings.Encoding:
    """Return the encoding for a WHATWG label or, if there is none, for a Python codec name."""
    if encoding := webencodings.lookup(label.replace("_", "-")) or webencodings.lookup(label):
        # Browsers decode GBK as its superset GB18030, and files that declare GBK rely on that.
        return webencodings.lookup("gb18030") if encoding.name == "gbk" else encoding
    try:
        "a".encode(label)  # Unlike codecs.lookup, this rejects non-text codecs such as base64.
    except (LookupError, ValueError):
        raise OptionError(
            f"There is no encoding {label!r}. Use a WHATWG label or a Python codec name, "
            "such as utf-8, utf-16le, big5, cp950, gbk, gb18030 or windows-1252."
        ) from None
    return webencodings.Encoding(label, codecs.lookup(label))


def read_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, READ_CHUNK_BYTES), b"")


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._pending_bytes = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        target = memoryview(buffer)
        source = self._pending_bytes or memoryview(next(self._chunks, b""))
        byte_count = min(len(target), len(source))
        target[:byte_count] = source[:byte_count]
        self._pending_bytes = source[byte_count:]
        return byte_count


def make_chunk_stream(chunks: Iterable[bytes]) -> IO[bytes]:
    """Return a file object that reads the concatenation of `chunks`."""
    return io.BufferedReader(_ChunkReader(chunks))


def peek_head(stream: IO[bytes]) -> tuple[bytes, IO[bytes]]:
    """Return the first HEAD_BYTES bytes, and a stream that yields all bytes including those.

    If the content is shorter than HEAD_BYTES, the returned stream is in memory.
    """
    head = b""
    while len(head) < HEAD_BYTES:  # An unbuffered pipe may return fewer bytes than requested.
        chunk = stream.read(HEAD_BYTES - len(head))
        if not chunk:
            return head, io.BytesIO(head)
        head += chunk
    if not is_regular_file(stream):
        return head, make_chunk_stream(chain([head], read_chunks(stream)))
    stream.seek(-len(head), io.SEEK_CUR)
    return head, stream


def decode_chunks(
    chunks: Iterable[bytes], name: str, encoding: str | None, error_type: type[WordvaneError]
) -> Iterator[str]:
    """Yield the text of the file `name` in chunks, with all line endings converted to line feeds.

    An `encoding` of None means UTF-8, for files to which the encoding option does not apply.
    Content that is not text in the encoding raises `error_type`.
    """
    chunks = iter(chunks)
    head = next(chunks, b"")
    if file_type := detect_file_type(head):
        raise error_type(format_not_text_message(name, file_type))
    codec = resolve_encoding(encoding or "utf-8")
    newline_decoder = io.IncrementalNewlineDecoder(None, translate=True)
    line_number = 1

    def reject_nul_character(text: str) -> None:
        if "\0" in text:
            nul_line_number = line_number + text.count("\n", 0, text.index("\0"))
            raise error_type(
                f"{name}, line {nul_line_number}, contains a NUL character, so it is not plain "
                "text. Exclude the file or, if it is UTF-16 without a byte-order mark, "
                + _format_encoding_remedy(encoding, "utf-16le")
            ) from None

    try:
        texts, _ = webencodings.iter_decode(chain([head], chunks), codec, EURO_ERROR_HANDLER)
        for text in map(newline_decoder.decode, texts):
            reject_nul_character(text)
            line_number += text.count("\n")
            yield text
    except UnicodeDecodeError as error:
        reject_nul_character(error.object.decode(error.encoding, "replace"))
        valid_text = error.object[: error.start].decode(error.encoding, "replace")
        line_number += newline_decoder.decode(valid_text, final=True).count("\n")
        encoding_name = codec.name if error.encoding == "charmap" else error.encoding
        raise error_type(
            f"{name}, line {line_number}, is not {encoding_name} text (byte "
            f"0x{error.object[error.start]:02x}). If the file is text, correct that line or "
            + _format_encoding_remedy(encoding, "its name, such as big5, gbk or windows-1252")
        ) from None
    yield newline_decoder.decode("", final=True)


def _format_encoding_remedy(encoding: str | None, suggestion: str) -> str:
    """Return the advice that ends a decoding error message: convert the file or set `encoding`.

    `encoding` is None if the option does not apply to the file. `suggestion` is the value to set.
    """
    if not encoding:
        return "save it as UTF-8."
    return (
        "save it as UTF-8. If all files have the same encoding, "
        f"set {format_option('encoding')} to {suggestion}."
    )


def regroup_chunks[T: (str, bytes)](
    chunks: Iterable[T], separators: Sequence[T], validate_tail: Callable[[T], None] | None = None
) -> Iterator[T]:
    """Yield the same data in non-empty chunks that end with one of `separators`, such as "\\n".

    Each separator is one character. The last chunk ends without one if the data does.
    `validate_tail` receives the data that is still buffered after each input chunk, so that it can
    raise an error before a line without an end fills the memory.
    """
    tail_parts: list[T] = []
    for chunk in chunks:
        join = chunk[:0].join
        end = max(chunk.rfind(separator) for separator in separators) + 1
        if end:
            tail_parts.append(chunk[:end])
            yield join(tail_parts)
            tail_parts = []
        tail_parts.append(chunk[end:])
        if validate_tail:
            validate_tail(join(tail_parts))
    if any(tail_parts):
        yield join(tail_parts)


def iterate_lines(chunks: Iterable[str]) -> Iterator[str]:
    """Yield each line of the text in `chunks`, without its line feed."""
    for chunk in regroup_chunks(chunks, "\n"):
        yield from chunk.removesuffix("\n").split("\n")


def read_lines(path: PathLike, error_type: type[WordvaneError]) -> list[str]:
    """Return the lines of a small file in UTF-8, or in UTF-16 with a byte-order mark."""
    name = str(path)
    with wrap_file_errors(f"read {name}"), open(path, "rb") as file:
        with open_decompressed_stream(file, name) as stream:
            return list(iterate_lines(decode_chunks(read_chunks(stream), name, None, error_type)))
