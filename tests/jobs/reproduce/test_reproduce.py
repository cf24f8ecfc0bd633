import csv
import json
import re

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import f_oneway

import regionmatch as rm
from regionmatch.cli import run
from regionmatch.jobs.evaluate.statistics import compare
from regionmatch.jobs.reproduce.published import RECOGNITION, error_rates
from regionmatch.jobs.reproduce.samples import class_sample, coil_views
from tests.support.photos import write_classes, write_image


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def self_contained_page(out):
    page = (out / "report.html").read_text()
    links = re.findall(r'(?:src|href)="([^"]*)', page)
    assert links
    assert all(link.startswith("data:") for link in links)
    assert not [path for path in out.iterdir() if path.is_dir()]
    return page


def test_the_second_papers_table_gives_its_statistics():
    result = compare(error_rates())
    assert (round(result.anova.f, 3), round(result.anova.p, 4)) == (2.768, 0.0449)
    assert [round(mean, 2) for mean in result.means.values()] == [12.80, 19.89, 16.64, 15.41]
    apart = [({pair.first, pair.second}, round(pair.p, 3)) for pair in result.tukey if pair.p < 0.05]
    assert apart == [({"euclidean", "chi-square"}, 0.027)]


def test_the_whole_of_coil_is_cut_down_to_the_papers_views():
    keys = [f"/coil/obj{number}__{angle}.png" for number in range(100, 0, -1) for angle in range(0, 360, 5)]
    views = coil_views([*keys, "/coil/overview.png"], "/coil").values()
    assert set(views) == {(number, angle) for number in range(1, 52) for angle in range(0, 360, 20)}
    assert sum(view.in_gallery for view in views) == 459
    with pytest.raises(rm.SourceError, match="same view"):
        coil_views([*keys, "/coil/OBJ1__0.PPM"], "/coil")


def test_the_sample_of_classes_depends_on_the_seed_alone():
    keys = [f"/set/{kind}/{member}.jpg" for kind in range(5, 20) for member in range(kind)]
    sample = class_sample(keys, "/set", 0)
    assert np.unique(list(sample.values()), return_counts=True)[1].tolist() == [10] * 5
    assert sample == class_sample(keys[::-1], "/set", 0) != class_sample(keys, "/set", 1)


def test_moments_reports_the_error_rates_of_the_papers_definition(tmp_path, capsys):
    photos, out = write_classes(tmp_path / "photos", 5, 10, change=25), tmp_path / "out"
    (photos / "class0").rename(photos / "<b>$x$")
    (photos / "class1/00.png").write_bytes(b"not an image")
    assert run(["reproduce", "moments", str(photos), "--out", str(out), "--workers", "1", "--json"]) == 0
    result, rows = json.loads(capsys.readouterr().out), table(out / "error-rates.csv")
    assert (result["images"], len(rows), len(result["failed"])) == (49, 49, 1)

    values = np.vstack([rm.segment(row["image"], profile="moments").signature.values for row in rows])
    labels = np.array([row["label"] for row in rows])
    relevant = labels[:, None] == labels
    for name in ("euclidean", "cosine"):
        distances = cdist(values, values, name)
        retrieved = distances <= distances.max(axis=1, keepdims=True) / 2
        expected = 100 * (retrieved & ~relevant).sum(axis=1) / relevant.sum(axis=1)
        assert [float(row[name]) for row in rows] == pytest.approx(expected, abs=1e-2)
        assert result["error_rate"][name] == pytest.approx(expected.mean())
    anova = f_oneway(*([float(row[name]) for row in rows] for name in result["error_rate"]))
    assert (result["anova"]["f"], result["anova"]["p"]) == pytest.approx(tuple(anova), rel=1e-3)
    page = self_contained_page(out)
    assert "&amp;" not in page
    assert all(text in page for text in ("2.768", "0.0449", "&lt;b&gt;$x$", "class1/00.png"))


def test_regions_reports_the_recognition_of_the_nearest_gallery_view(tmp_path):
    paths = {(number, view): tmp_path / f"coil/obj{number + 1}__{20 * view}.png" for number, view in np.ndindex(5, 4)}
    for (number, view), path in paths.items():
        write_image(path, number, view, change=45)
    result = rm.reproduce("regions", tmp_path / "coil", out=tmp_path / "out", workers=1).json()
    for profile, published in RECOGNITION.items():
        signatures = [rm.segment(path, profile=profile).signature for path in paths.values()]
        for name in published:
            distances = [[rm.distance(a, b, distance=name) for b in signatures[::2]] for a in signatures[1::2]]
            right = np.argmin(distances, axis=1) // 2 == np.arange(10) // 2
            assert result["recognition"][profile][name] == pytest.approx(100 * right.mean())
    firsts = [row for row in table(tmp_path / "out/precision-recall.csv") if row["retrieved"] == "1"]
    assert [(float(row["precision"]), float(row["recall"])) for row in firsts] == [(1, 0.25)] * 14
    assert "not comparable" in self_contained_page(tmp_path / "out")


@pytest.mark.parametrize(
    ("paper", "status", "cause"),
    [("regions", 1, "obj7__20"), ("moments", 1, "has 2"), ("both", 2, "regions or moments")],
)
def test_a_wrong_folder_or_paper_gets_one_line_and_writes_nothing(paper, status, cause, tmp_path, capsys):
    photos = write_classes(tmp_path / "photos", 2, 10)
    assert run(["reproduce", paper, str(photos), "--out", str(tmp_path / "out")]) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()


def test_the_default_parameters_reach_the_papers_recognition(data, tmp_path):
    views = coil_views(map(str, (data / "coil").iterdir()), "coil")
    labels = {key: str(view.number) for key, view in views.items()}
    gallery = [key for key, view in views.items() if view.in_gallery]
    for profile, published in RECOGNITION.items():
        rm.build(list(views), tmp_path / profile, profile=profile)
        found = rm.evaluate(tmp_path / profile, labels=labels, gallery=gallery)
        assert found.queries == 459
        assert 100 * found.precision_at["1"] >= published["frechet"]
