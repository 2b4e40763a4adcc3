"""The errors for options that have no effect or that exclude each other."""

from collections.abc import Mapping

from wordvane.errors import OptionError
from wordvane.runtime.option_syntax import format_option


def reject_unused_options(options: Mapping[str, object], context: str, remedy: str = "") -> None:
    """Raise OptionError for the first of `options`, which are set but would be ignored.

    `context` completes "... has no effect", as in "on a data frame". `remedy` is an alternative
    to removing the option, as in "set group".
    """
    if options:
        option = format_option(*next(iter(options.items())))
        alternative = f", or {remedy}" if remedy else ""
        raise OptionError(f"{option} has no effect {context}. Remove it{alternative}.")


def make_exclusion_error(**options: object) -> OptionError:
    """Return the error for `options` that cannot be combined."""
    names = " and ".join(format_option(name, value) for name, value in options.items())
    return OptionError(f"{names} are mutually exclusive. Pass only one.")
