"""The entry point: dispatch to a command, and convert its errors to messages and exit codes."""

import argparse
import difflib
import gc
import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import NoReturn

import wordvane
from wordvane.cli.arguments import Arguments, parse_arguments
from wordvane.errors import OptionError, WordvaneError, is_closed_pipe
from wordvane.reporting.summaries import escape_control_characters
from wordvane.runtime.option_syntax import use_command_line_syntax

# Each command has a module of the same name, which is imported only when the command runs.
COMMANDS = {
    "demo": "train on built-in text, and show the results",
    "train": "learn vectors from a corpus",
    "similar": "list a word's nearest neighbours, or write every word's",
    "analogy": "A is to B as C is to what?",
    "predict": "list the most probable words for a context",
    "recommend": "recommend items for a basket or a history",
    "embed": "save a vector for each document",
    "documents": "find the documents that are most similar to a text",
    "evaluate": "score models on analogies, rated pairs or held-out items",
    "compare": "rank words by their change of meaning between corpora",
    "axis": "score words on an axis between two opposite words",
    "align": "rotate a model into another model's vector space",
    "export": "write vectors in another format",
    "plot": "draw a map of words, or the loss curve",
    "explore": "write a page to explore a model in a browser",
    "info": "describe a model",
    "prepare": "tokenize a corpus once, to train on it many times",
    "split": "split an event log by time into training and test data",
    "terms": "write the terms of Chinese corpora as a dictionary",
    "tokenize": "print the tokens that training would see",
    "pairs": "print the examples that training would see",
}

# The Python parameters whose flag is not simply `--name`.
_PARAMETER_FLAGS = {"topn": "-k", "k": "-k", "arrows": "--arrow"}


class _TerminationSignal(BaseException):
    """Raised on SIGTERM, so that context managers remove their temporary files."""


def _handle_sigterm(*_: object) -> None:
    raise _TerminationSignal


def run_cli() -> NoReturn:
    """Run `main` and exit with its code. This is the `wordvane` console script's entry point."""
    # Imports and compilation create many objects but little garbage, so collect rarely.
    gc.set_threshold(200_000)
    exit_code = main()
    # gc.freeze() skips the garbage collection at exit, which saves time. It is not used with the
    # GPU compiler Triton, which would then report leaked objects.
    if "triton" not in sys.modules:
        gc.freeze()
    sys.exit(exit_code)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, which defaults to `sys.argv[1:]`, and return its exit code."""
    argv = list(sys.argv[1:] if argv is None else argv)
    _configure_output_encoding()
    name = _parse_command_name(argv)
    command = importlib.import_module(f"wordvane.cli.commands.{name}")
    parser = argparse.ArgumentParser(
        f"wordvane {name}", description=COMMANDS[name], allow_abbrev=False
    )
    command.add_arguments(parser)
    arguments = parse_arguments(parser, argv[1:])
    previous_handler = signal.signal(signal.SIGTERM, _handle_sigterm)
    try:
        _run_command_with_diagnostics(command.run_command, arguments)
    except WordvaneError as error:
        _print_diagnostic("error", error)
        return 2 if isinstance(error, OptionError) else 1
    except KeyboardInterrupt:
        return 130
    except _TerminationSignal:
        return 143
    except MemoryError as error:
        _print_diagnostic("error", f"Out of memory. {error}")
        return 1
    except OSError as error:
        # The library wraps its own I/O errors, so this one is from writing to standard output.
        # Redirecting it keeps the flush at exit from failing again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if is_closed_pipe(error):
            return 141
        _print_diagnostic("error", error)
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 0


def _configure_output_encoding() -> None:
    """Write UTF-8 to files and pipes in every locale, so that the output can be read back."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(
                encoding=None if stream.isatty() else "utf-8", errors="backslashreplace"
            )


def _parse_command_name(argv: list[str]) -> str:
    """Return the command that `argv` names, or else print the help or an error and exit."""
    overview = "\n".join(f"  {name:10} {summary}" for name, summary in COMMANDS.items())
    parser = argparse.ArgumentParser(
        "wordvane",
        usage="wordvane COMMAND ...",
        description=f"{wordvane.__doc__}\n\n{overview}",
        epilog="wordvane COMMAND --help lists a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"wordvane {wordvane.__version__}")
    name = argv[0] if argv else "--help"
    if name not in COMMANDS and not name.startswith("-"):
        matches = difflib.get_close_matches(name, COMMANDS, 1)
        hint = f" Did you mean {matches[0]}?" if matches else ""
        parser.error(f"There is no command {name!r}.{hint} wordvane --help lists the commands.")
    return parser.parse_args([name]).command


def _run_command_with_diagnostics(
    run_command: Callable[[Arguments], None], arguments: Arguments
) -> None:
    """Run a command with its warnings and progress on standard error."""
    # Imported here because it loads NumPy, which --help does not need.
    from wordvane.reporting.progress_display import show_step_progress

    shows_progress = not getattr(arguments, "quiet", False)
    with warnings.catch_warnings(action="always", category=wordvane.WordvaneWarning):
        warnings.showwarning = lambda message, *_, **__: _print_diagnostic("warning", message)
        with use_command_line_syntax(_PARAMETER_FLAGS), show_step_progress(shows_progress):
            run_command(arguments)
    sys.stdout.flush()


def _print_diagnostic(severity: str, message: object) -> None:
    print(f"wordvane: {severity}: {escape_control_characters(message)}", file=sys.stderr)
