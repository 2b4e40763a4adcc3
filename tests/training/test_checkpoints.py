"""Saving a run to a checkpoint, and resuming it."""

import random
import signal
import time

import pytest

import wordvane
from samples import (
    make_topic_documents,
    skip_on_windows,
    start_command,
    train_small_model,
    write_lines,
)

DOCUMENTS = make_topic_documents()
OTHER_DOCUMENTS = [text.replace("pink", "gold") for text in make_topic_documents(seed=1)]


class SimulatedCrash(Exception):
    pass


def crash_at_third_epoch(progress):
    if progress.epoch == 3:
        raise SimulatedCrash


@pytest.mark.parametrize(
    "options",
    [
        {"epochs": 5},
        {"epochs": 5, "subwords": True},
        {"steps": 2500, "optimizer": "adagrad"},
        {"epochs": 5, "held_out": OTHER_DOCUMENTS[:20], "workers": 1},
    ],
)
def test_resumed_run_writes_the_same_file_as_an_uninterrupted_run(options, tmp_path):
    train_small_model(DOCUMENTS, output=tmp_path / "uninterrupted.wv", **options)
    options = options | {"checkpoint": tmp_path / "run.ckpt", "checkpoint_every": 0}
    with pytest.raises(SimulatedCrash):
        train_small_model(DOCUMENTS, callbacks=[crash_at_third_epoch], **options)
    reports = []
    train_small_model(
        DOCUMENTS, output=tmp_path / "resumed.wv", callbacks=[reports.append], **options
    )
    assert reports[0].epoch == 3
    assert (tmp_path / "resumed.wv").read_bytes() == (tmp_path / "uninterrupted.wv").read_bytes()


@pytest.mark.parametrize(
    ("corpus", "options", "changed_name"),
    [
        (OTHER_DOCUMENTS, {}, "corpus"),
        (DOCUMENTS, {"seed": 2}, "seed"),
        (DOCUMENTS, {"epochs": None}, "epochs"),
        (DOCUMENTS, {"window": 3}, "window"),
        (DOCUMENTS, {"held_out": OTHER_DOCUMENTS[:9]}, "held_out"),
    ],
)
def test_checkpoint_of_another_run_is_rejected(corpus, options, changed_name, tmp_path):
    train_small_model(DOCUMENTS, checkpoint=tmp_path / "run.ckpt")
    with pytest.raises(wordvane.TrainingError, match=f"another run: its {changed_name} is"):
        train_small_model(corpus, checkpoint=tmp_path / "run.ckpt", **options)


def test_run_that_a_callback_stops_is_checkpointed(tmp_path):
    def stop_training(progress):
        raise wordvane.StopTraining

    options = {"epochs": 3, "checkpoint": tmp_path / "run.ckpt"}
    train_small_model(DOCUMENTS, callbacks=[stop_training], **options)
    reports = []
    train_small_model(DOCUMENTS, callbacks=[reports.append], **options)
    assert [progress.epoch for progress in reports] == [2, 3]


@skip_on_windows("way to send a signal to one process")
def test_run_resumed_after_sigint_sigterm_and_sigkill_writes_the_same_file(tmp_path):
    corpus = write_lines(tmp_path / "text.txt", DOCUMENTS)
    checkpoint = tmp_path / "run.ckpt"
    command = ["train", corpus, "--dim", 16, "--epochs", 800, "--workers", 2]
    resumable_command = [*command, "-o", tmp_path / "resumed.wv", "--checkpoint", checkpoint]
    for signal_number, exit_code, interval_seconds in [
        (signal.SIGINT, 130, 999),
        (signal.SIGTERM, 143, 999),
        (signal.SIGKILL, -9, 0),
    ]:
        previous_checkpoint = checkpoint.read_bytes() if checkpoint.exists() else b""
        process = start_command(*resumable_command, "--checkpoint-every", interval_seconds)
        assert any("epoch" in line and "%" in line for line in process.stderr)
        time.sleep(random.Random(signal_number).random() / 20)
        process.send_signal(signal_number)
        process.communicate()
        assert process.returncode == exit_code
        assert signal_number == signal.SIGKILL or checkpoint.read_bytes() != previous_checkpoint
    start_command(*resumable_command, "--checkpoint-every", 999).communicate()
    start_command(*command, "-o", tmp_path / "uninterrupted.wv").communicate()
    assert (tmp_path / "resumed.wv").read_bytes() == (tmp_path / "uninterrupted.wv").read_bytes()
