import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = [f"tests.support.{name}" for name in ("minio", "places", "flags")]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public image sets."""
    if not os.environ.get("REGIONMATCH_DATA"):
        pytest.skip("set REGIONMATCH_DATA to the folder of public image sets")
    return Path(os.environ["REGIONMATCH_DATA"])


def _forbid_skip(report):
    """In CI every part and data set is there, so a test that skips for want of one has silently stopped testing."""
    if report.skipped and os.environ.get("REGIONMATCH_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped, which REGIONMATCH_NO_SKIPS forbids: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))
