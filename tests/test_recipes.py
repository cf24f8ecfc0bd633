"""Every block of docs/recipes.md runs as it is written, on some of the shop's photos and its whole table."""

import contextlib
import csv
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

from PIL import Image, ImageOps

from regionmatch.cli import run
from tests.support.making import saved, tar, write
from tests.support.serving import serving

PAGE = (Path(__file__).parent.parent / "docs/recipes.md").read_text()
PLANTED = "30039.jpg"  # A watch, whose photo is replaced by a holiday snap.


def follow_the_page():
    """Run the blocks in order, in the working folder. Returns the Python blocks' variables."""
    variables, token = {}, "a-token-for-recipes"
    with contextlib.ExitStack() as stack:
        for language, block in re.findall(r"```(sh|python)\n(.*?)```", PAGE, re.DOTALL):
            if language == "python":
                exec(block, variables)
            elif serve := re.search(r"regionmatch serve --store (\S+) (.*) &", block):
                server = stack.enter_context(serving(serve[1], *serve[2].split(), token=token))
            elif "curl" in block:
                script = block.replace("http://127.0.0.1:8000", server.url)
                subprocess.run(["sh", "-ec", script], env=os.environ | {"REGIONMATCH_TOKEN": token}, check=True)
            else:
                for line in block.splitlines():
                    assert run(shlex.split(line.removeprefix("regionmatch "))) == 0, line
    return variables


def rows(path):
    with open(path, encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_each_recipe_does_its_job(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    styles = {row["id"]: row for row in rows(shutil.copy(data / "fashion/styles.csv", tmp_path))}
    common = [name for name, row in styles.items() if row["articleType"] in ("Tshirts", "Shirts", "Watches")]
    with tarfile.open(data / "fashion/images.tar") as archive:
        members = {Path(member.name).stem: member for member in archive}
        photos = {f"{name}.jpg": archive.extractfile(members[name]).read() for name in common[:401]}
    Path("new.jpg").write_bytes(photos.popitem()[1])
    photos[PLANTED], other = (path.read_bytes() for path in sorted((data / "wang").rglob("*.jpg"))[:2])
    Path("images.tar").write_bytes(tar(photos))
    mirrored = saved(ImageOps.mirror(Image.open(io.BytesIO(photos[PLANTED]))))
    write(tmp_path / "test", {"copy.jpg": photos["1855.jpg"], "mirrored.png": mirrored, "other.jpg": other})

    found = follow_the_page()

    groups = {name: (row["gender"], row["articleType"]) for name, row in styles.items()}
    similar = rows("similar.csv")
    assert all(groups[row["id"]] == groups[row["neighbour_id"]] for row in similar)
    assert [row["rank"] for row in similar if row["id"] == "1855"] == [str(rank) for rank in range(1, 11)]
    assert [groups[hit.id][0] for hit in found["similar"]] == ["Men"] * 5
    shown = set(re.findall(r"(\d+)\.jpg", Path("navy.html").read_text()))
    assert {(styles[name]["articleType"], styles[name]["year"] >= "2012") for name in shown} == {("Shirts", True)}
    black = [row["colour"] for row in rows("tags.csv") if row["baseColour"] == "Black"]
    assert max(black, key=black.count) == "black"
    assert [hit["attributes"]["gender"] for hit in json.loads(Path("hits.json").read_text())["hits"]] == ["Men"] * 10
    leaks = "".join(path.read_text() for path in Path("leaks").glob("*.csv"))
    assert [name in leaks for name in ("copy.jpg", "mirrored.png", "other.jpg")] == [True, True, False]
    assert Path(PLANTED).stem in [row["id"] for row in found["odd"]]
