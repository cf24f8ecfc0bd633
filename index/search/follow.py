"""Keeping the newest version of a store open."""

import logging
import numbers
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar, cast

import xxhash

from regionmatch.index.errors import DamageError, Error, Keyword, StoreError, UsageError
from regionmatch.index.sources import Roots, normalise
from regionmatch.index.store import Snapshot, Store, manifest_name

Opened = TypeVar("Opened")

_log = logging.getLogger("regionmatch")


def newest_snapshot(store: Store, roots: Roots, earlier: Snapshot | None = None) -> Snapshot:
    """Open the newest version, so that it stays readable when a sweep deletes its files.

    What it has in common with an `earlier` version is not loaded again.
    """
    while True:
        snapshot = Snapshot(store, store.latest(), roots, earlier)
        try:
            snapshot.pin()
            return snapshot
        except DamageError:
            if store.version() == snapshot.manifest.version:  # Otherwise it was compacted away.
                raise


def _mark(store: Store, version: int) -> tuple[str, int, str]:
    """A value that changes with the version. The number alone would miss another store that is put in place."""
    return store.location, version, store.files.tag(manifest_name(version)) if version else ""


def edition_of(snapshot: Snapshot) -> str:
    """A short text that tells versions apart, even those of two stores with one number. All processes agree on it."""
    return xxhash.xxh3_64_hexdigest(snapshot.manifest.dump())


class Follower(Generic[Opened]):
    """Holds what `open` makes of a store's newest version, and calls `open` again when there is another version.

    `open` is also given what was held before, or None. The store is opened at once, unless there is something to hold
    `meanwhile`. A follower has no thread, so it works after a fork. `problem` says why the last update failed.
    """

    def __init__(
        self,
        store: Store,
        roots: Roots,
        refresh: float | None,
        open: Callable[[Store, Roots, Any], Any] = newest_snapshot,
        meanwhile: Opened | None = None,
    ) -> None:
        if refresh is not None and not (isinstance(refresh, numbers.Real) and float(refresh) >= 0):
            raise UsageError(Keyword("refresh"), f" must be a number of seconds from 0 up, not {refresh!r}")
        self.store, self.problem = store, ""
        self._roots, self._refresh, self._open = roots, refresh, open
        self._checked = time.monotonic()
        self._locks: dict[int, threading.Lock] = {}
        self._mark: object = _mark(store, store.version()) if refresh is not None and meanwhile is None else None
        self.opened = cast(Opened, open(store, roots, None)) if meanwhile is None else meanwhile

    def newest(self) -> Opened:
        """Move to the newest version, or raise the reason why it cannot be opened."""
        store = self.store
        if normalise(store.named) != store.location:  # A link on its path leads to another store now.
            store = Store(store.named)
        if (mark := _mark(store, store.version())) != self._mark:
            self.opened, self._mark, self.store = self._open(store, self._roots, self.opened), mark, store
        return self.opened

    def hold(self, opened: Opened, version: int) -> None:
        """Move to a version that this process has just published, and so need not read."""
        self.opened, self._mark = opened, None
        with suppress(StoreError):
            self._mark = _mark(self.store, version)

    def update(self) -> None:
        """Move to the newest version. If that cannot be opened, stay, and log the cause once."""
        try:
            self.newest()
            self.problem = ""
        except Exception as error:
            if (problem := str(error) or type(error).__name__) != self.problem:
                _log.warning("cannot open the newest version: %s", problem, exc_info=not isinstance(error, Error))
            self.problem = problem

    def current(self) -> Opened:
        """What is open, after an update if `refresh` seconds have passed. Other threads do not wait for that update."""
        if self._refresh is not None and time.monotonic() - self._checked >= self._refresh:
            lock = self._locks.setdefault(os.getpid(), threading.Lock())
            if lock.acquire(blocking=False):
                try:
                    self.update()
                finally:
                    self._checked = time.monotonic()
                    lock.release()
        return self.opened
