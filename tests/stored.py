"""Generates the files in fixtures/format-N, and defines the queries that are run on them.

To save the files of a new release, run
`PYTHONPATH=tests python tests/stored.py tests/fixtures/format-N`.
"""

import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import wordvane
from samples import make_chinese_documents, make_topic_documents, write_lines
from wordvane.compat.gensim import FastText, Phrases, Word2Vec

TOPIC_DOCUMENTS = make_topic_documents()
PHRASE_DOCUMENTS = [text.replace("red1 ", "ad the hoc ") for text in TOPIC_DOCUMENTS]
CHINESE_DOCUMENTS = [
    "數位部的黑客松在臺灣舉行",
    "學生喜歡黑客松的音樂",
    "臺灣的學生在圖書館讀書",
] * 60
BASKETS = [
    [100 * (index % 5) + int(word[-1]) for word in text.split()[:4]]
    for index, text in enumerate(TOPIC_DOCUMENTS)
]

SENTENCES = [text.replace("red3 ", "ad the hoc ").split() for text in TOPIC_DOCUMENTS[:300]]
EVENT_LOG = pd.DataFrame(
    [(user, item, time) for user, items in enumerate(BASKETS) for time, item in enumerate(items)],
    columns=["user", "item", "time"],
)
LOG_OPTIONS = {"column": "item", "group": "user", "order": "time"}
DOCUMENTS_BY_ID = {f"doc{number}": text for number, text in enumerate(TOPIC_DOCUMENTS[:20])}

# Each case has a corpus, training options, a word to query, and a document to embed.
MODEL_CASES = {
    "default": (TOPIC_DOCUMENTS, {}, "RED3", "red1 blue2"),
    "subwords": (TOPIC_DOCUMENTS, {"subwords": True}, "green77", "green77 blue2"),
    "phrases": (
        PHRASE_DOCUMENTS,
        {"phrases": True, "stop_words": ["the"]},
        "ad hoc",
        "ad the hoc red2",
    ),
    "dictionary": (CHINESE_DOCUMENTS, {"dictionary": "terms.txt"}, "黑客松", "數位部的黑客松"),
    "hierarchical": (TOPIC_DOCUMENTS, {"objective": "hierarchical"}, "blue1", "red1 blue2"),
    "items": (BASKETS, {"preset": "items"}, 101, [101, 203]),
    "rare": ([*TOPIC_DOCUMENTS, "red1 0912345678"], {"min_count": 5}, "blue1", "red1 blue2"),
    "terms": (make_chinese_documents(), {}, "台湾", "數位部的黑客松"),
    "ordered-items": (EVENT_LOG, {"preset": "items", **LOG_OPTIONS}, 101, [101, 203]),
}
MODEL_NAMES_BY_FORMAT_VERSION = {1: list(MODEL_CASES)[:7], 3: list(MODEL_CASES)}
# Each case has the corpus and options of a training run that is interrupted in its third epoch.
CHECKPOINT_CASES = {
    "default": (TOPIC_DOCUMENTS, {"dim": 4}),
    "skipgram": (
        TOPIC_DOCUMENTS,
        {"dim": 4, "architecture": "skipgram", "subwords": True, "epochs": 6},
    ),
}


def query_model(path):
    _, _, word, document = MODEL_CASES[path.stem]
    model = wordvane.Model.load(path)
    vectors = model.vectors
    # The results of format version 1 were results when "sif" was the default weighting.
    weighting = "sif" if path.parent.name == "format-1" else None
    return {
        "words": vectors.words,
        "counts": vectors.counts.tolist(),
        "similar": vectors.most_similar(word, topn=3),
        "predicted": model.predict(vectors.words[:2], 3),
        "embedded": vectors.embed([document], weighting=weighting)[0].tolist(),
        "losses": [epoch.loss for epoch in model.history],
    }


def query_other_files(directory):
    """Return the results of queries that only format version 3 and later can answer."""
    vectors = wordvane.load(directory / "default.wv")
    documents = wordvane.load(directory / "documents.wv")
    word2vec = Word2Vec.load(directory / "gensim-word2vec.wv")
    fasttext = FastText.load(directory / "gensim-fasttext.wv")
    blank = Word2Vec.load(directory / "gensim-blank.wv")
    phrases = Phrases.load(directory / "gensim-phrases.wv")
    frozen = Phrases.load(directory / "gensim-frozen-phrases.wv")
    rankings = {
        "documents": vectors.nearest_documents("red1 red2", directory / "documents.wv", topn=3),
        "similar documents": documents.most_similar("doc1", topn=3),
        "word2vec": word2vec.wv.most_similar("red1", topn=3),
        "word2vec prediction": word2vec.predict_output_word(["red1", "red2"], topn=3),
        "fasttext": fasttext.wv.most_similar("reddish", topn=3),
        "frozen phrases": sorted(frozen.phrasegrams.items()),
    }
    for name in "items", "ordered-items":
        rankings[name] = wordvane.Model.load(directory / f"{name}.wv").recommend([101, 102], topn=3)
    return {
        "rankings": {
            name: [[key, float(score)] for key, score in pairs] for name, pairs in rankings.items()
        },
        "values": {
            "document keys": documents.words,
            "terms": sorted(wordvane.load(directory / "terms.wv").data.tokenizer.terms),
            "word2vec keys": word2vec.wv.index_to_key,
            "word2vec settings": [word2vec.sg, word2vec.window, word2vec.corpus_count],
            "word2vec attribute": word2vec.wv.get_vecattr("red2", "colour"),
            "word2vec locks": word2vec.wv.vectors_lockf.tolist(),
            "blank settings": [blank.vector_size, blank.window, len(blank.wv)],
            "phrase counts": dict(phrases.vocab),
            "joined": [phrases[SENTENCES[0]], frozen[SENTENCES[0]]],
        },
    }


def save_gensim_files(directory):
    word2vec = Word2Vec(SENTENCES, vector_size=4, sg=1, window=3, sample=0)
    word2vec.build_vocab([["gold", "red2"]] * 9, update=True)
    word2vec.wv.set_vecattr("red2", "colour", "red")
    word2vec.wv.vectors_lockf = np.float32(np.arange(len(word2vec.wv)) >= 3)
    word2vec.save(directory / "gensim-word2vec.wv")
    FastText(SENTENCES, vector_size=4, bucket=200, sample=0).save(directory / "gensim-fasttext.wv")
    Word2Vec(vector_size=7, window=9).save(directory / "gensim-blank.wv")
    phrases = Phrases(SENTENCES[:50], 2, 1, connector_words=["the"])
    phrases.save(directory / "gensim-phrases.wv")
    phrases.freeze().save(directory / "gensim-frozen-phrases.wv")


class SimulatedInterrupt(Exception):
    pass


def interrupt_training(progress):
    if progress.epoch == 3:
        raise SimulatedInterrupt


def save_fixtures(directory):
    with tempfile.TemporaryDirectory() as temporary_directory:
        terms = write_lines(Path(temporary_directory, "terms.txt"), ["數位部", "黑客松 50 n"])
        for name, (corpus, options, _, _) in MODEL_CASES.items():
            options = options | ({"dictionary": terms} if "dictionary" in options else {})
            wordvane.train(corpus, dim=4, epochs=3, output=directory / f"{name}.wv", **options)
    wordvane.embed(directory / "default.wv", DOCUMENTS_BY_ID, output=directory / "documents.wv")
    save_gensim_files(directory)
    results = {name: query_model(directory / f"{name}.wv") for name in MODEL_CASES}
    results["other files"] = query_other_files(directory)
    (directory / "answers.json").write_text(json.dumps(results, ensure_ascii=False), "utf-8")
    wordvane.prepare(PHRASE_DOCUMENTS[:200], phrases=True, output=directory / "phrases.wvc")
    for name, (corpus, options) in CHECKPOINT_CASES.items():
        checkpoint_options = {"checkpoint": directory / f"{name}.ckpt", "checkpoint_every": 0}
        with suppress(SimulatedInterrupt):
            wordvane.train(corpus, callbacks=[interrupt_training], **checkpoint_options, **options)


if __name__ == "__main__":
    save_fixtures(Path(sys.argv[1]))
