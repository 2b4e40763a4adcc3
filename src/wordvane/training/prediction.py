"""Prediction of the target word of a context from a model's output layer."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from wordvane.errors import QueryError
from wordvane.kernels.state import get_offset_index
from wordvane.options.declarations import Options
from wordvane.runtime.array_types import Float32Array, Int64Array
from wordvane.runtime.option_syntax import format_option
from wordvane.storage.native.container import Tensors
from wordvane.training.objectives import get_objective
from wordvane.training.sampling_tables import compute_keep_probabilities


class Predictor:
    """Runs the forward pass of a trained model."""

    def __init__(self, weights: Tensors, counts: Int64Array, options: Options) -> None:
        self._weights = weights
        self._options = options
        self._log_odds_function = get_objective(options).make_log_odds_function(counts, options)
        # Training subsampled the frequent words. This term restores their true frequencies.
        self._subsampling_correction = -np.log(compute_keep_probabilities(counts, options.sample))

    def compute_probabilities(self, inputs: Float32Array, offsets: Sequence[int]) -> Float32Array:
        """Return each word's probability of being the target of the context vectors `inputs`.

        `offsets` has the position of each input relative to the target.
        """
        hidden_bias = self._weights["hidden_bias"].sum(axis=0)
        position_weights = self._weights["positions"]
        if self._options.word_order:
            offset_indices = self._get_offset_indices(offsets)
            if not len(position_weights):
                # Skip-gram has an output matrix for each offset of the target from the input,
                # which is the negative of the input's offset from the target.
                matrix_indices = 2 * self._options.window_radius - 1 - offset_indices
                log_odds = list(map(self._compute_log_odds, inputs + hidden_bias, matrix_indices))
                return softmax(np.mean(log_odds, axis=0) + self._subsampling_correction)
            inputs = inputs * position_weights[offset_indices]
        hidden = inputs.mean(axis=0) + hidden_bias
        return softmax(self._compute_log_odds(hidden, 0) + self._subsampling_correction)

    def _get_offset_indices(self, offsets: Sequence[int]) -> Int64Array:
        window = self._options.window_radius
        if not all(0 < abs(offset) <= window for offset in offsets):
            raise QueryError(
                f"The model was trained with {format_option('word_order')}, so the context must "
                f"mark the target's position with None, and have at most {window} words on each "
                "side of it."
            )
        return np.array([get_offset_index(offset, window) for offset in offsets])

    def _compute_log_odds(self, hidden: Float32Array, matrix_index: int) -> Float32Array:
        outputs = self._weights["outputs"][matrix_index]
        biases = self._weights["output_biases"][matrix_index].sum(axis=1)
        return self._log_odds_function(hidden @ outputs.T + biases)
