"""From labels, a gallery and conditions to the queries. One worker does this, with a few numbers for each image."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.io import Value
from regionmatch.index.query import Condition, meeting, why_unmet
from regionmatch.index.redaction import redact
from regionmatch.index.store import Names, Snapshot, attributes_of, key_order
from regionmatch.jobs.core import Scratch, spans
from regionmatch.jobs.evaluate.labels import Labels, Listed, is_rule, read_gallery, read_labels
from regionmatch.jobs.evaluate.names import Miss, NamedImages
from regionmatch.jobs.evaluate.scoring import Block, PackedGallery

_BLOCK_ROWS = 1 << 14


class Request(NamedTuple):
    """The options of `evaluate` that choose the images, with the user's files already read."""

    labels: str | Listed
    gallery: Listed | None
    conditions: tuple[Condition, ...]
    queries: int | None
    seed: int
    include_self: bool
    home: str


class Prepared(NamedTuple):
    """All that the job needs. Only the queries are named; the fields that `Evaluation` has too mean the same.

    everyone: all the queries.
    classes:  the queries' classes, in order, and `codes` each query's place among them.
    digests:  tell apart the `labels`, the `gallery` and the `where` of two runs. A rule for labels needs none.
    """

    gallery: PackedGallery
    everyone: Block
    keys: list[str]
    classes: list[str]
    codes: np.ndarray
    images: int
    unlabelled: int
    skipped: int
    unmatched: list[Miss]
    notes: list[str]
    digests: dict[str, str]

    def described(self, what: str, given: object, kind: str) -> str:
        """An option in a few words: a rule by its text, and anything else by its name and its digest."""
        name = redact(os.fsdecode(given))[-200:] if isinstance(given, str | os.PathLike) else kind
        return name if is_rule(given) else f"{name} {self.digests[what]}"


def _digest(contents: Iterable[object]) -> str:
    """The start of the SHA-256 of `ascii(list(contents))`."""
    digest, waiting = hashlib.sha256(b"["), iter(contents)
    for number, block in enumerate(iter(lambda: list(islice(waiting, _BLOCK_ROWS)), [])):
        digest.update(f"{', ' if number else ''}{ascii(block)[1:-1]}".encode())
    digest.update(b"]")
    return digest.hexdigest()[:6]


def _values(snapshot: Snapshot, rows: np.ndarray, name: str) -> Iterator[Value | None]:
    column = attributes_of(snapshot).column(name)
    return (value for it in spans(len(rows), _BLOCK_ROWS) for value in column.tolist(rows[it.start : it.stop]))


def _queries(labels: Labels, asking: np.ndarray, ranked: np.ndarray, own_hit: bool) -> tuple[np.ndarray, int]:
    """The labelled images, among those `asking`, that have something relevant to find; and how many have not."""
    labelled = labels.codes >= 0
    if not (asked := np.count_nonzero(asking & labelled)):
        raise UsageError("no image outside the gallery has a label" if labelled.any() else "no image has a label")
    sizes = np.bincount(labels.codes[ranked & labelled], minlength=len(labels.classes)).astype(np.int32)
    kept = np.flatnonzero(asking & labelled & (sizes[labels.codes] > (ranked & (not own_hit))))
    if not len(kept):
        where = "another image" if np.array_equal(ranked, asking) or ranked.all() else "an image of the gallery"
        raise UsageError(
            f"no query shares its label, such as {labels.classes[0]!r}, with {where}; check ", Keyword("labels")
        )
    return kept, int(asked) - len(kept)


def _allowed(snapshot: Snapshot, rows: np.ndarray, conditions: tuple[Condition, ...]) -> np.ndarray:
    if not conditions:
        return np.ones(len(rows), bool)
    if why := why_unmet(snapshot, conditions):
        raise UsageError(why)
    meets = np.zeros(len(snapshot.live), bool)
    meets[meeting(snapshot, conditions).rows] = True
    return meets[rows]


def prepare(snapshot: Snapshot, request: Request, scratch: Scratch) -> Prepared:
    """Label every image, choose the queries, and leave the gallery in `scratch`."""
    snapshot = snapshot.reopened()
    rows = key_order(snapshot)
    keys, ids = Names(snapshot, "keys", rows), Names(snapshot, "ids", rows)
    images = NamedImages(keys, ids, snapshot.roots, request.home, partial(_values, snapshot, rows))
    known, listed = read_labels(images, request.labels), request.gallery
    ranked, misses = (np.ones(len(rows), bool), []) if listed is None else read_gallery(images, listed)
    allowed = _allowed(snapshot, rows, request.conditions)
    asking, ranked = allowed & (~ranked | (listed is None or request.include_self)), allowed & ranked
    chosen, skipped = _queries(known, asking, ranked, request.include_self)
    if request.queries is not None and request.queries < len(chosen):
        chosen = np.sort(np.random.default_rng(request.seed).choice(chosen, request.queries, replace=False))

    contents: dict[str, Iterable[object]] = {}
    if not is_rule(request.labels):
        labelled = zip(keys, memoryview(known.codes), strict=True)  # type: ignore[arg-type]
        contents["labels"] = ((key, known.classes[code]) for key, code in labelled if code >= 0)
    if listed is not None:
        contents["gallery"] = compress(keys, ranked)
    if request.conditions:
        contents["where"] = compress(keys, allowed)
    places = np.where(ranked[chosen], np.cumsum(ranked, dtype=np.int32)[chosen] - 1, -1)
    used, codes = np.unique(known.codes[chosen], return_inverse=True)
    single = ["every labelled image is in one class, so the figures say little"] * (len(known.classes) == 1)
    return Prepared(
        gallery=PackedGallery.of(rows[ranked], known.codes[ranked], scratch),
        everyone=Block(0, rows[chosen], known.codes[chosen], places),
        keys=list(Names(snapshot, "keys", rows[chosen])),
        classes=[known.classes[code] for code in used.tolist()],
        codes=codes,
        images=int(np.count_nonzero(allowed)),
        unlabelled=int(np.count_nonzero(allowed & (known.codes < 0))),
        skipped=skipped,
        unmatched=known.misses + misses,
        notes=known.notes + single,
        digests={what: _digest(it) for what, it in contents.items()},
    )
