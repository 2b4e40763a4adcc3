"""Conversions between Arrow arrays, NumPy arrays and strings.

Arrays are built from buffers, because `pyarrow.array` imports pandas, which is slow to load.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordvane.runtime.array_types import AnyArray, Int64Array, UInt8Array

# Element n is a bit mask that keeps the n most significant bytes of a uint64.
_PREFIX_MASKS = np.array([2**64 - 2 ** (64 - 8 * count) for count in range(9)], np.uint64)


def from_buffers(data: bytes | UInt8Array, offsets: Int64Array) -> pa.Array:
    """Return the large_string array whose element `i` is `data[offsets[i] : offsets[i + 1]]`."""
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def to_buffers(strings: pa.Array) -> tuple[UInt8Array, Int64Array]:
    """Return the UTF-8 bytes of a large_string array, and the offsets of its elements in them."""
    _, offset_buffer, data_buffer = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(strings) + 1, 8 * strings.offset)
    data = np.frombuffer(data_buffer or b"", np.uint8)
    return data[offsets[0] : offsets[-1]], offsets - offsets[0]


def to_string_array(strings: Sequence[str]) -> pa.Array:
    encoded = [string.encode() for string in strings]
    return from_buffers(b"".join(encoded), np.cumsum([0, *map(len, encoded)], dtype=np.int64))


def argsort_strings(strings: pa.Array) -> Int64Array:
    """Return the indices that sort a large_string array by its UTF-8 bytes.

    NumPy sorts the first eight bytes as integers, which is much faster than Arrow's string
    comparison. Arrow only breaks the ties.
    """
    data, offsets = to_buffers(strings)
    padded = np.concatenate([data, np.zeros(8, np.uint8)])
    prefixes = np.ndarray(len(data) + 1, ">u8", padded, strides=1)[offsets[:-1]].astype(np.uint64)
    prefixes &= _PREFIX_MASKS[np.minimum(np.diff(offsets), 8)]
    order = np.argsort(prefixes)
    equals_next = np.diff(prefixes[order]) == 0
    tied_ranks = np.flatnonzero(np.append(equals_next, False) | np.append(False, equals_next))
    if len(tied_ranks):
        tied_indices = order[tied_ranks]
        tied_order = pc.array_sort_indices(strings.take(from_numpy(tied_indices)))
        order[tied_ranks] = tied_indices[to_numpy(tied_order)]
    return order


def from_numpy(numbers: AnyArray) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, buffer])


def to_numpy(numbers: pa.Array) -> AnyArray:
    return np.from_dlpack(numbers)


def split_text_at_offsets(text: str, ends: Int64Array) -> pa.Array:
    """Return the consecutive substrings of `text` that end at the character offsets `ends`."""
    data = text.encode()
    # Every byte except a UTF-8 continuation byte (0b10xxxxxx) starts a character.
    byte_offsets = np.flatnonzero(np.frombuffer(data, np.uint8) & 0xC0 != 0x80)
    return from_buffers(data, np.append(byte_offsets, len(data))[np.append(0, ends)])


def replace_strings(strings: pa.Array, replacements: dict[str, str]) -> pa.Array:
    """Replace each element that is a key of `replacements` by its value."""
    indices = pc.index_in(strings, to_string_array(list(replacements)))
    return pc.coalesce(to_string_array(list(replacements.values())).take(indices), strings)
