"""The pairs that the user has marked as no copies."""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import chain, product

from regionmatch.index.errors import UsageError
from regionmatch.index.sources import composed, not_utf8, read_table
from regionmatch.jobs.core import Job
from regionmatch.jobs.duplicates.members import Member
from regionmatch.jobs.duplicates.stores import Stores
from regionmatch.jobs.evaluate import ending_in

_COLUMNS = {"first": ("first",), "second": ("second",)}


def _refuse_other_encoding(stores: Stores, table: str, unknown: list[str]) -> None:
    """Refuse names that a spreadsheet has spoilt. To ignore their pairs would put those files up for deleting.

    In an older encoding, such as Windows-1252, a letter becomes a byte that is not UTF-8, or else a question mark.
    """
    spoilt = [name for name in unknown if not_utf8(name)]
    if not spoilt and (marked := [name for name in unknown if "?" in name]):
        keys = chain.from_iterable(snapshot.texts("keys") for snapshot in stores.snapshots)
        saved = (composed(key).encode("ascii", "replace").decode() for key in keys if not key.isascii())
        spoilt = list(ending_in((f"/{key}" for key in saved), set(marked)))
    if spoilt:
        raise UsageError(f"{table} is not in UTF-8, so {spoilt[0]!r} names no stored image; save it as CSV UTF-8")


def _images(stores: Stores, table: str, names: list[str]) -> dict[str, list[int]]:
    images = stores.find(names)
    _refuse_other_encoding(stores, table, [name for name, numbers in images.items() if not numbers])
    return images


class Distinct:
    """The pairs of a CSV file. What holds for a file holds for all files with its bytes, unless both have the same.

    pairs:   as the file names them.
    unknown: how many of them name an image that is in no store, such as one that was deleted since.
    """

    def __init__(self, job: Job, stores: Stores, table: str | os.PathLike[str] | None) -> None:
        self.pairs: list[tuple[str, str]] = []
        self.unknown = 0
        self._apart: dict[int | bytes, set[int | bytes]] = defaultdict(set)  # By number, or by content.
        for line, cells in () if table is None else read_table(table, _COLUMNS, headless=True):
            if not all(pair := (cells["first"], cells["second"])):
                raise UsageError(f"line {line} of {table} names only one image; each line needs two")
            self.pairs.append(pair)
        names = list(chain.from_iterable(self.pairs))
        images = job.call(partial(_images, stores, str(table), names), stores.images) if names else {}
        for pair in self.pairs:
            found = list(product(*map(images.__getitem__, pair)))
            self.unknown += not found
            for numbers in found:
                contents = [stores.original(number).hash for number in numbers]
                first, second = numbers if contents[0] == contents[1] else contents
                self._apart[first].add(second)
                self._apart[second].add(first)

    def follow(self, links: Iterable[list[Member]]) -> None:
        """Let what holds for a link hold for the member that stands for it."""
        for standing, *others in links:
            for other in set().union(*(self._apart.get(link.number, ()) for link in others)):
                self._apart[standing.number].add(other)
                self._apart[other].add(standing.number)

    def parts(self, first: tuple[int, bytes], second: tuple[int, bytes]) -> bool:
        """Whether two images, each given by its number and content, are marked as distinct."""
        return any(not self._apart.get(name, set()).isdisjoint(second) for name in first)

    def sift(self, keeper: Member, others: list[Member]) -> list[Member]:
        """Those of `others` that may share a group with the keeper and with the earlier ones."""
        barred, kept = set[int | bytes](), []
        for member in (keeper, *others):
            if member.number not in barred and member.content not in barred:
                kept.append(member)
                barred.update(self._apart.get(member.number, ()), self._apart.get(member.content, ()))
        return kept[1:]
