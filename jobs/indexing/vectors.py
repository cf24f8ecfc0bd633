"""Taking the extras that users give, such as their own vectors, from their tables and their uploads."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.profiles import Profile
from regionmatch.index.sources import Listing
from regionmatch.jobs.evaluate import NamedImages
from regionmatch.jobs.indexing.catalogue import Catalogue, UserTable, first_rows, open_table
from regionmatch.jobs.indexing.matching import match_rows

_AT_ONCE = 16_384


class Offer(NamedTuple):
    """One extra of some images, as a user gave it. `where` says where the value at a place was given."""

    extra: str
    keys: list[str]
    values: Sequence[np.ndarray]
    where: Callable[[int], str]

    def accepted(self, profile: Profile) -> np.ndarray:
        """(images, width): the values as they are stored. A bad one raises an error that names its row."""

        def part(start: int) -> np.ndarray:
            return profile.accept(self.extra, self.values[start : start + _AT_ONCE], lambda at: self.where(start + at))

        return np.concatenate([part(start) for start in range(0, len(self.keys), _AT_ONCE)])


def _from_table(extra: str, table: UserTable, place: int, rows: np.ndarray, images: NamedImages) -> Offer:
    if (lists := table.grid.lists(place)) is None:
        name = table.grid.header[place]
        raise UsageError(f"the column {name} of {table.grid.name} holds no lists; write the vectors as Parquet lists")
    named = np.flatnonzero(rows >= 0)
    keys = [images.keys[at] for at in named.tolist()]
    return Offer(extra, keys, list(lists[rows[named]]), lambda at: table.grid.where(rows[named[at]]))


def _from_uploads(extra: str, listing: Listing) -> Offer:
    keys = list(listing.vectors)
    return Offer(extra, keys, [np.asarray(listing.vectors[key]) for key in keys], keys.__getitem__)


def find_offers(
    profile: Profile, listings: Sequence[Listing], images: NamedImages, given: tuple[UserTable, Catalogue] | None
) -> list[Offer]:
    """All that this run is given for the profile's extras: by the attributes table, or else by the lists."""
    offers = []
    for extra, column in profile.given.items():
        if given and (places := given[0].grid.places([column])):
            offers.append(_from_table(extra, given[0], places[0], given[1].rows, images))
        else:
            for listing in (it for it in listings if it.kind == "list" and it.entries.keys):
                table = open_table(listing.location, images.roots)
                if places := table.grid.places([column]):
                    rows = first_rows(match_rows(table.grid, table.location, images, []), len(images.keys))
                    offers.append(_from_table(extra, table, places[0], rows, images))
        offers += [_from_uploads(extra, listing) for listing in listings]
    return [offer for offer in offers if offer.keys]


def settled_by(profile: Profile, offers: Sequence[Offer]) -> Profile:
    """A new store's profile. Each extra gets its commonest length, so that an error names the odd row."""
    widths = {}
    for extra, column in profile.given.items():
        values = (value for offer in offers if offer.extra == extra for value in offer.values)
        if not (lengths := Counter(np.size(value) for value in values if value is not None and np.size(value))):
            raise UsageError(
                f"no table has vectors in a column {column!r}; give a Parquet file that does as ", Keyword("attributes")
            )
        widths[extra] = lengths.most_common(1)[0][0]
    return profile.settled(widths)
