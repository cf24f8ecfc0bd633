"""Stored columns: their values, filling in new ones, and encoding again after a fix to the decoder."""

import contextlib
import io
import os
from dataclasses import replace
from datetime import datetime
from types import MappingProxyType
from unittest import mock

import numpy as np
import pytest
import zarr
from PIL import Image

import regionmatch as rm
from regionmatch.index.images.header import DECODER_REVISION
from regionmatch.index.profiles.default import DefaultProfile
from regionmatch.index.profiles.profile import Extra
from regionmatch.index.sources import reading
from regionmatch.index.store import columns, manifest, shard, writer
from regionmatch.index.store.checksums import File
from regionmatch.index.store.columns import COLUMNS, TEXT, Column
from regionmatch.index.store.derived import PREFILTER_REVISION, PrefilterEntry
from regionmatch.index.store.store import Store
from regionmatch.jobs.core import publishing
from regionmatch.jobs.indexing import encoding, filling, writing
from tests.support.making import photo, saved
from tests.support.world import album, contents, counts, picture, put, snapshot

pytestmark = pytest.mark.usefixtures("inline")

AREA = Column("<u4", from_header=lambda header: header.width * header.height)


@contextlib.contextmanager
def added(**more):
    """As if the table had more lines."""
    with mock.patch.dict(COLUMNS, more):
        columns.columns_of.cache_clear()
        try:
            yield
        finally:
            columns.columns_of.cache_clear()


def column(store, name):
    held = snapshot(store)
    return dict(
        zip(map(os.path.basename, map(held.key, held.rows)), held.column(name, held.rows).tolist(), strict=True)
    )


def noise(width, height, kind="JPEG", **options):
    pixels = np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def test_a_store_keeps_each_images_size_date_frames_and_identity(tmp_path, store):
    exif = Image.Exif()
    exif[0x0112], exif.get_ifd(0x8769)[0x9003] = 6, "2019:07:04 12:30:05"
    frames = {"save_all": True, "append_images": [Image.new("RGB", (9, 5), colour) for colour in ("red", "blue")]}
    photos = put(tmp_path / "photos", {"a.jpg": noise(40, 30, exif=exif), "b.gif": noise(9, 5, "GIF", **frames)})
    rm.build(photos, store)
    assert [column(store, name) for name in ("width", "height", "frames", "taken")] == [
        {"a.jpg": 30, "b.gif": 9},
        {"a.jpg": 40, "b.gif": 5},
        {"a.jpg": 1, "b.gif": 3},
        {"a.jpg": datetime(2019, 7, 4, 12, 30, 5), "b.gif": None},
    ]
    status = (photos / "a.jpg").stat()
    assert column(store, "identities")["a.jpg"] == [status.st_dev, status.st_ino, status.st_ctime_ns]
    group = zarr.open(next(store.glob("shards/*")), mode="r")
    assert group["width"][:].tolist() == [30, 9]
    lengths = {pair for _, it in group.arrays() for pair in zip(it.metadata.dimension_names, it.shape, strict=True)}
    assert len(lengths) == len(dict(lengths))  # xarray needs one length for each dimension's name.


def test_a_new_column_is_filled_from_the_headers_alone(tmp_path, store, upload):
    files = {"large.jpg": noise(600, 400), "small.png": picture(0)}
    for source, location in (put(tmp_path / "photos", files), store), (upload(files), tmp_path / "remote"):
        rm.build(source, location)
        before = contents(location)
        with (
            added(area=AREA),
            mock.patch.object(reading, "_fetch", wraps=reading._fetch) as fetch,
            mock.patch.multiple(filling, decode_file=None),
        ):
            assert column(location, "area") == {"large.jpg": 0, "small.png": 0}
            assert counts(rm.build(source, location)) == {"unchanged": 2}
            assert column(location, "area") == {"large.jpg": 240_000, "small.png": 24 * 16}
            assert [os.path.basename(call.args[0]) for call in fetch.call_args_list] == ["small.png"]
            assert rm.build(source, location).version == 2
        assert contents(location) == before


def test_a_new_column_of_the_picture_or_of_text_is_filled_without_counting_as_encoded(photos, store, tmp_path):
    rm.build(photos, store)
    corner = Column("u1", (3,), from_file=lambda _, picture: picture.pixels[0, 0])
    with added(corner=corner, shape=Column(TEXT, from_header=lambda header: f"{header.width}×{header.height}")):
        assert counts(rm.build(photos, store)) == {"unchanged": 4}
        assert column(store, "corner") == {it.name: list(Image.open(it).getpixel((0, 0))) for it in photos.iterdir()}
        assert set(column(store, "shape").values()) == {"24×16"}


def test_compacting_carries_a_column_that_it_does_not_know_and_which_rows_lack_it(photos, store, tmp_path):
    rm.build(photos, store)
    with added(area=AREA):
        rm.build(album(tmp_path / "others", [9]), store)
    rm.relocate(tmp_path / "others", (tmp_path / "others").rename(tmp_path / "renamed"), store)
    assert rm.compact(store).shards == 1
    with added(area=AREA):
        assert column(store, "area") == dict.fromkeys(os.listdir(photos), 0) | {"9.png": 384}
        assert rm.build(tmp_path / "renamed", store).version == 4
        assert counts(rm.build(photos, store)) == {"unchanged": 4}
        assert set(column(store, "area").values()) == {384}


@pytest.mark.parametrize("side", [20, 600], ids=["read whole", "header only"])
def test_a_file_that_changes_while_it_is_filled_in_gives_no_row_its_facts(tmp_path, store, side):
    photos = put(tmp_path / "photos", {"a.bmp": noise(side, side // 2, "BMP"), "b.bmp": noise(side, 4, "BMP")})
    rm.build(photos, store)
    times, fill = (photos / "a.bmp").stat(), filling.fill_rows

    def swap_then_fill(*arguments):
        (photos / "a.bmp").write_bytes(noise(side // 2, side, "BMP"))
        os.utime(photos / "a.bmp", ns=(times.st_atime_ns, times.st_mtime_ns))
        (photos / "b.bmp").unlink()
        return fill(*arguments)

    with added(area=AREA), mock.patch.object(writing, "fill_rows", swap_then_fill):
        report = rm.build(photos, store)
        assert (report.encoded, [key for key, _ in report.failed]) == (1, [f"{photos}/b.bmp"])
        assert column(store, "area")["b.bmp"] == 0
    assert rm.open(store).search(photos / "a.bmp", k=1)[0].distance == 0


def test_a_fix_to_the_decoder_encodes_again_only_the_files_that_it_affects(photos, store, monkeypatch):
    rm.build(put(photos, {"wide.png": saved(photo(40, 10)), "wider.png": saved(photo(50, 10))}), store)
    (photos / "wider.png").rename(photos / "moved.png")
    (photos / "0.png").rename(photos / "also moved.png")
    read_header = filling.read_header

    def fixed(data, size):
        header = read_header(data, size)
        return header._replace(revision=DECODER_REVISION + 1) if header.width > 24 else header

    monkeypatch.setattr(filling, "read_header", fixed)
    for module in columns, shard:
        monkeypatch.setattr(module, "DECODER_REVISION", DECODER_REVISION + 1)
    with mock.patch.object(encoding, "_decode", wraps=encoding._decode) as decode:
        assert rm.build(photos, store).encoded == 2
    assert {call.args[1] for call in decode.call_args_list} == {saved(photo(40, 10)), saved(photo(50, 10))}
    assert rm.build(put(photos, {"copy.png": saved(photo(40, 10))}), store).encoded == 0
    assert rm.build(photos, store).version == 3


def test_one_bad_image_in_a_batch_fails_alone(photos, store, tmp_path, monkeypatch):
    rm.build(photos, tmp_path / "singly")
    describe, segment, sizes = DefaultProfile.describe, DefaultProfile.segment, []

    def fussy_describe(self, pictures):
        sizes.append(len(pictures))
        if any(picture.size == (7, 7) for picture in pictures):
            raise rm.ImageError("too narrow")
        return describe(self, pictures)

    def fussy_segment(self, picture):
        if picture.size == (9, 9):
            raise MemoryError
        return segment(self, picture)

    monkeypatch.setattr(DefaultProfile, "batch", 4)
    monkeypatch.setattr(DefaultProfile, "describe", fussy_describe)
    monkeypatch.setattr(DefaultProfile, "segment", fussy_segment)
    monkeypatch.setattr(writing, "FEWEST_IMAGES", 8)
    monkeypatch.setattr(writing, "SHARD_IMAGES", 8)
    bad = {"0a.png": saved(photo(7, 7)), "2a.png": b"rubbish", "3a.png": saved(photo(9, 9))}
    assert [os.path.basename(key) for key, _ in rm.build(put(photos, bad), store).failed] == list(bad)
    assert (max(sizes), contents(store)) == (4, contents(tmp_path / "singly"))


def test_with_the_format_raised_again_nothing_is_lost_or_decoded(photos, store, monkeypatch):
    rm.build(photos, store)
    before, old = contents(store), manifest.FORMAT
    for module in manifest, writer, publishing:
        monkeypatch.setattr(module, "FORMAT", old + 1)
    assert (rm.verify(store, repair=True).damaged, rm.status(store).format) == ([], old)
    rm.forget(photos, store)
    assert (rm.build(photos, store).encoded, rm.status(store).format, contents(store)) == (0, old + 1, before)


def test_a_prefilter_of_another_revision_is_built_again_though_nothing_changed(photos, store):
    rm.build(photos, store)
    held = Store(store).latest()
    stale = PrefilterEntry(File.of("prefilter/old.npz", b""), [], 4, revision=PREFILTER_REVISION - 1)
    Store(store).publish(replace(held, version=2, prefilter=stale))
    assert rm.build(photos, store, dry_run=True).version == 2
    with mock.patch.object(publishing, "with_prefilter", wraps=publishing.with_prefilter) as rebuild:
        assert rm.build(photos, store).version == 3
    assert rebuild.call_args.args[1].prefilter is None


def test_an_extra_that_is_named_like_a_column_of_the_store_is_refused(photos, store):
    class Clashing(DefaultProfile):
        name = "clashing"
        extras = MappingProxyType({"width": Extra("<f4", 1)})

    with pytest.raises(rm.UsageError, match="extra named 'width'"):
        rm.build(photos, store, profile=Clashing())
    assert not store.exists()
