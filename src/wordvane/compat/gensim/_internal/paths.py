"""Handling of paths and open files with gensim's conventions, such as the expansion of `~`."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, overload

from wordvane.io.archives import find_enclosing_file
from wordvane.io.streams import PathLike

type PathOrFile = PathLike | IO[Any]


@overload
def resolve_input_path(source: PathLike) -> str: ...
@overload
def resolve_input_path(source: IO[Any]) -> IO[Any]: ...
def resolve_input_path(source: PathOrFile) -> str | IO[Any]:
    """Return a path with `~` expanded, or an open file unchanged.

    A missing file raises the built-in FileNotFoundError, which gensim programs often catch to
    train a model that has not been saved yet.
    """
    if not isinstance(source, str | os.PathLike):
        return source
    path = os.path.expanduser(source)
    os.stat(find_enclosing_file(path))
    return path


@contextmanager
def provide_output_path(target: PathOrFile) -> Iterator[str]:
    """Yield the path to write. If `target` is an open file, the output is then copied into it."""
    if isinstance(target, str | os.PathLike):
        yield os.path.expanduser(target)
        return
    with tempfile.TemporaryDirectory() as directory:
        path = os.path.join(directory, "saved")
        yield path
        with open(path, "rb") as saved_file:
            shutil.copyfileobj(saved_file, target)
        target.flush()
