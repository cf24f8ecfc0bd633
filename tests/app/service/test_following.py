"""The service answers from the store's newest version."""

import shutil

import regionmatch as rm
from regionmatch.index.store.store import Store
from regionmatch.service import versions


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
