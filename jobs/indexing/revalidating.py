"""Asking web servers whether the images at known URLs have changed.

Listing a URL makes no request. A new one is downloaded once, by the task that encodes it. A known one is asked about
here, with the receipt of its last download, and then has a size and a stamp as a file does.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from regionmatch.cluster import Died, end_children, guarded
from regionmatch.index.errors import Error
from regionmatch.index.io import is_web
from regionmatch.index.sources import Downloaded, Entries, Keep, Listing, Parcel, revalidate
from regionmatch.index.store import FailureEntry
from regionmatch.jobs.core import Shelf
from regionmatch.jobs.indexing.batches import Batch, Desk, Limits, images_in, packed, urls_in
from regionmatch.jobs.indexing.crew import Crew
from regionmatch.jobs.indexing.plan import Inventory
from regionmatch.jobs.indexing.reuse import Donors
from regionmatch.jobs.indexing.sections import Section
from regionmatch.jobs.indexing.writing import image_seconds

Value = TypeVar("Value")

_LIMITS = Limits(4096, 2 << 30, 128)

Answers = Parcel[dict[str, Downloaded | Error | Died]]
"""What is known of some URLs, by key."""


class Checked(NamedTuple):
    """Listings whose known URLs are described, and the failures of the stored ones that gave no answer.

    Such a URL is listed as it is stored, so it keeps its entry.
    """

    listings: list[Listing]
    failures: list[FailureEntry]


def _urls(entries: Entries) -> dict[str, Downloaded]:
    rows = zip(entries.keys, entries.sizes.tolist(), entries.stamps.tolist(), strict=True)
    return {key: Downloaded(size, stamp, entries.receipts.get(key, "")) for key, size, stamp in rows if is_web(key)}


def _ask(entries: Entries, start: int, stop: int) -> Iterator[Downloaded | Error]:
    return revalidate(entries.take(np.arange(start, stop)))


def _revalidate(run: str, seconds: float, keep: Keep, task: list[Batch]) -> Answers:
    entries = Entries.join([batch.open() for batch in task])
    return keep(dict(zip(entries.keys, guarded(run, partial(_ask, entries), len(entries.keys), seconds), strict=True)))


def _owners(listings: Sequence[Listing]) -> dict[str, str]:
    lists = [it for it in listings if it.kind == "list"]
    return {key: it.location for it in reversed(lists) for key in filter(is_web, it.entries.keys)}


def _questions(
    desk: Desk, task: tuple[Section, Shelf, list[Parcel[list[str]]]]
) -> tuple[list[Batch], Answers, Parcel[list[str]]]:
    """A section's URLs to ask about, the last downloads of the others, and all that it lists.

    A URL that an `earlier` attempt listed is not asked about.
    """
    section, donors, earlier = task
    owners, held, known = _owners(section.distinct), _urls(section.stored.images.entries), dict[str, Downloaded]()
    if not held.keys() >= owners.keys():  # An interrupted run may have left rows for the others.
        for shard, _ in donors.opened():
            known |= _urls(shard.entries(shard.span(section.low, section.high)))
    known = {key: it for key, it in (known | held).items() if key in owners}
    asked = known.keys() - {key for parcel in earlier for key in parcel()}
    listed = Entries.join([it.entries for it in section.distinct if it.kind == "list"])
    entries = listed.take(list({key: at for at, key in enumerate(listed.keys) if key in asked}.values()))
    entries, others = entries.downloaded(known), {key: known[key] for key in known.keys() - asked}
    return desk.batches(entries, _LIMITS, entries.take, section.number), desk.keep(others), desk.keep(list(owners))


class Revalidation:
    """One run's questions to web servers. If the run loses a race and starts again, it asks nothing twice."""

    def __init__(self) -> None:
        self._answers: list[tuple[str, str, Answers]] = []  # Each with the range of its keys.
        self._listed: list[tuple[str, str, Parcel[list[str]]]] = []

    def answers(
        self, crew: Crew, sections: Sequence[Section], donors: Callable[[], Donors]
    ) -> Callable[[Section], list[Answers]]:
        """Ask about the known URLs, and return what gives each section's answers. The later ones count."""
        job = crew.job
        asking = {it.number: it for it in sections if any(block.has_urls for at in it.listings for block in at.blocks)}
        tasks = [(it, donors().between(it.low, it.high), _meeting(self._listed, it)) for it in asking.values()]
        results = dict(zip(asking, crew.map(_questions, tasks), strict=True))
        self._listed += [(asking[at].low, asking[at].high, listed) for at, (_, _, listed) in results.items()]
        if questions := [batch for some, _, _ in results.values() for batch in some]:
            job.cluster.at_exit(end_children, job.run.id)
            work = partial(_revalidate, job.run.id, image_seconds(), crew.keep)
            job.stage("revalidating", images_in(questions), "URLs")
            for task, answers in job.map(work, packed(questions, crew.threads, _LIMITS), images_in, reads=urls_in):
                self._answers.append((asking[task[0].section].low, asking[task[-1].section].high, answers))
            job.stage("planning")
        return lambda it: [results[it.number][1], *_meeting(self._answers, it)] if it.number in results else []


def _meeting(parcels: Sequence[tuple[str, str, Parcel[Value]]], section: Section) -> list[Parcel[Value]]:
    return [parcel for low, high, parcel in parcels if low < section.high and high > section.low]


def checked(listings: list[Listing], stored: Inventory, parcels: Sequence[Answers]) -> Checked:
    if not parcels:
        return Checked(listings, [])
    answers, held = {key: it for parcel in parcels for key, it in parcel().items()}, _urls(stored.entries)
    found, failures = {}, []
    for key, source in _owners(listings).items():
        if isinstance(answer := answers.get(key), Downloaded):
            found[key] = answer
        elif answer is not None and key in held:
            found[key] = held[key]
            reason = f"the process that downloaded it ended ({answer})" if isinstance(answer, Died) else str(answer)
            failures.append(FailureEntry(key, reason, source, held[key].size, held[key].stamp, ""))
    return Checked([it._replace(entries=it.entries.downloaded(found)) for it in listings], failures)


def outdated_receipts(listings: Sequence[Listing], stored: Inventory) -> np.ndarray:
    """(stored,) bool: the URLs that have a new receipt. Their rows are written again, even with the same bytes."""
    new = {key: it for listing in listings for key, it in listing.entries.receipts.items()}
    old = stored.entries.receipts
    if not new:
        return np.zeros(stored.number, bool)
    return np.array([key in new and new[key] != old.get(key, "") for key in stored.entries.keys], bool)
