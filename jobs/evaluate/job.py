"""The job that measures how well a store's images find their own class."""

import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import compress
from typing import Unpack

import numpy as np

from regionmatch.cluster import clock
from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.query import OwnDistance, Where, conditions_of, make_rule, meeting, search_options, why_unmet
from regionmatch.index.redaction import redact
from regionmatch.index.runtime import spelled_out, whole_number
from regionmatch.index.store import Location, Snapshot, attributes_of
from regionmatch.jobs.core import Job, JobOptions
from regionmatch.jobs.evaluate.labels import GallerySource, Labels, LabelSource, is_rule, read_gallery, read_labels
from regionmatch.jobs.evaluate.names import NamedImages
from regionmatch.jobs.evaluate.results import Evaluation, Scores
from regionmatch.jobs.evaluate.scoring import WHOLE, Block, Gallery, Protocol, curve_depths, release, score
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


def _in_key_order(snapshot: Snapshot) -> tuple[np.ndarray, NamedImages]:
    keys, ids = snapshot.keys(), snapshot.ids()
    rows = sorted(snapshot.rows.tolist(), key=keys.__getitem__)
    if not rows:
        raise UsageError("the store holds no images; run `regionmatch index` first")
    images = NamedImages([keys[row] for row in rows], [ids[row] for row in rows], snapshot.roots)
    order = np.array(rows)
    return order, images._replace(attribute=lambda name: attributes_of(snapshot).column(name).tolist(order))


def _queries(labels: Labels, asking: np.ndarray, ranked: np.ndarray, own_hit: bool) -> tuple[np.ndarray, int]:
    """The labelled images, among those `asking`, that have something relevant to find; and how many have not."""
    labelled = labels.codes >= 0
    places = np.flatnonzero(asking & labelled)
    if not len(places):
        raise UsageError("no image outside the gallery has a label" if labelled.any() else "no image has a label")
    sizes = np.bincount(labels.codes[ranked & labelled], minlength=len(labels.classes))
    kept = places[sizes[labels.codes[places]] > (ranked[places] & (not own_hit))]
    if not len(kept):
        where = "another image" if np.array_equal(ranked, asking) or ranked.all() else "an image of the gallery"
        raise UsageError(
            f"no query shares its label, such as {labels.classes[0]!r}, with {where}; check ", Keyword("labels")
        )
    return kept, len(places) - len(kept)


def _described(given: object, kind: str, contents: Iterable[object]) -> str:
    """Labels or a gallery in a few words: a rule by its text, and anything else by its name and a digest of it."""
    name = redact(os.fsdecode(given))[-200:] if isinstance(given, str | os.PathLike) else kind
    if is_rule(given):
        return name
    return f"{name} {hashlib.sha256(ascii(list(contents)).encode()).hexdigest()[:6]}"


def _rank_all(job: Job, protocol: Protocol, everyone: Block, classes: list[str]) -> dict[str, Scores]:
    count, images, depths = len(everyone.rows), len(protocol.gallery.rows), protocol.depths
    threads = job.cluster.threads
    own = any(map(callable, protocol.distances.values()))
    size = max(1, _OWN_BLOCK_PAIRS // images) if own else max(_SHARING, _BLOCK_PAIRS // images)
    size = min(size, -(-count // (4 * threads)), 256)
    blocks = (Block(at, *(part[at : at + size] for part in everyone[1:])) for at in range(0, count, size))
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
        return Scores(dict(values[name]), curve, classes, everyone.codes)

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
        rows, images = _in_key_order(snapshot)
        known = read_labels(images, labels)
        ranked, misses = (np.ones(len(rows), bool), []) if gallery is None else read_gallery(images, gallery)
        conditions = conditions_of(snapshot, where)
        allowed = np.isin(rows, meeting(snapshot, conditions).rows) if conditions else np.ones(len(rows), bool)
        if not allowed.any():
            raise UsageError(why_unmet(snapshot, conditions))
        asking, ranked = allowed & (~ranked | (gallery is None or include_self)), allowed & ranked
        chosen, skipped = _queries(known, asking, ranked, include_self)
        if queries is not None and queries < len(chosen):
            chosen = np.sort(np.random.default_rng(seed).choice(chosen, queries, replace=False))
        folder = None if out is None else output_folder(out)

        shown = Gallery(rows[ranked], known.codes[ranked])
        depths = curve_depths(len(shown.rows) - (gallery is None and not include_self))
        protocol = Protocol(snapshot, shown, distances, asked, include_self, depths)
        everyone = Block(0, rows[chosen], known.codes[chosen], np.where(ranked, np.cumsum(ranked) - 1, -1)[chosen])
        single = ["every labelled image is in one class, so the figures say little"] * (len(known.classes) == 1)
        report = Evaluation(
            version=snapshot.manifest.version,
            images=int(np.count_nonzero(allowed)),
            gallery=len(shown.rows),
            unlabelled=int(np.count_nonzero(allowed & (known.codes < 0))),
            skipped=skipped,
            keys=[images.keys[place] for place in chosen.tolist()],
            labels=[known.classes[code] for code in everyone.codes.tolist()],
            distances=_rank_all(job, protocol, everyone, known.classes),
            unmatched=known.misses + misses,
            notes=known.notes + single,
        )
        labelled = zip(images.keys, known.codes.tolist(), strict=True)
        recorded = {  # The dashboard joins evaluations for which all of this is equal.
            "labels": _described(labels, "a mapping", ((key, known.classes[at]) for key, at in labelled if at >= 0)),
            "gallery": None if gallery is None else _described(gallery, "a list", compress(images.keys, ranked)),
            "queries": queries,
            "seed": None if queries is None else seed,
            "include_self": bool(include_self),
        } | {name: asked.get(name) for name in ("weights", "threshold", "expand", "prefilter")}
        if conditions:
            recorded["where"] = _described(", ".join(map(str, conditions)), "", compress(images.keys, allowed))
        if colour_weight is not None:
            recorded["colour_weight"] = asked["colour_weight"]
        job.report(report.summary() | {"labels": recorded["labels"], "expand": bool(expand), "protocol": recorded})
        if folder:
            from regionmatch.jobs.evaluate.files import write_files

            report.files = write_files(report, folder)
        report.seconds = job.run.seconds
        return report
