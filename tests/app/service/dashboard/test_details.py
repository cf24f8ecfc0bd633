"""The dialog that gives an image's path, and says why it matched."""

import base64
import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from tests.app.service.dashboard.steps import (
    button,
    visit,
)


def test_back_closes_an_explanation_and_keeps_the_query(page, server, library):
    visit(page, server)
    button(page, "More like green0.png").click()
    for close in (page.go_back, button(page, "Close").click, lambda: page.keyboard.press("Escape")):
        button(page, "Why").click()
        expect(page.get_by_role("dialog")).to_contain_text("The distance")
        close()
        expect(page.get_by_role("dialog")).to_be_hidden()
        expect(page.locator("#results-title")).to_have_text("Similar images")
    page.go_back()
    expect(page.locator("#results-title")).to_have_text("Browse")


def test_a_phone_gets_a_palettes_explanation_in_its_own_colours_and_large_letters(phone, server):
    visit(phone, server, palette=[["#f1c40f", 30], ["#2457b0", 60]])
    button(phone, "Why").tap()
    dialog = phone.get_by_role("dialog")
    drawing = Image.open(io.BytesIO(base64.b64decode(dialog.locator("img").get_attribute("src").partition(",")[2])))
    dots = dialog.locator(".dot").evaluate_all("dots => dots.map(dot => dot.style.background)")
    assert set(dots) == {"rgb(241, 196, 15)", "rgb(36, 87, 176)"}
    inked = (np.asarray(drawing) < 128).any(axis=(1, 2))
    first_caption = np.argmin(inked[np.argmax(inked) :])  # The rows of ink before the first blank one.
    assert first_caption * dialog.locator("img").bounding_box()["width"] / drawing.width >= 10
    assert dialog.evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth")


def test_a_path_is_seen_and_copied_by_touch_and_by_keyboard(phone, server, library):
    phone.context.grant_permissions(["clipboard-read"])
    visit(phone, server, key=library.key)
    expect(phone.locator("#query-name")).to_have_text("red0.png")
    for name, key, use in (
        ("Details of red1.png", str(library.photos / "red/red1.png"), lambda it: it.tap()),
        ("Details of the query", library.key, lambda it: it.press("Enter")),
    ):
        use(button(phone, name))
        expect(phone.get_by_role("dialog").get_by_text(key)).to_be_visible()
        use(button(phone, "Copy path"))
        expect(button(phone, "Copied")).to_be_visible()
        assert phone.evaluate("navigator.clipboard.readText()") == key
        use(button(phone, "Close"))
        expect(phone.get_by_role("dialog")).to_be_hidden()
