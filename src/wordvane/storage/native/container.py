"""The container of wordvane's files: safetensors with a format version and a checksum.

The one metadata entry has the value "<checksum> <version> <kind>". The kind is "model", "corpus",
"checkpoint" or one of the gensim interface's. A JSON header is stored as the tensor "header".
docs/file-format.md is the specification.
"""

import io
import json
import mmap
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np
import xxhash

from wordvane.errors import FileError, FormatError, WordvaneError, wrap_file_errors
from wordvane.io.atomic_writes import replace_atomically
from wordvane.io.streams import READ_CHUNK_BYTES, PathLike
from wordvane.runtime.array_types import AnyArray, UInt8Array
from wordvane.storage.native.migrations import Header, migrate_to_current_version

type Tensors = dict[str, AnyArray]
type _FileContent = mmap.mmap | bytes | bytearray

FORMAT_VERSION = 4

# A safetensors file starts with the size of its JSON index, as an integer of this many bytes.
_INDEX_OFFSET = 8
# The index starts with the only metadata entry, so the checksum is at a fixed offset.
_SIGNATURE = b'{"__metadata__":{"wordvane":"'
_CHECKSUM_START = _INDEX_OFFSET + len(_SIGNATURE)
_CHECKSUM_STOP = _CHECKSUM_START + 16
_NUMPY_DTYPE_BY_NAME = {
    "F32": "<f4",
    "F16": "<f2",
    "F64": "<f8",
    "I64": "<i8",
    "I32": "<i4",
    "U64": "<u8",
    "U32": "<u4",
    "U8": "u1",
}


def has_signature(head: bytes) -> bool:
    """Return whether `head`, the first bytes of a file, has wordvane's safetensors signature."""
    return head[_INDEX_OFFSET:_CHECKSUM_START] == _SIGNATURE


def is_container(path: PathLike) -> bool:
    """Return whether `path` is a regular file that starts with the container's signature."""
    if not os.path.isfile(path):  # Reading from a pipe would consume its data.
        return False
    with wrap_file_errors(f"read {path}"), open(path, "rb") as file:
        return has_signature(file.read(_CHECKSUM_START))


def read_tensor_names(path: PathLike) -> set[str]:
    """Return a container's tensor names without verifying it, or an empty set for other files."""
    if is_container(path):
        with wrap_file_errors(f"read {path}"), open(path, "rb") as file, suppress(ValueError):
            index_size = int.from_bytes(file.read(_INDEX_OFFSET), "little")
            return set(json.loads(file.read(min(READ_CHUNK_BYTES, index_size))))
    return set()


def pack_json(value: object) -> UInt8Array:
    """Encode `value` as a tensor of UTF-8 JSON. Lone surrogates are preserved."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return np.frombuffer(text.encode("utf-8", "surrogatepass"), np.uint8)


def unpack_json(tensor: UInt8Array) -> Any:
    """Decode a tensor that `pack_json` encoded."""
    return json.loads(str(tensor.data, "utf-8", "surrogatepass"))


def write_container(path: PathLike, kind: str, header: Header, tensors: Tensors) -> None:
    """Write a container to `path` atomically."""
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    with replace_atomically(path) as temporary_path:
        try:
            save_file(_pack_tensors(header, tensors), temporary_path, _build_metadata(kind))
        except SafetensorError as error:
            raise FileError(f"Cannot write {path}: {error}.") from error
        with open(temporary_path, "rb+") as file:
            _write_checksum(file, path)


def serialize_container(kind: str, header: Header, tensors: Tensors) -> bytes:
    """Return the bytes that `write_container` would write."""
    from safetensors.numpy import save

    file = io.BytesIO(save(_pack_tensors(header, tensors), _build_metadata(kind)))
    _write_checksum(file, f"the {kind}")
    return file.getvalue()


def _pack_tensors(header: Header, tensors: Tensors) -> Tensors:
    """Return `tensors` in C order, plus the JSON header as a tensor."""
    contiguous_tensors = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    return contiguous_tensors | {"header": pack_json(header)}


def _build_metadata(kind: str) -> dict[str, str]:
    """Return the safetensors metadata, with zeros as a placeholder for the checksum."""
    return {"wordvane": f"{0:016x} {FORMAT_VERSION} {kind}"}


def _write_checksum(file: IO[bytes], file_name: PathLike) -> None:
    """Replace the checksum placeholder in a container that safetensors has just written."""
    if not has_signature(file.read(_CHECKSUM_START)):
        raise FileError(
            f"Cannot write {file_name}: this version of safetensors uses a file layout that "
            "wordvane does not support. Upgrade wordvane, or install an older safetensors."
        )
    checksum = _compute_checksum(file)
    file.seek(_CHECKSUM_START)
    file.write(checksum)


def _compute_checksum(file: IO[bytes]) -> bytes:
    """Return the hexadecimal XXH3 hash of the whole file except for the checksum field.

    The file is read instead of memory-mapped, so that unused tensors do not become resident.
    """
    file.seek(0)
    digest = xxhash.xxh3_64(file.read(_CHECKSUM_STOP)[:_CHECKSUM_START])
    buffer = memoryview(bytearray(READ_CHUNK_BYTES))
    while size := file.readinto(buffer):  # type: ignore[attr-defined]
        digest.update(buffer[:size])
    return digest.hexdigest().encode()


@contextmanager
def open_container(source: PathLike | io.BytesIO, kind: str) -> Iterator[tuple[Header, Tensors]]:
    """Verify a container, and yield its header and tensors, migrated to the current version.

    The tensors of a file are memory-mapped and read-only. An error that malformed content causes
    in the `with` block, such as a KeyError, is converted to a FormatError.
    """
    content: _FileContent
    if isinstance(source, io.BytesIO):
        name = "The file in memory"
        _verify_checksum(source, name, kind)
        content = bytearray(source.getvalue())
    else:
        name = str(source)
        with wrap_file_errors(f"read {name}"), open(source, "rb") as file:
            _verify_checksum(file, name, kind)
            content = _map_file(file, kind)
    try:
        yield _parse_container(content, name, kind)
    except WordvaneError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise FormatError(f"{name} is not a valid wordvane {kind} ({error!r:.80}).") from error


def _verify_checksum(file: IO[bytes], file_name: str, kind: str) -> None:
    file.seek(0)
    head = file.read(_CHECKSUM_STOP)
    if not has_signature(head):
        raise FormatError(f"{file_name} is not a wordvane {kind}, or its header is corrupt.")
    if _compute_checksum(file) != head[_CHECKSUM_START:]:
        raise FormatError(
            f"{file_name} is corrupt or truncated: its checksum does not match. Copy it again."
        )


def _map_file(file: IO[bytes], kind: str) -> _FileContent:
    """Memory-map `file`. On Windows, where that would block its replacement, return a copy."""
    if sys.platform != "win32":
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    file.seek(0)
    if kind != "corpus":  # Only a corpus can be larger than the available memory.
        return file.read()
    with wrap_file_errors("write a temporary file (TMPDIR sets its directory)"):
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy, READ_CHUNK_BYTES)
            copy.flush()
            return mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)


def _parse_container(content: _FileContent, file_name: str, kind: str) -> tuple[Header, Tensors]:
    """Return the migrated header and the tensors, which are views of `content`."""
    data_offset = _INDEX_OFFSET + int.from_bytes(content[:_INDEX_OFFSET], "little")
    index = json.loads(content[_INDEX_OFFSET:data_offset])
    _, version, stored_kind = index.pop("__metadata__")["wordvane"].split()[:3]
    if int(version) > FORMAT_VERSION:
        raise FormatError(
            f"{file_name} has format version {version}, but this version of wordvane only reads "
            f"up to version {FORMAT_VERSION}. Upgrade wordvane."
        )
    if stored_kind != kind:
        raise FormatError(f"{file_name} is a wordvane {stored_kind}, not a {kind}.")
    data = memoryview(content)[data_offset:]
    tensors = {}
    for name, entry in index.items():
        start, stop = entry["data_offsets"]
        dtype = _NUMPY_DTYPE_BY_NAME[entry["dtype"]]
        tensors[name] = np.frombuffer(data[start:stop], dtype).reshape(entry["shape"])
    header = unpack_json(tensors.pop("header"))
    migrate_to_current_version(kind, int(version), header, tensors)
    return header, tensors
