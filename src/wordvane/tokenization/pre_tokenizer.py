"""The pre-tokenizer stage, which splits text at whitespace and punctuation.

Each of "don't", "3.14", "snake_case", "c++" and an emoji is one token. Text in scripts that are
written without spaces is passed on to a segmenter.
"""

from dataclasses import dataclass

import numpy as np

from wordvane.runtime.array_types import BoolArray, Int64Array, UInt8Array
from wordvane.tokenization.array_segments import concatenate_ranges, repeat_by_segment
from wordvane.tokenization.character_classes import (
    EMOJI,
    EMOJI_VARIATION_SELECTOR,
    HAN,
    KANA,
    LETTER,
    NEWLINE,
    SEPARATOR,
    SPACE_CODE_POINT,
    CodePointArray,
    classify_text,
    to_text,
)
from wordvane.tokenization.chinese.variants import FOLDING_TABLE
from wordvane.tokenization.protected_entries import (
    compute_word_mask,
    find_entry_matches,
    select_default_matcher,
)
from wordvane.tokenization.rules import TokenizerRules
from wordvane.tokenization.segmenters import Segmenter, find_word_boundaries
from wordvane.tokenization.spacing import LineStatistics
from wordvane.tokenization.string_matching import Matches, TrieMatcher

_MAX_EMOJI_LENGTH = 32


@dataclass(frozen=True)
class PreTokenizer:
    """Splits text by replacing separators with spaces and inserting spaces between words.

    Attributes:
        entry_matcher: Finds the protected words, which must not be split, such as "e-mail".
        icu_segmenter: Finds the words in scripts that are written without spaces, such as Thai.
            It also handles Chinese if there is no `chinese_segmenter`.
        keeps_segmented_lines: Whether the segmenters skip lines that have spaces between words.
        uses_entry_segmentation: Whether a protected word may match inside Japanese or Thai text.
            This is for a vocabulary whose own words must split it, for lack of a segmenter.
    """

    rules: TokenizerRules
    entry_matcher: TrieMatcher | None = None
    chinese_segmenter: Segmenter | None = None
    icu_segmenter: Segmenter | None = None
    keeps_segmented_lines: bool = False
    uses_entry_segmentation: bool = False

    def tokenize_text(self, text: str) -> bytes:
        """Return `text` as UTF-8 with only spaces between tokens. Line feeds are preserved."""
        code_points, classes = classify_text(text + " ")
        output, starts, stops = self._mask_non_word_characters(text, code_points, classes)
        boundaries = [starts, stops]
        segmenters = self.chinese_segmenter, self.icu_segmenter
        if any(segmenters) and classes.max() >= KANA:
            masks = self._compute_segmenter_masks(code_points, output, classes)
            for segmenter, mask in zip(segmenters, masks, strict=True):
                if segmenter:
                    boundaries.append(find_word_boundaries(output, mask, segmenter))
        # Restore the protected words (such as "c++") and emoji that were replaced by spaces above.
        # A space inside a protected word becomes an underscore.
        if len(starts):
            offsets = concatenate_ranges(starts, stops)
            is_space = FOLDING_TABLE[code_points[offsets]] == SPACE_CODE_POINT
            output[offsets] = np.where(is_space, ord("_"), code_points[offsets])
        space_offsets = np.concatenate(boundaries)
        if len(space_offsets):
            output = np.insert(output, space_offsets, SPACE_CODE_POINT)
        return output.tobytes() if output.dtype == np.uint8 else to_text(output).encode()

    def extract_chinese_clauses(self, text: str) -> list[str]:
        """Return the sequences of Han characters that the Chinese segmenter would split."""
        code_points, classes = classify_text(text + " ")
        masked, _, _ = self._mask_non_word_characters(text, code_points, classes)
        is_chinese, _ = self._compute_segmenter_masks(code_points, masked, classes)
        return to_text(
            np.where(is_chinese, code_points, SPACE_CODE_POINT).astype(np.uint32)
        ).split()

    def _mask_non_word_characters(
        self, text: str, code_points: CodePointArray, classes: UInt8Array
    ) -> tuple[CodePointArray, Int64Array, Int64Array]:
        """Return `code_points` with everything except line feeds and ordinary words as spaces.

        Emoji and protected words (those that must not be split, such as "c++") become spaces too.
        Their start and stop offsets are also returned, so that the caller can restore them.
        """
        is_word = compute_word_mask(classes, can_join_han=not self.chinese_segmenter)
        starts = stops = np.zeros(0, np.int64)
        if self.rules.keeps_words_with_symbols_whole:
            entries = self._match_protected_words(text, code_points, classes, is_word)
            emoji = _match_emoji(text, code_points, classes)
            starts, stops, _ = Matches.concatenate_matches(
                [entries, emoji]
            ).select_leftmost_longest()
            is_word[concatenate_ranges(starts, stops)] = False
        # This arithmetic selects between each code point and a space faster than np.where does.
        space = code_points.dtype.type(SPACE_CODE_POINT)
        return (code_points - space) * (is_word | (classes == NEWLINE)) + space, starts, stops

    def _match_protected_words(
        self, text: str, code_points: CodePointArray, classes: UInt8Array, is_word: BoolArray
    ) -> Matches:
        """Find the words that must not be split, such as "e-mail" or "c++", in `text`.

        A match must start and stop at a word boundary.
        """
        matcher = self.entry_matcher or select_default_matcher(text)
        if not matcher:
            return Matches(*np.zeros((3, 0), np.int64))
        # Any offset next to a Han character is a possible word boundary.
        is_indivisible = is_word & (classes < (KANA if self.uses_entry_segmentation else HAN))
        is_boundary = np.concatenate([[True], ~(is_indivisible[:-1] & is_indivisible[1:]), [False]])
        if self.icu_segmenter and self.entry_matcher and classes.max() >= KANA:
            # Inside text that the ICU word segmenter splits, a match may start or stop only at a
            # word boundary that ICU finds.
            masked = np.where(is_word | (classes == NEWLINE), code_points, SPACE_CODE_POINT)
            _, is_icu = self._compute_segmenter_masks(code_points, masked, classes)
            is_boundary[1:-1] &= ~(is_icu[:-1] & is_icu[1:])
            is_boundary[find_word_boundaries(masked, is_icu, self.icu_segmenter)] = True
        return find_entry_matches(matcher, code_points, is_boundary[:-1])

    def _compute_segmenter_masks(
        self, code_points: CodePointArray, masked: CodePointArray, classes: UInt8Array
    ) -> tuple[BoolArray, BoolArray]:
        """Return two boolean masks of the characters to split into words: by jieba, and by ICU.

        jieba segments Chinese, and ICU segments other text without spaces, such as Thai. `masked`
        is the text with spaces in place of the characters that must not be segmented.
        """
        is_unmasked = masked > SPACE_CODE_POINT
        is_han = (classes == HAN) & is_unmasked
        is_unspaced = (classes >= KANA) & is_unmasked
        if not self.keeps_segmented_lines and not self.icu_segmenter:
            return is_han, is_unspaced
        if self.rules.segments_all_unspaced_scripts:
            lines = LineStatistics.from_code_points(code_points, classes)
        else:
            # Tokenizer version 1 splits only Han characters into words. When it detects whether a
            # line already has spaces between words, it counts punctuation as spaces.
            lines = LineStatistics.from_code_points(masked, np.where(is_han, HAN, SEPARATOR))
        needs_segmenting = ~(lines.is_segmented & self.keeps_segmented_lines)
        is_chinese = (lines.is_chinese | (not self.icu_segmenter)) & bool(self.chinese_segmenter)
        return (
            is_han & repeat_by_segment(needs_segmenting & is_chinese, lines.end_offsets),
            is_unspaced & repeat_by_segment(needs_segmenting & ~is_chinese, lines.end_offsets),
        )


def _match_emoji(text: str, code_points: CodePointArray, classes: UInt8Array) -> Matches:
    """Return the grapheme cluster at each emoji, which includes skin tones, joiners and flags.

    A match that starts inside a cluster overlaps it, and `select_leftmost_longest` discards it.
    """
    starts = stops = np.zeros(0, np.int64)
    if not text.isascii():
        is_selector = code_points == ord(EMOJI_VARIATION_SELECTOR)
        # The variation selector U+FE0F turns a preceding symbol or digit into an emoji. The lowest
        # code point that it applies to is "#".
        is_symbol = (classes != LETTER) & (classes < KANA) & (code_points >= ord("#"))
        has_selector = is_symbol[:-1] & ~is_selector[:-1] & is_selector[1:]
        starts = stops = np.flatnonzero((classes[:-1] == EMOJI) | has_selector)
    if len(starts):
        import regex

        match_cluster = regex.compile(r"\X").match
        clusters = (
            match_cluster(text[start : start + _MAX_EMOJI_LENGTH]) for start in starts.tolist()
        )
        stops = starts + [cluster.end() for cluster in clusters if cluster]
    return Matches(starts, stops, starts)
