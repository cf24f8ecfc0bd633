"""Listing a source of any kind: whole, or not at all."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from regionmatch.index.errors import SourceError
from regionmatch.index.io import s3
from regionmatch.index.sources import objects
from regionmatch.index.sources.archives import archives_of, list_archives
from regionmatch.index.sources.disk import cause
from regionmatch.index.sources.entries import Entries, ListedFile, ListedImage, Listing
from regionmatch.index.sources.folders import Walk
from regionmatch.index.sources.lists import LIST_EXTENSIONS, list_named
from regionmatch.index.sources.locations import Roots, is_s3, locate, normalise
from regionmatch.index.sources.lookup import look_up, stat_key
from regionmatch.index.sources.mounts import checked_mounts
from regionmatch.index.sources.rules import ARCHIVE_EXTENSIONS, MARKER, Rules, extension

_PACKED = dict.fromkeys((".cbr", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar"), "unpack it first")
_UNREADABLE = _PACKED | dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers"), "save it as CSV UTF-8")


def list_source(
    location: str | os.PathLike,
    *,
    exclude: Sequence[str] = (),
    roots: Roots = (),
    store: str = "",
    mounts: Sequence[str] = (),
    known: Callable[[], Iterable[str]] | None = None,
) -> Listing:
    """All the images of a source, which may be none. Raises `SourceError` if any could have been missed.

    store:  the store's own location, which is skipped.
    mounts: the mounts that earlier listings recorded.
    known:  gives the keys that the store holds. It is called only if a mount is gone, or a zip is damaged.
    """
    rules = Rules(normalise(location, roots), exclude, roots, store)
    place = locate(rules.location, roots)
    mounted: list[str] = []
    archives: list[ListedImage] = []
    try:
        if (row := _single(rules.location, roots)) is None:
            if is_s3(place):
                kind, entries = "prefix", _list_prefix(rules, archives)
            else:
                walk = Walk(rules)
                kind, entries, archives, mounted = "folder", walk.run(), walk.archives, walk.mounts
        elif (suffix := extension(place.rpartition("/")[2])) in LIST_EXTENSIONS:
            kind, entries = "list", list_named(rules)
        elif suffix in ARCHIVE_EXTENSIONS:
            kind, entries, archives = "archive", Entries.of([]), [row[:4]]
        elif suffix in _UNREADABLE:
            raise SourceError(f"{place} cannot be read in place; {_UNREADABLE[suffix]}")
        else:
            folder, name = os.path.split(rules.location)
            taken = not rules.excludes(rules.location, folder) and (not suffix or rules.kind(rules.location, name))
            kind, entries = "file", Entries.of([row] if taken else [])
    except OSError as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) and not is_s3(place):
            raise SourceError(f"the source {place} does not exist; check the path, and that it is mounted") from error
        raise SourceError(f"cannot list the source {place}: {cause(error)}") from error
    if archives:
        entries = Entries.join([entries, *_members(archives, rules, known)])
    entries = entries.in_key_order()
    mounted = checked_mounts(mounts, mounted, entries.keys, known, rules)
    return Listing(rules.location, kind, entries, rules.ignored, sorted(rules.passed), mounted, rules.excludes)


def _members(archives: list[ListedImage], rules: Rules, known: Callable[[], Iterable[str]] | None) -> Iterator[Entries]:
    """The images in each archive. They share its identity, so that replacing the archive is noticed."""
    local = [key for key, *_ in archives if not is_s3(locate(key, rules.roots))]
    files = Entries.of(look_up(local, rules.roots).values())
    identities = dict(zip(files.keys, files.identities, strict=True))
    stored = cache(lambda: {archive for key in (known() if known else ()) for archive in archives_of(key)})
    listed = list_archives(archives, rules, needed=lambda key: key == rules.location or key in stored())
    for (key, *_), members in zip(archives, listed, strict=True):
        members.identities[:] = identities.get(key, 0)
        yield members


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


def _list_prefix(rules: Rules, archives: list[ListedImage]) -> Entries:
    """The images below a prefix. Its archives are added to `archives`."""
    top, place = rules.location, locate(rules.location, rules.roots)
    found = objects.list_objects(place)
    if not found and s3.split(place)[1]:
        raise SourceError(f"the source {place} does not exist: no object is there or below it; check the URL")
    marker = "/" + MARKER
    rules.stores |= {top + url[len(place) : -len(marker)] for url, *_ in found if url.endswith(marker)}
    if top in rules.stores:
        rules.passed.add(top)
        return Entries.of([])
    # Some tools mark a folder by an empty object that has the folder's name.
    folders = {url.rpartition("/")[0] for url, *_ in found} | {place}
    images: list[ListedFile] = []
    for row in found:
        url, size = row[:2]
        key = top + url[len(place) :]
        folder, _, name = key.rpartition("/")
        if name and (size or url not in folders) and rules.reaches(folder, top) and (kind := rules.kind(key, name)):
            if kind == "image":
                images.append((key, *row[1:]))
            else:
                archives.append((key, *row[1:4]))
    return Entries.of(images)
