"""Deciding each image's attributes, its id from a table, and its user's vector.

A table sets these for the images of the run's sources, and an upload brings its own. Every other image keeps what is
stored for it, even if its file has changed or moved.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regionmatch.index.io import TEXTS, Cells, kind_of
from regionmatch.index.sources import Held, Keep, Parcel
from regionmatch.index.store import FailureEntry, Snapshot, attribute_dtypes, attributes_of, columns_of
from regionmatch.jobs.core import Supplied
from regionmatch.jobs.indexing.agreeing import Sheet, first_rows
from regionmatch.jobs.indexing.blending import Blend, Census, Dtypes, census, spelt_like
from regionmatch.jobs.indexing.plan import Inventory, places_among
from regionmatch.jobs.indexing.repeats import Texts
from regionmatch.jobs.indexing.vectors import Offer


class Schema(NamedTuple):
    """What the inputs are like, in every section.

    stored, table: the type of each attribute in the store, and in the run's table.
    names:         the name of the attribute that each of the table's columns gives.
    concerns_all:  whether the inputs may change any stored image, and not only the uploads.
    blend:         None until it is decided, and if no attribute is given.
    """

    stored: Dtypes
    table: Mapping[str, np.dtype] = {}
    names: Mapping[str, str] = {}
    concerns_all: bool = False
    blend: Blend | None = None


class Uploaded(NamedTuple):
    """Some uploads, in the order of their keys."""

    keys: list[str]
    attributes: Mapping[str, Cells] = {}
    offers: Sequence[Offer] = ()

    def between(self, start: int, stop: int) -> "Uploaded":
        attributes = {name: cells.take(np.arange(start, stop)) for name, cells in self.attributes.items()}
        return Uploaded(self.keys[start:stop], attributes, [it.between(start, stop) for it in self.offers])


class Given(NamedTuple):
    """What a section is given. The sheet and the offers are for the listed images, which have the `keys`."""

    keys: Parcel[list[str]] = Held([])
    sheet: Parcel[Sheet] | None = None
    offers: Sequence[Parcel[Offer]] = ()
    uploaded: Uploaded = Uploaded([])


def _held(snapshot: Snapshot, dtypes: Dtypes, rows: np.ndarray) -> dict[str, Cells]:
    """Some rows' attributes, as the whole store's `dtypes`. The row −1 has none."""
    held = {name: Cells.absent(len(rows), dtype) for name, dtype in dtypes.items()}
    numbers = snapshot.starts.searchsorted(rows, "right") - 1
    for number in np.unique(numbers[numbers >= 0]).tolist() if held else ():
        one = Snapshot(snapshot.store, replace(snapshot.manifest, shards=[snapshot.manifest.shards[number]]))
        stored, places = attributes_of(one), np.flatnonzero(numbers == number)
        for name in stored.own:
            cells = stored.column(name).cells(rows[places] - snapshot.starts[number]).astype(dtypes[name])
            held[name].values[places], held[name].present[places] = cells
    return held


def column_of(snapshot: Snapshot, name: str, rows: np.ndarray) -> np.ndarray:
    """A column's values, with its absent value for the row −1."""
    values = columns_of(snapshot.profile)[name].absent_rows(len(rows))
    if (rows >= 0).any():
        values[rows >= 0] = snapshot.column(name, rows[rows >= 0])
    return values


class _Layers:
    """What is given for some images. `listed` and `uploaded` have each one's place among those that are, or −1."""

    def __init__(self, schema: Schema, given: Given, keys: list[str]) -> None:
        self.sheet, listed = given.sheet and given.sheet(), given.keys()
        self.count, self.listed = len(listed), _places(keys, listed)
        self.uploaded = _places(keys, given.uploaded.keys)
        self.keep = (self.uploaded < 0) & ((self.listed < 0) | (self.sheet is None))
        columns = self.sheet.attributes if self.sheet else {}
        self.table = {schema.names[header]: cells.take(self.listed) for header, cells in columns.items()}


def _places(keys: list[str], among: list[str]) -> np.ndarray:
    return places_among(keys, among) if among else np.full(len(keys), -1)


def take_census(schema: Schema, given: Given, snapshot: Snapshot, keys: list[str], rows: np.ndarray) -> Census:
    """The census of some images, whose origins are `rows`."""
    layers = _Layers(schema, given, keys)
    kept = spelt_like(_held(snapshot, schema.stored, rows[layers.keep]), schema.table)
    return census(layers.table, kept, schema.table, [keys[at] for at in np.flatnonzero(layers.uploaded >= 0).tolist()])


def _outdated(snapshot: Snapshot, attributes: Mapping[str, Cells]) -> np.ndarray:
    """(rows,) bool: the rows of the shards that hold a dropped attribute, or one of another kind, in any row."""

    def is_current(name: str, dtype: np.dtype) -> bool:
        return name in attributes and kind_of(dtype) == attributes[name].kind

    shards = snapshot.manifest.shards
    current = [all(is_current(*pair) for pair in attribute_dtypes([shard]).items()) for shard in shards]
    return np.repeat(~np.array(current, bool), np.diff(snapshot.starts))


def _vectors(given: Given, layers: _Layers, held: Mapping[str, np.ndarray]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each given extra, and (images,) bool: the images for which this run has them all."""
    columns = {name: values.copy() for name, values in held.items()}
    offered = {name: np.zeros(len(layers.listed), bool) for name in held}
    for offers, places, count in (
        ((offer() for offer in given.offers), layers.listed, layers.count),
        (given.uploaded.offers, layers.uploaded, len(given.uploaded.keys)),
    ):
        images = first_rows(places, count)
        for extra, own, values in offers:
            at = images[own]
            columns[extra][at[at >= 0]], offered[extra][at[at >= 0]] = values[at >= 0], True
    return columns, np.logical_and.reduce([np.ones(len(layers.listed), bool), *offered.values()])


class Account(NamedTuple):
    """What a table does to a section.

    updated:   the stored images that get other attributes or another id.
    had, lost: the listed images that had attributes, and those of them that have no row.
    ids:       those of all the images. The table's are of interest.
    """

    updated: int
    had: int
    lost: int
    ids: Texts


class Decision(NamedTuple):
    """Some images, with what is `supplied` to them. The next three are (images,) bool.

    stale:      its old row must be written again.
    revectored: it has another vector than its old row.
    lacking:    it needs a vector, and has none.
    account:    None without a table.
    """

    images: Inventory
    stale: np.ndarray
    revectored: np.ndarray
    lacking: np.ndarray
    account: Account | None

    def failures(self) -> list[FailureEntry]:
        """Those of the images that lack a vector. The next run tries them again."""
        entries, sources, *_ = self.images.take(self.lacking)
        files = zip(entries.keys, sources, entries.sizes.tolist(), entries.stamps.tolist(), strict=True)
        reason = "has no vector, since no table of this run has a row with one for it"
        return [FailureEntry(key, reason, source, size, stamp, "") for key, source, size, stamp in files]


def decide(
    schema: Schema, given: Given, keep: Keep, snapshot: Snapshot, images: Inventory, rows: np.ndarray
) -> Decision:
    """Decide for some images, whose origins are `rows`. If the schema `concerns_all`, these must be all that stay."""
    count, layers = images.number, _Layers(schema, given, images.entries.keys)
    sheet, listed = layers.sheet, layers.listed
    attributes = held = _held(snapshot, schema.stored, rows) if count else {}
    if schema.blend:
        places = np.where(layers.keep, np.arange(count), -1)
        kept = {
            name: it.take(places) for name, it in spelt_like(held, schema.table).items() if name in schema.blend.kept
        }
        uploaded = {name: cells.take(layers.uploaded) for name, cells in given.uploaded.attributes.items()}
        attributes = schema.blend.columns(count, layers.table, kept, uploaded)
    old_ids = column_of(snapshot, "table_ids", rows)
    ids = old_ids.copy()
    if sheet and sheet.ids is not None:
        ids[listed >= 0] = sheet.ids[listed[listed >= 0]]
    own_ids = np.array(images.entries.ids, TEXTS)
    ids[own_ids != ""] = ""

    old_vectors = {name: column_of(snapshot, name, rows) for name in snapshot.profile.given}
    vectors, offered = _vectors(given, layers, old_vectors)
    revectored = np.zeros(count, bool)
    for name, values in vectors.items():
        revectored |= (values != old_vectors[name]).any(axis=1) & (rows >= 0)

    absent, stored = Cells.absent(count), images.rows >= 0
    differences = (attributes.get(name, absent).differs(held.get(name, absent)) for name in {*attributes, *held})
    stale = changed = np.logical_or.reduce([ids != old_ids, *differences])
    if schema.concerns_all:
        stale = changed | np.append(_outdated(snapshot, attributes), False)[np.where(stored, rows, -1)]
    supplied, account = Supplied(attributes, {"ids": own_ids + ids, "table_ids": ids} | vectors), None
    if sheet:
        had = listed[np.logical_or.reduce([absent.present, *(it.present for it in held.values())]) & (listed >= 0)]
        texts = Texts.of(keep, supplied.columns["ids"], ids != "")
        account = Account(int((changed & stored).sum()), len(had), int((~sheet.named[had]).sum()), texts)
    return Decision(images._replace(supplied=supplied), stale | revectored, revectored, ~offered & (rows < 0), account)
