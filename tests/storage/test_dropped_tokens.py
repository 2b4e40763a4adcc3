"""Tests that a saved file reveals no token that is outside its vocabulary."""

import numpy as np
import pytest

import wordvane
from samples import make_topic_documents, train_small_model, write_lines
from wordvane.storage.native import container
from wordvane.tokenization.ngrams import hash_ngrams

TOPIC_DOCUMENTS = make_topic_documents()
PHRASE_DOCUMENTS = [text.replace("red1 ", "ad hoc ") for text in TOPIC_DOCUMENTS]
PRIVATE_DOCUMENTS = ["john quixote red2 blue2 zachary 歐陽鋒"] * 12


@pytest.mark.parametrize("options", [{}, {"subwords": True}, {"unk": True}], ids=str)
def test_model_file_does_not_depend_on_a_dropped_token(options, train_on_file, tmp_path):
    file_contents = []
    for number in ("0912345678", "0987654321"):
        text = write_lines(tmp_path / "text.txt", [*TOPIC_DOCUMENTS, f"red1 {number} red2"])
        train_on_file(text, tmp_path / "m.wv", min_count=5, epochs=1, dim=4, **options)
        file_contents.append((tmp_path / "m.wv").read_bytes())
    assert file_contents[0] == file_contents[1]


def test_counts_below_min_count_are_not_carried_into_further_training():
    text = [*TOPIC_DOCUMENTS[:200], "rare rare rare red1"]
    first = train_small_model(text, min_count=5)
    assert "rare" not in train_small_model(text, start_from=first).vectors
    assert "rare" in train_small_model(text, start_from=first, min_count=3).vectors


def test_model_keeps_only_phrases_in_its_vocabulary(tmp_path):
    corpus = wordvane.prepare(PHRASE_DOCUMENTS + PRIVATE_DOCUMENTS, phrases=True)
    model = train_small_model(corpus, max_vocab=61, output=tmp_path / "m.wv")
    assert ("john", "quixote") in corpus.tokenizer.phrases
    assert b"quixote" not in (tmp_path / "m.wv").read_bytes()
    assert (
        "ad hoc" in model.vectors
        and "ad_hoc" in train_small_model(corpus, start_from=model).vectors
    )


@pytest.mark.parametrize("method", ["top", "limit", "python"])
@pytest.mark.parametrize("subwords", [False, True])
def test_partial_export_omits_entries_of_other_words(method, subwords, tmp_path, cli):
    word_lists = {"stop_words": ["zachary"], "dictionary": ["歐陽鋒"]}
    model = train_small_model(
        PHRASE_DOCUMENTS + PRIVATE_DOCUMENTS,
        phrases=True,
        subwords=subwords,
        output=tmp_path / "m.wv",
        **word_lists,
    )
    if method == "python":
        model.vectors.save(tmp_path / "top.wv", top=60)
    else:
        cli("export", tmp_path / "m.wv", tmp_path / "top.wv", "--format=native", f"--{method}=60")
    for secret in ("john", "quixote", "zachary", "歐陽鋒"):
        assert secret.encode() in (tmp_path / "m.wv").read_bytes()
        assert secret.encode() not in (tmp_path / "top.wv").read_bytes()
    exported = wordvane.load(tmp_path / "top.wv")
    assert np.array_equal(exported.embed(["Ad hoc"], weighting="mean")[0], model.vectors["ad_hoc"])
    if subwords:
        expected_hashes = hash_ngrams([word.encode() for word in exported.words], 3, 6, 3)[1]
        assert set(exported.data.subwords.hashes) == set(expected_hashes)
        assert len(exported.data.subwords.matrix) < len(model.vectors.data.subwords.matrix)
        assert np.array_equal(exported["green77"], model.vectors["green77"])


def test_full_export_embeds_like_its_model(tmp_path):
    text = [line.replace("ad hoc", "ad the hoc") for line in PHRASE_DOCUMENTS]
    for options in ({"phrases": True}, {"subwords": True}, {}):
        vectors = train_small_model(text, stop_words=["the", "red9"], **options).vectors
        vectors.save(tmp_path / "v.wv")
        np.testing.assert_allclose(
            wordvane.load(tmp_path / "v.wv").embed(text), vectors.embed(text), atol=1e-5
        )
    assert b"red9" not in (tmp_path / "v.wv").read_bytes()


def test_partial_fasttext_export_omits_unused_buckets(tmp_path, datapath):
    vectors = wordvane.load(datapath("lee_fasttext_new.bin"))
    vectors.save(tmp_path / "top.wv", top=5)
    with container.open_container(tmp_path / "top.wv", "model") as (_, tensors):
        assert len(tensors["subword_matrix"]) < 40
