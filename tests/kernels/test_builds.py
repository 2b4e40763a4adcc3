"""Kernel compilation with other compiler settings and CPU targets, and the kernel cache."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import wordvane
from samples import make_environment, run_python

TESTS_DIRECTORY = Path(__file__).parents[1]
TRAINING_SCRIPT = """
import hashlib, samples
model = samples.train_small_model(samples.make_topic_documents())
print(hashlib.md5(model.vectors.matrix.tobytes()).hexdigest())
"""
HUFFMAN_SCRIPT = """
import numpy as np
from wordvane.training.sampling_tables import build_huffman_paths
print(*build_huffman_paths(np.array([5, 2, 1]))[1])
"""
REQUIRES_X86 = pytest.mark.skipif(
    platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86 CPU"
)


@pytest.mark.parametrize(
    "variables",
    [
        pytest.param({"NUMBA_BOUNDSCHECK": 1}, id="bounds checks"),
        pytest.param({"WORDVANE_PLAIN_NUMBA": 1}, id="plain Numba"),
        pytest.param(
            {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"},
            id="AVX2",
            marks=REQUIRES_X86,
        ),
        pytest.param(
            {"NUMBA_CPU_NAME": "nehalem", "NUMBA_CPU_FEATURES": "+sse4.2"},
            id="128-bit",
            marks=REQUIRES_X86,
        ),
    ],
)
def test_kernel_tests_pass_with_other_compiler_settings(variables):
    test_files = [
        "kernels/test_step.py",
        "kernels/test_cbow_blocks.py",
        "kernels/test_generators.py",
        "kernels/test_ridge.py",
        "tokenization/test_tokenizers.py",
    ]
    if "NUMBA_BOUNDSCHECK" in variables:
        test_files.append("kernels/test_worker_loop.py")
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider"]
    command += [TESTS_DIRECTORY / name for name in test_files]
    environment = make_environment(**variables)
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]


def test_concurrent_first_runs_of_a_read_only_install_fill_the_cache(tmp_path):
    package_directory = tmp_path / "site" / "wordvane"
    # Wine 8 crashes in the default copy function, shutil.copy2.
    shutil.copytree(Path(wordvane.__file__).parent, package_directory, copy_function=shutil.copy)
    for path in [package_directory, *package_directory.rglob("*")]:
        path.chmod(0o555)
    variables = {
        "WORDVANE_CACHE": tmp_path / "cache",
        "PYTHONPATH": f"{package_directory.parent}{os.pathsep}{TESTS_DIRECTORY}",
    }
    command = [sys.executable, "-c", TRAINING_SCRIPT]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = make_environment(**variables)
    processes = [subprocess.Popen(command, env=environment, **pipes) for _ in range(2)]
    first_stdout, first_stderr = processes[0].communicate()
    second_stdout, _ = processes[1].communicate()
    cached_run = run_python(TRAINING_SCRIPT, **variables)
    assert first_stderr.count("Compiling the kernels") == 1
    assert cached_run.stderr == ""
    assert first_stdout == second_stdout == cached_run.stdout != ""
    assert not list(package_directory.rglob("*.nbi"))


def test_an_unwritable_cache_gives_a_warning_and_no_error(tmp_path):
    (tmp_path / "file").touch()
    code = "import wordvane; print(len(wordvane.prepare(['a b'])))"
    result = run_python(code, WORDVANE_CACHE=tmp_path / "file" / "cache")
    assert "WORDVANE_CACHE" in result.stderr
    assert result.stdout == "1\n"


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_cache_file_is_recompiled_and_replaced(suffix, tmp_path):
    first_run = run_python(HUFFMAN_SCRIPT, WORDVANE_CACHE=tmp_path)
    for path in tmp_path.rglob(f"*.{suffix}"):
        path.write_bytes(path.read_bytes()[:40])
    recompiled_run = run_python(HUFFMAN_SCRIPT, WORDVANE_CACHE=tmp_path)
    cached_run = run_python(HUFFMAN_SCRIPT, WORDVANE_CACHE=tmp_path)
    assert first_run.stdout == recompiled_run.stdout == cached_run.stdout
    assert "Compiling" in recompiled_run.stderr
    assert cached_run.stderr == ""
