"""SQL expressions that parse the string column `time` of an event log's view `events`.

One expression must parse every row. Each expression gives NULL for a value that it cannot parse.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from wordvane.errors import CorpusError
from wordvane.runtime.option_syntax import format_option

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_INTEGER_SQL = "CASE WHEN NOT contains(time, '.') THEN TRY_CAST(time AS BIGINT) END"
_DECIMAL_SQL = (
    "CASE WHEN isfinite(TRY_CAST(time AS DOUBLE)) THEN TRY_CAST(time AS DECIMAL(38, 12)) END"
)
_ISO_TIMESTAMP_SQL = (
    "CASE WHEN regexp_matches(time, '^[0-9]{4}') THEN TRY_CAST(time AS TIMESTAMPTZ) END"
)
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
# The strptime date formats, in three groups: month first, day first, and unambiguous. All dates of
# an event log must match formats of a single group. If they match both the month-first and the
# day-first group, the error message suggests those two dict keys as `date_format` values.
_DATE_FORMAT_GROUPS = {
    "%m/%d/%Y": ["%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y", "%m.%d.%Y"],
    "%d/%m/%Y": ["%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y"],
    "": ["%Y/%m/%d", "%Y年%m月%d日", "%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%b %d, %Y", "%B %d, %Y"],
}
# Numbers count as Unix times if, in one of these units, all are in the years 1973 to 2286.
_UNIX_TICKS_PER_SECOND = (1, 10**3, 10**6, 10**9)
_MIN_UNIX_SECONDS = 10**8
_MAX_UNIX_SECONDS = 10**10


def build_timestamp_sql(connection: "DuckDBPyConnection", date_format: str | None) -> str:
    """Return the SQL expression that parses all timestamps of an event log to sortable values.

    Without `date_format`, this tries numbers, then ISO 8601, and then common date formats.
    """
    import duckdb

    def find_unparsed_value(parse_sql: str) -> str | None:
        query = f"SELECT time FROM events WHERE {parse_sql} IS NULL LIMIT 1"
        rows = connection.sql(query).fetchall()
        return rows[0][0] if rows else None

    if date_format is None:
        for parse_sql in (_INTEGER_SQL, _DECIMAL_SQL, _ISO_TIMESTAMP_SQL):
            if find_unparsed_value(parse_sql) is None:
                return parse_sql
    format_groups = {date_format: [date_format]} if date_format else _DATE_FORMAT_GROUPS
    sql_by_group = {name: _build_strptime_sql(formats) for name, formats in format_groups.items()}
    try:
        unparsed_by_group = {name: find_unparsed_value(sql) for name, sql in sql_by_group.items()}
    except (duckdb.InvalidInputException, duckdb.BinderException):
        raise CorpusError(
            f"{format_option('date_format', date_format)} is not a valid strptime pattern. "
            "Use a pattern such as %d/%m/%Y."
        ) from None
    matching_groups = [name for name, value in unparsed_by_group.items() if value is None]
    if len(matching_groups) == 1:
        return sql_by_group[matching_groups[0]]
    first_value = _get_first_timestamp(connection)
    if matching_groups:
        separator = next((mark for mark in "-." if mark in str(first_value)[:3]), "/")
        patterns = [name.replace("/", separator) for name in matching_groups]
        raise CorpusError(
            f"The day or the month may come first in dates such as {first_value!r}. "
            f"Set {format_option('date_format')} to {' or '.join(patterns)}."
        )
    if date_format:
        raise CorpusError(
            f"{format_option('date_format', date_format)} does not match the time "
            f"{unparsed_by_group[date_format]!r:.40}. Correct that row, remove the option to have "
            "the format detected, or write the pattern with %Y, %m and %d for the year, month and "
            "day, as %d-%m-%Y for 21-07-2015."
        )
    unparsed_values = list(unparsed_by_group.values())
    unparsed_values += map(find_unparsed_value, (_DECIMAL_SQL, _ISO_TIMESTAMP_SQL))
    # Select the timestamp to quote in the error message. `unparsed_values` has one rejected
    # timestamp per date format group. Prefer one that is not the first row's: its group parsed the
    # first row, so that timestamp is the one whose format is inconsistent.
    invalid_value = next((value for value in unparsed_values if value != first_value), first_value)
    raise CorpusError(
        f"The time column contains {invalid_value!r:.40}, which is not a number or a date in the "
        f"same format as the other rows. Correct that row, or set {format_option('date_format')} "
        "to a pattern such as %d/%m/%Y %H:%M."
    )


def _build_strptime_sql(date_formats: Iterable[str]) -> str:
    """Return an expression that accepts each of `date_formats`, with an optional time of day."""
    patterns = [
        date_format + time_format
        for date_format in date_formats
        for time_format in ([""] if "%M" in date_format else _TIME_FORMATS)
    ]
    literals = ", ".join("'" + pattern.replace("'", "''") + "'" for pattern in patterns)
    return f"try_strptime(time, [{literals}])"


def _get_first_timestamp(connection: "DuckDBPyConnection") -> str | None:
    rows = connection.sql("SELECT time FROM events LIMIT 1").fetchall()
    return rows[0][0] if rows else None


def build_timestamp_literal_sql(
    connection: "DuckDBPyConnection", timestamp_sql: str, split_time: str
) -> str:
    """Return an expression for `split_time` that can be compared with `timestamp_sql`.

    `split_time` is in the log's own format or, if the log has dates or Unix times, in ISO 8601.
    """
    connection.execute(
        "CREATE TEMPORARY TABLE split_time AS SELECT ?::VARCHAR AS time", [split_time.strip()]
    )
    if timestamp_sql in (_INTEGER_SQL, _DECIMAL_SQL):
        candidates = [_DECIMAL_SQL, *_build_unix_time_sql(connection)]
    else:
        candidates = [timestamp_sql, _ISO_TIMESTAMP_SQL]
    for parse_sql in candidates:
        if connection.sql(f"SELECT {parse_sql} IS NOT NULL FROM split_time").fetchall()[0][0]:
            return f"(SELECT {parse_sql} FROM split_time)"
    raise CorpusError(
        f"{format_option('at', split_time)} is not in the format of the log's times, such as "
        f"{_get_first_timestamp(connection)!r}."
    )


def _build_unix_time_sql(connection: "DuckDBPyConnection") -> list[str]:
    """Return SQL that converts an ISO 8601 time to a Unix time in the same unit as the event log.

    The unit is seconds, milliseconds, microseconds or nanoseconds. The SQL is returned in a list,
    which is empty if the log's timestamps are not Unix times.
    """
    query = f"SELECT min({_DECIMAL_SQL}), max({_DECIMAL_SQL}) FROM events"
    earliest, latest = connection.sql(query).fetchall()[0]
    if earliest is None:
        return []
    return [
        f"epoch({_ISO_TIMESTAMP_SQL}) * {ticks}"
        for ticks in _UNIX_TICKS_PER_SECOND
        if _MIN_UNIX_SECONDS * ticks <= earliest and latest < _MAX_UNIX_SECONDS * ticks
    ]
