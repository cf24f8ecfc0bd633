"""Publishing some changes as one version.

1. Read the newest version, and refuse the changes that it does not allow.
2. Save the others' records in the folder of uploads, which has their images already. Meanwhile, write their pack.
3. Publish. After a lost race, read the newest version, and repeat step 2 with the records that have been overwritten.
4. Delete the images that were refused, replaced or removed.

Step 2 always comes between reading a version and publishing the next. So the last writer to publish is also the last
to have saved, and the folder and the store agree.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import ConflictError, Error, StoreError, UnknownKeyError
from regionmatch.index.profiles import Profile
from regionmatch.index.search import Follower, newest_snapshot
from regionmatch.index.sources import Roots, composed
from regionmatch.index.store import (
    Manifest,
    Precedence,
    Rows,
    Shard,
    Snapshot,
    SourceEntry,
    Store,
    attributes_of,
    check_names,
    columns_from,
    give_way,
    listed_columns,
    name_for_version,
    version_named,
    write_pack,
)
from regionmatch.jobs.core import RACES
from regionmatch.jobs.live.changes import Addition, Change
from regionmatch.jobs.live.folder import UploadFolder

_FEW_ROWS = 48  # A pack this small costs little more to write again than an empty one.
_GROWTH = 3  # Each of a writer's packs has this many times the rows of the next.
_MOST_ROWS = 2048  # Merging more would delay the answers, so that is left to tidying.
_PATIENCE = 2  # Races lost before asking for a turn.


class Published(NamedTuple):
    """A change: the image's `id` and `key`, the `version` that has it, and whether the id `existed` before."""

    id: str
    key: str
    version: int
    existed: bool


def live_rows(shard: Shard, live: np.ndarray) -> Rows:
    return shard.rows() if live.all() else shard.rows().take(np.flatnonzero(live))


class Committer:
    """Only one thread may use it at a time. `profile` is for a store that has no version yet."""

    def __init__(self, store: Store, folder: UploadFolder, roots: Roots, profile: Profile) -> None:
        self._folder, self._profile, self._lapsed = folder, profile, b""
        self._follower: Follower[Snapshot] = Follower(store, roots, 0, self._open)

    @property
    def snapshot(self) -> Snapshot:
        """The version that was last read or published. Any thread may ask."""
        return self._follower.opened

    def newest(self) -> Snapshot:
        return self._follower.newest()

    def _open(self, store: Store, roots: Roots, earlier: Snapshot | None) -> Snapshot:
        if (earlier and earlier.manifest.version) or store.version():
            return newest_snapshot(store, roots, earlier)
        return Snapshot(store, Manifest(self._profile.record()), roots)

    def _is_ours(self, key: str) -> bool:
        return key.startswith(f"{self._folder.location}/")

    def _uploads(self, snapshot: Snapshot, id: str) -> dict[str, int]:
        """The row of the upload with an id, by its key."""
        return {key: row for row in snapshot.rows_with_id(id) if self._is_ours(key := snapshot.key(row))}

    def _key_before(self, snapshot: Snapshot, change: Change) -> str | None:
        """The key of the upload that a change replaces or removes. Raises if the id is not ours to change."""
        id = change.id
        keys = sorted(map(snapshot.key, snapshot.rows_with_id(id)), key=self._is_ours)
        if keys and not self._is_ours(keys[0 if change.addition else -1]):
            raise ConflictError(f"the id {id!r} is that of {keys[0]}, which is not an upload here; change it there")
        if not keys and (id.startswith("/") or "://" in id) and len(rows := snapshot.between(id, id + "\0")):
            own = snapshot.id(rows[0]) if self._is_ours(id) else None
            raise ConflictError(f"{id} is an image's key; " + (f"give its id, {own!r}" if own else "it is no upload"))
        if not keys and not change.addition and (record := self._folder.record(id)):
            return self._folder.key(record)  # Its writer was killed before it published.
        return keys[-1] if keys else None

    def _judge(
        self, snapshot: Snapshot, changes: Sequence[Change]
    ) -> tuple[list[Published | Error], dict[str, Change]]:
        """Each change's outcome, as if they came one by one; and the last accepted change to each id."""
        outcomes: list[Published | Error] = []
        last: dict[str, Change] = {}
        names = set(attributes_of(snapshot).own)
        for change in changes:
            try:
                if change.addition and change.addition.profile != snapshot.profile:
                    raise StoreError("the store has another profile now; add the image again")
                if earlier := last.get(composed(change.id)):
                    before = earlier.addition and self._folder.key(earlier.addition.record)
                else:
                    before = self._key_before(snapshot, change)
                if not (key := self._folder.key(change.addition.record) if change.addition else before):
                    raise UnknownKeyError(f"the store has no upload with the id {change.id!r}")
                if change.addition and (new := change.addition.record.attributes.keys() - names):
                    check_names(names | new)  # Each was checked alone, but together they may be too many.
                    names |= new
            except Error as error:
                outcomes.append(error)
            else:
                outcomes.append(Published(change.id, key, 0, bool(before)))
                last[composed(change.id)] = change
        return outcomes, last

    def commit(self, changes: Sequence[Change]) -> list[Published | Error]:
        """Each change's outcome. If this raises, the next `index` of the folder may still apply some of them."""
        last: dict[str, Change] = {}
        try:
            self._lapsed = give_way(self._follower.store, self._lapsed)
            snapshot = self.newest()
            outcomes, last = self._judge(snapshot, changes)
        finally:
            written = {self._folder.key(change.addition.record) for change in changes if change.addition}
            self._folder.discard(written - set(self._keys(last).values()))
        if not last:
            return outcomes
        superseded = {outcome.key for outcome in outcomes if isinstance(outcome, Published)}
        first, unsaved = self._keys(last), last
        with Precedence(snapshot.store) as turn:
            for lost in range(1, RACES + 1):
                rows = {key: row for id in last for key, row in self._uploads(snapshot, id).items()}
                superseded |= {*rows, *self._keys(last).values()}
                with self._folder.saving(unsaved.values()):
                    manifest = self._next(snapshot, list(rows.values()), last)
                if snapshot.store.publish(manifest):
                    break
                if lost >= _PATIENCE:
                    turn.ask()
                else:
                    self._lapsed = give_way(snapshot.store, self._lapsed)
                if (newer := self.newest()).profile != snapshot.profile:
                    raise StoreError("the store has another profile now; add the image again")
                snapshot, unsaved = newer, self._folder.undone(last)
                last = last | unsaved
            else:
                raise StoreError(f"others published first {RACES} times; try again")
        published = Snapshot(snapshot.store, manifest, snapshot.roots, snapshot)
        published.pin()
        self._follower.hold(published, manifest.version)
        kept = {first[id]: key for id, key in self._keys(last).items()}
        self._folder.discard(superseded - set(kept.values()), last.keys() - first.keys())
        return [
            it._replace(version=manifest.version, key=kept.get(it.key, it.key)) if isinstance(it, Published) else it
            for it in outcomes
        ]

    def _keys(self, changes: Mapping[str, Change]) -> dict[str, str]:
        return {id: self._folder.key(it.addition.record) for id, it in changes.items() if it.addition}

    def _rows(self, snapshot: Snapshot, additions: list[Addition]) -> Rows:
        records = [addition.record for addition in additions]
        rows = Rows.join([addition.row for addition in additions])
        listed = listed_columns(self._folder.entries(records), [self._folder.location] * len(records))
        attributes = columns_from([record.attributes for record in records], attributes_of(snapshot).own)
        return rows._replace(columns={**listed, **rows.columns}).with_attributes(attributes)

    def _next(self, snapshot: Snapshot, removed: list[int], changes: Mapping[str, Change]) -> Manifest:
        """The next version. Its new pack takes in the smallest of the earlier ones, which keeps them few."""
        base, name = snapshot.manifest, name_for_version(snapshot.manifest.version + 1)
        draft = base.without(np.array(removed, np.int64))
        if additions := [change.addition for change in changes.values() if change.addition]:
            shards, parts, count = list(draft.shards), [self._rows(snapshot, additions)], len(additions)
            opened = {shard.entry.name: shard for shard in snapshot.shards}
            while shards and version_named(shards[-1].name):
                if shards[-1].images >= min(max(_FEW_ROWS, _GROWTH * count), _MOST_ROWS):
                    break
                entry = shards.pop()
                parts.append(live_rows(opened[entry.name], entry.live()))
                count += entry.images
            pack = write_pack(snapshot.store.files, name, snapshot.profile, Rows.join(parts))
            draft = replace(draft, shards=shards).extended([pack], len(additions))
        draft = replace(draft, sources=draft.sources | {self._folder.location: SourceEntry("uploads", [])})
        return draft.next(name, base.since_job + 1, base.streak + 1)
