"""The training loop of all backends.

Each iteration runs a few sync steps (intervals of training between merges of the workers' updates),
and then handles whatever is due: weight decay, subword updates, held-out loss, callbacks and
checkpoints.
"""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from wordvane.errors import StopTraining, TrainingError
from wordvane.runtime.array_types import Float32Array, Float64Array, Int32Array
from wordvane.runtime.process_group import ProcessGroup
from wordvane.storage.native.container import Tensors
from wordvane.training.backends.base import Backend
from wordvane.training.checkpoints import CheckpointManager
from wordvane.training.config import TrainingConfig
from wordvane.training.divergence import DivergenceDetector
from wordvane.training.loss_history import Epoch, LossHistory, compute_mean_loss
from wordvane.training.parameters import count_model_rows
from wordvane.training.subword_layer import SubwordLayer
from wordvane.training.weight_decay import WeightDecay
from wordvane.vectors.queries import Vectors

if TYPE_CHECKING:
    from wordvane.model import Model

# The target duration of one iteration of the loop, and so the interval between progress reports.
_REPORT_INTERVAL_SECONDS = 0.25
_DISTRIBUTED_REPORT_INTERVAL_SECONDS = 1.0


@dataclass(frozen=True)
class Progress:
    """The state of a training run. Each callback receives one after every epoch.

    Attributes:
        epoch: The current epoch, starting at 1.
        step: The number of completed batches if the option `steps` is set, or else None.
        fraction: The completed fraction of the run, from 0 to 1.
        loss: The mean loss per example over the epoch, or None if it had no example.
        held_out_loss: The mean loss on the `held_out` corpus, or None.
        learning_rate: The current learning rate.
        words_per_second: The mean speed so far, in corpus tokens per second.
        seconds_left: The estimated remaining time.
    """

    epoch: int
    step: int | None
    fraction: float
    loss: float | None
    held_out_loss: float | None
    learning_rate: float
    words_per_second: float
    seconds_left: float
    _snapshot_factory: Callable[[], "Model"] = field(repr=False)

    @cached_property
    def model(self) -> "Model":
        """A copy of the current model. The first access makes it, and must be in the callback."""
        return self._snapshot_factory()

    @property
    def vectors(self) -> Vectors:
        """The vectors of `model`."""
        return self.model.vectors


type Callback = Callable[[Progress], object]


@dataclass(kw_only=True)
class Trainer:
    """Runs a backend from its initial parameters, or from a checkpoint, to the end of training.

    `callbacks` are called after each epoch. `progress_callback` is called after each iteration of
    the loop, with the mean loss of that iteration.
    """

    config: TrainingConfig
    backend: Backend
    process_group: ProcessGroup
    subword_layer: SubwordLayer | None
    weight_decay: WeightDecay | None
    held_out_ids: Int32Array | None
    checkpoint_manager: CheckpointManager | None
    snapshot_factory: Callable[[LossHistory], "Model"]
    callbacks: Sequence[Callback]
    progress_callback: Callback

    def run_training(self) -> LossHistory:
        """Train until the run is complete or a callback stops it, and return the loss history.

        Each iteration runs as many sync steps (intervals between merges of the workers' updates) as
        fit between two progress reports.
        """
        self._initialize_state()
        is_distributed = self.process_group.world_size > 1
        target_seconds = (
            _DISTRIBUTED_REPORT_INTERVAL_SECONDS if is_distributed else _REPORT_INTERVAL_SECONDS
        )
        preferred_steps = 1
        should_continue = True
        with self.checkpoint_manager.defer_signals() if self.checkpoint_manager else nullcontext():
            while should_continue and not self._is_finished():
                self._apply_weight_decay()
                start_time = time.perf_counter()
                step_totals = self.backend.train_sync_steps(
                    self._history.sync_step_count, self._choose_sync_step_count(preferred_steps)
                )
                seconds_per_step = (time.perf_counter() - start_time) / len(step_totals)
                steps_in_target = int(target_seconds / seconds_per_step)
                preferred_steps = max(1, min(4 * preferred_steps, steps_in_target))
                should_continue = self._process_step_results(step_totals)
                preferred_steps, should_continue = self._synchronize_control_state(
                    preferred_steps, should_continue
                )
        self._divergence_detector.validate_result(self._pull_model_rows())
        return self._history

    def _initialize_state(self) -> None:
        """Measure the initial loss on a sample, create the loss history, and load a checkpoint."""
        config, schedule = self.config, self.config.schedule
        sample_ids = config.token_ids[: schedule.shard_length * min(8, 2 * schedule.worker_count)]
        sample_totals = self.backend.evaluate_loss(sample_ids)
        initial_loss = max(
            config.objective.compute_untrained_loss(config.model_config),
            *self.process_group.gather_objects(compute_mean_loss(sample_totals) or 0),
        )
        expected_epochs = float(config.options.epochs or math.inf)
        if config.options.steps:
            epoch_examples = max(1.0, sample_totals[1] * len(config.token_ids) / len(sample_ids))
            epochs_per_batch = min(1.0, config.model_config.batch_size / epoch_examples)
            expected_epochs = min(expected_epochs, config.options.steps * epochs_per_batch)
        self._history = LossHistory(
            schedule.sync_steps_per_epoch, expected_epochs * schedule.sync_steps_per_epoch
        )
        self._divergence_detector = DivergenceDetector(config, self._history, initial_loss)
        if self.checkpoint_manager and (tensors := self.checkpoint_manager.load(self._history)):
            self._restore_checkpoint(tensors)
        self._update_batch_count()
        self._is_checkpoint_pending = False
        self._start_time = time.perf_counter()
        self._start_step = self._history.sync_step_count
        self._start_fraction = self._compute_progress_fraction()

    def _count_batches(self) -> int:
        return int(self.backend.batch_counts.sum())

    def _update_batch_count(self) -> None:
        if self.config.options.steps:
            self._history.batch_count = self._count_batches()

    def _compute_progress_fraction(self) -> float:
        completed_steps = self._history.sync_step_count
        return self.config.compute_progress_fraction(completed_steps, self._count_batches())

    def _is_finished(self) -> bool:
        return self._compute_progress_fraction() >= 1

    def _is_fully_synced(self) -> bool:
        """Return whether all updates of all workers have been merged into the model's weights."""
        last_step = self._history.sync_step_count - 1
        is_full_sync = self.config.schedule.count_steps_until_full_sync(last_step) == 1
        return bool(is_full_sync) or self._is_finished()

    def _pull_model_rows(self) -> Float32Array:
        return self.backend.pull_parameters()[: count_model_rows(self.config.model_config)]

    def _apply_weight_decay(self) -> None:
        if not self.weight_decay:
            return
        completed_steps = self._history.sync_step_count
        factors = self.weight_decay.compute_factors(completed_steps, self._count_batches())
        if factors is None:
            return
        model_config = self.config.model_config
        # A softmax stores its output biases in column `dim`, and biases do not decay.
        column_count = model_config.dim if model_config.uses_softmax else model_config.padded_dim
        self.backend.apply_weight_decay(factors, column_count)
        if self.subword_layer:
            self.subword_layer.apply_weight_decay(factors, self.backend.pull_parameters())
            self.backend.push_parameters()

    def _choose_sync_step_count(self, preferred_steps: int) -> int:
        """Return how many sync steps (intervals between merges of updates) to train next.

        That is about `preferred_steps`, or fewer if weight decay, a subword update, a checkpoint, a
        callback, an evaluation or the end of the run comes first.
        """
        schedule = self.config.schedule
        completed_steps = self._history.sync_step_count
        epoch_step = completed_steps % schedule.sync_steps_per_epoch
        # Round the step count up to the next merge across processes, where they wait for each other
        # in any case.
        limits = [preferred_steps + -(epoch_step + preferred_steps) % schedule.exchange_interval]
        if self.weight_decay:
            limits.append(self.weight_decay.count_steps_until_decay(completed_steps))
        if self.subword_layer or self._is_checkpoint_pending:
            limits.append(int(schedule.count_steps_until_full_sync(completed_steps)))
        elif self.callbacks or self.held_out_ids is not None:
            limits.append(schedule.sync_steps_per_epoch - epoch_step)
        elif epochs := self.config.options.epochs:
            limits.append(epochs * schedule.sync_steps_per_epoch - completed_steps)
        return min(limits)

    def _process_step_results(self, step_totals: Float64Array) -> bool:
        """Record and report the losses, and return False if a callback stops training."""
        history = self._history
        history.record_training_losses(step_totals)
        self._update_batch_count()
        self._divergence_detector.validate_losses(step_totals)
        is_epoch_end = (
            self._is_finished() or history.sync_step_count % history.sync_steps_per_epoch == 0
        )
        if self.subword_layer and self._is_fully_synced():
            self.backend.sync_subwords(self.subword_layer)
        if self.held_out_ids is not None and is_epoch_end:
            history.record_held_out_loss(self.backend.evaluate_loss(self.held_out_ids))
        epoch = history.get_epoch(history.epoch_count - 1)
        recent_loss = compute_mean_loss(step_totals.sum(axis=0))
        self.progress_callback(self._build_progress(epoch, recent_loss))
        if is_epoch_end:
            try:
                for callback in self.callbacks:
                    callback(self._build_progress(epoch, epoch.loss))
            except StopTraining:
                return False
        return True

    def _synchronize_control_state(
        self, preferred_steps: int, should_continue: bool
    ) -> tuple[int, bool]:
        """Agree with all ranks on the next step count and on whether to continue, and return both.

        This also saves a checkpoint if one is due.

        Clocks, signals and callbacks differ between ranks, but all ranks must take the same path.
        """
        manager = self.checkpoint_manager
        is_due = manager.is_due if manager else False
        stop_signal = manager.stop_signal if manager else None
        local_state = [preferred_steps, should_continue, is_due, stop_signal]
        step_counts, continue_flags, due_flags, stop_signals = zip(
            *self.process_group.gather_objects(local_state), strict=True
        )
        should_continue = all(continue_flags)
        self._is_checkpoint_pending = any(due_flags) or not should_continue or self._is_finished()
        if manager and self._is_checkpoint_pending and self._is_fully_synced():
            manager.save(self._history, self._get_checkpoint_tensors())
            self._is_checkpoint_pending = False
            if any(stop_signals):
                manager.stop_signal = next(filter(None, stop_signals))
                should_continue = False
        return min(step_counts), should_continue

    def _build_progress(self, epoch: Epoch, loss: float | None) -> Progress:
        history = self._history
        fraction = self._compute_progress_fraction()
        elapsed_seconds = time.perf_counter() - self._start_time
        elapsed_epochs = (history.sync_step_count - self._start_step) / history.sync_steps_per_epoch
        elapsed_fraction = max(1e-9, fraction - self._start_fraction)
        return Progress(
            epoch=epoch.epoch,
            step=history.batch_count,
            fraction=fraction,
            loss=loss,
            held_out_loss=epoch.held_out_loss,
            learning_rate=self.config.compute_learning_rate(fraction),
            words_per_second=elapsed_epochs * self.config.total_id_count / elapsed_seconds,
            seconds_left=elapsed_seconds * (1 - fraction) / elapsed_fraction,
            _snapshot_factory=partial(self._create_snapshot, history.sync_step_count, epoch.epoch),
        )

    def _create_snapshot(self, expected_step_count: int, epoch: int) -> "Model":
        """Return a copy of the model as it is after `expected_step_count` training steps.

        Raises TrainingError if training has continued since then.
        """
        if expected_step_count != self._history.sync_step_count:
            raise TrainingError(
                f"Training has continued, so the weights of epoch {epoch} are no longer available. "
                "To keep them, read progress.model or progress.vectors inside the callback."
            )
        return self.snapshot_factory(self._history)

    def _get_checkpoint_tensors(self) -> Tensors:
        """Return views of the trainable state, under the keys that checkpoint files use."""
        tensors: Tensors = {"rows": self._pull_model_rows(), "steps": self.backend.batch_counts}
        if self.subword_layer:
            tensors["parts"] = self.subword_layer.subword_rows
        return tensors

    def compute_checkpoint_size(self) -> int:
        return sum(tensor.nbytes for tensor in self._get_checkpoint_tensors().values())

    def _restore_checkpoint(self, tensors: Tensors) -> None:
        worker_count = len(self.backend.batch_counts)
        if len(tensors["steps"]) != worker_count:
            # The saved run had another number of workers, so its batches are redistributed evenly.
            batch_count = tensors["steps"].sum()
            tensors["steps"] = (batch_count + np.arange(worker_count)[::-1]) // worker_count
        for name, view in self._get_checkpoint_tensors().items():
            view[:] = tensors[name]
        if self.subword_layer:
            self.subword_layer.restore_composed_rows(self.backend.parameters)
        self.backend.push_parameters()
