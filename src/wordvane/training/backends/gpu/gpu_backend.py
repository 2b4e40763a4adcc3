"""The base class of the GPU backends: device buffers, the training loop and parameter updates."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
import triton

from wordvane.errors import OptionError, SetupError, TrainingError
from wordvane.kernels.sync.merge_scale import MAX_MERGE_GAIN
from wordvane.runtime.array_types import (
    AnyArray,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
)
from wordvane.runtime.chunks import iterate_slices
from wordvane.runtime.option_syntax import format_option
from wordvane.runtime.threads import map_in_threads
from wordvane.training.backends.base import Backend
from wordvane.training.backends.gpu.gpu_subwords import DeviceSubwordLayer
from wordvane.training.backends.gpu.kernels.row_updates import apply_gradients
from wordvane.training.backends.gpu.launching import KernelLauncher
from wordvane.training.config import TrainingConfig
from wordvane.training.parameters import allocate_aligned, count_model_rows
from wordvane.training.subword_layer import SubwordLayer

# A function that returns the learning rate, given the fraction (0 to 1) of the text now on the GPU
# that has been trained.
type LearningRateFunction = Callable[[float], float]

# A weight row's summed gradient is clipped to this norm. The gradients from a run of 64 tokens are
# summed without scaling, so a corpus of a few repeated words would otherwise diverge. With a limit
# of 8, skip-gram loses quality.
MAX_GRADIENT_NORM = 32.0
# This is the estimated GPU memory, besides the weights, for the token ids and negative samples of
# one transfer from the host.
_WORKSPACE_BYTES = 1 << 30
_ELEMENTS_PER_PROGRAM = 1024  # One Triton program of `apply_gradients` updates this many floats.
# This many threads read the next parts of the corpus while the GPU trains on the current one.
_READER_THREAD_COUNT = 2


class DeviceBuffers(NamedTuple):
    """The device tensors that have one entry for each parameter row.

    Attributes:
        weights: The parameters.
        gradient_sums: The fixed-point sum of the negative gradients that are not yet applied.
        squared_norm_sums: The fixed-point sum of those gradients' squared norms.
    """

    weights: torch.Tensor
    gradient_sums: torch.Tensor
    squared_norm_sums: torch.Tensor


def resolve_device(name: str) -> torch.device:
    """Return the device for "cuda:N", or for "cuda" the one that torchrun assigns to this rank."""
    if os.environ.get("TRITON_INTERPRET") == "1":  # Triton then interprets kernels on the CPU.
        return torch.device("cpu")
    gpu_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    index = int(name.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))
    if index >= gpu_count:
        build_note = "" if torch.version.cuda else " It was built without CUDA."
        raise SetupError(
            f"{format_option('device', name)} is not available: PyTorch {torch.__version__} finds "
            f"{gpu_count} GPUs.{build_note} Check the driver and CUDA_VISIBLE_DEVICES, or use "
            f"{format_option('device', 'cpu')}."
        )
    return torch.device("cuda", index)


def _validate_config(config: TrainingConfig) -> None:
    """Raise OptionError unless `config` trains on context windows over a single vocabulary."""
    layout = config.model_config.layout
    if config.example_generator is not config.window_config:
        feature = f"the example generator {type(config.example_generator).__name__}"
    elif layout.input_count != layout.output_count:
        feature = (
            f"unequal row counts, but the model has {layout.input_count:,} input rows and "
            f"{layout.output_count:,} output rows"
        )
    else:
        return
    raise OptionError(
        f"{format_option('device', config.options.device)} does not support {feature}. "
        f"Use {format_option('device', 'cpu')}."
    )


class GpuBackend[ShardData](Backend):
    """A backend that copies shuffled slices of the corpus (shards) to a GPU, and trains there."""

    accumulator_dtype: torch.dtype
    fixed_point_scale: float  # This integer represents 1.0 in `gradient_sums`.

    def __init__(self, config: TrainingConfig) -> None:
        _validate_config(config)
        self.config = config
        self.device = resolve_device(config.options.device)
        self.is_cuda = self.device.type == "cuda"
        self.hardware_name = (
            torch.cuda.get_device_name(self.device) if self.is_cuda else "Triton's interpreter"
        )
        padded_dim = config.model_config.padded_dim
        self.row_stride = 2 * padded_dim if config.model_config.uses_adagrad else padded_dim
        row_count = count_model_rows(config.model_config)
        # Besides weights and gradient sums, a row has an int64 norm sum and a one-byte frozen flag.
        row_bytes = 4 * self.row_stride + self.accumulator_dtype.itemsize * padded_dim + 9
        self._required_bytes = row_count * row_bytes + _WORKSPACE_BYTES
        frozen_mask = config.sampling_tables.frozen_row_mask
        frozen_mask = np.pad(frozen_mask, (0, row_count - len(frozen_mask)))
        with self.use_device():
            self.buffers = self.allocate_buffers(row_count)
            self.frozen_mask = self.copy_array_to_device(frozen_mask)
        self.parameters = allocate_aligned((row_count, self.row_stride))
        self.batch_counts = np.zeros(1, np.int64)
        self.sync_step = 0
        self._is_host_synced = True
        self._subword_layer: DeviceSubwordLayer | None = None

    @abstractmethod
    def read_shards(self, token_ids: Int32Array, shards: Int64Array, epoch: int) -> ShardData:
        """Prepare on the host the corpus slices with the indices `shards`, for `process_shards`.

        Background threads call this method while the GPU trains.
        """

    @abstractmethod
    def process_shards(
        self, shard_data: ShardData, seed: int, get_learning_rate: LearningRateFunction | None
    ) -> torch.Tensor:
        """Enqueue training on the corpus slices in `shard_data`; return [loss sum, example count].

        The result is on the device. If `get_learning_rate` is None, only the loss is computed.
        """

    def train_sync_steps(self, first_step: int, step_count: int) -> Float64Array:
        """Train for `step_count` sync steps, and return each one's (loss sum, example count).

        A sync step is the part of an epoch whose tokens are copied to the GPU in one transfer.
        """
        self._is_host_synced = False
        max_batch_count = self.config.options.steps or np.inf
        sync_steps = range(first_step, first_step + step_count)
        step_inputs = map_in_threads(self._read_step_input, sync_steps, _READER_THREAD_COUNT)
        loss_totals = []
        with self.use_device():
            for sync_step, shard_data in enumerate(step_inputs, first_step):
                self.sync_step = sync_step
                if shard_data is None:
                    loss_totals.append(self.make_loss_accumulator())
                else:
                    seed = self._derive_seed(sync_step + 1)
                    get_learning_rate = partial(self._compute_learning_rate, sync_step)
                    loss_totals.append(self.process_shards(shard_data, seed, get_learning_rate))
                if self.batch_counts[0] >= max_batch_count:
                    break
            return torch.stack(loss_totals).cpu().numpy()

    def _read_step_input(self, sync_step: int) -> ShardData | None:
        """Read the shuffled shards (corpus slices) that training step `sync_step` will use.

        Returns None if that step has no shards.
        """
        config = self.config
        steps_per_epoch = config.schedule.sync_steps_per_epoch
        shard_count = config.schedule.count_shards(config.token_ids)
        epoch, step_in_epoch = divmod(sync_step, steps_per_epoch)
        start = step_in_epoch * shard_count // steps_per_epoch
        stop = (step_in_epoch + 1) * shard_count // steps_per_epoch
        if start == stop:
            return None
        shards = _compute_shard_order(shard_count, config.window_config.seed, epoch)[start:stop]
        with self.use_device():
            return self.read_shards(config.token_ids, shards, epoch)

    def _compute_learning_rate(self, sync_step: int, step_fraction: float) -> float:
        """Return the learning rate after `step_fraction` of training step number `sync_step`."""
        batch_count = int(self.batch_counts[0])
        progress = self.config.compute_progress_fraction(sync_step + step_fraction, batch_count)
        return self.config.compute_learning_rate(progress)

    def evaluate_loss(self, token_ids: Int32Array) -> Float64Array:
        """Return (loss sum, example count) of `token_ids` on the GPU, without training."""
        schedule = self.config.schedule
        shards = np.arange(schedule.count_shards(token_ids))
        with self.use_device():
            loss_total = self.make_loss_accumulator()
            for chunk in iterate_slices(len(shards), schedule.shards_per_worker):
                shard_data = self.read_shards(token_ids, shards[chunk], 0)
                loss_total += self.process_shards(shard_data, self._derive_seed(0), None)
            return loss_total.cpu().numpy()

    def sync_subwords(self, layer: SubwordLayer) -> None:
        """Propagate word updates to their character n-gram rows, and recompute the word rows."""
        with self.use_device():
            if self._subword_layer is None:
                self._required_bytes += 3 * layer.subword_rows.nbytes
                self._subword_layer = DeviceSubwordLayer(layer, self.frozen_mask)
            self._subword_layer.sync_subwords(self.buffers.weights)
        self._is_host_synced = False

    def apply_weight_decay(self, factors: Float32Array, column_count: int) -> None:
        with self.use_device():
            row_factors = self.copy_array_to_device(factors[:, None])
            self.buffers.weights[: len(factors), :column_count] *= row_factors
        self._is_host_synced = False

    def pull_parameters(self) -> Float32Array:
        if not self._is_host_synced:
            torch.from_numpy(self.parameters).copy_(self.buffers.weights)
            if self._subword_layer:
                self._subword_layer.pull_parameters()
        self._is_host_synced = True
        return self.parameters

    def push_parameters(self) -> None:
        self.buffers.weights.copy_(torch.from_numpy(self.parameters))
        self._subword_layer = None

    def get_device_parameters(self) -> torch.Tensor:
        return self.buffers.weights

    def allocate_buffers(self, row_count: int) -> DeviceBuffers:
        allocate = partial(torch.zeros, device=self.device)
        padded_dim = self.config.model_config.padded_dim
        return DeviceBuffers(
            weights=allocate((row_count, self.row_stride)),
            gradient_sums=allocate((row_count, padded_dim), dtype=self.accumulator_dtype),
            squared_norm_sums=allocate(row_count, dtype=torch.int64),
        )

    def make_loss_accumulator(self) -> torch.Tensor:
        """Return a zero [loss sum, example count] on the device."""
        return torch.zeros(2, dtype=torch.float64, device=self.device)

    def copy_array_to_device(self, array: AnyArray) -> torch.Tensor:
        """Return the NumPy `array` as a contiguous tensor on this backend's GPU."""
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device)

    def make_update_function(
        self, row_indices: torch.Tensor
    ) -> Callable[[int, int, float, int], None]:
        """Return a function that applies the summed gradients of a range of `row_indices`.

        With `batch_size` it applies their mean. Otherwise it scales and clips their sum.
        """
        model_config = self.config.model_config
        block_width = triton.next_power_of_2(model_config.padded_dim)
        block_rows = max(1, _ELEMENTS_PER_PROGRAM // block_width)
        launch_kernel = KernelLauncher(
            apply_gradients, *self.buffers, row_indices, self.frozen_mask, MAX_MERGE_GAIN,
            MAX_GRADIENT_NORM, model_config.padded_dim, self.row_stride, self.fixed_point_scale,
            BLOCK_ROWS=block_rows, BLOCK_WIDTH=block_width,
            USES_MERGE_SCALE=not model_config.batch_size, USES_ADAGRAD=model_config.uses_adagrad,
            num_warps=2 * block_rows * block_width // _ELEMENTS_PER_PROGRAM,
        )  # fmt: skip

        def update_rows(start: int, stop: int, learning_rate: float, batch_size: int) -> None:
            """Launch the kernel that applies the gradients of `row_indices[start:stop]`."""
            program_count = (stop - start + block_rows - 1) // block_rows
            launch_kernel((program_count, 1, 1), start, stop, float(learning_rate), 1 / batch_size)

        return update_rows

    @contextmanager
    def use_device(self) -> Iterator[None]:
        """Select this backend's CUDA device, and convert out-of-memory errors to TrainingError."""
        try:
            with torch.cuda.device(self.device) if self.is_cuda else nullcontext():
                yield
        except torch.OutOfMemoryError as error:
            model_config = self.config.model_config
            raise TrainingError(
                f"{model_config.layout.vocabulary_size:,} words with "
                f"{format_option('dim', model_config.dim)} need about "
                f"{self._required_bytes / 1e9:,.1f} GB of GPU memory, which is more than is free "
                f"on {self.hardware_name}. Lower {format_option('dim')} or "
                f"{format_option('max_vocab')}, or stop other processes that use the GPU."
            ) from error

    def _derive_seed(self, stream: int) -> int:
        """Return an independent seed. `stream` is 0 for evaluation, n + 1 for training step n."""
        return int(np.random.default_rng([self.config.window_config.seed, stream]).integers(2**62))


@lru_cache(1)
def _compute_shard_order(shard_count: int, seed: int, epoch: int) -> Int64Array:
    """Return the random order in which `epoch` visits the shards (slices of the corpus)."""
    return np.random.default_rng([seed, epoch, 0]).permutation(shard_count)
