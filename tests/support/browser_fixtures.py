"""The web app in a real browser. A test fails on any console error, which is how a breach of the CSP shows."""

import contextlib
import os
import threading
from pathlib import Path

import pytest

from tests.support.system import require_program

WIDTHS = (1280, 390)
# Chromium would otherwise emulate a graphics card, and build an address bar and spare processes for each test.
_UNUSED = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,RenderDocument,PaintHolding"
_FRUGAL = ["--disable-gpu", "--disable-software-rasterizer", f"--disable-features={_UNUSED}"]
# Rules that can find nothing serious are not run. Preloading would fetch style sheets against the CSP.
_SERIOUS_FINDINGS = """async () => {
    const slight = ({ impact }) => ["minor", "moderate"].includes(impact);
    const rules = Object.fromEntries(axe._audit.rules.filter(slight).map(({ id }) => [id, { enabled: false }]));
    const { violations } = await axe.run({ rules, resultTypes: ["violations"], preload: false, selectors: false });
    return violations.map(({ id, nodes }) => [id, nodes.slice(0, 3).map((each) => [each.html, each.failureSummary])]);
}"""


class Browser:
    """`page` is Playwright's. With SCREENSHOTS set to a folder, `check` also saves pictures there."""

    def __init__(self, page, url):
        from playwright.sync_api import expect

        self.page, self.url, self.errors = page, url, []
        expect.set_options(timeout=20_000)
        page.set_default_timeout(20_000)
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))

    def open(self, path):
        self.page.goto(self.url + path)
        return self.page

    def sign_in(self, name):
        from tests.support.web_fixtures import PASSWORD  # here, as pytest must be the first to import it

        page = self.open("/login")
        page.get_by_label("User name").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        page.locator("#main").wait_for()
        return page

    def check(self, name):
        """The page fits a desktop and a phone, and axe finds nothing serious."""
        from axe_playwright_python.base import AXE_SCRIPT

        for width in reversed(WIDTHS):
            self.page.set_viewport_size({"width": width, "height": 800})
            if folder := os.environ.get("SCREENSHOTS"):
                self.page.screenshot(
                    path=Path(folder) / f"{name}-{width}.png", full_page=True, caret="initial"
                )
            assert self.page.evaluate("document.documentElement.scrollWidth") <= width, f"{name} is too wide"
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(AXE_SCRIPT)
        serious = self.page.evaluate(_SERIOUS_FINDINGS)
        assert not serious, f"{name}: {serious}"


@contextlib.contextmanager
def served(app, **options):
    """The address of the app, under waitress in this process."""
    from waitress import create_server

    sockets = {}
    server = create_server(app, map=sockets, host="127.0.0.1", port=0, **options)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.effective_port}"
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: server.asyncore.close_all(sockets))
        thread.join(10)


@pytest.fixture(scope="module")
def chromium():
    """Not for the whole session: Playwright's event loop would get in the way of other tests' own."""
    from playwright.sync_api import sync_playwright

    program = require_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_FRUGAL)


@pytest.fixture
def browse(chromium):
    """Opens a `Browser` on any address, such as that of a `datastation serve`."""
    opened = []

    def browse(url):
        page = chromium.new_page(viewport={"width": WIDTHS[0], "height": 800}, reduced_motion="reduce")
        opened.append(Browser(page, url))
        return opened[-1]

    yield browse
    errors = [error for each in opened for error in each.errors]
    for each in opened:
        each.page.context.close()
    assert not errors


@pytest.fixture
def browser(web, browse):
    """On the app of `web`, signed in as "admin". No service runs, so a queued run stays queued."""
    from datastation.web import waitress_options

    session = web.admin.get_cookie("datastation")
    with served(web.app, **waitress_options(web.store.settings)) as url:
        browser = browse(url)
        browser.page.context.add_cookies([{"name": session.key, "value": session.value, "url": url}])
        yield browser
        browser.page.close()
