"""Event logs are grouped into the same sequences as pandas computes."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import wordvane
from wordvane import CorpusError
from wordvane.options.declarations import Options
from wordvane.readers.dispatch import read_corpus
from wordvane.readers.layout import ReadReport
from wordvane.readers.logs import event_log

RNG = np.random.default_rng(0)
LOG = pd.DataFrame(
    {
        "user": RNG.integers(40, size=900),
        "day": RNG.choice(["mon", "tue"], 900),
        "item": [f"item {n}" for n in RNG.integers(30, size=900)],
        # These times have ties, and would sort differently as strings.
        "time": RNG.integers(8, 13, size=900),
    }
)
OPTIONS = {"column": "item", "group": ["user", "day"], "order": "time"}
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, sep="\t"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}
EXPECTED_SEQUENCES = [
    rows.sort_values("time", kind="stable")["item"].tolist()
    for _, rows in LOG.groupby(["user", "day"], sort=False)
]


@pytest.mark.parametrize("suffix", WRITERS)
def test_groups_span_several_files(suffix, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(event_log, "_CHUNK_SIZE", 7)  # Sequences then span several batches.
    for name, rows in {"a": LOG[:500], "b": LOG[500:]}.items():
        WRITERS[suffix](rows, tmp_path / f"{name}.{suffix}")
    assert list(wordvane.prepare(tmp_path, **OPTIONS)) == EXPECTED_SEQUENCES
    for flags in (["--group=user,day"], ["--group=user", "--group=day"]):
        result = cli("tokenize", tmp_path, "--column=item", *flags, "--order=time", "--json")
        assert list(map(json.loads, result.stdout.splitlines())) == EXPECTED_SEQUENCES


@pytest.mark.parametrize("convert_frame", [pd.DataFrame, pl.from_pandas])
def test_data_frame_is_grouped_into_sequences(convert_frame):
    assert list(wordvane.prepare(convert_frame(LOG), **OPTIONS)) == EXPECTED_SEQUENCES


def test_integer_items_are_kept_and_incomplete_rows_are_counted():
    log = pd.DataFrame(
        {"u": ["a", "a", " ", "a", "a"], "i": [7, None, 8, 9, 5], "t": [2, 1, 1, 1, None]}
    )
    corpus = wordvane.prepare(log, group="u", order="t")
    assert list(corpus) == [[9, 7]]
    assert corpus.findings["skipped"] == {
        f"rows without {description}": 1 for description in ("an item", "a group", "a time")
    }


def test_keys_are_normalized_and_null_groups_are_skipped():
    log = pd.DataFrame({"u": ["1", "１ ", "NULL", "NULL"], "i": ["a\xa0b", "c", "d", "e"]})
    assert list(wordvane.prepare(log, group="u")) == [["a b", "c"]]


@pytest.mark.parametrize(
    "times",
    [
        ["10.5", "9.75"],
        ["1700000000000000001", "1700000000000000000"],
        ["2026-01-02", "2026-01-01 23:59:59"],
        ["2026-01-01T01:00:00Z", "2026-01-01T08:00:00+08:00"],
        ["12/13/2010 10:00", "12/13/2010 8:26"],
        ["1/2/2026", "13/1/2026"],
        ["2026/10/1", "2026/9/30"],
        ["1/13/2026 1:00 PM", "1/13/2026 11:00 AM"],
        list(pd.to_datetime(["2026-02-01", "2026-01-05"])),
    ],
    ids=str,
)
def test_events_are_sorted_by_each_timestamp_format(times):
    log = pd.DataFrame({"u": 1, "i": ["later", "earlier"], "t": times})
    assert list(wordvane.prepare(log, group="u", order="t")) == [["earlier", "later"]]


def test_error_names_the_invalid_timestamp():
    log = pd.DataFrame({"u": 1, "i": ["a", "b"], "t": ["2026-01-01", "soon"]})
    with pytest.raises(CorpusError, match="'soon'"):
        wordvane.prepare(log, group="u", order="t")


def test_commands_train_and_evaluate_on_a_headerless_log(tmp_path, cli):
    log_path = tmp_path / "log.csv"
    model_path = tmp_path / "m.wv"
    LOG.to_csv(log_path, header=False, index=False)
    flags = ["--column=3", "--group=1", "--order=4"]
    assert cli("train", log_path, "--preset=items", *flags, "-o", model_path).exit_code == 0
    assert "40/40" in cli("evaluate", model_path, "--items", log_path, *flags).stdout


def test_retail_dataset_has_one_sequence_per_invoice(data):
    path = data / "items" / "retail-train.csv.xz"
    assert len(wordvane.prepare(path, column="StockCode", group="InvoiceNo")) == 4625


def test_group_and_whole_row_cells_are_mutually_exclusive():
    with pytest.raises(wordvane.OptionError, match=r"group='user' and cells='row' are mutually"):
        next(read_corpus(LOG, Options(group="user", cells="row"), ReadReport()))
