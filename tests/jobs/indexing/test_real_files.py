"""Real files through `build` and `search`."""

import io
import shutil
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms

import regionmatch as rm
from tests.support.making import photo, saved, tar, write

PHOTOS = {f"{seed}.jpg": saved(photo(200, 150, seed), "JPEG") for seed in range(6)}


@pytest.fixture(scope="module")
def mixed(data, tmp_path_factory):
    """Wang and the formats in one store, and the report of its build."""
    pytest.importorskip("pillow_heif")
    store = tmp_path_factory.mktemp("formats") / "store"
    report = rm.build([data / "wang", data / "formats"], store, workers=1)
    with rm.open(store) as collection:
        yield collection, report


def test_every_format_is_indexed_and_finds_itself(data, mixed):
    collection, report = mixed
    files = [path.resolve() for path in (data / "formats").rglob("*") if path.is_file()]
    assert (report.failed, len(collection)) == ([], 1000 + len(files))
    for path in files:
        with Image.open(path) if path.suffix != ".HEIC" else io.BytesIO() as opened:
            for query in [path, path.read_bytes()] + [opened] * isinstance(opened, Image.Image):
                assert str(path) in [hit.key for hit in collection.search(query, k=10) if hit.distance == 0]


def test_the_eight_orientations_find_each_other_first(data, mixed):
    keys = {str(path.resolve()) for path in (data / "formats/orientation").iterdir()}
    assert len(keys) == 8
    for key in keys:
        assert {hit.key for hit in mixed[0].search(key, k=8)} == keys


def sixteen_bit_png(image):
    """Pillow cannot write one in colour."""
    rows = b"".join(b"\0" + row.tobytes() for row in (np.asarray(image, np.uint16) * 257).astype(">u2"))
    chunks = b"IHDR" + struct.pack(">2I5B", *image.size, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows, 1), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks)


def test_a_picture_in_another_depth_or_colour_space_finds_its_original_first(data, mixed):
    import pillow_heif

    with Image.open(data / "formats/profiles/cmyk-swop.jpg") as image:
        profiles = {"CMYK": image.info["icc_profile"]}
    profiles["RGB"] = pillow_heif.open_heif(data / "formats/profiles/display-p3.HEIC").info["icc_profile"]
    srgb = ImageCms.createProfile("sRGB")
    transforms = [ImageCms.buildTransform(srgb, io.BytesIO(profile), "RGB", mode) for mode, profile in profiles.items()]
    for path in sorted((data / "wang").resolve().rglob("*.jpg"))[::25]:
        with Image.open(path) as image:
            converted = [transform.apply(image) for transform in transforms]
            copies = [saved(copy, "JPEG", quality=95, icc_profile=copy.info["icc_profile"]) for copy in converted]
            copies += [sixteen_bit_png(image), saved(image.convert("CMYK"), "TIFF")]
        assert [hits[0].key for hits in mixed[0].search_many(copies, k=1)] == [str(path)] * 4


def test_other_colours_under_transparent_pixels_find_the_original_first(tmp_path):
    pixels = np.array(photo(200, 150).convert("RGBA"))
    pixels[:, 80:, 3] = 0
    write(tmp_path / "photos", PHOTOS | {"cut.png": saved(Image.fromarray(pixels))})
    pixels[:, 80:, :3] = np.asarray(photo(120, 150, seed=3))
    rm.build(tmp_path / "photos", tmp_path / "store", workers=1)
    with rm.open(tmp_path / "store") as collection:
        [hit] = collection.search(saved(Image.fromarray(pixels)), k=1)
    assert (hit.key, hit.distance) == (str(tmp_path / "photos/cut.png"), 0)


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_files_archives_and_lists_are_indexed_updated_and_found(place, tmp_path, request):
    def put(files):
        return request.getfixturevalue("upload")(files) if place == "s3" else str(write(tmp_path / "top", files))

    first, second, *rest = PHOTOS
    shard = tar({name: PHOTOS[name] for name in rest} | {"2.json": b"{}"})
    files = {f"p/100% #{first}": PHOTOS[first], "p/0.tar": shard, "p/empty.jpg": b"", f"q/{second}": PHOTOS[second]}
    top, store = put(files | {"list.csv": f"ID;URL\r\nsku-1;q\\{second}\r\n".encode()}), tmp_path / "store"
    sources = [f"{top}/p", f"{top}/list.csv"]
    report = rm.build(sources, store, workers=1)
    assert (report.images, report.failed) == (6, [(f"{top}/p/empty.jpg", "the file is empty")])
    keys = [f"{top}/p/100% #{first}", f"{top}/q/{second}", *(f"{top}/p/0.tar/{name}" for name in rest)]
    with rm.open(store) as collection:
        for key, image in zip(keys, PHOTOS.values(), strict=True):
            for query in key, image:
                assert [(hit.key, hit.distance) for hit in collection.search(query, k=1)] == [(key, 0)]
        assert collection.search(PHOTOS[second], k=1)[0].id == "sku-1"

    put({"p/0.tar": shard[:4096]})
    with pytest.raises(rm.Error, match="cut off"):
        rm.build(sources, store, workers=1)
    put({"p/0.tar": tar({"new.png": saved(photo(seed=9))} | {name: PHOTOS[name] for name in rest[1:]})})
    report = rm.build(sources, store, workers=1)
    assert (report.images, report.added, report.removed, report.encoded) == (6, 1, 1, 1)


def test_an_unmounted_disk_loses_nothing_even_with_a_stray_image_in_its_place(tmp_path, mount):
    top, store = write(tmp_path / "top", PHOTOS | {"disk/stray.jpg": PHOTOS["0.jpg"]}), tmp_path / "store"
    unmount = mount(top / "disk")
    write(top / "disk", {"a.jpg": PHOTOS["1.jpg"]})
    rm.build(top, store, workers=1)
    shutil.copytree(top, tmp_path / "copy")
    unmount()
    with pytest.raises(rm.Error, match="no longer mounted"):
        rm.build(top, store, workers=1)
    report = rm.build(top, store, workers=1, root=f"{top}={tmp_path / 'copy'}")
    assert (report.images, report.unchanged, report.encoded) == (7, 7, 0)
