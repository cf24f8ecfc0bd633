"""The grid shows one list: that of one query, on one version."""

import re

from playwright.sync_api import expect

import regionmatch as rm
from tests.app.service.conftest import COLOURS, picture
from tests.app.service.dashboard.steps import button, filter_by, held, names, run, visit
from tests.support.hosts import until


def test_show_more_after_typing_a_folder_does_not_mix_two_lists(page, server, library):
    visit(page, server)
    expect(names(page)).to_have_count(30)
    filter_by(page, str(library.photos / "green"))
    late = held(page, re.compile("images.*green"))
    button(page, "Show more").hover()
    page.mouse.down()
    until(lambda: page.evaluate("1") and late)  # Leaving the field has begun the search.
    page.mouse.up()
    page.unroute_all()
    expect(names(page)).to_have_text([re.compile("^green")] * 12)


def test_show_more_after_a_new_version_repeats_no_hit(page, changing, library, tmp_path):
    visit(page, changing, key=library.key)
    expect(names(page)).to_have_count(30)
    polls = held(page, re.compile("api/monitor"))  # So the page does not yet know of the version.
    for number in range(5):
        picture(COLOURS["red"], 200 + number).save(tmp_path / f"new{number}.png")
    run("build", tmp_path, changing.store)
    until(lambda: changing.server.get("/api/status").json()["version"] == 2)
    button(page, "Show more").click()
    hits = rm.open(changing.store).similar(library.key, 60)
    expect(page.locator("#hits .distance")).to_have_text([f"{hit.distance:.3f}" for hit in hits])
    assert len(set(names(page).all_text_contents())) == len(hits) == 43
    until(lambda: page.evaluate("1") and polls)
    page.unroute_all()
    expect(page.locator("#summary")).to_have_text("44 images · version 2")


def test_a_file_that_was_edited_and_indexed_again_shows_its_new_picture(page, changing, tmp_path):
    picture(COLOURS["red"], 0).save(file := tmp_path / "edited.png")
    picture(COLOURS["red"], 1).save(other := tmp_path / "other.png")
    run("build", tmp_path, changing.store)
    visit(page, changing, key=str(file), within=str(tmp_path))
    shown = page.locator("#picture"), page.locator("#hits img")
    for image in shown:
        expect(image).to_have_js_property("naturalWidth", 120)
    for path in (file, other):
        picture(COLOURS["blue"], 2).resize((60, 45)).save(path)
    run("build", tmp_path, changing.store)
    for image in shown:
        expect(image).to_have_js_property("naturalWidth", 60)


def test_a_folder_is_found_by_its_name_at_any_depth_and_in_any_case(page, changing, tmp_path):
    for seed, folder in enumerate(("2019/Beach", "2020/beach", "2020/beach/dunes", "2020/beaches")):
        (tmp_path / folder).mkdir(parents=True)
        picture(COLOURS["blue"], seed).save(tmp_path / folder / f"{seed}.png")
    run("build", tmp_path, changing.store)
    visit(page, changing)
    expect(page.locator("#summary")).to_contain_text("version 2")
    page.get_by_text("Options").click()
    for typed, found in (("BEACH", "012"), ("dunes ", "2"), ("2019/beach/", "0"), (f" {tmp_path}/2020/Beach ", "12")):
        page.get_by_label("Only within").fill(typed)
        page.keyboard.press("Enter")
        expect(names(page)).to_have_text([f"{seed}.png" for seed in found])
    page.get_by_label("Only within").fill("each")
    page.keyboard.press("Enter")
    expect(page.locator("#no-hits")).to_have_text("No image is within each.")


def test_subfolders_are_suggested_and_the_filter_stays_in_view(page, server):
    visit(page, server)
    filter_by(page, "GRE")
    suggestions = page.get_by_role("list", name="Folders").get_by_role("button")
    expect(suggestions).to_have_text([re.compile("^green .*photos12$")])
    suggestions.click()
    page.get_by_text("Options").click()
    expect(names(page)).to_have_count(12)
    button(page, "Within …/photos/green").click()
    expect(names(page)).to_have_count(30)


def test_long_names_show_where_they_differ(phone, changing, tmp_path):
    for number in range(3):
        name = f"summer-catalogue-2026-studio-session-final-take{number}-retouched-for-the-web-large-format.png"
        picture(COLOURS["red"], number).save(tmp_path / name)
    run("build", tmp_path, changing.store)
    visit(phone, changing, within=str(tmp_path))
    expect(names(phone)).to_have_text([re.compile(f"^summer.*take{number}") for number in range(3)])
    assert names(phone).evaluate_all("all => all.every(name => name.scrollWidth <= name.clientWidth)")
