import io
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image, ImageCms, ImageOps

from regionmatch.index.errors import ImageError
from regionmatch.index.images.opening import decoder_versions
from regionmatch.index.images.picture import decode
from regionmatch.index.images.pillow import quieten_libtiff
from tests.support.making import photo, saved, with_chunks

pytestmark = pytest.mark.filterwarnings("error")
KINDS = ["JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF"]


def gap(first, second):
    return np.abs(np.asarray(first, int) - np.asarray(second, int))


def same(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@given(st.integers(1, 180), st.integers(1, 180), st.integers(32, 64))
def test_shrinking_equals_pillows_bilinear_filter(width, height, side):
    pixels = noise(height, width, 3)
    picture = decode(pixels, side)
    assert max(picture.mask.shape) == min(side, max(width, height))
    assert gap(picture.pixels, Image.fromarray(pixels).resize(picture.mask.shape[::-1], Image.BILINEAR)).max() <= 1
    assert picture.mask.all()
    assert picture.size == (width, height)
    assert all(array.flags.c_contiguous and array.flags.writeable for array in picture[:2])


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("size", [(384, 256), (1001, 777), (2503, 1901), (10_000, 10), (3, 5000), (2, 2), (1, 1)])
def test_the_short_cuts_stay_close_to_one_filter_over_the_whole_image(kind, size):
    data = saved(photo(*size), kind, quality=95, subsampling=0)
    picture = decode(data, 128)
    assert picture.size == size
    assert gap(picture.pixels, Image.open(io.BytesIO(data)).resize(picture.mask.shape[::-1], Image.BILINEAR)).mean() < 1


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("width", [384, 1000, 2000])
def test_fine_stripes_become_grey(kind, width):
    stripes = np.tile(np.arange(width) % 2 * 255, (64, 1)).astype(np.uint8)
    assert gap(decode(saved(Image.fromarray(stripes), kind), 128).pixels[:, 1:-1], 128).max() < 16


@pytest.mark.parametrize("kind", KINDS)
def test_bytes_and_a_freshly_opened_image_give_the_same_pixels(kind):
    data = saved(photo(640, 400), kind, **({"speed": 10} if kind == "AVIF" else {}))
    image = Image.open(io.BytesIO(data))
    assert same(decode(image, 128), decode(data, 128))
    assert np.array_equal(image, Image.open(io.BytesIO(data)))
    assert gap(decode(image, 128).pixels, decode(photo(640, 400), 128).pixels).mean() < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_turned_upright(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(photo(), kind, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    loaded = Image.open(io.BytesIO(data))
    loaded.load()
    for picture in decode(data, 128), decode(loaded, 128):
        assert picture.size == expected.size == ((64, 96) if orientation > 4 else (96, 64))
        assert np.array_equal(picture.pixels, expected)
        assert picture.pixels.flags.c_contiguous


@pytest.mark.parametrize("metadata", [{"exif": b"Exif\0\0II*\0\x08\0\0\0\x09\0broken"}, {"icc_profile": b"RGB " * 40}])
def test_damaged_metadata_is_ignored(metadata):
    assert same(decode(saved(photo(), "JPEG", **metadata), 64), decode(saved(photo(), "JPEG"), 64))


def test_a_jpeg_with_stray_bytes_between_its_parts_gives_the_same_pixels():
    data = saved(photo(801, 533), "JPEG")
    assert same(decode(data.replace(b"\xff\xda", b"\0\0\0\xff\xda", 1) + b"trailer", 128), decode(data, 128))


def test_profiles_are_applied(data):
    heif = pytest.importorskip("pillow_heif")
    wide = heif.open_heif(data / "formats/profiles/display-p3.HEIC").info["icc_profile"]
    with Image.open(data / "formats/profiles/cmyk-swop.jpg") as image:
        press = image.info["icc_profile"]
    srgb = ImageCms.createProfile("sRGB")
    for profile, mode in (wide, "RGB"), (press, "CMYK"):
        stored = ImageCms.profileToProfile(photo(), srgb, io.BytesIO(profile), outputMode=mode)
        expected = ImageCms.profileToProfile(stored, io.BytesIO(profile), srgb, outputMode="RGB")
        assert gap(stored.convert("RGB"), expected).mean() > 3
        for kind in "TIFF", "JPEG":
            file = saved(
                stored, kind, icc_profile=profile, **({"quality": 100, "subsampling": 0} if kind == "JPEG" else {})
            )
            assert gap(decode(file, 128).pixels, expected).mean() < 1


def test_an_srgb_profile_changes_nothing():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert np.array_equal(decode(saved(photo(), icc_profile=profile), 128).pixels, photo())


@pytest.mark.parametrize(("dtype", "white"), [("<u2", 65535), (">u2", 65535), ("i4", 65535), ("f4", 1), ("f4", 255)])
def test_deep_greys_are_scaled_and_not_clipped(dtype, white):
    grey = photo().convert("L")
    deep = Image.fromarray((np.asarray(grey) * (white / 255)).astype(dtype))
    assert np.array_equal(decode(saved(deep, "TIFF"), 128).pixels, grey.convert("RGB"))


@pytest.mark.parametrize(
    "mode", ["1", "L", "LA", "La", "P", "PA", "RGBA", "RGBa", "RGBX", "CMYK", "YCbCr", "HSV", "LAB"]
)
def test_every_mode_of_pillow_is_understood(mode):
    plain = photo().convert("1").convert("RGB") if mode == "1" else photo().convert("L").convert("RGB")
    image = plain.convert({"La": "LA", "RGBa": "RGBA", "PA": "P"}.get(mode, mode)).convert(mode)
    assert gap(decode(image, 32).pixels, decode(plain, 32).pixels).mean() < 3


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "TIFF"])
def test_an_animation_is_its_first_frame(kind):
    data = saved(photo(), kind, save_all=True, append_images=[photo(seed=1)])
    assert gap(decode(data, 128).pixels, photo()).mean() < 5


@pytest.mark.parametrize("size", [(96, 64), (300, 200), (2600, 1700)])
def test_colours_under_transparent_pixels_change_nothing(size):
    first = np.array(photo(*size).convert("RGBA"))
    first[: size[1] // 2, :, 3] = 0
    second = first.copy()
    second[: size[1] // 2, :, :3] = 255
    picture = decode(first, 128)
    assert same(picture, decode(second, 128))
    assert picture.mask.mean() == pytest.approx(0.5, abs=0.02)
    assert not picture.mask[0].any()
    assert gap(picture.pixels, decode(photo(*size), 128).pixels)[picture.mask].max() <= 3


def test_an_opaque_alpha_channel_changes_nothing():
    assert same(decode(photo(900, 600).convert("RGBA"), 128), decode(photo(900, 600), 128))


def test_one_faint_pixel_is_enough_and_none_is_an_error():
    pixels = np.zeros((1000, 1000, 4), np.uint8)
    with pytest.raises(ImageError, match="wholly transparent"):
        decode(pixels, 128)
    pixels[500, 500] = 10, 200, 30, 1
    picture = decode(pixels, 128)
    assert np.unique(picture.pixels[picture.mask], axis=0).tolist() == [[10, 200, 30]]


def test_every_way_that_png_marks_transparency_gives_the_same_mask(data):
    masks = [decode(path.read_bytes(), 128).mask for path in sorted((data / "formats/pngsuite").glob("tb*.png"))]
    assert len(masks) == 9
    assert all((mask != masks[2]).mean() < 0.02 and 0.5 < mask.mean() < 0.6 for mask in masks)


def test_arrays_of_any_usual_type_give_the_same_pixels():
    pixels = np.asarray(photo(200, 150))
    for array in (
        pixels / 255,
        pixels.astype(np.float32),
        pixels.astype(int),
        pixels * np.uint16(257),
        pixels.T.copy().T,
    ):
        assert same(decode(array, 64), decode(pixels, 64))
    assert same(decode(pixels[..., :1], 64), decode(pixels[..., [0, 0, 0]], 64))


@pytest.mark.parametrize(
    ("image", "reason"),
    [
        (np.zeros((3, 20, 20)), r"not \(3, 20, 20\)"),
        (np.zeros((0, 5, 3)), r"not \(0, 5, 3\)"),
        (np.full((4, 4), np.nan), "values must be"),
        (np.full((4, 4), -1.0), "values must be"),
        (np.full((4, 4), 300), "values must be"),
        (np.full((4, 4), "a"), "must hold numbers"),
        (None, "NoneType is not an image"),
        (b"", "empty"),
        (b"<html>Not found</html>", "not a JPEG"),
        (saved(photo(), "PPM"), "not a JPEG"),
        (saved(photo(), "EPS"), "not a JPEG"),
    ],
    ids=range(11),
)
def test_what_is_no_image_is_refused_with_its_reason(image, reason):
    with pytest.raises(ImageError, match=reason):
        decode(image, 64)


@pytest.mark.parametrize(
    ("kind", "options"),
    [*((kind, {}) for kind in KINDS), ("JPEG", {"progressive": True}), ("TIFF", {"compression": "tiff_lzw"})],
)
def test_a_file_that_is_cut_off_fails_quietly(kind, options, capfd):
    quieten_libtiff()
    data = saved(photo(400, 300), kind, **options)
    for length in 20, 200, len(data) // 2, len(data) * 9 // 10:
        with pytest.raises(ImageError, match="cut off"):
            decode(data[:length], 64)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("kind", "options"), [*((kind, {}) for kind in KINDS), ("TIFF", {"compression": "tiff_lzw"})])
def test_a_damaged_file_gives_a_picture_or_an_image_error(kind, options, capfd):
    quieten_libtiff()
    data, random = np.frombuffer(saved(photo(), kind, **options), np.uint8), np.random.default_rng(0)
    for _ in range(40):
        damaged = data.copy()
        damaged[random.integers(0, min(400, len(data)), 3)] = random.integers(0, 256, 3)
        try:
            assert decode(damaged.tobytes(), 64).mask.any()
        except ImageError as error:
            assert "\n" not in str(error)  # noqa: PT017
    assert capfd.readouterr().err == ""


def test_heic_is_read_with_the_extra_and_names_it_without(data, monkeypatch):
    pytest.importorskip("pillow_heif")
    file = (data / "formats/profiles/display-p3.HEIC").read_bytes()
    assert decode(file, 128).size == (3024, 4032)
    with pytest.raises(ImageError, match="cut off"):
        decode(file[: len(file) * 9 // 10], 128)
    with_extra = decoder_versions.__wrapped__()
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImageError, match="pip install pillow-heif"):
        decode(file, 128)
    assert decoder_versions.__wrapped__() != with_extra


def png_header(width, height):
    header = b"IHDR" + struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0)
    data = saved(photo())
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize("size", [(16_001, 16_000), (100_000, 100_000), (200_000_000, 1)])
def test_an_image_past_the_limit_is_refused_from_its_header(size):
    with pytest.raises(ImageError, match="past the limit"):
        decode(png_header(*size), 128)


@pytest.mark.parametrize(
    ("kind", "options"), [("JPEG", {}), ("PNG", {"compress_level": 1}), ("TIFF", {"compression": "packbits"})]
)
def test_200_megapixels_are_let_in_and_the_host_keeps_pillows_own_limit(kind, options):
    image = Image.new("L" if kind == "JPEG" else "1", (16_320, 12_240), 255)
    data = saved(image, kind, **options)
    picture = decode(data, 128, (0, 0, 1, 0.95))
    assert picture.size == image.size
    assert (picture.pixels == 255).all()
    with pytest.raises(Image.DecompressionBombError):
        Image.open(io.BytesIO(data))


HOST = """
import io, warnings, numba, PIL.Image, PIL.ImageFile, PIL.PngImagePlugin, PIL.TiffImagePlugin
modules = PIL.Image, PIL.ImageFile, PIL.PngImagePlugin, PIL.TiffImagePlugin
files = {kind: io.BytesIO() for kind in ("JPEG", "PNG", "TIFF")}
for kind, file in files.items():
    PIL.Image.new("RGB", (9, 9)).save(file, kind)
def state():
    tables = *map(vars, modules), PIL.Image.OPEN, PIL.TiffImagePlugin.OPEN_INFO
    return [*map(dict, tables), *warnings.filters]
before = state()
from regionmatch.index.images.picture import decode
for file in files.values():
    decode(file.getvalue(), 32)
assert state() == before
"""


def test_decoding_changes_nothing_in_the_hosts_pillow_or_warning_filters():
    subprocess.run([sys.executable, "-c", HOST], check=True)


def test_a_host_that_lets_pillow_load_cut_off_files_changes_nothing(monkeypatch):
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)
    with pytest.raises(ImageError, match="cut off"):
        decode(saved(photo())[:2000], 64)


@pytest.mark.parametrize("kind", KINDS)
def test_the_hosts_limit_does_not_apply_to_any_format(kind, monkeypatch):
    data = saved(photo(), kind)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert decode(data, 128).size == (96, 64)


def test_threads_may_share_files_and_opened_images():
    files = [saved(photo(500, 300, seed), kind) for seed, kind in enumerate(KINDS[:6])]
    images = files + [Image.open(io.BytesIO(file)) for file in files]
    with ThreadPoolExecutor(8) as pool:
        pictures = list(pool.map(lambda image: decode(image, 128), images * 4))
    assert all(same(picture, decode(file, 128)) for picture, file in zip(pictures, files * 8, strict=True))


def normalised(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


RANDOM = np.random.default_rng(0)
NOT_PICTURES = [
    *(RANDOM.random(shape) for shape in [384, (1, 384), (768, 1), (1, 1, 512), (1, 512, 1), (1, 512, 1, 1)]),
    *(RANDOM.random(shape) for shape in [(2, 384), (10, 384), (100, 768), (1000, 128), (5, 3), (5000, 4)]),
    noise(1, 64),
    noise(32, 128),
    RANDOM.normal(size=(200, 384)),
    normalised(RANDOM.random((256, 256))),
]


@pytest.mark.parametrize("array", NOT_PICTURES, ids=lambda array: str(array.shape))
def test_an_embedding_or_a_table_is_not_taken_for_a_picture(array):
    with pytest.raises(ImageError, match=r"embedding.*not a picture"):
        decode(array, 64)


def test_grey_thin_and_noisy_pictures_are_still_pictures():
    greys = [np.asarray(photo(*size).convert("L")) / 255 for size in [(384, 256), (2000, 20), (20, 500), (8, 8)]]
    for array in *greys, np.zeros((10, 384)), RANDOM.random((64, 96)), noise(1, 384, 3), noise(1, 1):
        assert decode(array, 64).size == array.shape[1::-1]


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(("megabytes", "size"), [(2, (64, 96)), (70, (96, 64))])
def test_a_png_with_much_compressed_xmp_is_read(megabytes, size, late):
    xmp = zlib.compress(b" " * (megabytes * 2**20) + b'<x tiff:Orientation="6"/>', 1)
    chunks = (b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + xmp), (b"zTXt", b"Comment\0\0" + xmp)
    picture = decode(with_chunks(saved(photo()), *chunks, late=late), 128)
    assert picture.size == size
    assert np.array_equal(picture.pixels, photo() if size == (96, 64) else np.rot90(photo(), -1))
