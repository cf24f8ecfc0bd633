"""Zip archives, against what `zipfile` wrote."""

import io
import os
import struct
import warnings
import zipfile
import zlib
from unittest import mock

import pytest
from hypothesis import given, strategies as st

from regionmatch.index.errors import ImageError, ReadError, SourceError
from regionmatch.index.sources import objects, reading, zips
from regionmatch.index.sources.listing import list_source
from regionmatch.index.sources.reading import read_location, read_many
from regionmatch.index.sources.standing import standing_of
from tests.support.making import names, tar, write

FILES = {f"{n}.jpg": bytes([n]) * (900 * n + 1) + bytes(range(n)) for n in range(5)}


class Stream(io.BytesIO):
    """zipfile cannot go back in this, so it writes each member's sizes after its data."""

    def seek(self, *_):
        raise OSError


def zipped(members, method=zipfile.ZIP_DEFLATED, streamed=False, large=False):
    buffer = Stream() if streamed else io.BytesIO()
    with (
        mock.patch.object(zipfile, "ZIP64_LIMIT", -1 if large else zipfile.ZIP64_LIMIT),
        warnings.catch_warnings(action="ignore"),
        zipfile.ZipFile(buffer, "w", method) as archive,
    ):
        for name, data in members.items() if isinstance(members, dict) else members:
            archive.writestr(name, data)
    return buffer.getvalue()


def held(path):
    return dict(zip(names(path), read_many(list_source(path).entries), strict=True))


def stated(data, field, value, form="<I"):
    """An archive whose directory says something else of its first member. `field` is an offset in its record."""
    data = bytearray(data)
    struct.pack_into(form, data, data.index(b"PK\x01\x02") + field, value)
    return bytes(data)


NAMES = st.lists(st.text("aé 漢=", min_size=1, max_size=200), min_size=1, max_size=3).map(
    lambda p: "/".join(p) + ".png"
)


@given(
    st.dictionaries(NAMES, st.binary(max_size=1100), max_size=5),
    st.sampled_from([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]),
    st.tuples(st.booleans(), st.booleans()),
    st.sampled_from([b"", b"a program that unpacks the rest"]),
)
def test_members_are_those_that_were_written_in_any_form(tmp_path_factory, members, method, form, before):
    path = write(tmp_path_factory.mktemp("zip"), {"a.zip": before + zipped(members, method, *form)}) / "a.zip"
    assert held(path) == members


def test_a_folder_includes_its_zips_beside_folders_and_tars_of_like_names(tmp_path):
    files = {"a.CBZ": zipped({"in.tar/1.jpg": b"1"}), "b.zip/c.tar": tar({"2.jpg": b"2"}), "b.zip/3.jpg": b"3"}
    top = write(tmp_path, files | {"d.tar/e.zip": zipped({"4.jpg": b"4", "inner.zip": b"", "ComicInfo.xml": b""})})
    expected = {"a.CBZ/in.tar/1.jpg": b"1", "b.zip/3.jpg": b"3", "b.zip/c.tar/2.jpg": b"2", "d.tar/e.zip/4.jpg": b"4"}
    assert held(top) == expected == {name: read_location(top / name) for name in expected}
    assert list_source(top).ignored == {".zip": 1, ".xml": 1}
    assert list_source(top / "a.CBZ").kind == "archive"


def test_litter_is_left_out_names_stay_inside_and_the_last_of_two_counts(tmp_path):
    link = zipfile.ZipInfo("link.jpg")
    link.external_attr = 0o120777 << 16
    litter = [(name, b"x") for name in ("__MACOSX/a.jpg", "._a.jpg", ".git/a.jpg", "folder.jpg/", link)]
    members = [("a.jpg", b"old"), ("a.jpg", b"1"), ("../b.jpg", b"2"), ("/c.jpg", b"3"), ("d\\e.jpg", b"4"), *litter]
    path = write(tmp_path, {"a.zip": zipped(members)}) / "a.zip"
    assert held(path) == {"a.jpg": b"1", "b.jpg": b"2", "c.jpg": b"3", "d/e.jpg": b"4"}


@pytest.mark.parametrize(
    ("raw", "unicode", "name"),
    [("café".encode("cp437"), "", "café"), ("café".encode(), "", "café"), ("кот".encode("cp866"), "кот", "кот")],
)
def test_a_name_without_the_utf8_flag_is_read_as_its_writer_meant(tmp_path, raw, unicode, name):
    member = zipfile.ZipInfo("X" * len(raw) + ".jpg")
    if unicode:
        field = struct.pack("<BI", 1, zlib.crc32(raw + b".jpg")) + f"{unicode}.jpg".encode()
        member.extra = struct.pack("<HH", 0x7075, len(field)) + field
    data = zipped([(member, b"1")]).replace(b"X" * len(raw) + b".jpg", raw + b".jpg")
    assert held(write(tmp_path, {"a.zip": data}) / "a.zip") == {f"{name}.jpg": b"1"}


def test_a_member_has_its_own_date(tmp_path):
    data = zipped([(zipfile.ZipInfo("a.jpg", (2020, 9, 13, 12, 26, 40)), b"1")])
    entries = list_source(write(tmp_path, {"a.zip": data})).entries
    assert entries.times[0] == standing_of(entries.keys[0], entries.positions[0]).modified == 1_600_000_000


@pytest.mark.parametrize(
    ("spoil", "kind", "words"),
    [
        (lambda data: data[:6] + b"\1" + data[7:], ReadError, "encrypted"),
        (lambda data: data[:8] + b"\14" + data[9:], ReadError, "compressed with bzip2"),
        (lambda data: data[:36] + b"\xff\xff" + data[38:], ReadError, "damaged"),
        (lambda data: b"XX" + data[2:], ReadError, "damaged"),
        (lambda data: stated(data, 16, 1), ReadError, "damaged"),
        (lambda data: stated(data, 24, 10), ReadError, "damaged"),
        (lambda data: stated(data, 24, 2**31), ImageError, "larger than the limit"),
    ],
    ids=["encrypted", "method", "data", "header", "crc", "larger than stated", "bomb"],
)
def test_a_bad_member_fails_alone_and_says_why(tmp_path, spoil, kind, words):
    found = held(write(tmp_path, {"a.zip": spoil(zipped({"!.jpg": bytes(10**6)} | FILES))}) / "a.zip")
    error = found.pop("!.jpg")
    assert (type(error), words in str(error), found) == (kind, True, FILES)


def test_members_that_pack_well_are_not_all_unpacked_at_once(tmp_path):
    entries = list_source(write(tmp_path, {"a.zip": zipped({f"{n}.jpg": bytes(5 * 2**20) for n in range(3)})})).entries
    assert [len(request.members) for request in reading._requests(entries, ())] == [1, 1, 1]


@pytest.mark.parametrize(
    "data", [b"", b"Rar!" + bytes(99), zipped(FILES)[:-30], stated(zipped(FILES), 20, 99)], ids=len
)
def test_a_broken_zip_fails_the_listing_only_if_it_is_the_source_or_has_stored_images(tmp_path, data):
    top = write(tmp_path, {"a.zip": data, "b.jpg": b"b"})
    for source, known in (top / "a.zip", []), (top, [f"{top}/a.zip/0.jpg"]):
        with pytest.raises(SourceError, match="damaged or not a zip"):
            list_source(source, known=lambda _, known=known: [known])
    found = held(top)
    assert ("damaged or not a zip" in str(found.pop("a.zip")), found) == (True, {"b.jpg": b"b"})


@given(st.integers(0, len(zipped(FILES)) - 1), st.integers(1, 255))
def test_a_flipped_byte_never_gives_wrong_bytes(tmp_path_factory, at, flip):
    data = bytearray(zipped(FILES))
    data[at] ^= flip
    found = held(write(tmp_path_factory.mktemp("zip"), {"a.zip": bytes(data)}))
    assert all(it in FILES.values() for it in found.values() if isinstance(it, bytes))


def test_the_directory_is_parsed_once_until_the_archive_is_replaced(tmp_path):
    path = write(tmp_path, {"a.zip": zipped(FILES)}) / "a.zip"
    with mock.patch.object(zips, "read_members", wraps=zips.read_members) as parse:
        assert {name: read_location(path / name) for name in FILES} == FILES
        assert parse.call_count == 1
        os.replace(write(tmp_path, {"b.zip": zipped({"0.jpg": b"new"})}) / "b.zip", path)
        assert read_location(path / "0.jpg") == b"new"


def test_a_zip_on_s3_is_read_by_ranges(upload):
    bucket = upload({"in/a.zip": zipped(FILES | {"z.bin": bytes(2**23)}, zipfile.ZIP_STORED), "in/bad.zip": b"no"})
    with mock.patch.object(objects, "fetch", wraps=objects.fetch) as fetch:
        found = held(f"{bucket}/in")
        assert sum(call.args[1] for call in fetch.call_args_list) < 2**17
    assert "not a zip" in str(found.pop("bad.zip"))
    assert found == {f"a.zip/{name}": data for name, data in FILES.items()}
    assert read_location(f"{bucket}/in/a.zip/3.jpg") == FILES["3.jpg"]
