"""The same phrases as gensim's."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wordvane
from samples import topic_documents
from wordvane.compat.gensim import collocations
from wordvane.compat.gensim.models import phrases as ours

SENTENCES = [text.replace("red1 ", "new york ").split() for text in topic_documents()]
SENTENCES += [["in"]] * 10
SENTENCES += [[f"rare{number}"] for number in range(5000)]  # scores grow with the vocabulary

# Words that hold the delimiter share entries with pairs.
WORDS = st.sampled_from(["a", "b", "c", "of", "the", "a_b", "b_c", "of_b", "臺灣", ""])
TEXTS = st.lists(st.lists(WORDS, max_size=12), min_size=1, max_size=15)


def by_count(worda_count, wordb_count, bigram_count, len_vocab, min_count, corpus_word_count):
    return bigram_count / worda_count


SETTINGS = st.sampled_from(
    [
        {"threshold": 0.5},
        {"scoring": "npmi", "threshold": 0},
        {"scoring": by_count, "threshold": 0.3},
    ]
)


def outcome(library, first, second, **settings):
    phrases = library.Phrases(first, **settings)
    phrases.add_vocab(second)
    text, frozen = [["a", "b", "c"], *first, *second], phrases.freeze()
    return [
        [list(phrases[text]), list(frozen[text]), phrases.find_phrases(text)],
        [phrases.vocab, frozen.phrasegrams, str(phrases), phrases.corpus_word_count],
    ]


@given(TEXTS, TEXTS, SETTINGS, st.sampled_from([(), ("of", "the")]), st.sampled_from("_ "))
def test_any_text(gensim, first, second, settings, connectors, delimiter):
    settings = settings | {"min_count": 1, "connector_words": connectors, "delimiter": delimiter}
    first, second = ([[word for word in line if word] for line in text] for text in (first, second))
    first = [*first, ["x", "y", "z"]]
    assert outcome(ours, first, second, **settings) == outcome(
        gensim.models.phrases, first, second, **settings
    )


def test_trigrams_of_real_text_counted_in_several_runs(monkeypatch, gensim):
    monkeypatch.setattr(collocations, "_RUN", 5000)
    monkeypatch.setattr(collocations, "_SPELT", 70)

    def twice(library):
        settings = {"min_count": 2, "connector_words": library.ENGLISH_CONNECTOR_WORDS}
        pairs = library.Phrases(gensim.test.utils.lee_corpus_list, **settings)[
            gensim.test.utils.lee_corpus_list
        ]
        return outcome(library, pairs, [], **settings)

    assert twice(ours) == twice(gensim.models.phrases)


def test_edits_take_effect():
    phrases, sentence = ours.Phrases(SENTENCES), ["in", "new", "york", "today"]
    frozen = phrases.freeze()
    assert phrases[sentence] == frozen[sentence] == ["in", "new_york", "today"]
    del frozen.phrasegrams["new_york"]
    frozen.phrasegrams["york_today"] = float("inf")
    assert frozen[sentence] == ["in", "new", "york_today"]
    phrases.threshold = 1e9
    assert phrases[sentence] == sentence
    phrases.vocab["in_new"] = 10**12
    assert phrases[sentence] == ["in_new", "york", "today"]


def test_saved_phrases(library, tmp_path):
    phrases = library.models.Phrases(SENTENCES[:50], 2, 0.3, scoring="npmi", connector_words=["of"])
    for saved in phrases, phrases.freeze():
        saved.save(str(tmp_path / "p.gz"))
        loaded = ours.Phrases.load(tmp_path / "p.gz")
        assert list(saved[SENTENCES]) != SENTENCES
        assert str(loaded) == str(saved)
        assert list(loaded[SENTENCES]) == list(saved[SENTENCES])
    library.models.Phrases(SENTENCES[:5], scoring=by_count).save(str(tmp_path / "p"))
    with pytest.raises(wordvane.OptionError, match="set scoring again"):
        ours.Phrases.load(tmp_path / "p")[["a", "b"]]
