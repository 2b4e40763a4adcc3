"""Weight decay for all backends: each epoch multiplies weights by exp(-weight_decay * rate).

This is the gradient of a Gaussian prior, whose strength does not depend on the size of the corpus.
The decay for an interval of training is applied all at once, at the start of the interval. The
weights that a callback or a checkpoint receives have therefore been trained since their last decay.
"""

import math

import numpy as np

from wordvane.runtime.array_types import Float32Array, Int32Array, Int64Array
from wordvane.training.config import TrainingConfig

_MAX_DECAYS_PER_EPOCH = 4
# Each decay is a pass over all weights, so an interval spans at least this many tokens per word.
_MIN_INTERVAL_TOKENS_PER_WORD = 256


class WeightDecay:
    """Decides when the weights decay, and by which factor for each input and output row."""

    def __init__(
        self, config: TrainingConfig, corpus_counts: Int64Array, frozen_words: Int32Array
    ) -> None:
        self._config = config
        self._row_scales = _compute_row_scales(config, corpus_counts, frozen_words)
        self._interval = _choose_decay_interval(config)

    def count_steps_until_decay(self, completed_steps: int) -> int:
        """Return how many training steps after `completed_steps` the next weight decay is due."""
        steps_per_epoch = self._config.schedule.sync_steps_per_epoch
        epoch_step = completed_steps % steps_per_epoch
        return min(self._interval - epoch_step % self._interval, steps_per_epoch - epoch_step)

    def compute_factors(self, completed_steps: int, batch_count: int) -> Float32Array | None:
        """Return the factor by which each weight row decays now, or None if no decay is due.

        The decay for a whole interval of training steps is applied at its start, except in the
        first interval of the run.
        """
        config = self._config
        steps_per_epoch = config.schedule.sync_steps_per_epoch
        if not completed_steps or completed_steps % steps_per_epoch % self._interval:
            return None
        step_count = self.count_steps_until_decay(completed_steps)
        midpoint = config.compute_progress_fraction(completed_steps + step_count / 2, batch_count)
        learning_rate = config.compute_learning_rate(midpoint)
        exponent = (config.options.weight_decay or 0) * learning_rate * step_count / steps_per_epoch
        return np.exp(np.float32(-exponent) * self._row_scales)


def _compute_row_scales(
    config: TrainingConfig, corpus_counts: Int64Array, frozen_words: Int32Array
) -> Float32Array:
    """Return the fraction of the decay that applies to each input and output row.

    Continued training cannot relearn what earlier corpora taught. A word's decay is therefore
    scaled by the fraction of its total count that comes from the current corpus.
    """
    layout = config.model_config.layout
    word_scales = np.minimum(1, corpus_counts / np.maximum(1, config.word_counts))
    word_scales[frozen_words] = 0
    scales = np.tile(word_scales.astype(np.float32), layout.extra_offset // layout.vocabulary_size)
    if not config.objective.has_word_outputs:
        scales[layout.output_offset :] = min(1, corpus_counts.sum() / config.word_counts.sum())
    return scales


def _choose_decay_interval(config: TrainingConfig) -> int:
    """Return the number of training steps between two applications of weight decay.

    It is a multiple of `full_sync_interval`, the steps between merges of all weight rows, because
    only after such a merge do all workers have the same weights.
    """
    schedule = config.schedule
    min_tokens = _MIN_INTERVAL_TOKENS_PER_WORD * config.model_config.layout.vocabulary_size
    decays_per_epoch = max(1, min(_MAX_DECAYS_PER_EPOCH, config.total_id_count // min_tokens))
    full_syncs_per_epoch = math.ceil(schedule.sync_steps_per_epoch / schedule.full_sync_interval)
    return math.ceil(full_syncs_per_epoch / decays_per_epoch) * schedule.full_sync_interval
