"""The slider between meaning and colour, on a neural store whose vectors came from a table."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from tests.app.service.dashboard.steps import button, names, run, upload, visit
from tests.support.serving import serving

VECTORS = {"red/red0.png": [1.0, 0], "blue/blue4.png": [1.0, 0], "red/red3.png": [0, 1.0]}


@pytest.fixture(scope="module")
def neural(library, tmp_path_factory):
    """A server on which red0 has the meaning of blue4, and the colour of red3."""
    folder, files = tmp_path_factory.mktemp("neural"), [str(library.photos / name) for name in VECTORS]
    pq.write_table(pa.table({"file": files, "clip": list(VECTORS.values())}), table := folder / "vectors.parquet")
    run("build", files, folder / "store", profile="neural", set="vectors=clip", attributes=table)
    with serving(folder / "store") as server:
        yield server


def test_the_slider_moves_between_meaning_and_colour_and_survives_a_reload(page, neural, library):
    visit(page, neural, key=library.key)
    slider = page.get_by_role("slider", name="Colour weight")
    expect(slider).to_have_value("0.5")
    slider.press("End")
    expect(names(page)).to_have_text(["red3.png", "blue4.png"])
    slider.press("Home")
    expect(names(page)).to_have_text(["blue4.png", "red3.png"])
    page.reload()
    expect(slider).to_have_value("0")
    expect(page.locator("#hits .caption").first).to_contain_text("0.000")
    button(page, "Remove: Colour weight: 0").click()
    expect(slider).to_have_value("0.5")


def test_an_upload_that_can_have_no_vector_is_matched_by_colour_and_says_so(page, neural, library):
    visit(page, neural, colour_weight=0)
    upload(page, library.key)
    expect(names(page)).to_have_text(["red0.png", "red3.png", "blue4.png"])
    expect(page.get_by_text("Searching by colour alone")).to_be_visible()
    expect(page.locator("#balance")).to_be_hidden()
    expect(page.locator("#chips li")).to_have_count(0)
    button(page, "Why").click()
    expect(page.get_by_role("dialog").locator("img")).to_be_visible()


def test_a_store_without_vectors_has_no_slider(page, server, library):
    visit(page, server, key=library.key)
    expect(names(page).first).to_contain_text("red")
    expect(page.locator("#balance")).to_be_hidden()
