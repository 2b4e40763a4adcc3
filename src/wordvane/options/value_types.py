"""Validation and command-line parsing of option values."""

import math
import numbers
import os
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import TypeAliasType, get_args

from wordvane.errors import OptionError
from wordvane.runtime.option_syntax import format_option, format_value

# The upper bound of an integer that has no natural limit. It fits in an int64.
UNLIMITED = 2**62


@dataclass(frozen=True)
class ValueType:
    """The set of values that an option accepts.

    Attributes:
        description: The constraint, as a phrase that completes "The option must be ...".
        is_valid: Returns whether a value satisfies the constraint.
        parse: Converts a command-line argument to a value.
        metavar: The placeholder for the value in `--help`.
    """

    description: str
    is_valid: Callable[[object], bool]
    parse: Callable[[str], object] = str
    metavar: str = "NAME"

    def validate_value(self, name: str, value: object) -> None:
        """Raise OptionError if `value` is not valid for the option or parameter `name`."""
        if not self.is_valid(value):
            raise OptionError(
                f"{format_option(name)} must be {self.description}, not {format_value(value)}."
            )


def make_integer_type(minimum: int, maximum: int, *special_values: str | int) -> ValueType:
    """Return a validator for the integers from `minimum` to `maximum`, and `special_values`."""

    def is_valid(value: object) -> bool:
        if isinstance(value, numbers.Integral) and not isinstance(value, bool):
            return minimum <= int(value) <= maximum or value in special_values
        return isinstance(value, str) and value in special_values

    def parse_integer(text: str) -> str | int:
        return text if text in special_values else int(text)

    # argparse prints the function's name in its message "invalid integer value: ...".
    parse_integer.__name__ = "integer"
    maximum_text = "2^62" if maximum == UNLIMITED else f"{maximum:,}"
    alternatives = [f"an integer from {minimum:,} to {maximum_text}", *map(repr, special_values)]
    return ValueType(" or ".join(alternatives), is_valid, parse_integer, "N")


def make_float_type(description: str, is_in_range: Callable[[float], bool]) -> ValueType:
    """Return a validator that accepts the finite numbers that satisfy `is_in_range`."""

    def is_valid(value: object) -> bool:
        if not isinstance(value, numbers.Real) or isinstance(value, bool):
            return False
        return math.isfinite(value) and is_in_range(float(value))

    return ValueType(description, is_valid, float, "X")


def make_choice_type(*choices: str, allows_callable: bool = False) -> ValueType:
    """Return a validator that accepts the strings in `choices`, and optionally any callable."""

    def is_valid(value: object) -> bool:
        return value in choices if isinstance(value, str) else allows_callable and callable(value)

    description = f"one of {', '.join(choices)}"
    if allows_callable:
        description += ", or in Python a function"
    return ValueType(description, is_valid)


def make_literal_type(alias: TypeAliasType, allows_callable: bool = False) -> ValueType:
    """Return a validator that accepts the strings of an alias `type Name = Literal[...]`."""
    return make_choice_type(*get_args(alias.__value__), allows_callable=allows_callable)


def _make_instance_type(description: str, classes: tuple[type, ...], metavar: str) -> ValueType:
    """Return a validator for option values that accepts any instance of `classes`."""
    return ValueType(description, lambda value: isinstance(value, classes), metavar=metavar)


def _make_pattern_type(description: str, pattern: str, metavar: str) -> ValueType:
    """Return a validator for option values that accepts the strings that match `pattern`."""

    def is_valid(value: object) -> bool:
        return isinstance(value, str) and bool(re.fullmatch(pattern, value))

    return ValueType(description, is_valid, metavar=metavar)


def _is_column(value: object) -> bool:
    """Return whether `value` can identify a table column, as a name or a number."""
    return isinstance(value, str | int) and value is not True


def _is_column_list(value: object) -> bool:
    if isinstance(value, list | tuple):
        return len(value) > 0 and all(map(_is_column, value))
    return _is_column(value)


BOOLEAN_TYPE = _make_instance_type("True or False", (bool,), "NAME")
STRING_TYPE = _make_instance_type("a string", (str,), "NAME")
PATH_TYPE = _make_instance_type("a file path", (str, os.PathLike), "FILE")
CORPUS_TYPE = _make_instance_type("a corpus", (os.PathLike, Iterable), "CORPUS")
WORD_LIST_TYPE = _make_instance_type(
    "a file path or a collection of words", (os.PathLike, Collection), "FILE"
)
DEVICE_TYPE = _make_pattern_type("cpu, cuda or cuda:N", r"cpu|cuda(:[0-9]{1,3})?", "NAME")
SEPARATOR_TYPE = _make_pattern_type(
    "tab, space, none, or a delimiter without double quotes or line breaks",
    r'[^"\r\n]+',
    "DELIMITER",
)
COLUMN_TYPE = ValueType("a column name or a 1-based column number", _is_column)
COLUMN_LIST_TYPE = ValueType("a column or a list of columns", _is_column_list, metavar="NAMES")
PRETRAINED_MODEL_TYPE = ValueType(
    "a file path, a Model or Vectors",
    lambda value: not isinstance(value, numbers.Number),
    metavar="FILE",
)
WATCH_LIST_TYPE = ValueType(
    "a collection of words, or a word count from 1 to 1,000",
    lambda value: isinstance(value, Collection) or make_integer_type(1, 1_000).is_valid(value),
    lambda text: int(text) if text.isdecimal() else text,
    "WORDS|N",
)
POSITIVE_FLOAT_TYPE = make_float_type("a positive number", lambda value: value > 0)
NON_NEGATIVE_FLOAT_TYPE = make_float_type("a non-negative number", lambda value: value >= 0)
REGULARIZATION_STRENGTH_TYPE = make_float_type(
    "a number from 0 to 1,000", lambda value: 0 <= value <= 1_000
)
