"""Tests of wordvane's own file format."""

import os
import random
import time

import numpy as np
import pytest
from safetensors.numpy import load_file

import wordvane
from samples import run_python, skip_on_windows, start_command
from wordvane import FormatError, Model, Vectors
from wordvane.storage.native import container


def test_model_round_trips_and_is_memory_mapped(model, model_file):
    loaded = Model.load(model_file)
    assert (loaded.history, loaded.options) == (model.history, model.options)
    assert loaded.predict(["red1"]) == model.predict(["red1"])
    assert not loaded.vectors.data.matrix.flags.owndata
    assert np.array_equal(load_file(model_file)["vectors"], model.vectors.matrix)


def test_any_string_key_round_trips(tmp_path):
    keys = ["a b", "line\nend", "\0", "😀", "x" * 1000, "", "\ud800"]
    Vectors.from_matrix(keys, np.eye(7)).save(tmp_path / "m.wv")
    assert wordvane.load(tmp_path / "m.wv").words == keys


def test_bit_flips_and_truncation_are_detected(model_file, tmp_path):
    original_bytes = model_file.read_bytes()
    rng = random.Random(0)
    for offset in [*range(100), *rng.sample(range(len(original_bytes)), 100)]:
        flipped = bytearray(original_bytes)
        flipped[offset] ^= 1 << rng.randrange(8)
        for corrupt_bytes in (flipped, original_bytes[:offset]):
            (tmp_path / "m.wv").write_bytes(corrupt_bytes)
            with pytest.raises(FormatError):
                wordvane.load(tmp_path / "m.wv")


def test_newer_format_version_is_rejected(model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", container.FORMAT_VERSION + 1)
        model.save(tmp_path / "m.wv")
    with pytest.raises(FormatError, match="Upgrade"):
        wordvane.load(tmp_path / "m.wv")


def test_mapped_file_stays_valid_when_it_is_overwritten(model, tmp_path):
    model.save(tmp_path / "m.wv")
    mapped = wordvane.load(tmp_path / "m.wv")
    Vectors.from_matrix(["a"], [[1]]).save(tmp_path / "m.wv")
    assert np.array_equal(mapped.matrix, model.vectors.matrix)


@pytest.mark.parametrize("format", ["native", "word2vec-text", "npy", "parquet"])
@skip_on_windows("setrlimit")
def test_failed_write_preserves_the_old_file(format, model_file, tmp_path):
    code = """
import resource, sys, wordvane
vectors = wordvane.load(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
try:
    vectors.save(*sys.argv[2:])
except wordvane.FileError as error:
    print(error)
"""
    (tmp_path / "old").write_text("old")
    assert (
        "Cannot write"
        in run_python(code, model_file, tmp_path / "old", format, PYTHONDONTWRITEBYTECODE=1).stdout
    )
    assert (os.listdir(tmp_path), (tmp_path / "old").read_text()) == (["old"], "old")


def test_killed_saves_preserve_the_old_file_and_are_cleaned_up(tmp_path):
    vectors = Vectors.from_matrix(range(100_000), np.ones((100_000, 100)))
    for name in ("from.wv", "to.wv"):
        vectors.save(tmp_path / name)
    for _ in range(3):
        process = start_command(
            "export", tmp_path / "from.wv", tmp_path / "to.wv", "--format=native"
        )
        stale_files = set(tmp_path.glob(".wordvane-*/to.wv"))
        while process.poll() is None and set(tmp_path.glob(".wordvane-*/to.wv")) <= stale_files:
            time.sleep(0.001)
        process.kill()
        process.communicate()
        assert len(wordvane.load(tmp_path / "to.wv")) == 100_000
    # A process that is killed just after its rename leaves a directory without data, which is
    # removed only once it is a minute old.
    for directory in tmp_path.glob(".wordvane-*"):
        if not (directory / "to.wv").exists():
            os.utime(directory, (0, 0))
    vectors.save(tmp_path / "to.wv")
    assert sorted(os.listdir(tmp_path)) == ["from.wv", "to.wv"]


def test_unknown_safetensors_layout_is_rejected(model, tmp_path, monkeypatch):
    import safetensors.numpy

    save = safetensors.numpy.save_file
    monkeypatch.setattr(
        safetensors.numpy, "save_file", lambda tensors, path, _: save(tensors, path)
    )
    with pytest.raises(wordvane.FileError, match="version of safetensors"):
        model.save(tmp_path / "m.wv")
    assert not os.listdir(tmp_path)
