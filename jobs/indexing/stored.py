"""What a version holds, in the form that planning takes."""

import numpy as np

from regionmatch.index.store import Snapshot, map_arrays
from regionmatch.jobs.indexing.plan import Inventory


def stored_images(snapshot: Snapshot) -> Inventory:
    """The live images, without their signatures."""
    map_arrays(snapshot.shards, ("keys", "ids", "files", "identities", "sources"))
    parts = []
    for shard, first in zip(snapshot.shards, snapshot.starts, strict=False):
        images = Inventory(shard.entries(), shard.array("sources").tolist(), np.arange(first, first + shard.entry.rows))
        parts.append(images.take(shard.entry.live()) if shard.entry.removed else images)
    return Inventory.join(parts)


def unfilled_rows(snapshot: Snapshot) -> np.ndarray:
    """(images,) bool: the live images whose rows lack a column, or have not been checked against this decoder."""
    map_arrays(snapshot.shards, ["revision"])
    return np.concatenate([np.zeros(0, bool), *(shard.unfilled() for shard in snapshot.shards)])[snapshot.live]
