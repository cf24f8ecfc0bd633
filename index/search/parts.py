"""Picking the images to score for a palette or a part, from the store's sketches.

A palette has a lower bound, so its hits are exactly those of a scan. A part has only an estimate.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from regionmatch.index.colours import PaletteScorer
from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.match import SLACK
from regionmatch.index.prefilter import box_estimates, has_words, is_estimable
from regionmatch.index.query import Query, Terms
from regionmatch.index.runtime import LANES, kernel, lanes_below, load, splat
from regionmatch.index.store import Ranking, is_worth_sketching, scan

_PALETTE_ROWS, _PART_ROWS = 1000, 2000  # Scanning this many rows takes as long as using their sketches.
_REFINED = 2000  # For more rows than this, a finer bound saves more time than it takes.
_GROWTH = 4  # Each step of a palette's search scores up to this many times the rows of the one before.
_SAMPLED, _SURPLUS = 100, 1.25  # The least values are sought from so many in a sample, with this much to spare.
_MOST_SAMPLED = 30_000
_MANY_ROWS, _PROBED = 100_000, 2000


@kernel
def _fill_within(values: np.ndarray, level: np.float32, places: np.ndarray) -> int:
    """Count the values that are at most `level`, and note the places of as many as fit."""
    count, whole, last = 0, len(values) // LANES * LANES, len(places) - 1
    for first in range(0, len(values), LANES):
        if first == whole or lanes_below(splat(level), load(values, first)) != (1 << LANES) - 1:
            for at in range(first, min(first + LANES, len(values))):
                places[np.uint64(min(count, last))] = at
                count += values[np.uint64(at)] <= level
    return count


def _within_level(values: np.ndarray, level: np.float32) -> np.ndarray:
    """The places of the values that are at most `level`.

    With room for all of them beside the values, glibc would give back both arrays' pages after every search.
    """
    places = np.empty(len(values) // 8 + 1, np.int32)
    if (count := _fill_within(values, level, places)) >= len(places):
        _fill_within(values, level, places := np.empty(count + 1, np.int32))
    return places[:count]


def _in_order(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Some places, sorted by their values and then by themselves. A value below 0 counts as 0."""
    keys = np.maximum(values[places], 0).view(np.int32).astype(np.int64) << 32 | places
    keys.sort()
    return keys & 0xFFFFFFFF


def _least(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` least values, in order."""
    for stride, surplus in ((max(1, count // _SAMPLED, len(values) // _MOST_SAMPLED), _SURPLUS), (1, 1)):
        sample = values[::stride]
        place = min(int(count * surplus) // stride + 8 * (stride > 1), len(sample) - 1)
        if len(places := _within_level(values, np.partition(sample, place)[place])) >= count:
            break
    return _in_order(values, places)[:count]


def _why_not(terms: Terms, query: Query) -> str:
    """Why the store's words cannot pick a part's candidates, or ""."""
    if (entry := terms.snapshot.manifest.prefilter) is None:
        return "the store is too small to have a prefilter"
    if not has_words(terms.profile):
        return f"the prefilter serves no box or mask under profile {terms.profile.name}"
    if not (query.scales and is_estimable(query.scales)):
        return "the prefilter serves a box or mask only by its regions, under the default distance and weights"
    return "" if entry.boxes else "the store's prefilter serves no box or mask until the next `index`"


def part_picker(terms: Terms, query: Query, threads: int = 1) -> Callable[[int], Ranking | None]:
    """Gives so many times the usual number of a part's candidates, the best first, or None if it should scan."""
    estimated = cache(partial(box_estimates, terms.snapshot, query.scales, terms.rows, threads))
    return partial(_part_candidates, terms, query, estimated)


def _part_candidates(terms: Terms, query: Query, estimated: Callable[[], np.ndarray], wider: int) -> Ranking | None:
    snapshot, rows, forced = terms.snapshot, terms.rows, terms.options.get("prefilter")
    if not forced and (len(rows) <= _PART_ROWS or not is_worth_sketching(snapshot, len(rows))):
        return None
    entry = snapshot.manifest.prefilter
    if (why := _why_not(terms, query)) or not (entry and entry.boxes):
        if forced:
            raise UsageError(f"{why}; leave out ", Keyword("prefilter"))
        return None
    if len(rows) <= (count := entry.boxes.candidates(len(rows), wider)) * (1 if forced else 2):
        return None
    estimates = estimated()
    places = _least(estimates, count)
    return Ranking(rows[places], estimates[places] - estimates[places[0]])  # A crowd is told by their relative rise.


def _guess(scorer: PaletteScorer, rows: np.ndarray) -> float:
    """About how far a palette's hits are, from the least bounds in a sample. Among few rows it would not pay."""
    if len(rows) < _MANY_ROWS:
        return 1.0
    return float(np.partition(scorer.bounds(rows[:: len(rows) // _PROBED].copy()), 2)[2])


def palette_scored(terms: Terms, query: Query, k: int | None, threads: int) -> Ranking | None:
    """Rows that include a palette's hits, with their distances, in no order. None if the search should scan instead."""
    scorer, rows, options = query.scorer, terms.rows, terms.options
    limit, forced = options.get("threshold"), options.get("prefilter")
    limit = np.inf if limit is None else limit
    if not isinstance(scorer, PaletteScorer) or options.get("exhaustive") or isinstance(limit, str):
        return None
    if not (forced or (scorer.many and len(rows) > _PALETTE_ROWS + 4 * (k or 0))):
        return None
    bounds = scorer.bounds(rows, threads, near=_guess(scorer, rows)) if len(rows) else np.empty(0, np.float32)
    if k is None or not len(rows):
        chosen = rows[bounds <= limit * SLACK]
        return Ranking(chosen, scan(terms.snapshot, scorer, chosen, None, threads))
    k = min(k, len(rows))
    places, waiting = _least(bounds, 4 * k + int(len(rows) ** 0.5) // 2), None
    scored, best = [], np.full(k, np.inf, np.float32)
    while len(places):
        scored.append(Ranking(chosen := rows[np.sort(places)], scan(terms.snapshot, scorer, chosen, k, threads, best)))
        best = np.sort(np.concatenate([best, scored[-1].distances]))[:k]
        ceiling, count = float(min(best[-1], limit, 1)) * SLACK, _GROWTH * len(places)
        if waiting is None:
            bounds[places] = np.inf
            if len(waiting := _within_level(bounds, np.float32(ceiling))) > _REFINED:
                bounds[waiting] = np.maximum(bounds[waiting], scorer.bounds(rows[waiting], threads, True, ceiling))
            waiting = _in_order(bounds, waiting)
        waiting = waiting[bounds[waiting] <= ceiling]
        places, waiting = waiting[:count], waiting[count:]
    return Ranking(*map(np.concatenate, zip(*scored, strict=True)))
