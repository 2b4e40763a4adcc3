"""Partitioning of a corpus among the ranks of a distributed run."""

import io
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from wordvane.corpus.encoded_corpus import Corpus
from wordvane.corpus.token_ids import compute_fingerprint
from wordvane.errors import CorpusError, wrap_file_errors
from wordvane.io.streams import READ_CHUNK_BYTES
from wordvane.kernels.state import END_OF_DOCUMENT
from wordvane.options.declarations import Options
from wordvane.readers.dispatch import read_corpus
from wordvane.readers.layout import Layout, ReadReport
from wordvane.readers.python_objects import Fragment
from wordvane.readers.registry import is_splittable_file, read_plain_text
from wordvane.readers.sources import CorpusFiles, CorpusSource, Source
from wordvane.runtime.process_group import ProcessGroup


def read_partition(
    corpus: CorpusSource, options: Options, process_group: ProcessGroup, report: ReadReport
) -> Generator[Fragment]:
    """Yield this rank's part of `corpus`. A corpus in memory is read whole.

    Each rank reads an equal byte range of the concatenated files. A file that cannot be split goes
    to the rank whose range contains its midpoint.
    """
    rank, world_size = process_group.rank, process_group.world_size
    if world_size == 1 or not isinstance(corpus, CorpusFiles):
        yield from read_corpus(corpus, options, report)
        return
    if not all(path.is_file() for path in corpus):
        raise CorpusError(
            "Distributed training cannot read a pipe or standard input. Save the text to a file."
        )
    sizes = np.array([path.stat().st_size for path in corpus])
    fingerprint = compute_fingerprint(sizes, [path.name for path in corpus])
    process_group.validate_same_across_ranks({"the list of files": fingerprint})
    if options.group is not None:
        # Every process reads the whole table to group its rows, so only rank 0 reports the skipped
        # rows.
        sequences = read_corpus(corpus, options, report if rank == 0 else ReadReport())
        yield from select_round_robin(sequences, rank, world_size)
        return
    total_size = int(sizes.sum())
    range_start, range_stop = total_size * rank // world_size, total_size * (rank + 1) // world_size
    for path, size in zip(corpus, sizes.tolist(), strict=True):
        # `range_start` and `range_stop` delimit the bytes that this process reads, as offsets from
        # the start of the current file. If either is inside the file, another process reads a part
        # of it.
        is_shared = 0 < range_start < size or 0 < range_stop < size
        if is_shared and is_splittable_file(path, options):
            report.add_layout(Layout("text").to_record())
            yield from _read_byte_range(path, max(0, range_start), min(size, range_stop), options)
        elif size and range_start <= size // 2 < range_stop:
            yield from read_corpus(CorpusFiles([path]), options, report)
        range_start -= size
        range_stop -= size


def select_round_robin(
    fragments: Iterable[Fragment], rank: int, world_size: int
) -> Iterator[Fragment]:
    """Yield the documents whose index modulo `world_size` is `rank`. Text must be whole lines."""
    document_count = 0
    for fragment in fragments:
        documents = fragment.split("\n")[:-1] if isinstance(fragment, str) else fragment
        selected = documents[(rank - document_count) % world_size :: world_size]
        yield "\n".join([*selected, ""]) if isinstance(fragment, str) else selected
        document_count += len(documents)


def _read_byte_range(path: Path, start: int, stop: int, options: Options) -> Iterator[Fragment]:
    """Yield the text between two byte offsets, each advanced to the next line or word boundary."""
    with wrap_file_errors(f"read {path}"), open(path, "rb") as file:
        start, stop = _find_next_boundary(file, start), _find_next_boundary(file, stop)
        file.seek(start)
        name = f"{path} from byte {start:,}" if start else str(path)
        source = Source(name, _LimitedReader(file, stop - start))  # type: ignore[arg-type]
        yield from read_plain_text(source, options)


def _find_next_boundary(file: IO[bytes], offset: int) -> int:
    """Return the byte offset after the next line feed or, in a very long line, the next space."""
    if offset == 0:
        return 0
    file.seek(offset)
    while chunk := file.read(READ_CHUNK_BYTES):
        index = chunk.find(b"\n")
        if index < 0 and len(chunk) == READ_CHUNK_BYTES:
            index = chunk.find(b" ")
        if index >= 0:
            return offset + index + 1
        offset += len(chunk)
    return offset


class _LimitedReader(io.RawIOBase):
    """A stream of the next `length` bytes of `file`."""

    def __init__(self, file: IO[bytes], length: int) -> None:
        self._file = file
        self._remaining_bytes = max(0, length)

    def read(self, size: int = READ_CHUNK_BYTES) -> bytes:
        data = self._file.read(min(size, self._remaining_bytes))
        self._remaining_bytes -= len(data)
        return data


def partition_prepared_corpus(corpus: Corpus, process_group: ProcessGroup) -> Corpus:
    """Return a tokenized `corpus` with only the share of ids that this process trains on.

    The shares are of about equal size, and end at the end of a document if one is nearby.
    """

    def find_partition_start(rank: int) -> int:
        offset = len(corpus.ids) * rank // process_group.world_size
        ends = np.flatnonzero(corpus.ids[offset : offset + READ_CHUNK_BYTES] == END_OF_DOCUMENT)
        return offset + int(ends[0]) + 1 if rank and len(ends) else offset

    rank = process_group.rank
    return replace(
        corpus, ids=corpus.ids[find_partition_start(rank) : find_partition_start(rank + 1)]
    )
