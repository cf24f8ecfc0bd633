"""What a version and its sources hold, in the form that planning takes."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regionmatch.index.sources import Listing, Roots, list_source, with_uploads
from regionmatch.index.store import FailureEntry, Manifest, Snapshot, SourceEntry, map_arrays
from regionmatch.jobs.core import Job
from regionmatch.jobs.indexing.links import (
    follow_moves,
    move_sources,
    moved_sources,
    mover,
    moves_concerning,
    second_names,
    without,
)
from regionmatch.jobs.indexing.plan import Inventory
from regionmatch.jobs.indexing.scope import Scope


def stored_images(snapshot: Snapshot) -> Inventory:
    """The live images, without their signatures."""
    map_arrays(snapshot.shards, ("keys", "ids", "files", "identities", "modified", "sources"))
    parts = []
    for shard, first in zip(snapshot.shards, snapshot.starts, strict=False):
        images = Inventory(shard.entries(), shard.array("sources").tolist(), np.arange(first, first + shard.entry.rows))
        parts.append(images.take(shard.entry.live()) if shard.entry.removed else images)
    return Inventory.join(parts)


def listed_ids(snapshot: Snapshot, rows: np.ndarray, ids: list[str]) -> list[str]:
    """Some rows' ids as their sources gave them, which leaves out those that came from an attributes table."""
    if not len(rows) or not any("table_ids" in shard.columns for shard in snapshot.manifest.shards):
        return ids
    return np.where(snapshot.column("table_ids", rows) == "", np.array(ids, object), "").tolist()


def _unfilled(snapshot: Snapshot) -> np.ndarray:
    """(rows,) bool: the rows that lack a column, or have not been checked against this decoder."""
    map_arrays(snapshot.shards, ["revision"])
    return np.concatenate([np.zeros(0, bool), *(shard.unfilled() for shard in snapshot.shards)])


class Survey(NamedTuple):
    """The store's side is shown as if each source in `moves` had been relocated.

    listings: all that each given source holds.
    distinct: the same, without the keys that are only links to another image's file.
    stored:   the store's images, without `doubles`, and with only the ids that their sources gave.
    rewrite:  (stored,) bool: those to write again even if their files have not changed.
    doubles:  the rows to remove because another key stands for the same file.
    heirs:    for a double whose file has no other row yet, the key that is to replace it.
    moves:    pairs (old, new) for the sources that have moved and left a link behind.
    """

    listings: list[Listing]
    distinct: list[Listing]
    stored: Inventory
    rewrite: np.ndarray
    doubles: Inventory
    heirs: dict[str, str]
    sources: dict[str, SourceEntry]
    failures: list[FailureEntry]
    moves: Roots


def _list(
    job: Job, locations: Sequence[str], exclude: Sequence[str], base: Manifest, stored: Inventory, moves: Roots
) -> list[Listing]:
    """List each source. Every recorded mount inside it is checked, whichever source recorded it."""
    recorded = [*base.sources.values(), *move_sources(base.sources, moves).values()]
    lister = partial(
        list_source,
        exclude=exclude,
        roots=job.roots,
        store=job.store.location,
        mounts=sorted({mount for source in recorded for mount in source.mounts}),
        known=lambda: {*stored.entries.keys, *map(mover(moves), stored.entries.keys)},
    )
    job.stage("listing", len(locations), "sources")
    listings: dict[str, Listing] = {}
    for location in locations:
        listings |= {listing.location: listing for listing in with_uploads(lister, location, job.roots)}
        job.advance(1)
    job.progress.close()
    return list(listings.values())


def take_survey(job: Job, snapshot: Snapshot, locations: Sequence[str], exclude: Sequence[str]) -> Survey:
    base, stored = snapshot.manifest, stored_images(snapshot)
    stored = stored._replace(entries=stored.entries._replace(ids=listed_ids(snapshot, stored.rows, stored.entries.ids)))
    moves = moved_sources(base.sources, job.roots)
    distinct = listings = _list(job, locations, exclude, base, stored, moves)
    # A link on this machine to a source that the run has nothing to do with is left alone.
    moves = moves_concerning(listings, moves)
    sources, move = move_sources(base.sources, moves), mover(moves)
    failures = {move(it.key): it._replace(key=move(it.key), source=move(it.source)) for it in base.failures}
    images, renamed, doubles = follow_moves(stored, moves)
    rewrite = renamed | _unfilled(snapshot)[images.rows]
    heirs = {}
    if seconds := second_names(listings, images, Scope(listings, sources), job.roots):
        distinct = [it._replace(entries=it.entries.take(without(it.entries, seconds))) for it in listings]
        stays, held = without(images.entries, seconds), set(images.entries.keys)
        heirs = {key: heir for key, heir in seconds.items() if key in held and heir not in held}
        images, rewrite, doubles = images.take(stays), rewrite[stays], Inventory.join([doubles, images.take(~stays)])
    standing = [failure for key, failure in failures.items() if key not in seconds]
    return Survey(listings, distinct, images, rewrite, doubles, heirs, sources, standing, moves)


def sources_left_behind(draft: Snapshot, sources: Mapping[str, SourceEntry], moves: Roots) -> dict[str, SourceEntry]:
    """The moved sources that must stay on record at their old places, because some rows still name those."""
    stored = stored_images(draft)
    owners = set(stored.sources)
    return {old: sources[old] for old, _ in moves if old in owners or len(draft.under(old))}
