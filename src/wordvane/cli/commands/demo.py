import warnings
from importlib.util import find_spec
from pathlib import Path

from wordvane.cli.arguments import Arguments, Parser
from wordvane.errors import format_install_hint, wrap_file_errors
from wordvane.runtime.progress import track_step

_QUERY_WORDS = "encode", "minute", "socket", "error", "directory", "integer", "thread"
_ANALOGIES = ("read", "reading", "write"), ("file", "files", "module")


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        default="demo",
        metavar="DIRECTORY",
        help="where to write the model, map and page (default: demo)",
    )


def run_command(arguments: Arguments) -> None:
    """Train on Python's standard library, print example queries, and save a plot and a page."""
    from wordvane.api.train import train
    from wordvane.corpus.demo_text import iterate_stdlib_paragraphs

    directory = Path(arguments.output)
    with wrap_file_errors(f"create the directory {directory}"):
        directory.mkdir(exist_ok=True)
    print("Training on the docstrings and comments of Python's standard library.", flush=True)
    vectors = train(iterate_stdlib_paragraphs(), output=directory / "python.wv").vectors
    print("\nNearest words")
    for word in _QUERY_WORDS:
        neighbours = [str(key) for key, _ in vectors.most_similar(word, topn=6)]
        print(f"  {word:10} {', '.join(neighbours)}")
    print("\nAnalogies")
    for a, b, c in _ANALOGIES:
        print(f"  {a} is to {b} as {c} is to {vectors.analogy(a, b, c)[0][0]}")
    print(f"\nModel: {directory / 'python.wv'}", flush=True)
    if not all(map(find_spec, ("matplotlib", "noto_cjk_sans_otc", "sklearn"))):
        print(format_install_hint("plot", "Drawing a map"))
        return
    from wordvane.visualization.explorer.page import explore
    from wordvane.visualization.map_plot import plot

    with track_step("drawing the map"), warnings.catch_warnings():
        # Suppress the plot's warning that its labels are too crowded. It advises plotting fewer
        # words, but the user cannot change the demo's word list.
        warnings.filterwarnings("ignore", ".* too crowded")
        plot(vectors, _QUERY_WORDS, neighbours=12, output=directory / "map.png")
    print(f"Map:   {directory / 'map.png'}", flush=True)
    with track_step("making the page"):
        explore(vectors, top=3_000, progress=False, output=directory / "explore.html")
    print(f"Page:  {directory / 'explore.html'} (open it in a browser)")
