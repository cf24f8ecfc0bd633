"""What an attributes table says of each listed image, and how well the two fit."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.errors import Keyword, ReadError, UsageError
from regionmatch.index.io import Cells, Grid, Kind, find_name, typed_columns
from regionmatch.index.redaction import without_secrets
from regionmatch.index.sources import Roots, normalise, not_utf8, read_grid
from regionmatch.index.store import Location, check_names, stored_text
from regionmatch.jobs.evaluate import PATH_HEADERS, NamedImages, folded
from regionmatch.jobs.indexing.matching import (
    HANDLE_HEADERS,
    ID_HEADERS,
    KNOWN_HEADERS,
    Match,
    ids_in,
    match_rows,
    names_in,
)

EXAMPLES = 100
_FEW_VALUES = 1000


@dataclass
class TableReport:
    """How an attributes table fitted the sources. Each list of rows or images holds the first hundred.

    named_by:  the column that names the images.
    columns:   the kind of each attribute that the table gave.
    dropped:   the attributes that the store had, and no longer has.
    matched:   the images that have a row.
    updated:   the images that were stored already, and got other attributes or another id.
    unmatched: the rows that name no image. `unmatched_rows` gives the `line` and the `name` of each.
    missing:   the images that have no row. `missing_images` gives their keys.
    ambiguous: the rows that name several images, or that disagree with another row of their image. `ambiguous_rows`
               gives the `line`, the `name` and the `reason` of each.
    notes:     what else may surprise.
    """

    table: str
    named_by: str
    rows: int
    columns: dict[str, Kind] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)
    matched: int = 0
    updated: int = 0
    unmatched: int = 0
    missing: int = 0
    ambiguous: int = 0
    unmatched_rows: list[dict[str, Any]] = field(default_factory=list)
    missing_images: list[str] = field(default_factory=list)
    ambiguous_rows: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def counts(self) -> dict[str, int]:
        """What a run's record keeps. It has no cell of the table, since a service shows the records."""
        return {name: it for name, it in vars(self).items() if isinstance(it, int)}


class UserTable(NamedTuple):
    """A table as it was read. `chosen` has the place of each column that the user asked for, or is None for all."""

    grid: Grid
    location: str
    chosen: dict[str, int] | None = None


def open_table(location: Location, roots: Roots, columns: str | Iterable[str] | None = None) -> UserTable:
    """Read a table. `columns` is names, or text that has them between commas."""
    try:
        grid = read_grid(location, KNOWN_HEADERS, roots)
    except ReadError as error:
        raise UsageError(Keyword("attributes"), " takes a CSV or Parquet file; ", error) from None
    table = UserTable(grid, str(location) if "://" in str(location) else normalise(location, roots))
    if columns is None:
        return table
    names = ([columns] if columns in grid.header else columns.split(",")) if isinstance(columns, str) else columns
    headers = {
        name.strip(): find_name(name, grid.header, f"{grid.name} has no column") for name in names if name.strip()
    }
    return table._replace(chosen={name: grid.header.index(header) for name, header in headers.items()})


class Catalogue(NamedTuple):
    """A table's contents, in the order of the listed images.

    rows: (images,) each one's first row in the table, or −1.
    ids:  each one's id or "", or None if the table has no `id` column.
    """

    rows: np.ndarray
    attributes: dict[str, Cells]
    ids: np.ndarray | None
    report: TableReport


def first_rows(match: Match, images: int) -> np.ndarray:
    """(images,): the first row that names each, or −1."""
    rows, (named, firsts) = np.full(images, -1), np.unique(match.images, return_index=True)
    rows[named[named >= 0]] = firsts[named >= 0]
    return rows


def _places(table: UserTable, match: Match, spared: Iterable[str], notes: list[str]) -> dict[str, int]:
    """The columns to store. Ids, vectors and the paths that name the images are kept in other ways."""
    grid = table.grid
    skipped = {*grid.places(ID_HEADERS)[:1], *grid.places(spared)}
    if (places := table.chosen) is None:
        skipped |= {match.column}.intersection(grid.places(PATH_HEADERS))
        places = {header: place for place, header in enumerate(grid.header) if header}
        for place in (at for at, header in enumerate(grid.header) if at and not header and at != match.column):
            if (column := grid.column(place)) and grid.separator and any(column.distinct):
                notes.append(f"column {place + 1} has no header, so it is not stored")
    for place in (*places.values(), match.column):
        if grid.header[place] and grid.header.count(grid.header[place]) > 1:
            raise UsageError(f"{grid.name} has two columns headed {grid.header[place]!r}; rename one")
    places = {name: place for name, place in places.items() if place not in skipped}
    if any(map(not_utf8, places)):
        raise UsageError(f"the header of {grid.name} is not UTF-8; save the table as CSV UTF-8")
    try:
        check_names(places)
    except UsageError as error:
        raise UsageError(f"{grid.name}: ", error, "; choose some with ", Keyword("columns")) from None
    return places


def _storable(grid: Grid, name: str, cells: Cells, notes: list[str]) -> Cells:
    """A text column as it may be stored."""
    texts = cells.values.tolist()
    counts, stored = Counter(texts), {}
    for text in counts:
        try:
            stored[text] = stored_text(text)
        except UsageError as error:
            place = f"{grid.where(texts.index(text))}, column {name}: "
            if not_utf8(text):
                raise UsageError(place, "the text is not UTF-8; save the table as CSV UTF-8") from None
            raise UsageError(place, error, "; mend it, or leave the column out with ", Keyword("columns")) from None
    spellings: dict[str, str] = {}
    for text, _ in counts.most_common() if len(counts) <= _FEW_VALUES else ():
        if (usual := spellings.setdefault(folded(text), text)) not in (text, ""):
            line = grid.lines[texts.index(text)]
            notes.append(f"{name} has {text[:40]!r} on line {line}, which counts as another value than {usual[:40]!r}")
            break
    if all(text == it for text, it in stored.items()):
        return cells
    return cells._replace(values=np.array([stored[text] for text in texts], object))


def _products_filled(grid: Grid, columns: dict[str, Cells]) -> dict[str, Cells]:
    """Give all of a product's rows its title, type and so on. Shopify's export has them only in its first row.

    A product's rows share a handle. A column belongs to the product if only first rows have a value in it.
    """
    for place in grid.places(HANDLE_HEADERS)[:1]:
        seen: dict[str, int] = {}
        firsts = np.array([seen.setdefault(it, row) if it else row for row, it in enumerate(names_in(grid, place))])
        later = firsts != np.arange(len(firsts))
        own = (name for name, it in columns.items() if not it.present[later].any() and "image" not in name.lower())
        return columns | {name: columns[name].take(firsts) for name in own}
    return columns


def _columns(table: UserTable, match: Match, spared: Iterable[str], notes: list[str]) -> dict[str, Cells]:
    """Each attribute, by row. Only the rows that name an image have values."""
    grid, named = table.grid, match.images >= 0
    margins = np.array([not name for name in match.names])
    margins[0] = margins[-2:] = True
    places = _places(table, match, spared, notes)
    columns, remarks = typed_columns(grid, places, margins & ~named)
    columns = _products_filled(grid, columns)
    notes += remarks
    for name in (name for name in places if name not in columns):
        fault = f"the column {name} holds lists or the like, which cannot be attributes"
        if table.chosen is not None:
            raise UsageError(f"{grid.name}: {fault}; leave it out of ", Keyword("columns"))
        notes.append(fault)
    rows = np.where(named, np.arange(len(named)), -1)
    return {
        name: _storable(grid, name, it.take(rows), notes) if it.kind == "text" else it for name, it in columns.items()
    }


def _agreed(name: str, cells: Cells, match: Match, rows: np.ndarray, reasons: dict[int, str], grid: Grid) -> Cells:
    """A column by image. An image whose rows give different values gets none, and `reasons` names those rows."""
    given = first_rows(match._replace(images=np.where(cells.present, match.images, -1)), len(rows))
    others = np.flatnonzero(cells.present & (match.images >= 0))
    firsts = given[match.images[others]]
    differ = cells.values[others] != cells.values[firsts]
    for row, first in zip(others[differ].tolist(), firsts[differ].tolist(), strict=True):
        reasons.setdefault(row, f"has another {name} than line {grid.lines[first]}, so its image gets none")
    given[match.images[others[differ]]] = -1
    return cells.take(given)


def _described(grid: Grid, match: Match, row: int, **more: str) -> dict[str, Any]:
    return {"line": int(grid.lines[row]), "name": without_secrets(match.names[row])[:200], **more}


def read_catalogue(
    table: UserTable, images: NamedImages, earlier_ids: list[str], uploads: Sequence[str], spared: Iterable[str]
) -> Catalogue:
    """Match a table's rows to images. `uploads` has the ids of uploaded images, and `spared` the vectors' columns."""
    grid = table.grid
    match = match_rows(grid, table.location, images, earlier_ids)
    rows, notes = first_rows(match, len(images.keys)), list(grid.notes)
    reasons = {
        row: f"names {len(found):,} images, such as {images.keys[found[0]]} and {images.keys[found[1]]}"
        for row, found in match.ambiguous.items()
    }
    unmatched = [row for row in np.flatnonzero(match.images < 0).tolist() if row not in reasons]
    if uploaded := set(uploads).intersection(match.names[row] for row in unmatched):
        notes.append(f"the table names uploads, such as {min(uploaded)!r}; they keep their own attributes")
        unmatched = [row for row in unmatched if match.names[row] not in uploaded]
    if any(not_utf8(match.names[row]) for row in unmatched):
        notes.append("some rows name their images in text that is not UTF-8; save the table as CSV UTF-8")

    columns = _columns(table, match, spared, notes)
    attributes = {name: _agreed(name, cells, match, rows, reasons, grid) for name, cells in columns.items()}
    ids = None
    if (names := ids_in(grid, match)) is not None:
        wanted = [at >= 0 and not images.ids[at] for at in match.images.tolist()]  # A list's id comes first.
        own = Cells.of([name if name and is_wanted else None for name, is_wanted in zip(names, wanted, strict=True)])
        ids = _agreed("id", _storable(grid, "id", own, []), match, rows, reasons, grid).values

    missing = np.flatnonzero(rows < 0)
    report = TableReport(
        grid.name,
        grid.header[match.column],
        len(grid.lines),
        matched=len(rows) - len(missing),
        unmatched=len(unmatched),
        missing=len(missing),
        ambiguous=len(reasons),
        unmatched_rows=[_described(grid, match, row) for row in unmatched[:EXAMPLES]],
        missing_images=[images.keys[at] for at in missing[:EXAMPLES]],
        ambiguous_rows=[_described(grid, match, row, reason=reasons[row]) for row in sorted(reasons)[:EXAMPLES]],
        notes=notes,
    )
    return Catalogue(rows, {name: it for name, it in attributes.items() if it.present.any()}, ids, report)
