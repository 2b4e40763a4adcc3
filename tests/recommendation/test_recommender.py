"""Tests of recommendations, including a comparison with an item-by-item reference formula."""

import json
import operator

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import wordvane
from samples import make_topic_documents, run_python, train_small_model, write_lines
from wordvane import OptionError, QueryError, UnknownWordError, Vectors, WordvaneWarning
from wordvane.recommendation import item_scorer
from wordvane.search.top_k import normalize_l2

BASKETS = [
    text.split() for text in make_topic_documents(600, words_per_topic=30, document_length=5)
]
EVENTS = [
    (user, item, time) for user, basket in enumerate(BASKETS) for time, item in enumerate(basket)
]


@pytest.fixture(scope="module")
def item_model():
    return train_small_model(BASKETS, preset="items", epochs=20)


@pytest.fixture(scope="module")
def item_model_file(item_model, tmp_path_factory):
    item_model.save(path := tmp_path_factory.mktemp("shop") / "shop.wv")
    return path


def get_items(ranking):
    return [item for item, _ in ranking]


def compute_expected_scores(model, basket, config, recency):
    vectors = model.vectors
    inputs = model.inputs
    outputs = model.weights["outputs"][0]
    counts = vectors.counts.astype(float)
    unit_vectors = normalize_l2(np.array(vectors.matrix)).astype(float)
    weights = recency ** np.arange(len(basket))[::-1]
    scores = np.zeros(len(vectors))
    history_logits = np.zeros(len(vectors))
    for weight, row in zip(weights, map(vectors.row, basket), strict=True):
        forward = outputs @ inputs[row] + model.options["noise_exponent"] * np.log(counts)
        backward = inputs @ outputs[row] + np.log(counts)
        logits = config.inverse_temperature * (
            (forward + backward) / 2 - config.popularity_discount * np.log(counts)
        )
        logits[row] = -np.inf
        history_logits += weight / weights.sum() * logits
        probabilities = softmax(logits)
        scores += (
            weight / weights.sum() * probabilities * (probabilities >= np.sort(probabilities)[-128])
        )
        cosines = unit_vectors @ unit_vectors[row]
        local_rows = [other for other in np.argsort(-cosines)[:33] if cosines[other] > 0]
        for neighbour in local_rows[1:]:
            others = [other for other in local_rows if other != neighbour]
            gram_matrix = (unit_vectors[others] @ unit_vectors[others].T) ** 2 + 0.1 * np.eye(
                len(others)
            )
            coefficient = np.linalg.solve(
                gram_matrix, (unit_vectors[others] @ unit_vectors[neighbour]) ** 2
            )[0]
            scores[neighbour] += (
                weight * config.ease_weight * coefficient * (counts[neighbour] / counts[row]) ** 0.3
            )
    scores *= np.exp(history_logits - history_logits.max()) ** config.history_odds_exponent
    return {
        word: score for word, score in zip(vectors.words, scores, strict=True) if word not in basket
    }


@pytest.mark.parametrize(
    ("window", "config", "recency"),
    [
        ("all", item_scorer.UNORDERED_SCORER_CONFIG, 1.0),
        (4, item_scorer.ORDERED_SCORER_CONFIG, 0.5),
    ],
)
def test_scores_match_their_formula(window, config, recency):
    model = train_small_model(BASKETS, preset="items", window=window, epochs=20)
    basket = ["red1", "blue2", "red7"]
    expected = compute_expected_scores(model, basket, config, recency)
    ranking = model.recommend(basket, 40)
    assert dict(ranking) == pytest.approx(
        {item: expected[item] for item in get_items(ranking)}, abs=1e-5
    )
    assert [score for _, score in ranking] == pytest.approx(
        sorted(expected.values())[::-1][:40], abs=1e-5
    )


def test_recency_favours_the_latest_item_and_baskets_are_sets(item_model):
    recommend = item_model.recommend
    assert dict(recommend(["red1", "blue1"], 9)) == pytest.approx(
        dict(recommend(["blue1", "red1", "red1"], 9))
    )
    assert recommend(["red1", "blue1", "red1"], 1, recency=0.2)[0][0].startswith("red")
    assert recommend(["red1", "blue1"], 1, recency=0.2)[0][0].startswith("blue")
    # Most of these items are too old to contribute scores, but they must still be excluded.
    history = [f"red{n}" for n in range(29)]
    assert get_items(recommend(history, 1, recency=0.2)) == ["red29"]


def test_batch_matches_single_baskets(item_model, monkeypatch):
    expected_rankings = [item_model.recommend(basket, 5) for basket in BASKETS[:40]]
    # The 40 baskets are ranked in two chunks, and EASE weights are computed for 9 items at a time.
    monkeypatch.setattr(item_scorer, "MAX_SCORES_PER_CHUNK", 32 * 32 * 9)
    for baskets in BASKETS[:40], map(" ".join, BASKETS[:40]), np.array(BASKETS[:40]):
        for ranking, expected in zip(
            item_model.recommend_batch(baskets, 5), expected_rankings, strict=True
        ):
            assert dict(ranking) == pytest.approx(dict(expected), abs=1e-6)
    assert item_model.recommend_batch([], 5) == []


def test_within_and_exclude_restrict_the_results(item_model):
    recommend = item_model.recommend
    words = item_model.vectors.words
    all_items = get_items(recommend(["red1", "red2"], 1000))
    assert sorted(all_items) == sorted(set(words) - {"red1", "red2"})
    stock = ["blue1", "red1", "red9", "not yet sold"]
    assert get_items(recommend(["red1", "red2"], 10, within=stock)) == ["red9", "blue1"]
    assert set(get_items(recommend("red1", 200, within=20))) == set(words[:20]) - {"red1"}
    assert get_items(recommend(["red1", "red2"], 3, exclude=all_items[:2])) == all_items[2:5]
    with pytest.raises(QueryError, match="leave no known key"):
        recommend("red1", 3, within=["not yet sold"])


def test_unknown_items_are_skipped_and_reported(item_model):
    with pytest.warns(WordvaneWarning, match=r"unknown items \(1\): 'new'"):
        assert item_model.recommend(["red1", "new"], 3) == item_model.recommend(["red1"], 3)
    with pytest.warns(WordvaneWarning, match="2 of 3 baskets have no known item") as caught:
        assert list(map(len, item_model.recommend_batch([["new"], ["red1"], []], 3))) == [0, 3, 0]
    assert len(caught) == 1
    with pytest.warns(WordvaneWarning, match="1 of 1 baskets"):
        assert item_model.recommend_batch([["new"]], 3) == [[]]
    with pytest.raises(UnknownWordError, match="red1"):
        item_model.recommend(["redd1"], 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda vectors: vectors.recommend([]), "basket is empty"),
        (lambda vectors: vectors.recommend([["red1"], ["red2"]]), "recommend_batch"),
        (lambda vectors: vectors.recommend([1.5]), "string or an integer"),
        (lambda vectors: vectors.recommend_batch("baskets.txt"), "prepare"),
        (lambda vectors: vectors.recommend_batch(pd.DataFrame({"red1": [1]})), "prepare"),
        (lambda vectors: vectors.recommend("red1", 0), "topn"),
        (lambda vectors: vectors.recommend("red1", recency=0), "recency"),
    ],
)
def test_invalid_queries_are_rejected(item_model, call, message):
    with pytest.raises((QueryError, OptionError), match=message):
        call(item_model.vectors)


def test_integer_and_string_ids_are_interchangeable():
    matrix = np.random.default_rng(0).normal(size=(20, 4))
    integer_vectors = Vectors.from_matrix(range(20), matrix)
    string_vectors = Vectors.from_matrix(map(str, range(20)), matrix)
    expected = [(int(key), score) for key, score in string_vectors.recommend([3, "4"])]
    assert integer_vectors.recommend(["3", 4]) == expected


@pytest.mark.parametrize("matrix", [[[1.0]], [[1, 0], [0, 0]], [[1, 2]] * 50, [[1e30, 1], [-1, 1]]])
def test_degenerate_vectors_give_finite_scores(matrix):
    ranking = Vectors.from_matrix(range(len(matrix)), matrix).recommend(0, 100)
    assert len(ranking) == len(matrix) - 1 and np.isfinite([score for _, score in ranking]).all()


@pytest.mark.parametrize(
    "options",
    [
        {"objective": "hierarchical"},
        {"word_order": True, "window": 2},
        {"unk": True, "max_vocab": 140},
    ],
)
def test_models_with_other_objectives_and_options_recommend(options):
    model = train_small_model(BASKETS, preset="items", epochs=20, **options)
    ranking = get_items(model.recommend([model.vectors.words[5]], 200))
    assert ranking[0][:3] == model.vectors.words[5][:3] and "UNK" not in ranking


def parse_ranking(result):
    assert result.exit_code == 0, result.stderr
    return [tuple(row.values()) for row in json.loads(result.stdout)]


def test_recommend_command_matches_python(cli, item_model, item_model_file, tmp_path):
    recommend = item_model.recommend
    assert parse_ranking(cli("recommend", item_model_file, "red1", "red2", "--json")) == recommend(
        ["red1", "red2"], 10
    )
    stock = write_lines(tmp_path / "stock.csv", ["sku,left", "red5,2", "red6,1", "blue1,9"])
    result = cli(
        "recommend", item_model_file, "red1", "--within", stock, "--exclude", "red6", "--json"
    )
    assert get_items(parse_ranking(result)) == ["red5", "blue1"]
    assert "'new'" in cli("recommend", item_model_file, "red1", "new").stderr
    for invalid_arguments in (
        [],
        ["red1", "--baskets", stock],
        ["red1", "-o", "x.csv"],
        ["red1", "--within=0"],
    ):
        assert cli("recommend", item_model_file, *invalid_arguments).exit_code == 2


@pytest.mark.parametrize("format", ["word2vec-binary", "glove"])
def test_recommend_command_accepts_other_file_formats(cli, item_model, tmp_path, format):
    item_model.vectors.save(tmp_path / "other", format)
    ranking = parse_ranking(cli("recommend", tmp_path / "other", "grey1", "grey2", "--json"))
    assert [item[:4] for item in get_items(ranking)] == ["grey"] * 10
    assert ranking == wordvane.load(tmp_path / "other").recommend(["grey1", "grey2"])


def test_batch_output_keeps_the_basket_ids(cli, item_model, item_model_file, tmp_path):
    def recommend_for_file(source, *layout):
        output = tmp_path / "out.parquet"
        result = cli(
            "recommend", item_model_file, "--baskets", source, *layout, "-k", 2, "-o", output
        )
        assert result.exit_code == 0, result.stderr
        return pd.read_parquet(output).groupby("basket", sort=False)["item"].agg(list).to_dict()

    recommend = item_model.recommend
    red_items = get_items(recommend(["red1", "red2"], 2))
    blue_items = get_items(recommend(["blue1"], 2))
    lines = write_lines(tmp_path / "baskets.txt", ["red1 red2", "", "new", "blue1"])
    assert recommend_for_file(lines) == {1: red_items, 4: blue_items}
    rows = ["cart,sku,at", "z9,red1,2", "a1,blue1,1", "m,new,1", "z9,red2,1"]
    log = write_lines(tmp_path / "log.csv", rows)
    assert recommend_for_file(log, "--group=cart", "--column=sku") == {
        "z9": red_items,
        "a1": blue_items,
    }
    latest = get_items(recommend(["red2", "red1"], 2, recency=0.1))
    assert recommend_for_file(log, "--group=cart", "--order=at", "--recency=0.1")["z9"] == latest
    assert "also an input" in cli("recommend", item_model_file, "--baskets", log, "-o", log).stderr


def test_recommending_one_basket_imports_neither_numba_nor_pyarrow(item_model_file):
    code = (
        "import sys; from wordvane.cli.main import main; "
        "assert main(['recommend', sys.argv[1], 'red1']) == 0; "
        "assert not {'numba', 'pyarrow'} & set(sys.modules)"
    )
    assert run_python(code, item_model_file).stdout.startswith("red")


@pytest.mark.parametrize(
    "exclude", [pd.Series([1.0]), pd.DataFrame({"item": ["red2"]}), [["red2"]]]
)
def test_exclude_of_the_wrong_type_is_rejected(item_model, exclude):
    for recommend in item_model.vectors.recommend, item_model.vectors.most_similar:
        with pytest.raises(QueryError, match="exclude must be a flat list"):
            recommend(["red1"], exclude=exclude)


def test_exclude_accepts_a_file_and_warns_if_no_key_is_known(
    item_model, item_model_file, cli, tmp_path
):
    top_items = get_items(item_model.recommend(["red1"], 3))
    exclusion_path = write_lines(tmp_path / "sold.txt", top_items[:2])
    assert (
        cli("recommend", item_model_file, "red1", "--exclude", exclusion_path).stdout.split()[0]
        == top_items[2]
    )
    assert (
        "nothing is excluded"
        in cli("recommend", item_model_file, "red1", "--exclude", "a,b").stderr
    )


def test_labels_match_both_string_and_integer_ids():
    titles = pd.Series(["Fargo", "Heat"], [608, 0])
    ranking = wordvane.labelled([("608", 0.5), (608, 0.4), (1, 0.3)], titles)
    assert [title for _, title, _ in ranking] == ["Fargo", "Fargo", None]


def test_unordered_log_and_leaked_test_data_cause_warnings(cli, tmp_path):
    frame = pd.DataFrame(EVENTS, columns=["user", "item", "time"])
    frame.to_csv(log := tmp_path / "log.csv", index=False)
    frame[1500:].to_csv(later := tmp_path / "later.csv", index=False)
    flags = ["--column", "item", "--group", "user"]
    model = tmp_path / "m.wv"
    cli("train", log, *flags, "--preset", "items", "--window", "3", "--epochs", "2", "-o", model)
    assert "without --order" in cli("evaluate", model, "--items", later, *flags).stderr
    assert "without --order" in cli("recommend", model, "--baskets", later, *flags).stderr
    flags += ["--order", "time"]
    assert "warning" not in cli("evaluate", model, "--items", later, *flags).stderr
    assert "trained on test sequences" in cli("evaluate", model, "--items", log, *flags).stderr
    assert (
        "also in --known" in cli("evaluate", model, "--items", later, "--known", log, *flags).stderr
    )


@pytest.mark.parametrize("header", [True, False])
def test_log_is_sorted_by_the_order_column_of_the_model(header, cli, tmp_path):
    frame = pd.DataFrame(EVENTS, columns=["user", "item", "time"]).sample(frac=1, random_state=0)
    frame.to_csv(log := tmp_path / "log.csv", index=False, header=header)
    frame[["user", "item"]].to_csv(untimed_log := tmp_path / "bare.csv", index=False, header=header)
    user, item, time = frame.columns if header else "123"
    flags = ["--column", item, "--group", user]
    model = tmp_path / "m.wv"
    cli("train", log, *flags, "--order", time, "--preset", "items", "--epochs", "2", "-o", model)

    def run_commands(*arguments):
        stderr = cli(
            "recommend", model, "--baskets", *arguments, *flags, "-o", tmp_path / "out.csv"
        ).stderr
        scores = cli("evaluate", model, "--items", *arguments, *flags).stdout
        return (tmp_path / "out.csv").read_text(), scores, "without --order" in stderr

    ordered = run_commands(log, "--order", time)
    assert run_commands(log) == ordered
    assert all(map(operator.ne, run_commands(untimed_log), ordered))


def test_leak_warning_is_given_only_if_training_included_test_data():
    rng = np.random.default_rng(0)
    baskets = (rng.zipf(1.3, (3000, 5)) % 5000).tolist()
    earlier = baskets[:2400]
    later = baskets[2400:]
    clean_model, leaked_model = (
        wordvane.train(part, preset="items", dim=8, epochs=1, progress=False)
        for part in (earlier, baskets)
    )
    for model, test_baskets, known in (
        (leaked_model, later, earlier),
        (leaked_model, later, None),
        (clean_model, baskets, None),
    ):
        with pytest.warns(wordvane.WordvaneWarning, match="trained on test sequences"):
            model.hit_rate(test_baskets, known=known)
    for test_baskets in later, later[:50], (rng.zipf(1.3, (9000, 5)) % 5000).tolist():
        assert clean_model.hit_rate(test_baskets, known=earlier) and clean_model.hit_rate(
            test_baskets
        )


def test_basket_id_comes_from_the_first_cell_of_its_row(cli, model_file, tmp_path):
    (path := tmp_path / "b.csv").write_text("101,red1,red2\n\nA7,blue1,\n103,green1,green2,red3\n")
    cli(
        "recommend",
        model_file,
        "--baskets",
        path,
        "--cells",
        "rest",
        "-k",
        "1",
        "-o",
        tmp_path / "o.csv",
    )
    table = pd.read_csv(tmp_path / "o.csv")
    assert list(table["basket"]) == ["101", "A7", "103"] and table["item"][1].startswith("blue")


def test_partial_label_suggests_the_full_label(cli, model_file, tmp_path):
    (titles := tmp_path / "t.csv").write_text("red1,Toy Story (1995)\nred2,Heat (1995)\n")
    assert (
        "'Toy Story (1995)'" in cli("similar", model_file, "toy story", "--labels", titles).stderr
    )


def test_row_with_only_an_id_is_counted_as_empty(cli, model_file, tmp_path):
    (path := tmp_path / "b.csv").write_text("101,red1,red2\n102,,\n103,green1,green2\n")
    flags = "--cells", "rest", "-o", tmp_path / "o.csv"
    assert "empty documents" in cli("recommend", model_file, "--baskets", path, *flags).stderr
