"""Whatever happens to a store, searches through its prefilter find the nearest images, and `status` says how often."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import regionmatch as rm
from regionmatch.index.prefilter.embedding import Embedding
from regionmatch.index.prefilter.index import Prefilter
from regionmatch.index.prefilter.model import embed_rows
from regionmatch.index.prefilter.truth import true_neighbours
from regionmatch.index.store.store import Store
from regionmatch.jobs.core import prefilter, publishing, recall as checking
from tests.support.crowds import archive, drawing, near_blank, pictures, placeholder, recall, smooth
from tests.support.world import in_this_thread

QUIET = {"workers": 1, "progress": False}


def add(store, kind, seeds, shard_images=1000):
    source = archive(store.with_name(f"{kind.__name__}-{seeds[0]}.tar"), pictures(kind, seeds))
    with in_this_thread(shard_images):
        rm.build(source, store, **QUIET)
    return source


def assert_recall_holds(store, *kinds):
    for kind in kinds:
        measured = recall(rm.open(store), pictures(kind, range(90_000, 90_060)).values())
        assert measured >= 0.99
        assert rm.status(store).prefilter["recall"] == pytest.approx(measured, abs=0.01)


def entry(store):
    return Store(store).latest().prefilter


def spoil(store, **fields):
    """Publish a version whose prefilter visits too few lists, and claims to miss nothing."""
    latest = Store(store).latest()
    spoilt = replace(latest.prefilter, probes=5, recall=1.0, **fields)
    assert Store(store).publish(replace(latest, version=latest.version + 1, prefilter=spoilt))
    assert recall(rm.open(store), pictures(smooth, range(90_000, 90_040)).values()) < 0.98


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    add(store := tmp_path_factory.mktemp("recall") / "store", smooth, range(1500))
    return store


@pytest.fixture
def store(built, tmp_path):
    return shutil.copytree(built, tmp_path / "store")


@pytest.mark.parametrize("crowd", [placeholder, near_blank])
def test_recall_holds_for_pictures_that_follow_a_crowd_and_once_it_is_forgotten(crowd, tmp_path):
    first = add(store := tmp_path / "store", crowd, range(1200))
    add(store, smooth, range(590))
    assert_recall_holds(store, smooth, crowd)
    assert rm.status(store).prefilter["candidates"] < 590
    rm.forget(first, store, **QUIET)
    rm.compact(store, grace_days=0, **QUIET)
    assert_recall_holds(store, smooth)


def test_a_crowd_hides_nothing_behind_it_and_its_ties_come_in_key_order(store):
    [copied] = pictures(smooth, [7]).values()
    for name in "ba":
        rm.build(archive(store.with_name(f"{name}.tar"), {f"{at}.png": copied for at in range(330)}), store, **QUIET)
    collection = rm.open(store)
    assert collection.search(copied, prefilter=True) == collection.search(copied, exhaustive=True)
    beside = [hit for hit in collection.search(copied, k=700) if hit.distance > 0]
    assert recall(collection, map(collection.signature, beside)) >= 0.99


def test_recall_holds_through_small_runs_of_other_content(store):
    for run in range(4):
        add(store, drawing, range(140 * run, 140 * (run + 1)))
    assert_recall_holds(store, drawing, smooth)


def test_a_check_falls_due_by_the_number_of_changes_and_trains_again_if_recall_is_short(store):
    spoil(store)
    before = entry(store)
    add(store, smooth, range(2000, 2060))
    assert "checking" not in rm.status(store).last_run["stages"]
    assert entry(store).model == before.model
    add(store, smooth, range(2060, 2120))
    assert entry(store).model != before.model
    assert_recall_holds(store, smooth)


def test_a_large_store_gets_several_index_files_and_later_runs_leave_the_full_ones_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(prefilter, "_FILE_ROWS", 300)
    monkeypatch.setattr(prefilter, "_TASK_ROWS", (70, 70))
    monkeypatch.setattr(publishing, "merged", lambda job, draft, eager: draft)
    add(store := tmp_path / "store", smooth, range(600), 100)
    before = entry(store).parts
    add(store, smooth, range(600, 690), 100)
    assert [sum(part.shards.values()) for part in entry(store).parts] == [300, 300, 90]
    assert entry(store).parts[:2] == before
    snapshot = rm.open(store).snapshot
    opened = snapshot.once(Prefilter)
    vectors = embed_rows(opened.model.embedding, snapshot, snapshot.rows)
    assert np.mean(opened.table_of_candidates(vectors, 1, 1, None).rows[:, 0] == snapshot.rows) > 0.95


def test_a_sound_prefilter_is_checked_and_kept(store):
    before = entry(store)
    add(store, smooth, range(2000, 2120))
    assert (entry(store).model, entry(store).checked_at) == (before.model, 120)


def test_a_prefilter_that_was_never_checked_is_measured_by_the_next_run(store):
    spoil(store, checked_at=None)
    add(store, smooth, [2000])
    assert_recall_holds(store, smooth)


def test_calibration_looks_no_further_than_the_most_candidates_that_a_search_takes(store, monkeypatch):
    reaches = []

    def all_needed(snapshot, reach, rows):
        reaches.append(reach)
        return np.full((len(rows), 1, 10, 2), reach)

    monkeypatch.setattr(checking, "needs", all_needed)
    monkeypatch.setattr(checking, "first_reach", lambda _: 100)
    monkeypatch.setattr(checking, "_MOST_CANDIDATES", 550)
    spoil(store, checked_at=None)
    add(store, smooth, [2000])
    assert sorted(set(reaches)) == [100, 400, 550]
    assert_recall_holds(store, smooth)


def test_searches_are_right_even_if_no_training_is_any_good(tmp_path, monkeypatch):
    def noise(self, profile, signatures):
        seeds = (signatures.image(at).ravel() for at in range(signatures.images))
        return np.array([np.random.default_rng(seed[:16]).normal(size=64) for seed in seeds], np.float32)

    monkeypatch.setattr(Embedding, "vectors", noise)
    add(store := tmp_path / "store", smooth, range(600))
    assert_recall_holds(store, smooth)


def test_the_true_neighbours_of_a_check_are_those_of_a_scan_whatever_the_prefilter_offers(built):
    collection = rm.open(built)
    snapshot = collection.snapshot
    [misleading] = embed_rows(snapshot.once(Prefilter).embedding, snapshot, snapshot.rows[-1:])
    for row in range(0, 1500, 300):
        true = true_neighbours(snapshot, row, misleading[None], 200, snapshot.rows)
        scanned = [hit for hit in collection.similar(snapshot.key(row), k=50) if hit.distance >= true.floor]
        assert list(map(snapshot.key, true.rows)) == [hit.key for hit in scanned[:10]]
