"""Outputs never replace inputs, can be written to any stream or mount, and are checked early."""

import errno
import gzip
import io
import os
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pyarrow import parquet

import wordvane
from samples import (
    IS_WINDOWS,
    make_topic_documents,
    run_python,
    skip_on_windows,
    start_command,
    train_small_model,
    write_lines,
)
from wordvane import FileError, Model, WordvaneError
from wordvane.compat.gensim import LineSentence, Word2Vec
from wordvane.io import atomic_writes
from wordvane.runtime.resources import Mount

DOCUMENTS = make_topic_documents()


@pytest.fixture(autouse=True)
def working_directory(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(Path("text.txt"), DOCUMENTS)
    write_lines(Path("words.txt"), ["red1"])
    model.save("m.wv")
    model.vectors.save("glove.txt", "glove")
    return tmp_path


def read_all_files():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def fail_if_training_starts(progress):
    pytest.fail("Training began.")


@pytest.mark.parametrize(
    "options",
    [
        {"output": "text.txt"},
        pytest.param({"output": "link"}, marks=skip_on_windows("links for ordinary users")),
        {"start_from": "glove.txt", "output": "glove.txt"},
        {"start_from": "m.wv", "checkpoint": "m.wv"},
        {"start_from": "m.wv", "freeze": "words.txt", "output": "words.txt"},
        {"stop_words": "words.txt", "output": "./words.txt"},
        {"held_out": "words.txt", "checkpoint": "words.txt"},
    ],
    ids=str,
)
def test_training_does_not_overwrite_an_input(options, train_on_file):
    if not IS_WINDOWS:
        os.symlink("text.txt", "link")
    original_files = read_all_files()
    with pytest.raises(WordvaneError, match="also an input"):
        train_on_file("text.txt", **options)
    assert read_all_files() == original_files


@pytest.mark.parametrize(
    "action",
    [
        lambda: train_small_model("text.txt").save("text.txt"),
        lambda: train_small_model("text.txt").vectors.save("text.txt", "glove"),
        lambda: train_small_model(
            DOCUMENTS, dim=24, start_from=wordvane.load("glove.txt"), output="glove.txt"
        ),
        lambda: Word2Vec(corpus_file="text.txt", sg=1, epochs=30).wv.save_word2vec_format(
            "text.txt"
        ),
        lambda: train_small_model(LineSentence("text.txt")).save("text.txt"),
        lambda: train_small_model(open("text.txt")).save("text.txt"),  # noqa: SIM115
        lambda: train_small_model(
            DOCUMENTS, dim=24, start_from=wordvane.load("m.wv", limit=9)
        ).save("m.wv"),
        lambda: wordvane.prepare("text.txt").save("text.txt"),
        lambda: wordvane.load("glove.txt").save("glove.txt", "glove", top=5),
        lambda: wordvane.load("m.wv").save("m.wv"),  # This would discard the output layer.
        lambda: Model.load("glove.txt").save("glove.txt"),
        lambda: wordvane.explore("m.wv", output="m.wv"),
        lambda: wordvane.explore(wordvane.load("m.wv"), top=9, progress=False).save("m.wv"),
    ],
)
def test_saving_an_object_does_not_overwrite_its_input_files(action):
    original_files = read_all_files()
    with pytest.raises(FileError, match="also an input"):
        action()
    assert read_all_files() == original_files


def test_commands_do_not_overwrite_an_input(cli):
    shutil.copy("m.wv", "m.png")
    shutil.copy("glove.txt", "v.words.txt")
    original_files = read_all_files()
    for arguments in (
        "export glove.txt glove.txt --format glove",
        "export m.wv m.wv --format native",
        "export v.words.txt v.npy --format npy",
        "plot m.wv --compare m.png -o m.png",
        "explore m.wv -o m.wv",
        "prepare text.txt -o text.txt",
    ):
        assert "also an input" in cli(*arguments.split()).stderr
    with open("text.txt") as text:
        process = start_command("train", "-", "-o", "text.txt", stdin=text)
        assert "also an input" in process.communicate()[1]
    assert read_all_files() == original_files


def test_native_file_can_be_updated_in_place(train_on_file, model):
    assert train_on_file("text.txt", "m.wv", start_from="m.wv").vectors.counts.sum() == 30_000
    Model.load("m.wv").save("m.wv")
    model.vectors.save("v.wv")
    wordvane.load("v.wv").unit_length().save("v.wv")
    with pytest.raises(FileError, match="also an input"):
        wordvane.load("v.wv").save("v.wv", top=5)


def test_loaded_files_can_be_replaced_and_deleted(model):
    wordvane.prepare(["a b"]).save("corpus.wvc")
    corpus = wordvane.prepare("corpus.wvc")
    vectors = wordvane.load("m.wv")
    wordvane.prepare(["c d"]).save("corpus.wvc")
    train_small_model(DOCUMENTS, output="m.wv")
    os.remove("corpus.wvc")
    os.remove("m.wv")
    assert list(corpus) == [["a", "b"]]
    assert np.array_equal(vectors.matrix, model.vectors.matrix)


@pytest.mark.skipif(not IS_WINDOWS, reason="other systems replace a file that is open")
def test_open_output_file_is_rejected_before_training_or_retried(model, monkeypatch):
    with open("m.wv", "rb") as open_file:
        monkeypatch.setattr(atomic_writes.time, "sleep", lambda _: None)
        with pytest.raises(FileError, match="open in a program"):
            train_small_model(DOCUMENTS, output="m.wv", callbacks=[fail_if_training_starts])
        monkeypatch.setattr(atomic_writes.time, "sleep", lambda _: open_file.close())
        model.save("m.wv")
        assert open_file.closed


@pytest.mark.parametrize("name", ["-"] if IS_WINDOWS else ["/dev/stdout", "/dev/fd/1", "-"])
def test_standard_output_is_appended_to_or_streamed(name):
    command = ("export", "m.wv", name, "--format=glove")
    expected = Path("glove.txt").read_text()
    with open("words.txt", "a") as file:
        assert start_command(*command, stdout=file).communicate()[1] == ""
    assert Path("words.txt").read_text() == "red1\n" + expected
    assert start_command(*command, stdout=subprocess.PIPE).communicate() == (expected, "")


def test_appending_to_the_input_is_rejected():
    with open("glove.txt", "a") as file:
        process = start_command("export", "glove.txt", "-", "--format=glove", stdout=file)
        assert "also an input" in process.communicate()[1]


def test_closed_pipe_ends_the_export_without_an_error_message():
    wordvane.Vectors.from_matrix(range(9999), np.ones((9999, 50))).save("big.wv")
    process = start_command("export", "big.wv", "-", "--format=glove", stdout=subprocess.PIPE)
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)


def write_through_pipe(name, write):
    os.mkfifo(name)
    received = []
    reader = threading.Thread(target=lambda: received.append(Path(name).read_bytes()), daemon=True)
    reader.start()
    write(name)
    reader.join(60)
    assert Path(name).is_fifo()
    return received[0]


@skip_on_windows("mkfifo")
def test_single_file_formats_can_be_written_to_named_pipes(model):
    assert write_through_pipe("a", model.save) == Path("m.wv").read_bytes()
    compressed = write_through_pipe("b.gz", lambda name: model.vectors.save(name, "glove"))
    assert gzip.decompress(compressed) == Path("glove.txt").read_bytes()
    table = write_through_pipe("c", lambda name: model.vectors.save(name, "parquet"))
    assert parquet.read_table(io.BytesIO(table))["word"].to_pylist() == model.vectors.words
    Path("d.wv").write_bytes(
        write_through_pipe("d", lambda name: train_small_model(DOCUMENTS, output=name))
    )
    assert len(Model.load("d.wv").history) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("export m.wv . --format npy", "not a regular file"),
        ("export m.wv .. --format glove", "not a regular file"),
        ("export m.wv - --format npy", "several files"),
        ("export m.wv text.txt --format projector", "no directory"),
        ("train text.txt -o - --json", "share standard output"),
        (f"train text.txt -o a.wv --checkpoint {os.devnull}", "read again"),
        (f"train text.txt -o {'x' * 300}", "Cannot write" if IS_WINDOWS else "too long"),
    ],
)
def test_invalid_output_is_rejected_before_reading_the_corpus(arguments, message, cli):
    original_files = read_all_files()
    result = cli(*arguments.split())
    assert message in result.stderr
    assert "Corpus:" not in result.stderr
    assert read_all_files() == original_files


def make_failing_function(error_code):
    def raise_os_error(*_, **__):
        raise OSError(error_code, os.strerror(error_code))

    return raise_os_error


@pytest.mark.parametrize(
    ("function_name", "error_code"),
    [
        ("os.chmod", errno.EPERM),
        pytest.param("os.fchmod", errno.ENOTSUP, marks=skip_on_windows("fchmod")),
        pytest.param("fcntl.flock", errno.ENOLCK, marks=skip_on_windows("flock")),
        pytest.param("fcntl.flock", errno.ENOSYS, marks=skip_on_windows("flock")),
        ("os.fsync", errno.EINVAL),
    ],
)
def test_output_is_written_when_a_system_call_is_unsupported(
    function_name, error_code, train_on_file, monkeypatch
):
    monkeypatch.setattr(function_name, make_failing_function(error_code))
    original_files = set(os.listdir())
    assert len(train_on_file("text.txt", "m.wv", epochs=2, checkpoint="c").history) == 2
    assert set(os.listdir()) == original_files | {"c"}


@pytest.mark.parametrize("option_name", ["output", "checkpoint"])
def test_insufficient_disk_space_is_detected_before_training(option_name, monkeypatch):
    train_small_model(DOCUMENTS, output="sized.wv")
    disk_usage = SimpleNamespace(total=10**9, free=os.path.getsize("sized.wv") // 2)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk_usage)
    with pytest.raises(FileError, match="MB are available"):
        train_small_model(DOCUMENTS, callbacks=[fail_if_training_starts], **{option_name: "new"})
    disk_usage.total = disk_usage.free = 0  # Some network mounts report this.
    train_small_model(DOCUMENTS, **{option_name: "new"})


@skip_on_windows("setrlimit")
def test_file_size_limit_is_detected_before_training():
    code = """
import resource, samples, wordvane
corpus = wordvane.prepare("text.txt")
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
try:
    samples.train_small_model(corpus, dim=1000, output="new.wv", callbacks=[print])
except wordvane.FileError as error:
    print(error)
"""
    assert run_python(code, PYTHONDONTWRITEBYTECODE=1).stdout.startswith("new.wv will need 0.7 MB")


@skip_on_windows("bind mounts or sticky directories")
def test_irreplaceable_output_is_detected_before_training(working_directory, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            atomic_writes,
            "iterate_mounts",
            lambda: [Mount(working_directory / "m.wv", "/m.wv", "ext4", [])],
        )
        with pytest.raises(FileError, match="is a mount point"):
            train_small_model(DOCUMENTS, output="m.wv", callbacks=[fail_if_training_starts])
    working_directory.chmod(0o1777)
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(FileError, match="another user"):
        train_small_model(DOCUMENTS, output="m.wv", callbacks=[fail_if_training_starts])


def test_model_is_saved_to_a_temporary_file_if_the_output_fails(working_directory, monkeypatch):
    os.mkdir("out")
    os.mkdir("tmp")
    monkeypatch.setattr(tempfile, "tempdir", str(working_directory / "tmp"))
    with pytest.raises(FileError, match=r"no directory.*not lost") as raised:
        train_small_model(
            DOCUMENTS, epochs=1, output="out/m.wv", callbacks=[lambda _: os.rmdir("out")]
        )
    (fallback_path,) = (working_directory / "tmp").glob("wordvane-*")
    assert str(fallback_path) in str(raised.value)
    assert IS_WINDOWS or fallback_path.stat().st_mode & 0o777 == 0o600
    assert np.array_equal(
        wordvane.load(fallback_path).matrix, train_small_model(DOCUMENTS, epochs=1).vectors.matrix
    )


def test_exported_vectors_can_be_piped_into_a_query():
    process = start_command("similar", "-", "red1", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.communicate(Path("glove.txt").read_text())[0].startswith("red")
