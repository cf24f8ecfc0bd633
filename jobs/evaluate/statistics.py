"""Confidence intervals, and one-way ANOVA with Tukey's test."""

import math
from collections.abc import Mapping
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from regionmatch.index.errors import UsageError

CONFIDENCE = 0.95

Interval = tuple[float, float]


class Anova(NamedTuple):
    """F and p, and the sums of squares, degrees of freedom and mean squares between the groups and within them."""

    f: float
    p: float
    ss_between: float
    df_between: int
    ms_between: float
    ss_within: float
    df_within: int
    ms_within: float


class Difference(NamedTuple):
    """Tukey's test of two groups: the first's mean less the second's, its simultaneous interval, and p."""

    first: str
    second: str
    difference: float
    low: float
    high: float
    p: float


class Comparison(NamedTuple):
    means: dict[str, float]
    intervals: dict[str, Interval | None]
    anova: Anova
    tukey: list[Difference]

    def json(self) -> dict[str, Any]:
        anova = {name: value if math.isfinite(value) else None for name, value in self.anova._asdict().items()}
        return self._asdict() | {"anova": anova, "tukey": [pair._asdict() for pair in self.tukey]}


def interval(values: ArrayLike) -> Interval | None:
    """Student's 95% interval for the mean, or None for a single value."""
    from scipy.special import stdtrit

    sample = np.asarray(values, np.float64)
    if len(sample) < 2:
        return None
    reach = stdtrit(len(sample) - 1, (1 + CONFIDENCE) / 2) * sample.std(ddof=1) / math.sqrt(len(sample))
    return float(sample.mean() - reach), float(sample.mean() + reach)


def _ratio(effect: float, noise: float) -> float:
    """Where no value varies within its group, any difference between groups is certain."""
    return effect / noise if noise else math.inf if effect else 0.0


def compare(groups: Mapping[str, ArrayLike]) -> Comparison:
    """Whether the groups' means differ, and which pairs do (Tukey–Kramer, so sizes may differ)."""
    from scipy import stats

    samples = {name: np.asarray(values, np.float64) for name, values in groups.items()}
    if len(samples) < 2 or min(map(len, samples.values())) < 2:
        raise UsageError("a comparison needs two or more groups of two or more values")
    means = {name: float(sample.mean()) for name, sample in samples.items()}
    count, first_mean = sum(map(len, samples.values())), next(iter(means.values()))
    grand = first_mean + sum(len(samples[name]) * (mean - first_mean) for name, mean in means.items()) / count
    between = sum(len(samples[name]) * (mean - grand) ** 2 for name, mean in means.items()), len(samples) - 1
    within = sum(float(sample.var()) * len(sample) for sample in samples.values()), count - len(samples)
    effect, noise = between[0] / between[1], within[0] / within[1]
    f = _ratio(effect, noise)
    anova = Anova(f, float(stats.f.sf(f, between[1], within[1])), *between, effect, *within, noise)

    shape = len(samples), within[1]
    critical = float(stats.studentized_range.ppf(CONFIDENCE, *shape))
    pairs = []
    for first, second in combinations(samples, 2):
        gap = means[first] - means[second]
        error = math.sqrt(noise / 2 * (1 / len(samples[first]) + 1 / len(samples[second])))
        p = float(stats.studentized_range.sf(_ratio(abs(gap), error), *shape))
        pairs.append(Difference(first, second, gap, gap - critical * error, gap + critical * error, p))
    return Comparison(means, {name: interval(sample) for name, sample in samples.items()}, anova, pairs)
