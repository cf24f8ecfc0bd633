"""Each file is written by converting an sRGB picture with ColorAide, and must decode back to that picture."""

import functools
import io
import struct

import numpy as np
import pillow_heif
import pytest
from coloraide.everything import ColorAll
from PIL import Image, ImageCms

from regionmatch.index.images.frames import whole_frames
from regionmatch.index.images.header import read_header
from regionmatch.index.images.picture import decode
from tests.support.making import photo, saved, with_chunks

pytestmark = pytest.mark.filterwarnings("error")
PICTURE = np.asarray(photo(24, 16))
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
ADOBE_CHROMATICITIES = 31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000


@functools.cache
def values(space):
    return np.array([[ColorAll("srgb", list(rgb / 255)).convert(space)[:3] for rgb in row] for row in PICTURE])


def bt709(light):
    return np.where(light < 0.018, 4.5 * light, 1.099 * light**0.45 - 0.099)


def hlg():
    """ColorAide's HLG is light of the scene, so undo the display's gamma of 1.2 first."""
    light = values("rec2020-linear")
    scene = light * (light @ [0.2627, 0.678, 0.0593])[..., None] ** (1 / 1.2 - 1)
    return np.array(
        [[ColorAll("rec2020-linear", list(rgb)).convert("rec2100-hlg")[:3] for rgb in row] for row in scene]
    )


CODED = {
    (12, 13): lambda: values("display-p3"),
    (9, 14): lambda: bt709(values("rec2020-linear")),
    (1, 1): lambda: bt709(values("srgb-linear")),
    (1, 5): lambda: values("srgb-linear") ** (1 / 2.8),
    (1, 8): lambda: values("srgb-linear"),
    (9, 16): lambda: values("rec2100-pq"),
    (9, 18): hlg,
}


def image(signal):
    return Image.fromarray(np.rint(255 * signal.clip(0, 1)).astype(np.uint8))


def coded(kind, picture, primaries, curve, **options):
    if kind == "PNG":
        return with_chunks(saved(picture, **options), (b"cICP", bytes([primaries, curve, 0, 1])))
    if kind == "AVIF":
        data = saved(picture, kind, quality=100, subsampling="4:4:4", speed=10, **options)
        at = data.index(b"colrnclx") + 8
        return data[:at] + struct.pack(">2H", primaries, curve) + data[at + 4 :]
    file = io.BytesIO()
    codes = {"color_primaries": primaries, "transfer_characteristics": curve, "matrix_coefficients": 0}
    pillow_heif.from_pillow(picture).save(file, quality=-1, chroma=444, full_range_flag=1, **codes, **options)
    return file.getvalue()


def error(data, expected=PICTURE):
    return np.abs(decode(data, 128).pixels.astype(int) - expected).mean()


def revision(data):
    return read_header(data, len(data)).revision


def adobe_exif(space=0xFFFF):
    exif = Image.Exif()
    exif[0x8769] = {0xA001: space, 0xA005: {1: "R03"}}
    return exif.tobytes()


@pytest.mark.parametrize("kind", ["PNG", "AVIF", "HEIC"])
@pytest.mark.parametrize("codes", CODED, ids=str)
def test_code_points_are_read_as_marked(kind, codes):
    stored = image(CODED[codes]())
    data = coded(kind, stored, *codes)
    # AVIF's encoder rounds to 8-bit YUV, and a step of PQ is several steps of sRGB.
    assert error(data) < (3.5 if (kind, codes) == ("AVIF", (9, 16)) else 2)
    assert np.abs(np.asarray(stored, int) - PICTURE).mean() > 4
    assert revision(data) == 2
    assert np.array_equal(next(whole_frames(data)).pixels, decode(data, 128).pixels)


@pytest.mark.parametrize("kind", ["PNG", "AVIF", "HEIC"])
@pytest.mark.parametrize("codes", [(1, 13), (2, 2)], ids=str)
def test_srgb_and_unspecified_code_points_change_nothing(kind, codes):
    data = coded(kind, photo(24, 16), *codes)
    assert error(data) < (0.7 if kind == "AVIF" else 0.001)
    assert revision(data) == 1


def test_a_narrow_range_is_widened():
    data = with_chunks(saved(image((16 + 219 * values("srgb")) / 255)), (b"cICP", bytes([1, 13, 0, 0])))
    assert error(data) < 0.5


def test_a_tiffs_adobe_rgb_is_read_from_exif_or_from_its_chromaticities():
    stored = image(values("a98-rgb"))
    data = saved(stored, "TIFF", exif=adobe_exif())  # Pillow writes the pointer to the index, but not the index.
    at = data.index(struct.pack("<2HI", 0xA005, 4, 1)) + 8
    data = data[:at] + struct.pack("<I", len(data)) + data[at + 4 :] + struct.pack("<3HI4sI", 1, 1, 2, 4, b"R03", 0)
    assert (error(data) < 0.7, revision(data)) == (True, 2)
    points = [value / 100_000 for value in ADOBE_CHROMATICITIES]
    assert error(saved(stored, "TIFF", tiffinfo={318: tuple(points[:2]), 319: tuple(points[2:])})) < 2


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_exifs_adobe_rgb_is_read_unless_a_profile_or_exif_itself_says_srgb(kind):
    stored = image(values("a98-rgb"))
    options = {"JPEG": {"quality": 100, "subsampling": 0}, "WEBP": {"lossless": True}}.get(kind, {})
    data = saved(stored, kind, exif=adobe_exif(), **options)
    assert (error(data) < 1.2, revision(data)) == (True, 2)
    assert error(saved(stored, kind, exif=adobe_exif(), icc_profile=b"RGB " * 40, **options)) < 1.2
    for overruled in {"exif": adobe_exif(), "icc_profile": SRGB_PROFILE}, {"exif": adobe_exif(1)}:
        data = saved(stored, kind, **overruled, **options)
        assert (error(data, stored) < 0.7, revision(data)) == (True, 1)


def gamma(value):
    return b"gAMA", struct.pack(">I", round(100_000 / value))


def test_a_pngs_gamma_and_chromaticities_are_read():
    adobe = b"cHRM", struct.pack(">8I", *ADOBE_CHROMATICITIES)
    assert error(with_chunks(saved(image(values("a98-rgb"))), gamma(2.2), adobe)) < 0.7
    for power in 1, 1.8:
        assert error(with_chunks(saved(image(values("srgb-linear") ** (1 / power))), gamma(power))) < 0.9


@pytest.mark.parametrize(
    "chunks",
    [
        [gamma(2.2)],
        [gamma(2.2), (b"cHRM", struct.pack(">8I", 31269, 32899, 63999, 33001, 30000, 60000, 15000, 5999))],
        [(b"gAMA", bytes(4)), (b"cHRM", bytes(32))],
        [gamma(1), (b"sRGB", b"\0")],
        [gamma(1), (b"cICP", bytes([1, 13, 0, 1]))],
        [(b"cICP", b"\x09")],
    ],
)
def test_png_marks_that_mean_srgb_or_are_absurd_or_overruled_change_nothing(chunks):
    data = with_chunks(saved(photo(24, 16)), *chunks)
    assert (error(data), revision(data)) == (0, 1)


def test_a_profile_yields_to_cicp_and_overrules_nclx_and_gamma():
    wide = image(values("display-p3"))
    assert error(coded("PNG", wide, 12, 13, icc_profile=SRGB_PROFILE)) < 1
    assert error(coded("AVIF", wide, 12, 13, icc_profile=SRGB_PROFILE), wide) < 1
    assert error(with_chunks(saved(wide, icc_profile=SRGB_PROFILE), gamma(1)), wide) == 0


def test_a_bmps_embedded_profile_is_read(data):
    profile = pillow_heif.open_heif(data / "formats/profiles/display-p3.HEIC").info["icc_profile"]
    old = saved(image(values("display-p3")), "BMP")
    added = bytes(16) + b"DEBM" + bytes(52) + struct.pack("<3I", len(old) + 70, len(profile), 0)
    file = old[:10] + struct.pack("<2I", 138, 124) + old[18:54] + added + old[54:] + profile
    assert (error(file) < 1, revision(file)) == (True, 2)
    assert read_header(file[:500], len(file)) is None


def test_hdr_highlights_stay_apart_and_mid_tones_stay_as_they_are():
    lights = [0.05, 0.18, 1, 1.5, 2.5, 5]  # times paper white
    signal = [ColorAll("srgb-linear", [light] * 3).convert("rec2100-pq")[:3] for light in lights]
    data = coded("PNG", image(np.repeat([signal] * 8, 8, axis=1)), 9, 16)
    greys = decode(data, 128).pixels[0, ::8, 1].astype(int)
    assert greys[:2] == pytest.approx([63, 118], abs=2)
    assert (np.diff(greys) > 1).all()
    assert greys[-1] == 255
    assert (decode(data, 128, (2 / 6, 0, 3 / 6, 1)).pixels[..., 1] == greys[2]).all()  # a part is toned as the whole is


def test_a_marked_picture_keeps_its_transparency():
    stored = image(values("rec2100-pq")).convert("RGBA")
    stored.paste((255, 255, 255, 0), (0, 0, 24, 8))
    picture = decode(coded("PNG", stored, 9, 16), 128)
    assert picture.mask.mean() == 0.5
    assert np.abs(picture.pixels.astype(int) - PICTURE)[8:].mean() < 2


@pytest.mark.parametrize("number", range(3))
@pytest.mark.parametrize(
    "pair",
    [("hdr-avif/p{}-pq.avif", "hdr-avif/p{}-sdr.jpg"), ("adobe-rgb-exif/p{}-adobe.jpg", "adobe-rgb-exif/p{}-srgb.jpg")],
)
def test_real_hdr_and_adobe_rgb_photos_decode_close_to_their_partners(data, pair, number):
    marked, plain = ((data / "cases" / name.format(number)).read_bytes() for name in pair)
    assert error(marked, decode(plain, 128).pixels) < (3 if "pq" in pair[0] else 1)  # Taken as sRGB: 18 and 5.
    assert (revision(marked), revision(plain)) == (2, 1)
