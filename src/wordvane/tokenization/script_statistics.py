"""Automatic configuration of the tokenizer for a corpus in scripts without word spacing."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from wordvane.runtime.array_types import BoolArray
from wordvane.runtime.process_group import ProcessGroup
from wordvane.runtime.threads import map_in_threads
from wordvane.tokenization.array_segments import sum_by_segment
from wordvane.tokenization.character_classes import HAN, classify_text
from wordvane.tokenization.chinese.script_conversion import (
    SIMPLIFIED,
    TRADITIONAL,
    get_script_scores,
)
from wordvane.tokenization.chinese.term_extraction import learn_terms
from wordvane.tokenization.spacing import LineStatistics, filter_unspaced_context
from wordvane.tokenization.tokenizer import Tokenizer

# Thresholds for configuring the tokenizer, as fractions of the text in scripts such as Chinese that
# are normally written without spaces. If more than this fraction is in lines that do have spaces
# between words, such lines are not split further.
_MIN_SEGMENTED_FRACTION = 0.1
# In a corpus that is partly split into words already, a word segmenter is enabled only if more than
# this fraction of its Chinese, Japanese and Southeast Asian text has no spaces between words.
_MIN_UNSEGMENTED_FRACTION = 0.02
# The Chinese word segmenter jieba is used instead of ICU alone if Chinese makes up more than this
# fraction of the characters in scripts that are written without spaces.
_MIN_CHINESE_FRACTION = 0.1
# A Chinese corpus counts as mixed if the rarer of Traditional and Simplified characters exceeds
# this fraction of both, or if its ratio of Japanese to Chinese characters exceeds it.
_MIN_SCRIPT_FRACTION = 0.1
# The ICU word segmenter is enabled if Japanese or Southeast Asian text without spaces between words
# makes up more than this fraction of all characters in the corpus.
_MIN_ICU_FRACTION = 0.02
# Chinese text is negligible, such as quoted names, below this fraction of the corpus's characters.
_MAX_INCIDENTAL_CHINESE_FRACTION = 0.002


class ScriptStatistics(NamedTuple):
    """Character counts of a corpus, from which its tokenizer is configured.

    `total_count` includes all characters. The remaining fields count only scripts without word
    spacing, by the language of their line and by whether it is segmented (has spaces between
    words). The "other" scripts are Japanese, Thai, Lao, Khmer and Burmese.
    """

    total_count: int
    chinese_count: int
    other_script_count: int
    japanese_count: int
    segmented_count: int
    unsegmented_chinese_count: int
    unsegmented_other_count: int
    traditional_count: int
    simplified_count: int

    @classmethod
    def from_texts(
        cls, texts: Iterable[str], skipped_count: int, workers: int, process_group: ProcessGroup
    ) -> "ScriptStatistics":
        """Count the characters of `texts` by script, summed over all processes.

        `skipped_count` is the number of characters before `texts`, which only add to `total_count`.
        """
        totals = np.zeros(len(cls._fields), np.int64)
        totals[0] = skipped_count
        for counts in map_in_threads(_count_characters_by_line_type, texts, workers):
            totals += counts
        return cls(*process_group.sum_across_ranks(totals).tolist())

    @property
    def is_chinese_incidental(self) -> bool:
        """Whether the corpus has only a negligible amount of Chinese, such as quoted names."""
        return self.chinese_count < _MAX_INCIDENTAL_CHINESE_FRACTION * self.total_count


def _count_characters_by_line_type(text: str) -> ScriptStatistics:
    """Count the characters of `text` by their line's language, script and word spacing."""
    code_points, classes = filter_unspaced_context(*classify_text(text + " "))
    lines = LineStatistics.from_code_points(code_points, classes)
    is_chinese = lines.is_chinese
    is_unsegmented = ~lines.is_segmented & lines.has_clause
    has_han = sum_by_segment(classes == HAN, lines.end_offsets) > 0
    traditional_scores = np.zeros(len(is_chinese), np.int32)
    if is_chinese.any():
        traditional_scores = sum_by_segment(get_script_scores(code_points), lines.end_offsets)

    def count_characters(line_mask: BoolArray) -> int:
        """Count the characters of scripts without word spacing in the selected lines."""
        return int((lines.unspaced_character_counts * line_mask).sum())

    return ScriptStatistics(
        total_count=len(text),
        chinese_count=count_characters(is_chinese),
        other_script_count=count_characters(~is_chinese),
        japanese_count=count_characters(~is_chinese & has_han),
        segmented_count=count_characters(lines.is_segmented),
        unsegmented_chinese_count=count_characters(is_unsegmented & is_chinese),
        unsegmented_other_count=count_characters(is_unsegmented & ~is_chinese),
        traditional_count=count_characters(is_chinese & (traditional_scores > 0)),
        simplified_count=count_characters(is_chinese & (traditional_scores < 0)),
    )


def select_tokenizer(
    statistics: ScriptStatistics, base: Tokenizer, is_new_model: bool
) -> Tokenizer:
    """Return `base` with the word segmenters (jieba, ICU) that the corpus's scripts need.

    This implements `tokenizer="auto"`. Unless `is_new_model`, lines that already have spaces
    between words are not segmented again.
    """
    supports_icu = base.rules.segments_all_unspaced_scripts
    other_count = statistics.unsegmented_other_count if supports_icu else 0
    needs_icu = other_count > _MIN_ICU_FRACTION * statistics.total_count
    if base.has_segmenter:
        return replace(base, uses_icu=True) if needs_icu else base
    unsegmented_count = statistics.unsegmented_chinese_count + other_count
    classified_count = statistics.segmented_count + unsegmented_count
    has_segmented_text = statistics.segmented_count > _MIN_SEGMENTED_FRACTION * classified_count
    keep_segmented = has_segmented_text or not is_new_model
    if keep_segmented and unsegmented_count <= _MIN_UNSEGMENTED_FRACTION * classified_count:
        return base
    unspaced_count = statistics.chinese_count + statistics.other_script_count
    needs_jieba = (
        not supports_icu or statistics.chinese_count > _MIN_CHINESE_FRACTION * unspaced_count
    )
    if not needs_jieba and not needs_icu:
        return base
    name = "chinese" if needs_jieba else "icu"
    return replace(base, name=name, uses_icu=needs_icu, keep_segmented=keep_segmented)


def configure_script_conversion(
    statistics: ScriptStatistics, tokenizer: Tokenizer, variants_option: bool | None
) -> Tokenizer:
    """Make `tokenizer` convert a mix of Traditional and Simplified Chinese to the commoner one.

    Unless the user set `variants_option`, also stop merging Chinese spelling variants if the corpus
    has much Japanese, because kanji are not variant spellings of Chinese words.
    """
    traditional_count, simplified_count = statistics.traditional_count, statistics.simplified_count
    minority_count = min(traditional_count, simplified_count)
    is_mixed = (
        minority_count > _MIN_SCRIPT_FRACTION * (traditional_count + simplified_count)
        and statistics.chinese_count > statistics.japanese_count
        and not statistics.is_chinese_incidental
    )
    if is_mixed and tokenizer.variants and not tokenizer.script:
        script = TRADITIONAL if traditional_count >= simplified_count else SIMPLIFIED
        tokenizer = replace(tokenizer, script=script)
    has_japanese = statistics.japanese_count > _MIN_SCRIPT_FRACTION * statistics.chinese_count
    if has_japanese and variants_option is None:
        return replace(tokenizer, variants=False)
    return tokenizer


def add_corpus_terms(
    texts: Iterable[str], tokenizer: Tokenizer, workers: int, process_group: ProcessGroup
) -> Tokenizer:
    """Learn the names and technical terms in Chinese `texts`, so that they are not split.

    Return a copy of `tokenizer` with those terms. The texts of all processes are combined.
    """

    def extract_clauses(text: str) -> list[str]:
        return tokenizer.pre_tokenizer.extract_chinese_clauses(tokenizer.convert_script(text))

    local_clauses = dict.fromkeys(
        chain.from_iterable(map_in_threads(extract_clauses, texts, workers))
    )
    clauses = dict.fromkeys(chain.from_iterable(process_group.gather_objects(list(local_clauses))))
    terms = learn_terms(list(clauses), tokenizer.chinese_segmenter, workers)
    return replace(tokenizer, terms=tokenizer.terms + terms)
