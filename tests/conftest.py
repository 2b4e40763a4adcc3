import importlib
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import hypothesis
import pytest

import wordvane
from samples import format_cli_flags, make_topic_documents, write_lines
from wordvane.cli.main import main

if not shutil.which("nvidia-smi"):
    os.environ.setdefault("TRITON_INTERPRET", "1")

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

DATA_DIRECTORY = Path(__file__).parents[2] / "shared" / "data"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark every test that depends on the `gensim` fixture, before `-m` selects tests."""
    for item in items:
        if "gensim" in item.fixturenames:
            item.add_marker(pytest.mark.peers)


@pytest.fixture(scope="session")
def gensim():
    """The real gensim package."""
    import gensim.test.utils

    return gensim


@pytest.fixture(scope="session")
def datapath(gensim):
    """The function that returns the path of a file in gensim's test data."""
    return gensim.test.utils.datapath


@pytest.fixture(params=["wordvane", pytest.param("gensim", marks=pytest.mark.peers)])
def library(request):
    """wordvane's gensim interface, and then gensim itself."""
    if request.param == "gensim":
        return request.getfixturevalue("gensim")
    return importlib.import_module("wordvane.compat.gensim")


@pytest.fixture(scope="session")
def data():
    if not DATA_DIRECTORY.is_dir():
        pytest.skip("needs the public data in ../shared/data")
    return DATA_DIRECTORY


@pytest.fixture(scope="session")
def model():
    return wordvane.train(make_topic_documents(), dim=24, epochs=5, workers=2, progress=False)


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "topics.wv"
    model.save(path)
    return path


@dataclass
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str


@pytest.fixture
def cli(capsys):
    def run_main(*arguments):
        capsys.readouterr()
        try:
            exit_code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            exit_code = stop.code
        return CommandResult(exit_code, *capsys.readouterr())

    return run_main


@pytest.fixture(params=["python", "command"])
def train_on_file(request, cli, tmp_path):
    """Train on a file through Python, and then through the command, whose errors are raised."""

    def train_model(corpus, output=None, **options):
        output = output or tmp_path / "trained.wv"
        if request.param == "python":
            wordvane.train(corpus, output=output, **options)
        elif (result := cli("train", corpus, "-o", output, *format_cli_flags(options))).exit_code:
            error_type = wordvane.OptionError if result.exit_code == 2 else wordvane.WordvaneError
            raise error_type(result.stderr)
        return wordvane.Model.load(output)

    return train_model


@pytest.fixture
def topics_file(tmp_path):
    return write_lines(tmp_path / "topics.txt", make_topic_documents())
