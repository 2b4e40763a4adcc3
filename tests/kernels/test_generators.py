"""Training on hand-built examples, through an example generator that this module registers."""

from contextlib import closing
from typing import NamedTuple

import numba
import numpy as np
import pytest

from harness import (
    assert_tiles_match_reference,
    copy_backend_weights,
    create_setup,
    randomize_weights,
)
from wordvane.kernels.sampling.generators import EXAMPLE_GENERATORS
from wordvane.kernels.state import ExampleBounds
from wordvane.runtime.process_group import SINGLE_PROCESS
from wordvane.training import parameters
from wordvane.training.backends.cpu import cpu_backend
from wordvane.training.backends.selection import build_backend_schedule
from wordvane.training.config import RowStatistics, build_training_config
from wordvane.training.objectives import OBJECTIVES

# The corpus determines only the vocabulary size and the number of shards.
WORDS = list("abcd")
# Each example is (input rows, input weights, input offsets, target id). Rows repeat within and
# between examples, and the fourth example has the same inputs as the third.
EXAMPLES = [
    ([0, 22, 5], [0.5, 0.25, -0.75], [-2, -1, 1], 6),
    ([17], [1.5], [2], 0),
    ([3, 3, 9, 21, 14, 1], [0.1, 0.2, 0.3, 0.4, 0.5, 0.6], [-2, -2, -1, 1, 2, 2], 2),
    ([3, 3, 9, 21, 14, 1], [0.1, 0.2, 0.3, 0.4, 0.5, 0.6], [-2, -2, -1, 1, 2, 2], 5),
    ([22, 17], [0.0, 0.9], [1, 2], 6),
    ([8, 0], [0.8, 0.6], [-1, 1], 1),
]
INPUT_COUNT = 23


class StoredExamples(NamedTuple):
    """An example generator that gives the same examples for every shard."""

    seed: int
    input_starts: np.ndarray
    input_rows: np.ndarray
    input_weights: np.ndarray
    input_offsets: np.ndarray
    target_ids: np.ndarray

    def compute_bounds(self):
        return ExampleBounds(
            example_count=len(self.target_ids),
            input_count=len(self.input_rows),
            distinct_input_count=len(set(self.input_rows)),
            inputs_per_example=int(np.diff(self.input_starts).max()),
            has_weights=len(self.input_weights) > 0,
            has_offsets=len(self.input_offsets) > 0,
        )


def copy_stored_examples(token_ids, shard, epoch, keep_thresholds, bounds, examples, stored):
    for index in range(len(stored.input_starts)):
        examples.input_starts[index] = stored.input_starts[index]
    for index in range(len(stored.input_rows)):
        examples.input_rows[index] = stored.input_rows[index]
    for index in range(len(stored.input_weights)):
        examples.input_weights[index] = stored.input_weights[index]
    for index in range(len(stored.input_offsets)):
        examples.input_offsets[index] = stored.input_offsets[index]
    for index in range(len(stored.target_ids)):
        examples.target_ids[index] = stored.target_ids[index]
    if len(examples.repeats_inputs):
        examples.repeats_inputs[3] = 1
    return len(stored.target_ids)


@pytest.fixture(autouse=True, scope="module")
def register_generator():
    # The loop is compiled without the disk cache, which must not refer to this module's class.
    compile_loop = numba.njit(nogil=True, error_model="numpy", _nrt=False)
    run_sync_steps = compile_loop(cpu_backend.run_sync_steps.py_func)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(EXAMPLE_GENERATORS, StoredExamples, copy_stored_examples)
        patch.setattr(cpu_backend, "run_sync_steps", run_sync_steps)
        patch.setattr(parameters, "_SMALL_VOCABULARY_SIZE", 0)  # Groups then have several tiles.
        yield


def create_config_and_backend(output_count, has_weights=True, corpus=(WORDS,), **options):
    base_config = create_setup(
        list(corpus), architecture="cbow", dim=19, window=2, **options
    ).config
    rows, weights, offsets, target_ids = zip(*EXAMPLES, strict=True)
    generator = StoredExamples(
        seed=1,
        input_starts=np.cumsum([0, *map(len, rows)]),
        input_rows=np.concatenate(rows),
        input_weights=np.concatenate(weights) if has_weights else np.zeros(0),
        input_offsets=np.concatenate(offsets) if options.get("word_order") else np.zeros(0, int),
        target_ids=np.array(target_ids),
    )
    target_counts = np.arange(output_count, 0, -1)
    statistics = RowStatistics(
        word_counts=base_config.word_counts,
        input_frequencies=np.full(INPUT_COUNT, 0.1),
        target_counts=target_counts,
        target_frequencies=target_counts / target_counts.sum(),
    )
    config = build_training_config(
        base_config.options,
        base_config.token_ids,
        statistics,
        frozen_words=np.zeros(0, np.int32),
        process_group=SINGLE_PROCESS,
        build_schedule=build_backend_schedule,
        build_generator=lambda _: generator,
    )
    backend = cpu_backend.CpuBackend(config)
    parameters.initialize_parameters(backend.parameters, config.model_config, config.options)
    randomize_weights(config, backend)
    return config, backend


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"has_weights": False},
        {"optimizer": "adagrad", "batch_size": 500},
        {"word_order": True, "hidden_bias": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("output_count", [7, 40])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_stored_examples_match_the_reference(objective, output_count, options):
    if "negative" in OBJECTIVES[objective].supported_options:
        options = options | {"negative": 3}
    config, backend = create_config_and_backend(output_count, objective=objective, **options)
    with closing(backend):
        weights = copy_backend_weights(config, backend)
        assert config.model_config.layout.vocabulary_size == len(WORDS)
        assert weights.inputs.shape == (INPUT_COUNT, 19)
        assert weights.outputs.shape == (1, output_count, 19)
        assert assert_tiles_match_reference(config, backend) == len(EXAMPLES)


def test_replicas_give_the_same_result_when_row_counts_differ():
    def train_first_shard(uses_replicas):
        config, backend = create_config_and_backend(40, corpus=[WORDS * 3000], workers=2)
        with closing(backend):
            backend._schedule_config = backend._schedule_config._replace(
                shard_count=1, sync_steps_per_epoch=1, uses_replicas=uses_replicas
            )
            assert config.schedule.worker_count == 2
            assert backend.train_sync_steps(0, 1)[0, 1] == len(EXAMPLES)
            return backend.parameters[: INPUT_COUNT + 40].copy()

    assert np.array_equal(train_first_shard(True), train_first_shard(False))
