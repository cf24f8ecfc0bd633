"""`regionmatch evaluate`."""

from typing import Annotated, Any

from typer import Option

import regionmatch as rm
from regionmatch.cli.options import Json, Store, flags
from regionmatch.cli.output import counted, print_json, say, warn
from regionmatch.index.query import SearchOptions
from regionmatch.index.runtime import declared
from regionmatch.jobs.core import JobOptions

_MOST_MISSES = 50
_MOST_CLASSES = 20
_SEARCH_FLAGS = ("weights", "colour_weight", "where", "threshold", "expand", "prefilter")


def _table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    say("")
    for name, *cells in rows:
        say("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]))


def _figure(scores: Any, measure: str, form: str = ".3f") -> str:
    ends = scores.intervals[measure]
    return f"{scores.means[measure]:{form}}" + (f" ({ends[0]:{form}} to {ends[1]:{form}})" if ends else "")


def _print_classes(report: Any) -> None:
    labels = sorted(report.classes, key=lambda label: -report.classes[label]["map"])
    rows = [
        [label, f"{report.classes[label]['queries']:,}"]
        + [f"{scores.classes[label]['map']:.3f}" for scores in report.distances.values()]
        for label in labels
    ]
    if len(rows) > _MOST_CLASSES:
        rows[5:-5] = [[f"({len(rows) - 10:,} more in --out or --json)", *[""] * (len(rows[0]) - 1)]]
    _table([["mAP by class", "queries", *report.distances], *rows])


def print_scores(report: Any) -> None:
    each = report.distances.items()
    left_out = f"{report.unlabelled:,} unlabelled, {report.skipped:,} with nothing relevant to find"
    say(f"{counted(report.images, 'image')} ({left_out}); queries: {report.queries:,}, ranking {report.gallery:,}")
    _table(
        [["distance", "mAP (95% interval)", *(f"P@{k}" for k in report.precision_at), "prefilter recall", "reranked"]]
        + [
            [name, _figure(s, "average_precision")]
            + [f"{value:.3f}" for value in (*s.precision_at.values(), s.prefilter_recall)]
            + [f"{s.candidate_share:.1%}"]
            for name, s in each
        ]
    )
    if report.error_rate is not None:
        _table(
            [["within the threshold", "error rate (95% interval)", "retrieved", "precision", "recall"]]
            + [
                [name, _figure(s, "error_rate", ".1%"), f"{s.means['retrieved']:,.1f}"]
                + [f"{s.means[measure]:.3f}" for measure in ("precision", "recall")]
                for name, s in each
            ]
        )


def _print_comparison(measure: str, comparison: Any) -> None:
    anova = comparison.anova
    _table(
        [[f"Tukey's test of {measure.replace('_', ' ')}", "difference (95% interval)", "p"]]
        + [
            [f"{pair.first} - {pair.second}", f"{pair.difference:+.3f} ({pair.low:+.3f} to {pair.high:+.3f})", p]
            for pair in comparison.tukey
            for p in [f"{pair.p:.4f}"]
        ]
    )
    say(f"ANOVA: F({anova.df_between}, {anova.df_within}) = {anova.f:.3f}, p = {anova.p:.4f}")


@flags(SearchOptions, JobOptions, only=(*_SEARCH_FLAGS, *declared(JobOptions)))
def evaluate(
    store: Store,
    labels: Annotated[
        str, Option(metavar="folder|regex:PATTERN|attribute:A,B|FILE.csv", help="Where the classes come from.")
    ],
    distance: Annotated[list[str] | None, Option(help="One of the profile's distances. Repeat it to compare.")] = None,
    queries: Annotated[int | None, Option(metavar="N", help="Take a seeded sample of the queries.")] = None,
    seed: Annotated[int, Option(metavar="N", help="The sample's seed.")] = 0,
    gallery: Annotated[str | None, Option(metavar="FILE", help="Rank only these images, for the others.")] = None,
    include_self: Annotated[bool, Option("--include-self", help="Count a query as one of its own hits.")] = False,
    out: Annotated[str | None, Option(metavar="DIR", help="Write CSV and a precision-recall plot here.")] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Measure how well labelled images find their own class."""
    report = rm.evaluate(
        store,
        labels,
        distance=distance,
        queries=queries,
        seed=seed,
        gallery=gallery,
        include_self=include_self,
        out=out,
        **options,
    )
    for line in report.unmatched[:_MOST_MISSES] + report.notes:
        warn(line)
    if (more := len(report.unmatched) - _MOST_MISSES) > 0:
        warn(f"and {counted(more, 'more row')}; --out and --json list them all")
    if json:
        return print_json(report.json())
    print_scores(report)
    _print_classes(report)
    for measure, comparison in report.comparisons.items():
        _print_comparison(measure, comparison)
    for file in report.files:
        say(f"wrote {file}")
