"""Which source answers for which stored image.

A list answers for the images that it brought. Any other source answers for what lies in it, whoever brought that.
"""

from collections.abc import Iterator, Mapping, Sequence

from regionmatch.index.sources import Listing, is_hidden
from regionmatch.index.store import Source


def ancestors(key: str) -> Iterator[str]:
    """A key, and then each folder above it."""
    while key:
        yield key
        key = key.rpartition("/")[0]
    yield "/"


class Scope:
    """The sources that a run was given, among all that the store knows."""

    def __init__(self, listings: Sequence[Listing], known: Mapping[str, Source]) -> None:
        self.given = {listing.location: listing for listing in listings}
        self.kinds = {at: source.kind for at, source in known.items()} | {it.location: it.kind for it in listings}
        self._passed = {listing.location: set(listing.passed) for listing in listings}

    def is_list(self, source: str) -> bool:
        return self.kinds.get(source) == "list"

    def holders(self, key: str) -> list[str]:
        """The sources that a key lies in, the innermost first."""
        return [place for place in ancestors(key) if self.kinds.get(place, "list") != "list"]

    def _looked_at(self, key: str, holders: list[str]) -> bool:
        """Whether a given source would have listed a key, or is its innermost, which alone may leave it out."""
        return any(
            holder == holders[0]
            or (self._passed[holder].isdisjoint(ancestors(key)) and not self.given[holder].excludes(key))
            for holder in holders
            if holder in self.given
        )

    def speaks_for(self, key: str, source: str) -> bool:
        """Whether the run's silence about a stored image means that its source has let it go."""
        return source in self.given if self.is_list(source) else self._looked_at(key, self.holders(key))

    def heir(self, key: str) -> str:
        """The source that keeps an image which its own has let go: one that holds it, for all the run knows. Or ""."""
        holders = self.holders(key)
        if not holders or self._looked_at(key, holders):
            return ""
        folders = key[len(holders[0]) :].split("/")[:-1]
        return "" if any(map(is_hidden, folders)) else holders[0]
