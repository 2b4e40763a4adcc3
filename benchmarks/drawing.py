"""Draw the README's images, and measure the speed of word maps and of the explorer page.

The `readme` part plots the timings that `headline.py negative` saves, so run that first.
"""

import json
import shutil
import time

from playwright.sync_api import sync_playwright

import wordvane
from common import (
    BENCHMARK_DIRECTORY,
    MODEL_PATH,
    WORK_DIRECTORY,
    extract_corpus_file,
    print_table_header,
    print_table_row,
    run_benchmarks,
    run_wordvane,
    train_with_wordvane,
)
from wordvane.visualization.style import COLOR_PALETTE, GRID_COLOR, StandaloneFigure, save_figure

WIKIPEDIA_MODEL_PATH = WORK_DIRECTORY / "wiki.wv"
IMAGE_DIRECTORY = BENCHMARK_DIRECTORY.parent / "docs" / "images"
# Each entry has Playwright's browser type, the executable's name and Playwright's channel.
BROWSERS = [("chromium", "chromium", None), ("firefox", "firefox-esr", "moz-firefox")]

# Drags the map in a circle, with one pointer move per frame, and returns the frames per second.
PAN_SCRIPT = """async seconds => {
    const map = document.getElementById("map");
    const bounds = map.getBoundingClientRect();
    const startTime = performance.now();
    let frameCount = 0;
    while (performance.now() - startTime < 1000 * seconds) {
        map.dispatchEvent(new PointerEvent("pointermove", {
            pointerId: window.pressedPointerId,
            clientX: bounds.left + bounds.width / 2 + 100 * Math.cos(frameCount / 10),
            clientY: bounds.top + bounds.height / 2 + 100 * Math.sin(frameCount / 10),
        }));
        await new Promise(requestAnimationFrame);
        frameCount++;
    }
    return 1000 * frameCount / (performance.now() - startTime);
}"""
# Types a query into the search box, and returns the milliseconds until the next frame.
SEARCH_SCRIPT = """async query => {
    const searchBox = document.getElementById("search");
    const startTime = performance.now();
    searchBox.value = query;
    searchBox.dispatchEvent(new Event("input"));
    await new Promise(requestAnimationFrame);
    return performance.now() - startTime;
}"""


def ensure_model_file():
    """Return the path of a model of the Wikipedia corpus, and train it if it does not exist."""
    if not WIKIPEDIA_MODEL_PATH.exists():
        train_with_wordvane(extract_corpus_file(), {})
        MODEL_PATH.rename(WIKIPEDIA_MODEL_PATH)
    return WIKIPEDIA_MODEL_PATH


def draw_speed_chart():
    """Return a bar chart of the training times of gensim and wordvane for each architecture."""
    timings = json.loads((WORK_DIRECTORY / "negative.json").read_text())
    figure = StandaloneFigure((7.5, 2), layout="constrained")
    axes = figure.add_subplot()
    for index, seconds in enumerate(timings.values()):
        bars = axes.barh(
            [index - 0.2, index + 0.2],
            [seconds["gensim"], seconds["wordvane"]],
            height=0.36,
            color=[GRID_COLOR, COLOR_PALETTE[0]],
        )
        speedup = seconds["gensim"] / seconds["wordvane"]
        labels = [
            f"gensim {seconds['gensim']:.0f} s",
            f"wordvane {seconds['wordvane']:.1f} s, {speedup:.0f}× as fast",
        ]
        axes.bar_label(bars, labels, padding=4)
    axes.set(
        yticks=[0, 1], yticklabels=["skip-gram", "CBOW"], xticks=[], xmargin=0.18, ylim=(1.5, -0.5)
    )
    title = "From text to a saved model: 17M tokens, 5 epochs, 2 cores"
    axes.set_title(title, loc="left", fontsize=11)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return figure


def draw_readme_images():
    IMAGE_DIRECTORY.mkdir(exist_ok=True)
    words = "three", "france", "guitar", "physics", "red", "football", "river", "tuesday", "salmon"
    word_map = wordvane.plot({"Wikipedia": ensure_model_file()}, words, neighbours=11)
    word_map.savefig(IMAGE_DIRECTORY / "map.png", dpi=130)
    save_figure(draw_speed_chart(), IMAGE_DIRECTORY / "speed.svg")


def measure_map_speed():
    print_table_header("wordvane plot", "time")
    for word_count in (500, 5000):
        image_path = WORK_DIRECTORY / f"map{word_count}.png"
        result = run_wordvane("plot", ensure_model_file(), "--top", word_count, "-o", image_path)
        print_table_row(f"map of {word_count:,} words", f"{result.elapsed_seconds:.1f} s")


def measure_panning(page, label):
    """Drag the map for 3 seconds, and print the frame rate in a table row."""
    page.hover("#map")
    page.mouse.down()
    initial_screenshot = page.locator("#map").screenshot()
    frame_rate = page.evaluate(PAN_SCRIPT, 3)
    assert page.locator("#map").screenshot() != initial_screenshot, "The map did not move."
    page.mouse.up()
    print_table_row(label, f"{frame_rate:.0f} frames per second", "30 or more")


def measure_interactions(browser_name, page, html_path):
    """Print the load time, the search latency and the frame rates of the page in one browser."""
    start_time = time.perf_counter()
    page.goto(html_path.as_uri())
    page.evaluate("new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)))")
    print_table_row(f"{browser_name}: load time", f"{time.perf_counter() - start_time:.2f} s", "")
    page.evaluate(
        "addEventListener('pointerdown', event => window.pressedPointerId = event.pointerId)"
    )
    measure_panning(page, f"{browser_name}: panning the whole map")
    for _ in range(3):
        page.click("#zoom-in")
    measure_panning(page, f"{browser_name}: panning a viewport full of labels")
    queries = "k", "ki", "king", "frnace", "three"
    max_latency = max(page.evaluate(SEARCH_SCRIPT, query) for query in queries)
    print_table_row(f"{browser_name}: slowest search and redraw", f"{max_latency:.0f} ms", "")
    measure_panning(page, f"{browser_name}: panning with a word selected")


def measure_explorer_page():
    """Build the explorer page, and measure it in each browser that is installed."""
    html_path = WORK_DIRECTORY / "page.html"
    print_table_header("explorer page of 10,000 words", "measured", "target")
    result = run_wordvane("explore", ensure_model_file(), "-o", html_path)
    print_table_row("build time", f"{result.elapsed_seconds:.1f} s", "under 25 s")
    print_table_row("file size", f"{html_path.stat().st_size / 1e6:.1f} MB", "under 8 MB")
    with sync_playwright() as playwright:
        for browser_name, executable_name, channel in BROWSERS:
            executable_path = shutil.which(executable_name)
            if executable_path is None:
                print_table_row(browser_name, f"{executable_name} is not on the PATH", "")
                continue
            browser_type = getattr(playwright, browser_name)
            with browser_type.launch(executable_path=executable_path, channel=channel) as browser:
                page = browser.new_page(viewport={"width": 1280, "height": 720})
                measure_interactions(browser_name, page, html_path)


if __name__ == "__main__":
    run_benchmarks(
        {"readme": draw_readme_images, "maps": measure_map_speed, "explorer": measure_explorer_page}
    )
