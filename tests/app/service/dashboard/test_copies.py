"""Asking for copies on the Search page."""

import numpy as np
from playwright.sync_api import expect

from tests.app.service.dashboard.steps import LONG, button, cards, upload
from tests.app.service.test_copies import CROP, archive  # noqa: F401
from tests.support.editing import jpeg, sample


def test_copies_are_listed_with_their_changes_and_the_querys_outline(page, archive, tmp_path):  # noqa: F811
    (tmp_path / "crop.jpg").write_bytes(CROP)
    (tmp_path / "absent.jpg").write_bytes(jpeg(sample("chelsea.png")))
    page.goto(archive.server.url)
    upload(page, tmp_path / "crop.jpg")
    button(page, "Find copies").click()
    expect(page.locator("#hits .changes:visible")).to_have_text(["cropped", "cropped, mirrored"], timeout=LONG)
    points = page.locator("#hits .outline polygon").first.get_attribute("points")
    corners = [point.split(",") for point in points.split()]
    np.testing.assert_allclose(np.array(corners, float), [(80, 0), (240, 0), (240, 160), (80, 160)], atol=1)

    button(page, "Find copies").click()
    expect(cards(page)).to_have_count(3)
    expect(page.locator("#hits .outline")).to_have_count(0)

    page.go_back()
    page.locator("#file").set_input_files(tmp_path / "absent.jpg")
    expect(page.locator("#no-hits")).to_have_text("The store holds no copy or edit of this image.")
