"""The tokenizers of gensim.utils, and the constants that a `trim_rule` returns."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NoReturn

from wordvane.compat.gensim._internal import vocabulary_rules
from wordvane.compat.gensim._internal.errors import UnsupportedError
from wordvane.compat.gensim._internal.unsupported import make_unsupported_class
from wordvane.io.compression import create_output_files
from wordvane.io.streams import PathLike

RULE_DEFAULT = vocabulary_rules.RULE_DEFAULT
RULE_DISCARD = vocabulary_rules.RULE_DISCARD
RULE_KEEP = vocabulary_rules.RULE_KEEP

SaveLoad = make_unsupported_class(
    "SaveLoad", "Use the load and save methods of Word2Vec, KeyedVectors or Phrases."
)

_ALPHABETIC_PATTERN = re.compile(r"[^\W\d]+")


def call_on_class_only(*args: object, **kwargs: object) -> NoReturn:
    """Raise UnsupportedError when `load` is called on a model instance instead of its class.

    `load` returns a new model, but users often expect `model.load(path)` to modify `model`.
    """
    raise UnsupportedError("load returns a new model. Call it on the class, as in Word2Vec.load.")


def to_unicode(text: str | bytes, encoding: str = "utf8", errors: str = "strict") -> str:
    """Decode bytes, or return a string unchanged."""
    return text if isinstance(text, str) else bytes(text).decode(encoding, errors)


def to_utf8(text: str | bytes, errors: str = "strict", encoding: str = "utf8") -> bytes:
    """Convert a string, or bytes in `encoding`, to UTF-8."""
    return to_unicode(text, encoding, errors).encode()


any2unicode = to_unicode
any2utf8 = to_utf8


def deaccent(text: str | bytes) -> str:
    """Remove accents and other nonspacing combining marks from `text`."""
    decomposed = unicodedata.normalize("NFD", to_unicode(text))
    marks = {ord(char): None for char in set(decomposed) if unicodedata.category(char) == "Mn"}
    return unicodedata.normalize("NFC", decomposed.translate(marks))


def simple_tokenize(text: str) -> Iterator[str]:
    """Yield the maximal sequences of letters and underscores in `text`."""
    return iter(_ALPHABETIC_PATTERN.findall(text))


def tokenize(
    text: str | bytes, lowercase: bool = False, deacc: bool = False, encoding: str = "utf8",
    errors: str = "strict", to_lower: bool = False, lower: bool = False,
) -> Iterator[str]:  # fmt: skip
    """Yield the tokens of `simple_tokenize`, optionally lowercased and without accents.

    `lowercase`, `to_lower` and `lower` are synonyms. `encoding` and `errors` apply to bytes.
    """
    text = to_unicode(text, encoding, errors)
    if lowercase or to_lower or lower:
        text = text.lower()
    return simple_tokenize(deaccent(text) if deacc else text)


def filter_tokens(tokens: Iterable[str], min_length: int, max_length: int) -> list[str]:
    """Keep the tokens that have an allowed length and do not start with an underscore."""
    return [token for token in tokens if min_length <= len(token) <= max_length and token[0] != "_"]


def simple_preprocess(
    doc: str | bytes, deacc: bool = False, min_len: int = 2, max_len: int = 15
) -> list[str]:
    """Split a document into lowercase alphabetic tokens.

    Args:
        doc: A string, or bytes in UTF-8.
        deacc: Whether to remove accents.
        min_len: Shorter tokens are discarded.
        max_len: Longer tokens are discarded.
    """
    tokens = tokenize(doc, lowercase=True, deacc=deacc, errors="ignore")
    return filter_tokens(tokens, min_len, max_len)


def save_as_line_sentence(corpus: Iterable[Iterable[str]], filename: PathLike) -> None:
    """Write one sentence per line with spaces between tokens, as LineSentence reads them."""
    with create_output_files(os.path.expanduser(filename)) as (file,):
        file.writelines(f"{' '.join(sentence)}\n".encode() for sentence in corpus)
