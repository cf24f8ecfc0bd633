import csv
import json
from pathlib import Path

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy import stats

import regionmatch as rm
from regionmatch.cli import run
from regionmatch.index.store.runs import read_runs
from regionmatch.index.store.store import Store
from regionmatch.jobs.evaluate import job
from regionmatch.jobs.evaluate.scoring import WHOLE, curve_depths, measure, ranked
from regionmatch.jobs.evaluate.statistics import compare, interval
from tests.jobs.evaluate.conftest import blotches


def label(key):
    return Path(key).parent.name


def trec(rankings):
    """trec_eval's measures of rankings, each a list of whether its hits are relevant."""
    truth = {str(q): {str(at): int(good) for at, good in enumerate(hits)} for q, hits in enumerate(rankings)}
    scores = {q: {at: -float(at) for at in hits} for q, hits in truth.items()}
    results = pytrec_eval.RelevanceEvaluator(truth, {"map", "P.1,5,10,20", "recall.1,5,10,20"}).evaluate(scores)
    return {name: np.array([results[q][name] for q in truth]) for name in results["0"]}


def assert_agrees(report, found):
    """`found` has each query's hits, as a search gives them."""
    expected = trec([[label(hit.key) == label(key) for hit in found[key]] for key in report.keys])
    assert report.per_query["average_precision"] == pytest.approx(expected["map"])
    assert report.map == pytest.approx(expected["map"].mean())
    for k in (1, 5, 10, 20):
        assert report.precision_at[k] == report.precision_at[str(k)] == pytest.approx(expected[f"P_{k}"].mean())
    point = {"retrieved": 5, "precision": expected["P_5"].mean(), "recall": expected["recall_5"].mean()}
    assert report.curve[4] == pytest.approx(point)
    assert (report.curve[-1]["retrieved"], report.curve[-1]["recall"]) == (len(found[report.keys[0]]), 1)


@given(arrays(bool, st.tuples(st.integers(1, 4), st.integers(1, 40))))
def test_measures_are_those_of_trec_eval(relevant):
    relevant[~relevant.any(axis=1), -1] = True
    (values, sums), expected = measure(relevant, np.array([1, 5, 20])), trec(relevant.tolist())
    assert values["average_precision"] == pytest.approx(expected["map"])
    assert values["precision_at_10"] == pytest.approx(expected["P_10"])
    assert sums[0] / [1, 5, 20] == pytest.approx([expected[f"P_{k}"].sum() for k in (1, 5, 20)])
    assert sums[1] / WHOLE == pytest.approx([expected[f"recall_{k}"].sum() for k in (1, 5, 20)])


@given(arrays(np.float32, (3, 30), elements=st.sampled_from([0.0, -0.0, 2.0**-140, 0.5, 1.0, 3.25, np.inf])))
def test_ranking_is_a_stable_sort(distances):
    assert np.array_equal(ranked(distances), np.argsort(distances, kind="stable"))


def test_the_curve_of_a_million_images_is_short_and_ends_at_the_last():
    depths = curve_depths(999_999).tolist()
    assert (depths[:100], depths[-1], len(depths)) == (list(range(1, 101)), 999_999, 164)


@pytest.mark.parametrize("options", [{}, {"weights": "uniform"}, {"expand": True}])
def test_each_query_is_ranked_as_a_search_ranks_it(store, where, options):
    report = rm.evaluate(store, "folder", **options, **where)
    with rm.open(store) as collection:
        assert_agrees(report, {key: collection.similar(key, 99, **options) for key in report.keys})
    assert (report.images, report.queries, report.skipped, report.prefilter_recall) == (25, 24, 1, 1)
    assert 0.4 < report.map < 0.99
    cats = report.per_query["average_precision"][np.array(report.labels) == "cats"]
    assert (report.classes["cats"]["queries"], report.classes["cats"]["map"]) == (9, pytest.approx(cats.mean()))


def test_include_self_counts_the_query_as_relevant(store, where):
    report = rm.evaluate(store, "folder", include_self=True, **where)
    with rm.open(store) as collection:
        assert_agrees(report, {key: collection.search(key, 99) for key in report.keys})
    assert report.queries == 25


@pytest.mark.parametrize("expand", [False, True])
def test_the_images_outside_a_gallery_query_it(store, where, expand):
    with rm.open(store) as collection:
        gallery = [key for key in map(str, collection.keys()) if int(Path(key).stem) % 2]
        report = rm.evaluate(store, "folder", gallery=gallery, expand=expand, **where)
        assert_agrees(report, {key: collection.similar(key, 99, within=gallery, expand=expand) for key in report.keys})
    assert (report.gallery, report.queries, report.skipped) == (11, 13, 1)


@pytest.mark.parametrize("threshold", ["dynamic", 0.15])
@pytest.mark.parametrize("include_self", [False, True])
def test_the_error_rate_is_wrong_hits_over_relevant_images(moments, where, threshold, include_self):
    report = rm.evaluate(moments, "folder", threshold=threshold, include_self=include_self, **where)
    with rm.open(moments) as collection:
        search, labels = collection.search if include_self else collection.similar, list(map(label, collection.keys()))
        wrong = [sum(label(hit.key) != label(key) for hit in search(key, threshold=threshold)) for key in report.keys]
    relevant = [labels.count(name) - (not include_self) for name in report.labels]
    assert report.per_query["error_rate"] == pytest.approx(np.divide(wrong, relevant))
    assert report.error_rate > 0


def test_a_function_of_your_own_is_compared_with_named_distances(moments, where):
    def city_block(first, second):
        return np.abs(first.values[:, None] - second.values).sum(axis=2)

    report = rm.evaluate(moments, "folder", distance=["wmv", "minkowski:1", city_block], **where)
    assert list(report.distances) == ["wmv", "minkowski:1", "city_block"]
    assert report.distances["city_block"].map == pytest.approx(report.distances["minkowski:1"].map)
    groups = [scores.per_query["average_precision"] for scores in report.distances.values()]
    assert report.comparisons["average_precision"].anova[:2] == pytest.approx(stats.f_oneway(*groups))


def test_statistics_are_those_of_scipy():
    random = np.random.default_rng(0)
    groups = {name: random.normal(at / 2, 1, 8 + 5 * at) for at, name in enumerate("abc")}
    result, tukey = compare(groups), stats.tukey_hsd(*groups.values())
    assert result.anova[:2] == pytest.approx(stats.f_oneway(*groups.values()))
    expected = np.stack([tukey.statistic, *tukey.confidence_interval(), tukey.pvalue], -1)[np.triu_indices(3, 1)]
    assert np.array([pair[2:] for pair in result.tukey]) == pytest.approx(expected)
    assert interval(groups["a"]) == pytest.approx(stats.ttest_1samp(groups["a"], 0).confidence_interval())
    assert interval([1]) is None


@pytest.mark.parametrize(("other", "p"), [(1, 1), (0, 0)])
def test_groups_that_do_not_vary_give_valid_json(other, p):
    result = json.loads(json.dumps(compare({"a": [1, 1], "b": [other, other]}).json(), allow_nan=False))
    assert result["anova"]["p"] == result["tukey"][0]["p"] == p


def test_a_sample_is_seeded_and_no_figure_depends_on_the_workers(store, where):
    whole, sample = (rm.evaluate(store, "folder", queries=count, **where) for count in (999, 15))
    alone = rm.evaluate(store, "folder", queries=15, workers=1)
    assert (alone.keys, alone.distances["frechet"].json()) == (sample.keys, sample.distances["frechet"].json())
    assert rm.evaluate(store, "folder", queries=15, seed=1, **where).keys != sample.keys
    places = [whole.keys.index(key) for key in sample.keys]
    assert np.array_equal(whole.per_query["average_precision"][places], sample.per_query["average_precision"])


def test_a_long_run_says_so_once_and_names_the_option(store, where, monkeypatch, caplog):
    rm.evaluate(store, "folder", client=where["client"])
    assert "`queries`" not in caplog.text
    monkeypatch.setattr(job, "LONG_SECONDS", 0)
    rm.evaluate(store, "folder", client=where["client"])
    assert caplog.text.count("`queries`") == 1


def test_prefilter_recall_is_what_searches_return(tmp_path, where, monkeypatch):
    random = np.random.default_rng(1)
    for number in range(600):
        blotches(random, 128, 12).save(tmp_path / f"{number % 5}-{number}.png")
    rm.build(tmp_path, store := tmp_path / "s.rm", **where)
    from regionmatch.index.prefilter.index import Prefilter

    real = Prefilter.candidates  # Dropping the best candidates makes a prefilter that misses.
    monkeypatch.setattr(Prefilter, "candidates", lambda *arguments: real(*arguments).take(slice(3, None)))
    report = rm.evaluate(store, r"regex:(\d)-", prefilter=True, queries=40, **where)
    with rm.open(store) as collection:
        pairs = [[collection.similar(key, **{way: True}) for way in ("prefilter", "exhaustive")] for key in report.keys]
    assert report.prefilter_recall == pytest.approx(np.mean([len({*some} & {*true}) / 10 for some, true in pairs]))
    assert 0.5 < report.prefilter_recall < 1
    assert 0 < report.candidate_share < 1


def test_the_command_prints_json_writes_its_files_and_leaves_a_record(moments, tmp_path, capsys):
    command = ["evaluate", "--store", str(moments), "--labels", "folder", "--threshold", "dynamic"]
    command += ["--distance", "cosine", "--distance", "wmv", "--out", str(tmp_path)]
    assert run([*command, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert {"images", "queries", "map", "precision_at", "curve", "prefilter_recall"} <= set(result)
    rows = list(csv.DictReader((tmp_path / "classes.csv").read_text().splitlines()))
    assert [row["label"] for row in rows] == ["'=café $\\x$", "cats", "dogs"] * 2
    assert float(rows[1]["map"]) == result["classes"]["cats"]["map"]
    assert Image.open(tmp_path / "precision-recall.png").width > 600
    record = read_runs(Store(moments), "evaluate")[0]["result"]
    assert (record["map"], record["curve"][-1]["recall"]) == (result["map"], 1)
    assert run(command) == 0
    assert f"F(1, 46) = {result['comparisons']['error_rate']['anova']['f']:.3f}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"queries": 0}, "`queries` must be"),
        ({"seed": -1}, "`seed` must be"),
        ({"distance": "kl"}, "has no distance"),
        ({"distance": "minkowski:x"}, "minkowski needs"),
        ({"distance": "wmv", "prefilter": True}, "only the default distance"),
        ({"out": __file__}, "it is a file"),
        ({"gallery": []}, "names no image"),
        ({"gallery": ["alone/0.png"]}, "an image of the gallery"),
    ],
)
def test_a_mistake_is_named(moments, where, options, message):
    with pytest.raises(rm.UsageError, match=message):
        rm.evaluate(moments, "folder", **options, **where)
