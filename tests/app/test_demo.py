import json
import socket
import tempfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from regionmatch.cli import run
from tests.jobs.evaluate.conftest import blotches


@pytest.fixture
def demo(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        assert run(["demo", *map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return call


def photos(folder, names):
    random = np.random.default_rng(0)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        blotches(random, random.uniform(0, 255, 3), 40).save(folder / name)
    return folder


def test_the_samples_need_no_download_and_a_second_run_keeps_what_the_user_added(demo, monkeypatch, capsys):
    def loopback_only(host, *rest, real=socket.getaddrinfo, **named):
        assert host in ("127.0.0.1", "localhost", "", None, socket.gethostname())
        return real(host, *rest, **named)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    result = demo()
    assert (result["images"], len(result["evaluation"]["classes"])) == (120, 10)
    assert result["evaluation"]["map"] > 0.8
    assert Image.open(result["picture"]).width > 1000
    (mine := Path(result["picture"]).parent / "views" / "coffee" / "notes.txt").write_text("mine")
    assert run(["demo"]) == 0
    assert "120 unchanged" in capsys.readouterr().out
    assert mine.read_text() == "mine"


def test_any_folders_work_one_after_another_and_are_only_read(demo, tmp_path):
    cases = {"sorted": (["a/1.png", "a/2.png", "b/1.png", "b/2.png"], 4), "flat": (["1.png", "2.png"], 24)}
    for name, (files, queries) in (cases | {"single": (["1.png"], 12)}).items():
        folder = photos(tmp_path / name / "photos", files)
        before = sorted(folder.rglob("*"))
        result = demo(folder)
        assert (result["images"], result["evaluation"]["queries"]) == (len(files), queries)
        assert result["queries"][0]["hits"]
        assert sorted(folder.rglob("*")) == before


def test_it_writes_elsewhere_when_run_inside_the_photos(demo, tmp_path, tmp_path_factory, monkeypatch, capsys):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("temporary")))
    assert Path(demo(photos(tmp_path, ["1.png"]))["picture"]).is_file()
    assert run(["demo", ".", "--out", "here"]) == 2
    assert "never writes into" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["1.png"]


def test_a_missing_folder_and_the_files_of_others_are_refused(tmp_path, capsys):
    photos(tmp_path, ["samples/hits.png"])
    assert run(["demo", "--out", str(tmp_path)]) == run(["demo", str(tmp_path / "no"), "--out", str(tmp_path)]) == 2
    assert [line.split()[2] for line in capsys.readouterr().err.splitlines()] == ["holds", "is"]
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["hits.png", "samples"]
