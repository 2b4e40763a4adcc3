"""Run every `python` and `sh` block of the manual. `console` blocks need data that CI lacks."""

import re
import shlex
from itertools import islice
from pathlib import Path

import pandas as pd
import pytest

from samples import make_chinese_documents, make_topic_documents, write_lines
from wordvane.corpus.demo_text import iterate_stdlib_paragraphs
from wordvane.options.presets import PRESETS

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
RUNNABLE_BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FENCED_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def paragraphs():
    return [" ".join(text.split()) for text in islice(iterate_stdlib_paragraphs(), 8000)]


@pytest.fixture
def example_files(paragraphs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("articles").mkdir()
    write_lines(
        Path("articles/a.txt"), ["臺灣的大學很多，學生喜歡音樂。", "他們在圖書館讀書。"] * 50
    )
    write_lines(Path("zh.txt"), make_chinese_documents())
    write_lines(Path("corpus.txt"), paragraphs[:7000])
    # The paragraphs differ from one Python to another, and the pages ask for these words.
    queried = ["read or write the data of a file as a string"] * 5
    write_lines(Path("more.txt"), paragraphs[7000:] + queried)
    # A local file wins over the download of that name.
    royal = ["the american king and queen gave a man and a woman three guitar lessons"] * 20
    write_lines(Path("text8"), [" ".join(paragraphs[:2000] + royal)])
    chinese_words = "三 美國 鋼琴 物理學 巴黎 英國 法國".split()
    sentences = make_chinese_documents()
    write_lines(
        Path("zhwiki.txt"),
        [f"{chinese_words[n % 7]}，{text}" for n, text in enumerate(sentences)]
        + [" ".join(paragraphs[:20])],
    )
    write_lines(Path("zh-wordsim297"), ["美國\t英國\t4", "巴黎\t法國\t3", "鋼琴\t三\t1"])
    write_lines(Path("google"), [": family", "man king woman queen"])
    write_lines(Path("keep.txt"), ["file"])
    write_lines(Path("baskets.txt"), make_topic_documents(200))
    write_lines(Path("pairs.tsv"), ["read\twrite\t8", "file\tpath\t7", "file\terror\t1"])
    events = [(n // 5, f"item {n % 7}", n % 3) for n in range(500)]
    pd.DataFrame(events, columns=["order", "product", "time"]).to_csv("orders.csv", index=False)
    faq = {
        "id": [f"q{n}" for n in range(300)],
        "text": [p for p in paragraphs if " the " in p][:300],
    }
    pd.DataFrame(faq).to_csv("faq.csv", index=False)
    reviews = {"text": make_topic_documents(200), "label": [n % 5 for n in range(200)]}
    pd.DataFrame(reviews).to_csv("reviews.csv")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if RUNNABLE_BLOCK.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_examples_run(page, example_files, cli, monkeypatch):
    monkeypatch.setitem(PRESETS["tensorflow-tutorial"], "steps", 5000)  # for the small text8
    namespace = {}
    for language, code in RUNNABLE_BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, namespace)
            continue
        for line in code.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            result = cli(*arguments)
            assert (program, result.exit_code) == ("wordvane", 0), (line, result.stderr)


@pytest.mark.parametrize(
    ("page", "corpus_name"), [("tutorial.md", "text8"), ("tutorial.zh-TW.md", "zhwiki.txt")]
)
def test_tutorial_prints_what_it_shows_until_it_needs_a_large_corpus(page, corpus_name, capsys):
    text = (ROOT / "docs" / page).read_text("utf-8")
    blocks = FENCED_BLOCK.findall(text.split(f'"{corpus_name}"')[0])
    exec("".join(code for language, code in blocks if language == "python"), {})
    expected_output = "".join(text for language, text in blocks if language == "text")
    assert expected_output and capsys.readouterr().out == expected_output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_linked_files_exist(page):
    links = re.findall(r"\]\((?!https)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_linked_headings_exist(page):
    def list_anchors(name):
        text = (page.parent / name if name else page).read_text("utf-8")
        headings = re.findall(r"^#+ (.+)", FENCED_BLOCK.sub("", text), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

    links = re.findall(r"\]\((?!https)([^)#]*)#([^)]+)", page.read_text("utf-8"))
    assert [(name, anchor) for name, anchor in links if anchor not in list_anchors(name)] == []
