"""The folders that a version's images lie in, for finding one by its name."""

import heapq
import unicodedata
from collections import Counter
from itertools import compress
from typing import NamedTuple

from regionmatch.index.store import Snapshot


class Folder(NamedTuple):
    """`images` counts those in its subfolders too, and `plain` is its path as names are compared."""

    path: str
    images: int
    plain: str


def _plain(text: str) -> str:
    """A path without regard to case, to how accents are coded, or to spaces and slashes at its end."""
    return unicodedata.normalize("NFC", text.strip().rstrip("/").casefold())


def _folders(snapshot: Snapshot) -> list[Folder]:
    counts: Counter[str] = Counter()
    keys = compress(snapshot.texts("keys"), snapshot.live)
    for path, images in Counter(key.rpartition("/")[0] for key in keys).items():
        while path and not path.endswith((":", ":/")):  # A URL's scheme is no folder.
            counts[path] += images
            path = path.rpartition("/")[0]
    return [Folder(path, images, _plain(path)) for path, images in counts.items()]


def folders_named(snapshot: Snapshot, name: str) -> list[str]:
    """The folders, at any depth and in any case, whose path is `name` or ends with it, such as `2019/beach`."""
    plain = _plain(name)
    return [it.path for it in snapshot.once(_folders) if it.plain == plain or it.plain.endswith(f"/{plain}")]


def folders_matching(snapshot: Snapshot, text: str, most: int) -> list[Folder]:
    """The folders to suggest for what a user has typed. One that holds every image would filter nothing.

    Those whose name starts with the text come first, then those whose name has it, then their subfolders.
    """
    plain = _plain(text)

    def rank(folder: Folder) -> tuple[bool, bool, int, str]:
        name = folder.plain.rpartition("/")[2]
        return not name.startswith(plain), plain not in name, folder.plain.count("/"), folder.plain

    matching = (it for it in snapshot.once(_folders) if plain in it.plain and it.images < snapshot.images)
    return heapq.nsmallest(most, matching, rank)
