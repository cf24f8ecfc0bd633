"""Proposing the pairs that may be edits, on the workers. The keypoints and their orders wait in the scratch place."""

import mmap
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import IO, NamedTuple

import numpy as np

from regionmatch.index.edits import ORDERS, Ballot, Keypoints, near_codes, order_of, partners
from regionmatch.index.errors import Error
from regionmatch.jobs.core import Job, Part, Scratch

_NO_GUESS = np.full((3, 3), np.nan)
_TASK_KEYPOINTS = 1 << 21  # Each takes 52 bytes on the worker that looks for its matches.
_FEW_KEYPOINTS = 1 << 18  # So many are matched sooner than their orders are written and read again.


class Guesses(NamedTuple):
    """Pairs of pictures, (pairs, 2) with the lower number first.

    matrices: (pairs, 3, 3): a guess at the matrix from the second's pixels to the first's, or NaN.
    """

    pairs: np.ndarray
    matrices: np.ndarray

    @property
    def numbers(self) -> np.ndarray:
        """One number for each pair."""
        return self.pairs[:, 0] << 32 | self.pairs[:, 1]

    def take(self, which: np.ndarray) -> "Guesses":
        return Guesses(self.pairs[which], self.matrices[which])

    def matrix(self, at: int) -> np.ndarray | None:
        return None if np.isnan(self.matrices[at, 0, 0]) else self.matrices[at].copy()

    def distinct(self) -> "Guesses":
        """Each pair once, with the first matrix that was guessed for it."""
        order = np.argsort(np.isnan(self.matrices[:, 0, 0]), kind="stable")
        return self.take(order[np.unique(self.numbers[order], return_index=True)[1]])


class _Stored(NamedTuple):
    """A `Ballot` as a task names it."""

    offsets: Part
    spots: Part
    codes: Part
    border: int | None

    def open(self) -> Ballot:
        spots, codes = self.spots.map().view(np.float16), self.codes.map().view(np.uint64)
        return Ballot(self.offsets.map().view(np.int64), spots.reshape(-1, 4), codes.reshape(-1, 2), self.border)


def _sort(stored: _Stored, scratch: Scratch, number: int) -> Part:
    return scratch.put(order_of(stored.open().codes, number).tobytes())


def _propose(stored: _Stored, sorted_: Sequence[Part] | None, few: bool, pictures: np.ndarray) -> Guesses:
    """The likeliest pairs of some ascending pictures. Without the orders that were `sorted_`, it sorts them itself."""
    ballot = stored.open()
    orders = (sorted_[at].map().view(np.uint32) if sorted_ else order_of(ballot.codes, at) for at in range(ORDERS))
    pairs, matrices = [], []
    for picture, nearest in zip(pictures.tolist(), near_codes(ballot, pictures, orders), strict=True):
        for other, guess in partners(ballot, picture, nearest, few):
            pairs.append(sorted([picture, other]))
            matrices.append(_NO_GUESS if guess is None else guess if picture < other else np.linalg.inv(guess))
    return Guesses(np.array(pairs, np.int64).reshape(-1, 2), np.array(matrices).reshape(-1, 3, 3))


def _put(scratch: Scratch, file: IO[bytes]) -> Part:
    file.flush()
    if not file.tell():
        return scratch.put(b"")
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return scratch.put(data)  # type: ignore[arg-type]


class Proposer:
    """Takes each picture's keypoints in turn, or None if it has none. `border` is that of a `Ballot`."""

    def __init__(self, job: Job, keypoints: Iterable[Keypoints | None], pictures: int, border: int | None) -> None:
        self._job, self._offsets = job, np.zeros(pictures + 1, np.int64)
        self._sorted: list[Part] | None = None
        try:
            with ExitStack() as stack:
                spots, codes = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
                for number, found in enumerate(keypoints):
                    self._offsets[number + 1] = self._offsets[number] + (len(found.codes) if found else 0)
                    if found:
                        spots.write(found.spots.astype(np.float16).tobytes())
                        codes.write(found.codes.tobytes())
                scratch = job.scratch if self._offsets[-1] > _FEW_KEYPOINTS else Scratch(None, job.run.id)
                parts = scratch.put(self._offsets.tobytes()), _put(scratch, spots), _put(scratch, codes)
        except OSError as error:
            raise Error(f"cannot keep keypoints in the temporary folder: {error.strerror}; set TMPDIR") from error
        self._stored = _Stored(*parts, border)
        if all(part.is_shared for part in parts):
            job.stage("sorting keypoints", ORDERS, "orders")
            self._sorted = list(job.results(partial(_sort, self._stored, scratch), range(ORDERS), lambda _: 1))

    def _tasks(self, pictures: np.ndarray) -> list[np.ndarray]:
        most = min(_TASK_KEYPOINTS, max(_FEW_KEYPOINTS, self._offsets[-1] // self._job.cluster.threads + 1))
        return np.split(pictures, np.flatnonzero(np.diff(self._offsets[pictures] // most)) + 1)

    def guesses(self, pictures: np.ndarray, few: bool) -> Guesses:
        """The likeliest pairs of one or more ascending pictures, as `partners` finds them."""
        self._job.stage("matching", len(pictures))
        if not (self._sorted and all(part.is_shared for part in self._sorted)):
            return _propose(self._stored, self._sorted, few, pictures).distinct()  # Few, or with no place to share.
        parts = self._job.results(partial(_propose, self._stored, self._sorted, few), self._tasks(pictures), len)
        return Guesses(*map(np.concatenate, zip(*parts, strict=True))).distinct()
