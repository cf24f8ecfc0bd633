"""The address holds the state, so a reload, Back and a link all show what the user saw."""

import json
import re
import shutil
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.app.service.dashboard.steps import (
    button,
    cards,
    expect_box,
    held,
    names,
    upload,
    visit,
)
from tests.support.hosts import until


def test_an_upload_and_its_box_survive_a_reload(page, server, library, tmp_path):
    visit(page, server)
    upload(page, shutil.copy(library.key, tmp_path))
    button(page, "Select a part").click()
    (tmp_path / "red0.png").unlink()
    page.reload()
    expect(page.locator("#results-title")).to_have_text("Containing that part")
    expect_box(page, 30, 23, 90, 68)
    expect(names(page)).to_have_count(30)
    expect(page.locator("#query-name")).to_have_text("red0.png")


def test_a_link_to_another_browsers_upload_says_so(page, server):
    visit(page, server, upload="1-elsewhere", name="holiday.jpg")
    expect(page.get_by_role("alert")).to_contain_text("Choose it again")
    expect(page.locator("#query-name")).to_have_text("holiday.jpg")
    expect(button(page, "Choose an image")).to_be_visible()


def test_a_cut_off_or_mistyped_address_says_so_and_shows_the_rest(page, server):
    whole = quote(json.dumps({"palette": [["#2e7038", 40]]}))
    odd = ({"palette": 3}, {"palette": [["red"]]}, {"box": [1]}, {"key": {}}, {"shown": -1}, {"constructor": 1}, None)
    for text in (whole[:-5], whole[:-1], *(quote(json.dumps(query)) for query in odd)):
        page.goto(f"{server.url}/#search/{text}")
        expect(page.get_by_role("alert")).to_contain_text("cut off or mistyped")
        expect(names(page)).to_have_count(30)
        page.get_by_role("link", name="Search").click()
        expect(page.get_by_role("alert")).to_have_count(0)


def test_back_and_a_reload_return_to_the_same_hits_at_the_same_place(phone, server):
    visit(phone, server)
    button(phone, "Show more").click()
    late = cards(phone).nth(36).get_by_role("button").first
    late.scroll_into_view_if_needed()
    top = phone.evaluate("scrollY")
    late.click()
    expect(phone.locator("#picture")).to_be_visible()
    assert phone.evaluate("scrollY") == 0 < top
    for step in (phone.go_back, phone.reload):
        step()
        expect(names(phone)).to_have_count(39)
        expect(phone.locator("html")).to_have_js_property("scrollTop", top)
        expect(late).to_be_focused()


@pytest.mark.parametrize(
    ("address", "route", "early", "late"),
    [("search", "attributes", "#hits li", "#filter"), ("monitor", "failures", "#runs td", "#failures li")],
)
def test_a_reload_returns_to_its_place_once_the_last_answer_has_come(phone, server, address, route, early, late):
    phone.goto(f"{server.url}/#{address}")
    for part in (early, late):
        expect(phone.locator(part).first).to_be_visible()
    top = phone.evaluate("scrollTo(0, 300), scrollY")
    until(lambda: phone.evaluate("history.state?.place.top") == top)
    asked = held(phone, re.compile(f"api/{route}"))
    phone.reload()
    expect(phone.locator(early).first).to_be_visible()
    until(lambda: phone.evaluate("1") and asked)
    assert phone.evaluate("scrollY") == 0 < top
    phone.unroute_all()
    expect(phone.locator(late).first).to_be_visible()
    expect(phone.locator("html")).to_have_js_property("scrollTop", top)


def test_switching_between_image_palette_and_monitor_keeps_both_queries(page, server, library):
    visit(page, server, key=library.key, box=[10, 10, 60, 60], backdrop=True)
    button(page, "Palette").click()
    button(page, "Add green").click()
    expect(names(page).first).to_contain_text("green")
    page.get_by_role("button", name="Image", exact=True).click()
    expect_box(page, 10, 10, 60, 60)
    expect(page.locator("#results-title")).to_have_text("Containing that part")
    for link in ("Monitor", "Search"):
        page.get_by_role("link", name=link).click()
        page.reload()
    button(page, "Palette").click()
    expect(page.get_by_label("Share of colour 1")).to_have_value("40")
    expect(names(page).first).to_contain_text("green")


def test_a_share_that_gave_way_comes_back(page, server):
    visit(page, server, palette=[["#f1c40f", 40], ["#2457b0", 30], ["#111111", 20]])
    shares = page.locator("#colours .n")
    for colour, percent, shown in (
        (1, 95, (95, 2, 2)),
        (1, 40, (40, 30, 20)),
        (1, 70, (70, 17, 12)),
        (3, 5, (70, 17, 5)),
    ):
        page.get_by_label(f"Share of colour {colour}").fill(str(percent))
        expect(shares).to_have_text([f"{share}%" for share in shown])
