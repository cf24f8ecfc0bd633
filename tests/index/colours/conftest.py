"""One store of painted pictures, whose true colours are known."""

import numpy as np
import pytest
from PIL import Image, ImageColor, ImageDraw

import regionmatch as rm
from tests.support.painting import indexed

SWATCHES = {
    "black": ("black", "#1c1c1e"),
    "white": ("white", "#f4f4f0"),
    "grey": ("grey", "silver"),
    "red": ("red", "#c0392b"),
    "maroon": ("maroon", "#5c1424"),
    "pink": ("pink", "#f060a0"),
    "orange": ("orange", "#f07020"),
    "yellow": ("yellow", "#f5d83a"),
    "beige": ("beige", "#d9c7a3"),
    "brown": ("saddlebrown", "#5a3a25"),
    "olive": ("olive", "#5b5a34"),
    "green": ("green", "#4caf70"),
    "blue": ("blue", "#7db4e6"),
    "navy": ("navy", "#1f2a48"),
    "purple": ("purple", "#7a4aa5"),
}
BACKDROPS = {
    "white": "white",
    "grey": "#808080",
    "pale": "#d0d0d0",
    "black": "black",
    "blue": "#4a90d9",
    "pink": "pink",
}
SHIRT = [(30, 18), (66, 18), (86, 40), (76, 50), (68, 42), (68, 84), (28, 84), (28, 42), (20, 50), (10, 40)]


def shirt(backdrop, colour, hem=None, outline=None):
    """The hem is 30% of it."""
    mask = Image.new("1", (96, 96))
    ImageDraw.Draw(mask).polygon(SHIRT, 1)
    cloth = Image.new("RGBA", mask.size, colour)
    cloth.paste(hem or colour, (0, 59, 96, 96))
    picture = Image.composite(cloth, backdrop, mask)
    if outline:
        ImageDraw.Draw(picture).polygon(SHIRT, outline=outline)
    return np.array(picture)


def plain(colour):
    return Image.new("RGBA", (96, 96), colour)


def _pictures():
    random, (y, x) = np.random.default_rng(0), np.indices((96, 96))
    for name, shades in SWATCHES.items():
        for number, shade in enumerate(shades):
            yield f"swatch/{name}/{number}", np.array(plain(shade))
    backdrops = {name: plain(colour) for name, colour in BACKDROPS.items()} | {"clear": plain("#00000000")}
    vignette = 225 - np.hypot(y - 40, x - 48) ** 2 / 110
    backdrops["vignette"] = Image.fromarray(vignette.astype(np.uint8)).convert("RGBA")
    for name, backdrop in backdrops.items():
        yield f"on/{name}", shirt(backdrop, "#c02020", hem="#f5d83a")
    yield "shirt/white", shirt(plain("white"), "#f6f6f6")
    yield "shirt/outlined", shirt(plain("white"), "white", outline="#707070")
    yield "shirt/black", shirt(plain("white"), "#141414")
    yield "shirt/black-on-black", shirt(plain("black"), "#0c0c0c", outline="#404040")
    yield "shirt/grey-cut-out", shirt(plain("#00000000"), "#868686", hem="#c02020")

    sky, grass = np.array(ImageColor.getrgb("#6fa8e0")), np.array(ImageColor.getrgb("#4c9a3c"))
    blades, horse = grass + random.normal(0, 14, (96, 96, 1)), (np.hypot(y - 52, (x - 48) / 1.5) < 12)[..., None]
    scenes = {
        "horizon": np.where((y < 66)[..., None], sky, grass),
        "sky": np.where(horse, [90, 50, 30], np.where((y < 66)[..., None], sky, grass)),
        "field": np.where(horse, [90, 50, 30], blades),
        "bird": np.where(horse, [20, 20, 20], sky + (y[..., None] - 48) * [0.5, 0.4, 0.2]),
        "flag": np.where((abs(x - 47.5) < 16)[..., None], 255, [200, 16, 46]),
    }
    for name, pixels in scenes.items():
        yield f"scene/{name}", pixels.clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("colours")
    indexed(folder, {f"{name}.png": pixels for name, pixels in _pictures()})
    return folder


@pytest.fixture(scope="package")
def collection(folder):
    with rm.open(folder / "store") as collection:
        yield collection


@pytest.fixture(scope="package")
def shares(folder, collection):
    """A picture's colours, as {name: share} in their order."""

    def shares(name, **options):
        return {colour.name: colour.share for colour in collection.colours(folder / f"photos/{name}.png", **options)}

    return shares
