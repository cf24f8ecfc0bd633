"""REGIONMATCH_LOG."""

from tests.support.hosts import Hosts
from tests.support.minio import ACCESS_KEY, SECRET_KEY


def test_the_debug_level_shows_a_jobs_start_and_no_credentials(s3):
    with Hosts() as hosts:
        log = hosts.start("regionmatch", "verify", "--store", s3, variables={"REGIONMATCH_LOG": "debug"}).ends(1).log
    assert "verify: started" in log
    assert ACCESS_KEY not in log
    assert SECRET_KEY not in log


def test_an_unknown_level_is_refused():
    with Hosts() as hosts:
        assert "REGIONMATCH_LOG must be" in hosts.start("regionmatch", variables={"REGIONMATCH_LOG": "1"}).complaint(2)
