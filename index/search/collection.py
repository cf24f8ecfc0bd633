"""A store, open for searching."""

import os
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import numpy as np

from regionmatch.index.arguments import whole_number
from regionmatch.index.errors import Error, UnknownKeyError, UsageError
from regionmatch.index.profiles.profile import Profile
from regionmatch.index.search.answer import Question, Search
from regionmatch.index.search.explain import Explanation
from regionmatch.index.search.follow import Follower
from regionmatch.index.search.hits import Hit, Hits
from regionmatch.index.search.options import Options
from regionmatch.index.search.pairs import AnyImage
from regionmatch.index.search.palette import Colours
from regionmatch.index.search.previews import LARGEST_SIDE, jpeg, stored_picture
from regionmatch.index.search.searcher import Searcher
from regionmatch.index.search.sheet import collected
from regionmatch.index.signatures import Signature
from regionmatch.index.sources.locations import parse_roots
from regionmatch.index.store.store import Location, Store
from regionmatch.index.threads import across, cores

Key = str | os.PathLike[str] | Hit

_DRAWN = 8  # Images taken from an iterator at a time, for each thread.


class Collection:
    """The images of a store. It only reads, and threads may share it.

    The searches take `k` and the other keywords of `Options`. Hits come nearest first, with ties in key order.
    """

    def __init__(self, store: Location, *, refresh: float | None = None, root: Any = None, threads: int | None = None):
        """Open the newest version, and with `refresh` look for a newer one every so many seconds."""
        self.store, self.threads = Store(store), cores() if threads is None else whole_number("threads", threads)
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

    def signature(self, key: Key) -> Signature:
        """A stored image's regions."""
        searcher = self.searcher
        query = searcher.stored_query(searcher.snapshot.find(key, searcher.roots))
        return Signature(searcher.profile, query.regions, np.array(query.moments))

    def preview(self, key: Key, side: int = 256) -> bytes:
        """A JPEG of a stored image, upright and at most `side` pixels long, read from its source now."""
        if not 1 <= side <= LARGEST_SIDE:
            raise UsageError(f"a preview's side must be from 1 to {LARGEST_SIDE} pixels, not {side!r}")
        searcher = self.searcher
        snapshot, roots = searcher.snapshot, searcher.roots
        return jpeg(stored_picture(snapshot.key(snapshot.find(key, roots)), side, roots))

    def _search(self, k: int | None, options: dict[str, Any]) -> Search:
        return Search(self.searcher, Options(k, **options))

    def _one(self, ask: Callable[[Search, Any], Question], what: Any, k: int | None, options: dict[str, Any]) -> Hits:
        search = self._search(k, options)
        with collected(search.options.out) as answers:
            answers.append(search.hits(ask(search, what), self.threads))
        return answers[0]

    def search(self, image: AnyImage | Signature, k: int | None = None, **options: Any) -> Hits:
        """The images most like a path, an `s3://` URL, bytes, a PIL image, an RGB(A) array or a signature."""
        return self._one(Search.image, image, k, options)

    def similar(self, key: Key, k: int | None = None, **options: Any) -> Hits:
        """The images most like a stored one, by its key or id, without itself. Only a box or mask reads its file."""
        return self._one(Search.stored, key, k, options)

    def search_palette(self, colours: Colours, k: int | None = None, **options: Any) -> Hits:
        """The images that hold some colours: `{"#c0392b": 0.6, "gold": 0.4}`, `["red", "gold"]` or `"red:30%"`.

        Colours are hex or CSS names, and near shades count. Shares under 1 in all leave the rest of the picture free.
        """
        return self._one(Search.palette, colours, k, options)

    def search_many(
        self,
        images: Iterable[AnyImage | Signature],
        k: int | None = None,
        *,
        on_error: Callable[[Any, Error], object] | None = None,
        **options: Any,
    ) -> list[Hits]:
        """The hits for each of several images, which are searched for side by side and drawn a few at a time.

        The first image that cannot be searched for raises its error. With `on_error`, that is called with each such
        image and its error instead, and the image gets no hits and an `error`.
        """
        one = isinstance(images, str | bytes | os.PathLike) or (
            isinstance(images, np.ndarray) and images.ndim in (2, 3)
        )
        if one or not isinstance(images, Iterable):
            raise UsageError("search_many takes a list of images; for one, use search")
        search, waiting = self._search(k, options), iter(images)
        size = max(1, len(images)) if isinstance(images, list | tuple) else _DRAWN * self.threads

        def hits_for(image: AnyImage | Signature) -> Hits | Error:
            try:
                question = search.image(image)
            except Error as error:
                if on_error and (search.part or not isinstance(error, UsageError)):
                    return error
                raise
            return search.hits(question, self.threads if size == 1 else 1)

        with collected(search.options.out) as answers:
            while batch := list(islice(waiting, size)):
                for image, found in zip(batch, across(self.threads, hits_for, batch), strict=True):
                    if on_error and isinstance(found, Error):
                        on_error(image, found)
                    answers.append(found if isinstance(found, Hits) else search.unanswered(image, found))
        return answers

    def _explain(self, ask: Callable[[Search, Any], Question], what: Any, key: Key, options: Any) -> Explanation:
        search = Search(self.searcher, Options(**options))
        row = search.searcher.snapshot.find(key, search.searcher.roots)
        return search.explanation(ask(search, what), row)

    def explain(self, image: AnyImage | Signature, key: Key, *, stored: bool = False, **options: Any) -> Explanation:
        """How an image matches a stored one, under a search's options.

        `image` may also be a key or id. With `stored` it must be, and its stored signature is used, as in `similar`.
        """
        return self._explain(Search.stored if stored else Search.image_or_stored, image, key, options)

    def explain_palette(self, colours: Colours, key: Key, **options: Any) -> Explanation:
        """How a palette matches a stored image. The query's regions are its colours, in the order given."""
        return self._explain(Search.palette, colours, key, options)


def open(store: Location, *, refresh: float | None = None, root: Any = None, threads: int | None = None) -> Collection:
    """Open a store for searching.

    refresh: follow new versions, looking for one at most every so many seconds. By default it stays on one.
    root:    `OLD=NEW`, or several, for sources that this machine mounts somewhere else.
    threads: how many a search may use; by default one for each core.
    """
    return Collection(store, refresh=refresh, root=root, threads=threads)
