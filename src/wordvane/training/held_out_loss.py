"""Evaluation of a model's loss on a corpus that it is not being trained on."""

from contextlib import closing
from typing import Any

import numpy as np

from wordvane.corpus.encoded_corpus import Corpus
from wordvane.corpus.token_ids import remap_ids
from wordvane.corpus.vocabulary import Vocabulary
from wordvane.errors import CorpusError
from wordvane.options.declarations import Options
from wordvane.runtime.array_types import Int32Array, Int64Array
from wordvane.runtime.option_syntax import format_option
from wordvane.runtime.process_group import SINGLE_PROCESS
from wordvane.training.backends.selection import open_backend
from wordvane.training.loss_history import compute_mean_loss
from wordvane.training.parameters import Weights, initialize_parameters
from wordvane.training.tasks.registry import get_task


def map_to_vocabulary(
    corpus: Corpus, tokens: list[Any], vocabulary: Vocabulary, uses_unk: bool
) -> tuple[Int32Array, Int64Array]:
    """Return `corpus` in the ids of `vocabulary`, and each vocabulary word's count in it.

    `tokens` is a prefix of `corpus.words()`. All rarer tokens count as out of vocabulary.
    """
    word_count = len(vocabulary.words)
    word_ids = vocabulary.encode_tokens([*tokens, None], uses_unk)
    unknown_id = word_ids[-1]
    word_ids = np.append(word_ids[:-1], np.full(len(corpus.counts) - len(tokens), unknown_id))
    counts = np.bincount(word_ids, corpus.counts, word_count + 1)[:word_count].astype(np.int64)
    return remap_ids(corpus.ids, word_ids), counts


def prepare_evaluation_ids(
    corpus: Corpus, corpus_name: str, options: Options, vocabulary: Vocabulary
) -> tuple[Int32Array, Int64Array]:
    """Return `corpus` in the ids of `vocabulary`, and each vocabulary word's count in it.

    Raises CorpusError if fewer than two of its tokens are in the vocabulary.
    """
    ids, counts = map_to_vocabulary(corpus, corpus.words(), vocabulary, options.unk)
    if counts.sum() < 2:
        raise CorpusError(
            f"{corpus_name} has {counts.sum()} tokens that are in the model's vocabulary, but the "
            "loss needs at least 2. Use more text."
        )
    return ids, counts


def compute_corpus_loss(
    weights: Weights, corpus: Corpus, options: Options, vocabulary: Vocabulary
) -> float:
    """Return the mean loss per example of `corpus`, evaluated by a backend that holds `weights`."""
    ids, corpus_counts = prepare_evaluation_ids(corpus, "The corpus", options, vocabulary)
    frozen_words = np.zeros(0, np.int32)
    config = get_task(options).build_config(
        options, corpus, ids, vocabulary.counts, corpus_counts, frozen_words, SINGLE_PROCESS
    )
    with closing(open_backend(config, SINGLE_PROCESS)) as backend:
        initialize_parameters(backend.parameters, config.model_config, options)
        views = Weights.view_parameters(backend.parameters, config.model_config).to_tensors()
        for name, tensor in weights.to_tensors().items():
            views[name][:] = tensor
        loss = compute_mean_loss(backend.evaluate_loss(config.token_ids))
    if loss is None:
        raise CorpusError(
            "The corpus yields no example: no document has enough known words left after "
            f"subsampling with {format_option('sample', options.sample)}. Use more text."
        )
    return loss
