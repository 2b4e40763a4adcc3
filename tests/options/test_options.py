"""Validation and resolution of options, through `train` and the command line."""

import numpy as np
import pytest

import wordvane
from samples import format_cli_flags, make_topic_documents, train_small_model, write_lines
from wordvane.options.declarations import OBJECTIVE_NAMES
from wordvane.pipeline.option_resolution import resolve_options
from wordvane.training.objectives import OBJECTIVES

TOPIC_DOCUMENTS = make_topic_documents()
INVALID_OPTION_SETS = [
    *({name: 0} for name in ("dim", "window", "epochs", "workers", "negative", "min_count")),
    {"learning_rate": -1.0},
    {"learning_rate": float("nan")},
    {"dim": 10**9},
    {"architecture": "glove"},
    {"window": 2, "num_skips": 5},
    {"architecture": "skipgram", "flatten": True},
    {"objective": "softmax", "negative": 5},
    {"objective": "hierarchical", "add_outputs": True},
    {"steps": 10},
    {"num_skips": 2, "fixed_window": False},
    {"objective": "sampled-softmax", "noise_exponent": 0.5},
    {"min_ngram": 2},
    {"schedule": "constant", "min_learning_rate": 0.01},
    {"freeze": "all"},
    {"encoding": "klingon"},
    {"min_cont": 3},
    {"device": "tpu"},
    {"device": "cuda", "objective": "hierarchical"},
    {"device": "cuda", "word_order": True},
    {"device": "cuda", "objective": "softmax"},
]


def make_unreadable_corpus():
    """Return a generator that fails the test if it is iterated."""
    pytest.fail("The corpus was read.")
    yield


@pytest.mark.parametrize("options", INVALID_OPTION_SETS, ids=str)
def test_invalid_options_are_rejected_before_the_corpus_is_read(options, cli, tmp_path):
    with pytest.raises(wordvane.OptionError):
        wordvane.train(make_unreadable_corpus(), **options)
    (tmp_path / "binary").write_bytes(b"\0")
    result = cli("train", tmp_path / "binary", "-o", tmp_path / "m.wv", *format_cli_flags(options))
    assert result.exit_code == 2


def test_a_misspelled_option_gets_a_suggestion():
    with pytest.raises(wordvane.OptionError, match="Did you mean min_count"):
        wordvane.train(make_unreadable_corpus(), mincount=1)


def test_explicit_options_override_a_preset():
    options = resolve_options({"preset": "tensorflow-tutorial", "epochs": 2, "dim": np.int64(8)})
    assert (options.dim, options.steps, options.negative, type(options.dim)) == (8, None, 64, int)
    assert not resolve_options({"preset": "textbook", "architecture": "skipgram"}).flatten


def test_every_objective_name_has_an_implementation():
    assert list(OBJECTIVES) == list(OBJECTIVE_NAMES)


def test_passing_the_default_architecture_gives_the_default_model(topics_file, train_on_file):
    default_model = train_on_file(topics_file, epochs=2)
    explicit_model = train_on_file(topics_file, epochs=2, architecture="cbow")
    assert np.array_equal(default_model.vectors.matrix, explicit_model.vectors.matrix)


@pytest.mark.parametrize(
    ("override", "dependent_names"),
    [
        ({"fixed_window": True}, []),
        ({"hidden_bias": True}, []),
        ({"flatten": True}, []),
        ({"subwords": True}, ["spelling"]),
        ({"unit_length": True}, []),
        ({"window": 3}, []),
        ({"objective": "sampled-softmax"}, []),
        ({"objective": "softmax"}, ["negative"]),
        ({"objective": "hierarchical"}, ["negative", "add_outputs", "window"]),
        ({"word_order": True}, ["add_outputs"]),
        ({"batch_size": 10}, ["learning_rate"]),
        ({"optimizer": "adagrad"}, ["batch_size", "learning_rate"]),
        ({"schedule": "constant"}, ["min_learning_rate"]),
        ({"architecture": "skipgram"}, ["window", "negative", "noise_exponent", "learning_rate"]),
    ],
    ids=str,
)
def test_an_option_changes_only_the_options_that_depend_on_it(override, dependent_names):
    defaults = train_small_model(TOPIC_DOCUMENTS[:200]).options
    options = train_small_model(TOPIC_DOCUMENTS[:200], **override).options
    changed_names = {name for name in defaults if defaults[name] != options[name]}
    assert changed_names == {*override, *dependent_names}


def test_the_classic_preset_has_the_defaults_of_gensim(topics_file, train_on_file, gensim):
    from wordvane.compat.gensim import Word2Vec

    gensim_model = gensim.models.Word2Vec()
    options = train_on_file(topics_file, preset="classic", dim=8).options
    gensim_names = {name: name for name in ("window", "negative", "min_count", "sample", "epochs")}
    gensim_names |= {
        "learning_rate": "alpha",
        "min_learning_rate": "min_alpha",
        "noise_exponent": "ns_exponent",
    }
    for name, gensim_name in gensim_names.items():
        assert options[name] == getattr(gensim_model, gensim_name), name
    assert (options["architecture"], options["add_outputs"]) == ("cbow", False)
    sentences = [text.split() for text in TOPIC_DOCUMENTS]
    compat_model = Word2Vec(sentences, vector_size=8, workers=options["workers"])
    assert compat_model.model.options == options | {"preset": None}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"objective": "hierarchical", "subwords": True, "max_vocab": 50, "unk": True},
        {"preset": "items"},
        {"preset": "textbook", "architecture": "skipgram"},
        {"preset": "tensorflow-tutorial", "steps": 20, "negative": 5},
        {"stop_words": ["red1"], "dictionary": ["黑客松"], "phrases": True, "lowercase": False},
        {"num_skips": 2, "optimizer": "adagrad"},
    ],
    ids=str,
)
@pytest.mark.parametrize("corpus_kind", ["text", "prepared"])
def test_recorded_options_reproduce_the_model(options, corpus_kind, tmp_path):
    corpus = [*TOPIC_DOCUMENTS[:300], *["黑客松在臺灣"] * 9]
    if corpus_kind == "prepared":
        names = {"preset", "stop_words", "dictionary", "phrases", "lowercase"} & options.keys()
        corpus = wordvane.prepare(corpus, **{name: options[name] for name in names})
    original = train_small_model(corpus, output=tmp_path / "m.wv", **options).vectors
    recorded_options = wordvane.Model.load(tmp_path / "m.wv").options
    reproduced = wordvane.train(corpus, progress=False, **recorded_options).vectors
    assert reproduced.words == original.words
    assert reproduced.data.tokenizer == original.data.tokenizer
    assert np.array_equal(reproduced.matrix, original.matrix)


def test_recorded_options_are_rejected_if_the_tokenizer_was_a_function():
    options = train_small_model(TOPIC_DOCUMENTS, tokenizer=str.split).options
    with pytest.raises(wordvane.OptionError, match="function"):
        wordvane.train(TOPIC_DOCUMENTS, **options)


def parse_summary(log):
    """Return the "heading: text" lines of a training log as a dictionary."""
    return dict(line.split(": ", 1) for line in log.splitlines() if ": " in line)


def test_the_summary_and_info_list_values_by_origin(topics_file, tmp_path, cli):
    corpus_path = tmp_path / "c.wvc"
    model_path = tmp_path / "a.wv"
    cli("prepare", topics_file, "--phrases", "-o", corpus_path)
    result = cli("train", corpus_path, "--preset=classic", "--window=3", "-o", model_path)
    summary = parse_summary(result.stderr)
    assert summary["From the prepared corpus"] == "phrases True"
    assert "negative 5" in summary["From the preset"] and "window" not in summary["From the preset"]
    assert summary["Chosen"].startswith("min_learning_rate 0.0001, workers")

    result = cli("train", topics_file, "--start-from", model_path, "-o", tmp_path / "b.wv")
    assert "window 3" in parse_summary(result.stderr)["From start_from"]

    info = dict(line.split(None, 1) for line in cli("info", model_path).stdout.splitlines())
    assert (info["given"], info["chosen"]) == ("preset classic, window 3", summary["Chosen"])


def test_a_prepared_corpus_rejects_conflicting_tokenizer_options(train_on_file, tmp_path, cli):
    text_path = write_lines(tmp_path / "b.txt", ["SKU-12 SKU-7 SKU-9"] * 20)
    cli("prepare", text_path, "--phrases", "-o", tmp_path / "words.wvc")
    for options in ({"preset": "items"}, {"phrases": False}, {"lowercase": False}):
        with pytest.raises(wordvane.OptionError, match="prepared corpus was not tokenized with"):
            train_on_file(tmp_path / "words.wvc", **options)
    cli("prepare", text_path, "--preset=items", "-o", tmp_path / "items.wvc")
    assert "SKU-12" in train_on_file(tmp_path / "items.wvc", preset="items", dim=4).vectors.words


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_vocab": 50}, "all 60 words of (--)?start.from are kept"),
        ({"max_vocab": 60, "unk": True}, "UNK"),
        ({"fixed_vocab": True, "min_count": 2}, "min.count.2 has no effect"),
        ({"fixed_vocab": True, "unk": True}, "unk(=True)? has no effect"),
        ({"fixed_vocab": True, "init": "normal"}, "init.'?normal'? has no effect"),
        ({"freeze": "all", "unit_length": True}, "would scale"),
        ({"preset": "items"}, "conflicts with the tokenizer .* Remove (--)?preset"),
        ({"lowercase": False}, "conflicts with the tokenizer .* Remove (--|--no-)?lowercase"),
    ],
    ids=str,
)
def test_options_that_conflict_with_the_pretrained_model_are_rejected(
    options, message, model_file, topics_file, train_on_file
):
    with pytest.raises(wordvane.OptionError, match=message):
        train_on_file(topics_file, start_from=model_file, **options)


def test_a_new_architecture_replaces_inherited_values_only_if_they_were_automatic(model):
    def train_skipgram(**options):
        return train_small_model(TOPIC_DOCUMENTS, architecture="skipgram", **options)

    # Continued training with weight decay limits the learning rate to 0.02.
    expected = train_skipgram(dim=24).options | {"learning_rate": 0.02}
    assert train_skipgram(dim=24, start_from=model).options == expected
    explicit_window_model = train_small_model(TOPIC_DOCUMENTS, window=3)
    assert train_skipgram(start_from=explicit_window_model).options["window"] == 3


@pytest.mark.parametrize(
    ("corpus", "options"),
    [
        (TOPIC_DOCUMENTS, {"document": "file"}),
        (TOPIC_DOCUMENTS, {"encoding": "big5"}),
        (TOPIC_DOCUMENTS, {"column": "text"}),
        ([["a", "b"]], {"tokenizer": str.split}),
        ([["a", "b"]], {"tokenizer": "chinese"}),
        ([["a", "b"]], {"dictionary": ["黑客松"]}),
    ],
    ids=lambda value: str(value)[:30],
)
@pytest.mark.parametrize("function", [wordvane.train, wordvane.prepare, wordvane.pairs])
def test_options_that_do_not_apply_to_the_corpus_are_rejected(function, corpus, options):
    with pytest.raises(wordvane.OptionError, match=next(iter(options))):
        function(corpus, **options)


@pytest.mark.parametrize(
    "arguments",
    [
        "evaluate MODEL pairs.txt --hold-out last",
        "evaluate MODEL pairs.txt -k 5",
        "evaluate MODEL --items baskets.txt --top 5",
        "plot MODEL --loss --neighbours 3 -o m.png",
        "plot MODEL red1 --top 5 -o m.png",
        "info MODEL --model-encoding big5",
    ],
)
def test_flags_without_effect_are_rejected(arguments, model_file, cli):
    result = cli(*arguments.replace("MODEL", str(model_file)).split())
    assert result.exit_code == 2
    assert "no effect" in result.stderr
