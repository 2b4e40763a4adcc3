"""Weight decay. Most tests disable the gradient updates, so that only decay changes the weights."""

import numpy as np
import pytest

import wordvane
from samples import compute_topic_purity, make_topic_documents, train_small_model
from wordvane.compat.gensim import Word2Vec
from wordvane.pipeline.setup import TrainingSetup
from wordvane.training import weight_decay
from wordvane.training.backends.cpu import cpu_backend, cpu_schedule
from wordvane.training.checkpoints import CheckpointManager

DOCUMENTS = make_topic_documents()
FEW_DOCUMENTS = DOCUMENTS[:60]
# With these options, each epoch multiplies the weights by exp(-0.001).
DECAY_OPTIONS = {"learning_rate": 1e-6, "weight_decay": 1000, "schedule": "constant", "spelling": 0}


def compute_decay_exponents(decayed, original):
    """Return, for each row, the x for which `decayed` is `original` times exp(-x / 1000)."""
    return -1000 * np.log((decayed * original).sum(axis=-1) / (original * original).sum(axis=-1))


@pytest.fixture(autouse=True)
def allow_short_decay_intervals(monkeypatch):
    monkeypatch.setattr(weight_decay, "_MIN_INTERVAL_TOKENS_PER_WORD", 32)


@pytest.fixture
def disable_gradient_updates(monkeypatch):
    """Set the kernels' learning rate to zero. Weight decay still uses the rate of the options."""
    schedule_class = cpu_backend.ScheduleConfig
    zero_rates = {"initial_learning_rate": 0.0, "final_learning_rate": 0.0}
    monkeypatch.setattr(
        cpu_backend, "ScheduleConfig", lambda **fields: schedule_class(**fields | zero_rates)
    )


@pytest.mark.usefixtures("disable_gradient_updates")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"architecture": "skipgram", "word_order": True},
        {"objective": "hierarchical"},
        {"objective": "softmax", "hidden_bias": True, "optimizer": "adagrad"},
        {"subwords": True},
    ],
    ids=str,
)
def test_only_inputs_and_outputs_decay_in_each_epoch_after_the_first(options):
    options = DECAY_OPTIONS | options | {"init": "normal", "epochs": 4}
    original = train_small_model(FEW_DOCUMENTS, **options | {"weight_decay": 0})
    decayed = train_small_model(FEW_DOCUMENTS, **options)
    input_exponents = compute_decay_exponents(decayed.inputs, original.inputs)
    np.testing.assert_allclose(input_exponents, 3, atol=0.01)
    outputs = decayed.weights["outputs"], original.weights["outputs"]
    np.testing.assert_allclose(compute_decay_exponents(*outputs), 3, atol=0.01)
    for name in ("output_biases", "hidden_bias", "positions"):
        assert np.array_equal(decayed.weights[name], original.weights[name])


@pytest.mark.usefixtures("disable_gradient_updates")
@pytest.mark.parametrize("workers", [1, 3])
def test_decay_follows_a_linear_learning_rate_schedule(workers, monkeypatch):
    monkeypatch.setattr(cpu_schedule, "_MAX_TOKENS_PER_FULL_SYNC", 500)
    options = DECAY_OPTIONS | {"schedule": "linear", "min_learning_rate": 0.0, "epochs": 10}
    original = train_small_model(DOCUMENTS, workers=workers, **options | {"weight_decay": 0})
    decayed = train_small_model(DOCUMENTS, workers=workers, **options)
    # The schedule's integral is 5. The first interval, about a quarter of an epoch, has no decay.
    exponents = compute_decay_exponents(decayed.inputs, original.inputs)
    np.testing.assert_allclose(exponents, 4.75, atol=0.06)


@pytest.mark.usefixtures("disable_gradient_updates")
def test_decay_of_a_word_is_scaled_by_the_fraction_of_its_count_in_the_new_corpus():
    pretrained = train_small_model(["aa bb cc dd"] * 30, init="normal", spelling=0)
    documents = ["aa bb"] * 10 + ["bb dd new"] * 80
    continued = train_small_model(documents, start_from=pretrained, freeze=["dd"], **DECAY_OPTIONS)
    rows = [continued.vectors.row(word) for word in pretrained.vectors.words]
    for decayed, original in (
        (continued.inputs[rows], pretrained.inputs),
        (continued.weights["outputs"][0, rows], pretrained.weights["outputs"][0]),
    ):
        exponents = compute_decay_exponents(decayed, original)
        np.testing.assert_allclose(exponents, [0.25, 0.75, 0, 0], atol=0.002)
        assert np.array_equal(decayed[2:], original[2:])


def test_words_that_the_new_corpus_lacks_do_not_decay():
    pretrained = train_small_model(DOCUMENTS, weight_decay=8, epochs=10)
    documents = [text for text in DOCUMENTS if "pink" not in text]
    continued = train_small_model(documents, start_from=pretrained, epochs=10)
    assert continued.options["weight_decay"] == 8
    expected_row = pretrained.inputs[pretrained.vectors.row("pink1")]
    assert np.array_equal(continued.inputs[continued.vectors.row("pink1")], expected_row)
    assert compute_topic_purity(continued.vectors) == 1


@pytest.mark.parametrize(("word_count", "decays_per_epoch"), [(50, 4), (1500, 2), (50_000, 1)])
def test_large_vocabulary_decays_less_often(word_count, decays_per_epoch, monkeypatch):
    monkeypatch.setattr(cpu_schedule, "_MAX_TOKENS_PER_FULL_SYNC", 500)
    documents = (np.arange(100_000) % word_count).reshape(-1, 100).tolist()
    options = {"workers": 1, "min_count": 1, "dim": 2, "weight_decay": 1}
    setup = TrainingSetup.from_user_options(documents, options)
    decay = setup.build_weight_decay()
    steps_per_epoch = setup.config.schedule.sync_steps_per_epoch
    steps = range(steps_per_epoch, 2 * steps_per_epoch)
    assert sum(decay.compute_factors(step, 0) is not None for step in steps) == decays_per_epoch


def test_run_resumed_within_an_epoch_gives_the_same_vectors(tmp_path, monkeypatch):
    save_checkpoint = CheckpointManager.save

    def save_and_interrupt(manager, history, tensors):
        save_checkpoint(manager, history, tensors)
        if history.sync_step_count % history.sync_steps_per_epoch:
            raise KeyboardInterrupt

    monkeypatch.setattr(cpu_schedule, "_MAX_TOKENS_PER_FULL_SYNC", 2000)
    options = {"weight_decay": 8, "epochs": 3}
    uninterrupted = train_small_model(DOCUMENTS, **options)
    monkeypatch.setattr(CheckpointManager, "save", save_and_interrupt)
    options |= {"checkpoint": tmp_path / "run.ckpt", "checkpoint_every": 0}
    resumed = None
    interruption_count = 0
    while resumed is None:
        try:
            resumed = train_small_model(DOCUMENTS, **options)
        except KeyboardInterrupt:
            interruption_count += 1
    assert interruption_count > 5
    assert np.array_equal(resumed.vectors.matrix, uninterrupted.vectors.matrix)


def test_decay_and_spelling_are_enabled_by_default_only_where_they_help():
    documents = DOCUMENTS * 4

    def list_enabled(corpus=documents, **options):
        resolved = TrainingSetup.from_user_options(corpus, options).options
        return [name for name in ("weight_decay", "spelling") if getattr(resolved, name) > 0]

    assert list_enabled() == list_enabled(architecture="skipgram") == ["weight_decay", "spelling"]
    assert list_enabled([[1, 2, 3]] * 20_000) == []
    assert list_enabled(FEW_DOCUMENTS) == list_enabled(objective="hierarchical") == ["spelling"]
    assert list_enabled(optimizer="adagrad") == ["spelling"]
    assert list_enabled(subwords=True) == []
    for preset in ("classic", "tensorflow-tutorial", "textbook"):
        assert list_enabled(preset=preset, negative=None) == []
    assert "spelling" not in list_enabled(preset="items")
    assert list_enabled(start_from=wordvane.Vectors.from_matrix(["red1", "red2"], np.eye(2))) == []
    gensim_options = Word2Vec([text.split() for text in documents], sample=0).model.options
    assert gensim_options["weight_decay"] == gensim_options["spelling"] == 0


@pytest.mark.parametrize("repeat_count", [3, 8])
def test_default_decay_preserves_a_corpus_of_rare_tokens(repeat_count):
    ids = [f"sku{n}" for n in np.random.default_rng(0).permutation(48_000 // repeat_count)]
    pairs = list(zip(ids[::2], ids[1::2], strict=True))
    vectors = wordvane.train(pairs * repeat_count, dim=32, progress=False).vectors
    hits = [vectors.most_similar(first, topn=1)[0][0] == second for first, second in pairs[:100]]
    assert np.mean(hits) > 0.8


def test_excessive_decay_is_reported_with_its_value():
    words = [f"w{n}" for n in np.random.default_rng(0).zipf(1.3, 20_000) if n < 500]
    with pytest.warns(wordvane.WordvaneWarning, match=r"one line, because weight_decay=100\.0"):
        wordvane.train([words], weight_decay=100, epochs=30, progress=False)
    pairs = [[f"a{n}", f"b{n}"] for n in range(2000)]
    with pytest.raises(wordvane.TrainingError, match=r"weight_decay=1000\.0 has shrunk"):
        train_small_model(pairs, weight_decay=1000, epochs=40)
