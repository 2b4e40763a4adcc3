"""Conversion of corpus slices to tiles, the unit of work of the negative sampling kernel.

A tile is TILE_SIZE consecutive tokens and the negative samples that they share. Subsampling,
window radii and negative samples are all drawn on the device.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from wordvane.kernels.state import END_OF_DOCUMENT
from wordvane.runtime.array_types import AnyArray, Int32Array, Int64Array
from wordvane.training.config import TrainingConfig
from wordvane.training.objectives import NegativeSampling

# One GPU program processes this many consecutive tokens. 128 would overflow its shared memory.
TILE_SIZE = 64
# A shard (a slice of the corpus) is read with a margin of this many window radii on each side, so
# that its first and last tokens still have context after subsampling.
_MARGIN_WINDOW_COUNT = 16


class ShardBatch(NamedTuple):
    """The shards (slices of the corpus) for one transfer to the GPU, in host memory.

    Attributes:
        token_ids: One row for each shard, including its margins.
        start_offsets: The column at which each shard starts in its row.
    """

    token_ids: torch.Tensor
    start_offsets: torch.Tensor


class Tiles(NamedTuple):
    """The GPU's input as tiles: runs of TILE_SIZE tokens that share their negative samples.

    Each tensor has one row for each tile.

    Attributes:
        row_indices: The parameter rows of TILE_SIZE inputs, TILE_SIZE targets, and then the
            negative samples. An unused entry is -1.
        document_ids: For each token, a number that is equal only within a document and a
            corpus slice.
        window_radii: For each token, its window radius, or 0 if it serves only as context.
    """

    row_indices: torch.Tensor
    document_ids: torch.Tensor
    window_radii: torch.Tensor


class TileBuilder:
    """Reads slices of the corpus on the host, and converts them to tiles on `device`.

    A tile is a run of TILE_SIZE consecutive tokens and the negative samples that they share.
    """

    def __init__(self, config: TrainingConfig, device: torch.device) -> None:
        self._window_config = config.window_config
        self._device = device
        keep_thresholds = config.sampling_tables.keep_thresholds.astype(np.int64)
        self._keep_thresholds = torch.tensor(keep_thresholds, device=device)
        distribution = NegativeSampling.compute_noise_distribution(
            config.word_counts, config.options
        )
        self._noise_cdf = torch.tensor(distribution.cumsum(), device=device)
        # A tile (a run of 64 tokens) shares this many negative samples. With negative=10, sharing
        # only 32 would lower the accuracy on word analogies by two percentage points.
        self.negatives_per_tile = 32 if config.model_config.negative_count <= 5 else 64

    def read_shards(self, token_ids: Int32Array, shards: Int64Array) -> ShardBatch:
        """Copy the corpus slices listed in `shards`, with context around them, to pinned memory."""
        shard_length = self._window_config.shard_length
        margin = _MARGIN_WINDOW_COUNT * self._window_config.window
        spans = sliding_window_view(token_ids, min(len(token_ids), shard_length + 2 * margin))
        shard_starts = shards * shard_length
        span_starts = np.clip(shard_starts - margin, 0, len(spans) - 1)
        return ShardBatch(
            self._copy_to_pinned_memory(spans[span_starts]),
            self._copy_to_pinned_memory(shard_starts - span_starts),
        )

    def _copy_to_pinned_memory(self, array: AnyArray) -> torch.Tensor:
        pinned = torch.empty(array.shape, dtype=torch.int32, pin_memory=self._device.type == "cuda")
        pinned.numpy()[:] = array
        return pinned

    def make_tiles(self, batch: ShardBatch, seed: int) -> Tiles:
        """Subsample the tokens of `batch`, and cut them into shuffled tiles for the GPU kernel.

        A tile is a run of TILE_SIZE consecutive tokens, with a random window radius for each token
        and negative samples that all of them share.
        """
        window = self._window_config.window
        word_count = self._window_config.vocabulary_size
        span_length = batch.token_ids.shape[1]
        token_ids = batch.token_ids.to(self._device, non_blocking=True).ravel()
        start_offsets = batch.start_offsets.to(self._device, non_blocking=True)
        generator = torch.Generator(self._device).manual_seed(seed)

        positions = self._subsample_tokens(token_ids, generator)
        shard_indices = positions // span_length
        offsets_in_shard = positions % span_length - start_offsets[shard_indices]
        radii = self._draw_window_radii(offsets_in_shard, generator)

        # Consecutive tiles (runs of TILE_SIZE tokens) overlap, because the `window` tokens at
        # either end serve only as context and are not window centres.
        centres_per_tile = TILE_SIZE - 2 * window
        tile_count = max(1, (len(positions) + centres_per_tile - 1) // centres_per_tile)
        tile_order = torch.randperm(tile_count, generator=generator, device=self._device)

        def split_into_tiles(values: torch.Tensor, fill_value: int) -> torch.Tensor:
            """Cut the per-token `values` into shuffled, overlapping rows of TILE_SIZE tokens."""
            padding = (window, window + tile_count * centres_per_tile - len(values))
            padded = torch.nn.functional.pad(values.int(), padding, value=fill_value)
            return padded.unfold(0, TILE_SIZE, centres_per_tile)[tile_order].contiguous()

        input_rows = split_into_tiles(token_ids[positions], -1)
        radii = split_into_tiles(radii, 0)
        radii[:, :window] = radii[:, -window:] = 0
        # The output rows follow the `word_count` input rows.
        negative_rows = word_count + self._draw_negative_samples(tile_count, generator)
        target_rows = torch.where(radii > 0, word_count + input_rows, -1)
        document_ids = (token_ids == END_OF_DOCUMENT).cumsum(0, dtype=torch.int32)
        return Tiles(
            row_indices=torch.cat([input_rows, target_rows, negative_rows], 1),
            document_ids=split_into_tiles(document_ids[positions] + shard_indices, -1),
            window_radii=radii,
        )

    def _subsample_tokens(
        self, token_ids: torch.Tensor, generator: torch.Generator
    ) -> torch.Tensor:
        """Return the positions of the in-vocabulary tokens that subsampling keeps."""
        thresholds = self._keep_thresholds[token_ids.clamp(0, len(self._keep_thresholds) - 1)]
        is_word = (token_ids >= 0) & (token_ids < self._window_config.vocabulary_size)
        draws = torch.randint(2**31, token_ids.shape, generator=generator, device=self._device)
        return (is_word & (draws < thresholds)).nonzero()[:, 0]

    def _draw_window_radii(
        self, offsets_in_shard: torch.Tensor, generator: torch.Generator
    ) -> torch.Tensor:
        """Return a context window radius for each token of a shard (a slice of the corpus).

        Tokens outside the shard, which were read only as context, get the radius 0.
        """
        config = self._window_config
        min_radius = config.window if config.uses_fixed_window else 1
        radii = torch.randint(
            min_radius, config.window + 1, offsets_in_shard.shape,
            dtype=torch.int32, generator=generator, device=self._device,
        )  # fmt: skip
        radii *= (offsets_in_shard >= 0) & (offsets_in_shard < config.shard_length)
        return radii

    def _draw_negative_samples(self, tile_count: int, generator: torch.Generator) -> torch.Tensor:
        """Draw `negatives_per_tile` noise word ids for each of `tile_count` runs of tokens.

        They follow the noise distribution, by inverse transform sampling.
        """
        shape = (tile_count, self.negatives_per_tile)
        draws = torch.rand(shape, dtype=torch.float64, generator=generator, device=self._device)
        word_ids = torch.searchsorted(self._noise_cdf, draws * self._noise_cdf[-1], out_int32=True)
        return word_ids.clamp(max=self._window_config.vocabulary_size - 1)
