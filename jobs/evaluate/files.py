"""The tables and the plot that an evaluation leaves in a folder."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from regionmatch.index.io import write_csv
from regionmatch.jobs.evaluate.results import Evaluation
from regionmatch.jobs.evaluate.scoring import CUTOFFS
from regionmatch.jobs.evaluate.statistics import Anova, Difference
from regionmatch.jobs.reports import plots

Table = tuple[Sequence[str], Iterable[Sequence[Any]]]


def _tables(report: Evaluation) -> dict[str, Table]:
    each, compared = report.distances.items(), report.comparisons.items()
    rate = ["error_rate"] * (report.error_rate is not None)
    tables: dict[str, Table] = {
        "summary": (
            ["distance", "measure", "mean", "low", "high"],
            ([name, m, mean, *(s.intervals[m] or ("", ""))] for name, s in each for m, mean in s.means.items()),
        ),
        "curve": (
            ["distance", "retrieved", "precision", "recall"],
            ([name, *point.values()] for name, s in each for point in s.curve),
        ),
        "classes": (
            ["distance", "label", "queries", "map", *(f"precision_at_{k}" for k in CUTOFFS), *rate],
            (
                [name, label, c["queries"], c["map"], *c["precision_at"].values(), *map(c.get, rate)]
                for name, s in each
                for label, c in s.classes.items()
            ),
        ),
        "queries": (
            ["distance", "image", "label", *report.per_query],
            (
                [name, *row]
                for name, s in each
                for row in zip(report.keys, report.labels, *s.per_query.values(), strict=True)
            ),
        ),
    }
    if compared:
        tables["anova"] = ["measure", *Anova._fields], ([m, *c.anova] for m, c in compared)
        tables["tukey"] = ["measure", *Difference._fields], ([m, *pair] for m, c in compared for pair in c.tukey)
    if report.unmatched:
        tables["unmatched"] = report.unmatched[0]._fields, report.unmatched
    return tables


def write_files(report: Evaluation, folder: Path) -> list[str]:
    plot, tables = folder / "precision-recall.png", _tables(report)
    with plots.drawing(7, 5) as figure:
        axes = figure.subplots()
        plots.precision_recall(axes, {f"{name} (mAP {s.map:.3f})": s.curve for name, s in report.distances.items()})
        axes.set_title(f"{report.queries:,} queries, each ranking {report.gallery:,} images")
        plots.save(figure, plot)
    for name, table in tables.items():
        write_csv(folder / f"{name}.csv", *table)
    return [*(str(folder / f"{name}.csv") for name in tables), str(plot)]
