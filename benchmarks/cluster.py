"""Measure distributed training on one machine, and estimate its efficiency on a real cluster."""

import json
import os
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np

from common import (
    CLASSIC_OPTIONS,
    EVALUATION_SETS,
    MODEL_PATH,
    compute_quality_scores,
    extract_corpus_file,
    format_quality_scores,
    measure_training_speed,
    prepare_cached_corpus,
    print_table_header,
    print_table_row,
    run_benchmarks,
    run_torchrun,
)
from wordvane.pipeline.option_resolution import resolve_options
from wordvane.training.backends.cluster.torch_process_group import TorchProcessGroup
from wordvane.training.backends.selection import build_backend_schedule
from wordvane.training.config import RowStatistics
from wordvane.training.objectives import NegativeSampling
from wordvane.training.parameters import build_model_config
from wordvane.training.schedule import Workload

OPTIONS = CLASSIC_OPTIONS | {"architecture": "skipgram", "workers": 1}

# These describe the hypothetical cluster of `estimate_cluster_efficiency`.
MACHINE_COUNT = 16
CORES_PER_MACHINE = 16
CORE_EFFICIENCY = 0.4  # This is the speedup over one core, divided by CORES_PER_MACHINE.
NETWORK_MEGABYTES_PER_SECOND = 1250  # This is 10 Gbit/s.


def train_as_rank():
    """Train as a process of torchrun. Rank 0 prints [words per second, bytes sent] as JSON."""
    # The spy captures the process group, which counts the bytes that it sends.
    start_training = TorchProcessGroup.start_training
    with mock.patch.object(
        TorchProcessGroup, "start_training", autospec=True, side_effect=start_training
    ) as spy:
        _, speed = measure_training_speed(
            extract_corpus_file(), distributed=True, output=MODEL_PATH, **OPTIONS
        )
    if os.environ["RANK"] == "0":
        process_group = spy.call_args.args[0]
        print(json.dumps([speed, process_group.bytes_sent]))


def estimate_bytes_per_token(options, word_counts, rank_count):
    """Return the bytes that a rank sends per token that it trains on, from the sync schedule.

    The updates of each row are modelled as a Poisson process. A row is sent only if it is due to
    be merged and has been updated since its last merge.
    """
    tokens_per_rank = int(word_counts.sum()) // rank_count
    model_config = build_model_config(options, len(word_counts))
    statistics = RowStatistics.from_word_counts(word_counts, word_counts, options.sample)
    tables = statistics.build_sampling_tables(options, np.zeros(0, np.uint8))
    update_rates = statistics.estimate_update_rates(options, model_config, tables)
    schedule = build_backend_schedule(
        Workload(options, model_config, [tokens_per_rank] * rank_count, update_rates)
    )

    # These rates count the windows per token that update a row, with one negative sample each.
    input_rates = statistics.input_frequencies
    noise_distribution = NegativeSampling.compute_noise_distribution(word_counts, options)
    output_rates = input_rates + input_rates.sum() * noise_distribution
    row_rates = np.append(input_rates, output_rates)[schedule.rows_by_update_rate]
    # For speed, rows with similar rates are grouped into bins of geometrically increasing size.
    bin_edges = np.unique(np.append(np.geomspace(1, len(row_rates), 400).astype(int), 0))
    bin_starts = bin_edges[:-1]
    bin_sizes = np.diff(bin_edges)
    bin_rates = np.add.reduceat(row_rates, bin_starts) / bin_sizes

    step_count = schedule.sync_steps_per_epoch * options.epochs
    tokens_per_step = tokens_per_rank / schedule.sync_steps_per_epoch
    due_row_counts = schedule.count_rows_to_merge(schedule.cluster_sync_policy, 0, step_count)
    last_merge_steps = np.zeros(len(bin_sizes))
    sent_row_count = 0
    for step in np.flatnonzero(due_row_counts):
        is_bin_due = (due_row_counts[step] - bin_starts) / bin_sizes > 0.5
        due_sizes = bin_sizes * is_bin_due
        expected_updates = bin_rates * (step + 1 - last_merge_steps) * tokens_per_step
        local_dirty_count = -np.expm1(-expected_updates) @ due_sizes
        global_dirty_count = -np.expm1(-rank_count * expected_updates) @ due_sizes
        if rank_count == 2:  # Two ranks exchange their changes directly.
            sent_row_count += local_dirty_count
        else:  # Changes go to the rank that owns the row, which sends back the merged result.
            remote_fraction = (rank_count - 1) / rank_count
            sent_row_count += (local_dirty_count + global_dirty_count) * remote_fraction
        last_merge_steps[is_bin_due] = step + 1
    bytes_per_row = 2 * model_config.padded_dim + 4  # This is bfloat16 values and an int32 index.
    return sent_row_count * bytes_per_row / (tokens_per_rank * options.epochs)


def compare_rank_counts(rank_counts):
    """Print the speedup, traffic and quality for each of `rank_counts`, and for one process."""
    corpus = prepare_cached_corpus()
    model, single_process_speed = measure_training_speed(corpus, **OPTIONS)
    options = resolve_options(model.options)
    print_table_header(
        "ranks, 1 worker each", "speedup", "MB sent per M tokens", "estimated", *EVALUATION_SETS
    )
    print_table_row(1, 1, "", "", *format_quality_scores(compute_quality_scores(model.vectors)))
    for rank_count in rank_counts:
        speed, bytes_sent = json.loads(run_torchrun(rank_count, __file__).stdout)
        print_table_row(
            rank_count,
            speed / single_process_speed,
            bytes_sent * rank_count / len(corpus.ids) / options.epochs,
            estimate_bytes_per_token(options, model.vectors.counts, rank_count),
            *format_quality_scores(compute_quality_scores(MODEL_PATH)),
        )


def benchmark_two_ranks():
    """Alternate one and two ranks three times, because a shared machine's speed varies."""
    for _ in range(3):
        compare_rank_counts([2])


def estimate_cluster_efficiency():
    """Extrapolate from one core's speed to 10 billion tokens, 2 million words and dim=300."""
    token_count = 1e10
    epoch_count = 3
    zipf_weights = 1 / (np.arange(2_000_000) + 2.7)
    word_counts = (token_count * zipf_weights / zipf_weights.sum()).astype(np.int64)
    single_core_options = OPTIONS | {"dim": 300, "sample": 1e-4, "epochs": 1}
    model, core_speed = measure_training_speed(prepare_cached_corpus(), **single_core_options)
    options = replace(resolve_options(model.options), epochs=epoch_count, workers=CORES_PER_MACHINE)
    bytes_per_token = estimate_bytes_per_token(options, word_counts, MACHINE_COUNT)

    tokens_per_machine = token_count * epoch_count / MACHINE_COUNT
    compute_seconds = tokens_per_machine / (CORES_PER_MACHINE * CORE_EFFICIENCY * core_speed)
    send_seconds = tokens_per_machine * bytes_per_token / 1e6 / NETWORK_MEGABYTES_PER_SECOND
    # Merging is assumed to take as long as sending.
    total_seconds = compute_seconds + 2 * send_seconds
    print_table_header(
        "M words/s per core", "MB sent per M tokens", "efficiency", "minutes for 3 epochs"
    )
    efficiency = compute_seconds / total_seconds
    print_table_row(core_speed / 1e6, bytes_per_token, f"{efficiency:.0%}", total_seconds / 60)


if __name__ == "__main__":
    if "RANK" in os.environ:
        train_as_rank()
    else:
        run_benchmarks(
            {
                "pair": benchmark_two_ranks,
                "ranks": partial(compare_rank_counts, [2, 4, 8]),
                "estimate": estimate_cluster_efficiency,
            },
            default_parts=["ranks", "estimate"],
        )
