"""The kinds of TIFF that Pillow refuses or reads wrongly. Pillow still reads their tags, and tifffile their pixels."""

import io
from typing import Any

import numpy as np

from regionmatch.index.images.exif import orientation
from regionmatch.index.images.geometry import strips, upright
from regionmatch.index.images.pillow import Image, TiffImagePlugin
from regionmatch.index.images.samples import levels, stretched

WIDTH, HEIGHT, BITS, COMPRESSION, PHOTOMETRIC, SAMPLES = 256, 257, 258, 259, 262, 277
_PLANAR, _EXTRA_SAMPLES, _SAMPLE_FORMAT = 284, 338, 339
_WHITE_IS_ZERO, _PALETTE = 0, 3
_PREMULTIPLIED_ALPHA, _ALPHA = 1, 2
_MODES = {0: "L", 1: "L", 2: "RGB", 3: "RGB", 5: "CMYK", 6: "YCbCr"}  # by the photometric interpretation


class _Letters(str):
    """Pillow's name for a layout of samples, in which it looks up one letter for each plane. The rest get "?"."""

    def __getitem__(self, at: Any) -> str:
        return "?" if isinstance(at, int) and at >= len(self) else super().__getitem__(at)


class _Layouts(dict[Any, tuple[str, str]]):
    """Pillow's table of layouts, which also lets it open a grey, RGB or CMYK file whose samples it cannot read."""

    def __getitem__(self, key: tuple[Any, ...]) -> tuple[str, str]:
        if key not in self and key[1] in (0, 1, 2, 5):
            return _MODES[key[1]], _Letters("?")
        mode, letters = super().__getitem__(key)
        return mode, _Letters(letters)


vars(TiffImagePlugin).update(OPEN_INFO=_Layouts(TiffImagePlugin.OPEN_INFO))


def needs_tifffile(image: Image.Image) -> bool:
    """Whether an image is a page of a TIFF file, not yet loaded, that Pillow would not read right."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile) or not image.tile:
        return False
    tags = image.tag_v2
    bits, kind = tags.get(BITS, (1,))[0], tags.get(_SAMPLE_FORMAT, (1,))[0]
    negative, compressed = tags.get(PHOTOMETRIC) == _WHITE_IS_ZERO, tags.get(COMPRESSION, 1) != 1
    planar = tags.get(_PLANAR) == 2
    simple_planes = bits in (1, 8) and not negative and tags.get(_EXTRA_SAMPLES, ()) in ((), (_ALPHA,))
    return (
        "?" in str(image.tile[0][3])
        or (negative and bits > 8)
        or (planar and not compressed and (not simple_planes or image.mode == "YCbCr"))
        or (planar and image.mode in ("LA", "La"))
        or (compressed and tags.prefix == b"MM" and image.mode in ("I", "F"))  # Pillow swaps the bytes twice.
        or (kind, bits) in ((1, 32), (2, 8))  # Pillow takes uint32 as signed, and int8 as unsigned.
    )


def read_page(image: Image.Image, data: bytes) -> Image.Image:
    """The current page of an opened TIFF file, as an upright 8-bit image."""
    import tifffile

    assert isinstance(image, TiffImagePlugin.TiffImageFile)
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages[image.tell()].aspage()
        if page.shaped[1:4] != (1, image.tag_v2[HEIGHT], image.tag_v2[WIDTH]):
            raise ValueError("it states two sizes")
        if max(np.add(page.dataoffsets, page.databytecounts)) > len(data):
            raise EOFError("its pixels run past its end")
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, height, width, samples in a plane)
        samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)
        palette = page.colormap if page.photometric == _PALETTE else None
    mode = _MODES[page.photometric]
    colours = Image.getmodebands(mode)
    if palette is not None:
        pixels = (palette.T >> 8).astype(np.uint8)[samples[..., 0]]
    else:
        pixels = _eight_bits(samples[..., :colours], page.bitspersample)
    if page.photometric == _WHITE_IS_ZERO:
        np.invert(pixels, out=pixels)
    if mode in ("L", "RGB") and page.extrasamples[:1] in ((_ALPHA,), (_PREMULTIPLIED_ALPHA,)):
        alpha = samples[..., -len(page.extrasamples), None]
        pixels = np.dstack([pixels, _eight_bits(alpha, page.bitspersample)])
        mode += "A" if page.extrasamples[0] == _ALPHA else "a"
    pixels = np.ascontiguousarray(upright(pixels, orientation(image)))
    return Image.frombytes(mode, pixels.shape[1::-1], pixels.data)


def _eight_bits(samples: np.ndarray, bits: int) -> np.ndarray:
    """Unsigned samples of up to 16 bits fill their range. Other samples state no range."""
    height, width, channels = samples.shape
    rows = [slice(top, bottom) for _, top, _, bottom in strips((0, 0, width, height))]
    ranged = samples.dtype.kind in "bu" and bits <= 16
    black, white = (0, 2**bits - 1) if ranged else levels(samples[strip] for strip in rows)
    pixels = np.empty(samples.shape, np.uint8)
    for strip in rows:  # Pillow keeps the high byte of 16-bit colour, so the same picture matches in either layout.
        high_byte = ranged and bits == 16 and channels > 1
        pixels[strip] = samples[strip] >> 8 if high_byte else stretched(samples[strip], black, white)
    return pixels
