"""Counting what a run changes. Nothing here does I/O."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regionmatch.index.sources import Listing
from regionmatch.index.store import FailureEntry
from regionmatch.jobs.indexing.plan import Plan


class Counts(NamedTuple):
    added: int
    changed: int
    removed: int
    moved: int
    unchanged: int


class Tally(NamedTuple):
    """`failed` are the failures of the listed images. `unreadable` has a failure for each source where all failed."""

    counts: Counts
    failed: list[FailureEntry]
    ignored: dict[str, int]
    unreadable: dict[str, FailureEntry]


def moves(gone: np.ndarray, arrived: np.ndarray) -> np.ndarray:
    """Which gone images have only moved, given their hashes and those of the new images. Each new one matches one."""
    left, moved = Counter(arrived.tolist()), np.zeros(len(gone), bool)
    for at, digest in enumerate(gone.tolist()):
        if left.get(digest):
            moved[at] = True
            left[digest] -= 1
    return moved


def count(
    listings: Sequence[Listing], plan: Plan, failures: Sequence[FailureEntry], touched: np.ndarray, moved: int
) -> Tally:
    """Count a plan's outcome. `failures` are all that the store then has. `touched` marks unchanged bytes."""
    reasons = {failure.key: failure for failure in failures}
    bad = {key for listing in listings for key in listing.entries.keys if key in reasons} if reasons else set()
    news = ~touched & np.array([key not in bad for key in plan.pending.entries.keys], bool)
    added, changed = int((news & (plan.pending.rows < 0)).sum()), int((news & (plan.pending.rows >= 0)).sum())
    ignored: Counter[str] = Counter()
    for listing in listings:
        ignored.update(listing.ignored)
    # One bad file among good ones is no more serious when a shell's `*` names each than when a folder holds them.
    held = ((it.location, it.entries.keys) for it in listings if it.kind != "file" or len(bad) == plan.listed)
    return Tally(
        Counts(added, changed, plan.gone.number, moved, plan.listed - len(bad) - added - changed),
        [failure for failure in failures if failure.key in bad],
        dict(ignored.most_common()),
        {location: reasons[keys[0]] for location, keys in held if keys and bad.issuperset(keys)},
    )
