"""The training runs for which fixtures/tensorflow.npz holds TensorFlow's results."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

import reference
from harness import copy_backend_weights, create_config_and_backend, iterate_planned_tiles
from wordvane.pipeline.model_builder import ModelBuilder
from wordvane.pipeline.setup import TrainingSetup

PARAMETER_NAMES = "inputs", "outputs", "output_biases"
CHECKED_EPOCHS = [0, 1, 10, 100, 1000, 4999]
ROYALTY_SENTENCES = [
    "the king is a strong man who rules the land",
    "the queen is a wise woman who rules the land",
    "a man is strong and a woman is wise",
    "the king and the queen live in the palace",
]
_CANDIDATE_COUNT = 6


class SampledSoftmaxStep(NamedTuple):
    initial_weights: reference.Parameters
    examples: list[reference.Example]
    candidate_ids: np.ndarray
    compute_expected_count: Callable
    mean_loss: float
    final_weights: reference.Parameters


def run_sampled_softmax_step(architecture):
    """Train one batch with the options of TensorFlow's tutorial, and record it."""
    config, backend = create_config_and_backend(
        ROYALTY_SENTENCES,
        preset="tensorflow-tutorial",
        architecture=architecture,
        dim=10,
        negative=_CANDIDATE_COUNT,
        learning_rate=1.0,
    )
    with closing(backend):
        initial_weights = copy_backend_weights(config, backend)
        loss, example_count = backend.train_sync_steps(0, 1)[0]
        noise = backend._worker_states.noise
        return SampledSoftmaxStep(
            initial_weights=initial_weights,
            examples=list(chain(*iterate_planned_tiles(config, backend._worker_states))),
            candidate_ids=noise.word_ids[0, :_CANDIDATE_COUNT],
            compute_expected_count=partial(
                reference.compute_expected_count,
                output_count=config.model_config.layout.output_count,
                sample_count=_CANDIDATE_COUNT,
                trial_count=noise.trial_count[0, 0],
            ),
            mean_loss=loss / example_count,
            final_weights=copy_backend_weights(config, backend),
        )


def build_untrained_model(corpus, **options):
    """Return the model with the initial weights that training would start from."""
    builder = ModelBuilder(TrainingSetup.from_user_options(corpus, options))
    with closing(builder.backend):
        return builder.finalize_model(None)
