"""Attributes from a table: which image gets which, and what later runs do with them."""

import json
import os
import random
import tarfile
from datetime import UTC, date, datetime
from unittest import mock

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import xarray

import regionmatch as rm
from regionmatch.cli.index import print_build
from regionmatch.index.store.attributes import attributes_of
from regionmatch.index.store.records import checked_attributes, columns_from
from regionmatch.jobs.indexing import encoding
from regionmatch.jobs.live.writing import writer
from tests.support.world import album, counts, picture, put, snapshot

pytestmark = pytest.mark.usefixtures("inline")

TABLE = "id,kind,price,sale,added\n0,Shirt,19.99,TRUE,2024-03-31\n1,Hat,5,false,\n2,Shirt,,True,2023-01-02\n"
SHIRT = {"kind": "Shirt", "price": 19.99, "sale": True, "added": date(2024, 3, 31)}
HAT = {"kind": "Hat", "price": 5, "sale": False}
STORED = {
    "0.png": SHIRT,
    "1.png": HAT,
    "2.png": {"kind": "Shirt", "sale": True, "added": date(2023, 1, 2)},
    "3.png": {},
}


def own(store):
    """Each image's attributes by file name, without the built-in ones. Whole columns must agree with single rows."""
    held = snapshot(store)
    attributes = attributes_of(held)
    rows = [attributes.of(row) for row in held.rows]
    for name in attributes.kinds:
        assert attributes.column(name).tolist(held.rows) == [row.get(name) for row in rows]
    names = (os.path.basename(held.key(row)) for row in held.rows)
    return {
        name: {key: row[key] for key in attributes.own if key in row} for name, row in zip(names, rows, strict=True)
    }


def ids(store):
    held = snapshot(store)
    return {os.path.basename(held.key(row)): held.id(row) for row in held.rows if held.id(row)}


def everything(store):
    return b"".join(path.read_bytes() for path in store.rglob("*") if path.is_file())


@pytest.fixture
def index(photos, store, tmp_path):
    def run(text=TABLE, source=photos, **options):
        (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return rm.build(source, store, attributes=tmp_path / "table.csv", **options)

    return run


def test_a_table_gives_typed_attributes_and_ids_and_counts_what_does_not_fit(index, photos, store, capsys):
    report = index(TABLE + "77,Coat,1,true,\n")
    assert (own(store), ids(store)) == (STORED, {"0.png": "0", "1.png": "1", "2.png": "2"})
    kinds = {"kind": "text", "price": "number", "sale": "truth", "added": "date"}
    assert report.attributes.columns == kinds
    assert list(rm.status(store).attributes.items())[:5] == [*kinds.items(), ("width", "number")]
    assert attributes_of(snapshot(store)).commonest("KIND") == [("Shirt", 2), ("Hat", 1)]
    shown = json.loads(json.dumps(report.json()))["attributes"]
    assert (shown["matched"], shown["unmatched"], shown["missing"]) == (3, 1, 1)
    print_build(report)
    assert f"1 row with no image: '77' (line 5)\n1 image with no row: {photos}/3.png\n" in capsys.readouterr().out


def test_changed_attributes_decode_nothing_and_an_unchanged_table_makes_no_version(index, photos, store):
    index()
    with mock.patch.object(encoding, "_decode", None):
        assert index(TABLE.replace(",", ";")).version == rm.build(photos, store).version == 1
        changed = TABLE.replace("Hat", "Cap")
        assert (index(changed, dry_run=True).attributes.updated, own(store)) == (1, STORED)
        report = index(changed)
        assert (report.version, report.attributes.updated, counts(report)) == (2, 1, {"unchanged": 4})
        assert index(changed).version == 2
    assert own(store) == STORED | {"1.png": HAT | {"kind": "Cap"}}


def test_runs_without_the_table_keep_attributes_and_ids(index, photos, store, tmp_path):
    index()
    put(photos, {"0.png": picture(20), "copy.png": picture(2)})
    (photos / "1.png").rename(photos / "moved.png")
    os.utime(photos / "2.png", (5, 5))
    rm.build(photos, store)
    rm.relocate(photos, moved := photos.rename(tmp_path / "moved"), store)
    rm.build(put(tmp_path, {"list.csv": b"url\nmoved/0.png\n"}) / "list.csv", store)
    rm.forget(tmp_path / "list.csv", store)
    version = rm.compact(store).version
    assert own(store) == {"0.png": SHIRT, "moved.png": HAT, "2.png": STORED["2.png"], "3.png": {}, "copy.png": {}}
    assert ids(store) == {"0.png": "0", "moved.png": "1", "2.png": "2"}
    assert rm.build(moved, store).version == version


def test_copies_of_one_picture_keep_their_own_attributes_when_their_folder_is_renamed(index, store, tmp_path):
    top = put(tmp_path / "top", {"a/x.png": picture(0), "a/y.png": picture(0)})
    index("file,n\nx.png,1\ny.png,2\n", top)
    (top / "a").rename(top / "b")
    rm.build(top, store)
    assert own(store) == {"x.png": {"n": 1}, "y.png": {"n": 2}}


def test_an_image_that_cannot_be_read_again_still_gets_its_new_attributes(index, photos, store):
    index()
    put(photos, {"1.png": b"rubbish"})
    assert len(index(TABLE.replace("Hat", "Cap")).failed) == 1
    assert own(store)["1.png"]["kind"] == "Cap"


def test_a_row_names_its_image_by_key_end_or_bare_name_also_in_an_archive(index, photos, store, tmp_path):
    with tarfile.open(tmp_path / "all.tar", "w") as archive:
        for name, member in {"0.png": "a/007.png", "1.png": "b/x.png", "2.png": "c/y.png", "3.png": "Z.PNG"}.items():
            os.utime(photos / name, (86_400, 86_400))
            archive.add(photos / name, member)
    index(f"Photo,n\n007,1\nb\\x.png,2\n{tmp_path}/all.tar/c/y.png,3\nz.png,4\n", tmp_path / "all.tar")
    assert own(store) == {"007.png": {"n": 1}, "x.png": {"n": 2}, "y.png": {"n": 3}, "Z.PNG": {"n": 4}}
    assert attributes_of(snapshot(store)).of(0)["modified"] == datetime(1970, 1, 2)


def test_the_column_that_names_the_images_is_found_whatever_its_header(index, store):
    assert index(",Artikel,id\n0,3,A\n1,2,B\n2,1,C\n").attributes.named_by == "Artikel"
    assert (own(store)["3.png"], ids(store)) == ({"Artikel": 3}, {"3.png": "A", "2.png": "B", "1.png": "C"})
    index("id,n\nA,7\nB,8\nC,9\n")
    assert own(store)["3.png"] == {"n": 7}


def test_ambiguous_rows_are_named_and_give_only_what_they_agree_on(index, store, tmp_path):
    top = put(tmp_path / "top", {"a/x.png": picture(0), "b/x.png": picture(1), "y.png": picture(2)})
    report = index("file,kind,size\nx,Hat,S\ny,Shirt,S\ny.png,Shirt,M\ny,,S\n", top).attributes
    assert [(row["line"], row["reason"]) for row in report.ambiguous_rows] == [
        (2, f"names 2 images, such as {top}/a/x.png and {top}/b/x.png"),
        (4, "has another size than line 3, so its image gets none"),
    ]
    assert own(store) == {"x.png": {}, "y.png": {"kind": "Shirt"}}


def test_a_list_stores_its_columns_only_as_the_attributes_table(index, store, tmp_path):
    text = "url,id,cost,page\nphotos/0.png,007,Private,https://me:hunter2@shop.example/a?token=hunter2&b=1\n"
    rm.build(put(tmp_path, {"table.csv": text.encode()}) / "table.csv", store)
    assert own(store) == {"0.png": {}}
    index(text, tmp_path / "table.csv", columns="Page")
    assert (own(store), ids(store)) == ({"0.png": {"Page": "https://shop.example/a?b=1"}}, {"0.png": "007"})
    assert b"hunter2" not in everything(store)
    assert b"Private" not in everything(store)


def test_remarks_beside_the_table_and_values_that_differ_only_in_case_are_noted(index, store):
    notes = index("id,kind,,\n0,Top hat,,Check this\n1,Top hat\n2,top hat,,\n").attributes.notes
    assert own(store)["0.png"] == {"kind": "Top hat"}
    assert notes == [
        "column 4 has no header, so it is not stored",
        "kind has 'top hat' on line 4, which counts as another value than 'Top hat'",
    ]


def test_a_dropped_column_and_the_rows_of_other_images_leave_no_trace(index, store):
    index("id,kind,cost\n0,Hat,Private\nElsewhere,Unsold,1\n")
    assert index("id,kind,cost\n0,Hat,Private\n", columns=["kind"]).attributes.dropped == ["cost"]
    rm.compact(store, grace_days=0)
    assert "cost" not in rm.status(store).attributes
    assert [word for word in (b"Private", b"Elsewhere", b"Unsold") if word in everything(store)] == []


def test_each_source_keeps_its_own_table_and_mixed_kinds_become_text(index, photos, store, tmp_path):
    index("id,size\n0,38\n1,40.5\n")
    other = album(tmp_path / "other", [8, 9])
    index("id,size\n8,XL\n", other)
    assert {name: it["size"] for name, it in own(store).items() if it} == {
        "0.png": "38",
        "1.png": "40.5",
        "8.png": "XL",
    }
    assert index("id,size\n0,38\n1,40.5\n").version == 2
    index("id,size\n8,42\n", other)
    assert {name: it["size"] for name, it in own(store).items() if it} == {"0.png": 38, "1.png": 40.5, "8.png": 42}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("id,kind\n0,Hat\n", {}, "2 of the 3 images that have attributes have no row.*max_removed"),
        ("id,kind\nA,Hat\n", {}, "no row of .* names an image, such as .*0.png; its column 'id' begins with 'A'"),
        ("0,Hat\n1,Cap\n2,Coat\n", {}, "add a header"),
        ("id,kind\n0,a\n1,Café\n".encode("cp1252"), {}, "line 3, column kind: the text is not UTF-8"),
        ("id,kind\n", {}, "no rows"),
        ("id,a,a\n0,1,2\n", {}, "two columns headed 'a'"),
        ("id,a\n0,1\n4.00638E+12,2\n", {}, "line 3: a spreadsheet has put"),
        (TABLE, {"columns": "kind,prize"}, "no column 'prize'; did you mean price"),
        ("id" + "".join(f",c{n}" for n in range(101)) + "\n0" + ",x" * 101, {}, "101 attributes.*columns"),
        ("id,a\n0," + "x" * 40_000, {}, "line 2, column a: it has 40,000 characters"),
    ],
    ids=range(10),
)
def test_a_bad_table_is_refused_with_its_cause_and_changes_nothing(index, store, text, options, message):
    index()
    with pytest.raises(rm.Error, match=message):
        index(text, **options)
    assert rm.status(store).version == 1


def test_built_in_attributes_give_way_to_a_tables_columns(index, photos, store):
    index("id,width,image_width\n0,Wide,7\n")
    held, file = snapshot(store), (photos / "0.png").stat()
    modified = datetime.fromtimestamp(file.st_mtime_ns // 10**9, UTC).replace(tzinfo=None)
    built_in = {"image_image_width": 24, "height": 16, "bytes": file.st_size, "modified": modified}
    assert attributes_of(held).of(held.find("0")) == {"width": "Wide", "image_width": 7} | built_in


def test_any_name_is_safe_in_a_shard_and_xarray_opens_it(index, store):
    names = ["../up", "a/c.0", "zarr.json", "Size", "size", "size.missing", "keys", "颜色", "尺寸", "x" * 200]
    index(f"id,{','.join(names)},price,added\n0,{','.join(names)},1.5,2024-03-31\n1\n")
    assert own(store)["0.png"] == {name: name for name in names} | {"price": 1.5, "added": date(2024, 3, 31)}
    assert rm.verify(store).ok
    [folder] = store.glob("shards/*")
    assert len({path.name.lower() for path in folder.iterdir()}) == len(list(folder.iterdir()))
    shard = xarray.open_zarr(folder, chunks=None)
    assert shard["attribute_price"].values[0] == 1.5
    assert shard["attribute_price.missing"].values.tolist() == [False, True, True, True]
    assert shard["attribute_added"].values[0] == np.datetime64("2024-03-31")
    assert shard["attribute_added"].isnull().sum() == 3
    assert shard["taken"].isnull().all()
    array = shard.attrs["attributes"]["颜色"]
    assert shard[f"{array}.values"].values.tobytes().decode().split("\0")[shard[array].values[0]] == "颜色"


def test_parquet_keeps_its_types(photos, store, tmp_path):
    columns = {
        "id": [0.0, 1.0],
        "code": pyarrow.array(["12", None]).dictionary_encode(),
        "price": pyarrow.array([19.99, float("nan")], pyarrow.float32()),
        "sale": [None, False],
        "at": pyarrow.array([1_500_000_000, None], pyarrow.timestamp("ns", "Asia/Tokyo")),
        "nothing": [None, None],
        "tags": [["a"], []],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "table.parquet")
    [note] = rm.build(photos, store, attributes=tmp_path / "table.parquet").attributes.notes
    assert "tags holds lists" in note
    assert own(store)["0.png"] == {"code": "12", "price": 19.99, "at": datetime(1970, 1, 1, 0, 0, 1)}
    assert (own(store)["1.png"], ids(store)) == ({"sale": False}, {"0.png": "0", "1.png": "1"})


def test_a_damaged_attribute_is_found_and_never_served(index, store):
    index()
    [chunk] = store.glob("shards/*/attribute_kind.values/c.0")
    chunk.chmod(0o644)
    chunk.write_bytes(chunk.read_bytes().replace(b"Hat", b"Cat"))
    with pytest.raises(rm.Error, match="wrong checksum"):
        own(store)
    report = rm.verify(store, repair=True)
    assert "attribute_kind.values" in report.damaged[0]["file"]
    assert report.lost_attributes == ["kind", "price", "sale", "added"]
    index()
    assert own(store) == STORED


def test_evaluate_takes_its_labels_from_attributes(index, store):
    index("id,kind,year\n0,Hat,2011\n1,Hat,2011\n2,Hat,2012\n3,Hat,\n")
    assert list(rm.evaluate(store, labels="attribute:kind,year").labels) == ["Hat / 2011"] * 2
    with pytest.raises(rm.UsageError, match="did you mean kind"):
        rm.evaluate(store, labels="attribute:kinds")


def test_an_upload_keeps_its_own_attributes_whatever_the_table_says(index, photos, store, tmp_path):
    index()
    with writer(store, uploads=tmp_path / "uploads") as live:
        live.add(picture(9), id="new", attributes={"kind": "Coat", "price": "7", "since": date(2020, 1, 2)})
    sources, before = [photos, tmp_path / "uploads"], own(store)
    assert {"kind": "Coat", "price": 7, "since": date(2020, 1, 2)} in before.values()
    for given in photos, sources:
        report = index(TABLE + "new,Sock,1,true,\n", given)
        assert (own(store), report.attributes.updated) == (before, 0)
    assert (report.attributes.unmatched, report.attributes.missing) == (0, 1)
    rm.build(sources, tmp_path / "again", attributes=tmp_path / "table.csv")
    assert (own(tmp_path / "again"), ids(tmp_path / "again")) == (before, ids(store))


def test_random_changes_leave_the_attributes_that_a_fresh_store_has(index, photos, store, tmp_path):
    rng = random.Random(3)
    cells = [["1", "2.5", ""], ["1", "XL"], ["true", "false", ""], ["2024-01-02", "2024-01-02 03:04"], [""]]
    for step in range(8):
        put(photos, {f"{rng.randrange(6)}.png": picture(rng.randrange(8))})
        columns = dict(zip(rng.sample("abc", 2), rng.choices(cells, k=2), strict=True))
        rows = ([f"{n}.png", f"P{n}-{rng.randrange(2)}", *map(rng.choice, columns.values())] for n in range(6))
        text = "\n".join(map(",".join, [["file", "id", *columns], *rng.sample(list(rows), 4)]))
        index(text, max_removed=1)
        version = rm.compact(store).version if step % 3 == 2 else rm.status(store).version
        rm.build(photos, fresh := tmp_path / f"fresh{step}", attributes=tmp_path / "table.csv")
        assert (own(store), ids(store)) == (own(fresh), ids(fresh))
        assert rm.status(store).attributes == rm.status(fresh).attributes
        assert index(text).version == version


def test_one_images_attributes_take_the_stores_kinds():
    kinds = {"year": "number", "size": "text"}
    record = checked_attributes({"Year": "2012", "size": 38, "on": date(2024, 1, 2), "none": None, "id": 1}, kinds)
    assert record == {"year": 2012, "size": "38", "on": "2024-01-02"}
    assert columns_from([record, {}], kinds)["on"].tolist() == [date(2024, 1, 2), None]
    for bad in {"year": "soon"}, {"tags": ["a"]}, {"": 1}, {"size": "a\0b"}, ["year"]:
        with pytest.raises(rm.UsageError):
            checked_attributes(bad, kinds)
