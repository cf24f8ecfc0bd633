"""The one task that reads a run's tables: it finds the image of each row, and deals the rows out to the sections.

A CSV file can be read only from its start, and a column's kind depends on all its cells. The task keeps the cells
compressed and the keys as digests. What it leaves for the sections has no secrets, and no column that is not stored.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from regionmatch.index.io import Grid, Pile
from regionmatch.index.profiles import Profile
from regionmatch.index.sources import Parcel, Roots, UnseenError
from regionmatch.jobs.evaluate import NamedImages
from regionmatch.jobs.indexing.agreeing import TableRows, first_rows
from regionmatch.jobs.indexing.batches import Desk
from regionmatch.jobs.indexing.catalogue import Catalogue, TableReport, UserTable, read_catalogue
from regionmatch.jobs.indexing.matching import KNOWN_HEADERS, Match, match_rows
from regionmatch.jobs.indexing.vectors import Offer, Vectors, accepted, in_table, lengths_of, settled_by

DEALT_ROWS = 1 << 18
_DEALT_BYTES = 1 << 26  # of the table's file


class Listed(NamedTuple):
    """A section's images that a table may name, in order. `earlier_ids` are those that an earlier table gave."""

    images: int
    keys: Parcel[list[str]]
    ids: Parcel[list[str]]
    earlier_ids: Parcel[list[str]]


class Dealing(NamedTuple):
    """A run's tables, and what their rows may name.

    lists:   those that may have the profile's vectors, if the attributes table does not.
    uploads: the ids of the uploaded images.
    lengths: how many uploads have each length of each extra. It is None unless the store is new and needs a length.
    """

    table: UserTable | None
    lists: list[UserTable]
    listed: list[Listed]
    uploads: set[str]
    profile: Profile
    lengths: dict[str, Counter[int]] | None
    roots: Roots
    home: str


class Hand(NamedTuple):
    """What a section is dealt. Places are among its listed images."""

    rows: list[Parcel[TableRows]]
    offers: list[Parcel[Offer]]


class Dealt(NamedTuple):
    """A hand for each section; the type of each of the table's attributes; and the report as far as it is known."""

    hands: list[Hand]
    profile: Profile
    dtypes: dict[str, np.dtype]
    report: TableReport | None


def _rows(desk: Desk, catalogue: Catalogue, size: int, starts: list[int], hands: list[Hand]) -> None:
    """Every section gets some rows, if only none, so that it knows the columns."""
    named, images = np.flatnonzero(catalogue.match.images >= 0), catalogue.match.images
    step = int(np.clip(_DEALT_BYTES * len(images) // size, 1, DEALT_ROWS))
    for first in range(0, max(len(named), 1), step):
        rows = catalogue.rows(named[first : first + step])
        for hand, (start, stop) in zip(hands, pairwise(starts), strict=True):
            if len(own := np.flatnonzero((rows.images >= start) & (rows.images < stop))) or not first:
                part = rows.take(own) if len(own) < len(rows.images) else rows
                hand.rows.append(desk.keep(part._replace(images=part.images - start)))


def _vectors(grid: Grid, column: str, match: Match, images: int) -> Callable[[], Iterator[Vectors]]:
    """An image that has several rows gets the vector of the first."""
    is_first = first_rows(match.images, images)[match.images] == np.arange(len(match.images))
    return partial(in_table, grid, grid.places([column])[0], np.where(is_first, match.images, -1))


def _deal(desk: Desk, task: Dealing, opened: Callable[[UserTable], Grid]) -> Dealt:
    def pile(part: Callable[[Listed], Parcel[list[str]]]) -> Pile[str]:
        return Pile((it.images, part(it)) for it in task.listed)

    images = NamedImages(pile(lambda it: it.keys), pile(lambda it: it.ids), task.roots, task.home)
    starts = np.cumsum([0, *(it.images for it in task.listed)]).tolist()
    dealt, given = Dealt([Hand([], []) for _ in task.listed], task.profile, {}, None), task.profile.given
    sources: dict[str, Sequence[Callable[[], Iterator[Vectors]]]] = {}
    if table := task.table:
        grid = opened(table)
        catalogue = read_catalogue(table, grid, images, pile(lambda it: it.earlier_ids), task.uploads, given.values())
        _rows(desk, catalogue, table.file.size, starts, dealt.hands)
        dealt = dealt._replace(
            dtypes={name: it.dtype for name, it in catalogue.attributes.items()}, report=catalogue.report
        )
        for extra in (extra for extra, column in given.items() if grid.places([column])):
            sources[extra] = [_vectors(grid, given[extra], catalogue.match, starts[-1])]
    for extra in given.keys() - sources.keys():
        sources[extra] = [
            _vectors(grid, given[extra], match_rows(grid, it.location, images, Pile()), starts[-1])
            for it in task.lists
            if (grid := opened(it)).places([given[extra]])
        ]
    if task.lengths is not None:
        lengths = {extra: sum((lengths_of(it()) for it in sources[extra]), task.lengths[extra]) for extra in given}
        dealt = dealt._replace(profile=settled_by(task.profile, lengths))
    for extra, tables in sources.items():
        for offer in (offer for vectors in tables for offer in accepted(dealt.profile, extra, vectors())):
            for hand, (start, stop) in zip(dealt.hands, pairwise(starts), strict=True):
                if len((own := offer.between(start, stop)).places):
                    hand.offers.append(desk.keep(own))
    return dealt


def deal(desk: Desk, task: Dealing) -> Dealt | None:
    """None if a table's file is not here, so that the job must send its bytes."""
    try:
        with ExitStack() as files:
            return _deal(desk, task, lambda table: files.enter_context(table.file.grid(KNOWN_HEADERS)))
    except UnseenError:
        return None
