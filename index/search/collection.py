"""A store, open for searching."""

import os
from collections.abc import Callable, Iterable
from itertools import chain, islice
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from regionmatch.index.colours import Colour, colours_of
from regionmatch.index.errors import Error, Keyword, UnknownKeyError, UsageError
from regionmatch.index.images import decode
from regionmatch.index.profiles import Profile, Signature
from regionmatch.index.query import (
    Colours,
    FilterOptions,
    Query,
    SearchOptions,
    Terms,
    VectorSearchOptions,
    image_or_key_query,
    image_query,
    key_query,
    palette_query,
    vector_query,
)
from regionmatch.index.render import LARGEST_SIDE, jpeg, saver
from regionmatch.index.runtime import across, checked, cores, spelled_out, whole_number
from regionmatch.index.search.copies import MOST_COPIES, Copies, find_copies
from regionmatch.index.search.explanation import Explanation
from regionmatch.index.search.follow import Follower
from regionmatch.index.search.ranking import rank, rank_many
from regionmatch.index.search.results import Hit, Hits, hits_of, unanswered
from regionmatch.index.sources import AnyImage, AnyRoots, name_of, parse_roots
from regionmatch.index.store import Location, Snapshot, Store, original_of

Key = str | os.PathLike[str] | Hit

_DRAWN = 8  # Images taken from an iterator at a time, for each thread.
_BATCH = 64  # The most stored images that a thread searches for together.


def _query_or_error(make: Callable[[Terms, Any], Query], terms: Terms, what: Any, go_on: bool) -> Query | Error:
    """With `go_on`, an error is returned, unless it lies in the options and so would meet every query."""
    try:
        return make(terms, what)
    except Error as error:
        shared_id = make is key_query and len(terms.snapshot.rows_with_id(str(what))) > 1
        if go_on and (terms.part or shared_id or not isinstance(error, UsageError)):
            return error
        raise


class Collection:
    """The images of a store. It only reads, and threads may share it.

    The searches take `k` and the keywords of `SearchOptions`. Hits come nearest first, with ties in key order.
    """

    def __init__(
        self, store: Location, *, refresh: float | None = None, root: AnyRoots = None, threads: int | None = None
    ):
        """Open the newest version, and with `refresh` look for a newer one every so many seconds."""
        self.store, self.threads = Store(store), cores() if threads is None else whole_number("threads", threads)
        self._follower: Follower[Snapshot] | None = Follower(self.store, parse_roots(root), refresh)

    def __enter__(self) -> "Collection":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the store's files, once the searches under way have ended."""
        self._follower = None

    @property
    def snapshot(self) -> Snapshot:
        """The version that answers now."""
        if follower := self._follower:
            return follower.current()
        raise UsageError("the collection is closed; open it again")

    def __len__(self) -> int:
        return self.snapshot.images

    def __contains__(self, key: object) -> bool:
        try:
            return self.snapshot.find(key) >= 0
        except UnknownKeyError:
            return False

    def __repr__(self) -> str:
        return f"Collection({self.store.location!r})"

    @property
    def version(self) -> int:
        """The number of the version that answers now."""
        return self.snapshot.manifest.version

    @property
    def profile(self) -> Profile:
        """The store's profile, with its parameters."""
        return self.snapshot.profile

    def keys(self) -> list[str]:
        """Every image's key, in order."""
        snapshot = self.snapshot
        keys = snapshot.keys()
        return sorted(keys[row] for row in snapshot.rows.tolist())

    def signature(self, key: Key) -> Signature:
        """A stored image's signature."""
        snapshot = self.snapshot
        return Signature.of(snapshot.profile, snapshot.signature(snapshot.find(key)))

    def colours(self, key: Key, *, backdrop: bool = False) -> list[Colour]:
        """A stored image's colours by name, largest first. A plain backdrop counts only with `backdrop`."""
        snapshot = self.snapshot
        return colours_of(snapshot, np.array([snapshot.find(key)]), backdrop)[0]

    def preview(self, key: Key, side: int = 256) -> bytes:
        """A JPEG of a stored image, upright and at most `side` pixels long, read from its source now."""
        if not 1 <= side <= LARGEST_SIDE:
            raise UsageError(f"a preview's side must be from 1 to {LARGEST_SIDE} pixels, not {side!r}")
        snapshot = self.snapshot
        return jpeg(decode(original_of(snapshot, snapshot.find(key)).read(), side))

    def _search(self, make: Callable[[Terms, Any], Query], what: Any, k: int | None, options: SearchOptions) -> Hits:
        terms = Terms(self.snapshot, k, **options)
        save, query = saver(options.get("out")), make(terms, what)
        save([hits := hits_of(terms, query, rank(terms, query, self.threads))])
        return hits

    def _terms_of_many(self, k: int | None, options: SearchOptions) -> Terms:
        if options.get("vector") is not None:
            raise UsageError(Keyword("vector"), " belongs to one image; search for each image on its own")
        return Terms(self.snapshot, k, **options)

    @spelled_out
    def search(self, image: AnyImage | Signature, k: int | None = None, **options: Unpack[SearchOptions]) -> Hits:
        """The images most like a path, an `s3://` URL, bytes, a PIL image, an RGB(A) array or a signature."""
        return self._search(image_query, image, k, options)

    @spelled_out
    def similar(self, key: Key, k: int | None = None, **options: Unpack[SearchOptions]) -> Hits:
        """The images most like a stored one, by its key or id, without itself. Only a box or mask reads its file."""
        return self._search(key_query, key, k, options)

    @spelled_out
    def similar_many(
        self,
        keys: Iterable[Key],
        k: int | None = None,
        *,
        on_error: Callable[[Any, Error], object] | None = None,
        **options: Unpack[SearchOptions],
    ) -> list[Hits]:
        """`similar` for each of several stored images, on all the threads. `on_error` is as in `search_many`."""
        if isinstance(keys, str | bytes | os.PathLike | Hit) or not isinstance(keys, Iterable):
            raise UsageError("similar_many takes a list of keys or ids; for one, use similar")
        terms, keys = self._terms_of_many(k, options), list(keys)
        size = max(1, min(_BATCH, len(keys) // (_DRAWN * self.threads)))

        def hits_for(batch: list[Key]) -> list[Hits | Error]:
            made = [_query_or_error(key_query, terms, key, bool(on_error)) for key in batch]
            rankings = iter(rank_many(terms, [it for it in made if isinstance(it, Query)]))
            return [hits_of(terms, it, next(rankings)) if isinstance(it, Query) else it for it in made]

        save, answers = saver(options.get("out")), []
        batches = across(self.threads, hits_for, [keys[at : at + size] for at in range(0, len(keys), size)])
        for key, found in zip(keys, chain.from_iterable(batches), strict=True):
            if on_error and isinstance(found, Error):
                on_error(key, found)
            name = str(getattr(key, "key", key))
            answers.append(found if isinstance(found, Hits) else unanswered(terms, name, found))
        save(answers)
        return answers

    @spelled_out
    def search_vector(self, vector: ArrayLike, k: int | None = None, **options: Unpack[VectorSearchOptions]) -> Hits:
        """The images whose vectors are most like this one, in a `neural` store. It needs no model."""
        return self._search(vector_query, vector, k, {"colour_weight": 0} | checked(VectorSearchOptions, options))

    @spelled_out
    def search_palette(self, colours: Colours, k: int | None = None, **options: Unpack[SearchOptions]) -> Hits:
        """The images that hold some colours: `{"#c0392b": 0.6, "gold": 0.4}`, `["red", "gold"]` or `"red:30%"`.

        A name stands for a range of colours, and a hex code for a shade. Shares under 1 in all leave the rest free.
        A plain backdrop counts only with `backdrop`.
        """
        return self._search(palette_query, colours, k, options)

    @spelled_out
    def search_many(
        self,
        images: Iterable[AnyImage | Signature],
        k: int | None = None,
        *,
        on_error: Callable[[Any, Error], object] | None = None,
        **options: Unpack[SearchOptions],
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
        terms, waiting = self._terms_of_many(k, options), iter(images)
        size = max(1, len(images)) if isinstance(images, list | tuple) else _DRAWN * self.threads

        def hits_for(image: AnyImage | Signature) -> Hits | Error:
            if isinstance(query := _query_or_error(image_query, terms, image, bool(on_error)), Error):
                return query
            return hits_of(terms, query, rank(terms, query, self.threads if size == 1 else 1))

        save, answers = saver(options.get("out")), []
        while batch := list(islice(waiting, size)):
            for image, found in zip(batch, across(self.threads, hits_for, batch), strict=True):
                if on_error and isinstance(found, Error):
                    on_error(image, found)
                answers.append(found if isinstance(found, Hits) else unanswered(terms, name_of(image), found))
        save(answers)
        return answers

    @spelled_out
    def copies(self, image: AnyImage, k: int | None = None, **options: Unpack[FilterOptions]) -> Copies:
        """The stored images that are copies or edits of an image, each confirmed on its file's pixels.

        It gives at most `k`, or 100. It raises `ReadError` if there were candidates and none of them could be read.
        """
        terms = Terms(self.snapshot, MOST_COPIES if k is None else k, **checked(FilterOptions, options))
        return find_copies(terms, image, self.threads)

    def _explain(self, make: Callable[[Terms, Any], Query], what: Any, key: Key, options: SearchOptions) -> Explanation:
        terms = Terms(self.snapshot, **options)
        row = terms.snapshot.find(key)
        return Explanation(terms.snapshot, make(terms, what), row)

    @spelled_out
    def explain(
        self, image: AnyImage | Signature, key: Key, *, stored: bool = False, **options: Unpack[SearchOptions]
    ) -> Explanation:
        """How an image matches a stored one, under a search's options.

        `image` may also be a key or id. With `stored` it must be, and its stored signature is used, as in `similar`.
        """
        return self._explain(key_query if stored else image_or_key_query, image, key, options)

    @spelled_out
    def explain_palette(self, colours: Colours, key: Key, **options: Unpack[SearchOptions]) -> Explanation:
        """How a palette matches a stored image. The query's regions are its colours, in the order given."""
        return self._explain(palette_query, colours, key, options)


def collection_of(snapshot: Snapshot) -> Collection:
    """A collection that stays on a version which is open already."""
    collection = Collection.__new__(Collection)
    collection.store, collection.threads = snapshot.store, cores()
    collection._follower = Follower(snapshot.store, snapshot.roots, None, meanwhile=snapshot)
    return collection


def open(
    store: Location, *, refresh: float | None = None, root: AnyRoots = None, threads: int | None = None
) -> Collection:
    """Open a store for searching.

    refresh: follow new versions, looking for one at most every so many seconds. By default it stays on one.
    root:    `OLD=NEW`, or several, for sources that this machine mounts somewhere else.
    threads: how many a search may use; by default one for each core.
    """
    return Collection(store, refresh=refresh, root=root, threads=threads)
