"""The task registry, and the defaults and corpus preparation of the item task."""

import numpy as np
import pandas as pd
import pytest

import wordvane
from samples import make_topic_documents, train_small_model
from wordvane.options.declarations import ORIGIN_CHOSEN
from wordvane.options.presets import PRESETS, get_task_name
from wordvane.training.tasks.registry import TASKS
from wordvane.training.tasks.words import WordTask

LOG = pd.DataFrame({"user": [n // 16 for n in range(320)], "item": [n % 23 for n in range(320)]})
LOG_OPTIONS = {"preset": "items", "column": "item", "group": "user"}
SET_DEFAULTS = ["all", True, 8, 5]
ORDERED_DEFAULTS = [6, False, None, 15]


def get_window_options(corpus, **options):
    """Train, and return the resulting window, fixed_window, num_skips and negative."""
    model = train_small_model(corpus, **options)
    return [model.options[name] for name in ("window", "fixed_window", "num_skips", "negative")]


def test_registry_has_exactly_the_tasks_that_presets_select():
    assert TASKS.keys() == {get_task_name(preset) for preset in [None, *PRESETS]}


def test_registered_task_controls_corpus_defaults_rows_and_examples(monkeypatch):
    calls = []

    class CustomTask(WordTask):
        def prepare_corpus(self, corpus, options, process_group):
            return wordvane.prepare([document for document in corpus if "red" in document[0]])

        def choose_defaults(self, options, *arguments):
            options = options.fill_unset_values(ORIGIN_CHOSEN, {"window": 3})
            return super().choose_defaults(options, *arguments)

        def compute_row_statistics(self, *arguments):
            calls.append("rows")
            return super().compute_row_statistics(*arguments)

        def make_generator_builder(self, corpus):
            calls.append("generator")

        def iterate_examples(self, config, shards):
            yield np.array([[0, -1]]), np.array([1])

    monkeypatch.setitem(TASKS, "words", CustomTask())
    documents = make_topic_documents(300)
    model = train_small_model(documents)
    words = model.vectors.words
    assert set(words) == {f"red{n}" for n in range(12)}
    assert model.options["window"] == 3
    model.loss(documents)
    assert calls == ["rows", "generator"] * 2
    assert list(wordvane.pairs(documents)) == [((words[0],), words[1])]


def test_item_sequence_is_a_set_unless_the_log_has_distinct_times():
    timed_log = LOG.assign(time=range(320))
    tied_log = LOG.assign(time=LOG.user)
    assert get_window_options(LOG, **LOG_OPTIONS) == SET_DEFAULTS
    assert get_window_options(timed_log, **LOG_OPTIONS, order="time") == ORDERED_DEFAULTS
    assert get_window_options(tied_log, **LOG_OPTIONS, order="time") == SET_DEFAULTS
    prepared = wordvane.prepare(timed_log, **LOG_OPTIONS, order="time")
    assert get_window_options(prepared, preset="items") == ORDERED_DEFAULTS
    assert get_window_options(prepared, preset="items", window="all") == SET_DEFAULTS
    assert get_window_options(LOG, **LOG_OPTIONS, window=2) == [2, False, None, 5]


@pytest.mark.parametrize(("options", "expected_items"), [({}, "abz"), ({"min_count": 2}, "ab")])
def test_only_items_that_occur_with_another_get_a_vector(options, expected_items):
    baskets = [["a", "b"]] * 99 + [["z", "a"], ["x"], ["y", "y"]]
    model = train_small_model(baskets, preset="items", **options)
    assert model.vectors.words == list(expected_items)
    assert model.vectors.about["corpus"]["skipped"] == {"items that never occur with another": 2}


def test_continued_item_training_keeps_the_pretrained_dim():
    pretrained = train_small_model(LOG, **LOG_OPTIONS, dim=8)
    continued = wordvane.train(LOG, **LOG_OPTIONS, start_from=pretrained, epochs=1, progress=False)
    assert continued.vectors.dim == 8
