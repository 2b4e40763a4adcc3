"""Tests of hit rates and baselines against single queries and dense reference formulas."""

import json

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from samples import make_topic_documents, train_small_model, write_lines
from wordvane import CorpusError, Vectors
from wordvane.recommendation.hit_rate import evaluate_hit_rates, make_hold_out_cases
from wordvane.recommendation.item_knn import ItemKnn, ItemKnnConfig
from wordvane.recommendation.recommender import Recommender

BASKETS = [list(dict.fromkeys(text.split())) for text in make_topic_documents(700, 20, 5)]
TRAINING_BASKETS = BASKETS[:600]
TEST_BASKETS = BASKETS[600:]


@pytest.fixture(scope="module")
def recommender():
    model = train_small_model(TRAINING_BASKETS, preset="items", epochs=20)
    return Recommender(model.vectors, model.weights)


def test_metrics_match_single_queries(recommender):
    vectors = recommender.vectors
    words = vectors.words
    score, _, popular = evaluate_hit_rates(
        recommender, TEST_BASKETS, 5, "last", known=TRAINING_BASKETS
    )
    rankings = [
        [item for item, _ in recommender.recommend_items(basket[:-1], 5)] for basket in TEST_BASKETS
    ]
    hits = [basket[-1] in ranking for basket, ranking in zip(TEST_BASKETS, rankings, strict=True)]
    assert 0 < score.value == np.mean(hits) < 1
    assert score.catalogue == len({item for ranking in rankings for item in ranking}) / len(words)
    gains = [
        [5 - ranking.index(word) if word in ranking else 0 for word in words]
        for ranking in rankings
    ]
    relevance = np.eye(len(words))[[vectors.row(basket[-1]) for basket in TEST_BASKETS]]
    assert score.ndcg == pytest.approx(ndcg_score(relevance, gains, k=5))
    popular_hits = [
        target in [word for word in words if word not in basket][:5]
        for *basket, target in TEST_BASKETS
    ]
    assert popular.value == np.mean(popular_hits)


def test_skipped_sequences_are_counted_by_reason(recommender):
    unusable = [["red1"], ["red1", "red1"], ["red1", "new"], ["new", "newer"], ["new", "red1"]]
    for score in evaluate_hit_rates(
        recommender, [*unusable, ["red1", "new", "red2"]], hold_out="last"
    ):
        assert (score.covered, score.total) == (1, 4)
        assert score.left_out == {
            "only one item": 2,
            "the held-out item is unknown": 2,
            "no other item is known": 1,
        }
    with pytest.raises(CorpusError, match="None of the 3 sequences"):
        evaluate_hit_rates(recommender, unusable)
    with pytest.raises(CorpusError, match="known has none"):
        evaluate_hit_rates(recommender, TEST_BASKETS, known=[["new", "newer"]])
    with pytest.raises(CorpusError, match="prepare"):
        evaluate_hit_rates(recommender, "later.csv")


def test_hold_out_last_drops_everything_after_the_last_new_item():
    cases = make_hold_out_cases([[1, 2, 1, 3, 2]], "last", 1)
    assert (cases.input_baskets, cases.target_rows.tolist()) == ([[1, 2]], [3])


@pytest.mark.parametrize("config", [ItemKnnConfig(), ItemKnnConfig(0.2, 3, 0.5)])
def test_item_knn_matches_its_formula(config):
    incidence = np.random.default_rng(0).random((200, 30)) < 0.2
    knn = ItemKnn([np.flatnonzero(row).tolist() for row in incidence], 30)
    counts = incidence.sum(axis=0)
    discount, power, recency = config
    similarities = (
        incidence.T @ incidence.astype(float) / np.outer(counts ** (1 - discount), counts**discount)
    )
    expected = similarities[4] ** power + recency * similarities[9] ** power
    rows, scores = next(knn.iterate_rankings([[4, 9]], 28, config))
    assert set(rows[0]) == set(range(30)) - {4, 9}
    np.testing.assert_allclose(scores[0], expected[rows[0]], rtol=1e-5)
    assert (np.diff(scores[0]) <= 0).all()


def test_item_knn_is_tuned_and_not_fitted_on_its_test_case():
    rng = np.random.default_rng(0)
    random_recommender = Recommender(Vectors.from_matrix(range(400), rng.normal(size=(400, 8))), {})
    pairs = np.arange(400).reshape(-1, 2).tolist()  # Each pair occurs only once.
    assert evaluate_hit_rates(random_recommender, pairs, 1)[1].value < 0.02
    assert evaluate_hit_rates(random_recommender, pairs, 1, known=pairs)[1].value == 1
    # Only the most recent item predicts the next one.
    starts = rng.integers(40, size=1500) * 2
    histories = [[*rng.integers(80, size=3).tolist(), item, item + 1] for item in starts.tolist()]
    knn_score = evaluate_hit_rates(
        random_recommender, histories[:200], 1, "last", known=histories[200:]
    )[1]
    assert knn_score.settings["recency"] < 1 and knn_score.value > 0.85


def test_evaluate_command_reports_all_three_methods(cli, recommender, tmp_path):
    recommender.vectors.save(path := tmp_path / "vectors.txt", "word2vec-text")
    test_path = write_lines(tmp_path / "later.txt", [*map(" ".join, TEST_BASKETS), "red1"])
    report = cli("evaluate", path, "--items", test_path).stdout
    for text in "NDCG", "catalogue", "item-kNN", "most popular", "only one item: 1", "--known":
        assert text in report
    scores = json.loads(cli("evaluate", path, "--items", test_path, "--json").stdout)[0]["scores"]
    rates = {score["name"]: score["value"] for score in scores}
    assert min(rates["recommend"], rates["item-kNN"]) > 0.4 > 0.2 > rates["most popular"]
