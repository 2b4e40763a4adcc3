"""Division of CBOW windows into blocks, and sampling of their negative words.

A block is a run of consecutive windows that are computed from the same prefix sums. Within it, a
group is a set of windows that share their negative samples. `sgd.cbow_blocks` trains them.
"""

import numpy as np

from wordvane.kernels.compiler.jit import compile_inline, compile_kernel
from wordvane.kernels.compiler.simd import SIMD_WIDTH, slice_unchecked
from wordvane.kernels.sampling.random_numbers import generate_random_bits, sample_from_alias_table
from wordvane.kernels.state import BlockPlan, ModelConfig, SamplingTables, WindowBounds
from wordvane.runtime.array_types import UInt8Array

# At most this many CBOW windows share negative samples, so that their target scores fit in one SIMD
# vector.
MAX_GROUP_SIZE = SIMD_WIDTH
GROUPS_PER_BLOCK = 8
# CBOW trains consecutive context windows in blocks, each normally divided into GROUPS_PER_BLOCK
# groups of windows that share negative samples. The last block of a corpus slice may have up to
# MAX_GROUPS_PER_BLOCK groups, so that the remaining windows do not form a very short block.
MAX_GROUPS_PER_BLOCK = 11
# Repeated words and bigrams are counted in a hash table of this size. A collision only ends a block
# (a run of CBOW windows that are trained together) earlier than necessary.
REPEAT_COUNTER_COUNT = 8192
# In a block of consecutive CBOW windows, all gradients of a word are computed from the same
# weights, so their sum overshoots if the word repeats too often. The block therefore ends when
# learning_rate * (mean number of updates per word) exceeds this limit, which is rare in natural
# text.
_MAX_RATE_WEIGHTED_UPDATES = 3.0
# A block of consecutive CBOW windows is ended early if its text is too repetitive. In that
# repetition score, a repeated bigram counts this many times as much as a repeated word, because its
# occurrences produce gradients with the same direction.
_BIGRAM_REPEAT_WEIGHT = 4


@compile_inline
def compute_group_count(block_length: int, model_config: ModelConfig) -> int:
    """Return into how many groups a run of `block_length` consecutive CBOW windows is divided.

    The windows of a group, at most `model_config.group_size`, share their negative samples.
    """
    min_group_count = (block_length + model_config.group_size - 1) // model_config.group_size
    return min(block_length, max(GROUPS_PER_BLOCK, min_group_count))


@compile_inline
def find_token_range(start_window: int, stop_window: int, bounds: WindowBounds) -> tuple[int, int]:
    """Return the half-open range of token positions that a range of windows covers."""
    start, stop = bounds.left_bounds[start_window], bounds.right_bounds[start_window]
    for window in range(np.uint64(start_window), np.uint64(stop_window)):
        start = min(start, bounds.left_bounds[window])
        stop = max(stop, bounds.right_bounds[window])
    return start, stop


@compile_inline
def _find_block_end(
    start: int,
    max_end: int,
    max_mean_repeats: float,
    bounds: WindowBounds,
    repeat_counts: UInt8Array,
) -> int:
    """Return the exclusive end of a block, a run of CBOW windows that are trained together.

    The block begins with window `start`, and ends before `max_end` if its center words repeat too
    often. The measure, limited by `max_mean_repeats`, is the mean number of times that a window's
    center word occurs in the block, plus a term for repeated bigrams. `repeat_counts` is scratch
    memory.
    """
    for index in range(REPEAT_COUNTER_COUNT):
        repeat_counts[index] = 0
    # `repeat_total` measures repetition as the sum of the squared word counts, plus a term for
    # bigrams. A word whose count rises from n to n + 1 adds 2n + 1.
    repeat_total = np.int64(0)
    previous_word = 0
    end = start
    while end == start or (end < max_end and repeat_total <= max_mean_repeats * (end - start)):
        word = bounds.tokens[np.uint32(bounds.centers[np.uint64(end)])]
        bigram_hash = (word * 0x9E3779B1 + previous_word * 0x85EBCA6B) >> 16
        word_index = np.uint32(word & (REPEAT_COUNTER_COUNT - 1))
        bigram_index = np.uint32(bigram_hash & (REPEAT_COUNTER_COUNT - 1))
        word_count = np.int64(repeat_counts[word_index])
        bigram_count = np.int64(repeat_counts[bigram_index])
        repeat_total += 1 + 2 * word_count + 2 * _BIGRAM_REPEAT_WEIGHT * bigram_count
        repeat_counts[word_index] += 1
        repeat_counts[bigram_index] += 1
        previous_word = word
        end += 1
    return end


@compile_kernel
def plan_blocks(
    window_count: int, seed: int, learning_rate: float, model_config: ModelConfig,
    tables: SamplingTables, bounds: WindowBounds, blocks: BlockPlan,
) -> int:  # fmt: skip
    """Split `window_count` CBOW windows into blocks (runs that are trained together).

    `blocks.block_ends` receives the end of each block. `blocks.read_rows` receives the indices of
    the weight rows that training will read: the input row of each token, and then, for each group
    of windows that share negative samples, those samples and the windows' targets. `seed` seeds the
    negative samples. Returns the number of listed rows.
    """
    read_rows, output_offset = blocks.read_rows, model_config.layout.output_offset
    start_position, stop_position = find_token_range(0, window_count, bounds)
    tokens = slice_unchecked(bounds.tokens, start_position, stop_position - start_position)
    for index in range(len(tokens)):
        read_rows[index] = tokens[index]

    updates_per_token = model_config.window + model_config.negative_count
    max_mean_repeats = _MAX_RATE_WEIGHTED_UPDATES / (learning_rate * updates_per_token)
    row_count = len(tokens)
    start = block = 0
    while start < window_count:
        is_last = window_count - start <= MAX_GROUPS_PER_BLOCK * model_config.group_size
        max_end = window_count if is_last else start + GROUPS_PER_BLOCK * model_config.group_size
        end = _find_block_end(start, max_end, max_mean_repeats, bounds, blocks.repeat_counts)
        group_count = compute_group_count(end - start, model_config)
        for first_window in range(start, start + group_count):
            noise_rows = slice_unchecked(read_rows, row_count, model_config.shared_negative_count)
            for index in range(len(noise_rows)):
                random_bits = generate_random_bits(seed, row_count + index)
                noise_word = sample_from_alias_table(random_bits, tables.alias_table)
                noise_rows[index] = output_offset + noise_word
            row_count += len(noise_rows)
            window = first_window
            while window < end:
                center = np.uint32(bounds.centers[np.uint64(window)])
                read_rows[np.uint64(row_count)] = output_offset + bounds.tokens[center]
                row_count += 1
                window += group_count
        blocks.block_ends[block] = end
        block += 1
        start = end
    return row_count
