"""docs/reference.md is complete, and agrees with the code."""

import dataclasses
import inspect
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import wordvane

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
PAGE = (DOCS_DIRECTORY / "reference.md").read_text("utf-8")


@pytest.fixture(scope="module")
def generator():
    return SimpleNamespace(**runpy.run_path(str(DOCS_DIRECTORY / "make_reference.py")))


def test_page_is_up_to_date(generator):
    expected = generator.build_page()
    assert PAGE.splitlines() == expected.splitlines(), "Run python docs/make_reference.py"


def test_every_return_type_is_explained():
    return_types = {*re.findall(r"\b[A-Z]\w+", " ".join(re.findall(r" -> ([^`]+)`", PAGE)))}
    headings = {*re.findall(r"^### (\w+)$", PAGE, re.MULTILINE)}
    in_introduction = {*re.findall(r"`(\w+)`", PAGE.split("\n## ")[0])}
    assert "Model" in return_types
    assert return_types - headings - in_introduction <= {"Any", "Iterator", "None", "Self"}


def test_every_member_of_real_objects_is_listed(model):
    for instance in model, model.vectors, model.history[0], wordvane.prepare(["a b"]):
        section = re.split(r"\n###? ", PAGE.split(f"\n### {type(instance).__name__}\n")[1])[0]
        public_names = [name for name in dir(instance) if not name.startswith("_")]
        assert [name for name in public_names if not re.search(rf"[`.]{name}[`(]", section)] == []


def test_class_without_a_docstring_is_rejected(generator):
    @dataclasses.dataclass
    class Undocumented:
        size: int

    assert inspect.getdoc(Undocumented)
    with pytest.raises(LookupError, match="Undocumented is public, and has no docstring"):
        generator.parse_docstring(Undocumented, "Undocumented")


def test_function_with_an_incomplete_docstring_is_rejected(generator):
    def add_numbers(first: int, second: int) -> int:
        """Add two numbers.

        Args:
            first: A number.
        """

    with pytest.raises(LookupError, match="lacks `second`, `Returns`, `Example`"):
        list(generator.describe_function("add_numbers", add_numbers))
