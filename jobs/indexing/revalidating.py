"""Asking web servers whether the images at known URLs have changed.

Listing a URL makes no request. A new one is downloaded once, by the task that encodes it. A known one is asked about
here, with the receipt of its last download, and then has a size and a stamp as a file does.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regionmatch.cluster import Died, end_children, guarded
from regionmatch.index.errors import Error
from regionmatch.index.io import is_web
from regionmatch.index.sources import Downloaded, Entries, Listing, revalidate
from regionmatch.index.store import FailureEntry, Snapshot
from regionmatch.jobs.core import Job
from regionmatch.jobs.indexing.plan import Inventory, batches
from regionmatch.jobs.indexing.reuse import donor_shards
from regionmatch.jobs.indexing.writing import image_seconds

_BATCH = (4096, 2 << 30, 128)  # The most URLs and bytes of a task, and the fewest URLs.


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


def _revalidate(run: str, seconds: float, entries: Entries) -> list[Downloaded | Error | Died]:
    return guarded(run, partial(_ask, entries), len(entries.keys), seconds)


class Revalidation:
    """One run's questions to web servers. If the run loses a race and starts again, it asks nothing twice."""

    def __init__(self) -> None:
        self._answers: dict[str, Downloaded | Error | Died] = {}
        self._listed: set[str] = set()

    def checked(self, job: Job, snapshot: Snapshot, listings: list[Listing], stored: Inventory) -> Checked:
        lists = [it for it in listings if it.kind == "list" and any(map(is_web, it.entries.keys))]
        if not lists:
            return Checked(listings, [])
        owners = {key: it.location for it in reversed(lists) for key in it.entries.keys if is_web(key)}
        held, known = _urls(stored.entries), dict[str, Downloaded]()
        if not held.keys() >= owners.keys():  # An interrupted run may have left rows for the others.
            for shard in donor_shards(snapshot):
                known |= _urls(shard.entries())
        known |= held
        self._ask_about(job, lists, {key: known[key] for key in owners if key in known and key not in self._listed})
        self._listed.update(owners)

        found, failures = {}, []
        for key, source in owners.items():
            if isinstance(answer := self._answers.get(key, known.get(key)), Downloaded):
                found[key] = answer
            elif answer is not None and key in held:
                found[key] = held[key]
                reason = f"the process that downloaded it ended ({answer})" if isinstance(answer, Died) else str(answer)
                failures.append(FailureEntry(key, reason, source, held[key].size, held[key].stamp, ""))
        return Checked([it._replace(entries=it.entries.downloaded(found)) for it in listings], failures)

    def _ask_about(self, job: Job, lists: Sequence[Listing], known: dict[str, Downloaded]) -> None:
        if not known:
            return
        listed = Entries.join([it.entries for it in lists])
        entries = listed.take(list({key: at for at, key in enumerate(listed.keys) if key in known}.values()))
        entries = entries.downloaded(known)
        job.cluster.at_exit(end_children, job.run.id)
        job.stage("revalidating", len(known), "URLs")
        tasks = map(entries.take, batches(entries.sizes, job.cluster.threads, *_BATCH))
        work = partial(_revalidate, job.run.id, image_seconds())
        for task, answers in job.map(work, tasks, lambda task: len(task.keys), reads=lambda task: task.keys):
            self._answers.update(zip(task.keys, answers, strict=True))


def outdated_receipts(listings: Sequence[Listing], stored: Inventory) -> np.ndarray:
    """(stored,) bool: the URLs that have a new receipt. Their rows are written again, even with the same bytes."""
    new = {key: it for listing in listings for key, it in listing.entries.receipts.items()}
    old = stored.entries.receipts
    if not new:
        return np.zeros(stored.number, bool)
    return np.array([key in new and new[key] != old.get(key, "") for key in stored.entries.keys], bool)
