"""What every job has: a store, a record in it, a cluster, and progress."""

import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from operator import call
from pathlib import Path
from typing import Any, Unpack

from regionmatch.cluster import Cluster, Progress, Result, Task
from regionmatch.index.errors import DamageError, Error, StoreError
from regionmatch.index.redaction import redact_all
from regionmatch.index.runtime import checked
from regionmatch.index.sources import parse_roots
from regionmatch.index.store import ExpiredError, Location, Run, Snapshot, Store, run_ids, shared_snapshot
from regionmatch.jobs.core.options import JobOptions
from regionmatch.jobs.core.scratch import Scratch

TIDY = "tidy"
"""The job that a writer runs in the background. Its versions hold the same images as those before them."""

FEW_IMAGES = 1 << 16
"""A pass over the stored names or columns of so many images is done sooner than a cluster is started."""

_log = logging.getLogger("regionmatch.jobs")


def _require_store(store: Store) -> None:
    if not store.exists():
        raise StoreError(f"it sees no store at {store.location}; mount it there, or keep the store on S3")


def _require_record(store: Store, run: str) -> None:
    """Refuse a worker that sees a copy of the store. The shards that it wrote would be missing from the real one."""
    if run not in run_ids(store):
        raise StoreError(f"it sees another store at {store.location}; mount the job's own there")


def _numbered(function: Callable[[Task], Result], task: tuple[int, Task]) -> Result:
    return function(task[1])


def in_order(numbered: Iterable[tuple[int, Result]]) -> Iterator[Result]:
    """Results that are numbered from 0 and come in any order, each as soon as all before it have come."""
    early: dict[int, Result] = {}
    due = 0
    for number, result in numbered:
        early[number] = result
        while due in early:
            yield early.pop(due)
            due += 1


class Job:
    """A context in which a job runs. Its record says `failed`, and why, if an exception leaves it.

    A job that returns its bad news, and raises nothing, sets `failure` to the same effect.
    """

    def __init__(self, name: str, store: Location, **options: Unpack[JobOptions]) -> None:
        checked(JobOptions, options)
        self.name, self.roots, self.tidies = name, parse_roots(options.get("root")), name == TIDY
        self.cluster = Cluster(options.get("workers"), options.get("scheduler"), options.get("client"))
        self.store = Store(store)
        self.run = Run(self.store, name)
        self._endings = ExitStack()  # Its scratch place, and its leases in other stores.
        self.failure: Error | None = None
        self.show = options.get("progress", True)
        self.progress = Progress("starting", 0, "", False)
        self.cluster.checks.append(partial(_require_store, self.store))

    def __enter__(self) -> "Job":
        self.log("started on %s", self.store.location)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self._end_stage()
            if error and self.progress.stage == "publishing":
                self._note_own_version()
            self.cluster.__exit__()
            shared_snapshot.cache_clear()
        finally:
            self._endings.close()
            self.run.end(error := error or self.failure)
            self.log("%s after %.1f s", "failed" if error else "done", self.run.seconds)

    def log(self, message: str, *values: object) -> None:
        _log.log(logging.DEBUG if self.tidies else logging.INFO, f"{self.name}: {message}", *values)

    def _note_own_version(self) -> None:
        """Record the version that the job has published, if an error came just after its manifest was created."""
        with suppress(StoreError):
            if self.store.manifest(version := self.run.record["progress"].get("version", 0)).run == self.run.id:
                self.run.record["published"] = version

    def _refuse_later_format(self) -> None:
        """Call this before any write. Damage is ignored here: the job meets it later, when it can record it."""
        with suppress(DamageError, ExpiredError):
            if self.store.exists():
                self.store.newest()

    def watch(self) -> None:
        """Begin a job that only reads. If the store is writable, the job leaves a record and takes a lease."""
        self._refuse_later_format()
        with suppress(StoreError):
            self.run.begin()

    def read(self) -> Snapshot:
        """`watch`, and open the newest version."""
        self.store.require()
        self.watch()
        return Snapshot(self.store, self.store.latest(), self.roots, leased=self.run.begun)

    def read_other(self, store: Store) -> Snapshot:
        """Open another store's newest version. If that store is writable, the job takes a lease there too."""
        store.latest()  # This refuses a later format before anything is written.
        self._endings.callback((lease := Run(store, "reading")).end)
        with suppress(StoreError):
            lease.begin()
        return Snapshot(store, store.latest(), self.roots, leased=lease.begun)

    def write(self) -> None:
        """Begin a job that may publish, making the store if there is none."""
        if not self.run.begun:
            self._refuse_later_format()
            self.store.prepare()
            self.run.begin()
            self.cluster.checks.append(partial(_require_record, self.store, self.run.id))

    @cached_property
    def scratch(self) -> Scratch:
        """Where tasks may leave large results until the job ends. Ask for it after `read`, `watch` or `write`."""
        if not self.cluster.local:
            scratch = Scratch(self.store if self.run.begun else None, self.run.id)
            self._endings.callback(scratch.clear)
            return scratch
        with suppress(OSError):
            folder = tempfile.TemporaryDirectory(prefix="regionmatch-", ignore_cleanup_errors=True)
            return Scratch(Path(self._endings.enter_context(folder)), self.run.id)
        return Scratch(None, self.run.id)

    def stage(self, name: str, total: int = 0, unit: str = "images") -> None:
        self._end_stage()
        self.log("%s%s", name, f" {total:,} {unit}" if total else "")
        self.progress = Progress(name, total, unit, self.show)
        self.advance(0)

    def _end_stage(self) -> None:
        """Put the stage's seconds in the record, which tells an operator where a run's time went."""
        self.progress.close()
        stages, name = self.run.record["stages"], self.progress.stage
        before = sum(seconds for other, seconds in stages.items() if other != name)
        self.run.record["stages"] = stages | {name: round(self.run.seconds - before, 3)}

    def advance(self, count: int) -> None:
        self.progress.advance(count)
        cluster = {"workers": self.cluster.workers, "dashboard": self.cluster.dashboard}
        self.run.record["progress"] = self.progress.json() | cluster

    def map(
        self,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        size: Callable[[Task], int],
        split: Callable[[Task], Iterable[Task]] | None = None,
        reads: Callable[[Task], Iterable[str]] | None = None,
    ) -> Iterator[tuple[Task, Result]]:
        """`Cluster.map`, advancing the current stage by each finished task's `size`."""
        for task, result in self.cluster.map(function, tasks, split, reads):
            self.advance(size(task))
            yield task, result
        self.progress.close()

    def results(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], size: Callable[[Task], int]
    ) -> Iterator[Result]:
        """The results of `map`, in the order of their tasks."""
        finished = self.map(partial(_numbered, function), enumerate(tasks), lambda task: size(task[1]))
        return in_order((number, result) for (number, _), result in finished)

    def is_small(self, images: int) -> bool:
        return images <= FEW_IMAGES

    def call(self, work: Callable[[], Result], images: int) -> Result:
        """Do one step whose memory grows with so many `images` on a worker, unless they are few or it is local."""
        if self.cluster.local or self.is_small(images):
            return work()
        [(_, result)] = self.cluster.map(call, [work])
        return result

    def report(self, result: dict[str, Any]) -> None:
        """Put a summary, which must be small, in the run's record."""
        self.run.record["result"] = result
        self.log("%s", redact_all({name: it for name, it in result.items() if not isinstance(it, list | dict)}))
