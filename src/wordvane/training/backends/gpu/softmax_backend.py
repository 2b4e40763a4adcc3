"""The GPU backend for the full and the sampled softmax.

CPU kernels generate the examples and sample the candidates. The GPU trains one batch at a time.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import triton

from wordvane.kernels.sampling.log_uniform import sample_batch_candidates
from wordvane.kernels.state import NoiseSamples
from wordvane.runtime.array_types import Int32Array, Int64Array
from wordvane.runtime.chunks import iterate_slices
from wordvane.training.backends.gpu.gpu_backend import GpuBackend, LearningRateFunction
from wordvane.training.backends.gpu.kernels.softmax import compute_softmax_gradients
from wordvane.training.backends.gpu.launching import KernelLauncher
from wordvane.training.examples import iterate_example_arrays

_MIN_TILE_SIZE = 16  # This is the smallest matrix dimension that `tl.dot` accepts.
# This many Triton programs saturate a large GPU. To reach it, a small batch divides its candidate
# output words among several programs.
_TARGET_PROGRAM_COUNT = 1024
_MAX_SPLIT_COUNT = 128


class SoftmaxBatches(NamedTuple):
    """The mini-batches of softmax examples that are copied to the device in one transfer.

    Attributes:
        input_rows: For each example, the parameter rows of its inputs, padded with -1.
        target_rows: For each example, the parameter row of its target.
        target_logit_offsets: The sampling correction that is added to each target's logit.
        candidate_rows: For each batch, the parameter rows of its candidate outputs. The full
            softmax has a single list for all batches.
        candidate_logit_offsets: The sampling correction that is added to each candidate's logit.
    """

    input_rows: torch.Tensor
    target_rows: torch.Tensor
    target_logit_offsets: torch.Tensor
    candidate_rows: torch.Tensor
    candidate_logit_offsets: torch.Tensor


class SoftmaxBackend(GpuBackend[list[Int32Array]]):
    """Trains on mini-batches whose examples share one list of candidate outputs."""

    accumulator_dtype = torch.int64
    fixed_point_scale = 2.0**30

    def read_shards(
        self, token_ids: Int32Array, shards: Int64Array, epoch: int
    ) -> list[Int32Array]:
        """Return the inputs and targets of the examples in the corpus slices listed in `shards`."""
        shard_examples = iterate_example_arrays(self.config, token_ids, shards.tolist(), epoch)
        return [np.concatenate(arrays) for arrays in zip(*shard_examples, strict=True)]

    def process_shards(
        self,
        shard_data: list[Int32Array],
        seed: int,
        get_learning_rate: LearningRateFunction | None,
    ) -> torch.Tensor:
        """Train on the (inputs, targets) in `shard_data`, and return (loss sum, example count).

        The examples are processed one mini-batch at a time. If `get_learning_rate` is None, only
        the loss is computed.
        """
        inputs, targets = shard_data
        batch_size = self.config.model_config.batch_size
        example_count = len(targets)
        if get_learning_rate and self.config.options.steps:
            remaining_batch_count = self.config.options.steps - int(self.batch_counts[0])
            example_count = min(example_count, remaining_batch_count * batch_size)
        if not example_count:
            return self.make_loss_accumulator()

        batches = self.make_batches(inputs[:example_count], targets[:example_count], seed)
        dirty_rows = self._list_dirty_rows(batches)
        losses = torch.zeros(example_count, device=self.device)
        process_batch = self._make_gradient_launcher(batches, losses, get_learning_rate is not None)
        update_rows = self.make_update_function(dirty_rows)
        list_count, list_length = dirty_rows.shape
        for batch_index, examples in enumerate(iterate_slices(example_count, batch_size)):
            process_batch(batch_index, examples.start, examples.stop)
            if get_learning_rate:
                start = (batch_index % list_count) * list_length
                rate = get_learning_rate(examples.start / example_count)
                update_rows(start, start + list_length, rate, examples.stop - examples.start)
                self.batch_counts += 1
        return torch.stack([losses, torch.ones_like(losses)]).sum(1, dtype=torch.float64)

    def make_batches(self, inputs: Int32Array, targets: Int32Array, seed: int) -> SoftmaxBatches:
        """Select the candidates of each batch, and copy them and the examples to the device."""
        model_config = self.config.model_config
        layout = model_config.layout
        target_offsets = np.zeros(len(targets), np.float32)
        if model_config.negative_count:
            batch_count = (len(targets) + model_config.batch_size - 1) // model_config.batch_size
            candidates = np.zeros((batch_count, model_config.negative_count), np.int32)
            candidate_offsets = np.zeros(candidates.shape, np.float32)
            scratch = NoiseSamples(
                word_ids=candidates[0].copy(),
                logit_offsets=candidate_offsets[0].copy(),
                column_by_word=np.zeros(layout.output_count, np.int32),
                trial_count=np.zeros(1, np.int64),
            )
            sample_batch_candidates(
                seed, targets, model_config, self.config.sampling_tables, scratch,
                candidates, candidate_offsets, target_offsets,
            )  # fmt: skip
        else:  # In the full softmax, every word is a candidate.
            candidates = np.arange(layout.output_count, dtype=np.int32)[None]
            candidate_offsets = np.zeros(candidates.shape, np.float32)
        return SoftmaxBatches(
            input_rows=self.copy_array_to_device(inputs),
            target_rows=self.copy_array_to_device(layout.output_offset + targets),
            target_logit_offsets=self.copy_array_to_device(target_offsets),
            candidate_rows=self.copy_array_to_device(layout.output_offset + candidates),
            candidate_logit_offsets=self.copy_array_to_device(candidate_offsets),
        )

    def _list_dirty_rows(self, batches: SoftmaxBatches) -> torch.Tensor:
        """Return the parameter rows that each batch can change, padded with -1.

        If all batches share one list of candidate output words, as with the full softmax, return a
        single list of all parameter rows.
        """
        model_config = self.config.model_config
        batch_count = len(batches.candidate_rows)
        if batch_count == 1:
            return torch.arange(len(self.parameters), dtype=torch.int32, device=self.device)[None]
        example_rows = torch.column_stack([batches.input_rows, batches.target_rows])
        padding = (0, 0, 0, batch_count * model_config.batch_size - len(example_rows))
        example_rows = torch.nn.functional.pad(example_rows, padding, value=-1)
        bias_rows = example_rows.new_full(
            (batch_count, model_config.hidden_bias_row_count), model_config.layout.extra_offset
        )
        example_rows = example_rows.reshape(batch_count, -1)
        return torch.cat([example_rows, batches.candidate_rows, bias_rows], 1)

    def _make_gradient_launcher(
        self, batches: SoftmaxBatches, losses: torch.Tensor, is_training: bool
    ) -> Callable[[int, int, int], None]:
        """Return a function that computes a batch's `losses` and accumulates its gradients."""
        model_config = self.config.model_config
        padded_dim = model_config.padded_dim
        list_count, candidate_count = batches.candidate_rows.shape
        batch_size = min(model_config.batch_size, len(losses))
        bias_row = model_config.layout.extra_offset if model_config.hidden_bias_row_count else -1

        block_width = triton.next_power_of_2(padded_dim)
        uses_large_tiles = candidate_count >= 1024 and block_width <= 128
        tile_size = 2 * _MIN_TILE_SIZE if uses_large_tiles else _MIN_TILE_SIZE
        # tf32x3 gives float32 precision on the tensor cores, but needs more shared memory.
        precision, warp_count = ("tf32x3", 4) if block_width <= 256 else ("ieee", 8)
        max_split_count = min(
            candidate_count // tile_size,
            _TARGET_PROGRAM_COUNT * tile_size // batch_size,
            _MAX_SPLIT_COUNT,
        )
        split_count = 1 << (max(1, max_split_count).bit_length() - 1)  # It must be a power of two.
        partial_logsumexps = torch.empty((batch_size, split_count), device=self.device)
        launchers = [
            KernelLauncher(
                compute_softmax_gradients, *self.buffers, *batches, losses, partial_logsumexps,
                candidate_count, batches.input_rows.shape[1], bias_row,
                model_config.dim, padded_dim, padded_dim, self.row_stride, self.fixed_point_scale,
                TILE_SIZE=tile_size, BLOCK_WIDTH=block_width, SPLIT_COUNT=split_count,
                PRECISION=precision, IS_FIRST_PASS=is_first_pass,
                IS_TRAINING=is_training and not is_first_pass, num_warps=warp_count, num_stages=1,
            )
            for is_first_pass in (True, False)
        ]  # fmt: skip

        def process_batch(batch_index: int, start: int, stop: int) -> None:
            """Run both passes of the softmax kernel on the examples from `start` up to `stop`."""
            grid = ((stop - start + tile_size - 1) // tile_size, split_count, 1)
            for launch_kernel in launchers:
                launch_kernel(grid, start, stop, (batch_index % list_count) * candidate_count)

        return process_batch
