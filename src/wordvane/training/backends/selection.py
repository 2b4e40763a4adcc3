"""Selection of the backend that the options request. PyTorch is imported only if it is needed."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, cast

import wordvane
from wordvane.errors import SetupError
from wordvane.options.declarations import Options
from wordvane.runtime.option_syntax import format_option
from wordvane.runtime.process_group import SINGLE_PROCESS, ProcessGroup
from wordvane.training.backends.base import Backend
from wordvane.training.backends.cpu import cpu_schedule
from wordvane.training.backends.cpu.cpu_backend import CpuBackend
from wordvane.training.config import TrainingConfig
from wordvane.training.schedule import ClusterSyncLimits, SyncSchedule, Workload

if TYPE_CHECKING:
    import torch

    from wordvane.training.backends.cluster.torch_process_group import TorchProcessGroup


@contextmanager
def open_process_group(options: Options) -> Iterator[ProcessGroup]:
    """Check that the device is available, and connect to the other ranks of a distributed run."""
    device = "cpu" if options.device == "cpu" else _resolve_gpu(options.device)
    if not options.distributed:
        yield SINGLE_PROCESS
        return
    from wordvane.training.backends.cluster.torch_process_group import join_process_group

    with join_process_group(device) as process_group:
        process_group.validate_same_across_ranks({"wordvane version": wordvane.__version__})
        process_group.validate_same_across_ranks(options.to_record(), format_option)
        yield process_group


def _resolve_gpu(device_name: str) -> "torch.device":
    if sys.platform != "linux" and not find_spec("triton"):
        remedy = "Run wordvane in WSL 2, or use" if sys.platform == "win32" else "Use"
        raise SetupError(
            "Training on a GPU needs an NVIDIA card and Triton, which is published only for "
            f"Linux. {remedy} {format_option('device', 'cpu')}."
        )
    from wordvane.training.backends.gpu.gpu_backend import resolve_device

    return resolve_device(device_name)


def build_backend_schedule(workload: Workload) -> SyncSchedule:
    """Return the CPU's or GPU's schedule for merging the workers' weight updates.

    With several processes, it also respects the limits on how long they may train between merges.
    """
    limits = ClusterSyncLimits()
    if len(workload.rank_id_counts) > 1:
        from wordvane.training.backends.cluster.cluster_schedule import plan_cluster_sync

        limits = plan_cluster_sync(workload)
    if workload.options.device == "cpu":
        return cpu_schedule.make_schedule(workload, limits)
    from wordvane.training.backends.gpu import gpu_schedule

    return gpu_schedule.make_schedule(workload, limits)


def open_backend(config: TrainingConfig, process_group: ProcessGroup) -> Backend:
    """Return the device's backend, wrapped in a cluster backend if there are several ranks."""
    backend: Backend
    if config.options.device == "cpu":
        backend = CpuBackend(config)
    else:
        from wordvane.training.backends.gpu.negative_backend import NegativeSamplingBackend
        from wordvane.training.backends.gpu.softmax_backend import SoftmaxBackend

        backend_classes: dict[str, Callable[[TrainingConfig], Backend]] = {
            "negative": NegativeSamplingBackend,
            "softmax": SoftmaxBackend,
        }
        backend = backend_classes[config.objective.gpu_kernel_name](config)
    if process_group.world_size == 1:
        return backend
    from wordvane.training.backends.cluster.cluster_backend import ClusterBackend

    return ClusterBackend(config, backend, cast("TorchProcessGroup", process_group))
