"""A MediaWiki dump gives the plain text of its articles, and a count of all other pages."""

import bz2
import io
import re
import subprocess
import sys
import threading
import tracemalloc
from collections import Counter
from pathlib import Path
from xml.sax.saxutils import escape

import pytest

from wordvane import CorpusError
from wordvane.readers.markup import wiki_dump
from wordvane.readers.markup.wiki_dump import is_wiki_dump, read_wiki_dump
from wordvane.readers.markup.wikitext import to_plain_text

ENGLISH_DUMP = "enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"
BULGARIAN_DUMP = "bgwiki-latest-pages-articles-shortened.xml.bz2"  # This dump is in UTF-16.
DUMP_HEADER = """<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/" xml:lang="de">
<siteinfo><namespaces><namespace key="0" /><namespace key="1">Diskussion</namespace>
<namespace key="6">Datei</namespace><namespace key="14">Thể loại</namespace></namespaces></siteinfo>
"""


def build_page(*texts, title="Tea", metadata="<ns>0</ns>", model="wikitext"):
    revisions = "".join(
        f"<revision><model>{model}</model>\n<text>{escape(text)}</text></revision>\n"
        for text in texts
    )
    return f"<page><title>{title}</title>{metadata}\n{revisions}</page>\n"


def build_dump(*pages):
    return (DUMP_HEADER + "".join(pages) + "</mediawiki>\n").encode()


def read_articles(content, workers=2, script=None):
    skip_counts = Counter()
    return list(
        read_wiki_dump(io.BytesIO(content), "wiki.xml", workers, script, skip_counts)
    ), skip_counts


def convert_wikitext(markup, script=None):
    return to_plain_text([markup], [], script)[0]


@pytest.fixture(scope="module")
def english_dump(datapath):
    return bz2.decompress(Path(datapath(ENGLISH_DUMP)).read_bytes())


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("'''Tea''' is ''a'' [[drink]]s [[Camellia|plant]].", "Tea is a drinks plant."),
        ("{{box|a={{b|{{c}}}}\n|d={x}\n}}\nTea{{cn}}.", "Tea."),
        ("one{{dash}}two 綠{{註}}茶", "one two 綠茶"),
        ('A<ref name="x"/> b<REF name=y>{{cite|z}} p. 3</ref>.<references />', "A b."),
        ("A<!-- {{ <ref>\n\n--> b", "A b"),
        ("A <math>\\frac{{a}}{b}} <ref></math> b", "A b"),
        ("A\n\n<pre>\n=====\nx = 1\n</pre>\n<source lang=c>f();</source>\n\nB", "A\nB"),
        ("Call <code>printf</code> <code>f(x, y)</code> now", "Call printf now"),
        ("A\n for (;;) {\n Indented prose.\n\nB", "A\nIndented prose.\nB"),
        ("<nowiki>as is</nowiki> <nowiki>{{</nowiki> b {{c}} d", "as is b d"),
        ("A\n<gallery>\nx.jpg|A pot\n</gallery>\nB", "A\nB"),
        ("A\n:{| class=x\n|-\n|\ncell\n{|\n|inner\n|}\nmore\n|}\nB", "A\nB"),
        ("A\n{{table start}}\n|-\n! head\n| cell\n|}\nB", "A\nB"),
        ("A <table><tr><td>cell</td></tr></table> b", "A b"),
        ("[[File:a.ogx|thumb|A [[pot|teapot]] [http://x.org y]]]Tea[[category:Tea]]", "Tea"),
        ("[[文件:a|缩略图|茶]][[檔案:b]][[图像:c]]茶[[分类:茶]][[分類:茶]]", "茶"),
        ("[[Bild:Kanne.JPG|mini|Kanne]]Tee", "Tee"),
        ("Tea\n[[de:Tee]]\n[[zh-min-nan:Tê]]", "Tea"),
        ("[[:de:Tee]], [[wikt:tea]], [[CSI: Miami]]", "Tee, tea, CSI: Miami"),
        ("[http://x.org/a?b=c The site] [https://y.org] http://z.org/a_b見", "The site 見"),
        ("A&nbsp;b &amp; c &lt; &#233;&#x4E2D; &amp;nbsp;d &amp;lt;", "A b & c < é中 d <"),
        ("__NOTOC__\n== Kinds ==\nOne\nline.\n\nNext\n* a\n#: b", "One line.\nNext\na\nb"),
        ("綠\n茶", "綠茶"),
        ('t<span\nid="a">e</span>a<br/>pot<div>cup</div><x a=1>lid</x>', "tea pot\ncup\nlid"),
        ("<ruby>茶<rp>(</rp><rt>ㄔㄚˊ</rt><rp>)</rp></ruby>葉", "茶葉"),
    ],
)
def test_markup_is_removed_and_text_is_kept(markup, expected):
    assert convert_wikitext(markup) == expected


@pytest.mark.parametrize(
    "opening",
    ["{{box|", "[[", "[[File:a.jpg|thumb|", "<ref>", "<math>", "<!--", "-{", "\n{|\n", "}}", "]]"],
)
def test_unbalanced_markup_does_not_remove_later_text(opening):
    rest = "two {{a}} [[b|three]]<ref>c</ref><math>d</math> -{four}-\n{|\n|e\n|}\nfive"
    assert convert_wikitext(f"one {opening}{rest}").split() == [
        "one",
        "two",
        "three",
        "four",
        "five",
    ]


def test_stray_delimiters_do_not_pair_across_sections():
    assert convert_wikitext("{{box|\none\n== A ==\ntwo}} three") == "one\ntwo three"
    assert convert_wikitext("x <b and\n\ny > z") == "x <b and\ny > z"


@pytest.mark.parametrize(
    "opening",
    ["{{", "{{a}}{{", "[[File:a|", "[http://a ", "<math><pre></pre>", "<!--", "-{", "\n{|"],
)
def test_many_unclosed_delimiters_take_linear_time(opening):
    """At this size, an algorithm with quadratic running time would not finish."""
    assert convert_wikitext(opening * (500_000 // len(opening)) + "\n\nThe end.").endswith(
        "The end."
    )


@pytest.mark.parametrize(
    ("markup", "traditional", "simplified"),
    [
        ("-{zh-hans:软件;zh-hant:軟體}-", "軟體", "软件"),
        ("-{zh-hk:軟件; zh-hant:軟軆; zh-tw: 軟體; zh-sg:软体; zh-cn:软件;}-", "軟體", "软件"),
        ("-{A|zh-cn:软件;zh-tw:軟體}-", "軟體", "软件"),
        ("-{zh-hk:軟件}-", "軟件", "軟件"),
        ("-{H|zh-cn:软件;zh-tw:軟體}--{T|zh-cn:甲;zh-tw:乙}--{-|zh-cn:丙}-", "", ""),
        ("-{R|zh-cn:软件}-", "zh-cn:软件", "zh-cn:软件"),
        ("-{乾}--{}-坤", "乾坤", "乾坤"),
        ("-{zh;zh-hans|乾}-", "乾", "乾"),
        ("-{巨集=>zh-cn:宏;}-", "巨集", "宏"),
        ("-{zh-cn:-{zh-cn:软;zh-tw:軟}-件;zh-tw:-{軟}-體}-", "軟體", "软件"),
        ("-{zh-cn:[[甲|软]]&amp;件;zh-tw:[[-{乙}-|軟]]{{註}}體}-", "軟體", "软&件"),
    ],
)
def test_language_variant_is_selected_by_script(markup, traditional, simplified):
    for script, expected in {
        None: traditional,
        "traditional": traditional,
        "simplified": simplified,
    }.items():
        assert read_articles(build_dump(build_page(f"用{markup}吧")), script=script)[0] == [
            f"用{expected}吧"
        ]


def test_every_page_is_an_article_or_is_counted():
    articles, skip_counts = read_articles(
        build_dump(
            build_page("First draft.", "Tea.\n\n[[Datei:a|Kanne]]Cake.[[thể_loại:Trà]]"),
            build_page("#WEITERLEITUNG [[Tea]]", metadata='<ns>0</ns><redirect title="Tea" />'),
            build_page("#重定向 [[Tea]]"),
            build_page("Talk.", metadata="<ns>1</ns>"),
            build_page("Old talk.", title="Diskussion:Tea", metadata=""),
            build_page("Old article.", title="Tea: a history", metadata=""),
            build_page('{"a": "b"}', model="json"),
            build_page("{{stub}}.\n== See also =="),
            build_page("Since blanked.", ""),
            build_page(),
        )
    )
    assert articles == ["Tea.\nCake.", "Old article."]
    assert skip_counts == {
        "redirects": 2,
        "pages outside the articles": 2,
        "pages of code or data": 1,
        "pages without prose": 3,
    }


def test_english_dump_has_no_remaining_markup(english_dump):
    articles, skip_counts = read_articles(english_dump)
    assert len(articles) + skip_counts.total() == english_dump.count(b"<page>")
    assert skip_counts["redirects"] == len(
        re.findall(rb"<ns>0</ns>\s*<id>\d+</id>\s*<redir", english_dump)
    )
    assert articles[0].startswith("Anarchism is a political philosophy that advocates self-")
    markup_pattern = r"\{\{|\}\}|\[\[|\]\]|</?ref|&\w+;|nbsp|thumb\||colspan|Category:|https?://|''"
    assert re.findall(markup_pattern, "\n".join(articles)) == []


def test_result_is_independent_of_thread_count_and_chunk_size(english_dump, monkeypatch):
    expected = read_articles(english_dump, workers=1)
    monkeypatch.setattr(
        wiki_dump, "read_chunks", lambda stream: iter(lambda: stream.read(70_001), b"")
    )
    assert read_articles(english_dump, workers=2) == expected


def test_utf16_dump_is_read(datapath):
    content = bz2.decompress(Path(datapath(BULGARIAN_DUMP)).read_bytes())
    articles, skip_counts = read_articles(content)
    assert (articles, skip_counts) == read_articles(content.decode("utf-16").encode())
    assert "календар" in articles[0]


def test_long_revision_history_is_not_held_in_memory():
    content = build_dump(build_page(*["Draft. " * 10_000] * 400, "Final."), build_page("Next."))
    read_articles(build_dump())  # Import the lazy dependencies before measuring.
    tracemalloc.start()
    try:
        articles, _ = read_articles(content)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert articles == ["Final.", "Next."]
    assert peak_bytes < len(content) / 3


def test_dump_truncated_at_any_offset_is_rejected():
    content = build_dump(build_page("綠茶。"), build_page("Cake.")).rstrip()
    for length in range(0, len(content), 7):
        with pytest.raises(CorpusError, match=r"wiki\.xml is"):
            read_articles(content[:length])


@pytest.mark.parametrize("invalid_bytes", [b"</wrong>", b"\xff", b"\x01", b"&nbsp;"])
def test_xml_error_is_reported_with_its_line_number(invalid_bytes):
    history = build_page(*["Draft.\n" * 10_000] * 50)
    content = build_dump(build_page("Tea.\n" * 100), history, build_page("FAULT"))
    line_number = content[: content.index(b"FAULT")].count(b"\n") + 1
    with pytest.raises(
        CorpusError, match=rf"wiki\.xml is corrupt or truncated at line {line_number} "
    ):
        read_articles(content.replace(b"FAULT", invalid_bytes))


def test_dump_without_page_end_tags_is_rejected(monkeypatch):
    monkeypatch.setattr(wiki_dump, "_MAX_REVISION_BYTES", 1000)
    with pytest.raises(CorpusError, match="no </page> tag"):
        read_articles(build_dump("<logitem />" * 100))


@pytest.mark.parametrize("definition", ['"expanded"', 'SYSTEM "{}"'])
def test_declared_xml_entity_is_not_resolved(definition, tmp_path):
    (tmp_path / "other.txt").write_text("expanded")
    entity = definition.format((tmp_path / "other.txt").as_uri())
    prolog = f"<!DOCTYPE mediawiki [<!ENTITY e {entity}>]>".encode()
    assert read_articles(prolog + build_dump(build_page("Tea.")))[0] == ["Tea."]
    with pytest.raises(CorpusError, match="Entity 'e' not defined"):
        read_articles(prolog + build_dump(build_page("HERE")).replace(b"HERE", b"&e;"))


def test_closing_early_leaves_no_thread(english_dump):
    threads_before = set(threading.enumerate())
    articles = read_wiki_dump(io.BytesIO(english_dump), "wiki.xml", 2, None, Counter())
    next(articles)
    assert set(threading.enumerate()) > threads_before
    articles.close()
    assert set(threading.enumerate()) == threads_before


def test_script_without_main_guard_exits_cleanly_during_a_read(tmp_path, datapath):
    (tmp_path / "script.py").write_text(
        "import collections, sys\n"
        "from wordvane.io.bzip2 import open_parallel_bzip2\n"
        "from wordvane.readers.markup.wiki_dump import read_wiki_dump\n"
        "def read_articles():\n"
        "    with open(sys.argv[1], 'rb') as file, open_parallel_bzip2(file, 'a', 2) as stream:\n"
        "        yield from read_wiki_dump(stream, 'a', 2, None, collections.Counter())\n"
        "unfinished = read_articles()\n"
        "print(next(unfinished).split()[0])\n"
    )
    command = [sys.executable, tmp_path / "script.py", datapath(ENGLISH_DUMP)]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "Anarchism\n", "")


def test_dump_is_detected_by_its_root_tag():
    for prolog in ("", '\ufeff<?xml version="1.0"?>\n<!-- a > b -->\n', "<!DOCTYPE mediawiki []>"):
        assert is_wiki_dump(prolog + DUMP_HEADER)
    for other_text in (
        "",
        "A <mediawiki> tag",
        "<mediawikis>",
        '<doc id="1">',
        "<!-- <mediawiki> -->",
    ):
        assert not is_wiki_dump(other_text)
