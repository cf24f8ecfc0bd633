"""Noticing a file that was replaced by another of the same size and time.

Such a file has another inode or change time than its row, so it is hashed. But `chmod`, a new hard link or a restored
backup also change those. Then the hash is the row's, and the row stays. The file's new identity is noted in
`rechecked.bin`, so that later runs need not hash it again. That file belongs to no version, and may be lost or damaged.
"""

from contextlib import suppress

import numpy as np
import xxhash

from regionmatch.index.errors import StoreError
from regionmatch.index.sources import Entries
from regionmatch.index.store import Snapshot
from regionmatch.jobs.core import Job
from regionmatch.jobs.indexing.plan import Inventory
from regionmatch.jobs.indexing.reuse import as_digests, hash_all

NOTES = "rechecked.bin"


def _notes_for(entries: Entries, hashes: np.ndarray) -> np.ndarray:
    """(files,) uint64: for each file, a digest of the fact that with this identity it has this hash."""
    numbers = np.column_stack([entries.files.astype("<u8"), entries.identities[:, 1:]]).astype("<u8", order="C")
    facts = np.column_stack([numbers.view(np.uint8), hashes])
    return np.array([xxhash.xxh3_64_intdigest(fact.tobytes()) for fact in facts], "<u8")


def replaced_files(job: Job, snapshot: Snapshot, doubted: Inventory) -> Inventory:
    """Of some stored images whose files have another identity, return those that have other bytes or cannot be read."""
    if not doubted.number:
        return doubted
    noted, hashes = np.zeros(0, "<u8"), snapshot.column("hashes", doubted.rows)
    with suppress(StoreError, ValueError):
        noted = np.frombuffer(job.store.files.read(NOTES), "<u8")
    notes = _notes_for(doubted.entries, hashes)
    same = np.isin(notes, noted)
    if len(unknown := np.flatnonzero(~same)):
        same[unknown] = hash_all(job, doubted.entries.take(unknown)) == as_digests(hashes[unknown])
    if job.run.begun and same[unknown].any():
        # The older notes may serve other sources or other machines, so they stay while there is room.
        kept = np.concatenate([notes[same], noted[~np.isin(noted, notes)]])[: 3 * snapshot.images]
        with suppress(StoreError):
            job.store.files.replace(NOTES, kept.tobytes())
    return doubted.take(~same)
