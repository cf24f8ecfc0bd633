"""Copies, and pictures that differ in one small thing."""

from functools import cache
from importlib.resources import files

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tests.support.making import saved

COPIES = {  # Scale, format and quality.
    "scaled to half": (0.5, "JPEG", 85),
    "scaled to a quarter": (0.25, "JPEG", 75),
    "scaled to double": (2, "JPEG", 85),
    "JPEG at quality 30": (1, "JPEG", 30),
    "JPEG at quality 15": (1, "JPEG", 15),
    "scaled to half, JPEG at quality 40": (0.5, "JPEG", 40),
    "PNG": (1, "PNG", 0),
    "WebP at quality 60": (1, "WEBP", 60),
    "GIF": (1, "GIF", 0),
}


def scaled(picture, scale, method=Image.Resampling.BICUBIC):
    return picture.resize((round(picture.width * scale), round(picture.height * scale)), method)


def copy_of(picture, change):
    """The extension and the bytes of one of `COPIES`."""
    scale, kind, quality = COPIES[change]
    return kind.lower(), saved(scaled(picture, scale), kind, quality=quality)


@cache
def _sample(name):
    return Image.open(files("skimage") / "data" / name).convert("RGB").resize((240, 200))


def sample(name="coffee.png"):
    """One of scikit-image's photos."""
    return _sample(name).copy()


def recoloured(picture, degrees):
    """Another hue at the same luma, which a grey thumbnail cannot see."""
    luma, blue, red = np.moveaxis(np.asarray(picture.convert("YCbCr"), np.float64) - (0, 128, 128), 2, 0)
    turned = (blue + 1j * red) * np.exp(1j * np.radians(degrees))
    planes = np.rint([luma, turned.real + 128, turned.imag + 128]).clip(0, 255).astype(np.uint8)
    return Image.merge("YCbCr", [Image.fromarray(plane) for plane in planes]).convert("RGB")


@cache
def _form(width, height, letters):
    page, font = Image.new("RGB", (width, height), "white"), ImageFont.load_default(letters)
    for line in range(height // (2 * letters) - 2):
        text = f"Item {line * 7919 % 1000}, blue, size {line}    {line * 37 % 100}.00"
        ImageDraw.Draw(page).text((letters, letters * (1 + 2 * line)), text, "black", font)
    return page, font


def invoice(total, size=(320, 240), letters=13):
    """One page of text, with `total` on its last line."""
    form, font = _form(*size, letters)
    page = form.copy()
    ImageDraw.Draw(page).text((size[0] // 2, size[1] - 2 * letters), f"Total {total}", "black", font)
    return page


def lipstick(shade):
    picture = Image.new("RGB", (120, 160), "white")
    ImageDraw.Draw(picture).rectangle((48, 70, 72, 140), (40, 35, 30))
    ImageDraw.Draw(picture).polygon([(52, 70), (52, 45), (68, 30), (68, 70)], shade)
    return picture


def watermarked(picture, opacity):
    mark = Image.new("RGBA", picture.size)
    ImageDraw.Draw(mark).text((20, 150), "(c) shop", (255, 255, 255, opacity), ImageFont.load_default(16))
    return Image.alpha_composite(picture.convert("RGBA"), mark).convert("RGB")
