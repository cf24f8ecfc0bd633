"""Listing a run's sources, cutting it into sections, and finding the keys that are only links."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from regionmatch.index.sources import END, Entries, Extent, Parcel, Roots, SplitListing, folder_range, list_sources
from regionmatch.index.store import Snapshot, SourceEntry, map_arrays
from regionmatch.jobs.core import Shelf
from regionmatch.jobs.indexing import sections as cutting
from regionmatch.jobs.indexing.batches import Desk
from regionmatch.jobs.indexing.blending import uploads_reshape
from regionmatch.jobs.indexing.crew import Crew
from regionmatch.jobs.indexing.links import (
    Name,
    links_among,
    marks_of,
    move_sources,
    moved_sources,
    mover,
    moves_concerning,
    names_of,
    second_names,
)
from regionmatch.jobs.indexing.plan import places_among
from regionmatch.jobs.indexing.repeats import among, repeated
from regionmatch.jobs.indexing.sections import Section, cut_up, cuts_of, stored_images

_TABLE_BYTES = 512  # So much of a table counts as an image.


class Survey(NamedTuple):
    """All that each given source holds, and the sections that may change.

    everywhere: whether what is supplied may change any stored image, so that no section is left out.
    sources:    those that the store knows, as if each in `moves` had been relocated.
    moves:      pairs (old, new) for the sources that have moved and left a link behind.
    """

    listings: list[SplitListing]
    sections: list[Section]
    everywhere: bool
    sources: dict[str, SourceEntry]
    moves: Roots


def _known(snapshot: Snapshot, moves: Roots, folder: str) -> Iterator[list[str]]:
    """The stored keys below a folder, shard by shard, at their old places and their new ones."""
    (low, high), move = folder_range(folder), mover(moves)
    for shard in snapshot.shards:
        span = shard.span("", END) if moves else shard.span(low, high)
        keys = list(compress(shard.keys.all(span), shard.entry.live()[span.start : span.stop])) if span else []
        if keys := sorted(key for key in {*keys, *map(move, keys)} if low <= key < high) if moves else keys:
            yield keys


def _list(
    crew: Crew, locations: Sequence[str], exclude: Sequence[str], snapshot: Snapshot, moves: Roots
) -> list[SplitListing]:
    """List each source. Every recorded mount inside it is checked, whichever source recorded it."""
    job, sources = crew.job, snapshot.manifest.sources
    recorded = [*sources.values(), *move_sources(sources, moves).values()]
    job.stage("listing")
    return list_sources(
        locations,
        exclude=exclude,
        roots=job.roots,
        store=job.store.location,
        mounts=sorted({mount for source in recorded for mount in source.mounts}),
        known=partial(_known, snapshot, moves),
        room=crew.room,
        spread=crew.spread,
    )


def _extents(_: Desk, shelf: Shelf) -> list[Extent]:
    map_arrays(shards := shelf.open().shards, ["keys"])
    return [Extent.of(shard.keys) for shard in shards]


def _cut(crew: Crew, whole: Section, keys: int, given: int) -> list[Section]:
    """`given` is about how many bytes of attributes and vectors all the keys have."""
    fewest, most = cutting.SECTION_KEYS
    most = most if crew.here else int(np.clip(keys // (2 * crew.threads), fewest, most))
    most = min(most, max(cutting.SECTION_BYTES * keys // max(given, 1), fewest // 4, 1))
    if keys <= most:
        return [whole]
    stored = [extent for group in crew.map(_extents, whole.shelf.groups()) for extent in group]
    listed = [block.extent for listing in whole.listings for block in listing.blocks]
    return cut_up(whole, stored, cuts_of(listed + stored, most))


def _files(section: Section) -> tuple[Entries, np.ndarray]:
    """The listed files and then the other stored ones, and the places of those that the store lacks."""
    listed, stored = Entries.join([it.entries for it in section.listed]), section.followed.images.entries
    at, elsewhere = places_among(listed.keys, stored.keys), np.ones(len(stored.keys), bool)
    elsewhere[at[at >= 0]] = False
    return Entries.join([listed, stored.take(elsewhere)]) if elsewhere.any() else listed, np.flatnonzero(at < 0)


def _new_links(roots: Roots, desk: Desk, section: Section) -> tuple[dict[str, str], Parcel[np.ndarray]]:
    files, new = _files(section)
    return links_among([files.keys[at] for at in new.tolist()], roots), desk.keep(marks_of(files))


def _alike_links(roots: Roots, marks: list[Parcel[np.ndarray]], _: Desk, section: Section) -> dict[str, str]:
    files, new = _files(section)
    alike = among(marks_of(files)[0], marks)
    alike[new] = False
    return links_among(compress(files.keys, alike), roots)


def _names(_: Desk, task: tuple[Section, set[str]]) -> dict[str, Name]:
    section, keys = task
    return names_of(keys, section.listed, section.followed.images, section.scope)


def _by_section(sections: list[Section], keys: Iterable[str]) -> dict[Section, set[str]]:
    lows, found = [section.low for section in sections], defaultdict(set)
    for key in keys:
        found[sections[bisect_right(lows, key) - 1]].add(key)
    return found


def _mark_seconds(crew: Crew, sections: list[Section], keys: int) -> None:
    """Resolving every key on every run would be slow, so take only those that are new or look like another's file."""
    found = crew.map(partial(_new_links, crew.job.roots), sections)
    resolved = [links for links, _ in found]
    if marks := repeated(crew, [marks for _, marks in found], keys):
        resolved += crew.map(partial(_alike_links, crew.job.roots, marks), sections)
    links = {key: real for some in resolved for key, real in some.items()}
    answers = crew.map(_names, list(_by_section(sections, [*links, *links.values()]).items()))
    names = {key: name for some in answers for key, name in some.items()}
    seconds = second_names(links, names)
    for section, own in _by_section(sections, seconds).items():
        section.seconds = own
        section.heirs = {key: seconds[key] for key in own if names[key].held and not names[seconds[key]].held}
        section.failures = [failure for failure in section.failures if failure.key not in own]


def take_survey(
    crew: Crew, snapshot: Snapshot, locations: Sequence[str], exclude: Sequence[str], table_bytes: int
) -> Survey:
    """`table_bytes` is the size of the attributes table, or 0 if there is none."""
    base, job = snapshot.manifest, crew.job
    moves = moved_sources(base.sources, job.roots)
    listings = _list(crew, locations, exclude, snapshot, moves)
    job.stage("planning")
    # A link on this machine to a source that the run has nothing to do with is left alone.
    moves = moves_concerning(listings, moves)
    sources, move = move_sources(base.sources, moves), mover(moves)
    failures = {move(it.key): it._replace(key=move(it.key), source=move(it.source)) for it in base.failures}
    everything = Section(0, "", END, listings, Shelf.of(job.store, base), sorted(failures.values()), sources, moves)

    listed, profile = sum(listing.number for listing in listings), snapshot.profile
    crew.here = max(listed, base.images, table_bytes // _TABLE_BYTES) <= crew.room
    keys, width = listed + int(snapshot.starts[-1]), sum(profile.extras[name].width for name in profile.given)
    # A move takes keys out of a section.
    sections = [everything] if moves else _cut(crew, everything, keys, max(table_bytes, width * keys))
    if len(everything.scope.kinds) > 1 or listings[0].head.kind == "list":  # One walk lists each file once.
        _mark_seconds(crew, sections, keys)
    everywhere = bool(table_bytes or profile.given) or uploads_reshape([it.head for it in listings], base.shards)
    return Survey(listings, [it for it in sections if everywhere or it.may_change], everywhere, sources, moves)


def sources_left_behind(draft: Snapshot, sources: Mapping[str, SourceEntry], moves: Roots) -> dict[str, SourceEntry]:
    """The moved sources that must stay on record at their old places, because some rows still name those."""
    owners = set(stored_images(draft).sources)
    return {old: sources[old] for old, _ in moves if old in owners or len(draft.under(old))}
