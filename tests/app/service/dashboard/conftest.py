"""The dashboard, in Chromium."""

import shutil
from types import SimpleNamespace

import pytest

from tests.support.browser import chromium, watched
from tests.support.hosts import until
from tests.support.serving import serving

LOOPBACK = r"data:|(blob:)?https?://127\.0\.0\.1:"
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="package")
def browser():
    yield from chromium()


@pytest.fixture
def page(browser):
    yield from watched(browser, LOOPBACK, ignore_https_errors=True)  # The proxy's certificate is the test's own.


@pytest.fixture
def phone(browser):
    yield from watched(browser, LOOPBACK, **PHONE)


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
