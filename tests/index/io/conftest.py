from tests.support.proxy import proxy  # noqa: F401
