"""Counter-based random numbers, shuffling and alias sampling.

A random value depends only on a seed and a counter, and so not on the thread that computes it.
"""

import numpy as np

from wordvane.kernels.compiler.jit import compile_entry_point, compile_inline, compile_kernel
from wordvane.runtime.array_types import Float64Array, Int64Array, UInt32Array

# Each `_STREAM` constant identifies one use of random numbers, such as shuffling or subsampling.
# `generate_random_bits(seed, constant)` derives an independent seed for that use.
SHARD_ORDER_STREAM = 0
SUBSAMPLING_STREAM = 1
WINDOW_RADIUS_STREAM = 2
CONTEXT_SELECTION_STREAM = 3
NOISE_STREAM = 4

# Shards (slices of the corpus) are shuffled within ranges of this many, so that reads stay local if
# the corpus is on disk.
_SHUFFLE_BLOCK_SIZE = 1 << 16


@compile_inline
def generate_random_bits(seed: int, counter: int) -> int:
    """Return output number `counter` of the SplitMix64 generator. It can serve as a new `seed`."""
    state = np.uint64(seed) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(state ^ (state >> np.uint64(31)))  # type: ignore[return-value]


@compile_inline
def scale_to_range(random_bits: int, limit: int) -> int:
    """Map the low 32 bits of `random_bits` to an integer in [0, limit)."""
    return ((random_bits & 0xFFFFFFFF) * limit) >> 32


@compile_inline
def sample_from_alias_table(random_bits: int, table: UInt32Array) -> int:
    """Return a word id: select a range of equally likely words by the alias method, then one word.

    The columns of `table` are the acceptance threshold, the alias (the row to use on rejection),
    the range's first word id and its length.
    """
    index = np.uint32(scale_to_range(random_bits, len(table)))
    is_accepted = np.uint32(random_bits >> 32) < table[index, 0]
    # This is `index if is_accepted else alias` without a branch, which would be mispredicted.
    entry = np.uint32(table[index, 1] ^ ((table[index, 1] ^ index) & -np.int64(is_accepted)))
    # All 64 random bits have been used to select the table row. Multiplication by an odd constant
    # mixes them into new bits, which select a word in that row's range.
    mixed_bits = (random_bits * 0x2545F4914F6CDD1D) >> 32
    return table[entry, 2] + scale_to_range(mixed_bits, table[entry, 3])


@compile_kernel
def _permute_index(index: int, count: int, seed: int) -> int:
    """Return the image of `index` under a pseudorandom permutation of range(count).

    This is cycle walking: a bijection on a power-of-two range repeats until the result is in range.
    """
    bit_count = 1
    while (1 << bit_count) < count:
        bit_count += 1
    while True:
        for round_index in range(4):
            round_bits = generate_random_bits(seed, round_index)
            index = (index * (round_bits | 1) + (round_bits >> 32)) & ((1 << bit_count) - 1)
            index ^= index >> ((bit_count + 1) // 2)
        if index < count:
            return index


@compile_kernel
def get_shuffled_shard_index(position: int, shard_count: int, seed: int) -> int:
    """Return the index of the shard (corpus slice) at `position` in a random order set by `seed`.

    Ranges of _SHUFFLE_BLOCK_SIZE shards are permuted, and so are the shards within each range.
    """
    block = position // _SHUFFLE_BLOCK_SIZE
    full_block_count = shard_count // _SHUFFLE_BLOCK_SIZE
    if block < full_block_count:
        block = _permute_index(block, full_block_count, seed)
    block_start = block * _SHUFFLE_BLOCK_SIZE
    block_length = min(_SHUFFLE_BLOCK_SIZE, shard_count - block_start)
    block_seed = generate_random_bits(seed, ~block)
    return block_start + _permute_index(position % _SHUFFLE_BLOCK_SIZE, block_length, block_seed)


@compile_entry_point
def fill_alias_table(masses: Float64Array, order: Int64Array, table: UInt32Array) -> None:
    """Fill the threshold and alias columns of `table` by Walker's alias method.

    `masses` are the probabilities scaled to a mean of 1, and are overwritten. `order` sorts them
    in descending order. Each entry of `table` must initially be its own alias.
    """
    donor_position = 0
    smallest_position = len(masses) - 1
    while donor_position < smallest_position:
        # In the construction of an alias table, probabilities are scaled to a mean of 1. The
        # `recipient` entry has a mass below 1, and takes the missing mass from `donor`, which
        # becomes its alias. A donor whose own mass falls below 1 becomes the next recipient.
        donor = order[donor_position]
        recipient = donor if masses[donor] < 1 else order[smallest_position]
        if masses[recipient] >= 1:
            break
        if recipient == donor:
            donor_position += 1
        else:
            smallest_position -= 1
        table[recipient, 0] = np.uint32(max(0.0, masses[recipient]) * 2.0**32)
        table[recipient, 1] = order[donor_position]
        masses[order[donor_position]] -= 1 - masses[recipient]
