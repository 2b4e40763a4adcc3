"""Generated corpora with a known structure, and helpers that run wordvane."""

import os
import random
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import wordvane
from wordvane.search.top_k import normalize_l2

FIXTURES_DIRECTORY = Path(__file__).parent / "fixtures"
TOPICS = "red", "green", "blue", "grey", "pink"

IS_WINDOWS = sys.platform == "win32"


def skip_on_windows(missing_feature):
    return pytest.mark.skipif(IS_WINDOWS, reason=f"Windows has no {missing_feature}")


def make_topic_documents(count=1500, words_per_topic=12, document_length=10, seed=0):
    """Return documents that each sample the words of one topic, such as red0, red1 and red2."""
    random = np.random.default_rng(seed)
    return [
        " ".join(
            f"{TOPICS[number % len(TOPICS)]}{n}"
            for n in random.integers(words_per_topic, size=document_length)
        )
        for number in range(count)
    ]


def compute_topic_purity(vectors):
    """Return the fraction of words whose nearest neighbour has the same topic."""
    units = normalize_l2(np.array(vectors.matrix))
    nearest = (units @ units.T - 2 * np.eye(len(units))).argmax(axis=1)
    topics = np.array([word.rstrip("0123456789") for word in vectors.words])
    return (topics[nearest] == topics).mean()


def train_small_model(corpus, **options):
    """Train a small model quickly, without progress output."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The vectors are all alike")
        length = {} if "steps" in options else {"epochs": 2}
        return wordvane.train(
            corpus, progress=False, **{"dim": 16, "workers": 2, **length, **options}
        )


def format_cli_flags(options):
    """Convert Python keywords to command-line flags."""
    by_flag_name = {name.replace("_", "-"): value for name, value in options.items()}
    return [
        f"--{name}" if value is True else f"--no-{name}" if value is False else f"--{name}={value}"
        for name, value in by_flag_name.items()
    ]


def make_environment(**variables):
    merged = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **variables}
    return {name: str(value) for name, value in merged.items() if value is not None}


def run_python(code, *arguments, **variables):
    """Run `code` in a new process, assert that it succeeds, and return the completed process."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    env = make_environment(**{"PYTHONIOENCODING": "utf-8", **variables})
    process = subprocess.run(command, env=env, capture_output=True, encoding="utf-8", timeout=600)
    assert process.returncode == 0, process.stderr
    return process


def start_command(*arguments, **keywords):
    command = [sys.executable, "-m", "wordvane", *map(str, arguments)]
    return subprocess.Popen(
        command,
        **{"stderr": subprocess.PIPE, "encoding": "utf-8", "env": make_environment(), **keywords},
    )


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def tokenize_text(text, **options):
    return [token for document in wordvane.prepare([text], **options) for token in document]


def make_chinese_documents(count=1500):
    """Return unsegmented sentences, with names and terms that jieba's dictionary lacks."""
    choose = random.Random(0).choice
    subjects = "學生 老師 政府 記者 專家 居民 蔡英文 數位部 新住民 醫生 律師 市長".split()
    verbs = "喜歡 討論 研究 介紹 批評 關心 支持 參加 整理 準備".split()
    things = "音樂 臺灣 歷史 經濟 法律 黑客松 區塊鏈 逐字稿 電影 報告 環境 交通".split()
    return [f"{choose(subjects)}{choose(verbs)}{choose(things)}。" for _ in range(count)]
