import csv
import json
import os

import numpy as np
import pyarrow.parquet
import pytest

import regionmatch as rm
from regionmatch.cli import run
from regionmatch.index.io.s3 import bucket, split
from regionmatch.index.search import picking
from regionmatch.jobs.tables import writing
from tests.support.crowds import archive, pictures, placeholder, smooth
from tests.support.hosts import Hosts
from tests.support.making import photo, saved
from tests.support.shop import make_shop
from tests.support.world import in_this_thread, put


def read(path):
    """Each image's neighbours as hits, by its key."""
    if str(path).endswith(".csv"):
        with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
            rows = list(csv.DictReader(file))
    else:
        rows = pyarrow.parquet.read_table(path).to_pylist()
    found = {}
    for row in rows:
        assert list(row) == ["key", "id", "rank", "neighbour", "neighbour_id", "distance"]
        found.setdefault(row["key"], []).append((row["neighbour"], float(row["distance"]), row["neighbour_id"] or None))
        assert int(row["rank"]) == len(found[row["key"]])
    return found


def key_of(shop, id):
    return f"{shop.source}/{id}.png"


@pytest.mark.parametrize(("name", "same"), [("all.csv", []), ("a.parquet", ["gender"]), ("b.csv", ["year", "type"])])
def test_each_image_gets_its_nearest_in_its_own_group_at_their_exact_distances(
    shop, tmp_path, inline, monkeypatch, name, same
):
    monkeypatch.setattr(picking, "_LOOKUP_ROWS", 0)  # So that the larger groups go through the prefilter.
    table = rm.neighbours(shop.store, tmp_path / name, k=4, same=same, progress=False)
    found, right = read(tmp_path / name), []
    assert (len(found), table.images, table.rows) == (900, 900, 3600)
    with rm.open(shop.store) as collection:
        for id, product in [*shop.products.items()][::9]:
            exact = collection.similar(id, 40, exhaustive=True, where={it: product.get(it) for it in same})
            assert found[key_of(shop, id)] == [hit for hit in exact if hit in found[key_of(shop, id)]]
            right += [hit in exact[:4] for hit in found[key_of(shop, id)]]
    assert sum(right) >= 0.99 * len(right)
    assert os.listdir(tmp_path) == [name]


def test_the_command_keeps_both_sides_to_the_conditions_and_takes_the_match_options(shop, tmp_path, capsys):
    words = ["--where", "gender=Boys", "--weights", "uniform", "-k", "99", "--workers", "2", "--json"]
    assert run(["neighbours", "--store", str(shop.store), "--out", str(tmp_path / "new/n.csv"), *words]) == 0
    boys = [id for id, product in shop.products.items() if product["gender"] == "Boys"]
    assert json.loads(capsys.readouterr().out)["rows"] == len(boys) * (len(boys) - 1)
    with rm.open(shop.store) as collection:
        expected = {key_of(shop, id): collection.similar(id, 99, within=boys, weights="uniform") for id in boys}
    assert read(tmp_path / "new/n.csv") == expected


def test_a_crowd_of_identical_images_gets_them_in_key_order_and_hides_no_others(tmp_path, inline, monkeypatch):
    monkeypatch.setattr(picking, "_LOOKUP_ROWS", 0)
    sources = [archive(tmp_path / f"{kind.__name__}.tar", pictures(kind, range(400))) for kind in (placeholder, smooth)]
    with in_this_thread(400):
        rm.build(sources, tmp_path / "store")
    rm.neighbours(tmp_path / "store", tmp_path / "n.csv")
    found = read(tmp_path / "n.csv")
    with rm.open(tmp_path / "store") as collection:
        exact = {key: collection.similar(key, exhaustive=True) for key in collection.keys()[::8]}
    assert all(found[key] == hits for key, hits in exact.items() if "placeholder" in key)
    assert np.mean([hit in found[key] for key, hits in exact.items() for hit in hits]) >= 0.99


def test_against_takes_every_neighbour_from_the_other_store(shop, stall, tmp_path, inline):
    where = ["price<50", "tone=warm"]
    rm.neighbours(stall.store, tmp_path / "n.csv", against=shop.store, same=["type", "in stock"], where=iter(where))
    with rm.open(shop.store) as collection, rm.open(stall.store) as ours:
        expected = {
            key_of(stall, id): collection.search(
                ours.signature(id), where=[*where, f"type='{it['type']}'", f"in stock={it.get('in stock', '')}"]
            )
            for id, it in stall.products.items()
            if it["tone"] == "warm"
        }
    assert read(tmp_path / "n.csv") == expected


def listed_store(folder, column):
    """A store indexed from a list, in which only the first image has the value `a`."""
    put(folder, {"0.png": 1, "1.png": 2})
    (folder / "list.csv").write_text(f"path,{column}\n0.png,a\n1.png,b\n")
    rm.build(folder / "list.csv", folder / "store", attributes=folder / "list.csv")
    return folder / "store"


def test_a_condition_holds_in_both_stores_however_each_spells_its_column(tmp_path, inline):
    ours, theirs = listed_store(tmp_path / "ours", "articleType"), listed_store(tmp_path / "theirs", "Article Type")
    for column in ("articleType", "Article Type", "article_type"):
        assert rm.neighbours(ours, tmp_path / "n.csv", against=theirs, where={column: "a"}).rows == 1


def test_a_table_never_replaces_a_list_that_a_store_is_indexed_from(tmp_path, inline):
    ours, theirs = listed_store(tmp_path / "ours", "a"), listed_store(tmp_path / "theirs", "a")
    (link := tmp_path / "link.csv").symlink_to(source := ours.with_name("list.csv"))
    before = source.read_bytes()
    for job, store, options in (
        (rm.export, ours, {}),
        (rm.neighbours, ours, {}),
        (rm.neighbours, theirs, {"against": ours}),
    ):
        for out in (source, link):
            with pytest.raises(rm.UsageError, match="is a source of"):
                job(store, out, **options)
    assert source.read_bytes() == before


@pytest.mark.parametrize("name", ["n.csv", "n.parquet"])
@pytest.mark.parametrize("options", [{"same": "sku"}, {"where": "gender=Dogs"}])
def test_a_table_with_no_rows_still_has_its_columns(stall, tmp_path, inline, name, options):
    table = rm.neighbours(stall.store, tmp_path / name, **options)
    assert (table.rows, read(tmp_path / name), len(table.notes)) == (0, {}, "where" in options)
    assert b"neighbour_id" in (tmp_path / name).read_bytes()


def test_an_id_stays_text_and_a_name_that_is_not_utf8_is_written(tmp_path, inline):
    name = os.fsdecode(b"caf\xe9.png")
    put(tmp_path / "photos", {"a.png": 1, "b.png": 2, name: saved(photo(24, 16, 3))})
    (tmp_path / "ids.csv").write_text('path,id\na.png,"=1+2;""x"""\nb.png,007\n')
    rm.build(tmp_path / "photos", tmp_path / "store", attributes=tmp_path / "ids.csv")
    for out, id, key in (("n.csv", '\'=1+2;"x"', name), ("n.parquet", '=1+2;"x"', r"caf\xe9.png")):
        rm.neighbours(tmp_path / "store", tmp_path / out)
        assert {hit[2] for hit in read(tmp_path / out)[f"{tmp_path}/photos/{key}"]} == {id, "007"}


def test_a_failed_run_leaves_the_earlier_table_and_nothing_else(stall, tmp_path, inline):
    (tmp_path / "n.csv").write_text("earlier")
    calls = iter(range(1000))

    def distance(first, second):
        return [[1 / (999 - next(calls))] * len(second)] * len(first)

    with pytest.raises(ZeroDivisionError):
        rm.neighbours(stall.store, tmp_path / "n.csv", distance=distance)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"n.csv": "earlier"}


def test_parts_that_finish_out_of_order_are_joined_in_order(stall, tmp_path, inline, monkeypatch):
    rm.neighbours(stall.store, tmp_path / "a.csv")
    real = writing.Job.map
    monkeypatch.setattr(writing.Job, "map", lambda job, work, tasks, size: real(job, work, tasks[::-1], size))
    rm.neighbours(stall.store, tmp_path / "b.csv")
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()


def test_a_separate_scheduler_writes_its_parts_in_a_store_on_s3_and_leaves_none(stall, tmp_path, upload):
    files = {f"store/{it.relative_to(stall.store)}": it.read_bytes() for it in stall.store.rglob("*") if it.is_file()}
    s3 = upload(files)
    rm.neighbours(stall.store, tmp_path / "local.parquet", same="gender", workers=1, progress=False)
    with Hosts() as hosts:
        scheduler = hosts.scheduler()
        hosts.worker(scheduler)
        for out in (tmp_path / "remote.parquet", f"{s3}/n.parquet"):
            rm.neighbours(f"{s3}/store", out, same="gender", scheduler=scheduler.address, progress=False)
    client = bucket(split(s3)[0])
    (tmp_path / "s3.parquet").write_bytes(client.get("n.parquet").data)
    assert read(tmp_path / "remote.parquet") == read(tmp_path / "s3.parquet") == read(tmp_path / "local.parquet") != {}
    assert not list(client.objects("store/parts"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "n.xlsx"}, "ends in .csv or .parquet"),
        ({"out": "https://example.com/n.csv"}, "a file on this machine"),
        ({"k": 0}, "`k` must"),
        ({"same": ["gendre"]}, "did you mean gender"),
        ({"where": "year=x"}, "not a number"),
        ({"distance": "kl"}, "no distance"),
        ({"colour_weight": 0.5}, "has no vector"),
    ],
)
def test_a_wrong_option_is_named_and_nothing_is_written(stall, tmp_path, inline, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(rm.UsageError, match=message):
        rm.neighbours(stall.store, **{"out": "n.csv"} | options)
    assert not os.listdir(tmp_path)


def test_the_other_store_must_be_another_with_the_same_profile_and_the_attributes(shop, stall, tmp_path, inline):
    other = make_shop(tmp_path / "other", range(3), set={"size": 64})
    for against, same, message in (
        (shop.store, None, "the store itself"),
        (other.store, None, "size=128 and default with size=64"),
        (stall.store, "price", "has no attribute 'price'"),
    ):
        with pytest.raises(rm.UsageError, match=message):
            rm.neighbours(shop.store, tmp_path / "n.csv", against=against, same=same)
