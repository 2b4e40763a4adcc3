"""Progress bars and lines, for commands and for the public functions."""

import io
import re
import sys
import threading

import numpy as np
import pytest

import wordvane
from samples import make_topic_documents, skip_on_windows, train_small_model, write_lines
from wordvane.cli.main import main
from wordvane.reporting import progress_display
from wordvane.runtime.progress import report_progress, track_step

# A terminal bar writes the first sequence when it opens, and the second when it closes.
HIDE_CURSOR = "\x1b[?25l"
SHOW_CURSOR = "\x1b[?25h"


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(scope="module")
def input_directory(model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("progress")
    model.save(directory / "m.wv")
    model.vectors.save(directory / "m.vec", "word2vec-text")
    train_small_model(make_topic_documents(seed=1), dim=24).save(directory / "other.wv")
    write_lines(directory / "text.txt", make_topic_documents(200, seed=2))
    write_lines(directory / "zh.txt", ["學生喜歡音樂。"] * 10)
    write_lines(directory / "words.txt", ["黑客松"])
    write_lines(directory / "pairs.tsv", [f"red1\tblue{n}\t{n}" for n in range(5)])
    rows = [f"u{n % 7},red{n % 5},{n}" for n in range(70)]
    write_lines(directory / "log.csv", ["user,item,time", *rows])
    return directory


@pytest.fixture
def run_in_terminal(input_directory, monkeypatch):
    """A function that runs a command and returns its terminal output, with every frame rendered."""
    monkeypatch.chdir(input_directory)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress_display, "_PROGRESS_DELAY_SECONDS", 0)
    update_bar = progress_display._TerminalRenderer.update_bar

    def update_and_refresh_bar(renderer, fraction, text):
        update_bar(renderer, fraction, text)
        renderer._progress_bar.refresh()

    monkeypatch.setattr(progress_display._TerminalRenderer, "update_bar", update_and_refresh_bar)

    def run_command(command, stderr=None, stdout=None):
        stderr = FakeTerminal() if stderr is None else stderr
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", stderr)
            patch.setattr(sys, "stdout", stderr if stdout is None else stdout)
            assert main(command.split()) == 0
        return stderr.getvalue()

    return run_command


@pytest.mark.parametrize(
    ("command", "progress_pattern", "result_pattern"),
    [
        ("info m.vec", "100%.* reading m.vec: 60 vectors", "60 words"),
        ("similar m.vec red1", "reading m.vec", r"red\d+ +0\."),
        ("predict m.wv red1", "reading m.wv", r"red\d+ +0\."),
        ("export m.wv out.txt --format glove", "0%.* writing out.txt", ""),
        ("evaluate m.wv pairs.tsv", "scoring m.wv", "spearman"),
        ("evaluate m.wv --items text.txt", "scoring m.wv: ranking", "most popular"),
        ("compare m.wv --to other.wv", "comparing.*finding neighbours", "60 shared words"),
        ("align m.wv --to other.wv -o turned.wv", "aligning.*writing turned.wv", ""),
        ("plot m.wv --top 8 -o map.svg", "50%.* drawing: placing labels", ""),
        ("explore m.wv -o page.html", "reading m.wv.*laying out the map", ""),
        ("terms zh.txt --dictionary words.txt -o t.txt", "learning terms", "Corpus: 10"),
        ("prepare text.txt -o text.wvc", "reading the corpus: 2,000 tokens", "Corpus: 200"),
        ("tokenize text.txt", "reading the corpus", r"red\d+ red\d+"),
        ("pairs zh.txt", "reading the corpus", "-> 音樂"),
        ("documents m.wv red1 text.txt", "embedding the documents", "text.txt:"),
        ("embed m.wv text.txt -o docs.wv", "reading m.wv.*embedding: 200 documents", ""),
        ("recommend m.wv red1", "recommending: co-occurring items", r"red\d+ +0\."),
        ("recommend m.wv --baskets text.txt -o r.csv", "the baskets.*recommending", ""),
        ("split log.csv --group user --order time -o a b", "splitting the log: 70 rows", "events"),
        ("train text.txt --runs 2 --dim 4 --epochs 1 -o run.wv", "reading the corpus", ""),
        ("train text.txt --dim 4 --epochs 1 -o new.wv", "the corpus: 2,000 tokens.*epoch 1", ""),
    ],
)
def test_slow_step_shows_a_bar_that_closes_before_the_result(
    command, progress_pattern, result_pattern, run_in_terminal
):
    output = run_in_terminal(command)
    assert re.search(progress_pattern, output, re.DOTALL)
    cursor_codes = re.findall(r"\x1b\[\?25[lh]", output)
    assert cursor_codes == [HIDE_CURSOR, SHOW_CURSOR] * (len(cursor_codes) // 2), "bars overlap"
    assert re.search(result_pattern, output.rpartition(SHOW_CURSOR)[2])


def test_piped_quiet_or_fast_command_shows_no_bar(run_in_terminal, monkeypatch):
    assert run_in_terminal("export m.vec out.txt --format glove", io.StringIO()) == ""
    assert run_in_terminal("similar m.vec --all -o near.csv --quiet") == ""
    monkeypatch.setattr(progress_display, "_PROGRESS_DELAY_SECONDS", 3600)
    assert run_in_terminal("export m.vec out.txt --format glove") == ""


def test_bar_appears_during_a_step_that_reports_nothing(monkeypatch):
    rendered = threading.Event()
    monkeypatch.setattr(sys, "stderr", FakeTerminal())
    monkeypatch.setattr(progress_display, "_PROGRESS_DELAY_SECONDS", 0.2)
    monkeypatch.setattr(progress_display._TerminalRenderer, "update_bar", lambda *_: rendered.set())
    with progress_display.show_step_progress(True), track_step("sorting"):
        assert rendered.wait(60)


@pytest.mark.parametrize("is_enabled", [True, False])
def test_plain_display_writes_the_tenths_of_each_named_step(is_enabled, capsys):
    with track_step("outer"), progress_display.show_progress(is_enabled):
        report_progress(0.9)  # This is outside any step of the display.
        for name in "first", "", "second":
            with track_step(name):
                for fraction in 0.05, 0.5, 0.55, 1:
                    report_progress(fraction, "detail")
    expected = [
        f"{percentage}  {name}: detail"
        for name in ("first", "second")
        for percentage in (" 50%", "100%")
    ]
    assert capsys.readouterr().err.splitlines() == (expected if is_enabled else [])


@skip_on_windows("control characters in file names")
def test_control_characters_in_a_file_name_are_escaped(input_directory, run_in_terminal):
    wordvane.Vectors.from_matrix("ab", np.eye(2)).save(input_directory / "\x1b[2J[red].wv")
    output = run_in_terminal("info \x1b[2J[red].wv")
    assert "reading \\x1b[2J[red].wv" in output
    assert "\x1b[2J" not in output


@pytest.mark.parametrize(("command", "content"), [("tokenize", "tokens"), ("pairs", "examples")])
def test_command_with_redirected_stdout_shows_a_bar(command, content, run_in_terminal):
    stdout = io.StringIO()
    output = run_in_terminal(f"{command} text.txt", stdout=stdout)
    assert re.search(f"0%.* writing the {content}", output)
    assert "red1" in stdout.getvalue()
    assert "\x1b" not in stdout.getvalue()
