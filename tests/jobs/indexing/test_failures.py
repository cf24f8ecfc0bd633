"""What a run that fails, wholly or in part, reports and records."""

from unittest import mock

import pytest

import regionmatch as rm
from regionmatch.index.store.store import Store
from tests.support.world import put

pytestmark = pytest.mark.usefixtures("inline")


def test_one_corrupt_file_among_those_named_one_by_one_is_listed_and_fails_nothing(photos, store):
    put(photos, {"bad.png": b"rubbish"})
    for _ in range(2):
        report = rm.build(sorted(photos.glob("*.png")), store)
        assert (report.version, report.images, [key for key, _ in report.failed]) == (1, 4, [f"{photos}/bad.png"])
    with pytest.raises(rm.SourceError, match="could be read"):
        rm.build(photos / "bad.png", store)


def test_an_image_that_ran_out_of_memory_is_tried_again(photos, store):
    class BothError(rm.ImageError, MemoryError):
        pass

    rm.build(photos, store)
    with mock.patch.object(rm.Profile, "decode_file", side_effect=BothError):
        assert "memory" in rm.build(put(photos, {"large.png": 9}), store).failed[0].reason
    assert (rm.build(photos, store).encoded, rm.status(store).failed) == (1, [])


def test_a_first_run_on_a_missing_source_leaves_a_record(photos, anywhere):
    with pytest.raises(rm.SourceError) as fault:
        rm.build(photos / "nowhere", anywhere)
    assert {"state": "failed", "error": str(fault.value)}.items() <= rm.status(anywhere).last_run.items()
    assert rm.build(photos, anywhere, profile="moments").images == 4


@pytest.mark.parametrize(("store", "dry_run"), [("unmounted/store", False), ("photos/store", False), ("store", True)])
def test_a_failed_first_run_makes_no_folder_above_the_store_and_writes_into_no_source(tmp_path, store, dry_run):
    (tmp_path / "photos").mkdir()
    with pytest.raises(rm.SourceError, match="no images"):
        rm.build(tmp_path / "photos", tmp_path / store, dry_run=dry_run)
    assert list(tmp_path.rglob("*")) == [tmp_path / "photos"]


def test_a_first_run_in_which_every_image_fails_lists_them_in_its_record(tmp_path, store):
    with pytest.raises(rm.SourceError, match="could be read"):
        rm.build(put(tmp_path / "bad", {"a.jpg": b""}), store)
    failures = rm.status(store).last_run["result"]["failures"]
    assert failures == [{"key": f"{tmp_path}/bad/a.jpg", "reason": "the file is empty"}]


@pytest.mark.parametrize("created", [True, False])
def test_a_run_that_is_interrupted_as_it_publishes_records_its_version_if_that_exists(photos, store, created):
    publish = Store.publish

    def interrupted(self, manifest):
        if created:
            publish(self, manifest)
        raise KeyboardInterrupt

    with mock.patch.object(Store, "publish", interrupted), pytest.raises(KeyboardInterrupt):
        rm.build(photos, store)
    run = rm.status(store).last_run
    assert (run["state"], run["published"]) == ("failed", 1 if created else None)
