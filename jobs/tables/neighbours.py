"""The job that writes every image's nearest neighbours."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Unpack

import numpy as np

from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.io import TEXTS, plain_header, tidy
from regionmatch.index.query import (
    DEFAULT_HITS,
    OwnDistance,
    RuleOptions,
    Terms,
    Where,
    parse_conditions,
    why_unmet,
)
from regionmatch.index.runtime import spelled_out, whole_number
from regionmatch.index.search import neighbours_of
from regionmatch.index.store import Location, Ranking, Snapshot, Store, attributes_of, names_of
from regionmatch.jobs.core import Job, JobOptions, spans
from regionmatch.jobs.tables.formats import Field
from regionmatch.jobs.tables.groups import Side, groups_of, release, require_shared
from regionmatch.jobs.tables.writing import Output, Table, part_images, write_table

_SCHEMA = {
    "key": TEXTS,
    "id": TEXTS,
    "rank": np.dtype(np.int32),
    "neighbour": TEXTS,
    "neighbour_id": TEXTS,
    "distance": np.dtype(float),
}
_PART_ROWS = 40_000
_SCANNED_PAIRS, _OWN_PAIRS = 1 << 24, 1 << 16  # In a task that scans; and in one whose distance is written in Python.


def _names(snapshot: Snapshot, rows: np.ndarray) -> list[Field]:
    """The columns of some rows' keys and ids."""
    distinct, places = np.unique(rows, return_inverse=True)
    return [Field(names, places) for names in names_of(snapshot, distinct)]


def _fields(own: Side, other: Side, same: tuple[str, ...], k: int, options: RuleOptions, span: range) -> list[Field]:
    terms, asking = Terms(other.snapshot, k, **options), []
    found: list[Ranking] = []
    for rows, terms.allowed in groups_of(own, other, same).within(span):
        asking.append(rows)
        found += neighbours_of(terms, own.snapshot, rows)
    counts = np.array([len(ranking.rows) for ranking in found])
    hits, distances = map(np.concatenate, zip(*found, strict=True))
    ranks = np.arange(len(hits)) - np.repeat(np.cumsum(counts) - counts, counts)
    return [
        *_names(own.snapshot, np.repeat(np.concatenate(asking), counts)),
        Field(list(range(1, counts.max() + 1)), ranks),
        *_names(other.snapshot, hits),
        Field(distances.tolist()),
    ]


def _require(store: Store) -> None:
    store.require()


def _other(job: Job, own: Snapshot, against: Location) -> Snapshot:
    store = Store(against)
    if store.location == job.store.location:
        raise UsageError(Keyword("against"), " names the store itself; leave it out to find neighbours within a store")
    other = job.read_other(store)
    if other.profile != own.profile:
        ours, theirs = own.profile.told_from(other.profile), other.profile.told_from(own.profile)
        raise UsageError(f"the stores have the profiles {ours} and {theirs}; index both with the same one")
    job.cluster.checks.append(partial(_require, store))
    return other


def _side(snapshot: Snapshot, other: Snapshot, where: Where) -> Side:
    """A store with the conditions on the attributes that it has, however it spells them. `other` must have the rest."""
    kinds = attributes_of(snapshot).kinds
    spellings = set(map(plain_header, kinds))
    foreign = {name: kind for name, kind in attributes_of(other).kinds.items() if plain_header(name) not in spellings}
    return Side(snapshot, tuple(it for it in parse_conditions(where, kinds | foreign) if it.column in kinds))


def _sides(own: Snapshot, other: Snapshot, where: Where) -> tuple[Side, Side]:
    where = list(where) if isinstance(where, Iterator) else where
    return _side(own, other, where), _side(other, own, where)


def _census(own: Side, other: Side) -> tuple[int, int, str]:
    """How many images take part on each side, and why one has none, or ""."""
    return own.images, other.images, why_unmet(*own) or why_unmet(*other)


def _most_images(terms: Terms, k: int, others: int) -> int:
    """The most images in a task, so that it takes some seconds and little memory."""
    most, others = _PART_ROWS // max(DEFAULT_HITS, min(k, others)), max(1, others)
    if terms.profile.is_usual(terms.rule):  # This also refuses an unknown distance.
        return most
    return min(most, (_OWN_PAIRS if callable(terms.rule.distance) else _SCANNED_PAIRS) // others)


@spelled_out
def neighbours(
    store: Location,
    out: str | os.PathLike[str],
    *,
    k: int = DEFAULT_HITS,
    same: str | Iterable[str] | None = None,
    where: Where = None,
    against: Location | None = None,
    distance: str | OwnDistance | None = None,
    weights: str | None = None,
    colour_weight: float | None = None,
    **options: Unpack[JobOptions],
) -> Table:
    """Write each image's `k` nearest others, by the distance of `similar`. It reads no source.

    out:     a path or `s3://` URL that ends in .csv or .parquet. It gets a row for each image and neighbour.
    same:    attributes in which an image and its neighbours must agree.
    where:   conditions on attributes. Only the images that meet them take part, on either side.
    against: another store, from which all the neighbours come.
    """
    output, k = Output.of(out), whole_number("k", k)
    rule: RuleOptions = {"distance": distance, "weights": weights, "colour_weight": colour_weight}
    names = tuple(tidy(str(name)) for name in ([same] if isinstance(same, str) else () if same is None else same))
    with Job("neighbours", store, **options) as job:
        snapshot = job.read()
        own, other = _sides(snapshot, snapshot if against is None else _other(job, snapshot, against), where)
        output.check(job, own.snapshot, other.snapshot)
        require_shared(own.snapshot, other.snapshot, names)
        terms = Terms(other.snapshot, k, **rule)
        filtered = sum(side.snapshot.images for side in {own, other} if side.conditions)
        images, others, note = job.call(partial(_census, own, other), filtered)
        tasks = spans(images, part_images(job, images, _most_images(terms, k, others)))
        job.cluster.at_exit(release)
        table = write_table(job, snapshot, output, _SCHEMA, partial(_fields, own, other, names, k, rule), tasks)
        table.notes += filter(None, [note])
        return table
