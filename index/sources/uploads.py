"""A folder of uploads: how its files are named, and listing it as a source.

    regionmatch-uploads/regionmatch.json          shows that the folder is mounted
    regionmatch-uploads/records/DIGEST.json       an id's image, attributes and vector; replaced whole
    regionmatch-uploads/records/DIGEST.removing   shows that the record was deleted on purpose, until that is published
    regionmatch-uploads/images/DIGEST-RANDOM.jpg  the bytes that were given; never changed

DIGEST is a hash of the id. Only the records say what the folder holds: an image that none of them names is left over.
"""

import hashlib
import json
import os
import re
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from regionmatch.index.errors import Error, SourceError
from regionmatch.index.sources import objects
from regionmatch.index.sources.archives import archives_of
from regionmatch.index.sources.disk import cause
from regionmatch.index.sources.entries import Entries, Listing
from regionmatch.index.sources.locations import Roots, composed, is_s3, locate, normalise
from regionmatch.index.sources.lookup import look_up
from regionmatch.index.sources.reading import read_many
from regionmatch.index.sources.rules import MARKER, UPLOADS

REMOVING = ".removing"

_IMAGE = re.compile(r"images/([0-9a-f]{32})-[0-9a-f]{12}\.[a-z]{3,4}")
_RECORD = re.compile(r"[0-9a-f]{32}\.json")


class UploadRecord(NamedTuple):
    """`image` is the name of the image's file within the folder."""

    id: str
    image: str
    attributes: dict[str, Any]
    vector: list[float] | None

    def dump(self) -> bytes:
        return json.dumps(self._asdict(), ensure_ascii=False).encode() + b"\n"

    @classmethod
    def load(cls, data: bytes) -> "UploadRecord | None":
        """The record in a file, or None if the file is damaged."""
        with suppress(ValueError, TypeError, AttributeError):
            record = cls(**json.loads(data))
            if record_beside(record.image) == record_name(record.id) and isinstance(record.attributes, dict):
                return record
        return None


def _digest(id: str) -> str:
    return hashlib.sha256(composed(id).encode()).hexdigest()[:32]


def record_name(id: str) -> str:
    return f"records/{_digest(id)}.json"


def removal_note(record: str) -> str:
    """The name or key of the note that a writer leaves beside a record while it removes that upload."""
    return record.removesuffix(".json") + REMOVING


def new_image_name(id: str, extension: str) -> str:
    return f"images/{_digest(id)}-{secrets.token_hex(6)}.{extension}"


def record_beside(image: str) -> str | None:
    """The name of the record that could name an image. None if no writer gives an image that name."""
    return f"records/{named[1]}.json" if (named := _IMAGE.fullmatch(image)) else None


def is_uploads(location: str) -> bool:
    return location.endswith(f"/{UPLOADS}")


def uploads_in(folder: str | os.PathLike[str], roots: Roots) -> str:
    """The source that holds the uploads of a folder or prefix that a user names."""
    location = normalise(folder, roots)
    return location if is_uploads(location) else normalise(f"{location.rstrip('/')}/{UPLOADS}", roots)


def record_key(key: str) -> str:
    """The key of the record that goes with an upload's key."""
    folder, images, name = key.rsplit("/", 2)
    return f"{folder}/{record_beside(f'{images}/{name}')}"


def read_records(keys: Iterable[str], roots: Roots) -> Iterator[UploadRecord]:
    """The records at some keys, but for those that a writer has deleted."""
    entries = Entries.of((key, 0, 0, -1) for key in keys)
    for at, (key, data) in enumerate(zip(entries.keys, read_many(entries, roots), strict=True)):
        if isinstance(data, Error):
            if not look_up([key], roots):
                continue
            [data] = read_many(entries.take([at]), roots)  # It may have been deleted and written again.
        if isinstance(data, Error):
            raise SourceError(f"cannot read the upload's record {key}: ", data)
        if not (record := UploadRecord.load(data)) or not key.endswith(record_name(record.id)):
            raise SourceError(f"the upload's record {key} is damaged; add that image again, or delete the record")
        yield record


def _record_names(place: str) -> list[str]:
    if is_s3(place):
        return [url.rpartition("/")[2] for url, *_ in objects.list_objects(f"{place}/records")]
    with suppress(FileNotFoundError):
        return os.listdir(f"{place}/records")
    return []


def list_uploads(location: str, roots: Roots = ()) -> Listing:
    """The uploads in a folder, which may be none. An image whose file is missing is listed with size −1."""
    place = locate(location, roots)
    try:
        if not look_up([f"{location}/{MARKER}"], roots):
            raise SourceError(f"the uploads at {place} are not there; check the path, and that it is mounted")
        names = sorted(set(filter(_RECORD.fullmatch, _record_names(place))))
        read = read_records((f"{location}/records/{name}" for name in names), roots)
        records = {f"{location}/{record.image}": record for record in read}
        rows = look_up(records, roots)
    except OSError as error:
        raise SourceError(f"cannot list the uploads at {place}: {cause(error)}") from error
    entries = Entries.of(rows.get(key, (key, -1, 0, -1)) for key in records)
    return Listing(
        location,
        "uploads",
        entries._replace(ids=[record.id for record in records.values()]),
        Counter(),
        [],
        [],
        attributes={key: record.attributes for key, record in records.items()},
        vectors={key: record.vector for key, record in records.items() if record.vector},
    )


def uploads_inside(listing: Listing, roots: Roots) -> list[str]:
    """The folders of uploads that a listing passed over. Each is a source of its own."""
    return [normalise(folder, roots) for folder in listing.passed if is_uploads(folder) and not archives_of(folder)]
