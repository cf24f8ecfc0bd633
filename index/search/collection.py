"""A store, open for searching."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from regionmatch.index.errors import UnknownKeyError, UsageError
from regionmatch.index.profiles.profile import Profile
from regionmatch.index.search.follow import Follower
from regionmatch.index.search.hits import Hits
from regionmatch.index.search.options import Options
from regionmatch.index.search.pairs import AnyImage, signature_of
from regionmatch.index.search.query import Query
from regionmatch.index.search.searcher import Searcher
from regionmatch.index.signatures import Signature
from regionmatch.index.sources.locations import parse_roots
from regionmatch.index.store.store import Location, Store
from regionmatch.index.threads import across, cores


def _query(searcher: Searcher, image: AnyImage | Signature, options: Options) -> Query:
    signature = signature_of(image, searcher.profile, searcher.roots)
    return searcher.query(signature.regions, signature.moments, options.distance, options.weights)


class Collection:
    """The images of a store. It only reads, and threads may share it.

    The searches take `k` and the other keywords of `Options`. Hits come nearest first, with ties in key order.
    """

    def __init__(self, store: Location, *, refresh: float | None = None, root: Any = None, threads: int | None = None):
        """Open the newest version, and with `refresh` look for a newer one every so many seconds."""
        if threads is not None and not (isinstance(threads, int) and threads >= 1):
            raise UsageError(f"threads must be a whole number from 1 up, not {threads!r}")
        self.store, self.threads = Store(store), threads or cores()
        self._follower: Follower | None = Follower(self.store, parse_roots(root), refresh)

    def __enter__(self) -> "Collection":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the store's files, once the searches under way have ended."""
        self._follower = None

    @property
    def searcher(self) -> Searcher:
        """The version that answers now."""
        if follower := self._follower:
            return follower.current()
        raise UsageError("the collection is closed; open it again")

    def __len__(self) -> int:
        return self.searcher.snapshot.images

    def __contains__(self, key: object) -> bool:
        searcher = self.searcher
        try:
            return searcher.snapshot.find(key, searcher.roots) >= 0
        except UnknownKeyError:
            return False

    def __repr__(self) -> str:
        return f"Collection({self.store.location!r})"

    @property
    def version(self) -> int:
        return self.searcher.snapshot.manifest.version

    @property
    def profile(self) -> Profile:
        return self.searcher.profile

    def keys(self) -> list[str]:
        """Every image's key, in order."""
        snapshot = self.searcher.snapshot
        keys = snapshot.keys()
        return sorted(keys[row] for row in snapshot.rows.tolist())

    def signature(self, key: str | os.PathLike[str]) -> Signature:
        """A stored image's regions."""
        searcher = self.searcher
        query = searcher.stored_query(searcher.snapshot.find(key, searcher.roots))
        return Signature(searcher.profile, query.regions, np.array(query.moments))

    def search(self, image: AnyImage | Signature, k: int | None = None, **options: Any) -> Hits:
        """The images most like a path, an `s3://` URL, bytes, a PIL image, an RGB(A) array or a signature."""
        return self.search_many([image], k, **options)[0]

    def search_many(self, images: Iterable[AnyImage | Signature], k: int | None = None, **options: Any) -> list[Hits]:
        """The hits for each of several images, which are searched for side by side."""
        if isinstance(images, str | bytes | os.PathLike):
            raise UsageError("search_many takes a list of images; for one, use search")
        searcher, chosen, batch = self.searcher, Options(k, **options), list(images)
        allowed = searcher.rows_within(chosen.within)

        def search(image: AnyImage | Signature) -> Hits:
            threads = self.threads if len(batch) == 1 else 1
            return Hits.of(searcher.snapshot, searcher.rank(_query(searcher, image, chosen), chosen, allowed, threads))

        return across(self.threads, search, batch)

    def similar(self, key: str | os.PathLike[str], k: int | None = None, **options: Any) -> Hits:
        """The images most like a stored one, by its key or id, without itself. Its file is not read."""
        searcher, chosen = self.searcher, Options(k, **options)
        query = searcher.stored_query(searcher.snapshot.find(key, searcher.roots), chosen.distance, chosen.weights)
        ranking = searcher.rank(query, chosen, searcher.rows_within(chosen.within), self.threads)
        return Hits.of(searcher.snapshot, ranking)


def open(store: Location, *, refresh: float | None = None, root: Any = None, threads: int | None = None) -> Collection:
    """Open a store for searching.

    refresh: follow new versions, looking for one at most every so many seconds. By default it stays on one.
    root:    `OLD=NEW`, or several, for sources that this machine mounts somewhere else.
    threads: how many a search may use; by default one for each core.
    """
    return Collection(store, refresh=refresh, root=root, threads=threads)
