"""Generate reference.md from the code. Run it after changing a public name, option or command."""

import argparse
import ast
import dataclasses
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import wordvane
from wordvane.analysis.comparison_results import Change, Comparison, Stability
from wordvane.analysis.semantic_axis import Placing
from wordvane.cli.main import COMMANDS
from wordvane.compat.sklearn import DocumentVectorizer
from wordvane.options.declarations import (
    OPTION_DEFAULTS,
    OPTION_FIELDS,
    OPTION_GROUPS,
    get_option_names,
)
from wordvane.recommendation.hit_rate import ItemScore
from wordvane.search.evaluation_score import Score
from wordvane.training.loss_history import Epoch
from wordvane.visualization.explorer.page import Page

PAGE_PATH = Path(__file__).with_name("reference.md")
RESULT_CLASSES = Epoch, Score, ItemScore, Comparison, Change, Stability, Placing, Page

# Members without a leading underscore that only wordvane's own modules may use.
INTERNAL_MEMBERS = {
    "Corpus": ["document_offsets", "ids", "iterate_text", "tokenizer", "tokens"],
    "Model": ["from_edited_vectors"],
    "Page": ["input_paths"],
    "Vectors": ["key_resolver", "inverse_norms", "data"],
}

INTRODUCTION = """\
# Reference

This page lists every public name, option and command. `help()` shows the same text in Python, and
`wordvane COMMAND --help` explains each flag. The gensim interface has [its own page](migration.md).
`python docs/make_reference.py` generates this page, so edit the docstrings instead.

[Functions](#functions) · [Classes](#classes) · [Results](#results) ·
[scikit-learn](#scikit-learn) · [Errors](#errors) · [Options](#options) · [Commands](#commands)

In the signatures, a `Key` is a word, which is a string or an integer. `Neighbours` is a list of
(key, score) pairs by descending score. `Array`, `AnyArray` and `Float32Array` are NumPy arrays,
and `Figure` is Matplotlib's. `wordvane.__version__` is the version, as a string.

The examples assume these lines, and small files of the kinds that their names suggest:

```python
import wordvane

model = wordvane.train("corpus.txt", output="model.wv")
vectors = model.vectors
wordvane.train("corpus.txt", seed=2, output="other.wv")
wordvane.train("orders.csv", preset="items", column="product", group="order").save("items.wv")
```"""

_SECTION_HEADING = re.compile(r"^(Args|Attributes|Returns|Yields|Raises|Example):\n", re.MULTILINE)
_SECTION_ENTRY = re.compile(r"^([*\w]+): (.*(?:\n {4}.*)*)", re.MULTILINE)


def parse_source(definition: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(definition))).body[0]


def parse_docstring(definition: Any, name: str) -> tuple[str, dict[str, str]]:
    """Return the opening paragraphs of a Google-style docstring, and its sections by heading."""
    # A dataclass without a docstring gets its signature as one.
    if not definition.__doc__ or definition.__doc__.startswith(f"{name}("):
        raise LookupError(f"{name} is public, and has no docstring.")
    text = re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", inspect.cleandoc(definition.__doc__))
    summary, *parts = _SECTION_HEADING.split(text)
    bodies = (textwrap.dedent(body).strip() for body in parts[1::2])
    return summary.strip(), dict(zip(parts[::2], bodies, strict=True))


def parse_entries(section: str) -> dict[str, str]:
    """Return the `name: description` entries of a docstring section."""
    return {name: " ".join(text.split()) for name, text in _SECTION_ENTRY.findall(section)}


def format_table(headings: list[str], rows: Iterable[Iterable[str]]) -> str:
    def format_row(cells: Iterable[str]) -> str:
        unwrapped_cells = (" ".join(cell.split()).replace("|", r"\|") for cell in cells)
        return f"| {' | '.join(unwrapped_cells)} |"

    return "\n".join([format_row(headings), "|---" * len(headings) + "|", *map(format_row, rows)])


def format_names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def get_parameters(function: Any) -> list[inspect.Parameter]:
    parameters = inspect.signature(function).parameters.values()
    return [
        parameter.replace(annotation=parameter.empty)
        for parameter in parameters
        if parameter.name != "self"
    ]


def format_signature(name: str, function: Any) -> str:
    """Return the signature without parameter types, which the parameters' descriptions explain."""
    return_type = ast.unparse(parse_source(function).returns).replace("'", "")
    arrow = "" if return_type == "None" else f" -> {return_type}"
    return f"`{name}{inspect.Signature(get_parameters(function))}{arrow}`"


def describe_sections(sections: dict[str, str]) -> Iterator[str]:
    if "Args" in sections:
        entries = parse_entries(sections["Args"]).items()
        yield format_table(
            ["parameter", "meaning"], ((f"`{name}`", text) for name, text in entries)
        )
    for heading in ("Returns", "Yields"):
        if heading in sections:
            yield f"**{heading}:** {sections[heading]}"
    if "Raises" in sections:
        entries = parse_entries(sections["Raises"]).items()
        yield "**Raises:**"
        yield "\n".join(f"- `{name}`: {text}" for name, text in entries)
    if "Example" in sections:
        yield f"```python\n{sections['Example']}\n```"


def describe_function(name: str, function: Any) -> Iterator[str]:
    """Yield a function's paragraphs. Raise LookupError if its docstring is incomplete."""
    summary, sections = parse_docstring(function, name)
    documented = {entry.lstrip("*") for entry in parse_entries(sections.get("Args", ""))}
    missing = [
        parameter.name for parameter in get_parameters(function) if parameter.name not in documented
    ]
    if ast.unparse(parse_source(function).returns) != "None" and not {"Returns", "Yields"} & {
        *sections
    }:
        missing.append("Returns")
    if "Example" not in sections:
        missing.append("Example")
    if missing:
        raise LookupError(f"The docstring of {name} lacks {format_names(missing)}.")
    yield format_signature(name, function)
    yield summary
    yield from describe_sections(sections)


def list_public_members(class_: type) -> list[str]:
    """Return the fields, attributes, properties and methods that wordvane's own code defines."""
    names = []
    for base in reversed(class_.__mro__):
        if base.__module__.startswith("wordvane") and (
            base is class_ or base not in RESULT_CLASSES
        ):
            definition = parse_source(base)
            names += [node.target.id for node in definition.body if isinstance(node, ast.AnnAssign)]
            names += [
                node.attr
                for node in ast.walk(definition)
                if isinstance(node, ast.Attribute)
                and isinstance(node.ctx, ast.Store)
                and ast.unparse(node.value) == "self"
            ]
            names += [node.name for node in definition.body if isinstance(node, ast.FunctionDef)]
    return [name for name in dict.fromkeys(names) if not name.startswith("_")]


def describe_class(class_: type) -> Iterator[str]:
    class_name = class_.__name__
    summary, sections = parse_docstring(class_, class_name)
    attributes = parse_entries(sections.get("Attributes", ""))
    members = list_public_members(class_)
    internal_members = INTERNAL_MEMBERS.get(class_name, [])
    if stale_names := {*attributes, *internal_members} - {*members}:
        raise LookupError(f"{class_name} has no {format_names(stale_names)}.")
    methods = []
    for name in members:
        member = inspect.getattr_static(class_, name, None)
        if name in attributes or name in internal_members:
            continue
        if isinstance(member, classmethod | staticmethod) or inspect.isfunction(member):
            methods.append(name)
        elif hasattr(member, "fget") or hasattr(member, "func"):  # A property.
            attributes[name] = parse_docstring(member, name)[0]
        else:
            raise LookupError(f"List {name} under Attributes in the docstring of {class_name}.")
    yield f"### {class_name}"
    yield summary
    yield from describe_sections(sections)
    if attributes:
        yield format_table(
            ["attribute", "meaning"], ((f"`{name}`", text) for name, text in attributes.items())
        )
    if internal_members:
        yield f"Internal, and may change: {format_names(internal_members)}."
    for name in methods:
        yield f"#### {class_name}.{name}"
        method = getattr(class_, name)
        yield from describe_function(
            f"{class_name}.{name}", method if inspect.ismethod(method) else inspect.unwrap(method)
        )


def describe_error(error: type) -> tuple[str, str, str]:
    bases = format_names(base.__name__ for base in error.__bases__)
    return f"`{error.__name__}`", bases, parse_docstring(error, error.__name__)[0]


def describe_option(option: dataclasses.Field[Any]) -> tuple[str, str, str, str]:
    default = "" if option.default is None else f"`{option.default!r}`"
    return (
        f"`{option.name}`",
        option.metadata["help"],
        option.metadata["value_type"].description,
        default,
    )


def describe_command(name: str) -> tuple[str, str, str]:
    parser = argparse.ArgumentParser(add_help=False)
    importlib.import_module(f"wordvane.cli.commands.{name}").add_arguments(parser)
    usage = [name]
    flags = []
    options = []
    for action in parser._actions:
        if action.dest in OPTION_DEFAULTS:
            options.append(action.dest)
        elif action.required and action.option_strings:
            flags.insert(0, f"**`{action.option_strings[0]}`**")
        elif action.option_strings:
            flags.append(f"`{action.option_strings[0]}`")
        else:
            templates = {None: "{}", "+": "{}...", "*": "[{}...]", "?": "[{}]"}
            usage.append(templates[action.nargs].format(action.dest.upper()))
    groups = [group for group in OPTION_GROUPS if {*get_option_names(group)} <= {*options}]
    flags += [
        f"`--{option.replace('_', '-')}`"
        for option in options
        if option not in get_option_names(*groups)
    ]
    flags += [f"[{group} options](#{group}-options)" for group in groups]
    return f"`{' '.join(usage)}`", COMMANDS[name], ", ".join(flags)


def iterate_paragraphs() -> Iterator[str]:
    exports = [getattr(wordvane, name) for name in sorted(wordvane.__all__)]
    classes = list(filter(inspect.isclass, exports))
    errors = [class_ for class_ in classes if issubclass(class_, Exception)]
    yield INTRODUCTION
    yield "## Functions"
    for function in filter(inspect.isfunction, exports):
        yield f"### {function.__name__}"
        yield from describe_function(f"wordvane.{function.__name__}", function)
    yield "## Classes"
    for class_ in classes:
        if class_ not in errors:
            yield from describe_class(class_)
    yield "## Results"
    yield "Functions return instances of these classes. You do not need to import or create them."
    for class_ in RESULT_CLASSES:
        yield from describe_class(class_)
    yield "## scikit-learn"
    yield format_signature(
        "wordvane.compat.sklearn.DocumentVectorizer", DocumentVectorizer.__init__
    )
    yield from describe_class(DocumentVectorizer)
    yield "## Errors"
    yield format_table(["`wordvane.`", "base classes", "meaning"], map(describe_error, errors))
    yield "## Options"
    yield (
        "These are the keywords of `train`, and the flags of its command: `min_count` is\n"
        "`--min-count`. Each boolean flag also has a negative form, such as `--no-lowercase`.\n"
        "Where no default is listed, the option is off or [wordvane chooses it](defaults.md)."
    )
    for group in OPTION_GROUPS:
        options = [option for option in OPTION_FIELDS if option.metadata["group"] == group]
        yield f"### {group.capitalize()} options"
        yield format_table(
            ["option", "meaning", "values", "default"], map(describe_option, options)
        )
    yield "## Commands"
    yield "Flags in bold are required."
    yield format_table(["`wordvane`", "purpose", "flags"], map(describe_command, COMMANDS))


def build_page() -> str:
    return "\n\n".join(iterate_paragraphs()) + "\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(build_page(), "utf-8")
