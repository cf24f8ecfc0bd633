import os
import shutil

import pytest

from regionmatch.index.errors import ImageError, ReadError, SourceError
from regionmatch.index.images.limits import MAX_BYTES
from regionmatch.index.sources.listing import list_source
from regionmatch.index.sources.reading import read_location, read_many
from tests.support.making import names, write


def test_a_folder_gives_its_images_and_counts_the_rest(tmp_path):
    images = sorted(["a.JPG", "a/a.JPG", "a-b.png", "é/写真.WebP", os.fsdecode(b"caf\xe9.tif"), "x.jpg/in.heic"])
    passed = ["#recycle", ".git", "a/@eaDir", "old.rm", "store"]
    others = ["._a.JPG", "a.txt", "b.TXT", "README", "old.rm/regionmatch.json"]
    write(tmp_path, images + others + [f"{folder}/b.jpg" for folder in passed])
    listing = list_source(tmp_path, store=str(tmp_path / "store"))
    assert (listing.kind, listing.ignored) == ("folder", {".txt": 2, "(none)": 1})
    assert listing.passed == [str(tmp_path / folder) for folder in passed]
    assert listing.entries.keys == [str(tmp_path / name) for name in images]
    statuses = [os.stat(key) for key in listing.entries.keys]
    assert listing.entries.sizes.tolist() == [status.st_size for status in statuses]
    assert listing.entries.stamps.tolist() == [status.st_mtime_ns for status in statuses]
    assert list(read_many(listing.entries)) == [ascii(name).encode() for name in images]


def test_a_source_may_be_empty_hidden_or_one_file_but_not_missing(tmp_path):
    assert names(tmp_path) == []
    write(tmp_path, [".hidden/a.jpg", "scan", "notes.txt", "photos.7z"])
    assert names(tmp_path / ".hidden") == ["a.jpg"]
    for name in "scan", ".hidden/a.jpg":
        assert list_source(tmp_path / name).entries.keys == [str(tmp_path / name)]
    assert names(tmp_path / "notes.txt") == names(tmp_path / "scan", exclude=["s*"]) == []
    with pytest.raises(SourceError, match="does not exist"):
        list_source(tmp_path / "gone")
    with pytest.raises(SourceError, match="unpack"):
        list_source(tmp_path / "photos.7z")


def test_a_folder_that_cannot_be_listed_fails_unless_it_is_excluded(tmp_path, monkeypatch):
    write(tmp_path, ["a.jpg", "locked/b.jpg"])
    real = os.open

    def refusing(path, *rest):  # Permissions do not stop root, who may be running this.
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return real(path, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refusing)
        with pytest.raises(SourceError, match="locked: permission denied"):
            list_source(tmp_path)
        assert names(tmp_path, exclude=["locked"]) == ["a.jpg"]


TREE = ["a.jpg", "a/raw/c.jpg", "b [1].png", "raw/d.jpg", "raw/deep/e.png", "rawer/f.jpg"]


@pytest.mark.parametrize(
    ("glob", "left_out"),
    [
        *((glob, "cde") for glob in ["raw", "raw/", "raw/*", "raw/**", "*/raw/*", "**/raw/**"]),
        *((glob, "de") for glob in ["/raw", "./raw/", "{top}/raw", "{name}/raw"]),
        ("*.png", "be"),
        ("a*.jpg", "a"),
        ("a/raw", "c"),
        ("raw/**/*.png", "e"),
        ("b [1].png", "b"),
        ("[c-d].jpg", "cd"),
        ("[!a].jpg", "cdf"),
        ("a.jpg/", ""),
    ],
)
def test_exclude_takes_names_paths_and_folders(tmp_path, monkeypatch, glob, left_out):
    top = write(tmp_path / "raw" / "photos", TREE)
    monkeypatch.chdir(top.parent)
    kept = [name for name in TREE if os.path.basename(name)[0] not in left_out]
    assert names(top, exclude=[glob.format(top=top, name=top.name)]) == kept


def test_each_image_is_listed_once_however_links_reach_it(tmp_path):
    write(tmp_path, ["top/z/real.jpg", "top/.annex/blob", "outside/inner/far.jpg", "beside.jpg"])
    links = {"a": "z", "a.jpg": "z/real.jpg", "z/loop": "..", "up": "..", "self": "self", "b": "../outside/inner"}
    links |= {"c": "../outside", "d.jpg": ".annex/blob", "e.jpg": ".annex/blob", "f.jpg": "../outside/inner/far.jpg"}
    for name, target in links.items():
        (tmp_path / "top" / name).symlink_to(target)
    assert names(tmp_path / "top") == ["b/far.jpg", "d.jpg", "z/real.jpg"]


def test_a_link_to_a_file_that_is_away_is_a_read_error(tmp_path):
    (tmp_path / "a.jpg").symlink_to("away/a.jpg")
    entries = list_source(tmp_path).entries
    assert entries.sizes.tolist() == [-1]
    assert [type(result) for result in read_many(entries)] == [ReadError]


def as_stored(listing):
    keys = listing.entries.keys
    return {"mounts": listing.mounts, "known": lambda folder: [[key for key in keys if key.startswith(folder)]]}


def test_a_link_to_a_folder_that_is_away_fails_until_the_link_is_deleted(tmp_path):
    top = write(tmp_path, ["top/a.jpg", "disk/b.jpg"]) / "top"
    (top / "link").symlink_to("../disk")
    before = list_source(top)
    earlier = as_stored(before)
    for lose in (tmp_path / "disk/b.jpg").unlink, (tmp_path / "disk").rmdir:
        lose()
        with pytest.raises(SourceError, match="link to a folder that is gone or empty"):
            list_source(top, **earlier)
    (top / "link").unlink()
    assert names(top, **earlier) == ["a.jpg"]


@pytest.mark.parametrize("bind", [False, True])
def test_a_disk_that_is_no_longer_mounted_fails_the_listing(tmp_path, mount, bind):
    top = write(tmp_path, ["top/a.jpg", "top/my disk/stray.jpg", "same disk/note.txt"]) / "top"
    unmount = mount(top / "my disk", bind and tmp_path / "same disk")
    write(top, ["my disk/b.jpg", "my disk/c.jpg"])
    before = list_source(top)
    earlier = as_stored(before)
    assert before.mounts == list_source(top / "my disk").mounts == [str(top / "my disk")]
    shutil.copytree(top, tmp_path / "copy")
    (top / "my disk/b.jpg").unlink()
    assert names(top, **earlier) == ["a.jpg", "my disk/c.jpg"]
    unmount()
    with pytest.raises(SourceError, match=r"my disk is no longer mounted.*`exclude='/my disk/'`"):
        list_source(top, **earlier)
    assert names(top, exclude=["/my disk/"], **earlier) == ["a.jpg"]
    copy = list_source(top, roots=((str(top), str(tmp_path / "copy")),), **earlier)
    assert (copy.entries.keys, copy.mounts) == (before.entries.keys, [])


def test_a_recorded_mount_that_is_now_a_plain_folder_needs_most_of_its_images(tmp_path):
    known = [str(tmp_path / f"disk/{name}.jpg") for name in "abc"]
    earlier = {"mounts": [str(tmp_path / "disk")], "known": lambda _: [known]}
    for name in "ab":
        with pytest.raises(SourceError, match="no longer mounted"):
            list_source(tmp_path, **earlier)
        write(tmp_path, [f"disk/{name}.jpg"])
    assert names(tmp_path, **earlier) == ["disk/a.jpg", "disk/b.jpg"]


def test_a_root_is_read_at_its_new_place_under_its_old_keys(tmp_path):
    roots = (("/old/photos", str(write(tmp_path, ["x/a.jpg"]))),)
    for spelling in "/old/photos", tmp_path:
        entries = list_source(spelling, roots=roots).entries
        assert entries.keys == ["/old/photos/x/a.jpg"]
        assert list(read_many(entries, roots)) == [read_location(entries.keys[0], roots)] == [b"'x/a.jpg'"]


def test_named_pipes_hang_nothing(tmp_path):
    entries = list_source(write(tmp_path, ["a.jpg"])).entries
    (tmp_path / "a.jpg").unlink()
    os.mkfifo(tmp_path / "a.jpg")
    (tmp_path / "b.jpg").symlink_to("a.jpg")
    assert names(tmp_path) == []
    assert [str(error) for error in read_many(entries)] == ["not a regular file"]
    assert read_location(tmp_path / "a.jpg") == b""
    with pytest.raises(SourceError, match="pipe"):
        list_source(tmp_path / "a.jpg")


@pytest.mark.parametrize("most", [1, 4, 5])
def test_a_file_is_read_whole_from_a_file_system_that_gives_it_in_pieces(tmp_path, monkeypatch, most):
    (tmp_path / "a.jpg").write_bytes(b"12345")
    read = os.read
    monkeypatch.setattr(os, "read", lambda descriptor, count: read(descriptor, min(count, most)))
    assert read_location(tmp_path / "a.jpg") == b"12345"


def test_a_query_may_come_through_a_pipe():
    out, into = os.pipe()
    os.write(into, b"pixels")
    os.close(into)
    assert read_location(f"/dev/fd/{out}") == b"pixels"
    os.close(out)


def test_a_query_may_be_an_open_file_that_has_no_name(tmp_path):
    with open(write(tmp_path, {"a": b"pixels"}) / "a") as file:
        os.unlink(file.name)
        assert read_location(f"/dev/fd/{file.fileno()}") == b"pixels"


def test_a_file_past_the_limit_is_refused_and_its_neighbours_are_read(tmp_path):
    os.truncate(write(tmp_path, ["a.jpg", "b.jpg"]) / "a.jpg", MAX_BYTES + 1)
    refused, read = read_many(list_source(tmp_path).entries)
    assert (type(refused), read) == (ImageError, b"'b.jpg'")
    with pytest.raises(ImageError, match="limit of 1 GiB"):
        read_location(tmp_path / "a.jpg")
    with pytest.raises(ReadError, match="is a directory"):
        read_location(tmp_path)
