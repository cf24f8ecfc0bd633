"""Listing sources of any kind: whole, or not at all. Small ones are listed in this process, and large ones by tasks."""

import math
import os
import stat
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from regionmatch.index.errors import SourceError
from regionmatch.index.io import s3
from regionmatch.index.sources.archives import archive_steps, archives_of
from regionmatch.index.sources.blocks import Block, Held, SplitListing, blocks_of
from regionmatch.index.sources.entries import Entries, ListedFile, Listing
from regionmatch.index.sources.folders import FileLinks, follow_folders, judge_empty_folders, judge_links, top_folder
from regionmatch.index.sources.lists import LIST_EXTENSIONS, list_step
from regionmatch.index.sources.locations import Roots, is_s3, locate, normalise
from regionmatch.index.sources.lookup import look_up, stat_key
from regionmatch.index.sources.mounts import Known, checked_mounts
from regionmatch.index.sources.prefixes import Objects
from regionmatch.index.sources.rules import ARCHIVE_EXTENSIONS, Rules, extension
from regionmatch.index.sources.steps import Done, Errand, Finds, Step, take_steps, unlistable
from regionmatch.index.sources.uploads import is_uploads, list_uploads, uploads_inside

_PACKED = dict.fromkeys((".cbr", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar"), "unpack it first")
_UNREADABLE = _PACKED | dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers"), "save it as CSV UTF-8")
_NONE = Entries.of([])

Spread = Callable[[Callable[..., Done], list[Errand]], Iterable[tuple[Errand, Done]]]
"""Calls a function with a `Keep` and each errand, in other processes, and gives the results in any order."""


class _Source:
    """A source that is being listed: what its tasks have found, and the steps that are left."""

    def __init__(self, rules: Rules) -> None:
        self.rules, self.kind = rules, "file"
        self.tops: dict[str, str] = {}
        self.found = Finds(rules, {}, Held, math.inf)
        self.blocks: list[Block] = []
        place = locate(rules.location, rules.roots)
        try:
            first = self._first_steps(place)
        except OSError as error:
            raise unlistable(place, error) from error
        self.left = [first] if first else []

    def _first_steps(self, place: str) -> list[Step]:
        rules = self.rules
        if (row := _single(rules.location, rules.roots)) is None:
            self.kind = "prefix" if is_s3(place) else "folder"
            if is_s3(place):
                return [Objects()]
            self.tops[top := os.path.realpath(place)] = rules.location
            return [top_folder(rules.location, top, os.stat(os.path.dirname(top)).st_dev)]
        if (suffix := extension(place.rpartition("/")[2])) in LIST_EXTENSIONS:
            self.kind = "list"
            return [list_step(rules)]
        if suffix in ARCHIVE_EXTENSIONS:
            self.kind = "archive"
            return archive_steps([row], rules)
        if suffix in _UNREADABLE:
            raise SourceError(f"{place} cannot be read in place; {_UNREADABLE[suffix]}")
        folder, name = os.path.split(rules.location)
        if not rules.excludes(rules.location, folder) and (not suffix or rules.kind(rules.location, name)):
            self.blocks = blocks_of(Entries.of([row]), Held)
        return []

    def next_steps(self) -> list[list[Step]]:
        """The steps of the next round, for a task each. Links are followed once nothing else is left."""
        left, self.left, found = self.left, [], self.found
        if not left and (found.moved or found.folder_links) and (walks := follow_folders(found, self.tops)):
            size = -(-len(walks) // 64)
            left = [walks[start : start + size] for start in range(0, len(walks), size)]
        if not left and found.file_links:
            left, found.file_links = [[FileLinks(found.file_links)]], []
        return left

    def add(self, done: Done) -> None:
        found, new = self.found, done.finds
        self.blocks += done.blocks
        self.left += done.left
        self.rules.ignored += new.rules.ignored
        self.rules.passed |= new.rules.passed
        found.mounts += new.mounts
        found.moved += new.moved
        found.folder_links += new.folder_links
        found.file_links += new.file_links
        found.broken_links += new.broken_links
        found.unlisted |= new.unlisted
        judge_links(found)
        if again := judge_empty_folders(new):
            self.left.append(again)

    def listing(self, mounts: Sequence[str], known: Known | None) -> SplitListing:
        rules = self.rules
        for archive, error in sorted(self.found.unlisted.items()):
            if archive == rules.location or (known and any(known(archive))):
                raise error
        ignored, excludes = Counter(dict(sorted(rules.ignored.items()))), rules.anew().excludes
        head = Listing(rules.location, self.kind, _NONE, ignored, sorted(rules.passed), self.found.mounts, excludes)
        mounted = checked_mounts(mounts, SplitListing(head, self.blocks), known, rules)
        return SplitListing(head._replace(mounts=mounted), self.blocks)


def _list_all(sources: list[_Source], room: int, spread: Spread | None) -> None:
    def rounds() -> list[Errand]:
        return [
            Errand(at, it.rules.anew(), it.tops, steps) for at, it in enumerate(sources) for steps in it.next_steps()
        ]

    while errands := rounds():
        errands.reverse()
        while errands and room > 0:
            done = take_steps(Held, errand := errands.pop(), room)
            sources[errand.source].add(done)
            room = 0 if done.left else room - done.finds.examined
        for errand, done in spread(take_steps, errands[::-1]) if spread and errands else ():
            sources[errand.source].add(done)


def list_sources(
    locations: Sequence[str],
    *,
    exclude: Sequence[str] = (),
    roots: Roots = (),
    store: str = "",
    mounts: Sequence[str] = (),
    known: Known | None = None,
    room: int = 0,
    spread: Spread | None = None,
) -> list[SplitListing]:
    """All the images of some sources, and of each folder of uploads inside them. A source may have none.

    Raises `SourceError` if any could have been missed.

    store:  the store's own location, which is skipped.
    mounts: the mounts that earlier listings recorded.
    known:  is called only if a mount is gone, or a zip is damaged. Such a zip fails the listing if it has known images.
    room:   how many names this process examines itself, before it leaves the rest to `spread`.
    """
    sources = {at: _Source(Rules(at, exclude, roots, store)) for at in locations if not is_uploads(at)}
    _list_all(list(sources.values()), room if spread else sys.maxsize // 2, spread)
    listings: dict[str, SplitListing] = {}
    for location in locations:
        folders = [location]
        if location in sources:
            listings[location] = sources[location].listing(mounts, known)
            folders = uploads_inside(listings[location].head, roots)
        for uploads in (list_uploads(folder, roots) for folder in folders):
            listings[uploads.location] = SplitListing(uploads._replace(entries=_NONE), blocks_of(uploads.entries, Held))
    return list(listings.values())


def list_source(
    location: str | os.PathLike,
    *,
    exclude: Sequence[str] = (),
    roots: Roots = (),
    store: str = "",
    mounts: Sequence[str] = (),
    known: Known | None = None,
) -> Listing:
    """One source's listing, made in this process and held whole. See `list_sources`."""
    source = _Source(Rules(normalise(location, roots), exclude, roots, store))
    _list_all([source], sys.maxsize // 2, None)
    return source.listing(mounts, known).between()


def _single(key: str, roots: Roots) -> ListedFile | None:
    """The entry of a source that is one file, or None for a folder or a prefix."""
    place = locate(key, roots)
    if archives_of(key) and (row := look_up([key], roots).get(key)) and row[3] >= 0:
        return row
    if not is_s3(place):
        mode = os.stat(place).st_mode
        if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
            raise SourceError(f"the source {place} is a pipe or a device; give a folder or a file")
        return None if stat.S_ISDIR(mode) else stat_key(key, roots)
    try:
        row = stat_key(key, roots) if s3.split(place)[1] else None
    except (FileNotFoundError, PermissionError):  # A policy may allow `prefix/*` and not `prefix`.
        return None
    return row if row and (row[1] or extension(place.rpartition("/")[2])) else None  # Some tools mark folders so.
