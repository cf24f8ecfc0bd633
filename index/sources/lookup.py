"""Finding the size, stamp and position of images that are named one by one."""

import os
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from regionmatch.index.sources import objects
from regionmatch.index.sources.archives import archives_of, member_entry, member_stamp, recent_members
from regionmatch.index.sources.disk import entry_of
from regionmatch.index.sources.entries import ListedFile
from regionmatch.index.sources.locations import Roots, is_s3, locate

LIST_FROM = 200  # With this many keys in one S3 folder, listing it is cheaper than asking for each.


def stat_key(key: str, roots: Roots) -> ListedFile:
    """The entry of a file or an object. Raises `OSError`."""
    place = locate(key, roots)
    if is_s3(place):
        return key, *objects.stat_object(place)[1:]
    return entry_of(key, os.stat(place))


def look_up(keys: Iterable[str], roots: Roots) -> dict[str, ListedFile]:
    """The entries of the files, objects and archive members that exist, by key.

    An absent or forbidden object is left out. Any other fault of S3 raises `OSError`, since every key would meet it.
    """
    rows: dict[str, ListedFile] = {}
    folders, archived = defaultdict(list), defaultdict(list)
    is_archive: dict[str, ListedFile | None] = {}
    for key in keys:
        for archive in archives_of(key):
            if archive not in is_archive:
                is_archive[archive] = None if os.path.isdir(locate(archive, roots)) else _row(archive, roots)
            if found := is_archive[archive]:
                archived[found].append(key)
                break
        else:
            if is_s3(place := locate(key, roots)):
                folders[place.rpartition("/")[0]].append(key)
            elif row := _row(key, roots):
                rows[key] = row
    for found, inside in archived.items():
        held, stamp = recent_members(found[:4], roots), member_stamp(found[:4])
        for key in inside:
            if member := held.get(key[len(found[0]) + 1 :]):
                rows[key] = member_entry(key, member, stamp, found[4:7])
    single = []
    for folder, inside in folders.items():
        if len(inside) < LIST_FROM or (listed := _listed(folder, inside, roots)) is None:
            single += inside
        else:
            rows |= listed
    with ThreadPoolExecutor(objects.REQUESTS) as pool:
        for start in range(0, len(single), 1024):
            rows |= {row[0]: row for row in pool.map(lambda key: _row(key, roots), single[start : start + 1024]) if row}
    return rows


def _listed(folder: str, keys: list[str], roots: Roots) -> dict[str, ListedFile] | None:
    """The keys' entries, from a listing of their range. None if listing is forbidden, or the range is too large."""
    wanted = {locate(key, roots): key for key in keys}
    most = 50 * len(keys)
    try:
        found = objects.list_objects(folder, most, min(wanted)[:-1], max(wanted))
    except PermissionError:
        return None
    rows = {wanted[row[0]]: (wanted[row[0]], *row[1:]) for row in found if row[0] in wanted}
    return rows if len(found) < most else None


def _row(key: str, roots: Roots) -> ListedFile | None:
    try:
        return stat_key(key, roots)
    except OSError as error:
        if is_s3(locate(key, roots)) and not isinstance(error, FileNotFoundError | PermissionError):
            raise
        return None
