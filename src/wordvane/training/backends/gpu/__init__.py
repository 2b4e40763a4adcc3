"""GPU backends, which run Triton kernels on PyTorch tensors. They need the gpu extra."""

from wordvane.errors import require_extra

with require_extra("gpu", "Training on a GPU"):
    import torch  # noqa: F401
    import triton  # noqa: F401
