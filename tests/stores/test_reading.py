"""Stores of every released format open as they are, and each profile still gives their signatures.

If one of these tests fails, change the code and not the frozen files: users have stores just like them.
"""

import json

import regionmatch as rm
from tests.stores.frozen import (
    ANYWHERE,
    FOLDERS,
    FULL,
    PLAIN,
    PROFILES,
    QUIET,
    each,
    newest_manifest,
    read_files,
    stored_rows,
)


def test_every_format_up_to_the_newest_frozen_one_has_each_profile_and_a_full_store():
    formats = {folder.parent.name for folder in FOLDERS}
    assert formats == {f"format-{number}" for number in range(1, len(formats) + 1)} | {"format-1"}
    for name in formats:
        stores = {folder.name for folder in FOLDERS if folder.parent.name == name}
        assert stores >= PROFILES | {"full"}


@each(FULL)
def test_the_full_store_has_every_feature_of_its_format(frozen):
    assert frozen.ids
    assert frozen.failures
    assert any(".tar/" in name for name in frozen.signatures)
    assert any(shard["removed"] for shard in newest_manifest(frozen.files)["shards"])
    assert frozen.prefilter["candidates"] < len(frozen.signatures) / 2  # Otherwise a forced prefilter would scan.
    records = [json.loads(data) for name, data in frozen.files.items() if name.startswith("runs/")]
    assert {record["state"] for record in records} == {"done", "failed"}


@each(FOLDERS, ANYWHERE)
def test_a_frozen_store_gives_its_hits_and_no_byte_of_it_changes(frozen, store, images):
    frozen.check(store, images)
    status = rm.status(store)
    assert (status.version, status.prefilter) == (frozen.version, frozen.prefilter)
    assert f"runs/{status.last_run['id']}.json" == max(name for name in frozen.files if name.endswith("-index.json"))
    assert read_files(store) == frozen.files


@each(PLAIN + FULL)
def test_a_new_store_of_the_same_images_has_the_frozen_signatures(frozen, images, tmp_path):
    sources = [images / source for source in frozen.sources]
    rm.build(sources, tmp_path / "new", profile=frozen.profile, **QUIET)
    rows = stored_rows(read_files(tmp_path / "new"), images)
    assert {name: {"regions": row["regions"], "moments": row["moments"]} for name, row in rows.items()} == (
        frozen.signatures
    )
    assert rows == frozen.rows


@each(FOLDERS)
def test_each_profile_gives_the_frozen_regions(frozen, images):
    for name, signature in frozen.signatures.items():
        regions = rm.segment(images / name, profile=frozen.profile, set=frozen.parameters).signature.regions
        assert regions.tolist() == signature["regions"], name


@each(FOLDERS)
def test_each_frozen_image_is_at_distance_zero_from_itself(frozen, store, images):
    with rm.open(store, threads=1) as collection:
        for name in frozen.signatures:
            [hit] = collection.search(images / name, within=[frozen.key(name)])
            assert (hit.key, hit.distance) == (frozen.key(name), 0)
