from tests.support.stores import _own_cache, anywhere, inline, store  # noqa: F401
