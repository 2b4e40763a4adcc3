"""Greedy left-to-right joining of known phrases in sentences."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

# Nested dicts keyed by token. A path leads from a phrase's first word through its connector words
# to its last word, whose value is the joined phrase.
type PhraseTrie = dict[str, Any]
type PhraseTokens = tuple[str, ...]


def find_phrase_splits(
    phrase: str, delimiter: str, connectors: Collection[str]
) -> list[PhraseTokens]:
    """Return every way to split `phrase` into a word, any connector words, and another word.

    There can be several, because a word may itself contain the delimiter.
    """
    splits: list[PhraseTokens] = []
    offset = phrase.find(delimiter, 1)
    while 0 < offset <= len(phrase) - len(delimiter):
        first_word = phrase[:offset]
        stack: list[tuple[PhraseTokens, str]] = [((first_word,), phrase[offset + len(delimiter) :])]
        while stack and first_word not in connectors:
            tokens, remainder = stack.pop()
            if remainder not in connectors:
                splits.append((*tokens, remainder))
            if delimiter in remainder:
                stack += [
                    ((*tokens, connector), remainder[len(connector + delimiter) :])
                    for connector in connectors
                    if connector and remainder.startswith(connector + delimiter)
                ]
        offset = phrase.find(delimiter, offset + 1)
    return splits


def build_phrase_trie(phrases: Iterable[PhraseTokens], delimiter: str) -> PhraseTrie:
    trie: PhraseTrie = {}
    for tokens in phrases:
        node = trie
        for token in tokens[:-1]:
            node = node.setdefault(token, {})
        node[tokens[-1]] = delimiter.join(tokens)
    return trie


def join_phrases(sentence: Iterable[str], trie: PhraseTrie) -> list[str]:
    """Return `sentence` with each phrase in `trie` replaced by a single token.

    The loop runs once for every token of a corpus, so it is written for speed.
    """
    tokens: list[str] = []
    get_first_node = trie.get
    node = None
    connector_count = 0
    for word in sentence:
        if node is None or word not in node:
            tokens.append(word)
            node = get_first_node(word)
            connector_count = 0
        elif type(node := node[word]) is str:
            tokens[-1 - connector_count :] = (node,)
            node = None
        else:
            tokens.append(word)
            connector_count += 1
    return tokens


def iterate_token_groups(
    sentence: Iterable[str], trie: PhraseTrie, delimiter: str
) -> Iterator[PhraseTokens]:
    """Yield the original words of each token that `join_phrases` returns."""
    words = list(sentence)
    remaining_words = iter(words)
    for token in join_phrases(words, trie):
        group = [next(remaining_words)]
        while delimiter.join(group) != token:
            group.append(next(remaining_words))
        yield tuple(group)
