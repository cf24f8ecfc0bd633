"""Cutting images into batches, and packing batches into tasks of about equal work. Nothing here does I/O."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.io import host_of, is_web
from regionmatch.index.sources import Entries, Keep, Parcel


class Limits(NamedTuple):
    """A task stays near or under `images` and `bytes`. A thread gets up to eight, if each then has `fewest` images."""

    images: int
    bytes: float
    fewest: int

    def work(self, sizes: np.ndarray) -> np.ndarray:
        """Each file's share of a full task."""
        return np.maximum(sizes / self.bytes, 1 / self.images).clip(max=1)

    def tasks(self, work: float, threads: int) -> int:
        count = max(
            1, int(np.ceil(work - 1e-9)), min(8 * threads, int(np.ceil(work * self.images / self.fewest - 1e-9)))
        )
        return count + -count % threads * (count > threads)  # So that no thread idles through the last round.


def batches(sizes: np.ndarray, threads: int, limits: Limits) -> list[np.ndarray]:
    """Cut files into batches of about equal work, and return each batch's places."""
    if not len(sizes):
        return []
    work = limits.work(sizes).cumsum()
    count = limits.tasks(work[-1], threads)
    cuts = np.searchsorted(work, np.arange(1, count) * (work[-1] / count) + 1e-12, "right")
    return [batch for batch in np.split(np.arange(len(sizes)), cuts) if len(batch)]


class Batch(NamedTuple):
    """What the job knows of some images that a task is to read or copy.

    urls:    one URL of each host.
    section: the number of the section that they are from.
    shards:  the first row of each shard that they are copied from.
    """

    open: Parcel[Any]
    images: int
    work: float
    urls: list[str]
    section: int = 0
    shards: Sequence[int] = ()


class Desk(NamedTuple):
    """What a task leaves its results with. `threads` gives its share of the cluster's."""

    keep: Keep
    threads: Parcel[int]

    def batches(
        self,
        entries: Entries,
        limits: Limits,
        contents: Callable[[np.ndarray], Any],
        section: int = 0,
        shards: Callable[[np.ndarray], Sequence[int]] = lambda _: (),
    ) -> list[Batch]:
        """Cut some images into batches. `contents` and `shards` take the places of one batch's images."""
        made, work = [], limits.work(entries.sizes)
        for places in batches(entries.sizes, self.threads(), limits) if entries.keys else ():
            urls = {host_of(key): key for key in filter(is_web, entries.keys[places[0] : places[-1] + 1])}
            parcel, total = self.keep(contents(places)), float(work[places].sum())
            made.append(Batch(parcel, len(places), total, list(urls.values()), section, shards(places)))
        return made


def packed(some: Sequence[Batch], threads: int, limits: Limits) -> list[list[Batch]]:
    """Join neighbouring batches that are small, as those of sections with few changes are."""
    total = sum(batch.work for batch in some)
    most, room = 1.01 * total / limits.tasks(total, threads), 0.0
    tasks: list[list[Batch]] = []
    for batch in some:
        if batch.work > room:
            tasks.append([])
            room = most
        tasks[-1].append(batch)
        room -= batch.work
    return tasks


def images_in(task: Iterable[Batch]) -> int:
    return sum(batch.images for batch in task)


def urls_in(task: Iterable[Batch]) -> list[str]:
    return [url for batch in task for url in batch.urls]
