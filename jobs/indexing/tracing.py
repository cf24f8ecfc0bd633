"""Finding each image's donor, and the files that have moved, across all the sections.

A file may move from any section to any other. So the sections' images and gone rows are dealt out again by their
hashes, matched, and sent back.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regionmatch.index.sources import Parcel
from regionmatch.jobs.core import Shelf, firsts_of
from regionmatch.jobs.indexing.batches import Batch, Desk
from regionmatch.jobs.indexing.comparing import Changes, Compared
from regionmatch.jobs.indexing.crew import Crew
from regionmatch.jobs.indexing.hashing import Hashed, as_digests, hash_all, to_hash, with_hashes
from regionmatch.jobs.indexing.pairing import DOUBLE, GONE, HANDED, PENDING, Traces, paired
from regionmatch.jobs.indexing.plan import Inventory
from regionmatch.jobs.indexing.repeats import among, repeated
from regionmatch.jobs.indexing.reuse import Donors, same_bytes, same_files, twin_marks
from regionmatch.jobs.indexing.sections import Section

TASK_TRACES = 1 << 19


class Traced(NamedTuple):
    """Some of a section's traces, and the first row of each shard that holds their origins."""

    traces: Parcel[Traces]
    shards: list[int]


class _Asking(NamedTuple):
    """A section, with its shards and the donors that reach into it. `twins` is None until a section needs them."""

    number: int
    changes: Parcel[Changes]
    shelf: Shelf
    donors: Shelf
    twins: Sequence[Parcel[np.ndarray]] | None = None


def _hashes(shelf: Shelf, rows: np.ndarray) -> np.ndarray:
    return as_digests(shelf.open().column("hashes", shelf.local(rows))) if len(rows) else np.zeros(0, "S16")


def _own_hashes(shelf: Shelf, pending: Inventory) -> np.ndarray:
    own, held = np.zeros(pending.number, "S16"), pending.rows >= 0
    if held.any():
        snapshot, rows = shelf.open(), shelf.local(pending.rows[held])
        ids = np.where(snapshot.column("table_ids", rows) == "", snapshot.column("ids", rows), "")
        own[held] = np.where(
            ids == np.array(pending.entries.ids, object)[held], _hashes(shelf, pending.rows[held]), b""
        )
    return own


def _recognise(
    sizes: Sequence[Parcel[np.ndarray]], desk: Desk, task: _Asking
) -> tuple[Parcel[Traces], list[Batch]] | None:
    """A section's traces, with the donors that are rows of the very same files, and the files to hash.

    A file is hashed only if some row has its size. A URL never is, since that is one more download.
    """
    changes = task.changes()
    (pending, _, handed, gone, *_), entries = changes.plan, changes.images.entries
    if (found := same_files(task.donors, entries, task.twins)) is None:
        return None
    parts = [
        Traces.of(task.number, role, it.entries.keys, it.rows, pending.number * (role == HANDED))
        for role, it in {PENDING: pending, HANDED: handed, GONE: gone, DOUBLE: changes.doubles}.items()
    ]
    traces, count = Traces.join(parts), len(entries.keys)
    traces.donors[:count], traces.hashes[:count], traces.unfilled[:count] = found
    traces.own[: pending.number] = _own_hashes(task.shelf, pending)
    traces.hashes[count:] = _hashes(task.shelf, traces.origins[count:])
    suspects = np.flatnonzero((traces.donors[:count] < 0) & ~entries.web)
    suspects = suspects[among(entries.sizes[suspects], sizes)] if len(suspects) else suspects
    return desk.keep(traces), to_hash(desk, task.number, entries, suspects)


def _twins(desk: Desk, task: _Asking) -> Parcel[np.ndarray]:
    marks = twin_marks(task.changes().images.entries)
    return desk.keep(np.stack([marks, np.zeros_like(marks)]))


def _deal(hands: int, desk: Desk, task: tuple[Parcel[Traces], list[Hashed]]) -> dict[int, Parcel[Traces]]:
    traces = task[0]()
    traces = traces._replace(hashes=with_hashes(traces.hashes, task[1]))
    hand = np.where(traces.hashes == b"", -1, traces.hashes.view("<i8")[1::2] % hands)
    return {at: desk.keep(traces.take(hand == at)) for at in np.unique(hand[hand >= 0]).tolist()}


def _match(donors: Shelf, starts: list[int], desk: Desk, hand: list[Parcel[Traces]]) -> dict[int, Traced]:
    traces = Traces.join([parcel() for parcel in hand])
    if len(needy := np.flatnonzero((traces.roles < GONE) & (traces.donors < 0))):
        traces.donors[needy], traces.unfilled[needy] = same_bytes(donors, traces.hashes[needy])
    traces = paired(traces)
    traces.keys[:] = ""
    parts = {number: traces.take(traces.sections == number) for number in np.unique(traces.sections).tolist()}
    return {number: Traced(desk.keep(it), firsts_of(starts, it.origins)) for number, it in parts.items()}


def trace(crew: Crew, stored: Shelf, donors: Donors, plans: Mapping[Section, Compared]) -> Mapping[int, list[Traced]]:
    """The traces that have a hash, by section."""
    tasks = [
        _Asking(section.number, it.changes, section.shelf, donors.between(section.low, section.high))
        for section, it in plans.items()
        if it.writes or it.leaves
    ]
    count, recognise = sum(it.writes + it.leaves for it in plans.values()), partial(_recognise, donors.sizes)
    found = crew.map(recognise, tasks)
    if unsure := [task for task, it in zip(tasks, found, strict=True) if it is None]:
        twins = repeated(crew, crew.map(_twins, tasks), count)
        again = iter(crew.map(recognise, [task._replace(twins=twins) for task in unsure]))
        found = [it or next(again) for it in found]
    recognised = list(filter(None, found))
    hashed = hash_all(crew, [batch for _, some in recognised for batch in some])

    hands, traced = defaultdict(list), defaultdict(list)
    pairs = [(traces, hashed.get(task.number, [])) for task, (traces, _) in zip(tasks, recognised, strict=True)]
    for dealt in crew.map(partial(_deal, -(-count // TASK_TRACES)), pairs):
        for at, parcel in dealt.items():
            hands[at].append(parcel)
    for matched in crew.map(partial(_match, donors.shelf, stored.firsts), list(hands.values())):
        for number, it in matched.items():
            traced[number].append(it)
    return traced
