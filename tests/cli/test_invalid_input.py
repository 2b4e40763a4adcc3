"""Unusual and invalid input, through the command line."""

import gzip
import json
import os

import numpy as np
import pytest

import wordvane
from samples import (
    make_environment,
    make_topic_documents,
    run_python,
    skip_on_windows,
    start_command,
    train_small_model,
    write_lines,
)
from wordvane import Vectors
from wordvane.pipeline.collapse import compute_mean_cosine
from wordvane.runtime.resources import count_available_cpus
from wordvane.storage.native import container

NEWS_CORPUS = "lee_background.cor"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "text.txt", make_topic_documents(200))
    return tmp_path


@pytest.fixture
def train_to_json(cli):
    def run_command(*arguments):
        result = cli("train", *arguments, "-o", "m.wv", "--json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return run_command


@pytest.fixture
def get_error_output(cli):
    """Run a command that must fail with one error and write no file, and return its stderr."""

    def run_command(*arguments):
        before, result = sorted(os.listdir()), cli(*arguments)
        assert (result.exit_code, result.stdout, sorted(os.listdir())) == (1, "", before)
        assert result.stderr.count("wordvane: error: ") == 1
        return result.stderr

    return run_command


@pytest.mark.parametrize(
    ("text", "encoding", "tokens"),
    [
        ("我愛音樂，他 在圖書館讀書。", "big5", "我 愛 音樂 他 在 圖書館 讀書"),
        ("北京 大学的 学生喜欢 音 乐", "gbk", "北京 大学的 学生喜欢 音 乐"),
    ],
)
def test_chinese_is_read_in_legacy_encodings(text, encoding, tokens, working_directory, cli):
    (working_directory / "zh.txt").write_bytes(text.encode(encoding))
    assert cli("tokenize", "zh.txt", "--encoding", encoding).stdout == tokens + "\n"


def test_directory_is_read_in_order_without_hidden_files(working_directory, cli):
    for name in ("z.txt", "b/c.txt", "a.txt", ".DS_Store", ".git/index"):
        (working_directory / "all" / name).parent.mkdir(exist_ok=True)
        (working_directory / "all" / name).write_text(name)
    assert cli("tokenize", "all").stdout == "a txt\nb c txt\nz txt\n"


def test_column_name_ignores_case_and_empty_rows_are_counted(working_directory, train_to_json):
    rows = [f"some title;{text}" for text in ["", *make_topic_documents(200), " "]]
    corpus = train_to_json(
        write_lines(working_directory / "t.csv", ["Title;Body", *rows]), "--column=BODY"
    )["corpus"]
    assert (corpus["documents"], corpus["empty_documents"], corpus["tokens"]) == (200, 2, 2000)


def test_long_line_is_trained_whole(working_directory, train_to_json):
    (working_directory / "line.txt").write_text(" ".join(make_topic_documents(5000)))
    about = train_to_json("line.txt", "--epochs=1", "--sample=0")
    assert about["history"][0]["examples"] == 50_000


def test_options_reach_training(train_to_json):
    about = train_to_json("text.txt", "--max-vocab=50", "--workers", -1, "--epochs=50", "--dim=8")
    assert (about["words"], about["options"]["workers"]) == (50, count_available_cpus())
    assert [0 < epoch["loss"] < 10 for epoch in about["history"]] == [True] * 50
    assert train_small_model("text.txt", workers=-1).options["workers"] == count_available_cpus()


def test_defaults_suit_a_small_corpus(train_to_json, datapath):
    train_to_json(datapath(NEWS_CORPUS))
    assert compute_mean_cosine(wordvane.load("m.wv")) < 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.txt", "-o", "m.wv"], "no file or directory 'absent.txt'"),
        (["text.txt", "-o", "m.wv", "--min-count=999"], "0 of 60 distinct"),
        (["text.txt", "-o", "nowhere/m.wv"], "no directory nowhere"),
        (["text.txt", "-o", "text.txt"], "also an input"),
    ],
)
def test_impossible_training_gives_one_error(arguments, message, get_error_output):
    assert message in get_error_output("train", *arguments)


def test_divergence_is_refused(get_error_output, datapath):
    arguments = datapath(NEWS_CORPUS), "-o", "m.wv", "--learning-rate=5", "--epochs=2"
    assert "diverged" in get_error_output("train", *arguments)


def test_unwritable_output_directory_is_reported(get_error_output, monkeypatch):
    def deny_permission(*_):  # permissions would not stop root
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(os, "mkdir", deny_permission)
    assert get_error_output("train", "text.txt", "-o", "m.wv").startswith(
        "wordvane: error: Cannot write"
    )
    with pytest.raises(wordvane.FileError, match="Permission denied"):
        train_small_model("text.txt", output="m.wv")


def test_ctrl_c_in_python_joins_the_threads():
    code = """
import os, signal, threading, wordvane
def start_interrupt_timer(progress):
    if progress.epoch == 1:
        timer.start()
timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
try:
    wordvane.train("text.txt", output="m.wv", epochs=10**6, callbacks=[start_interrupt_timer])
except KeyboardInterrupt:
    timer.join()
    print(threading.active_count(), os.listdir())
"""
    assert run_python(code).stdout == "1 ['text.txt']\n"


@skip_on_windows("setrlimit")
def test_a_full_disk_leaves_the_old_file(model_file, working_directory):
    import resource

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    old = (working_directory / "text.txt").read_bytes()
    quiet = make_environment(
        PYTHONDONTWRITEBYTECODE=1
    )  # the limit_file_size would cut cached bytecode too
    command = "export", model_file, "text.txt", "--format=glove"
    process = start_command(*command, preexec_fn=limit_file_size, env=quiet)
    assert "Cannot write" in process.communicate()[1]
    assert (process.returncode, os.listdir()) == (1, ["text.txt"])
    assert (working_directory / "text.txt").read_bytes() == old


def test_overwriting_a_mapped_model_keeps_its_loaded_vectors(model, train_to_json):
    model.save("m.wv")
    mapped = wordvane.load("m.wv")
    train_to_json("text.txt", "--dim=2")
    assert np.array_equal(mapped.matrix, model.vectors.matrix)


def test_corrupt_and_newer_models_are_rejected(
    model, model_file, working_directory, get_error_output, monkeypatch
):
    whole = model_file.read_bytes()
    for content in (whole[:-9], whole[:-1] + bytes([whole[-1] ^ 1])):
        (working_directory / "m.wv").write_bytes(content)
        assert "corrupt or truncated" in get_error_output("similar", "m.wv", "red1")
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", container.FORMAT_VERSION + 1)
        model.save("m.wv")
    assert "Upgrade" in get_error_output("similar", "m.wv", "red1")


def test_export_handles_keys_with_white_space_and_control_characters(cli, get_error_output):
    keys = ["a b", "line\nend", "\0", "😀", "x" * 1000]
    Vectors.from_matrix(keys, np.eye(5)).save("m.wv")
    cli("export", "m.wv", "copy.wv", "--format=native")
    assert wordvane.load("copy.wv").words == keys
    assert "--replace-spaces" in get_error_output("export", "m.wv", "v.txt", "--format=glove")
    cli("export", "m.wv", "v.txt", "--format=glove", "--replace-spaces=_")
    assert wordvane.load("v.txt").words[:2] == ["a_b", "line_end"]


def test_external_files_with_duplicate_and_undecodable_keys_load(working_directory, cli):
    text = "a 1 0\r\nb\xa0c 1 1\r\na 0 1\r\nb\u3000c 0 0\r\n"
    (working_directory / "v").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    result = cli("similar", "v", "a", "-k", 99, "--json")
    assert [tuple(row.values()) for row in json.loads(result.stdout)] == [
        ("b\xa0c", pytest.approx(0.5**0.5)),
        ("b\u3000c", 0),
    ]
    assert result.stderr.count("wordvane: warning: ") == 1
    rows = [key + b" " + np.ones(2, "f").tobytes() + b"\n" for key in (b"\xe8\x87", b"\xe7\x81")]
    (working_directory / "v").write_bytes(b"2 2\n" + b"".join(rows))
    assert json.loads(cli("info", "v", "--json").stdout)["words"] == 2


def test_unknown_query_words_are_reported(model_file, working_directory, cli, get_error_output):
    assert "Close spellings: 'green1'" in get_error_output("similar", model_file, "gren1")
    assert cli("similar", model_file, "RED1") == cli("similar", model_file, "red1")
    assert cli("similar", model_file).exit_code == 2
    assert "No word of 'zzz'" in get_error_output("documents", model_file, "zzz", "text.txt")
    result = cli(
        "documents", model_file, "red1", write_lines(working_directory / "d.txt", ["zzz", "red2"])
    )
    assert ("1 of 2 documents" in result.stderr, "zzz" in result.stdout) == (True, False)


def test_markup_in_words_is_escaped_in_figures_and_pages(working_directory, cli):
    Vectors.from_matrix(["</script><i>", "$\\frac$", "=1+1"], np.eye(3)).save("m.wv")
    assert cli("plot", "m.wv", "-o", "m.svg").exit_code == 0
    assert cli("explore", "m.wv", "-o", "m.html").exit_code == 0
    assert not any(
        "<i>" in (working_directory / name).read_text("utf-8") for name in ("m.svg", "m.html")
    )
