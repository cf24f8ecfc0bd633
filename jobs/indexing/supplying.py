"""Deciding each image's attributes, its id from a table, and its user's vector.

A table sets these for the images of the run's sources, and an upload brings its own. Every other image keeps what is
stored for it, even if its file has changed or moved.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import Keyword, SourceError
from regionmatch.index.io import TEXTS, Cells, kind_of
from regionmatch.index.profiles import Profile
from regionmatch.index.sources import Listing, Roots, is_uploads, own_home
from regionmatch.index.store import (
    FailureEntry,
    ShardEntry,
    Snapshot,
    attribute_dtypes,
    attributes_of,
    check_names,
    columns_from,
    columns_of,
    respelt,
)
from regionmatch.jobs.core import Supplied
from regionmatch.jobs.evaluate import NamedImages
from regionmatch.jobs.indexing.catalogue import Catalogue, UserTable, read_catalogue
from regionmatch.jobs.indexing.plan import Inventory, places_among
from regionmatch.jobs.indexing.vectors import Offer, find_offers


class Inputs(NamedTuple):
    """What a run is given.

    keys:        those of the listed images, in the order of the catalogue.
    concern_all: whether it may change any stored image, and not only the uploads.
    """

    keys: list[str]
    catalogue: Catalogue | None
    uploads: list[Listing]
    offers: list[Offer]
    concern_all: bool


def uploads_reshape(listings: Sequence[Listing], shards: Sequence[ShardEntry]) -> bool:
    """Whether the listed uploads may drop an attribute from the store, or give it another kind, in all its rows."""
    if not (uploads := [listing for listing in listings if listing.kind == "uploads"]):
        return False
    kinds = {name: kind_of(dtype) for name, dtype in attribute_dtypes(shards).items()}
    given = columns_from([record for listing in uploads for record in listing.attributes.values()], kinds)
    found = [(name, cells.kind) for name, cells in given.items() if cells.present.any()]
    kept = {name for name, _ in found}
    for shard in shards:
        found += [(name, kind_of(dtype)) for name, dtype in attribute_dtypes([shard]).items()]
    kept |= attribute_dtypes(shard for shard in shards if not any(map(is_uploads, shard.sources))).keys()
    return not kept >= kinds.keys() or any(kinds.get(name, kind) != kind for name, kind in found)


def _spelt_like(columns: Mapping[str, Cells], known: Collection[str]) -> dict[str, Cells]:
    return dict(zip(respelt(columns, known), columns.values(), strict=True))


def _with_stored_names(catalogue: Catalogue, stored: Collection[str]) -> Catalogue:
    attributes = _spelt_like(catalogue.attributes, stored)
    if pairs := [
        f"{old!r} as {new!r}" for old, new in zip(catalogue.attributes, attributes, strict=True) if old != new
    ]:
        catalogue.report.notes.append(f"columns are stored under the names that the store has: {', '.join(pairs)}")
    return catalogue._replace(attributes=attributes)


def read_inputs(
    table: UserTable | None, snapshot: Snapshot, listings: Sequence[Listing], stored: Inventory, roots: Roots
) -> Inputs:
    uploads, profile = [listing for listing in listings if listing.kind == "uploads"], snapshot.profile
    if not table and not profile.given:
        return Inputs([], None, uploads, [], bool(uploads))
    ids: dict[str, str] = {}
    for listing in (it for it in listings if it.kind != "uploads"):
        ids |= {key: name for key, name in zip(*listing.entries[:2], strict=True) if name or key not in ids}
    given = {listing.location for listing in listings}
    for key, name, source in zip(stored.entries.keys, stored.entries.ids, stored.sources, strict=True):
        if name and source not in given and ids.get(key) == "":  # A list that this run was not given named it.
            ids[key] = name
    images, catalogue = NamedImages(list(ids), list(ids.values()), roots, own_home()), None
    if table:
        rows = np.append(stored.rows, -1)[places_among(images.keys, stored.entries.keys)]
        uploaded = [name for listing in uploads for name in listing.entries.ids]
        earlier = _column(snapshot, "table_ids", rows).tolist()
        catalogue = read_catalogue(table, images, earlier, uploaded, profile.given.values())
        if table.chosen is None:  # `columns` may rename an attribute. A header may not, since programs read it by name.
            catalogue = _with_stored_names(catalogue, attributes_of(snapshot).own)
    offers = find_offers(profile, listings, images, (table, catalogue) if table and catalogue else None)
    return Inputs(images.keys, catalogue, uploads, offers, bool(catalogue or uploads or offers))


def _held(snapshot: Snapshot, dtypes: Mapping[str, np.dtype], rows: np.ndarray) -> dict[str, Cells]:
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


def _column(snapshot: Snapshot, name: str, rows: np.ndarray) -> np.ndarray:
    """A column's values, with its absent value for the row −1."""
    values = columns_of(snapshot.profile)[name].absent_rows(len(rows))
    if (rows >= 0).any():
        values[rows >= 0] = snapshot.column(name, rows[rows >= 0])
    return values


def _overlaid(held: Mapping[str, Cells], given: Mapping[str, Cells], places: np.ndarray) -> dict[str, Cells]:
    """Replace the attributes of the images that have a place in `given`. The others take its kinds, if they can."""
    kept = np.where(places < 0, np.arange(len(places)), -1)
    columns = {name: cells.take(places) for name, cells in given.items()}
    for name, cells in held.items():
        if (rest := cells.take(kept)).present.any():
            columns[name] = columns[name].over(rest.fitted(columns[name].kind)) if name in columns else rest
    return {name: cells for name, cells in columns.items() if cells.present.any()}


def _attributes(inputs: Inputs, keys: list[str], held: dict[str, Cells], listed: np.ndarray) -> dict[str, Cells]:
    records = {key: record for it in inputs.uploads for key, record in it.attributes.items()}
    uploaded = places_among(keys, list(records)) if records else np.full(len(keys), -1)
    held = _spelt_like(held, inputs.catalogue.attributes) if inputs.catalogue else held
    kinds = {name: cells.kind for name, cells in held.items()}
    columns = _overlaid(held, {}, uploaded) if records else held
    if inputs.catalogue:
        columns = _overlaid(columns, inputs.catalogue.attributes, listed)
    if records:
        kinds |= {name: cells.kind for name, cells in columns.items()}
        for name, cells in columns_from(list(records.values()), kinds).items():
            columns[name] = columns[name].over(cells.take(uploaded)) if name in columns else cells.take(uploaded)
    return columns


def _outdated(snapshot: Snapshot, attributes: Mapping[str, Cells]) -> np.ndarray:
    """(rows,) bool: the rows of the shards that hold a dropped attribute, or one of another kind, in any row."""

    def is_current(name: str, dtype: np.dtype) -> bool:
        return name in attributes and kind_of(dtype) == attributes[name].kind

    shards = snapshot.manifest.shards
    current = [all(is_current(*pair) for pair in attribute_dtypes([shard]).items()) for shard in shards]
    return np.repeat(~np.array(current, bool), np.diff(snapshot.starts))


def _check_losses(catalogue: Catalogue, held: Mapping[str, Cells], listed: np.ndarray, most: float) -> None:
    """Refuse a table that lacks the rows of too many images, as an export that was cut off does."""
    if held:
        had = np.logical_or.reduce([cells.present for cells in held.values()]) & (listed >= 0)
        if (lost := int((catalogue.rows[listed[had]] < 0).sum())) > most * had.sum():
            raise SourceError(
                f"{lost:,} of the {had.sum():,} images that have attributes have no row in {catalogue.report.table}, "
                "so nothing was changed; if that is right, run again with ",
                Keyword("max_removed", 1),
            )


def _vectors(
    profile: Profile, offers: Sequence[Offer], keys: list[str], held: Mapping[str, np.ndarray]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each given extra, and (images,) bool: the images for which this run has them all."""
    columns = {name: values.copy() for name, values in held.items()}
    offered = {name: np.zeros(len(keys), bool) for name in held}
    for offer in offers:
        places = places_among(keys, offer.keys)
        columns[offer.extra][places >= 0] = offer.accepted(profile)[places[places >= 0]]
        offered[offer.extra] |= places >= 0
    return columns, np.logical_and.reduce([np.ones(len(keys), bool), *offered.values()])


class Decision(NamedTuple):
    """Some images, with what is `supplied` to them. The rest are (images,) bool.

    stale:      its old row must be written again.
    revectored: it has another vector than its old row.
    lacking:    it needs a vector, and has none.
    """

    images: Inventory
    stale: np.ndarray
    revectored: np.ndarray
    lacking: np.ndarray

    def failures(self) -> list[FailureEntry]:
        """Those of the images that lack a vector. The next run tries them again."""
        entries, sources, *_ = self.images.take(self.lacking)
        files = zip(entries.keys, sources, entries.sizes.tolist(), entries.stamps.tolist(), strict=True)
        reason = "has no vector, since no table of this run has a row with one for it"
        return [FailureEntry(key, reason, source, size, stamp, "") for key, source, size, stamp in files]


def decide(
    inputs: Inputs,
    snapshot: Snapshot,
    dtypes: Mapping[str, np.dtype],
    images: Inventory,
    rows: np.ndarray,
    max_removed: float,
) -> Decision:
    """Decide for some images, whose origins are `rows`. If the inputs `concern_all`, these must be all that stay."""
    keys, catalogue = images.entries.keys, inputs.catalogue
    held = _held(snapshot, dtypes, rows) if keys else {}
    listed = places_among(keys, inputs.keys)
    attributes = _attributes(inputs, keys, held, listed)
    old_ids = _column(snapshot, "table_ids", rows)
    ids = old_ids.copy()
    if catalogue and catalogue.ids is not None:
        ids[listed >= 0] = catalogue.ids[listed[listed >= 0]]
    own_ids = np.array(images.entries.ids, TEXTS)
    ids[own_ids != ""] = ""

    old_vectors = {name: _column(snapshot, name, rows) for name in snapshot.profile.given}
    vectors, offered = _vectors(snapshot.profile, inputs.offers, keys, old_vectors)
    revectored = np.zeros(len(keys), bool)
    for name, values in vectors.items():
        revectored |= (values != old_vectors[name]).any(axis=1) & (rows >= 0)

    absent = Cells.absent(len(keys))
    differences = (attributes.get(name, absent).differs(held.get(name, absent)) for name in {*attributes, *held})
    stale = changed = np.logical_or.reduce([ids != old_ids, *differences])
    if inputs.concern_all:
        stale = changed | np.append(_outdated(snapshot, attributes), False)[images.rows]
    if catalogue:
        check_names(attributes)
        _check_losses(catalogue, held, listed, max_removed)
        report = catalogue.report
        report.updated = int((changed & (images.rows >= 0)).sum())
        report.columns = {name: attributes[name].kind for name in catalogue.attributes if name in attributes}
        report.dropped = [name for name in held if name not in attributes]
        counts = Counter((own_ids + ids).tolist())
        if shared := next((name for name in ids.tolist() if name and counts[name] > 1), None):
            report.notes.append(f"{counts[shared]:,} images have the id {shared!r}, so only their keys tell them apart")
    supplied = Supplied(attributes, {"ids": own_ids + ids, "table_ids": ids} | vectors)
    return Decision(images._replace(supplied=supplied), stale | revectored, revectored, ~offered & (rows < 0))
