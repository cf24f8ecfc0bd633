"""Why two images matched: the pairs of regions, and each one's share of the distance."""

from typing import Any

import numpy as np
from PIL import Image

from regionmatch.index.query import PartScorer, Query, stored_view
from regionmatch.index.render import Pair, draw_match, marks_of, saved
from regionmatch.index.store import Snapshot


class Explanation:
    """One match in full.

    key:      the stored image's.
    version:  that of the store.
    distance: what a search gives for the two images.
    pairs:    the matched regions, with the largest flow first.
    extras:   what each of the profile's extras adds, by name. These and the pairs' shares add up to `distance`.
    """

    def __init__(self, snapshot: Snapshot, query: Query, row: int) -> None:
        stored, scorer, query_view = snapshot.signature(row), query.scorer, query.view
        flows = scorer.flows(snapshot.signatures(np.array([row]), scorer.extras))
        self.key: str = snapshot.key(row)
        self.version: int = snapshot.manifest.version
        self.distance: float = flows.distance
        self.extras: dict[str, float] = dict(flows.extras)
        matched = np.nonzero(flows.weights)
        columns = (column.tolist() for column in (*matched, flows.weights[matched], flows.costs[matched]))
        pairs = (Pair(i, j, flow, cost, flow * cost) for i, j, flow, cost in zip(*columns, strict=True))
        self.pairs: list[Pair] = sorted(pairs, key=lambda pair: -pair.flow)
        labels = scorer.labels(stored) if isinstance(scorer, PartScorer) else None
        shown = query_view if labels is None else lambda: query_view()._replace(labels=labels)
        self._colours = query.colours
        self._views = shown, stored_view(snapshot, row, stored)

    def __repr__(self) -> str:
        return f"Explanation(key={self.key!r}, distance={self.distance:.4f}, pairs={len(self.pairs)})"

    def json(self) -> dict[str, Any]:
        """The figures, with the colour that each pair is drawn in."""
        marks = marks_of(self.pairs, self._colours)
        pairs = [pair._asdict() | {"colour": mark} for pair, mark in zip(self.pairs, marks, strict=True)]
        return {
            "key": self.key,
            "distance": self.distance,
            "version": self.version,
            "pairs": pairs,
            "extras": self.extras,
        }

    def picture(self, narrow: bool = False) -> Image.Image:
        """The matched regions, drawn on both images. `narrow` lays it out for a phone.

        `info["notes"]` says if a source is gone or has changed.
        """
        return draw_match(
            [view() for view in self._views], self.pairs, self._colours, self.distance, narrow, self.extras
        )

    def png(self) -> bytes:
        """That picture as a file."""
        return saved(self.picture(), "png")

    _repr_png_ = png
