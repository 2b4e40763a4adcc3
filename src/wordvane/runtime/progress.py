"""Progress events for slow steps. A listener, if one is set, decides how to display them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

# A progress callback. It receives the completed fraction of the current step (None if unknown) and
# a status text, which is empty while no step is running.
type ProgressListener = Callable[[float | None, str], None]

progress_listener = ContextVar[ProgressListener | None]("progress_listener", default=None)
_current_step_name = ContextVar("current_step_name", default="")


@contextmanager
def track_step(name: str) -> Iterator[None]:
    """Report the enclosed work as the step `name`. An empty name hides its progress.

    The enclosed work must not print to standard output, which would corrupt the progress bar.
    """
    reset_token = _current_step_name.set(name)
    try:
        report_progress()
        yield
    finally:
        _current_step_name.reset(reset_token)
        report_progress()


def report_progress(fraction: float | None = None, detail: str = "") -> None:
    """Send the innermost step's completed `fraction` and status `detail` to the listener."""
    if listener := progress_listener.get():
        name = _current_step_name.get()
        listener(fraction, f"{name}: {detail}" if name and detail else name)


def track_items[T](items: Sequence[T], detail: str = "") -> Iterator[T]:
    """Yield `items`, and report the fraction already yielded as the current step's progress."""
    for index, item in enumerate(items):
        report_progress(index / len(items), detail)
        yield item
