"""The files that may have copies, each checked on a worker."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regionmatch.cluster import Died
from regionmatch.index.errors import Error
from regionmatch.index.sources import Standing
from regionmatch.index.store import Original
from regionmatch.jobs.core import Job
from regionmatch.jobs.duplicates.reading import Look, look
from regionmatch.jobs.duplicates.stores import Stores
from regionmatch.jobs.duplicates.workers import on_workers


class Member(NamedTuple):
    """A file that still has the bytes that were indexed. `reference` is true for those of the other store."""

    number: int
    original: Original
    reference: bool
    standing: Standing
    size: tuple[int, int]
    metadata: int
    tables: int

    @property
    def key(self) -> str:
        return self.original.key

    @property
    def content(self) -> bytes:
        """What files with equal bytes share."""
        return self.original.hash

    @property
    def claim(self) -> tuple[int, bool, float, str]:
        """Of files with equal detail, the one with the least claim is kept."""
        return -self.metadata, not self.reference, self.standing.modified, self.key

    @property
    def frees(self) -> int:
        """The bytes that deleting it would win. The other store's files are not for deleting."""
        return 0 if self.reference or self.standing.shared else self.original.size


class Checked(NamedTuple):
    """The families, with one member for each file.

    prints:    by content, where a family has several.
    links:     the members that are one file, the one that stands for them first.
    unchecked: the reason for each image that was left out, by its number.
    """

    families: list[list[Member]]
    prints: dict[bytes, np.ndarray]
    links: list[list[Member]]
    unchecked: dict[int, str]


def reason(failure: Error | Died) -> str:
    if isinstance(failure, Died):
        return "it hung its decoder" if failure.hung else f"it crashed its decoder ({failure})"
    return str(failure)


def check(job: Job, stores: Stores, families: Sequence[Sequence[int]]) -> Checked:
    """Read every file of the families."""
    checked = Checked([], {}, [], {})
    if not families:
        return checked
    originals = {number: stores.original(number) for family in families for number in family}
    contents: dict[int, int] = {}
    for numbers in families:
        contents |= dict.fromkeys(numbers, len({originals[number].hash for number in numbers}))
    numbers, members = sorted(originals), dict[int, Member]()  # Files that were indexed together lie together.
    job.stage("checking", len(numbers))
    items = ((originals[number], contents[number]) for number in numbers)
    for at, result in on_workers(job, look, items, len(numbers)):
        number, original = numbers[at], originals[numbers[at]]
        if isinstance(result, Look):
            members[number] = Member(number, original, number >= stores.offset, *result[:4])
            if result.print is not None:
                checked.prints[original.hash] = result.print
        else:
            checked.unchecked[number] = reason(result)
    for family in families:
        files = defaultdict(list)
        for member in (members[number] for number in family if number in members):
            files[member.content, member.standing.identity].append(member)
        for links in files.values():
            links.sort(key=lambda member: (not member.reference, member.standing.link, member.key))
        checked.families.append([links[0] for links in files.values()])
        checked.links.extend(links for links in files.values() if len(links) > 1)
    return checked
