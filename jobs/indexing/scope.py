"""Which source owns an image, and which images a run may remove.

An image that a list owns is removed only by a run of that list, and a folder of uploads counts as a list. Any other
image is removed by a run of any folder, archive or prefix that it lies in, whichever of them owns it.
"""

from collections.abc import Iterator, Mapping, Sequence

from regionmatch.index.sources import Listing, is_hidden
from regionmatch.index.store import SourceEntry

_LISTS = "list", "uploads"


def ancestors(key: str) -> Iterator[str]:
    """A key, and then each folder above it."""
    while key:
        yield key
        key = key.rpartition("/")[0]
    yield "/"


class Scope:
    """The sources that a run was given, among all that the store knows."""

    def __init__(self, listings: Sequence[Listing], known: Mapping[str, SourceEntry]) -> None:
        self.given = {listing.location: listing for listing in listings}
        self.kinds = {at: source.kind for at, source in known.items()} | {it.location: it.kind for it in listings}
        self._passed = {listing.location: set(listing.passed) for listing in listings}

    def is_list(self, source: str) -> bool:
        return self.kinds.get(source) in _LISTS

    def holders(self, key: str) -> list[str]:
        """The sources that a key lies in, the innermost first. Lists are not among them."""
        return [place for place in ancestors(key) if self.kinds.get(place, "list") not in _LISTS]

    def _looked_at(self, key: str, holders: list[str]) -> bool:
        """Whether this run checked for a key.

        It did if a given source holds the key, and did not skip or exclude it. It also did if the key's innermost
        source was given, since what that source skips or excludes is meant to go.
        """
        return any(
            holder == holders[0]
            or (self._passed[holder].isdisjoint(ancestors(key)) and not self.given[holder].excludes(key))
            for holder in holders
            if holder in self.given
        )

    def covers(self, key: str, source: str) -> bool:
        """Whether a stored image that this run did not list is gone from its owner, `source`."""
        return source in self.given if self.is_list(source) else self._looked_at(key, self.holders(key))

    def next_owner(self, key: str) -> str:
        """The source that takes over an image which its owner no longer has, or "" if the image is to be removed.

        That is the innermost source that the key lies in, unless this run found the file gone from it, or the file is
        in a hidden folder there.
        """
        holders = self.holders(key)
        if not holders or self._looked_at(key, holders):
            return ""
        folders = key[len(holders[0]) :].split("/")[:-1]
        return "" if any(map(is_hidden, folders)) else holders[0]
