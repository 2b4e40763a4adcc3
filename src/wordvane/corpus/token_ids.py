"""Arrays of token ids, in which END_OF_DOCUMENT follows each document.

They are memory-mapped from anonymous temporary files, which a crash cannot leave behind.
"""

import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import IO

import numpy as np
import xxhash

from wordvane.errors import wrap_file_errors
from wordvane.kernels.state import END_OF_DOCUMENT
from wordvane.kernels.token_table import remap_token_ids
from wordvane.runtime.array_types import AnyArray, Int32Array, Int64Array

ID_CHUNK_SIZE = 1 << 20


def write_ids(chunks: Iterable[AnyArray], dtype: type = np.int32) -> AnyArray:
    """Concatenate `chunks` in a temporary file, and return its memory-mapped contents."""
    with open_temporary_file() as file:
        for chunk in chunks:
            write_buffer(file, chunk)
        return map_file(file, dtype)


def open_temporary_file() -> IO[bytes]:
    with _translate_disk_errors():
        return tempfile.TemporaryFile(buffering=0)


def write_buffer(file: IO[bytes], data: AnyArray | bytes) -> int:
    """Write all of `data` to the unbuffered `file`, and return the number of bytes."""
    view = memoryview(data).cast("B") if len(data) else memoryview(b"")  # type: ignore[arg-type]
    byte_count = 0
    with _translate_disk_errors():
        while byte_count < len(view):
            byte_count += file.write(view[byte_count:])
    return byte_count


def _translate_disk_errors() -> AbstractContextManager[None]:
    return wrap_file_errors("write a temporary file (TMPDIR sets its directory)")


def map_file(file: IO[bytes], dtype: type) -> AnyArray:
    """Return what has been written to `file` as a read-only, memory-mapped array."""
    return np.asarray(np.memmap(file, dtype, "r")) if file.tell() else np.frombuffer(b"", dtype)


def iterate_chunks(array: AnyArray, overlap: int = 0) -> Iterator[AnyArray]:
    """Yield views of ID_CHUNK_SIZE elements, each extended by `overlap` elements of the next."""
    for start in range(0, len(array), ID_CHUNK_SIZE):
        yield array[start : start + ID_CHUNK_SIZE + overlap]


def find_document_offsets(ids: Int32Array) -> Int64Array:
    """Return `offsets` such that document `i` is `ids[offsets[i] : offsets[i + 1]]`.

    Each of those slices ends with its END_OF_DOCUMENT. The exception is the last one, if `ids` is a
    partition that ends inside a document.
    """

    def iterate_offset_chunks() -> Iterator[Int64Array]:
        yield np.zeros(1, np.int64)
        for index, chunk in enumerate(iterate_chunks(ids)):
            yield np.flatnonzero(chunk == END_OF_DOCUMENT) + (index * ID_CHUNK_SIZE + 1)
        if len(ids) and ids[-1] != END_OF_DOCUMENT:
            yield np.array([len(ids)], np.int64)

    return write_ids(iterate_offset_chunks(), np.int64)


def iterate_document_chunks(
    ids: Int32Array, document_offsets: Int64Array, chunk_size: int = ID_CHUNK_SIZE
) -> Iterator[tuple[Int32Array, Int64Array]]:
    """Yield chunks of whole documents, each with the document offsets relative to its start.

    A chunk ends at the first document boundary that gives it at least `chunk_size` ids.
    """
    first_index, document_count = 0, len(document_offsets) - 1
    while first_index < document_count:
        start = document_offsets[first_index]
        stop_index = min(int(document_offsets.searchsorted(start + chunk_size)), document_count)
        offsets = document_offsets[first_index : stop_index + 1]
        yield ids[start : offsets[-1]], offsets - start
        first_index = stop_index


def compute_max_document_length(ids: Int32Array) -> int:
    """Return the number of tokens in the longest document."""
    offset_chunks = iterate_chunks(find_document_offsets(ids), overlap=1)
    return max(int(np.diff(offsets).max(initial=1)) for offsets in offset_chunks) - 1


def shuffle_long_documents(ids: Int32Array, longer_than: int, seed: int) -> Int32Array:
    """Return a copy of `ids` in which documents of more than `longer_than` tokens are shuffled."""
    rng = np.random.default_rng(seed)

    def iterate_shuffled_chunks() -> Iterator[Int32Array]:
        for chunk, offsets in iterate_document_chunks(ids, find_document_offsets(ids)):
            shuffled = np.array(chunk)
            for index in np.flatnonzero(np.diff(offsets) - 1 > longer_than):
                rng.shuffle(shuffled[offsets[index] : offsets[index + 1] - 1])
            yield shuffled

    return write_ids(iterate_shuffled_chunks())


def remap_ids(ids: Int32Array, id_map: AnyArray) -> Int32Array:
    """Return `id_map[ids]`, without the ids that map to DROPPED_ID and without empty documents."""
    # END_OF_DOCUMENT is -1, so it indexes the appended element and maps to itself.
    lookup_table = np.append(id_map, END_OF_DOCUMENT).astype(np.int32)

    def iterate_remapped_chunks() -> Iterator[Int32Array]:
        previous_id = END_OF_DOCUMENT
        buffer = np.empty(ID_CHUNK_SIZE, np.int32)
        for chunk in iterate_chunks(ids):
            if length := remap_token_ids(chunk, lookup_table, previous_id, buffer):
                previous_id = int(buffer[length - 1])
                yield buffer[:length]

    return write_ids(iterate_remapped_chunks())


def compute_fingerprint(array: AnyArray, json_values: Sequence[object]) -> str:
    """Return a hash of `array` and of the JSON-serializable `json_values`."""
    digest = xxhash.xxh3_64(json.dumps(json_values).encode())
    for chunk in iterate_chunks(array):
        digest.update(chunk.data)
    return digest.hexdigest()
