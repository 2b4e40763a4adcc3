"""Human-readable titles for keys, such as product names for item ids."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wordvane.errors import CorpusError, OptionError, QueryError, WordvaneWarning
from wordvane.io.streams import PathLike
from wordvane.options.declarations import Options
from wordvane.readers.layout import restore_integer
from wordvane.runtime.option_syntax import (
    format_option,
    format_value,
    is_command_line,
)
from wordvane.runtime.progress import track_step
from wordvane.search.candidates import find_item_row
from wordvane.search.lookup import VectorLookup
from wordvane.storage.embedding_data import Key

if TYPE_CHECKING:
    from wordvane.readers.sources import CorpusFiles

# Titles by key, or the path of a table of them. A pandas Series counts as a mapping.
type LabelSource = Mapping[Any, object] | PathLike

# The first row of a (key, title) table is treated as a header if its title cell is one of these.
_TITLE_COLUMN_NAMES = {"title", "label", "name", "description"}


class FileLabels(dict[Key, str]):
    """A mapping from keys to display titles, which also stores the paths of its source files.

    The paths are used to prevent an output file from overwriting a source file.
    """

    input_paths: Sequence[Path] = ()


def read_labels(
    path: PathLike,
    *,
    columns: Sequence[str | int] = (1, 2),
    encoding: str = "utf-8",
    separator: str | None = None,
) -> dict[Key, str]:
    """Read a title for each key from a table, or from a JSON object.

    Args:
        path: A CSV, JSON, Parquet or workbook file.
        columns: The key column and the title column, by name or by number from 1.
        encoding: The file's text encoding.
        separator: The cell separator of a text table. It is detected by default.

    Returns:
        The titles by key. The keys are strings. A key with several titles gets its first.

    Raises:
        CorpusError: The file cannot be read as a table with these columns.
        OptionError: `columns` does not have two entries.

    Example:
        titles = wordvane.read_labels("faq.csv", columns=("id", "text"))
    """
    from wordvane.readers.sources import find_files

    if isinstance(columns, str) or len(columns) != 2:
        raise OptionError(
            f"{format_option('columns', columns)} must name two columns: the key and the title."
        )
    # With column numbers, a header row is read as data. That is harmless, because a column name is
    # not a key of the model.
    has_header = not all(str(column).isdecimal() for column in columns)
    # This reuses the corpus reader for tables: its option `group` selects the column of item keys,
    # and its option `column` selects the column of display titles.
    options = Options.from_keywords(
        {
            "group": columns[0],
            "column": columns[1],
            "header": has_header,
            "encoding": encoding,
            "separator": separator,
        }
    )
    labels = FileLabels()
    labels.input_paths = files = find_files([path])
    ambiguous_keys: dict[str, None] = {}
    with track_step(f"reading {path}"):
        for index, (key, title) in enumerate(_read_label_rows(files, options)):
            is_header = index == 0 and not has_header and title.casefold() in _TITLE_COLUMN_NAMES
            if key and title and not is_header and labels.setdefault(key, title) != title:
                ambiguous_keys[key] = None
    if ambiguous_keys:
        warnings.warn(
            f"{path} has several titles for {len(ambiguous_keys):,} of its keys, such as "
            f"{format_value(next(iter(ambiguous_keys)))}. The first title of each key is used.",
            WordvaneWarning,
            stacklevel=2,
        )
    return labels


def _read_label_rows(files: "CorpusFiles", options: Options) -> Iterator[tuple[str, str]]:
    """Yield (key, title) pairs, and append a hint about label options to any CorpusError."""
    from wordvane.readers.keyed_documents import read_key_value_pairs

    try:
        yield from read_key_value_pairs(files, options)
    except CorpusError as error:
        settings = "read_labels takes columns, encoding and separator."
        if is_command_line():
            settings = "Its options are --label-columns, --label-encoding and --label-separator."
        raise CorpusError(
            f"{error} A label file is a table with a key and its title in each row. {settings}"
        ) from None


def labelled(
    results: Iterable[tuple[Key, float]], labels: LabelSource
) -> list[tuple[Key, object, float]]:
    """Add display titles, such as product names, to the (key, score) results of a query.

    Args:
        results: (key, score) pairs, as `most_similar` and `recommend` return them.
        labels: A mapping or pandas Series from keys to titles, or a file for `read_labels`.

    Returns:
        (key, title, score) tuples. The title is None where `labels` has none for the key.

    Raises:
        OptionError: `labels` is neither a mapping nor a path.

    Example:
        print(wordvane.labelled(vectors.most_similar("file"), {"path": "File path"}))
    """
    # Keys are compared as text, because ids are strings in a CSV file but numbers in pandas.
    titles = {
        str(restore_integer(key)): title
        for key, title in to_label_mapping(labels).items()
        if _is_valid_label(title)
    }
    return [(key, titles.get(str(key)), score) for key, score in results]


@dataclass(frozen=True)
class LabelIndex:
    """The display titles of one model's keys, such as product names. It is falsy if empty."""

    labels_by_key: dict[Key, str]
    input_paths: Sequence[Path] = ()

    @classmethod
    def from_labels(cls, vectors: VectorLookup, labels: LabelSource | None) -> "LabelIndex":
        """Match the keys of `labels` to those of `vectors`, preferring exact spellings."""
        if labels is None:
            return cls({})
        mapping = to_label_mapping(labels)
        labels_by_key: dict[Key, str] = {}
        for raw_key, title in mapping.items():
            key = restore_integer(raw_key)
            row = find_item_row(vectors, key)
            if row is not None and _is_valid_label(title):
                model_key = vectors.words[row]
                if str(key) == str(model_key) or model_key not in labels_by_key:
                    labels_by_key[model_key] = str(title)
        if not labels_by_key:
            examples = ", ".join(map(format_value, islice(mapping.keys(), 3))) or "none"
            option = "--label-columns" if is_command_line() else "columns in read_labels"
            raise QueryError(
                f"No key of the labels is in the model. The labels' first keys are {examples}, "
                f"and the model's first key is {format_value(vectors.words[0])}. If the keys and "
                f"titles are not the file's first two columns, set {option}."
            )
        return cls(labels_by_key, getattr(mapping, "input_paths", ()))

    def __bool__(self) -> bool:
        return bool(self.labels_by_key)

    def get_display_label(self, key: Key) -> Key:
        return self.labels_by_key.get(key, key)

    def find_key(self, text: Key) -> Key:
        """Return the key whose title is `text`, ignoring case and spacing, or else `text` itself.

        Raises QueryError if several keys have that title, or if `text` is only part of a title.
        """
        query_words = str(text).casefold().split()
        keys = [
            key
            for key, title in self.labels_by_key.items()
            if title.casefold().split() == query_words
        ]
        if len(keys) == 1:
            return keys[0]
        if keys:
            raise QueryError(
                f"{len(keys):,} keys have the title {format_value(text)}. "
                f"Pass one of the keys instead: {', '.join(map(format_value, keys[:10]))}."
            )
        if any(map(str.isalpha, str(text))):
            pattern = re.compile(rf"(?<![a-z]){re.escape(' '.join(query_words))}(?![a-z])")
            matches = [
                title for title in self.labels_by_key.values() if pattern.search(title.casefold())
            ]
            if matches:
                raise QueryError(
                    f"No key has the title {format_value(text)}. "
                    f"These titles contain it: {', '.join(map(format_value, matches[:5]))}."
                )
        return text


def to_label_mapping(labels: LabelSource) -> Mapping[Any, object]:
    if isinstance(labels, str | os.PathLike):
        return read_labels(labels)
    # A pandas Series is accepted, but not a DataFrame, which also has `items`.
    if not hasattr(labels, "items") or hasattr(labels, "columns"):
        raise OptionError(
            f"{format_option('labels')} must be a mapping from keys to titles or a file, "
            f"not a {type(labels).__name__}."
        )
    return labels


def _is_valid_label(title: object) -> bool:
    # Imported here because it loads PyArrow, which a query without labels does not need.
    from wordvane.tokenization.document_types import is_missing

    return not is_missing(title) and bool(str(title).strip())
