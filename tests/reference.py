"""A plain float64 implementation of word2vec, which all kernels and backends are compared with."""

from dataclasses import dataclass, field, fields

import numpy as np
from scipy.special import expit, logsumexp


@dataclass
class Parameters:
    """The arrays of `wordvane.training.parameters.Weights`, with the same shapes."""

    inputs: np.ndarray
    outputs: np.ndarray
    output_biases: np.ndarray
    hidden_bias: np.ndarray
    positions: np.ndarray

    @classmethod
    def from_weights(cls, weights, fill_value=None):
        """Return a float64 copy of `weights`, or arrays of the same shapes full of `fill_value`."""
        arrays = [np.array(getattr(weights, entry.name), np.float64) for entry in fields(cls)]
        if fill_value is not None:
            arrays = [np.full_like(array, fill_value) for array in arrays]
        return cls(*arrays)

    def get_arrays(self):
        return [getattr(self, entry.name) for entry in fields(self)]


@dataclass
class Example:
    """An example with a logistic loss if it has labels, and else a softmax for output_ids[0]."""

    input_ids: list
    output_ids: list
    labels: list | None = None  # Each is 1 or -1.
    loss_weights: list | float = 1.0  # These multiply the terms of the logistic loss.
    logit_offsets: list | float = 0.0  # These are added to the logits of a softmax.
    position_indices: list = field(default_factory=list)  # Each input has a row of `positions`.
    output_matrix_index: int = 0
    input_weights: list | None = None  # Without weights, the inputs are averaged.


def compute_loss_and_gradient(weights, example, gradient=None, uses_undivided_gradient=False):
    """Return the loss of one example, and add its gradient to `gradient` if there is one.

    With `uses_undivided_gradient`, each input of a plain mean gets the whole gradient of the mean.
    """
    inputs = weights.inputs[example.input_ids]
    output_index = example.output_matrix_index, example.output_ids
    has_positions = len(weights.positions) > 0
    position_weights = weights.positions[example.position_indices] if has_positions else 1
    is_mean = example.input_weights is None
    input_weights = 1 / len(inputs) if is_mean else np.array(example.input_weights)[:, None]
    hidden = (inputs * position_weights * input_weights).sum(axis=0)
    hidden += weights.hidden_bias.sum(axis=0)
    outputs = weights.outputs[output_index]
    scores = outputs @ hidden + weights.output_biases[output_index].sum(axis=1)
    if example.labels is None:
        logits = scores + example.logit_offsets
        loss = logsumexp(logits) - logits[0]
        score_gradient = np.exp(logits - logsumexp(logits))
        score_gradient[0] -= 1
    else:
        margins = scores * example.labels
        loss = (np.logaddexp(0, -margins) * example.loss_weights).sum()
        score_gradient = -expit(-margins) * example.labels * example.loss_weights
    if gradient is None:
        return loss

    hidden_gradient = score_gradient @ outputs
    input_scales = 1 if is_mean and uses_undivided_gradient else input_weights
    np.add.at(gradient.outputs, output_index, np.outer(score_gradient, hidden))
    np.add.at(gradient.output_biases, output_index, score_gradient[:, None])
    np.add.at(gradient.inputs, example.input_ids, hidden_gradient * position_weights * input_scales)
    gradient.hidden_bias += hidden_gradient
    if has_positions:
        position_gradients = hidden_gradient * inputs * input_weights
        np.add.at(gradient.positions, example.position_indices, position_gradients)
    return loss


def sum_losses_and_gradients(weights, examples, uses_undivided_gradient=False):
    gradient = Parameters.from_weights(weights, fill_value=0)
    loss = sum(
        compute_loss_and_gradient(weights, example, gradient, uses_undivided_gradient)
        for example in examples
    )
    return loss, gradient


def apply_sgd_step(weights, examples, learning_rate, is_batch=False, accumulators=None):
    """Update `weights` with the summed gradient, or a batch's mean, and return the summed loss.

    With `accumulators`, the step uses Adagrad.
    """
    loss, gradient = sum_losses_and_gradients(
        weights, examples, uses_undivided_gradient=not is_batch
    )
    for index, array_gradient in enumerate(gradient.get_arrays()):
        if is_batch:
            array_gradient /= len(examples)
        if accumulators:
            accumulator = accumulators.get_arrays()[index]
            accumulator += array_gradient**2
            array_gradient /= np.sqrt(accumulator)
        weights.get_arrays()[index] -= learning_rate * array_gradient
    return loss


def apply_block_step(weights, groups, learning_rate):
    """Update the outputs after each group and the inputs after all groups, and return the loss."""
    loss = 0.0
    input_gradient = np.zeros_like(weights.inputs)
    for examples in groups:
        group_loss, gradient = sum_losses_and_gradients(
            weights, examples, uses_undivided_gradient=True
        )
        weights.outputs -= learning_rate * gradient.outputs
        input_gradient += gradient.inputs
        loss += group_loss
    weights.inputs -= learning_rate * input_gradient
    return loss


def compute_ridge_predictions(features, targets, penalty):
    """Fit a ridge regression without an intercept, and return its predictions for `features`."""
    gram_matrix = features @ features.T
    return gram_matrix @ np.linalg.solve(gram_matrix + penalty * np.eye(len(features)), targets)


def make_negative_sampling_example(input_ids, target_id, noise_ids, noise_weight=1.0, **fields):
    noise_ids = [noise_id for noise_id in noise_ids if noise_id != target_id]
    labels = [1] + [-1] * len(noise_ids)
    loss_weights = [1] + [noise_weight] * len(noise_ids)
    return Example(input_ids, [target_id, *noise_ids], labels, loss_weights, **fields)


def make_softmax_example(input_ids, target_id, candidate_ids, get_expected_count=None, **fields):
    """For sampled softmax, `get_expected_count` maps an id to its expected count in the sample."""
    output_ids = [target_id, *(candidate for candidate in candidate_ids if candidate != target_id)]
    if get_expected_count:
        fields["logit_offsets"] = [-np.log(get_expected_count(output)) for output in output_ids]
    return Example(input_ids, output_ids, **fields)


def compute_expected_count(word_id, output_count, sample_count, trial_count):
    """Return the expected count of TensorFlow's log_uniform_candidate_sampler with unique=True."""
    probability = (np.log(word_id + 2) - np.log(word_id + 1)) / np.log(output_count + 1)
    if trial_count == sample_count:
        return probability * sample_count
    return 1 - (1 - probability) ** trial_count


def merge_deltas(deltas, max_gain=1.8):
    """Return the change of a row after concurrent changes to it have been merged."""
    total = np.sum(deltas, axis=0)
    return total * min(1, max_gain * np.square(deltas).sum() / max(1e-300, total @ total))
