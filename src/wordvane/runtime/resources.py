"""The CPUs, memory, mounts and cache directory that are available to this process."""

import math
import mmap
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_PROC_SELF_DIRECTORY = Path("/proc/self")


class Mount(NamedTuple):
    """One line of /proc/self/mountinfo."""

    mount_point: Path
    root: str  # This directory of the mounted filesystem appears at `mount_point`.
    filesystem_type: str
    options: list[str]


def _read_proc_lines(file_name: str) -> list[str]:
    """Return the lines of /proc/self/`file_name`, or an empty list if it is not available."""
    if sys.platform == "linux":
        with suppress(OSError):
            return os.fsdecode((_PROC_SELF_DIRECTORY / file_name).read_bytes()).splitlines()
    return []


def _decode_octal_escapes(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), text)


def iterate_mounts() -> Iterator[Mount]:
    """Yield the mounts that this process sees on Linux, and nothing on other systems."""
    for line in _read_proc_lines("mountinfo"):
        fields = [_decode_octal_escapes(field) for field in line.split(" ")]
        yield Mount(Path(fields[4]), fields[3], fields[-3], fields[-1].split(","))


def _iterate_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield the directories of this process's cgroup for `controller`, and of its ancestors.

    Slurm and systemd nest their cgroups, and the limits of every ancestor apply.
    """
    cgroup_paths: dict[str, str] = {}  # The key is a cgroup v1 controller, or "" for cgroup v2.
    for line in _read_proc_lines("cgroup"):
        _, controllers, cgroup_path = line.split(":", 2)
        cgroup_paths |= dict.fromkeys(controllers.split(","), cgroup_path)
    for mount in iterate_mounts():
        is_v1 = mount.filesystem_type == "cgroup" and controller in mount.options
        if is_v1 or mount.filesystem_type == "cgroup2":
            path = Path(cgroup_paths.get(controller if is_v1 else "", "/"))
            subpath = path.relative_to(mount.root) if path.is_relative_to(mount.root) else Path()
            yield from (mount.mount_point / ancestor for ancestor in (subpath, *subpath.parents))


def _read_cgroup_limits(controller: str, *file_names: str) -> Iterator[list[int]]:
    """Yield the integers in `file_names` for each enclosing cgroup that sets a limit there."""
    for directory in _iterate_cgroup_directories(controller):
        with suppress(OSError, ValueError):  # A file contains "max" if there is no limit.
            texts = [(directory / file_name).read_text() for file_name in file_names]
            yield [int(number) for text in texts for number in text.split()]


def count_available_cpus() -> int:
    """Return the number of CPUs that the affinity mask and the cgroup quotas allow."""
    cpu_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [
        *_read_cgroup_limits("cpu", "cpu.max"),
        *_read_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    cpu_limits = [math.ceil(quota / period) for quota, period in quotas if quota > 0]
    return min([cpu_count or 1, *cpu_limits])


def get_available_memory() -> int:
    """Return the bytes that this process can still allocate, given RAM, swap and its limits."""
    import psutil

    process = psutil.Process()
    usage = process.memory_info()
    total_bytes = psutil.virtual_memory().total
    with suppress(RuntimeError, OSError):  # This fails if Windows performance counters are off.
        total_bytes += psutil.swap_memory().total
    remaining_bytes = [total_bytes - usage.rss]
    if hasattr(psutil, "RLIMIT_AS"):
        address_space_limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_space_limit > 0:
            remaining_bytes.append(address_space_limit - usage.vms)
    for file_name in ("memory.max", "memory.limit_in_bytes"):
        for (limit,) in _read_cgroup_limits("memory", file_name):
            remaining_bytes.append(limit - usage.rss + usage.shared)
    return int(min(remaining_bytes))


def release_pages(address: int, byte_count: int) -> None:
    """Return the whole pages in a memory range to Linux, discarding their contents.

    The range stays allocated. On other systems this does nothing.
    """
    start = address + -address % mmap.PAGESIZE
    end = (address + byte_count) // mmap.PAGESIZE * mmap.PAGESIZE
    if sys.platform == "linux" and start < end:
        import ctypes

        ctypes.CDLL(None).madvise(
            ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED
        )


def get_cache_directory() -> Path:
    """Return $WORDVANE_CACHE if it is set, and otherwise the platform's user cache directory."""
    import platformdirs

    return Path(os.environ.get("WORDVANE_CACHE") or platformdirs.user_cache_dir("wordvane"))
