"""Repeated launches of one Triton kernel with little overhead."""

import triton


class KernelLauncher:
    """A Triton kernel with all but its leading arguments bound.

    Triton inspects every argument at every launch, which takes longer than a small kernel runs.
    This class inspects them only at the first launch, so the kernel must not be specialized on the
    values of the leading arguments (see `do_not_specialize`).
    """

    def __init__(self, kernel: triton.JITFunction, *arguments: object, **keywords: object) -> None:
        self._kernel = kernel
        self._bound_arguments = arguments
        self._keywords = keywords
        self._constexpr_values = [keywords[name] for name in kernel.arg_names if name in keywords]
        self._compiled_kernel: triton.compiler.CompiledKernel | None = None

    def __call__(self, grid: tuple[int, int, int], *leading_arguments: object) -> None:
        if self._compiled_kernel is None:  # Triton's interpreter always takes this branch.
            self._compiled_kernel = self._kernel[grid](
                *leading_arguments, *self._bound_arguments, **self._keywords, enable_fp_fusion=True
            )
        else:
            self._compiled_kernel[grid](
                *leading_arguments, *self._bound_arguments, *self._constexpr_values
            )
