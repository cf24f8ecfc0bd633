"""Chromium, and pages that are watched for faults."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")


def chromium():
    """Yields the browser to a fixture. Keep its scope narrow, since Playwright runs an event loop meanwhile."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("put chromium on the PATH to test pages")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[f"--disable-{name}" for name in QUIET])


def watched(browser, allowed, **options):
    """Yields a page whose scripts must not fail, break the content policy, or ask for a URL that is not `allowed`."""
    with browser.new_context(locale="en-GB", **options) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: faults.append(line.text) if "Content Security" in line.text else None)
        page.on("request", lambda sent: re.match(allowed, sent.url) or faults.append(sent.url))
        yield page
        assert faults == []
