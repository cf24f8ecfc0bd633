"""The writer: callers encode their own images, and one thread publishes whatever has come since its last version."""

import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import NamedTuple

from numpy.typing import ArrayLike

from regionmatch.index.errors import Error, Keyword, UsageError
from regionmatch.index.profiles import get_profile
from regionmatch.index.sources import AnyImage, AnyRoots, locate, parse_roots, under, uploads_in
from regionmatch.index.store import Location, Snapshot, Store
from regionmatch.jobs.live.changes import Change, checked_id, prepared, warm
from regionmatch.jobs.live.committing import Committer, Published
from regionmatch.jobs.live.folder import UploadFolder
from regionmatch.jobs.live.tidying import Tidier

_MOST_CHANGES = 512  # in one version
_FRESH_SECONDS = 0.05  # Uploads that come this close together share one look for a newer version.
_LINGER_SECONDS, _POLL_SECONDS = 0.1, 0.005  # A version waits this long at most for the uploads that are being encoded.


class _Waiting(NamedTuple):
    """A change, the writing of its image if it has one, and its outcome."""

    change: Change
    writing: Future[None] | None
    outcome: Future[Published]


def _has_image(waiting: _Waiting) -> bool:
    """Wait for a change's image to be written. If it cannot be, that change alone fails."""
    if error := waiting.writing and waiting.writing.exception():
        waiting.outcome.set_exception(error)
    return not error


class Publisher:
    """Publishes changes. `published` is called with each new version, before any of its changes is acknowledged."""

    def __init__(
        self,
        store: Location,
        uploads: Location,
        root: AnyRoots = None,
        published: Callable[[Snapshot], None] = lambda _: None,
    ) -> None:
        opened, roots = Store(store), parse_roots(root)
        folder = UploadFolder(uploads_in(uploads, roots), roots)
        if os.path.isfile(place := locate(folder.location, roots).rpartition("/")[0]):
            raise UsageError(f"{place} is a file; give ", Keyword("uploads"), " a folder or an s3:// prefix")
        if under(locate(folder.location, roots), opened.location):
            raise UsageError(
                f"{place} is inside the store, which can be rebuilt from it; give ",
                Keyword("uploads"),
                " another place",
            )
        opened.exists()  # This refuses a folder that holds something else.
        self._folder, self._committer = folder, Committer(opened, folder, roots, get_profile())
        snapshot = self._committer.snapshot
        opened.prepare()
        folder.prepare(in_use=len(snapshot.under(folder.location)) > 0)

        self._published, self._process = published, os.getpid()
        self._waiting: queue.SimpleQueue[_Waiting | None] = queue.SimpleQueue()
        self._closed, self._closing, self._reading = False, threading.Lock(), threading.Lock()
        self._fresh_until = 0.0
        self._expected: set[object] = set()
        self._tidier = Tidier(lambda: self._committer.snapshot, folder)
        self._thread = threading.Thread(target=self._work, name="regionmatch-writer", daemon=True)
        self._thread.start()

    def newest(self) -> Snapshot:
        """The version to prepare a change for. It does not wait while another thread reads or publishes one."""
        if not self._closed and time.monotonic() > self._fresh_until and self._reading.acquire(blocking=False):
            try:
                self._committer.newest()
                self._fresh_until = time.monotonic() + _FRESH_SECONDS
            finally:
                self._reading.release()
        return self._committer.snapshot

    def warm(self) -> None:
        warm(self._committer.snapshot)

    @contextmanager
    def expecting(self) -> Iterator[None]:
        """Prepare and submit an upload inside this block, so that the next version waits a moment for it."""
        self._expected.add(token := object())
        try:
            yield
        finally:
            self._expected.remove(token)

    def submit(self, change: Change) -> Future[Published]:
        if os.getpid() != self._process:
            raise UsageError("a writer does not survive a fork; open one in each process")
        future: Future[Published] = Future()
        future.set_running_or_notify_cancel()  # Its image is written at once, so it cannot be cancelled.
        with self._closing:
            if self._closed:
                raise UsageError("the writer is closed; open it again")
            self._waiting.put(_Waiting(change, change.addition and self._folder.write_image(change.addition), future))
        return future

    def close(self, wait: bool = True) -> None:
        """Stop, once what is waiting is published and any tidying that is due is done."""
        if os.getpid() == self._process:
            with self._closing:
                self._closed = True
                self._waiting.put(None)
            if wait:
                self._thread.join()
                self._tidier.join()

    def _work(self) -> None:
        while True:
            taken, deadline = [self._waiting.get()], time.monotonic() + _LINGER_SECONDS
            while len(self._expected) > 1 and time.monotonic() < deadline:  # One may be the upload just taken.
                time.sleep(_POLL_SECONDS)
            while len(taken) < _MOST_CHANGES and not self._waiting.empty():
                taken.append(self._waiting.get())
            self._commit([waiting for waiting in taken if waiting and _has_image(waiting)])
            if None in taken:
                self._tidier.stop()
                self._folder.close()
                return
            del taken  # It holds the images.

    def _commit(self, batch: list[_Waiting]) -> None:
        try:
            with self._reading:
                outcomes = self._committer.commit([waiting.change for waiting in batch]) if batch else []
            if any(isinstance(outcome, Published) for outcome in outcomes):
                self._published(self._committer.snapshot)
                self._tidier.note_version()
        except BaseException as error:
            for waiting in batch:
                waiting.outcome.set_exception(error)
            return
        for (*_, future), outcome in zip(batch, outcomes, strict=True):
            future.set_exception(outcome) if isinstance(outcome, Error) else future.set_result(outcome)


def _abandon(publisher: Publisher) -> None:
    """End the threads of a writer that was never closed. One of those may be collecting it, and cannot wait."""
    publisher.close(wait=threading.current_thread() is threading.main_thread())


class Writer:
    """Adds and removes uploads. Threads may share it, and their changes then share versions."""

    def __init__(self, store: Location, *, uploads: Location, root: AnyRoots = None) -> None:
        self._publisher = Publisher(store, uploads, root)
        self._forgotten = weakref.finalize(self, _abandon, self._publisher)
        self._publisher.warm()

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        self._forgotten.detach()
        self._publisher.close(wait=kind is not KeyboardInterrupt)

    def close(self) -> None:
        """Wait for the changes under way, and for any tidying."""
        self._publisher.close()

    def add(
        self,
        image: AnyImage,
        id: str,
        *,
        attributes: Mapping[str, object] | None = None,
        vector: ArrayLike | None = None,
    ) -> Published:
        """Add an image, or replace the upload that has this id, with all its attributes. Returns once it is published.

        `vector` is for a store whose vectors came from a column. Raises `ConflictError` for an id of another source.
        """
        with self._publisher.expecting():
            outcome = self._publisher.submit(prepared(self._publisher.newest(), image, id, attributes, vector))
        return outcome.result()

    def remove(self, id: str) -> Published:
        """Remove an upload and delete its file. Raises `UnknownKeyError`, or `ConflictError` if it is no upload."""
        return self._publisher.submit(Change(checked_id(id))).result()


def writer(store: Location, *, uploads: Location, root: AnyRoots = None) -> Writer:
    """Open a store for adding and removing single images. If there is none, it is made with the default profile.

    uploads: the folder or `s3://` prefix in which the images are saved, with their ids and attributes.
    root:    `OLD=NEW`, or several, for sources that this machine mounts somewhere else.
    """
    return Writer(store, uploads=uploads, root=root)
