"""Carrying a job's draft over the versions that writers have published meanwhile, so that it need not start again.

Those versions only add and remove uploads, and move them between packs. An upload's key always stands for the same
image, id and attributes, so comparing keys finds all that happened.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from regionmatch.index.errors import SourceError
from regionmatch.index.sources import cause, composed, look_up, record_key
from regionmatch.index.store import Manifest, ShardEntry, Snapshot
from regionmatch.jobs.core.job import Job


def _folders(manifest: Manifest) -> set[str]:
    return {location for location, source in manifest.sources.items() if source.kind == "uploads"}


def _uploads_apart(snapshot: Snapshot, other: Manifest) -> dict[str, int]:
    """The row of each upload, by its key, in the shards that `other` lacks or has with other rows removed."""
    same = {(shard.name, shard.removed) for shard in other.shards}
    folders = _folders(snapshot.manifest)
    rows: dict[str, int] = {}
    for shard, first in zip(snapshot.shards, snapshot.starts.tolist(), strict=False):
        if (shard.entry.name, shard.entry.removed) not in same:
            live = shard.entry.live()
            for folder in folders.intersection(shard.entry.sources):
                rows |= {shard.keys[at]: first + at for at in shard.span(f"{folder}/", f"{folder}0") if live[at]}
    return rows


def _difference(before: Snapshot, after: Snapshot) -> tuple[dict[str, int], set[str]]:
    """The uploads that were added, with their rows in `after`, and the keys of those that were removed."""
    old, new = _uploads_apart(before, after.manifest), _uploads_apart(after, before.manifest)
    return {key: row for key, row in new.items() if key not in old}, old.keys() - new.keys()


def _only(snapshot: Snapshot, rows: Collection[int]) -> list[ShardEntry]:
    """The shards that hold some rows, with all their other rows removed."""
    wanted = np.zeros(snapshot.starts[-1], bool)
    wanted[list(rows)] = True
    return [shard for shard in snapshot.manifest.only(wanted) if shard.images]


class Rebase:
    """Carries the drafts that a job makes from `base` over to later versions."""

    def __init__(self, job: Job, base: Manifest) -> None:
        self._job, self._base = job, base
        self._listed: dict[str, str] | None = None  # The uploads that the job itself adds: each key's id.

    def _open(self, manifest: Manifest) -> Snapshot:
        return Snapshot(self._job.store, manifest)

    def onto_newest(self, draft: Manifest) -> Manifest | None:
        """The draft with the newest version's uploads, or None if the job must start again from that version."""
        base, newest = self._base, self._job.store.newest()
        if not newest or not newest.last_job <= base.version <= newest.version or newest.profile != draft.profile:
            return None
        if not _folders(base) <= _folders(draft):  # The job moves or forgets them.
            return None
        before, ours, theirs = map(self._open, (base, draft, newest))
        if self._listed is None:
            self._listed = {key: composed(ours.id(row) or "") for key, row in _difference(before, ours)[0].items()}
        added, removed = _difference(before, theirs)
        stale = self._stale(self._listed, {composed(theirs.id(row) or "") for row in added.values()})
        self._base, self._listed = newest, {key: id for key, id in self._listed.items() if key not in stale}

        dropped = np.concatenate([np.arange(0), *(ours.between(key, key + "\0") for key in removed | stale)])
        draft = draft.without(dropped).extended(_only(theirs, added.values()), len(added))
        sources = draft.sources | {folder: newest.sources[folder] for folder in _folders(newest) - _folders(draft)}
        return replace(draft, sources=sources, version=newest.version, run=newest.run, since_job=newest.since_job)

    def _stale(self, listed: Mapping[str, str], written: set[str]) -> set[str]:
        """The listed uploads that a writer has since published itself, replaced or removed.

        One that was added and removed again is in neither version. But a writer deletes its record before it publishes.
        """
        others = [key for key, id in listed.items() if id not in written]
        try:
            found = look_up([*others, *map(record_key, others)], self._job.roots)
        except OSError as error:
            raise SourceError(f"cannot look for the uploads: {cause(error)}") from error
        return listed.keys() - {key for key in others if key in found and record_key(key) in found}
