"""The configuration of a training run: all that a backend needs, as arrays and numbers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wordvane.corpus.token_ids import compute_max_document_length, shuffle_long_documents
from wordvane.kernels import learning_rate
from wordvane.kernels.state import ExampleGenerator, ModelConfig, SamplingTables, WindowConfig
from wordvane.options.declarations import Options
from wordvane.runtime.array_types import Float64Array, Int32Array, Int64Array, UInt8Array
from wordvane.runtime.process_group import ProcessGroup
from wordvane.training.objectives import Objective, get_objective
from wordvane.training.parameters import (
    build_frozen_mask,
    build_model_config,
    build_window_config,
    count_model_rows,
    require_memory,
)
from wordvane.training.sampling_tables import build_keep_thresholds, compute_keep_probabilities
from wordvane.training.schedule import ScheduleBuilder, SyncSchedule, Workload

# The window radius for window="all". Documents that exceed it are shuffled before training.
FULL_SEQUENCE_WINDOW = 32
# When estimating how often a weight row must be merged between workers, one occurrence of an input
# word counts as this many updates. The word is part of many training examples, and an out-of-date
# input vector affects all of them.
_INPUT_UPDATE_FACTOR = 16


@dataclass(frozen=True)
class RowStatistics:
    """How many input and output rows a task has, and how often its examples use each one.

    Attributes:
        word_counts: The count of each vocabulary word, which determines subsampling.
        input_frequencies: For each input row, its expected occurrences per corpus token.
        target_counts: For each target id, the count that determines the noise distribution or the
            Huffman tree.
        target_frequencies: For each target id, its expected occurrences per corpus token.
    """

    word_counts: Int64Array
    input_frequencies: Float64Array
    target_counts: Int64Array
    target_frequencies: Float64Array

    @classmethod
    def from_word_counts(
        cls, word_counts: Int64Array, corpus_counts: Int64Array, sample: float | None
    ) -> Self:
        """Return the statistics of a task whose inputs and targets are both the vocabulary.

        `corpus_counts` covers the training corpus. `word_counts` also includes earlier training.
        """
        kept_counts = corpus_counts * compute_keep_probabilities(word_counts, sample)
        frequencies = kept_counts / max(1, int(corpus_counts.sum()))
        return cls(word_counts, frequencies, word_counts, frequencies)

    def build_sampling_tables(
        self, options: Options, frozen_row_mask: UInt8Array
    ) -> SamplingTables:
        """Build the lookup tables. Those that the objective does not read are placeholders."""
        keep_probabilities = compute_keep_probabilities(self.word_counts, options.sample)
        tables = SamplingTables(
            keep_thresholds=build_keep_thresholds(keep_probabilities),
            alias_table=np.zeros((1, 4), np.uint32),
            huffman_path_starts=np.zeros(1, np.int64),
            huffman_paths=np.zeros(1, np.int32),
            frozen_row_mask=frozen_row_mask,
        )
        return tables._replace(**get_objective(options).build_tables(self.target_counts, options))

    def estimate_update_rates(
        self, options: Options, model_config: ModelConfig, tables: SamplingTables
    ) -> Float64Array:
        """Return the expected number of updates of each model row per corpus token."""
        layout = model_config.layout
        rates = np.ones(count_model_rows(model_config))
        rates[: layout.input_count] = self.input_frequencies * _INPUT_UPDATE_FACTOR
        output_rates = get_objective(options).estimate_output_update_rates(
            self.target_frequencies, self.target_counts, options, model_config, tables
        )
        output_rows = rates[layout.output_offset : layout.extra_offset]
        # With `word_order`, there is one output matrix per context offset. The rows of each matrix
        # get the same expected number of updates per token.
        output_rows.reshape(-1, layout.output_count)[:] = output_rates
        return rates


@dataclass(frozen=True)
class TrainingConfig:
    """The data, model shape and schedule of one process's part of a training run."""

    options: Options  # All automatic values are resolved.
    token_ids: Int32Array  # Only this process's partition of the corpus.
    total_id_count: int  # The sum of len(token_ids) over all processes.
    word_counts: Int64Array
    window_config: WindowConfig
    # This configures the kernel that generates examples. It is `window_config`, unless the task's
    # examples are not context windows.
    example_generator: ExampleGenerator
    model_config: ModelConfig
    sampling_tables: SamplingTables
    schedule: SyncSchedule

    @staticmethod
    def resolve_window(options: Options, token_ids: Int32Array) -> tuple[Options, Int32Array]:
        """Replace window="all" by a fixed radius, and shuffle the documents that exceed it."""
        if options.window != "all":
            return options, token_ids
        max_length = FULL_SEQUENCE_WINDOW + 1
        if compute_max_document_length(token_ids) > max_length:
            token_ids = shuffle_long_documents(token_ids, max_length, options.seed)
        return replace(options, window=FULL_SEQUENCE_WINDOW), token_ids

    @property
    def objective(self) -> Objective:
        return get_objective(self.options)

    @property
    def learning_rate_range(self) -> tuple[float, float]:
        """The initial and the final learning rate."""
        initial_rate, final_rate = self.options.learning_rate, self.options.min_learning_rate
        assert initial_rate is not None
        return initial_rate, initial_rate if final_rate is None else final_rate

    def compute_progress_fraction(self, sync_step_count: float, batch_count: int) -> float:
        """Return the completed fraction of the run, by its limit on either epochs or batches.

        `sync_step_count` counts the completed intervals between merges of the workers' updates.
        """
        return learning_rate.compute_progress_fraction(
            sync_step_count / self.schedule.sync_steps_per_epoch,
            self.options.epochs or math.inf,
            batch_count,
            self.options.steps or math.inf,
        )

    def compute_learning_rate(self, fraction: float) -> float:
        """Return the learning rate after `fraction` of the run."""
        return learning_rate.interpolate_learning_rate(*self.learning_rate_range, fraction)


def build_training_config(
    options: Options,
    token_ids: Int32Array,
    statistics: RowStatistics,
    frozen_words: Int32Array,
    process_group: ProcessGroup,
    build_schedule: ScheduleBuilder,
    build_generator: Callable[[WindowConfig], ExampleGenerator] | None = None,
) -> TrainingConfig:
    """Derive the model shape, the sampling tables and the schedule of a training run.

    Args:
        options: The options, with all automatic values resolved.
        token_ids: This process's partition of the encoded corpus.
        statistics: The task's row counts and row frequencies.
        frozen_words: The ids of the words whose vectors must not change.
        process_group: The processes that train together. All must call this function.
        build_schedule: The backend's function that chooses the length of a shard (a corpus slice)
            and the interval between merges of the workers' updates.
        build_generator: For a task whose examples are not context windows, a function that
            returns its generator. The argument supplies the seed and the shard length.

    Raises:
        TrainingError: The parameters do not fit in memory.
    """
    options, token_ids = TrainingConfig.resolve_window(options, token_ids)
    vocabulary_size = len(statistics.word_counts)
    model_config = build_model_config(
        options,
        vocabulary_size,
        input_count=len(statistics.input_frequencies),
        output_count=len(statistics.target_counts),
        has_window_examples=build_generator is None,
    )
    require_memory(count_model_rows(model_config), model_config.padded_dim, model_config)
    frozen_row_mask = build_frozen_mask(frozen_words, options, model_config)
    tables = statistics.build_sampling_tables(options, frozen_row_mask)
    rank_id_counts = process_group.gather_objects(len(token_ids))
    update_rates = statistics.estimate_update_rates(options, model_config, tables)
    schedule = build_schedule(Workload(options, model_config, rank_id_counts, update_rates))
    window_config = build_window_config(
        options, vocabulary_size, schedule.shard_length, process_group.rank
    )
    return TrainingConfig(
        options=options,
        token_ids=token_ids,
        total_id_count=sum(rank_id_counts),
        word_counts=statistics.word_counts,
        window_config=window_config,
        example_generator=build_generator(window_config) if build_generator else window_config,
        model_config=model_config,
        sampling_tables=tables,
        schedule=schedule,
    )
