"""The page and the table that show the groups of copies."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from regionmatch.index.io import write_csv
from regionmatch.index.render import thumbnail_uri, write_page
from regionmatch.index.sources import Roots
from regionmatch.index.store import Snapshot
from regionmatch.jobs.core import Job

Group = Sequence[tuple[str, int]]

_MOST_PICTURES = 2000
_MOST_IN_A_GROUP = 10
_PICTURES_PER_TASK = 25
_SIDE = 192


class Member(NamedTuple):
    """`same_file_as` is the first key of the group whose file has the same bytes, or ""."""

    group: int
    key: str
    id: str
    bytes: int
    same_file_as: str


def _members(snapshot: Snapshot, number: int, group: Group) -> Iterator[Member]:
    firsts: dict[bytes, str] = {}
    for key, row in group:
        shard, place = snapshot.locate(row)
        first = firsts.setdefault(shard.array("hashes")[place].tobytes(), key)
        yield Member(number, key, snapshot.id(row) or "", int(shard.array("files")[place, 0]), first * (first != key))


def _pictures(roots: Roots, keys: list[str]) -> dict[str, str | None]:
    return {key: thumbnail_uri(key, _SIDE, roots) for key in keys}


def write_report(job: Job, snapshot: Snapshot, groups: Sequence[Group], roots: Roots, folder: Path) -> list[str]:
    """The table has every group, and the page as many as a browser bears."""
    page, table = folder / "duplicates.html", folder / "duplicates.csv"
    write_csv(table, Member._fields, (m for at, group in enumerate(groups, 1) for m in _members(snapshot, at, group)))
    fitting = sum(total <= _MOST_PICTURES for total in accumulate(min(len(g), _MOST_IN_A_GROUP) for g in groups))
    shown = [list(_members(snapshot, at, group[:_MOST_IN_A_GROUP])) for at, group in enumerate(groups[:fitting], 1)]
    keys = [member.key for members in shown for member in members]
    job.stage("drawing", len(keys))
    tasks = (keys[start : start + _PICTURES_PER_TASK] for start in range(0, len(keys), _PICTURES_PER_TASK))
    pictures = {key: uri for _, part in job.map(partial(_pictures, roots), tasks, len) for key, uri in part.items()}
    context = {"snapshot": snapshot, "sizes": list(map(len, groups)), "shown": shown, "pictures": pictures}
    write_page(page, "duplicates.html", __package__, title="Copies and near copies", **context)
    return [str(page), str(table)]
