"""Kernels that split UTF-8 text at whitespace and assign token ids with a hash table.

Token i of a batch is `data[starts[i] : ends[i]]`. A length of -1 marks the end of a document.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from wordvane.kernels.compiler.intrinsics import (
    I64,
    IrArray,
    IrValue,
    define_intrinsic,
    emit_broadcast,
)
from wordvane.kernels.compiler.jit import compile_entry_point, compile_inline
from wordvane.kernels.compiler.simd import count_trailing_zeros, prefetch
from wordvane.kernels.state import END_OF_DOCUMENT
from wordvane.runtime.array_types import Int32Array, Int64Array, UInt8Array

DROPPED_ID = -2  # `remap_token_ids` removes the tokens that map to this id.
UNKNOWN_ID = -3  # `look_up_tokens` gives this id to a token that is not in the table.
# SIMD loads read past the last token, so this many bytes must follow `data` and `token_bytes`.
PADDING_BYTES = 64
_INLINE_BYTES = 11  # A bucket holds this many leading bytes of its token. Few words are longer.
_PREFETCH_DISTANCE = 16  # A bucket is prefetched this many tokens before it is probed.
_HASH_MULTIPLIER = 0x9E3779B97F4A7C15 - (1 << 64)  # This is 2**64 / golden ratio, as an int64.


class TokenTable(NamedTuple):
    """A hash table with linear probing that numbers distinct tokens in order of first appearance.

    Attributes:
        buckets: A power-of-two number of rows, each with the two int64 values of
            `_pack_token_key`. The low 32 bits of the second value hold the token id plus 1. An
            empty bucket is zero.
        token_bytes: The concatenated tokens.
        offsets: The token with id n is `token_bytes[offsets[n] : offsets[n + 1]]`.
    """

    buckets: Int64Array
    token_bytes: UInt8Array
    offsets: Int64Array


@define_intrinsic(types.int64)
def _match_byte_range(
    builder: ir.IRBuilder, data: IrArray, offset: IrValue, low: IrValue, high: IrValue
) -> IrValue:
    """Return a 64-bit mask in which bit i is set if `low <= data[offset + i] <= high`."""
    byte_type = ir.IntType(8)
    pointer = data.get_pointer(offset, element_count=I64(64))
    pointer = builder.bitcast(pointer, ir.VectorType(byte_type, 64).as_pointer())
    block = builder.load(pointer, align=1)
    low = emit_broadcast(builder, builder.trunc(low, byte_type), 64)
    high = emit_broadcast(builder, builder.trunc(high, byte_type), 64)
    is_in_range = builder.icmp_unsigned("<=", builder.sub(block, low), builder.sub(high, low))
    return builder.bitcast(is_in_range, I64)


@define_intrinsic(types.int64)
def _load_int64(builder: ir.IRBuilder, data: IrArray, offset: IrValue) -> IrValue:
    pointer = data.get_pointer(offset, element_count=I64(8))
    return builder.load(builder.bitcast(pointer, I64.as_pointer()), align=1)


@compile_inline
def _load_padded_int64(data: UInt8Array, offset: int, byte_count: int) -> int:
    """Return up to 8 of the `byte_count` bytes at `offset` as an integer, padded with zeros."""
    half_shift = 4 * min(byte_count, 8)  # A single shift by 64 bits would be undefined.
    return _load_int64(data, offset) & ~(-1 << half_shift << half_shift)


@compile_inline
def _pack_token_key(data: UInt8Array, start: int, length: int) -> tuple[int, int]:
    """Pack a token's first 11 bytes and its length, capped at 127, into two integers.

    The first holds 8 bytes. The high 32 bits of the second hold the length and 3 more bytes.
    """
    next_bytes = _load_padded_int64(data, start + 8, min(max(length, 8), _INLINE_BYTES) - 8)
    return _load_padded_int64(data, start, length), min(length, 127) << 56 | next_bytes << 32


@compile_inline
def _compute_initial_bucket(data: UInt8Array, start: int, length: int, bucket_count: int) -> int:
    """Hash a token, and return the index of the first bucket to probe."""
    key_head, key_tail = _pack_token_key(data, start, length)
    state = key_head * _HASH_MULTIPLIER + (key_tail >> 32)
    for offset in range(_INLINE_BYTES, length, 8):
        next_bytes = _load_padded_int64(data, start + offset, length - offset)
        state = (state ^ (state >> 29)) * _HASH_MULTIPLIER + next_bytes
    return (((state ^ (state >> 32)) * _HASH_MULTIPLIER) >> 32) & (bucket_count - 1)


@compile_entry_point
def split_at_ascii_whitespace(
    data: UInt8Array, length: int, starts: Int64Array, ends: Int64Array
) -> int:
    """Write the bounds of the tokens in `data[:length]`, and return the number of tokens.

    Each line feed becomes a token of length -1. PADDING_BYTES spaces must follow the text, which
    is scanned 64 bytes at a time with one bit for each byte.
    """
    start_count = end_count = carry = 0
    for offset in range(0, length + 1, 64):
        is_line_feed = _match_byte_range(data, offset, 10, 10)
        is_space = _match_byte_range(data, offset, 9, 13) | _match_byte_range(data, offset, 28, 32)
        is_token = ~is_space
        follows_token = (is_token << 1) | carry
        carry = (is_token >> 63) & 1

        pending_bits = (is_token & ~follows_token) | is_line_feed
        while pending_bits:
            starts[np.uint64(start_count)] = offset + count_trailing_zeros(pending_bits)
            start_count += 1
            pending_bits &= pending_bits - 1

        is_token_end = ~is_token & follows_token
        pending_bits = is_token_end | is_line_feed
        while pending_bits:
            # A line feed can produce two entries in `ends`: the end of the preceding token, and an
            # end-of-document marker. To avoid branches, both are always written, and `end_count` is
            # incremented only for those that exist at this byte.
            bit = count_trailing_zeros(pending_bits)
            ends[np.uint64(end_count)] = offset + bit
            end_count += (is_token_end >> bit) & 1
            ends[np.uint64(end_count)] = offset + bit - 1
            end_count += (is_line_feed >> bit) & 1
            pending_bits &= pending_bits - 1
    return start_count


@compile_inline
def _get_token_id(buckets: Int64Array, bucket: int) -> int:
    """Return the id of the token in `bucket`, or -1 if the bucket is empty."""
    return (buckets[np.uint32(bucket), 1] & 0xFFFFFFFF) - 1


@compile_inline
def _set_bucket(buckets: Int64Array, bucket: int, key: tuple[int, int], token_id: int) -> None:
    """Store a token's packed `key` and its id plus 1 in a hash bucket, where 0 means empty."""
    buckets[bucket, 0] = key[0]
    buckets[bucket, 1] = key[1] + 1 + token_id


@compile_inline
def _has_same_suffix(
    data: UInt8Array, start: int, length: int, table: TokenTable, token_id: int
) -> bool:
    """Return whether a token has the same length and suffix as the stored token `token_id`.

    The suffix is the bytes from index _INLINE_BYTES on. The caller has already compared the first
    _INLINE_BYTES bytes, which are stored in the hash bucket.
    """
    stored_start = table.offsets[token_id]
    if table.offsets[token_id + 1] - stored_start != length:
        return False
    for offset in range(_INLINE_BYTES, length, 8):
        byte_count = length - offset
        stored_bytes = _load_padded_int64(table.token_bytes, stored_start + offset, byte_count)
        if stored_bytes != _load_padded_int64(data, start + offset, byte_count):
            return False
    return True


@compile_inline
def _find_bucket(
    data: UInt8Array, start: int, length: int, table: TokenTable, initial_bucket: int
) -> int:
    """Return the bucket that holds a token, or the empty bucket in which to insert it."""
    buckets = table.buckets
    bucket: Any = np.uint32(initial_bucket)
    key_head, key_tail = _pack_token_key(data, start, length)
    while buckets[bucket, 1]:
        key_difference = (buckets[bucket, 0] ^ key_head) | ((buckets[bucket, 1] ^ key_tail) >> 32)
        if key_difference == 0:
            token_id = _get_token_id(buckets, bucket)
            if length <= _INLINE_BYTES or _has_same_suffix(data, start, length, table, token_id):
                break
        bucket = np.uint32((bucket + 1) & (len(buckets) - 1))
    return bucket


@compile_inline
def _compute_initial_buckets(
    data: UInt8Array, starts: Int64Array, ends: Int64Array, bucket_count: int, out: Int32Array
) -> None:
    """Hash all tokens in a separate pass, so that the probing pass can prefetch their buckets."""
    for index in range(len(starts)):
        length = max(0, ends[index] - starts[index])
        out[index] = _compute_initial_bucket(data, starts[index], length, bucket_count)


@compile_entry_point
def look_up_tokens(
    data: UInt8Array, starts: Int64Array, ends: Int64Array, table: TokenTable, ids: Int32Array
) -> None:
    """Write each token's id, UNKNOWN_ID or END_OF_DOCUMENT to `ids`. Threads may share `table`."""
    buckets = table.buckets
    token_count = len(starts)
    _compute_initial_buckets(data, starts, ends, len(buckets), ids)
    for index in range(token_count):
        prefetch(buckets, ids[min(index + _PREFETCH_DISTANCE, token_count - 1)], 0)
        start = starts[index]
        length = ends[index] - start
        if length < 0:
            ids[index] = END_OF_DOCUMENT
        else:
            token_id = _get_token_id(buckets, _find_bucket(data, start, length, table, ids[index]))
            ids[index] = UNKNOWN_ID if token_id < 0 else token_id


@compile_entry_point
def intern_tokens(
    data: UInt8Array, starts: Int64Array, ends: Int64Array, table: TokenTable, entry_count: int,
    ids: Int32Array,
) -> int:  # fmt: skip
    """Write each token's id to `ids`, insert the new tokens, and return the new `entry_count`.

    `table` holds `entry_count` tokens, and must have enough capacity even if every token is new.
    """
    buckets = table.buckets
    token_count = len(starts)
    _compute_initial_buckets(data, starts, ends, len(buckets), ids)
    for index in range(token_count):
        prefetch(buckets, ids[min(index + _PREFETCH_DISTANCE, token_count - 1)], 0)
        start = starts[index]
        length = ends[index] - start
        bucket = _find_bucket(data, start, length, table, ids[index])
        if _get_token_id(buckets, bucket) < 0:
            _set_bucket(buckets, bucket, _pack_token_key(data, start, length), entry_count)
            stored_start = table.offsets[entry_count]
            for offset in range(length):
                table.token_bytes[stored_start + offset] = data[start + offset]
            entry_count += 1
            table.offsets[entry_count] = stored_start + length
        ids[index] = _get_token_id(buckets, bucket)
    return entry_count


@compile_entry_point
def rehash_tokens(table: TokenTable, entry_count: int) -> None:
    """Insert the first `entry_count` stored tokens into `table.buckets`, which must be empty."""
    buckets = table.buckets
    for token_id in range(entry_count):
        start = table.offsets[token_id]
        length = table.offsets[token_id + 1] - start
        bucket = _compute_initial_bucket(table.token_bytes, start, length, len(buckets))
        while buckets[bucket, 1]:
            bucket = (bucket + 1) & (len(buckets) - 1)
        _set_bucket(buckets, bucket, _pack_token_key(table.token_bytes, start, length), token_id)


@compile_entry_point
def count_token_ids(ids: Int32Array, counts: Int64Array) -> None:
    """Add the occurrences of id n to `counts[n + 1]`. `counts[0]` counts END_OF_DOCUMENT."""
    for token_id in ids:
        counts[np.uint32(token_id + 1)] += 1


@compile_entry_point
def remap_token_ids(ids: Int32Array, id_map: Int32Array, previous_id: int, out: Int32Array) -> int:
    """Write `id_map[ids]` to `out` without DROPPED_ID or empty documents, and return the length.

    `id_map[-1]` is the entry for END_OF_DOCUMENT. `previous_id` is the last id of the output of
    the preceding chunk.
    """
    length = 0
    for old_id in ids:
        new_id = id_map[old_id]
        out[np.uint64(length)] = new_id
        is_kept = (new_id != DROPPED_ID) & (
            (new_id != END_OF_DOCUMENT) | (previous_id != END_OF_DOCUMENT)
        )
        previous_id = new_id if is_kept else previous_id
        length += is_kept
    return length
