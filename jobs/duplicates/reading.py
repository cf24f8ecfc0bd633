"""What the workers' children do with the files: look at each one, compare two, and draw one."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from regionmatch.index.copies import Specimen, Verdict, compare, print_of
from regionmatch.index.errors import Error, ImageError, ReadError
from regionmatch.index.images import decode
from regionmatch.index.render import data_uri, jpeg
from regionmatch.index.sources import Standing, is_s3, locate, standing_of
from regionmatch.index.store import Original, read_originals
from regionmatch.jobs.duplicates.matches import FEW

Held = TypeVar("Held")

_PREVIEW_SIDE = 320
_REQUESTS = 16
_HELD = 4  # Decoded files. Pairs come sorted, so one of each pair's files was mostly in the last pair too.


class Look(NamedTuple):
    """What a file holds. Files with the same JPEG tables share `tables`. A family of equal files needs no `print`."""

    standing: Standing
    size: tuple[int, int]
    metadata: int
    tables: int
    print: np.ndarray | None


class Unread(NamedTuple):
    """In place of a verdict: which of a pair's two files could not be read, and why."""

    which: int
    error: Error


def _standing(original: Original) -> Standing | Error:
    try:
        return standing_of(locate(original.key, original.roots), original.position, original.receipt)
    except OSError as error:
        return ReadError(f"cannot read {original.key}: {error.strerror or error}")


def look(items: Sequence[tuple[Original, int]]) -> Iterator[Look | Error]:
    """Check that each file is the one that was indexed. The number is how many contents its family has."""
    originals, prints = [original for original, _ in items], dict[bytes, np.ndarray]()
    remote = any(is_s3(locate(it.key, it.roots)) for it in originals)
    with ThreadPoolExecutor(_REQUESTS) as pool:
        standings = (pool.map if remote else map)(_standing, originals)
        for (original, contents), data, standing in zip(items, read_originals(originals), standings, strict=True):
            if isinstance(data, Error) or isinstance(standing, Error):
                yield next(it for it in (data, standing) if isinstance(it, Error))
                continue
            try:
                specimen = Specimen(data)
                if contents > 1 and original.hash not in prints:
                    prints[original.hash] = print_of(specimen, fine=contents > FEW)
                tables = hash(specimen.coding[1:])
                yield Look(standing, specimen.size, specimen.metadata, tables, prints.get(original.hash))
            except ImageError as error:
                yield error


def judge(pairs: Sequence[tuple[Original, Original]]) -> Iterator[Verdict | Unread | Error]:
    """Each pair's verdict, or an error that may be either file's."""
    recent: dict[Original, None] = {}
    fresh = []  # Knowing which files will not be at hand lets them be read ahead.
    for file in (file for pair in pairs for file in pair):
        fresh += [file] * (file not in recent)
        _use(recent, file, None)
    found, held = read_originals(fresh), dict[Original, Specimen | Error]()
    for pair in pairs:
        first, second = (_use(held, file, held.get(file) or _opened(next(found))) for file in pair)
        if isinstance(first, Error):
            yield Unread(0, first)
        elif isinstance(second, Error):
            yield Unread(1, second)
        else:
            try:
                yield compare(first, second)
            except ImageError as error:
                yield error
            except (MemoryError, cv2.error):  # OpenCV raises its own error when it has no memory.
                yield ReadError("there was not enough memory to compare it")


def _use(held: dict[Original, Held], file: Original, value: Held) -> Held:
    """Hold a file's value as the newest, and let the oldest go."""
    held.pop(file, None)
    held[file] = value
    if len(held) > _HELD:
        del held[next(iter(held))]
    return value


def _opened(data: bytes | Error) -> Specimen | Error:
    try:
        return data if isinstance(data, Error) else Specimen(data)
    except ImageError as error:
        return error


def draw(originals: Sequence[Original]) -> Iterator[str | None]:
    """Each file's picture for an `img` element, or None."""
    for data in read_originals(originals):
        try:
            yield None if isinstance(data, Error) else data_uri(jpeg(decode(data, _PREVIEW_SIDE)))
        except ImageError:
            yield None
