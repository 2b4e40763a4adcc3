"""Tests of `split_by_time`, compared with pandas."""

import numpy as np
import pandas as pd
import pytest

import wordvane
from wordvane import Corpus, CorpusError, OptionError

RNG = np.random.default_rng(0)
LOG = pd.DataFrame(
    {
        "user": RNG.integers(30, size=500),
        "item": [f"Item {n}" for n in RNG.integers(20, size=500)],
        "time": RNG.permutation(500),
    }
)
COLUMNS = {"column": "item", "group": "user"}
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(LOG.time, "D")


def split_with_pandas(cutoff, is_ordered=True):
    rows = LOG.sort_values("time") if is_ordered else LOG
    return [
        sorted(part.groupby("user").item.agg(list))
        for part in (rows[rows.time < cutoff], rows[rows.time >= cutoff])
    ]


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (LOG.time, {"at": 300}),
        (LOG.time, {"at": 299.5}),
        (LOG.time, {"later": 0.399}),
        (DAYS, {"at": pd.Timestamp("2020-10-27")}),
        (DAYS.dt.strftime("%d/%m/%Y"), {"at": "27/10/2020"}),
        (DAYS.dt.strftime("%d/%m/%Y"), {"at": "2020-10-27"}),
    ],
)
def test_no_later_event_is_in_the_earlier_part(times, options):
    parts = wordvane.split_by_time(LOG.assign(time=times), **COLUMNS, order="time", **options)
    assert list(map(sorted, parts)) == split_with_pandas(300)


def test_time_option_splits_sets_without_ordering_them():
    parts = wordvane.split_by_time(LOG, **COLUMNS, time="time")
    assert list(map(sorted, parts)) == split_with_pandas(399, is_ordered=False)
    assert parts[0].options["order"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs group and exactly one timestamp column"),
        ({"time": "time", "order": "time"}, "needs group"),
        ({"time": "time", "at": 3, "later": 0.1}, "at=3 and later=0.1 are mutually exclusive"),
        ({"time": "time", "later": 20}, "later must be a fraction between 0 and 1"),
        ({"time": "time", "dim": 20}, "dim=20 has no effect on splitting a log"),
        ({"time": "time", "at": 900}, "runs from '0' to '499'"),
        ({"time": "time", "at": "1'); --"}, "is not in the format of the log's times"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises((OptionError, CorpusError), match=message):
        wordvane.split_by_time(LOG, **COLUMNS, **options)


def test_split_command_output_can_be_trained_and_evaluated(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.to_csv("log.csv", index=False)
    split_arguments = "split", "log.csv", "--group=user", "--order=time", "--at=300", "-o"
    assert "200 events, from 300 to 499" in cli(*split_arguments, "a.wvc", "b.wvc").stderr
    assert [sorted(Corpus.load(name)) for name in ("a.wvc", "b.wvc")] == split_with_pandas(300)
    assert cli("train", "a.wvc", "--preset=items", "--epochs=20", "-o", "m.wv").exit_code == 0
    wordvane.load("m.wv").save("bare.wv")
    report = cli("evaluate", "m.wv", "--compare=bare.wv", "--items=b.wvc", "--known=a.wvc").stdout
    assert report.count("counted in the known sequences") == 2
    assert "also an input" in cli(*split_arguments, "a.wvc", "log.csv").stderr
    assert "one file" in cli(*split_arguments, "a.wvc", "./a.wvc").stderr


def test_report_flags_sequences_with_tied_timestamps():
    def has_tied_timestamps(log):
        corpus = wordvane.prepare(log, preset="items", **COLUMNS, order="time")
        return corpus.findings["layouts"][0].get("tied", False)

    assert has_tied_timestamps(
        LOG.assign(time=LOG.user + (LOG.index == 7))
    ) and not has_tied_timestamps(LOG)


@pytest.mark.parametrize("unit", [1, 1000, 10**9])
def test_unix_timestamps_are_split_at_a_date(unit):
    log = LOG.assign(time=(pd.Timestamp("2015-01-01").value // 10**9 + LOG.time - 300) * unit)
    parts = wordvane.split_by_time(log, **COLUMNS, order="time", at="2015-01-01")
    assert list(map(sorted, parts)) == split_with_pandas(300)
