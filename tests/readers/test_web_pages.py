"""An HTML page gives its visible text, with one paragraph per block element."""

import pytest

from wordvane.readers.markup.web_pages import extract_paragraphs, is_html_page

ARTICLE = " ".join(["Tea is grown on hills."] * 20)


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<h1>Tea</h1>loose<p>One<p>Two</p>end", ["Tea", "loose", "One", "Two", "end"]),
        ("<b>T</b>e<wbr>a <i>pot</i><!-- note -->s", ["Tea pots"]),
        ("<p>我<a href=x>喜歡</a><span>綠</span>茶。", ["我喜歡綠茶。"]),
        ("<table><tr><th>a<td>b<tr><td>c</table><ul><li>d<li>e</ul>", list("abcde")),
        ("one<img src=x>two 綠<img src=x>茶", ["one two 綠茶"]),
        ("<p>One\n   line\r\n\nonly", ["One line only"]),
        ("<p>喜歡\n  綠茶，\n和 紅茶\ntea", ["喜歡綠茶，和 紅茶 tea"]),
        ("<pre>one <b>line\ntwo</b></pre>", ["one line", "two"]),
        ("A&nbsp;b &amp; &lt;c&gt; caf&eacute; &#x4E2D;", ["A b & <c> café 中"]),
        ("<ruby>茶<rp>(</rp><rt>ㄔㄚˊ</rt><rp>)</rp></ruby>葉", ["茶葉"]),
        ("Good.<br /><br />Tea &amp; cake, 3 < 5 <3", ["Good.", "Tea & cake, 3 < 5 <3"]),
        ("\ufeff<!doctype html><title>Site</title><p>Tea", ["Tea"]),
        ("<frameset><frame src=a></frameset>", []),
        ("", []),
    ],
)
def test_each_block_element_is_a_paragraph(html, expected):
    assert extract_paragraphs(html) == expected


@pytest.mark.parametrize(
    "element",
    [
        "<script>if (a < b) write('<p>x')</script>",
        "<style>p { color: red }</style>",
        "<template><p>x</p></template>",
        "<noscript><p>Turn scripts on.</p></noscript>",
        "<svg><text>x</text></svg>",
        "<iframe>x</iframe>",
        "<div hidden><div hidden>x</div>y</div>",
        '<div style="color: red; DISPLAY: none">x</div>',
        '<span aria-hidden="true">x</span>',
        "<nav><a href=/>Home</a></nav>",
        "<div role=navigation>Home</div>",
        "<label>x</label><select><option>y</select><textarea>z</textarea><button>Go</button>",
    ],
)
def test_code_hidden_elements_and_navigation_are_removed(element):
    assert extract_paragraphs(f"<p>One</p>{element}<p>Two</p>") == ["One", "Two"]


@pytest.mark.parametrize(
    "page",
    [
        "<form><p>{}</p></form>",
        '<div style="visibility: hidden"><nav>Home</nav><p>{}</p></div>',
        "<div aria-hidden=true>{}</div>",
        "<body><noscript><p>{}</p></noscript>",
        "<nav><p>{}",
        '<head><title/><script src="a.js"/></head><p>{}</p>',
        "<html><body></body></html><p>{}",
        "<div>" * 2000 + "{}",
    ],
    ids=lambda page: page[:30],
)
def test_main_text_is_kept_in_hidden_or_malformed_markup(page):
    assert extract_paragraphs(page.format(ARTICLE)) == [ARTICLE]


def test_hidden_body_is_read():
    assert extract_paragraphs('<body style="display:none">Tea') == ["Tea"]


def test_long_boilerplate_is_not_mistaken_for_the_main_text():
    menu = "<a href=/>Another page</a>" * 500
    assert extract_paragraphs(f"<nav>{menu}</nav><p>Tea") == ["Tea"]
    page = f"<p>{ARTICLE}<p>{ARTICLE}<div hidden>{ARTICLE}</div>"
    assert extract_paragraphs(page) == [ARTICLE, ARTICLE]


def test_html_is_detected_by_its_root_tag():
    for root_tag in (
        "<!DOCTYPE html>",
        '<!doctype HTML PUBLIC "x">',
        "<HTML>",
        '<html\nlang="zh">',
    ):
        for prolog in ("", "\ufeff\n ", "<!-- saved\nfrom -->", '<?xml version="1.0"?>\n'):
            assert is_html_page(prolog + root_tag)
    for non_html_text in (
        "",
        "The <html> tag",
        "<p>A review",
        "<htmlx>",
        "<!DOCTYPE svg>",
        "<!-- <html>",
    ):
        assert not is_html_page(non_html_text)
