"""The tables of groups and edits, and the page to review them on."""

import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from regionmatch.index.io import write_csv
from regionmatch.index.render import write_page
from regionmatch.index.sources import locate
from regionmatch.index.store import Original
from regionmatch.jobs.core import Job
from regionmatch.jobs.duplicates.matches import Matches
from regionmatch.jobs.duplicates.members import Member
from regionmatch.jobs.duplicates.reading import draw
from regionmatch.jobs.duplicates.stores import Stores
from regionmatch.jobs.duplicates.workers import on_workers

_PAGE_ITEMS = 25
_MOST_IN_A_GROUP = 60  # Different pictures. A larger group's other files are only named.
_MOST_EMBEDDED = 2000
_PICTURES = "duplicates-pictures"
_COLUMNS = "group", "key", "id", "bytes", "same_file_as", "keep", "width", "height", "modified", "store"


class Edited(NamedTuple):
    """`second` was made from `first`. `outline` is where it lies in it."""

    first: Original
    second: Original
    changes: list[str]
    outline: list[list[float]]


class Aside(NamedTuple):
    """What was kept out of the groups: the reason for each unchecked key, the keys of one file, and distinct pairs."""

    unchecked: Mapping[str, str]
    links: Sequence[Sequence[str]]
    distinct: Sequence[tuple[str, str]]


def _date(member: Member) -> str:
    if not member.standing.modified:  # Its web server gave no date.
        return ""
    seconds = min(max(member.standing.modified, -1e10), 1e11)  # A wrong clock can write a year that has no date.
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)).isoformat(timespec="seconds")


def _rows(stores: Stores, groups: Sequence[Sequence[Member]]) -> Iterator[tuple[object, ...]]:
    for number, group in enumerate(groups, 1):
        firsts: dict[bytes, str] = {}
        for member in group:
            first, store = firsts.setdefault(member.content, member.key), stores.snapshots[member.reference].store
            names = number, member.key, stores.id(member.number), member.original.size, first * (first != member.key)
            yield *names, "yes" if member is group[0] else "no", *member.size, _date(member), store.location


def _file(original: Original) -> dict[str, Any]:
    """What the page says of any file. `path` is given where this machine has the file elsewhere."""
    path = locate(original.key, original.roots)
    shown = {"key": original.key, "bytes": original.size, "picture": original.hash.hex()}
    return shown if path == original.key else shown | {"path": path}


def _member(member: Member) -> dict[str, Any]:
    facts = {"size": member.size, "modified": _date(member), "frees": member.frees, "reference": member.reference}
    return _file(member.original) | facts


def _group(group: Sequence[Member], matches: Matches) -> dict[str, Any]:
    """`copies` has the pairs of pictures that were confirmed besides those with the keeper, for choosing another."""
    others = {member.content for member in group} - {group[0].content}
    copies = {it.hex(): [other.hex() for other in matches.copies[it] if other in others] for it in sorted(others)}
    return {"files": list(map(_member, group)), "copies": copies}


def _draw(job: Job, folder: Path, items: Sequence[Sequence[Original]]) -> dict[int, dict[str, str | None]]:
    """The pictures of the first pages, by page. Those of each later page go in a script, which a browser may load."""
    pages: list[dict[bytes, Original]] = [{} for _ in range(0, len(items), _PAGE_ITEMS)]
    for at, files in enumerate(items):
        pages[at // _PAGE_ITEMS] |= list({file.hash: file for file in files}.items())[:_MOST_IN_A_GROUP]
    embedded = sum(total <= _MOST_EMBEDDED for total in accumulate(map(len, pages)))
    wanted = [(number, file) for number, page in enumerate(pages) for file in page.values()]
    for stale in folder.glob("[0-9]*.js"):
        stale.unlink()
    job.stage("drawing", len(wanted))
    drawn: dict[int, dict[str, str | None]] = {}
    for at, picture in on_workers(job, draw, (file for _, file in wanted), len(wanted)):
        number, file = wanted[at]
        drawn.setdefault(number, {})[file.hash.hex()] = picture if isinstance(picture, str) else None
        if number >= embedded and len(drawn[number]) == len(pages[number]):
            folder.mkdir(exist_ok=True)
            (folder / f"{number}.js").write_text(f"addPictures({number}, {json.dumps(drawn.pop(number))});\n")
    return drawn


def write_report(
    job: Job,
    stores: Stores,
    folder: Path,
    groups: Sequence[Sequence[Member]],
    matches: Matches,
    edits: Sequence[Edited] | None,
    aside: Aside,
) -> list[str]:
    """Write the page and the tables, and return their paths. `edits` is None if none were looked for."""
    files = [folder / "duplicates.html", folder / "duplicates.csv"]
    write_csv(files[1], _COLUMNS, _rows(stores, groups))
    if edits is not None:
        files.append(folder / "edits.csv")
        rows = ((edit.first.key, edit.second.key, " ".join(edit.changes)) for edit in edits)
        write_csv(files[2], ("first", "second", "changes"), rows)
    originals = [[member.original for member in group] for group in groups]
    originals += [[edit.first, edit.second] for edit in edits or ()]
    items = [_group(group, matches) for group in groups]
    items += [
        {"files": [_file(edit.first), _file(edit.second)], "changes": edit.changes, "outline": edit.outline}
        for edit in edits or ()
    ]
    run = secrets.token_hex(16)
    data = {"run": run, "items": items, "distinct": aside.distinct, "pageItems": _PAGE_ITEMS, "folder": _PICTURES}
    context = {
        "stores": stores,
        "groups": groups,
        "edits": edits,
        "unchecked": aside.unchecked,
        "links": aside.links,
        "data": data | {"pictures": _draw(job, folder / _PICTURES, originals)},
    }
    write_page(files[0], "duplicates.html", __package__, title="Copies", nonce=run, **context)
    return list(map(str, files))
