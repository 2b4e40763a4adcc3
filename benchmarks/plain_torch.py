"""A baseline that makes the GPU backend's updates with PyTorch operations instead of Triton."""

from unittest import mock

import torch
from torch.nn.functional import softplus

from wordvane.kernels.sync.merge_scale import MAX_MERGE_GAIN, compute_merge_scale
from wordvane.training.backends.gpu import negative_backend
from wordvane.training.backends.gpu.gpu_backend import MAX_GRADIENT_NORM
from wordvane.training.backends.gpu.tiling import TILE_SIZE


class PlainTorchBackend(negative_backend.NegativeSamplingBackend):
    """Negative sampling with the same tiles and launch batches, but floating-point accumulators."""

    accumulator_dtype = torch.float32

    def __init__(self, config):
        super().__init__(config)
        positions = torch.arange(TILE_SIZE, device=self.device)
        # The diagonal exceeds every window radius, so that a token is never its own context.
        self.distances = (positions[:, None] - positions).abs().int().fill_diagonal_(TILE_SIZE)
        self.weights = self.buffers.weights
        self.gradient_sums = self.buffers.gradient_sums
        self.squared_norm_sums = self.buffers.squared_norm_sums.float()

    def validate_kernel(self):
        """Skip the check, because this backend has no Triton gradient kernel."""

    def make_launch_function(self, tiles, tile_losses, is_training):
        def process_tiles(start, stop, learning_rate):
            row_indices, document_ids, window_radii = (tensor[start:stop] for tensor in tiles)
            gradients, losses = self.compute_gradients(row_indices, document_ids, window_radii)
            tile_losses[start:stop] = losses
            if is_training:
                self.apply_gradients(row_indices.ravel(), gradients.flatten(0, 1), learning_rate)

        return process_tiles

    def apply_gradients(self, row_indices, gradients, learning_rate):
        """Sum the negative gradients of each row, scale and clip the sum, and add it to the row."""
        row_indices = row_indices.clamp(min=0).long()  # Unused entries are -1, with zero gradients.
        self.gradient_sums.index_add_(0, row_indices, gradients)
        self.squared_norm_sums.index_add_(0, row_indices, gradients.norm(dim=1).square())
        updated_rows = self.squared_norm_sums.nonzero()[:, 0]
        row_sums = self.gradient_sums.index_select(0, updated_rows)
        norms = row_sums.norm(dim=1)
        squared_norm_sums = self.squared_norm_sums[updated_rows]
        scales = compute_merge_scale(squared_norm_sums, norms.square(), MAX_MERGE_GAIN)
        scales = scales.minimum(MAX_GRADIENT_NORM / norms)
        self.weights.index_add_(0, updated_rows, row_sums.mul_(learning_rate * scales[:, None]))
        self.gradient_sums.index_fill_(0, updated_rows, 0)
        self.squared_norm_sums.zero_()

    def compute_gradients(self, row_indices, document_ids, window_radii):
        """Return each tile's negative gradients, and its [loss sum, example count]."""
        model_config = self.config.model_config
        is_cbow = model_config.combines_inputs
        negatives_per_tile = self.tile_builder.negatives_per_tile
        input_rows, target_rows, negative_rows = row_indices.split(
            [TILE_SIZE, TILE_SIZE, negatives_per_tile], 1
        )
        vectors = self.weights.index_select(0, row_indices.ravel().clamp(min=0))
        vectors = vectors.unflatten(0, row_indices.shape)
        input_vectors = vectors[:, :TILE_SIZE]
        output_vectors = vectors[:, TILE_SIZE:]

        # window_mask[tile, i, j] is 1 if input i is in the context window of target j.
        is_same_document = document_ids[:, :, None] == document_ids[:, None]
        is_valid_pair = is_same_document & (input_rows >= 0)[:, :, None]
        window_mask = (is_valid_pair & (self.distances <= window_radii[:, None])).float()
        # Each example's negative weights sum to `negative`, less any that equal its target.
        differs_from_target = target_rows[:, :, None] != negative_rows[:, None]
        negative_weights = differs_from_target * (model_config.negative_count / negatives_per_tile)

        logits = input_vectors @ output_vectors.mT
        if is_cbow:
            context_sizes = window_mask.sum(1)
            mean_weights = window_mask / context_sizes.clamp(min=1)[:, None]
            example_mask = (context_sizes > 0).float()
            logits = mean_weights.mT @ logits
            loss_weights = torch.cat([example_mask.diag_embed(), negative_weights], 2)
            loss_weights *= example_mask[:, :, None]
        else:
            example_mask = window_mask.flatten(1)
            loss_weights = torch.cat([window_mask, window_mask @ negative_weights], 2)
        # The loss is softplus(-logit) for a target, and softplus(logit) for a negative sample.
        logits[:, :, :TILE_SIZE] *= -1
        loss_sums = (softplus(logits) * loss_weights).sum((1, 2))
        errors = logits.sigmoid_().mul_(loss_weights)
        errors[:, :, TILE_SIZE:] *= -1
        input_errors = window_mask @ errors if is_cbow else errors
        output_errors = mean_weights @ errors if is_cbow else errors
        gradients = torch.cat([input_errors @ output_vectors, output_errors.mT @ input_vectors], 1)
        return gradients, torch.stack([loss_sums, example_mask.sum(1)], 1)


def use_plain_torch_backend():
    """Return a context manager in which negative sampling on a GPU uses PlainTorchBackend."""
    return mock.patch.object(negative_backend, "NegativeSamplingBackend", PlainTorchBackend)
