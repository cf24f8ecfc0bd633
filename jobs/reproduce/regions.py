"""Retrieval and recognition on COIL, as Vergés-Llahí and Sanfeliu (2005) ran them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.encode import region_statistics
from regionmatch.index.io import write_csv
from regionmatch.index.profiles import get_profile
from regionmatch.index.sources import load_picture, parse_roots
from regionmatch.jobs.evaluate import Evaluation
from regionmatch.jobs.reports import plots
from regionmatch.jobs.reproduce.experiment import Experiment
from regionmatch.jobs.reproduce.published import RECOGNITION
from regionmatch.jobs.reproduce.samples import OBJECTS, VIEWS, Pose

TITLES = {"partition": "Graph partition", "mixture": "Figueiredo–Jain EM"}
_SHOWN = 9  # Objects in the picture of segmentations.


class Recognition(NamedTuple):
    """One distance under one segmenter, in per cent. Equal scores share a rank."""

    distance: str
    recognition: float
    low: float
    high: float
    rank: int
    published: float
    published_rank: int
    precision_at_18: float


def _rank(scores: Mapping[str, float], name: str) -> int:
    return 1 + len({score for score in scores.values() if score > scores[name]})


def _rows(profile: str, recognition: Evaluation, curves: Mapping[str, Any]) -> list[Recognition]:
    """The best distance first."""
    theirs, rows = RECOGNITION[profile], []
    ours = {name: 100 * scores.precision_at["1"] for name, scores in recognition.distances.items()}
    for name in sorted(ours, key=lambda name: -ours[name]):
        low, high = np.clip(recognition.distances[name].intervals["precision_at_1"] or (0, 1), 0, 1) * 100
        paper = theirs[name], _rank(theirs, name)
        rows.append(
            Recognition(name, ours[name], low, high, _rank(ours, name), *paper, 100 * curves[name][-1]["precision"])
        )
    return rows


def _plot_curves(experiment: Experiment, curves: Mapping[str, Any]) -> bytes:
    with plots.drawing(11, 5) as figure:
        figure.suptitle(f"Retrieval on COIL: mean precision and recall for 1 to {VIEWS} images retrieved")
        lowest = min(point["precision"] for named in curves.values() for curve in named.values() for point in curve)
        for axes, (profile, named) in zip(figure.subplots(1, 2), curves.items(), strict=True):
            plots.precision_recall(axes, named)
            axes.set(title=TITLES[profile], xlim=(0, None), ylim=(max(lowest - 0.03, 0), 1.01))
        return plots.save(figure, experiment.out / "precision-recall.png")


def _plot_recognition(experiment: Experiment, tables: Mapping[str, list[Recognition]]) -> bytes:
    with plots.drawing(11, 4.2) as figure:
        figure.suptitle("Recognition on COIL by the nearest gallery view")
        for axes, (profile, rows) in zip(figure.subplots(1, 2, sharex=True), tables.items(), strict=True):
            names, ours, low, high, _, theirs, *_ = zip(*rows, strict=True)
            errors = np.abs(np.subtract([low, high], ours))
            here = axes.errorbar(ours, names, xerr=errors, fmt="o", capsize=4, label="here, with 95% interval")
            (paper,) = axes.plot(theirs, names, "D", color="black", fillstyle="none", label="in the paper")
            axes.set(title=TITLES[profile], xlabel="Views recognised (%)", ylim=(len(rows) - 0.5, -0.5))
        figure.legend(handles=[here, paper], loc="outside lower center", ncols=2)
        return plots.save(figure, experiment.out / "recognition.png")


def _plot_segmentations(experiment: Experiment, labels: Mapping[str, str]) -> bytes:
    """Draw the first view of some objects. Under each, draw every segmenter's regions in their mean colours."""
    firsts = list({label: key for key, label in reversed(list(labels.items()))}.items())[::-1]
    shown = firsts[:: -(-len(firsts) // _SHOWN)]
    with plots.drawing(11, 4.7) as figure:
        figure.suptitle("Sample segmentations, each region in its mean colour")
        grid = figure.subplots(3, len(shown), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
        for column, (label, key) in zip(grid.T, shown, strict=True):
            for axes, name in zip(column[1:], TITLES, strict=True):
                profile = get_profile(name)
                picture = load_picture(key, profile.size, parse_roots(experiment.options.get("root")))
                regions, signature = profile.segment(picture)
                colours = region_statistics(regions, picture.pixels, len(signature))[1].round().astype(np.uint8)
                axes.imshow(colours[regions] * picture.mask[..., None], interpolation="nearest")
                axes.set_xlabel(f"{len(signature)} regions")
            column[0].imshow(picture.pixels)
            column[0].set_xlabel(label)
        for axes, title in zip(grid[:, 0], ("Image", *TITLES.values()), strict=True):
            axes.set_ylabel(title)
        return plots.save(figure, experiment.out / "segmentations.png")


def run(experiment: Experiment, views: Mapping[str, Pose]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Write the report, and give our figures and the paper's."""
    labels, tables, curves = {key: f"object {view.number}" for key, view in views.items()}, {}, {}
    for profile, published in RECOGNITION.items():
        store, distances = experiment.index(labels, profile), list(published)
        gallery = [key for key in experiment.readable(labels) if views[key].in_gallery]
        retrieval = experiment.evaluate(store, labels, distance=distances, include_self=True)
        recognition = experiment.evaluate(store, labels, distance=distances, gallery=gallery)
        curves[profile] = {name: scores.curve[:VIEWS] for name, scores in retrieval.distances.items()}
        tables[profile] = _rows(profile, recognition, curves[profile])

    out, labels, measures = experiment.out, experiment.readable(labels), ("retrieved", "precision", "recall")
    images = ((key, label, "gallery" if views[key].in_gallery else "test") for key, label in labels.items())
    write_csv(out / "images.csv", ("image", "label", "part"), images)
    rows = ((profile, *row) for profile, table in tables.items() for row in table)
    write_csv(out / "recognition.csv", ("profile", *Recognition._fields), rows)
    points = (
        (profile, name, *(point[measure] for measure in measures))
        for profile, named in curves.items()
        for name, curve in named.items()
        for point in curve
    )
    write_csv(out / "precision-recall.csv", ("profile", "distance", *measures), points)
    experiment.write(
        "regions.html",
        "Distances between colour segmentations, reproduced",
        titles=TITLES,
        tables=tables,
        parameters={profile: get_profile(profile).parameters for profile in TITLES},
        images=len(labels),
        objects=len(set(labels.values())),
        tests=recognition.queries,
        complete=len(labels) == OBJECTS * VIEWS,
        recognition=_plot_recognition(experiment, tables),
        curves=_plot_curves(experiment, curves),
        segmentations=_plot_segmentations(experiment, labels),
    )
    ours = {profile: {row.distance: row.recognition for row in table} for profile, table in tables.items()}
    return {"recognition": ours}, {"recognition": RECOGNITION}
