"""The behaviours that differ between the values of `tokenizer_version`."""

from typing import NamedTuple


class TokenizerRules(NamedTuple):
    """The feature flags of one tokenizer version. A model keeps the version it was trained with."""

    # Whether NFKC normalization skips emoji and the Thai and Lao vowel "am", and the underscores
    # around a word, as in _emphasis_, are removed.
    refines_nfkc: bool
    # Whether conversion between Traditional and Simplified Chinese detects the script of each
    # clause. Otherwise it assumes that every token is Traditional.
    converts_script_by_clause: bool
    # Whether the tokenizer avoids splitting emoji, names such as "c++", and the user's dictionary
    # words and stop words that contain symbols.
    keeps_words_with_symbols_whole: bool
    # Whether terms (words that the tokenizer must not split) are learned from a Chinese corpus, and
    # taken from a pretrained model's vocabulary.
    supports_terms: bool
    # Whether the spelling variants of a Chinese word are merged by default, and a stop word also
    # removes its spelling variants.
    supports_variants: bool
    # Whether Japanese and Southeast Asian text is detected and split into words, as Chinese is.
    segments_all_unspaced_scripts: bool
    # Whether the Chinese word segmenter jieba is corrected for Traditional characters, function
    # words and compounds.
    corrects_jieba_segmentation: bool
    # Whether the two words of a phrase are joined without an underscore in scripts such as Chinese,
    # which have no spaces between words.
    joins_unspaced_phrases_directly: bool


LATEST_RULES = TokenizerRules._make(True for _ in TokenizerRules._fields)
VERSION_1_RULES = TokenizerRules._make(False for _ in TokenizerRules._fields)
