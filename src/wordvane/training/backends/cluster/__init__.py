"""Distributed training across the processes that torchrun starts. It needs the cluster extra."""

from wordvane.errors import require_extra

with require_extra("cluster", "Training under torchrun"):
    import torch  # noqa: F401
