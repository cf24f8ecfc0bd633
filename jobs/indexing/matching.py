"""Finding the image that each row of an attributes table names."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import UsageError
from regionmatch.index.io import FAILED_FORMULA, ROUNDED, Grid, spoilt, text_of
from regionmatch.index.sources import list_keys, not_utf8
from regionmatch.jobs.evaluate import PATH_HEADERS, NamedImages, images_named

ID_HEADERS = ["id", "image id"]
HANDLE_HEADERS = ["handle", "url handle"]
KNOWN_HEADERS = [*PATH_HEADERS, *ID_HEADERS, "sku", "product id", "item id", "article", "code", *HANDLE_HEADERS, "ean"]

_POINT_ZERO = re.compile(r"\d+[.,]0")
_GROUPED = re.compile(r"\d{1,3}([,.'\s]\d{3})+")


class Match(NamedTuple):
    """What one column of a table names.

    names:     each row's cell, as text.
    images:    (rows,) each row's image, or −1.
    ambiguous: the images of each row that names several.
    """

    column: int
    names: list[str]
    images: np.ndarray
    ambiguous: dict[int, list[int]]

    @property
    def reach(self) -> int:
        """How many images the rows name, alone or among others."""
        return len({*self.images.tolist(), *(at for found in self.ambiguous.values() for at in found)} - {-1})


def names_in(grid: Grid, place: int) -> list[str]:
    """A column's cells as names, with "" for a gap. If all its numbers end in `.0`, as pandas writes, that is cut."""
    if not (column := grid.column(place)):
        return [""] * len(grid.lines)
    texts = [it if isinstance(it, str) else "" if it is None else text_of(it) for it in column.distinct]
    if all(_POINT_ZERO.fullmatch(text) for text in texts if text[:1].isdigit()):
        texts = [text[:-2] if text[:1].isdigit() else text for text in texts]
    return np.array(texts, object)[column.codes].tolist()


def check_names_intact(grid: Grid, names: Sequence[str]) -> None:
    for row, name in enumerate(names):
        if "E+" in name and ROUNDED.fullmatch(name):
            raise spoilt(grid.where(row), name)


def ids_in(grid: Grid, match: Match) -> list[str] | None:
    """Each row's id, or None if the table has no `id` column."""
    for place in grid.places(ID_HEADERS):
        names = match.names if place == match.column else names_in(grid, place)
        check_names_intact(grid, names)
        return ["" if name.startswith("#") and FAILED_FORMULA.fullmatch(name) else name for name in names]
    return None


def _as_path(name: str, key_of: Callable[[str], str], keys: set[str]) -> str:
    """The key that a list would give a cell, if an image has that key."""
    name = name if "://" in name else name.replace("\\", "/")
    with suppress(UsageError, ValueError):
        if name and (key := key_of(name)) in keys:
            return key
    return name


def _match(place: int, names: list[str], found: Sequence[list[int]]) -> Match:
    images = np.array([it[0] if len(it) == 1 else -1 for it in found], np.int64)
    return Match(place, names, images, {row: it for row, it in enumerate(found) if len(it) > 1})


def _by_path(grid: Grid, location: str, place: int, images: NamedImages) -> Match:
    names, key_of, keys = names_in(grid, place), list_keys(location, images.roots, images.home), set(images.keys)
    return _match(place, names, images_named(images, [_as_path(name, key_of, keys) for name in names]))


def _by_name(grid: Grid, places: list[int], images: NamedImages) -> list[Match]:
    """A match for each column, and one more for a column that a spreadsheet may have saved as 30,039."""
    columns = [(place, names_in(grid, place)) for place in places]
    for place, names in columns[:]:
        if any(map(_GROUPED.fullmatch, names)):
            columns.append((place, [re.sub(r"\D", "", it) if _GROUPED.fullmatch(it) else it for it in names]))
    texts = list({name for _, names in columns for name in names})
    found = dict(zip(texts, images_named(images, texts), strict=True))
    return [_match(place, names, [found[name] for name in names]) for place, names in columns]


def _best(grid: Grid, location: str, images: NamedImages) -> Match | None:
    """Try the columns of paths, then the ids, then the rest. A later one must name over twice as many images.

    A column with an unknown header must name half of all that it could, so that years are not taken for file names.
    """
    most = min(len(grid.lines), len(images.keys))
    paths, ids = grid.places(PATH_HEADERS), grid.places(ID_HEADERS)
    rest = [place for place in range(len(grid.header)) if place not in paths + ids]
    rest.sort(key=lambda place: not grid.header[place])  # A column with no header most likely numbers the rows.
    tiers: list[Callable[[], list[Match]]] = [
        lambda: [_by_path(grid, location, place, images) for place in paths],
        lambda: _by_name(grid, ids, images),
        lambda: [match for match in _by_name(grid, rest, images) if 2 * match.reach >= most],
    ]
    best, reach = None, 0
    for tier in tiers:
        if 2 * reach < most and (match := max(tier(), key=lambda it: it.reach, default=None)):
            best, reach = (match, match.reach) if match.reach > 2 * reach else (best, reach)
    return best


def match_rows(grid: Grid, location: str, images: NamedImages, earlier_ids: list[str]) -> Match:
    """Find the column that names the images. `earlier_ids` came from an earlier table, and are the last resort."""
    match = _best(grid, location, images)
    if not match and any(earlier_ids):
        match = _best(grid, location, images._replace(ids=earlier_ids))
    if not match:
        place = next(iter(grid.places(KNOWN_HEADERS)), 0)
        check_names_intact(grid, names := names_in(grid, place))
        remedy = "save it as CSV UTF-8" if not_utf8(names[0]) else "give it a column of file names or ids"
        such = f", such as {images.keys[0]}" if images.keys else ""
        begins = f"its column {grid.header[place]!r} begins with {names[0][:80]!r}"
        raise UsageError(f"no row of {grid.name} names an image{such}; {begins}; {remedy}")
    check_names_intact(grid, match.names)
    header = grid.header[match.column]
    if match.column not in grid.places(KNOWN_HEADERS) and (
        images_named(images, [header])[0] or header.isdigit() or "/" in header
    ):
        raise UsageError(f"{grid.name} begins with the row of {header[:80]!r}; add a header that names its columns")
    return match
