"""An English demo corpus that needs no download: the prose in Python's standard library."""

import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path

_DOCSTRING_OR_COMMENT_PATTERN = re.compile(
    r'"""(.*?)"""|((?:^[ \t]*#[^\n]*\n)+)', re.DOTALL | re.MULTILINE
)
_EXCLUDED_DIRECTORIES = {"site-packages", "test", "tests", "idle_test", "encodings"}


def iterate_stdlib_paragraphs() -> Iterator[str]:
    """Yield each paragraph of the standard library's docstrings and comments, except doctests."""
    for path in _iterate_source_files(Path(sysconfig.get_path("stdlib"))):
        source = path.read_text("utf-8", "replace")
        for docstring, comment in _DOCSTRING_OR_COMMENT_PATTERN.findall(source):
            paragraphs = (docstring or comment).split("\n\n")
            yield from (text for text in paragraphs if text.strip() and ">>>" not in text)


def _iterate_source_files(root: Path) -> Iterator[Path]:
    # Filtering the top level first avoids walking site-packages.
    for entry in sorted(path for path in root.iterdir() if path.name not in _EXCLUDED_DIRECTORIES):
        for path in sorted(entry.rglob("*.py")) if entry.is_dir() else [entry]:
            if path.suffix == ".py" and _EXCLUDED_DIRECTORIES.isdisjoint(
                path.relative_to(root).parts
            ):
                yield path
