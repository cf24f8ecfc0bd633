"""Running work that reads images on the workers, each in a child process that may crash or hang."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count, islice
from typing import Any

from regionmatch.cluster import end_children, guarded, start_children
from regionmatch.index.images import quieten_libtiff
from regionmatch.index.store import Original
from regionmatch.jobs.core import Job
from regionmatch.jobs.indexing import image_seconds

Work = Callable[[Sequence[Any]], Iterator[Any]]
"""Gives a result for each of some items, in turn."""


def _run(work: Work, items: Sequence[Any], start: int, stop: int) -> Iterator[Any]:
    import cv2

    cv2.setNumThreads(1)  # This process is the job's own, and has one core.
    quieten_libtiff()
    return work(items[start:stop])


def _in_child(run: str, work: Work, seconds: float, task: tuple[int, list[Any]]) -> list[Any]:
    return guarded(run, partial(_run, work, task[1]), len(task[1]), seconds)


def _keys(items: Sequence[Any]) -> Iterator[str]:
    """The keys that some items read. An item is an `Original`, or a tuple that holds some."""
    parts = (part for item in items for part in ([item] if isinstance(item, Original) else item))
    return (part.key for part in parts if isinstance(part, Original))


def warm_up(job: Job, work: Work) -> None:
    """Start the children of a local cluster, so that they import `work` while Dask starts."""
    if job.cluster.local:
        job.cluster.at_exit(end_children, job.run.id)
        start_children(job.run.id, job.cluster.workers, partial(_run, work, []))


def on_workers(job: Job, work: Work, items: Iterable[Any], size: int) -> Iterator[tuple[int, Any]]:
    """Each item's number and result, in no order, from tasks of `size` items.

    An item that crashes or hangs its child gives `Died`.
    """
    job.cluster.at_exit(end_children, job.run.id)
    waiting = iter(items)
    tasks = zip(count(0, size), iter(lambda: list(islice(waiting, size)), []))
    run = partial(_in_child, job.run.id, work, image_seconds())
    for (start, _), results in job.map(run, tasks, lambda task: len(task[1]), reads=lambda task: _keys(task[1])):
        yield from enumerate(results, start)


def task_size(job: Job, items: int) -> int:
    """How many of this many items make a task, so that every worker gets a few tasks."""
    return min(256, items // (4 * job.cluster.threads) + 1) if items else 1
