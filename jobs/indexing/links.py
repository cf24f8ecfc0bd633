"""Keeping one key for each file, however symbolic links lead to it.

A hard link is a name in its own right, as a copy is. So it stays an image of its own.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from regionmatch.index.io import is_web
from regionmatch.index.sources import Entries, Listing, Roots, SplitListing, is_s3, locate, normalise
from regionmatch.index.store import SourceEntry
from regionmatch.jobs.indexing.plan import Inventory
from regionmatch.jobs.indexing.scope import Scope, ancestors


def moved_sources(sources: Iterable[str], roots: Roots) -> Roots:
    """Pairs (old, new) for the sources that have moved and left a link behind, or whose parent folder has."""
    return tuple((old, new) for old in sources if not is_s3(old) and (new := normalise(old, roots)) != old)


def moves_concerning(listings: Sequence[SplitListing], moves: Roots) -> Roots:
    """The moves to a place that lies in a listed source, or that holds such a source or one of its images."""
    if not moves:
        return moves
    given, places = {it.head.location for it in listings}, sorted({new for _, new in moves})
    reached = {place for location in given for place in ancestors(location)}
    for listing in (it for it in listings if it.head.kind == "list"):  # Only a list has images outside itself.
        reached |= listing.holding(places) | set(listing.among(places))
    return tuple((old, new) for old, new in moves if new in reached or not given.isdisjoint(ancestors(new)))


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


def links_among(keys: Iterable[str], roots: Roots) -> dict[str, str]:
    """The real path of each key that leads through a link."""
    resolve = _resolver(roots)
    return {key: real for key in keys if (real := resolve(key)) != key}


def marks_of(files: Entries) -> np.ndarray:
    """(2, files) int64: a mark of each one's size, stamp and position, and its inode."""
    marks = (files.sizes * 0x9E3779B1 + files.positions) * 0x85EBCA6B + files.stamps
    return np.stack([marks, files.identities[:, 1].astype(np.int64)])


class Name(NamedTuple):
    """How a key stands: whether a source lists it, the store holds it, and it has an id.

    stays: whether it is listed, or stored for a source that this run does not find it gone from.
    """

    listed: bool
    held: bool
    has_id: bool
    stays: bool


def names_of(keys: set[str], listings: Sequence[Listing], stored: Inventory, scope: Scope) -> dict[str, Name]:
    listed: dict[str, str] = {}
    for listing in listings:
        listed |= {key: id or listed.get(key, "") for key, id in zip(*listing.entries[:2], strict=True) if key in keys}
    names = {key: Name(key in listed, False, bool(listed.get(key)), key in listed) for key in keys}
    for key, id, owner in zip(*stored.entries[:2], stored.sources, strict=True):
        if name := names.get(key):
            has_id = name.has_id or bool(id and not (name.listed and owner in scope.given))
            names[key] = Name(name.listed, True, has_id, name.listed or not scope.covers(key, owner))
    return names


def second_names(links: Mapping[str, str], names: Mapping[str, Name]) -> dict[str, str]:
    """The listed or stored keys to leave out, each with a key that stays and that links make the same file.

    Every key with an id stays. If a file has none, its real path stays, or else a stored key, or else the first.
    """
    files = defaultdict(set)
    for key, real in links.items():
        files[real].add(key)
    seconds: dict[str, str] = {}
    for real, others in files.items():
        keys = {key for key in (real, *others) if names[key].stays}
        if any(names[key].listed for key in keys):
            staying = {key for key in keys if names[key].has_id}
            staying = staying or {min(keys, key=lambda key: (key != real, not names[key].held, key))}
            seconds |= dict.fromkeys(keys - staying, min(staying, key=lambda key: (not names[key].held, key)))
    return seconds


def without(entries: Entries, keys: Container[str]) -> np.ndarray:
    """(entries,) bool: those whose key is not among `keys`."""
    return np.array([key not in keys for key in entries.keys], bool)
