"""The job that measures how well a store's images find their own class."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Unpack

import numpy as np

from regionmatch.cluster import clock
from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.query import OwnDistance, Where, conditions_of, make_rule, search_options
from regionmatch.index.runtime import spelled_out, whole_number
from regionmatch.index.sources import own_home
from regionmatch.index.store import Location, Snapshot
from regionmatch.jobs.core import Job, JobOptions, Scratch
from regionmatch.jobs.evaluate.labels import GallerySource, LabelSource, load_gallery, load_labels
from regionmatch.jobs.evaluate.preparing import Prepared, Request, prepare
from regionmatch.jobs.evaluate.results import Evaluation, Scores
from regionmatch.jobs.evaluate.scoring import WHOLE, Protocol, curve_depths, release, score
from regionmatch.jobs.reports import output_folder

AnyDistance = str | OwnDistance | None
Distances = AnyDistance | Iterable[AnyDistance] | Mapping[str, AnyDistance]

_log = logging.getLogger("regionmatch.jobs")

LONG_SECONDS = 120.0

_BLOCK_PAIRS = 1 << 20  # About half a second of matching.
_OWN_BLOCK_PAIRS = 1 << 14  # The same for a distance written in Python.
_SHARING = 4  # This many queries share the cost of reading each signature, however large the gallery.


def _named(snapshot: Snapshot, given: Distances) -> dict[str, AnyDistance]:
    """The distances by the names under which they are reported."""
    if isinstance(given, Mapping) and given:
        return {str(name): distance for name, distance in given.items()}
    named: dict[str, AnyDistance] = {}
    for distance in (list(given) or [None]) if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        if callable(distance):
            name = getattr(distance, "__name__", type(distance).__name__).strip("<>")
            taken = name in named or name in snapshot.profile.distances
            named[f"{name} {len(named) + 1}" if taken else name] = distance
        else:
            name = snapshot.profile.distance_name(distance)
            named[name] = name
    return named


def _rank_all(job: Job, protocol: Protocol, prepared: Prepared) -> dict[str, Scores]:
    everyone = prepared.everyone
    count, images, depths = len(everyone.rows), protocol.gallery.images, protocol.depths
    threads = job.cluster.threads
    own = any(map(callable, protocol.distances.values()))
    size = max(1, _OWN_BLOCK_PAIRS // images) if own else max(_SHARING, _BLOCK_PAIRS // images)
    size = min(size, -(-count // (4 * threads)), 256)
    blocks = (everyone.take(at, size) for at in range(0, count, size))
    values: dict[str, dict[str, np.ndarray]] = {n: defaultdict(lambda: np.empty(count)) for n in protocol.distances}
    sums = {name: np.zeros((2, len(depths)), np.int64) for name in protocol.distances}
    job.cluster.at_exit(release)
    job.stage("evaluating", count, "queries")
    results = job.map(partial(score, protocol), blocks, lambda block: len(block.rows))
    for number, (block, (measured, seconds)) in enumerate(results):
        for name, result in measured.items():
            sums[name] += result.sums
            for measure, part in result.values.items():
                values[name][measure][block.first : block.first + len(part)] = part
        left = seconds / len(block.rows) * (count - job.progress.done) / threads
        if number == threads and left > LONG_SECONDS:  # The first tasks also load the kernels.
            _log.warning(
                "%s queries will take about %s; a sample, by the option `queries`, is quicker",
                f"{count:,}",
                clock(left),
            )

    def scores(name: str) -> Scores:
        points = zip(depths.tolist(), *(sums[name] / count).tolist(), strict=True)
        curve = [{"retrieved": n, "precision": found / n, "recall": recall / WHOLE} for n, found, recall in points]
        return Scores(dict(values[name]), curve, prepared.classes, prepared.codes)

    return {name: scores(name) for name in protocol.distances}


@spelled_out
def evaluate(
    store: Location,
    labels: LabelSource = "folder",
    *,
    distance: Distances = None,
    weights: str | None = None,
    colour_weight: float | None = None,
    where: Where = None,
    threshold: float | str | None = None,
    expand: bool = False,
    queries: int | None = None,
    seed: int = 0,
    gallery: GallerySource | None = None,
    include_self: bool = False,
    prefilter: bool = False,
    out: str | os.PathLike[str] | None = None,
    **options: Unpack[JobOptions],
) -> Evaluation:
    """Rank the whole collection for each labelled image, and measure how early its own class comes.

    labels:       "folder", "regex:PATTERN", a CSV file, or a mapping from images to labels.
    distance:     a name or a function of your own; or several, as a list or by name, which are then compared.
    where:        conditions on attributes. Only the images that meet them are queries, and only those are ranked.
    threshold:    a distance or "dynamic": also measure what each query retrieves within it.
    queries:      take only this many, chosen by `seed`.
    gallery:      a file or a list of images: only these are ranked, and only the others are queries.
    include_self: a query is one of its own hits. With a gallery, the gallery's images are then queries too.
    prefilter:    measure the prefilter's recall even where a search would scan.
    out:          a folder for the tables and the plot.
    """
    asked = search_options(
        {
            "weights": weights,
            "colour_weight": colour_weight,
            "threshold": threshold,
            "expand": expand,
            "prefilter": prefilter,
        }
    )
    queries, seed = None if queries is None else whole_number("queries", queries), whole_number("seed", seed, 0)
    with Job("evaluate", store, **options) as job:
        snapshot = job.read()
        distances = _named(snapshot, distance)
        usual = any(
            snapshot.profile.is_usual(
                make_rule(
                    snapshot.profile,
                    {"distance": each, "weights": weights, "colour_weight": asked.get("colour_weight")},
                )
            )
            for each in distances.values()
        )
        if prefilter and not usual:
            raise UsageError(
                "the prefilter serves only the default distance and weights; leave out ", Keyword("prefilter")
            )
        if not snapshot.images:
            raise UsageError("the store holds no images; run `regionmatch index` first")
        given = load_labels(labels, job.roots), None if gallery is None else load_gallery(gallery, job.roots)
        conditions = conditions_of(snapshot, where)
        request = Request(*given, conditions, queries, seed, include_self, own_home())
        scratch = Scratch(None, job.run.id) if job.is_small(snapshot.images) else job.scratch
        job.stage("labelling")
        prepared = job.call(partial(prepare, snapshot, request, scratch), snapshot.images)
        del given, request  # A table may have a line for every image.
        folder = None if out is None else output_folder(out)

        depths = curve_depths(prepared.gallery.images - (gallery is None and not include_self))
        protocol = Protocol(snapshot, prepared.gallery, distances, asked, include_self, depths)
        report = Evaluation(
            version=snapshot.manifest.version,
            images=prepared.images,
            gallery=prepared.gallery.images,
            unlabelled=prepared.unlabelled,
            skipped=prepared.skipped,
            keys=prepared.keys,
            labels=[prepared.classes[code] for code in prepared.codes.tolist()],
            distances=_rank_all(job, protocol, prepared),
            unmatched=prepared.unmatched,
            notes=prepared.notes,
        )
        recorded = {  # The dashboard joins evaluations for which all of this is equal.
            "labels": prepared.described("labels", labels, "a mapping"),
            "gallery": None if gallery is None else prepared.described("gallery", gallery, "a list"),
            "queries": queries,
            "seed": None if queries is None else seed,
            "include_self": bool(include_self),
        } | {name: asked.get(name) for name in ("weights", "threshold", "expand", "prefilter")}
        if conditions:
            recorded["where"] = prepared.described("where", ", ".join(map(str, conditions)), "")
        if colour_weight is not None:
            recorded["colour_weight"] = asked["colour_weight"]
        job.report(report.summary() | {"labels": recorded["labels"], "expand": bool(expand), "protocol": recorded})
        if folder:
            from regionmatch.jobs.evaluate.files import write_files

            report.files = write_files(report, folder)
        report.seconds = job.run.seconds
        return report
