"""Display of progress on standard error: a bar in a terminal or notebook, and text lines elsewhere.

Slow code reports its progress through `runtime/progress.py`. This module only listens.
"""

import html
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from wordvane.reporting.summaries import escape_control_characters
from wordvane.runtime.progress import ProgressListener, progress_listener, track_step

_MAX_LOG_INTERVAL_SECONDS = 30
_PROGRESS_DELAY_SECONDS = 0.7  # A command that ends sooner shows no bar.


class ProgressRenderer:
    """An output for text lines and a progress bar. This base class discards both."""

    def write_line(self, text: str) -> None:
        pass

    def update_bar(self, fraction: float | None, text: str) -> None:
        """Show the completed `fraction`, which is None if it is unknown, and a status `text`."""

    def close(self) -> None:
        pass


class PlainTextRenderer(ProgressRenderer):
    """Writes a line at every 10% of progress, or after _MAX_LOG_INTERVAL_SECONDS without one."""

    def __init__(self) -> None:
        self._last_decile = 0
        self._last_write_time = time.monotonic()

    def write_line(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)
        self._last_write_time = time.monotonic()

    def update_bar(self, fraction: float | None, text: str) -> None:
        decile = int(10 * (fraction or 0))
        is_overdue = time.monotonic() - self._last_write_time > _MAX_LOG_INTERVAL_SECONDS
        if decile > self._last_decile or is_overdue:
            self.write_line(text if fraction is None else f"{fraction:4.0%}  {text}")
        self._last_decile = decile  # This falls when the next step restarts at 0%.


class _TerminalRenderer(ProgressRenderer):
    def __init__(self) -> None:
        from rich import console, progress

        self._progress_bar = progress.Progress(
            progress.BarColumn(20),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
            refresh_per_second=5,
            redirect_stdout=False,
        )
        self._task_id = self._progress_bar.add_task("reading", total=None)
        self._progress_bar.start()

    def write_line(self, text: str) -> None:
        self._progress_bar.console.out(text, highlight=False)

    def update_bar(self, fraction: float | None, text: str) -> None:
        total = None if fraction is None else 1
        self._progress_bar.tasks[0].total = total  # `update` ignores total=None.
        self._progress_bar.update(self._task_id, total=total, completed=fraction, description=text)

    def close(self) -> None:
        self._progress_bar.stop()


class _NotebookRenderer(ProgressRenderer):
    def __init__(self) -> None:
        from IPython.display import display

        self._display_handle = display({"text/plain": ""}, raw=True, display_id=True)

    def write_line(self, text: str) -> None:
        print(text, flush=True)

    def update_bar(self, fraction: float | None, text: str) -> None:
        value_attribute = "" if fraction is None else f' value="{fraction:.3f}"'
        markup = f"<progress{value_attribute}></progress> {html.escape(text)}"
        self._display_handle.update({"text/plain": text, "text/html": markup}, raw=True)


def _select_renderer() -> ProgressRenderer:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        return _NotebookRenderer()
    if sys.stderr is None:
        return ProgressRenderer()
    return _TerminalRenderer() if sys.stderr.isatty() else PlainTextRenderer()


@contextmanager
def _use_listener(listener: ProgressListener | None) -> Iterator[None]:
    """Replace the current listener within the block, so that only one bar is shown at a time."""
    token = progress_listener.set(listener)
    try:
        yield
    finally:
        progress_listener.reset(token)


@contextmanager
def show_progress(is_enabled: bool) -> Iterator[ProgressRenderer]:
    """Show the steps that are tracked within the block, and yield the renderer for summary lines.

    This implements the `progress` parameter of the public functions.
    """
    renderer = _select_renderer() if is_enabled else ProgressRenderer()

    def render_step(fraction: float | None, text: str) -> None:
        if text:
            renderer.update_bar(fraction, escape_control_characters(text))

    with closing(renderer), _use_listener(render_step), track_step(""):
        yield renderer


class _DelayedProgressBar:
    """A terminal bar that is visible only during a step, and only after an initial delay.

    A fast command therefore shows no bar, and does not import rich.
    """

    def __init__(self) -> None:
        self._first_render_time = time.monotonic() + _PROGRESS_DELAY_SECONDS
        self._lock = threading.RLock()
        self._last_update: tuple[float | None, str] = None, ""
        self._renderer: ProgressRenderer | None = None

    def update_progress(self, fraction: float | None, text: str) -> None:
        with self._lock:
            self._last_update = fraction, text
            if text and time.monotonic() >= self._first_render_time:
                self._renderer = self._renderer or _TerminalRenderer()
                self._renderer.update_bar(fraction, escape_control_characters(text))
            elif self._renderer:
                self._renderer.close()
                self._renderer = None

    def refresh_bar(self) -> None:
        with self._lock:
            self.update_progress(*self._last_update)


@contextmanager
def show_step_progress(is_enabled: bool) -> Iterator[None]:
    """Show a bar for the slow steps of a command, if standard error is a terminal."""
    if not (is_enabled and sys.stderr and sys.stderr.isatty()):
        yield
        return
    bar = _DelayedProgressBar()
    # The timer shows the bar even if the current step is one long call that reports nothing.
    timer = threading.Timer(_PROGRESS_DELAY_SECONDS, bar.refresh_bar)
    timer.start()
    try:
        with _use_listener(bar.update_progress):
            yield
    finally:
        timer.cancel()
