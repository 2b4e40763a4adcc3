"""Browser fixtures for the explorer's tests."""

import shutil

import pytest
from playwright.sync_api import Error, sync_playwright

BROWSER_EXECUTABLES = {
    "chromium": ["chromium", "chromium-browser", "google-chrome"],
    "firefox": ["firefox-esr", "firefox"],
}
FIREFOX_DARK_PREFERENCES = {"layout.css.prefers-color-scheme.content-override": 0}


def find_executable(browser_name):
    return next(filter(None, map(shutil.which, BROWSER_EXECUTABLES[browser_name])), None)


def launch_browser(browser_type, **options):
    """Launch the system's browser. Playwright controls an unpatched Firefox by WebDriver BiDi."""
    channel = "moz-firefox" if browser_type.name == "firefox" else None
    return browser_type.launch(
        executable_path=find_executable(browser_type.name), channel=channel, **options
    )


@pytest.fixture(scope="module", params=BROWSER_EXECUTABLES)
def browser(request):
    if not (path := find_executable(request.param)):
        pytest.skip(f"needs {request.param} on the PATH")
    with sync_playwright() as playwright:
        launched_browser = launch_browser(getattr(playwright, request.param))
        try:
            launched_browser.new_context().close()
        except Error as error:
            if "unknown command" not in error.message:
                raise
            pytest.skip(
                f"this Playwright is too new for {path}; install the version from the test extra"
            )
        yield launched_browser


@pytest.fixture
def open_page(browser, tmp_path):
    """Yield a function that opens a page. Any error, log, dialog or request fails the test."""
    context = browser.new_context()
    unexpected_events = []
    dark_browsers = []

    def record_request(request):
        if "page.html" not in request.url and request.url != "data:,":
            unexpected_events.append(request)

    def create_dark_page():
        if browser.browser_type.name == "chromium":
            page = context.new_page()
            page.emulate_media(color_scheme="dark")
            return page
        # Playwright cannot change the colour scheme of a running, unpatched Firefox.
        dark_browsers.append(
            launch_browser(browser.browser_type, firefox_user_prefs=FIREFOX_DARK_PREFERENCES)
        )
        return dark_browsers[-1].new_page()

    def open_in_browser(explorer_page, fragment="", size=(1100, 700), is_dark=False):
        path = tmp_path / f"{len(context.pages)}page.html"
        explorer_page.save(path)
        page = create_dark_page() if is_dark else context.new_page()
        page.set_viewport_size({"width": size[0], "height": size[1]})
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda detail: unexpected_events.append(detail))
        page.on("request", record_request)
        page.goto(path.as_uri() + fragment)
        return page

    yield open_in_browser
    for resource in context, *dark_browsers:
        resource.close()
    assert unexpected_events == []
