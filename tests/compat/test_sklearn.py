"""Tests of DocumentVectorizer, the scikit-learn transformer."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import wordvane
from samples import make_topic_documents
from wordvane.compat.sklearn import DocumentVectorizer

TEXTS = make_topic_documents(600)
LABELS = np.arange(600) % 5


def test_vectorizer_works_with_grid_search_clone_and_joblib(tmp_path):
    steps = [("words", DocumentVectorizer(dim=8, workers=1)), ("classes", LogisticRegression())]
    grid = {"words__window": [2, 5], "words__weighting": ["mean", "sif"]}
    search = GridSearchCV(Pipeline(steps), grid, cv=2, error_score="raise").fit(TEXTS, LABELS)
    assert search.best_score_ == 1
    joblib.dump(search.best_estimator_, tmp_path / "pipeline")
    assert np.array_equal(joblib.load(tmp_path / "pipeline").predict(TEXTS), LABELS)
    assert repr(clone(steps[0][1])) == "DocumentVectorizer(dim=8, workers=1)"


@pytest.mark.parametrize("column", ["text", ["text"]])
def test_pretrained_vectors_transform_a_data_frame_column(column, model, model_file):
    frame = pd.DataFrame({"text": ["red1 red2", "unheard of"]})
    transformer = make_column_transformer((DocumentVectorizer(model_file, scale=False), column))
    with pytest.warns(wordvane.WordvaneWarning, match="1 of 2"):
        features = transformer.set_output(transform="pandas").fit_transform(frame)
    assert np.array_equal(features, [model.vectors.embed(["red1 red2"])[0], np.zeros(24)])


def test_vectorizer_accepts_a_model_and_a_generator(model):
    features = DocumentVectorizer(model, scale=False).fit_transform(text for text in TEXTS)
    assert np.array_equal(features, model.vectors.embed(TEXTS))


def test_weighting_is_validated_and_progress_is_passed_on(capsys):
    with pytest.raises(wordvane.OptionError, match="weighting"):
        DocumentVectorizer(weighting="tfidf").fit(TEXTS)
    assert DocumentVectorizer(dim=8, progress=True).fit_transform(iter(TEXTS)).shape == (600, 8)
    assert "Trained" in capsys.readouterr().err


def test_options_are_attributes_and_unknown_names_are_rejected():
    assert DocumentVectorizer().dim is None and DocumentVectorizer(dim=8).get_params()["dim"] == 8
    with pytest.raises(ValueError, match="Did you mean window"):
        DocumentVectorizer().set_params(windwo=1)


def test_training_option_is_rejected_with_pretrained_vectors(model):
    with pytest.raises(wordvane.OptionError, match=r"dim=8 has no effect.*start_from"):
        DocumentVectorizer(model, dim=8).fit(TEXTS)


def test_rows_are_centred_and_scaled_with_the_fitted_statistics():
    vectorizer = DocumentVectorizer(epochs=5)
    fitted = vectorizer.fit_transform(TEXTS)
    assert fitted.shape == (600, 256) and np.abs(fitted.mean(axis=0)).max() < 0.01
    np.testing.assert_allclose(np.linalg.norm(fitted, axis=1), 4, rtol=1e-5)
    np.testing.assert_allclose(vectorizer.transform(TEXTS[:1]), fitted[:1], atol=1e-5)
    assert DocumentVectorizer(dim=4).fit_transform([[1, 2], [2, 3]] * 9).shape == (18, 4)
