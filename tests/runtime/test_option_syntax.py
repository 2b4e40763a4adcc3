"""Formatting of options in Python syntax and in command-line syntax."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from wordvane.runtime.option_syntax import (
    format_option,
    format_value,
    is_command_line,
    use_command_line_syntax,
)


@pytest.mark.parametrize(
    ("arguments", "python_text", "command_line_text"),
    [
        (["min_count"], "min_count", "--min-count"),
        (["min_count", 5], "min_count=5", "--min-count 5"),
        (["min_count", np.int64(5)], "min_count=5", "--min-count 5"),
        (["skip_rows", 0], "skip_rows=0", "--skip-rows 0"),
        (["skip_rows", 1], "skip_rows=1", "--skip-rows 1"),
        (["word_order", True], "word_order=True", "--word-order"),
        (["word_order", np.False_], "word_order=False", "--no-word-order"),
        (["column", "review text"], "column='review text'", "--column 'review text'"),
        (["column", "內容"], "column='內容'", "--column 內容"),
        (["separator", "|"], "separator='|'", "--separator '|'"),
        (["checkpoint", Path("run.ckpt")], "checkpoint='run.ckpt'", "--checkpoint run.ckpt"),
        (["group", ["user", "day"]], "group=['user', 'day']", "--group user --group day"),
    ],
)
def test_options_are_formatted_as_the_user_types_them(arguments, python_text, command_line_text):
    assert format_option(*arguments) == python_text
    with use_command_line_syntax({}):
        assert format_option(*arguments) == command_line_text


def test_long_values_are_truncated():
    assert format_value("x" * 500) == "'" + "x" * 76 + "..."
    assert format_option("sheet", "x" * 500) == "sheet='" + "x" * 76 + "..."
    with use_command_line_syntax({}):
        assert format_option("sheet", "x" * 500) == "--sheet " + "x" * 77 + "..."
        assert len(format_option("group", ["x"] * 500)) == 80


def test_inner_flag_names_take_precedence_until_their_block_ends():
    with use_command_line_syntax({"topn": "-k", "encoding": "--model-encoding"}):
        with use_command_line_syntax({"encoding": "--label-encoding"}):
            assert format_option("encoding") == "--label-encoding"
            assert format_option("topn", 3) == "-k 3"
        assert format_option("encoding") == "--model-encoding"


def test_python_syntax_is_restored_after_an_exception():
    with pytest.raises(ZeroDivisionError), use_command_line_syntax({}):
        assert is_command_line()
        raise ZeroDivisionError
    assert not is_command_line()


def test_other_threads_use_the_same_syntax():
    with use_command_line_syntax({}), ThreadPoolExecutor(1) as pool:
        assert pool.submit(format_option, "min_count").result() == "--min-count"
