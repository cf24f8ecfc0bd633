"""What a store holds, to compare with another's."""

import hashlib

from regionmatch.index.store.snapshot import Snapshot
from regionmatch.index.store.store import Store


def contents(location, source):
    """For each image, by its key within the source, a hash of its signature and of all else that was computed."""
    store = Store(location)
    snapshot = Snapshot(store, store.latest())
    keys = [key for shard in snapshot.shards for key in shard.keys.all()]
    offsets, regions, _ = snapshot.signatures(snapshot.rows)
    columns = [snapshot.column(name, snapshot.rows) for name in ("hashes", "moments", "thumbnails")]
    found = {}
    for at, row in enumerate(snapshot.rows):
        parts = [regions[offsets[at] : offsets[at + 1]], *(column[at] for column in columns)]
        found[keys[row].removeprefix(f"{source}/")] = hashlib.sha256(b"".join(map(bytes, parts))).hexdigest()
    assert len(found) == snapshot.images
    return found
