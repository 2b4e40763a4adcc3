"""Lookup of words and texts among a model's keys, which are the entries of its vocabulary."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from wordvane.runtime.array_types import Int32Array, Int64Array
from wordvane.tokenization.character_classes import EMOJI_VARIATION_SELECTOR
from wordvane.tokenization.chinese.variants import generate_spelling_variants
from wordvane.tokenization.tokenizer import CASE_PRESERVING_TOKENIZER
from wordvane.tokenization.vocabulary_tokenizer import VocabularyTokenizer

_MAX_INTEGER_KEY_LENGTH = 29


def parse_key[T](word: T, has_integer_keys: bool) -> T | int:
    """Convert a decimal string from a file or a command line to an int, if keys are integers."""
    if has_integer_keys and isinstance(word, str) and len(word) <= _MAX_INTEGER_KEY_LENGTH:
        if word.removeprefix("-").isdecimal():
            return int(word)
    return word


class KeyResolver(VocabularyTokenizer):
    """Maps words and texts to the keys of a vocabulary, accepting other spellings of a key."""

    @property
    def has_integer_keys(self) -> bool:
        # Check the first two words, because even an integer vocabulary can contain "UNK", the
        # string that stands for unknown tokens.
        return any(isinstance(word, int) for word in self.words[:2])

    def normalize_word(self, word: str) -> str:
        """Return a query's `word` in the form that training would have given it."""
        tokenizer = self.tokenizer or CASE_PRESERVING_TOKENIZER
        if tokenizer.phrases or any(" " in entry for entry, _ in tokenizer.dictionary):
            word = "_".join(word.split())
        return tokenizer.normalize_token(word)

    def resolve_word(self, word: str) -> str | None:
        """Return the vocabulary word that matches `word`, or None if there is none.

        `word` is tried as given, then normalized, and then in other spellings.
        """
        if word in self.index:
            return word
        return self.resolve_tokens([self.normalize_word(word)])[0]

    def resolve_tokens(self, tokens: Sequence[str]) -> list[str | None]:
        """Return the vocabulary word that matches each normalized token, or None if none does."""
        variant_keys = self.resolve_variants(tokens)
        return [token if token in self.index else variant_keys.get(token) for token in tokens]

    def resolve_variants(self, tokens: Sequence[str]) -> dict[str, str]:
        """Map each token that is another spelling of a vocabulary word to that word.

        Tokens that are in the vocabulary themselves are omitted.
        """
        index = self.index
        unknown_tokens = [token for token in tokens if token not in index]
        keys: dict[str, str] = {}
        if self.tokenizer is None:
            # The file is from another tool, whose vocabulary may be lowercased, or may contain
            # spaces or the emoji variation selector U+FE0F.
            for token in unknown_tokens:
                forms = [token.lower(), token.replace("_", " ")]
                if not token.isascii():
                    forms.append(token + EMOJI_VARIATION_SELECTOR)
                for form in forms:
                    if form in index:
                        keys.setdefault(token, form)
        non_ascii_tokens = [
            token for token in unknown_tokens if not token.isascii() and token not in keys
        ]
        if non_ascii_tokens:
            keys |= self._variant_index.find_variants(non_ascii_tokens)
            for token in non_ascii_tokens:
                if token in self._phrase_aliases:
                    keys.setdefault(token, self._phrase_aliases[token])
        return keys

    @cached_property
    def _phrase_aliases(self) -> dict[str, str]:
        """A map from "firstsecond" to each vocabulary phrase "first_second".

        Users type Chinese phrases without the underscore.
        """
        pairs = self.tokenizer.phrases if self.tokenizer else ()
        aliases = ((first + second, f"{first}_{second}") for first, second in pairs)
        return {alias: key for alias, key in aliases if key in self.index}

    def find_aliases(self, keys: Sequence[object]) -> dict[str, str]:
        """Map each accepted alternative spelling of the vocabulary words `keys` to its word."""
        key_set = set(keys)
        variants = generate_spelling_variants([key for key in keys if isinstance(key, str)])
        aliases = self.resolve_variants([*variants, *self._phrase_aliases])
        return {alias: key for alias, key in aliases.items() if key in key_set}

    def resolve_text(self, text: str) -> list[Any]:
        """Return the tokens of `text` as the vocabulary spells them. Unknown ones are unchanged."""
        ids, tokens = self.encode_documents([text])
        keys = self.resolve_tokens(tokens)
        return [keys[token_id] or tokens[token_id] for token_id in ids[:-1].tolist()]

    def encode_documents(self, documents: Sequence[object]) -> tuple[Int32Array, list[str]]:
        """Return the token ids of strings or token lists, and the token of each id."""
        # The import is local because it loads PyArrow, which would slow single-word queries.
        from wordvane.tokenization.batch_encoding import encode_batch

        return encode_batch(documents, self)

    def find_row_indices(self, tokens: Sequence[str]) -> Int64Array:
        """Return the vocabulary index of each normalized token, or -1 if it is unknown."""
        keys: Sequence[object]
        if self.has_integer_keys:
            keys = [parse_key(token, has_integer_keys=True) for token in tokens]
        else:
            keys = self.resolve_tokens(tokens)
        index = self.index
        return np.array([index.get(key, -1) for key in keys], np.int64)
