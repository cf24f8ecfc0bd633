"""Listing a source in steps, any of which may be taken in another process. A step finds images, and further steps."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from regionmatch.index.errors import SourceError
from regionmatch.index.sources.blocks import Block, Held, Keep, blocks_of
from regionmatch.index.sources.disk import cause, mount_points
from regionmatch.index.sources.entries import Entries
from regionmatch.index.sources.locations import is_s3, locate
from regionmatch.index.sources.rules import Rules

TASK_NAMES = 32768
"""A task takes no further step once it has examined so many names."""


class Step(Protocol):
    def take(self, finds: Finds) -> Sequence[Step]:
        """Add what this step finds, and return the steps that it leads to."""


class TooLargeError(Exception):
    """A step has found, before doing anything, that it would examine more names than there is room for."""


@dataclass
class Finds:
    """What the steps of one task have found.

    tops:     the key of each folder at which a walk of this source starts, by its real path.
    room:     how many names may be examined in this process.
    keys:     those of the plain files. `numbers` has each one's size, stamp and identity, packed, which is quickest.
    entries:  the other images.
    moved:    the key, path and parent's device of each folder that a root puts elsewhere.
    unlisted: why each zip that is listed in place of its members could not be read.
    """

    rules: Rules
    tops: Mapping[str, str]
    keep: Keep
    room: float
    examined: int = 0
    keys: list[str] = field(default_factory=list)
    numbers: bytearray = field(default_factory=bytearray)
    entries: list[Entries] = field(default_factory=list)
    mounts: list[str] = field(default_factory=list)
    moved: list[tuple[str, str, int]] = field(default_factory=list)
    folder_links: list[tuple[str, str]] = field(default_factory=list)
    file_links: list[tuple[str, str]] = field(default_factory=list)
    broken_links: list[tuple[str, str]] = field(default_factory=list)
    empty_folders: list[tuple[str, str, int | None]] = field(default_factory=list)
    unlisted: dict[str, SourceError] = field(default_factory=dict)

    @cached_property
    def mount_points(self) -> set[str]:
        return set(mount_points())

    def pop_entries(self) -> Entries:
        count, numbers = len(self.keys), np.frombuffer(self.numbers, np.int64).reshape(-1, 5)
        sizes, stamps, identities = numbers[:, 0], numbers[:, 1], numbers[:, 2:].view(np.uint64)
        files = Entries(self.keys, [""] * count, sizes, stamps, np.full(count, -1), identities, stamps // 10**9)
        others, self.keys, self.numbers, self.entries = self.entries, [], bytearray(), []
        return Entries.join([files, *others]) if others else files

    def require_room(self, names: int) -> None:
        if self.examined + names > self.room:
            raise TooLargeError


class Errand(NamedTuple):
    """Some steps for one task. `source` is the place of their source among those that are listed."""

    source: int
    rules: Rules
    tops: Mapping[str, str]
    steps: list[Step]


class Done(NamedTuple):
    """A task's `finds`, whose entries are in `blocks`, and the steps that it left, as those of further tasks."""

    finds: Finds
    blocks: list[Block]
    left: list[list[Step]]


def unlistable(place: str, error: OSError) -> SourceError:
    if isinstance(error, FileNotFoundError | NotADirectoryError) and not is_s3(place):
        return SourceError(f"the source {place} does not exist; check the path, and that it is mounted")
    return SourceError(f"cannot list the source {place}: {cause(error)}")


def take_steps(keep: Keep, errand: Errand, room: float | None = None) -> Done:
    """Take steps, depth first, until a task's worth of names is examined. Given `room`, go on until that is used."""
    finds = Finds(errand.rules.anew(), errand.tops, keep, math.inf if room is None else room)
    stack, taken = errand.steps[::-1], 0
    try:
        while stack and finds.examined < (TASK_NAMES if room is None else room):
            stack[-1:] = reversed(stack[-1].take(finds))
            taken += 1
    except TooLargeError:
        pass
    except OSError as error:
        raise unlistable(locate(errand.rules.location, errand.rules.roots), error) from error
    blocks = blocks_of(finds.pop_entries(), keep)
    finds.tops, finds.keep = {}, Held
    # The steps that are left are taken to be about as large as those that were done.
    left = stack[::-1]
    size = max(1, min(taken * TASK_NAMES // max(finds.examined, 1), len(left) // 8))
    return Done(finds, blocks, [left[start : start + size] for start in range(0, len(left), size)])
