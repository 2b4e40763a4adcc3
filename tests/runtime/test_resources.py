"""Resource limits, tested on a simulated /proc/self and cgroup filesystem."""

import mmap
import os
import sys
from typing import NamedTuple

import numpy as np
import psutil
import pytest

import wordvane
from samples import train_small_model
from wordvane.runtime import resources


class CgroupVersion(NamedTuple):
    cgroup_template: str
    mountinfo_template: str
    limited_files: dict[str, str]
    unlimited_files: dict[str, str]


JOB_CGROUP = "slurm/job 7"
PROCESS_CGROUP = f"{JOB_CGROUP}/step"
UNRELATED_CGROUP = "slurm/other job"
CGROUP_VERSIONS = {
    "v2": CgroupVersion(
        "0::/{path}",
        "30 1 0:1 {root} {mount_point} rw shared:9 - cgroup2 cgroup2 rw",
        {"memory.max": "3000000000", "cpu.max": "250000 100000"},
        {"memory.max": "max", "cpu.max": "max 100000"},
    ),
    "v1": CgroupVersion(
        "5:pids:/\n4:memory,cpu,cpuacct:/{path}",
        "30 1 0:1 {root} {mount_point} rw - cgroup cgroup rw,memory,cpu,cpuacct",
        {
            "memory.limit_in_bytes": "3000000000",
            "cpu.cfs_quota_us": "250000",
            "cpu.cfs_period_us": "100000",
        },
        {
            "memory.limit_in_bytes": str(2**63 - 4096),
            "cpu.cfs_quota_us": "-1",
            "cpu.cfs_period_us": "100000",
        },
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has cgroups")
@pytest.mark.parametrize("root", ["", "docker/1f/"])
@pytest.mark.parametrize("limited_cgroup", [JOB_CGROUP, PROCESS_CGROUP, "", UNRELATED_CGROUP])
@pytest.mark.parametrize("version", CGROUP_VERSIONS.values(), ids=CGROUP_VERSIONS)
def test_the_limits_of_all_ancestor_cgroups_apply(
    version, limited_cgroup, root, tmp_path, monkeypatch
):
    mount_point = tmp_path / "cgroup mount"
    for cgroup in ("", "slurm", JOB_CGROUP, PROCESS_CGROUP, UNRELATED_CGROUP):
        (mount_point / cgroup).mkdir()
        files = version.limited_files if cgroup == limited_cgroup else version.unlimited_files
        for name, text in files.items():
            (mount_point / cgroup / name).write_text(f"{text}\n")
    cgroup_text = version.cgroup_template.format(path=root + PROCESS_CGROUP)
    mountinfo_text = version.mountinfo_template.format(
        root="/" + root.rstrip("/"), mount_point=str(mount_point).replace(" ", "\\040")
    )
    (tmp_path / "cgroup").write_text(cgroup_text + "\n")
    (tmp_path / "mountinfo").write_text(mountinfo_text)
    monkeypatch.setattr(resources, "_PROC_SELF_DIRECTORY", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    is_limited = limited_cgroup != UNRELATED_CGROUP
    assert resources.count_available_cpus() == (3 if is_limited else 64)
    assert (resources.get_available_memory() < 3e9) == is_limited
    if is_limited:
        with pytest.raises(wordvane.TrainingError, match=r"of memory, but .* GB are available"):
            train_small_model([list(range(40_000))], dim=10_000)


def test_available_memory_omits_swap_if_its_size_is_unknown(monkeypatch):
    def raise_counter_error():
        raise RuntimeError("Performance counters may be disabled.")

    monkeypatch.setattr(psutil, "swap_memory", raise_counter_error)
    assert 0 < resources.get_available_memory() < psutil.virtual_memory().total


@pytest.mark.skipif(sys.platform != "linux", reason="release_pages acts only on Linux")
def test_only_whole_pages_inside_the_range_are_released():
    memory = np.ones(20 * mmap.PAGESIZE, np.uint8)
    page_start = -memory.ctypes.data % mmap.PAGESIZE
    resources.release_pages(memory.ctypes.data + page_start + 1, 5 * mmap.PAGESIZE)
    zeroed_offsets = np.flatnonzero(memory == 0)
    assert zeroed_offsets[0] == page_start + mmap.PAGESIZE
    assert len(zeroed_offsets) == 4 * mmap.PAGESIZE
