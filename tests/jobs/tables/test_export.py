import csv

import pyarrow.parquet
import pytest

import regionmatch as rm
from regionmatch.cli import run
from tests.support.shop import make_shop
from tests.support.world import album


def test_each_image_gets_a_row_with_its_typed_attributes_and_its_colours(shop, tmp_path, inline):
    table = rm.export(shop.store, tmp_path / "shop.parquet", where="rank>=300")
    rows = pyarrow.parquet.read_table(tmp_path / "shop.parquet").to_pylist()
    assert sorted(row["id"] for row in rows) == [*shop.products][300:]
    assert (table.rows, table.columns) == (600, list(rows[0]))
    with rm.open(shop.store) as collection:
        for row in rows[::7]:
            product = shop.products[row["id"]] | {"key": f"{shop.source}/{row['id']}.png", "width": 32}
            assert [(row[name], type(row[name])) for name in product] == [(it, type(it)) for it in product.values()]
            assert (row["year"], row["taken"]) == (product.get("year"), None)
            names = ["colour", "colour_2", "colour_3", "colour_4", "colour_5"]
            colours = [(row[it], row[f"{it}_hex"], row[f"{it}_share"]) for it in names if row[it]]
            assert colours == collection.colours(row["id"])[:5]


def test_the_command_writes_a_csv_in_which_text_stays_text(stall, tmp_path, capsys):
    assert run(["export", "--store", str(stall.store), "--out", str(tmp_path / "a.csv"), "--workers", "1"]) == 0
    assert "40 rows" in capsys.readouterr().out
    for row in csv.DictReader((tmp_path / "a.csv").read_text().splitlines()):
        product = stall.products[row["id"]]
        assert (row["type"], row["sku"]) == (product["type"].replace("=", "'="), product["sku"])
        assert [row[name] for name in ("in stock", "added")] == [
            str(product.get(name, "")).lower() for name in ("in stock", "added")
        ]


def test_an_attribute_keeps_its_name_and_our_column_gives_way(tmp_path, inline):
    (tmp_path / "table.csv").write_text("path,colour,width,=x\n0.png,Teal,7 cm,1\n")
    rm.build(album(tmp_path / "photos", range(2)), tmp_path / "store", attributes=tmp_path / "table.csv")
    rm.export(tmp_path / "store", tmp_path / "a.csv")
    first, second = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert (first["colour"], first["width"], first["image_width"], first["'=x"]) == ("Teal", "7 cm", "24", "1")
    assert (second["colour"], second["id"]) == ("", "")
    assert first["image_colour"] == rm.open(tmp_path / "store").colours(first["key"])[0].name


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_profile_without_regions_leaves_the_colours_empty(tmp_path, inline, name):
    shop = make_shop(tmp_path / "shop", range(3), profile="moments")
    assert rm.export(shop.store, tmp_path / name).rows == 3
    if name == "a.csv":
        assert {row["colour_hex"] for row in csv.DictReader((tmp_path / name).read_text().splitlines())} == {""}
    else:
        assert pyarrow.parquet.read_table(tmp_path / name)["colour_hex"].null_count == 3
