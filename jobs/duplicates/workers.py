"""Running work that reads images on the workers, each in a child process that may crash or hang."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count, islice
from typing import Any

from regionmatch.cluster import end_children, guarded, start_children
from regionmatch.index.images import quieten_libtiff
from regionmatch.index.sources import locate
from regionmatch.index.store import Original
from regionmatch.jobs.core import Job
from regionmatch.jobs.indexing import image_seconds

Work = Callable[[Sequence[Any]], Iterator[Any]]
"""Gives a result for each of some items, in turn."""

_TASK_ITEMS = 256
_LIGHT_ITEMS, _LIGHT_BYTES = 64, 2 << 20


def _run(work: Work, items: Sequence[Any], start: int, stop: int) -> Iterator[Any]:
    import cv2

    cv2.setNumThreads(1)  # This process is the job's own, and has one core.
    quieten_libtiff()
    return work(items[start:stop])


def _in_child(run: str, work: Work, seconds: float, task: tuple[int, list[Any]]) -> list[Any]:
    return guarded(run, partial(_run, work, task[1]), len(task[1]), seconds)


def _files(items: Sequence[Any]) -> list[Original]:
    """The files that some items read. An item is an `Original`, or a tuple that holds some."""
    parts = (part for item in items for part in ([item] if isinstance(item, Original) else item))
    return [part for part in parts if isinstance(part, Original)]


def _is_light(files: Sequence[Original]) -> bool:
    """Whether one child is done with these files sooner than a cluster is started."""
    on_disk = all(os.path.isabs(locate(file.key, file.roots)) for file in files)
    return on_disk and sum(file.size for file in files) <= _LIGHT_BYTES


def on_workers(job: Job, work: Work, items: Iterable[Any], total: int) -> Iterator[tuple[int, Any]]:
    """The number and result of each of `total` items, in no order. One that crashes or hangs its child gives `Died`."""
    job.cluster.at_exit(end_children, job.run.id)
    run = partial(_in_child, job.run.id, work, image_seconds())
    if job.cluster.local:
        if total <= _LIGHT_ITEMS and _is_light(_files(items := list(items))):
            yield from enumerate(run((0, list(items))))
            job.advance(total)
            return
        start_children(job.run.id, job.cluster.workers, partial(_run, work, []))  # They import while Dask starts.
    waiting, size = iter(items), min(_TASK_ITEMS, total // (4 * job.cluster.threads) + 1) if total else 1
    tasks = zip(count(0, size), iter(lambda: list(islice(waiting, size)), []))
    finished = job.map(run, tasks, lambda task: len(task[1]), reads=lambda task: (it.key for it in _files(task[1])))
    for (start, _), results in finished:
        yield from enumerate(results, start)
