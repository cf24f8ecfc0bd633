"""What a version holds, in the form that planning takes."""

import numpy as np

from regionmatch.index.store import Snapshot, map_arrays
from regionmatch.jobs.indexing.plan import Images


def stored_images(snapshot: Snapshot) -> Images:
    """The live images, without their signatures."""
    map_arrays(snapshot.shards, ("keys", "ids", "files", "sources"))
    parts = []
    for shard, first in zip(snapshot.shards, snapshot.starts, strict=False):
        images = Images(shard.entries(), shard.sources(), np.arange(first, first + shard.entry.rows))
        parts.append(images.take(shard.entry.live()) if shard.entry.removed else images)
    return Images.join(parts)
