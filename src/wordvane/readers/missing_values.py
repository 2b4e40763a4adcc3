"""The strings that exported tables contain in place of a missing value."""

# These come from pandas, NumPy, R, spreadsheets and SQL databases.
MISSING_VALUE_MARKERS = frozenset(
    ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None", "\\N"]
)
