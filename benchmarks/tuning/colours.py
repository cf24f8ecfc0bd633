"""Fit index/colours/fitted.json: python -m benchmarks.tuning.colours [--store STORE] [--seed N]

An image's chance of a name is the mean of its regions' chances, weighed by their shares and by the network. Both parts
are fitted together, on three kinds of example:

- products outside the twelve measured types, as they are and moved to other backdrops, whose label should be likely;
- flat shapes on a backdrop, whose regions should be weighed by their true areas;
- single shades from the xkcd colour survey and from CSS, which keep the names right for colours that the shop lacks.
"""

import argparse
import functools
import json
import pickle
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.colors import XKCD_COLORS
from PIL import Image, ImageColor, ImageDraw

import regionmatch as rm
from benchmarks.colours import catalogue, fashion_store, on_backdrop, photos
from regionmatch.index.colours.cells import tones_of
from regionmatch.index.colours.counted import subjects_of
from regionmatch.index.colours.fitted import CONSTANTS
from regionmatch.index.colours.names import NAMES, terms_of
from regionmatch.index.colours.subject import FEATURES, LEAST_WEIGHT
from regionmatch.index.encode.colour import lab_planes
from regionmatch.index.encode.thumbnail import grey_thumbnail
from regionmatch.index.images.picture import decode
from regionmatch.index.match.signatures import Signatures
from regionmatch.index.runtime.cache import cache_folder
from regionmatch.index.runtime.simd import LANES

PROFILE = rm.DefaultProfile()
UNITS, STEPS, BATCH = 8, 1500, 256
DECAY, SHAPES, SURVEY = 2e-3, 1.0, 0.05  # What each loss counts for, beside the products'.
BALANCE = 0.3  # A product counts for its label's frequency to the power of minus this.
MISLABELLED = 0.02  # Added to a label's chance, so that a wrong label pulls little.
CSS, TINT = 60, 8  # Each CSS example is tinted so many times, by up to so much in each channel.

CREDIT = (
    "Fitted to the labels of Fashion Product Images (small), Param Aggarwal, 2019, from Myntra; and to Randall "
    "Munroe's xkcd colour survey, 2010 (CC0), which is also the source of the shades."
)
NEAR_LABELS = {
    **{"Charcoal": "grey", "Grey Melange": "grey", "Off White": "white", "Cream": "beige", "Khaki": "beige"},
    **{"Mustard": "yellow", "Lavender": "purple", "Burgundy": "maroon", "Magenta": "pink", "Coffee Brown": "brown"},
}
CSS_EXAMPLES = {name: name for name in NAMES if name != "brown"} | {  # CSS's brown is a red.
    **{"silver": "grey", "lightgrey": "grey", "dimgrey": "grey", "lime": "green", "forestgreen": "green"},
    **{
        "midnightblue": "navy",
        "darkgreen": "green",
        "saddlebrown": "brown",
        "skyblue": "blue",
        "gold": "yellow",
        "darkorange": "orange",
    },
}
# The shop's labels pull these examples towards other names, so they count for more.
CSS_WEIGHTS = {"white": 3, "navy": 2, "midnightblue": 8, "maroon": 10, "beige": 6, "lightgrey": 25, "dimgrey": 5}
EVERYDAY = (
    "amber,apricot,aubergine,baby blue,baby pink,blush,bottle green,brick red,bronze,burgundy,burnt orange,camel,"
    "caramel,charcoal,charcoal grey,cherry,chestnut,cobalt,cobalt blue,coffee,copper,cream,denim,ecru,eggplant,emerald,"
    "emerald green,grass green,jade,lemon,lemon yellow,lilac,mahogany,mauve,mint,mint green,mocha,mustard,"
    "mustard yellow,neon green,ochre,off white,peach,rose,ruby,rust,sage,sage green,sand,sapphire,scarlet,steel,stone,"
    "taupe,terracotta,turquoise blue,wine,wine red"
)
DARKER = {"dark", "deep", "blood"}  # The survey's dark red is a maroon, and its dark blue a navy.
MODIFIERS = ("light", "dark", "pale", "deep", "bright", "pastel", "dusty")


class Images(NamedTuple):
    """Arrays (images, `LANES`, ...). A `target` is a place in `NAMES`, or each region's true share."""

    shares: np.ndarray
    features: np.ndarray
    terms: np.ndarray
    targets: np.ndarray

    def some(self, random: np.random.Generator, count: int) -> "Images":
        chosen = random.integers(len(self.shares), size=count)
        return Images(*(array[chosen] for array in self))


def survey() -> dict[str, str]:
    return {name.removeprefix("xkcd:"): shade for name, shade in XKCD_COLORS.items()}


@functools.cache
def shades() -> dict[str, str]:
    """The survey's shade for each CSS name and everyday name that it has."""
    known = {name.replace(" ", ""): shade for name, shade in survey().items() if "/" not in name}
    names = {*ImageColor.colormap, *EVERYDAY.replace(" ", "").split(",")}
    names |= {modifier + name for modifier in MODIFIERS for name in NAMES}
    return {name: known[name] for name in sorted(names) if name in known and "gray" not in name}


def named_shades() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The terms, names and weights of single shades. A survey name counts as its last word."""
    random, examples = np.random.default_rng(0), []
    for shade, name in CSS_EXAMPLES.items():
        tints = (ImageColor.getrgb(shade) + random.integers(-TINT, TINT + 1, (CSS, 3))).clip(0, 255)
        examples += [(tint, name, CSS_WEIGHTS.get(shade, 1)) for tint in tints]
    for words, shade in survey().items():
        name = next((it for it in ("navy", "olive") if it in words.split()), words.split()[-1])
        examples += (
            [(ImageColor.getrgb(shade), name, 8 if words == name else 1)]
            if name in NAMES and not DARKER & {*words.split()}
            else []
        )
    colours, names, weights = zip(*examples, strict=True)
    terms = terms_of(tones_of(lab_planes(np.array(colours, np.uint8))))
    return terms.T, np.array([NAMES.index(name) for name in names]), np.array(weights) / sum(weights)


def _any_backdrop(random: np.random.Generator) -> np.ndarray | None:
    greys = (np.full(3, random.integers(*levels)) for levels in ((0, 40), (40, 200), (200, 250)))
    return (*greys, random.integers(0, 256, 3), random.integers(170, 256, 3), None)[random.integers(6)]


def _shape(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A box or an ellipse in up to three bands of colour, and where it is."""
    outline, margins = Image.new("1", (64, 64)), random.integers(6, 24, 4)
    pen = ImageDraw.Draw(outline)
    (pen.ellipse if random.random() < 0.5 else pen.rectangle)([*margins[:2], *(64 - margins[2:])], 1)
    inside, backdrop = np.array(outline), np.full(3, 255) if random.random() < 0.5 else _any_backdrop(random)
    colours = [ImageColor.getrgb(shade) for shade in random.choice([*shades().values(), *["black", "grey"] * 12], 3)]
    bands = np.searchsorted(np.sort(random.integers(12, 52, 2)), np.indices((64, 64))[random.integers(2)])
    pixels = np.array(colours)[bands]
    pixels = np.dstack([pixels, 255 * inside]) if backdrop is None else np.where(inside[..., None], pixels, backdrop)
    return pixels.astype(np.uint8), inside


def _encoded(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    picture = decode(pixels, PROFILE.size)
    labels, regions = PROFILE.segment(picture)
    return regions, grey_thumbnail(picture), labels


def gather(store: Path) -> tuple[list, list]:
    """The products and the shapes, each as (regions, thumbnail, target)."""
    random, products, shapes = np.random.default_rng(0), [], []
    chosen = [it for it in catalogue() if not it.measured and (it.name or it.label in NEAR_LABELS)]
    snapshot = rm.open(store).snapshot
    rows = {Path(key).stem: row for row, key in enumerate(snapshot.keys())}
    thumbnails = snapshot.column("thumbnails", np.arange(len(rows)))
    for product, pixels in zip(chosen, photos(chosen), strict=True):
        row, name = rows[product.id], NAMES.index(product.name or NEAR_LABELS[product.label])
        products.append((snapshot.regions(row), thumbnails[row], name))
        if random.random() < 0.5:
            products.append((*_encoded(on_backdrop(pixels, _any_backdrop(random)))[:2], name))
    for pixels, inside in (_shape(random) for _ in range(1000)):
        regions, thumbnail, labels = _encoded(pixels)
        shapes.append((regions, thumbnail, np.bincount(labels[inside], minlength=LANES) / inside.sum()))
    return products, shapes


def prepared(examples: list) -> Images:
    """Those of the examples in which a subject is found."""
    regions, thumbnails, targets = zip(*examples, strict=True)
    block = Signatures.of(regions)
    found, shares, features, tones = subjects_of(PROFILE, block, np.array(thumbnails))
    places = block.offsets[:-1, None] + np.arange(LANES)
    used, places = places < block.offsets[1:, None], np.minimum(places, len(shares) - 1)
    arrays = shares[places] * used, features.T[places], terms_of(tones).T[places], np.array(targets)
    return Images(*(array[found] for array in arrays))


def _softmax(scores: np.ndarray) -> np.ndarray:
    odds = np.exp(scores.clip(-40, 40))
    return odds / (odds @ np.ones(odds.shape[-1], odds.dtype))[..., None]


class Model(NamedTuple):
    """The network's constants, for standardised features, and the names' (terms, `NAMES`)."""

    inputs: np.ndarray
    biases: np.ndarray
    outputs: np.ndarray
    offset: np.ndarray
    names: np.ndarray

    def weigh(self, images: Images) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The regions' weighed shares, their units, and the slope of each one's log weight in its score."""
        units = np.maximum(images.features.reshape(-1, len(FEATURES)) @ self.inputs + self.biases, 0)
        scores = (units @ self.outputs + self.offset).reshape(-1, LANES)
        root = np.sqrt(1 + scores**2)
        weights = 0.5 + 0.5 * scores / root + LEAST_WEIGHT
        shares = images.shares * weights
        return shares / shares.sum(axis=1, keepdims=True), units, 0.5 / root**3 / weights

    def gradients(self, products: Images, counts: np.ndarray, shapes: Images, single: tuple) -> "Model":
        both = Images(*map(np.concatenate, zip(products[:3], shapes[:3], strict=True)), None)
        shares, units, slopes = self.weigh(both)
        each, terms = np.arange(len(counts)), products.terms.reshape(-1, len(self.names))
        chances = _softmax(terms @ self.names).reshape(len(each), LANES, -1)
        right = shares[each] * chances[each, :, products.targets]
        right *= counts[:, None] / (right.sum(axis=1, keepdims=True) + MISLABELLED)
        by_name = chances * right[..., None]
        by_name[each, :, products.targets] -= right
        wanted = np.concatenate(
            [right, shapes.targets * (shapes.shares > 0) * SHAPES / len(shapes.targets)], dtype="f4"
        )
        by_score = ((shares * wanted.sum(axis=1, keepdims=True) - wanted) * slopes).ravel()
        by_unit = by_score[:, None] * self.outputs * (units > 0)
        single_terms, names, weights = single
        by_shade = (_softmax(single_terms @ self.names) - np.eye(len(NAMES))[names]) * weights[:, None]
        return Model(
            both.features.reshape(-1, len(FEATURES)).T @ by_unit + DECAY * self.inputs,
            by_unit.sum(axis=0),
            units.T @ by_score + DECAY * self.outputs,
            by_score.sum(keepdims=True),
            terms.T @ by_name.reshape(len(terms), -1) + SURVEY * single_terms.T @ by_shade + 1e-5 * self.names,
        )


def fit(products: Images, shapes: Images, seed: int) -> dict:
    """Adam, with a rate that falls to 0."""
    random, single, seen = np.random.default_rng(seed), named_shades(), products.features[products.shares > 0]
    mean, spread = seen.mean(axis=0), seen.std(axis=0)
    products, shapes = (it._replace(features=(it.features - mean) / spread) for it in (products, shapes))
    counts = np.bincount(products.targets) ** -BALANCE
    counts = (counts / counts[products.targets].mean() / BATCH).astype(np.float32)
    sizes = (len(FEATURES), UNITS), UNITS, UNITS, 1, (products.terms.shape[2], len(NAMES))
    model = Model(*(random.normal(0, 0.1, size).astype(np.float32) for size in sizes))
    drifts, squares = [0 * it for it in model], [0 * it for it in model]
    for step in range(1, STEPS + 1):
        batch = products.some(random, BATCH)
        slopes = model.gradients(batch, counts[batch.targets], shapes.some(random, BATCH // 4), single)
        for values, slope, drift, square in zip(model, slopes, drifts, squares, strict=True):
            drift += 0.1 * (slope - drift)
            square += 0.01 * (slope**2 - square)
            rate = (0.15 if values is model.names else 0.015) * (1 - step / STEPS)
            values -= rate * drift / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
    inputs = model.inputs / spread[:, None]
    subject = {"biases": model.biases - mean @ inputs, "outputs": model.outputs, "offset": model.offset[0]}
    tables = {
        "names": zip(NAMES, model.names.T, strict=True),
        "subject": [*zip(FEATURES, inputs, strict=True), *subject.items()],
    }
    rounded = {
        title: {name: row.astype(float).round(3).tolist() for name, row in rows} for title, rows in tables.items()
    }
    return {"credit": CREDIT, **rounded, "shades": shades()}


def write(constants: dict) -> None:
    text = re.sub(r"\[[^]]*]", lambda row: json.dumps(json.loads(row[0])), json.dumps(constants, indent=1))
    CONSTANTS.write_text(text + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuning.colours", description=__doc__)
    parser.add_argument("--store", type=Path, help="a store of fashion/images.tar, with the default profile")
    parser.add_argument("--seed", type=int, default=0)
    asked, kept = parser.parse_args(), cache_folder("benchmarks") / "colour-examples.pickle"
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_bytes(pickle.dumps(gather(asked.store or fashion_store())))
    write(fit(*map(prepared, pickle.loads(kept.read_bytes())), asked.seed))


if __name__ == "__main__":
    main()
