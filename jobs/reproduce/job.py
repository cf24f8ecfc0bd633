"""The job that repeats a paper's experiments."""

import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from regionmatch.index.errors import UsageError
from regionmatch.index.runtime import spelled_out, whole_number
from regionmatch.index.sources import list_source, parse_roots
from regionmatch.jobs.core import JobOptions
from regionmatch.jobs.indexing import Failed
from regionmatch.jobs.reports import output_folder
from regionmatch.jobs.reproduce import moments, regions
from regionmatch.jobs.reproduce.experiment import Experiment
from regionmatch.jobs.reproduce.samples import class_sample, coil_views


@dataclass(frozen=True)
class Reproduction:
    """`figures` are ours and `published` the paper's, in the same shape. `report` is the HTML page."""

    paper: str
    figures: dict[str, Any]
    published: dict[str, Any]
    images: int
    failed: list[Failed]
    report: Path
    seconds: float

    def json(self) -> dict[str, Any]:
        failed = [failure._asdict() for failure in self.failed]
        about = {"images": self.images, "failed": failed, "report": str(self.report), "seconds": self.seconds}
        return self.figures | {"published": self.published} | about


@spelled_out
def reproduce(
    paper: str,
    folder: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    **options: Unpack[JobOptions],
) -> Reproduction:
    """Repeat a paper's experiments, and write a report with its CSV files and plots.

    paper: "regions" (Vergés-Llahí and Sanfeliu, 2005), on COIL-100, or "moments" (Khidher and Ismail, 2007), on a
           folder of class folders.
    out:   the report's folder, `reproduce-PAPER` by default. The temporary stores go there too, so workers on other
           machines must be able to reach it.
    seed:  chooses the images for "moments".
    """
    start, name = time.monotonic(), str(paper).strip().lower()
    if name not in ("regions", "moments"):
        raise UsageError(f"the paper must be regions or moments, not {paper!r}")
    seed = whole_number("seed", seed, 0, 2**32 - 1)
    listing = list_source(folder, roots=parse_roots(options.get("root")))
    keys, source = listing.entries.keys, listing.location
    sample: Any = coil_views(keys, source) if name == "regions" else class_sample(keys, source, seed)
    target = output_folder(out or f"reproduce-{name}").absolute()
    with tempfile.TemporaryDirectory(prefix=".stores-", dir=target) as scratch:
        os.chmod(scratch, target.stat().st_mode)  # Workers that may write to `out` may run as another user.
        experiment = Experiment(target, Path(scratch), options)
        figures = regions.run(experiment, sample) if name == "regions" else moments.run(experiment, sample, seed)
    failed = [Failed(*failure) for failure in experiment.failed.items()]
    return Reproduction(
        name, *figures, len(sample) - len(failed), failed, target / "report.html", time.monotonic() - start
    )
