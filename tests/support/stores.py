"""Fixtures for tests of jobs on tiny stores."""

import pytest

from tests.support.world import album, in_this_thread


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("regionmatch.index.store.backends.mirror.cache_folder", lambda name: tmp_path / "cache" / name)


@pytest.fixture
def inline():
    with in_this_thread():
        yield


@pytest.fixture
def photos(tmp_path):
    return album(tmp_path / "photos", range(4))


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture(params=["disk", "s3"])
def anywhere(request, store):
    """The location of a new store, of each kind in turn."""
    return str(store) if request.param == "disk" else request.getfixturevalue("s3") + "/store"
