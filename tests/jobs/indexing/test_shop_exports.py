"""Catalogues as shop systems export them, from one night to the next."""

import pytest

import regionmatch as rm
from regionmatch.index.errors import SourceError
from regionmatch.jobs.live.writing import writer
from tests.jobs.indexing.test_attributes import ids, own
from tests.support.web import site
from tests.support.world import album, picture

pytestmark = pytest.mark.usefixtures("inline")

SHOPIFY = """Handle,Title,Body (HTML),Type,Option1 Value,Variant Price,Image Src,Image Alt Text
tee,Plain tee,"<p>Soft,
light</p>",Shirts,S,19.00,{url}/0.png?v=1,Front
tee,,,,M,21.00,,
tee,,,,,,{url}/1.png?v=1,
cap,Cap,,,,9.50,{url}/2.png?v=1.5,
cap,,,,,,{url}/3.png?v=1,
"""
FEED = """id\titem_group_id\timage_link\tprice\tsize\tadditional_image_link
T-S\tT\tphotos/0.png\t15.00 BRL\tS\t
T-M\tT\tphotos/0.png\t15.00 BRL\tM\t
C-1\t\tphotos/1.png\t1,299.00 BRL\t\thttps://h/a.jpg?sig=hidden,https://h/b.jpg?sig=hidden
"""


@pytest.fixture
def index(photos, store, tmp_path):
    def run(text, source=photos, **options):
        (table := tmp_path / "table.csv").write_text(text)
        return rm.build(source or table, store, attributes=table, **options)

    return run


def found(store, where):
    with rm.open(store) as collection:
        return len(collection.search(picture(0), where=where))


def test_every_image_of_a_shopify_product_has_its_title_and_type(index, store):
    with site({f"/{n}.png": picture(n) for n in range(4)}) as web:
        index(SHOPIFY.format(url=web.url), None)
        tee = {"Handle": "tee", "Title": "Plain tee", "Body (HTML)": "<p>Soft,\nlight</p>", "Type": "Shirts"}
        assert own(store) == {
            "0.png?v=1": tee | {"Option1 Value": "S", "Variant Price": 19, "Image Alt Text": "Front"},
            "1.png?v=1": tee,
            "2.png?v=1.5": {"Handle": "cap", "Title": "Cap", "Variant Price": 9.5},
            "3.png?v=1": {"Handle": "cap", "Title": "Cap"},
        }


def test_a_file_name_names_a_url_that_has_a_query(index, store, tmp_path):
    with site({f"/{n}.png": picture(n) for n in range(2)}) as web:
        (tmp_path / "list.csv").write_text(f"Product image URL\n{web.url}/0.png?v=1\n{web.url}/1.png?v=1.5\n")
        index("file,n\n0.png,7\n1,8\n", tmp_path / "list.csv")
    assert own(store) == {"0.png?v=1": {"n": 7}, "1.png?v=1.5": {"n": 8}}


def test_the_variants_in_a_product_feed_may_share_an_image(index, store):
    [row] = index(FEED, None).attributes.ambiguous_rows
    assert (row["line"], row["reason"][:16]) == (3, "has another size")
    assert ids(store) == {"0.png": "T-S", "1.png": "C-1"}
    assert own(store) == {
        "0.png": {"item_group_id": "T", "price": 15},
        "1.png": {"price": 1299, "additional_image_link": "https://h/a.jpg,https://h/b.jpg"},
    }
    assert index(FEED, None, columns="price").attributes.ambiguous == 0
    for other in "T-M\tU", "T-M\t":
        with pytest.raises(SourceError, match=r"line 3: .* has two ids"):
            index(FEED.replace("T-M\tT", other), None)


def test_a_header_in_another_spelling_is_the_same_attribute(index, photos, store, tmp_path):
    first = index("id,articleType\n0,Hat\n1,Top\n")
    second = index("ID,Article Type\n0,Hat\n1,Top\n")
    assert (second.version, own(store)["0.png"]) == (first.version, {"articleType": "Hat"})
    assert "'Article Type' as 'articleType'" in second.attributes.notes[0]
    index("id,ARTICLETYPE\n8,Hat\n", album(tmp_path / "other", [8]))
    assert found(store, "articleType=Hat") == 2
    index("id,articleType\n0,Hat\n1,Top\n", columns="article_type")
    kinds = {"0.png": "Hat", "1.png": "Top", "8.png": "Hat"}
    assert {name: it for name, it in own(store).items() if it} == {n: {"article_type": it} for n, it in kinds.items()}


def test_a_rebuild_joins_the_spellings_of_a_table_and_of_uploads(index, photos, store, tmp_path):
    index("id,kind\n0,Hat\n")
    with writer(store, uploads=tmp_path / "uploads") as live:
        live.add(picture(9), id="new", attributes={"kind": "Hat"})
    (tmp_path / "table.csv").write_text("id,KIND\n0,Hat\n")
    rm.build([photos, tmp_path / "uploads"], tmp_path / "again", attributes=tmp_path / "table.csv")
    assert found(tmp_path / "again", "kind=Hat") == 2


def test_a_products_width_is_not_taken_for_its_images(index, store):
    index("id,Width\n0,180\n1,60\n")
    assert (found(store, "width>100"), found(store, "image_width=24")) == (1, 4)
