"""Keeping one key for each file, however symbolic links lead to it.

A hard link is a name in its own right, as a copy is. So it stays an image of its own.
"""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from regionmatch.index.io import is_web
from regionmatch.index.sources import Entries, Listing, Roots, is_s3, locate, normalise
from regionmatch.index.store import SourceEntry
from regionmatch.jobs.indexing.plan import Inventory
from regionmatch.jobs.indexing.scope import Scope, ancestors


def moved_sources(sources: Iterable[str], roots: Roots) -> Roots:
    """Pairs (old, new) for the sources that have moved and left a link behind, or whose parent folder has."""
    return tuple((old, new) for old in sources if not is_s3(old) and (new := normalise(old, roots)) != old)


def moves_concerning(listings: Sequence[Listing], moves: Roots) -> Roots:
    """The moves to a place that lies in a listed source, or that holds such a source or one of its images."""
    if not moves:
        return moves
    given = {listing.location for listing in listings}
    keys = sorted([*given, *(key for listing in listings for key in listing.entries.keys)])

    def is_listed(place: str) -> bool:
        folder = place.rstrip("/") + "/"
        at, below = bisect_left(keys, place), bisect_left(keys, folder)
        return place in keys[at : at + 1] or any(key.startswith(folder) for key in keys[below : below + 1])

    return tuple((old, new) for old, new in moves if is_listed(new) or not given.isdisjoint(ancestors(new)))


def mover(moves: Roots) -> Callable[[str], str]:
    """`locate` for many moves, at a cost that does not grow with them. A shell's `*` makes each file a source."""
    places = dict(moves)

    def move(key: str) -> str:
        old = next(filter(places.__contains__, ancestors(key)), None)
        return key if old is None else locate(key, ((old, places[old]),))

    return move


def move_sources(sources: Mapping[str, SourceEntry], moves: Roots) -> dict[str, SourceEntry]:
    """The sources at their new places. One that is recorded there already stays as it is."""
    move = mover(moves)
    moved = {move(place): SourceEntry(it.kind, list(map(move, it.mounts))) for place, it in sources.items()}
    return moved | {place: source for place, source in sources.items() if move(place) == place}


class Followed(NamedTuple):
    """A store's images, with their keys and owners at the places to which their sources have moved.

    renamed: (images,) bool: those whose key or owner is another in the store.
    doubles: rows that are left out of `images`, because they would have the key of another row.
    """

    images: Inventory
    renamed: np.ndarray
    doubles: Inventory


def follow_moves(stored: Inventory, moves: Roots) -> Followed:
    """Of two rows that end with one key, keep the one with an id, or else the one that has that key already."""
    if not moves:
        return Followed(stored, np.zeros(stored.number, bool), Inventory.join([]))
    keys, owners = (list(map(mover(moves), places)) for places in (stored.entries.keys, stored.sources))
    renamed = [
        old != new
        for old, new in zip(
            zip(stored.entries.keys, stored.sources, strict=True), zip(keys, owners, strict=True), strict=True
        )
    ]
    worst_first = sorted(range(stored.number), key=lambda at: (bool(stored.entries.ids[at]), not renamed[at]))
    kept = np.zeros(stored.number, bool)
    kept[list({keys[at]: at for at in worst_first}.values())] = True
    images = Inventory(stored.entries._replace(keys=keys), owners, stored.rows)
    return Followed(images.take(kept), np.array(renamed, bool)[kept], images.take(~kept))


def _resolver(roots: Roots) -> Callable[[str], str]:
    """A function that gives a key with every link resolved. It looks each folder up once."""
    folder_of = cache(lambda folder: normalise(folder or "/", roots).rstrip("/"))

    def resolve(key: str) -> str:
        if is_web(key) or is_s3(place := locate(key, roots)):
            return key
        folder, _, name = key.rpartition("/")
        return normalise(key, roots) if os.path.islink(place) else f"{folder_of(folder)}/{name}"

    return resolve


def _alike(entries: Sequence[Entries]) -> np.ndarray:
    """Which files agree with another in size, stamp and position, and in inode if every inode is known."""
    marks = np.concatenate([(it.sizes * 0x9E3779B1 + it.positions) * 0x85EBCA6B + it.stamps for it in entries])
    inodes = np.concatenate([it.identities[:, 1][it.sizes >= 0] for it in entries])
    if inodes.all():
        marks = marks * 0xC2B2AE35 + np.concatenate([it.identities[:, 1] for it in entries]).astype(np.int64)
    ordered = np.sort(marks)
    return np.isin(marks, ordered[1:][ordered[1:] == ordered[:-1]])


def second_names(listings: Sequence[Listing], stored: Inventory, scope: Scope, roots: Roots) -> dict[str, str]:
    """The listed or stored keys to leave out, each with a key that stays and that links make the same file.

    Every key with an id stays. If a file has none, its real path stays, or else a stored key, or else the first.
    """
    if len(scope.kinds) == 1 and listings[0].kind != "list":  # A walk lists each file once.
        return {}
    listed, held = Entries.join([listing.entries for listing in listings]), set(stored.entries.keys)
    in_listing = set(listed.keys)
    elsewhere = stored.take(np.array([key not in in_listing for key in stored.entries.keys], bool))
    both = Entries.join([listed, elsewhere.entries])
    # Resolving every key on every run would be slow, so take only those that are new or look like another's file.
    suspects = _alike([listed, elsewhere.entries]) | np.array([key not in held for key in both.keys], bool)
    resolve, names = _resolver(roots), defaultdict(set)
    for key in {both.keys[at] for at in np.flatnonzero(suspects).tolist()}:
        if (real := resolve(key)) != key:
            names[real].add(key)
    if not names:
        return {}

    owners = dict(zip(elsewhere.entries.keys, elsewhere.sources, strict=True))
    named = {key for key, name in zip(both.keys, both.ids, strict=True) if name}
    for key, name, owner in zip(stored.entries.keys, stored.entries.ids, stored.sources, strict=True):
        if name and owner not in scope.given:
            named.add(key)
    seconds: dict[str, str] = {}
    for real, links in names.items():
        keys = {
            key for key in (real, *links) if key in in_listing or (key in owners and not scope.covers(key, owners[key]))
        }
        if keys & in_listing:
            staying = keys & named or {min(keys, key=lambda key: (key != real, key not in held, key))}
            seconds |= dict.fromkeys(keys - staying, min(staying, key=lambda key: (key not in held, key)))
    return seconds


def without(entries: Entries, keys: Container[str]) -> np.ndarray:
    """(entries,) bool: those whose key is not among `keys`."""
    return np.array([key not in keys for key in entries.keys], bool)
