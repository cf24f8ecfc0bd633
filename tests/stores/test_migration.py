"""The first job that publishes a version migrates a store to the newest format."""

import os
from unittest import mock

from PIL import Image

import regionmatch as rm
from regionmatch.index.store.manifest import FORMAT
from regionmatch.jobs.indexing import filling, reuse
from tests.stores.frozen import PLAIN, each, unpack
from tests.support.steps import die_at, no_grace, steps_of
from tests.support.world import in_this_thread, snapshot

DEFAULT = [folder for folder in PLAIN if folder.name == "default" and folder.parent.name == "format-1"]


def sizes(frozen, store):
    held = snapshot(store)
    pairs = zip(held.column("width", held.rows).tolist(), held.column("height", held.rows).tolist(), strict=True)
    return {frozen.name(held.key(row)): pair for row, pair in zip(held.rows, pairs, strict=True)}


@each(DEFAULT)
def test_a_migration_killed_at_any_write_leaves_a_store_that_answers_and_the_next_run_completes_it(
    frozen, store, images, tmp_path
):
    assert (rm.status(store).format, set(sizes(frozen, store).values())) == (1, {(0, 0)})
    query = frozen.key(min(frozen.signatures))
    hits = list(rm.open(store).similar(query))
    formats, examined = set(), []
    with no_grace(), in_this_thread(len(frozen.signatures) // 2 + 1):
        steps = len(steps_of(lambda: frozen.index(store, images)))
        frozen.check(store, images)
        expected = sizes(frozen, store)
        assert all(sorted(size) == sorted(Image.open(images / name).size) for name, size in expected.items())
        for number in range(steps):
            copy = unpack(frozen.archive, tmp_path / str(number))
            die_at(number, lambda: frozen.index(copy, images))  # noqa: B023
            assert list(rm.open(copy).similar(query)) == hits
            formats.add(rm.status(copy).format)
            with mock.patch.object(filling, "_from_whole", wraps=filling._from_whole) as spy:
                assert frozen.index(copy, images).encoded == 0
            examined.append(spy.call_count)
            assert (rm.status(copy).format, sizes(frozen, copy), rm.verify(copy).damaged) == (FORMAT, expected, [])
    assert formats == {1, FORMAT}
    assert examined == sorted(examined, reverse=True)  # What a killed run finished is not read again.
    assert len(set(examined)) > 2


@each(DEFAULT)
def test_a_file_replaced_under_its_size_and_time_before_the_migration_is_encoded_again(folder, frozen, store, tmp_path):
    images = unpack(folder.parent / "images.tar.gz", tmp_path / "images")
    small, large = sorted(map(images.joinpath, frozen.signatures), key=os.path.getsize)[:: len(frozen.signatures) - 1]
    before = large.stat()
    large.write_bytes(small.read_bytes().ljust(before.st_size, b"\0"))
    os.utime(large, ns=(before.st_atime_ns, before.st_mtime_ns))
    with mock.patch.object(reuse, "_first_run_time", return_value=large.stat().st_ctime_ns):
        report = frozen.index(store, images)
    assert (report.changed, report.encoded) == (1, 1)
    found = sizes(frozen, store)
    assert found[str(large.relative_to(images))] == found[str(small.relative_to(images))]
