"""What an attributes table says of each listed image, and how well the two fit."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.errors import Keyword, ReadError, UsageError
from regionmatch.index.io import (
    TEXTS,
    Cells,
    Grid,
    Kind,
    Pile,
    Typed,
    find_name,
    first_equals,
    text_column,
    text_digests,
    typed_columns,
)
from regionmatch.index.redaction import without_secrets
from regionmatch.index.sources import Roots, TableFile, normalise, not_utf8
from regionmatch.index.store import Location, check_names, stored_text
from regionmatch.jobs.evaluate import PATH_HEADERS, NamedImages, folded
from regionmatch.jobs.indexing.agreeing import EXAMPLES, TableRows
from regionmatch.jobs.indexing.matching import HANDLE_HEADERS, ID_HEADERS, Match, ids_in, match_rows, names_in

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


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except ReadError as error:
        raise UsageError(Keyword("attributes"), " takes a CSV or Parquet file; ", error) from None


class UserTable(NamedTuple):
    """A table that is yet to be read. `columns` is names, or text that has them between commas, or None for all."""

    file: TableFile
    location: str
    columns: str | list[str] | None = None

    @classmethod
    def at(cls, location: Location, roots: Roots, columns: str | Iterable[str] | None = None) -> "UserTable":
        with _reading():
            file = TableFile.at(location, roots)
        columns = columns if isinstance(columns, str | None) else list(columns)
        return cls(file, str(location) if "://" in str(location) else normalise(location, roots), columns)

    def loaded(self) -> "UserTable":
        with _reading():
            return self._replace(file=self.file.loaded())

    def chosen(self, grid: Grid) -> dict[str, int] | None:
        """The place of each column that the user asked for."""
        if (names := self.columns) is None:
            return None
        if isinstance(names, str):
            names = [names] if names in grid.header else names.split(",")
        complaint = f"{grid.name} has no column"
        return {it.strip(): grid.header.index(find_name(it, grid.header, complaint)) for it in names if it.strip()}


def _places(
    grid: Grid, places: dict[str, int] | None, match: Match, spared: Iterable[str], notes: list[str]
) -> dict[str, int]:
    """The columns to store, of those chosen or else of all. Ids, vectors and paths are kept in other ways."""
    skipped = {*grid.places(ID_HEADERS)[:1], *grid.places(spared)}
    if places is None:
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


def _storable(grid: Grid, name: str, column: Typed, rows: np.ndarray) -> Cells:
    """Some rows of a column, as they may be stored."""
    if (cells := column.take(rows)).kind != "text":
        return cells
    texts, changed = cells.values.tolist(), {}
    for text in dict.fromkeys(texts):
        try:
            if (stored := stored_text(text)) != text:
                changed[text] = stored
        except UsageError as error:
            place = f"{grid.where(rows[texts.index(text)])}, column {name}: "
            if not_utf8(text):
                raise UsageError(place, "the text is not UTF-8; save the table as CSV UTF-8") from None
            raise UsageError(place, error, "; mend it, or leave the column out with ", Keyword("columns")) from None
    return cells._replace(values=np.array(list(map(changed.get, texts, texts)), TEXTS)) if changed else cells


def _misspelt(grid: Grid, name: str, column: Typed, rows: np.ndarray) -> list[str]:
    """A note on a text in some rows that differs from a commoner one only in case or spacing, if there are few."""
    if column.dtype != TEXTS:
        return []
    is_used = np.zeros(len(column.present), bool)
    is_used[codes := column.codes[rows]] = True
    if is_used.sum() > 8 * _FEW_VALUES:  # Several codes may stand for one text.
        return []
    used, firsts, uses = np.unique(codes, return_index=True, return_counts=True)
    order = np.argsort(firsts)
    used, uses, rows = used[order], uses[order], rows[firsts[order]]
    texts, counts, spellings = column.values.take(used).tolist(), Counter[str](), dict[str, str]()
    for text, count in zip(texts, uses.tolist(), strict=True):
        counts[text] += count
    for text, _ in counts.most_common() if len(counts) <= _FEW_VALUES else ():
        if text and (usual := spellings.setdefault(folded(text), text)) != text:
            line = grid.lines[rows[texts.index(text)]]
            return [f"{name} has {text[:40]!r} on line {line}, which counts as another value than {usual[:40]!r}"]
    return []


def _products_filled(grid: Grid, columns: dict[str, Typed]) -> dict[str, Typed]:
    """Give all of a product's rows its title, type and so on. Shopify's export has them only in its first row.

    A product's rows share a handle. A column belongs to the product if only first rows have a value in it.
    """
    for place in grid.places(HANDLE_HEADERS)[:1]:
        handles, rows = names_in(grid, place), np.arange(len(grid.lines))
        firsts = first_equals(first_equals(text_digests(handles.distinct))[handles.codes])
        firsts = np.where(handles.where(len), firsts, rows)
        later = firsts != rows
        return {
            name: it
            if it.present[it.codes[later]].any() or "image" in name.lower()
            else it._replace(codes=it.codes[firsts])
            for name, it in columns.items()
        }
    return columns


def _columns(
    grid: Grid, chosen: dict[str, int] | None, match: Match, spared: Iterable[str], notes: list[str]
) -> dict[str, Typed]:
    margins, named = ~match.names.where(len), match.images >= 0
    margins[0] = margins[-2:] = True
    places = _places(grid, chosen, match, spared, notes)
    columns, remarks = typed_columns(grid, places, margins & ~named)
    columns = _products_filled(grid, columns)
    notes += remarks
    for name in (name for name in places if name not in columns):
        fault = f"the column {name} holds lists or the like, which cannot be attributes"
        if chosen is not None:
            raise UsageError(f"{grid.name}: {fault}; leave it out of ", Keyword("columns"))
        notes.append(fault)
    notes += [note for name, it in columns.items() for note in _misspelt(grid, name, it, np.flatnonzero(named))]
    return columns


def _shown(match: Match, rows: np.ndarray) -> list[str]:
    """How a report calls some rows."""
    return [without_secrets(name)[:200] for name in match.names.take(rows)]


def _report(grid: Grid, match: Match, keys: Pile[str], uses: np.ndarray, uploads: Collection[str]) -> TableReport:
    """What is known before the rows of each image are compared. `uses` has each image's number of rows."""

    def described(rows: np.ndarray) -> list[dict[str, Any]]:
        pairs = zip(grid.lines[rows].tolist(), _shown(match, rows), strict=True)
        return [{"line": line, "name": name} for line, name in pairs]

    notes, (names, codes), counts = list(grid.notes), match.names, match.found.counts
    unmatched = counts == 0
    if uploads and (uploaded := unmatched & names.where(uploads.__contains__)).any():
        example = min(names.take(np.flatnonzero(uploaded)))
        notes.append(f"the table names uploads, such as {example!r}; they keep their own attributes")
        unmatched &= ~uploaded
    if unmatched.any() and (unmatched & names.where(not_utf8))[codes].any():
        notes.append("some rows name their images in text that is not UTF-8; save the table as CSV UTF-8")

    unmatched, ambiguous, missing = map(np.flatnonzero, (unmatched[codes], (counts > 1)[codes], uses == 0))
    found = [match.found.of(code) for code in codes[ambiguous[:EXAMPLES]].tolist()]
    examples = keys.take(np.array([it[:2] for it in found], np.int64).ravel()).reshape(-1, 2)
    reasons = [
        f"names {len(it):,} images, such as {one} and {other}" for it, (one, other) in zip(found, examples, strict=True)
    ]
    return TableReport(
        grid.name,
        grid.header[match.column],
        len(grid.lines),
        matched=len(uses) - len(missing),
        unmatched=len(unmatched),
        missing=len(missing),
        ambiguous=len(ambiguous),
        unmatched_rows=described(unmatched[:EXAMPLES]),
        missing_images=keys.take(missing[:EXAMPLES]).tolist(),
        ambiguous_rows=[
            row | {"reason": why} for row, why in zip(described(ambiguous[:EXAMPLES]), reasons, strict=True)
        ],
        notes=notes,
    )


class Catalogue(NamedTuple):
    """A table whose rows have been matched, and whose columns have their kinds.

    ids:    None if the table has no `id` column.
    has_id: (images,) bool: those that have an id from a list.
    shared: (images,) bool: those that have several rows.
    """

    grid: Grid
    match: Match
    attributes: dict[str, Typed]
    ids: Typed | None
    has_id: np.ndarray
    shared: np.ndarray
    report: TableReport

    def rows(self, rows: np.ndarray) -> TableRows:
        """Some rows that name an image. A list's id comes before the table's."""
        grid, images, names, ids = self.grid, self.match.images[rows], np.full(len(rows), "", TEXTS), None
        names[self.shared[images]] = _shown(self.match, rows[self.shared[images]])
        attributes = {name: _storable(grid, name, it, rows) for name, it in self.attributes.items()}
        if self.ids:
            wanted = ~self.has_id[images]
            ids = _storable(grid, "id", self.ids, rows[wanted]).take(np.where(wanted, wanted.cumsum() - 1, -1))
        return TableRows(images, grid.lines[rows], names, attributes, ids)


def read_catalogue(
    table: UserTable,
    grid: Grid,
    images: NamedImages[Pile[str]],
    earlier_ids: Pile[str],
    uploads: Collection[str],
    spared: Iterable[str],
) -> Catalogue:
    """Match a table's rows to images. `uploads` has the ids of uploaded images, and `spared` the vectors' columns."""
    chosen = table.chosen(grid)
    match = match_rows(grid, table.location, images, earlier_ids)
    uses = np.bincount(match.images[match.images >= 0], minlength=len(images.keys)).clip(max=2).astype(np.uint8)
    report = _report(grid, match, images.keys, uses, uploads)
    attributes, ids = _columns(grid, chosen, match, spared, report.notes), ids_in(grid, match)
    return Catalogue(grid, match, attributes, ids and text_column(ids), images.ids.where(len), uses > 1, report)
