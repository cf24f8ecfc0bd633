"""The dashboard, in Chromium."""

import re
import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.hosts import until
from tests.support.serving import serving

QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="package")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("put chromium on the PATH to test the dashboard")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[f"--disable-{name}" for name in QUIET])


def watched(browser, **options):
    """A page whose scripts must not fail, break the content policy, or ask another host for anything."""
    with browser.new_context(locale="en-GB", **options) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: faults.append(line.text) if "Content Security" in line.text else None)
        page.on(
            "request", lambda sent: re.match(r"data:|(blob:)?https?://127\.0\.0\.1:", sent.url) or faults.append(sent)
        )
        yield page
        assert faults == []


@pytest.fixture
def page(browser):
    yield from watched(browser, ignore_https_errors=True)  # The proxy's certificate is the test's own.


@pytest.fixture
def phone(browser):
    yield from watched(browser, **PHONE)


@pytest.fixture(scope="package")
def _changing(tmp_path_factory):
    store = tmp_path_factory.mktemp("changing").resolve() / "store"
    store.mkdir()
    with serving(store, "--refresh", "0.05") as server:
        yield SimpleNamespace(store=store, server=server, url=server.url)


@pytest.fixture
def changing(_changing, library, tmp_path_factory):
    """A served copy of the library's store, which the test may change."""
    aside = tmp_path_factory.mktemp("aside")
    fresh = shutil.copytree(library.store, aside / "fresh")
    if _changing.store.exists():
        _changing.store.rename(aside / "used")
    fresh.rename(_changing.store)

    def restored():
        now = _changing.server.get("/api/monitor").json()
        served = (now["status"], now["problem"]) == ("ok", None) and now["store"]
        return served and (served["version"], served["images"], len(now["runs"])) == (1, 39, 1)

    until(restored, 300)
    return _changing
