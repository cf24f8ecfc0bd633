"""The ways in which a photo is changed on its travels."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps
from scipy import ndimage

Random = np.random.Generator


def cut_out(view: Image.Image) -> Image.Image:
    """The object in a COIL view, with its dark background made transparent and trimmed."""
    solid = ndimage.binary_fill_holes(ndimage.binary_opening(np.max(view, axis=2) > 48))
    cut = Image.fromarray(np.dstack([view, solid * np.uint8(255)]))
    return cut.crop(cut.getbbox())


def _recompressed(image: Image.Image, _: Random) -> Image.Image:
    saved = io.BytesIO()
    image.save(saved, "JPEG", quality=30)
    return Image.open(saved)


def _cropped(image: Image.Image, across: float, down: float) -> Image.Image:
    """70% of each side. `across` and `down` are the shares of the rest that go from the left and the top."""
    left, top = 0.3 * across * image.width, 0.3 * down * image.height
    return image.crop((left, top, left + 0.7 * image.width, top + 0.7 * image.height))


def _bordered(image: Image.Image, random: Random) -> Image.Image:
    return ImageOps.expand(image, round(0.08 * min(image.size)), str(random.choice(["white", "black"])))


def _captioned(image: Image.Image, random: Random) -> Image.Image:
    """A bar of text over the lowest 15%."""
    paper, ink = map(str, random.permutation(["white", "black"]))
    copy, (width, height) = image.copy(), image.size
    draw = ImageDraw.Draw(copy)
    draw.rectangle((0, 0.85 * height, width, height), paper)
    draw.text((width / 2, 0.925 * height), "Wish you were here", ink, ImageFont.load_default(0.1 * height), "mm")
    return copy


CHANGES = {
    "scaled to half": lambda image, _: image.resize((image.width // 2, image.height // 2)),
    "JPEG at quality 30": _recompressed,
    "mirrored": lambda image, _: ImageOps.mirror(image),
    "cropped to 70%, centred": lambda image, _: _cropped(image, 0.5, 0.5),
    "cropped to 70%, anywhere": lambda image, random: _cropped(image, *random.random(2)),
    "turned by 10°": lambda image, random: image.rotate(random.choice([-10, 10]), Image.Resampling.BILINEAR),
    "25% brighter": lambda image, _: ImageEnhance.Brightness(image).enhance(1.25),
    "25% darker": lambda image, _: ImageEnhance.Brightness(image).enhance(0.75),
    "with a border": _bordered,
    "with a caption": _captioned,
}
