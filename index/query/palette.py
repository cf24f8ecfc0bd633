"""Searching by colours and their shares of the picture."""

import math
import numbers
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import ImageColor

from regionmatch.index.colours import PaletteScorer, Range, named_range
from regionmatch.index.errors import UsageError
from regionmatch.index.images import Picture
from regionmatch.index.match import VALUES, Rule, Signatures
from regionmatch.index.query.query import Query, Terms
from regionmatch.index.render import VIEW_SIDE, View
from regionmatch.index.runtime import LANES
from regionmatch.index.store import is_worth_sketching

Colours = str | Mapping[Any, Any] | Iterable[Any]

MOST_COLOURS = LANES
LONGEST_TEXT = 2000
LEAST_SHARE = 1e-6

_EXAMPLE = '"navy:0.6,#c0392b:0.4"'
_BETWEEN = re.compile(r"[,;\n](?![^(]*\))")  # The commas of rgb(1, 2, 3) divide nothing.
_WITH_SHARE = re.compile(r"(.*?)(?:[:=](.*)|\s([\d.]+\s*%?))", re.DOTALL)


class Palette(NamedTuple):
    """`colours` (n, 3) uint8 sRGB, and `shares` (n,), which sum to at most 1.

    `ranges` has the range of each colour that was given by name, and None for each shade.
    """

    colours: np.ndarray
    shares: np.ndarray
    ranges: tuple[Range | None, ...]

    @property
    def hexes(self) -> tuple[str, ...]:
        return tuple(f"#{bytes(colour).hex()}" for colour in self.colours)

    def __str__(self) -> str:
        entries = zip(self.ranges, self.hexes, self.shares, strict=True)
        return ",".join(f"{named.name if named else shade}:{share:.3g}" for named, shade, share in entries)

    def stripes(self, side: int) -> tuple[Picture, np.ndarray]:
        """The palette as a picture, and its labels. The free share is transparent."""
        stripe = np.searchsorted(self.shares.cumsum(), (np.arange(side) + 0.5) / side)
        labels = np.tile(np.where(stripe < len(self.shares), stripe, -1), (side * 2 // 3, 1))
        return Picture(self.colours[labels], labels >= 0, labels.shape[::-1]), labels


def _is_rgb(given: Any) -> bool:
    listed = isinstance(given, tuple | list | np.ndarray) and len(given) == 3
    return listed and all(isinstance(value, numbers.Integral) and 0 <= int(value) <= 255 for value in given)


def _colour(given: Any) -> tuple[tuple[int, ...], Range | None]:
    """A shade as sRGB, and the range if it is a name's."""
    colour = given
    if isinstance(given, str):
        text = "".join(given.split()).strip("\"'")
        if named := named_range(text):
            return named.shade, named
        try:
            colour = ImageColor.getrgb("#" + text if re.fullmatch("[0-9a-fA-F]{6}", text) else text)[:3]
        except ValueError:
            colour = None
    if not _is_rgb(colour):
        raise UsageError(f"{given!r} is not a colour; give names or hex codes with commas between, as in {_EXAMPLE}")
    return tuple(colour), None


def _share(given: Any, colour: Any) -> float:
    """NaN where none is given."""
    if given is None:
        return math.nan
    text = str(given).strip()
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = math.nan
    if not LEAST_SHARE <= share <= 1 / LEAST_SHARE:
        raise UsageError(f"the share of {colour!r} must be a number above 0, such as 0.6 or 60%, not {given!r}")
    return share


def _entry(item: Any) -> tuple[tuple[int, ...], Range | None, float]:
    colour, share = item, None
    if isinstance(item, str) and (found := _WITH_SHARE.fullmatch(item[:LONGEST_TEXT].strip())):
        colour, share = found[1], found[3] or found[2]
    elif isinstance(item, tuple | list) and len(item) == 2:
        colour, share = item
    return *_colour(colour), _share(share, colour)


def parse_palette(given: Colours) -> Palette:
    """The palette meant by a mapping from colours to shares, a list of colours or pairs, or text.

    Colours without a share divide what is left equally. Shares above 1 in all are taken as proportions.
    """
    if isinstance(given, Palette):
        return given
    if isinstance(given, str):
        if len(given) > LONGEST_TEXT:
            raise UsageError(f"a palette's text has at most {LONGEST_TEXT} characters, as in {_EXAMPLE}")
        given = [item for item in _BETWEEN.split(given) if item.strip()]
    if not isinstance(given, Iterable):
        raise UsageError(f"a palette is a mapping, a list, or text such as {_EXAMPLE}, not {given!r}")
    items = list(given.items() if isinstance(given, Mapping) else [given] if _is_rgb(given) else given)
    if not 1 <= len(items) <= MOST_COLOURS:
        raise UsageError(f"a palette has 1 to {MOST_COLOURS} colours, as in {_EXAMPLE}, not {len(items)}")
    colours, ranges, stated = zip(*map(_entry, items), strict=True)
    shares = np.array(stated)
    if len(shares) == 1 and shares[0] > 1:  # As a proportion it would mean the whole picture.
        raise UsageError(f"a lone colour's share is at most 1, as in 0.3 or 30%, not {shares[0]:g}")
    if (unstated := np.isnan(shares)).any():
        if (left := 1 - np.nansum(shares)) < LEAST_SHARE:
            raise UsageError("the shares leave nothing for the colours that have none; give every colour a share")
        shares[unstated] = left / unstated.sum()
    return Palette(np.array(colours, np.uint8), shares / max(shares.sum(), 1), ranges)


def palette_query(terms: Terms, colours: Colours) -> Query:
    terms.require_regions("a palette")
    profile, palette = terms.profile, parse_palette(colours)
    usual = terms.rule.weights != "uniform" and profile.is_usual(Rule(terms.rule.distance))
    if terms.part or terms.options.get("expand") or not usual:
        raise UsageError("a palette is matched by area and colour, with no box, mask, expansion, distance or weights")
    regions = np.zeros((len(palette.shares), VALUES + len(profile.columns)), profile.dtype)
    regions[:, VALUES : VALUES + 3] = profile.flat_colours(palette.colours)
    backdrop, many = terms.options.get("backdrop", False), is_worth_sketching(terms.snapshot, len(terms.rows))
    scorer = PaletteScorer(terms.snapshot, profile.lab(regions), palette.ranges, palette.shares, backdrop, many)
    signature = Signatures.of([regions])
    return Query(signature, scorer, lambda: View(*palette.stripes(VIEW_SIDE)), str(palette), colours=palette.hexes)
