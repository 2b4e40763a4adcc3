"""The GPU backend for negative sampling.

One kernel launch computes the gradients of a batch of tiles (runs of consecutive tokens that share
their negative samples), all at the same weights. A second launch then applies them.
"""

from collections.abc import Callable

import torch
import triton

from wordvane.errors import SetupError
from wordvane.runtime.array_types import Int32Array, Int64Array
from wordvane.runtime.option_syntax import format_option
from wordvane.training.backends.gpu.gpu_backend import (
    DeviceBuffers,
    GpuBackend,
    LearningRateFunction,
)
from wordvane.training.backends.gpu.kernels.negative_sampling import (
    compute_negative_sampling_gradients,
)
from wordvane.training.backends.gpu.launching import KernelLauncher
from wordvane.training.backends.gpu.tiling import TILE_SIZE, ShardBatch, TileBuilder, Tiles
from wordvane.training.config import TrainingConfig

# One kernel launch processes at most this many tiles (runs of 64 tokens), which is four for each
# streaming multiprocessor of an H100. Larger launches reduce quality.
_MAX_TILES_PER_LAUNCH = 528
_MIN_LAUNCH_COUNT = 2000  # A short run uses smaller launches, so that it has this many updates.
# One kernel launch processes at most this fraction of the text that has been trained so far, so
# that early updates are small.
_WARMUP_RATIO = 0.02
_COLUMN_BLOCK_SIZE = 32  # The kernel processes this many columns per loop iteration.


class NegativeSamplingBackend(GpuBackend[ShardBatch]):
    """Trains skip-gram or CBOW on tiles of consecutive tokens that share their negative samples."""

    accumulator_dtype = torch.int32
    fixed_point_scale = 2.0**16

    def __init__(self, config: TrainingConfig) -> None:
        super().__init__(config)
        with self.use_device():
            self.tile_builder = TileBuilder(config, self.device)
            self._tiling_stream = torch.cuda.Stream(priority=-1) if self.is_cuda else None
            self.validate_kernel()

    def read_shards(self, token_ids: Int32Array, shards: Int64Array, epoch: int) -> ShardBatch:
        """Copy the corpus slices with the indices `shards`, and their context, to pinned memory."""
        return self.tile_builder.read_shards(token_ids, shards)

    def process_shards(
        self, shard_data: ShardBatch, seed: int, get_learning_rate: LearningRateFunction | None
    ) -> torch.Tensor:
        """Train on the corpus slices in `shard_data`, and return (loss sum, example count).

        They are cut into tiles, runs of consecutive tokens that share their negative samples. If
        `get_learning_rate` is None, only the loss is computed.
        """
        # A separate CUDA stream prepares the next tokens and negative samples while the GPU is
        # still training on the previous ones.
        with torch.cuda.stream(self._tiling_stream):
            tiles = self.tile_builder.make_tiles(shard_data, seed)
        if self._tiling_stream:
            torch.cuda.current_stream().wait_stream(self._tiling_stream)
            for tensor in tiles:
                tensor.record_stream(torch.cuda.current_stream())
        tile_count = len(tiles.row_indices)
        tile_losses = torch.zeros((tile_count, 2), device=self.device)
        process_tiles = self.make_launch_function(tiles, tile_losses, get_learning_rate is not None)
        if get_learning_rate is None:
            process_tiles(0, tile_count, 0.0)
        else:
            start = 0
            while start < tile_count:
                stop = min(tile_count, start + self._compute_launch_batch_size(start, tile_count))
                process_tiles(start, stop, get_learning_rate(start / tile_count))
                start = stop
        return tile_losses.sum(0, dtype=torch.float64)

    def _compute_launch_batch_size(self, first_tile: int, tiles_per_step: int) -> int:
        """Return how many tiles (runs of TILE_SIZE tokens) the next kernel launch processes.

        It starts at `first_tile` of the `tiles_per_step` tiles that are on the device. Launches are
        smaller early in training and in short runs, so that the weights are updated often enough.
        """
        step_count = self.config.schedule.sync_steps_per_epoch * (self.config.options.epochs or 1)
        run_length_limit = tiles_per_step * step_count / _MIN_LAUNCH_COUNT
        warmup_limit = _WARMUP_RATIO * (self.sync_step * tiles_per_step + first_tile)
        return int(max(2, min(_MAX_TILES_PER_LAUNCH, run_length_limit, warmup_limit)))

    def make_launch_function(
        self, tiles: Tiles, tile_losses: torch.Tensor, is_training: bool
    ) -> Callable[[int, int, float], None]:
        """Return a function of (start, stop, learning_rate) that trains on `tiles[start:stop]`.

        A tile is a run of consecutive tokens that share their negative samples. The function writes
        each tile's loss sum and example count to `tile_losses`, and updates weights only if
        `is_training`.
        """
        launch_kernel = self._make_gradient_launcher(self.buffers, tiles, tile_losses, is_training)
        update_rows = self.make_update_function(tiles.row_indices)
        rows_per_tile = tiles.row_indices.shape[1]

        def process_tiles(start: int, stop: int, learning_rate: float) -> None:
            """Compute the loss of a range of tiles (blocks of consecutive tokens).

            In training, also update the weights.
            """
            launch_kernel((stop - start, 1, 1), start)
            if is_training:
                update_rows(rows_per_tile * start, rows_per_tile * stop, learning_rate, 1)

        return process_tiles

    def _make_gradient_launcher(
        self, buffers: DeviceBuffers, tiles: Tiles, tile_losses: torch.Tensor, is_training: bool
    ) -> KernelLauncher:
        """Bind the negative sampling kernel to its arguments, except for the first tile's index.

        A tile is a run of TILE_SIZE consecutive tokens that share their negative samples.
        """
        model_config = self.config.model_config
        negatives_per_tile = self.tile_builder.negatives_per_tile
        return KernelLauncher(
            compute_negative_sampling_gradients, *buffers, *tiles, tile_losses,
            model_config.negative_count / negatives_per_tile,
            model_config.padded_dim, model_config.padded_dim, self.fixed_point_scale,
            TILE_SIZE=TILE_SIZE, NEGATIVE_COUNT=negatives_per_tile, BLOCK_WIDTH=_COLUMN_BLOCK_SIZE,
            IS_CBOW=model_config.combines_inputs, IS_TRAINING=is_training,
            num_warps=4, num_stages=1,
        )  # fmt: skip

    def validate_kernel(self) -> None:
        """Raise SetupError if the gradient kernel was miscompiled, as Triton 3.6 did to a variant.

        Scaling a column of the inputs changes the scores as much as scaling that column of the
        outputs. So with random weights, the column sums of weights times gradients must be equal
        for the input rows and the output rows.
        """
        model_config = self.config.model_config
        row_count = 2 * TILE_SIZE + self.tile_builder.negatives_per_tile
        buffers = self.allocate_buffers(row_count)
        generator = torch.Generator(self.device).manual_seed(0)
        buffers.weights.normal_(0, model_config.padded_dim**-0.25, generator=generator)
        row_indices = torch.arange(row_count, device=self.device).int()
        radii = torch.zeros_like(row_indices[:TILE_SIZE])
        radii[1:-1] = 1
        tiles = Tiles(row_indices[None], torch.zeros_like(radii), radii)
        tile_losses = buffers.weights.new_zeros(2)
        launch_kernel = self._make_gradient_launcher(buffers, tiles, tile_losses, True)
        launch_kernel((1, 1, 1), 0)

        products = buffers.weights * buffers.gradient_sums
        # In CBOW, each of a window's two inputs receives the whole gradient of their mean.
        input_sums = products[:TILE_SIZE].sum(0) / (2 if model_config.combines_inputs else 1)
        output_sums = products[TILE_SIZE:].sum(0)
        is_balanced = (input_sums - output_sums).norm() < 0.02 * input_sums.norm()
        if not is_balanced:
            raise SetupError(
                f"Triton {triton.__version__} compiled a kernel that gives wrong gradients on "
                f"{self.hardware_name}. Install another version of PyTorch, or use "
                f"{format_option('device', 'cpu')}."
            )
