"""A backend that wraps a local backend and merges its parameters with those of the other ranks."""

import numpy as np
import torch

from wordvane.kernels.sync.merge_scale import compute_merge_scale
from wordvane.runtime.array_types import Float32Array, Float64Array, Int32Array
from wordvane.runtime.chunks import iterate_slices
from wordvane.training.backends.base import Backend
from wordvane.training.backends.cluster.cluster_schedule import compute_max_merge_gains
from wordvane.training.backends.cluster.torch_process_group import TorchProcessGroup
from wordvane.training.config import TrainingConfig
from wordvane.training.parameters import count_model_rows, require_memory
from wordvane.training.subword_layer import SubwordLayer

# One message exchange between the processes covers this many bytes of weight rows per process.
_CHUNK_BYTES_PER_RANK = 4 << 20


class ClusterBackend(Backend):
    """Data-parallel training, in which the ranks periodically exchange the deltas of their rows.

    Each row has an owner rank, which merges all ranks' deltas and sends the result to every rank.
    Deltas are sent as bfloat16. All ranks add the same rounded result, so they stay identical.
    """

    def __init__(
        self, config: TrainingConfig, local_backend: Backend, process_group: TorchProcessGroup
    ) -> None:
        self._config = config
        self._local_backend = local_backend
        self._process_group = process_group
        self.parameters = local_backend.parameters
        self.batch_counts = local_backend.batch_counts
        hardware_names = sorted(set(process_group.gather_objects(local_backend.hardware_name)))
        self.hardware_name = f"{process_group.world_size} ranks of {', '.join(hardware_names)}"

        row_count = count_model_rows(config.model_config)
        require_memory(row_count, self.parameters.shape[1], config.model_config)
        self._device_parameters = torch.as_tensor(local_backend.get_device_parameters())[:row_count]
        device = self._device_parameters.device
        row_order = torch.from_numpy(config.schedule.rows_by_update_rate)
        self._rows_by_update_rate = row_order.to(device, torch.int64)
        # `_max_merge_gains` prevents overshooting when the processes' updates are summed: if all
        # make the same update to a weight row, the row moves by at most this multiple of it.
        # `_synced_parameters` has each row's value after its last merge, which is the same on all
        # processes. Both tensors are in the order of `_rows_by_update_rate`.
        max_merge_gains = compute_max_merge_gains(config.schedule)
        self._max_merge_gains = torch.from_numpy(max_merge_gains).to(device)
        self._synced_parameters = torch.empty_like(self._device_parameters)
        torch.set_num_threads(config.options.workers)  # torchrun sets the thread count to 1.
        process_group.start_training()

    def train_sync_steps(self, first_step: int, step_count: int) -> Float64Array:
        """Train for `step_count` sync steps, and return each one's (loss sum, example count).

        A sync step is the training between two merges of updates. After it, the weight rows that
        are due are merged with those of the other ranks. The results are summed over all ranks.
        """
        schedule = self._config.schedule
        due_row_counts = schedule.count_rows_to_merge(
            schedule.cluster_sync_policy, first_step, step_count
        )
        chunk_bytes = _CHUNK_BYTES_PER_RANK * self._process_group.world_size
        chunk_size = max(1, chunk_bytes // self._device_parameters[0].nbytes)
        # Train locally up to each step after which some weight rows are due for merging, then
        # exchange those rows with the other ranks.
        exchange_steps = (np.flatnonzero(due_row_counts) + 1).tolist()
        losses = []
        start = 0
        for stop in sorted({*exchange_steps, step_count}):
            losses.append(self._local_backend.train_sync_steps(first_step + start, stop - start))
            for chunk in iterate_slices(int(due_row_counts[stop - 1]), chunk_size):
                self._exchange_row_deltas(chunk)
            start = stop
        return self._process_group.sum_across_ranks(np.concatenate(losses))

    def _exchange_row_deltas(self, chunk: slice) -> None:
        """Merge all processes' updates of the weight rows `_rows_by_update_rate[chunk]`.

        A delta is one process's change to a row since the last merge. The deltas are summed, scaled
        and applied on every process. `_max_merge_gains` has each row's limit for that scaling: if
        all processes have the same delta, the row moves by at most that multiple of it.
        """
        exchange_tensors = self._process_group.exchange_tensors
        world_size = self._process_group.world_size
        rows = self._rows_by_update_rate[chunk]
        synced_rows = self._synced_parameters[chunk]
        max_gains = self._max_merge_gains[chunk]
        deltas = self._device_parameters.index_select(0, rows).sub_(synced_rows).bfloat16()
        changed_indices = deltas.view(torch.int64).any(1).nonzero()[:, 0]

        def pack_local_deltas(indices: torch.Tensor) -> torch.Tensor:
            return _pack_deltas(indices, deltas.index_select(0, indices))

        if world_size == 2:
            # With two processes, each sends all its updates to the other and merges them locally.
            # This transfers as many bytes as dividing the rows between them, in one exchange
            # instead of two.
            messages = exchange_tensors([pack_local_deltas(changed_indices)] * 2)
            merged_indices, merged_deltas = self._merge_deltas(messages, max_gains)
        else:
            owners = changed_indices % world_size
            messages = exchange_tensors(
                [pack_local_deltas(changed_indices[owners == rank]) for rank in range(world_size)]
            )
            owned_indices, owned_deltas = self._merge_deltas(messages, max_gains)
            result = _pack_deltas(owned_indices, owned_deltas.bfloat16())
            results = exchange_tensors([result] * world_size)
            merged_indices, merged_deltas = _unpack_deltas(torch.cat(results))
        synced_rows.index_add_(0, merged_indices, merged_deltas)
        self._device_parameters.index_copy_(0, rows, synced_rows)

    def _merge_deltas(
        self, messages: list[torch.Tensor], max_gains: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the indices of the weight rows that any rank changed, and each row's merged delta.

        `messages` has each rank's packed deltas, its changes to rows since the last merge. A row's
        deltas are summed, and the sum is scaled down if they are nearly parallel. `max_gains`, a
        slice of `_max_merge_gains`, has each row's limit: if all ranks send the same delta d, the
        merged delta is at most `max_gains[row] * d`.
        """
        padded_dim = self._config.model_config.padded_dim
        deltas_by_rank = [_unpack_deltas(message) for message in messages]
        is_changed = self._rows_by_update_rate.new_zeros(len(max_gains))
        is_changed[torch.cat([indices for indices, _ in deltas_by_rank])] = 1
        changed_indices = is_changed.nonzero()[:, 0]
        compact_indices = is_changed.cumsum(0) - 1
        row_stride = self._device_parameters.shape[1]
        delta_sums = self._device_parameters.new_zeros((len(changed_indices), row_stride))
        squared_norm_sums = self._device_parameters.new_zeros(len(changed_indices))
        # No row repeats within one rank's message, so adding rank by rank is deterministic.
        for indices, deltas in deltas_by_rank:
            delta_sums.index_add_(0, compact_indices[indices], deltas)
            squared_norms = deltas[:, :padded_dim].norm(dim=1).square()
            squared_norm_sums.index_add_(0, compact_indices[indices], squared_norms)
        # Only the weights are scaled. Adagrad's accumulators, which follow them, are just summed.
        weight_deltas = delta_sums[:, :padded_dim]
        scales = compute_merge_scale(
            squared_norm_sums, weight_deltas.norm(dim=1).square(), max_gains[changed_indices]
        )
        weight_deltas *= scales[:, None]
        return changed_indices, delta_sums

    def evaluate_loss(self, token_ids: Int32Array) -> Float64Array:
        return self._local_backend.evaluate_loss(token_ids)

    def sync_subwords(self, layer: SubwordLayer) -> None:
        self._local_backend.sync_subwords(layer)
        self._snapshot_parameters()

    def apply_weight_decay(self, factors: Float32Array, column_count: int) -> None:
        self._local_backend.apply_weight_decay(factors, column_count)
        self._snapshot_parameters()

    def pull_parameters(self) -> Float32Array:
        return self._local_backend.pull_parameters()

    def push_parameters(self) -> None:
        self._local_backend.push_parameters()
        self._snapshot_parameters()

    def _snapshot_parameters(self) -> None:
        """Make the current parameters the baseline for deltas, after a change made on all ranks."""
        torch.index_select(
            self._device_parameters, 0, self._rows_by_update_rate, out=self._synced_parameters
        )

    def close(self) -> None:
        self._local_backend.close()


def _pack_deltas(indices: torch.Tensor, deltas: torch.Tensor) -> torch.Tensor:
    """Return an int32 matrix whose rows each hold an index and the bits of its bfloat16 delta."""
    return torch.cat([indices.int()[:, None], deltas.view(torch.int32)], 1)


def _unpack_deltas(message: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the indices and the float32 deltas in a result of `_pack_deltas`."""
    return message[:, 0].long(), message[:, 1:].view(torch.bfloat16).float()
