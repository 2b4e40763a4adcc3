"""Detection of Chinese spelling variants: 台灣, 臺灣 and 台湾 are one word, but 麵 and 面 are not.

Words are first grouped by a coarse "folded" form, and then compared by their canonical form in
standard Traditional characters.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, islice, product

import numpy as np

from wordvane.tokenization.array_segments import split_text_by_lengths
from wordvane.tokenization.character_classes import (
    CHARACTER_REPLACEMENTS,
    FIRST_HAN_IDEOGRAPH,
    SPACE_CODE_POINT,
    CharacterTable,
    to_code_points,
    to_text,
)
from wordvane.tokenization.chinese.script_conversion import (
    RARE_TRADITIONAL_CHARACTERS,
    SIMPLIFIED,
    TRADITIONAL,
    convert_to_script,
    convert_words,
    detect_word_scripts,
    load_opencc_table,
)

# Each pair is a variant and its standard character. They supplement OpenCC's regional tables.
_VARIANT_PAIRS = "臺台 証證 艷豔 鑒鑑 閑閒 歎嘆 綑捆 燄焰 麽麼 枱檯"
# Each pair of characters is interchangeable only inside words of two or more characters. As
# single-character words they differ in meaning: 週 is "week" and 周 is a surname.
_MULTI_CHARACTER_WORD_VARIANT_PAIRS = (
    "檯台 枱台 佈布 週周 佔占 瞭了 劃畫 僱雇 樑梁 菸煙 蹟跡 昇升 盃杯 夥伙 託托 傢家 唸念 儘盡 "
    "慾欲 蒐搜 咨諮 幺么 蔘參"
)
# These characters are valid in Traditional Chinese, but are far more often the Simplified
# form of another character, so words that differ only by that conversion are merged. Other
# characters that are valid in both scripts are not converted: 不准 and 不準 remain distinct
# words.
_MOSTLY_SIMPLIFIED_CHARACTERS = RARE_TRADITIONAL_CHARACTERS | set(
    "于后里干云采余划范斗丑游杰朴涂征凄"
)
# A vocabulary is predominantly Traditional or Simplified if its word count in the minority script,
# divided by that in the majority script, is below this ratio.
_MAX_MINORITY_SCRIPT_RATIO = 0.02
_MAX_SPELLINGS_PER_WORD = 16


def _parse_character_pairs(pairs: str) -> dict[str, str]:
    return {pair[0]: pair[1] for pair in pairs.split()}


@cache
def _build_standardization_table(is_multi_character: bool) -> dict[int, str]:
    """Return a `str.translate` table from variants to the standard characters of Taiwan."""
    taiwan = {variant: forms[0] for variant, forms in load_opencc_table("TWVariants").items()}
    hong_kong = {
        forms[0]: taiwan.get(character, character)
        for character, forms in load_opencc_table("HKVariants").items()
    }
    multi_character = _parse_character_pairs(_MULTI_CHARACTER_WORD_VARIANT_PAIRS)
    standard_forms = {
        variant: standard
        for variant, standard in (hong_kong | taiwan).items()
        if variant not in multi_character and standard not in multi_character
    }
    standard_forms |= _parse_character_pairs(_VARIANT_PAIRS)
    if is_multi_character:
        standard_forms |= multi_character
    standard_forms.pop("台", None)  # Hong Kong's table would map it back to 臺.
    return {ord(variant): standard for variant, standard in standard_forms.items()}


def _standardize_word(word: str) -> str:
    """Replace the variant characters in `word` with the standard characters of Taiwan."""
    return word.translate(_build_standardization_table(len(word) > 1))


@cache
def _build_equivalence_classes() -> dict[str, str]:
    """Map each Han character to the lowest code point among its equivalent characters.

    Characters are equivalent if they are Simplified, Traditional or variant forms of each other,
    directly or through a chain of conversion table entries.
    """
    variant_sets = [
        {chr(code), standard} for code, standard in _build_standardization_table(True).items()
    ]
    for name in "STCharacters", "TSCharacters":
        variant_sets += [
            {character, *forms} for character, forms in load_opencc_table(name).items()
        ]
    components: dict[str, set[str]] = {}
    for variants in variant_sets:
        component = variants.union(*(components.get(character, ()) for character in variants))
        components |= dict.fromkeys(component, component)
    return {character: min(component) for character, component in components.items()}


def _fold_character(character: str) -> int:
    """Return a code point shared by all case, width and Chinese script variants of `character`."""
    folded = unicodedata.normalize("NFKC", character).translate(CHARACTER_REPLACEMENTS).lower()
    if len(folded) != 1:
        folded = character
    if folded.isspace() and folded != "\n":
        return SPACE_CODE_POINT
    if folded >= FIRST_HAN_IDEOGRAPH:
        folded = _build_equivalence_classes().get(folded, folded)
    return ord(folded) or SPACE_CODE_POINT


FOLDING_TABLE = CharacterTable(_fold_character, np.uint32)


def fold_words(words: Sequence[str]) -> list[str]:
    """Remove the distinctions of case, width, Chinese script and character variants from `words`.

    All spellings of a word have the same folded form, but so do a few unrelated words.
    """
    return split_text_by_lengths(
        to_text(FOLDING_TABLE[to_code_points("".join(words))]), map(len, words)
    )


def _select_variant_candidates(words: Iterable[object]) -> list[str]:
    """Return the words that may contain a Han character."""
    return [
        word
        for word in words
        if isinstance(word, str) and not word.isascii() and max(word) >= FIRST_HAN_IDEOGRAPH
    ]


class VariantIndex:
    """Finds the spelling variants of `words`, which are sorted by descending count.

    Attributes:
        dominant_script: The Chinese script of nearly all of the words, or None.
    """

    def __init__(self, words: Sequence[object]) -> None:
        han_words = _select_variant_candidates(words)
        self._words_by_folded_form: dict[str, list[str]] = {}
        for word, form in zip(han_words, fold_words(han_words), strict=True):
            self._words_by_folded_form.setdefault(form, []).append(word)
        scripts = detect_word_scripts(han_words)
        traditional_count, simplified_count = (scripts > 0).sum(), (scripts < 0).sum()
        self._has_simplified = bool(
            simplified_count > _MAX_MINORITY_SCRIPT_RATIO * traditional_count
        )
        self.dominant_script: str | None = None
        minority_count, majority_count = sorted([traditional_count, simplified_count])
        if minority_count < _MAX_MINORITY_SCRIPT_RATIO * majority_count:
            self.dominant_script = SIMPLIFIED if self._has_simplified else TRADITIONAL

    def map_to_most_frequent_spelling(self) -> dict[str, str]:
        """Map each word that has a more frequent spelling to the most frequent one."""
        groups = [group for group in self._words_by_folded_form.values() if len(group) > 1]
        canonicalizer = _VariantCanonicalizer(list(chain.from_iterable(groups)), is_strict=True)
        replacements = {}
        for group in groups:
            first_word_by_form: dict[str, str] = {}
            for word, form in zip(group, canonicalizer.get_canonical_forms(group), strict=True):
                first_word = first_word_by_form.setdefault(form, word)
                if first_word != word:
                    replacements[word] = first_word
        return replacements

    def match_in_either_script(self, tokens: Sequence[str]) -> list[str]:
        """Return the `tokens` that are a Traditional or Simplified spelling of a word in `self`.

        This is used to match stop words. The Simplified word 面 does not match the token 麵,
        which is a different word. The Traditional word 後 matches the token 后 only if
        `tokens` are predominantly Simplified.
        """
        words = list(chain.from_iterable(self._words_by_folded_form.values()))
        if words and (script := VariantIndex(tokens).dominant_script):
            words += convert_to_script("，".join(words), script).split("，")
        index = VariantIndex(words)
        index._has_simplified = False
        return list(index.find_variants(tokens))

    def find_variants(self, tokens: Sequence[str]) -> dict[str, str]:
        """Map each of `tokens` that is a Chinese spelling variant of a word in this index to it.

        If several words of the index match a token, the most frequent one is used.
        """
        han_tokens = _select_variant_candidates(tokens) if self._words_by_folded_form else []
        groups = {
            token: self._words_by_folded_form[form]
            for token, form in zip(han_tokens, fold_words(han_tokens), strict=True)
            if form in self._words_by_folded_form
        }
        if not groups:
            return {}
        canonicalizer = _VariantCanonicalizer([*groups, *chain.from_iterable(groups.values())])
        simplified_tokens = convert_words(list(groups), SIMPLIFIED)
        matches = {}
        for (token, group), simplified_token in zip(groups.items(), simplified_tokens, strict=True):
            *word_forms, token_form = canonicalizer.get_canonical_forms([*group, token])
            if token_form in word_forms:
                matches[token] = group[word_forms.index(token_form)]
            elif self._has_simplified and simplified_token in group:
                # Simplified Chinese merges some distinct words, such as 麵 and 面.
                matches[token] = simplified_token
        return matches


class _VariantCanonicalizer:
    """Converts `words` to standard Traditional characters, so that variants compare equal.

    With `is_strict`, a word that is valid in both scripts is converted only if the characters that
    change are nearly always Simplified.
    """

    def __init__(self, words: list[str], is_strict: bool = False) -> None:
        scripts = dict(zip(words, detect_word_scripts(words).tolist(), strict=True))
        self._script_by_word = scripts
        # A single character that is valid in both scripts is taken as written. In a longer word,
        # such as 以后, the other characters show whether it is Simplified.
        candidates = [
            word
            for word in words
            if scripts[word] < 0
            or (scripts[word] == 0 and (len(word) > 1 or word in RARE_TRADITIONAL_CHARACTERS))
        ]
        conversions = convert_words(candidates, TRADITIONAL) if candidates else []
        self._traditional_forms = {
            word: conversion
            for word, conversion in zip(candidates, conversions, strict=True)
            if scripts[word] < 0 or not is_strict or _is_safe_conversion(word, conversion)
        }

    def get_canonical_forms(self, group: list[str]) -> list[str]:
        """Convert each word of `group` to standard Traditional Chinese characters.

        `group` has words that may be spellings of the same word. Equal results confirm that.
        """
        forms = [_standardize_word(self._traditional_forms.get(word, word)) for word in group]
        scripts = [self._script_by_word[word] for word in group]
        attested_forms = [form for form, script in zip(forms, scripts, strict=True) if script > 0]
        if not attested_forms:
            return forms
        # `group` has possible spellings of one word. If the Traditional conversion of a Simplified
        # word is not in `group`, map it to the group's most frequent Traditional word instead,
        # provided that its characters can convert to that word's.
        for index, (word, script) in enumerate(zip(group, scripts, strict=True)):
            is_unattested = script < 0 and forms[index] not in attested_forms
            if is_unattested and _is_valid_conversion(word, attested_forms[0]):
                forms[index] = attested_forms[0]
        return forms


def _is_safe_conversion(word: str, conversion: str) -> bool:
    """Return whether `conversion` only replaces characters that are nearly always Simplified."""
    replaced_characters = set(_standardize_word(word)) - set(_standardize_word(conversion))
    return replaced_characters <= _MOSTLY_SIMPLIFIED_CHARACTERS


def _is_valid_conversion(simplified: str, traditional: str) -> bool:
    """Return whether each character of `simplified` can convert to that of `traditional`."""
    conversions = load_opencc_table("STCharacters")
    table = _build_standardization_table(True)
    return all(
        target in "".join([source, *conversions.get(source, ())]).translate(table)
        for source, target in zip(simplified, traditional, strict=True)
    )


def generate_spelling_variants(words: Sequence[str]) -> list[str]:
    """Return possible other spellings of `words`. Use `VariantIndex` to exclude distinct words."""
    han_words = _select_variant_candidates(words)
    if not han_words:
        return []
    alternatives: dict[str, str] = {}
    for code, standard in _build_standardization_table(True).items():
        alternatives[standard] = alternatives.get(standard, standard) + chr(code)
    traditional_words = convert_words(han_words, TRADITIONAL)
    spellings = [*traditional_words, *convert_words(han_words, SIMPLIFIED)]
    for word in map(_standardize_word, {*han_words, *traditional_words}):
        combinations = product(*(alternatives.get(character, character) for character in word))
        spellings += map("".join, islice(combinations, _MAX_SPELLINGS_PER_WORD))
    return sorted(set(spellings) - set(han_words))
