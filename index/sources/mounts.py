"""Noticing an unmounted disk, so that its images are not taken for deleted ones."""

import os
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence

from regionmatch.index.errors import Keyword, SourceError
from regionmatch.index.sources.locations import locate, under
from regionmatch.index.sources.rules import Rules


def _below(folder: str, keys: list[str]) -> list[str]:
    folder = folder.rstrip("/")
    return keys[bisect_left(keys, folder + "/") : bisect_left(keys, folder + "0")]  # "0" follows "/"


def checked_mounts(
    before: Sequence[str], now: Sequence[str], keys: list[str], known: Callable[[], Iterable[str]] | None, rules: Rules
) -> list[str]:
    """Raise `SourceError` if a mount in `before` is gone. Otherwise return the mounts in `now` that hold images.

    A folder that is no longer a mount point is accepted if more than half of its stored images are still in it. That is
    so in a copy of the source, or inside a container. It is not so if a few files were written to the bare mount point.
    """
    for mount in before:
        folder = mount.rstrip("/") or "/"
        place, link = locate(folder, rules.roots), mount.endswith("/") and mount != "/"
        if not under(folder, rules.location) or rules.excludes(folder + "/"):
            continue
        if (_link_is_whole(place) if link else mount in now) or any(under(folder, other) for other in rules.passed):
            continue
        present = set(_below(mount, keys))
        if known is None:
            if present:
                continue
        else:
            had = [key for key in known() if under(key, folder)]
            if not had or 2 * len(present.intersection(had)) > len(had):
                continue
        fault = "is a link to a folder that is gone or empty; restore it" if link else "is no longer mounted; mount it"
        way_out: tuple[str | Keyword, ...]
        if link:
            way_out = ("delete the link",)
        elif folder == rules.location:
            way_out = ("run `regionmatch forget` on the source",)
        else:
            way_out = "run once with ", Keyword("exclude", folder[len(rules.location.rstrip("/")) :] + "/")
        raise SourceError(f"{place} {fault}, or, to drop its images, ", *way_out)
    return sorted(mount for mount in now if _below(mount, keys))


def _link_is_whole(path: str) -> bool:
    """True if the link leads to a folder that is not empty, or if the user has deleted the link itself."""
    try:
        return not os.path.islink(path) or bool(os.listdir(path))
    except OSError:
        return False
