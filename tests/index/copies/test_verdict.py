"""Two files at a time: whether they are copies, and which is kept."""

import io
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw
from PIL.ImageOps import exif_transpose
from pillow_heif import HeifImageFile, from_bytes

from regionmatch.index.copies.specimen import Specimen
from regionmatch.index.copies.verdict import Verdict, compare
from regionmatch.index.errors import ImageError
from tests.support.copying import COPIES, copy_of, invoice, lipstick, sample, scaled, watermarked
from tests.support.making import photo, saved

WAYS = {
    "PNG": lambda picture: saved(picture, compress_level=1),
    "JPEG 90": lambda picture: saved(picture, "JPEG", quality=90),
    "JPEG 50": lambda picture: saved(picture, "JPEG", quality=50),
    "WebP": lambda picture: saved(picture, "WEBP", quality=75),
    "smaller": lambda picture: saved(scaled(picture, 0.75, Image.Resampling.LANCZOS), "JPEG", quality=80),
}
NEAR_MISSES = {
    "a digit": lambda: (invoice("138.00"), invoice("188.00")),
    "a comma": lambda: (invoice("1.000", letters=20), invoice("1,000", letters=20)),
    "a shade": lambda: (lipstick((180, 40, 70)), lipstick((195, 35, 50))),
    "a watermark": lambda: (sample(), watermarked(sample(), 70)),
    "exposure": lambda: (sample(), sample().point(lambda level: level * 0.95)),
    "grey": lambda: (sample(), sample().convert("L")),
}


def verdict(first, second):
    """The verdict on two files, which must not depend on their order."""
    found = compare(Specimen(first), Specimen(second))
    assert compare(Specimen(second), Specimen(first)) == found.swapped
    return found


def opened(data):
    return Image.open(io.BytesIO(data))


def animation(frames, kind="GIF", **options):
    return saved(frames[0], kind, save_all=True, append_images=frames[1:], **options)


@pytest.mark.parametrize("change", COPIES)
@pytest.mark.parametrize("name", ["coffee.png", "camera.png"])
@pytest.mark.parametrize("quality", [75, 95])
def test_an_original_outranks_each_kind_of_copy(name, change, quality):
    original = saved(sample(name), "JPEG", quality=quality)
    assert verdict(original, copy_of(opened(original).convert("RGB"), change)[1]) == Verdict.FIRST


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("difference", NEAR_MISSES)
def test_one_small_difference_makes_another_picture_however_both_are_saved(difference, way):
    first, second = NEAR_MISSES[difference]()
    assert verdict(WAYS[way](first), WAYS[way](second)) == Verdict.DIFFERENT
    assert verdict(WAYS["PNG"](first), WAYS[way](second)) == Verdict.DIFFERENT
    assert verdict(WAYS["PNG"](first), WAYS[way](first)) != Verdict.DIFFERENT


def test_one_small_digit_counts_on_a_large_page():
    first, second = (invoice(total, (2000, 1100), 11) for total in ("168.00", "188.00"))
    original = WAYS["JPEG 90"](first)
    assert verdict(original, WAYS["JPEG 90"](second)) == Verdict.DIFFERENT
    assert verdict(original, WAYS["smaller"](second)) == Verdict.DIFFERENT
    assert verdict(original, WAYS["smaller"](opened(original))) == Verdict.FIRST


def test_one_level_of_one_pixel_parts_two_lossless_files():
    changed = sample()
    changed.putpixel((9, 9), tuple(level ^ 1 for level in changed.getpixel((9, 9))))
    assert verdict(saved(sample()), saved(changed)) == Verdict.DIFFERENT
    assert verdict(saved(sample()), saved(sample(), "BMP")) == Verdict.EQUAL


def test_masks_of_low_labels_differ_at_any_size():
    first, second = Image.new("L", (64, 64)), Image.new("L", (128, 128))
    ImageDraw.Draw(first).ellipse((5, 5, 30, 30), 1)
    ImageDraw.Draw(second).ellipse((60, 60, 110, 110), 1)
    assert verdict(saved(first), saved(second)) == Verdict.DIFFERENT


@pytest.mark.parametrize(
    "remake",
    [
        lambda picture: saved(picture, "JPEG", quality=98, subsampling=0),
        lambda picture: saved(picture, "JPEG", quality="keep"),
        lambda picture: saved(picture, "TIFF"),
        lambda picture: saved(picture, "WEBP", lossless=True),
        lambda picture: saved(picture, "WEBP", quality=98),
        lambda picture: saved(scaled(picture, 3, Image.Resampling.NEAREST)),
        lambda picture: saved(scaled(picture, 1.3, Image.Resampling.LANCZOS), "JPEG", quality=95),
        lambda picture: cv2.imencode(".png", cv2.resize(np.asarray(picture)[..., ::-1], (480, 400)))[1].tobytes(),
    ],
)
def test_a_larger_file_that_was_made_from_another_does_not_outrank_it(remake):
    original = saved(sample(), "JPEG", quality=70)
    assert verdict(original, remake(opened(original))) == Verdict.FIRST


def test_a_finer_file_from_a_coder_that_rounds_otherwise_does_not_outrank_its_source():
    original = saved(sample(), "JPEG", quality=60)
    jitter = np.random.default_rng(0).integers(-1, 2, (200, 240, 3))
    decoded = Image.fromarray((np.asarray(opened(original)) + jitter).clip(0, 255).astype(np.uint8))
    assert verdict(original, saved(decoded, "JPEG", quality=95)) == Verdict.FIRST


def test_the_finer_of_two_files_with_one_source_is_kept():
    assert verdict(*(saved(sample(), "JPEG", quality=quality) for quality in (92, 65))) == Verdict.FIRST


@pytest.mark.parametrize("turn", range(2, 9))
def test_a_file_that_is_turned_by_its_tag_has_upright_copies(turn):
    exif = Image.Exif()
    exif[0x0112] = turn
    original = saved(sample().crop((0, 0, 235, 197)), "JPEG", quality=95, exif=exif)
    assert verdict(original, saved(exif_transpose(opened(original)), "JPEG", quality=50)) == Verdict.FIRST
    assert verdict(original, saved(opened(original), "JPEG", quality=40, exif=exif)) == Verdict.FIRST


def test_transparency_is_part_of_the_picture():
    cut, faint = sample().convert("RGBA"), sample().convert("RGBA")
    ImageDraw.Draw(cut).rectangle((0, 0, 60, 60), (255, 255, 255, 0))
    faint.paste(cut)
    faint.putalpha(cut.getchannel("A").point(lambda level: level * 0.9))
    for other in (saved(cut.convert("RGB")), saved(cut.convert("RGB"), "JPEG"), saved(faint, "WEBP", quality=90)):
        assert verdict(saved(cut), other) == Verdict.DIFFERENT
    assert verdict(saved(cut), saved(scaled(cut, 0.5))) == Verdict.FIRST
    assert verdict(saved(cut), saved(cut, "WEBP", lossless=True)) == Verdict.EQUAL  # It drops the hidden colours.


@pytest.mark.parametrize("channels", [1, 3])
def test_sixteen_bits_count(channels):
    deep = np.random.default_rng(0).integers(0, 1 << 16, (40, 40, channels)).astype(np.uint16) & 0xFF7F
    other = deep.copy()
    other[5, 5] ^= 1

    def file(samples, ending=".png"):
        return cv2.imencode(ending, samples)[1].tobytes()

    assert verdict(file(deep), file(other)) == Verdict.DIFFERENT
    assert verdict(file(deep), file(deep, ".tiff")) == Verdict.EQUAL
    assert verdict(file(deep), file((deep >> 8).astype(np.uint8))) == Verdict.FIRST


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "TIFF"])
def test_every_frame_and_page_counts(kind):
    frames = [invoice(total) for total in ("1", "2", "3")]
    whole = animation(frames, kind)
    for others in (frames[:1], frames[:2], frames[::2] + frames[1:2], [*frames[:2], invoice("8")]):
        assert verdict(whole, animation(others, kind)) == Verdict.DIFFERENT
    assert verdict(whole, whole + b"\0") == Verdict.EQUAL


def test_the_timing_of_frames_counts():
    frames = [photo(seed=seed).quantize().convert("RGB") for seed in range(3)]
    original = animation(frames, duration=[100, 100, 100])
    assert verdict(original, animation(frames, duration=[100, 100, 150])) == Verdict.DIFFERENT
    assert verdict(original, animation(frames, "PNG", duration=100)) == Verdict.EQUAL


def test_the_second_view_of_a_stereo_pair_counts():
    first, second = (animation([photo(), photo(seed=seed)], "MPO") for seed in (1, 2))
    assert verdict(first, second) == Verdict.DIFFERENT
    assert verdict(first, saved(photo(), "JPEG")) == Verdict.DIFFERENT


def test_a_stretched_or_tiny_picture_is_no_copy():
    for size in ((200, 200), (12, 10)):
        assert verdict(saved(sample()), saved(sample().resize(size))) == Verdict.DIFFERENT


def test_a_damaged_later_frame_is_an_error_and_no_verdict():
    frames = [photo(seed=seed) for seed in range(3)]
    whole = animation(frames, "PNG")
    with pytest.raises(ImageError):
        compare(Specimen(whole), Specimen(whole[:-2000]))


def test_two_shades_beyond_srgb_differ(data):
    profile = HeifImageFile(data / "formats/profiles/display-p3.HEIC").info["icc_profile"]
    first, second = (saved(lipstick((red, 0, 0)), icc_profile=profile) for red in (255, 243))
    assert np.array_equal(*(next(Specimen(file).all_frames()).pixels for file in (first, second)))
    assert verdict(first, second) == Verdict.DIFFERENT
    assert verdict(first, saved(opened(first), "JPEG", icc_profile=profile)) == Verdict.FIRST


def test_files_with_the_same_tables_are_copies_only_if_one_is_the_other_saved_again():
    first, second = (saved(lipstick((30 + red, 25, 25)), "JPEG", quality=98, subsampling=0) for red in (0, 3))
    assert verdict(first, second) == Verdict.DIFFERENT
    large = saved(scaled(sample(), 4), "JPEG", quality=90)
    assert verdict(large, saved(opened(large), "JPEG", quality=90)) == Verdict.FIRST


def sixteen_bits(picture, low=0):
    """A 16-bit PNG, with up to `low` added to each sample."""
    samples = np.asarray(picture)[..., ::-1].astype(np.int32) * 257
    samples += np.random.default_rng(0).integers(0, low + 1, samples.shape)
    return cv2.imencode(".png", samples.clip(0, 65535).astype(np.uint16))[1].tobytes()


def test_a_deeper_file_that_was_made_from_another_does_not_outrank_it():
    original = saved(sample(), "JPEG", quality=90)
    picture, heic = opened(original), io.BytesIO()
    for scale in (0.5, 0.9, 1, 2):
        assert verdict(original, sixteen_bits(scaled(picture, scale))) == Verdict.FIRST
    from_bytes("RGB;16", picture.size, (np.asarray(picture) * np.uint16(257)).tobytes()).save(heic, quality=60)
    for deep in (heic.getvalue(), sixteen_bits(scaled(picture, 0.9), 100)):
        assert verdict(original, deep) == Verdict.DIFFERENT


def test_a_deep_original_outranks_its_jpeg_files():
    for scale in (0.5, 1):
        assert verdict(sixteen_bits(sample(), 100), saved(scaled(sample(), scale), "JPEG")) == Verdict.FIRST


def test_the_low_bits_of_a_later_page_count():
    pages = (Image.fromarray(np.full((40, 40), level, np.uint16)) for level in (1000, 1001))
    assert verdict(*(animation([sample(), page], "TIFF") for page in pages)) == Verdict.DIFFERENT


@pytest.mark.parametrize("kind", ["WEBP", "GIF"])
@pytest.mark.parametrize(("scale", "quality"), [(1, 50), (1, 95), (2, 90), (0.5, 80)])
def test_a_webp_file_does_not_outrank_the_lossy_file_that_it_was_made_from(kind, scale, quality):
    original = saved(sample(), kind, quality=70)
    made = saved(scaled(opened(original).convert("RGB"), scale), "WEBP", quality=quality)
    assert verdict(original, made) == Verdict.FIRST


def test_the_finer_of_two_webp_files_with_one_source_is_kept():
    assert verdict(*(saved(sample(), "WEBP", quality=quality) for quality in (90, 70))) == Verdict.FIRST


@pytest.mark.parametrize("way", [*WAYS, "half"])
def test_a_slightly_different_shade_of_a_whole_garment_is_no_copy(way):
    weave = np.asarray(sample("brick.png"), np.float64)[:150, :120]
    first, second = (Image.new("RGB", (240, 200), "white") for _ in range(2))
    for picture, shade in ((first, (180, 40, 70)), (second, (186, 40, 62))):
        cloth = (shade + 0.4 * (weave - weave.mean())).clip(0, 255).astype(np.uint8)
        picture.paste(Image.fromarray(cloth), (60, 25))
    save = WAYS.get(way, lambda picture: saved(scaled(picture, 0.5), "JPEG"))
    assert verdict(saved(first), save(second)) == Verdict.DIFFERENT
    assert verdict(saved(first), save(first)) != Verdict.DIFFERENT


def test_a_picture_that_was_scaled_by_a_factor_is_a_copy():
    picture = sample("astronaut.png").crop((0, 0, 237, 199))
    by_opencv = (
        Image.fromarray(cv2.resize(np.asarray(picture), None, fx=factor, fy=factor, interpolation=method))
        for factor, method in ((0.5, cv2.INTER_LINEAR), (0.6, cv2.INTER_AREA))
    )
    for smaller in (*by_opencv, picture.reduce(2)):
        assert verdict(saved(picture), saved(smaller, "JPEG", quality=85)) == Verdict.FIRST


def test_any_text_in_a_png_and_the_map_tags_of_a_tiff_count_as_metadata():
    plain, text = saved(sample()), b"tEXtparameters\0a cup of coffee"
    chunk = (len(text) - 4).to_bytes(4) + text + zlib.crc32(text).to_bytes(4)
    for at in (33, -12):  # Before the pixels, and after them.
        assert Specimen(plain[:at] + chunk + plain[at:]).metadata > Specimen(plain).metadata
    mapped = saved(sample(), "TIFF", tiffinfo={33550: (30.0, 30.0, 0.0)})
    assert Specimen(mapped).metadata > Specimen(saved(sample(), "TIFF")).metadata


FAINT = {
    "a small digit": lambda: (invoice("165.00", letters=9), invoice("166.00", letters=9)),
    "a narrow part's shade": lambda: (lipstick((180, 40, 70)), lipstick((172, 46, 76))),
    "a faint watermark": lambda: (sample(), watermarked(sample(), 30)),
}


@pytest.mark.parametrize(("kind", "quality"), [("JPEG", 85), ("JPEG", 60), ("WEBP", 75)])
@pytest.mark.parametrize("difference", FAINT)
def test_a_faint_difference_counts_in_a_lossy_file_of_half_the_size(difference, kind, quality):
    first, second = FAINT[difference]()
    original = saved(first, "JPEG", quality=90)
    assert verdict(original, saved(scaled(second, 0.5), kind, quality=quality)) == Verdict.DIFFERENT
    assert verdict(original, saved(scaled(opened(original), 0.5), kind, quality=quality)) == Verdict.FIRST


def test_two_jpeg_files_of_one_page_are_copies_although_white_clips_their_ripples():
    page = invoice("138.00", (323, 237))
    assert verdict(*(saved(page, "JPEG", quality=quality) for quality in (90, 50))) == Verdict.FIRST


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "AVIF"])
def test_an_enlarged_avif_does_not_outrank_its_source_and_a_true_one_does(kind):
    def file(picture, kind):
        return saved(picture, kind, quality=80, speed=9, max_threads=1)

    original = file(sample("astronaut.png"), kind)
    assert verdict(original, file(scaled(opened(original), 1.5), "AVIF")) == Verdict.FIRST
    original = file(sample("astronaut.png"), "AVIF")
    assert verdict(original, file(scaled(opened(original), 0.7), kind)) == Verdict.FIRST


def test_a_heic_file_does_not_outrank_the_jpeg_that_it_was_made_from():
    original, heic = saved(sample(), "JPEG", quality=70), io.BytesIO()
    from_bytes("RGB", (240, 200), opened(original).tobytes()).save(heic, quality=60)
    assert verdict(original, heic.getvalue()) == Verdict.FIRST


@pytest.mark.parametrize("name", ["coffee.png", "astronaut.png", "chelsea.png"])
def test_a_smooth_picture_outranks_a_smaller_file_of_the_same_source_but_its_enlargement_does_not(name):
    smooth = scaled(sample(name).crop((60, 40, 100, 70)), 4)
    small = saved(scaled(smooth, 0.75), "JPEG", quality=60)
    assert verdict(saved(smooth, "JPEG", quality=85), small) == Verdict.FIRST
    ways = (scaled(opened(small), 1.5, method) for method in (Image.Resampling.LANCZOS, Image.Resampling.BILINEAR))
    assert verdict(small, saved(Image.blend(*ways, 0.5), "JPEG", quality=90)) == Verdict.FIRST
