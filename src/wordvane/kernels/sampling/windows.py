"""The example generator of word2vec: subsampling of frequent words, then context windows.

Every random number is a function of the seed, the epoch and a position in the corpus. A window can
therefore reach into a neighbouring shard (a slice of the corpus), and see the same subsampled text
as that shard does.
"""

import numpy as np

from wordvane.kernels import state
from wordvane.kernels.compiler.jit import compile_inline, compile_kernel
from wordvane.kernels.compiler.simd import (
    SIMD_WIDTH,
    count_set_bits,
    count_trailing_zeros,
    load,
    select_prefix,
    slice_unchecked,
    store,
    store_range_excluding,
)
from wordvane.kernels.sampling.random_numbers import (
    CONTEXT_SELECTION_STREAM,
    SUBSAMPLING_STREAM,
    WINDOW_RADIUS_STREAM,
    generate_random_bits,
    scale_to_range,
)
from wordvane.kernels.state import END_OF_DOCUMENT, Examples, WindowBounds, WindowConfig
from wordvane.runtime.array_types import Int32Array, UInt32Array

_MASK_BITS = 64

get_offset_index = compile_inline(state.get_offset_index)


@compile_inline
def _draw_subsampling_value(seed: int, position: int) -> int:
    """Return the random 31-bit value that decides if subsampling keeps the token at `position`."""
    return generate_random_bits(seed, position) & 0x7FFFFFFF


@compile_inline
def _is_token_kept(
    token_id: int, random_value: int, keep_thresholds: UInt32Array, vocabulary_size: int
) -> bool:
    """Return whether a token is in the vocabulary and survives subsampling of frequent words."""
    # As an unsigned integer, the negative id END_OF_DOCUMENT is huge, so this one comparison
    # rejects it too.
    is_in_vocabulary = np.uint32(token_id) < np.uint32(vocabulary_size)
    threshold = keep_thresholds[min(np.uint32(token_id), np.uint32(len(keep_thresholds) - 1))]
    return is_in_vocabulary & (random_value < threshold)


@compile_kernel
def _collect_context_tokens(
    token_ids: Int32Array, position: int, direction: int, keep_thresholds: UInt32Array,
    vocabulary_size: int, seed: int, margin: Int32Array,
) -> int:  # fmt: skip
    """Fill `margin` with the tokens that subsampling keeps from `position` on; return their count.

    They are the context beyond one end of a corpus slice. `direction` is 1 (rightwards) or -1
    (leftwards). The search stops at the edge of the document.
    """
    count = 0
    while count < len(margin) and 0 <= position < len(token_ids):
        token_id = token_ids[position]
        if token_id == END_OF_DOCUMENT:
            break
        margin[count] = token_id
        random_value = _draw_subsampling_value(seed, position)
        count += _is_token_kept(token_id, random_value, keep_thresholds, vocabulary_size)
        position += direction
    return count


@compile_inline
def _subsample_shard(
    token_ids: Int32Array, start: int, stop: int, keep_thresholds: UInt32Array, seed: int,
    window_config: WindowConfig, bounds: WindowBounds,
) -> tuple[int, int, int]:  # fmt: skip
    """Subsample token_ids[start:stop], and write the kept tokens to bounds.tokens[window:end].

    Up to `window` kept tokens from outside that slice (the shard) are added on each side as
    context. Fills `bounds.document_ends`, and returns the index of the first context token, `end`
    and the document count.
    """
    tokens, document_ends = bounds.tokens, bounds.document_ends
    window, vocabulary_size = window_config.window, window_config.vocabulary_size
    # `left_bounds` can serve as scratch memory, because the caller fills it only after this call.
    scratch = bounds.left_bounds
    for index in range(stop - start):
        scratch[index] = _draw_subsampling_value(seed, start + index)

    end = window
    document_count = 0
    for offset in range(0, stop - start, _MASK_BITS):
        # Whether subsampling keeps each token is first collected in a bit mask, so that the stores
        # below do not have to wait for the lookups in `keep_thresholds`.
        chunk = slice_unchecked(token_ids, start + offset, min(_MASK_BITS, stop - start - offset))
        kept_mask = separator_mask = 0
        for bit in range(len(chunk)):
            random_value = scratch[np.uint64(offset + bit)]
            is_kept = _is_token_kept(chunk[bit], random_value, keep_thresholds, vocabulary_size)
            kept_mask |= is_kept << bit
            separator_mask |= (chunk[bit] == END_OF_DOCUMENT) << bit
        # `x & -x` is the lowest set bit of x, and `x & (x - 1)` is x without that bit.
        while separator_mask:
            bits_before_separator = (separator_mask & -separator_mask) - 1
            document_ends[document_count] = end + count_set_bits(kept_mask & bits_before_separator)
            document_count += 1
            separator_mask &= separator_mask - 1
        while kept_mask:
            tokens[np.uint64(end)] = chunk[np.uint64(count_trailing_zeros(kept_mask))]
            end += 1
            kept_mask &= kept_mask - 1
    if end == window:
        return window, end, 0

    reversed_left_margin = slice_unchecked(scratch, 0, window)
    left_count = _collect_context_tokens(
        token_ids, start - 1, -1, keep_thresholds, vocabulary_size, seed, reversed_left_margin
    )
    for index in range(left_count):
        tokens[window - 1 - index] = reversed_left_margin[index]
    right_margin = slice_unchecked(tokens, end, window)
    document_ends[document_count] = end + _collect_context_tokens(
        token_ids, stop, 1, keep_thresholds, vocabulary_size, seed, right_margin
    )
    return window - left_count, end, document_count + 1


@compile_kernel
def compute_window_bounds(
    token_ids: Int32Array, shard: int, epoch: int, keep_thresholds: UInt32Array,
    window_config: WindowConfig, bounds: WindowBounds,
) -> int:  # fmt: skip
    """Fill `bounds` with the context windows of one corpus slice, and return their number.

    The slice has the index `shard`. Frequent words are subsampled first, and each remaining token
    that has context becomes the center of a window.
    """
    window = window_config.window
    epoch_seed = generate_random_bits(window_config.seed, epoch)
    subsampling_seed = generate_random_bits(epoch_seed, SUBSAMPLING_STREAM)
    radius_seed = generate_random_bits(epoch_seed, WINDOW_RADIUS_STREAM)
    start = shard * window_config.shard_length
    stop = min(len(token_ids), start + window_config.shard_length)
    document_start, shard_end, document_count = _subsample_shard(
        token_ids, start, stop, keep_thresholds, subsampling_seed, window_config, bounds
    )
    min_edge_distance = window if window_config.requires_full_windows else 0
    window_count = 0
    for document in range(document_count):
        document_end = bounds.document_ends[document]
        first_center = max(document_start + min_edge_distance, window)
        center_end = min(document_end - min_edge_distance, shard_end)
        has_context = document_end - document_start > 1
        center_count = max(0, center_end - first_center) if has_context else 0
        centers = slice_unchecked(bounds.centers, window_count, center_count)
        left_bounds = slice_unchecked(bounds.left_bounds, window_count, center_count)
        right_bounds = slice_unchecked(bounds.right_bounds, window_count, center_count)
        for index in range(center_count):
            center = first_center + index
            random_bits = generate_random_bits(radius_seed, start + center - window)
            random_radius = 1 + scale_to_range(random_bits, window)
            radius = window if window_config.uses_fixed_window else random_radius
            centers[index] = center
            left_bounds[index] = max(document_start, center - radius)
            right_bounds[index] = min(document_end, center + radius + 1)
        document_start = document_end
        window_count += center_count
    return window_count


@compile_kernel
def _select_context_words(
    words: Int32Array, offsets: Int32Array, window_config: WindowConfig, seed: int
) -> int:
    """Select among one window's context `words`, and return the number of selected words.

    `uses_distinct_context` removes duplicates, and a positive `num_skips` samples at most that many
    words. The selected words and their `offsets` are moved to the front of their arrays.
    """
    count = len(words)
    if window_config.uses_distinct_context:
        count = 0
        for index in range(len(words)):
            match = 0
            while match < count and words[match] != words[index]:
                match += 1
            words[count], offsets[count] = words[index], offsets[index]
            count += match == count  # A duplicate is overwritten by the next word.
    if not 0 < window_config.num_skips < count:
        return count
    # This is selection sampling (Knuth's Algorithm S): each word is selected with the probability
    # (number of words still to select) / (number of words not yet visited).
    selected_count = 0
    for index in range(count):
        words[selected_count], offsets[selected_count] = words[index], offsets[index]
        random_index = scale_to_range(generate_random_bits(seed, index), count - index)
        selected_count += random_index < window_config.num_skips - selected_count
    return selected_count


def generate_window_examples(
    token_ids: Int32Array, shard: int, epoch: int, keep_thresholds: UInt32Array,
    bounds: WindowBounds, examples: Examples, window_config: WindowConfig,
) -> int:  # fmt: skip
    """Fill `examples` from the windows of corpus slice number `shard`, and return their number."""
    window, tokens = window_config.window, bounds.tokens
    input_rows, input_offsets = examples.input_rows, examples.input_offsets
    epoch_seed = generate_random_bits(window_config.seed, epoch)
    selection_seed = generate_random_bits(epoch_seed, CONTEXT_SELECTION_STREAM)
    window_count = compute_window_bounds(
        token_ids, shard, epoch, keep_thresholds, window_config, bounds
    )
    example_count = input_start = 0
    previous_position = -1
    for index in range(window_count):
        center, left = bounds.centers[index], bounds.left_bounds[index]
        center_word = tokens[np.uint32(center)]
        context_size = bounds.right_bounds[index] - left - 1
        # Copy the window's context tokens, without its center word, to `input_rows`. The loop
        # always copies enough for the maximum window size, because a random iteration count would
        # cause branch mispredictions. The next window overwrites the extra tokens. The float SIMD
        # operations used here preserve all bits, so they can copy int32 token ids.
        for offset in range(0, 2 * window, SIMD_WIDTH):
            position = left + offset
            unshifted, shifted = load(tokens, position), load(tokens, position + 1)
            words = select_prefix(center - position, unshifted, shifted)
            store(words, input_rows, input_start + offset)
            store_range_excluding(input_offsets, input_start + offset, position - center, 0)
        if window_config.uses_distinct_context or window_config.num_skips:
            counter = shard * window_config.shard_length + center - window
            context_size = _select_context_words(
                slice_unchecked(input_rows, input_start, context_size),
                slice_unchecked(input_offsets, input_start, context_size),
                window_config,
                generate_random_bits(selection_seed, counter),
            )

        context_end = input_start + context_size
        while input_start < context_end:
            example, first_input = np.uint64(example_count), np.uint64(input_start)
            input_end = min(context_end, input_start + window_config.max_input_count)
            examples.input_starts[example] = input_start
            examples.target_ids[example] = center_word
            # Swap the roles: the center word becomes the input, and the context word the target.
            if window_config.predicts_context:
                examples.target_ids[example] = input_rows[first_input]
                input_rows[first_input] = center_word
                input_offsets[first_input] = -input_offsets[first_input]
            if len(examples.repeats_inputs):
                # Set `repeats_inputs` if this example and the previous one have the same single
                # input token, so that they can share a hidden vector. `position` is that token's
                # index in `tokens`, or -1 if the example has several inputs.
                position = -1
                if window_config.predicts_context:
                    position = center
                elif input_end == input_start + 1:
                    position = center + input_offsets[first_input]
                examples.repeats_inputs[example] = position >= 0 and position == previous_position
                previous_position = position
            example_count += 1
            input_start = input_end
    examples.input_starts[example_count] = input_start
    return example_count
