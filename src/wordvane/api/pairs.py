"""The public function `pairs`, which lists the (input words, target) training examples."""

from collections.abc import Iterator
from typing import Unpack

from wordvane.options.conflicts import reject_unused_options
from wordvane.options.keywords import PairsOptions
from wordvane.pipeline.setup import TrainingSetup
from wordvane.readers.sources import CorpusSource
from wordvane.runtime.progress import track_items
from wordvane.storage.embedding_data import Key
from wordvane.training.tasks.registry import get_task

_UNSUPPORTED_OPTION_NAMES = "checkpoint", "held_out", "watch", "distributed"


def pairs(
    corpus: CorpusSource, **options: Unpack[PairsOptions]
) -> Iterator[tuple[tuple[Key, ...], Key]]:
    """Return the training examples of the first epoch, in corpus order.

    Args:
        corpus: Any corpus that `train` accepts.
        **options: The options of `train`, except `checkpoint`, `held_out`, `watch` and
            `distributed`. Pass `sample=0` to turn off the subsampling of frequent words.

    Returns:
        An iterator of (input words, target word) pairs.

    Raises:
        OptionError: An option is invalid, has no effect, or conflicts with another.
        CorpusError: The corpus cannot be read, or has too few words.

    Example:
        list(wordvane.pairs(["the cat sat"], window=1, sample=0))
    """
    unused = {name: value for name, value in options.items() if name in _UNSUPPORTED_OPTION_NAMES}
    reject_unused_options(unused, "on listing examples", "pass it to train")
    setup = TrainingSetup.from_user_options(corpus, options)
    words, config = setup.vocabulary.words, setup.config
    shards = track_items(range(config.schedule.count_shards(config.token_ids)))
    return (
        (tuple(words[index] for index in input_row if index >= 0), words[target])
        for inputs, targets in get_task(setup.options).iterate_examples(config, shards)
        for input_row, target in zip(inputs.tolist(), targets.tolist(), strict=True)
    )
