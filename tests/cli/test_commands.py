"""The commands, their help and their exit codes."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

import wordvane
from samples import (
    make_environment,
    make_topic_documents,
    run_python,
    skip_on_windows,
    start_command,
    write_lines,
)
from wordvane.cli.main import COMMANDS
from wordvane.training.backends import selection


@pytest.fixture
def corpus(tmp_path):
    return write_lines(tmp_path / "text.txt", make_topic_documents())


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, cli):
    result = cli(command, "--help")
    assert result.exit_code == 0
    assert COMMANDS[command] in result.stdout


def test_train_help_lists_common_options_first(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    common_section, other_sections = cli("train", "--help").stdout.split("\nreading:\n")
    assert len(common_section.splitlines()) < 40
    assert all(flag in common_section for flag in ("--output", "--dim", "--epochs", "--column"))
    assert "--noise-exponent" in other_sections and "--noise-exponent" not in common_section


def test_help_imports_neither_numpy_numba_nor_pyarrow():
    code = """
import contextlib, sys
from wordvane.cli.main import COMMANDS, main
for command in COMMANDS:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert not {"numpy", "numba", "pyarrow"} & set(sys.modules)
"""
    assert "usage" in run_python(code).stdout


def test_train_equals_the_python_api_and_prints_a_summary(corpus, model, tmp_path, cli):
    options = (
        "--dim",
        24,
        "--epochs",
        5,
        "--workers",
        2,
        "--watch",
        "Red1,blue2",
        "--held-out",
        corpus,
    )
    result = cli("train", corpus, "-o", tmp_path / "m.wv", *options, "--json")
    assert np.array_equal(wordvane.load(tmp_path / "m.wv").matrix, model.vectors.matrix)
    assert json.loads(result.stdout) == json.loads(cli("info", tmp_path / "m.wv", "--json").stdout)
    for part in (
        "1,500 documents, 15,000 tokens",
        "60 words, covering 100.0%",
        "Chosen: min_count 5, architecture cbow",
        "held-out",
        " left",
        "red1: red",
    ):
        assert part in result.stderr
    assert "\r" not in result.stderr
    assert cli("train", corpus, "-o", tmp_path / "m.wv", "--quiet").stderr == ""


@skip_on_windows("pseudo-terminal")
def test_progress_bar_is_shown_in_a_terminal(corpus, tmp_path):
    controller, terminal_descriptor = os.openpty()
    process = start_command(
        "train",
        corpus,
        "-o",
        tmp_path / "m.wv",
        stderr=terminal_descriptor,
        env=make_environment(TERM="xterm"),
    )
    os.close(terminal_descriptor)
    output = b""
    with suppress(OSError), open(controller, "rb", 0) as terminal:
        while text := terminal.read(4096):
            output += text
    assert process.wait() == 0
    assert "━" in output.decode()
    assert b"Trained" in output


def test_progress_bar_is_shown_in_a_notebook():
    code = """
import IPython, samples, wordvane
shell = IPython.InteractiveShell.instance()
shell.kernel = None
shell.display_pub.publish = lambda data, **_: print(data.get("text/html"))
wordvane.train(samples.make_topic_documents())
"""
    assert '<progress value="1.000">' in run_python(code).stdout


def test_query_commands_equal_the_python_api(model, model_file, corpus, cli, tmp_path):
    def get_ranking(*arguments):
        return [tuple(row.values()) for row in json.loads(cli(*arguments, "--json").stdout)]

    vectors = model.vectors
    assert get_ranking(
        "similar", model_file, "red1", "--minus", "blue1", "red2", "-k", 3
    ) == vectors.most_similar(["red1", "red2"], ["blue1"], 3)
    assert get_ranking("analogy", model_file, "red1", "red2", "blue1") == vectors.analogy(
        "red1", "red2", "blue1"
    )
    assert get_ranking("predict", model_file, "red1", "_") == model.predict(["red1"])
    _, source, number, text = get_ranking("documents", model_file, "green1 green2", corpus)[0]
    assert (source, text) == (str(corpus), make_topic_documents()[number - 1])
    assert text.startswith("green")
    assert "most popular" in cli("evaluate", model_file, "--items", corpus).stdout
    baskets = [",".join(text.split()[: 2 + n % 7]) for n, text in enumerate(make_topic_documents())]
    baskets = write_lines(tmp_path / "baskets.csv", baskets)
    assert "most popular" in cli("evaluate", model_file, "--items", baskets).stdout
    assert "60 words, dim 24" in cli("info", model_file).stdout


def test_pairs_prints_training_examples(tmp_path, cli):
    text = write_lines(tmp_path / "text.txt", ["a b c"])
    assert (
        cli("pairs", text, "--architecture=cbow", "--window=1", "--full-windows").stdout
        == "(a, c) -> b\n"
    )


def test_exit_codes_distinguish_failures_from_usage_errors(model_file, tmp_path, cli):
    assert cli("similar", model_file, "absent").exit_code == 1
    assert cli("similar", tmp_path / "absent.wv", "a").exit_code == 1
    assert cli("similar", model_file, "red1", "-k", 0).exit_code == 2
    assert cli("simlar").exit_code == 2


def test_control_characters_in_words_are_escaped(tmp_path, cli):
    words = ["a", "\x1b[2J\x9b\u202e", "[bold]x[/bold]"]
    wordvane.Vectors.from_matrix(words, np.ones((3, 2))).save(tmp_path / "m.wv")
    plain, as_json = (
        cli("similar", tmp_path / "m.wv", "a", *flag).stdout for flag in ([], ["--json"])
    )
    assert (plain + as_json).replace("\n", "").isprintable()
    assert words[2] in plain
    assert [row["word"] for row in json.loads(as_json)] == words[1:]


def test_a_closed_pipe_ends_quietly(corpus):
    process = start_command("pairs", corpus, stdout=subprocess.PIPE)
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)


def test_demo_writes_a_model_a_map_and_a_page(tmp_path, cli):
    result = cli("demo", "-o", tmp_path)
    assert "decode" in dict(wordvane.load(tmp_path / "python.wv").most_similar("encode"))
    assert str(tmp_path / "map.png") in result.stdout
    assert sorted(os.listdir(tmp_path)) == ["explore.html", "map.png", "python.wv"]


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [
        ("matplotlib", "plot m.wv -o m.png", "plot"),
        pytest.param(
            "torch",
            "train text -o m.wv --device cuda",
            "gpu",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="Triton is for Linux"),
        ),
        ("torch", "train text -o m.wv --distributed", "cluster"),
    ],
)
def test_a_missing_extra_gives_the_install_command(module, arguments, extra):
    code = f"import sys; sys.modules['{module}'] = None; import wordvane.cli.main as m; m.main()"
    assert f'pip install "wordvane[{extra}]"' in run_python(code, *arguments.split()).stderr


@pytest.mark.parametrize(("system", "remedy"), [("win32", "WSL 2"), ("darwin", "Use device='cpu'")])
def test_gpu_extra_is_not_suggested_on_systems_without_triton(system, remedy, monkeypatch):
    monkeypatch.setattr(selection, "sys", SimpleNamespace(platform=system))
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(wordvane.SetupError, match=f"only for Linux.*{remedy}"):
        wordvane.train(["a b"], device="cuda")


def test_triton_reports_no_leaks_at_the_exit(model_file):
    pytest.importorskip("triton")
    code = "import triton.language; from wordvane.cli.main import run_cli; run_cli()"
    assert run_python(code, "info", model_file).stderr == ""
