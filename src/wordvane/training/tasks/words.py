"""The word2vec task: words and the words in their context windows predict each other."""

from collections.abc import Iterable, Iterator

from wordvane.corpus.encoded_corpus import Corpus
from wordvane.options.declarations import Options
from wordvane.runtime.array_types import Int32Array, Int64Array
from wordvane.runtime.process_group import ProcessGroup
from wordvane.training import defaults
from wordvane.training.config import RowStatistics, TrainingConfig
from wordvane.training.examples import iterate_example_arrays
from wordvane.training.tasks.base import Task


class WordTask(Task):
    """Trains one input row and one output row for each vocabulary word."""

    def choose_defaults(
        self,
        options: Options,
        corpus: Corpus,
        process_group: ProcessGroup,
        pretrained_word_count: int,
    ) -> Options:
        return defaults.choose_defaults(options, corpus, process_group, pretrained_word_count)

    def compute_row_statistics(
        self, options: Options, corpus: Corpus, word_counts: Int64Array, corpus_counts: Int64Array
    ) -> RowStatistics:
        return RowStatistics.from_word_counts(word_counts, corpus_counts, options.sample)

    def iterate_examples(
        self, config: TrainingConfig, shards: Iterable[int]
    ) -> Iterator[tuple[Int32Array, Int32Array]]:
        """Yield the first epoch's (inputs, targets) for each corpus slice listed in `shards`."""
        return iterate_example_arrays(config, config.token_ids, shards, 0)
