"""Confidence intervals, and one-way ANOVA with Tukey's test."""

import math
import warnings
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
    """Tukey's test of two groups: the first mean minus the second, the confidence interval of that, and p."""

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


def compare(groups: Mapping[str, ArrayLike]) -> Comparison:
    """Whether the groups' means differ, and which pairs do (Tukey–Kramer, so sizes may differ)."""
    from scipy import stats

    samples = {name: np.asarray(values, np.float64) for name, values in groups.items()}
    if len(samples) < 2 or min(map(len, samples.values())) < 2:
        raise UsageError("a comparison needs two or more groups of two or more values")
    means = {name: float(sample.mean()) for name, sample in samples.items()}
    df_between, df_within = len(samples) - 1, sum(map(len, samples.values())) - len(samples)
    grand = np.concatenate(list(samples.values())).mean()
    between = sum(len(sample) * float(sample.mean() - grand) ** 2 for sample in samples.values())
    within = sum(len(sample) * float(sample.var()) for sample in samples.values())
    # SciPy gives NaN for groups that are all one value, and warns. They do not differ, so F is 0 and p is 1.
    with warnings.catch_warnings(action="ignore"):
        f, p = stats.f_oneway(*samples.values())
        tukey = stats.tukey_hsd(*samples.values())
        ends = tukey.confidence_interval(CONFIDENCE)
    f, p = (0.0, 1.0) if math.isnan(f) else (float(f), float(p))
    anova = Anova(f, p, between, df_between, between / df_between, within, df_within, within / df_within)
    figures = np.dstack([tukey.statistic, ends.low, ends.high, np.nan_to_num(tukey.pvalue, nan=1)]).tolist()
    pairs = [Difference(a, b, *figures[i][j]) for (i, a), (j, b) in combinations(enumerate(samples), 2)]
    return Comparison(means, {name: interval(sample) for name, sample in samples.items()}, anova, pairs)
