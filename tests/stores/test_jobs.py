"""Stores of every released format come through each job whole, on disk and on S3.

The first job that writes to a store is the one that migrates it, so each job takes a fresh copy of the full store.
"""

import pytest

import regionmatch as rm
from tests.stores.frozen import (
    ANYWHERE,
    FULL,
    PLAIN,
    QUIET,
    each,
    newest_manifest,
    read_files,
    stored_rows,
    unpack,
    write_file,
)


def repair_finds_nothing(frozen, store):
    report = rm.verify(store, repair=True, **QUIET)
    assert (report.ok, report.damaged, report.dropped, report.unnamed) == (True, [], [], 0)
    assert rm.status(store).images == len(frozen.signatures)


def index_finds_nothing(frozen, store, images):
    report = frozen.index(store, images)
    assert (report.added, report.changed, report.removed, report.encoded) == (0, 0, 0, 0)
    assert report.unchanged == report.images == len(frozen.signatures)


def relocate_to(frozen, store, images):
    assert rm.relocate(frozen.root, images, store, **QUIET).moved == len(frozen.signatures)
    frozen.root = str(images)


def spoil(frozen, store, name):
    """Flip a bit in the middle of one of the store's files."""
    data = bytearray(frozen.files[name])
    data[len(data) // 2] ^= 1
    write_file(store, name, bytes(data))


@each(PLAIN, ANYWHERE)
def test_a_store_of_each_profile_survives_every_job_in_turn(frozen, store, images):
    repair_finds_nothing(frozen, store)
    index_finds_nothing(frozen, store, images)
    relocate_to(frozen, store, images)
    rm.compact(store, grace_days=0, **QUIET)
    assert stored_rows(read_files(store), frozen.root) == frozen.rows

    [source] = frozen.sources
    report = rm.forget(frozen.key(source), store, **QUIET)
    assert (report.removed, report.images) == (len(frozen.signatures), 0)
    assert frozen.index(store, images).encoded == 0  # The forgotten rows are still in their shard.
    frozen.check(store, images)


@each(FULL)
def test_a_repair_of_a_sound_store_drops_nothing(frozen, store, images):
    repair_finds_nothing(frozen, store)
    frozen.check(store, images)


@each(FULL, ANYWHERE)
def test_a_repair_of_the_prefilter_keeps_every_image(frozen, store, images):
    name = max(name for name in frozen.files if name.startswith("prefilter/"))
    spoil(frozen, store, name)
    report = rm.verify(store, repair=True, **QUIET)
    assert (report.repaired, [fault["file"] for fault in report.damaged], report.dropped) == (True, [name], [])
    frozen.check(store, images)


@each(FULL)
def test_a_repair_drops_only_the_damaged_shard_and_index_restores_it(frozen, store, images):
    shard = min(newest_manifest(frozen.files)["shards"], key=lambda shard: shard["rows"])
    spoil(frozen, store, f"shards/{shard['name']}/regions/c.0.0")
    with pytest.raises(rm.DamageError), rm.open(store) as collection:
        collection.search(images / "queries/scene.png", exhaustive=True)
    assert len(rm.verify(store, repair=True, **QUIET).dropped) == shard["rows"]
    assert frozen.index(store, images).added == shard["rows"]
    frozen.check(store, images)


@each(FULL, ANYWHERE)
def test_index_decodes_no_unchanged_image(frozen, store, images, real_cluster):
    index_finds_nothing(frozen, store, images)
    repair_finds_nothing(frozen, store)
    frozen.check(store, images)


@each(FULL)
def test_index_decodes_only_a_new_image_and_removes_only_a_deleted_one(folder, frozen, store, tmp_path):
    images = unpack(folder.parent / "images.tar.gz", tmp_path / "images")
    (images / "photos/2023/060.png").unlink()
    write_file(images, "photos/new.png", (images / "gallery/crowded.png").read_bytes())
    report = frozen.index(store, images)
    assert (report.added, report.changed, report.removed, report.encoded) == (1, 0, 1, 1)

    (images / "photos/new.png").unlink()
    assert frozen.index(store, images).removed == 1
    frozen.remove(["photos/2023/060.png"])
    frozen.check(store, images)


@each(FULL, ANYWHERE)
def test_compact_keeps_every_image_when_it_deletes_the_old_shards(frozen, store, images):
    report = rm.compact(store, grace_days=0, **QUIET)
    assert (report.shards, report.images) == (1, len(frozen.signatures))
    assert not any(name.startswith("shards/") for name in read_files(store).keys() & frozen.files)
    frozen.check(store, images)
    repair_finds_nothing(frozen, store)
    index_finds_nothing(frozen, store, images)


@each(FULL, ANYWHERE)
def test_forgetting_a_list_keeps_the_images_of_other_sources_without_their_ids(frozen, store, images):
    report = rm.forget(frozen.key("catalogue.csv"), store, **QUIET)
    listed = [name for name in frozen.signatures if name.startswith("products/")]
    assert (report.removed, report.kept) == (len(listed), 2)
    frozen.remove(listed)
    frozen.sources.remove("catalogue.csv")
    frozen.ids.clear()
    del frozen.failures["products/missing.png"]
    frozen.check(store, images)
    repair_finds_nothing(frozen, store)


@each(FULL)
def test_forgetting_an_archive_keeps_the_member_that_a_list_names(frozen, store, images):
    rm.forget(frozen.key("archive.tar"), store, **QUIET)
    frozen.remove(name for name in frozen.signatures if name.startswith("archive.tar/") and name not in frozen.ids)
    frozen.sources.remove("archive.tar")
    del frozen.failures["archive.tar/members/text.png"]
    frozen.check(store, images)


@each(FULL, ANYWHERE)
def test_relocate_changes_only_the_start_of_each_key(frozen, store, images):
    relocate_to(frozen, store, images)
    frozen.check(store, images)
    repair_finds_nothing(frozen, store)
    index_finds_nothing(frozen, store, images)
