"""Detection of the formats that have no unique signature, from the first bytes of a file."""

import re
from typing import NamedTuple

from wordvane.io.streams import UTF16_BYTE_ORDER_MARKS
from wordvane.options.declarations import TABLE_LAYOUT_OPTIONS, Options
from wordvane.readers.tables.header_detection import is_space_delimited_log
from wordvane.storage.fasttext_format import is_fasttext_model

# If tokens are items (such as product ids) instead of words, a file is read as a table when more
# than this fraction of its lines contain a tab, a comma, a semicolon or "::".
_MIN_SEPARATED_LINE_FRACTION = 0.3
_SEPARATOR_PATTERN = re.compile(r"[\t,;]\s*\S|::")

_JSON_START_PATTERN = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_VECTOR_LINE_REGEX = r"\S+(?: -?\d+\.\d+(?:e[-+]?\d+)?| -?\d(?:e-\d+)?){2,} ?\r?\n"
_TEXT_VECTORS_PATTERN = re.compile(
    rf"\d+ \d+\r?\n(?=.*\d\.\d){_VECTOR_LINE_REGEX}"  # word2vec: a header, then a vector
    rf"|(?=(?:\S+ ){{8}}-?\d+\.\d)(?:{_VECTOR_LINE_REGEX}){{2}}"  # GloVe: two vectors of dim >= 8
)
_BINARY_VECTORS_PATTERN = re.compile(rb"\d+ \d+\n\S+ ")


class FileHead(NamedTuple):
    """The first bytes of a file, and those bytes decoded with replacement characters."""

    data: bytes
    text: str


def decode_head(data: bytes) -> FileHead:
    encoding = "utf-16" if data.startswith(UTF16_BYTE_ORDER_MARKS) else "utf-8-sig"
    return FileHead(data, data.decode(encoding, "replace"))


def has_json_objects(head: FileHead) -> bool:
    """Return whether the file starts with a JSON object, or with an array of objects."""
    return bool(_JSON_START_PATTERN.match(head.text))


def has_text_vectors(head: FileHead) -> bool:
    """Return whether the file starts like word vectors in word2vec's or GloVe's text format."""
    return bool(_TEXT_VECTORS_PATTERN.match(head.text))


def has_binary_vectors(head: FileHead) -> bool:
    """Return whether the file starts like a binary word2vec file or a fastText model."""
    is_word2vec_binary = bool(_BINARY_VECTORS_PATTERN.match(head.data)) and b"\0" in head.data
    return is_word2vec_binary or is_fasttext_model(head.data)


def is_delimited_table(head: FileHead, options: Options) -> bool:
    """Return whether to read the file that starts with `head` as a table, such as CSV.

    That is so if a table option such as `column` is set. If tokens are items (such as product ids),
    it is also so if many lines have a delimiter or the file is a space-delimited event log.
    """
    # `sheet` applies only to workbooks, so it says nothing about the format of a text file.
    if any(not options.is_default(name) for name in TABLE_LAYOUT_OPTIONS if name != "sheet"):
        return True
    if not options.has_item_tokens or options.document != "line":
        return False
    lines = head.text.splitlines()
    separated_line_count = sum(bool(_SEPARATOR_PATTERN.search(line)) for line in lines)
    if separated_line_count > _MIN_SEPARATED_LINE_FRACTION * len(lines):
        return True
    # The last line is skipped, because the end of `head` may have truncated it.
    return is_space_delimited_log([line.split() for line in lines[:-1]])
