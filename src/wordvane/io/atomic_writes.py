"""Atomic writing of output files, with checks that an output never replaces an input."""

import errno
import os
import re
import secrets
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from wordvane.errors import FileError, is_closed_pipe, wrap_file_errors
from wordvane.io.streams import STDIO_PATH, PathLike
from wordvane.runtime.resources import iterate_mounts

# An empty, unlocked temporary directory of this age belongs to no running process.
_STALE_DIRECTORY_AGE_SECONDS = 60
# On Windows, a rename fails while a virus scanner or a search indexer has the file open.
_RENAME_RETRY_DELAYS_SECONDS = (0.05, 0.2, 0.75, 2)
_TEMPORARY_NAME_PATTERN = re.compile(r"\.wordvane-[0-9a-f]{16}")
_MAX_SYMLINK_DEPTH = 40  # Linux follows at most this many symbolic links too.
_STDIN_DESCRIPTOR = 0
_STDOUT_DESCRIPTOR = 1


def validate_output_path(
    path: PathLike, inputs: Iterable[Path] = (), required_bytes: int = 0
) -> None:
    """Raise FileError if `path` is one of `inputs`, or if `required_bytes` cannot be written to it.

    Call this before a long computation, so that its result is not lost to an unwritable path.
    """
    with wrap_file_errors(f"write {path}"):
        if _is_input_file(path, inputs):
            raise FileError(f"{path} is also an input. Choose another name for the output.")
        if is_stream(path):
            return
        with _create_temporary_path(Path(path)) as temporary_path:
            temporary_path.touch()
            # Some file systems can create files but cannot rename them.
            _rename_file_with_retry(temporary_path, temporary_path.with_name(".renamed"))
            available_bytes = _get_available_bytes(temporary_path.parent)
        if required_bytes > available_bytes:
            raise FileError(
                f"{path} will need {required_bytes / 1e6:,.1f} MB, but only "
                f"{available_bytes / 1e6:,.1f} MB are available. Free some disk space, or write "
                "it to another location."
            )


def _is_input_file(path: PathLike, inputs: Iterable[Path]) -> bool:
    descriptor = _resolve_file_descriptor(path)
    if descriptor is None and not os.path.exists(path):
        return False
    output_stat = os.stat(path if descriptor is None else descriptor)
    if not stat.S_ISREG(output_stat.st_mode):
        return False
    for input_path in inputs:
        with suppress(OSError):  # An unreadable input is reported when it is read.
            input_stat = os.stat(_STDIN_DESCRIPTOR if input_path == STDIO_PATH else input_path)
            if os.path.samestat(output_stat, input_stat):
                return True
    return False


def _get_available_bytes(directory: Path) -> float:
    """Return the free disk space, capped by the process's limit on the size of a file."""
    usage = shutil.disk_usage(directory)
    free_bytes = usage.free if usage.total else float("inf")  # Some network mounts report 0 of 0.
    if sys.platform != "win32":
        import resource

        size_limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
        if size_limit != resource.RLIM_INFINITY:
            return min(free_bytes, size_limit)
    return free_bytes


def is_stream(path: PathLike) -> bool:
    """Return whether `path` is standard output, a pipe or a device, and so cannot be replaced."""
    with suppress(OSError):
        mode = os.stat(path).st_mode
        if stat.S_ISFIFO(mode) or stat.S_ISCHR(mode):
            return True
    return _resolve_file_descriptor(path) is not None


def is_standard_output(path: PathLike) -> bool:
    return _resolve_file_descriptor(path) == _STDOUT_DESCRIPTOR


def _resolve_file_descriptor(path: PathLike) -> int | None:
    """Return the file descriptor that a path such as /dev/stdout refers to, or None.

    Such a path must be written through its descriptor, because reopening it truncates the file.
    """
    if os.fspath(path) == "-":
        return _STDOUT_DESCRIPTOR
    descriptor_directory = os.path.realpath("/dev/fd")
    path = Path(path)
    for _ in range(_MAX_SYMLINK_DEPTH):
        if path.name.isdecimal() and os.path.realpath(path.parent) == descriptor_directory:
            return int(path.name)
        if not os.path.islink(path):
            break
        path = path.parent / path.readlink()
    return None


@contextmanager
def open_output(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that replaces `path` if the block succeeds. Streams are written directly."""
    with wrap_file_errors(f"write {path}"), ExitStack() as stack:
        if (descriptor := _resolve_file_descriptor(path)) is not None:
            yield stack.enter_context(_open_file_descriptor(descriptor))
        else:
            write_path = path if is_stream(path) else stack.enter_context(replace_atomically(path))
            yield stack.enter_context(open(write_path, "wb"))


@contextmanager
def _open_file_descriptor(descriptor: int) -> Iterator[IO[bytes]]:
    try:
        if sys.stdout:
            sys.stdout.flush()  # Text that was printed earlier must precede this output.
        with open(descriptor, "wb", closefd=False) as stream:
            yield stream
    except OSError as error:
        if is_closed_pipe(error):
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from error
        raise


@contextmanager
def replace_atomically(path: PathLike) -> Iterator[Path]:
    """Provide a temporary path, and rename it to `path` if the block succeeds.

    The old file is unchanged until then, and existing memory maps of it stay valid afterwards.
    If `path` is a stream, the temporary file is copied into it.
    """
    with wrap_file_errors(f"write {path}"):
        if is_stream(path):
            with tempfile.TemporaryDirectory() as directory:
                temporary_path = Path(directory, "output")
                yield temporary_path
                with open(temporary_path, "rb") as file, open_output(path) as stream:
                    shutil.copyfileobj(file, stream)
            return
        target = Path(path).resolve()  # A symbolic link is kept, and its target is replaced.
        with _create_temporary_path(Path(path)) as temporary_path:
            yield temporary_path
            _fsync_file(temporary_path)
            # A library may have set its own permissions on the file. Use those of the old file,
            # or those of the temporary directory, which reflect the user's umask.
            permission_source = target if target.exists() else temporary_path.parent
            with suppress(OSError):  # Some file systems have no permissions.
                temporary_path.chmod(permission_source.stat().st_mode & 0o666)
            _rename_file_with_retry(temporary_path, target)


def _rename_file_with_retry(source: Path, target: Path) -> None:
    if sys.platform == "win32":
        for delay in _RENAME_RETRY_DELAYS_SECONDS:
            with suppress(PermissionError):
                return os.replace(source, target)
            time.sleep(delay)
    os.replace(source, target)


def _fsync_file(path: Path) -> None:
    """Flush the file to disk, unless its file system does not support fsync."""
    with open(path, "rb+") as file:
        try:
            os.fsync(file.fileno())
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
                raise


@contextmanager
def _create_temporary_path(path: Path) -> Iterator[Path]:
    """Provide a path with the same filename as `path`, in a new hidden directory next to it.

    The directory holds a lock file, so that other processes do not remove it as stale.
    """
    from filelock import FileLock

    target = Path(os.path.realpath(path))
    _validate_target_replaceable(path, target)
    _remove_stale_directories(target.parent)
    directory = target.with_name(f".wordvane-{secrets.token_hex(8)}")
    directory.mkdir()
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, directory, ignore_errors=True)
        # A failure to lock is ignored. On a file system without locks, other processes cannot lock
        # the directory either, so they never remove it as stale.
        with suppress(OSError, NotImplementedError):
            stack.enter_context(FileLock(directory / ".lock"))
        yield directory / target.name


def _validate_target_replaceable(path: Path, target: Path) -> None:
    """Raise FileError if a rename cannot create or replace `target`, the real path of `path`."""
    if not target.parent.is_dir():
        raise FileError(
            f"Cannot write {path}: there is no directory {path.parent}. Create it first."
        )
    if not os.path.lexists(target):
        return
    if not target.is_file():
        raise FileError(f"{path} is not a regular file. Pass the name of a file to write.")
    if sys.platform == "win32":
        if not os.access(target, os.W_OK):
            raise FileError(f"{path} is read-only. Choose another name for the output.")
        try:
            _rename_file_with_retry(target, target)
        except PermissionError as error:
            raise FileError(
                f"{path} is open in a program, or you lack permission to replace it. Close it, or "
                "choose another name for the output."
            ) from error
    # In a directory with the sticky bit, such as /tmp, only root and the owners may replace a file.
    directory_stat = target.parent.stat()
    is_sticky = directory_stat.st_mode & stat.S_ISVTX
    if is_sticky and os.geteuid() not in (0, directory_stat.st_uid, target.stat().st_uid):
        raise FileError(f"{path} belongs to another user. Choose another name for the output.")
    if any(mount.mount_point == target for mount in iterate_mounts()):
        raise FileError(
            f"{path} is a mount point, so it cannot be replaced. Mount its directory instead."
        )


def _remove_stale_directories(parent: Path) -> None:
    """Remove the temporary directories that killed processes left in `parent`.

    A running process locks its directory before it writes data there, so a directory is stale if
    it is unlocked, and either contains data or is old.
    """
    from filelock import FileLock

    for directory in parent.glob(".wordvane-*"):
        with suppress(OSError, NotImplementedError):
            if directory.is_symlink() or not _TEMPORARY_NAME_PATTERN.fullmatch(directory.name):
                continue
            age_seconds = time.time() - directory.stat().st_mtime
            has_data = len(os.listdir(directory)) > 1
            if has_data or age_seconds > _STALE_DIRECTORY_AGE_SECONDS:
                # This raises an OSError if the directory is in use. The lock is released at once,
                # because Windows cannot delete a lock file that is held.
                with FileLock(directory / ".lock", blocking=False):
                    pass
                shutil.rmtree(directory, ignore_errors=True)
