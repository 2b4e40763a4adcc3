"""Streaming of the members of zip and tar archives.

Archives are detected by their content. No member is ever extracted under its own name.
"""

import io
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, Self

from wordvane.errors import FileError, make_corrupt_file_error, wrap_file_errors
from wordvane.io.file_types import is_regular_file
from wordvane.io.streams import (
    READ_CHUNK_BYTES,
    PathLike,
    is_hidden_file,
    open_decompressed_stream,
    peek_head,
)

_ZIP_SIGNATURES = (b"PK\3\4", b"PK\5\6")  # The second zip signature is that of an empty archive.
_PARQUET_SIGNATURE = b"PAR1"
_MAX_NESTING_DEPTH = 4
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".ods")
_WORKBOOK_MEMBER_PATHS = {"xl/workbook.xml", "xl/workbook.bin"}
_DOCUMENT_TYPES_BY_MEMBER_PATH = {
    "word/document.xml": "Word document (docx)",
    "ppt/presentation.xml": "PowerPoint presentation (pptx)",
    "META-INF/container.xml": "EPUB book",
    "META-INF/manifest.xml": "OpenDocument file",
}


class ArchiveMember(NamedTuple):
    """A decompressed file, which may come from an archive."""

    name: str
    stream: IO[bytes]
    # The name of the format if the file is a zip-based document, such as docx, and otherwise None.
    document_type: str | None = None


def read_members[T](
    file: IO[bytes], name: str, read_member: Callable[[ArchiveMember], Iterator[T]], depth: int = 0
) -> Generator[T, None, None]:
    """Call `read_member` on each non-hidden file in an archive, and yield what it yields.

    Nested archives are opened recursively. If `file` is not an archive, or is a zip-based workbook
    or document such as xlsx or docx, `read_member` is called once, on `file` itself.
    """
    if depth > _MAX_NESTING_DEPTH:
        raise FileError(
            f"{name} is nested in more than {_MAX_NESTING_DEPTH} archives. Extract it first."
        )

    def read_entry(entry_path: str, entry_file: IO[bytes]) -> Iterator[T]:
        """Read one archive entry, which may be another archive, unless its path is hidden."""
        parts = PurePosixPath(entry_path.lstrip("/")).parts
        if not any(map(is_hidden_file, parts)):
            yield from read_members(entry_file, "/".join([name, *parts]), read_member, depth + 1)

    with open_with_head(file, name) as (head, stream):
        if _is_tar(head):
            yield from _read_tar(stream, name, read_entry)
        elif not head.startswith((*_ZIP_SIGNATURES, _PARQUET_SIGNATURE)):
            yield from read_member(ArchiveMember(name, stream))
        else:
            # Zip and Parquet files store their index at the end, so they need random access.
            with open_seekable(stream, name) as seekable_file:
                if head.startswith(_PARQUET_SIGNATURE) or name.lower().endswith(_WORKBOOK_SUFFIXES):
                    yield from read_member(ArchiveMember(name, seekable_file))
                else:
                    yield from _read_zip(seekable_file, name, read_member, read_entry)


@contextmanager
def open_with_head(file: IO[bytes], name: str) -> Iterator[tuple[bytes, IO[bytes]]]:
    """Decompress `file`, and provide its first bytes and a stream of its whole content."""
    with (
        wrap_file_errors(f"read {name}"),
        open_decompressed_stream(peek_head(file)[1], name) as stream,
    ):
        yield peek_head(stream)


def is_archive(head: bytes) -> bool:
    return head.startswith(_ZIP_SIGNATURES) or _is_tar(head)


@contextmanager
def open_seekable(stream: IO[bytes], name: str) -> Iterator[IO[bytes]]:
    """Provide `stream` if it supports random access, and otherwise a temporary copy of it."""
    if isinstance(stream, io.BytesIO) or is_regular_file(stream):
        yield stream
        return
    with tempfile.TemporaryFile() as temporary_file:
        with wrap_file_errors(f"copy {name} to {tempfile.gettempdir()}"):
            shutil.copyfileobj(stream, temporary_file, READ_CHUNK_BYTES)
            temporary_file.seek(0)
        yield temporary_file


def find_enclosing_file(path: PathLike) -> Path:
    """Return `archive.zip` for a path such as `archive.zip/member`, and otherwise `path`."""
    with wrap_file_errors(f"read {path}"):
        return next((parent for parent in Path(path).parents if parent.is_file()), Path(path))


def _is_tar(head: bytes) -> bool:
    """Return whether `head` starts with a tar header that has a valid checksum."""
    try:
        tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "replace")
    except tarfile.HeaderError:
        return False
    return True


class _StrictTarInfo(tarfile.TarInfo):
    """A TarInfo that raises an error for a corrupt header, which tarfile would skip silently."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except (tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError) as error:  # type: ignore[attr-defined]
            raise tarfile.ReadError(error) from error


def _read_tar[T](
    stream: IO[bytes], name: str, read_entry: Callable[[str, IO[bytes]], Iterator[T]]
) -> Iterator[T]:
    """Yield from `read_entry` for each file in a tar stream, in the order of the archive."""
    try:
        # `ignore_zeros` reads past the end-of-archive marker. That finds concatenated archives,
        # and makes the decompressor reach and verify its checksum.
        with tarfile.open(
            fileobj=stream, mode="r|", tarinfo=_StrictTarInfo, ignore_zeros=True
        ) as archive:
            for entry in archive:
                if entry.isfile() and (entry_file := archive.extractfile(entry)):
                    yield from read_entry(entry.name, entry_file)
    except tarfile.TarError as error:
        raise make_corrupt_file_error(name, error) from error


def _read_zip[T](
    file: IO[bytes],
    name: str,
    read_member: Callable[[ArchiveMember], Iterator[T]],
    read_entry: Callable[[str, IO[bytes]], Iterator[T]],
) -> Iterator[T]:
    """Yield from `read_entry` for each file in a zip archive, sorted by path.

    A zip-based workbook or document, such as xlsx or docx, is passed whole to `read_member`.
    """
    with _wrap_zip_errors(name):
        archive = zipfile.ZipFile(file)
    with archive:
        is_workbook = _is_workbook(archive)
        document_type = None if is_workbook else _detect_document_type(archive)
        if is_workbook or document_type:
            file.seek(0)
            yield from read_member(ArchiveMember(name, file, document_type))
            return
        for entry in sorted(archive.infolist(), key=lambda entry: entry.filename.split("/")):
            if not entry.is_dir():
                with _wrap_zip_errors(name):
                    entry_file = archive.open(entry)
                with entry_file:
                    yield from read_entry(entry.filename, entry_file)


@contextmanager
def _wrap_zip_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, RuntimeError) as error:  # An encrypted entry raises RuntimeError.
        raise FileError(
            f"Cannot open {name}: {error}. Extract it first, or download it again."
        ) from error


def _is_workbook(archive: zipfile.ZipFile) -> bool:
    entry_paths = set(archive.namelist())
    if entry_paths >= {"mimetype", "META-INF/manifest.xml"}:
        with archive.open("mimetype") as mimetype_file:
            return b"opendocument.spreadsheet" in mimetype_file.read(100)
    return bool(entry_paths & _WORKBOOK_MEMBER_PATHS)


def _detect_document_type(archive: zipfile.ZipFile) -> str | None:
    entry_paths = set(archive.namelist())
    for member_path, document_type in _DOCUMENT_TYPES_BY_MEMBER_PATH.items():
        if member_path in entry_paths:
            return document_type
    return None
