"""The training objectives. Each class has all that Python code needs to know about one loss.

A new objective changes three files: its name goes in `options`, its row selection and id in
`kernels/sampling/tile_planning.py`, and its class in OBJECTIVES here.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wordvane.kernels.sampling import tile_planning
from wordvane.kernels.state import ModelConfig, SamplingTables
from wordvane.options.declarations import Options
from wordvane.options.value_types import UNLIMITED
from wordvane.runtime.array_types import AnyArray, Float64Array, Int64Array
from wordvane.training.sampling_tables import build_alias_table, build_huffman_paths

type LogOddsFunction = Callable[[AnyArray], AnyArray]


class OutputRowBounds(NamedTuple):
    """Upper bounds on the output rows that examples are scored against, for sizing the buffers.

    A tile is a range of examples that share their output rows. A plan (`TilePlan`) lists the rows
    of several tiles.
    """

    rows_per_example: int
    # This bounds how many distinct output rows each example adds to those of the earlier examples.
    # It is below `rows_per_example` if examples reuse negative samples.
    new_rows_per_example: int
    rows_per_tile: int
    # This counts the output rows that all examples share, which are listed only once.
    shared_row_count: int = 0
    max_examples_per_plan: int = UNLIMITED


class Objective(ABC):
    """A loss function, together with the way that it selects output rows for a target."""

    # This selects the kernel in `tile_planning` that chooses each example's output rows.
    kernel_id: int
    # If false, each output row has its own logistic loss instead of a softmax over all of them.
    is_softmax = False
    # If true, output row i belongs to target word i, and not to a node of a Huffman tree.
    has_word_outputs = True
    # If true, CBOW with this loss uses the faster kernels in `cbow_blocks`, unless `word_order`,
    # `hidden_bias`, `num_skips` or `batch_size` is set.
    supports_cbow_blocks = False
    # These are the options, out of `negative` and `noise_exponent`, that this loss uses.
    supported_options: tuple[str, ...] = ()
    # This default window radius gave the best vectors in benchmarks, and a wide window costs CBOW
    # little time.
    default_cbow_window = 15
    # The worker count is multiplied by this when choosing how often workers merge their updates, so
    # a higher value makes merges more frequent.
    contention_factor = 1
    gpu_kernel_name = ""  # This selects the GPU backend. It is empty if there is none.
    max_gpu_dim = 0

    def get_min_vocabulary_size(self, options: Options) -> int:
        return 2

    def build_tables(self, counts: Int64Array, options: Options) -> dict[str, AnyArray]:
        """Return the fields of `SamplingTables` that this loss needs, given the target `counts`."""
        return {}

    def choose_examples_per_tile(self, output_count: int, options: Options) -> int:
        """Return how many examples are scored together as one matrix product (a tile)."""
        return 1

    def compute_untrained_loss(self, model_config: ModelConfig) -> float:
        """Return an upper estimate of the loss of one example before training."""
        return math.log(2 * model_config.layout.output_count)

    def make_log_odds_function(self, counts: Int64Array, options: Options) -> LogOddsFunction:
        """Return a function from output row scores to the targets' unnormalized log probability."""
        return lambda scores: scores

    def estimate_outputs_per_example(self, model_config: ModelConfig) -> int:
        """Return the typical number of output rows per example, for estimates of training time."""
        return model_config.negative_count + 1

    @abstractmethod
    def compute_output_bounds(
        self, model_config: ModelConfig, tables: SamplingTables
    ) -> OutputRowBounds:
        """Return upper bounds on the number of output rows per example, for sizing buffers."""

    @abstractmethod
    def estimate_output_update_rates(
        self, target_frequencies: Float64Array, counts: Int64Array, options: Options,
        model_config: ModelConfig, tables: SamplingTables,
    ) -> Float64Array:  # fmt: skip
        """Return the expected number of updates of each output row per corpus token."""


class NegativeSampling(Objective):
    """Logistic regression of the target against words that are drawn from a noise distribution."""

    kernel_id = tile_planning.NEGATIVE_SAMPLING_ID
    supports_cbow_blocks = True
    supported_options = ("negative", "noise_exponent")
    gpu_kernel_name = "negative"
    max_gpu_dim = 4096

    @staticmethod
    def compute_noise_distribution(counts: Int64Array, options: Options) -> Float64Array:
        """Return probabilities proportional to count ** noise_exponent, and 0 for a count of 0."""
        weights = np.where(counts > 0, np.maximum(counts, 1.0) ** options.noise_exponent, 0)
        return weights / weights.sum()

    def build_tables(self, counts: Int64Array, options: Options) -> dict[str, AnyArray]:
        return {"alias_table": build_alias_table(self.compute_noise_distribution(counts, options))}

    def compute_untrained_loss(self, model_config: ModelConfig) -> float:
        return (1 + model_config.negative_count) * math.log(2)

    def make_log_odds_function(self, counts: Int64Array, options: Options) -> LogOddsFunction:
        # A score estimates the log of the word's probability divided by its noise probability.
        log_noise = np.log(np.maximum(self.compute_noise_distribution(counts, options), 1e-300))
        return lambda scores: scores + log_noise

    def compute_output_bounds(
        self, model_config: ModelConfig, tables: SamplingTables
    ) -> OutputRowBounds:
        """Return upper bounds on an example's output rows: its target and its negative samples."""
        row_count = new_row_count = model_config.negative_count + 1
        # Nearby examples reuse negative samples, so each needs fewer new rows. That bound holds
        # only with one output matrix, and without batches, whose boundaries interrupt the reuse.
        if not (model_config.has_per_offset_outputs or model_config.batch_size):
            new_row_count = 3 + 2 * model_config.negative_count // tile_planning.NOISE_REUSE_COUNT
        return OutputRowBounds(row_count, new_row_count, row_count)

    def estimate_output_update_rates(
        self, target_frequencies: Float64Array, counts: Int64Array, options: Options,
        model_config: ModelConfig, tables: SamplingTables,
    ) -> Float64Array:  # fmt: skip
        sample_rate = target_frequencies.sum() * model_config.negative_count
        return target_frequencies + sample_rate * self.compute_noise_distribution(counts, options)


class HierarchicalSoftmax(Objective):
    """A logistic decision at each inner node on the target's path through a Huffman tree."""

    kernel_id = tile_planning.HIERARCHICAL_SOFTMAX_ID
    has_word_outputs = False
    default_cbow_window = 5  # A window of 15 halves the accuracy on analogies.
    contention_factor = 2  # Every example updates the nodes near the root, so they go stale fast.

    def build_tables(self, counts: Int64Array, options: Options) -> dict[str, AnyArray]:
        path_starts, paths = build_huffman_paths(counts)
        return {"huffman_path_starts": path_starts, "huffman_paths": paths}

    def make_log_odds_function(self, counts: Int64Array, options: Options) -> LogOddsFunction:
        from scipy.special import log_expit

        path_starts, paths = build_huffman_paths(counts)

        def sum_along_paths(node_scores: AnyArray) -> AnyArray:
            branch_scores = np.column_stack([node_scores, -node_scores]).astype(np.float64)
            return np.add.reduceat(log_expit(branch_scores).ravel()[paths], path_starts[:-1])

        return sum_along_paths

    def estimate_outputs_per_example(self, model_config: ModelConfig) -> int:
        return 12  # The mean path length is about the entropy of a word, in bits.

    def compute_output_bounds(
        self, model_config: ModelConfig, tables: SamplingTables
    ) -> OutputRowBounds:
        """Return upper bounds on an example's output rows, from the longest Huffman path."""
        max_depth = int(np.diff(tables.huffman_path_starts).max())
        return OutputRowBounds(max_depth, max_depth, max_depth)

    def estimate_output_update_rates(
        self, target_frequencies: Float64Array, counts: Int64Array, options: Options,
        model_config: ModelConfig, tables: SamplingTables,
    ) -> Float64Array:  # fmt: skip
        nodes = tables.huffman_paths >> 1
        visit_rates = np.repeat(target_frequencies, np.diff(tables.huffman_path_starts))
        return np.bincount(nodes, visit_rates, len(counts)).astype(np.float64)


class SampledSoftmax(Objective):
    """A softmax over the target and distinct sampled candidates, as in TensorFlow."""

    kernel_id = tile_planning.SAMPLED_SOFTMAX_ID
    is_softmax = True
    supported_options = ("negative",)
    gpu_kernel_name = "softmax"
    max_gpu_dim = 511

    @staticmethod
    def compute_noise_distribution(output_count: int) -> Float64Array:
        """Return the log-uniform distribution over the ids, which are ranks by frequency."""
        weights = np.log1p(1 / np.arange(1, output_count + 1))
        return weights / weights.sum()

    def get_min_vocabulary_size(self, options: Options) -> int:
        return max(2, options.negative or 0)  # The sampled candidates must be distinct.

    def build_tables(self, counts: Int64Array, options: Options) -> dict[str, AnyArray]:
        return {"alias_table": build_alias_table(self.compute_noise_distribution(len(counts)))}

    def choose_examples_per_tile(self, output_count: int, options: Options) -> int:
        """Return how many examples are scored together as one matrix product (a tile)."""
        # Without batches, the examples that are scored together also share their sampled
        # candidates.
        return 12 if options.batch_size else 6

    def compute_output_bounds(
        self, model_config: ModelConfig, tables: SamplingTables
    ) -> OutputRowBounds:
        """Return upper bounds on the output rows of one example and of examples scored together."""
        row_count = model_config.negative_count + 1
        tile_row_count = model_config.negative_count + model_config.examples_per_tile
        return OutputRowBounds(row_count, row_count, tile_row_count)

    def estimate_output_update_rates(
        self, target_frequencies: Float64Array, counts: Int64Array, options: Options,
        model_config: ModelConfig, tables: SamplingTables,
    ) -> Float64Array:  # fmt: skip
        examples_per_draw = model_config.batch_size or model_config.examples_per_tile
        sample_rate = target_frequencies.sum() * model_config.negative_count / examples_per_draw
        return target_frequencies + sample_rate * self.compute_noise_distribution(len(counts))


class Softmax(Objective):
    """The exact softmax over all output rows."""

    kernel_id = tile_planning.FULL_SOFTMAX_ID
    is_softmax = True
    gpu_kernel_name = "softmax"
    max_gpu_dim = 511

    def choose_examples_per_tile(self, output_count: int, options: Options) -> int:
        """Return how many examples are scored together as one matrix product (a tile)."""
        # The scores of these examples against all outputs take at most about 16 MB, unless even two
        # examples exceed that.
        return min(64, max(2, (1 << 22) // output_count))

    def estimate_outputs_per_example(self, model_config: ModelConfig) -> int:
        return model_config.layout.output_count

    def compute_output_bounds(
        self, model_config: ModelConfig, tables: SamplingTables
    ) -> OutputRowBounds:
        """Return the output row counts for sizing buffers. All examples share all output rows."""
        layout = model_config.layout
        return OutputRowBounds(
            rows_per_example=0,
            new_rows_per_example=0,
            rows_per_tile=layout.output_count,
            shared_row_count=layout.extra_offset - layout.output_offset,
            # A full softmax is slow, and the kernel checks for Ctrl-C only after this many
            # examples.
            max_examples_per_plan=4 * model_config.examples_per_tile,
        )

    def estimate_output_update_rates(
        self, target_frequencies: Float64Array, counts: Int64Array, options: Options,
        model_config: ModelConfig, tables: SamplingTables,
    ) -> Float64Array:  # fmt: skip
        # The full softmax updates a word's output row in every example. The many small updates from
        # examples with another target sum to about as much as the updates from examples with that
        # word as the target, which gives the factor of 2.
        return 2 * target_frequencies


OBJECTIVES: dict[str, Objective] = {
    "negative": NegativeSampling(),
    "hierarchical": HierarchicalSoftmax(),
    "sampled-softmax": SampledSoftmax(),
    "softmax": Softmax(),
}


def get_objective(options: Options) -> Objective:
    return OBJECTIVES[options.objective]
