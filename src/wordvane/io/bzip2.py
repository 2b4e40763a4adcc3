"""Parallel decompression of bzip2 files with indexed_bzip2, which is much faster than `bz2`."""

import bz2
import io
import os
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

from wordvane.errors import make_corrupt_file_error
from wordvane.io.file_types import is_regular_file
from wordvane.runtime.resources import count_available_cpus

if TYPE_CHECKING:
    from indexed_bzip2 import IndexedBzip2File

_TAIL_CHECK_BYTES = 4096  # This is enough to distinguish an empty bzip2 stream from a corrupt one.


def is_bzip2_file(file: IO[bytes]) -> bool:
    """Return whether `file` is an unread bzip2 file on disk, as `open_parallel_bzip2` requires."""
    return (
        isinstance(file, io.BufferedReader)
        and is_regular_file(file)
        and file.tell() == 0
        and file.peek(3).startswith(b"BZh")
    )


@contextmanager
def open_parallel_bzip2(file: IO[bytes], name: str, thread_count: int = 0) -> Iterator[IO[bytes]]:
    """Open the decompressed content of `file`. A `thread_count` of 0 uses all available CPUs."""
    import indexed_bzip2

    # With a file descriptor instead of a file object, the decoder's threads never call into
    # Python, so the interpreter can safely exit while they run.
    with _wrap_decoder_errors(name):
        decoder = indexed_bzip2.open(file.fileno(), thread_count or count_available_cpus())
    with decoder, io.BufferedReader(_CheckedBzip2Reader(decoder, file.fileno(), name)) as stream:
        yield stream


class _CheckedBzip2Reader(io.RawIOBase):
    """A stream of a bzip2 decoder's output that raises a corrupt-file error if decoding fails."""

    def __init__(self, decoder: "IndexedBzip2File", descriptor: int, name: str) -> None:
        self._decoder = decoder
        self._descriptor = descriptor
        self._name = name

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        with _wrap_decoder_errors(self._name):
            byte_count = self._decoder.readinto(buffer)
            if not byte_count:
                self._validate_trailing_bytes()
        return byte_count

    def _validate_trailing_bytes(self) -> None:
        """Raise an error if the bytes after the last decoded bzip2 stream are a corrupt stream.

        The decoder stops silently at a corrupt stream header. The bytes are read through the file
        descriptor, because the decoder has moved its offset and invalidated the file object's
        buffer.
        """
        end_bit_offset = max(self._decoder.block_offsets(), default=0)
        os.lseek(self._descriptor, end_bit_offset // 8, os.SEEK_SET)
        bz2.decompress(os.read(self._descriptor, _TAIL_CHECK_BYTES))


@contextmanager
def _wrap_decoder_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, OSError) as error:
        raise make_corrupt_file_error(name, error) from error
