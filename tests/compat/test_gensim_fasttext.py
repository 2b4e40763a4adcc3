"""Tests of FastText, which compare it with gensim loading the same weights."""

import numpy as np
import pytest

import wordvane
from samples import make_topic_documents
from wordvane.compat.gensim.models import fasttext
from wordvane.compat.gensim.utils import simple_preprocess

pytestmark = pytest.mark.filterwarnings("ignore:The vectors are all alike")

SENTENCES = [text.replace("pink", "臺灣粉紅").split() for text in make_topic_documents()]
QUERY_WORDS = ["red1", "reddish", "臺灣粉紅2", "臺灣粉", ""]


def train_model(**settings):
    return fasttext.FastText(SENTENCES, vector_size=12, bucket=5000, sg=1, sample=0, **settings)


def test_unknown_words_are_near_words_with_similar_spelling():
    wv = train_model(min_n=1, max_n=2).wv
    assert wv.most_similar("粉紅")[0][0].startswith("臺灣")
    assert train_model().wv.most_similar("reddish")[0][0].startswith("red")
    assert "粉紅" in wv and "粉紅" not in wv.key_to_index


@pytest.mark.parametrize("settings", [{}, {"hs": 1, "negative": 0}])
def test_gensim_reads_a_saved_bin_file(settings, tmp_path, gensim):
    model = train_model(**settings)
    path = str(tmp_path / "m.bin")
    model.build_vocab([["reddest", "red1"]] * 900, update=True)
    model.wv["red2"] = np.ones(12)
    fasttext.save_facebook_model(model, path)
    gensim_model = gensim.models.fasttext.load_facebook_model(path)
    reloaded = fasttext.load_facebook_model(path)
    words = QUERY_WORDS + model.wv.index_to_key
    for other in gensim_model, reloaded:
        np.testing.assert_allclose(other.wv[words], model.wv[words], atol=1e-5)
    if model.hs:
        np.testing.assert_allclose(
            reloaded.score(SENTENCES[:9]), model.score(SENTENCES[:9]), rtol=0.1
        )
    else:
        assert np.array_equal(
            gensim_model.syn1neg[gensim_model.wv.key_to_index["red1"]],
            model.syn1neg[model.wv.key_to_index["red1"]],
        )


def test_model_trained_by_fasttext_loads_with_all_weights(gensim, datapath):
    path = datapath("lee_fasttext_new.bin")
    model = fasttext.load_facebook_model(path)
    gensim_model = gensim.models.fasttext.load_facebook_model(path)
    assert np.array_equal(model.syn1neg, gensim_model.syn1neg)
    assert np.array_equal(model.wv.vectors_ngrams, gensim_model.wv.vectors_ngrams)
    np.testing.assert_allclose(model.wv[QUERY_WORDS], gensim_model.wv[QUERY_WORDS], atol=1e-5)
    original = model.wv.vectors.copy()
    model.train([["the", "night", "was", "long"]] * 200, epochs=1, start_alpha=1e-9)
    np.testing.assert_allclose(model.wv.vectors, original, atol=1e-4)


def test_modified_subword_rows_take_effect():
    model = train_model(epochs=1)
    model.wv.vectors_vocab[:] = model.wv.vectors_ngrams[:] = 0.25
    model.train(SENTENCES, epochs=1, start_alpha=1e-9)
    np.testing.assert_allclose(model.wv[QUERY_WORDS[:4]], 0.25, atol=1e-4)
    model.wv.vectors_ngrams_lockf = np.zeros(1)
    with pytest.raises(wordvane.OptionError, match="vectors_lockf"):
        model.train(SENTENCES)


def test_saved_model_opens_with_wordvane_load(tmp_path):
    model = train_model(epochs=1)
    model.save(tmp_path / "m")
    for other in fasttext.FastText.load(tmp_path / "m").wv, wordvane.load(tmp_path / "m"):
        np.testing.assert_allclose(other[QUERY_WORDS[:4]], model.wv[QUERY_WORDS[:4]], atol=1e-6)


def test_native_model_with_subwords_can_be_trained_further(tmp_path):
    native = wordvane.train(SENTENCES, dim=8, subwords=True, output=tmp_path / "m", progress=False)
    model = fasttext.FastText.load(tmp_path / "m")
    model.train(SENTENCES, epochs=1, start_alpha=1e-9)
    np.testing.assert_allclose(
        model.wv[QUERY_WORDS[:3]], native.vectors[QUERY_WORDS[:3]], atol=1e-3
    )


def test_huffman_tree_matches_fasttext():
    """fastText merges the two smallest counts, preferring a node to a leaf on a tie.

    The first becomes branch 1, and the second branch 0.
    """
    counts = np.repeat([12, 8, 4, 3, 2, 1], 7)
    leaves = [(count, [row]) for row, count in enumerate(counts)]
    nodes = []
    expected = [[] for _ in counts]
    for node in range(len(counts) - 1):
        weight = 0
        descendants = []
        for branch in 1, 0:
            is_leaf = leaves and (not nodes or leaves[-1][0] < nodes[0][0])
            count, rows = leaves.pop() if is_leaf else nodes.pop(0)
            weight += count
            descendants += rows
            for row in rows:
                expected[row].append(2 * node + branch)
        nodes.append((weight, descendants))
    offsets, paths = fasttext._build_fasttext_huffman_tree(counts)
    assert [path.tolist() for path in np.split(paths, offsets[1:-1])] == expected


def test_misspelled_word_is_nearest_to_the_original(datapath):
    """For comparison, gensim finds the original for 56% of these misspellings."""
    with open(datapath("lee_background.cor")) as lines:
        wv = fasttext.FastText([*map(simple_preprocess, lines)], workers=1, bucket=200_000).wv
    words = [word for word in wv.index_to_key if len(word) >= 7][:300]
    hits = [wv.most_similar(word[:3] + word[4:], topn=1)[0][0] == word for word in words]
    assert np.mean(hits) > 0.5


def test_similar_spellings_have_similar_initial_vectors():
    model = fasttext.FastText(vector_size=64, min_count=1, bucket=5000)
    model.build_vocab([["computer", "graph"]])
    original = model.wv["computer"]
    model.build_vocab([["interface"]], update=True)
    assert np.array_equal(model.wv["computer"], original)
    for word in "computer", "interface":
        assert model.wv.similarity(word, word + "s") > 0.7
    assert abs(model.wv.similarity("computer", "interface")) < 0.4
    assert model.wv.similarity("a", "b").dtype == model.wv.n_similarity(["a"], ["b"]).dtype == "f4"


def test_permuted_vector_components_are_saved(tmp_path, gensim):
    model = train_model()
    model.wv.adjust_vectors()
    model.wv.vectors[:] = edited = model.wv.vectors[:, ::-1].copy()
    path = str(tmp_path / "m.bin")
    fasttext.save_facebook_model(model, path)
    saved = gensim.models.fasttext.load_facebook_vectors(path)[model.wv.index_to_key]
    np.testing.assert_allclose(saved, edited, atol=1e-5)
