"""Conditions on attributes, against the same tests written in plain Python."""

import csv
import json
import operator
import pickle
from datetime import date, datetime

import numpy as np
import pyarrow.parquet
import pytest
from hypothesis import given, strategies as st

import regionmatch as rm
from regionmatch.cli import run
from regionmatch.index.query import attribute_filters
from regionmatch.index.store import attributes
from tests.support.crowds import smooth
from tests.support.shop import PRODUCTS, shared_shop
from tests.support.world import album, in_this_thread

ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return shared_shop(tmp_path_factory)


@pytest.fixture(scope="module")
def collection(shop):
    return rm.open(shop.store, threads=2)


def allowed(collection, where):
    return {hit.id for hit in collection.search(smooth(5000), k=PRODUCTS, where=where)}


def those(shop, test):
    return {id for id, product in shop.products.items() if test(product.get)}


@pytest.mark.parametrize(
    ("where", "test"),
    [
        ("gender=Men", lambda it: it("gender") == "Men"),
        ([" gender == 'men' "], lambda it: it("gender") == "Men"),
        (["gender=boys", "gender=Women"], lambda it: it("gender") != "Men"),
        (["gender!=Men", "gender!=Boys"], lambda it: it("gender") == "Women"),
        ({"gender": "Men", "type": ("Shirts", "Tops")}, lambda it: it("gender") == "Men" and it("type")[0] in "ST"),
        ("type==HYPERLINK(1)", lambda it: it("type")[0] == "="),
        ('type=Cafe\u0301; "x", <b>', lambda it: it("type")[0] == "C"),
        ("size<==s", lambda it: it("size<=") == "s"),
        ("size<= = m", lambda it: it("size<=") == "M"),
        ({"SIZE<=": "M", "in-stock": True}, lambda it: it("size<=") == "M" and it("in stock")),
        ({"type": ["tops", None]}, lambda it: it("type") == "Tops"),
        ("sku=0007", lambda it: it("sku") == "0007"),
        ({"sku": [f"{n:04}" for n in range(50)]}, lambda it: it("rank") < 50),
        ({"year": np.arange(2011, 2017)}, lambda it: it("year", 0) > 2010),
        ("year=2012.0", lambda it: it("year") == 2012),
        ("year<2011.5", lambda it: it("year", 9999) <= 2011),
        ("year!=2012", lambda it: it("year") != 2012),
        ("year=", lambda it: it("year") is None),
        ("year!=", lambda it: it("year") is not None),
        ({"year": [None, 2010]}, lambda it: it("year", 2010) == 2010),
        ("In_Stock=YES", lambda it: it("in stock") is True),
        ({"in stock": False}, lambda it: it("in stock") is False),
        ({"added": date(2024, 1, 31)}, lambda it: it("added") == date(2024, 1, 31)),
        (["added=2023", "added=2024-02"], lambda it: it("added") and it("added").month != 1),
        ("added<=2024-01", lambda it: it("added", date.max) < date(2024, 2, 1)),
        ("added>2023", lambda it: it("added", date.min).year == 2024),
        ("added<2024-01-05T12:00", lambda it: it("added", date.max) <= date(2024, 1, 5)),
        (["width=32", "height<25", "bytes>0"], lambda it: True),
        ({}, lambda it: True),
    ],
)
def test_a_condition_allows_just_the_images_that_meet_it(shop, collection, where, test, monkeypatch):
    assert allowed(collection, where) == those(shop, test) != set()
    monkeypatch.setattr(attributes, "_MANY_TEXTS", 0)  # As when a store has too many texts to hold.
    monkeypatch.setattr(attributes, "_SOUGHT_TEXTS", 8)
    assert allowed(rm.open(shop.store, threads=1), where) == those(shop, test)


@given(st.lists(st.tuples(st.sampled_from(["year", "price"]), st.sampled_from([*ORDERS]), st.integers(0, 6))))
def test_all_the_ranges_must_hold(shop, collection, ranges):
    ranges = [(name, sign, 2010 + step if name == "year" else 15 * step) for name, sign, step in ranges]
    expected = those(shop, lambda it: all(it(name) and ORDERS[sign](it(name), limit) for name, sign, limit in ranges))
    assert allowed(collection, [f"{name}{sign}{limit}" for name, sign, limit in ranges]) == expected


@pytest.mark.parametrize("where", ["gender=Dogs", {"gender": []}, "sku=7", "gender=__import__('os').abort()"])
def test_a_value_that_no_image_has_gives_no_hits(collection, where):
    assert allowed(collection, where) == set()


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("gendre=Men", "no attribute 'gendre'; did you mean gender"),
        ({"types": "Tops"}, "did you mean type"),
        ("year=new", "year holds numbers, and 'new' is not a number"),
        ("type>5", "type holds text, so it takes only = and !=; .*year"),
        ("added>31/12/2023", "is not a date, such as"),
        ("in stock=maybe", "true or false"),
        ("year>=", "needs a value"),
        ("gender", "takes COLUMN=VALUE"),
        ("=Men", "takes COLUMN=VALUE"),
        ([("year", 2012)], "takes conditions such as"),
        (7, "takes conditions such as"),
        ({"year": {">=": 2012}}, "for a range"),
        ({"year>=": 2012}, "no attribute 'year>='; write the condition as text"),
        ({"gender!": "Men"}, "write the condition as text"),
        ("gender ! = Men", "with one of = !="),
        ("gender~=Men", "with one of = !="),
        ("-gender=Men", "with one of = !="),
        ({"year": [[2012]]}, "is not text"),
        ([*(f"price>{n}" for n in range(101)), "never read"], "at most 100 conditions"),
    ],
)
def test_a_wrong_condition_is_named(collection, where, message):
    with pytest.raises(rm.UsageError, match=message):
        collection.similar("00001", where=where)


@pytest.mark.parametrize(
    "search",
    [
        lambda it, **options: it.search(smooth(5000), **options),
        lambda it, **options: it.search(smooth(5000), prefilter=True, **options),
        lambda it, **options: it.search(smooth(5000), box=(0, 0, 20, 20), **options),
        lambda it, **options: it.search_many([smooth(5000)], **options)[0],
        lambda it, **options: it.search_palette("navy", **options),
        lambda it, **options: it.similar("00003", expand=True, **options),
        lambda it, **options: it.similar_many(["00003"], prefilter=True, **options)[0],
    ],
)
def test_every_search_gives_k_hits_whenever_k_qualify(shop, collection, search):
    for gender, k in (("Men", 10), ("Men", 200), ("Boys", 50)):
        expected = those(shop, lambda it: it("gender") == gender)  # noqa: B023
        ids = {hit.id for hit in search(collection, k=k, where={"gender": gender})}
        assert ids <= expected
        assert len(ids) == min(k, len(expected))


def test_copies_are_sought_only_among_the_images_that_qualify(collection):
    assert [hit.id for hit in collection.copies(smooth(4), where="rank<9")] == ["00004"]
    assert not collection.copies(smooth(4), where="rank>9")


def test_where_and_within_both_hold(shop, collection):
    hits = collection.search(smooth(5000), k=99, where="rank>=20", within=[*shop.products][:30])
    assert sorted(hit.attributes["rank"] for hit in hits) == [*range(20, 30)]


@pytest.mark.parametrize("where", ["price>10", "gender=Men", "tone=warm", "tone=cold"])
def test_the_prefilter_finds_the_nearest_under_a_filter_even_one_against_the_querys_colour(collection, where):
    queries = [rm.segment(smooth(seed)).signature for seed in range(5000, 5060)]
    exact = collection.search_many(queries, where=where, exhaustive=True)
    quick = collection.search_many(queries, where=where, prefilter=True)
    assert (
        np.mean([hit.distance <= best[-1].distance for best, it in zip(exact, quick, strict=True) for hit in it])
        >= 0.99
    )


def test_the_kept_filters_are_bounded(shop, monkeypatch):
    monkeypatch.setattr(attribute_filters, "_KEPT_BYTES", 2 * 16 * PRODUCTS)
    with rm.open(shop.store) as collection:
        for limit in range(20):
            collection.similar("00001", where=f"rank>{limit}")
        assert [str(key[0]) for key in collection.snapshot.once(attribute_filters._kept)] == ["rank>18", "rank>19"]


def test_long_conditions_count_towards_that_bound_even_if_they_allow_nothing(shop, monkeypatch):
    monkeypatch.setattr(attribute_filters, "_KEPT_BYTES", 25_000)
    with rm.open(shop.store) as collection:
        for number in range(20):
            assert not collection.similar("00001", where={"sku": f"{number:010000}"})
        assert len(collection.snapshot.once(attribute_filters._kept)) == 2


def test_a_hit_has_its_attributes_and_still_unpacks_as_three_values(shop):
    with rm.open(shop.store) as collection:
        hits = collection.search(smooth(5000), k=100)
    for hit in pickle.loads(pickle.dumps(list(hits))):
        key, distance, id = hit
        assert hit == rm.Hit(key, distance, id)
        assert hit.attributes.items() >= (shop.products[id] | {"width": 32, "height": 24}).items()
        assert hit.attributes.keys() - shop.products[id].keys() <= {"width", "height", "bytes", "modified"}
    assert rm.Hit("a.jpg", 0.5).attributes == {}


def test_a_pickled_hit_does_not_carry_the_other_hits_of_its_search(shop):
    with rm.open(shop.store) as collection:
        alone, among = (collection.search(smooth(5000), k=k, exhaustive=True)[0] for k in (1, 100))
    assert len(pickle.dumps(among)) == len(pickle.dumps(alone))


def test_similar_many_is_similar_for_each_key(shop, collection):
    keys, errors = [*shop.products][::20], []
    for options in ({}, {"prefilter": True}, {"prefilter": True, "where": "gender=Men", "k": 30}, {"threshold": 0.6}):
        assert collection.similar_many(iter(keys), **options) == [collection.similar(key, **options) for key in keys]
    answers = collection.similar_many(["00001", "none"], on_error=lambda key, _: errors.append(key))
    assert ([len(hits) for hits in answers], errors, answers[1].query) == ([10, 0], ["none"], "none")
    with pytest.raises(rm.UnknownKeyError):
        collection.similar_many(["00001", "none"])
    with pytest.raises(rm.UsageError, match="a list of keys"):
        collection.similar_many("00001")


def test_similar_many_goes_on_after_an_id_that_two_images_share(tmp_path):
    album(tmp_path, range(3))
    for number, id in enumerate("aab"):
        (tmp_path / f"{number}.csv").write_text(f"path,id\n{number}.png,{id}\n")
    with in_this_thread():
        rm.build(sorted(tmp_path.glob("*.csv")), tmp_path / "store", progress=False)
    with rm.open(tmp_path / "store") as collection:
        shared, alone = collection.similar_many(["a", "b"], on_error=lambda *_: None)
        assert ("2 images have the id" in shared.error, len(alone)) == (True, 2)
        with pytest.raises(rm.UsageError):
            collection.similar_many(["b"], distance="unknown", on_error=lambda *_: None)


def test_a_long_integer_is_compared_by_all_its_digits(tmp_path):
    first = 1234567890123456789
    table = pyarrow.table({"path": ["0.png", "1.png"], "id": ["a", "b"], "gtin": [first, first + 1]})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    with in_this_thread():
        rm.build(
            album(tmp_path / "photos", range(2)), tmp_path / "store", attributes=tmp_path / "a.parquet", progress=False
        )
    with rm.open(tmp_path / "store") as collection:
        assert [allowed(collection, f"gtin{sign}{first}") for sign in ("=", ">")] == [{"a"}, {"b"}]


def test_the_command_filters_and_its_files_show_attributes_as_text(shop, tmp_path, capsys):
    words = ["query", "--store", str(shop.store), "--key", "00001", "--where", "type!=Tops", "--where", "added>2000"]
    for name in ("hits.csv", "hits.html"):
        assert run([*words, "-k", "30", "--json", "--out", str(tmp_path / name)]) == 0
        hits = json.loads(capsys.readouterr().out)["hits"]
    for hit, row in zip(hits, csv.DictReader((tmp_path / "hits.csv").read_text().splitlines()), strict=True):
        product = shop.products[hit["id"]]
        assert hit["attributes"]["type"] == product["type"] != "Tops"
        assert datetime.fromisoformat(hit["attributes"]["added"]).date() == product["added"]
        assert (row["type"], row["attribute_rank"]) == (product["type"].replace("=", "'="), str(product["rank"]))
    page = (tmp_path / "hits.html").read_text()
    assert "<dt>gender</dt>" in page
    assert ", &lt;b&gt;</dd>" in page


def test_the_command_says_why_nothing_qualifies(shop, capsys):
    for query in (["--key", "00001"], ["--copies", f"{shop.source}/00001.png"]):
        assert run(["query", "--store", str(shop.store), *query, "--where", "type=Shrts"]) == 0
        assert "no image has type=Shrts; did you mean Shirts?" in capsys.readouterr().err


def test_evaluate_takes_only_the_images_that_qualify(shop):
    labels, women = (
        {id: it["tone"] for id, it in shop.products.items()},
        those(shop, lambda it: it("gender") == "Women"),
    )
    with in_this_thread():
        report = rm.evaluate(shop.store, labels, where="gender=Women", queries=20, progress=False)
    with rm.open(shop.store) as collection:
        answers = collection.similar_many(report.keys, where="gender=Women")
    shares = [
        [hit.attributes["tone"] == label for hit in hits] for hits, label in zip(answers, report.labels, strict=True)
    ]
    assert (report.images, report.gallery, report.unmatched) == (len(women), len(women), [])
    assert report.precision_at[10] == pytest.approx(np.mean(shares))
