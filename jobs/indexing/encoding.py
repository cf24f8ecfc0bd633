"""The tasks that read images: hashing them, and encoding them into a shard."""

import signal
from collections.abc import Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import xxhash

from regionmatch.cluster import Died, guarded
from regionmatch.index.encode import grey_thumbnail
from regionmatch.index.errors import Error, ImageError, ReadError
from regionmatch.index.images import decode
from regionmatch.index.match import VALUES, Signatures
from regionmatch.index.profiles import Profile
from regionmatch.index.sources import Entries, Roots, read_many
from regionmatch.index.store import Rows, ShardEntry, Store, write_shard
from regionmatch.jobs.indexing.plan import Images


class Encoded(NamedTuple):
    """A task's shard, if any image was fit for it, and the errors of the others, by their place in the task."""

    shard: ShardEntry | None
    errors: dict[int, Error]


def hash_files(roots: Roots, task: tuple[np.ndarray, Entries]) -> np.ndarray:
    """(files, 16) uint8: each file's hash, or zeros where it cannot be read."""
    digests = [
        bytes(16) if isinstance(data, Error) else xxhash.xxh3_128_digest(data) for data in read_many(task[1], roots)
    ]
    return np.frombuffer(b"".join(digests), np.uint8).reshape(-1, 16)


def _describe(profile: Profile, image: Any) -> tuple[bytes, bytes, bytes]:
    """An image's thumbnail, moments and regions, as bytes, which pickle far faster than arrays."""
    picture = decode(image, profile.size)
    signature = profile.encode([picture])[1]
    return grey_thumbnail(picture).tobytes(), signature.extras["moments"].tobytes(), signature.regions.tobytes()


@cache
def _warm(profile: Profile) -> None:
    """Load or compile the kernels, which is not to count against the first image's time."""
    _describe(profile, np.arange(16 * 16 * 3, dtype=np.uint8).reshape(16, 16, 3))


def _encode_one(profile: Profile, data: bytes | Error) -> tuple[bytes, ...] | Error:
    if isinstance(data, Error):
        return data
    try:
        return xxhash.xxh3_128_digest(data), *_describe(profile, data)
    except ImageError as error:
        return error
    except MemoryError:
        return ReadError("there was not enough memory to decode it")


def encode_files(profile: Profile, roots: Roots, entries: Entries, start: int, stop: int) -> Iterator[Any]:
    """The work of a guarded child."""
    _warm(profile)
    return map(partial(_encode_one, profile), read_many(entries.take(np.arange(start, stop)), roots))


def _rows(profile: Profile, images: Images, results: list[tuple[bytes, ...]]) -> Rows:
    hashes, thumbnails, moments, regions = zip(*results, strict=True)

    def table(parts: tuple[bytes, ...], dtype: str, width: int) -> np.ndarray:
        return np.frombuffer(b"".join(parts), dtype).reshape(-1, width)

    joined = table(regions, profile.dtype, VALUES + len(profile.columns))
    signatures = Signatures(np.cumsum([0, *map(len, regions)]) // joined[0].nbytes, joined)
    columns = table(hashes, "u1", 16), table(thumbnails, "u1", len(thumbnails[0])), table(moments, "f2", 6)
    return Rows(images.entries, images.sources, *columns, signatures)


def _read_files(roots: Roots, entries: Entries, start: int, stop: int) -> Iterator[bool]:
    return (isinstance(data, bytes) for data in read_many(entries.take(np.arange(start, stop)), roots))


def _blame(run: str, roots: Roots, seconds: float, entry: Entries, death: Died) -> Error:
    """Why an image ended its child. Only what is the image's own fault keeps it from being tried on the next run."""
    if death.status == -signal.SIGKILL:
        return ReadError("its decoder was killed, most likely for want of memory")
    if guarded(run, partial(_read_files, roots, entry), 1, seconds) != [True]:
        return ReadError(f"it could not be read within {seconds:g} s")
    return ImageError(f"hung its decoder for {seconds:g} s" if death.hung else f"crashed its decoder ({death})")


def encode_shard(store: Store, run: str, profile: Profile, roots: Roots, seconds: float, images: Images) -> Encoded:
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
    rows = _rows(profile, images.take(np.array(good)), [results[at] for at in good])
    return Encoded(write_shard(store.files, run, profile, rows), errors)
