import io
import itertools

import numpy as np
import pytest
import tifffile

from regionmatch.index.errors import ImageError
from regionmatch.index.images.frames import whole_frames
from regionmatch.index.images.header import read_header
from regionmatch.index.images.picture import decode
from tests.support.making import photo

pytestmark = pytest.mark.filterwarnings("error")
COLOUR = np.asarray(photo(40, 24)) / 255
GREY = COLOUR[..., :1]
ALPHA = np.full_like(GREY, 0.8)
KINDS = {  # the photometric interpretation, the extra samples, what is stored, and the picture
    "grey": ("minisblack", None, GREY, GREY),
    "white is zero": ("miniswhite", None, 1 - GREY, GREY),
    "grey and alpha": ("minisblack", [2], np.dstack([GREY, ALPHA]), GREY),
    "rgb": ("rgb", None, COLOUR, COLOUR),
    "rgb and alpha": ("rgb", [2], np.dstack([COLOUR, ALPHA]), COLOUR),
    "premultiplied": ("rgb", [1], np.dstack([COLOUR * ALPHA, ALPHA]), COLOUR),
    "rgb and another": ("rgb", [0], np.dstack([COLOUR, 0 * ALPHA]), COLOUR),
    "cmyk": ("separated", None, np.dstack([1 - COLOUR, 0 * ALPHA]), COLOUR),
}


def tiff(kind, dtype, planar=False, pages=1, **options):
    photometric, extra, values, _ = KINDS[kind]
    samples = values.astype(dtype) if dtype[0] == "f" else np.rint(values * np.iinfo(dtype).max).astype(dtype)
    if samples.shape[2] > 1:
        options["planarconfig"] = "separate" if planar else "contig"
    file = io.BytesIO()
    with tifffile.TiffWriter(file, byteorder=options.pop("byteorder", "<")) as writer:
        for page in range(pages):
            stored = np.roll(samples, page, axis=1)
            stored = np.moveaxis(stored, 2, 0) if planar else stored
            writer.write(stored.squeeze(), photometric=photometric, extrasamples=extra, **options)
    return file.getvalue()


@pytest.mark.parametrize("dtype", ["u1", "u2", "f2", "f4", "f8"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_layout_of_a_tiff_gives_its_picture(kind, dtype):
    for planar, order, compression, tile in itertools.product([False, True], "<>", [None, "zlib"], [None, (16, 16)]):
        data = tiff(kind, dtype, planar, byteorder=order, compression=compression, tile=tile)
        assert np.abs(decode(data, 128).pixels - 255 * KINDS[kind][3]).max() < 3, (planar, order, compression, tile)


@pytest.mark.parametrize(
    ("kind", "dtype", "options", "revision"),
    [
        ("rgb", "u2", {"planar": True}, 2),
        ("white is zero", "u2", {}, 2),
        ("grey", "f4", {"byteorder": ">", "compression": "zlib"}, 2),
        ("rgb", "u2", {"planar": True, "compression": "zlib"}, 1),
        ("rgb", "u1", {"planar": True}, 1),
        ("rgb", "u2", {}, 1),
        ("white is zero", "u1", {}, 1),
    ],
)
def test_only_the_tiffs_that_were_misread_have_a_new_revision(kind, dtype, options, revision):
    data = tiff(kind, dtype, **options)
    assert read_header(data, len(data)).revision == revision


@pytest.mark.parametrize("turn", range(1, 9))
def test_planar_and_interleaved_pages_give_the_same_upright_pixels(turn):
    planar, plain = (tiff("rgb", "u2", planar, 2, extratags=[(274, 3, 1, turn)]) for planar in (True, False))
    first = np.rot90(COLOUR, -1) if turn == 6 else COLOUR if turn == 1 else None
    assert first is None or np.abs(decode(planar, 128).pixels - 255 * first).max() < 2
    assert read_header(planar, len(planar))[:4] == (*decode(plain, 128).size, None, 2)
    assert np.array_equal(next(whole_frames(planar)).pixels, decode(planar, 128).pixels)
    assert np.array_equal(*(decode(data, 128, (0.1, 0.2, 0.5, 1)).pixels for data in (planar, plain)))
    for one, other in zip(whole_frames(planar), whole_frames(plain), strict=True):
        assert np.array_equal(one.pixels, other.pixels)


def test_a_planar_tiff_that_is_cut_off_is_refused():
    data = tiff("rgb", "u2", planar=True)
    with pytest.raises(ImageError, match="cut off"):
        decode(data[:-500], 128)
