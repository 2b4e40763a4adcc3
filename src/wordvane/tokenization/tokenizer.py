"""The stored configuration that determines how a model converts text to tokens.

Text passes through these stages in order:

1. The pre-tokenizer (`pre_tokenizer.py`) splits it at whitespace and punctuation.
2. A segmenter (`segmenters.py`) splits scripts that are written without spaces.
3. The normalizer (`normalizer.py`) unifies Unicode forms and case. It runs after splitting, so
   that it processes each distinct token once. Only its Chinese script conversion precedes stage 1.
4. Stop words are removed.
5. Phrases are joined (`phrase_joining.py`).
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

from wordvane.errors import QueryError
from wordvane.options.declarations import TOKENIZER_OPTIONS, Options
from wordvane.runtime.array_types import Int64Array
from wordvane.tokenization.character_classes import has_unspaced_script
from wordvane.tokenization.chinese.jieba_segmenter import ChineseSegmenter
from wordvane.tokenization.chinese.variants import VariantIndex, fold_words
from wordvane.tokenization.normalizer import Normalizer, UnicodeForm
from wordvane.tokenization.pre_tokenizer import PreTokenizer
from wordvane.tokenization.protected_entries import (
    build_entry_matcher,
    classify_entries,
    select_non_alphanumeric_words,
    select_words_with_symbols,
)
from wordvane.tokenization.rules import LATEST_RULES, VERSION_1_RULES, TokenizerRules
from wordvane.tokenization.segmenters import create_icu_segmenter
from wordvane.tokenization.word_lists import DictionaryEntries, load_dictionary, load_stop_words

if TYPE_CHECKING:
    import pyarrow as pa

type PhrasePairs = tuple[tuple[str, str], ...]

# The tokenizers that split text at punctuation, drop the punctuation, and apply Unicode NFKC.
BUILT_IN_TOKENIZERS = "words", "chinese", "icu"
_UNICODE_SPACE_PATTERN = re.compile(
    "[\x85\xa0\u1680\u2000-\u200b\u2028\u2029\u202f\u205f\u3000\ufeff]"
)


@dataclass(frozen=True)
class Tokenizer:
    """The settings of all tokenization stages.

    Attributes:
        name: One of BUILT_IN_TOKENIZERS, "whitespace", "tokens" for a corpus of token lists, or
            "custom" for a function that the user passed.
        script: The Chinese script that text is converted to, if any.
        dictionary: The user's words that must not be split.
        keep_segmented: Whether the segmenters skip lines that already have spaces between words.
        terms: Like `dictionary`, but learned from the corpus or taken from a pretrained model.
        variants: Whether the Chinese spelling variants of a word are merged.
        uses_icu: Whether ICU segments the unspaced text that jieba does not.
        version: The value of `tokenizer_version`, which selects `rules`.
    """

    name: str = "words"
    lowercase: bool = True
    script: str | None = None
    stop_words: tuple[str, ...] = ()
    dictionary: DictionaryEntries = ()
    keep_segmented: bool = False
    phrases: PhrasePairs = ()
    terms: DictionaryEntries = ()
    variants: bool = False
    uses_icu: bool = False
    version: int = 2
    custom_function: Callable[[str], Iterable[object]] | None = field(default=None, compare=False)

    @classmethod
    def from_options(cls, name: str, options: Options) -> "Tokenizer":
        """Create the tokenizer `name`, loading the word lists that `options` refers to."""
        function = options.tokenizer if name == "custom" and callable(options.tokenizer) else None
        tokenizer = cls(
            name,
            lowercase=name in BUILT_IN_TOKENIZERS
            if options.lowercase is None
            else options.lowercase,
            script=options.script,
            dictionary=load_dictionary(options.dictionary),
            uses_icu=name == "icu",
            version=options.tokenizer_version,
            custom_function=function,
        )
        rules, variants = tokenizer.rules, options.variants
        if variants is None:
            variants = tokenizer.is_built_in and rules.supports_variants
        stop_words = load_stop_words(options.stop_words)
        is_collection = isinstance(options.stop_words, list | tuple | set)
        if tokenizer.is_built_in and not rules.keeps_words_with_symbols_whole and not is_collection:
            stop_words = PreTokenizer(rules).tokenize_text(" ".join(stop_words)).decode().split()
        stop_words = sorted(set(map(tokenizer.normalize_token, stop_words)))
        return replace(tokenizer, stop_words=tuple(stop_words), variants=variants)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Tokenizer":
        return cls(
            name=record["name"],
            lowercase=record["lowercase"],
            script=record["script"],
            stop_words=tuple(record["stop_words"]),
            dictionary=tuple(map(tuple, record["dictionary"])),
            keep_segmented=record["keep_segmented"],
            phrases=tuple(map(tuple, record["phrases"])),
            terms=tuple(map(tuple, record["terms"])),
            variants=record["variants"],
            uses_icu=record["uses_icu"],
            version=record["version"],
        )

    def to_record(self) -> dict[str, Any]:
        """Return the settings as a dict, in the form that wordvane's files store."""
        return {
            "name": self.name,
            "lowercase": self.lowercase,
            "script": self.script,
            "stop_words": self.stop_words,
            "dictionary": self.dictionary,
            "keep_segmented": self.keep_segmented,
            "phrases": self.phrases,
            "terms": self.terms,
            "variants": self.variants,
            "uses_icu": self.uses_icu,
            "version": self.version,
        }

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Pickle the settings without the cached stages."""
        return Tokenizer, (*self.to_record().values(), self.custom_function)

    @property
    def rules(self) -> TokenizerRules:
        """The feature flags of this tokenizer's version."""
        return VERSION_1_RULES if self.version == 1 else LATEST_RULES

    @property
    def is_built_in(self) -> bool:
        """Whether wordvane's own rules split the text, not just whitespace or the user's code."""
        return self.name in BUILT_IN_TOKENIZERS

    @property
    def has_segmenter(self) -> bool:
        """Whether this tokenizer finds the words in text without spaces, such as Chinese."""
        return self.name in ("chinese", "icu")

    @property
    def is_user_tokenized(self) -> bool:
        """Whether the user supplies the tokens, as lists or through a tokenizer function."""
        return self.name in ("tokens", "custom")

    def apply_custom_function(self, options: Options) -> "Tokenizer":
        """Return a copy that splits text with `options.tokenizer`, if that is a function."""
        if callable(options.tokenizer):
            return replace(self, name="custom", custom_function=options.tokenizer)
        return self

    def add_vocabulary_terms(self, words: Sequence[object]) -> "Tokenizer":
        """Return a copy that does not split any of `words`, an existing model's vocabulary.

        Each word that would otherwise be split is added to `terms`.
        """
        if not self.rules.supports_terms:
            return self
        special_words = select_non_alphanumeric_words(words)
        han_words = compress(special_words, classify_entries(special_words).is_han)
        candidates = [*select_words_with_symbols(special_words, words), *han_words]
        candidates = [word for word in candidates if word.isprintable()]
        lines = self.tokenize_text("\n".join(candidates)).decode().split("\n")
        new_terms = tuple(
            (word, None)
            for word, line in zip(candidates, lines, strict=False)
            if line.strip() != word
        )
        return replace(self, terms=self.terms + new_terms)

    def restrict_to_words(self, words: Collection[object]) -> "Tokenizer":
        """Return a copy without the learned phrases and Chinese terms that are not in `words`.

        Storing those would reveal tokens that were excluded from the vocabulary.
        """
        word_set = set(words) if self.phrases else ()
        phrases = tuple(pair for pair in self.phrases if self.join_phrase(pair) in word_set)
        used_words = [*words, *(word for pair in phrases for word in pair)] if self.terms else []
        return replace(self, phrases=phrases, terms=filter_entries_by_words(self.terms, used_words))

    def to_options(self) -> dict[str, Any]:
        """Return the option values that a model file stores with its tokenizer, not its options.

        These are the stop words, the user's dictionary, and whether the tokenizer was a custom
        function.
        """
        options: dict[str, Any] = {
            "stop_words": list(self.stop_words) or None,
            "dictionary": list(self.dictionary) or None,
        }
        if self.name == "custom":
            options["tokenizer"] = "custom"
        return options

    def find_conflicting_options(
        self, options: Options, original_options: Mapping[str, object]
    ) -> list[str]:
        """Return the names of the explicitly set `options` that contradict this tokenizer.

        `original_options` has the option values that this tokenizer was created from.
        """
        requested = Tokenizer.from_options(self.name, options)
        get_original = original_options.get
        accepted_names = {"auto", get_original("tokenizer"), self.name}
        if self.name == "tokens":
            accepted_names.add("whitespace")
        is_function = callable(options.tokenizer)
        is_compatible = {
            "tokenizer": self.is_user_tokenized
            if is_function
            else options.tokenizer in accepted_names,
            "lowercase": requested.lowercase == self.lowercase,
            "stop_words": requested.stop_words == self.stop_words,
            "dictionary": requested.dictionary == self.dictionary,
            "script": options.script in (self.script, get_original("script")),
            "phrases": options.phrases == get_original("phrases", False),
            "phrase_threshold": options.phrase_threshold == get_original("phrase_threshold"),
            "terms": (options.terms is False) == (get_original("terms") is False),
            "variants": options.variants in (self.variants, get_original("variants")),
            "tokenizer_version": options.tokenizer_version == self.version,
        }
        set_names = [name for name in TOKENIZER_OPTIONS if name in options.origins]
        return [name for name in set_names if not is_compatible[name]]

    # The following methods split text into tokens.

    def tokenize_text(self, text: str) -> bytes:
        """Return `text` as UTF-8 with ASCII whitespace between tokens. Line feeds are preserved."""
        if self.name == "custom":
            raise QueryError(
                "This model's tokenizer was a Python function, which cannot be stored in a file. "
                "Pass lists of tokens instead of raw text."
            )
        text = self.convert_script(text)
        if self.is_built_in:
            return self.pre_tokenizer.tokenize_text(text)
        return (text if text.isascii() else _UNICODE_SPACE_PATTERN.sub(" ", text)).encode()

    @cached_property
    def pre_tokenizer(self) -> PreTokenizer:
        # The lambda delays loading jieba until a text contains Chinese.
        return PreTokenizer(
            self.rules,
            build_entry_matcher(self._protected_entries[1]),
            (lambda text: self.chinese_segmenter(text)) if self.name == "chinese" else None,
            create_icu_segmenter() if self.uses_icu else None,
            self.keep_segmented,
        )

    @cached_property
    def chinese_segmenter(self) -> ChineseSegmenter:
        return ChineseSegmenter(self._protected_entries[0], self.rules.corrects_jieba_segmentation)

    @cached_property
    def _protected_entries(self) -> tuple[DictionaryEntries, list[str]]:
        """The dictionary words, learned terms and stop words that must not be split, in two lists.

        The first has the Chinese words, for the segmenter jieba. The second has words such as
        "e-mail", which are found by string matching.
        """
        if not self.rules.keeps_words_with_symbols_whole:
            return self.dictionary, []
        # A stop word that is only punctuation needs no protection from being split, because
        # punctuation is dropped anyway.
        stop_words = tuple((word, None) for word in self.stop_words if any(map(str.isalnum, word)))
        entries = stop_words + self.terms + self.dictionary
        words = [word for word, _ in entries]
        is_han, needs_matching = classify_entries(words, requires_letters=False)
        return tuple(compress(entries, is_han)), list(compress(words, needs_matching))

    # The following methods normalize tokens and remove stop words.

    @cached_property
    def normalizer(self) -> Normalizer:
        unicode_form: UnicodeForm = None
        if self.is_built_in:
            unicode_form = "NFKC"
        elif self.name == "whitespace":
            unicode_form = "NFC"
        return Normalizer(unicode_form, self.lowercase, self.script, self.rules)

    def convert_script(self, text: str, document_ends: Int64Array | None = None) -> str:
        return self.normalizer.convert_script(text, document_ends)

    def normalize_token(self, token: str) -> str:
        """Return the form in which a vocabulary stores `token`, or "" if it is not a word."""
        return self.convert_script(self.normalizer.normalize_tokens([token])[0])

    def normalize_token_array(self, tokens: "pa.Array") -> "pa.Array":
        """Normalize the tokens that `tokenize_text` produced, and replace stop words by ""."""
        import pyarrow.compute as pc

        from wordvane.tokenization.arrow_arrays import to_string_array

        tokens, non_ascii_tokens = self.normalizer.normalize_array(tokens)
        if not self.stop_words:
            return tokens
        is_stop_word = pc.is_in(tokens, to_string_array(self._expand_stop_words(non_ascii_tokens)))
        return pc.if_else(is_stop_word, to_string_array([""])[0], tokens)

    def _expand_stop_words(self, tokens: list[str]) -> list[str]:
        """Return the stop words, plus the other forms in which they can occur as tokens.

        Those are forms with "_" for each space, and the Chinese spelling variants among `tokens`.
        """
        stop_words = list(self.stop_words)
        if self.is_built_in and self.rules.keeps_words_with_symbols_whole:
            stop_words += [word.replace(" ", "_") for word in self.stop_words]
        if self.rules.supports_variants:
            stop_words += self._stop_word_variant_index.match_in_either_script(tokens)
        return stop_words

    @cached_property
    def _stop_word_variant_index(self) -> VariantIndex:
        return VariantIndex(self.stop_words)

    # The following method joins two tokens into a phrase.

    def join_phrase(self, pair: tuple[str, str]) -> str:
        """Return the token for a phrase, such as "new_york". Chinese, for example, gets no "_"."""
        first, second = pair
        boundary = first[-1:] + second[:1]
        if self.rules.joins_unspaced_phrases_directly and has_unspaced_script(boundary):
            return first + second
        return f"{first}_{second}"


IDENTITY_TOKENIZER = Tokenizer("tokens", lowercase=False)
# The tokenizer for queries on vector files from other tools, which do not record their tokenizer.
CASE_PRESERVING_TOKENIZER = Tokenizer(lowercase=False)


def filter_entries_by_words(
    entries: DictionaryEntries, words: Iterable[object]
) -> DictionaryEntries:
    """Return the entries that equal one of `words`, ignoring case, script and spelling variants."""
    if not entries:
        return ()
    folded_words = set(fold_words([word for word in words if isinstance(word, str)]))
    folded_entries = fold_words([word.replace(" ", "_") for word, _ in entries])
    return tuple(compress(entries, (form in folded_words for form in folded_entries)))
