"""Many rows' keys and ids."""

import numpy as np

from regionmatch.index.store import Snapshot

_DENSE = 16  # Decoding all of a shard's names is quicker than looking up one in so many.


def names_of(snapshot: Snapshot, rows: np.ndarray) -> tuple[list[str], list[str | None]]:
    """The keys and the ids of some ascending rows."""
    keys: list[str] = []
    ids: list[str | None] = []
    parts = np.split(rows, np.searchsorted(rows, snapshot.starts[1:-1]))
    for shard, first, part in zip(snapshot.shards, snapshot.starts, parts, strict=False):
        if places := (part - first).tolist():
            dense = len(places) * _DENSE > shard.entry.rows
            own_keys, own_ids = (texts.all() if dense else texts for texts in (shard.keys, shard.ids))
            keys += [own_keys[place] for place in places]
            ids += [own_ids[place] or None for place in places]
    return keys, ids
