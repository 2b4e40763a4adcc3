"""The `explore` function, which builds an HTML page that needs no server and no network."""

import base64
import hashlib
import html
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from string import Template

from wordvane.io.atomic_writes import open_output, validate_output_path
from wordvane.io.streams import PathLike
from wordvane.options.value_types import make_integer_type
from wordvane.reporting.key_labels import LabelIndex, LabelSource
from wordvane.reporting.progress_display import show_progress
from wordvane.reporting.summaries import escape_control_characters
from wordvane.visualization.explorer.localization import detect_language, load_localized_texts
from wordvane.visualization.explorer.page_data import build_page_data
from wordvane.visualization.model_selection import NamedModels, load_named_vectors

MAX_EXPLORER_WORDS = 50_000
# The scripts are concatenated in this order into one JavaScript module, so they share a scope.
_SCRIPT_NAMES = (
    "model", "word_lookup", "texts", "input_events", "word_lists", "viewport", "highlights",
    "label_placement", "drawing", "gestures", "search", "analogy", "shortcuts", "model_summary",
    "url_state",
)  # fmt: skip


@dataclass(frozen=True)
class Page:
    """The interactive HTML page that `explore` returns. A notebook displays it inline.

    Attributes:
        html: The complete HTML source of the page.
    """

    html: str = field(repr=False)
    input_paths: Sequence[Path] = field(default=(), repr=False)

    def save(self, path: PathLike) -> None:
        """Write the page to an HTML file, which opens in a browser without a network.

        Args:
            path: The file to write.

        Raises:
            FileError: `path` cannot be written, or is one of the page's input files.

        Example:
            page = wordvane.explore(model, top=50)
            page.save("explorer.html")
        """
        validate_output_path(path, self.input_paths)
        with open_output(path) as file:
            file.write(self.html.encode())

    def _repr_html_(self) -> str:
        return (
            '<iframe title="wordvane explorer" sandbox="allow-scripts" '
            f'style="width:100%;height:640px;border:0" srcdoc="{html.escape(self.html)}"></iframe>'
        )


def explore(
    model: NamedModels,
    *,
    top: int = 10_000,
    labels: LabelSource | None = None,
    seed: int = 1,
    progress: bool = True,
    output: PathLike | None = None,
) -> Page:
    """Build an interactive page with a map of a model's words, a search and analogies.

    Args:
        model: A model, its vectors or the path of a model file. Pass `{title: model}` to set the
            page's title. Of several models, only the first is shown.
        top: The number of most frequent words on the map, from 1 to 50,000.
        labels: A mapping from keys to titles, or a file for `read_labels`. The page displays the
            titles, and its search matches them.
        seed: The random seed of the map's layout and clusters.
        progress: Whether to show progress on standard error.
        output: An HTML file to write the page to.

    Returns:
        The page. A notebook displays it inline.

    Raises:
        OptionError: `top` or `seed` is out of range, or `labels` is not a mapping or a path.
        QueryError: No key of `labels` is in the model.
        FileError: `output` cannot be written, or is one of the input files.

    Example:
        wordvane.explore(model, top=50, output="explorer.html")
    """
    make_integer_type(1, MAX_EXPLORER_WORDS).validate_value("top", top)
    make_integer_type(0, 2**63 - 1).validate_value("seed", seed)
    model_name, vectors = next(iter(load_named_vectors(model).items()))
    titles = LabelIndex.from_labels(vectors, labels)
    input_paths = [*vectors.data.input_paths, *titles.input_paths]
    if output is not None:
        validate_output_path(output, input_paths)
    mapped_count = min(top, len(vectors))
    with show_progress(progress):
        page_data = build_page_data(vectors, titles, mapped_count, seed)
    captions = [titles.get_display_label(word) for word in vectors.words[:mapped_count]]
    language = detect_language(captions)
    texts = load_localized_texts(language, page_data["keyKind"])
    # An in-memory model is named after its architecture, which is not a useful page title.
    has_name = model_name and isinstance(model, Mapping | str | os.PathLike)
    title = escape_control_characters(model_name) if has_name else texts["title"]
    page = Page(_render_html(title, language, page_data | {"texts": texts}), input_paths)
    if output is not None:
        page.save(output)
    return page


def _render_html(title: str, language: str, page_data: Mapping[str, object]) -> str:
    script = "\n".join(_read_asset(f"{name}.js") for name in _SCRIPT_NAMES)
    style = _read_asset("style.css")
    data_json = json.dumps(page_data, ensure_ascii=False, separators=(",", ":"))
    return Template(_read_asset("page.html")).substitute(
        title=html.escape(title),
        language=language,
        script=script,
        script_digest=_compute_digest(script),
        style=style,
        style_digest=_compute_digest(style),
        # Escaping "<" prevents a word such as "</script>" from closing the data element.
        data=data_json.replace("<", "\\u003c"),
    )


def _read_asset(file_name: str) -> str:
    return resources.files(__package__).joinpath("assets", file_name).read_text("utf-8")


def _compute_digest(source: str) -> str:
    """Return the Base64 SHA-256 hash by which the Content Security Policy allows inline code."""
    return base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
