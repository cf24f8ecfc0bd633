"""Counting what a run changes. Nothing here does I/O."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from regionmatch.index.sources import Listing
from regionmatch.index.store import FailureEntry


class Counts(NamedTuple):
    added: int
    changed: int
    removed: int
    moved: int
    unchanged: int


class Share(NamedTuple):
    """One section's part of the tally. `failed` has, by source, the failures of its listed images in order."""

    added: int
    changed: int
    removed: int
    failed: dict[str, list[FailureEntry]]


class Tally(NamedTuple):
    """`failed` are the failures of the listed images. `unreadable` has a failure for each source where all failed."""

    counts: Counts
    failed: list[FailureEntry]
    ignored: dict[str, int]
    unreadable: dict[str, FailureEntry]


def count(
    listings: Sequence[Listing], failures: Sequence[FailureEntry], keys: list[str], rows: np.ndarray, removed: int
) -> Share:
    """Count a section's outcome. `keys` and `rows` are those of its pending images that were more than touched."""
    reasons = {failure.key: failure for failure in failures}
    failed = {it.location: [reasons[key] for key in it.entries.keys if key in reasons] for it in listings}
    written = rows[[key not in reasons for key in keys]] if reasons else rows
    return Share(
        int((written < 0).sum()), int((written >= 0).sum()), removed, {at: it for at, it in failed.items() if it}
    )


def add_up(
    listings: Sequence[Listing], shares: Sequence[Share], sizes: Mapping[str, int], listed: int, moved: int
) -> Tally:
    """The shares are in the order of their keys. `sizes` has each source's number of images, and `listed` the run's."""
    failed: dict[str, list[FailureEntry]] = {it.location: [] for it in listings}
    for share in shares:
        for location, failures in share.failed.items():
            failed[location] += failures
    bad = sorted({failure for failures in failed.values() for failure in failures})
    added, changed, removed = (sum(share[at] for share in shares) for at in range(3))  # type: ignore[misc]
    ignored: Counter[str] = Counter()
    for listing in listings:
        ignored.update(listing.ignored)
    # One bad file among good ones is no more serious when a shell's `*` names each than when a folder holds them.
    held = (it.location for it in listings if it.kind != "file" or len(bad) == listed)
    return Tally(
        Counts(added, changed, removed, moved, listed - len(bad) - added - changed),
        bad,
        dict(ignored.most_common()),
        {location: failed[location][0] for location in held if 0 < len(failed[location]) == sizes[location]},
    )
