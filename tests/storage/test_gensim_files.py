"""Tests that gensim's files are loaded completely, and without executing their pickles."""

import gzip
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import wordvane
from samples import make_topic_documents, skip_on_windows
from wordvane import FormatError, Model
from wordvane.compat import gensim as compat

pytestmark = pytest.mark.filterwarnings("ignore:The vectors are all alike")

SENTENCES = [text.split() for text in make_topic_documents()]
SETTINGS = {"vector_size": 8, "sg": 1, "window": 3, "alpha": 0.03, "sample": 0, "workers": 1}
GENSIM_3_8_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "gensim-3.8"
EXPECTED_RESULTS = json.loads((GENSIM_3_8_DIRECTORY / "answers.json").read_text("utf-8"))


@pytest.fixture(scope="module")
def peer(gensim):
    return gensim.models.Word2Vec(SENTENCES, **SETTINGS)


@pytest.mark.parametrize("name", ["m.model", "m.model.gz", "m.model.bz2"])
@pytest.mark.parametrize(
    "save_options", [{}, {"sep_limit": 0}, {"pickle_protocol": 2}, {"pickle_protocol": 5}]
)
def test_word2vec_model_is_loaded_completely(peer, name, save_options, tmp_path):
    peer.save(path := str(tmp_path / name), **save_options)
    vectors = wordvane.load(path)
    model = compat.Word2Vec.load(path)
    assert vectors.words == model.wv.index_to_key == peer.wv.index_to_key
    assert np.array_equal(vectors.matrix, peer.wv.vectors)
    assert np.array_equal(vectors.counts, peer.wv.expandos["count"])
    assert np.array_equal(model.syn1neg, peer.syn1neg)
    for setting in *SETTINGS, "epochs", "corpus_count", "corpus_total_words", "train_count":
        assert getattr(model, setting) == getattr(peer, setting)


@pytest.mark.parametrize("settings", [{}, {"hs": 1, "negative": 0}])
def test_training_continues_from_gensims_weights(settings, tmp_path, cli, gensim):
    gensim.models.Word2Vec(SENTENCES, **SETTINGS | settings).save(path := str(tmp_path / "m"))
    frozen_options = {"learning_rate": 1e-9, "epochs": 1, "progress": False}
    continued = wordvane.train(make_topic_documents(), start_from=path, **frozen_options)
    retrained = wordvane.train(
        SENTENCES, **continued.options | {"epochs": 5, "learning_rate": 0.03}
    )
    assert (continued.options["window"], continued.options["architecture"]) == (3, "skipgram")
    assert Model.load(path).loss(SENTENCES) < 1.03 * retrained.loss(SENTENCES)
    assert continued.history[0].loss < 1.1 * retrained.loss(SENTENCES)
    model = compat.Word2Vec.load(path)
    model.train(SENTENCES, epochs=1)
    model.save(path)
    assert model.wv.most_similar("red1")[0][0].startswith("red")
    assert cli("info", path).exit_code == 0


def test_predictions_match_gensim(peer, tmp_path, cli):
    peer.save(path := str(tmp_path / "m"))
    actual = dict(compat.Word2Vec.load(path).predict_output_word(["red1", "red2"]))
    assert actual == pytest.approx(dict(peer.predict_output_word(["red1", "red2"])), rel=1e-4)
    assert "gensim model" in cli("info", path).stdout


def test_fasttext_model_and_vectors_are_loaded(tmp_path, gensim):
    peer = gensim.models.FastText(SENTENCES, bucket=900, epochs=1, **SETTINGS)
    words = ["red1", "reddish", "臺灣"]
    for saved in peer.wv, peer:
        saved.save(path := str(tmp_path / "m"), sep_limit=1000)
        for loaded in wordvane.load(path), compat.KeyedVectors.load(path):
            np.testing.assert_allclose(loaded[words], peer.wv[words], atol=1e-6)
    model = compat.FastText.load(path)
    model.train(SENTENCES, epochs=1, start_alpha=1e-9)
    np.testing.assert_allclose(model.wv[words], peer.wv[words], atol=1e-4)


def test_numpy_keys_vecattrs_and_preallocated_rows_are_loaded(tmp_path, gensim):
    peer = gensim.models.KeyedVectors(2, count=3, dtype=np.float64)
    for key in np.str_("臺灣"), "b":
        peer.add_vector(key, [1 / 3, 2])
        peer.set_vecattr(key, "tag", key * 2)
    peer.save(path := str(tmp_path / "v.kv"))
    loaded = compat.KeyedVectors.load(path)
    assert (loaded.index_to_key, loaded.get_vecattr("b", "tag")) == (["臺灣", "b"], "bb")
    assert loaded["b"].tolist() == [1 / 3, 2]
    peer = gensim.models.KeyedVectors(2)
    peer.add_vectors(np.array([70, 5]), np.eye(2))
    peer.save(path)
    assert wordvane.load(path, limit=1).words == [70]


@pytest.mark.parametrize("name", [name for name in EXPECTED_RESULTS if name != "phrases"])
def test_gensim_3_8_models_are_loaded(name):
    expected = EXPECTED_RESULTS[name]
    vectors = wordvane.load(GENSIM_3_8_DIRECTORY / name)
    assert dict(zip(vectors.words, vectors.counts, strict=True)) == expected["counts"]
    np.testing.assert_allclose(
        vectors[expected["vectors"]], [*expected["vectors"].values()], atol=1e-6
    )
    if ".model" in name:
        model = compat.Word2Vec.load(GENSIM_3_8_DIRECTORY / name)
        assert (model.epochs, model.seed, model.sample, model.alpha) == (3, 7, 0, 0.04)
        if model.hs:
            assert model.score([["red", "rose", "pink"]]) == pytest.approx(
                expected["score"], rel=0.02
            )
        else:
            assert model.syn1neg.tolist() == expected["syn1neg"]
        model.train([["red", "rose", "pink"]] * 50)
        assert not np.allclose(model.wv["red"], vectors["red"])


@pytest.mark.parametrize("name", ["phrases.model", "phraser.model"])
def test_gensim_3_8_phrases_are_loaded(name):
    phrases = compat.Phrases.load(GENSIM_3_8_DIRECTORY / name)
    assert [
        [tokens, phrases[tokens]] for tokens, _ in EXPECTED_RESULTS["phrases"]
    ] == EXPECTED_RESULTS["phrases"]


def test_gensim_phrases_are_loaded_from_an_open_file():
    path = GENSIM_3_8_DIRECTORY / "phrases.model"
    with open(path, "rb") as file:
        assert compat.Phrases.load(file).vocab == compat.Phrases.load(path).vocab
        assert not file.closed


def test_array_files_are_read_from_beside_the_model(peer, tmp_path):
    peer.save(path := str(tmp_path / "m.model"), sep_limit=0)
    files = sorted(tmp_path.iterdir())
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for file in files:
            archive.write(file, f"directory/{file.name}")
    assert np.array_equal(compat.Word2Vec.load(tmp_path / "all.zip").syn1neg, peer.syn1neg)
    with pytest.raises(wordvane.FileError, match="also an input"):
        wordvane.load(path).save(f"{path}.wv.vectors.npy", "npy")
    os.remove(f"{path}.syn1neg.npy")
    assert len(wordvane.load(path)) == 60
    with pytest.raises(FormatError, match=r"m\.model\.syn1neg\.npy.*beside"):
        Model.load(path)


def test_files_compressed_after_saving_are_loaded(peer, tmp_path):
    peer.save(str(tmp_path / "m"), sep_limit=0)
    for file in list(tmp_path.iterdir()):
        Path(f"{file}.gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()
    assert np.array_equal(compat.Word2Vec.load(tmp_path / "m.gz").syn1neg, peer.syn1neg)


@pytest.mark.parametrize("opcodes", [b"\x85", b"q\0h\0\x86", b"q\0}h\0b"])
def test_deeply_nested_pickle_is_rejected(opcodes, tmp_path):
    (tmp_path / "m").write_bytes(b"\x80\x02N" + opcodes * 200_000 + b".")
    with pytest.raises(FormatError):
        wordvane.load(tmp_path / "m")


def test_doc2vec_model_is_rejected(tmp_path, gensim):
    documents = [gensim.models.doc2vec.TaggedDocument(words, [0]) for words in SENTENCES[:50]]
    gensim.models.Doc2Vec(documents, vector_size=4, epochs=1).save(path := str(tmp_path / "m"))
    with pytest.raises(FormatError, match="Doc2Vec"):
        wordvane.load(path)


class CallOnUnpickle:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


class FailOnUnpickle:
    def __setstate__(self, state):
        raise AssertionError("__setstate__ was called.")


def make_payloads(marker_path):
    calls = [
        CallOnUnpickle(os.system, f"touch {marker_path}"),
        CallOnUnpickle(eval, f"open({str(marker_path)!r}, 'w')"),
    ]
    return [*calls, np.array(calls, object), FailOnUnpickle()]


def test_pickled_callables_are_not_executed(peer, tmp_path):
    marker_path = tmp_path / "ran"
    path = tmp_path / "m"
    pickle.loads(pickle.dumps(make_payloads(marker_path)[:2]))
    marker_path.unlink()  # This shows that a real unpickler runs the payloads.
    for payload in make_payloads(marker_path):
        model = pickle.loads(pickle.dumps(peer))
        model.callbacks = model.comment = model.hashfxn = payload
        model.save(str(path), separately=[])
        assert len(compat.Word2Vec.load(path).wv) == 60
        model.wv.vectors = payload
        for content in payload, model:
            path.write_bytes(pickle.dumps(content))
            for load in wordvane.load, compat.Phrases.load:
                with pytest.raises(FormatError):
                    load(path)
    peer.save(str(path), sep_limit=0)
    np.save(f"{path}.wv.vectors.npy", make_payloads(marker_path)[2])
    with pytest.raises(FormatError, match="array of numbers"):
        wordvane.load(path)
    assert not marker_path.exists()


def test_pickle_cannot_choose_the_path_of_an_array_file(peer, tmp_path):
    model = pickle.loads(pickle.dumps(peer))
    vars(model.wv)["__numpys"] = ["d/../../elsewhere"]
    (tmp_path / "m").write_bytes(pickle.dumps(model))
    assert wordvane.load(tmp_path / "m").data.input_paths == (tmp_path / "m",)


def test_pickled_modules_are_not_imported(peer, tmp_path):
    (tmp_path / "named.py").write_text("raise SystemExit('imported')")
    (tmp_path / "m").write_bytes(pickle.dumps(peer, 2).replace(b"gensim.models.word2vec", b"named"))
    code = (
        "import sys, wordvane; print(len(wordvane.load('m')), {'gensim', 'named'} & {*sys.modules})"
    )
    assert run_interpreter("-c", code, cwd=tmp_path) == "60 set()\n"


def run_interpreter(*arguments, **keywords):
    process = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, **keywords
    )
    assert not process.returncode, process.stderr[-3000:]
    return process.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
@skip_on_windows("setrlimit or setitimer")
def test_mutated_files_raise_only_wordvane_errors(tmp_path, gensim):
    small_settings = SETTINGS | {"vector_size": 2, "epochs": 1, "max_final_vocab": 5}
    gensim.models.Word2Vec(SENTENCES, hs=1, **small_settings).save(
        str(tmp_path / "tree"), ignore=["random"]
    )
    gensim.models.FastText(SENTENCES, bucket=9, **small_settings).save(
        str(tmp_path / "parts"), sep_limit=0, ignore=["random"]
    )
    for name in "tree.model.gz", "fasttext.model.gz":
        (tmp_path / f"old-{name[:4]}").write_bytes(
            gzip.decompress((GENSIM_3_8_DIRECTORY / name).read_bytes())
        )
    for name in "phrases", "phraser":
        (tmp_path / name).write_bytes((GENSIM_3_8_DIRECTORY / f"{name}.model").read_bytes())
    mutation_count = os.environ.get("WORDVANE_MUTATIONS", "150")
    stdout = run_interpreter(
        Path(__file__).with_name("load_mutated_files.py"), tmp_path, mutation_count, timeout=900
    )
    loaded_count, rejected_count = map(int, stdout.split())
    assert loaded_count > 0 < rejected_count
