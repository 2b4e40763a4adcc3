"""Tests of reading and writing the vector formats of other tools."""

import gzip
import io
import lzma
import pickle
import random
import shutil
import tracemalloc
import warnings
from contextlib import suppress
from pathlib import Path, PurePosixPath

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pyarrow import parquet

import wordvane
from wordvane import FormatError, Vectors
from wordvane.compat import gensim as compat
from wordvane.storage.embedding_data import MatrixBuilder

TEXT = "2 3\nking 1 2 3\nqueen -1 0.5 1e-3\n"
MATRIX = np.array([[1, 2, 3], [-1, 0.5, 1e-3]], np.float32)


def make_binary_file(terminator=b"", keys=(b"king", b"queen")):
    return b"2 3\n" + b"".join(
        key + b" " + row.tobytes() + terminator for key, row in zip(keys, MATRIX, strict=True)
    )


@pytest.fixture
def load_bytes(tmp_path):
    def write_and_load(content, **keywords):
        (tmp_path / "vectors").write_bytes(content)
        return wordvane.load(tmp_path / "vectors", **keywords)

    return write_and_load


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT[4:].encode(),
        TEXT.replace("\n", " \r\n").encode("utf-8-sig"),
        TEXT.replace(" ", "\t").encode("utf-16"),
        gzip.compress(TEXT.encode(), mtime=0),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", "\n  ").encode(),
        make_binary_file(),
        make_binary_file(b"\n"),
        gzip.compress(make_binary_file(), mtime=0),
    ],
)
def test_format_is_detected_from_the_content(content, load_bytes):
    assert load_bytes(content).words == ["king", "queen"]
    assert np.array_equal(load_bytes(content).matrix, MATRIX)
    assert load_bytes(content, limit=1).words == ["king"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT.replace("2 3", "1000000000 3", 1).encode(), "declares 1,000,000,000"),
        (make_binary_file().replace(b"2 3", b"1000000000 3", 1), "declares 1,000,000,000"),
        (TEXT.replace("2 3", "1 3", 1).encode(), "more than"),
        (TEXT.replace("2 3", "2 4", 1).encode(), "'king'.*3 numbers, not 4"),
        (TEXT.replace("2 3", "2 2", 1).encode(), "'queen'.*3 numbers, not 2"),
        (make_binary_file()[:-1], "is truncated"),
        (TEXT.replace("0.5", "nan").encode(), "'queen'.*NaN"),
        (TEXT.replace("0.5", "1e99").encode(), "'queen'.*infinity"),
        (pickle.dumps(PurePosixPath("x")), "pickle of .PurePosixPath., not gensim"),
        (b"just some text\n", "no word vectors"),
        (b"", "no word vectors"),
    ],
)
def test_malformed_files_are_rejected(content, message, load_bytes, cli, tmp_path):
    with pytest.raises(FormatError, match=message):
        load_bytes(content)
    assert cli("info", tmp_path / "vectors").exit_code == 1


def test_unusual_keys_stay_distinct(load_bytes):
    assert load_bytes("a\xa0b 1\na\u3000b 2\na b 3\n".encode()).words == [
        "a\xa0b",
        "a\u3000b",
        "a b",
    ]
    assert (
        len(set(load_bytes(make_binary_file(keys=["臺".encode()[:2], "灣".encode()[:2]])).words))
        == 2
    )


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("key", ["Route 9", "Web 2.0", "", "a\r", "\r"])
def test_unusual_keys_written_by_gensim_are_preserved(key, header, tmp_path, gensim):
    peer = gensim.models.KeyedVectors(3)
    peer.add_vectors([key, "a"], MATRIX)
    peer.save_word2vec_format(tmp_path / "v", write_header=header)
    vectors = wordvane.load(tmp_path / "v")
    assert (vectors.words, vectors.matrix.tolist()) == ([key, "a"], MATRIX.tolist())
    if " " not in key:
        peer.save_word2vec_format(tmp_path / "v", binary=True)
        assert wordvane.load(tmp_path / "v").words == [key, "a"]


@pytest.mark.parametrize("encoding", ["gbk", "big5"])
def test_keys_in_another_encoding_require_the_encoding_option(encoding, load_bytes):
    content = make_binary_file(keys=["中文".encode(encoding), "大人".encode(encoding)])
    with pytest.raises(FormatError, match=r"not valid utf-8.*Set encoding to the file's encoding"):
        load_bytes(content)
    assert load_bytes(content, encoding=encoding).words == ["中文", "大人"]


def test_a_few_invalid_bytes_are_accepted(datapath):
    assert "\\x97" in wordvane.load(datapath("pang_lee_polarity_fasttext.vec")).words


def create_archive(directory, format, members):
    (directory / "in").mkdir()
    for name, content in members.items():
        (directory / "in" / name).write_bytes(content)
    return Path(shutil.make_archive(str(directory / "all"), format, directory / "in"))


@pytest.mark.parametrize("format", ["zip", "gztar"])
def test_only_vector_set_in_an_archive_is_loaded(format, tmp_path):
    other_files = {
        "README": b"Version 2\n",
        "meta.json": b'{"id": 1}',
        "vocab": b"king 5\nqueen 4\n",
    }
    path = create_archive(
        tmp_path,
        format,
        other_files | {"model.bin": make_binary_file(), "model.txt": TEXT.encode()},
    )
    assert wordvane.load(path).data.input_paths == (path,)
    for source in path, io.BytesIO(path.read_bytes()):
        assert np.array_equal(wordvane.load(source).matrix, MATRIX)


@pytest.mark.parametrize("format", ["zip", "gztar"])
def test_error_for_several_vector_sets_suggests_a_valid_path(format, tmp_path):
    path = create_archive(tmp_path, format, {"g.2d.txt": b"a 1 2\n", "g.3d.txt": b"a 1 2 3\n"})
    with pytest.raises(FormatError, match=r"2 sets of vectors: g.2d.txt, g.3d.txt") as raised:
        wordvane.load(path)
    suggested_path = str(raised.value).rpartition("as in ")[2].removesuffix(".")
    assert wordvane.load(suggested_path).data.input_paths == (path,)
    assert compat.KeyedVectors.load_word2vec_format(path / "g.3d.txt").vector_size == 3
    with pytest.raises(FormatError, match=r"contains g.2d.txt, g.3d.txt"):
        wordvane.load(path / "missing")


@pytest.mark.parametrize("mode", ["rb", "rt"])
@pytest.mark.parametrize(("opener", "name"), [(open, "v.txt"), (gzip.open, "v.gz")])
def test_open_file_is_loaded_and_left_open(opener, name, mode, tmp_path):
    with opener(tmp_path / name, "wt") as file:
        file.write(TEXT)
    with opener(tmp_path / name, mode) as file:
        vectors = wordvane.Model.load(file).vectors
        assert not file.closed
    assert (vectors.words, vectors.data.input_paths) == (["king", "queen"], (tmp_path / name,))


def test_fasttext_file_without_a_magic_number_matches_gensim(gensim, datapath):
    path = datapath("lee_fasttext.bin")
    vectors = wordvane.load(path)
    peer = gensim.models.fasttext.load_facebook_vectors(path)
    assert vectors.words == peer.index_to_key
    np.testing.assert_allclose(vectors[["the", "unseenish"]], peer[["the", "unseenish"]], atol=1e-6)


def test_first_duplicate_is_kept_with_one_warning(load_bytes):
    with pytest.warns(wordvane.WordvaneWarning) as caught:
        vectors = load_bytes(b"a 1\nb 2\na 3\nb 4\n")
    assert (len(caught), vectors.matrix.tolist()) == (1, [[1], [2]])


@pytest.mark.parametrize("format", ["word2vec-text", "word2vec-binary", "glove"])
@given(data=st.data())
def test_files_round_trip_through_gensim(format, data, tmp_path, gensim):
    letters = st.characters(exclude_categories=["Cc", "Cs", "Zs", "Zl", "Zp", "Cf"])
    keys = data.draw(st.lists(st.text(letters, min_size=1), min_size=1, max_size=6, unique=True))
    numbers = st.floats(width=32, allow_nan=False, allow_infinity=False)
    matrix = data.draw(
        arrays(np.float32, (len(keys), data.draw(st.integers(2, 5))), elements=numbers)
    )
    path = tmp_path / "v"
    is_binary = format.endswith("binary")
    is_glove = format == "glove"
    Vectors.from_matrix(keys, matrix).save(path, format)
    assert np.array_equal(wordvane.load(path).matrix, matrix)
    peer = gensim.models.KeyedVectors.load_word2vec_format(
        path, binary=is_binary, no_header=is_glove
    )
    peer.save_word2vec_format(path, binary=is_binary, write_header=not is_glove)
    assert peer.index_to_key == wordvane.load(path).words == keys
    assert np.array_equal(wordvane.load(path).matrix, matrix)


@pytest.mark.parametrize(
    "format", ["word2vec-text", "word2vec-binary", "glove", "npy", "projector"]
)
def test_keys_with_invalid_characters_require_replace_spaces(format, tmp_path):
    vectors = Vectors.from_matrix(["a\nb", "c"], MATRIX)
    with pytest.raises(FormatError, match="replace_spaces"):
        vectors.save(tmp_path / "out", format)
    assert not list(tmp_path.iterdir())
    vectors.save(tmp_path / "out", format, replace_spaces="_")
    assert any(b"a_b" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("xz", lzma)])
def test_npy_export_can_be_compressed(suffix, module, tmp_path):
    Vectors.from_matrix("ab", MATRIX).save(tmp_path / f"v.npy.{suffix}", "npy")
    with module.open(tmp_path / f"v.npy.{suffix}") as file:
        assert np.array_equal(np.load(file), MATRIX)


def test_matrix_builder_allocates_no_more_than_the_file_size():
    tracemalloc.start()
    MatrixBuilder(300, 2**62, 10**7)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 1.01 * 10**7


def test_export_to_npy_parquet_projector_and_float16(model, model_file, tmp_path, cli):
    words = model.vectors.words
    matrix = model.vectors.matrix
    for name, *flags in [
        ("npy", "--float16", "--top=5"),
        ("parquet",),
        ("projector",),
        ("native", "--float16"),
    ]:
        assert (
            cli("export", model_file, tmp_path / f"v.{name}", "--format", name, *flags).exit_code
            == 0
        )
    assert np.array_equal(np.load(tmp_path / "v.npy"), matrix[:5].astype(np.float16))
    assert (tmp_path / "v.words.txt").read_text().split() == words[:5]
    table = parquet.read_table(tmp_path / "v.parquet").to_pydict()
    assert (table["word"], table["vector"]) == (words, matrix.tolist())
    assert np.array_equal(np.loadtxt(tmp_path / "v.projector" / "vectors.tsv", np.float32), matrix)
    float16_vectors = wordvane.load(tmp_path / "v.native")
    assert float16_vectors.most_similar("red1")[0][1] == pytest.approx(
        model.vectors.most_similar("red1")[0][1], abs=1e-3
    )
    assert cli("export", model_file, model_file, "--format", "glove").exit_code == 1


@pytest.fixture(scope="module")
def fasttext_file(tmp_path_factory, gensim):
    text = [["臺灣", "大學", "naïve", "words", "a"]] * 20
    path = tmp_path_factory.mktemp("fasttext") / "model.bin"
    gensim.models.fasttext.save_facebook_model(
        gensim.models.FastText(text, vector_size=4, bucket=50, min_n=1, max_n=4, workers=1),
        str(path),
    )
    return path


def test_fasttext_vectors_of_unseen_words_match_gensim(fasttext_file, gensim):
    vectors = wordvane.load(fasttext_file)
    peer = gensim.models.fasttext.load_facebook_vectors(str(fasttext_file))
    for word in [*vectors.words, "臺北大學", "unseen", "é", "😀"]:
        np.testing.assert_allclose(vectors[word], peer[word], atol=1e-6)


def test_published_files_match_gensim(data, gensim):
    for path in (data / "formats").iterdir():
        if path.read_bytes()[:4] == b"\xba\x16\x4f\x2f":
            peer = gensim.models.fasttext.load_facebook_vectors(str(path))
        else:
            format_options = {"binary": path.suffix == ".bin", "no_header": "glove" in path.name}
            peer = gensim.models.KeyedVectors.load_word2vec_format(
                path, unicode_errors="backslashreplace", **format_options
            )
        vectors = wordvane.load(path)
        assert vectors.words == peer.index_to_key
        # gensim gives the end-of-line token n-grams, whereas fastText does not.
        rows = np.array(vectors.words) != "</s>"
        np.testing.assert_allclose(vectors.matrix[rows], peer.vectors[rows], atol=1e-6)


@pytest.mark.parametrize(
    "original_bytes",
    [TEXT.encode(), TEXT[4:].encode(), make_binary_file(b"\n")],
    ids=["text", "glove", "binary"],
)
def test_mutated_files_load_or_are_rejected_in_bounded_memory(original_bytes, load_bytes):
    check_mutations(original_bytes, load_bytes)


def test_mutated_fasttext_files_load_or_are_rejected_in_bounded_memory(load_bytes, fasttext_file):
    check_mutations(fasttext_file.read_bytes(), load_bytes)


def check_mutations(original_bytes, load_bytes):
    rng = random.Random(0)
    load_bytes(original_bytes)
    tracemalloc.start()
    for _ in range(400):
        content = bytearray(original_bytes)
        for _ in range(rng.randint(1, 3)):
            offset = rng.randrange(min(200, len(content) + 1))
            patch = rng.choice(
                [b"", b" ", b"\n", b"99999999", b"\xff\xff\xff\x7f", rng.randbytes(1)]
            )
            content[offset : offset + rng.choice([len(patch), 0, 3])] = patch
        with (
            suppress(wordvane.WordvaneError),
            warnings.catch_warnings(action="ignore", category=UserWarning),
        ):
            vectors = load_bytes(bytes(content))
            assert np.isfinite(vectors.matrix).all()
            assert len(vectors.index) == len(vectors.matrix)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 50e6


def test_stream_with_short_reads_is_read_completely():
    class ShortReadStream(io.RawIOBase):
        def readinto(self, buffer):
            return source.readinto(memoryview(buffer)[:100])

    source = io.BytesIO("".join(f"w{n} {n}.5 1.0\n" for n in range(500)).encode())
    assert wordvane.load(ShortReadStream())["w499"].tolist() == [499.5, 1.0]
