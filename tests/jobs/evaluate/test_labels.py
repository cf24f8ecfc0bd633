import pytest

import regionmatch as rm
from regionmatch.index.store.runs import read_runs
from regionmatch.index.store.store import Store
from regionmatch.jobs.evaluate.labels import load_gallery, load_labels, read_gallery, read_labels
from regionmatch.jobs.evaluate.names import NamedImages

KEYS = ["/p/a/1.jpg", "/p/a/11.jpg", "/p/b/1.jpg", "/p/b/cafe\u0301.jpg", "s3://bucket/set.tar/c/2.jpg"]
IMAGES = NamedImages(KEYS, ["", "", "", "", "sku-2"], (("/p", "/mnt/q"),), "/mnt")


def read(source):
    return read_labels(IMAGES, load_labels(source, IMAGES.roots))


def labels_of(source):
    labels = read(source)
    return [labels.classes[code] if code >= 0 else None for code in labels.codes]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return tmp_path / "table.csv"

    return save


def test_labels_come_from_the_folder_or_from_the_file_name():
    assert labels_of("folder") == ["a", "a", "b", "b", "c"]
    assert labels_of(r"regex:(\d)\.jpg") == ["1", "1", "1", None, "2"]


@pytest.mark.parametrize(
    "text",
    [
        "image,label\na/1.jpg,x\n11.jpg,y\n",
        "\ufeffMy labels;\r\n;\r\nClass;File Name\r\nx;a\\1.jpg\r\n;\r\ny;.\\a\\11.jpg\r\n",
        "ID\tPATH\tLABEL\n7\t/p/a/1.jpg\t x \n8\t/mnt/q/a/11.jpg\ty\n9\tb/1.jpg\t\n",
        "image,label\n~/q/a/1.jpg,x\n11.jpg,y",
        "a/1.jpg;x\r\n11.jpg;y\r\n",
        "image,label\n../p/a/1.jpg,x\na/1.jpg,x\n11.jpg,y",
    ],
)
def test_a_table_is_read_as_spreadsheets_save_it(saved, text):
    assert labels_of(saved(text)) == ["x", "y", None, None, None]


def test_a_mapping_may_use_ids_and_accents_as_they_are_typed():
    assert labels_of({"sku-2": 0, "caf\u00e9.jpg": "y", "11.jpg": float("nan")}) == [None, None, None, "y", "0"]


def test_rows_that_match_no_image_or_several_are_named(saved):
    labels = read(saved("image,label\n1.jpg,x\n\n.jpg,x\n11.jpg,x\n2.jpg,X\n"))
    assert [miss[1:] for miss in labels.misses] == [(2, "1.jpg", 2), (4, ".jpg", 0)]
    assert "line 2: '1.jpg' matches 2 images" in str(labels.misses[0])


def test_a_tables_labels_that_differ_in_case_or_spacing_are_one_class(saved):
    table = saved(
        "image,label\na/1.jpg,SANDY BEACH\na/1.jpg,sandy beach\n11.JPG,sandy beach\nb/1.jpg,Ｓandy  beach.\n2.jpg,sea\n"
    )
    assert labels_of(table) == ["sandy beach"] * 3 + [None, "sea"]
    assert read(table).notes == []


def test_gaps_are_no_class_however_they_are_written(saved):
    assert labels_of(saved("image,label\na/1.jpg,.\n11.jpg,.\nb/1.jpg,\n2.jpg,x\n")) == [None] * 4 + ["x"]


def test_a_table_in_a_windows_code_page_names_that_cause(tmp_path):
    (table := tmp_path / "table.csv").write_bytes("image,label\n11.jpg,ÉTÉ\n2.jpg,été\n".encode("cp1252"))
    with pytest.raises(rm.UsageError, match="line 2: the label is not UTF-8"):
        read(table)
    table.write_bytes("image,label\n11.jpg,x\ncafé.jpg,x\n".encode("cp1252"))
    assert "save the table as CSV UTF-8" in str(read(table).misses[0])


def test_a_mappings_labels_are_exact_and_near_ones_get_a_note():
    assert read({"11.jpg": "x", "2.jpg": "X"}).notes == ["the labels 'X' and 'x' count as two classes"]


@pytest.mark.parametrize("header", ["Image\r\n", ""])
def test_a_gallery_is_a_column_of_images(saved, header):
    chosen, misses = read_gallery(IMAGES, load_gallery(saved(header + "b\\1.jpg\r\ngone.jpg\r\nsku-2\r\n"), ()))
    assert (chosen.tolist(), [miss.image for miss in misses]) == ([False, False, True, False, True], ["gone.jpg"])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("regex:(", "not a regular expression"),
        (r"regex:\d", "needs a group"),
        ("regex:(obj)", "matches no file's name, such as 1.jpg"),
        ("foldr", "takes folder, regex:PATTERN, attribute:COLUMN or a CSV"),
        (["a"], "labels must be"),
        ({"x.jpg": "x"}, "no row names one stored image"),
        ({"a/1.jpg": "x", "/p/a/1.jpg": "y"}, "both 'x' and 'y'"),
    ],
)
def test_labels_that_cannot_be_used_say_why(source, message):
    with pytest.raises(rm.UsageError, match=message):
        read(source)


def test_unlabelled_images_stay_in_as_distractors(store, photos, where):
    cats = rm.evaluate(store, dict.fromkeys((photos / "cats").iterdir(), "cats"), **where)
    assert (cats.queries, cats.unlabelled) == (9, 16)
    assert cats.map == pytest.approx(rm.evaluate(store, "folder", **where).classes["cats"]["map"])


def test_a_record_tells_two_files_of_one_name_apart_and_keeps_no_secret(store, photos, where, tmp_path):
    table, cats = tmp_path / f"labels.csv?X-Amz-Signature={'f' * 220}", sorted((photos / "cats").iterdir())
    protocols = []
    for labelled in (cats, cats[1:], cats[::-1]):
        table.write_text("".join(f"{path},cat\n" for path in labelled))
        rm.evaluate(store, table, **where)
        protocols.append(read_runs(Store(store), "evaluate", 1)[0]["result"]["protocol"])
    assert protocols[0] == protocols[2] != protocols[1]
    assert protocols[0]["labels"].startswith(f"{tmp_path}/labels.csv ")
