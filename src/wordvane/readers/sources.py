"""Resolution of paths, directories, glob patterns and dataset names to files in a fixed order."""

import glob
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, Protocol

from wordvane.errors import CorpusError, wrap_file_errors
from wordvane.io import downloads
from wordvane.io.archives import ArchiveMember, read_members
from wordvane.io.compression import strip_compression_suffix
from wordvane.io.file_types import format_not_text_message
from wordvane.io.streams import (
    HEAD_BYTES,
    STDIO_PATH,
    PathLike,
    decode_chunks,
    is_hidden_file,
    read_chunks,
)
from wordvane.runtime.option_syntax import is_command_line


class DataFrame(Protocol):
    """A table of pandas, Polars or Arrow."""

    @property
    def columns(self) -> object: ...


type Document = str | Iterable[str] | Iterable[int] | None
# Everything that is accepted as a corpus. The already tokenized `Corpus` that `prepare` returns is
# included, because it is an iterable of documents.
type CorpusSource = PathLike | Iterable[PathLike] | DataFrame | Iterable[Document]


class PathPatterns(list[PathLike]):
    """A list whose strings are paths, glob patterns or dataset names instead of documents."""


class CorpusFiles(list[Path]):
    """The files of a corpus, after directories and glob patterns have been expanded."""


@dataclass(frozen=True)
class Source:
    """An open, decompressed file or archive member."""

    name: str
    stream: IO[bytes]

    @property
    def suffix(self) -> str:
        """The lowercase suffix without any compression suffix, such as ".csv" for a.CSV.gz."""
        return os.path.splitext(strip_compression_suffix(self.name.lower()))[1]

    def iterate_text(self, encoding: str | None) -> Iterator[str]:
        return decode_chunks(read_chunks(self.stream), self.name, encoding, CorpusError)


def ensure_trailing_newline(chunks: Iterable[str]) -> Iterator[str]:
    """Yield the non-empty `chunks`, and then a line feed if the last line lacks one."""
    chunk = "\n"
    for chunk in filter(None, chunks):
        yield chunk
    if not chunk.endswith("\n"):
        yield "\n"


def resolve_paths(corpus: CorpusSource) -> CorpusSource:
    """Return the `CorpusFiles` of a corpus that is given as paths, and any other corpus as is."""
    if isinstance(corpus, str | os.PathLike):
        return find_files([corpus])
    if isinstance(corpus, CorpusFiles) or not (isinstance(corpus, list | tuple) and corpus):
        return corpus
    if isinstance(corpus, PathPatterns) or all(isinstance(item, os.PathLike) for item in corpus):
        return find_files(corpus)
    return corpus


def get_corpus_kind(corpus: object) -> Literal["unopened", "frame", "objects"]:
    """Classify a result of `resolve_paths` as unopened files, a data frame or Python objects."""
    if isinstance(corpus, CorpusFiles):
        return "unopened"
    return "frame" if hasattr(corpus, "columns") else "objects"


def find_files(patterns: Iterable[PathLike]) -> CorpusFiles:
    """Expand paths, directories, glob patterns and dataset names. "-" is standard input."""
    files = CorpusFiles()
    for pattern in patterns:
        with wrap_file_errors(f"read {str(pattern)[:200]!r} as a file"):
            files += _expand_path_pattern(pattern)
    return files


def _expand_path_pattern(pattern: PathLike) -> list[Path]:
    if pattern == "-":
        return [STDIO_PATH]
    name = pattern if isinstance(pattern, str) else Path(pattern)
    path = os.path.expanduser(downloads.resolve_dataset_path(name, "corpus"))
    if pattern and os.path.exists(path):
        matches = [path]
    else:
        matches = sorted(glob.glob(path, recursive=True)) if glob.has_magic(path) else []
    if not matches:
        message = f"There is no file or directory {str(pattern)[:200]!r}. Check the path."
        if not is_command_line():
            message += " Pass text that is in memory as a list of documents."
        raise CorpusError(message)
    # Remove duplicates, because a recursive pattern matches both a directory and its files.
    files = dict.fromkeys(file for match in matches for file in _walk_directory(Path(match)))
    if not files:
        raise CorpusError(f"There are no files in {pattern}, apart from hidden ones.")
    return list(files)


def _walk_directory(path: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the non-hidden files below `path` in sorted order, or `path` itself if it is a file."""
    if not path.is_dir():
        yield path
    elif path.resolve() not in ancestors:  # A symbolic link to an ancestor would form a cycle.
        ancestors |= {path.resolve()}
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            if not is_hidden_file(entry.name):
                child = path / entry.name
                yield from _walk_directory(child, ancestors) if entry.is_dir() else [child]


def read_files[T](
    files: Iterable[Path], read_source: Callable[[Source], Iterator[T]]
) -> Iterator[T]:
    """Yield from `read_source` for each file or archive member. One file is open at a time."""

    def read_member(member: ArchiveMember) -> Iterator[T]:
        if member.document_type:
            raise CorpusError(format_not_text_message(member.name, member.document_type))
        return read_source(Source(member.name, member.stream))

    for path in files:
        if path is STDIO_PATH:
            yield from read_members(sys.stdin.buffer, "standard input", read_member)
            continue
        with wrap_file_errors(f"read {path}"), open(path, "rb", HEAD_BYTES) as file:
            yield from read_members(file, str(path), read_member)
