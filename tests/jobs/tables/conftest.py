import pytest

from tests.support.shop import make_shop, shared_shop
from tests.support.stores import _own_cache, inline  # noqa: F401


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    return shared_shop(tmp_path_factory)


@pytest.fixture(scope="session")
def stall(tmp_path_factory):
    """A small store, which shares ten pictures with the shop and lacks one of its attributes."""
    return make_shop(tmp_path_factory.mktemp("stall"), range(890, 930), without=["price"])
