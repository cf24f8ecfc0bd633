from tests.support.stores import _own_cache, anywhere, inline, photos, store  # noqa: F401
