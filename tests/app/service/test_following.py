"""The service answers from the store's newest version."""

import shutil

import pytest

import regionmatch as rm
from regionmatch.index.store.store import Store
from regionmatch.service import versions
from tests.app.service.conftest import picture
from tests.support.hosts import until
from tests.support.serving import serving


def test_no_request_sees_a_version_before_it_is_warm(own_store, monkeypatch):
    following, states = versions.Versions(Store(own_store), (), 1), []
    monkeypatch.setattr(versions, "_warm", lambda *_: states.append(following.state))
    following.update()
    assert [*states, following.state] == ["starting", "ok"]


def test_a_store_that_is_built_anew_is_followed_at_the_same_version(own_store, library):
    following = versions.Versions(Store(own_store), (), 1)
    following.update()
    shutil.rmtree(own_store)
    following.update()
    assert "is gone" in following.problem
    assert len(following.collection().similar("sku-1")) == 10
    rm.build(library.photos / "red", own_store, workers=1, progress=False)
    following.update()
    assert (following.status().version, len(following.collection()), following.problem) == (1, 12, "")


@pytest.fixture
def twins(own_store, tmp_path):
    """Two copies of a store, each grown to version 2 by a picture of its own."""
    other = shutil.copytree(own_store, tmp_path / "other")
    for seed, store in enumerate((own_store, other)):
        picture((9, 9, 9), seed).save(image := tmp_path / f"{store.name}.png")
        assert rm.build(image, store, workers=1, progress=False).version == 2
    return own_store, other


def darkest(collection):
    return collection.search(picture((9, 9, 9), 0), 1)[0].key.rpartition("/")[2]


def test_refresh_follows_a_copy_with_the_same_version_that_is_renamed_into_place(twins, tmp_path):
    store, other = twins
    collection = rm.open(store, refresh=0)
    assert darkest(collection) == "store.png"
    store.rename(tmp_path / "old")
    other.rename(store)
    assert darkest(collection) == "other.png"


def test_refresh_follows_a_link_that_is_pointed_at_another_store(twins, tmp_path):
    (link := tmp_path / "current").symlink_to(twins[0])
    collection = rm.open(link, refresh=0)
    link.unlink()
    link.symlink_to(twins[1])
    assert darkest(collection) == "other.png"


def test_the_service_follows_such_a_copy_and_gives_no_page_of_it_for_the_old_edition(twins, tmp_path):
    store, other = twins
    with serving(store, "--refresh", "0.05") as server:

        def darkest_served(**more):
            return server.get("/api/search", params={"palette": "#090909", "backdrop": True, "k": 1, **more})

        before = darkest_served().json()
        store.rename(tmp_path / "old")
        other.rename(store)
        until(lambda: darkest_served().json()["hits"][0]["key"].endswith("other.png"), 60)
        stale, after = darkest_served(edition=before["edition"], offset=1), darkest_served().json()
        assert (stale.status_code, stale.json()["edition"]) == (409, after["edition"])
        assert (after["version"], darkest_served(edition=after["edition"]).json()) == (before["version"], after)
