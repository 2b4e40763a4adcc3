"""Reading of evaluation data sets: analogy questions, and word pairs with similarity ratings."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wordvane.errors import FileError, FormatError
from wordvane.io import downloads
from wordvane.io.streams import PathLike, decode_chunks, iterate_lines, read_chunks
from wordvane.readers.sources import Source, read_files
from wordvane.readers.tables.delimited import parse_delimited_lines
from wordvane.runtime.option_syntax import format_value, is_command_line
from wordvane.storage.native.container import is_container

# A file's lines by their line number, without blank lines and comments.
type NumberedLines = dict[int, str]
# For each cell of a row, whether it holds a number.
type NumericMask = tuple[bool, ...]

_NUMBER_PATTERN = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d{1,2})?")
# Matches a missing or malformed rating, which must not be mistaken for a column heading.
_INVALID_RATING_PATTERN = re.compile(
    r"\W*|#.*|n/?a|nan|none|null|-?inf(inity)?|.*\d[.,]\d+", re.IGNORECASE
)
_SAMPLE_LINE_COUNT = 100
# A mean rating that is rounded to one decimal is at most this far from the exact mean.
_MEAN_RATING_TOLERANCE = 0.051


@dataclass(frozen=True)
class AnalogyDataset:
    """Named sections of questions. A question [a, b, c, d] means that a is to b as c is to d."""

    name: str
    sections: list[tuple[str, list[list[str]]]]


@dataclass(frozen=True)
class SimilarityDataset:
    name: str
    pairs: list[tuple[str, str]]
    ratings: list[float]


def read_evaluation_dataset(
    path_or_name: PathLike, encoding: str = "utf-8"
) -> AnalogyDataset | SimilarityDataset:
    """Read a file, or download and read a named data set, and detect which kind it is."""
    path = downloads.resolve_dataset_path(
        path_or_name if isinstance(path_or_name, str) else Path(path_or_name), "evaluation"
    )
    if not path.exists():
        raise FileError(
            f"There is no file {str(path_or_name)!r}. The named sets are "
            f"{', '.join(downloads.list_dataset_names('evaluation'))}."
        )
    if is_container(path):
        hint = " To score a second model, use --compare." if is_command_line() else ""
        raise FormatError(f"{path} is a wordvane file, not an evaluation data set.{hint}")
    if path != Path(path_or_name):  # All downloaded sets are UTF-8.
        encoding = "utf-8"

    def read_source_lines(source: Source) -> Iterator[str]:
        return iterate_lines(
            decode_chunks(read_chunks(source.stream), source.name, encoding, FormatError)
        )

    lines = {
        number: line
        for number, line in enumerate(read_files([path], read_source_lines), 1)
        if line.strip(" \t,;\xa0\u3000") and not line.lstrip().startswith("#")
    }
    name = path.name.split(".")[0]
    return _parse_similarity_dataset(lines, name, path) or _parse_analogy_dataset(lines, name, path)


def _parse_analogy_dataset(lines: NumberedLines, name: str, path: Path) -> AnalogyDataset:
    """Parse lines of four words, in sections that each start with a ": name" line."""
    sections: list[tuple[str, list[list[str]]]] = []
    for number, line in lines.items():
        if line.lstrip().startswith(":"):
            sections.append((line.lstrip()[1:].strip(), []))
        elif len(words := line.split()) == 4:
            sections = sections or [(name, [])]
            sections[-1][1].append(words)
        else:
            raise FormatError(
                f"{path}, line {number}, is neither an analogy (four words separated by spaces) "
                f"nor two words and a rating: {format_value(line)}."
            )
    if not any(questions for _, questions in sections):
        raise FormatError(f"{path} holds no analogies and no rated pairs.")
    return AnalogyDataset(name, sections)


def _parse_similarity_dataset(
    lines: NumberedLines, name: str, path: Path
) -> SimilarityDataset | None:
    """Parse rows of two words and a rating, or return None if most rows have another form."""
    texts = list(lines.values())
    # An analogy file starts with a section heading, and its questions may contain numbers.
    if texts and texts[0].startswith(": "):
        return None
    separator, rows = parse_delimited_lines(texts, str(path))
    has_unnamed_index_column = rows and rows[0][:1] == [""] and len(rows[0]) > 3
    if has_unnamed_index_column:
        rows = [row[1:] for row in rows]
    sample = rows[:_SAMPLE_LINE_COUNT]
    for mask, count in Counter(map(_compute_numeric_mask, sample)).most_common():
        is_analogy_of_ids = all(mask) and len(mask) == 4
        if 2 * count >= len(sample) and len(mask) >= 3 and any(mask) and not is_analogy_of_ids:
            data_rows = [row for row in rows if _compute_numeric_mask(row) == mask]
            columns = _detect_pair_columns(mask, data_rows, path)
            return SimilarityDataset(name, *_parse_pair_rows(lines, rows, separator, columns, path))
    return None


def _detect_pair_columns(
    mask: NumericMask, rows: list[list[str]], path: Path
) -> tuple[int, int, int]:
    """Return the indices of the two word columns and of the rating column."""
    if mask[2:] == (True,):  # With exactly three columns, the words may be numbers too.
        return 0, 1, 2
    word_columns = [column for column, is_number in enumerate(mask) if not is_number]
    number_columns = [column for column, is_number in enumerate(mask) if is_number]
    if len(word_columns) > 3:
        raise FormatError(
            f"{path} has {len(word_columns)} columns of words, so the pairs are ambiguous. Keep "
            "two words and a rating or, for analogies, four words separated by spaces."
        )
    if len(number_columns) > 2 and len(word_columns) > 1:
        # The file may list each rater's score and their mean. If so, use the mean.
        number_columns = [column for column in number_columns if column > word_columns[1]]
        scores = np.array(
            [[_parse_number(row[column]) for column in number_columns] for row in rows], float
        )
        equals_row_mean = (
            np.abs(scores - scores.mean(axis=1, keepdims=True)) < _MEAN_RATING_TOLERANCE
        )
        is_mean_column = equals_row_mean.mean(axis=0) > 0.9
        if is_mean_column.any():
            number_columns = [number_columns[is_mean_column.argmax()]]
    if len(number_columns) != 1 or len(word_columns) < 2:
        raise FormatError(
            f"{path} has {sum(mask)} columns of numbers, so the rating is ambiguous. Keep three "
            "columns: two words, and then the rating."
        )
    return word_columns[0], word_columns[1], number_columns[0]


def _parse_pair_rows(
    lines: NumberedLines,
    rows: list[list[str]],
    separator: str,
    columns: tuple[int, int, int],
    path: Path,
) -> tuple[list[tuple[str, str]], list[float]]:
    """Return the word pairs and their ratings. Titles and headers may precede the first pair."""
    pairs: list[tuple[str, str]] = []
    ratings = []
    for (number, line), cells in zip(lines.items(), rows, strict=True):
        first, second, rating_text = (
            cells[column] if column < len(cells) else "" for column in columns
        )
        rating = _parse_number(rating_text)
        if first and second and rating is not None:
            pairs.append((first, second))
            ratings.append(rating)
            continue
        resembles_pair = first and (second or rating_text) and separator != " "
        if pairs or (resembles_pair and _INVALID_RATING_PATTERN.fullmatch(rating_text)):
            raise FormatError(
                f"{path}, line {number}, is not two words and a rating: {format_value(line)}."
            )
    return pairs, ratings


def _compute_numeric_mask(cells: list[str]) -> NumericMask:
    return tuple(_parse_number(cell) is not None for cell in cells)


def _parse_number(cell: str) -> float | None:
    text = unicodedata.normalize("NFKC", cell)
    return float(text.replace(",", ".")) if _NUMBER_PATTERN.fullmatch(text) else None
