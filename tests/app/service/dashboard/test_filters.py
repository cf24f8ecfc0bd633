"""Showing attributes, and filtering by them."""

import re

from playwright.sync_api import expect

from tests.app.service.dashboard.steps import button, cards, names, visit


def add_filter(page, column, comparison, value):
    page.get_by_label("Attribute", exact=True).select_option(column)
    page.get_by_label("Comparison").select_option(comparison)
    page.get_by_label("Value", exact=True).fill(value)
    page.keyboard.press("Enter")


def test_filters_narrow_the_hits_survive_a_reload_and_go_one_at_a_time(page, server, library):
    visit(page, server, key=library.key)
    add_filter(page, "range", "=", "Green")
    expect(cards(page)).to_have_count(12)
    add_filter(page, "price", ">=", "21")
    expect(names(page)).to_have_text(["green11.png"])
    page.reload()
    expect(page.locator("#hits .summary")).to_have_text(["Green · 21"])
    add_filter(page, "range", "=", "Blue")
    expect(cards(page)).to_have_count(2)
    button(page, "Remove: price>=21").click()
    expect(cards(page)).to_have_count(24)


def test_values_are_suggested_and_a_wrong_one_is_explained(page, server):
    visit(page, server)
    page.get_by_label("Attribute", exact=True).select_option("range")
    field, suggestions = page.get_by_label("Value", exact=True), page.locator("#values option")
    field.focus()
    expect(suggestions).to_have_count(4)
    field.fill("gre")
    expect(suggestions).to_have_count(1)  # A check of one element fails at once if it finds several.
    expect(suggestions).to_have_attribute("value", "Green")
    add_filter(page, "price", "<", "cheap")
    expect(page.locator("#search-problem")).to_contain_text("'cheap' is not a number")
    button(page, "Remove: price<cheap").click()
    add_filter(page, "price", "<", "0")
    expect(page.locator("#no-hits")).to_have_text("No image passes the filters.")


def test_an_images_details_give_its_colours_and_filter_by_a_value_that_looks_like_markup(page, server, library):
    visit(page, server, about=library.key)
    expect(page.get_by_role("list", name="Colours").get_by_role("listitem").first).to_contain_text("%")
    visit(page, server, about="sku-1")
    page.get_by_role("dialog").get_by_role("button", name="<b>a=b</b>").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.locator("#hits .summary")).to_have_text(["<b>a=b</b>"])


def test_a_long_integer_is_shown_with_all_its_digits(page, server):
    described = {"colours": [], "attributes": {"gtin": 1234567890123456789}}
    page.route(re.compile(r"api/image\?"), lambda route: route.fulfill(json=described))
    visit(page, server, about="sku-1")
    expect(page.get_by_role("dialog").get_by_role("definition")).to_have_text("1234567890123456789")
