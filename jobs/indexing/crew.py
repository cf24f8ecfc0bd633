"""Where listing and planning run: in the job's process if they are small, and otherwise in the workers' children.

They are mostly Python, so the threads of one worker would wait for each other. Tasks pass their images on in parcels,
which lie in the job's scratch place.
"""

import hashlib
import io
import pickle
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from regionmatch.cluster import Died, Result, Task, end_children, guarded
from regionmatch.index.errors import ClusterError, Error, StoreError
from regionmatch.index.sources import Entries, Held, Keep
from regionmatch.jobs.core import Job, Scratch
from regionmatch.jobs.indexing.batches import Desk

OWN_IMAGES = 500_000
"""The job's process lists and plans so many images sooner than it would start a cluster for them."""
FEW_IMAGES = 8192
"""How many it takes on when it needs the cluster anyway."""
_SMALL_BYTES = 16384  # A parcel of this size travels with the task's result.


class _Packer(pickle.Pickler):
    has_secrets = False

    def reducer_override(self, value: Any) -> Any:
        self.has_secrets |= isinstance(value, Entries) and bool(value.signed)
        return NotImplemented


@dataclass(frozen=True)
class _Packed:
    """A parcel. Unpickling runs code, so the digest shows first that nobody else has written its file."""

    read: Callable[[], bytes]
    digest: bytes

    def __call__(self) -> Any:
        with suppress(OSError, StoreError):
            if hashlib.sha256(data := self.read()).digest() == self.digest:
                return pickle.loads(zlib.decompress(data))
        raise ClusterError("a temporary file of this run is gone, changed or out of reach; run it again")


def pack(scratch: Scratch, value: Any) -> _Packed:
    """A parcel that holds a signed URL is never written anywhere."""
    packer = _Packer(pickled := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    packer.dump(value)
    data = zlib.compress(pickled.getbuffer(), 1)
    read = Held(data) if packer.has_secrets or len(data) <= _SMALL_BYTES else scratch.put(data).read
    return _Packed(read, hashlib.sha256(data).digest())


def _perform(work: Callable[[], Any], start: int, stop: int) -> Iterator[Any]:
    try:
        yield work()
    except Error as error:
        yield error


def _in_child(run: str, function: Callable[[Task], Result], task: Task) -> Result:
    [result] = guarded(run, partial(_perform, partial(function, task)), 1, 0)
    if isinstance(result, Died):
        raise ClusterError(f"a worker's process ended as it listed or planned ({result}); see its log and its memory")
    if isinstance(result, Error):
        raise result
    return result


def _at_desk(function: Callable[[Desk, Task], Result], threads: int, keep: Keep, task: Task) -> Result:
    return function(Desk(keep, Held(threads)), task)


class Crew:
    """Runs the steps of one attempt on a store of so many `images`.

    room: how many images the job's process may list.
    here: whether it plans them too. The survey decides that.
    """

    def __init__(self, job: Job, images: int, dry_run: bool) -> None:
        self.job, self._dry_run, self.here = job, dry_run, True
        if images:
            self.room = OWN_IMAGES if images <= OWN_IMAGES else FEW_IMAGES
        else:  # A first run needs its cluster anyway, but local workers take a second to get ready.
            self.room = OWN_IMAGES // 4 if job.cluster.local else FEW_IMAGES

    def _share_store(self) -> None:
        """Remote workers share only the store, and are checked for it when the job joins them. So it must exist."""
        if not self._dry_run and not self.job.cluster.local:
            self.job.write()

    @property
    def threads(self) -> int:
        self._share_store()
        return self.job.cluster.threads

    def _packer(self) -> Keep:
        self._share_store()
        return partial(pack, self.job.scratch)

    @property
    def keep(self) -> Keep:
        return Held if self.here else self._packer()

    def _guarded(self, function: Callable[[Task], Result]) -> Callable[[Task], Result]:
        self.job.cluster.at_exit(end_children, self.job.run.id)
        return partial(_in_child, self.job.run.id, function)

    def apart(self, function: Callable[[Task], Result]) -> Callable[[Task], Result]:
        """A function for the workers. If the run is large, it is worth calling in their children."""
        return function if self.here else self._guarded(function)

    def spread(
        self, function: Callable[[Keep, Task], Result], tasks: Sequence[Task], stage: str = "listing"
    ) -> Iterator[tuple[Task, Result]]:
        """Each task with its result from a worker, as they finish."""
        self.job.cluster.want_dashboard |= self.job.cluster.local and not self._dry_run  # It cannot be added later.
        work = self._guarded(partial(function, self._packer()))
        self.job.stage(stage, len(tasks), "tasks")
        return self.job.map(work, tasks, lambda _: 1)

    def map(self, function: Callable[[Desk, Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Each task's result, in order."""
        if self.here or not tasks:
            return [function(Desk(Held, lambda: self.threads), task) for task in tasks]
        work = partial(_at_desk, function, -(-self.threads // len(tasks)))
        results = {id(task): result for task, result in self.spread(work, tasks, "planning")}
        return [results[id(task)] for task in tasks]
