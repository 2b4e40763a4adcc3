"""The reference implementation's gradients, checked by central finite differences."""

import numpy as np
import pytest

from reference import Example, Parameters, compute_loss_and_gradient, sum_losses_and_gradients

EXAMPLES = {
    "logistic": Example(
        [0, 2, 0], [1, 3, 3], [1, -1, -1], [1, 0.5, 0.5], position_indices=[0, 1, 3]
    ),
    "softmax": Example(
        [1, 2],
        [3, 0, 2],
        logit_offsets=[0.3, -0.2, 0.1],
        position_indices=[1, 2],
        output_matrix_index=1,
    ),
    "weighted": Example([3, 1], [0, 2], position_indices=[0, 2], input_weights=[0.7, -1.5]),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_gradients_equal_finite_differences(name):
    generator = np.random.default_rng(0)
    shapes = (4, 3), (2, 4, 3), (2, 4, 1), (1, 3), (4, 3)
    weights = Parameters(*(generator.normal(size=shape) for shape in shapes))
    example = EXAMPLES[name]
    _, gradient = sum_losses_and_gradients(weights, [example])
    for array, array_gradient in zip(weights.get_arrays(), gradient.get_arrays(), strict=True):
        for index in np.ndindex(array.shape):
            array[index] += 1e-6
            upper_loss = compute_loss_and_gradient(weights, example)
            array[index] -= 2e-6
            lower_loss = compute_loss_and_gradient(weights, example)
            array[index] += 1e-6
            expected = (upper_loss - lower_loss) / 2e-6
            assert array_gradient[index] == pytest.approx(expected, abs=1e-7)
