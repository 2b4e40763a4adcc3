"""Splitting of an event log at a point in time, so that a model can be tested on later events."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

import pyarrow as pa

from wordvane.corpus.encoded_corpus import Corpus
from wordvane.corpus.encoder import (
    collect_input_files,
    encode_corpus,
    open_corpus,
    validate_options_for_corpora,
)
from wordvane.errors import CorpusError, OptionError
from wordvane.options.conflicts import make_exclusion_error, reject_unused_options
from wordvane.options.declarations import LAYOUT_OPTIONS, ORIGIN_GIVEN, ORIGIN_PRESET, Options
from wordvane.options.keywords import Column, LayoutOptions
from wordvane.options.presets import PRESETS
from wordvane.options.value_types import make_float_type
from wordvane.readers.dispatch import read_events
from wordvane.readers.layout import ReadReport
from wordvane.readers.logs.event_log import EventLog, open_event_log
from wordvane.readers.logs.timestamps import build_timestamp_literal_sql, build_timestamp_sql
from wordvane.readers.registry import validate_layout_options
from wordvane.readers.sources import CorpusSource, get_corpus_kind
from wordvane.runtime.option_syntax import format_option

_DEFAULT_LATER_FRACTION = 0.2
_FRACTION_TYPE = make_float_type("a fraction between 0 and 1", lambda value: 0 < value < 1)


def split_by_time(
    log: CorpusSource,
    *,
    time: Column | None = None,
    at: object = None,
    later: float | None = None,
    **options: Unpack[LayoutOptions],
) -> tuple[Corpus, Corpus]:
    """Split an event log into the sequences before a point in time and those from then on.

    A sequence that spans that time is divided between the two parts.

    Args:
        log: The path of a table, a list of such paths, or a data frame. Each row is an event.
        time: The column of timestamps, if each sequence is an unordered set. For ordered
            sequences, pass that column as `order` instead.
        at: The time at which the later part starts: a number, a date, or a string.
        later: The fraction of events in the later part, instead of `at`. The default is 0.2.
        **options: The table's layout options, such as `column` and `order`. `group` is required.

    Returns:
        The earlier part and the later part, as prepared corpora.

    Raises:
        OptionError: `group` or the timestamp column is missing, or the options conflict.
        CorpusError: `log` is not a table, its timestamps are unreadable, or a part would be empty.

    Example:
        columns = {"column": "product", "group": "order", "time": "time"}
        earlier, later = wordvane.split_by_time("orders.csv", **columns)
    """
    split_options = _build_split_options(options, time)
    if at is not None and later is not None:
        raise make_exclusion_error(at=at, later=later)
    later = _DEFAULT_LATER_FRACTION if later is None else later
    _FRACTION_TYPE.validate_value("later", later)
    log = open_corpus(log)
    if get_corpus_kind(log) == "objects":
        raise CorpusError(
            f"An event log must be a table file or a data frame, not {type(log).__name__}."
        )
    # The event log reader takes timestamps from the column that the `order` option names, so pass
    # the `time` column as `order`.
    read_options = split_options
    if time is not None:
        read_options = split_options.replace_values(ORIGIN_GIVEN, {"order": time})
    validate_options_for_corpora(read_options, log)
    report = ReadReport()
    with open_event_log(read_events(log, read_options, report), read_options, report) as events:
        validate_layout_options(split_options, report.source_kinds)
        time_sql = build_timestamp_sql(events.connection, split_options.date_format)
        if at is None:
            cutoff_sql = f"(SELECT quantile_disc({time_sql}, {1 - later}) FROM events)"
        else:
            cutoff_sql = build_timestamp_literal_sql(events.connection, time_sql, str(at))
        earlier_part, later_part = (
            _encode_matching_events(
                events, time_sql, f"{time_sql} {operator} {cutoff_sql}", split_options, report
            )
            for operator in ("<", ">=")
        )
    inputs = collect_input_files(split_options, log)
    return replace(earlier_part, inputs=inputs), replace(later_part, inputs=inputs)


def _build_split_options(keywords: Mapping[str, Any], time: Column | None) -> Options:
    """Validate the keywords of `split_by_time`, and return them as options for reading the log.

    The "items" preset is applied, so that cells are read as identifiers instead of as words.
    """
    options = Options.from_keywords(keywords)
    supported_names = set(LAYOUT_OPTIONS) - {"cells"}
    unused_names = sorted(options.origins.keys() - supported_names)
    reject_unused_options(
        {name: getattr(options, name) for name in unused_names}, "on splitting a log"
    )
    if options.group is None or (time is None) == (options.order is None):
        raise OptionError(
            f"Splitting a log needs {format_option('group')} and exactly one timestamp column: "
            f"{format_option('order')} if the order of events in a sequence matters, or "
            f"{format_option('time')} if it does not."
        )
    preset_values = {"preset": "items", "tokenizer": PRESETS["items"]["tokenizer"]}
    return options.fill_unset_values(ORIGIN_PRESET, preset_values)


def _encode_matching_events(
    log: EventLog, time_sql: str, condition_sql: str, options: Options, report: ReadReport
) -> Corpus:
    """Return a corpus of the events that match `condition_sql`, with one document per group.

    A group is the rows with the same sequence id, such as a session. The corpus's `findings`
    attribute is metadata about the input: "layouts" has the distinct parsing settings of the files,
    "skipped" has the skipped row counts, and "times" has the first and last timestamp.
    """
    range_sql = f"SELECT arg_min(time, {time_sql}), arg_max(time, {time_sql}) FROM events"
    first_time, last_time = log.connection.sql(f"{range_sql} WHERE {condition_sql}").fetchall()[0]
    if first_time is None:
        first_time, last_time = log.connection.sql(range_sql).fetchall()[0]
        if first_time is None:
            raise CorpusError(
                "No row of the log has an item, a group and a time. Check that the selected item, "
                "group and timestamp columns are not empty."
            )
        raise CorpusError(
            f"The split would leave one part empty, because the log runs from {first_time!r} to "
            f"{last_time!r}. Set {format_option('at')} to a time between those."
        )
    is_ordered = options.order is not None
    sequences = pa.chunked_array(
        log.iterate_sequence_chunks(time_sql if is_ordered else None, condition_sql)
    )
    # Each element of `layouts` is a dict of a file's parsing settings, such as its separator.
    layouts = report.layouts
    if not is_ordered:
        # The user passed the timestamp column as `time`, so report it under that name instead of
        # "order". Omit "tied", the flag for equal timestamps, because the events are not sorted.
        layouts = [
            {
                "time" if key == "order" else key: value
                for key, value in layout.items()
                if key != "tied"
            }
            for layout in layouts
        ]
    # `findings` is the corpus's metadata about its input: parsing settings ("layouts"), skipped row
    # counts, and the first and last timestamp.
    findings = report.to_record() | {"layouts": layouts, "times": [first_time, last_time]}
    return replace(encode_corpus(sequences, options), findings=findings)
