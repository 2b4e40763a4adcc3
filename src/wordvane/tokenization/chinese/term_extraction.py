"""Extraction of the names and terms in a Chinese corpus that jieba's dictionary lacks.

A term is an n-gram of tokens that has a high NPMI (normalized pointwise mutual information) at
every split, has varied neighbours on both sides, and is not a grammatical construction. Each
distinct clause counts once, so that repeated text produces no terms.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from wordvane.runtime.array_types import BoolArray, Float64Array, Int64Array
from wordvane.runtime.chunks import iterate_slices
from wordvane.runtime.threads import map_in_threads
from wordvane.tokenization import arrow_arrays
from wordvane.tokenization.array_segments import compute_lengths
from wordvane.tokenization.character_classes import to_code_points
from wordvane.tokenization.chinese.jieba_segmenter import (
    FUNCTION_WORDS,
    NUMERAL_CLASSIFIER_PATTERN,
    ChineseSegmenter,
)
from wordvane.tokenization.npmi import compute_npmi
from wordvane.tokenization.word_lists import DictionaryEntries

MAX_SAMPLE_CHARACTERS = 1 << 24  # Terms of a larger corpus are learned from a sample of this size.
_MIN_TERM_COUNT = 5
_MIN_COMPOUND_COUNT = 8
_MAX_TERM_TOKENS = 4
_MAX_TERM_LENGTH = 6
# A token n-gram is not learned as a word if the same token precedes it, or the same token follows
# it, in more than this fraction of its occurrences. It is then probably part of a longer word.
_MAX_NEIGHBOUR_FRACTION = 0.75
# A term is dropped if it contains a shorter term that is this many times as frequent.
_MAX_SUBTERM_COUNT_RATIO = 30
_JIEBA_TOTAL_FREQUENCY = 60_000_000  # This is the sum of the frequencies in jieba's dictionary.

# The minimum NPMI (normalized pointwise mutual information) for joining adjacent tokens into a new
# dictionary word depends on the tokens' lengths. It is lowest if one token is a single character,
# because a single character is seldom a word by itself.
_MIN_NPMI_WITH_SINGLE_CHARACTER = 0.42  # Example: 區塊 鏈
_MIN_NPMI_COMPOUND = 0.5  # Example: 開放 政府
_MIN_NPMI_LONG_TERM = 0.6  # Example: 數位 發展 部
_MIN_NPMI_WITH_FUNCTION_WORD = 0.72  # Example: 安 那 其

# These Chinese function words are never part of a learned dictionary word. In the search for
# candidate words, they are treated as clause boundaries.
_BOUNDARY_WORDS = set("的了是在我你您妳他她它们这吗呢吧啊嘛喔很也就")
_EXCLUDED_WORD_PATTERN = re.compile(
    ".*是|[这那哪].+|没有|非常|刚[刚才]|比较|相[当关]|越来越|已经|可以|应该|能够|等于|之[前后下内]|当中|里面"
    "|[起出进过回下]来|[出进下]去|来[讲说自]|[得提]到|不到|大家|自己|希望|觉得|着"
)
# A candidate word is rejected if it ends with one of these characters after a
# multi-character word, because it is then a locative phrase, such as 過程中 ("in the
# process").
_LOCATIVE_SUFFIXES = set("上下中里内")
# These tokens are usually grammatical, so a candidate word that contains one needs the highest
# NPMI (normalized pointwise mutual information) to be added to the dictionary.
_PENALIZED_CHARACTERS = set(
    FUNCTION_WORDS + "跟让给请说讲做看想去来才还再只较太没各每哪某几些得越先刚像满"
)
_PENALIZED_SUFFIXES = set("上下中里内外前后时间过掉完出好起至第一二两三四五六七八九十")
_PENALIZED_PREFIXES = set("一二两三四五六七八九十种位次件份些段条")
_PENALIZED_POS_TAGS = set("rpcuyeomq")  # These include pronouns, particles and numerals.


class _FrequentNgrams(NamedTuple):
    """The token n-grams of one size that occur at least _MIN_TERM_COUNT times."""

    ngram_ids: Int64Array  # The id of the n-gram that starts at each token position, or -1.
    counts: Int64Array
    last_positions: Int64Array  # The token position of each n-gram's last occurrence.

    def find_positions(self, is_selected: BoolArray) -> Int64Array:
        """Return the token positions at which a selected n-gram starts."""
        # `ngram_ids` is -1 at positions where no frequent n-gram starts. As an index, -1 selects
        # the appended False, so those positions are excluded.
        return np.flatnonzero(np.append(is_selected, False)[self.ngram_ids])


def learn_terms(
    clauses: Sequence[str], segmenter: ChineseSegmenter, workers: int
) -> DictionaryEntries:
    """Return the multi-token words that recur in distinct `clauses`, as jieba dictionary entries.

    Each entry is (word, frequency on jieba's scale). They are sorted by descending count.
    """
    text = "\n".join(["", *clauses, ""])
    ids, tokens = _tokenize_clauses(clauses, segmenter, workers)
    text_offsets = np.append(0, compute_lengths(tokens)[ids].cumsum())
    is_boundary = np.array([token in _BOUNDARY_WORDS or token == "\n" for token in tokens])[ids]
    token_count = len(ids) - len(clauses)
    ngrams_by_size = [_FrequentNgrams(np.where(is_boundary, -1, ids), np.bincount(ids), ids[:0])]
    while len(ngrams_by_size) < _MAX_TERM_TOKENS:
        ngrams_by_size.append(_extend_ngrams(ngrams_by_size[-1]))
    term_counts: dict[str, int] = {}
    is_in_term = np.zeros(len(ids), bool)
    for size in range(_MAX_TERM_TOKENS, 1, -1):
        ngrams = ngrams_by_size[size - 1]
        positions = ngrams.last_positions
        scores = _compute_min_npmi(ngrams_by_size[:size], token_count)
        lengths = text_offsets[positions + size] - text_offsets[positions]
        is_term = (scores >= _MIN_NPMI_WITH_SINGLE_CHARACTER) & (lengths <= _MAX_TERM_LENGTH)
        for offset in -1, size:
            fractions = _compute_top_neighbour_fraction(ngrams, is_term, ids, is_boundary, offset)
            is_term &= fractions <= _MAX_NEIGHBOUR_FRACTION
        for ngram_id in np.flatnonzero(is_term):
            parts = [tokens[token_id] for token_id in ids[positions[ngram_id] :][:size]]
            threshold = _get_npmi_threshold(parts, ngrams.counts[ngram_id], segmenter)
            is_term[ngram_id] = scores[ngram_id] >= threshold
        # Occurrences inside a longer term do not count, so 海管處 does not make 管處 a term.
        starts = ngrams.find_positions(is_term)
        starts = starts[~(is_in_term[starts] & is_in_term[starts + size - 1])]
        is_in_term[starts[:, None] + np.arange(size)] = True
        spans = zip(
            text_offsets[starts].tolist(), text_offsets[starts + size].tolist(), strict=True
        )
        spellings = [text[start:stop] for start, stop in spans]
        term_counts |= _count_by_most_frequent_spelling(ngrams.ngram_ids[starts], spellings)
    terms = [term for term in term_counts if not _has_dominant_subterm(term, term_counts)]
    terms.sort(key=lambda term: (-term_counts[term], term))
    return tuple((term, _to_jieba_frequency(term_counts[term], token_count)) for term in terms)


def _has_dominant_subterm(term: str, counts: dict[str, int]) -> bool:
    """Return whether `term` contains a far more frequent term.

    A frequent name occurs next to many words by chance, as 賈母 does in 賈母喜歡.
    """
    substrings = (term[start:stop] for start, stop in combinations(range(len(term) + 1), 2))
    min_count = _MAX_SUBTERM_COUNT_RATIO * counts[term]
    return any(counts.get(substring, 0) >= min_count for substring in substrings)


def _count_by_most_frequent_spelling(ngram_ids: Int64Array, spellings: list[str]) -> dict[str, int]:
    """Count the occurrences of each frequent n-gram, keyed by its most frequent spelling."""
    counts = np.bincount(ngram_ids)
    spelling_counts = Counter(zip(ngram_ids.tolist(), spellings, strict=True))
    # In reverse order, the most frequent spelling of an n-gram overwrites the others.
    spelling_by_id = dict(pair for pair, _ in reversed(spelling_counts.most_common()))
    return {
        spelling: int(counts[ngram_id])
        for ngram_id, spelling in spelling_by_id.items()
        if counts[ngram_id] >= _MIN_TERM_COUNT
    }


def _to_jieba_frequency(count: int, token_count: int) -> int:
    """Convert a word's corpus `count` to a frequency on the scale of jieba's built-in dictionary.

    A corpus of fewer than a million tokens is treated as if it had a million.
    """
    return count * _JIEBA_TOTAL_FREQUENCY // max(token_count, 1_000_000)


def _tokenize_clauses(
    clauses: Sequence[str], segmenter: ChineseSegmenter, workers: int
) -> tuple[Int64Array, list[str]]:
    """Return the token ids of `clauses`, delimited by line feeds, and each id's Simplified text."""

    def segment_text(text: str) -> pa.Array:
        code_points = to_code_points(text)
        word_ends = segmenter(code_points, uses_hmm=False)
        return arrow_arrays.split_text_at_offsets(
            segmenter.to_simplified_text(code_points), word_ends
        )

    def iterate_texts() -> Iterator[str]:
        yield "\n"
        for chunk in iterate_slices(len(clauses)):
            yield "\n".join(clauses[chunk]) + "\n"

    tokens = pa.concat_arrays(list(map_in_threads(segment_text, iterate_texts(), workers)))
    encoding = tokens.dictionary_encode()
    return arrow_arrays.to_numpy(encoding.indices).astype(np.int64), encoding.dictionary.to_pylist()


def _extend_ngrams(ngrams: _FrequentNgrams) -> _FrequentNgrams:
    """Return the frequent (n + 1)-grams, each of which is two overlapping frequent n-grams."""
    ids = ngrams.ngram_ids
    is_frequent = np.append(ngrams.counts >= _MIN_TERM_COUNT, False)[ids]
    starts = np.flatnonzero(is_frequent[:-1] & is_frequent[1:])
    encoding = arrow_arrays.from_numpy(ids[starts] << 32 | ids[starts + 1]).dictionary_encode()
    pair_ids = arrow_arrays.to_numpy(encoding.indices)
    counts = np.bincount(pair_ids)
    last_positions = np.zeros(len(encoding.dictionary), np.int64)
    np.maximum.at(last_positions, pair_ids, starts)
    is_kept = counts >= _MIN_TERM_COUNT
    extended_ids = np.full(len(ids), -1)
    extended_ids[starts] = np.where(is_kept, is_kept.cumsum() - 1, -1)[pair_ids]
    return _FrequentNgrams(extended_ids, counts[is_kept], last_positions[is_kept])


def _compute_min_npmi(ngrams_by_size: list[_FrequentNgrams], token_count: int) -> Float64Array:
    """Return the lowest NPMI over all two-part splits of each n-gram in `ngrams_by_size[-1]`.

    NPMI is normalized pointwise mutual information. `ngrams_by_size[i]` has the (i + 1)-grams.
    """
    size, ngrams = len(ngrams_by_size), ngrams_by_size[-1]

    def compute_part_probabilities(start: int, stop: int) -> Float64Array:
        parts = ngrams_by_size[stop - start - 1]
        return parts.counts[parts.ngram_ids[ngrams.last_positions + start]] / token_count

    scores = [
        compute_npmi(
            ngrams.counts / token_count,
            compute_part_probabilities(0, split),
            compute_part_probabilities(split, size),
        )
        for split in range(1, size)
    ]
    return np.min(scores, axis=0)


def _compute_top_neighbour_fraction(
    ngrams: _FrequentNgrams,
    is_selected: BoolArray,
    ids: Int64Array,
    is_boundary: BoolArray,
    offset: int,
) -> Float64Array:
    """Return the fraction of each n-gram's occurrences that have its most common adjacent token.

    `offset` is the position of the adjacent token relative to the start of the n-gram. The result
    is 0 for the n-grams where `is_selected` is false.
    """
    starts = ngrams.find_positions(is_selected)
    starts = starts[~is_boundary[starts + offset]]
    keys, counts = np.unique(
        ngrams.ngram_ids[starts] << 32 | ids[starts + offset], return_counts=True
    )
    max_counts = np.zeros(len(ngrams.counts), np.int64)
    np.maximum.at(max_counts, keys >> 32, counts)
    return max_counts / ngrams.counts


def _get_npmi_threshold(parts: list[str], count: int, segmenter: ChineseSegmenter) -> float:
    """Return the minimum NPMI for the tokens `parts` to be a term. Infinity rules them out.

    NPMI is normalized pointwise mutual information, and a term is a multi-token word to add to the
    dictionary. `count` is the number of occurrences of the token sequence.
    """
    lengths = list(map(len, parts))
    is_long = sum(lengths) > 4
    is_compound = min(lengths) > 1
    if (is_long and lengths[-1] > 1) or ((is_long or is_compound) and count < _MIN_COMPOUND_COUNT):
        return np.inf
    is_locative_phrase = parts[-1] in _LOCATIVE_SUFFIXES and lengths[-2] > 1
    is_quantity = NUMERAL_CLASSIFIER_PATTERN.fullmatch("".join(parts))
    if is_locative_phrase or is_quantity or any(map(_EXCLUDED_WORD_PATTERN.fullmatch, parts)):
        return np.inf
    has_function_word = (
        parts[0] in _PENALIZED_PREFIXES
        or parts[-1] in _PENALIZED_SUFFIXES
        or any(part in _PENALIZED_CHARACTERS for part in parts)
        or any(
            len(part) > 1 and segmenter.get_pos_tag(part)[:1] in _PENALIZED_POS_TAGS
            for part in parts
        )
    )
    if has_function_word:
        return np.inf if is_long or is_compound else _MIN_NPMI_WITH_FUNCTION_WORD
    if is_long:
        return _MIN_NPMI_LONG_TERM
    return _MIN_NPMI_COMPOUND if is_compound else _MIN_NPMI_WITH_SINGLE_CHARACTER
