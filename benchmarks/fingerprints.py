"""Print a hash of the results of fixed recipes and inputs, to check that a change alters none.

Usage: fingerprints.py [SAVED_OUTPUT]. With the output of an earlier run, it prints only the
differences, and exits with status 1 if there are any. Hashes depend on the CPU's instruction set
and on the Python version. Only the public API is used, so the script also runs on a released
version.
"""

import bz2
import gzip
import hashlib
import json
import random
import sys
import tempfile
import warnings
from contextlib import chdir, suppress
from pathlib import Path

import pandas as pd
from safetensors.numpy import load_file

import wordvane
from wordvane.compat.gensim import FastText, Phrases, Word2Vec

SKIPGRAM = {"architecture": "skipgram"}
RECIPES = {
    "default": {},
    "one worker": {"workers": 1},
    "five workers": {"workers": 5},
    "classic CBOW": {"preset": "classic"},
    "classic skip-gram": {"preset": "classic", **SKIPGRAM},
    "subwords": {"subwords": True},
    "hierarchical": {"objective": "hierarchical", **SKIPGRAM},
    "sampled softmax": {"preset": "tensorflow-tutorial", "steps": 200, "epochs": None},
    "softmax": {"preset": "textbook", "max_vocab": 60},
    "CBOW with word order": {"word_order": True},
    "skip-gram with word order": {"word_order": True, **SKIPGRAM},
    "phrases": {"phrases": True, "unk": True, "unit_length": True},
    "items": {"preset": "items"},
}
TOKENIZER_INPUTS = {
    "English": ("Don't split 3.14, snake_case, c++, e-mail or _emphasis_ 😀. Café İlk ＡＢ", {}),
    "English, version 1": ("Don't split c++ or _emphasis_ 😀", {"tokenizer_version": 1}),
    "white space": ("Keep  A-1\tb.2", {"tokenizer": "whitespace"}),
    "stop words": ("A lot of the text", {"stop_words": ["a lot", "the"]}),
    "variants": ("臺灣的大學，台灣的學生，台湾的音乐。", {}),
    "script": ("台湾的学生喜欢吃面条和软件。", {"script": "traditional"}),
    "dictionary": ("數位部的黑客松在臺北舉行", {"dictionary": ["數位部", "黑客松"]}),
    "Japanese and Thai": ("東京で日本語を勉強します。ภาษาไทยง่ายมาก", {}),
}


def generate_english(document_count=1500):
    """Return documents of invented words with Zipfian frequencies, and one collocation."""
    generator = random.Random(0)
    syllables = ["ka", "lo", "mi", "ne", "ru", "sa", "ti", "vo", "ing", "ed"]
    words = ["new york"] + ["".join(generator.choices(syllables, k=3)) for _ in range(2500)]
    weights = [1 / rank for rank in range(5, len(words) + 5)]
    return [
        " ".join(generator.choices(words, weights, k=generator.randint(2, 60)))
        for _ in range(document_count)
    ]


def generate_chinese():
    choose = random.Random(0).choice
    subjects = ["學生", "老師", "政府", "記者", "專家", "居民", "數位部", "新住民", "醫生"]
    verbs = ["喜歡", "討論", "研究", "介紹", "批評", "關心", "支持", "參加"]
    objects = ["音樂", "臺灣", "台灣", "歷史", "經濟", "黑客松", "區塊鏈", "逐字稿", "電影"]
    return [f"{choose(subjects)}{choose(verbs)}{choose(objects)}。" for _ in range(1500)]


def generate_event_log(documents):
    rows = [
        (user, item, f"2020-01-{1 + index * 7 % 28:02} 10:{index:02}")
        for user, document in enumerate(documents[:300])
        for index, item in enumerate(document.split()[:20])
    ]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def hash_value(value):
    text = json.dumps(value, sort_keys=True, default=lambda array: array.tolist())
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def hash_file(path):
    """Hash the tensors and the header of a native file, apart from version and timing."""
    tensors = load_file(path)
    header = json.loads(tensors.pop("header").tobytes())
    for key in ("version", "chosen"):  # `chosen` repeats `origins`, and only older files have it
        header.get("about", {}).pop(key, None)
    header.get("about", {}).get("gensim", {}).pop("total_train_time", None)
    digests = {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in tensors.items()}
    return hash_value([header, digests])


def train_model(corpus, **options):
    options = {"dim": 20, "epochs": 2, "workers": 2} | options
    return wordvane.train(corpus, output="model.wv", progress=False, **options)


def interrupt_training(progress):
    if progress.epoch == 2:
        raise InterruptedError


def hash_training(documents):
    for name, options in RECIPES.items():
        train_model(documents, **options)
        yield name, hash_file("model.wv")
    train_model(generate_chinese())
    yield "Chinese terms", hash_file("model.wv")
    train_model(
        generate_event_log(documents), preset="items", group="user", column="item", order="time"
    )
    yield "ordered items", hash_file("model.wv")
    start = train_model(documents[:300]).vectors
    bare_start = wordvane.Vectors.from_matrix(start.words, start.matrix)
    train_model(documents, start_from=wordvane.Model.load("model.wv"), freeze=start.words[:9])
    yield "continued", hash_file("model.wv")
    train_model(documents, start_from=bare_start, held_out=documents[:50])
    yield "continued from vectors", hash_file("model.wv")
    resumable = {"epochs": 3, "checkpoint": "run.ckpt", "checkpoint_every": 0}
    with suppress(InterruptedError, wordvane.FileError):
        train_model(documents, callbacks=[interrupt_training], **resumable)
    yield "checkpoint", hash_file("run.ckpt")
    train_model(documents, **resumable)
    yield "resumed", hash_file("model.wv")


def hash_queries(documents):
    model = train_model(documents)
    words = model.vectors.words
    yield "neighbours", hash_value(model.vectors.most_similar_batch(words[:50]))
    yield "prediction", hash_value([model.predict(words[:3]), model.loss(documents[:50])])
    wordvane.embed(model, documents[:99], output="documents.wv", progress=False)
    yield "documents", hash_file("documents.wv")
    yield "recommendations", hash_value(train_model(documents, preset="items").recommend(words[:3]))
    sentences = [document.split() for document in documents]
    for saved in (
        Word2Vec(sentences, vector_size=20, epochs=1),
        FastText(sentences, vector_size=20, epochs=1, bucket=999),
        Phrases(sentences).freeze(),
    ):
        saved.save("gensim.wv")
        yield f"gensim's {type(saved).__name__}", hash_file("gensim.wv")


def hash_tokens(documents):
    for name, (text, options) in TOKENIZER_INPUTS.items():
        yield name, hash_value(list(wordvane.prepare([text] * 3, **options)))
    table = pd.DataFrame({"id": range(200), "text": documents[:200]})
    wikitext = "'''A''' [[b|c]] {{d}} e."
    page = f"<page><title>T</title><ns>0</ns><revision><text>{wikitext}</text></revision></page>"
    body = b"<p>One &amp; two</p><script>x</script><p>three</p>"
    files = {
        "text.txt.gz": gzip.compress("\r\n".join(documents).encode()),
        "table.csv": table.to_csv(index=False, sep=";").encode(),
        "table.jsonl": table.to_json(orient="records", lines=True).encode(),
        "table.parquet": table.to_parquet(),
        "page.html": b"<html><body>" + body + b"</body></html>",
        "film.srt": b"1\n00:00:01,000 --> 00:00:02,000\n<i>Good</i> morning\n",
        "dump.xml.bz2": bz2.compress(f"<mediawiki><siteinfo/>{page}</mediawiki>".encode()),
    }
    for name, content in files.items():
        Path(name).write_bytes(content)
        wordvane.prepare(name, output="corpus.wvc")
        yield name, hash_file("corpus.wvc")


def main():
    warnings.simplefilter("ignore", wordvane.WordvaneWarning)
    documents = generate_english()
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        lines = [
            f"{digest}  {name}"
            for hash_part in (hash_training, hash_queries, hash_tokens)
            for name, digest in hash_part(documents)
        ]
    if len(sys.argv) == 1:
        print(*lines, sep="\n")
        return
    expected = Path(sys.argv[1]).read_text().splitlines()
    changed = [line for line in lines if line not in expected]
    print(*changed, f"{len(changed)} of {len(lines)} hashes differ", sep="\n")
    sys.exit(bool(changed))


if __name__ == "__main__":
    main()
