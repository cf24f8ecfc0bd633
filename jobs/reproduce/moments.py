"""The error rates of four measures between colour moments, as Khidher and Ismail (2007) compared them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from regionmatch.index.io import write_csv
from regionmatch.index.search import Collection
from regionmatch.jobs.evaluate import Comparison, compare
from regionmatch.jobs.reports import Tile, hits_picture, plots, stored_pictures
from regionmatch.jobs.reproduce.experiment import Experiment
from regionmatch.jobs.reproduce.published import error_rates

_ACROSS = 9  # Hits in a row of a picture.


def _plot_rates(path: Path, rates: Mapping[str, Mapping[str, np.ndarray]], results: Mapping[str, Comparison]) -> bytes:
    with plots.drawing(11, 4.8) as figure:
        figure.suptitle("Error rate by measure; lower is better. The two panels define it differently")
        for axes, (where, named) in zip(figure.subplots(1, 2), rates.items(), strict=True):
            for place, (name, values) in enumerate(named.items()):
                across = place + np.linspace(-0.2, 0.2, len(values))
                (dots,) = axes.plot(across, values, ".", alpha=0.5, color="C0", label="one query")
                mean = results[where].means[name]
                _, high = results[where].intervals[name] or (mean, mean)
                bar = axes.errorbar(place, mean, high - mean, fmt="Dk", capsize=5, label="mean, with 95% interval")
                axes.annotate(f"{mean:.1f}", (place + 0.24, mean), va="center")
            axes.set_xticks(range(len(named)), list(named))
            axes.set(title=f"{where.capitalize()}: {len(values)} queries", ylabel="Error rate (%)", xlim=(-0.5, 3.65))
        figure.legend(handles=[dots, bar], loc="outside lower center", ncols=2)
        return plots.save(figure, path)


def _sample_queries(experiment: Experiment, store: Path, labels: Mapping[str, str]) -> list[dict[str, Any]]:
    """For the first image of each class, a picture of all that it retrieves under the Euclidean distance."""
    samples = []
    with Collection(store, root=experiment.options.get("root")) as collection:
        by_key = dict(zip(labels, stored_pictures(collection.snapshot, list(labels)), strict=True))
        for number, label in enumerate(dict.fromkeys(labels.values()), 1):
            query = next(key for key in labels if labels[key] == label)
            hits = collection.search(collection.signature(query), threshold="dynamic")
            tiles = [
                Tile(by_key[hit.key], f"{labels[hit.key]}\n{hit.distance:.3f}", labels[hit.key] == label)
                for hit in hits
            ]
            rows = [
                [Tile(by_key[query], label, None), *tiles[start : start + _ACROSS]]
                for start in range(0, len(tiles), _ACROSS)
            ]
            picture = hits_picture(rows, experiment.out / f"query-{number}.png")
            wrong = sum(labels[hit.key] != label for hit in hits)
            samples.append({"label": label, "retrieved": len(hits), "wrong": wrong, "picture": picture})
    return samples


def _figures(result: Comparison) -> dict[str, Any]:
    statistics = result.json()
    return {"error_rate": dict(result.means), "anova": statistics["anova"], "tukey": statistics["tukey"]}


def run(experiment: Experiment, labels: dict[str, str], seed: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """Write the report, and give our figures and the paper's."""
    store, published, out = experiment.index(labels, "moments"), error_rates(), experiment.out
    found = experiment.evaluate(store, labels, distance=list(published), threshold="dynamic", include_self=True)
    ours = {name: 100 * scores.per_query["error_rate"] for name, scores in found.distances.items()}
    rates = {"here": ours, "the paper": published}
    results = {where: compare(named) for where, named in rates.items()}

    queries = list(zip(found.keys, found.labels, *ours.values(), strict=True))
    write_csv(out / "error-rates.csv", ("image", "label", *ours), queries)
    means = (
        (where, name, it.means[name], *(it.intervals[name] or ())) for where, it in results.items() for name in ours
    )
    write_csv(out / "means.csv", ("from", "distance", "error_rate", "low", "high"), means)
    anova = ((where, *it.anova) for where, it in results.items())
    write_csv(out / "anova.csv", ("from", *results["here"].anova._fields), anova)
    pairs = ((where, *pair) for where, it in results.items() for pair in it.tukey)
    write_csv(out / "tukey.csv", ("from", *results["here"].tukey[0]._fields), pairs)
    experiment.write(
        "moments.html",
        "Similarity measures for colour moments, reproduced",
        seed=seed,
        results=results,
        scores=found.distances,
        queries=queries,
        published=list(zip(*published.values(), strict=True)),
        rates=_plot_rates(out / "error-rates.png", rates, results),
        samples=_sample_queries(experiment, store, experiment.readable(labels)),
    )
    return _figures(results["here"]), _figures(results["the paper"])
