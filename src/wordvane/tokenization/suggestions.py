"""Hints for the error about an unknown word: why it may be missing, and which keys are similar."""

import difflib
import re
from collections.abc import Sequence

from wordvane.runtime.option_syntax import format_option, is_command_line
from wordvane.tokenization.character_classes import has_unspaced_script
from wordvane.tokenization.chinese.variants import fold_words
from wordvane.tokenization.key_resolver import KeyResolver

_MAX_CANDIDATE_WORDS = 100_000  # Only this many of the most frequent words can be suggested.
_MAX_QUERY_LENGTH = 100
_MAX_SUGGESTIONS = 5
# This matches ConceptNet's /c/en/cat, Wikipedia2Vec's ENTITY/Cat, house_NOUN and house|NOUN.
_TAGGED_KEY_PATTERN_TEMPLATE = (
    r"(?:/c/\w+/|/?[A-Za-z_]+/)(?i:{0})(?:/\w+)?|(?i:{0})(?:_[A-Z]{{1,6}}|[|/#%]\S+|[._][nvar])"
)


def build_unknown_word_hint(word: str, resolver: KeyResolver) -> str:
    """Return sentences to append to the message that `word` is unknown, each after a space."""
    word = word[:_MAX_QUERY_LENGTH]
    if word in ("-", "+", "−") or _has_multiple_words(word, resolver):
        option = format_option("minus" if is_command_line() else "negative")
        return (
            " Pass each word by itself, without + or - operators. To subtract a word, use "
            f"{option} or analogy."
        )
    word = resolver.normalize_word(word) or word
    return (
        _build_tokenization_hint(word, resolver)
        + _build_tagged_key_hint(word, resolver)
        + build_spelling_hint(word, resolver)
    )


def _has_multiple_words(text: str, resolver: KeyResolver) -> bool:
    """Return whether `text` is several vocabulary words, as in "king, queen" or "king + woman".

    Hyphens and spaces alone do not count as separators, because they may be part of a single term.
    """
    parts = [part for part in re.split(r"[-+,，、\s]+", text) if part]
    if len(parts) < 2 or not re.search(r"[+,，、\u3000]", text.strip("+")):
        return False
    return all(resolver.resolve_word(part) is not None for part in parts)


def _format_words(words: Sequence[object]) -> str:
    return ", ".join(f"{word!r:.60}" for word in words[:_MAX_SUGGESTIONS])


def _build_tokenization_hint(word: str, resolver: KeyResolver) -> str:
    """Return a hint if the model splits `word` into several tokens."""
    tokenizer = resolver.tokenizer
    if resolver.has_item_keys or (tokenizer and tokenizer.name == "custom"):
        return ""
    text = word.encode(errors="replace").decode().replace("\n", " ")
    parts = resolver.tokenize_text(text).decode().split()
    is_unspaced = has_unspaced_script(word)
    if not 1 < len(parts) <= _MAX_SUGGESTIONS or not (is_unspaced or tokenizer):
        return ""
    split_word = " / ".join(parts)
    option = format_option("dictionary")
    if tokenizer and (tokenizer.has_segmenter or not is_unspaced):
        hint = f" The model's tokenizer splits it into {split_word!r}."
        if tokenizer.is_built_in:
            hint += (
                f" To keep it whole, list it in {option} and train again. It must then occur at "
                f"least {format_option('min_count')} times."
            )
        return hint
    return (
        f" It consists of the vocabulary words {split_word!r}. To keep it whole, add it to the "
        f"dictionary of the tool that segmented the corpus, or train on raw text with {option}."
    )


def _build_tagged_key_hint(word: str, resolver: KeyResolver) -> str:
    """Return a hint if the vocabulary has `word` with a prefix or a tag, as in house_NOUN."""
    pattern = re.compile(_TAGGED_KEY_PATTERN_TEMPLATE.format(re.escape(word)))
    substring = word.lower()
    candidates = (
        key for key in resolver.words if isinstance(key, str) and substring in key.lower()
    )
    keys = list(filter(pattern.fullmatch, candidates))
    return f" The model has it with a prefix or a tag: {_format_words(keys)}." if keys else ""


def build_spelling_hint(word: str, resolver: KeyResolver) -> str:
    """Return a hint that lists vocabulary words whose spelling is close to `word`.

    Words that differ only in case, or in Traditional versus Simplified Chinese, come first.
    """
    keys_by_text = {str(key): key for key in resolver.words[:_MAX_CANDIDATE_WORDS]}
    if word.isascii():
        *folded_keys, folded_word = [text.casefold() for text in [*keys_by_text, word]]
    else:
        *folded_keys, folded_word = fold_words([*keys_by_text, word])
    matches = [
        text for text, form in zip(keys_by_text, folded_keys, strict=True) if form == folded_word
    ]
    # difflib is slow, so it only sees keys that have nearly the same set of letters.
    letters = set(word.casefold())
    candidates = [
        text for text in keys_by_text if len(letters.symmetric_difference(text.casefold())) < 4
    ]
    matches += difflib.get_close_matches(
        word, candidates, n=3, cutoff=0.5 if len(word) < 3 else 0.7
    )
    keys = [keys_by_text[text] for text in dict.fromkeys(matches)]
    return f" Close spellings: {_format_words(keys)}." if keys else ""
