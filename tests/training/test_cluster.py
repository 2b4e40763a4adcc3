"""Distributed training, with real torchrun processes on the loopback interface."""

import gzip
import json
import re
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from queue import Queue

import numpy as np
import psutil
import pytest

import reference
import wordvane
from harness import create_config_and_backend
from samples import (
    compute_topic_purity,
    format_cli_flags,
    make_environment,
    make_topic_documents,
    train_small_model,
    write_lines,
)
from wordvane.pipeline.setup import TrainingSetup
from wordvane.runtime.process_group import ProcessGroup
from wordvane.storage.native import container
from wordvane.training.backends.selection import build_backend_schedule
from wordvane.training.config import RowStatistics
from wordvane.training.schedule import Workload

pytest.importorskip("torch", reason="needs the cluster extra")

from wordvane.training.backends.cluster.cluster_backend import ClusterBackend
from wordvane.training.backends.cluster.cluster_schedule import compute_max_merge_gains

TOPIC_DOCUMENTS = make_topic_documents()
TORCHRUN_COMMAND = [sys.executable, "-m", "torch.distributed.run"]


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def start_process(command, **variables):
    environment = make_environment(GLOO_SOCKET_IFNAME="lo", **variables)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*map(str, command)], env=environment, **pipes)


def start_torchrun(world_size, *arguments, max_restarts=0):
    launcher = [
        *TORCHRUN_COMMAND,
        f"--nproc-per-node={world_size}",
        "--master-addr=127.0.0.1",
        f"--master-port={find_free_port()}",
        f"--max-restarts={max_restarts}",
    ]
    return start_process([*launcher, "-m", "wordvane", "train", "--dim=16", *arguments])


def wait_for_success(process):
    stdout, stderr = process.communicate(timeout=300)
    assert process.returncode == 0, stderr
    return stdout, stderr


def run_torchrun(world_size, *arguments):
    return wait_for_success(start_torchrun(world_size, *arguments))


def start_unsupervised_ranks(*arguments_by_rank):
    """Start ranks without torchrun, which would kill the other ranks when one fails."""
    rendezvous = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": find_free_port(),
        "WORLD_SIZE": len(arguments_by_rank),
    }
    command = [sys.executable, "-m", "wordvane", "train", "--workers=1"]
    return [
        start_process([*command, *arguments], RANK=rank, **rendezvous)
        for rank, arguments in enumerate(arguments_by_rank)
    ]


def test_a_partitioned_file_gives_the_vocabulary_of_a_single_process(tmp_path):
    lines = [text.replace("red1 ", "ad hoc ") for text in TOPIC_DOCUMENTS]
    lines += ["臺灣大學的學生喜歡音樂"] * 9
    corpus = write_lines(tmp_path / "text.txt", lines)
    expected = train_small_model(lines, phrases=True).vectors
    flags = ("--phrases", "--epochs=3", "--json")
    stdout, stderr = run_torchrun(3, corpus, "-o", tmp_path / "m.wv", *flags)
    vectors = wordvane.load(tmp_path / "m.wv")
    assert vectors.words == expected.words
    assert vectors.counts.tolist() == expected.counts.tolist()
    assert vectors.data.tokenizer == expected.data.tokenizer
    assert json.loads(stdout)["corpus"]["documents"] == len(lines)
    assert vectors.most_similar("blue1")[0][0].startswith("blue")
    assert stderr.count("Trained") == 1


@pytest.mark.parametrize("flags", [["--workers=2", "--optimizer=adagrad"], ["--subwords"]])
def test_uneven_and_empty_partitions_train_every_example(flags, tmp_path):
    corpus_directory = tmp_path / "text"
    corpus_directory.mkdir()
    for name, lines in {"a.gz": TOPIC_DOCUMENTS[:1400], "b.gz": TOPIC_DOCUMENTS[1400:]}.items():
        (corpus_directory / name).write_bytes(gzip.compress("\n".join(lines).encode()))
    common_flags = ("--architecture=cbow", "--sample=0", "--epochs=3")
    run_torchrun(3, corpus_directory, "-o", tmp_path / "m.wv", *common_flags, *flags)
    model = wordvane.Model.load(tmp_path / "m.wv")
    assert [epoch.examples for epoch in model.history] == [15_000] * 3
    assert compute_topic_purity(model.vectors) == 1


def test_ranks_partition_an_event_log(tmp_path):
    events = [
        f"{order_id},{word}"
        for order_id, text in enumerate(TOPIC_DOCUMENTS)
        for word in text.split()
    ]
    log = write_lines(tmp_path / "log.csv", ["order,item", *events[::2], ",lost", *events[1::2]])
    flags = ("--group=order", "--epochs=3", "--json")
    stdout, _ = run_torchrun(2, log, "-o", tmp_path / "m.wv", *flags)
    corpus_summary = json.loads(stdout)["corpus"]
    assert corpus_summary["documents"] == 1500
    assert corpus_summary["skipped"] == {"rows without a group": 1}
    assert compute_topic_purity(wordvane.load(tmp_path / "m.wv")) == 1


def test_ranks_can_use_the_gpu_backend(tmp_path):
    if make_environment().get("TRITON_INTERPRET") != "1":
        pytest.skip("two ranks would need two GPUs")
    corpus = write_lines(tmp_path / "text.txt", make_topic_documents(250, words_per_topic=4))
    flags = ("--device=cuda", "--architecture=skipgram", "--sample=0", "--epochs=2")
    run_torchrun(2, corpus, "-o", tmp_path / "m.wv", *flags)
    assert compute_topic_purity(wordvane.load(tmp_path / "m.wv")) == 1


def test_weight_decay_and_ngram_smoothing_match_a_single_process(tmp_path):
    options = {"learning_rate": 1e-4, "weight_decay": 1000, "schedule": "constant", "epochs": 6}
    options |= {"init": "normal"}
    corpus = write_lines(tmp_path / "text.txt", TOPIC_DOCUMENTS[:100])
    run_torchrun(3, corpus, "-o", tmp_path / "m.wv", *format_cli_flags(options))
    matrix = wordvane.load(tmp_path / "m.wv").matrix
    expected = train_small_model(corpus, **options).vectors.matrix
    assert np.linalg.norm(matrix - expected) < 0.03 * np.linalg.norm(expected)


def count_saved_epochs(checkpoint_path):
    if not checkpoint_path.exists():
        return 0
    with container.open_container(checkpoint_path, "checkpoint") as (header, _):
        return header["rounds"] // header["epoch_rounds"]


def wait_for_saved_epochs(process, checkpoint_path, min_epoch_count):
    """Wait until the checkpoint has `min_epoch_count` epochs, and return its epoch count."""
    epoch_count = 0
    while process.poll() is None and epoch_count < min_epoch_count:
        time.sleep(0.02)
        epoch_count = count_saved_epochs(checkpoint_path)
    return epoch_count


def test_a_restart_after_a_killed_rank_gives_an_identical_file(tmp_path):
    arguments = (write_lines(tmp_path / "text.txt", TOPIC_DOCUMENTS), "--epochs=100", "--workers=1")
    run_torchrun(2, *arguments, "-o", tmp_path / "expected.wv")
    arguments += ("--checkpoint", tmp_path / "run.ckpt", "--checkpoint-every=0")
    process = start_torchrun(2, *arguments, "-o", tmp_path / "resumed.wv", max_restarts=1)
    saved_epoch_count = wait_for_saved_epochs(process, tmp_path / "run.ckpt", 15)
    psutil.Process(process.pid).children()[-1].kill()
    _, stderr = wait_for_success(process)
    _, _, log_after_restart = stderr.split("Corpus:")
    assert int(re.search(r"%  epoch (\d+)", log_after_restart)[1]) > saved_epoch_count
    assert (tmp_path / "resumed.wv").read_bytes() == (tmp_path / "expected.wv").read_bytes()


def test_a_restart_works_if_the_agents_have_different_restart_counts(tmp_path):
    """A torchrun agent does not count a restart that another agent's failure caused."""
    (tmp_path / "rank.py").write_text(
        "import os; from wordvane.cli.main import run_cli\n"
        "print('count', os.environ['TORCHELASTIC_RESTART_COUNT'], flush=True); run_cli()"
    )
    arguments = (write_lines(tmp_path / "text.txt", TOPIC_DOCUMENTS), "--epochs=100", "--workers=1")
    run_torchrun(2, *arguments, "-o", tmp_path / "expected.wv")
    command = [*TORCHRUN_COMMAND, "--nnodes=2", "--max-restarts=3", "--local-addr=127.0.0.1"]
    command += ["--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{find_free_port()}"]
    command += ["--rdzv-id=a", tmp_path / "rank.py", "train", "--dim=16", *arguments]
    command += ["--checkpoint", tmp_path / "run.ckpt", "--checkpoint-every=0"]
    agents = [start_process([*command, "-o", tmp_path / "resumed.wv"]) for _ in range(2)]
    try:
        wait_for_saved_epochs(agents[0], tmp_path / "run.ckpt", 10)
        killed_rank, paused_rank = (psutil.Process(agent.pid).children()[-1] for agent in agents)
        paused_rank.suspend()
        killed_rank.kill()
        time.sleep(2)
        with suppress(psutil.NoSuchProcess):
            paused_rank.resume()
        restart_counts = [wait_for_success(agent)[0].split()[-1] for agent in agents]
    finally:
        for agent in agents:
            agent.send_signal(signal.SIGTERM)
    assert restart_counts == ["1", "0"]
    assert (tmp_path / "resumed.wv").read_bytes() == (tmp_path / "expected.wv").read_bytes()


class ThreadProcessGroup(ProcessGroup):
    """A group whose ranks are threads. `queues[receiver][sender]` carries their messages."""

    def __init__(self, rank, queues):
        self.rank = rank
        self.world_size = len(queues)
        self._queues = queues

    def start_training(self):
        pass

    def exchange_tensors(self, messages):
        for receiver_queues, message in zip(self._queues, messages, strict=True):
            receiver_queues[self.rank].put(message)
        return [queue.get(timeout=60) for queue in self._queues[self.rank]]


@pytest.mark.parametrize("world_size", [2, 3])
@pytest.mark.parametrize("optimizer", ["sgd", "adagrad"])
def test_ranks_apply_the_scaled_sum_of_their_deltas(world_size, optimizer):
    generator = np.random.default_rng(0)
    queues = [[Queue() for _ in range(world_size)] for _ in range(world_size)]
    row_count = 120
    row_stride = 32 if optimizer == "adagrad" else 16
    deltas = generator.normal(1, 0.3, (world_size, row_count, row_stride))
    deltas *= generator.choice([-1, 0, 1], (world_size, row_count, 1))
    max_gains = generator.choice([1.3, 1.8], row_count)

    def sync_rank(rank):
        config, local = create_config_and_backend(TOPIC_DOCUMENTS, dim=16, optimizer=optimizer)
        with closing(ClusterBackend(config, local, ThreadProcessGroup(rank, queues))) as backend:
            backend.push_parameters()
            initial_rows = backend.parameters[:row_count].copy()
            backend.parameters[:row_count] += deltas[rank]
            backend._max_merge_gains.numpy()[:] = max_gains[config.schedule.rows_by_update_rate]
            backend._exchange_row_deltas(slice(0, row_count))
            return backend.parameters[:row_count] - initial_rows

    with ThreadPoolExecutor(world_size) as pool:
        first_result, *other_results = pool.map(sync_rank, range(world_size))
    expected = deltas.sum(axis=0)  # Adagrad's accumulators, from column 16, are summed unscaled.
    for row in range(row_count):
        expected[row, :16] = reference.merge_deltas(deltas[:, row, :16], max_gains[row])
    assert not np.allclose(expected, deltas.sum(axis=0), atol=0.1)
    np.testing.assert_allclose(first_result, expected, atol=0.02)  # Deltas are sent as bfloat16.
    assert all(np.array_equal(first_result, result) for result in other_results)


def test_only_rows_that_converge_between_exchanges_get_the_lower_gain():
    corpus = [[0, 1] * 5000, list(range(2, 5000))]
    config = TrainingSetup.from_user_options(corpus, {"min_count": 1, "sample": 0.0}).config
    statistics = RowStatistics.from_word_counts(config.word_counts, config.word_counts, 0.0)
    update_rates = statistics.estimate_update_rates(
        config.options, config.model_config, config.sampling_tables
    )
    workload = Workload(config.options, config.model_config, [10**6] * 3, update_rates)
    schedule = build_backend_schedule(workload)
    gain_by_row = compute_max_merge_gains(schedule)[np.argsort(schedule.rows_by_update_rate)]
    assert gain_by_row[[0, 1, 2, 4999]] == pytest.approx([1.3, 1.3, 1.8, 1.8])


def test_other_ranks_stop_when_a_rank_is_killed(tmp_path):
    corpus = write_lines(tmp_path / "text.txt", TOPIC_DOCUMENTS)
    arguments = [corpus, "--epochs=100000", "-o", tmp_path / "m.wv"]
    surviving_rank, killed_rank = start_unsupervised_ranks(arguments, arguments)
    assert any(line.startswith("Chosen") for line in surviving_rank.stderr)
    killed_rank.kill()
    killed_rank.communicate()
    assert "Rank 0 lost its connection" in surviving_rank.communicate(timeout=60)[1]
    assert surviving_rank.returncode == 1


def test_invalid_input_on_one_rank_stops_all_ranks_with_its_message(tmp_path):
    (tmp_path / "text.txt").write_bytes("\n".join(TOPIC_DOCUMENTS).encode() + b"\xff")
    arguments = [tmp_path / "text.txt", "-o", tmp_path / "m.wv"]
    for process in start_unsupervised_ranks(arguments, arguments):
        _, stderr = process.communicate(timeout=120)
        assert "Rank 1: " in stderr and "0xff" in stderr and "Traceback" not in stderr
        assert process.returncode == 1


def test_ranks_with_different_options_are_rejected(tmp_path):
    arguments = [write_lines(tmp_path / "text.txt", TOPIC_DOCUMENTS), "-o", tmp_path / "m.wv"]
    for process in start_unsupervised_ranks(arguments, [*arguments, "--seed=2"]):
        assert "--seed is 1 on rank 0 and 2 on rank 1" in process.communicate(timeout=120)[1]
        assert process.returncode == 2
