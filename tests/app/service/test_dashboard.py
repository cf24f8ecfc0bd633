"""The dashboard, in Chromium."""

import os
import re
import shutil
import subprocess

import numpy as np
import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import regionmatch as rm
from tests.app.service.conftest import MARKUP, NOT_UTF8, TOKEN
from tests.support.serving import COMMAND, serving

QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")
LONG = 300_000  # milliseconds in which a new process can compile its kernels

GIVE_FILE = """([kind, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], "a.png"));
    const Kind = kind === "paste" ? ClipboardEvent : DragEvent;
    document.body.dispatchEvent(new Kind(kind, { clipboardData: data, dataTransfer: data, bubbles: true }));
}"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("put chromium on the PATH to test the dashboard")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[f"--disable-{name}" for name in QUIET])


@pytest.fixture
def page(browser):
    """A page whose scripts must not fail, break the content policy, or ask another host for anything."""
    with browser.new_page(locale="en-GB") as page:
        faults = []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: faults.append(line.text) if "Content Security" in line.text else None)
        page.on(
            "request", lambda sent: re.match(r"data:|(blob:)?http://127\.0\.0\.1:", sent.url) or faults.append(sent)
        )
        yield page
        assert faults == []


def names(page):
    return page.locator("#hits .caption p:first-child")


def button(page, name):
    return page.get_by_role("button", name=name).first


def test_uploading_drawing_a_box_and_asking_why(page, server, library):
    page.goto(server.url)
    expect(names(page)).to_have_count(30)
    button(page, "Show more").click()
    expect(names(page)).to_have_count(39)

    with page.expect_file_chooser() as chooser:
        button(page, "Choose an image").click()
    chooser.value.set_files(library.key)
    expect(page.locator("#hits .caption").first).to_contain_text("red0.png0.000")

    expect(page.locator("#picture")).to_have_js_property("naturalWidth", 120)
    frame = page.locator("#picture").bounding_box()
    with page.expect_response(re.compile("search.*box=")) as answer:
        for share, act in ((0.7, page.mouse.down), (0.2, page.mouse.up)):
            page.mouse.move(frame["x"] + share * frame["width"], frame["y"] + share * frame["height"], steps=3)
            act()
    assert "box=24%2C18%2C84%2C63&" in answer.value.url
    hits = rm.open(library.store).search(library.image, 30, box=(24, 18, 84, 63))
    expect(page.locator("#hits .hint")).to_have_text([f"{hit.distance:.3f}" for hit in hits])

    page.locator("#hits .caption button").nth(5).click()
    expect(page.get_by_role("dialog")).to_contain_text(f"The distance, {hits[5].distance:.4f}, is the sum")
    page.get_by_role("dialog").locator("img").evaluate("image => image.decode()")
    page.keyboard.press("Escape")

    page.go_back()
    expect(page.locator("#box")).to_be_hidden()


def test_dropping_and_pasting(page, server, library):
    page.goto(server.url)
    expect(names(page)).to_have_count(30)
    for kind, colour in (("drop", "green"), ("paste", "blue")):
        page.evaluate(GIVE_FILE, [kind, list((library.photos / colour / f"{colour}3.png").read_bytes())])
        expect(names(page).first).to_have_text(f"{colour}3.png")
    page.evaluate(GIVE_FILE, ["drop", list(b"some text")])
    expect(page.get_by_role("alert")).to_contain_text("Not a JPEG")


def test_a_palette_and_a_box_by_keyboard_on_a_phone(page, server):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(server.url)
    expect(names(page)).to_have_count(30)
    button(page, "Palette").press("Enter")
    button(page, "Add green").press("Enter")
    with page.expect_response(re.compile("palette=%232e7038%3A1(&|$)")):
        page.get_by_label("Share of colour 1").press("End")
    expect(page.locator("#palette-hint")).to_contain_text("fill the whole picture")
    expect(page.locator("#hits")).to_have_attribute("aria-busy", "false")
    assert [name[:5] for name in names(page).all_text_contents()[:12]] == ["green"] * 12

    button(page, "More like").press("Enter")
    button(page, "Select a part").press("Enter")
    with page.expect_response(re.compile("similar.*box=33%2C23%2C93%2C71")):
        page.keyboard.press("ArrowRight")
        page.keyboard.press("Shift+ArrowDown")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("link", name="Monitor").press("Enter")
    expect(page.locator("#runs")).to_contain_text("39 added")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_names_stay_text(page, server, library):
    page.goto(server.url)
    page.get_by_text("Options").click()
    page.get_by_label("Only within").fill(str(library.photos / "blue"))
    page.keyboard.press("Enter")
    expect(names(page)).to_have_count(14)
    expect(names(page).first).to_have_text(MARKUP)
    shown = os.fsencode(NOT_UTF8).decode(errors="backslashreplace")
    button(page, f"More like {shown}").click()
    expect(names(page)).to_have_count(13)
    page.reload()
    expect(page.locator("#picture")).to_have_js_property("naturalWidth", 120)
    page.get_by_role("link", name="Monitor").click()
    expect(page.locator("#failures")).to_contain_text("<b>broken.jpgnot a JPEG")


def test_signing_in_and_out(page, locked):
    page.goto(locked.url)
    for token, next_shown in (("wrong", page.get_by_text("That is not the token")), (TOKEN, names(page).first)):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(next_shown).to_be_visible()
    expect(page.locator("#hits img").first).to_have_js_property("naturalWidth", 120)
    assert page.evaluate("document.cookie") == ""
    button(page, "Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()


def test_watching_a_stores_first_runs(page, library, tmp_path):
    store, many = tmp_path / "store", tmp_path / "many"
    store.mkdir()
    many.mkdir()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)).save(many / "0.png")
    for number in range(1, 15_000):  # More than the test waits for.
        os.link(many / "0.png", many / f"{number}.png")

    with serving(store, "--refresh", "0.1") as server:
        page.goto(server.url)
        expect(page.get_by_text("No job is running")).to_be_visible()
        assert "no finished run" in server.get("/api/similar?key=a").json()["error"]

        with psutil.Popen(
            [*COMMAND, "index", many, "--store", store, "--workers", "1"], stderr=subprocess.DEVNULL
        ) as run:
            try:
                measures = page.locator("#running .measures")
                expect(measures).to_contain_text(
                    re.compile(r"encodingDone, in images[1-9][\d,]* of 15,000"), timeout=LONG
                )
                expect(measures).to_contain_text(re.compile(r"Rate[\d,.]+ a secondTime left\d.*Workers1"))
                share = page.locator("progress").evaluate("bar => bar.value")
                expect(page.locator("progress")).not_to_have_js_property("value", share)
                assert page.locator("progress").evaluate("bar => bar.value") > share > 0
            finally:
                for process in [*run.children(recursive=True), run][::-1]:
                    process.kill()
        expect(page.locator("#runs .state")).to_have_text(["dead"])

        rm.build(library.photos, store, workers=1, progress=False)
        rm.evaluate(store, labels="folder", workers=1, progress=False)
        expect(page.locator("#runs .state")).to_have_text(["done", "done", "dead"])
        expect(page.locator("#figures")).to_contain_text("Images38Version1", timeout=LONG)
        curves = page.get_by_role("img", name="Precision against recall").locator("polyline")
        expect(curves).to_have_count(1)
        page.locator("#evaluations").get_by_role("checkbox").uncheck()
        expect(curves).to_have_count(0)
        page.get_by_role("link", name="Search").click()
        expect(names(page)).to_have_count(30)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
