"""Ways in which uploads, or a job that reads them, could be lost."""

import shutil
from unittest import mock

import pytest

import regionmatch as rm
from regionmatch.index.store import store as stores
from regionmatch.index.store.store import Store
from regionmatch.jobs.live.changes import prepared
from regionmatch.jobs.live.writing import Publisher
from regionmatch.jobs.tables import neighbours
from tests.support.steps import Killed, once, stepping
from tests.support.uploading import uploads_of
from tests.support.world import picture

pytestmark = pytest.mark.usefixtures("inline")


def test_a_late_writer_that_takes_the_hinted_number_does_not_roll_the_store_back(store, tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "_HINT_EVERY", 2)
    with rm.writer(store, uploads=tmp_path / "new") as other:
        other.add(picture(9), "first")

        def overtake():
            other.add(picture(10), "a")
            other.add(picture(11), "b")
            rm.compact(store, grace_days=0)

        with stepping(once("publish", overtake)), rm.writer(store, uploads=tmp_path / "new") as late:
            assert late.add(picture(12), "c").version == 5
    assert sorted(uploads_of(store)) == ["a", "b", "c", "first"]


def test_lost_records_count_as_removals_and_a_killed_writers_removal_does_not(store, tmp_path):
    records = tmp_path / "new/regionmatch-uploads/records"
    with rm.writer(store, uploads=tmp_path / "new") as writer:
        writer.add(picture(1), "a")
        writer.remove("a")
        assert list(records.iterdir()) == []
        writer.add(picture(2), "a")
        with mock.patch.object(Store, "publish", side_effect=Killed), pytest.raises(Killed):
            writer.remove("a")
        assert rm.build(tmp_path / "new", store).removed == 1
        writer.add(picture(3), "b")
    shutil.rmtree(records)
    with pytest.raises(rm.SourceError, match="max_removed"):
        rm.build(tmp_path / "new", store)


def test_uploads_that_were_prepared_together_cannot_pass_the_limit_on_attributes(store, tmp_path):
    publisher = Publisher(store, tmp_path / "new")
    changes = [prepared(publisher.newest(), picture(1), id, {f"{id}{n}": n for n in range(60)}, None) for id in "ab"]
    first, second = map(publisher.submit, changes)
    publisher.close()
    assert (first.result().id, type(second.exception())) == ("a", rm.UsageError)
    assert rm.build(tmp_path / "new", store).images == 1


def test_a_job_keeps_the_files_of_the_store_that_it_runs_against(photos, store, tmp_path):
    rm.build(photos, store)
    with rm.writer(tmp_path / "other", uploads=tmp_path / "new") as writer:
        writer.add(picture(10), "a")

        def swept_first(*arguments, write=neighbours.write_table):
            writer.add(picture(11), "b")
            rm.compact(tmp_path / "other", grace_days=0)
            return write(*arguments)

        with mock.patch.object(neighbours, "write_table", swept_first):
            rm.neighbours(store, tmp_path / "out.csv", against=tmp_path / "other")
    assert (tmp_path / "out.csv").read_text().count(',"a",') == 4


def test_a_repair_does_not_take_swept_versions_for_damage(photos, store, tmp_path):
    rm.build(photos, store)
    with rm.writer(store, uploads=tmp_path / "new") as writer:
        for seed in range(10, 13):
            writer.add(picture(seed), seed)
    for version in 2, 3, 4:
        (store / f"manifests/{version:08d}.json").unlink()
    (store / "manifests/00000004.json").write_text("{")
    report = rm.verify(store, repair=True)
    assert ([fault["file"] for fault in report.damaged], report.went_back_to) == (["manifests/00000004.json"], 1)
    assert rm.build(tmp_path / "new", store).images == 7
