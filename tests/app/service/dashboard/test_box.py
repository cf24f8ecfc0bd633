"""The box on the query's picture, by mouse and by touch."""

import re
from urllib.parse import quote

from playwright.sync_api import expect

from tests.app.service.dashboard.steps import button, drag, expect_box, held, spot, visit
from tests.support.hosts import until


def test_dragging_inside_a_box_tightens_it(page, server, library):
    visit(page, server, key=library.key, box=[10, 10, 110, 80])
    with page.expect_response(re.compile("similar.*box=30%2C25%2C50%2C60&")):
        drag(page, spot(page, 30, 25), spot(page, 50, 60))
    expect_box(page, 30, 25, 50, 60)


def test_handles_resize_a_box_and_its_middle_moves_it(page, server, library):
    visit(page, server, key=library.key, box=[20, 20, 100, 70])
    for start, end, box in (
        ((20, 20), (30, 10), (30, 10, 100, 70)),
        ((100, 40), (90, 5), (30, 10, 90, 70)),
        ((60, 70), (60, 120), (30, 10, 90, 90)),
        ((60, 50), (119, 45), (60, 5, 120, 85)),
        ((120, 45), (40, 45), (40, 5, 60, 85)),
    ):
        drag(page, spot(page, *start), spot(page, *end))
        expect_box(page, *box)
    page.go_back()
    expect_box(page, 60, 5, 120, 85)


def test_a_finger_drags_a_handle(phone, server, library):
    visit(phone, server, key=library.key, box=[20, 20, 100, 70])
    screen = phone.context.new_cdp_session(phone)
    for kind, points in (("Start", [(103, 73)]), ("Move", [(90, 65)]), ("Move", [(73, 53)]), ("End", [])):
        touches = [dict(zip("xy", spot(phone, *point), strict=True)) for point in points]
        screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touches})
    expect_box(phone, 20, 20, 70, 50)
    expect(phone).to_have_url(re.compile(quote("[20,20,70,50]")))


def test_no_box_is_drawn_while_another_picture_loads(page, server, library):
    visit(page, server, key=library.key)
    corners = spot(page, 10, 10), spot(page, 50, 50)
    late = held(page, re.compile("thumbnail.*side=720"))
    button(page, "More like").click()
    until(lambda: page.evaluate("1") and late)
    drag(page, *corners)
    late[0].continue_()
    expect(page.locator("#picture")).to_be_visible()
    assert "box" not in page.url
    expect(page.locator("#box")).to_be_hidden()
