from datetime import datetime

import pytest
from PIL import Image

from regionmatch.index.errors import ImageError
from regionmatch.index.images.frames import whole_frames
from regionmatch.index.images.header import Header, read_header
from regionmatch.index.images.picture import decode, decode_file
from tests.support.making import photo, saved

pytestmark = pytest.mark.filterwarnings("error")


def exif(date, orientation=1):
    tags = Image.Exif()
    tags[0x0112], tags[0x8769] = orientation, {0x9003: date}
    return tags.tobytes()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_the_header_gives_the_upright_size_and_the_date(kind):
    data = saved(photo(), kind, exif=exif("2019:07:04 12:30:05", 6))
    picture, header = decode_file(data, 128)
    assert header == read_header(data, len(data)) == Header(64, 96, datetime(2019, 7, 4, 12, 30, 5), 1, 1)
    assert picture.size == (64, 96)
    assert (picture.pixels == decode(data, 128).pixels).all()


@pytest.mark.parametrize("date", ["0000:00:00 00:00:00", "    :  :  ", "", "2019:13:45 00:00:00", "1970:01:01"])
def test_a_junk_date_is_none(date):
    assert decode_file(saved(photo(), "JPEG", exif=exif(date)), 32)[1].taken is None


def test_exif_after_a_pngs_pixels_is_found():
    data = saved(photo(), exif=exif("2019:07:04 12:30:05", 6))
    start, end = data.index(b"eXIf") - 4, data.index(b"IDAT") - 4
    late = data[:start] + data[end:-12] + data[start:end] + data[-12:]
    assert read_header(late, len(late)) == decode_file(late, 32)[1] == read_header(data, len(data))


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "TIFF", "AVIF"])
def test_frames_are_counted_and_each_can_be_decoded(kind):
    frames = [photo(seed=seed) for seed in range(3)]
    data = saved(frames[0], kind, save_all=True, append_images=frames[1:])
    assert read_header(data, len(data)).frames == decode_file(data, 32)[1].frames == 3
    assert (next(whole_frames(data)).pixels == decode(data, 128).pixels).all()
    for frame, whole in zip(frames, whole_frames(data), strict=True):
        assert abs(whole.pixels.astype(int) - frame).mean() < 5


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF"])
def test_the_start_of_a_file_gives_its_header_or_asks_for_more(kind):
    data = saved(photo(), kind, exif=exif("2019:07:04 12:30:05", 6))
    answers = {read_header(data[:length], len(data)) for length in range(0, min(len(data), 1000), 7)}
    assert answers - {None} == ({read_header(data, len(data))} if kind in ("JPEG", "BMP") else set())
    with pytest.raises(ImageError):
        read_header(data[:10], 10)
