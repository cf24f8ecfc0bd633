"""An estimate of a part's distance to each stored image: its distance to the words of the image's regions.

A table holds each word's weighted cost to the part's regions, as sixteen bytes for each of two scales. An image takes
the least byte in each lane among its words' rows, so its estimate needs one load for each region.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from regionmatch.index.match import VECTOR, JoinedScorer, RegionScorer, Scorer, Signatures
from regionmatch.index.prefilter.words import Tree
from regionmatch.index.runtime import (
    LANES,
    aligned,
    half_sums,
    inline,
    kernel,
    least_bytes,
    load_bytes,
)
from regionmatch.index.store import AHEAD, Recipe, Shard, Snapshot, array_of, read_ahead, shift_of, sketches_of

_ROW = 2 * LANES

Scales = Sequence[tuple[Scorer, np.float32]]
"""A part's scorer at each of one or two scales, and the factor for its distances there."""


class Words(NamedTuple):
    """A store's words as regions, and how to sketch a shard by them."""

    regions: np.ndarray
    recipe: Recipe


def _sketch(tree: Tree, shard: Shard) -> list[np.ndarray]:
    """uint16 (images, 16): four times each region's word, which x86 scales to a row in an address.

    The last region stands in for any that an image lacks.
    """
    offsets, regions, _ = shard.signatures()
    places = np.minimum(offsets[:-1, None] + np.arange(LANES), offsets[1:, None] - 1)
    return [tree.words_of(regions).take(places) * np.uint16(4)]


def _open_words(snapshot: Snapshot) -> Words:
    entry = snapshot.manifest.prefilter
    assert entry
    assert entry.boxes
    entry.boxes.words.check(data := snapshot.derived()[-1])
    tree = Tree.load(snapshot.profile, data)
    recipe = Recipe(
        "words", f"2 {entry.boxes.words.checksum} {tree.columns}", ("offsets", "regions"), partial(_sketch, tree)
    )
    return Words(tree.regions(snapshot.profile), recipe)


def words_of(snapshot: Snapshot) -> Words:
    """The words of a version whose prefilter has them."""
    return snapshot.once(_open_words)


@kernel
def _table(first: np.ndarray, second: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Flat uint8 (words, 32): two scales' costs, each float32 (words, 16), times the lanes' 32 gains."""
    table = aligned(len(first) * _ROW // 4).view(np.uint8)
    for half, costs in enumerate((first.reshape(-1), second.reshape(-1))):
        for word in range(len(first)):
            for lane in range(LANES):
                level = costs[np.uint64(word * LANES + lane)] * gains[half, lane] + np.float32(0.5)
                table[np.uint64(word * _ROW + half * LANES + lane)] = np.int32(min(level, np.float32(255)))
    return table


@inline
def _row(table: np.ndarray, codes: np.ndarray, at: Any) -> Any:
    return load_bytes(table, np.intp(codes[np.uint64(at)]) * (_ROW // 4))


@kernel
def _fill(
    sketches: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    unit: np.float32,
    factors: np.ndarray,
    added: np.ndarray,
    rows: np.ndarray,
    edges: np.ndarray,
    out: np.ndarray,
) -> None:
    """out = the lesser, over the scales, of unit · Σ the least bytes + factor · added. `added` may be empty."""
    for shard in range(len(sketches)):
        codes, (gapless, shift) = array_of(sketches, shard, 0, np.uint16), shift_of(rows, edges, shard)
        first = starts[shard]
        for at in range(edges[shard], edges[shard + 1]):
            start = ((at + shift if gapless else rows[np.uint64(at)]) - first) * LANES
            read_ahead(codes, start + AHEAD)
            least = _row(table, codes, start)
            for step in range(1, LANES):
                least = least_bytes(least, _row(table, codes, start + step))
            low, high = half_sums(least)
            if len(added):
                out[at] = min(low * unit + factors[0] * added[at], high * unit + factors[1] * added[at])
            else:
                out[np.uint64(at)] = np.float32(min(low, high)) * unit


def _added(snapshot: Snapshot, add: Callable[[Signatures], np.ndarray], rows: np.ndarray) -> np.ndarray:
    """What each row's vector adds. Where most of a shard's rows are wanted, it reads the vectors where they lie."""
    edges, pieces = rows.searchsorted(snapshot.starts), [np.empty(0, np.float32)]
    for number in np.flatnonzero(np.diff(edges)).tolist():
        places = rows[edges[number] : edges[number + 1]] - snapshot.starts[number]
        vectors, dense = snapshot.shards[number].array(VECTOR), 2 * len(places) > snapshot.shards[number].entry.rows
        found = add(Signatures(places, places, {VECTOR: vectors if dense else vectors[places]}))
        pieces.append(found[places] if dense else found)
    return np.concatenate(pieces)


def _regional(scorer: Scorer) -> Scorer:
    return scorer.regions if type(scorer) is JoinedScorer else scorer


def is_estimable(scales: Scales) -> bool:
    """Whether `box_estimates` can follow these scorers. It cannot follow a profile's own kind of scorer."""
    return all(type(_regional(scorer)) is RegionScorer and scorer.width == LANES for scorer, _ in scales)


def box_estimates(snapshot: Snapshot, scales: Scales, rows: np.ndarray, threads: int = 1) -> np.ndarray:
    """float32: a part's estimated distance to each of some ascending rows."""
    words, (first, _) = words_of(snapshot), scales[0]
    sketches, block = sketches_of(snapshot, words.recipe, threads), Signatures.of([words.regions])
    scorers = [cast(RegionScorer, _regional(scorer)) for scorer, _ in scales]
    weight, added = 1.0, np.empty(0, np.float32)
    if isinstance(first, JoinedScorer):
        weight, added = first.weight, _added(snapshot, first.added, rows)
    costs, factors = [scorer.costs(block) for scorer in scorers], np.array([scales[0][1], scales[-1][1]])
    gains = np.array([scorers[0].demand, scorers[-1].demand]) * factors[:, None]
    unit = max(gains.max() * costs[0][:: LANES + 1].max(), np.float32(1e-30)) / np.float32(255)
    given = _table(costs[0], costs[-1], gains / unit), unit * np.float32(weight), factors, added
    return sketches.each_row(partial(_fill, sketches.table, sketches.starts, *given), rows, threads)
