"""Programs that must give the same results with gensim and with wordvane's gensim interface.

`PYTHONPATH=tests python tests/gensim_programs.py` records gensim's results for generated data,
so that the tests can compare with them where gensim is not installed.
"""

import bz2
import json
import multiprocessing
import tempfile
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from samples import FIXTURES_DIRECTORY, make_topic_documents, write_lines

RECORDED_RESULTS_PATH = FIXTURES_DIRECTORY / "gensim-4.4-results.json"
SENTENCES = [text.split() for text in make_topic_documents()]
PROGRAMS = []


def register_program(function):
    PROGRAMS.append(function)
    return function


def summarize_model(model):
    wv = model.wv
    return [
        sorted((word, int(wv.get_vecattr(word, "count"))) for word in wv.index_to_key),
        [
            wv.vectors.shape,
            model.corpus_count,
            model.corpus_total_words,
            model.epochs,
            model.window,
        ],
        [word[:3] for word, _ in wv.most_similar("red1", topn=5)],
    ]


@register_program
def train_in_constructor(library, directory, datapath):
    variants = [{}, {"sg": 1}, {"hs": 1, "negative": 0}]
    return [
        summarize_model(library.Word2Vec(SENTENCES, vector_size=20, epochs=15, **settings))
        for settings in variants
    ]


@register_program
def train_with_vocabulary_update(library, directory, datapath):
    model = library.Word2Vec(vector_size=20, sg=1, min_count=2, sample=0)
    model.build_vocab(SENTENCES)
    token_counts = model.train(SENTENCES, total_examples=model.corpus_count, epochs=3)
    model.save(str(directory / "m.model"))
    model = library.Word2Vec.load(str(directory / "m.model"))
    new_sentences = [[word.replace("pink", "gold") for word in sentence] for sentence in SENTENCES]
    model.build_vocab(new_sentences, update=True)
    model.train(new_sentences, total_examples=len(new_sentences), epochs=model.epochs)
    predicted = model.predict_output_word(["gold1", "gold2"], topn=1)[0][0][:4]
    return token_counts, summarize_model(model), model.wv.most_similar("gold1")[0][0][:4], predicted


@register_program
def train_from_files(library, directory, datapath):
    path = str(write_lines(directory / "text.txt", make_topic_documents()))
    text8_sentences = library.Text8Corpus(datapath("head500.noblanks.cor"), 500)
    return [
        list(library.LineSentence(path, max_sentence_length=4, limit=3)),
        [len(sentence) for sentence in text8_sentences][:3],
        summarize_model(library.Word2Vec(library.LineSentence(path), sg=1, epochs=15)),
        summarize_model(library.Word2Vec(corpus_file=path, sg=1, epochs=15)),
    ]


@register_program
def train_with_callbacks(library, directory, datapath):
    events = []
    losses = [0]

    class EventRecorder(library.models.callbacks.CallbackAny2Vec):
        def on_train_begin(self, model):
            events.append(("begin", len(model.wv)))

        def on_epoch_begin(self, model):
            events.append("epoch")

        def on_epoch_end(self, model):
            losses.append(model.get_latest_training_loss())
            model.save(str(directory / "epoch.model"))
            events.append((losses[-1] > losses[-2], len(model.wv.most_similar("red1"))))

        def on_train_end(self, model):
            events.append("end")

    library.Word2Vec(
        SENTENCES, sg=1, epochs=3, sample=0, compute_loss=True, callbacks=[EventRecorder()]
    )
    return events


@register_program
def query_keyed_vectors(library, directory, datapath):
    wv = library.KeyedVectors.load_word2vec_format(
        datapath("test_glove.txt"), no_header=True, limit=70
    )
    wv.add_vectors(["new", "the"], np.ones((2, 50), np.float32))
    wv["of"] = wv["and"] + 1
    wv.fill_norms(force=True)
    wv.save(str(directory / "v.vectors"))
    library.KeyedVectors.load(str(directory / "v.vectors"), mmap="r").save_word2vec_format(
        directory / "v.bin", binary=True
    )
    wv = library.KeyedVectors.load_word2vec_format(directory / "v.bin", binary=True)
    with pytest.raises(KeyError):
        wv["absent"]
    return [
        [len(wv), wv.key_to_index["of"], "he" in wv, wv.get_index("absent", -1), wv.vector_size],
        [wv[0], wv["he", "she"], wv.get_vector("he", norm=True), wv.get_normed_vectors()],
        wv.most_similar(["he", ("said", 0.5)], ["she"], topn=3),
        wv.most_similar(positive="he", topn=None, restrict_vocab=9),
        wv.most_similar_cosmul(["he", "it"], ["his"], topn=3),
        [wv.similar_by_word("he", 2), wv.similar_by_vector(wv["he"], 2)],
        [
            wv.similarity("he", "she"),
            wv.distance("he", "it"),
            wv.n_similarity(["he", "a"], ["she"]),
        ],
        [wv.distances("he", ["a", "it"]), wv.get_mean_vector(["he", "absent", "it"])],
        [
            wv.doesnt_match(["he", "she", "his", "a", "absent"]),
            wv.most_similar_to_given("he", ["a", "she"]),
        ],
        [
            wv.rank("he", "it"),
            wv.closer_than("he", "it"),
            wv.evaluate_word_analogies(datapath("questions-words.txt")),
        ],
    ]


@register_program
def load_missing_and_mislabeled_files(library, directory, datapath):
    for loader in (library.Word2Vec.load, library.KeyedVectors.load_word2vec_format):
        with pytest.raises(FileNotFoundError):
            loader(str(directory / "absent"))
    (directory / "v.txt").write_bytes("1 2\ncafé 3 4\n".encode("latin-1"))
    wv = library.KeyedVectors.load_word2vec_format(
        directory / "v.txt", None, False, "latin-1", "ignore"
    )
    wv.fill_norms()
    paths = [
        str(write_lines(directory / name, make_topic_documents())) for name in ("t.tsv", "t.json")
    ]
    return [
        [str(wv), wv.index_to_key, wv.norms],
        len(library.Word2Vec(library.LineSentence(paths[0]), epochs=1).wv),
        len(library.Word2Vec(corpus_file=paths[1], epochs=1).wv),
    ]


def get_word_counts(model):
    return [(word, int(model.wv.get_vecattr(word, "count"))) for word in model.wv.index_to_key]


@register_program
def build_vocabularies(library, directory, datapath):
    def apply_trim_rule(word, count, min_count):
        decisions = {"red1": library.utils.RULE_DISCARD, "once": library.utils.RULE_KEEP}
        return decisions.get(word, library.utils.RULE_DEFAULT)

    sentences = [*SENTENCES[:200], [], ["once", "", " ", "a\0b"]]
    results = []
    for settings in {"min_count": 1}, {"max_final_vocab": 25}, {"sorted_vocab": 0}:
        model = library.Word2Vec(**settings)
        model.build_vocab(sentences, trim_rule=apply_trim_rule, keep_raw_vocab=True)
        results += [get_word_counts(model), dict(model.raw_vocab), model.effective_min_count]
        results.append(model.corpus_count)
        model.build_vocab_from_freq({"new": 900, "red2": 1, "rare": 1}, update=True)
        results += [get_word_counts(model), model.syn1neg.shape]
    return results


@register_program
def use_attributes_and_pretrained_vectors(library, directory, datapath):
    model = library.Word2Vec(SENTENCES, vector_size=5, epochs=1)
    pretrained = library.KeyedVectors(5, count=3)
    for row, word in enumerate(["red1", "other", "pink2"]):
        pretrained.add_vector(word, np.arange(5.0) + row)
        pretrained.set_vecattr(word, "count", 10 + row)
        pretrained.set_vecattr(word, "colour", word[:3])
    pretrained.save_word2vec_format(directory / "v.txt", fvocab=directory / "v.vocab")
    model.wv.vectors_lockf = np.ones(len(model.wv), np.float32)
    model.wv.intersect_word2vec_format(directory / "v.txt")
    model.train(SENTENCES, total_examples=len(SENTENCES), epochs=1)
    pretrained.save(str(directory / "v.vectors"))
    reloaded = library.KeyedVectors.load_word2vec_format(directory / "v.txt", directory / "v.vocab")
    subset = pretrained.vectors_for_all(["pink2", "absent", "red1"], copy_vecattrs=True)
    return [
        [model.wv["red1"], model.wv["pink2"], (directory / "v.vocab").read_text()],
        library.KeyedVectors.load(str(directory / "v.vectors")).get_vecattr("pink2", "colour"),
        [reloaded.index_to_key, reloaded.get_vecattr("red1", "count")],
        [subset.index_to_key, subset.vectors, subset.get_vecattr("red1", "colour")],
    ]


@register_program
def evaluate_vectors(library, directory, datapath):
    wv = library.KeyedVectors.load_word2vec_format(datapath("lee_fasttext.vec"))
    (directory / "q.txt").write_text(": s\nHe his She her\nhe his she her\nhe his zzz her\n")
    variants = [{}, {"case_insensitive": False}, {"dummy4unknown": True}]
    pairs = [wv.evaluate_word_pairs(datapath("wordsim353.tsv"), **options) for options in variants]
    return [
        [(pearson[0], spearman[0], unknown) for pearson, spearman, unknown in pairs],
        [wv.evaluate_word_analogies(directory / "q.txt", **options) for options in variants],
        wv.relative_cosine_similarity("he", "she"),
        [wv.rank_by_centrality(["he", "she", "war"]), wv.most_similar("he", clip_start=900)],
    ]


@register_program
def compute_word_movers_distances(library, directory, datapath):
    if not find_spec("ot"):
        pytest.skip("needs the wmd extra")
    wv = library.KeyedVectors.load_word2vec_format(datapath("lee_fasttext.vec"))
    return [
        [
            wv.wmdistance(["he", "he", "said", "zzz"], ["she", "said"], norm)
            for norm in (True, False)
        ],
        wv.wmdistance(["zzz"], ["he"]),
    ]


@register_program
def tokenize_texts(library, directory, datapath):
    texts = [
        "Šéf chomutovských 2nd _x a_b 臺灣Taipei, İ ½ x² e\u0301te\u0301 " + "w" * 16,
        b"caf\xc3\xa9",
    ]
    utils = library.utils
    return [
        [
            utils.simple_preprocess(text),
            utils.simple_preprocess(text, True, 1),
            utils.deaccent(text),
            list(utils.tokenize(text)),
            list(utils.tokenize(text, lower=True, deacc=True)),
        ]
        for text in texts
    ]


@register_program
def read_wikipedia_dump(library, directory, datapath):
    page = (
        "<page><title>{}</title><ns>{}</ns><id>{}</id><revision><text>{}</text></revision></page>"
    )
    wikitext = "The '''Red''' [[fox|Foxes]] of 臺灣 {{box|a=1}} ran 42 a mile. " * 9
    pages = [("Fox", 0, 7, wikitext), ("Short", 0, 8, "Too few."), ("Talk:Fox", 1, 9, wikitext)]
    root = '<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.10/"><siteinfo/>'
    dump = root + "".join(page.format(*fields) for fields in pages) + "</mediawiki>"
    path = directory / "wiki.xml.bz2"
    path.write_bytes(bz2.compress(dump.encode()))
    corpus = library.corpora.WikiCorpus(str(path), processes=1, dictionary={}, metadata=True)
    return list(corpus.get_texts()), len(corpus)


def make_namespace(gensim):
    """Return the names that the programs use, laid out as `wordvane.compat.gensim` has them."""
    # gensim's WikiCorpus passes a generator to a child process, which only works with fork.
    multiprocessing.set_start_method("fork", force=True)
    return SimpleNamespace(
        **vars(gensim.models.word2vec), models=gensim.models, corpora=gensim.corpora
    )


def generate_data(directory):
    """Write a small substitute for each of gensim's data files, and return their `datapath`."""
    directory.mkdir()
    words = "the of and he she his her it a said war new He".split() + [
        f"w{n}" for n in range(1000)
    ]
    # This uses integer arithmetic, because NumPy's random streams may differ between versions.
    rows = [
        " ".join(
            [
                word,
                *(str(pow(row * 50 + column + 2, 65537, 99991) % 199 - 99) for column in range(50)),
            ]
        )
        for row, word in enumerate(words)
    ]
    pairs = [f"{words[n]}\t{words[n + 1]}\t{n * 7 % 10}" for n in range(20)]
    files = {
        "head500.noblanks.cor": [" ".join(make_topic_documents(200))],
        "test_glove.txt": rows[:76],
        "lee_fasttext.vec": [f"{len(rows)} 50", *rows],
        "questions-words.txt": [": family", "he his she her", "he she his her", "he zzz a it"],
        "wordsim353.tsv": [*pairs, "he\tzzz\t3"],
    }
    for name, lines in files.items():
        write_lines(directory / name, lines)
    return lambda name: str(directory / name)


def run_on_generated_data(program, library, directory):
    """Return the result of `program` after a round trip through JSON."""
    result = program(library, directory, generate_data(directory / "data"))
    return json.loads(json.dumps(result, default=lambda array: array.tolist()))


def record_results():
    import gensim

    results = {}
    for program in PROGRAMS:
        with tempfile.TemporaryDirectory() as directory:
            results[program.__name__] = run_on_generated_data(
                program, make_namespace(gensim), Path(directory)
            )
    RECORDED_RESULTS_PATH.write_text(json.dumps(results, ensure_ascii=False), "utf-8")


if __name__ == "__main__":
    record_results()
