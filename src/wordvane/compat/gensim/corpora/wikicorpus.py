"""gensim's WikiCorpus, implemented with wordvane's reader of MediaWiki dumps."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from itertools import chain
from typing import Any, NoReturn

from wordvane.compat.gensim import utils
from wordvane.compat.gensim._internal.errors import ArgumentError, UnsupportedError
from wordvane.compat.gensim._internal.paths import resolve_input_path
from wordvane.compat.gensim._internal.unsupported import validate_gensim_arguments
from wordvane.io import archives
from wordvane.io.streams import PathLike

logger = logging.getLogger(__name__)

ARTICLE_MIN_WORDS = 50
TOKEN_MIN_LEN = 2
TOKEN_MAX_LEN = 15


def tokenize(
    content: str, token_min_len: int = TOKEN_MIN_LEN, token_max_len: int = TOKEN_MAX_LEN,
    lower: bool = True,
) -> list[str]:  # fmt: skip
    """Return the alphabetic tokens of `content` that have an allowed length."""
    return utils.filter_tokens(utils.tokenize(content, lower), token_min_len, token_max_len)


class WikiCorpus:
    """The articles of a MediaWiki dump, which `get_texts` yields as lists of tokens.

    Args:
        fname: The path of the dump, which may be compressed.
        processes: The number of threads, by default one for each core.
        lemmatize: Not supported.
        dictionary: Stored as an attribute, but not used.
        metadata: Whether `get_texts` yields (tokens, (page id, title)) instead of tokens.
        filter_namespaces: The ids of the namespaces to read. If it is empty, all are read.
        tokenizer_func: A function with the parameters of `tokenize`.
        article_min_tokens: Articles with fewer tokens are skipped.
        token_min_len: Shorter tokens are discarded.
        token_max_len: Longer tokens are discarded.
        lower: Whether to lowercase the text.
        filter_articles: Not supported.

    Raises:
        FileNotFoundError: The dump does not exist.
    """

    def __init__(
        self, fname: PathLike, processes: int | None = None, lemmatize: bool | None = None,
        dictionary: object = None, metadata: bool = False,
        filter_namespaces: Collection[str] = ("0",),
        tokenizer_func: Callable[..., list[str]] = tokenize,
        article_min_tokens: int = ARTICLE_MIN_WORDS, token_min_len: int = TOKEN_MIN_LEN,
        token_max_len: int = TOKEN_MAX_LEN, lower: bool = True, filter_articles: None = None,
    ) -> None:  # fmt: skip
        validate_gensim_arguments({"lemmatize": bool(lemmatize)})
        self.fname = resolve_input_path(fname)
        self.processes = processes
        self.metadata = metadata
        self.filter_namespaces = filter_namespaces
        self.filter_articles = filter_articles
        self.tokenizer_func = tokenizer_func
        self.article_min_tokens = article_min_tokens
        self.token_min_len = token_min_len
        self.token_max_len = token_max_len
        self.lower = lower
        self.length: int | None = None
        if dictionary is not None:
            self.dictionary = dictionary

    def __iter__(self) -> NoReturn:
        raise UnsupportedError(
            "WikiCorpus does not produce bags of words in wordvane. Iterate over get_texts()."
        )

    def __len__(self) -> int:
        return sum(1 for _ in self.get_texts()) if self.length is None else self.length

    def get_texts(self) -> Iterator[Any]:
        """Yield the tokens of each article, with its page id and title if `metadata` is set."""
        if self.filter_articles is not None:
            raise ArgumentError(
                "filter_articles is not supported. Set metadata=True, and filter by title."
            )
        article_count = 0
        for text, page_id, title in self._iterate_pages():
            tokens = self.tokenizer_func(text, self.token_min_len, self.token_max_len, self.lower)
            if len(tokens) >= self.article_min_tokens:
                article_count += 1
                yield (tokens, (page_id, title)) if self.metadata else tokens
        self.length = article_count
        logger.info("finished iterating over Wikipedia corpus of %d documents", article_count)

    def _iterate_pages(self) -> Iterator[tuple[str, str, str]]:
        """Yield the plain text, id and title of each page in the selected namespaces."""
        from wordvane.readers.markup import wiki_dump
        from wordvane.readers.markup.wikitext import to_plain_text

        path = self.fname
        namespaces = self.filter_namespaces

        def extract_pages(root: Any, site: wiki_dump.SiteInfo) -> list[tuple[str, str, str]]:
            pages = [
                page
                for page in root.iter("page")
                if not namespaces
                or site.get_namespace_id({child.tag: child for child in page}) in namespaces
            ]
            wikitexts = [page.findtext("revision[last()]/text") or "" for page in pages]
            texts = to_plain_text(wikitexts, site.hidden_namespaces, None)
            return [
                (text, page.findtext("id"), page.findtext("title"))
                for text, page in zip(texts, pages, strict=True)
            ]

        with open(path, "rb") as file, archives.open_with_head(file, path) as (_, stream):
            batches = wiki_dump.map_page_chunks(extract_pages, stream, path, self.processes or 0)
            with closing(batches):
                yield from chain.from_iterable(batches)
