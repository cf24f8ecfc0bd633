import io
from concurrent.futures import ThreadPoolExecutor

from PIL import Image

import regionmatch as rm
from regionmatch.index.render.pages import write_page
from regionmatch.jobs.reports import plots
from regionmatch.jobs.reports.pictures import Tile, hits_picture, stored_pictures

AWKWARD = "_$\\nothing{$ 猫 \udcff\x1b<b>"


def test_any_label_is_drawn_as_text_and_threads_draw_alike():
    def draw(_):
        with plots.drawing(3, 2) as figure:
            plots.precision_recall(axes := figure.subplots(), {AWKWARD: [{"precision": 1, "recall": 0.5}]})
            assert axes.get_legend().get_texts()[0].get_text().startswith("_$\\nothing{$")
            return plots.save(figure)

    with ThreadPoolExecutor(3) as threads:
        assert len(set(threads.map(draw, range(3)))) == 1


def test_the_picture_of_hits_shows_them_and_bears_a_missing_file(tmp_path):
    Image.new("RGB", (30, 20), (1, 2, 200)).save(tmp_path / "a.png")
    Image.new("RGB", (30, 20)).save(tmp_path / "b.png")
    rm.build(tmp_path, tmp_path / "store", workers=1, progress=False)
    (tmp_path / "b.png").unlink()
    with rm.open(tmp_path / "store") as collection:
        there, gone = stored_pictures(collection.snapshot, collection.keys())
    picture = Image.open(io.BytesIO(hits_picture([[Tile(there, AWKWARD), Tile(gone, "b", False)]]))).convert("RGB")
    assert gone is None
    assert sorted(picture.getcolors(1 << 24))[-2][1] == (1, 2, 200)


def test_text_on_a_page_stays_text(tmp_path):
    write_page(tmp_path / "page.html", "base.html", title=AWKWARD)
    assert (tmp_path / "page.html").read_text().count("&lt;b&gt;") == 2
