"""Telling what a writer removes during a run from what is lost or damaged."""

import numpy as np

from regionmatch.index.errors import SourceError
from regionmatch.index.sources import Roots, cause, is_uploads, look_up, read_records, record_key, removal_note
from regionmatch.index.store import FailureEntry, Snapshot, Store
from regionmatch.jobs.core import Job
from regionmatch.jobs.indexing.plan import Inventory


def withdrawn(store: Store, roots: Roots, gone: Inventory) -> np.ndarray:
    """(gone,) bool: the uploads that a writer has removed or replaced, or had begun to.

    Until a writer has published the change, the id has a new record or a note of its removal. After that, the image is
    not in the newest version. Any other upload has lost its record.
    """
    found = np.array([is_uploads(source) for source in gone.sources], bool)
    if found.any():
        keys = gone.take(found).entries.keys
        records = list(map(record_key, keys))
        try:
            present = look_up([*records, *map(removal_note, records)], roots)
        except OSError as error:
            raise SourceError(f"cannot look for the uploads: {cause(error)}") from error
        newest = Snapshot(store, store.latest())
        found[found] = [
            record in present or removal_note(record) in present or not len(newest.between(key, key + "\0"))
            for key, record in zip(keys, records, strict=True)
        ]
    return found


def still_uploaded(job: Job, failures: list[FailureEntry]) -> list[FailureEntry]:
    """The failures, without those of uploads that were removed or replaced before they could be read."""
    keys = [failure.key for failure in failures if is_uploads(failure.source)]
    current = {record.image.rpartition("/")[2] for record in read_records(map(record_key, keys), job.roots)}
    return [it for it in failures if not is_uploads(it.source) or it.key.rpartition("/")[2] in current]
