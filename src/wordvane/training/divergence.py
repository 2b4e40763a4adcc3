"""Detection of failed runs: a diverging loss, a corpus without examples, and vanishing weights."""

import math
from dataclasses import dataclass

import numpy as np

from wordvane.errors import InsufficientDataError, TrainingError
from wordvane.runtime.array_types import Float32Array, Float64Array
from wordvane.runtime.option_syntax import format_option
from wordvane.training.config import TrainingConfig
from wordvane.training.loss_history import LossHistory, compute_mean_loss

# Training counts as diverged if the loss exceeds these multiples of the initial loss: the first at
# any point of the loss curve, and the second over the last fifth of the run. A mean of n examples
# may exceed them by _LOSS_NOISE_MARGIN / sqrt(n).
_MAX_LOSS_RATIO = 5.0
_MAX_FINAL_LOSS_RATIO = 1.1
_LOSS_NOISE_MARGIN = 3.0

_MAX_EMPTY_EPOCHS = 50  # A run fails early if this many epochs produce no example.
# If all final weights are below this, weight decay has erased them. Initial weights have a
# magnitude of about 0.01.
_VANISHING_WEIGHT_THRESHOLD = 1e-4


@dataclass(frozen=True)
class DivergenceDetector:
    """Raises an error when `history` shows that a run cannot produce useful vectors."""

    config: TrainingConfig
    history: LossHistory
    initial_loss: float

    def validate_losses(self, step_totals: Float64Array) -> None:
        """Raise an error if the loss is not finite or too high, or many epochs had no example.

        `step_totals` has the (loss sum, example count) rows of the latest training steps, which
        `history` must already include.
        """
        if not np.isfinite(step_totals).all():
            raise self._make_divergence_error(math.inf)
        point_totals = self.history.complete_point_totals
        loss_sums, example_counts = point_totals.T
        max_ratios = _MAX_LOSS_RATIO * example_counts + _LOSS_NOISE_MARGIN * np.sqrt(example_counts)
        is_too_high = loss_sums > max_ratios * self.initial_loss
        if is_too_high.any():
            raise self._make_divergence_error(compute_mean_loss(point_totals[is_too_high][0]))
        if self.history.epoch_count > _MAX_EMPTY_EPOCHS:
            self._require_examples()

    def validate_result(self, model_rows: Float32Array) -> None:
        """Raise an error if the final loss is too high, or the weights overflowed or vanished."""
        self._require_examples()
        point_totals = self.history.loss_totals["points"]
        point_totals = point_totals[point_totals[:, 1] > 0]
        final_totals = point_totals[-max(1, len(point_totals) // 5) :].sum(axis=0)
        final_loss = compute_mean_loss(final_totals) or 0
        max_ratio = _MAX_FINAL_LOSS_RATIO + _LOSS_NOISE_MARGIN / math.sqrt(final_totals[1])
        if final_loss > max_ratio * self.initial_loss:
            raise self._make_divergence_error(final_loss)
        max_magnitude = max(model_rows.max(), -model_rows.min())
        if not np.isfinite(max_magnitude):
            raise self._make_divergence_error(math.inf)
        weight_decay = self.config.options.weight_decay
        if weight_decay and max_magnitude < _VANISHING_WEIGHT_THRESHOLD:
            raise TrainingError(
                f"{format_option('weight_decay', weight_decay)} has shrunk all vectors to zero. "
                "Lower it."
            )

    def _require_examples(self) -> None:
        if self.history.loss_totals["points"][:, 1].any():
            return
        options = self.config.options
        min_length = 2 * options.window_radius + 1 if options.full_windows else 2
        raise InsufficientDataError(
            f"The corpus yields no training example: no document has {min_length} words left after "
            f"{format_option('min_count', options.min_count)} and "
            f"{format_option('sample', options.sample)}. Use longer documents, or lower those "
            "options."
        )

    def _make_divergence_error(self, loss: float | None) -> TrainingError:
        return TrainingError(
            f"Training diverged: the loss rose from {self.initial_loss:.3g} to {loss:.3g}. Lower "
            f"{format_option('learning_rate')}, which is {self.config.options.learning_rate:g}."
        )
