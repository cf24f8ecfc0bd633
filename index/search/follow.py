"""Keeping the newest version of a store open."""

import logging
import numbers
import os
import threading
import time

from regionmatch.index.errors import DamageError, Error, Keyword, UsageError
from regionmatch.index.sources import Roots
from regionmatch.index.store import Snapshot, Store

_log = logging.getLogger("regionmatch")


class Follower:
    """Gives the version that was newest at most `refresh` seconds ago, or always the first one.

    It has no thread of its own, so it works after a fork: the first caller to find a check due makes it, while the
    others go on with the version that they have. It only reads.
    """

    def __init__(self, store: Store, roots: Roots, refresh: float | None) -> None:
        if refresh is not None and not (isinstance(refresh, numbers.Real) and float(refresh) >= 0):
            raise UsageError(Keyword("refresh"), f" must be a number of seconds from 0 up, not {refresh!r}")
        self.store, self._roots, self._refresh = store, roots, refresh
        self._checked = time.monotonic()
        self._locks: dict[int, threading.Lock] = {}
        self._marker = b"" if refresh is None else store.identity()
        self._snapshot = self._open()

    def _open(self) -> Snapshot:
        while True:
            snapshot = Snapshot(self.store, self.store.latest(), self._roots)
            try:
                snapshot.pin()
                return snapshot
            except DamageError:
                if self.store.version() == snapshot.manifest.version:  # Otherwise it was compacted away.
                    raise

    def update(self) -> None:
        """Move to the newest version, if it is another."""
        marker = self.store.identity()
        if (self.store.version(), marker) != (self._snapshot.manifest.version, self._marker):
            self._snapshot, self._marker = self._open(), marker

    def current(self) -> Snapshot:
        if self._refresh is not None and time.monotonic() - self._checked >= self._refresh:
            lock = self._locks.setdefault(os.getpid(), threading.Lock())
            if lock.acquire(blocking=False):
                try:
                    self.update()
                except Error as error:
                    _log.warning("staying on version %d: %s", self._snapshot.manifest.version, error)
                finally:
                    self._checked = time.monotonic()
                    lock.release()
        return self._snapshot
