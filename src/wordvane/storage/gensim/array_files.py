"""Reader for the large arrays that gensim saves next to a model, as .npy or .npz files."""

import math
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from wordvane.errors import FormatError, wrap_file_errors
from wordvane.io import archives
from wordvane.io.archives import ArchiveMember
from wordvane.io.compression import COMPRESSION_SUFFIXES, strip_compression_suffix
from wordvane.io.streams import read_chunks
from wordvane.runtime.array_types import AnyArray
from wordvane.storage.gensim.pickle_parser import NUMERIC_DTYPE_PATTERN

_ARRAY_FILE_EXTENSIONS = ("npy", "npz", *(f"npy.{suffix}" for suffix in COMPRESSION_SUFFIXES))
_NPY_MAGIC_BYTES = b"\x93NUMPY\1\0"
_NPY_HEADER_PATTERN = re.compile(
    r"\{'descr': '(?P<dtype>[^']+)', 'fortran_order': (?P<is_fortran>False|True), "
    r"'shape': \((?P<shape>[\dL, ]{1,50})\), *\}\s*"
)


class ArrayFileReader:
    """Reads the array files of the model `model_name`.

    `path` is the model's file or the archive that contains it, and None for an unnamed stream.
    File names are built only from the caller's arguments, so a model cannot name a file to read.
    """

    def __init__(self, model_name: str, path: Path | None, is_in_archive: bool) -> None:
        self._model_name = model_name
        self._path = path
        self._is_in_archive = is_in_archive
        self.loaded_paths: list[Path] = []

    def read_array(self, attribute: str) -> AnyArray:
        """Read the array that gensim saved for `attribute`, such as "wv.vectors"."""
        stems = dict.fromkeys([self._model_name, strip_compression_suffix(self._model_name)])
        file_names = [
            f"{stem}.{attribute}.{extension}"
            for stem in stems
            for extension in _ARRAY_FILE_EXTENSIONS
        ]

        def read_matching_file(member: ArchiveMember) -> Iterator[AnyArray]:
            # A .npz file is a zip archive, in which gensim stores the array as val.npy.
            if member.name.removesuffix("/val.npy") in file_names:
                yield _read_npy(member)

        search_paths = []
        if self._path is not None:
            search_paths = [str(self._path)] if self._is_in_archive else file_names
        for path in search_paths:
            if not Path(path).is_file():
                continue
            with wrap_file_errors(f"read {path}"), open(path, "rb") as file:
                with closing(archives.read_members(file, path, read_matching_file)) as arrays:
                    array = next(arrays, None)
            if array is not None:
                self.loaded_paths.append(Path(path).absolute())
                return array
        raise FormatError(
            f"{self._model_name} stores {attribute} in a separate file, but no array was found at "
            f"{file_names[0]} or in a .npz file of that name. Put that file beside the model, and "
            "load the model by its path."
        )


def _read_npy(member: ArchiveMember) -> AnyArray:
    """Read a numeric .npy file. Memory grows with the data, not with the shape in its header."""
    stream = member.stream
    magic_bytes = stream.read(len(_NPY_MAGIC_BYTES))
    header_size = int.from_bytes(stream.read(2), "little")
    header = _NPY_HEADER_PATTERN.fullmatch(stream.read(header_size).decode("latin-1"))
    if (
        magic_bytes != _NPY_MAGIC_BYTES
        or not header
        or not NUMERIC_DTYPE_PATTERN.fullmatch(header["dtype"])
    ):
        raise FormatError(f"{member.name} is not a NumPy array of numbers. Copy it again.")
    shape = [int(length) for length in re.findall(r"\d+", header["shape"])]
    expected_size = math.prod(shape) * np.dtype(header["dtype"]).itemsize
    data = bytearray()
    for chunk in read_chunks(stream):
        data += chunk
        if len(data) > expected_size:
            break
    if len(data) != expected_size:
        raise FormatError(f"{member.name} is corrupt or truncated. Copy it again.")
    is_fortran = header["is_fortran"] == "True"
    return np.frombuffer(data, header["dtype"]).reshape(shape, order="F" if is_fortran else "C")
