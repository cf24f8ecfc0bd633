"""Searching by colours and their shares of the picture."""

import math
import numbers
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import ImageColor

from regionmatch.index.errors import UsageError
from regionmatch.index.images import Picture
from regionmatch.index.match.matcher import Matcher
from regionmatch.index.profiles.profile import Profile
from regionmatch.index.search.options import Options, weight_column
from regionmatch.index.search.query import Query, cost_fill
from regionmatch.index.signatures import AREA, VALUES

Colours = str | Mapping[Any, Any] | Iterable[Any]

MOST_COLOURS = 16
LONGEST_TEXT = 2000
LEAST_SHARE = 1e-6

_EXAMPLE = '"#c0392b:0.6,gold:0.4"'
_BETWEEN = re.compile(r"[,;\n](?![^(]*\))")  # The commas of rgb(1, 2, 3) divide nothing.
_WITH_SHARE = re.compile(r"(.*?)(?:[:=](.*)|\s([\d.]+\s*%?))", re.DOTALL)


class Palette(NamedTuple):
    """`colours` (n, 3) uint8 sRGB, and `shares` (n,) of the picture, which sum to at most 1."""

    colours: np.ndarray
    shares: np.ndarray

    def __str__(self) -> str:
        return ",".join(f"#{bytes(colour).hex()}:{share:.3g}" for colour, share in zip(*self, strict=True))

    def stripes(self, side: int) -> tuple[Picture, np.ndarray]:
        """The palette as a picture, and its labels. The free share is transparent."""
        stripe = np.searchsorted(self.shares.cumsum(), (np.arange(side) + 0.5) / side)
        labels = np.tile(np.where(stripe < len(self.shares), stripe, -1), (side * 2 // 3, 1))
        return Picture(self.colours[labels], labels >= 0, labels.shape[::-1]), labels


def _is_rgb(given: Any) -> bool:
    listed = isinstance(given, tuple | list | np.ndarray) and len(given) == 3
    return listed and all(isinstance(value, numbers.Integral) and 0 <= int(value) <= 255 for value in given)


def _colour(given: Any) -> tuple[int, ...]:
    colour = given
    if isinstance(given, str):
        text = "".join(given.split()).strip("\"'")
        try:
            colour = ImageColor.getrgb("#" + text if re.fullmatch("[0-9a-fA-F]{6}", text) else text)[:3]
        except ValueError:
            colour = None
    if not _is_rgb(colour):
        raise UsageError(f"{given!r} is not a colour; give hex or CSS names with commas between, as in {_EXAMPLE}")
    return tuple(colour)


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


def _entry(item: Any) -> tuple[tuple[int, ...], float]:
    colour, share = item, None
    if isinstance(item, str) and (found := _WITH_SHARE.fullmatch(item[:LONGEST_TEXT].strip())):
        colour, share = found[1], found[3] or found[2]
    elif isinstance(item, tuple | list) and len(item) == 2:
        colour, share = item
    return _colour(colour), _share(share, colour)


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
    colours, shares = map(np.array, zip(*map(_entry, items), strict=True))
    if (unstated := np.isnan(shares)).any():
        if (left := 1 - np.nansum(shares)) < LEAST_SHARE:
            raise UsageError("the shares leave nothing for the colours that have none; give every colour a share")
        shares[unstated] = left / unstated.sum()
    return Palette(colours.astype(np.uint8), shares / max(shares.sum(), 1))


def palette_query(profile: Profile, palette: Palette, options: Options) -> Query:
    """Each colour takes its share from the regions nearest in mean colour, and no region gives more than its area.

    The distance is the mean cost of what is taken, so it has one scale however much is left free.
    """
    if options.is_part or options.expand or (options.weights and weight_column(options.weights) != AREA):
        raise UsageError("a palette is matched by area, and takes no box, mask, expansion or uniform weights")
    regions = np.zeros((len(palette.shares), VALUES + len(profile.columns)), np.float32)
    regions[:, :VALUES] = palette.shares[:, None]
    regions[:, VALUES : VALUES + 3] = profile.colours(palette.colours, profile.parameters)
    fill = cost_fill(profile, regions, options.distance, columns=np.arange(3))
    return Query(regions, Matcher(regions, fill, AREA, capacity=max(1.0, float(1 / palette.shares.sum()))))
