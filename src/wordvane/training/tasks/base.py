"""The interface of a training task.

A task decides what is learned from a corpus: its inputs, its targets and its examples. An
`Objective` independently decides the loss. To add a task, subclass `Task`, list the subclass in
`registry.py`, and map a preset to its name in `options/presets.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator

from wordvane.corpus.encoded_corpus import Corpus
from wordvane.kernels.state import ExampleGenerator, WindowConfig
from wordvane.options.declarations import Options
from wordvane.runtime.array_types import Int32Array, Int64Array
from wordvane.runtime.process_group import ProcessGroup
from wordvane.training.backends.selection import build_backend_schedule
from wordvane.training.config import RowStatistics, TrainingConfig, build_training_config


class Task(ABC):
    """A kind of training. A run calls `prepare_corpus`, `choose_defaults` and `build_config`."""

    def prepare_corpus(
        self, corpus: Corpus, options: Options, process_group: ProcessGroup
    ) -> Corpus:
        """Return the corpus from which the vocabulary is built. By default it is `corpus`."""
        return corpus

    @abstractmethod
    def choose_defaults(
        self,
        options: Options,
        corpus: Corpus,
        process_group: ProcessGroup,
        pretrained_word_count: int,
    ) -> Options:
        """Return `options` with a value for each unset option."""

    @abstractmethod
    def compute_row_statistics(
        self, options: Options, corpus: Corpus, word_counts: Int64Array, corpus_counts: Int64Array
    ) -> RowStatistics:
        """Return the numbers of input and output rows, and how often examples use each row.

        `corpus_counts` has each word's count in `corpus`. `word_counts` includes earlier training.
        """

    def make_generator_builder(
        self, corpus: Corpus
    ) -> Callable[[WindowConfig], ExampleGenerator] | None:
        """Return a builder of the kernels' example generator, or None to use context windows."""
        return None

    @abstractmethod
    def iterate_examples(
        self, config: TrainingConfig, shards: Iterable[int]
    ) -> Iterator[tuple[Int32Array, Int32Array]]:
        """Yield the first epoch's examples for each of the corpus slices with indices `shards`.

        Each item is (input rows padded with -1, target ids).
        """

    def build_config(
        self,
        options: Options,
        corpus: Corpus,
        token_ids: Int32Array,
        word_counts: Int64Array,
        corpus_counts: Int64Array,
        frozen_words: Int32Array,
        process_group: ProcessGroup,
    ) -> TrainingConfig:
        """Return the configuration for a backend. `token_ids` is `corpus` in vocabulary ids."""
        return build_training_config(
            options,
            token_ids,
            self.compute_row_statistics(options, corpus, word_counts, corpus_counts),
            frozen_words,
            process_group,
            build_backend_schedule,
            self.make_generator_builder(corpus),
        )
