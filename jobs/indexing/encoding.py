"""The task that encodes images into a shard."""

import signal
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from regionmatch.cluster import Died, Result, guarded, step_aside, turn_to
from regionmatch.index.encode import grey_thumbnail
from regionmatch.index.errors import Error, ImageError, ReadError
from regionmatch.index.images import Picture, decode, quieten_libtiff
from regionmatch.index.match import VALUES, Signatures
from regionmatch.index.profiles import Profile
from regionmatch.index.sources import Download, Entries, Roots, read_many
from regionmatch.index.store import (
    Rows,
    ShardEntry,
    Store,
    columns_of,
    computed_values,
    listed_columns,
    write_shard,
)
from regionmatch.jobs.indexing.plan import Inventory


class Encoded(NamedTuple):
    """A task's shard, or None if every image failed, and each failed image's error by its place in the task."""

    shard: ShardEntry | None
    errors: dict[int, Error]


Values = dict[str, Any]
"""One image's packed value in each computed column. Once it is encoded, it also has its `regions`, as bytes.

A URL also has the facts of its `download`.
"""


def _or_error(work: Callable[..., Result], *arguments: Any) -> Result | Error:
    try:
        return work(*arguments)
    except MemoryError:  # Before `ImageError`, since the decoders raise an error that is both.
        return ReadError("there was not enough memory to decode it")
    except ImageError as error:
        return error


_Work = tuple[Picture, Values]


def _decode(profile: Profile, data: bytes) -> _Work:
    picture, header = profile.decode_file(data)
    values = computed_values(header, (data, picture))
    if isinstance(data, Download):
        values["download"] = data.facts
    return picture, values


def _segment(profile: Profile, work: _Work) -> _Work:
    picture, values = work
    values["regions"] = profile.segment(picture)[1].tobytes()
    return work


_Describe = Callable[[list[Picture]], Mapping[str, Iterable[np.ndarray]]]


def _whole_signatures(profile: Profile, pictures: list[Picture]) -> dict[str, Iterable[np.ndarray]]:
    signatures = profile.encode(pictures)[1]
    return {"regions": map(signatures.image, range(len(pictures))), **signatures.extras}


def _together(describe: _Describe, works: Sequence[_Work]) -> Sequence[Values | Error]:
    """Describe pictures together. If that fails, describe each one alone, so that only the bad one fails."""
    columns = _or_error(describe, [picture for picture, _ in works]) if works else {}
    if isinstance(columns, Error):
        return [columns] if len(works) == 1 else [_together(describe, [one])[0] for one in works]
    for name, rows in columns.items():
        for (_, values), row in zip(works, rows, strict=True):
            values[name] = row.tobytes()
    return [values for _, values in works]


def _encode_all(profile: Profile, files: Iterator[bytes | Error], count: int) -> Iterator[Values | Error]:
    """Take a batch through one step at a time, which suits the processor's caches better than a file at a time.

    Segmenting is a step of its own, so that each picture has its own time limit. But queries and uploads call `encode`,
    so a profile that overrides that must do its own work here too.
    """
    in_steps = type(profile).encode is Profile.encode
    describe: _Describe = profile.extras_of if in_steps else partial(_whole_signatures, profile)

    def each(step: Callable[..., _Work], inputs: Iterator[Any], items: range) -> Iterator[_Work | Error]:
        for item in items:
            turn_to(item)
            yield given if isinstance(given := next(inputs), Error) else _or_error(step, profile, given)

    for first in range(0, count, profile.batch):
        items = range(first, min(first + profile.batch, count))
        works = list(each(_decode, files, items))
        if in_steps:
            works = list(each(_segment, iter(works), items))
        turn_to(first)
        described = iter(_together(describe, [one for one in works if not isinstance(one, Error)]))
        yield from [one if isinstance(one, Error) else next(described) for one in works]


@cache
def warm(profile: Profile) -> None:
    """Load or compile the kernels now, so that this does not count against the first image's time limit."""
    quieten_libtiff()
    picture = decode(np.arange(16 * 16 * 3, dtype=np.uint8).reshape(16, 16, 3), profile.size)
    grey_thumbnail(picture)
    profile.encode([picture])


def encode_files(profile: Profile, roots: Roots, entries: Entries, start: int, stop: int) -> Iterator[Values | Error]:
    """The work of a guarded child."""
    warm(profile)
    return _encode_all(profile, read_many(entries.take(np.arange(start, stop)), roots), stop - start)


def rows_of(profile: Profile, images: Inventory, results: list[Values]) -> Rows:
    found = zip(images.entries.keys, results, strict=True)
    entries = images.entries.downloaded({key: values.pop("download") for key, values in found if "download" in values})
    parts = [values.pop("regions") for values in results]
    regions = np.frombuffer(b"".join(parts), profile.dtype).reshape(-1, VALUES + len(profile.columns))
    signatures = Signatures(np.cumsum([0, *map(len, parts)]) // regions[0].nbytes, regions)
    columns = {name: columns_of(profile)[name].unpack([values[name] for values in results]) for name in results[0]}
    rows = Rows(signatures, listed_columns(entries, images.sources) | columns)
    return images.supplied.applied(rows) if images.supplied else rows


def _read_files(roots: Roots, entries: Entries, start: int, stop: int) -> Iterator[bool]:
    return (isinstance(data, bytes) for data in read_many(entries.take(np.arange(start, stop)), roots))


def _blame(run: str, roots: Roots, seconds: float, entry: Entries, death: Died) -> Error:
    """Say why an image ended its process. An `ImageError` is final. A `ReadError` is tried again on the next run."""
    if death.status == -signal.SIGKILL:
        return ReadError("its decoder was killed, most likely for want of memory")
    if guarded(run, partial(_read_files, roots, entry), 1, seconds) != [True]:
        return ReadError(f"it could not be read within {seconds:g} s")
    return ImageError(f"hung its decoder for {seconds:g} s" if death.hung else f"crashed its decoder ({death})")


def encode_shard(store: Store, run: str, profile: Profile, roots: Roots, seconds: float, images: Inventory) -> Encoded:
    """Encode images and write them as a shard. `seconds` is how long one image may take."""
    results = guarded(run, partial(encode_files, profile, roots, images.entries), images.number, seconds)
    errors = {
        at: _blame(run, roots, seconds, images.entries.take([at]), result) if isinstance(result, Died) else result
        for at, result in enumerate(results)
        if isinstance(result, Died | Error)
    }
    good = [at for at in range(images.number) if at not in errors]
    if not good:
        return Encoded(None, errors)
    step_aside()  # So that the child encodes the next batch while this one is written.
    rows = rows_of(profile, images.take(np.array(good)) if errors else images, [results[at] for at in good])
    return Encoded(write_shard(store.files, run, profile, rows), errors)
