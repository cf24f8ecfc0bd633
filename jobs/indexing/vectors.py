"""Taking the extras that users give, such as their own vectors, from their tables and their uploads."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.io import Grid
from regionmatch.index.profiles import Profile

OFFER_BYTES = 1 << 26


class Offer(NamedTuple):
    """One extra of some images, as it is stored. `places` says which images those are, among some others."""

    extra: str
    places: np.ndarray
    values: np.ndarray

    def between(self, start: int, stop: int) -> "Offer":
        """The part for a range of the images, with places counted from its start."""
        inside = (self.places >= start) & (self.places < stop)
        return Offer(self.extra, self.places[inside] - start, self.values[inside])


class Vectors(NamedTuple):
    """A few values as a user gave them, and the places of their images. `where` says where one was given."""

    places: np.ndarray
    values: Sequence[np.ndarray]
    where: Callable[[int], str]


def in_table(grid: Grid, place: int, images: np.ndarray) -> Iterator[Vectors]:
    """The values in a column. `images` has each row's image, or −1 for a row that does not count."""
    if (batches := grid.lists(place)) is None:
        name = grid.header[place]
        raise UsageError(f"the column {name} of {grid.name} holds no lists; write the vectors as Parquet lists")

    def batch(lists: np.ndarray, rows: np.ndarray) -> Vectors:
        return Vectors(images[rows], list(lists), lambda at: grid.where(rows[at]))

    start = 0
    for lists in batches:
        if len(named := np.flatnonzero(images[start : start + len(lists)] >= 0)):
            yield batch(lists[named], start + named)
        start += len(lists)


def in_uploads(keys: Sequence[str], vectors: Mapping[str, Sequence[float]]) -> list[Vectors]:
    """The vectors of some uploads, of which some may have none."""
    places = [at for at, key in enumerate(keys) if key in vectors]
    values = [np.asarray(vectors[keys[at]]) for at in places]
    return [Vectors(np.array(places), values, lambda at: keys[places[at]])] if places else []


def accepted(profile: Profile, extra: str, batches: Iterable[Vectors]) -> Iterator[Offer]:
    """The values as they are stored, many batches at a time. A bad one raises an error that names its row."""
    parts, size = [], 0
    for places, values, where in batches:
        parts.append((places, profile.accept(extra, values, where)))
        if (size := size + parts[-1][1].nbytes) >= OFFER_BYTES:
            yield Offer(extra, *map(np.concatenate, zip(*parts, strict=True)))
            parts, size = [], 0
    if parts:
        yield Offer(extra, *map(np.concatenate, zip(*parts, strict=True)))


def lengths_of(batches: Iterable[Vectors]) -> Counter[int]:
    return Counter(np.size(value) for it in batches for value in it.values if value is not None and np.size(value))


def settled_by(profile: Profile, lengths: Mapping[str, Counter[int]]) -> Profile:
    """A new store's profile. Each extra gets its commonest length, so that an error names the odd row."""
    for extra, column in profile.given.items():
        if not lengths[extra]:
            raise UsageError(
                f"no table has vectors in a column {column!r}; give a Parquet file that does as ", Keyword("attributes")
            )
    return profile.settled({extra: it.most_common(1)[0][0] for extra, it in lengths.items()})
