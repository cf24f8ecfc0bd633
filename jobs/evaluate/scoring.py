"""What a worker does: rank the gallery for a block of queries, and measure each ranking."""

import time
import zlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from regionmatch.index.prefilter import TOP
from regionmatch.index.query import OwnDistance, Query, SearchOptions, Terms, row_query
from regionmatch.index.search import dynamic_threshold, picker, rerank
from regionmatch.index.store import Ranking, Selection, Snapshot, scan_many
from regionmatch.jobs.core import Part, Scratch

CUTOFFS = (1, 5, 10, 20)
WHOLE = 1 << 36
"""Recalls are summed as multiples of 1/WHOLE, so that no sum depends on the order in which blocks finish."""

_EVERY_DEPTH = 100
_SORTED_PAIRS = 1 << 20  # Ranking takes five times the memory of the distances, so larger blocks go in turns.


class Gallery:
    """The images that are ranked, in key order: their `rows`, and their classes' `codes`, −1 where unlabelled."""

    def __init__(self, packed: Part) -> None:
        rows, codes = np.frombuffer(zlib.decompress(packed.read()), "<i4").reshape(2, -1)
        self.rows, self.codes = rows.cumsum(dtype=np.int64), codes.cumsum(dtype=np.int32)

    @cached_property
    def selection(self) -> Selection:
        return Selection(np.sort(self.rows))


class PackedGallery(NamedTuple):
    """A gallery as a task names it. Rows and codes are mostly runs, so their steps pack well."""

    images: int
    part: Part

    @classmethod
    def of(cls, rows: np.ndarray, codes: np.ndarray, scratch: Scratch) -> "PackedGallery":
        steps = np.diff(np.array([rows, codes], "<i4"), prepend=np.int32(0))
        return cls(len(rows), scratch.put(zlib.compress(steps.data, 1)))


_unpacked = lru_cache(maxsize=1)(Gallery)


def release() -> None:
    """Let go of what a worker kept from task to task."""
    _unpacked.cache_clear()


@dataclass(frozen=True)
class Protocol:
    """How every query is ranked. `own_hit`: the query stays in its ranking, if it is in the gallery."""

    snapshot: Snapshot
    gallery: PackedGallery
    distances: dict[str, str | OwnDistance | None]
    options: SearchOptions
    own_hit: bool
    depths: np.ndarray


class Block(NamedTuple):
    """Some queries: the first one's number, their rows, their classes, and their places in the gallery or −1."""

    first: int
    rows: np.ndarray
    codes: np.ndarray
    places: np.ndarray

    def take(self, start: int, count: int) -> "Block":
        some = slice(start, start + count)
        return Block(self.first + start, self.rows[some], self.codes[some], self.places[some])


class Measured(NamedTuple):
    """One distance on a block: each measure for each query, and (2, depths) sums of relevant hits and of recall."""

    values: dict[str, np.ndarray]
    sums: np.ndarray


def curve_depths(ranked: int) -> np.ndarray:
    """The lengths of ranking at which the curve has a point: each up to 100, then 16 for every factor of ten."""
    sparse = np.round(10 ** np.arange(2, 10, 1 / 16)).astype(np.int64)
    depths = np.concatenate([np.arange(1, _EVERY_DEPTH), sparse])
    return np.append(depths[depths < ranked], ranked)


def ranked(distances: np.ndarray) -> np.ndarray:
    """The order of float32 distances along the last axis, with ties by place.

    Distances are not negative, so their bits sort as they do, and one sort of 64-bit words carries the places along.
    """
    words = np.empty((*distances.shape, 2), "<u4")
    words[..., 0], words[..., 1] = np.arange(distances.shape[-1], dtype=np.uint32), np.abs(distances).view(np.uint32)
    words.view("<u8")[..., 0].sort()
    return words[..., 0]


def measure(relevant: np.ndarray, depths: np.ndarray) -> Measured:
    """Measure rankings, given as (queries, ranks) bool with something relevant in each."""
    count, length = relevant.shape
    starts, flat = np.arange(count)[:, None] * length, np.flatnonzero(relevant)
    queries, ranks = np.divmod(flat, length)
    totals = np.bincount(queries, minlength=count)
    before = np.cumsum(totals) - totals
    precisions = (np.arange(len(flat)) - before[queries] + 1) / (ranks + 1)
    found = np.searchsorted(flat, starts + np.minimum([*CUTOFFS, *depths], length)) - before[:, None]
    values = {"average_precision": np.bincount(queries, precisions, count) / totals}
    values |= {f"precision_at_{k}": found[:, at] / k for at, k in enumerate(CUTOFFS)}
    found = found[:, len(CUTOFFS) :]
    recalls = np.round(found / totals[:, None] * WHOLE).astype(np.int64)
    return Measured(values, np.stack([found.sum(axis=0), recalls.sum(axis=0)]))


def _within(distances: np.ndarray, relevant: np.ndarray, limits: np.ndarray) -> dict[str, np.ndarray]:
    """The measures of what each query retrieves at or below its limit. Retrieving nothing has no precision."""
    taken = distances <= limits[:, None]
    retrieved, right, total = (np.count_nonzero(part, axis=1) for part in (taken, taken & relevant, relevant))
    precision, recall = right / np.maximum(retrieved, 1), right / total
    return {"error_rate": (retrieved - right) / total, "retrieved": retrieved, "precision": precision, "recall": recall}


def _expand(terms: Terms, gallery: Gallery, query: Query, distances: np.ndarray, order: np.ndarray) -> None:
    """Reorder one ranking, as a search with `expand` does. The query keeps its own rank."""
    from regionmatch.index.search import expanded

    slots = np.flatnonzero(gallery.rows[order] != query.row)
    places = order[slots]
    plain = Ranking(gallery.rows[places], distances[places])
    rows = expanded(terms, query, plain).rows
    moved = np.flatnonzero(rows != plain.rows)
    order[slots[moved[np.argsort(rows[moved])]]] = places[moved[np.argsort(plain.rows[moved])]]


def _prefilter(
    terms: Terms, gallery: Gallery, queries: list[Query], distances: np.ndarray, order: np.ndarray
) -> dict[str, np.ndarray]:
    """The share of each query's true top 10 that a search returns, and the share of the gallery that it reranks."""
    recalls, shares = np.ones(len(queries)), np.ones(len(queries))
    for at, query in enumerate(queries):
        if picker(terms, query)(1) is not None:  # Otherwise the search scans.
            rows, found = rerank(terms, query)
            head = order[at, : TOP + 1]
            best = distances[at, head[gallery.rows[head] != query.row][:TOP]]
            recalls[at] = min(1, np.count_nonzero(found[rows != query.row] <= best[-1]) / len(best))
            shares[at] = len(rows) / len(gallery.rows)
    return {"prefilter_recall": recalls, "candidate_share": shares}


def _measured(
    protocol: Protocol, terms: Terms, gallery: Gallery, block: Block, queries: list[Query], distances: np.ndarray
) -> Measured:
    limit = protocol.options.get("threshold")
    limits = np.array([dynamic_threshold(row) if limit == "dynamic" else limit for row in distances], np.float64)
    relevant = gallery.codes == block.codes[:, None]
    if not protocol.own_hit:  # The query goes last, beyond every depth and threshold.
        inside = np.flatnonzero(block.places >= 0)
        distances[inside, block.places[inside]], relevant[inside, block.places[inside]] = np.inf, False
    order = ranked(distances)
    extra = _prefilter(terms, gallery, queries, distances, order)
    if limit is not None:
        extra |= _within(distances, relevant, limits)
    if protocol.options["expand"]:
        for ranking in zip(queries, distances, order, strict=True):
            _expand(terms, gallery, *ranking)
    values, sums = measure(np.take_along_axis(relevant, order, axis=1), protocol.depths)
    return Measured(values | extra, sums)


def _score(protocol: Protocol, block: Block, distance: str | OwnDistance | None) -> Measured:
    snapshot, gallery = protocol.snapshot, _unpacked(protocol.gallery.part)
    weights, colour_weight = protocol.options.get("weights"), protocol.options.get("colour_weight")
    terms = Terms(snapshot, distance=distance, weights=weights, colour_weight=colour_weight)
    terms.allowed = None if len(gallery.rows) == snapshot.images else gallery.selection
    terms.options["prefilter"] = protocol.options["prefilter"] and terms.profile.is_usual(terms.rule)
    queries = [row_query(terms, row) for row in block.rows.tolist()]
    distances = scan_many(snapshot, [query.scorer for query in queries], gallery.rows)
    step = max(1, _SORTED_PAIRS // len(gallery.rows))
    parts = [
        _measured(protocol, terms, gallery, block.take(at, step), queries[at : at + step], distances[at : at + step])
        for at in range(0, len(queries), step)
    ]
    values = {name: np.concatenate([part.values[name] for part in parts]) for name in parts[0].values}
    return Measured(values, np.sum([part.sums for part in parts], axis=0))


def score(protocol: Protocol, block: Block) -> tuple[dict[str, Measured], float]:
    """A block's measures under each distance, and the seconds that they took."""
    started = time.monotonic()
    measured = {name: _score(protocol, block, distance) for name, distance in protocol.distances.items()}
    return measured, time.monotonic() - started
