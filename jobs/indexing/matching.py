"""Finding the image that each row of an attributes table names."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from regionmatch.index.errors import UsageError
from regionmatch.index.io import FAILED_FORMULA, ROUNDED, Coded, Grid, Pile, as_texts, spoilt
from regionmatch.index.sources import list_keys, not_utf8
from regionmatch.jobs.evaluate import PATH_HEADERS, Found, NamedImages, images_named

ID_HEADERS = ["id", "image id"]
HANDLE_HEADERS = ["handle", "url handle"]
KNOWN_HEADERS = [*PATH_HEADERS, *ID_HEADERS, "sku", "product id", "item id", "article", "code", *HANDLE_HEADERS, "ean"]

_POINT_ZERO = re.compile(r"\d+[.,]0")
_GROUPED = re.compile(r"\d{1,3}([,.'\s]\d{3})+")
_NAMES_AT_ONCE = 1 << 22  # Columns are looked up together, up to so many distinct names.


class Match:
    """What one column of a table names.

    names: each row's cell, as text.
    found: the images of each of the distinct names.
    reach: how many images the rows name, alone or among others.
    """

    def __init__(self, column: int, names: Coded[str], found: Found) -> None:
        self.column, self.names, self.found = column, names, found
        self.reach = found.take(names.codes).reach()

    @cached_property
    def images(self) -> np.ndarray:
        """(rows,): each row's image, or −1 if it names none or several."""
        return self.found.single[self.names.codes]


def names_in(grid: Grid, place: int) -> Coded[str]:
    """A column's cells as names, with "" for a gap. If all its numbers end in `.0`, as pandas writes, that is cut."""
    if not (column := grid.column(place)):
        return Coded(Pile.of([""]), np.zeros(len(grid.lines), np.uint8))
    names = as_texts(column)
    if all(_POINT_ZERO.fullmatch(name) for name in names.distinct if name[:1].isdigit()):
        return names.mapped(lambda chunk: [name[:-2] if name[:1].isdigit() else name for name in chunk])
    return names


def check_names_intact(grid: Grid, names: Coded[str]) -> None:
    if (row := names.first("E+", ROUNDED.fullmatch)) is not None:
        raise spoilt(grid.where(row), names.at(row))


def ids_in(grid: Grid, match: Match) -> Coded[str] | None:
    """Each row's id, or None if the table has no `id` column."""
    for place in grid.places(ID_HEADERS):
        names = match.names if place == match.column else names_in(grid, place)
        check_names_intact(grid, names)
        return names.mapped(
            lambda chunk: ["" if it[:1] == "#" and FAILED_FORMULA.fullmatch(it) else it for it in chunk]
        )
    return None


def _as_key(key_of: Callable[[str], str], name: str) -> str | None:
    """The key that a list would give a cell."""
    with suppress(UsageError, ValueError):
        return key_of(name) if name else None
    return None


def _by_path(grid: Grid, location: str, place: int, images: NamedImages) -> Match:
    names, key_of = names_in(grid, place), list_keys(location, images.roots, images.home)
    paths = names.distinct.mapped(lambda chunk: [it if "://" in it else it.replace("\\", "/") for it in chunk])
    return Match(place, names, images_named(images, paths, partial(_as_key, key_of)))


def _ungrouped(names: list[str]) -> list[str]:
    return [re.sub(r"\D", "", name) if _GROUPED.fullmatch(name) else name for name in names]


def _by_name(grid: Grid, places: list[int], images: NamedImages) -> Iterator[Match]:
    """A match for each column, and one more for a column that a spreadsheet may have saved as 30,039."""
    columns = [(place, names_in(grid, place)) for place in places]
    columns += [(place, it.mapped(_ungrouped)) for place, it in columns if any(map(_GROUPED.fullmatch, it.distinct))]
    while columns:
        stops = np.cumsum([len(names.distinct) for _, names in columns])
        count = max(1, int(stops.searchsorted(_NAMES_AT_ONCE, "right")))
        some, columns = columns[:count], columns[count:]
        found = images_named(images, Pile.join(names.distinct for _, names in some))
        for (place, names), stop in zip(some, stops.tolist(), strict=False):
            yield Match(place, names, found.take(slice(stop - len(names.distinct), stop)))


def _best(grid: Grid, location: str, images: NamedImages) -> Match | None:
    """Try the columns of paths, then the ids, then the rest. A later one must name over twice as many images.

    A column with an unknown header must name half of all that it could, so that years are not taken for file names.
    """
    most = min(len(grid.lines), len(images.keys))
    paths, ids = grid.places(PATH_HEADERS), grid.places(ID_HEADERS)
    rest = [place for place in range(len(grid.header)) if place not in paths + ids]
    rest.sort(key=lambda place: not grid.header[place])  # A column with no header most likely numbers the rows.
    tiers: list[Iterator[Match]] = [
        (_by_path(grid, location, place, images) for place in paths),
        _by_name(grid, ids, images),
        (match for match in _by_name(grid, rest, images) if 2 * match.reach >= most),
    ]
    best, reach = None, 0
    for tier in tiers:
        if 2 * reach < most and (match := max(tier, key=lambda it: it.reach, default=None)):
            best, reach = (match, match.reach) if match.reach > 2 * reach else (best, reach)
    return best


def match_rows(grid: Grid, location: str, images: NamedImages, earlier_ids: Pile[str]) -> Match:
    """Find the column that names the images. `earlier_ids` came from an earlier table, and are the last resort."""
    match = _best(grid, location, images)
    if not match and any(earlier_ids):
        match = _best(grid, location, images._replace(ids=earlier_ids))
    if not match:
        place = next(iter(grid.places(KNOWN_HEADERS)), 0)
        check_names_intact(grid, names := names_in(grid, place))
        remedy = "save it as CSV UTF-8" if not_utf8(names.at(0)) else "give it a column of file names or ids"
        such = f", such as {images.keys[0]}" if images.keys else ""
        begins = f"its column {grid.header[place]!r} begins with {names.at(0)[:80]!r}"
        raise UsageError(f"no row of {grid.name} names an image{such}; {begins}; {remedy}")
    check_names_intact(grid, match.names)
    header = grid.header[match.column]
    if match.column not in grid.places(KNOWN_HEADERS) and (
        images_named(images, Pile.of([header])).counts[0] or header.isdigit() or "/" in header
    ):
        raise UsageError(f"{grid.name} begins with the row of {header[:80]!r}; add a header that names its columns")
    return match
