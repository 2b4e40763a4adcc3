"""Reading of the baskets and item lists for which the recommend command computes results."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from wordvane.errors import CorpusError
from wordvane.options.declarations import ORIGIN_INHERITED, Options
from wordvane.readers.dispatch import read_events, read_sources, require_table
from wordvane.readers.keyed_documents import KeyedDocument, parse_document_key, read_keyed_documents
from wordvane.readers.layout import ReadReport, SourceReader, TableReader, get_nonempty_cells
from wordvane.readers.logs.event_log import GROUP_KEY_SEPARATOR, open_event_log
from wordvane.readers.registry import validate_layout_options
from wordvane.readers.sources import CorpusFiles
from wordvane.readers.tables.cells import transpose_columns
from wordvane.readers.tables.columns import is_same_column_name, select_columns
from wordvane.storage.native.container import is_container


def read_baskets(
    files: list[Path], options: Options
) -> tuple[list[Any], list[Any], dict[str, Any]]:
    """Return the baskets' names, the baskets as lists of items or as text, and the read report.

    A basket is one collection of items, such as the products of an order. In an event log (a table
    with one row per item), its name is the value in the `options.group` columns. With
    `cells="rest"`, where a row is a name followed by items, it is the first cell. Otherwise baskets
    are numbered from 1.
    """
    if any(map(is_container, files)):
        raise CorpusError(
            "A prepared corpus does not store the names of its baskets. Pass the original file."
        )
    files = CorpusFiles(files)
    report = ReadReport()
    if options.group is not None:
        baskets = _read_grouped_baskets(files, options, report)
    elif options.cells == "rest":
        baskets = list(
            read_sources(
                files, options, report, lambda reader: _read_row_baskets(reader, options, report)
            )
        )
    else:
        baskets = _read_numbered_baskets(files, options, report)
    validate_layout_options(options, report.source_kinds)
    if not baskets:
        raise CorpusError("The input has no basket. Check the path and the selected columns.")
    return [name for name, _ in baskets], [items for _, items in baskets], report.to_record()


def _read_grouped_baskets(
    files: CorpusFiles, options: Options, report: ReadReport
) -> list[KeyedDocument]:
    """Return one named basket of items for each distinct value of the `options.group` columns.

    If `options.cells` is "text", a basket's cells are joined into one string instead of a list.
    """
    events = read_events(files, options, report)
    with open_event_log(events, options, report, keeps_group_keys=True) as log:
        names = [key.replace(GROUP_KEY_SEPARATOR, ",") for key in log.group_keys.to_pylist()]
        chunks = log.iterate_sequence_chunks(log.build_order_sql(options))
        baskets = [items for chunk in chunks for items in chunk.to_pylist()]
    if options.cells == "text":
        baskets = [" ".join(map(str, cells)) for cells in baskets]
    return list(map(KeyedDocument, names, baskets))


def _read_row_baskets(
    reader: SourceReader, options: Options, report: ReadReport
) -> Iterator[KeyedDocument]:
    """Yield a basket for each row. Its first cell is the name, and the others are the items."""
    table = require_table(reader, "cells")
    layout, column_indices = select_columns(table, options)
    report.add_layout(layout.to_record())
    for columns in table.read_columns(column_indices):
        for row in transpose_columns(columns) if column_indices else columns[0]:
            if items := get_nonempty_cells(row[1:]):
                yield KeyedDocument(row[0].strip(), items)
            else:
                report.skip_counts["empty documents"] += 1


def _read_numbered_baskets(
    files: CorpusFiles, options: Options, report: ReadReport
) -> list[KeyedDocument]:
    """Return baskets named "file:number", or only by their number if all are from one file."""
    baskets = list(read_keyed_documents(files, None, options, report))
    if len({parse_document_key(key)[0] for key, _ in baskets}) > 1:
        return baskets
    return [KeyedDocument(parse_document_key(key)[1], items) for key, items in baskets]


def inherit_order_option(
    model_options: Mapping[str, Any], files: list[Path], options: Options
) -> Options:
    """Return `options` with `order` (the timestamp column) copied from a model's training options.

    It is copied only if it is unset and all `files` have that column. If the column is identified
    by number instead of by name, the options `column` (the item column) and `group` (the sequence
    id columns) must also have the same values as in training.
    """
    order = model_options.get("order")
    if order is None or options.order is not None or options.group is None:
        return options
    if not all(path.is_file() for path in files):  # A pipe cannot be read twice.
        return options
    record = options.to_record()
    has_same_columns = all(model_options[name] == record[name] for name in ("column", "group"))

    def detect_order_column(reader: SourceReader) -> Iterator[bool]:
        """Yield one boolean: whether the file has the column that the model sorted events by."""
        column_names = reader.column_names if isinstance(reader, TableReader) else []
        if str(order).isdecimal():
            yield has_same_columns and int(order) <= len(column_names)
        else:
            yield any(is_same_column_name(name, order) for name in column_names)

    if not all(read_sources(CorpusFiles(files), options, ReadReport(), detect_order_column)):
        return options
    inherited_values = {"order": order, "date_format": model_options.get("date_format")}
    return options.fill_unset_values(ORIGIN_INHERITED, inherited_values)


def read_keys(files: list[Path], encoding: str) -> list[str]:
    """Return the lines of text files, or the first column of tables including any header cell."""
    options = Options(encoding=encoding, column="1", header=False, cells="text")
    documents = read_keyed_documents(CorpusFiles(files), None, options, ReadReport())
    return [document.content.strip() for document in documents]
