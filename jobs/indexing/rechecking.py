"""Noticing a file that was replaced by another of the same size and time.

Such a file has another inode or change time than its row, so it is hashed. But `chmod`, a new hard link or a restored
backup also change those. Then the hash is the row's, and the row stays. The file's new identity is noted in
`rechecked.bin`, so that later runs need not hash it again. That file belongs to no version, and may be lost or damaged.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import xxhash

from regionmatch.index.errors import StoreError
from regionmatch.index.sources import Parcel
from regionmatch.index.store import Store
from regionmatch.jobs.core import Shelf
from regionmatch.jobs.indexing.batches import Desk
from regionmatch.jobs.indexing.hashing import as_digests
from regionmatch.jobs.indexing.plan import Inventory
from regionmatch.jobs.indexing.repeats import Sieve

NOTES = "rechecked.bin"


def notes_for(shelf: Shelf, doubted: Inventory) -> tuple[np.ndarray, np.ndarray]:
    """Each row's hash, and a uint64 digest of the fact that its file has this hash with its new identity."""
    entries, hashes = doubted.entries, shelf.open().column("hashes", shelf.local(doubted.rows))
    numbers = np.column_stack([entries.files.astype("<u8"), entries.identities[:, 1:]]).astype("<u8", order="C")
    facts = np.column_stack([numbers.view(np.uint8), hashes])
    return as_digests(hashes), np.array([xxhash.xxh3_64_intdigest(fact.tobytes()) for fact in facts], "<u8")


def _read(store: Store) -> np.ndarray:
    with suppress(StoreError, ValueError):
        return np.frombuffer(store.files.read(NOTES), "<u8")
    return np.zeros(0, "<u8")


def noted(shelf: Shelf, doubted: Inventory) -> np.ndarray:
    """(doubted,) bool: those whose files an earlier run has found to have the bytes of their rows."""
    if not doubted.number:
        return np.zeros(0, bool)
    notes, earlier = notes_for(shelf, doubted)[1], _read(shelf.store)
    return np.isin(notes, earlier[Sieve(notes).places(earlier)])


def add_notes(store: Store, most: int, _: Desk, notes: Sequence[Parcel[np.ndarray]]) -> None:
    """The older notes may serve other sources or other machines, so they stay while there is room."""
    with suppress(StoreError):
        store.files.replace(NOTES, np.concatenate([*(parcel() for parcel in notes), _read(store)])[:most].tobytes())
