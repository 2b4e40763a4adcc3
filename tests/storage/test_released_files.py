"""Tests that files of every released format load, return the recorded results, and train."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

import stored
import wordvane
from samples import FIXTURES_DIRECTORY, compute_topic_purity, train_small_model
from wordvane.compat.gensim import FastText, Word2Vec
from wordvane.storage.native import container
from wordvane.training import defaults
from wordvane.training.backends.cpu import cpu_schedule

FORMAT_1 = FIXTURES_DIRECTORY / "format-1"
FORMAT_3 = FIXTURES_DIRECTORY / "format-3"
MODEL_FILES = pytest.mark.parametrize(
    "path",
    [
        FIXTURES_DIRECTORY / f"format-{version}" / f"{name}.wv"
        for version, names in stored.MODEL_NAMES_BY_FORMAT_VERSION.items()
        for name in names
    ],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)


def read_expected_results(directory):
    return json.loads((directory / "answers.json").read_text("utf-8"))


@MODEL_FILES
def test_models_return_the_recorded_results(path):
    expected = read_expected_results(path.parent)[path.stem]
    actual = stored.query_model(path)
    for key in ("similar", "predicted"):
        assert dict(actual.pop(key)) == pytest.approx(dict(expected.pop(key)), abs=1e-6)
    assert actual.pop("embedded") == pytest.approx(expected.pop("embedded"), abs=1e-6)
    assert actual == expected


@MODEL_FILES
def test_migration_removes_the_list_of_chosen_options(path):
    header = container.unpack_json(load_file(path)["header"])
    metadata = wordvane.load(path).about
    assert "chosen" not in metadata
    assert {metadata["origins"][name] for name in header["about"]["chosen"]} == {"chosen"}


def test_old_model_uses_the_default_weighting_except_for_saved_documents():
    vectors = wordvane.load(FORMAT_1 / "default.wv")
    expected = vectors.embed(["red1 blue2"], weighting="whitened")
    assert np.array_equal(vectors.embed(["red1 blue2"]), expected)
    texts = ["red1 blue2", "green3 grey4"]
    saved = wordvane.embed(vectors, texts, weighting="sif", progress=False)
    expected = vectors.nearest_documents("red1", texts, weighting="sif")
    assert dict(vectors.nearest_documents("red1", saved)) == pytest.approx(dict(expected), abs=1e-5)


def test_documents_recommendations_and_gensim_files_return_the_recorded_results():
    expected = read_expected_results(FORMAT_3)["other files"]
    actual = json.loads(json.dumps(stored.query_other_files(FORMAT_3)))
    assert actual["values"] == expected["values"]
    for name, ranking in expected["rankings"].items():
        assert dict(actual["rankings"][name]) == pytest.approx(dict(ranking), abs=1e-5), name


@pytest.mark.filterwarnings("ignore:The vectors are all alike")
@pytest.mark.parametrize("name", ["word2vec", "fasttext", "blank"])
def test_gensim_interface_models_continue_training(name):
    model = (FastText if name == "fasttext" else Word2Vec).load(FORMAT_3 / f"gensim-{name}.wv")
    if name == "blank":
        model.build_vocab(stored.SENTENCES)
    before = model.wv.vectors.copy()
    model.train(stored.SENTENCES, epochs=1, start_alpha=1e-9)
    np.testing.assert_allclose(model.wv.vectors, before, atol=1e-4)
    model.train(stored.SENTENCES, epochs=1, start_alpha=0.025)
    assert not np.allclose(model.wv.vectors, before, atol=1e-4)


@MODEL_FILES
def test_models_continue_training_and_their_options_are_reusable(path, cli):
    corpus = stored.MODEL_CASES[path.stem][0]
    model = wordvane.Model.load(path)
    layout_options = stored.LOG_OPTIONS if corpus is stored.EVENT_LOG else {}
    continued = wordvane.train(
        corpus, start_from=model, learning_rate=1e-9, progress=False, **layout_options
    ).vectors
    np.testing.assert_allclose(continued[model.vectors.words], model.vectors.matrix, atol=1e-4)
    if path.parent == FORMAT_1:
        assert (
            continued.about["options"]["weight_decay"]
            == continued.about["options"]["spelling"]
            == 0
        )
    retrained = wordvane.train(corpus, progress=False, **model.options)
    assert retrained.vectors.words == model.vectors.words
    assert retrained.options.items() >= model.options.items()
    assert model.loss(corpus, **layout_options) < 1.2 * model.history[-1].loss
    assert "chosen" in cli("info", path).stdout


def test_resaving_an_old_model_removes_hashes_of_dropped_tokens(tmp_path):
    assert "waiting_hashes" in container.read_tensor_names(FORMAT_1 / "rare.wv")
    wordvane.Model.load(FORMAT_1 / "rare.wv").save(tmp_path / "m.wv")
    assert not any("waiting" in name for name in container.read_tensor_names(tmp_path / "m.wv"))


def test_old_subword_model_loads_with_its_history():
    model = wordvane.Model.load(FORMAT_1 / "more-subwords.wv")
    assert (len(model.vectors), len(model.history), model.options["dim"]) == (60, 5, 8)
    assert model.vectors.most_similar("RED77", topn=1)[0][0].startswith("red")


def test_old_prepared_corpus_yields_its_documents():
    assert list(wordvane.Corpus.load(FORMAT_1 / "small.wvc")) == [["a", "b"], ["臺灣", "音樂"]]


@pytest.mark.parametrize("directory", [FORMAT_1, FORMAT_3], ids=lambda path: path.name)
def test_prepared_corpora_keep_their_phrases(directory):
    corpus = wordvane.Corpus.load(directory / "phrases.wvc")
    assert corpus.tokenizer.phrases
    text = " ".join(" ".join(document) for document in corpus)
    assert text.replace("_", " ") == " ".join(stored.PHRASE_DOCUMENTS[:200])
    assert train_small_model(directory / "phrases.wvc").options["phrases"]


def resume_training(source, directory, **options):
    """Resume a copy of a checkpoint. Return the model and the epochs that were trained."""
    epochs = []
    path = shutil.copy(source, directory)
    callbacks = [lambda progress: epochs.append(progress.epoch)]
    model = wordvane.train(stored.TOPIC_DOCUMENTS, checkpoint=path, callbacks=callbacks, **options)
    return model, epochs


@pytest.mark.parametrize("changes", ["nothing", "defaults", "shorter sync steps", "one worker"])
@pytest.mark.parametrize("name", stored.CHECKPOINT_CASES)
@pytest.mark.parametrize("directory", [FORMAT_1, FORMAT_3], ids=lambda path: path.name)
def test_same_command_resumes_an_old_checkpoint(directory, name, changes, tmp_path, monkeypatch):
    path = directory / f"{name}.ckpt"
    if changes == "defaults":
        monkeypatch.setattr(defaults, "_CBOW_DEFAULTS", {"negative": 3})
        monkeypatch.setattr(defaults, "_choose_epoch_count", lambda *_: 4)
        monkeypatch.setattr(defaults, "count_available_cpus", lambda: 7)
    elif changes != "nothing":
        setting = (
            ("_MIN_SYNC_STEPS_PER_EPOCH", 23)
            if changes == "shorter sync steps"
            else ("_MIN_TOKENS_PER_WORKER", 10**6)
        )
        monkeypatch.setattr(cpu_schedule, *setting)
    with container.open_container(path, "checkpoint") as (header, tensors):
        options = header["options"]
        losses = tensors["epochs"][:2, 0] / tensors["epochs"][:2, 1]
    model, epochs = resume_training(path, tmp_path, **stored.CHECKPOINT_CASES[name][1])
    assert epochs == list(range(3, options["epochs"] + 1))
    assert model.options.items() >= options.items()
    assert [epoch.loss for epoch in model.history[:2]] == losses.tolist()
    # A loss this low shows that training continued from the saved weights.
    assert model.history[2].loss < min(1.2 * losses[1], 0.97 * losses[0])
    if directory == FORMAT_1:
        assert model.options["weight_decay"] == model.options["spelling"] == 0
    positions = [position for position, _ in model.vectors.about["curve"]]
    assert (
        positions == sorted(positions) and positions[0] < 2 and positions[-1] == options["epochs"]
    )
    assert compute_topic_purity(model.vectors) == 1


def test_different_command_does_not_resume_an_old_checkpoint(tmp_path):
    assert resume_training(FORMAT_1 / "five-epochs.ckpt", tmp_path, dim=4, epochs=5)[1] == [3, 4, 5]
    for options in ({"dim": 4, "epochs": 6}, {"epochs": 5}, {"dim": 4, "preset": "classic"}):
        with pytest.raises(wordvane.TrainingError, match="another run"):
            resume_training(FORMAT_1 / "five-epochs.ckpt", tmp_path, **options)
