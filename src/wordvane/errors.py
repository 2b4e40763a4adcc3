"""The exception classes, and helpers that convert system errors to them."""

import errno
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class WordvaneError(Exception):
    """The base class of all errors that wordvane raises for expected failures."""


class OptionError(WordvaneError, ValueError):
    """An option has an invalid value, or conflicts with another option."""


class CorpusError(WordvaneError, ValueError):
    """A corpus cannot be parsed, or contains too little data to train on."""


class InsufficientDataError(CorpusError):
    """A corpus was read successfully, but yields no training examples."""


class FormatError(WordvaneError, ValueError):
    """A file is corrupt or has the wrong format, or a format cannot represent the data."""


class FileError(WordvaneError, OSError):
    """A file cannot be read or written."""


class TrainingError(WordvaneError, RuntimeError):
    """Training does not fit in memory, has diverged, or has otherwise failed."""


class SetupError(WordvaneError, ImportError):
    """An optional dependency is not installed, or a device is not available."""


class QueryError(WordvaneError, ValueError):
    """A query cannot be answered with the given model and arguments."""


class UnknownWordError(WordvaneError, KeyError):
    """A word is not in the vocabulary, so it has no vector."""

    def __init__(self, message: str, get_hint: Callable[[], str] = str) -> None:
        """Store `get_hint`, which is slow and is therefore called only to display the error."""
        super().__init__(message)
        self._get_hint = get_hint

    def __str__(self) -> str:
        return f"{self.args[0]}{self._get_hint()}"  # KeyError.__str__ would add quotes.

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (str(self),)


class StopTraining(Exception):
    """A callback raises this to stop training early. `train` then returns the current model."""


class WordvaneWarning(UserWarning):
    """An operation succeeded, but its result may not be what the user intended."""


@contextmanager
def wrap_file_errors(action: str) -> Iterator[None]:
    """Convert an OSError to a FileError with the message "Cannot <action>: <reason>"."""
    try:
        yield
    except (WordvaneError, BrokenPipeError):  # A pipe closed by `head` is not a failure.
        raise
    except OSError as error:
        raise FileError(f"Cannot {action}: {error.strerror or error}.") from error


def is_closed_pipe(error: OSError) -> bool:
    """Return whether a write failed because its pipe is closed. Windows reports that as EINVAL."""
    is_invalid_argument = error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (sys.platform == "win32" and is_invalid_argument)


def make_corrupt_file_error(name: str, cause: Exception) -> FileError:
    return FileError(f"{name} is corrupt or truncated ({cause}). Download or copy it again.")


def format_install_hint(extra: str, purpose: str) -> str:
    """Return a message that `purpose` needs `extra`, with the command that installs it."""
    # The command uses double quotes because cmd.exe does not support single quotes.
    return f'{purpose} needs the {extra} extra. Install it with: pip install "wordvane[{extra}]"'


@contextmanager
def require_extra(extra: str, purpose: str) -> Iterator[None]:
    """Convert a failed import of an optional dependency to a SetupError that names `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(format_install_hint(extra, purpose)) from error
