"""The interface between the training loop and a device.

A sync step is the work that the workers do between two merges of their updates. A full sync is a
merge of all rows, after which every worker and rank has the same parameters.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from wordvane.runtime.array_types import Float32Array, Float64Array, Int32Array, Int64Array
from wordvane.training.subword_layer import SubwordLayer

if TYPE_CHECKING:
    import torch


class Backend(ABC):
    """Trains a parameter matrix on one kind of device.

    Attributes:
        parameters: The parameter matrix in host memory. The model's rows come first.
        batch_counts: The number of batches that each worker has completed.
        hardware_name: The kind of hardware on which the result is reproducible.
    """

    parameters: Float32Array
    batch_counts: Int64Array
    hardware_name: str

    @abstractmethod
    def train_sync_steps(self, first_step: int, step_count: int, /) -> Float64Array:
        """Train for `step_count` sync steps, and return a (loss sum, example count) row for each.

        A sync step is the training between two merges of the workers' updates. Fewer rows are
        returned if the batch limit of the option `steps` is reached.
        """

    @abstractmethod
    def evaluate_loss(self, ids: Int32Array, /) -> Float64Array:
        """Return (loss sum, example count) of the token `ids`, without training.

        Call it only when the updates of all workers have been merged into the parameters.
        """

    @abstractmethod
    def apply_weight_decay(self, factors: Float32Array, column_count: int, /) -> None:
        """Multiply the first `column_count` columns of parameter row i by `factors[i]`.

        Call it only when the updates of all workers have been merged into the parameters.
        """

    def sync_subwords(self, layer: SubwordLayer, /) -> None:
        """Propagate the word rows' updates to their n-grams, and recompose the word rows.

        The arrays of `layer` may be stale until `pull_parameters` is called.
        """
        layer.sync_subwords(self.parameters)

    def pull_parameters(self) -> Float32Array:
        """Copy the current values from the device into `parameters`, and return that array."""
        return self.parameters

    def push_parameters(self) -> None:  # noqa: B027
        """Copy host-side changes of `parameters`, `batch_counts` and subwords to the device."""

    def get_device_parameters(self) -> "Float32Array | torch.Tensor":
        """Return the matrix that training updates, in device memory and without a copy."""
        return self.parameters

    def close(self) -> None:  # noqa: B027
        """Stop all workers, and wait until they have exited."""
