"""The job that groups copies, and finds edits. It deletes nothing."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypedDict, Unpack

import numpy as np

from regionmatch.index.copies import Verdict, may_be_copies, same_shape
from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.query import Where, conditions_of
from regionmatch.index.runtime import spelled_out
from regionmatch.index.store import Location, Snapshot, Store
from regionmatch.jobs.core import Job, JobOptions, narrowed
from regionmatch.jobs.duplicates.distinct import Distinct
from regionmatch.jobs.duplicates.families import find_families
from regionmatch.jobs.duplicates.groups import Grouping
from regionmatch.jobs.duplicates.matches import Matches, Pair, explore
from regionmatch.jobs.duplicates.members import Checked, Member, check, reason
from regionmatch.jobs.duplicates.reading import Unread, judge
from regionmatch.jobs.duplicates.report import Aside, Edited, write_report
from regionmatch.jobs.duplicates.stores import Stores
from regionmatch.jobs.duplicates.workers import on_workers
from regionmatch.jobs.reports import output_folder


class EditedPair(TypedDict):
    """The key `second` was made from the key `first`.

    `outline` is where its corners lie, clockwise from its top left, as shares of the first's width and height.
    """

    first: str
    second: str
    changes: list[str]
    outline: list[list[float]]


@dataclass(repr=False)
class Duplicates:
    """What `duplicates` found.

    groups:          each group's keys, the one to keep first. The largest group is first.
    edits:           the pictures that were made from one another, if they were asked for.
    spare_bytes:     the space that deleting all but the keepers would win.
    links:           the keys that lead to one file. They are not copies, and only the first can be in a group.
    unchecked_files: the reason for each key that may have a copy or an edit, but could not be checked.
    unknown_pairs:   how many lines of `distinct` name an image that is not stored.
    files:           what `out` wrote.
    """

    version: int
    images: int
    groups: list[list[str]]
    seconds: float = 0.0
    files: list[str] = field(default_factory=list)
    edits: list[EditedPair] = field(default_factory=list)
    spare_bytes: int = 0
    links: list[list[str]] = field(default_factory=list)
    unchecked_files: dict[str, str] = field(default_factory=dict)
    unknown_pairs: int = 0

    @property
    def copies(self) -> int:
        """How many images there are beyond one for each group."""
        return sum(map(len, self.groups)) - len(self.groups)

    @property
    def unchecked(self) -> int:
        return len(self.unchecked_files)

    def __repr__(self) -> str:
        return f"Duplicates(images={self.images}, groups={len(self.groups)}, copies={self.copies})"

    def json(self) -> dict[str, Any]:
        return vars(self) | {"copies": self.copies, "unchecked": self.unchecked}


def _verdicts(
    job: Job, checked: Checked, files: Mapping[bytes, Member], doubts: dict[int, str], pairs: list[Pair]
) -> Iterator[tuple[Pair, Verdict]]:
    """Compare contents on the workers. Both files of a pair that fails are put in `doubts`, unless one is to blame."""
    prints = checked.prints
    pairs = [
        (a, b) for a, b in pairs if may_be_copies(prints[a], prints[b]) and same_shape(files[a].size, files[b].size)
    ]
    if not pairs:
        return
    job.stage("comparing", len(pairs), "pairs")
    items = ((files[a].original, files[b].original) for a, b in pairs)
    for at, result in on_workers(job, judge, items, len(pairs)):
        if isinstance(result, Verdict):
            yield pairs[at], result
        elif isinstance(result, Unread):
            checked.unchecked[files[pairs[at][result.which]].number] = reason(result.error)
        else:
            doubts |= {files[content].number: reason(result) for content in pairs[at]}


def _wanted(stores: Stores, sets: list[list[Member]]) -> list[list[Member]]:
    """With two stores, only the sets that have a member in each."""
    return [members for members in sets if stores.other is None or len({it.reference for it in members}) > 1]


def _groups(job: Job, stores: Stores, checked: Checked, distinct: Distinct) -> tuple[list[list[Member]], Matches]:
    members = [member for family in checked.families for member in family]
    doubts: dict[int, str] = {}
    matches = Matches(partial(_verdicts, job, checked, {member.content: member for member in members}, doubts))
    families = [list(dict.fromkeys(member.content for member in family)) for family in checked.families]
    kinds = {it.content: it.reference for it in members}, {it.content: (it.size, it.tables) for it in members}
    explore(matches, families, checked.prints, kinds)
    distinct.follow(checked.links)
    groups = Grouping(members, matches).groups(distinct, checked.unchecked)
    groups = _wanted(stores, groups)
    grouped = {member.number for group in groups for member in group}
    checked.unchecked.update({number: why for number, why in doubts.items() if number not in grouped})
    return groups, matches


def _edits(job: Job, stores: Stores, checked: Checked, groups: list[list[Member]], distinct: Distinct) -> list[Edited]:
    from regionmatch.jobs.duplicates.edits import find_edits

    # One member stands for each group, and for each file's links. With two stores it is one of the other store, since
    # our own images are paired only with those.
    ordered = (sorted(members, key=lambda it: not it.reference) for members in (*groups, *checked.links))
    standing = stores.live()
    standing[[member.number for members in ordered for member in members[1:]]] = False
    found, unread = find_edits(job, stores, np.flatnonzero(standing))
    for number in unread:
        checked.unchecked.setdefault(number, "it could not be read or decoded")
    edits = []
    for edit in found:
        first, second = stores.original(edit.first), stores.original(edit.second)
        if not distinct.parts((edit.first, first.hash), (edit.second, second.hash)):
            outline = [[round(float(share), 4) for share in corner] for corner in edit.outline]
            edits.append(Edited(first, second, list(edit.changes), outline))
    return sorted(edits, key=lambda edit: (edit.first.key, edit.second.key))


def _other(job: Job, against: Location | None) -> Snapshot | None:
    if against is None:
        return None
    store = Store(against)
    if store.location == job.store.location:
        raise UsageError(Keyword("against"), " names the store itself; leave it out to find the copies within a store")
    return job.read_other(store)


@spelled_out
def duplicates(
    store: Location,
    *,
    out: str | os.PathLike[str] | None = None,
    edits: bool = False,
    against: Location | None = None,
    distinct: str | os.PathLike[str] | None = None,
    where: Where = None,
    **options: Unpack[JobOptions],
) -> Duplicates:
    """Group the files that show one picture, so that keeping each group's first file loses no picture.

    Workers confirm every member against that file, on the pixels, so they need to read the sources.

    out:      a folder for a page to review the groups on, and a table of them.
    edits:    also find the pictures that were made from one another, such as by cropping or mirroring.
    against:  another store. Only groups and edits that have an image in each store are reported.
    distinct: a CSV file of pairs, `first,second`, that must never share a group.
    where:    conditions on attributes. Only the images of `store` that meet them take part; `against` stays whole.
    """
    with Job("duplicates", store, **options) as job:
        stores = Stores(job.read(), _other(job, against))
        chosen = stores._replace(own=narrowed(job, stores.own, conditions_of(stores.own, where))[0])
        marked = Distinct(job, stores, distinct)
        folder = None if out is None else output_folder(out)
        checked = check(job, stores, find_families(job, chosen))
        groups, matches = _groups(job, stores, checked, marked)
        edited = _edits(job, chosen, checked, groups, marked) if edits else []
        report = Duplicates(
            stores.own.manifest.version,
            chosen.own.images,
            [[member.key for member in group] for group in groups],
            edits=[
                EditedPair(first=it.first.key, second=it.second.key, changes=it.changes, outline=it.outline)
                for it in edited
            ],
            spare_bytes=sum(member.frees for group in groups for member in group[1:]),
            links=sorted([member.key for member in links] for links in _wanted(stores, checked.links)),
            unchecked_files=dict(sorted((stores.original(it).key, why) for it, why in checked.unchecked.items())),
            unknown_pairs=marked.unknown,
        )
        if folder:
            aside = Aside(report.unchecked_files, report.links, marked.pairs)
            report.files = write_report(job, stores, folder, groups, matches, edited if edits else None, aside)
        report.seconds = job.run.seconds
        counts = {"groups": len(groups), "edits": len(edited), "links": len(report.links)}
        job.report({name: it for name, it in report.json().items() if name != "unchecked_files"} | counts)
        return report
