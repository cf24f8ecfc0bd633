"""`regionmatch reproduce`."""

import math
from collections.abc import Mapping
from typing import Annotated, Unpack

from typer import Argument, Option

import regionmatch as rm
from regionmatch.cli.options import Json, flags
from regionmatch.cli.output import counted, print_json, say
from regionmatch.jobs.core import JobOptions


def _compare(title: str, ours: Mapping[str, float], theirs: Mapping[str, float]) -> None:
    say(f"{title:<28} {'here':>7} {'paper':>7}")
    for name, value in ours.items():
        say(f"  {name:<26} {value:7.2f} {theirs[name]:7.2f}")


@flags(JobOptions)
def reproduce(
    paper: Annotated[
        str, Argument(metavar="regions|moments", help="Gaussian regions (2005) or colour moments (2007).")
    ],
    folder: Annotated[str, Argument(help="COIL-100 for regions; a folder of class folders for moments.")],
    out: Annotated[str | None, Option(metavar="DIR", help="The report's folder. [default: reproduce-PAPER]")] = None,
    seed: Annotated[int, Option(metavar="N", help="Chooses the images for moments.")] = 0,
    json: Json = False,
    **options: Unpack[JobOptions],
) -> None:
    """Repeat a paper's experiments, and report them beside its figures."""
    result = rm.reproduce(paper, folder, out=out, seed=seed, **options)
    if json:
        return print_json(result.json())
    for key, reason in result.failed:
        say(f"failed: {key}: {reason}")
    ours, theirs = result.figures, result.published
    if result.paper == "regions":
        for profile, scores in ours["recognition"].items():
            _compare(f"recognition, %: {profile}", scores, theirs["recognition"][profile])
    else:
        _compare("error rate, %", ours["error_rate"], theirs["error_rate"])
        for where, anova in (("here", ours["anova"]), ("in the paper", theirs["anova"])):
            f = math.inf if anova["f"] is None else anova["f"]  # JSON has no infinity.
            say(f"ANOVA {where}: F = {f:.3f}, p = {anova['p']:.3g}")
        say("the paper has other images, and another meaning of relevant, so the rates are not comparable")
    say(f"{counted(result.images, 'image')} in {result.seconds:.1f} s; the report is {result.report}")
