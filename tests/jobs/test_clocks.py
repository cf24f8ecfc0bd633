"""Jobs on a machine whose clock is wrong, among others whose clocks are right."""

import shutil
import sys
import time
from datetime import datetime

import pytest

import regionmatch as rm
from regionmatch.index.store import runs
from regionmatch.index.store.store import Store
from tests.support.hosts import Hosts
from tests.support.world import album, in_this_thread

# It reports what it sees, builds, and waits with its shard written. Then it publishes and sweeps.
JOB = """
import sys
import regionmatch as rm
from tests.support.steps import once, stepping
from tests.support.world import in_this_thread

photos, store = sys.argv[1:]
print(rm.status(store).last_run["state"], flush=True)
with in_this_thread(), stepping(once("publish", lambda: print("waiting", file=sys.stderr) or input())):
    rm.build(photos, store)
"""


def skewed(hosts, seconds, *command, **options):
    """Start a command whose clock is ahead by some seconds. The times of files stay right, as on a file server."""
    if not shutil.which("faketime"):
        pytest.skip("install faketime")
    variables = {"NO_FAKE_STAT": "1", "DONT_FAKE_MONOTONIC": "1"}
    return hosts.start("faketime", "-m", "-f", f"{seconds:+}", *command, variables=variables, **options)


@pytest.mark.parametrize(("place", "seconds"), [("disk", 30 * 86400), ("disk", -30 * 86400), ("s3", 800), ("s3", -800)])
def test_a_job_with_a_wrong_clock_keeps_its_place_its_lease_and_the_others_files(place, seconds, tmp_path, request):
    store = request.getfixturevalue("s3") if place == "s3" else str(tmp_path / "store")
    photos, started = album(tmp_path / "photos", range(2)), time.time()
    with in_this_thread(), Hosts() as hosts:
        rm.build(photos, store)
        other = runs.Run(Store(store), "index")
        other.begin()
        other.record["machine"] = "another"
        other.save()
        for path in photos.iterdir():
            path.write_bytes(path.read_bytes() + b"\0")
        job = skewed(hosts, seconds, sys.executable, "-c", JOB, photos, store, stdin=-1).says("waiting")
        other.end()
        assert job.out == "running\n"

        live = rm.status(store).last_run
        assert (live["state"], live["id"] > other.id) == ("running", True)
        rm.compact(store, grace_days=0)  # The job's lease protects its shard.
        job.communicate(b"\n")
        job.ends()
        assert (rm.status(store).version, rm.verify(store).damaged) == (2, [])
        assert len(Store(store).files.names("shards")) == 2  # Its sweep left the first shard its grace period.

        rm.build(photos, store)
        records = runs.read_runs(Store(store), "index")
    assert [record["published"] for record in records] == [None, 2, None, 1]
    for field in "started", "updated", "finished":
        assert started - 3 < datetime.fromisoformat(records[1][field]).timestamp() < time.time() + 3


def test_a_run_sorts_after_one_whose_id_is_from_the_future(tmp_path):
    with in_this_thread():
        rm.build(album(tmp_path / "photos", [0]), store := tmp_path / "store")
        [path] = (store / "runs").iterdir()
        path.rename(path.with_name("2999" + path.name[4:]))
        rm.build(album(tmp_path / "photos", [1]), store)
    assert rm.status(store).last_run["published"] == 2


def test_setting_the_clock_back_does_not_hide_a_lapsed_lease(tmp_path, monkeypatch):
    Store(tmp_path).prepare()
    run, wall, steady = runs.Run(Store(tmp_path), "index"), time.time, time.monotonic
    run.save()
    monkeypatch.setattr(time, "time", lambda: wall() - 3600)
    monkeypatch.setattr(time, "monotonic", lambda: steady() + runs.LEASE_SECONDS)
    with pytest.raises(rm.StoreError, match="lost its lease"):
        run.renew()
    assert run.record["seconds"] > 0


@pytest.mark.parametrize(("seconds", "listed"), [(3600, False), (-3600, True)])
def test_a_clock_that_s3_refuses_is_named(seconds, listed, upload, tmp_path):
    url = upload({"a.jpg": b"a"})
    (tmp_path / "list.csv").write_text(f"url\n{url}/a.jpg\n")  # A refused HEAD gives no cause.
    with Hosts() as hosts:
        command = "regionmatch", "index", tmp_path / "list.csv" if listed else url, "--store", tmp_path / "store"
        assert "this machine's clock is over 15 minutes from" in skewed(hosts, seconds, *command).complaint()
