"""The registry of example generators, which are the only kernels that depend on the task.

A generator turns one shard (a slice of the corpus) into `Examples`. To add one:

1. Define a NamedTuple of numbers and read-only arrays that implements `state.ExampleGenerator`.
2. Write an undecorated function with the arguments and result of `generate_shard_examples`.
3. Add both to EXAMPLE_GENERATORS, and pass `build_generator` to `build_training_config`.
"""

from collections.abc import Callable

from wordvane.kernels.compiler.jit import compile_entry_point, dispatch_on_last_argument
from wordvane.kernels.sampling.windows import generate_window_examples
from wordvane.kernels.state import ExampleGenerator, Examples, WindowBounds, WindowConfig
from wordvane.runtime.array_types import Int32Array, UInt32Array

EXAMPLE_GENERATORS: dict[type, Callable[..., int]] = {WindowConfig: generate_window_examples}

run_example_generator = dispatch_on_last_argument(EXAMPLE_GENERATORS)


@compile_entry_point
def generate_shard_examples(
    token_ids: Int32Array, shard: int, epoch: int, keep_thresholds: UInt32Array,
    bounds: WindowBounds, examples: Examples, generator: ExampleGenerator,
) -> int:  # fmt: skip
    """Fill `examples` from the corpus slice with index `shard`, and return the example count.

    `bounds` is scratch memory for generators that call `compute_window_bounds`. This function is
    for Python callers. Kernels call `run_example_generator` with the same arguments.
    """
    return run_example_generator(
        token_ids, shard, epoch, keep_thresholds, bounds, examples, generator
    )
