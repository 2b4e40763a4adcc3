"""Checks that a run's files can be written, so that the result of training is not lost."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from wordvane.errors import FileError, OptionError
from wordvane.io.atomic_writes import is_stream, validate_output_path
from wordvane.io.streams import PathLike
from wordvane.model import Model
from wordvane.runtime.option_syntax import format_option
from wordvane.storage.native.model_file import get_protected_paths


def validate_output_paths(
    output: PathLike | None,
    checkpoint: PathLike | None,
    input_paths: list[Path],
    pretrained_model: Model | None,
) -> None:
    """Check that both files are writable, differ from each other, and overwrite no input.

    As an exception, `output` may replace the file of a `pretrained_model` that was loaded whole.
    """
    if output is not None:
        is_partial = pretrained_model is not None and pretrained_model.vectors.data.is_partial
        protected = input_paths if is_partial else get_protected_paths(output, input_paths, True)
        validate_output_path(output, protected)
    if checkpoint is None:
        return
    if is_stream(checkpoint):
        raise OptionError(
            f"{format_option('checkpoint')} must be a file that can be read again, "
            f"not {checkpoint}."
        )
    if output is not None and os.path.realpath(output) == os.path.realpath(checkpoint):
        raise OptionError(
            f"{format_option('checkpoint', checkpoint)} and {format_option('output', output)} "
            "are the same file. Use different paths."
        )
    validate_output_path(checkpoint, input_paths)


def validate_disk_space(
    output: PathLike | None, checkpoint: PathLike | None, model_bytes: int, checkpoint_bytes: int
) -> None:
    if output is not None:
        validate_output_path(output, required_bytes=model_bytes)
    if checkpoint is not None:
        # The previous checkpoint stays on disk until the next one is complete.
        missing_copies = 1 if os.path.exists(checkpoint) else 2
        validate_output_path(checkpoint, required_bytes=missing_copies * checkpoint_bytes)


def save_model_with_fallback(model: Model, output: PathLike) -> None:
    """Save `model`. If that fails, save it in the temporary directory and raise FileError."""
    try:
        model.save(output)
    except FileError as error:
        fallback_path = Path(tempfile.gettempdir(), f"wordvane-rescued-{secrets.token_hex(4)}.wv")
        with suppress(OSError):
            fallback_path.touch(0o600, exist_ok=False)  # Other users can list this directory.
            try:
                model.save(fallback_path)
            except FileError:
                fallback_path.unlink()
        if fallback_path.exists():
            raise FileError(
                f"{error} The model is not lost: it is saved as {fallback_path}."
            ) from error
        raise
