"""The version that the service answers from. A thread opens and warms each new one before any request sees it."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import StoreError, UsageError
from regionmatch.index.images import decode
from regionmatch.index.match import VECTOR
from regionmatch.index.render import jpeg
from regionmatch.index.search import Collection, Follower, collection_of, edition_of, newest_snapshot
from regionmatch.index.sources import Roots
from regionmatch.index.store import FORMAT, Manifest, Snapshot, Status, Store, status_of

_RETRY_SECONDS = 5.0

_log = logging.getLogger("regionmatch")


def _warm_kernels(collection: Collection, image: np.ndarray, hit: str) -> None:
    """Run every kind of query once. Those that would scan the store look at one stored image."""
    clear = np.dstack([image, np.tri(*image.shape[:2], dtype=np.uint8) * 255])
    queries: list[Callable[[], object]] = [
        lambda: jpeg(decode(clear, 64)),
        lambda: collection.similar(hit, expand=True),
        lambda: collection.similar(hit, prefilter=True),
        lambda: collection.search(image, box=(0, 0, 99, 99), prefilter=True),
        lambda: collection.search(image, box=(0, 0, 99, 99), within=[hit]),
        lambda: collection.search_palette("teal,#c0392b"),
        lambda: collection.explain(image, hit).json(),
        *(partial(collection.search, image, distance=name, within=[hit]) for name in collection.profile.distances),
    ]
    for query in queries:
        with suppress(UsageError):  # Not every store has every kind.
            query()


def _warm(collection: Collection, kernels: bool) -> None:
    """Load what a version's first search needs, and with `kernels` compile or load every kind of query's."""
    image = np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8).repeat(100, 0).repeat(100, 1)
    profile = collection.profile
    vector = np.ones(profile.extras[VECTOR].width) if VECTOR in profile.given else None  # An image alone has none.
    if (hits := collection.search(image, vector=vector)) and kernels:
        _warm_kernels(collection, image, hits[0].key)


def _differs_in_uploads(old: Manifest, new: Manifest) -> bool:
    """Whether a version needs no warming after another: no job has come between them, and no training."""
    models = {manifest.prefilter and manifest.prefilter.model for manifest in (old, new)}
    return bool(old.images) and new.last_job <= old.version <= new.version and len(models) == 1


class Served(NamedTuple):
    """One version. Before the store's first version there is a status, and no collection."""

    status: Status | None = None
    collection: Collection | None = None

    @property
    def edition(self) -> str | None:
        return None if self.collection is None else self.collection.snapshot.once(edition_of)


class Versions(Follower[Served]):
    """A follower with a thread of its own, so that no request waits for a version to be opened."""

    def __init__(self, store: Store, roots: Roots, refresh: float) -> None:
        super().__init__(store, roots, None, self._warmed, Served())
        self._pause, self._moving = refresh, threading.Lock()

    @property
    def served(self) -> Served:
        return self.opened

    def start(self, first: Callable[[], None] = lambda: None) -> None:
        """Begin to follow the store. The service counts as starting until `first` has run too."""
        threading.Thread(target=self._follow, args=[first], name="regionmatch-versions", daemon=True).start()

    def _follow(self, first: Callable[[], None]) -> None:
        first()
        while True:
            before = self.problem
            with self._moving:
                self.update()
            # A store is absent for a moment while another is renamed into place. Only a lasting fault slows the checks.
            passing = self.problem and not before and self._pause < _RETRY_SECONDS
            time.sleep(_RETRY_SECONDS if self.problem and not passing else self._pause)

    def adopt(self, snapshot: Snapshot) -> None:
        """Answer from a version that this process has just published, or from a later one."""
        with self._moving:
            status = self.served.status
            if status and status.store == snapshot.store.location and status.version >= snapshot.manifest.version:
                self.update()  # The number alone cannot tell whether another store has been put in place.
            else:
                self.hold(self._ready(snapshot), snapshot.manifest.version)

    def _warmed(self, store: Store, roots: Roots, served: Served) -> Served:
        before = served.collection
        if not store.version():
            if before is not None:
                raise StoreError(f"the store at {store.location} is gone; mount it, or index again")
            return Served(Status(store.location, FORMAT, 0, 0, None, {}, 0, 0, [], [], {}, None, None))
        if before is None:
            self.opened = Served()  # The store is no longer empty, and not yet warm.
        return self._ready(newest_snapshot(store, roots, None if before is None else before.snapshot))

    def _ready(self, snapshot: Snapshot) -> Served:
        before, collection = self.served.collection, collection_of(snapshot)
        snapshot.once(edition_of)
        if before is None or not _differs_in_uploads(before.snapshot.manifest, snapshot.manifest):
            _warm(collection, before is None or not len(before) or before.profile != collection.profile)
            _log.info("serving version %d, with %s images", collection.version, f"{len(collection):,}")
        return Served(status_of(snapshot.store, snapshot.manifest, last_run=False), collection)

    @property
    def state(self) -> str:
        """`ok` while searches are answered, and otherwise `failed`, `empty` or `starting`."""
        if self.served.collection is not None:
            return "ok"
        return "failed" if self.problem else "empty" if self.served.status else "starting"

    def _unready(self) -> StoreError:
        waiting = "the store has no finished run yet; run `regionmatch index`"
        return StoreError(self.problem or (waiting if self.served.status else "the service is starting; try again"))

    def collection(self) -> Collection:
        if (collection := self.served.collection) is None:
            raise self._unready()
        return collection

    def status(self) -> Status:
        if self.state in ("failed", "starting") or self.served.status is None:
            raise self._unready()
        return self.served.status
