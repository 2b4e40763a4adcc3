"""Static figures: word maps, word trajectories and loss curves."""

import string
import sys
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.path import Path

import wordvane
from samples import make_topic_documents, train_small_model
from wordvane import Vectors
from wordvane.visualization.projection import project_to_2d

# Matplotlib warns about each character that has no glyph in the selected fonts.
pytestmark = pytest.mark.filterwarnings("error:Glyph")


def get_labels(axes):
    """Return the Text artists of `axes`, except for arrows, whose text is empty."""
    return [text for text in axes.texts if text.get_text()]


def get_label_strings(axes):
    return [label.get_text() for label in get_labels(axes)]


def get_points(axes):
    return axes.collections[0].get_offsets().data


def get_leader_lines(axes):
    return axes.collections[1]


def get_notes(figure):
    return [text.get_text() for text in figure.texts]


def count_arrows(axes):
    return sum(hasattr(text, "arrow_patch") for text in axes.texts)


def assert_nearest_points_share_topic(points, words):
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    np.fill_diagonal(distances, np.inf)
    topics = np.char.rstrip(words, string.digits)
    assert (topics[distances.argmin(axis=1)] == topics).all()


def make_period_models():
    """Return three rotated copies of two topics, between which the word "broadcast" moves."""
    generator = np.random.default_rng(0)
    words = [f"{topic}{index}" for topic in ("farm", "radio") for index in range(30)]
    topic_matrix = np.eye(8)[:2].repeat(30, axis=0) + generator.normal(0, 0.15, (60, 8))
    models = {}
    for period, radio_weight in {"1900": 0, "1950": 0.5, "2000": 1}.items():
        matrix = np.vstack([topic_matrix, [1 - radio_weight, radio_weight, *[0] * 6]])
        rotation, _ = np.linalg.qr(generator.normal(size=(8, 8)))
        models[period] = Vectors.from_matrix([*words, "broadcast"], matrix @ rotation)
    return models


def test_topics_form_single_color_clusters_without_overlapping_labels(model):
    axes = wordvane.plot(model).axes[0]
    assert_nearest_points_share_topic(get_points(axes), model.vectors.words)
    labels = get_labels(axes)
    assert len(labels) == 60
    topic_colors = {(label.get_text().rstrip(string.digits), label.get_color()) for label in labels}
    assert len(topic_colors) == 5
    boxes = [label.get_window_extent() for label in labels]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


@pytest.mark.parametrize("file_format", ["png", "svg", "pdf"])
def test_image_files_are_reproducible(file_format, model_file, tmp_path, cli):
    paths = [tmp_path / f"{stem}.{file_format}" for stem in ("first", "second")]
    for path in paths:
        result = cli("plot", model_file, "red1", "blue1", "--neighbours", 4, "-o", path)
        assert result.exit_code == 0
    content = paths[0].read_bytes()
    assert content == paths[1].read_bytes()
    assert file_format.encode() in content[:200].lower()


@pytest.mark.parametrize("word_count", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("method", ["tsne", "pca"])
def test_map_of_very_few_words_labels_all_of_them(model, word_count, method):
    axes = wordvane.plot(model, top=word_count, method=method).axes[0]
    assert len(get_labels(axes)) == word_count


@pytest.mark.parametrize("word_count", [4, 60])
def test_tsne_works_without_opentsne(word_count, model, monkeypatch):
    monkeypatch.setitem(sys.modules, "openTSNE", None)
    points = project_to_2d(model.vectors.matrix[:word_count], "tsne", seed=1)
    assert points.shape == (word_count, 2)
    assert np.isfinite(points).all()
    if word_count == len(model.vectors):
        assert_nearest_points_share_topic(points, model.vectors.words)


def test_2d_vectors_are_plotted_unchanged_or_on_the_unit_circle():
    vectors = Vectors.from_matrix("abc", [[3, 4], [0, -2], [-1, 0]])
    assert np.array_equal(get_points(wordvane.plot(vectors).axes[0]), vectors.matrix)
    unit_points = get_points(wordvane.plot(vectors, unit_circle=True).axes[0])
    np.testing.assert_allclose(unit_points, [[0.6, 0.8], [0, -1], [-1, 0]], atol=1e-6)


def test_each_model_gets_a_titled_panel_with_the_arrow(model):
    skipgram_model = train_small_model(make_topic_documents(), architecture="skipgram")
    figure = wordvane.plot([model, skipgram_model], arrows=[("red1", "BLUE1")])
    assert [axes.get_title("left").split(" · ")[0] for axes in figure.axes] == ["CBOW", "skip-gram"]
    assert [count_arrows(axes) for axes in figure.axes] == [1, 1]


def test_labels_keep_markup_and_cjk_text_and_escape_missing_glyphs(tmp_path):
    words = ["$\\frac$", "</svg><script>", "--> x", "臺灣", "音乐", "한국", "\U0001fae0\x1b"]
    figure = wordvane.plot(Vectors.from_matrix(words, np.eye(7)), output=tmp_path / "map.svg")
    assert get_label_strings(figure.axes[0]) == [*words[:-1], "\\U0001fae0\\x1b"]
    svg_elements = ElementTree.parse(tmp_path / "map.svg").iter()
    assert not any("script" in element.tag for element in svg_elements)


def test_loss_plot_draws_the_training_history(model):
    held_out = make_topic_documents(20)
    held_out_model = train_small_model(make_topic_documents(), held_out=held_out, epochs=3)
    # Matplotlib gives a leading underscore and dollar signs a special meaning in legend labels.
    lines = wordvane.plot_loss({"_one": model, "$x$": held_out_model}).axes[0].get_lines()
    assert list(lines[2].get_ydata()) == [epoch.held_out_loss for epoch in held_out_model.history]
    assert lines[0].get_xdata()[-1] == 5


def test_loss_command_accepts_only_supported_image_formats(model_file, tmp_path, cli):
    assert cli("plot", model_file, "--loss", "-o", tmp_path / "loss.png").exit_code == 0
    assert cli("plot", model_file, "--loss", "-o", tmp_path / "loss.bmp").exit_code == 2


def test_loss_plot_rejects_vectors_without_a_history():
    with pytest.raises(wordvane.QueryError, match="no loss"):
        wordvane.plot_loss(Vectors.from_matrix("a", [[1]]))


def test_loss_axis_counts_steps_only_if_all_models_are_step_limited(model):
    step_limited_model = train_small_model(
        make_topic_documents(), batch_size=10, steps=1501, held_out=make_topic_documents(20)
    )
    (axes,) = wordvane.plot_loss(step_limited_model).axes
    assert axes.get_xlabel() == "steps"
    assert [line.get_xdata()[-1] for line in axes.get_lines()] == [1501, 1501]
    (axes,) = wordvane.plot_loss([step_limited_model, model]).axes
    assert axes.get_xlabel() == "epochs"
    assert axes.get_lines()[0].get_xdata()[-1] == step_limited_model.vectors.about["curve"][-1][0]


def test_panels_are_aligned_to_the_first_panel():
    generator = np.random.default_rng(0)
    matrix = generator.normal(size=(30, 5))
    rotation, _ = np.linalg.qr(generator.normal(size=(5, 5)))
    models = [Vectors.from_matrix(range(30), rows) for rows in (matrix, matrix @ rotation, -matrix)]
    first_points, *other_points = map(get_points, wordvane.plot(models, method="pca").axes)
    np.testing.assert_allclose(other_points, [first_points, first_points], atol=1e-4)


def test_labels_have_a_white_background_above_the_leader_lines(model):
    axes = wordvane.plot(model, top=5).axes[0]
    for label in get_labels(axes):
        assert label.get_bbox_patch().get_facecolor()[:3] == (1, 1, 1)
        assert label.zorder > get_leader_lines(axes).zorder


def test_errors_name_the_option_or_the_model(model):
    with pytest.raises(wordvane.OptionError, match="neighbours"):
        wordvane.plot(model, neighbours=5)
    with pytest.raises(wordvane.UnknownWordError, match=r"No model has 'redd1'.*large.*'red1'"):
        wordvane.plot({"large": model, "small": Vectors.from_matrix("a", [[1]])}, ["redd1"])
    with pytest.raises(wordvane.OptionError, match="two different models"):
        wordvane.plot(model, ["red1"], path=True)


@pytest.mark.filterwarnings("ignore:.*too crowded")
def test_leader_lines_do_not_intersect_labels():
    generator = np.random.default_rng(0)
    cluster_centers = generator.normal(size=(5, 2))
    points = cluster_centers.repeat(30, axis=0) + generator.normal(0, 0.08, (150, 2))
    words = [f"word{index}" for index in range(150)]
    axes = wordvane.plot(Vectors.from_matrix(words, points)).axes[0]
    boxes = [label.get_window_extent() for label in get_labels(axes)]
    segments = get_leader_lines(axes).get_segments()
    assert len(segments) > 30
    for segment in segments:
        line = Path(axes.transData.transform(segment))
        assert not any(line.intersects_bbox(box.padded(-1)) for box in boxes)


@pytest.mark.parametrize("options", [{}, {"neighbours": 2}, {"arrows": [("a", "x")]}])
def test_word_in_only_one_model_is_drawn_there_and_noted_in_both_panels(options):
    old, new = (Vectors.from_matrix(words, np.eye(4)) for words in ("abcd", "abcx"))
    figure = wordvane.plot({"old": old, "new": new}, ["a", "x"], **options)
    assert ["x" in get_label_strings(axes) for axes in figure.axes] == [False, True]
    assert get_notes(figure) == ["Not in this model: x", "Only in this model: x"]
    assert not get_labels(wordvane.plot([old, new], ["x"]).axes[0])


def test_trajectory_shows_movement_and_neighbours_across_aligned_periods():
    models = make_period_models()
    figure = wordvane.plot(models, ["broadcast", "farm0"], path=True, neighbours=3)
    (axes,) = figure.axes
    assert get_label_strings(axes)[:3] == [f"broadcast ({period})" for period in models]
    points = get_points(axes)
    broadcast_points, farm_points = points[:3], points[3:6]
    assert np.linalg.norm(broadcast_points[0] - broadcast_points[-1]) > 1.2
    assert np.linalg.norm(farm_points[0] - farm_points[-1]) < 0.2
    assert count_arrows(axes) == 4
    for period, vectors in models.items():
        neighbours = [word for word, _ in vectors.most_similar("broadcast", topn=3)]
        assert f"broadcast ({period}): {', '.join(neighbours)}" in get_notes(figure)
        assert set(neighbours) - {"farm0"} <= set(get_label_strings(axes))


def test_trajectory_skips_a_period_without_the_word():
    models = make_period_models()
    models["1950"] = Vectors.from_matrix(models["1950"].words[:-1], models["1950"].matrix[:-1])
    figure = wordvane.plot(models, ["broadcast"], path=True)
    assert "broadcast (1950): not in this model" in get_notes(figure)
    assert count_arrows(figure.axes[0]) == 1


def test_command_uses_one_title_per_model_in_panels_and_trajectories(cli, tmp_path):
    for period, vectors in make_period_models().items():
        vectors.save(tmp_path / f"{period}.wv")
    output_path = tmp_path / "map.svg"
    command = ["plot", tmp_path / "1900.wv", "--compare", tmp_path / "2000.wv", "broadcast"]
    command += ["-o", output_path, "--title", "Then"]
    assert "--title for each model" in cli(*command).stderr
    assert cli(*command, "--title", "Now").exit_code == 0
    assert "Now · 1 word ·" in output_path.read_text("utf-8")
    assert cli(*command, "--title", "Now", "--path").exit_code == 0
    assert "broadcast (Then)" in output_path.read_text("utf-8")


@pytest.mark.filterwarnings("ignore:.*too crowded")
@pytest.mark.parametrize("title", ["Ｆｕｌｌ" * 20, "會議逐字稿" * 16, "a long name " * 9])
def test_long_titles_and_notes_do_not_extend_into_the_next_panel(title):
    long_words = [f"{index}號黑客松逐字稿記錄整理小組成員" for index in range(12)]
    first = Vectors.from_matrix(["a", "b", *long_words], np.eye(14))
    second = Vectors.from_matrix(["a", "b"], np.eye(2, 14))
    figure = wordvane.plot({title: first, "other": second}, first.words, method="pca")
    figure.draw_without_rendering()
    assert figure.axes[0].get_title("left").endswith("…")
    second_panel_left = figure.axes[1].get_window_extent().x0
    boxes = [text.get_window_extent() for text in (figure.axes[0]._left_title, *figure.texts)]
    first_panel_boxes = [box for box in boxes if box.x0 < second_panel_left - 1]
    assert max(box.x1 for box in first_panel_boxes) < second_panel_left
