"""Choosing which files to compare, and keeping the verdicts. Files with equal bytes count as one content."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from regionmatch.index.copies import Verdict

Pair = tuple[bytes, bytes]
Judge = Callable[[list[Pair]], Iterable[tuple[Pair, Verdict]]]
"""Gives the verdicts on those of some pairs that may be copies."""

FEW = 5
"""In a family of up to this many contents, every pair is compared."""

_NEIGHBOURS = 4  # A print may be its own nearest.
_ROUNDS = 6
_EXACT_SEARCH, _AXES = 1024, 96
_GRAPH_LINKS, _GRAPH_DEPTH = 16, 64


class Matches:
    """`asked` has the pairs of contents that were compared, and `copies[a][b]` the verdict on those that are copies."""

    def __init__(self, judge: Judge) -> None:
        self._judge, self.asked = judge, set[Pair]()
        self.copies: dict[bytes, dict[bytes, Verdict]] = defaultdict(dict)

    def ask(self, pairs: Iterable[Pair]) -> list[Pair]:
        """Compare the pairs that are new, and return those of them that are copies."""
        new = {(min(pair), max(pair)): pair for pair in pairs if pair[0] != pair[1]}
        wanted = [pair for key, pair in new.items() if key not in self.asked]
        self.asked.update(new)
        found = [(pair, verdict) for pair, verdict in self._judge(wanted) if verdict != Verdict.DIFFERENT]
        for (first, second), verdict in found:
            self.copies[first][second], self.copies[second][first] = verdict, verdict.swapped
        return [pair for pair, _ in found]

    def components(self, contents: Collection[bytes]) -> Iterator[list[bytes]]:
        """The sets of these contents that copies connect, single contents included."""
        left = set(contents)
        for start in sorted(contents):
            if start in left:
                left.remove(start)
                reached = [start]
                for content in reached:  # It grows as it is walked.
                    near = sorted(other for other in self.copies[content] if other in left)
                    left.difference_update(near)
                    reached += near
                yield reached


def _nearest(queries: np.ndarray, prints: np.ndarray) -> np.ndarray:
    """(queries, _NEIGHBOURS): the places of the nearest prints, or −1."""
    import faiss

    sample = prints[:: -(-len(prints) // _EXACT_SEARCH)].astype(np.float32)
    centre = sample.mean(axis=0)  # Distances between look-alikes would be lost in the rounding of large values.
    sample -= centre

    def centred(rows: np.ndarray) -> Iterator[np.ndarray]:
        return (rows[start : start + _EXACT_SEARCH] - centre for start in range(0, len(rows), _EXACT_SEARCH))

    if len(prints) <= _EXACT_SEARCH:
        return np.concatenate([faiss.knn(part, sample, _NEIGHBOURS)[1] for part in centred(queries)])
    # Look-alikes differ along few axes, such as the pixels of a total. A graph searches those.
    axes = np.linalg.qr(sample.T @ np.linalg.eigh(sample @ sample.T)[1][:, -_AXES:])[0]
    index = faiss.IndexHNSWFlat(axes.shape[1], _GRAPH_LINKS)
    index.hnsw.efSearch = _GRAPH_DEPTH
    index.add(np.concatenate([part @ axes for part in centred(prints)]))
    return index.search(np.concatenate([part @ axes for part in centred(queries)]), _NEIGHBOURS)[1]


def _neighbours(queries: Sequence[bytes], among: Sequence[bytes], prints: Mapping[bytes, np.ndarray]) -> Iterator[Pair]:
    if queries and among:
        found = _nearest(np.array([prints[it] for it in queries]), np.array([prints[it] for it in among]))
        for query, places in zip(queries, found.tolist(), strict=True):
            yield from ((query, among[place]) for place in places if place >= 0)


def _first_pairs(
    family: Sequence[bytes], prints: Mapping[bytes, np.ndarray], kinds: Sequence[Mapping[bytes, Hashable]]
) -> Iterator[Pair]:
    if len(family) <= FEW:
        yield from combinations(family, 2)
        return
    yield from _neighbours(family, family, prints)
    for kind in kinds:
        [(commonest, _)] = Counter(kind[content] for content in family).most_common(1)
        rest = [content for content in family if kind[content] != commonest]
        yield from _neighbours(rest, [content for content in family if kind[content] == commonest], prints)


def explore(
    matches: Matches,
    families: Sequence[Sequence[bytes]],
    prints: Mapping[bytes, np.ndarray],
    kinds: Sequence[Mapping[bytes, Hashable]],
) -> None:
    """Compare enough pairs to connect the copies in each family.

    In a large family each content is compared with those whose prints are nearest. These tend to be of its own kind,
    such as of its size. So for each of `kinds`, the rarer ones also look among the commonest. The nearest may also be
    copies that are connected already, so each set that has grown sends one content to look further.
    """
    pairs = [pair for family in families for pair in _first_pairs(family, prints, kinds)]
    for _ in range(_ROUNDS):
        joined, pairs = {content for pair in matches.ask(pairs) for content in pair}, []
        for family in (family for family in families if len(family) > FEW and not joined.isdisjoint(family)):
            sets = list(matches.components(family))
            grown = [contents[0] for contents in sets if not joined.isdisjoint(contents)]
            pairs += _neighbours(grown, [contents[0] for contents in sets], prints)
