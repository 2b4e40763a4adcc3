"""Helpers that train a backend on a small corpus, and repeat its steps with `reference`."""

from contextlib import closing
from functools import partial
from itertools import batched, chain, pairwise

import numpy as np

import reference
from reference import Example, Parameters
from wordvane.pipeline.model_builder import ModelBuilder
from wordvane.pipeline.setup import TrainingSetup
from wordvane.training.parameters import Weights

LEARNING_RATE = 0.1
_BASE_OPTIONS = {
    "epochs": 1,
    "workers": 1,
    "min_count": 1,
    "sample": 0.0,
    "schedule": "constant",
    "learning_rate": LEARNING_RATE,
}


def create_setup(documents, **options):
    return TrainingSetup.from_user_options(documents, _BASE_OPTIONS | options)


def randomize_weights(config, backend):
    generator = np.random.default_rng(config.options.seed)
    for array in vars(Weights.view_parameters(backend.parameters, config.model_config)).values():
        array[:] = generator.normal(0, config.model_config.dim**-0.25, array.shape)
    backend.push_parameters()


def create_config_and_backend(documents, **options):
    """Return a `TrainingConfig`, and its backend with random weights."""
    setup = create_setup(documents, **options)
    backend = ModelBuilder(setup).backend
    randomize_weights(setup.config, backend)
    return setup.config, backend


def copy_backend_weights(config, backend):
    weights = Weights.view_parameters(backend.pull_parameters(), config.model_config)
    return Parameters.from_weights(weights)


def assert_parameters_close(actual, expected, tolerance=1e-5):
    for array, expected_array in zip(actual.get_arrays(), expected.get_arrays(), strict=True):
        np.testing.assert_allclose(array, expected_array, rtol=tolerance, atol=tolerance)


def select_first_worker(buffers):
    """Return a tuple of per-worker arrays with only the row of worker 0 in each."""
    return type(buffers)(*(array[0] for array in buffers))


def iterate_planned_tiles(config, workers):
    """Yield the reference examples for each tile of the CPU backend's last plan.

    Only the examples and the negative samples are taken from the backend's buffers.
    """
    examples, tiles = select_first_worker(workers.examples), select_first_worker(workers.tiles)
    layout = config.model_config.layout
    tile_count = int(np.argmax(tiles.example_starts))
    for tile in range(tile_count):
        output_start = tiles.output_starts[tile]
        output_rows = tiles.read_rows[output_start : output_start + tiles.output_counts[tile]]
        output_ids = (output_rows - layout.output_offset) % layout.output_count
        first_logit_offset = tiles.labels_or_logit_offsets[output_start]
        yield [
            _make_reference_example(
                config, examples, indices, examples.target_ids[example], output_ids,
                first_logit_offset,
            )
            for example in range(tiles.example_starts[tile], tiles.example_starts[tile + 1])
            for indices in _group_input_indices(config, examples, example)
        ]  # fmt: skip


def _group_input_indices(config, examples, example):
    """Return, for each hidden vector of an example, the indices of its inputs in `examples`."""
    indices = np.arange(examples.input_starts[example], examples.input_starts[example + 1])
    return [indices] if config.model_config.combines_inputs else indices[:, None]


def _make_reference_example(config, examples, indices, target_id, output_ids, first_logit_offset):
    model_config, objective = config.model_config, config.options.objective
    input_ids = examples.input_rows[indices].tolist()
    fields = {}
    if len(examples.input_weights):
        fields["input_weights"] = examples.input_weights[indices].tolist()
    if config.options.word_order:
        all_offsets = [*range(-model_config.window, 0), *range(1, model_config.window + 1)]
        offsets = examples.input_offsets[indices]
        fields["position_indices"] = [all_offsets.index(offset) for offset in offsets]
        if model_config.has_per_offset_outputs:
            fields["output_matrix_index"] = all_offsets.index(-offsets[0])

    if objective == "negative":
        noise_ids = output_ids[1:]
        return reference.make_negative_sampling_example(input_ids, target_id, noise_ids, **fields)
    if objective == "hierarchical":
        start, stop = config.sampling_tables.huffman_path_starts[target_id : target_id + 2]
        path = config.sampling_tables.huffman_paths[start:stop]
        return Example(input_ids, path >> 1, 1 - 2 * (path & 1), **fields)
    if objective == "softmax":
        all_ids = range(model_config.layout.output_count)
        return reference.make_softmax_example(input_ids, target_id, all_ids, **fields)
    assert objective == "sampled-softmax", f"reference.py does not implement {objective!r}."
    candidate_ids = output_ids[: model_config.negative_count]
    get_count = _infer_expected_count_function(model_config, candidate_ids[0], first_logit_offset)
    return reference.make_softmax_example(input_ids, target_id, candidate_ids, get_count, **fields)


def _infer_expected_count_function(model_config, word_id, logit_offset):
    """Return the expected count function whose trial count best explains one logit offset."""
    compute_count = partial(
        reference.compute_expected_count,
        output_count=model_config.layout.output_count,
        sample_count=model_config.negative_count,
    )
    trial_count = min(
        range(model_config.negative_count, 400),
        key=lambda count: abs(np.log(compute_count(word_id, trial_count=count)) + logit_offset),
    )
    return partial(compute_count, trial_count=trial_count)


def iterate_planned_blocks(config, workers):
    """Yield the groups of reference examples for each CBOW block of the backend's last plan.

    Only the windows, block ends and negative samples are taken from the backend's buffers.
    """
    bounds, blocks = select_first_worker(workers.window_bounds), select_first_worker(workers.blocks)
    model_config = config.model_config
    noise_count = model_config.shared_negative_count
    noise_weight = model_config.negative_count / noise_count
    block_ends = blocks.block_ends[: np.argmax(blocks.block_ends) + 1]
    window_count = block_ends[-1]
    noise_index = bounds.right_bounds[:window_count].max() - bounds.left_bounds[:window_count].min()

    def make_example(window, noise_ids):
        center = bounds.centers[window]
        positions = range(bounds.left_bounds[window], bounds.right_bounds[window])
        input_ids = [bounds.tokens[position] for position in positions if position != center]
        target_id = bounds.tokens[center]
        return reference.make_negative_sampling_example(
            input_ids, target_id, noise_ids, noise_weight
        )

    for start, stop in pairwise([0, *block_ends]):
        min_group_count = -((start - stop) // model_config.group_size)
        group_count = min(stop - start, max(8, min_group_count))
        groups = []
        for first_window in range(start, start + group_count):
            noise_rows = blocks.read_rows[noise_index : noise_index + noise_count]
            noise_ids = noise_rows - model_config.layout.output_offset
            windows = range(first_window, stop, group_count)
            groups.append([make_example(window, noise_ids) for window in windows])
            noise_index += noise_count + len(windows)
        yield groups


def assert_blocks_match_reference(config, backend):
    """Compare each sync step, which must be one shard, and return the lengths of all blocks."""
    learning_rate = config.learning_rate_range[0]
    block_lengths = []
    for step in range(config.schedule.sync_steps_per_epoch):
        expected = copy_backend_weights(config, backend)
        backend._worker_states.blocks.block_ends[:] = 0
        loss, example_count = backend.train_sync_steps(step, 1)[0]
        blocks = list(iterate_planned_blocks(config, backend._worker_states))
        losses = [reference.apply_block_step(expected, groups, learning_rate) for groups in blocks]
        lengths = [sum(map(len, groups)) for groups in blocks]
        assert example_count == sum(lengths) > 0
        np.testing.assert_allclose(loss, sum(losses), rtol=2e-5)
        assert_parameters_close(copy_backend_weights(config, backend), expected, 1e-4)
        block_lengths += lengths
    return block_lengths


def assert_tiles_match_reference(config, backend):
    """Compare the first sync step, which must be one plan, and return its number of examples."""
    model_config, learning_rate = config.model_config, config.learning_rate_range[0]
    expected = copy_backend_weights(config, backend)
    loss, example_count = backend.train_sync_steps(0, 1)[0]
    tiles = list(iterate_planned_tiles(config, backend._worker_states))
    is_batch = bool(model_config.batch_size)
    tiles_per_update = max(1, len(tiles)) if is_batch else model_config.group_size
    updates = [list(chain(*group)) for group in batched(tiles, tiles_per_update)]
    accumulators = None
    if model_config.uses_adagrad:
        accumulators = Parameters.from_weights(expected, fill_value=0.1)
    expected_loss = sum(
        reference.apply_sgd_step(expected, examples, learning_rate, is_batch, accumulators)
        for examples in updates
    )
    assert example_count == sum(map(len, updates)) > 0
    np.testing.assert_allclose(loss, expected_loss, rtol=2e-5)
    assert_parameters_close(copy_backend_weights(config, backend), expected, 1e-4)
    return example_count


def assert_cpu_matches_reference(documents, **options):
    """Compare one epoch on `documents`, which must have at most 64 ids, with the reference."""
    config, backend = create_config_and_backend(documents, **options)
    with closing(backend):
        if config.model_config.shared_negative_count:
            assert_blocks_match_reference(config, backend)
        else:
            assert_tiles_match_reference(config, backend)
