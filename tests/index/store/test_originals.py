"""A stored image's file is read again only if it is the one that was indexed."""

import os
import pickle
import tarfile

import pytest

import regionmatch as rm
from regionmatch.index.store.originals import original_of, read_originals
from tests.app.service.conftest import picture


def originals(store):
    snapshot = rm.open(store).snapshot
    return pickle.loads(pickle.dumps([original_of(snapshot, row) for row in snapshot.rows]))


@pytest.fixture
def files(tmp_path):
    """Six pictures of one size."""
    (tmp_path / "photos").mkdir()
    for seed, path in enumerate(paths := [tmp_path / "photos" / f"{number}.bmp" for number in range(6)]):
        picture((40 * seed, 9, 9), seed).save(path)
    return paths


def test_only_the_indexed_bytes_are_given(files, tmp_path):
    rm.build(files[0].parent, tmp_path / "store", workers=1, progress=False)
    kept, replaced, grown, linked, piped, gone = files
    replaced.write_bytes(kept.read_bytes())
    grown.write_bytes(grown.read_bytes() + b"\0")
    for path in (linked, piped, gone):
        path.unlink()
    linked.symlink_to(kept)
    os.mkfifo(piped)
    first, *others = stored = originals(tmp_path / "store")
    found = list(read_originals(stored))
    assert first.read() == found[0] == kept.read_bytes()
    for original, error, cause in zip(others, found[1:], ["has changed"] * 3 + ["cannot read"] * 2, strict=True):
        assert isinstance(error, rm.ReadError)
        assert cause in str(error)
        with pytest.raises(rm.ReadError, match=cause):
            original.read()


def test_a_member_is_found_wherever_its_archive_holds_it_now(files, tmp_path):
    def pack(**members):
        with tarfile.open(tmp_path / "photos.tar", "w") as archive:
            for name, path in members.items():
                archive.add(path, f"{name}.bmp")

    pack(a=files[0], b=files[1], c=files[2])
    rm.build(tmp_path / "photos.tar", tmp_path / "store", workers=1, progress=False)
    pack(new=files[3], b=files[4], a=files[0], other=files[5])
    moved, replaced, gone = originals(tmp_path / "store")
    assert moved.read() == files[0].read_bytes()
    for original, cause in ((replaced, "has changed"), (gone, "no such member")):
        with pytest.raises(rm.ReadError, match=cause):
            original.read()
