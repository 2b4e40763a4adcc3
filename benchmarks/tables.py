"""Compare `wordvane prepare` on tables and event logs with equivalent pandas scripts."""

import sys

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from common import (
    WORK_DIRECTORY,
    extract_corpus_file,
    measure_process,
    print_table_header,
    print_table_row,
    run_benchmarks,
    run_wordvane,
)

OUTPUT_PATH = WORK_DIRECTORY / "table.wvc"
GROUP_SCRIPT = """
import sys, pandas as pd
log = pd.read_csv(sys.argv[1], usecols=["user", "item"])
log.groupby("user", sort=False)["item"].agg(list)
"""
SORT_AND_GROUP_SCRIPT = """
import sys, pandas as pd
log = pd.read_csv(sys.argv[1]).sort_values("time", kind="stable")
log.groupby("user", sort=False)["item"].agg(list)
"""
TOKENIZE_SCRIPT = """
import sys, pandas as pd
from gensim.utils import simple_preprocess
[simple_preprocess(text) for text in pd.read_csv(sys.argv[1])["text"]]
"""


def compare_with_pandas(label, path, flags, pandas_script):
    """Run both tools on `path` as separate processes, and print their time and peak memory."""
    result = run_wordvane("prepare", path, *flags, "-o", OUTPUT_PATH)
    baseline = measure_process(sys.executable, "-c", pandas_script, path)
    print_table_row(
        label,
        result.elapsed_seconds,
        baseline.elapsed_seconds,
        baseline.elapsed_seconds / result.elapsed_seconds,
        round(result.peak_megabytes),
        round(baseline.peak_megabytes),
    )


def start_comparison():
    """Compile the kernels with an untimed run, and print the table header."""
    run_wordvane("prepare", extract_corpus_file(max_lines=300), "-o", OUTPUT_PATH)
    print_table_header("input", "wordvane, s", "pandas, s", "speedup", "peak MB", "pandas' peak MB")


def compare_event_logs():
    """Group a log of 20M events by user. It has 2M users in random order, and 100,000 items."""
    start_comparison()
    rng = np.random.default_rng(0)
    row_count = 20_000_000
    columns = {
        "user": rng.integers(row_count // 10, size=row_count),
        "item": rng.zipf(1.1, row_count) % 100_000,
        "time": rng.integers(1_600_000_000, 1_700_000_000, row_count),
    }
    path = WORK_DIRECTORY / "log.csv"
    csv.write_csv(pa.table(columns), path)
    flags = ["--column=item", "--group=user"]
    compare_with_pandas("20M events", path, flags, GROUP_SCRIPT)
    compare_with_pandas("sorted by time", path, [*flags, "--order=time"], SORT_AND_GROUP_SCRIPT)
    path.unlink()


def compare_text_column():
    """Tokenize the text column of a CSV file."""
    start_comparison()
    paragraphs = extract_corpus_file("en/wiki-raw").read_text("utf-8").splitlines()
    path = WORK_DIRECTORY / "text.csv"
    pd.DataFrame({"text": paragraphs * 4, "stars": 3}).to_csv(path)
    compare_with_pandas("100,000 paragraphs of CSV", path, [], TOKENIZE_SCRIPT)


if __name__ == "__main__":
    run_benchmarks({"logs": compare_event_logs, "text": compare_text_column})
