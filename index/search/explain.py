"""Why two images matched: the pairs of regions, and each one's share of the distance."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from regionmatch.index.errors import Error
from regionmatch.index.images import Picture, decode
from regionmatch.index.match.matcher import Flows
from regionmatch.index.search.pairs import source_of
from regionmatch.index.search.previews import saved
from regionmatch.index.search.searcher import Searcher

SIDE = 384

_MARKS = (
    *("#e41a1c", "#1f78d1", "#2ca02c", "#ff8c00", "#9340bf", "#00c2c7", "#f2d400", "#f06ec0"),
    *("#8c510a", "#22308f", "#a3d930", "#8f0d3f", "#00705f", "#b9a5ff", "#ffb48a", "#7f7f00"),
)


class View(NamedTuple):
    """One side of a match: its picture, each working pixel's region, and why either is missing."""

    picture: Picture | None
    labels: np.ndarray | None
    note: str | None = None


def stored_view(searcher: Searcher, row: int) -> Callable[[], View]:
    """What reads a stored image's source and segments it again. It does not keep the store open."""
    key, regions = searcher.snapshot.key(row), searcher.snapshot.regions(row)
    profile, roots = searcher.profile, searcher.roots

    def view() -> View:
        try:
            source = source_of(key, roots)
            picture, (labels, signature) = decode(source, SIDE), profile.encode(decode(source, profile.size))
        except Error as error:
            return View(None, None, f"The source of {key} is gone or cannot be read ({error}).")
        if np.array_equal(signature.regions, regions):
            return View(picture, labels)
        return View(picture, None, f"The source of {key} has changed since it was indexed, so no regions are drawn.")

    return view


class Pair(NamedTuple):
    """Two regions, as rows of their signatures; the weight that they exchange; their distance; and flow × cost."""

    query_region: int
    stored_region: int
    flow: float
    cost: float
    share: float


class Explanation:
    """A match in full. The `pairs` come with the largest flow first, and their shares add up to `distance`."""

    def __init__(self, key: str, version: int, flows: Flows, views: tuple[Callable[[], View], ...]) -> None:
        self.key, self.version, self.distance, self._views = key, version, flows.distance, views
        matched = np.nonzero(flows.weights)
        columns = (column.tolist() for column in (*matched, flows.weights[matched], flows.costs[matched]))
        pairs = (Pair(i, j, flow, cost, flow * cost) for i, j, flow, cost in zip(*columns, strict=True))
        self.pairs = sorted(pairs, key=lambda pair: -pair.flow)

    def __repr__(self) -> str:
        return f"Explanation(key={self.key!r}, distance={self.distance:.4f}, pairs={len(self.pairs)})"

    def _colours(self) -> list[str]:
        """What each pair is drawn in: the pairs of one query region share a colour."""
        places = {region: at for at, region in enumerate(dict.fromkeys(pair.query_region for pair in self.pairs))}
        return [_MARKS[places[pair.query_region] % len(_MARKS)] for pair in self.pairs]

    def json(self) -> dict[str, Any]:
        pairs = [pair._asdict() | {"colour": mark} for pair, mark in zip(self.pairs, self._colours(), strict=True)]
        return {"key": self.key, "distance": self.distance, "version": self.version, "pairs": pairs}

    def picture(self) -> Image.Image:
        """The matched regions, drawn on both images. `info["notes"]` says if a source is gone or has changed."""
        from regionmatch.index.search.drawing import draw_match

        return draw_match([view() for view in self._views], self.pairs, self._colours(), self.distance)

    def png(self) -> bytes:
        return saved(self.picture(), "png")

    _repr_png_ = png
