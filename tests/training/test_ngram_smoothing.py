"""The `spelling` option, which smooths vectors toward the prediction of their n-grams."""

import numpy as np
import pytest

import reference
import wordvane
from samples import compute_topic_purity, make_topic_documents, train_small_model
from wordvane import Vectors
from wordvane.compat.gensim import Word2Vec
from wordvane.search.top_k import normalize_l2
from wordvane.training import ngram_smoothing
from wordvane.training.ngram_smoothing import NgramSmoother

DOCUMENTS = make_topic_documents()
# The rare word "greenish" is spelled like the green topic, but occurs only with the red topic.
RARE_WORD_DOCUMENTS = [*DOCUMENTS, *["red1 greenish red2 red3"] * 5]


@pytest.fixture(scope="module")
def unsmoothed():
    return train_small_model(RARE_WORD_DOCUMENTS, epochs=8, spelling=0)


@pytest.fixture(scope="module")
def smoothed():
    return train_small_model(RARE_WORD_DOCUMENTS, epochs=8)


def build_shared_ngram_features(words):
    """Return a binary matrix with a column for each 3- to 6-gram that several `words` contain."""
    ngram_sets = [
        {f"<{word}>"[start : start + n] for n in range(3, 7) for start in range(len(word) + 3 - n)}
        for word in words
    ]
    all_ngrams = sorted(set.union(*ngram_sets))
    features = np.array([[ngram in ngrams for ngram in all_ngrams] for ngrams in ngram_sets], float)
    return features[:, features.sum(axis=0) > 1]


@pytest.mark.parametrize("dim", [1, 16, 37])
def test_smoothing_equals_the_reference_ridge_regression(dim, monkeypatch):
    monkeypatch.setattr(ngram_smoothing, "_CHUNK_SIZE", 7)
    monkeypatch.setattr(ngram_smoothing, "_SWEEP_COUNT", 100)
    rng = np.random.default_rng(0)
    words = sorted({"".join(rng.choice(list("abé"), length)) for length in rng.integers(1, 9, 90)})
    matrix = rng.normal(1, 1, (len(words), dim))
    counts = rng.integers(1, 500, len(words))
    centred = matrix - matrix.mean(axis=0)
    centred_norms = np.linalg.norm(centred, axis=1, keepdims=True)
    features = build_shared_ngram_features(words)
    predictions = reference.compute_ridge_predictions(features, centred / centred_norms, 10)
    directions = matrix + 1.5 * 200 / (100 + counts[:, None]) * centred_norms * predictions
    expected = np.linalg.norm(matrix, axis=1, keepdims=True) * normalize_l2(directions)
    actual = matrix.astype(np.float32)
    NgramSmoother(1.5, words, counts, 2).smooth_vectors(actual)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_rare_word_moves_toward_similar_spellings_and_norms_are_kept(unsmoothed, smoothed):
    before, after = unsmoothed.vectors, smoothed.vectors
    assert after.similarity("greenish", "green1") > before.similarity("greenish", "green1") + 0.3
    assert after.similarity("red1", before["red1"]) > 0.97
    norms = (np.linalg.norm(vectors.matrix, axis=1) for vectors in (before, after))
    np.testing.assert_allclose(*norms, rtol=1e-5)
    with pytest.raises(KeyError):
        after["green77"]


def test_smoothing_does_not_change_weights_loss_or_predictions(unsmoothed, smoothed):
    assert np.array_equal(unsmoothed.inputs, smoothed.inputs)
    assert unsmoothed.loss(DOCUMENTS) == smoothed.loss(DOCUMENTS)
    assert unsmoothed.predict(["red1", "greenish"]) == smoothed.predict(["red1", "greenish"])


def test_result_does_not_depend_on_the_thread_count():
    words = [f"w{n}" for n in range(20_000)]
    counts = np.full(20_000, 5)
    serial = np.random.default_rng(0).random((20_000, 40), np.float32)
    parallel = serial.copy()
    NgramSmoother(1, words, counts, 1).smooth_vectors(serial)
    NgramSmoother(1, words, counts, 4).smooth_vectors(parallel)
    assert np.array_equal(serial, parallel)


@pytest.mark.parametrize("words", [["a", "b"], ["abcd", "abce"], ["", "\ud83d", "x" * 2000]])
@pytest.mark.parametrize("value", [0, 1])
def test_identical_vectors_are_unchanged(words, value):
    matrix = np.full((len(words), 3), value, np.float32)
    NgramSmoother(1, words, np.ones(len(words), np.int64), 1).smooth_vectors(matrix)
    assert (matrix == value).all()


@pytest.mark.parametrize("add_outputs", [True, False])
def test_training_continues_from_the_unsmoothed_weights(add_outputs, tmp_path):
    path = tmp_path / "m.wv"
    inputs = []
    for strength in (0, 1):
        options = {"spelling": strength, "add_outputs": add_outputs}
        train_small_model(RARE_WORD_DOCUMENTS, output=path, **options)
        continued = train_small_model(DOCUMENTS, start_from=path, freeze=["greenish"])
        assert continued.options["spelling"] == strength
        assert np.array_equal(continued.vectors["greenish"], wordvane.load(path)["greenish"])
        inputs.append(continued.inputs)
    assert np.array_equal(*inputs)


def test_continued_training_smooths_new_words_and_preserves_untrained_ones(unsmoothed, smoothed):
    documents = ["red4 bluest red5 red6"] * 5
    baseline = train_small_model(documents, start_from=unsmoothed, sample=0.0).vectors
    continued = train_small_model(documents, start_from=smoothed, sample=0.0).vectors
    assert continued.similarity("bluest", "blue1") > baseline.similarity("bluest", "blue1") + 0.2
    assert continued.similarity("greenish", smoothed.vectors["greenish"]) > 0.999


def test_continued_training_can_enable_or_disable_smoothing(unsmoothed, smoothed):
    options = {"learning_rate": 1e-9, "fixed_vocab": True, "freeze": ["red1"]}
    for pretrained, expected, strength in (unsmoothed, smoothed, 1), (smoothed, unsmoothed, 0):
        continued = train_small_model(
            RARE_WORD_DOCUMENTS, start_from=pretrained, spelling=strength, **options
        ).vectors
        assert continued.similarity("greenish", expected.vectors["greenish"]) > 0.999
        assert np.array_equal(continued["red1"], pretrained.vectors["red1"])


def test_gensim_interface_refits_only_the_edited_rows(smoothed, tmp_path):
    smoothed.save(tmp_path / "m.wv")
    gensim_model = Word2Vec.load(tmp_path / "m.wv")
    gensim_model.wv["red1"] = -gensim_model.wv["red1"]
    is_changed = (gensim_model.model.inputs != smoothed.inputs).any(axis=1)
    assert np.flatnonzero(is_changed).tolist() == [smoothed.vectors.row("red1")]


def test_export_has_the_smoothed_vectors_and_supports_continued_training(smoothed, cli, tmp_path):
    smoothed.save(tmp_path / "m.wv")
    result = cli("export", tmp_path / "m.wv", tmp_path / "top.wv", "--top=50", "--format=native")
    assert result.exit_code == 0
    exported = wordvane.Model.load(tmp_path / "top.wv")
    assert np.array_equal(exported.vectors.matrix, smoothed.vectors.matrix[:50])
    assert not exported.weights
    assert compute_topic_purity(train_small_model(DOCUMENTS, start_from=exported).vectors) == 1


def test_last_callback_receives_the_final_smoothed_vectors():
    snapshots = []
    model = train_small_model(
        RARE_WORD_DOCUMENTS, callbacks=[lambda progress: snapshots.append(progress.vectors)]
    )
    assert isinstance(snapshots[-1], Vectors)
    assert np.array_equal(snapshots[-1].matrix, model.vectors.matrix)


@pytest.mark.parametrize(
    ("corpus", "options"), [(DOCUMENTS, {"subwords": True}), ([[1, 2]] * 9, {})]
)
def test_spelling_is_rejected_with_subwords_or_integer_tokens(corpus, options):
    with pytest.raises(wordvane.OptionError, match="spelling"):
        train_small_model(corpus, spelling=1, **options)
    assert train_small_model(corpus, spelling=0, **options).options["spelling"] == 0


def test_ids_whose_spelling_carries_no_meaning_are_not_smoothed():
    rng = np.random.default_rng(0)
    groups = rng.permutation(600).reshape(-1, 10)
    walks = [[f"n{n}" for n in rng.choice(group, 6)] for group in groups for _ in range(20)]
    expected = train_small_model(walks, epochs=20, spelling=0).vectors.matrix
    actual = train_small_model(walks, epochs=20).vectors.matrix
    np.testing.assert_allclose(actual, expected, atol=1e-6)
