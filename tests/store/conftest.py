from tests.build.conftest import _own_cache, anywhere, inline, mount, photos, store, upload  # noqa: F401
