"""`train` from end to end: learning, reproducibility, losses, callbacks and defaults."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

import wordvane
from samples import (
    compute_topic_purity,
    make_topic_documents,
    run_python,
    skip_on_windows,
    start_command,
    train_small_model,
    write_lines,
)
from wordvane.options.declarations import Options
from wordvane.pipeline.collapse import compute_mean_cosine
from wordvane.pipeline.model_builder import ModelBuilder
from wordvane.pipeline.setup import TrainingSetup
from wordvane.runtime.process_group import SINGLE_PROCESS
from wordvane.runtime.resources import count_available_cpus
from wordvane.training import defaults, parameters
from wordvane.training.backends.cpu import cpu_backend
from wordvane.training.objectives import OBJECTIVES

DOCUMENTS = make_topic_documents()


def train_matrix(**options):
    return train_small_model(DOCUMENTS, **options).vectors.matrix


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad"])
@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("subwords", [False, True])
def test_every_model_learns_the_topics_and_is_reproducible(
    objective, architecture, optimizer, subwords, monkeypatch
):
    options = {"objective": objective, "architecture": architecture, "optimizer": optimizer}
    options |= {"subwords": subwords, "workers": 3, "epochs": 4}
    model = train_small_model(DOCUMENTS, **options)
    assert compute_topic_purity(model.vectors) == 1
    assert model.history[-1].loss < model.history[0].loss
    monkeypatch.setattr(cpu_backend, "count_available_cpus", lambda: 1)
    assert np.array_equal(train_matrix(**options), model.vectors.matrix)


def test_model_file_depends_on_the_seed_but_not_on_the_thread_count(tmp_path, monkeypatch):
    for thread_count in (1, 2, 5):
        monkeypatch.setattr(cpu_backend, "count_available_cpus", lambda count=thread_count: count)
        train_small_model(DOCUMENTS * 4, workers=8, output=tmp_path / f"{thread_count}.wv")
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
    assert not np.array_equal(train_matrix(seed=2), train_matrix())


def test_model_records_its_options_their_origins_and_its_corpus(model):
    metadata = model.vectors.about
    assert model.options | {"seed": 1, "workers": 2, "dim": 24} == model.options
    assert metadata["corpus"]["tokens"] == 15_000
    origins = [metadata["origins"][name] for name in ("architecture", "sample", "epochs")]
    assert origins == ["chosen", "chosen", "given"]
    assert "chosen" not in metadata


def test_loss_is_the_mean_per_example():
    options = {"architecture": "skipgram", "window": 2, "fixed_window": True, "sample": 0.0}
    history = train_small_model(DOCUMENTS, epochs=50, learning_rate=1e-9, **options).history
    assert [epoch.examples for epoch in history] == [1500 * 34] * 50
    # Each output of an untrained model costs ln 2. A negative that equals the target is skipped.
    expected_loss = (1 + 5 * 59 / 60) * np.log(2)
    assert [epoch.loss for epoch in history] == pytest.approx([expected_loss] * 50, rel=2e-3)


def test_every_token_of_a_long_line_is_trained():
    line = " ".join(DOCUMENTS * 4)
    assert train_small_model([line], architecture="cbow", sample=0.0).history[0].examples == 60_000


def test_callbacks_receive_the_learning_rate_loss_and_vectors_without_affecting_the_result():
    reports, snapshots = [], []
    callbacks = [reports.append, lambda progress: snapshots.append(progress.vectors)]
    options = {"epochs": 4, "learning_rate": 0.04, "min_learning_rate": 0.0}
    model = train_small_model(DOCUMENTS, callbacks=callbacks, **options)
    assert [progress.learning_rate for progress in reports] == pytest.approx([0.03, 0.02, 0.01, 0])
    assert [progress.loss for progress in reports] == [epoch.loss for epoch in model.history]
    for vectors in snapshots:
        assert all(-1 <= cosine <= 1 for _, cosine in vectors.most_similar("red1", topn=60))
    assert np.array_equal(model.vectors.matrix, train_matrix(**options))


def test_stored_progress_never_returns_the_weights_of_a_later_epoch():
    accessed, unaccessed = [], []

    def access_and_store(progress):
        assert progress.vectors
        accessed.append(progress)

    model = train_small_model(DOCUMENTS, epochs=3, callbacks=[access_and_store, unaccessed.append])
    with pytest.raises(wordvane.TrainingError, match=r"epoch 1 are no longer.*inside the callback"):
        unaccessed[0].vectors  # noqa: B018
    assert np.array_equal(unaccessed[-1].vectors.matrix, model.vectors.matrix)
    assert [len(progress.model.history) for progress in accessed] == [1, 2, 3]
    assert not np.array_equal(accessed[0].vectors.matrix, model.vectors.matrix)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_corpus_loss_agrees_with_history_and_predict(objective, tmp_path):
    options = {"architecture": "cbow", "window": 2, "fixed_window": True, "sample": 0.0}
    path = tmp_path / "m.wv"
    model = train_small_model(DOCUMENTS, objective=objective, epochs=4, output=path, **options)
    documents = DOCUMENTS[:300]
    mixed_topics = [" ".join(words) for words in zip(*map(str.split, documents), strict=True)]
    loss = model.loss(documents)
    assert loss == pytest.approx(model.history[-1].loss, rel=0.1)
    assert model.loss(mixed_topics) > 2 * loss
    assert wordvane.Model.load(path).loss(pa.table({"t": documents}), column="t") == loss
    model.save(tmp_path / "after.wv")
    assert (tmp_path / "after.wv").read_bytes() == path.read_bytes()
    if "negative" not in OBJECTIVES[objective].supported_options:
        # Without sampled negatives, the loss is exactly the negative log of `predict`.
        probabilities = [
            dict(model.predict(words[max(0, i - 2) : i] + words[i + 1 : i + 3], 60))[word]
            for words in map(str.split, documents[:20])
            for i, word in enumerate(words)
        ]
        assert model.loss(documents[:20]) == pytest.approx(-np.log(probabilities).mean(), rel=1e-4)


def test_loss_rejects_unusable_corpora_options_and_models(model):
    with pytest.raises(wordvane.CorpusError, match="0 tokens that are in the model's vocabulary"):
        model.loss(["nothing known here"])
    with pytest.raises(wordvane.CorpusError, match="no example"):
        model.loss(["red1", "red2"])
    with pytest.raises(wordvane.OptionError, match="determines window"):
        model.loss(DOCUMENTS, window=2)
    with pytest.raises(wordvane.QueryError, match="no output layer"):
        wordvane.Model(model.vectors, {}).loss(DOCUMENTS)


@pytest.mark.parametrize("watch", ["1,2", "1 2", [1, 2], ["1", np.int64(2)]], ids=str)
def test_integer_items_are_watched_even_without_progress(watch, capsys):
    train_small_model([[1, 2, 3], [2, 3, 4]] * 50, watch=watch)
    lines = capsys.readouterr().err.splitlines()
    assert {line.split(":")[0] for line in lines} == {"  1", "  2"}


def test_callback_stops_training():
    def stop_at_second_epoch(progress):
        if progress.epoch == 2:
            raise wordvane.StopTraining

    model = train_small_model(DOCUMENTS, epochs=9, callbacks=[stop_at_second_epoch])
    assert len(model.history) == 2


@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "optimizer": "adagrad",
            "objective": "sampled-softmax",
            "architecture": "skipgram",
            "window": 5,
        },
    ],
)
def test_held_out_corpus_is_scored_without_affecting_the_vectors(options):
    held_out = make_topic_documents(50, seed=5)
    model = train_small_model(DOCUMENTS, held_out=held_out, epochs=4, **options)
    assert np.array_equal(model.vectors.matrix, train_matrix(epochs=4, **options))
    assert model.history[-1].held_out_loss == pytest.approx(model.history[-1].loss, rel=0.15)


def test_held_out_corpus_can_be_a_list_when_the_corpus_is_a_table():
    model = train_small_model(pa.table({"text": DOCUMENTS}), column="text", held_out=DOCUMENTS[:9])
    assert model.history[-1].held_out_loss > 0


@pytest.mark.parametrize("workers", [1, 3])
def test_steps_limit_the_run(workers):
    history = train_small_model(DOCUMENTS, batch_size=10, steps=101, workers=workers).history
    assert [epoch.examples for epoch in history] == [1010]


@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
def test_divergence_is_an_error(architecture, datapath):
    corpus = datapath("lee_background.cor")
    with pytest.raises(wordvane.TrainingError, match=r"diverged.*learning_rate"):
        train_small_model(corpus, architecture=architecture, learning_rate=5)


@pytest.mark.parametrize(
    "options", [{}, {"architecture": "skipgram"}, {"preset": "items"}], ids=str
)
@pytest.mark.parametrize(("item_count", "repeat_count"), [(2, 1), (4, 1), (3000, 20)])
def test_defaults_do_not_diverge_on_repetitive_sequences(item_count, repeat_count, options):
    items = np.random.default_rng(0).zipf(1.3, (300, 200 // repeat_count)) % item_count
    sequences = np.repeat(items, repeat_count, axis=1).tolist()
    model = train_small_model(sequences, epochs=4, dim=100, **options)
    assert np.linalg.norm(model.vectors.matrix, axis=1).max() < 100


def test_default_learning_rate_is_lower_if_items_repeat_consecutively():
    items = np.random.default_rng(0).integers(300, size=(3000, 10))

    def get_learning_rate(repeat_count):
        sequences = np.repeat(items, repeat_count, axis=1).tolist()
        return train_small_model(sequences, epochs=2, dim=100).options["learning_rate"]

    assert get_learning_rate(1) == 0.05
    assert 0.015 < get_learning_rate(10) < 0.025


def test_defaults_learn_a_small_corpus_on_which_gensims_defaults_collapse(datapath):
    corpus = datapath("lee_background.cor")
    vectors = wordvane.train(corpus, progress=False).vectors
    assert compute_mean_cosine(vectors) < 0.5
    assert {"israeli", "palestinians", "israel"} & dict(vectors.most_similar("palestinian")).keys()
    with pytest.warns(wordvane.WordvaneWarning, match="all alike"):
        wordvane.train(corpus, progress=False, preset="classic")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"preset": "classic"},
        {"objective": "softmax", "hidden_bias": True, "optimizer": "adagrad"},
        {"architecture": "skipgram", "word_order": True, "window": 2},
    ],
    ids=str,
)
def test_final_model_reuses_the_backends_memory_and_a_snapshot_does_not(options, monkeypatch):
    monkeypatch.setattr(parameters, "_CHUNK_SIZE", 7)
    options = {"dim": 19, "init": "normal", "workers": 2, **options}
    builder = ModelBuilder(TrainingSetup.from_user_options(DOCUMENTS, options))
    with closing(builder.backend):
        snapshot = builder.create_snapshot(None)
        backend_memory = builder.backend.parameters
        final = builder.finalize_model(None)
        for model in final, builder.create_snapshot(None):
            assert np.array_equal(model.vectors.matrix, snapshot.vectors.matrix)
            for name, tensor in snapshot.weights.items():
                assert np.array_equal(model.weights[name], tensor)
    for tensor in final.inputs, final.weights["outputs"]:
        assert tensor.flags.c_contiguous
        assert np.shares_memory(tensor, backend_memory)
    for tensor in snapshot.inputs, snapshot.weights["outputs"]:
        assert not np.shares_memory(tensor, backend_memory)


def test_defaults_are_in_range_at_ten_billion_tokens():
    counts = (6e8 / np.arange(1, 10**7)).astype(np.int64)
    corpus = SimpleNamespace(counts=counts, ids=np.arange(99), integer_tokens=False)
    options = defaults.choose_defaults(Options(), corpus, SINGLE_PROCESS)
    assert (options.epochs, options.sample, options.workers) == (3, 1e-4, count_available_cpus())
    assert 50 <= options.min_count <= 200


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
def test_word_order_distinguishes_left_from_right_context(architecture, objective):
    documents = [[f"a{n}", f"b{n}", f"c{n}"] for n in range(6)] * 200
    options = {"architecture": architecture, "objective": objective, "window": 1, "sample": 0.0}
    model = train_small_model(documents, word_order=True, epochs=20, **options)
    assert model.predict(["b3", None], 1)[0][0] == "c3"
    assert model.predict([None, "b3"], 1)[0][0] == "a3"
    assert sum(dict(model.predict(["b3", None], 99)).values()) == pytest.approx(1)


def test_saved_subwords_give_vectors_to_unseen_words(tmp_path):
    trained = train_small_model(DOCUMENTS, subwords=True, output=tmp_path / "m.wv").vectors
    loaded = wordvane.load(tmp_path / "m.wv")
    assert np.array_equal(loaded["green77"], trained["green77"])
    assert all(word.startswith("green") for word, _ in loaded.most_similar("Green77"))
    with pytest.raises(KeyError):
        loaded["zzzz"]


def test_chinese_subwords_include_single_characters():
    documents = [[f"{prefix}{suffix}" for suffix in "甲乙丙丁戊"] for prefix in "河山"] * 300
    vectors = train_small_model(documents, subwords=True).vectors
    [(nearest_word, _)] = vectors.most_similar("河己", topn=1)
    assert nearest_word.startswith("河")


def test_item_model_outperforms_the_popularity_baseline():
    baskets = [
        [int(word[-1]) + 100 * (index % 5) for word in text.split()[:4]]
        for index, text in enumerate(DOCUMENTS)
    ]
    model = wordvane.train(baskets[:1200], preset="items", progress=False)
    hit_rates = {score.name: score.value for score in model.hit_rate(baskets[1200:])}
    assert hit_rates["recommend"] > 0.95
    assert hit_rates["most popular"] < 0.4


def test_concurrent_runs_give_equal_results_and_leave_no_threads():
    options = {"dim": 16, "epochs": 5, "progress": False}
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: wordvane.train(DOCUMENTS, **options), range(2))
    assert np.array_equal(first.vectors.matrix, second.vectors.matrix)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("wordvane")]


@skip_on_windows("fork")
def test_forked_child_trains_the_same_vectors():
    code = """
import multiprocessing, samples
def train_bytes(_):
    return samples.train_small_model(samples.make_topic_documents()).vectors.matrix.tobytes()
expected = train_bytes(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(train_bytes, range(2)) == [expected] * 2)
"""
    assert run_python(code).stdout == "True\n"


@skip_on_windows("setrlimit")
def test_model_that_exceeds_memory_is_rejected_with_its_size():
    code = """
import psutil, resource, samples, wordvane
samples.train_small_model(samples.make_topic_documents())
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9,) * 2)
try:
    samples.train_small_model([list(range(20_000))], dim=10_000)
except wordvane.TrainingError as error:
    print(error)
"""
    assert "20,000 words with dim=10000 needs" in run_python(code).stdout


@skip_on_windows("way to send a signal to one process")
def test_sigint_leaves_no_traceback_and_no_files(tmp_path):
    corpus = write_lines(tmp_path / "text.txt", DOCUMENTS)
    process = start_command("train", corpus, "-o", tmp_path / "m.wv", "--epochs", 10**6)
    assert any(line.startswith("Chosen") for line in process.stderr)
    time.sleep(1)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert os.listdir(tmp_path) == ["text.txt"]


@pytest.mark.parametrize(("epochs", "expected_tokens_per_word"), [(1, 12), (3, 27), (20, 48)])
def test_short_run_syncs_subwords_more_often(epochs, expected_tokens_per_word):
    documents = np.random.default_rng(0).integers(2000, size=(1000, 1000)).astype(str).tolist()
    options = {"subwords": True, "epochs": epochs, "workers": 16}
    schedule = TrainingSetup.from_user_options(documents, options).config.schedule
    tokens_per_step = schedule.worker_count * schedule.shards_per_worker * schedule.shard_length
    tokens_per_word = schedule.full_sync_interval * tokens_per_step / 2000
    assert tokens_per_word == pytest.approx(expected_tokens_per_word, rel=0.35)
