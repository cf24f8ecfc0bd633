import base64
import csv
import io
import json
import os
import re
import subprocess
import sys
import weakref

import pytest
from PIL import Image

import regionmatch as rm
from regionmatch.cli import run
from tests.support.painting import indexed, keys


@pytest.fixture
def query(flags, capsys):
    def call(*arguments, store=flags.store):
        status = run(["query", "--store", str(store), *map(str, arguments)])
        out, err = capsys.readouterr()
        return status, out.splitlines(), err.splitlines()

    return call


def test_the_command_answers_as_python_does(flags, collection, query, tmp_path):
    image, mask = flags.photos / "red/3.png", tmp_path / "mask.png"
    Image.new("1", (192, 128), 1).save(mask)
    cases = {
        (image, "--box", "5,5,90,90"): collection.search(image, box=(5, 5, 90, 90)),
        (image, "--mask", mask, "-k", 3): collection.search(image, 3, box=(0, 0, 192, 128)),
        ("--key", image, "--expand", "--explain"): collection.similar(image, expand=True, explain=True),
        ("--palette", "red=30%", "--within", "red", "--within", "pink"): collection.search_palette(
            {"red": 0.3}, within=["red", "pink"]
        ),
    }
    for arguments, hits in cases.items():
        status, [line], errors = query(*arguments, "--json")
        assert (status, json.loads(line), errors) == (0, hits.json(), [])


def test_explain_prints_shares_that_add_up(flags, query):
    _, (_, hit, *pairs), _ = query("--key", flags.photos / "red/3.png", "-k", 1, "--explain")
    assert sum(float(line.split()[0]) for line in pairs) == pytest.approx(float(hit.split()[1]), abs=1e-3)


def test_an_unreadable_image_is_reported_and_the_others_are_answered(flags, query, tmp_path):
    (tmp_path / "bad.jpg").write_text("no picture")
    good = [str(flags.photos / "red/0.png"), str(flags.photos / "red/1.png")]
    status, lines, errors = query(good[0], tmp_path / "bad.jpg", good[1], tmp_path / "gone.jpg", "--json")
    assert (status, [json.loads(line)["query"] for line in lines]) == (1, good)
    assert [re.findall(r"\w+\.jpg", line) for line in errors] == [["bad.jpg"], ["gone.jpg"]]


@pytest.mark.parametrize(
    "arguments",
    [(), ("--palette", "red", "--key", "a"), ("--palette", "nope"), ("a.png", "b.png", "--box", "1")],
)
def test_wrong_usage_gets_one_line(query, arguments):
    status, lines, errors = query(*arguments)
    assert (status, lines, len(errors)) == (2, [], 1)


def test_a_filter_that_matches_nothing_says_so(query):
    status, _, [line] = query("--palette", "red", "--within", "blue")
    assert status == 0
    assert "within blue" in line


def test_out_never_overwrites_an_image(flags, query):
    image = flags.photos / "red/0.png"
    before = image.read_bytes()
    status, _, [line] = query(image, "--out", image)
    assert (status, image.read_bytes()) == (2, before)
    assert ".html, .csv, .json" in line


def test_out_writes_tables(flags, collection, query, tmp_path):
    images = [str(flags.photos / "red/0.png"), str(flags.photos / "pink/0.png")]
    answers = collection.search_many(images, 2)
    for name in ("a.CSV", "a.json", "a.jsonl"):
        assert query(*images, "-k", 2, "--out", tmp_path / "new" / name)[0] == 0
    rows = csv.DictReader((tmp_path / "new/a.CSV").read_text().splitlines())
    expected = [(hits.query, *hit[:2]) for hits in answers for hit in hits]
    assert [(row["query"], row["key"], float(row["distance"])) for row in rows] == expected
    lines = [json.loads(line) for line in (tmp_path / "new/a.jsonl").read_text().splitlines()]
    assert json.loads((tmp_path / "new/a.json").read_text()) == lines == [hits.json() for hits in answers]


def pictures_in(page):
    sources = re.findall(r'src="([^"]*)"', page)
    return [Image.open(io.BytesIO(base64.b64decode(uri.removeprefix("data:image/jpeg;base64,")))) for uri in sources]


def test_the_contact_sheet_holds_its_pictures_and_keeps_names_as_text(flags, tmp_path):
    files = ['<script>"&.png', os.fsdecode(b"caf\xe9.png"), "gone.png"]
    store = indexed(tmp_path, dict(zip(files, flags.pictures.values(), strict=False)))
    (tmp_path / "photos/gone.png").unlink()
    with rm.open(store) as collection:
        hits = collection.search(tmp_path / "photos" / files[0], explain=True, out=tmp_path / "hits.html")
        plain = collection.search_palette("red", within=[files[0], files[1]])
    page = (tmp_path / "hits.html").read_text()
    assert len(pictures_in(page)) == 1 + 2 + len(hits)
    assert "cannot be read" in page
    for text in (page, plain._repr_html_()):
        assert "<script" not in text
        assert "&lt;script&gt;&#34;&amp;.png" in text
    assert [picture.size for picture in pictures_in(plain[:1]._repr_html_())] == [(192, 128)]


def test_search_many_holds_few_pictures_at_once(flags, collection):
    drawn, held = [], []

    def pictures():
        for _ in range(120):
            held.append(sum(reference() is not None for reference in drawn))
            picture = flags.pictures["red/0.png"].copy()
            drawn.append(weakref.ref(picture))
            yield picture

    collection.search_many(2 * [flags.pictures["red/0.png"].copy()], 1)  # Compiling a kernel keeps its callers' frames.
    answers = collection.search_many(pictures(), 1)
    assert [keys(hits) for hits in answers] == 120 * [[str(flags.photos / "red/0.png")]]
    assert max(held) < 40
    with pytest.raises(rm.UsageError, match="use search"):
        collection.search_many(flags.pictures["red/0.png"])


def test_a_plain_query_loads_no_heavy_library(flags):
    script = "import sys; from regionmatch.cli import run; run(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "query", flags.photos / "red/0.png", "--store", flags.store]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1].split())
    assert "regionmatch.index.query.image" in loaded
    assert not loaded & {"jinja2", "matplotlib", "dask", "zarr", "skimage", "scipy.sparse", "scipy.ndimage"}


def test_an_id_that_the_locale_cannot_spell_is_printed_as_an_escape(tmp_path):
    Image.new("RGB", (9, 9), "red").save(tmp_path / "a.png")
    (tmp_path / "list.csv").write_text("url,id\na.png,Zoë\n", "utf-8")
    rm.build(tmp_path / "list.csv", tmp_path / "s.rm")
    command = [sys.executable, "-m", "regionmatch", "query", "--palette", "red", "--store", tmp_path / "s.rm"]
    assert rb"Zo\xeb" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
