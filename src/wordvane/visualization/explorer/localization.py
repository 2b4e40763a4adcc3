"""Localization of the explorer's interface into the language of the model's vocabulary."""

import tomllib
from collections.abc import Sequence
from importlib import resources

import regex

from wordvane.storage.embedding_data import Key
from wordvane.tokenization.character_classes import HAN_CHARACTER_PATTERN
from wordvane.tokenization.chinese.script_conversion import (
    SIMPLIFIED,
    convert_words,
    detect_word_scripts,
)

_SAMPLE_SIZE = 2_000
_HAN_PATTERN = regex.compile(HAN_CHARACTER_PATTERN)
_JAPANESE_OR_KOREAN_PATTERN = regex.compile(r"[\p{Hiragana}\p{Katakana}\p{Hangul}]")


def detect_language(captions: Sequence[Key]) -> str:
    """Return the language tag "zh-Hant" or "zh-Hans" for Chinese `captions`, and otherwise "en".

    They are Chinese if over half contain a Han character, and at most a tenth kana or Hangul.
    """
    sample = list(map(str, captions[:_SAMPLE_SIZE]))
    han_captions = list(filter(_HAN_PATTERN.search, sample))
    japanese_or_korean_count = len(list(filter(_JAPANESE_OR_KOREAN_PATTERN.search, sample)))
    if 2 * len(han_captions) <= len(sample) or 10 * japanese_or_korean_count > len(sample):
        return "en"
    return "zh-Hans" if detect_word_scripts(han_captions).sum() < 0 else "zh-Hant"


def load_localized_texts(language: str, key_kind: str) -> dict[str, str]:
    """Return the interface texts by name, for a `key_kind` of "words", "items" or "documents".

    This fills in the {singular} and {plural} placeholders. texts.js fills in the others.
    """
    source = resources.files(__package__).joinpath("assets", "texts.toml").read_text("utf-8")
    sections = tomllib.loads(source)[language.partition("-")[0]]
    templates = sections["all"] | sections[key_kind]
    texts = {}
    for name, template in templates.items():
        text = template.replace("{singular}", templates["singular"])
        text = text.replace("{plural}", templates["plural"])
        if language == "zh-Hans":
            text = convert_words([text.replace("「", "“").replace("」", "”")], SIMPLIFIED)[0]
        texts[name] = text
    return texts
