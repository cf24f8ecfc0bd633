"""Nothing shows or cuts a picture that has taken a stored image's place."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

import regionmatch as rm
from tests.app.service.conftest import picture
from tests.support.serving import serving

PRIVATE = (255, 0, 255)


@pytest.fixture(scope="module")
def swapped(tmp_path_factory):
    """A store of two pictures, and their keys. The first file is now a link to a magenta picture of the same size."""
    root = tmp_path_factory.mktemp("swapped").resolve()
    (root / "photos").mkdir()
    for seed, path in enumerate(paths := [root / "photos/a.bmp", root / "photos/b.bmp"]):
        picture((40, 90, 40), seed).save(path)
    rm.build(root / "photos", root / "store", workers=1, progress=False)
    Image.new("RGB", (120, 90), PRIVATE).save(root / "private.bmp")
    paths[0].unlink()
    paths[0].symlink_to(root / "private.bmp")
    return root / "store", *map(str, paths)


def shown(text):
    """For each picture in a page or in JSON, whether it shows the private colour."""
    files = (base64.b64decode(found) for found in re.findall(r"base64,([\w+/=]+)", text))
    pictures = (np.asarray(Image.open(io.BytesIO(file)).convert("RGB"), int) for file in files)
    return [bool((np.abs(pixels - PRIVATE).max(axis=2) < 20).any()) for pixels in pictures]


def test_the_service_answers_410_for_a_replaced_file(swapped):
    store, replaced, kept = swapped
    with serving(store) as server:
        for url, more in (
            ("thumbnail", {}),
            ("similar", {"box": "0,0,50,50"}),
            ("explain", {"box": "0,0,50,50", "hit": kept}),
        ):
            answer = server.get(f"/api/{url}", params={"key": replaced, **more})
            assert answer.status_code == 410
            assert "has changed" in answer.json()["error"]
            assert server.get(f"/api/{url}", params={"key": kept, **more}).status_code == 200
        for key, hit in ((replaced, kept), (kept, replaced)):
            why = server.get("/api/explain", params={"key": key, "hit": hit, "picture": True})
            assert (shown(why.text), "has changed" in why.json()["notes"][0]) == ([False], True)


def test_sheets_and_notebooks_leave_a_replaced_file_out(swapped, tmp_path):
    store, replaced, kept = swapped
    with rm.open(store) as collection:
        for key in (replaced, kept):
            hits = collection.similar(key, explain=True, out=tmp_path / "sheet.html")
            assert shown((tmp_path / "sheet.html").read_text()) == shown(hits._repr_html_()) == [False, False]


def test_no_preview_is_made_of_a_replaced_file_and_no_box_is_cut_from_it(swapped):
    store, replaced, _ = swapped
    with rm.open(store) as collection:
        with pytest.raises(rm.ReadError, match="has changed"):
            collection.similar(replaced, box=(0, 0, 50, 50))
        with pytest.raises(rm.ReadError, match="has changed"):
            collection.preview(replaced)
