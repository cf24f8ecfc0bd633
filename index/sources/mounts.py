"""Noticing an unmounted disk, so that its images are not taken for deleted ones."""

import os
from collections.abc import Callable, Iterable, Sequence

from regionmatch.index.errors import Keyword, SourceError
from regionmatch.index.sources.blocks import SplitListing
from regionmatch.index.sources.locations import locate, under
from regionmatch.index.sources.rules import Rules

Known = Callable[[str], Iterable[list[str]]]
"""Gives the keys that the store holds below a folder, as sorted lists. No list is empty."""


def checked_mounts(before: Sequence[str], listing: SplitListing, known: Known | None, rules: Rules) -> list[str]:
    """Raise `SourceError` if a mount in `before` is gone. Otherwise return the listing's mounts that hold images.

    A folder that is no longer a mount point is accepted if more than half of its stored images are still in it. That is
    so in a copy of the source, or inside a container. It is not so if a few files were written to the bare mount point.
    """
    now = set(listing.head.mounts)
    for mount in before:
        folder = mount.rstrip("/") or "/"
        place, link = locate(folder, rules.roots), mount.endswith("/") and mount != "/"
        if not under(folder, rules.location) or rules.excludes(folder + "/"):
            continue
        if (_link_is_whole(place) if link else mount in now) or any(under(folder, other) for other in rules.passed):
            continue
        if known is None:
            if listing.holding([folder]):
                continue
        else:
            counts = [(len(keys), len(list(listing.among(keys)))) for keys in known(folder)]
            if not counts or 2 * sum(still for _, still in counts) > sum(had for had, _ in counts):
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
    return sorted(listing.holding(now))


def _link_is_whole(path: str) -> bool:
    """True if the link leads to a folder that is not empty, or if the user has deleted the link itself."""
    try:
        return not os.path.islink(path) or bool(os.listdir(path))
    except OSError:
        return False
