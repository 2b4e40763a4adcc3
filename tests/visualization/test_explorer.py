"""Tests of the explorer's page in Chromium and Firefox."""

import re
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pytest
from playwright.sync_api import expect

import wordvane
from wordvane.tokenization.tokenizer import Tokenizer

HTML_INJECTION = "</script><img src=x onerror=alert(1)>"
SPECIAL_WORDS = [
    HTML_INJECTION,
    "$\\frac$",
    "$title",
    "a&b=c#d+%",
    "{pageCount}",
    "so",
    "k",
    "socket",
    "doesn't",
]
CHINESE_WORDS = "臺灣 臺灣大學 台 中國 北京 日本 東京 國家 學生 電腦 麵 面 這裡 經濟 歷史".split()
PHONE_SIZE = 360, 700


def make_vectors(words, **data_fields):
    matrix = np.random.default_rng(0).normal(size=(len(words), 10))
    return wordvane.Vectors(
        replace(wordvane.Vectors.from_matrix(words, matrix).data, **data_fields)
    )


VECTORS = make_vectors([*SPECIAL_WORDS, *(f"w{n}" for n in range(900))])


@cache
def get_english_explorer():
    return wordvane.explore({HTML_INJECTION: VECTORS}, top=200, progress=False)


def build_explorer(vectors, **options):
    return wordvane.explore(vectors, progress=False, **options)


@pytest.fixture
def page(open_page):
    return open_page(get_english_explorer())


def get_listed_words(page, list_id):
    return page.locator(f"#{list_id} bdi").all_text_contents()


def get_selected_text(page):
    return page.text_content("#selected")


def get_analogy_terms(page):
    return [field.input_value() for field in page.locator("#analogy input").all()]


def fill_analogy(page, *words):
    for field, word in zip(page.locator("#analogy input").all(), words, strict=True):
        field.fill(word)


def capture_labels(page):
    """Redraw the map, and return each label's text, box, background and WCAG contrast ratio."""
    return page.evaluate("""async () => {
        const canvas = document.getElementById("map"), context = canvas.getContext("2d");
        const probe = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
        const computeLuminance = (colour) => {
            probe.fillStyle = colour;
            probe.fillRect(0, 0, 1, 1);
            const [r, g, b] = [...probe.getImageData(0, 0, 1, 1).data].map((c) => c / 255)
                .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
            return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
        };
        const prototype = CanvasRenderingContext2D.prototype;
        let labels = [], background;
        context.fillRect = (x, y, ...size) => {
            if (x === 0 && y === 0) labels = [];
            background = context.fillStyle;
            prototype.fillRect.call(context, x, y, ...size);
        };
        context.fillText = (text, x, y) => {
            const luminances = [context.fillStyle, background].map(computeLuminance);
            const ratio = Math.max(...luminances) / Math.min(...luminances);
            labels.push({
                text, box: [x, y - 6, x + context.measureText(text).width, y + 6],
                isHighlighted: /bold|700/.test(context.font), background,
                contrast: context.globalAlpha < 1 ? 0 : ratio,
            });
            prototype.fillText.call(context, text, x, y);
        };
        canvas.dispatchEvent(new WheelEvent("wheel"));
        await new Promise(requestAnimationFrame);
        return labels;
    }""")


def get_bounding_box(page, selector):
    return page.locator(selector).last.evaluate(
        "node => (r => [r.left, r.top, r.right, r.bottom])(node.getBoundingClientRect())"
    )


def has_overlap(a, b):
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def test_page_has_a_title_and_usage_guide(open_page, model):
    page = open_page(build_explorer(model))
    assert page.text_content("h1") == "A map of words"
    assert page.get_attribute("html", "lang") == "en"
    for expected_text in ("Each dot", "60 most frequent", "Colours", "cosine", "Esc"):
        assert expected_text in page.inner_text("#guide")


@pytest.mark.parametrize(
    ("words", "language", "expected_text"),
    [(CHINESE_WORDS, "zh-Hant", "每個點"), (["中国", "学生", "电脑", "经济"], "zh-Hans", "每个点")],
)
def test_interface_is_chinese_for_a_chinese_model(open_page, words, language, expected_text):
    page = open_page(build_explorer(make_vectors(words)))
    assert page.get_attribute("html", "lang") == language
    assert expected_text in page.inner_text("#guide")
    assert not re.search(r"[a-z]{5}|[{}]", page.inner_text("aside").replace("Enter", ""))


@pytest.mark.parametrize("kind", ["item", "document"])
def test_interface_says_items_or_documents_instead_of_words(open_page, model, kind):
    metadata = model.vectors.about | {"options": {"preset": "items"}}
    if kind == "document":
        metadata = {"documents": {"weighting": "mean", "model": "0"}}
    page = open_page(build_explorer(make_vectors(list(range(20)), metadata=metadata)))
    assert page.text_content("h1") == f"A map of {kind}s"
    assert not re.search(r"\bwords?\b", page.inner_text("aside"))
    assert page.is_visible("#analogy") == (kind == "item")
    page.fill("#search", "7")
    assert len(get_listed_words(page, "neighbours")) == 10


def test_selection_follows_back_forward_and_reload(page):
    page.locator("#search").press_sequentially("socket")  # The prefix "so" is also a word.
    visited_words = ["socket"]
    for index in 0, 5:
        visited_words.append(get_listed_words(page, "neighbours")[index])
        page.locator("#neighbours button").nth(index).click()
    page.reload()
    assert get_selected_text(page) == visited_words[-1]
    for word in visited_words[1], "socket", "":
        page.evaluate("history.back()")
        expect(page.locator("#selected")).to_have_text(word)
    page.evaluate("history.forward()")
    expect(page.locator("#search")).to_have_value("socket")


def test_url_fragment_restores_the_selection_and_analogy(open_page, page):
    page.fill("#search", "a&b=c#d+%")
    fill_analogy(page, "w1", "w2", "w3")
    restored_page = open_page(get_english_explorer(), page.evaluate("location.hash"))
    assert get_selected_text(restored_page) == "a&b=c#d+%"
    assert get_listed_words(restored_page, "answers") == get_listed_words(page, "answers") != []
    assert "“<b>%" in open_page(get_english_explorer(), "#word=%3Cb%3E%").inner_text("#status")


@pytest.mark.parametrize(("query", "expected_suggestion"), [("sockte", "socket"), ("king", None)])
def test_unknown_word_gets_an_error_and_no_selection(page, query, expected_suggestion):
    page.locator("#search").press_sequentially(query)
    page.keyboard.press("Enter")
    assert not page.is_visible("#selection")
    assert f"“{query}” is not among" in page.inner_text("#status")
    assert next(iter(get_listed_words(page, "suggestions")), None) == expected_suggestion
    assert not any(label["isHighlighted"] for label in capture_labels(page))


def test_search_selects_only_after_ime_composition_ends(open_page):
    page = open_page(build_explorer(make_vectors(CHINESE_WORDS)))
    page.locator("#search").evaluate("""input => {
        input.value = "台";
        input.dispatchEvent(new InputEvent("input", { isComposing: true }));
        input.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", isComposing: true }));
    }""")
    assert not page.is_visible("#selection")
    assert {"台", "臺灣"} <= {*get_listed_words(page, "suggestions")}
    page.locator("#search").evaluate("""input => {
        input.value = "台湾";
        input.dispatchEvent(new CompositionEvent("compositionend"));
    }""")
    assert get_selected_text(page) == "臺灣"
    assert get_listed_words(page, "suggestions") == ["臺灣大學"]


@pytest.mark.parametrize(
    "tokenizer",
    [
        None,
        Tokenizer(),
        Tokenizer(lowercase=False),
        Tokenizer(phrases=(("new", "york"),)),
        Tokenizer("whitespace"),
        Tokenizer("tokens", lowercase=False),
    ],
)
def test_search_resolves_queries_like_the_key_resolver(open_page, tokenizer):
    words = [
        *CHINESE_WORDS,
        "doesn't",
        "apple",
        "Paris",
        "new_york",
        "los angeles",
        "café",
        "❤",
        "น้ำ",
    ]
    vectors = make_vectors(words, tokenizer=tokenizer)
    queries = "doesn’t DOESN'T Apple paris ａｐｐｌｅ cafe\u0301 los_angeles ❤\ufe0f น้ำ".split()
    queries += [
        "New York",
        "new york",
        *"台灣 台湾 台湾大学 臺 中国 這裏 这里 麪 面 电脑 电".split(),
    ]
    selected_by_query = open_page(build_explorer(vectors)).evaluate(
        """queries => queries.map((query) => {
            const input = document.getElementById("search");
            input.value = query;
            input.dispatchEvent(new InputEvent("input"));
            return [query, document.getElementById("selected").textContent];
        })""",
        queries,
    )
    assert dict(selected_by_query) == {
        query: vectors.key_resolver.resolve_word(query) or "" for query in queries
    }


def test_neighbours_match_most_similar_and_are_all_selectable(page):
    page.fill("#search", "W7")
    expected = VECTORS.most_similar("w7")
    assert get_listed_words(page, "neighbours") == [word for word, _ in expected]
    scores = page.locator("#neighbours .cosine").all_text_contents()
    assert scores == [f"{cosine:.3f}" for _, cosine in expected]
    assert any(VECTORS.row(word) >= 200 for word, _ in expected)
    for index, (word, _) in enumerate(expected):
        page.fill("#search", "w7")
        page.locator("#neighbours button").nth(index).dispatch_event("click")
        assert get_selected_text(page) == word
        assert len(get_listed_words(page, "neighbours")) == 10
        assert page.is_visible("#subset-note") == (VECTORS.row(word) >= 200)


@pytest.mark.parametrize("size", [(1100, 700), PHONE_SIZE])
def test_neighbours_are_highlighted_in_view_without_overlaps(open_page, size):
    page = open_page(get_english_explorer(), size=size)
    left, top, right, bottom = get_bounding_box(page, "#map")
    buttons = np.subtract(get_bounding_box(page, "nav"), [left, top] * 2)
    for word in [f"w{n}" for n in range(8)]:
        page.fill("#search", word)
        labels = capture_labels(page)
        highlighted = {label["text"][:5] for label in labels if label["isHighlighted"]}
        assert highlighted == {text[:5] for text in [word, *get_listed_words(page, "neighbours")]}
        boxes = np.array([label["box"] for label in labels])
        assert (boxes >= 0).all()
        assert (boxes[:, 2:] <= [right - left, bottom - top]).all()
        assert not any(has_overlap(a, b) for a, b in combinations([buttons, *boxes], 2))


def test_long_titles_are_all_highlighted_on_a_phone(open_page):
    labels = {word: f"{word} WHITE HANGING HEART T-LIGHT HOLDER" for word in VECTORS.words}
    page = open_page(build_explorer(VECTORS, top=20, labels=labels), "#word=w1", PHONE_SIZE)
    assert sum(label["isHighlighted"] for label in capture_labels(page)) == 11


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_labels_have_sufficient_contrast(open_page, scheme):
    page = open_page(get_english_explorer(), "#a=w1&b=w2&c=w3", is_dark=scheme == "dark")
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert background == {"light": "rgb(255, 255, 255)", "dark": "rgb(20, 23, 28)"}[scheme]
    scrollbar_colours, panel_colour = page.evaluate("""() => {
        const style = getComputedStyle(document.querySelector("aside"));
        return [style.scrollbarColor, style.backgroundColor];
    }""")
    assert scrollbar_colours.endswith(panel_colour)  # The second colour is the track's.
    for word in "", "w7":
        page.fill("#search", word)
        assert min(label["contrast"] for label in capture_labels(page)) >= 4.5


def test_map_cannot_be_panned_out_of_view(page):
    for key in ["+"] * 9 + ["ArrowLeft", "ArrowUp"] * 10:
        page.locator("#map").dispatch_event("keydown", {"key": key})
    assert capture_labels(page)
    page.click("#reset")
    for _ in range(3):
        page.mouse.move(400, 100)
        page.mouse.down()
        page.mouse.move(1090, 690)
        page.mouse.up()
    assert capture_labels(page)


def test_analogy_searches_the_mapped_words_and_reports_that_limit(page):
    page.click("#example")
    terms = get_analogy_terms(page)
    assert get_listed_words(page, "answers") == [
        w for w, _ in VECTORS.analogy(*terms, 5, within=200)
    ]
    assert "200 most frequent of 909 words, as --within 200" in page.inner_text("#analogy-status")
    fill_analogy(page, "w1", "w2", "sockte")
    assert get_listed_words(page, "answers") == []
    page.locator("#analogy-suggestions button").first.click()
    assert (
        get_listed_words(page, "answers")[0]
        == VECTORS.analogy("w1", "w2", "socket", within=200)[0][0]
    )


def test_analogy_matches_python_when_all_words_are_mapped(open_page):
    vectors = make_vectors(CHINESE_WORDS)
    page = open_page(build_explorer(vectors))
    fill_analogy(page, "中国", "北京", "日本")
    assert get_listed_words(page, "answers") == [
        w for w, _ in vectors.analogy("中國", "北京", "日本", 5)
    ]


def test_double_click_on_a_neighbour_navigates_once(page):
    page.fill("#search", "w7")
    page.keyboard.press("Enter")
    first = get_listed_words(page, "neighbours")[0]
    page.locator("#neighbours button").first.dblclick()
    assert get_selected_text(page) == first


def test_map_input_selects_and_clears_words(page):
    left, top, *_ = get_bounding_box(page, "#map")
    label = next(label for label in capture_labels(page) if label["text"].startswith("w"))
    page.mouse.dblclick(left + label["box"][0] + 5, top + label["box"][1] + 6)
    assert get_selected_text(page) == label["text"]
    page.keyboard.press("Escape")
    assert (get_selected_text(page), page.input_value("#search")) == ("", "")
    page.locator("#map").press("Enter")
    assert get_selected_text(page)
    for key in "0--":
        page.keyboard.press(key)
    capture_labels(page)
    page.mouse.click(left + 5, 690)
    assert not page.is_visible("#selection")
    assert page.evaluate("location.hash") == ""


def test_lists_are_visible_and_large_enough_to_tap_on_a_phone(open_page):
    page = open_page(get_english_explorer(), size=PHONE_SIZE)

    def assert_in_view(list_id):
        for row in page.locator(f"#{list_id} button").all():
            box = row.bounding_box()
            assert get_bounding_box(page, "aside")[1] <= box["y"] <= PHONE_SIZE[1] - 44
            assert box["height"] >= 43.9

    page.fill("#search", "w7")
    page.locator("#neighbours button").last.click()
    assert_in_view("neighbours")
    assert get_bounding_box(page, "#selected")[1] >= get_bounding_box(page, "aside")[1]
    fill_analogy(page, "w1", "w2", "w3")
    assert len(get_listed_words(page, "answers")) == 5
    assert_in_view("answers")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE_SIZE[0]


def test_markup_and_placeholders_in_words_are_shown_literally(page):
    page.fill("#search", "</script>")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    assert get_selected_text(page) == page.text_content("h1") == HTML_INJECTION
    assert page.locator("img").count() == 0
    page.fill("#search", "{vocabularySize}$&")
    assert "“{vocabularySize}$&”" in page.inner_text("#status")


def test_loss_summary_and_caption_match_the_history(open_page, model):
    page = open_page(build_explorer(model))
    first, *_, last = (f"{epoch.loss:.3f}" for epoch in model.history)
    assert re.search(f"loss{first}, .*, {last}made", page.text_content("#model-summary"))
    assert page.text_content("figcaption") == f"Loss from {first} to {last} over 5 epochs"


def test_notebook_frame_works_without_changing_the_history(open_page, model):
    notebook = replace(
        get_english_explorer(), html=f"<!doctype html>{build_explorer(model)._repr_html_()}"
    )
    page = open_page(notebook)
    frame = page.frame_locator("iframe")
    history_length = page.evaluate("history.length")
    frame.locator("#search").fill("red1")
    expect(frame.locator("#selected")).to_have_text("red1")
    assert page.evaluate("history.length") == history_length


@pytest.mark.parametrize("count", [1, 2, 4])
def test_tiny_vocabulary_is_listed_and_drawn(open_page, count):
    page = open_page(build_explorer(make_vectors(list("abcd"[:count]))), "#word=a")
    assert len(get_listed_words(page, "neighbours")) == count - 1
    assert len(capture_labels(page)) == count


def test_titles_are_shown_and_searched_and_need_not_be_unique(open_page):
    labels = {
        "w1": "Green Tea",
        "w2": "green tea",
        "w3": f"Rye bread {HTML_INJECTION}",
        "w4": "Jam",
    }
    page = open_page(build_explorer(VECTORS, top=20, labels=labels))
    page.fill("#search", "green tea")
    assert page.locator("#suggestions .key").all_text_contents() == ["w1", "w2"]
    page.locator("#suggestions button").nth(1).click()
    assert get_selected_text(page) == "green tea (w2)"
    assert get_listed_words(page, "neighbours") == [
        labels.get(w, w) for w, _ in VECTORS.most_similar("w2")
    ]
    page.fill("#search", "bread rye")
    assert get_listed_words(page, "suggestions") == [labels["w3"]]
    for text in "jam", "w4":
        page.fill("#search", "w1")
        page.fill("#search", text)
        assert get_selected_text(page) == "Jam (w4)"
    page.locator("#analogy input").first.fill("green tea")
    assert "title of w1, w2" in page.text_content("#analogy-status")


def get_focused_word(page):
    return page.evaluate("document.activeElement.querySelector('bdi')?.textContent")


def has_focus(page, selector):
    return page.evaluate("selector => document.activeElement.matches(selector)", selector)


def test_double_click_on_the_example_selects_no_answer(page):
    page.dblclick("#example")
    assert len(get_listed_words(page, "answers")) == 5
    assert get_selected_text(page) == ""


def test_example_button_moves_the_focus_to_the_first_answer(page):
    page.locator("#example").press("Enter")
    assert has_focus(page, "#answers li:first-child button")


def test_escape_in_a_list_focuses_the_search_field(page):
    page.fill("#search", "w7")
    page.locator("#neighbours button").first.press("Escape")
    assert has_focus(page, "#search")


def test_escape_clears_the_focused_section(page):
    page.fill("#search", "w7")
    fill_analogy(page, "w1", "w2", "w3")
    page.keyboard.press("Escape")
    assert (get_selected_text(page), get_analogy_terms(page)) == ("w7", ["", "", ""])
    fill_analogy(page, "w1", "w2", "w3")
    page.locator("#map").press("Escape")
    assert (get_selected_text(page), get_analogy_terms(page)) == ("", ["w1", "w2", "w3"])
    page.keyboard.press("Escape")
    assert (page.evaluate("location.hash"), get_analogy_terms(page)) == ("", ["", "", ""])


def test_arrow_keys_move_the_focus_through_suggestions_and_neighbours(page):
    page.fill("#search", "so")
    listed_words = [*get_listed_words(page, "suggestions"), *get_listed_words(page, "neighbours")]
    for word in [*listed_words, listed_words[-1]]:
        page.keyboard.press("ArrowDown")
        assert get_focused_word(page) == word
    for _ in listed_words:
        page.keyboard.press("ArrowUp")
    assert has_focus(page, "#search")


def test_only_the_primary_button_drags(page):
    before = capture_labels(page)
    page.mouse.move(700, 300)
    page.mouse.down(button="right")  # A context menu suppresses the pointerup event.
    page.mouse.move(800, 400)
    assert capture_labels(page) == before


def test_url_fragment_preserves_spaces_in_keys(open_page):
    page = open_page(build_explorer(make_vectors(["tea ", "tea", "jam", "rye", "egg"])))
    fill_analogy(page, "tea ", "jam", "rye")
    page.reload()
    assert sorted(get_listed_words(page, "answers")) == ["egg", "tea"]


def test_empty_status_elements_are_exposed_to_screen_readers(page):
    assert page.get_by_role("status").count() == 2


def test_key_with_a_lone_surrogate_can_be_searched(open_page):
    page = open_page(build_explorer(make_vectors([*CHINESE_WORDS, "臺灣\udce5", "\udce5❤\ufe0f"])))
    page.fill("#search", "臺灣\\udce5")
    assert len(get_listed_words(page, "neighbours")) == 10


def test_analogy_shows_suggestions_during_ime_composition(open_page):
    page = open_page(build_explorer(make_vectors(CHINESE_WORDS)))
    page.locator("#analogy input").first.evaluate("""input => {
        input.value = "臺";
        input.dispatchEvent(new InputEvent("input", { isComposing: true }));
    }""")
    assert "臺灣" in get_listed_words(page, "analogy-suggestions")
    assert page.text_content("#analogy-status") == ""


def test_analogy_shows_suggestions_for_the_edited_field(page):
    fill_analogy(page, "nothing", "w2", "sockte")
    assert get_listed_words(page, "analogy-suggestions") == ["socket"]
    page.click("#analogy-suggestions button")
    assert get_analogy_terms(page) == ["nothing", "w2", "socket"]
    assert "“nothing”" in page.text_content("#analogy-status")


def test_suggestion_is_clickable_during_ime_composition(browser, open_page):
    if browser.browser_type.name == "firefox":
        pytest.skip("only Chromium can simulate an IME composition")
    page = open_page(build_explorer(make_vectors(CHINESE_WORDS)))
    for field, suggestion_list in ("#search", "#suggestions"), ("[name=a]", "#analogy-suggestions"):
        page.focus(field)
        page.context.new_cdp_session(page).send(
            "Input.imeSetComposition", {"text": "臺灣", "selectionStart": 2, "selectionEnd": 2}
        )
        page.locator(suggestion_list).get_by_text("臺灣大學").click()
        assert page.input_value(field) == "臺灣大學"
    assert get_selected_text(page) == "臺灣大學"


def get_highlight_colours(page):
    """Return the background colour of each highlighted label, by its text."""
    return {
        label["text"]: label["background"]
        for label in capture_labels(page)
        if label["isHighlighted"]
    }


@pytest.mark.parametrize("size", [(1100, 700), PHONE_SIZE])
def test_answers_are_highlighted_in_view_while_they_are_listed(open_page, size):
    page = open_page(get_english_explorer(), "#a=w1&b=w2&c=w3", size)
    assert {*get_highlight_colours(page)} == {*get_listed_words(page, "answers")} != set()
    page.fill("#search", "w7")
    fill_analogy(page, "w4", "w5", "w6")
    answers, neighbours = (
        {*get_listed_words(page, list_id)} for list_id in ("answers", "neighbours")
    )
    assert answers <= {*get_highlight_colours(page)}
    page.click("#reset")
    colours = get_highlight_colours(page)
    (colour,) = {colours[word] for word in answers}
    assert colour not in {colours[word] for word in {"w7", *neighbours} - answers}
    page.fill("[name=c]", "")
    assert {*get_highlight_colours(page)} == {"w7", *neighbours}


def count_hollow_dots(page):
    page.evaluate("""() => {
        const context = document.getElementById("map").getContext("2d");
        window.hollowDots = new Set();
        context.arc = (x, y) => context.fillStyle === "#ffffff" && hollowDots.add(`${x} ${y}`);
    }""")
    capture_labels(page)
    return page.evaluate("hollowDots.size")


def test_extra_words_have_hollow_dots_and_a_note(page):
    assert not page.is_visible("#hollow-dot-note")
    page.fill("#search", "w7")
    extra_words = [
        word for word in get_listed_words(page, "neighbours") if VECTORS.row(word) >= 200
    ]
    assert count_hollow_dots(page) == len(extra_words) > 0
    assert "not among the 200 words" in page.inner_text("#hollow-dot-note")
    page.keyboard.press("Escape")
    assert not page.is_visible("#hollow-dot-note")


def test_extra_words_of_dim_2_have_exact_positions(open_page):
    vectors = wordvane.Vectors.from_matrix(VECTORS.words, VECTORS.matrix[:, :2])
    page = open_page(build_explorer(vectors, top=20), "#word=w7")
    assert any(vectors.row(word) >= 20 for word in get_listed_words(page, "neighbours"))
    assert count_hollow_dots(page) == 0
    assert not page.is_visible("#hollow-dot-note")


def test_step_limited_training_plots_loss_by_step(open_page, topics_file):
    model = wordvane.train(topics_file, batch_size=10, steps=4001, sample=0, progress=False)
    page = open_page(build_explorer(model))
    about = model.vectors.about
    first, *_, last = (f"{loss:.3f}" for _, loss in about["curve"])
    assert page.text_content("figcaption") == f"Loss from {first} to {last} over 4,001 steps"
    x_coordinates = [
        float(point.split(",")[0]) for point in page.get_attribute("polyline", "points").split()
    ]
    steps = about["curve_steps"]
    assert x_coordinates == pytest.approx(np.interp(steps, [steps[0], 4001], [0, 100]))
