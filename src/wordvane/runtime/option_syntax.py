"""Formatting of options in messages, as Python keywords or as command-line flags.

The current syntax is a global variable instead of a context variable, because the threads that read
files also build messages.
"""

import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_MAX_VALUE_LENGTH = 80
_NO_VALUE = object()

# The running command's flag for each parameter name. None while wordvane is called from Python.
_command_flags: Mapping[str, str] | None = None


@contextmanager
def use_command_line_syntax(flags: Mapping[str, str]) -> Iterator[None]:
    """Within the block, make messages name options as command-line flags instead of keywords.

    A parameter `name` becomes `--name`, unless `flags` maps it to another flag. In nested calls,
    the inner `flags` take precedence.
    """
    global _command_flags
    previous_flags = _command_flags
    _command_flags = {**(previous_flags or {}), **flags}
    try:
        yield
    finally:
        _command_flags = previous_flags


def is_command_line() -> bool:
    """Return whether wordvane was called from the command line instead of from Python."""
    return _command_flags is not None


def format_option(name: str, value: object = _NO_VALUE) -> str:
    """Return `name=value` in Python and `--name value` on the command line, or only the name."""
    value = _to_builtin_value(value)
    if _command_flags is None:
        return name if value is _NO_VALUE else f"{name}={format_value(value)}"
    flag = _command_flags.get(name, "--" + name.replace("_", "-"))
    if value is _NO_VALUE or value is True:
        return flag
    if value is False:
        return "--no-" + flag.removeprefix("--")
    if isinstance(value, list | tuple):
        return _truncate_text(" ".join(f"{flag} {_quote_argument(item)}" for item in value))
    return f"{flag} {_truncate_text(_quote_argument(value))}"


def format_value(value: object) -> str:
    """Return the `repr` of `value`, truncated to a length that suits a message."""
    return _truncate_text(repr(_to_builtin_value(value)))


def _to_builtin_value(value: object) -> object:
    """Convert a path to a string, and a NumPy scalar to a Python scalar."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "item") and getattr(value, "ndim", None) == 0:
        return value.item()
    return value


def _quote_argument(value: object) -> str:
    text = str(value)
    return text if text.isalnum() else shlex.quote(text)  # shlex quotes all non-ASCII text.


def _truncate_text(text: str) -> str:
    return text if len(text) <= _MAX_VALUE_LENGTH else text[: _MAX_VALUE_LENGTH - 3] + "..."
