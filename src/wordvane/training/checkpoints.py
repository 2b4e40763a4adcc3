"""Saving and loading of checkpoints, from which an interrupted training run resumes.

A checkpoint is saved when all workers' updates have been merged. The parameters and the loss
history are then the entire state of the run.
"""

import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from wordvane.errors import TrainingError
from wordvane.io.streams import PathLike
from wordvane.options.declarations import ORIGIN_CHOSEN, ORIGIN_GIVEN, Options
from wordvane.runtime.option_syntax import format_option
from wordvane.runtime.process_group import ProcessGroup
from wordvane.storage.native import container
from wordvane.storage.native.container import Tensors
from wordvane.training.loss_history import LossHistory

# These are the keys of a checkpoint's header. "identity" has hashes of the training data, and
# "origins" tells how each option was set. A "round" is a sync step, the training between two merges
# of the workers' updates: "rounds" counts the completed ones, "epoch_rounds" those per epoch, and
# "point_rounds" those per point of the loss curve.
_HEADER_KEYS = "identity", "options", "origins", "rounds", "epoch_rounds", "point_rounds"


class CheckpointManager:
    """Loads and saves the checkpoint of one run. Only rank 0 accesses the file."""

    def __init__(
        self, path: PathLike, interval_seconds: float, process_group: ProcessGroup
    ) -> None:
        self._path = path
        self._interval_seconds = interval_seconds
        self._process_group = process_group
        self._last_save_time = time.monotonic()
        self.stop_signal: int | None = None
        self._run_header: dict[str, object] = {}
        self._saved_tensors: Tensors = {}
        header = None
        if process_group.rank == 0 and Path(path).exists():
            with container.open_container(path, "checkpoint") as (header, self._saved_tensors):
                header = {key: header[key] for key in _HEADER_KEYS}
        self._saved_header: dict[str, Any] | None = process_group.gather_objects(header)[0]

    def restore_options(self, options: Options) -> Options:
        """Return `options` with the values that the checkpointed run chose automatically.

        This keeps a resumed run consistent even if the defaults have changed since. Raises
        TrainingError if an option that the user passed to either run has different values.
        """
        if not self._saved_header:
            return options
        saved_values = self._saved_header["options"]
        for name, value in options.to_record().items():
            if name not in saved_values:
                continue
            origin = options.origins.get(name)
            saved_origin = self._saved_header["origins"].get(name)
            is_changed = saved_values[name] != value
            if is_changed and ORIGIN_GIVEN in (saved_origin, origin):
                raise self._make_mismatch_error(
                    f"its {format_option(name)} is {saved_values[name]!r}, not {value!r}"
                )
            if is_changed or origin is None:
                restored_origin = saved_origin or ORIGIN_CHOSEN
                options = options.replace_values(restored_origin, {name: saved_values[name]})
        return options

    def bind_run(self, fingerprints: Mapping[str, str | None], options: Options) -> None:
        """Raise TrainingError if the checkpoint comes from a run with different input data.

        `fingerprints` maps the name of each input, such as "corpus", to a hash of its content. They
        and `options` are kept for the header that `save` writes.
        """
        saved_fingerprints = self._saved_header["identity"] if self._saved_header else {}
        for name, saved_fingerprint in saved_fingerprints.items():
            if fingerprints[name] != saved_fingerprint:
                subject = name if name == "corpus" else format_option(name)
                if name == "start_from":
                    subject += f" or {format_option('freeze')}"
                raise self._make_mismatch_error(f"its {subject} is different")
        record = options.to_record()
        self._run_header = {
            "identity": fingerprints,
            "options": record,
            "origins": {name: options.origins[name] for name in record if name in options.origins},
        }

    def _make_mismatch_error(self, difference: str) -> TrainingError:
        return TrainingError(
            f"The checkpoint {self._path} belongs to another run: {difference}. Use the corpus and "
            "options of that run, or delete the file to start a new run."
        )

    @property
    def is_due(self) -> bool:
        """Whether to save a checkpoint: the interval has elapsed, or SIGINT or SIGTERM arrived."""
        elapsed_seconds = time.monotonic() - self._last_save_time
        return self.stop_signal is not None or elapsed_seconds >= self._interval_seconds

    def save(self, history: LossHistory, tensors: Tensors) -> None:
        """Write `tensors` and the loss `history` to the checkpoint file, on rank 0 only.

        The header counts "rounds", the intervals of training between merges of the workers'
        updates: those completed, those per epoch, and those per point of the loss curve.
        """
        if self._process_group.rank == 0:
            header = self._run_header | {
                "rounds": history.sync_step_count,
                "epoch_rounds": history.sync_steps_per_epoch,
                "point_rounds": history.sync_steps_per_point,
            }
            tensors = tensors | history.loss_totals
            container.write_container(self._path, "checkpoint", header, tensors)
        self._last_save_time = time.monotonic()

    def load(self, history: LossHistory) -> Tensors | None:
        """Restore the loss `history` from the checkpoint, and return its tensors on all ranks.

        Returns None if there is no checkpoint. The header counts "rounds", the intervals of
        training between merges of updates: those completed, those per epoch, and those per loss
        curve point.
        """
        header = self._saved_header
        if not header:
            return None
        tensors = self._saved_tensors
        self._saved_tensors = {}
        tensor_specs = {name: (tensor.dtype.str, tensor.shape) for name, tensor in tensors.items()}
        for name, (dtype, shape) in self._process_group.gather_objects(tensor_specs)[0].items():
            buffer = tensors.get(name, np.empty(shape, dtype))
            tensors[name] = self._process_group.broadcast_array(buffer)
        history.restore_state(
            tensors, header["rounds"], header["epoch_rounds"], header["point_rounds"]
        )
        return tensors

    @contextmanager
    def defer_signals(self) -> Iterator[None]:
        """Defer the first SIGINT or SIGTERM until the block ends. A second signal acts at once."""
        previous_handlers = {}
        if threading.current_thread() is threading.main_thread():
            for signal_number in signal.SIGINT, signal.SIGTERM:
                if (handler := signal.getsignal(signal_number)) not in (None, signal.SIG_IGN):
                    previous_handlers[signal_number] = handler

        def restore_handlers() -> None:
            for signal_number, handler in previous_handlers.items():
                signal.signal(signal_number, handler)

        def record_signal(signal_number: int, frame: FrameType | None) -> None:
            self.stop_signal = signal_number
            restore_handlers()

        for signal_number in previous_handlers:
            signal.signal(signal_number, record_signal)
        try:
            yield
        finally:
            restore_handlers()
        if self.stop_signal is not None:
            signal.raise_signal(self.stop_signal)
            raise TrainingError(
                f"A signal stopped training. Run it again to resume from {self._path}."
            )
