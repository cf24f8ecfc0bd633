"""Finding the images that were made from one another: keypoints propose pairs, and the pixels confirm them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from regionmatch.cluster import Died
from regionmatch.index.edits import (
    ORDERS,
    Ballot,
    Finding,
    Keypoints,
    NearCodes,
    Outline,
    Scene,
    add_matches,
    find_keypoints,
    judge,
    no_matches,
    partners,
)
from regionmatch.index.errors import Error, ImageError
from regionmatch.index.store import Original, read_originals
from regionmatch.jobs.core import Job
from regionmatch.jobs.duplicates.stores import Stores
from regionmatch.jobs.duplicates.workers import on_workers

Guesses = dict[tuple[int, int], np.ndarray | None]


class Edit(NamedTuple):
    """Image `second` was made from `first`, as far as their pixels tell. `outline` is where it lies in `first`."""

    first: int
    second: int
    changes: list[str]
    outline: Outline


class Edits(NamedTuple):
    """The edits, and the images whose files could not be read."""

    found: list[Edit]
    unchecked: set[int]


class _Pair(NamedTuple):
    """Two images, with a guess at the matrix from the second's pixels to the first's."""

    first: Original
    second: Original
    guess: np.ndarray | None


class _Unread(NamedTuple):
    """Which of a pair's files could not be read."""

    first: bool
    second: bool


def _scenes(originals: Sequence[Original]) -> Iterator[Scene | Error]:
    for data in read_originals(originals):
        try:
            yield data if isinstance(data, Error) else Scene.of(data)
        except ImageError as error:
            yield error


def _describe(originals: Sequence[Original]) -> Iterator[Keypoints | Error]:
    """Each file's keypoints."""
    return (scene if isinstance(scene, Error) else find_keypoints(scene) for scene in _scenes(originals))


def _confirm(pairs: Sequence[_Pair]) -> Iterator[Finding | _Unread | None]:
    """Each pair's finding. A file is read and decoded once, and kept until its last pair."""
    last = {file: at for at, pair in enumerate(pairs) for file in pair[:2]}
    scenes, held = _scenes(list(last)), dict[Original, Scene | Error]()
    for at, pair in enumerate(pairs):
        files = pair[:2]
        held |= {file: next(scenes) for file in files if file not in held}
        first, second = (held.pop(file) if last[file] == at else held[file] for file in files)
        if isinstance(first, Error) or isinstance(second, Error):
            yield _Unread(isinstance(first, Error), isinstance(second, Error))
        else:
            yield judge(first, second, pair.guess)


class _EditSearch:
    """The steps of one run. It counts images by their place in `images`, which holds their numbers in `stores`."""

    def __init__(self, job: Job, stores: Stores, images: np.ndarray) -> None:
        self.job, self.stores, self.images = job, stores, images
        self.unchecked: set[int] = set()
        self.findings: dict[tuple[int, int], Finding] = {}

    def image(self, place: int) -> int:
        return int(self.images[place])

    def original(self, place: int) -> Original:
        return self.stores.original(self.image(place))

    def ballot(self) -> Ballot:
        total = len(self.images)
        self.job.stage("describing", total)
        spots, codes, offsets = bytearray(), bytearray(), [0]  # They grow in place; joining arrays would double them.
        early: dict[int, Keypoints | Error | Died] = {}
        originals = map(self.original, range(total))
        for number, result in on_workers(self.job, _describe, originals, total):
            early[number] = result
            while (due := len(offsets) - 1) in early:
                if isinstance(found := early.pop(due), Keypoints):
                    spots.extend(found.spots.astype(np.float16).tobytes())
                    codes.extend(found.codes.tobytes())
                    offsets.append(offsets[-1] + len(found.codes))
                else:
                    self.unchecked.add(due)
                    offsets.append(offsets[-1])
        camps = np.arange(total) if self.stores.other is None else self.images >= self.stores.offset
        return Ballot(
            np.array(offsets),
            np.frombuffer(spots, np.float16).reshape(-1, 4),
            np.frombuffer(codes, np.uint64).reshape(-1, 2),
            camps.astype(np.int32),
        )

    def confirm(self, stage: str, guesses: Guesses) -> None:
        """Check some pairs, in an order that keeps an image's pairs together."""
        if not guesses:
            return
        pairs, total = np.array(list(guesses)), len(self.images)
        graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (total, total)).tocsr()
        places = np.sort(np.argsort(reverse_cuthill_mckee(graph))[pairs])
        ordered = [(first, second) for first, second in pairs[np.lexsort(places.T)].tolist()]
        self.job.stage(stage, len(ordered), "pairs")
        items = (_Pair(self.original(pair[0]), self.original(pair[1]), guesses[pair]) for pair in ordered)
        for at, result in on_workers(self.job, _confirm, items, len(ordered)):
            if isinstance(result, Finding):
                self.findings[ordered[at]] = result
            elif result is not None:
                self.unchecked.update(compress(ordered[at], (True, True) if isinstance(result, Died) else result))

    def edits(self) -> Iterator[Edit]:
        """Where the pixels do not tell which image is the original, the older file is."""
        for (first, second), finding in sorted(self.findings.items()):
            if (finding.lead or self.original(second).stamp - self.original(first).stamp) < 0:
                first, second, finding = second, first, finding.reversed()
            yield Edit(self.image(first), self.image(second), finding.changes, finding.outline)


def _proposed(ballot: Ballot, matches: NearCodes, numbers: Iterable[int], few: bool) -> Guesses:
    """The likeliest pairs of some images, with the lower number first."""
    guesses: Guesses = {}
    for number in numbers:
        for other, guess in partners(ballot, matches, number, few):
            inverse = None if guess is None else np.linalg.inv(guess)
            pair, matrix = ((number, other), guess) if number < other else ((other, number), inverse)
            if guesses.get(pair) is None:
                guesses[pair] = matrix
    return guesses


def find_edits(job: Job, stores: Stores, numbers: np.ndarray) -> Edits:
    """The edits among some images. With two stores, only those that have an image in each.

    It reads every image, since a crop shares too little with its original in what a store holds.
    """
    search = _EditSearch(job, stores, numbers)
    if len(search.images) < 2:
        return Edits([], set())
    ballot = search.ballot()
    matches = no_matches(ballot)
    job.stage("matching", ORDERS, "orders")
    for order in range(ORDERS):
        add_matches(ballot, matches, order)
        job.advance(1)
    # Most images have no edit, so all of an image's pairs are checked only if one of its first few is confirmed.
    first = _proposed(ballot, matches, range(len(search.images)), few=True)
    search.confirm("confirming edits", first)
    others = _proposed(ballot, matches, sorted({number for pair in search.findings for number in pair}), few=False)
    search.confirm("confirming more edits", {pair: guess for pair, guess in others.items() if pair not in first})
    return Edits(list(search.edits()), set(map(search.image, search.unchecked)))
