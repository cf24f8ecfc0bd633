"""The Search page from end to end."""

import os
import re

from playwright.sync_api import expect

import regionmatch as rm
from tests.app.service.conftest import MARKUP, NOT_UTF8, TOKEN
from tests.app.service.dashboard.steps import button, filter_by, held, names, upload, visit
from tests.support.hosts import until

GIVE_FILE = """([kind, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], "a.png"));
    const Kind = kind === "paste" ? ClipboardEvent : DragEvent;
    document.body.dispatchEvent(new Kind(kind, { clipboardData: data, dataTransfer: data, bubbles: true }));
}"""


def test_uploading_drawing_a_box_and_asking_why(page, server, library):
    page.goto(server.url)
    expect(names(page)).to_have_count(30)
    button(page, "Show more").click()
    expect(names(page)).to_have_count(39)

    upload(page, library.key)
    expect(page.locator("#hits .caption").first).to_contain_text("red0.pngRed0.000")

    expect(page.locator("#picture")).to_have_js_property("naturalWidth", 120)
    frame = page.locator("#picture").bounding_box()
    with page.expect_response(re.compile("search.*box=")) as answer:
        for share, act in ((0.7, page.mouse.down), (0.2, page.mouse.up)):
            page.mouse.move(frame["x"] + share * frame["width"], frame["y"] + share * frame["height"], steps=3)
            act()
    assert "box=24%2C18%2C84%2C63&" in answer.value.url
    hits = rm.open(library.store).search(library.image, 30, box=(24, 18, 84, 63))
    expect(page.locator("#hits .distance")).to_have_text([f"{hit.distance:.3f}" for hit in hits])

    page.locator("#hits .why").nth(5).click()
    expect(page.get_by_role("dialog")).to_contain_text(f"The distance, {hits[5].distance:.4f}, is the sum")
    page.get_by_role("dialog").locator("img").evaluate("image => image.decode()")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()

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


def test_a_palette_and_a_box_by_keyboard_on_a_phone(phone, server):
    page = phone
    visit(page, server, backdrop=True)
    expect(names(page)).to_have_count(30)
    button(page, "Palette").press("Enter")
    button(page, "Add green").press("Enter")
    with page.expect_response(re.compile("palette=green%3A1(&|$)")):
        page.get_by_label("Share of colour 1").press("End")
    expect(page.locator("#palette-hint")).to_contain_text("fill the whole picture")
    expect(page.locator("#hits")).to_have_attribute("aria-busy", "false")
    assert [name[:5] for name in names(page).all_text_contents()[:12]] == ["green"] * 12

    button(page, "More like").press("Enter")
    expect(button(page, "Select a part")).to_be_enabled()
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
    filter_by(page, str(library.photos / "blue"))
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


def test_a_search_is_tried_again_once_the_network_is_back(page, server, library):
    visit(page, server)
    expect(names(page)).to_have_count(30)
    page.context.set_offline(True)
    button(page, "More like green0.png").click()
    expect(page.locator("#search-problem")).to_contain_text("does not answer")
    expect(names(page)).to_have_count(0)
    page.context.set_offline(False)
    expect(names(page).first).to_contain_text("green")
    expect(page.locator("#picture")).to_have_js_property("naturalWidth", 120)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_thumbnail_that_was_refused_for_load_comes_later(page, server):
    page.route(re.compile("thumbnail.*blue0"), lambda route: route.fulfill(status=429, json={"error": "busy"}), times=2)
    visit(page, server)
    expect(button(page, "More like blue0.png").locator("img")).to_have_js_property("naturalWidth", 120)


def test_a_late_answer_to_an_earlier_query_is_not_shown(page, server, library):
    late = held(page, re.compile("similar.*red0"))
    visit(page, server, key=library.key)
    until(lambda: page.evaluate("1") and late)
    visit(page, server, key=str(library.photos / "green/green0.png"))
    expect(names(page).first).to_contain_text("green")
    late[0].continue_()
    button(page, "Show more").click()
    expect(names(page)).to_have_count(38)
    expect(names(page).first).to_contain_text("green")


def test_an_upload_that_is_too_large_is_refused_once(page, server, library, tmp_path):
    (tmp_path / "large.png").write_bytes(library.image + bytes(20_000_000))
    visit(page, server)
    upload(page, tmp_path / "large.png")
    expect(page.get_by_role("alert")).to_contain_text("MB")
    expect(page.get_by_role("alert")).not_to_contain_text("Trying again")


def test_a_palettes_colour_goes_from_a_name_to_a_shade_and_back(page, server):
    page.goto(server.url)
    button(page, "Palette").click()
    button(page, "Add green").click()
    name = page.get_by_label("Name of colour 1")
    expect(name).to_have_value("green")
    with page.expect_response(re.compile("palette=%23123456%3A")):
        page.get_by_label("Colour 1", exact=True).fill("#123456")
    expect(name).to_have_value("")
    with page.expect_response(re.compile("palette=navy%3A")):
        name.select_option("navy")
    page.reload()
    expect(name).to_have_value("navy")
