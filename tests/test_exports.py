"""The names that `from wordvane import *` imports."""

from importlib.util import find_spec

import pytest

import wordvane
from samples import run_python

PLOT_NAMES = {"explore", "plot", "plot_axis", "plot_loss"}
ERROR_NAMES = {
    "CorpusError", "FileError", "FormatError", "OptionError", "QueryError", "SetupError",
    "StopTraining", "TrainingError", "UnknownWordError", "WordvaneError", "WordvaneWarning",
}  # fmt: skip
PUBLIC_NAMES = {*wordvane._LAZY_EXPORTS, *ERROR_NAMES}


def list_star_imports(setup_code=""):
    """Return the names that a star import defines in a new process, after `setup_code`."""
    code = f"{setup_code}\nnames = {{}}\nexec('from wordvane import *', names)\nprint(*names)"
    return set(run_python(code).stdout.split()) - {"__builtins__"}


@pytest.mark.skipif(not find_spec("matplotlib"), reason="needs the plot extra")
def test_a_star_import_defines_exactly_the_public_names():
    assert list_star_imports() == PUBLIC_NAMES


def test_a_star_import_omits_the_plot_functions_without_the_plot_extra():
    hide_matplotlib = "import sys; sys.modules['matplotlib'] = None"
    assert list_star_imports(hide_matplotlib) == PUBLIC_NAMES - PLOT_NAMES
