"""Compiles the Triton kernels of several training runs ahead of time, without needing a GPU."""

from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from harness import create_config_and_backend
from recipes import ROYALTY_SENTENCES
from wordvane.training.backends.gpu import gpu_backend, negative_backend

TRAINING_OPTION_SETS = [
    {"architecture": "skipgram", "dim": 128},
    {"architecture": "cbow", "window": 15, "negative": 10, "dim": 300},
    {"architecture": "skipgram", "window": 24, "negative": 25, "dim": 4096},
    {"preset": "tensorflow-tutorial", "negative": 8, "dim": 511},
    {"preset": "textbook"},
]
MAX_SHARED_MEMORY_BYTES = 99 * 1024  # Every GPU from sm_80 on gives a thread block this much.
_SCALAR_TYPES = {int: "i32", float: "fp32"}
_POINTER_TYPES = {
    torch.float32: "*fp32",
    torch.int32: "*i32",
    torch.int64: "*i64",
    torch.uint8: "*u8",
}


def _get_triton_type(value):
    return _POINTER_TYPES[value.dtype] if torch.is_tensor(value) else _SCALAR_TYPES[type(value)]


def compile_kernels(compute_capability):
    """Compile each kernel specialization that the runs launch, and print a line for each."""
    compiled_keys = set()

    def compile_launch(kernel, *arguments, grid, warmup, **keywords):
        # The kernels' constexpr parameters are uppercase, and compiler options are lowercase.
        options = {name: value for name, value in keywords.items() if name.islower()}
        constexprs = {name: value for name, value in keywords.items() if name not in options}
        argument_types = [*map(_get_triton_type, arguments), *["constexpr"] * len(constexprs)]
        signature = dict(zip(kernel.arg_names, argument_types, strict=True))
        key = f"{kernel.__name__} {constexprs}"
        if key in compiled_keys:
            return
        compiled_keys.add(key)
        source = triton.compiler.ASTSource(kernel, signature, constexprs)
        compiled = triton.compile(source, GPUTarget("cuda", compute_capability, 32), options)
        assert compiled.asm["cubin"], key
        assert compiled.metadata.shared <= MAX_SHARED_MEMORY_BYTES, (key, compiled.metadata.shared)
        if "negative" in kernel.__name__:
            assert "mma" in compiled.asm["ptx"], f"{key} does not use the tensor cores"
        print("compiled", key)

    with (
        mock.patch.object(JITFunction, "run", compile_launch),
        mock.patch.object(negative_backend.NegativeSamplingBackend, "validate_kernel"),
        mock.patch.object(gpu_backend, "resolve_device", lambda _: torch.device("cpu")),
    ):
        for options in TRAINING_OPTION_SETS:
            config, backend = create_config_and_backend(ROYALTY_SENTENCES, device="cuda", **options)
            backend.train_sync_steps(0, 1)
            backend.evaluate_loss(config.token_ids)
