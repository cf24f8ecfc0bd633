"""What a run encodes, and what it refuses to lose."""

import os
import shutil
from unittest import mock

import pytest

import regionmatch as rm
from regionmatch.cluster.tasks import Cluster
from regionmatch.index.sources import reading
from regionmatch.index.store.store import Store
from regionmatch.jobs.indexing import encoding, update, writing
from tests.support.making import tar
from tests.support.steps import once, stepping
from tests.support.world import age, album, contents, counts, ids, names, picture, put, tree

pytestmark = pytest.mark.usefixtures("inline")


@pytest.fixture
def built(inline, photos, store):
    return rm.build(photos, store)


@pytest.fixture
def decodes():
    """Counts the decodings, whatever the reports say."""
    with mock.patch.object(encoding, "_decode", wraps=encoding._decode) as spy:
        yield spy


def test_only_new_and_changed_images_are_decoded_and_deleted_ones_go(photos, anywhere, tmp_path, decodes):
    assert counts(rm.build(photos, anywhere)) == {"added": 4, "encoded": 4}
    (put(photos, {"new.png": 10, "1.png": 11}) / "0.png").unlink()
    assert counts(rm.build(photos, anywhere)) == {"added": 1, "changed": 1, "removed": 1, "unchanged": 2, "encoded": 2}
    assert decodes.call_count == 6
    rm.build(photos, tmp_path / "fresh")
    assert contents(anywhere) == contents(tmp_path / "fresh")


def test_a_move_a_copy_and_a_touch_are_not_decoded_again(built, photos, store, decodes):
    (put(photos, {"copy.png": 1, "2.png": 2}) / "0.png").rename(photos / "moved.png")
    assert counts(rm.build(photos, store)) == {"added": 2, "removed": 1, "moved": 1, "unchanged": 3}
    assert not decodes.called
    assert [shard.rows for shard in Store(store).latest().shards] == [4, 3]
    assert rm.build(photos, store).version == 2


def test_a_run_with_nothing_to_do_starts_nothing_and_publishes_nothing(photos, store):
    rm.build(put(photos, {"bad.jpg": b"rubbish", "note.txt": b""}), store)
    before = tree(store, but=["runs"])
    with (
        mock.patch.multiple(Cluster, start=None, map=None),
        mock.patch.object(writing, "start_children", None),
    ):
        report = rm.build(photos, store)
    assert (report.version, counts(report), len(report.failed), report.ignored) == (1, {"unchanged": 4}, 1, {".txt": 1})
    assert tree(store, but=["runs"]) == before


def test_a_dry_run_counts_and_writes_nothing(photos, store, decodes):
    assert (rm.build(photos, store, dry_run=True).images, store.exists()) == (4, False)
    rm.build(photos, store)
    (put(photos, {"new.png": 10, "1.png": 11}) / "0.png").rename(photos / "moved.png")
    before, dry = tree(store), rm.build(photos, store, dry_run=True)
    assert (tree(store), decodes.call_count) == (before, 4)
    real = rm.build(photos, store)
    assert (dry.images, counts(dry) | {"encoded": 2}) == (real.images, counts(real))


def test_excluded_images_are_dropped(built, photos, store):
    assert counts(rm.build(photos, store, exclude="[01].png")) == {"removed": 2, "unchanged": 2}


def test_removing_more_than_half_of_a_source_must_be_asked_for(built, photos, store):
    for name in "012":
        (photos / f"{name}.png").unlink()
    with pytest.raises(rm.SourceError, match=r"3 of the 4 .* `max_removed=1`"):
        rm.build(put(photos, {"new.png": 9}), store)
    assert rm.status(store).version == 1
    assert rm.build(photos, store, max_removed=0.75).images == 2


def test_an_emptied_source_loses_nothing_unless_asked(built, photos, store):
    shutil.rmtree(photos)
    with pytest.raises(rm.SourceError, match="does not exist"):
        rm.build(photos, store, max_removed=1)
    photos.mkdir()
    with pytest.raises(rm.SourceError, match="`max_removed=1`"):
        rm.build(photos, store)
    assert rm.status(store).version == 1
    assert rm.build(photos, store, max_removed=1).images == 0
    assert contents(store) == ([], [[], []])
    assert counts(rm.build(album(photos, range(2)), store)) == {"added": 2}


def test_moved_images_do_not_count_as_removed_even_if_their_source_is_left_empty(built, photos, store, tmp_path):
    photos.rename(tmp_path / "sorted")
    photos.mkdir()
    assert counts(rm.build([photos, tmp_path / "sorted"], store)) == {"added": 4, "removed": 4, "moved": 4}
    assert counts(rm.build([photos, tmp_path / "sorted"], store)) == {"unchanged": 4}


def test_a_folder_that_cannot_be_listed_removes_nothing(photos, store, monkeypatch):
    rm.build(put(photos, {"locked/a.png": 9}), store)
    opened = os.open

    def refuse(path, *arguments):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return opened(path, *arguments)

    monkeypatch.setattr(os, "open", refuse)
    with pytest.raises(rm.SourceError, match="cannot list"):
        rm.build(photos, store)
    assert rm.status(store).images == 5


def test_a_cut_off_archive_removes_nothing(photos, store):
    whole = tar({"a.png": picture(8), "b.png": picture(9)})
    rm.build(put(photos, {"0.tar": whole}), store)
    with pytest.raises(rm.SourceError, match="cut off"):
        rm.build(put(photos, {"0.tar": whole[:3072]}), store)
    assert counts(rm.build(put(photos, {"0.tar": whole}), store)) == {"unchanged": 6}


def test_a_disk_that_is_away_removes_nothing_whichever_source_recorded_it(photos, store, mount):
    unmount = mount(photos / "disk")
    rm.build(album(photos / "disk", [9]), store)
    unmount()
    with pytest.raises(rm.SourceError, match="no longer mounted"):
        rm.build(photos, store)
    assert names(store, photos) == ["disk/9.png"]


@pytest.mark.parametrize(("days", "encoded"), [(6.9, 0), (7.1, 1)])
def test_an_image_that_comes_back_within_the_grace_period_is_not_decoded(built, photos, store, days, encoded):
    age(store, 100)
    (photos / "0.png").unlink()
    rm.build(photos, store)
    rm.compact(store)
    age(store, days)
    rm.build(photos, store)
    assert rm.build(put(photos, {"back.png": 0}), store).encoded == encoded


def test_an_image_that_cannot_be_read_keeps_its_entry_and_is_tried_on_each_run(built, photos, store):
    before, _ = contents(store), put(photos, {"0.png": 10})
    with mock.patch.object(reading, "_fetch", side_effect=OSError(5, "Input/output error")) as fetch:
        for _ in range(2):
            fetch.reset_mock()
            report = rm.build(photos, store)
            assert (report.version, report.failed) == (2, [(f"{photos}/0.png", "input/output error")])
            assert (fetch.called, counts(report)) == (True, {"unchanged": 3})
    assert contents(store) == before
    assert counts(rm.build(photos, store)) == {"changed": 1, "unchanged": 3, "encoded": 1}
    assert rm.status(store).failed == []


def test_an_undecodable_file_keeps_its_entry_until_it_or_the_decoders_change(built, photos, store, decodes):
    def tries(**options):
        decodes.reset_mock()
        report = rm.build(photos, store, **options)
        assert (report.images, [key for key, _ in report.failed]) == (4, [f"{photos}/0.png"])
        return decodes.call_count, report.version

    put(photos, {"0.png": picture(0)[:99]})
    assert [tries(), tries(), tries(retry_failed=True)] == [(1, 2), (0, 2), (1, 2)]
    put(photos, {"0.png": b""})
    assert tries() == (1, 3)
    with (
        mock.patch.object(update, "decoder_versions", str),
        mock.patch.object(writing, "decoder_versions", return_value="2"),
    ):
        assert tries() == (1, 4)


def test_a_source_with_no_readable_image_fails_the_run_and_the_others_are_indexed(photos, store, tmp_path):
    with pytest.raises(rm.SourceError, match=r"no image of .*bad could be read"):
        rm.build([photos, put(tmp_path / "bad", {"a.jpg": b""})], store)
    assert rm.status(store).images == 4


def test_overlapping_sources_and_other_spellings_index_each_image_once(photos, store, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(album(photos / "in", [9]).parent)
    monkeypatch.chdir(tmp_path)
    sources = ["photos/in/9.png", "photos/", "link", "./photos/in", f"file://{photos}", put(photos, {"a.txt": b""})]
    assert counts(rm.build([*sources, "photos/a.txt"], store)) == {"added": 5, "encoded": 5}
    assert rm.status(store).sources == [str(photos), f"{photos}/in", f"{photos}/in/9.png"]
    assert [rm.build(source, store).version for source in sources] == [1] * 6


def test_a_source_inside_an_excluded_folder_keeps_its_images(photos, store):
    rm.build(album(photos / "in", [9]), store)
    assert rm.build(photos, store, exclude="in").images == 5


def test_ids_follow_the_list_without_decoding(built, photos, store, tmp_path):
    def run(rows):
        return counts(rm.build(put(tmp_path, {"l.csv": b"url,id\n" + rows}) / "l.csv", store))

    assert run(b"photos/0.png,a\nphotos/1.png,b\n") == {"changed": 2}
    assert rm.build(photos, store).version == 2
    assert run(b"photos/0.png,b\n") == {"changed": 1}
    assert ids(store) == {f"{photos}/{n}.png": "b" if n == 0 else None for n in range(4)}


def test_two_runs_at_once_both_take_effect_and_decode_each_file_once(photos, anywhere, tmp_path, decodes):
    with stepping(once("publish", lambda: rm.build(album(tmp_path / "others", [9]), anywhere))):
        report = rm.build(put(photos, {"bad.jpg": b"rubbish"}), anywhere, retry_failed=True)
    assert (report.version, report.images, counts(report), len(report.failed)) == (2, 5, {"added": 4, "encoded": 4}, 1)
    assert decodes.call_count == 6


def test_the_loser_of_a_race_looks_at_the_source_again(built, photos, store):
    (put(photos, {"1.png": 10}) / "0.png").unlink()
    with stepping(once("publish", lambda: rm.build(put(photos, {"0.png": 0, "1.png": 11}), store))):
        report = rm.build(photos, store)
    assert (report.version, counts(report)) == (2, {"unchanged": 4, "encoded": 1})
    assert rm.open(store).search(picture(11), k=1)[0].distance == 0


def test_a_store_has_one_profile(built, photos, store):
    with pytest.raises(rm.StoreError, match="has profile default, not moments"):
        rm.build(photos, store, profile="moments")


def test_the_prefilter_grows_by_files_and_is_trained_again_when_outgrown_or_damaged(tmp_path, store, monkeypatch):
    monkeypatch.setattr(writing, "SHARD_IMAGES", 512)
    monkeypatch.setattr(writing, "FEWEST_IMAGES", 512)

    def grow(seeds):
        rm.build(album(tmp_path / "many", seeds), store)
        return Store(store).latest().prefilter

    first, second = grow(range(500)), grow([500])
    assert set(first.files()) < set(second.files())
    assert len(second.parts) == 2
    (store / second.model.name).write_bytes(b"spoilt")
    third = grow([501])
    assert third.model != second.model
    (store / third.parts[0].file.name).unlink()
    report = rm.verify(store, repair=True)
    assert ([fault["file"] for fault in report.damaged], report.dropped) == ([third.parts[0].file.name], [])
    assert rm.verify(store).damaged == []
    assert grow(range(502, 760)).trained_on == 760
