"""A listing that is kept as sorted blocks, so that a range of its keys can be read without the rest."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Generic, NamedTuple, TypeVar

from regionmatch.index.io import is_web
from regionmatch.index.sources.entries import Entries, Listing

Value = TypeVar("Value")

END = "\U0010ffff"
"""Sorts after every key."""
BLOCK_IMAGES = 8192
SAMPLE_EVERY = 1024

Parcel = Callable[[], Value]
"""Gives a value that may be large and lie elsewhere. The job passes parcels from task to task unopened."""
Keep = Callable[[Any], Parcel[Any]]


@dataclass(frozen=True, eq=False)
class Held(Generic[Value]):
    """A parcel whose value is in memory."""

    value: Value

    def __call__(self) -> Value:
        return self.value


class Extent(NamedTuple):
    """Where some sorted keys lie. Each of the evenly spaced `samples` stands for as many of them."""

    first: str
    last: str
    number: int
    samples: list[str]

    @classmethod
    def of(cls, keys: Any) -> Extent:
        number, parts = len(keys), -(-len(keys) // SAMPLE_EVERY)
        samples = [keys[(2 * part + 1) * number // (2 * parts)] for part in range(parts)]
        return cls(keys[0], keys[number - 1], number, samples)

    def meets(self, low: str, high: str) -> bool:
        return self.first < high and self.last >= low


class Block(NamedTuple):
    """Some listed images, in the order of their keys."""

    extent: Extent
    has_urls: bool
    entries: Parcel[Entries]

    def between(self, low: str, high: str) -> Entries:
        entries = self.entries()
        return entries.span(bisect_left(entries.keys, low), bisect_left(entries.keys, high))


def blocks_of(entries: Entries, keep: Keep) -> list[Block]:
    entries = entries.in_key_order()
    spans = (entries.span(start, start + BLOCK_IMAGES) for start in range(0, len(entries.keys), BLOCK_IMAGES))
    return [Block(Extent.of(it.keys), _has_urls(it.keys), keep(it)) for it in spans]


def _has_urls(keys: list[str]) -> bool:
    at = bisect_left(keys, "http://")
    return any(map(is_web, keys[at : at + 1]))


def folder_range(folder: str) -> tuple[str, str]:
    """The range of the keys below a folder."""
    return folder.rstrip("/") + "/", folder.rstrip("/") + "0"  # "0" follows "/"


class SplitListing(NamedTuple):
    """A source's listing, whose entries are in `blocks` and not in `head`. Blocks may overlap, but share no key."""

    head: Listing
    blocks: list[Block]

    @property
    def number(self) -> int:
        return sum(block.extent.number for block in self.blocks)

    def between(self, low: str = "", high: str = END) -> Listing:
        """The listing of the keys that are at least `low` and below `high`."""
        blocks = sorted((it for it in self.blocks if it.extent.meets(low, high)), key=lambda it: it.extent.first)
        if not blocks:
            return self.head
        spans = [block.between(low, high) for block in blocks]
        entries = spans[0] if len(spans) == 1 else Entries.join(spans)
        in_order = all(one.extent.last < other.extent.first for one, other in pairwise(blocks))
        return self.head._replace(entries=entries if in_order else entries.in_key_order())

    def among(self, keys: Sequence[str]) -> Iterator[str]:
        """Those of some sorted keys that are listed."""
        for block in self.blocks:
            if near := keys[bisect_left(keys, block.extent.first) : bisect_right(keys, block.extent.last)]:
                yield from set(near).intersection(block.entries().keys)

    def holding(self, folders: Iterable[str]) -> set[str]:
        """The folders that have a listed key below them. Each block is opened once at most."""
        starts = {folder: folder_range(folder)[0] for folder in folders}
        ordered, found = sorted(set(starts.values())), set()
        for block in self.blocks if starts else ():
            first, last, *_ = block.extent
            found |= {key[: at + 1] for key in (first, last) for at, sign in enumerate(key) if sign == "/"}
            if inside := set(ordered[bisect_left(ordered, first) : bisect_right(ordered, last)]) - found:
                keys = block.entries().keys
                found |= {start for start in inside if keys[bisect_left(keys, start)].startswith(start)}
        return {folder for folder, start in starts.items() if start in found}
