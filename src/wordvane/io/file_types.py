"""Identification of regular files, and of common file formats that wordvane does not read."""

import io
import os
import re
import stat
from typing import IO

# These patterns match the first bytes of unsupported file formats, and no plain text. They let an
# error message name the format. Other binary files are rejected because they contain NUL bytes.
_SIGNATURES_BY_FILE_TYPE = {
    "PDF document": re.compile(rb"%PDF-\d\.\d *[\r\n%]"),
    "RTF document": re.compile(rb"\{\\rtf1\\"),
    "PostScript document": re.compile(rb"%!PS-Adobe-"),
    "legacy Microsoft Office document": re.compile(rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"),
    "PNG image": re.compile(rb"\x89PNG\r\n"),
    "JPEG image": re.compile(rb"\xff\xd8\xff"),
    "7-zip archive": re.compile(rb"7z\xbc\xaf'\x1c"),
    "RAR archive": re.compile(rb"Rar!\x1a\x07"),
    "SQLite database": re.compile(rb"SQLite format 3\0"),
    "NumPy array": re.compile(rb"\x93NUMPY"),
    "Hierarchical Data Format (HDF5)": re.compile(rb"\x89HDF\r\n"),
}


def is_regular_file(stream: IO[bytes]) -> bool:
    """Return whether `stream` reads directly from a file on disk.

    `stream.seekable()` is not sufficient: it is also true for decompressors and Windows pipes.
    """
    has_descriptor = isinstance(getattr(stream, "raw", None), io.FileIO)
    return has_descriptor and stat.S_ISREG(os.fstat(stream.fileno()).st_mode)


def detect_file_type(head: bytes) -> str | None:
    """Return the name of the unsupported format whose signature starts `head`, or None."""
    for file_type, signature in _SIGNATURES_BY_FILE_TYPE.items():
        if signature.match(head):
            return file_type
    return None


def format_not_text_message(name: str, file_type: str) -> str:
    return (
        f"{name} is not plain text but another kind of file: {file_type}. Exclude it, export its "
        "text with a program that opens it or, if it is an archive, extract its files."
    )


def format_not_vectors_message(name: str, file_type: str) -> str:
    return (
        f"{name} is not a vector file but another kind of file: {file_type}. Extract it if it is "
        "an archive, or read its words and vectors yourself and pass them to Vectors.from_matrix."
    )
