"""Evaluations on the Monitor page."""

import re

import numpy as np
from playwright.sync_api import expect

from regionmatch.index.store.runs import Run
from regionmatch.index.store.store import Store
from tests.app.service.dashboard.steps import run


def rows(page):
    return page.locator("#evaluations tbody tr")


def lines(page):
    """How many points each line over time joins."""
    drawn = page.get_by_role("img", name="over time").locator("polyline").all()
    return sorted(count for line in drawn if (count := len(line.get_attribute("points").split())) > 1)


def test_each_evaluation_names_its_protocol_and_only_like_joins_like(page, changing, library):
    gallery = [str(path) for path in library.photos.glob("*/*[0-5].png")]
    differing = {
        "uniform weights": {"weights": "uniform"},
        "own hit included": {"include_self": True},
        "a sample of 9, seed 0": {"queries": 9},
        "a sample of 9, seed 1": {"queries": 9, "seed": 1},
        r"gallery: a list \w+": {"gallery": gallery},
        r"gallery: a list \w{6}": {"gallery": gallery[1:]},
    }
    for options in ({}, *differing.values(), {}):
        run("evaluate", changing.store, **options)
    page.goto(f"{changing.url}/#monitor")
    words = ["", *(f", {text}" for text in reversed(differing)), ""]
    expect(rows(page).locator(".protocol")).to_have_text([re.compile(f"^labels: folder{text}$") for text in words])
    assert lines(page) == [2]


def test_every_distance_has_its_precision(page, changing):
    def flat(query, other):
        return np.ones((len(query.regions), len(other.regions)))

    report = run("evaluate", changing.store, distance=[None, flat])
    page.goto(f"{changing.url}/#monitor")
    expected = [f"{scores.precision_at[10]:.3f}" for scores in report.distances.values()]
    expect(rows(page).locator("td:last-child")).to_have_text(expected)
    assert expected[0] != expected[1]


def leave_evaluation(record, mean):
    """End an evaluation with a result that has no protocol, and the precision of its first distance only."""
    curve = [{"retrieved": 1, "precision": 1, "recall": 0.1}, {"retrieved": 9, "precision": 0.5, "recall": 1}]
    scores = {"map": mean, "curve": curve}
    figures = {"version": 1, "images": 39, "queries": 38, "precision_at": {"1": 0.9, "10": 0.8}, "distance": "a"}
    record.record["result"] = scores | figures | {"distances": {"a": scores}, "labels": "folder", "expand": False}
    record.end()


def test_an_evaluation_that_ends_after_a_later_one_appears_and_older_records_show(page, changing):
    earlier, later = (Run(Store(changing.store), "evaluate") for _ in range(2))
    earlier.begin()
    later.begin()
    leave_evaluation(later, 0.25)
    page.goto(f"{changing.url}/#monitor")
    expect(rows(page)).to_have_count(1)
    leave_evaluation(earlier, 0.75)
    expect(rows(page)).to_have_text([re.compile(f"not recorded.*{mean}00.9000.800") for mean in (0.25, 0.75)])
    assert lines(page) == []
