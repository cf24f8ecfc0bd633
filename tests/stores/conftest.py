import functools
import os
from contextlib import nullcontext
from pathlib import Path

import platformdirs
import pytest

from tests.support.world import in_this_thread

pytest.register_assert_rewrite("tests.stores.frozen")

from tests.stores.frozen import Frozen, unpack, upload  # noqa: E402


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    """Each test fetches from S3 for itself. Compiled kernels are shared, since compiling takes a minute."""
    kernels = Path(os.environ.get("REGIONMATCH_CACHE") or platformdirs.user_cache_dir("regionmatch"), "kernels")
    kernels.mkdir(parents=True, exist_ok=True)
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/kernels").symlink_to(kernels.resolve())
    monkeypatch.setenv("REGIONMATCH_CACHE", str(tmp_path / "cache"))


@pytest.fixture(autouse=True)
def _inline(request):
    """Starting a cluster costs more than most of these tests do, so only those that ask for `real_cluster` get one."""
    with nullcontext() if "real_cluster" in request.fixturenames else in_this_thread(8192):
        yield


@pytest.fixture
def real_cluster():
    """Jobs run on Dask, with guarded children."""


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    """A function that unpacks an archive of images once for all tests."""
    return functools.cache(lambda archive: unpack(archive, tmp_path_factory.mktemp("images").resolve()))


@pytest.fixture
def images(folder, unpacked):
    """The folder of a frozen store's sources and queries. Tests share it, and must not change it."""
    return unpacked(folder.parent / "images.tar.gz")


@pytest.fixture
def frozen(folder):
    return Frozen(folder)


@pytest.fixture
def store(request, place, frozen, tmp_path):
    """A copy of the frozen store, in a folder or in a bucket."""
    if place == "disk":
        return unpack(frozen.archive, tmp_path / "store")
    return upload(frozen.archive, request.getfixturevalue("s3") + "/store")
