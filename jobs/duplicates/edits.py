"""Finding the images that were made from one another: keypoints propose pairs, and the pixels confirm them."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from regionmatch.cluster import Died
from regionmatch.index.edits import Finding, Keypoints, Outline, Scene, find_keypoints, judge
from regionmatch.index.errors import Error, ImageError
from regionmatch.index.store import Original, read_originals
from regionmatch.jobs.core import Job, in_order
from regionmatch.jobs.duplicates.proposing import Guesses, Proposer
from regionmatch.jobs.duplicates.stores import Stores
from regionmatch.jobs.duplicates.workers import on_workers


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

    def keypoints(self) -> Iterator[Keypoints | None]:
        """Each image's in turn, or None if it cannot be read."""
        total = len(self.images)
        self.job.stage("describing", total)
        described = in_order(on_workers(self.job, _describe, map(self.original, range(total)), total))
        for place, found in enumerate(described):
            if not isinstance(found, Keypoints):
                self.unchecked.add(place)
            yield found if isinstance(found, Keypoints) else None

    def confirm(self, stage: str, guesses: Guesses) -> None:
        """Check some pairs, in an order that keeps an image's pairs together."""
        pairs, total = guesses.pairs, len(self.images)
        if not len(pairs):
            return
        graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (total, total)).tocsr()
        order = np.lexsort(np.sort(np.argsort(reverse_cuthill_mckee(graph))[pairs]).T)
        self.job.stage(stage, len(order), "pairs")
        items = (_Pair(self.original(pairs[at, 0]), self.original(pairs[at, 1]), guesses.matrix(at)) for at in order)
        for at, result in on_workers(self.job, _confirm, items, len(order)):
            first, second = pairs[order[at]].tolist()
            if isinstance(result, Finding):
                self.findings[first, second] = result
            elif result is not None:
                self.unchecked.update(compress((first, second), (True, True) if isinstance(result, Died) else result))

    def edits(self) -> Iterator[Edit]:
        """Where the pixels do not tell which image is the original, the older file is."""
        for (first, second), finding in sorted(self.findings.items()):
            if (finding.lead or self.original(second).stamp - self.original(first).stamp) < 0:
                first, second, finding = second, first, finding.reversed()
            yield Edit(self.image(first), self.image(second), finding.changes, finding.outline)


def find_edits(job: Job, stores: Stores, numbers: np.ndarray) -> Edits:
    """The edits among some images. With two stores, only those that have an image in each.

    It reads every image, since a crop shares too little with its original in what a store holds.
    """
    search = _EditSearch(job, stores, numbers)
    if len(search.images) < 2:
        return Edits([], set())
    border = None if stores.other is None else int(numbers.searchsorted(stores.offset))
    proposer = Proposer(job, search.keypoints(), len(numbers), border)
    # Most images have no edit, so all of an image's pairs are checked only if one of its first few is confirmed.
    first = proposer.guesses(np.arange(len(numbers)), few=True)
    search.confirm("confirming edits", first)
    if search.findings:
        others = proposer.guesses(np.unique(list(search.findings)), few=False)
        search.confirm("confirming more edits", others.take(~np.isin(others.numbers, first.numbers)))
    return Edits(list(search.edits()), set(map(search.image, search.unchecked)))
