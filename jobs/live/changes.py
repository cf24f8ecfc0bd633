"""One upload or removal, made ready in the caller's thread. Nothing here writes."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from regionmatch.index.errors import Error, Keyword, UsageError
from regionmatch.index.images import as_file, format_of
from regionmatch.index.match import Signatures
from regionmatch.index.profiles import Profile
from regionmatch.index.sources import AnyImage, Entries, UploadRecord, named, new_image_name, source_of
from regionmatch.index.store import (
    Rows,
    Snapshot,
    attributes_of,
    checked_attributes,
    columns_of,
    computed_values,
    listed_columns,
    shard_files,
)

LONGEST_ID = 512
_EXTENSIONS = {"JPEG": "jpg", "TIFF": "tif", "HEIF": "heic"}


class Addition(NamedTuple):
    """An image's file and record, and its row under `profile`, without the columns that come from saving it."""

    data: bytes
    record: UploadRecord
    profile: Profile
    row: Rows


class Change(NamedTuple):
    """What is to happen to an id. With no `addition` it is removed."""

    id: str
    addition: Addition | None = None


def checked_id(id: object) -> str:
    if isinstance(id, bool) or not isinstance(id, str | int | np.integer):
        raise UsageError(f"an id is text, such as 'SKU-1', not a {type(id).__name__}")
    text = "".join(str(id))  # A plain `str`, whatever subclass was given.
    if not text.strip() or len(text) > LONGEST_ID:
        raise UsageError(f"an id has from 1 to {LONGEST_ID} characters and is not blank; this one has {len(text):,}")
    if re.search("[\0-\x1f\x7f\ud800-\udfff]", text):
        raise UsageError(f"the id {text!r} has a control character, or a byte that is not UTF-8; choose another")
    return text


def _given_extras(profile: Profile, vector: ArrayLike | None) -> dict[str, np.ndarray]:
    if vector is None and profile.given:
        raise UsageError("this store's vectors are your own; give the image's ", Keyword("vector"))
    if vector is not None and not profile.given:
        raise UsageError("this store takes no vectors from its users; leave out ", Keyword("vector"))
    return (
        {}
        if vector is None
        else {name: profile.accept(name, [vector], lambda _: "the vector") for name in profile.given}
    )


def warm(snapshot: Snapshot) -> None:
    """Load all that an upload needs, so that the first is as quick as the others. That one reports any fault."""
    profile, image = snapshot.profile, np.arange(16 * 16 * 3, dtype=np.uint8).reshape(16, 16, 3)
    vector = next((np.ones(profile.extras[name].width) for name in profile.given), None)
    with suppress(Error):
        if addition := prepared(snapshot, image, "-", None, vector).addition:
            listed = listed_columns(Entries.of([("-", 0, 0, -1)]), ["-"])
            shard_files("-", profile, addition.row._replace(columns={**listed, **addition.row.columns}))


def prepared(
    snapshot: Snapshot, image: AnyImage, id: str, attributes: Mapping[str, Any] | None, vector: ArrayLike | None
) -> Change:
    """Check and encode an upload. It is encoded from the bytes that will be saved, so that a rebuild agrees."""
    profile, id = snapshot.profile, checked_id(id)
    values = checked_attributes({} if attributes is None else attributes, attributes_of(snapshot).own)
    given = _given_extras(profile, vector)
    with named(image):
        data = as_file(source_of(image, snapshot.roots))
        picture, header = profile.decode_file(data)
        offsets, regions, extras, *_ = profile.encode([picture])[1]
    computed = computed_values(header, (data, picture))
    columns = {name: columns_of(profile)[name].unpack([value]) for name, value in computed.items()}
    kind = str(format_of(data))
    numbers = None if vector is None else np.asarray(vector, float).ravel().tolist()
    record = UploadRecord(id, new_image_name(id, _EXTENSIONS.get(kind, kind.lower())), values, numbers)
    return Change(
        id, Addition(data, record, profile, Rows(Signatures(offsets, regions), {**columns, **extras, **given}))
    )
