"""The loss of a training run, per epoch and as a curve of higher resolution.

Losses are accumulated as totals: arrays whose last axis is (loss sum, example count).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from wordvane.runtime.array_types import AnyArray, Float64Array

_CURVE_POINT_COUNT = 200


@dataclass(frozen=True)
class Epoch:
    """One entry of `Model.history`. The last entry is a partial epoch if `steps` ended the run.

    Attributes:
        epoch: The epoch's number, starting at 1.
        loss: The mean loss per example, or None if the epoch had no example.
        examples: The number of training examples.
        held_out_loss: The mean loss on the `held_out` corpus at the end of the epoch, or None.
    """

    epoch: int
    loss: float | None
    examples: int
    held_out_loss: float | None = None


def serialize_epoch(epoch: Epoch) -> dict[str, float | None]:
    """Return the fields of `epoch` under the keys that model files use."""
    return {
        "epoch": epoch.epoch,
        "loss": epoch.loss,
        "examples": epoch.examples,
        "held_out_loss": epoch.held_out_loss,
    }


def deserialize_epoch(record: Mapping[str, Any]) -> Epoch:
    return Epoch(record["epoch"], record["loss"], record["examples"], record["held_out_loss"])


def compute_mean_loss(totals: Float64Array) -> float | None:
    """Return the mean loss of a (loss sum, example count) pair, or None if the count is 0."""
    loss_sum, example_count = totals
    return float(loss_sum / example_count) if example_count else None


class LossHistory:
    """The losses of a training run, summed per epoch and per point of the loss curve.

    They are recorded for each sync step, the training between two merges of the workers' updates,
    so the sums do not depend on timing.

    Attributes:
        sync_step_count: The number of completed sync steps.
        batch_count: The number of completed batches if the option `steps` is set, or else None.
        loss_totals: The totals of each epoch, curve point and held-out evaluation, under the keys
            that checkpoints use. The arrays may end with unused rows of zeros.
    """

    def __init__(self, sync_steps_per_epoch: int, expected_sync_steps: float) -> None:
        self.sync_steps_per_epoch = sync_steps_per_epoch
        self.sync_steps_per_point = max(1, int(expected_sync_steps // _CURVE_POINT_COUNT))
        self.sync_step_count = 0
        self.batch_count: int | None = None
        self.loss_totals = {name: np.zeros((0, 2)) for name in ("epochs", "points", "held_out")}

    def restore_state(
        self,
        saved_totals: Mapping[str, Float64Array],
        saved_step_count: int,
        saved_steps_per_epoch: int,
        saved_steps_per_point: int,
    ) -> None:
        """Restore the loss totals and the training progress from a checkpoint.

        Progress is counted in sync steps, the intervals between merges of the workers' updates. If
        the saved run had another number of them per epoch, its counts are converted.
        """
        self.sync_step_count = saved_step_count * self.sync_steps_per_epoch // saved_steps_per_epoch
        self.loss_totals |= {name: saved_totals[name].copy() for name in ("epochs", "held_out")}
        saved_points = np.flatnonzero(saved_totals["points"][:, 1])
        saved_first_steps = saved_points * saved_steps_per_point
        first_steps = saved_first_steps * self.sync_steps_per_epoch // saved_steps_per_epoch
        points = first_steps // self.sync_steps_per_point
        self._accumulate_totals("points", points, saved_totals["points"][saved_points])

    def record_training_losses(self, step_totals: Float64Array) -> None:
        """Record the next training steps, given a (loss sum, example count) row for each."""
        steps = self.sync_step_count + np.arange(len(step_totals))
        self._accumulate_totals("epochs", steps // self.sync_steps_per_epoch, step_totals)
        self._accumulate_totals("points", steps // self.sync_steps_per_point, step_totals)
        self.sync_step_count += len(step_totals)

    def record_held_out_loss(self, totals: Float64Array) -> None:
        self._accumulate_totals("held_out", np.array([self.epoch_count - 1]), totals[None])

    def _accumulate_totals(self, name: str, indices: AnyArray, totals: Float64Array) -> None:
        """Add `totals` to the rows `indices` of `loss_totals[name]`, which grows geometrically."""
        capacity = len(self.loss_totals[name])
        if len(indices) and indices[-1] >= capacity:
            added_rows = indices[-1] + 1 + capacity
            self.loss_totals[name] = np.pad(self.loss_totals[name], ((0, added_rows), (0, 0)))
        np.add.at(self.loss_totals[name], indices, totals)

    @property
    def epoch_count(self) -> int:
        """The number of epochs, including an incomplete last one."""
        return -(-self.sync_step_count // self.sync_steps_per_epoch)

    @property
    def complete_point_totals(self) -> Float64Array:
        """The (loss sum, example count) of each loss curve point, except for an unfinished one."""
        return self.loss_totals["points"][: self.sync_step_count // self.sync_steps_per_point]

    def get_epoch(self, index: int) -> Epoch:
        totals = self.loss_totals["epochs"][index]
        held_out_totals = self.loss_totals["held_out"][index : index + 1].sum(axis=0)
        return Epoch(
            index + 1, compute_mean_loss(totals), int(totals[1]), compute_mean_loss(held_out_totals)
        )

    def list_epochs(self) -> list[Epoch]:
        return [self.get_epoch(index) for index in range(self.epoch_count)]

    def compute_curve(self) -> list[tuple[float, float]]:
        """Return (completed epochs, mean loss since the previous point) for each curve point."""
        curve = []
        for index, (loss_sum, example_count) in enumerate(self._compute_point_totals().tolist()):
            if example_count:
                end_step = min(self.sync_step_count, (index + 1) * self.sync_steps_per_point)
                curve.append((end_step / self.sync_steps_per_epoch, loss_sum / example_count))
        return curve

    def compute_curve_steps(self) -> list[int]:
        """Estimate the number of completed batches at each point of the loss curve.

        The total is divided in proportion to the cumulative example counts of the points.
        """
        example_counts = self._compute_point_totals()[:, 1]
        cumulative_counts = example_counts[example_counts > 0].cumsum().tolist()
        batch_count = self.batch_count or 0
        return [round(batch_count * count / cumulative_counts[-1]) for count in cumulative_counts]

    def _compute_point_totals(self) -> Float64Array:
        """Return the (loss sum, example count) of each point of the loss curve.

        If the last point has under half the median example count, the previous one is merged into
        it.
        """
        totals = self.loss_totals["points"].copy()
        nonempty = np.flatnonzero(totals[:, 1])
        if len(nonempty) > 1 and totals[nonempty[-1], 1] < np.median(totals[nonempty, 1]) / 2:
            totals[nonempty[-1]] += totals[nonempty[-2]]
            totals[nonempty[-2]] = 0
        return totals
