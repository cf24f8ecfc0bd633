"""Making each section's plan."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from regionmatch.index.sources import Parcel
from regionmatch.index.store import FailureEntry
from regionmatch.jobs.indexing.batches import Batch, Desk
from regionmatch.jobs.indexing.hashing import Hashed, to_hash, with_hashes
from regionmatch.jobs.indexing.plan import Inventory, Plan, make_plan
from regionmatch.jobs.indexing.rechecking import noted, notes_for
from regionmatch.jobs.indexing.revalidating import Answers, checked, outdated_receipts
from regionmatch.jobs.indexing.sections import Section
from regionmatch.jobs.indexing.writing import work_of


class Changes(NamedTuple):
    """A section's plan, and the rows that go because another key stands for the same file."""

    plan: Plan
    doubles: Inventory

    @property
    def images(self) -> Inventory:
        """Those to write."""
        return Inventory.join([self.plan.pending, self.plan.handed]) if self.plan.handed.number else self.plan.pending


class Compared(NamedTuple):
    """What the job knows of a section's plan.

    writes, work: the number of images to write, and how many small ones would take as long to encode.
    leaves:       the number of rows that are gone or doubles.
    doubts:       the doubted files that must be hashed.
    failures:     those that stand, and those of the URLs that gave no answer.
    listed:       the number of distinct images. `sizes` has that of each source.
    owned:        the number of stored images that each source owns.
    """

    changes: Parcel[Changes]
    writes: int
    work: float
    leaves: int
    doubts: list[Batch]
    failures: list[FailureEntry]
    listed: int
    sizes: Counter[str]
    owned: Counter[str]


def compare(desk: Desk, task: tuple[Section, list[Answers], Collection[FailureEntry]]) -> Compared:
    """Plan a section, given the answers for its URLs, and the failures that another try would only repeat."""
    section, answers, settled = task
    stored, rewrite, doubles = section.stored
    listings, unreached = checked(section.distinct, stored, answers)
    rewrite = rewrite | outdated_receipts(listings, stored)
    plan = make_plan(listings, stored, section.sources, section.failures, settled, rewrite)
    doubted = plan.doubted.take(~noted(section.shelf, plan.doubted))
    changes = Changes(plan._replace(doubted=doubted, failures=[]), doubles)
    return Compared(
        desk.keep(changes),
        plan.pending.number + plan.handed.number,
        work_of(plan.pending.entries) + work_of(plan.handed.entries),
        plan.gone.number + doubles.number,
        to_hash(desk, section.number, doubted.entries, np.arange(doubted.number)),
        plan.failures + unreached,
        plan.listed,
        Counter({it.location: len(it.entries.keys) for it in listings if it.entries.keys}),
        Counter(stored.sources),
    )


def recheck(desk: Desk, task: tuple[Section, Compared, list[Hashed]]) -> tuple[Compared, Parcel[np.ndarray] | None]:
    """Make the doubted files pending if they have other bytes or cannot be read. Also return notes for the others."""
    section, compared, hashed = task
    plan, doubles = compared.changes()
    hashes, notes = notes_for(section.shelf, plan.doubted)
    same = with_hashes(np.zeros_like(hashes), hashed) == hashes
    replaced = plan.doubted.take(~same)
    plan = plan._replace(pending=Inventory.join([plan.pending, replaced]), doubted=Inventory.join([]))
    writes, work = compared.writes + replaced.number, compared.work + work_of(replaced.entries)
    compared = compared._replace(changes=desk.keep(Changes(plan, doubles)), writes=writes, work=work, doubts=[])
    return compared, desk.keep(notes[same]) if same.any() else None
