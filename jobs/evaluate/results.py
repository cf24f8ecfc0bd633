"""What an evaluation returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from regionmatch.jobs.evaluate.names import Miss
from regionmatch.jobs.evaluate.scoring import CUTOFFS
from regionmatch.jobs.evaluate.statistics import Comparison, Interval, compare, interval

Curve = list[dict[str, float]]

_SUMMARY_POINTS = 40
_UNBOUNDED = ("error_rate", "retrieved")
_THRESHOLD_MEASURES = (*_UNBOUNDED, "precision", "recall")


class ByCutoff(dict[str, float]):
    """Keyed by "10" as in JSON, and by 10 too."""

    def __missing__(self, key: object) -> float:
        if str(key) not in self:
            raise KeyError(key)
        return self[str(key)]


def _headline(means: dict[str, float]) -> dict[str, Any]:
    figures = {"map": means["average_precision"]}
    figures |= {"error_rate": means["error_rate"]} if "error_rate" in means else {}
    return figures | {"precision_at": ByCutoff({str(k): means[f"precision_at_{k}"] for k in CUTOFFS})}


@dataclass(repr=False)
class Scores:
    """How one distance did. Every figure is a mean over the queries, and a share is a fraction, not a percentage.

    per_query: each measure's values, in the order of `Evaluation.keys`: `average_precision`, `precision_at_1` and so
               on, `prefilter_recall`, `candidate_share`, and under a threshold `error_rate`, `retrieved`, `precision`
               and `recall`.
    means:     each measure's mean, and `intervals` its 95% confidence interval.
    curve:     precision and recall against the number of images retrieved.
    classes:   by label, the number of queries, and their `map`, `precision_at` and any `error_rate`.
    """

    per_query: dict[str, np.ndarray]
    curve: Curve
    _names: list[str]
    _codes: np.ndarray

    def __post_init__(self) -> None:
        self.means = {name: float(values.mean()) for name, values in self.per_query.items()}
        self.map, self.precision_at = self.means["average_precision"], _headline(self.means)["precision_at"]
        self.prefilter_recall, self.candidate_share = self.means["prefilter_recall"], self.means["candidate_share"]
        self.error_rate = self.means.get("error_rate")

    def __repr__(self) -> str:
        return f"Scores(map={self.map:.4f}, precision_at={self.precision_at})"

    @cached_property
    def intervals(self) -> dict[str, Interval | None]:
        ends = {name: interval(values) for name, values in self.per_query.items()}
        return {
            name: pair and (max(pair[0], 0.0), pair[1] if name in _UNBOUNDED else min(pair[1], 1.0))
            for name, pair in ends.items()
        }

    @cached_property
    def classes(self) -> dict[str, dict[str, Any]]:
        counts = np.bincount(self._codes)
        sums = {name: np.bincount(self._codes, values).tolist() for name, values in self.per_query.items()}
        return {
            self._names[code]: {"queries": count} | _headline({name: sums[name][code] / count for name in sums})
            for code, count in enumerate(counts.tolist())
            if count
        }

    def json(self) -> dict[str, Any]:
        figures = _headline(self.means) | {name: self.means[name] for name in ("prefilter_recall", "candidate_share")}
        if self.error_rate is not None:
            figures["within_threshold"] = {name: self.means[name] for name in _THRESHOLD_MEASURES}
        return figures | {"intervals": self.intervals, "curve": self.curve, "classes": self.classes}


@dataclass(repr=False)
class Evaluation:
    """An evaluation's result. It also has the attributes of its first distance's `Scores`, such as `map` and `curve`.

    gallery:    how many images were ranked.
    unlabelled: how many images have no label.
    skipped:    how many labelled images could not be queries, having nothing relevant to find.
    keys:       the queries in key order, and `labels` their labels.
    unmatched:  the rows of the labels and the gallery that match no image, or several.
    files:      what `out` wrote.
    """

    version: int
    images: int
    gallery: int
    unlabelled: int
    skipped: int
    keys: list[str]
    labels: list[str]
    distances: dict[str, Scores]
    unmatched: list[Miss]
    notes: list[str]
    seconds: float = 0.0
    files: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.queries = len(self.keys)
        self.distance, self._first = next(iter(self.distances.items()))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._first, name)

    def __repr__(self) -> str:
        return f"Evaluation(images={self.images}, queries={self.queries}, distances={self.distances})"

    @cached_property
    def comparisons(self) -> dict[str, Comparison]:
        """ANOVA and Tukey's test across the distances: of `error_rate` under a threshold, and `average_precision`."""
        if len(self.distances) < 2 or self.queries < 2:
            return {}
        return {
            measure: compare({name: scores.per_query[measure] for name, scores in self.distances.items()})
            for measure in ("error_rate", "average_precision")
            if measure in self.per_query
        }

    def json(self) -> dict[str, Any]:
        names = ("version", "images", "queries", "gallery", "unlabelled", "skipped", "distance", "seconds")
        distances = {name: scores.json() for name, scores in self.distances.items()}
        rest = {"distances": distances, "comparisons": {name: c.json() for name, c in self.comparisons.items()}}
        told = {"unmatched": [miss._asdict() for miss in self.unmatched], "notes": self.notes, "files": self.files}
        return {name: getattr(self, name) for name in names} | distances[self.distance] | rest | told

    def summary(self) -> dict[str, Any]:
        """What the run's record keeps: each distance's main figures, and a few points of its curve."""

        def brief(scores: Scores) -> dict[str, Any]:
            wanted = np.geomspace(1, scores.curve[-1]["retrieved"], _SUMMARY_POINTS).round()
            places = np.unique(np.searchsorted([point["retrieved"] for point in scores.curve], wanted))
            curve = [{name: round(value, 4) for name, value in scores.curve[at].items()} for at in places]
            return _headline(scores.means) | {"curve": curve}

        names = ("version", "images", "queries", "distance", "prefilter_recall")
        distances = {name: brief(scores) for name, scores in self.distances.items()}
        rest = {"map_interval": self.intervals["average_precision"], "distances": distances}
        return {name: getattr(self, name) for name in names} | distances[self.distance] | rest
