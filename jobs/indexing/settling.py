"""Turning a section's plan into batches to write, and afterwards into rows to remove and counts."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from regionmatch.index.sources import Parcel, Roots
from regionmatch.index.store import FailureEntry
from regionmatch.jobs.core import Shelf
from regionmatch.jobs.indexing.batches import Batch, Desk
from regionmatch.jobs.indexing.blending import Census
from regionmatch.jobs.indexing.comparing import Changes
from regionmatch.jobs.indexing.pairing import GONE, Traces
from regionmatch.jobs.indexing.plan import Inventory, by_source
from regionmatch.jobs.indexing.sections import Section
from regionmatch.jobs.indexing.supplying import Account, Given, Schema, decide, take_census
from regionmatch.jobs.indexing.tally import Share, count
from regionmatch.jobs.indexing.tracing import Traced
from regionmatch.jobs.indexing.uploads import withdrawn
from regionmatch.jobs.indexing.writing import Orders, Sizes, to_copy, to_write


class Terms(NamedTuple):
    """What every section shares. `donors` has each donor shard's first row."""

    roots: Roots
    schema: Schema
    donors: list[int]
    sizes: Sizes
    dry_run: bool


class Settling(NamedTuple):
    """A section's plan and its traces. `shelf` has its own shards, and those of its images' origins."""

    section: Section
    changes: Parcel[Changes]
    traced: list[Traced]
    shelf: Shelf
    given: Given


class Outlook(NamedTuple):
    """What concluding a section needs.

    news:    the keys and the old rows of the pending images that have other bytes or ids than those.
    held:    the stored images that are written or stale. `ready` marks the first kind, and `stale` the second.
    """

    news: tuple[list[str], np.ndarray]
    held: Inventory
    ready: np.ndarray
    stale: np.ndarray
    gone: np.ndarray
    doubles: Inventory


class Settled(NamedTuple):
    """What the job knows of a settled section. `lost` counts, by source, the images that are gone and not moved."""

    outlook: Parcel[Outlook]
    orders: Orders
    lost: Counter[str]
    moved: int
    revectored: int
    failures: list[FailureEntry]
    account: Account | None


def _concerned(schema: Schema, task: Settling, changes: Changes, traces: Traces) -> tuple[Inventory, np.ndarray]:
    """The images to write, and then the stored ones that the inputs may change; and their origins on the shelf."""
    images, arrivals, uploads = changes.images, traces.take(traces.roles < GONE), set(task.given.uploaded.keys)
    rows = images.rows.copy()
    rows[arrivals.places] = arrivals.origins
    if schema.concerns_all or uploads:
        stored = task.section.stored.images
        which = ~np.isin(stored.rows, np.concatenate([images.rows, changes.plan.gone.rows]))
        if not schema.concerns_all:
            which &= np.fromiter(map(uploads.__contains__, stored.entries.keys), bool, stored.number)
        if which.any():
            others = stored if which.all() else stored.take(which)
            images, rows = Inventory.join([images, others]), np.concatenate([rows, others.rows])
    return images, task.shelf.local(rows)


def count_attributes(schema: Schema, _: Desk, task: Settling) -> Census:
    everyone, rows = _concerned(schema, task, task.changes(), Traces.join([it.traces() for it in task.traced]))
    return take_census(schema, task.given, task.shelf.open(), everyone.entries.keys, rows)


def settle(terms: Terms, desk: Desk, task: Settling) -> Settled:
    changes, traces = task.changes(), Traces.join([it.traces() for it in task.traced])
    plan, images, arrivals = changes.plan, changes.images, traces.take(traces.roles < GONE)
    donors, unfilled, touched = np.full(images.number, -1), np.zeros(images.number, bool), np.zeros(images.number, bool)
    at, moved = arrivals.places, np.zeros(plan.gone.number, bool)
    donors[at], unfilled[at], touched[at] = arrivals.donors, arrivals.unfilled, arrivals.touched
    moved[traces.places[traces.moved]] = True
    lost = plan.gone.take(~moved & ~withdrawn(task.shelf.store, terms.roots, plan.gone))

    everyone, rows = _concerned(terms.schema, task, changes, traces)
    decision = decide(terms.schema, task.given, desk.keep, task.shelf.open(), everyone, rows)
    ready, orders = np.zeros(everyone.number, bool), Orders([], [], [])
    ready[: images.number] = ~decision.lacking[: images.number]
    if ready.any() and not terms.dry_run:
        places = np.flatnonzero(ready)
        orders = to_write(desk, terms.sizes, terms.donors, decision.images, places, donors[places], unfilled[places])

    fresh, held = np.flatnonzero(~touched[: plan.pending.number]), (everyone.rows >= 0) & (ready | decision.stale)
    news = [plan.pending.entries.keys[at] for at in fresh.tolist()], plan.pending.rows[fresh]
    outlook = Outlook(
        news, decision.images.take(held), ready[held], decision.stale[held], plan.gone.rows, changes.doubles
    )
    counts = by_source(lost, task.section.scope), int(moved.sum()), int(decision.revectored.sum())
    return Settled(desk.keep(outlook), orders, *counts, decision.failures(), decision.account)


def count_stored(_: Desk, section: Section) -> Counter[str]:
    return by_source(section.stored.images, section.scope)


class Concluding(NamedTuple):
    """A section, and the failures in it: all that the store will have, and the keys that could not be written.

    heirless: the doubles that stay, because the key that is to replace them fails. Each is its file's only row.
    """

    section: Section
    outlook: Parcel[Outlook] | None
    failures: list[FailureEntry]
    unwritten: Collection[str]
    heirless: Collection[str]


class Concluded(NamedTuple):
    """The rows to remove, and those of them to copy first, with the attributes that they now have."""

    removed: np.ndarray
    copies: list[Batch]
    share: Share


def conclude(terms: Terms, desk: Desk, task: Concluding) -> Concluded:
    """An image that fails keeps its old row, though with the attributes that it now has."""
    listings, none = task.section.distinct if task.failures else [], np.arange(0)
    if task.outlook is None:
        return Concluded(none, [], count(listings, task.failures, [], none, 0))
    news, held, ready, stale, gone, doubles = task.outlook()
    gone = np.concatenate([gone, doubles.rows[[key not in task.heirless for key in doubles.entries.keys]]])
    done = ready & np.array([key not in task.unwritten for key in held.entries.keys], bool)
    again = held.take(stale & ~done & (not terms.dry_run))
    copies = to_copy(desk, terms.sizes.copying, task.section.shelf.firsts, again, again.rows)
    removed = np.concatenate([gone, held.rows[done], again.rows])
    return Concluded(removed, copies, count(listings, task.failures, *news, len(gone)))
