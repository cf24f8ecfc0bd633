import pytest
from hypothesis import given, strategies as st
from PIL import Image

from regionmatch.index.errors import ImageError
from regionmatch.index.images import AllowanceExceeded, decode, decode_file, memory_allowance
from regionmatch.index.images.memory import peak_memory
from regionmatch.index.images.plain import plain_size
from tests.support.making import photo, saved

sizes = st.tuples(st.integers(1, 300), st.integers(1, 300))


def outcome(data):
    try:
        picture, header = decode_file(data, 32)
    except ImageError as error:
        return str(error)
    return picture.pixels.tolist(), picture.size, header


def for_pillow(data):
    """The same file with an empty segment that no decoder knows."""
    return data[:2] + b"\xff\xef\0\2" + data[2:]


@given(sizes, st.sampled_from(["L", "RGB"]), st.integers(0, 2), st.integers(20, 700), st.integers(0, 255))
def test_a_plain_jpeg_decodes_as_it_does_through_pillow_even_if_damaged(size, mode, subsampling, at, byte):
    data = saved(photo().convert(mode).resize(size), "JPEG", subsampling=subsampling)
    assert (plain_size(data), plain_size(for_pillow(data))) == (size, None)
    frame = data.index(b"\xff\xc0")
    spoilt = data if at in (frame + 5, frame + 7) else data[:at] + bytes([byte]) + data[at + 1 :]  # Not a vast size.
    for file in data, data[:at], spoilt:
        assert outcome(file) == outcome(for_pillow(file))


def test_a_jpeg_with_metadata_or_several_scans_or_four_channels_is_not_plain():
    tags = Image.Exif()
    tags[0x0112] = 6
    for options in {"exif": tags}, {"icc_profile": b"profile"}, {"xmp": b"<x/>"}, {"progressive": True}:
        assert plain_size(saved(photo(), "JPEG", **options)) is None
    assert plain_size(saved(photo().convert("CMYK"), "JPEG")) is None


@pytest.mark.parametrize("side", [16, 128, 1024])
def test_a_plain_jpeg_asks_for_no_less_memory_than_any_other(side):
    data = saved(photo().resize((700, 500)), "JPEG")
    with pytest.raises(AllowanceExceeded), memory_allowance(len(data) + peak_memory(data, side) - 1):
        decode(data, side)
