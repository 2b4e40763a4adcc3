"""Tokenization of new text so that it matches the script and the words of an existing model."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from wordvane.runtime.array_types import BoolArray, Int64Array, UInt8Array
from wordvane.tokenization.array_segments import (
    concatenate_ranges,
    find_segment_ends,
    repeat_by_segment,
    sum_by_segment,
)
from wordvane.tokenization.character_classes import (
    HAN,
    KANA,
    LINE_FEED_CODE_POINT,
    SPACE_CODE_POINT,
    CodePointArray,
    classify_text,
    has_unspaced_script,
    to_code_points,
    to_text,
)
from wordvane.tokenization.chinese.script_conversion import convert_to_script, get_script_scores
from wordvane.tokenization.chinese.variants import VariantIndex
from wordvane.tokenization.pre_tokenizer import PreTokenizer
from wordvane.tokenization.protected_entries import (
    build_entry_matcher,
    classify_entries,
    find_entry_matches,
    select_non_alphanumeric_words,
    select_words_with_symbols,
)
from wordvane.tokenization.rules import LATEST_RULES
from wordvane.tokenization.segmenters import VocabularySegmenter, find_word_boundaries
from wordvane.tokenization.spacing import LineStatistics
from wordvane.tokenization.string_matching import TrieMatcher
from wordvane.tokenization.tokenizer import Tokenizer


class VocabularyTokenizer:
    """Splits new text into tokens that match an existing model's vocabulary.

    If the model has no tokenizer, or one that cannot split text without spaces (such as Chinese),
    the vocabulary's own words are searched for in the text.

    Attributes:
        words: The vocabulary, sorted by descending count.
        tokenizer: The tokenizer that produced `words`, or None for a file from another tool.
        has_item_keys: Whether `words` are identifiers, such as product ids, which are never
            split into Chinese words or matched to other spellings.
    """

    def __init__(
        self, words: Sequence[Any], tokenizer: Tokenizer | None, has_item_keys: bool = False
    ) -> None:
        self.words = words
        self.tokenizer = tokenizer
        self.has_item_keys = has_item_keys

    @cached_property
    def index(self) -> dict[Any, int]:
        """The row index of each word."""
        return dict(zip(self.words, range(len(self.words)), strict=True))

    @cached_property
    def _variant_index(self) -> VariantIndex:
        return VariantIndex(() if self.has_item_keys else self.words)

    @property
    def dominant_script(self) -> str | None:
        """ "traditional" or "simplified" if nearly all Chinese words are so written, else None."""
        return self._variant_index.dominant_script

    def tokenize_text(self, text: str) -> bytes:
        """Return `text` as UTF-8 with ASCII whitespace between tokens. Line feeds are preserved."""
        tokenizer = self.tokenizer
        if has_unspaced_script(text) and not self.has_item_keys:
            text = self.convert_script(text)
            if tokenizer and not tokenizer.has_segmenter and tokenizer.name != "custom":
                text = self._insert_word_spaces(text, tokenizer)
        return (tokenizer or self._inferred_pre_tokenizer).tokenize_text(text)

    def convert_script(self, text: str, document_ends: Int64Array | None = None) -> str:
        """Convert documents from Traditional to Simplified Chinese or back, to match the model.

        `document_ends` has the end offset of each document. Without it, each line is a document.
        """
        if self.tokenizer and self.tokenizer.script:
            return self.tokenizer.convert_script(text, document_ends)
        script = self.dominant_script if has_unspaced_script(text) else None
        if not script:
            return text
        code_points = to_code_points(text)
        if document_ends is None:
            document_ends = find_segment_ends(code_points == LINE_FEED_CODE_POINT)
        is_other_script = sum_by_segment(get_script_scores(code_points, script), document_ends) < 0
        if not is_other_script.any():
            return text
        converted = to_code_points(convert_to_script(text, script, document_ends))
        return to_text(
            np.where(repeat_by_segment(is_other_script, document_ends), converted, code_points)
        )

    def _insert_word_spaces(self, text: str, tokenizer: Tokenizer) -> str:
        """Insert spaces between the vocabulary words in lines that have none, as in Chinese.

        This is for a model whose corpus already had spaces between words.
        """
        code_points, classes = classify_text(text + " ")
        lines = LineStatistics.from_code_points(code_points, classes)
        # Select the lines to split into words. Chinese lines always qualify. A Japanese or Thai
        # line qualifies only if it has an unbroken character sequence that is too long to be one
        # word, and never in tokenizer version 1, whose vocabularies store such sequences as single
        # tokens.
        is_splittable = lines.is_chinese | (
            lines.has_clause & tokenizer.rules.segments_all_unspaced_scripts
        )
        is_unsegmented_line = is_splittable & ~lines.is_segmented
        is_unsegmented = (classes >= KANA) & repeat_by_segment(
            is_unsegmented_line, lines.end_offsets
        )
        if not is_unsegmented.any():
            return text
        boundaries = self._find_vocabulary_boundaries(code_points, classes, is_unsegmented)
        return to_text(np.insert(code_points, boundaries, SPACE_CODE_POINT))

    def _find_vocabulary_boundaries(
        self, code_points: CodePointArray, classes: UInt8Array, is_unsegmented: BoolArray
    ) -> Int64Array:
        """Return the offsets at which to split the `is_unsegmented` characters into known words.

        Vocabulary words that are not purely Chinese characters are matched first. The remaining
        Chinese characters are then split into as few vocabulary words as possible.
        """
        masked = code_points.copy()
        boundaries = []
        if matcher := self._non_ascii_entry_matcher:
            matches = find_entry_matches(matcher, code_points, np.ones(len(code_points), bool))
            is_relevant = is_unsegmented[matches.starts] | is_unsegmented[matches.stops - 1]
            starts, stops, _ = matches.select_matches(is_relevant).select_leftmost_longest()
            masked[concatenate_ranges(starts, stops)] = SPACE_CODE_POINT
            boundaries += [starts, stops]
        is_han = is_unsegmented & (classes == HAN) & (masked > SPACE_CODE_POINT)
        boundaries.append(find_word_boundaries(masked, is_han, self._vocabulary_segmenter))
        return np.concatenate(boundaries)

    @cached_property
    def _non_alphanumeric_words(self) -> list[str]:
        return select_non_alphanumeric_words(self.words)

    @cached_property
    def _vocabulary_segmenter(self) -> VocabularySegmenter:
        words = self._non_alphanumeric_words
        return VocabularySegmenter(list(compress(words, classify_entries(words).is_han)))

    @cached_property
    def _non_ascii_entry_matcher(self) -> TrieMatcher | None:
        """A trie for finding the non-ASCII vocabulary words that the tokenizer would split.

        These are words that contain punctuation or symbols, for example.
        """
        words = select_words_with_symbols(self._non_alphanumeric_words, self.words)
        return build_entry_matcher([word for word in words if not word.isascii()])

    @cached_property
    def _inferred_pre_tokenizer(self) -> PreTokenizer:
        """A pre-tokenizer that keeps vocabulary words whole, for files without a tokenizer."""
        words = select_words_with_symbols(self._non_alphanumeric_words, self.words)
        return PreTokenizer(
            LATEST_RULES,
            build_entry_matcher(words),
            self._vocabulary_segmenter,
            uses_entry_segmentation=True,
        )
