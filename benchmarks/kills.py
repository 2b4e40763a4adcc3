"""Test crash safety by killing a checkpointed training run at 50 random times.

After every kill, the saved model must be intact and the next run must be able to resume. The script
also reports the temporary directories that the killed processes leave behind.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import wordvane
from common import WORK_DIRECTORY, extract_corpus_file, run_wordvane, warm_up_kernels

KILL_COUNT = 50


def run_and_kill(arguments, delay_seconds):
    """Start wordvane, kill it after `delay_seconds`, and return its exit code.

    The code is negative if the signal ended the process, and 0 if it had already succeeded.
    """
    command = [sys.executable, "-m", "wordvane", *map(str, arguments)]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    time.sleep(delay_seconds)
    process.kill()
    return process.wait()


def check_crash_safety(directory):
    model_path = directory / "model.wv"
    checkpoint_path = directory / "run.ckpt"
    arguments = ["train", extract_corpus_file(max_lines=2000), "-o", model_path, "--quiet"]
    arguments += ["--dim=500", "--epochs=4", "--min-count=1"]
    arguments += ["--checkpoint", checkpoint_path, "--checkpoint-every=0"]
    full_run_seconds = run_wordvane(*arguments).elapsed_seconds
    expected_bytes = model_path.read_bytes()
    checkpoint_path.unlink()

    rng = random.Random(0)
    leftover_counts = []
    for _ in range(KILL_COUNT):
        exit_code = run_and_kill(arguments, full_run_seconds * rng.uniform(0.3, 0.8))
        if exit_code > 0:
            sys.exit(f"A run failed with exit code {exit_code} instead of resuming.")
        assert model_path.read_bytes() == expected_bytes
        assert len(wordvane.load(model_path)) > 0
        leftover_counts.append(len(list(directory.glob(".wordvane-*"))))
        if exit_code == 0:
            checkpoint_path.unlink()  # The run finished, so the next one starts from the beginning.

    run_wordvane(*arguments)
    assert model_path.read_bytes() == expected_bytes
    print(
        f"{sum(count > 0 for count in leftover_counts)} of {KILL_COUNT} kills left a temporary "
        f"directory, and at most {max(leftover_counts)} existed at a time."
    )
    print("Files after the next complete run:", *os.listdir(directory))


if __name__ == "__main__":
    warm_up_kernels()
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as temporary_directory:
        check_crash_safety(Path(temporary_directory))
