"""From a Wikipedia dump to an encoded corpus, beside gensim's WikiCorpus."""

import bz2
import sys
from pathlib import Path

from gensim.test.utils import datapath

from common import WORK, heading, ours, row, run_parts, timed

SAMPLE = datapath("enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2")
COPIES = 10  # 61 MB of XML

# An empty dictionary saves WikiCorpus a pass of its own.
PEER = """
import multiprocessing, sys
from gensim.corpora import WikiCorpus
multiprocessing.set_start_method("fork")  # it passes a generator to a child process
corpus = WikiCorpus(sys.argv[1], processes=int(sys.argv[2]), dictionary={})
print(sum(map(len, corpus.get_texts())))
"""


def dump_file(copies):
    """The sample's pages many times over, in one bzip2 stream as Wikipedia publishes them."""
    path = WORK / f"wikipedia{copies}.xml.bz2"
    if not path.exists():
        sample = bz2.decompress(Path(SAMPLE).read_bytes())
        start, end = sample.index(b"<page>"), sample.rindex(b"</mediawiki>")
        WORK.mkdir(exist_ok=True)
        with bz2.open(path.with_suffix(".part"), "wb") as packed:
            packed.writelines([sample[:start], *[sample[start:end]] * copies, sample[end:]])
        path.with_suffix(".part").rename(path)
    return path


def prepare(path):
    return ours("prepare", path, "-o", WORK / "wikipedia.wvc")


def peer(path, processes):
    return timed(sys.executable, "-c", PEER, path, processes)


def speed():
    prepare(dump_file(1))  # compiles the kernels
    # WikiCorpus decompresses in its parent process, which may or may not want a core to itself.
    processes = min((1, 2, 3), key=lambda count: peer(dump_file(COPIES), count).seconds)
    heading(
        "dump, MB",
        "wordvane, s",
        f"WikiCorpus, {processes} processes, s",
        "ratio",
        "wordvane, peak MB",
        "WikiCorpus's parent, peak MB",
    )
    for path in (dump_file(COPIES), dump_file(10 * COPIES)):
        run, theirs = prepare(path), peer(path, processes)
        row(
            round(path.stat().st_size / 1e6),
            run.seconds,
            theirs.seconds,
            theirs.seconds / run.seconds,
            round(run.megabytes),
            round(theirs.megabytes),
        )


if __name__ == "__main__":
    run_parts(speed)
