"""The Monitor page: unknown, none and failed each look different."""

import os
import re
import shutil
import subprocess

import numpy as np
import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect

import regionmatch as rm
from tests.app.service.conftest import COLOURS, picture
from tests.app.service.dashboard.steps import LONG, figure, names, run
from tests.support.serving import COMMAND, serving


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
        ) as job:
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
                for process in [*job.children(recursive=True), job][::-1]:
                    process.kill()
        expect(page.locator("#runs .state")).to_have_text(["dead"])

        run("build", library.photos, store)
        run("evaluate", store)
        expect(page.locator("#runs .state")).to_have_text(["done", "done", "dead"])
        expect(page.locator("#figures")).to_contain_text("Images38Version1", timeout=LONG)
        curves = page.get_by_role("img", name="Precision against recall").locator("polyline")
        expect(curves).to_have_count(1)
        page.locator("#evaluations").get_by_role("checkbox").uncheck()
        expect(curves).to_have_count(0)
        page.get_by_role("link", name="Search").click()
        expect(names(page)).to_have_count(30)
    expect(page.locator("#problem")).to_contain_text("does not answer")


def test_first_runs_that_fail_are_shown_with_their_images(page, tmp_path):
    (store := tmp_path / "store").mkdir()
    (photos := tmp_path / "photos").mkdir()
    with serving(store, "--refresh", "0.05") as server:
        page.goto(server.url)
        expect(figure(page, "Last indexed")).to_have_text("never")
        expect(page.locator("#failures")).to_have_text("No image has failed.")

        with pytest.raises(rm.Error):
            run("build", tmp_path / "missing", store)
        expect(page.locator("#runs tbody tr")).to_have_text([re.compile("failed.*missing")])

        for name in ("a.jpg", "b.jpg"):
            (photos / name).write_text("no image")
        with pytest.raises(rm.Error):
            run("build", photos, store)
        expect(figure(page, "Failed images")).to_have_text("2")
        expect(page.locator("#failures li")).to_have_text([re.compile(rf"{name}\.jpgnot a JPEG") for name in "ab"])
        assert "regionmatch_failed_images 2.0" in server.get("/metrics").text


def test_a_run_that_publishes_and_then_fails_gives_its_version(page, changing, tmp_path):
    for folder in ("good", "bad"):
        (tmp_path / folder).mkdir()
    picture(COLOURS["red"], 200).save(tmp_path / "good/a.png")
    (tmp_path / "bad/a.jpg").write_text("no image")
    with pytest.raises(rm.Error):
        run("build", [tmp_path / "good", tmp_path / "bad"], changing.store)
    page.goto(f"{changing.url}/#monitor")
    expect(page.locator("#runs tbody tr").first).to_have_text(re.compile("failed.*no image of.*published version 2"))


def test_a_store_that_is_taken_away_keeps_its_history_and_is_not_called_idle(page, changing, tmp_path):
    page.goto(f"{changing.url}/#monitor")
    expect(page.locator("#running")).to_have_text("No job is running.")
    changing.store.rename(tmp_path / "away")
    expect(page.locator("#problem")).to_contain_text("is gone")
    expect(page.locator("#running")).to_contain_text("Unknown")
    expect(page.locator("#evaluations")).to_contain_text("Unknown")
    expect(figure(page, "Last indexed")).to_have_text(re.compile("just now|ago"))
    expect(page.locator("#runs")).to_contain_text("39 added")


def test_a_service_that_has_not_opened_its_store_knows_of_no_figures(page, own_store):
    shutil.rmtree(own_store / "runs")
    next(own_store.glob("manifests/*")).unlink()
    (own_store / "manifests/00000001.json").write_text("{")
    with serving(own_store, states=["failed"]) as server:
        page.goto(f"{server.url}/#monitor")
        expect(page.locator("#figures dd")).to_have_text(["unknown"] * 5)
        expect(page.locator("#failures")).to_contain_text("Unknown")


def test_a_store_rebuilt_at_the_same_version_shows_its_own_failures(page, changing, tmp_path):
    page.goto(f"{changing.url}/#monitor")
    expect(page.locator("#failures")).to_contain_text("broken.jpg")
    (photos := tmp_path / "photos").mkdir()
    picture(COLOURS["red"], 0).save(photos / "good.png")
    (photos / "another.jpg").write_text("no image")
    run("build", photos, tmp_path / "store")
    changing.store.rename(tmp_path / "old")
    (tmp_path / "store").rename(changing.store)
    expect(page.locator("#failures li")).to_have_text([re.compile(r"another\.jpg")])


def test_damage_is_a_failure_until_a_repair_says_what_it_dropped(page, changing):
    next(changing.store.glob("shards/*/regions/c*")).rename(changing.store.with_name("lost"))
    assert not run("verify", changing.store).ok
    page.goto(f"{changing.url}/#monitor")
    newest = page.locator("#runs tbody tr").first
    expect(newest.locator(".state")).to_have_text("failed")
    expect(page.locator("#problem")).to_contain_text("1 damaged file")
    dropped = run("verify", changing.store, repair=True).dropped
    expect(newest).to_contain_text(f"repaired 1 damaged file and dropped {len(dropped)} image")
    expect(page.locator("#problem")).to_be_hidden()
