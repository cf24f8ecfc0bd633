import gzip
import io
import os
import subprocess
import tarfile

import numpy as np
import pytest
from hypothesis import given, strategies as st

from regionmatch.index.errors import ReadError, SourceError
from regionmatch.index.sources import archives
from regionmatch.index.sources.listing import list_source
from regionmatch.index.sources.reading import read_location, read_many
from tests.support.making import names, tar, write

SHARD = {f"{n:03}.{end}": bytes([n + 1]) * (700 * n + 1) for n in range(4) for end in ("jpg", "txt", "json")}
IMAGES = {name: data for name, data in SHARD.items() if name.endswith("jpg")}


def test_a_folder_includes_the_members_of_its_archives(tmp_path):
    write(
        tmp_path, {"0.tar": tar(SHARD), "0.parquet": b"", "dir.tar/1.TAR": tar({"in.tar/a.png": b"a"}), "z.jpg": b"z"}
    )
    listing = list_source(tmp_path)
    assert names(tmp_path) == [*(f"0.tar/{name}" for name in IMAGES), "dir.tar/1.TAR/in.tar/a.png", "z.jpg"]
    assert listing.ignored == {".txt": 4, ".json": 4, ".parquet": 1}
    expected = [*IMAGES.values(), b"a", b"z"]
    assert list(read_many(listing.entries)) == [read_location(key) for key in listing.entries.keys] == expected
    assert list(read_many(listing.entries.take([3, 0, 5, 1]))) == [expected[n] for n in (3, 0, 5, 1)]
    assert list_source(tmp_path / "0.tar").kind == "archive"
    assert list(read_many(list_source(tmp_path / "0.tar/002.jpg").entries)) == [SHARD["002.jpg"]]
    with pytest.raises(ReadError, match="no such member"):
        read_location(tmp_path / "0.tar/9.jpg")


NAMES = st.lists(st.text("aé \udce9=\n", min_size=1, max_size=40), min_size=1, max_size=3).map(
    lambda p: "/".join(p) + ".jpg"
)


@given(st.dictionaries(NAMES, st.binary(max_size=1100), max_size=5), st.sampled_from([0, 1, 2]))
def test_members_are_those_that_were_written_in_any_format(tmp_path_factory, members, kind):
    try:
        data = tar(members, kind)
    except ValueError:  # A name is too long for this format.
        data = tar(members)
    path = write(tmp_path_factory.mktemp("tar"), {"a.tar": data}) / "a.tar"
    assert dict(zip(names(path), read_many(list_source(path).entries), strict=True)) == members


def test_names_stay_inside_and_the_last_of_two_counts(tmp_path):
    members = {"./a.jpg": b"1", "a.jpg": b"2", "../b.jpg": b"3", "/c.jpg": b"4", "._a.jpg": b"", ".git/d.jpg": b""}
    path = write(tmp_path, {"a.tar": tar(members)}) / "a.tar"
    with tarfile.open(path, "a") as archive:
        for name, kind in ("hard.jpg", tarfile.LNKTYPE), ("soft.jpg", tarfile.SYMTYPE), ("dir.jpg", tarfile.DIRTYPE):
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, "./a.jpg"
            archive.addfile(member)
    assert names(path) == ["a.jpg", "b.jpg", "c.jpg", "hard.jpg"]
    assert list(read_many(list_source(path).entries)) == [b"2", b"3", b"4", b"2"]
    assert names(path, exclude=["[bc].jpg"]) == ["a.jpg", "hard.jpg"]


@pytest.mark.parametrize("kind", [tarfile.USTAR_FORMAT, tarfile.PAX_FORMAT])
def test_an_archive_that_is_cut_anywhere_fails_the_listing(tmp_path, kind):
    data = tar(SHARD, kind)
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        end = archive.getmembers() and archive.offset
    for length in range(0, end + 512, 256):
        with pytest.raises(SourceError, match=r"a\.tar is cut off"):
            list_source(write(tmp_path, {"a.tar": data[:length]}))


def test_an_archive_that_hides_members_behind_damage_fails_the_listing(tmp_path):
    data = tar(SHARD, tarfile.USTAR_FORMAT)
    for damaged in data[:1024] + b"x" + data[1025:], data[:1024] + bytes(512) + data[1536:], gzip.compress(data):
        with pytest.raises(SourceError, match="damaged"):
            list_source(write(tmp_path, {"a.tar": damaged}))


def test_a_rewritten_archive_changes_its_stamps_and_is_not_read_by_old_offsets(tmp_path):
    before = list_source(write(tmp_path, {"a.tar": tar(SHARD)})).entries
    os.utime(tmp_path / "a.tar", (4, 4))
    assert list(read_many(before)) == list(IMAGES.values())  # as on a worker that has its own copy
    write(tmp_path, {"a.tar": tar({"new.jpg": b"n"} | SHARD)})
    os.utime(tmp_path / "a.tar", (5, 5))
    assert not set(before.stamps) & set(list_source(tmp_path).entries.stamps)
    assert {str(result) for result in read_many(before)} == {"the archive changed after it was listed"}


def test_an_archive_replaced_under_its_old_date_changes_its_stamps(tmp_path):
    stamps = []
    for members in SHARD, {"big.txt": bytes(20_000)} | SHARD:
        os.utime(write(tmp_path, {"a.tar": tar(members)}) / "a.tar", (5, 5))
        stamps.append(list_source(tmp_path).entries.stamps[0])
    assert stamps[0] != stamps[1]


def test_a_large_archive_is_scanned_again_only_when_it_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("REGIONMATCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(archives, "REMEMBER_FROM", 0)
    scans, scan = [], archives.tar.read_members
    monkeypatch.setattr(archives.tar, "read_members", lambda file: scans.append(file) or scan(file))
    top = write(tmp_path / "top", {"a.tar": tar(SHARD | {"caf\udce9.jpg": b"c"})})
    first, second = ([np.asarray(column).tolist() for column in list_source(top).entries] for _ in range(2))
    assert (first, len(scans)) == (second, 1)
    [note] = (tmp_path / "cache/archives").iterdir()
    os.truncate(note, 30)
    assert ([np.asarray(column).tolist() for column in list_source(top).entries], len(scans)) == (first, 2)
    os.truncate(top / "a.tar", 2048)
    with pytest.raises(SourceError, match="cut off"):
        list_source(top)


@pytest.mark.parametrize("kind", ["gnu", "posix", "ustar", "v7"])
def test_what_the_tar_command_writes_lists_as_its_folder_does(tmp_path, kind):
    deep = {} if kind == "v7" else {f"{'d' * 80}/{'n' * 80}.jpg": b"deep"}
    top = write(tmp_path / "top", SHARD | deep)
    os.link(top / "001.jpg", top / "hard.jpg")
    subprocess.run(["tar", f"--format={kind}", "-cf", tmp_path / "a.tar", "-C", top, "."], check=True)
    assert names(tmp_path / "a.tar") == names(top)
    assert list(read_many(list_source(tmp_path / "a.tar").entries)) == list(read_many(list_source(top).entries))


@pytest.mark.parametrize(
    "kind", ["--format=gnu", *(f"--format=pax --sparse-version={v}" for v in ("0.0", "0.1", "1.0"))]
)
def test_sparse_members_are_read_with_their_holes(tmp_path, kind):
    top = write(tmp_path / "top", {"a.jpg": b"first", "z.jpg": b"last"})
    for name, islands in ("hole.bmp", 0), ("few.bmp", 2), ("é" * 90 + ".bmp", 60):
        with (top / name).open("wb") as file:
            for island in range(islands):
                file.seek(island * 16_384)
                file.write(bytes([island + 1]) * 5000)
            file.truncate(2**20 + 7)
    archive = tmp_path / "a.tar"
    subprocess.run(["tar", "-S", "--hole-detection=raw", *kind.split(), "-cf", archive, "-C", top, "."], check=True)
    assert archive.stat().st_size < 2**20
    assert names(archive) == names(top)
    entries, expected = list_source(archive).entries, list(read_many(list_source(top).entries))
    assert list(read_many(entries)) == expected
    assert read_location(archive / "few.bmp") == (top / "few.bmp").read_bytes()
    os.utime(archive, (4, 4))
    assert list(read_many(entries)) == expected  # as on a worker that has its own copy


def test_a_large_archive_replaced_under_its_size_and_time_is_listed_afresh(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "cache_folder", lambda name: tmp_path / name)
    monkeypatch.setattr(archives, "REMEMBER_FROM", 0)
    for name in "a.jpg", "b.jpg":
        os.utime(write(tmp_path, {"new.tar": tar({name: b"1"})}) / "new.tar", (5, 5))
        assert names((tmp_path / "new.tar").replace(tmp_path / "a.tar")) == [name]
