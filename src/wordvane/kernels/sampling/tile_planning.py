"""Selection of the output rows that each training example is scored against.

A tile is a range of examples that share their output rows, and is scored as one matrix product.
This is the only kernel code that differs between objectives, and each has one `_plan_` function
here. It takes the examples from `start` up to `stop`, lists their output rows in `tiles.read_rows`
from index `read_index` on, and fills the other fields of the `TilePlan`. It returns the number of
tiles and the index after the last listed row.
"""

import numpy as np

from wordvane.kernels.compiler.jit import compile_inline, compile_kernel
from wordvane.kernels.compiler.simd import slice_unchecked
from wordvane.kernels.sampling.log_uniform import compute_logit_offset, sample_distinct_words
from wordvane.kernels.sampling.random_numbers import generate_random_bits, sample_from_alias_table
from wordvane.kernels.sampling.windows import get_offset_index
from wordvane.kernels.state import (
    MASKED_LOGIT,
    Examples,
    ModelConfig,
    NoiseSamples,
    SamplingTables,
    TilePlan,
)

NEGATIVE_SAMPLING_ID, HIERARCHICAL_SOFTMAX_ID, SAMPLED_SOFTMAX_ID, FULL_SOFTMAX_ID = range(4)

# Each negative sample is used by up to NOISE_REUSE_COUNT examples, so that fewer rows have to be
# fetched from memory. Those examples are NOISE_REUSE_DISTANCE apart. Adjacent examples have most of
# their inputs in common, and sharing samples between them would lower the quality of the vectors.
NOISE_REUSE_COUNT = 5
NOISE_REUSE_DISTANCE = 11


@compile_inline
def _get_first_output_row(model_config: ModelConfig, examples: Examples, example: int) -> int:
    """Return the first row of the output matrix that an example is scored against."""
    layout = model_config.layout
    if not model_config.has_per_offset_outputs:
        return layout.output_offset
    target_offset = -examples.input_offsets[examples.input_starts[example]]
    matrix_index = get_offset_index(target_offset, model_config.window)
    return layout.output_offset + layout.output_count * matrix_index


@compile_kernel
def _plan_negative_sampling_tiles(
    start: int, stop: int, read_index: int, seed: int, model_config: ModelConfig,
    tables: SamplingTables, examples: Examples, noise: NoiseSamples, tiles: TilePlan,
) -> tuple[int, int]:  # fmt: skip
    """List in `tiles` each example's output rows: its target and then its negative samples.

    Each example from `start` up to `stop` is one tile, the unit that is scored as one matrix
    product. Returns the number of tiles and the index after the last row listed in
    `tiles.read_rows`.

    To reduce memory reads, each negative sample is reused by up to NOISE_REUSE_COUNT examples that
    are NOISE_REUSE_DISTANCE examples apart. A sample that equals the example's target gets the
    label 0, so the loss ignores it.
    """
    tile_count = stop - start
    negative_count, output_offset = model_config.negative_count, model_config.layout.output_offset
    reuse_distance = min(NOISE_REUSE_DISTANCE, tile_count)
    sequence_count = (negative_count + NOISE_REUSE_COUNT - 1) // NOISE_REUSE_COUNT
    sequence_length = tile_count + reuse_distance * ((negative_count - 1) // sequence_count)
    for index in range(sequence_count * sequence_length):
        random_bits = generate_random_bits(seed, index)
        noise.word_ids[index] = sample_from_alias_table(random_bits, tables.alias_table)

    output_count = negative_count + 1
    rows = slice_unchecked(tiles.read_rows, read_index, tile_count * output_count)
    labels = slice_unchecked(tiles.labels_or_logit_offsets, read_index, len(rows))
    for tile in range(tile_count):
        target_index = np.uint64(tile * output_count)
        rows[target_index] = output_offset + examples.target_ids[np.uint64(start + tile)]
        labels[target_index] = 1
        tiles.example_starts[tile] = start + tile
        tiles.output_starts[tile] = read_index + tile * output_count
        tiles.output_counts[tile] = output_count
    for column in range(1, output_count):
        reuse_index, sequence = divmod(column - 1, sequence_count)
        sample_end = (sequence + 1) * sequence_length - reuse_index * reuse_distance
        samples = slice_unchecked(noise.word_ids, sample_end - tile_count, tile_count)
        for tile in range(tile_count):
            row = np.int32(output_offset + samples[tile])
            is_negative = row != rows[np.uint64(tile * output_count)]
            rows[np.uint64(tile * output_count + column)] = row
            labels[np.uint64(tile * output_count + column)] = -np.float32(is_negative)

    # A word-order model has a separate output matrix for each position of the target word relative
    # to the input word. The row indices computed above refer to the first matrix, so add the
    # distance to the matrix that each example uses.
    if model_config.has_per_offset_outputs:
        for tile in range(tile_count):
            row_shift = _get_first_output_row(model_config, examples, start + tile) - output_offset
            for column in range(output_count):
                rows[tile * output_count + column] += row_shift
    return tile_count, read_index + len(rows)


@compile_kernel
def _plan_hierarchical_softmax_tiles(
    start: int, stop: int, read_index: int, model_config: ModelConfig, tables: SamplingTables,
    examples: Examples, tiles: TilePlan,
) -> tuple[int, int]:  # fmt: skip
    """List in `tiles` each example's output rows: the nodes on its target's Huffman path.

    Each example is one tile, the unit that is scored as one matrix product. A node has the label 1
    if the path takes its branch 0, and -1 for branch 1. Returns the number of tiles and the index
    after the last row listed in `tiles.read_rows`.
    """
    for tile in range(stop - start):
        target_id = examples.target_ids[start + tile]
        first_row = _get_first_output_row(model_config, examples, start + tile)
        path_start = tables.huffman_path_starts[target_id]
        path_length = tables.huffman_path_starts[target_id + 1] - path_start
        path = slice_unchecked(tables.huffman_paths, path_start, path_length)
        rows = slice_unchecked(tiles.read_rows, read_index, path_length)
        labels = slice_unchecked(tiles.labels_or_logit_offsets, read_index, path_length)
        for column in range(len(path)):
            node, branch = path[column] >> 1, path[column] & 1
            rows[column] = first_row + node
            labels[column] = 1 - 2 * branch
        tiles.example_starts[tile] = start + tile
        tiles.output_starts[tile] = read_index
        tiles.output_counts[tile] = path_length
        read_index += path_length
    return stop - start, read_index


@compile_inline
def _find_tile_end(start: int, stop: int, model_config: ModelConfig, examples: Examples) -> int:
    """Return the exclusive end of a tile: the examples from `start` that share one matrix product.

    It has at most `examples_per_tile` examples, which must all use the same output matrix.
    """
    first_row = _get_first_output_row(model_config, examples, start)
    max_end = min(stop, start + model_config.examples_per_tile)
    end = start + 1
    while end < max_end and _get_first_output_row(model_config, examples, end) == first_row:
        end += 1
    return end


@compile_kernel
def _plan_sampled_softmax_tiles(
    start: int, stop: int, read_index: int, seed: int, starts_batch: bool,
    model_config: ModelConfig, tables: SamplingTables, examples: Examples, noise: NoiseSamples,
    tiles: TilePlan,
) -> tuple[int, int]:  # fmt: skip
    """Split examples into tiles (ranges that share output rows), and list those rows in `tiles`.

    A tile's outputs are the sampled candidates and then the target of each example. The targets
    have masked logits, and each example unmasks only its own. Candidates are sampled once per
    batch, or once per tile if there are no batches. Returns the number of tiles and the index after
    the last row listed in `tiles.read_rows`.
    """
    negative_count = model_config.negative_count
    tile = 0
    while start < stop:
        if model_config.batch_size == 0 or (starts_batch and tile == 0):
            sample_distinct_words(generate_random_bits(seed, tile), model_config, tables, noise)
        first_row = _get_first_output_row(model_config, examples, start)
        tile_end = _find_tile_end(start, stop, model_config, examples)
        output_count = negative_count + tile_end - start
        rows = slice_unchecked(tiles.read_rows, read_index, output_count)
        logit_offsets = slice_unchecked(tiles.labels_or_logit_offsets, read_index, output_count)
        for column in range(negative_count):
            rows[column] = first_row + noise.word_ids[column]
            logit_offsets[column] = noise.logit_offsets[column]
        for example in range(start, tile_end):
            target_id = examples.target_ids[example]
            column = negative_count + example - start
            rows[column] = first_row + target_id
            logit_offsets[column] = MASKED_LOGIT
            tiles.target_columns[example] = column
            tiles.accidental_hit_columns[example] = noise.column_by_word[target_id] - 1
            tiles.target_logit_offsets[example] = compute_logit_offset(
                target_id, noise.trial_count[0], model_config
            )
        tiles.example_starts[tile] = start
        tiles.output_starts[tile] = read_index
        tiles.output_counts[tile] = output_count
        tile += 1
        read_index += output_count
        start = tile_end
    return tile, read_index


@compile_kernel
def _plan_full_softmax_tiles(
    start: int, stop: int, read_index: int, model_config: ModelConfig, examples: Examples,
    tiles: TilePlan,
) -> tuple[int, int]:  # fmt: skip
    """Split examples into tiles, ranges that are scored together against a whole output matrix.

    All tiles share one list of the output rows in `tiles.read_rows`. Returns the number of tiles
    and the index after that list.
    """
    layout = model_config.layout
    output_row_count = layout.extra_offset - layout.output_offset
    for index in range(output_row_count):
        tiles.read_rows[read_index + index] = layout.output_offset + index
        tiles.labels_or_logit_offsets[read_index + index] = 0
    tile = 0
    while start < stop:
        tile_end = _find_tile_end(start, stop, model_config, examples)
        for example in range(start, tile_end):
            tiles.target_columns[example] = examples.target_ids[example]
            tiles.target_logit_offsets[example] = 0
            tiles.accidental_hit_columns[example] = -1
        first_row = _get_first_output_row(model_config, examples, start)
        tiles.example_starts[tile] = start
        tiles.output_starts[tile] = read_index + first_row - layout.output_offset
        tiles.output_counts[tile] = layout.output_count
        tile += 1
        start = tile_end
    return tile, read_index + output_row_count


@compile_kernel
def _deduplicate_hidden_vectors(tile_count: int, examples: Examples, tiles: TilePlan) -> None:
    """Let consecutive examples share one hidden vector if they have the same inputs.

    A center word that predicts several context words is then scored only once. Sharing stays within
    a tile, a range of examples that are scored against the same output rows.
    """
    may_share = len(examples.repeats_inputs) > 0
    for tile in range(tile_count):
        first_example = tiles.example_starts[tile]
        tiles.hidden_counts[tile] = tiles.shared_hidden_counts[first_example] = 1
        for example in range(first_example + 1, tiles.example_starts[tile + 1]):
            if may_share and examples.repeats_inputs[example]:
                tiles.shared_hidden_counts[first_example] += 1
            else:
                first_example = example
                tiles.shared_hidden_counts[example] = 1
                tiles.hidden_counts[tile] += 1


@compile_inline
def plan_tiles(
    start: int, stop: int, seed: int, starts_batch: bool, model_config: ModelConfig,
    tables: SamplingTables, examples: Examples, noise: NoiseSamples, tiles: TilePlan,
) -> tuple[int, int]:  # fmt: skip
    """List in `tiles` the weight rows that the examples from `start` up to `stop` will read.

    The examples are divided into tiles, ranges that are scored against the same output rows. `seed`
    seeds the negative samples. Returns the number of tiles, and the number of rows listed in
    `tiles.read_rows`.
    """
    extra_count = model_config.hidden_bias_row_count + model_config.position_row_count
    for index in range(extra_count):
        tiles.read_rows[index] = model_config.layout.extra_offset + index
    input_start = examples.input_starts[start]
    input_count = examples.input_starts[stop] - input_start
    source = slice_unchecked(examples.input_rows, input_start, input_count)
    destination = slice_unchecked(tiles.read_rows, extra_count, input_count)
    for index in range(len(source)):
        destination[index] = source[index]

    read_index = extra_count + input_count
    if model_config.objective_id == NEGATIVE_SAMPLING_ID:
        tile_count, row_count = _plan_negative_sampling_tiles(
            start, stop, read_index, seed, model_config, tables, examples, noise, tiles
        )
    elif model_config.objective_id == HIERARCHICAL_SOFTMAX_ID:
        tile_count, row_count = _plan_hierarchical_softmax_tiles(
            start, stop, read_index, model_config, tables, examples, tiles
        )
    elif model_config.objective_id == SAMPLED_SOFTMAX_ID:
        tile_count, row_count = _plan_sampled_softmax_tiles(
            start, stop, read_index, seed, starts_batch, model_config, tables, examples, noise,
            tiles,
        )  # fmt: skip
    else:
        tile_count, row_count = _plan_full_softmax_tiles(
            start, stop, read_index, model_config, examples, tiles
        )
    tiles.example_starts[tile_count] = stop
    if model_config.uses_softmax:
        _deduplicate_hidden_vectors(tile_count, examples, tiles)
    return tile_count, row_count
