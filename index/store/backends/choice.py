"""Choosing the backend for a location."""

from regionmatch.index.store.backends.disk import Disk
from regionmatch.index.store.backends.files import Files


def open_files(location: str) -> Files:
    """The files at a normalised location."""
    if location.startswith("s3://"):
        from regionmatch.index.store.backends.bucket import Bucket

        return Bucket(location)
    return Disk(location)
