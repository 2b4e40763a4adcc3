"""The item2vec task, for baskets and histories of items. docs/items.md explains its defaults."""

import math
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from wordvane.corpus.encoded_corpus import Corpus, sort_by_frequency
from wordvane.corpus.token_ids import iterate_chunks
from wordvane.kernels.state import END_OF_DOCUMENT
from wordvane.options.declarations import ORIGIN_CHOSEN, ORIGIN_PRESET, Options
from wordvane.runtime.process_group import ProcessGroup
from wordvane.training.defaults import compute_min_window
from wordvane.training.tasks.words import WordTask

_DEFAULT_DIM = 128
# Each item is paired with this many others per epoch, so that large baskets do not dominate.
_DEFAULT_NUM_SKIPS = 8
_MIN_ORDERED_WINDOW = 3
_MAX_ORDERED_WINDOW = 20
_ORDERED_NEGATIVE_COUNT = 15


class ItemTask(WordTask):
    """Trains items like words. A sequence is an unordered set unless its log has an `order`."""

    def prepare_corpus(
        self, corpus: Corpus, options: Options, process_group: ProcessGroup
    ) -> Corpus:
        if options.start_from is not None:
            return corpus
        return _remove_isolated_items(corpus, process_group)

    def choose_defaults(
        self,
        options: Options,
        corpus: Corpus,
        process_group: ProcessGroup,
        pretrained_word_count: int,
    ) -> Options:
        options = options.fill_unset_values(ORIGIN_CHOSEN, {"dim": _DEFAULT_DIM})
        has_tied_times = any(layout.get("tied") for layout in corpus.findings.get("layouts", ()))
        is_ordered = corpus.options.get("order") is not None and not has_tied_times
        if is_ordered and options.origins.get("window") == ORIGIN_PRESET:
            options = _choose_ordered_defaults(options, corpus)
        if options.window == "all" and options.architecture == "skipgram":
            options = options.fill_unset_values(ORIGIN_CHOSEN, {"num_skips": _DEFAULT_NUM_SKIPS})
        return super().choose_defaults(options, corpus, process_group, pretrained_word_count)


def _choose_ordered_defaults(options: Options, corpus: Corpus) -> Options:
    """Replace the preset's window="all" by a radius that grows with the mean sequence length."""
    window = min(
        round(1.5 * math.sqrt(corpus.counts.sum() / corpus.documents)), _MAX_ORDERED_WINDOW
    )
    values = {"window": max(window, _MIN_ORDERED_WINDOW, compute_min_window(options))}
    if options.origins.get("negative") == ORIGIN_PRESET and options.objective == "negative":
        values["negative"] = _ORDERED_NEGATIVE_COUNT
    return options.replace_values(ORIGIN_CHOSEN, values)


def _remove_isolated_items(corpus: Corpus, process_group: ProcessGroup) -> Corpus:
    """Remove the items that never occur with another, whose vectors would stay random."""
    has_neighbour = np.zeros(len(corpus.counts), np.int8)
    for chunk in iterate_chunks(corpus.ids, 1):
        left, right = chunk[:-1], chunk[1:]
        is_pair = (left != right) & (left != END_OF_DOCUMENT) & (right != END_OF_DOCUMENT)
        has_neighbour[left[is_pair]] = has_neighbour[right[is_pair]] = 1
    is_kept = process_group.sum_across_ranks(has_neighbour) > 0
    if is_kept.all() or not is_kept.any():
        return corpus
    tokens = pc.if_else(is_kept, corpus.tokens, "")  # sort_by_frequency removes empty tokens.
    ids, tokens, counts = sort_by_frequency(corpus.ids, tokens, corpus.counts)
    document_count = int(process_group.sum_across_ranks(np.array([len(ids)]))[0] - counts.sum())
    skip_counts = {"items that never occur with another": int((~is_kept).sum())}
    findings = corpus.findings | {"skipped": corpus.findings.get("skipped", {}) | skip_counts}
    return replace(
        corpus, ids=ids, tokens=tokens, counts=counts, documents=document_count, findings=findings
    )
