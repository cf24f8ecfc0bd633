"""What a user does on the page, and reads from it."""

import json
from urllib.parse import quote

from playwright.sync_api import expect

import regionmatch as rm
from tests.support.world import in_this_thread

LONG = 300_000  # milliseconds in which a new process can compile its kernels


def visit(page, server, **query):
    page.goto(f"{server.url}/#search/{quote(json.dumps(query))}")


def cards(page):
    return page.locator("#hits li")


def names(page):
    return page.locator("#hits .caption > :first-child")


def button(page, name):
    return page.get_by_role("button", name=name).first


def upload(page, path):
    with page.expect_file_chooser() as chooser:
        button(page, "Choose an image").click()
    chooser.value.set_files(path)


def filter_by(page, text):
    page.get_by_text("Options").click()
    page.get_by_label("Only within").fill(text)


def spot(page, x, y):
    """Where a pixel of the 120 × 90 query picture is on the screen."""
    expect(page.locator("#picture")).to_have_js_property("naturalWidth", 120)
    frame = page.locator("#picture").bounding_box()
    return frame["x"] + x / 120 * frame["width"], frame["y"] + y / 90 * frame["height"]


def drag(page, start, end):
    for place, act in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(*place, steps=3)
        act()


def expect_box(page, left, top, right, bottom):
    expect(page.locator("#box")).to_have_attribute("aria-label", f"Box from {left}, {top} to {right}, {bottom}")


def figure(page, name):
    return page.locator("#figures > div").filter(has_text=name).locator("dd")


def held(page, pattern):
    """Hold back the requests that match. The list gains each one's route."""
    routes = []
    page.route(pattern, lambda route: routes.append(route))
    return routes


def run(job, *arguments, **options):
    """Run one of `rm`'s jobs, with no cluster."""
    with in_this_thread():
        return getattr(rm, job)(*arguments, progress=False, **options)
