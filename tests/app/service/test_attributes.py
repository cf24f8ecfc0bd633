"""Attributes over HTTP."""


def test_the_attributes_are_listed_with_their_commonest_values(server):
    listed = {it["name"]: it for it in server.get("/api/attributes", params={"limit": 3}).json()["attributes"]}
    assert list(listed) == ["range", "price", "width", "height", "bytes", "modified", "taken"]
    assert {it["value"]: it["images"] for it in listed["range"]["values"]} == {"Red": 12, "Green": 12, "Blue": 12}
    assert (listed["price"]["kind"], listed["price"]["least"], listed["price"]["greatest"]) == ("number", 10, 21)
    assert listed["width"]["values"] == [{"value": 120, "images": 39}]
    assert listed["taken"] == {"name": "taken", "kind": "date", "values": []}


def test_one_attributes_values_are_found_by_some_of_their_text(server):
    [found] = server.get("/api/attributes", params={"column": "range", "match": "BLU"}).json()["attributes"]
    assert found["values"] == [{"value": "Blue", "images": 12}]
    refused = server.get("/api/attributes", params={"column": "rang"})
    assert (refused.status_code, "did you mean range" in refused.text) == (400, True)


def test_searches_and_listings_take_repeated_conditions_and_give_attributes(server, library):
    where = ["range=Green", "range=Blue", "price<12"]
    answers = [
        server.get("/api/similar", params={"key": library.key, "where": where}).json()["hits"],
        server.post("/api/search", params={"where": where}, content=library.image).json()["hits"],
        server.post("/api/search", json={"palette": "red", "where": where}).json()["hits"],
        server.get("/api/images", params={"where": where}).json()["images"],
    ]
    for hits in answers:
        found = sorted((hit["attributes"]["range"], hit["attributes"]["price"]) for hit in hits)
        assert found == [("Blue", 10), ("Blue", 11), ("Green", 10), ("Green", 11)]


def test_one_image_is_described_by_its_id(server, library):
    image = server.get("/api/image", params={"key": "sku-1"}).json()
    assert (image["key"], image["attributes"]["range"]) == (str(library.root / "listed.png"), "<b>a=b</b>")
    assert "price" not in image["attributes"]
    assert [it["share"] for it in image["colours"]] == sorted((it["share"] for it in image["colours"]), reverse=True)
