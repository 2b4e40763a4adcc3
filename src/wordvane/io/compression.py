"""Opening of output files, compressed according to their suffix, such as .gz or .zst."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Literal

from wordvane.io.atomic_writes import open_output
from wordvane.io.streams import PathLike

COMPRESSION_SUFFIXES: tuple[Literal["gz", "bz2", "xz", "zst"], ...] = ("gz", "bz2", "xz", "zst")


def strip_compression_suffix(filename: str) -> str:
    stem, dot, suffix = filename.rpartition(".")
    return stem if dot and suffix.lower() in (*COMPRESSION_SUFFIXES, "gzip") else filename


@contextmanager
def create_output_files(*paths: PathLike) -> Iterator[list[IO[bytes]]]:
    """Open `paths` for writing, and compress those that have a compression suffix.

    No existing file is replaced until all of the files have been written.
    """
    import xopen

    with ExitStack() as stack:
        files = [stack.enter_context(open_output(path)) for path in paths]
        for index, path in enumerate(paths):
            for suffix in COMPRESSION_SUFFIXES:
                if Path(path).suffix == f".{suffix}":
                    compressor = xopen.xopen(files[index], "wb", threads=0, format=suffix)
                    files[index] = stack.enter_context(compressor)
        yield files
        for file in files:
            file.flush()
