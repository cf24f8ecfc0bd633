"""The cluster inside the user's process, and the user's own clients."""

import asyncio
import json
import os
import sys
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import zarr

import regionmatch as rm
from regionmatch.cluster.connect import local_client
from regionmatch.cluster.tasks import Cluster, step_aside
from regionmatch.index.errors import ClusterError, ReadError, UsageError
from tests.support.contents import contents
from tests.support.hosts import listening, until

pytestmark = pytest.mark.usefixtures("expected")  # Which also compiles the kernels.

SCRIPT = """
import json, logging, os, sys, threading, warnings
import dask
import regionmatch as rm

logging.basicConfig(level=logging.INFO)
logging.getLogger("tornado").setLevel(logging.DEBUG)
print("ran", file=sys.stderr)

def state():
    loggers = map(logging.getLogger, ["", "tornado", "tornado.application", "bokeh"])
    logs = [(it.level, it.propagate, [(id(h), h.level, h.filters) for h in it.handlers]) for it in loggers]
    return json.dumps([logs, sys.path, os.environ.get("OMP_NUM_THREADS"), dask.config.get("scheduler", None)])

before = state()
rm.build(sys.argv[1], sys.argv[2], workers=2, progress=False)
assert state() == before, (before, state())
"""


def users_cluster(**options):
    from distributed import LocalCluster

    shared = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "n_workers": 1}
    return LocalCluster(
        **shared | options, worker_dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False}
    )


def test_a_plain_script_runs_once_and_keeps_its_log_even_where_dask_must_use_tls(hosts, photos, expected, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    tls = {"ca-file": "/missing/ca.crt"} | {role: {"cert": "/missing/tls.crt"} for role in ("scheduler", "client")}
    settings = {
        "comm": {"require-encryption": True, "default-scheme": "tls", "tls": tls},
        "scheduler": {"dashboard": {"tls": {"cert": "/missing/tls.crt"}}, "idle-timeout": "1ms"},
        "worker": {"preload": ["missing_module"]},
    }
    (tmp_path / "dask.json").write_text(json.dumps({"distributed": settings}))
    command = sys.executable, tmp_path / "script.py", photos, tmp_path / "store"
    script = hosts.start(*command, variables={"DASK_CONFIG": str(tmp_path / "dask.json")})
    ports = set()
    until(lambda: ports.update(listening(script.pid)) or script.poll() is not None)
    assert {host for host, _ in ports} <= {"127.0.0.1"}
    first, *logged = script.ends().log.splitlines()
    assert first == "ran"
    assert all(line.startswith("INFO:regionmatch.jobs:index: ") for line in logged)  # None of Dask's.
    assert "encoding 300 images" in logged[3]
    assert contents(tmp_path / "store", photos) == expected


def test_a_build_inside_a_running_event_loop_leaves_the_users_client_and_settings(photos, expected, tmp_path):
    import dask
    from distributed import Client, default_client

    async def cell():
        rm.build(photos, tmp_path, workers=2, progress=False)

    with users_cluster(processes=False) as cluster, Client(cluster) as own:
        settings = repr(dask.config.config)
        asyncio.run(cell())
        assert default_client() is own
        assert repr(dask.config.config) == settings
        assert own.submit(abs, -1).result() == 1
    assert contents(tmp_path, photos) == expected


@pytest.mark.parametrize("processes", [False, True])
def test_a_users_client_gives_the_same_store_and_stays_open(processes, photos, expected, tmp_path):
    from distributed import Client

    with users_cluster(processes=processes, threads_per_worker=2) as cluster, Client(cluster) as client:
        rm.build(photos, tmp_path, client=client, progress=False)
        # A job waits only briefly for its workers to end their children.
        until(lambda: client.run(lambda: len(psutil.Process().children()) if processes else 0).popitem()[1] == 0)
    assert contents(tmp_path, photos) == expected


def test_plain_zarr_reads_a_shard(photos, tmp_path):
    rm.build(photos / "0" / "0.jpg", tmp_path, progress=False)
    [shard] = (tmp_path / "shards").iterdir()
    with rm.open(tmp_path) as collection:
        signature = collection.signature(str(photos / "0" / "0.jpg"))
    np.testing.assert_array_equal(zarr.open(shard, mode="r")["regions"][:], signature.regions)


def test_a_cluster_that_scales_from_nothing_gets_a_worker():
    from distributed import Client

    with users_cluster(processes=False, n_workers=0) as cluster, Client(cluster) as client:
        cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=1000)
        with Cluster(client=client) as ours:
            assert list(ours.map(abs, [-3])) == [(-3, 3)]


def test_the_local_cluster_listens_on_no_port_and_leaves_no_thread():
    ports, threads = listening(os.getpid()), set(threading.enumerate())
    with Cluster(2) as cluster:
        assert list(cluster.map(abs, [-1])) == [(-1, 1)]
        assert listening(os.getpid()) <= ports
    until(lambda: not [it for it in set(threading.enumerate()) - threads if "Callback" not in it.name])


MEETING = threading.Barrier(2)


def meet(_):
    """Return once both tasks have begun."""
    step_aside()
    return MEETING.wait(60)


def test_a_task_that_steps_aside_lets_its_worker_start_the_next():
    step_aside()
    with Cluster(workers=1) as cluster:
        assert sorted(place for _, place in cluster.map(meet, "ab")) == [0, 1]


def test_the_dashboard_is_on_loopback_and_only_shows(capfd, monkeypatch):
    import dask

    def status(path, data=None):
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", data).status
        except urllib.error.HTTPError as error:
            return error.code

    before = listening(os.getpid())
    with dask.config.set({"distributed.scheduler.http.routes": ["distributed.http.scheduler.api"]}), Cluster(2) as ours:
        ours.want_dashboard = True
        client = ours.start()
        [(host, port)] = listening(os.getpid()) - before
        assert (host, ours.dashboard) == ("127.0.0.1", f"http://localhost:{port}/status")
        assert status("/status") == status("/info/main/workers.html") == 200
        assert status("/api/v1/retire_workers", b'{"n": 1}') in (404, 405)
        with pytest.raises(Exception, match="explicitly disallowed"):  # What opening /hardware does.
            client.sync(client.cluster.scheduler.benchmark_hardware)
        monkeypatch.setenv("REGIONMATCH_WAIT", "0.3")
        with pytest.raises(ClusterError, match="cannot join"), Cluster(scheduler=f"tcp://127.0.0.1:{port}") as other:
            other.start()
        assert len(client.nthreads()) == 2
        assert list(ours.map(abs, [-1])) == [(-1, 1)]
    assert listening(os.getpid()) <= before
    assert capfd.readouterr().err == ""


def test_an_interrupted_command_ends_with_its_children(hosts, photos, tmp_path):
    job = hosts.start("regionmatch", "index", photos, "--store", tmp_path, "--workers", 1)
    [child] = until(lambda: [it for it in psutil.Process(job.pid).children() if "isolation" in " ".join(it.cmdline())])
    child.suspend()  # So that the job cannot finish.
    until(lambda: (tmp_path / "runs").exists() and "encoding" in str(rm.status(tmp_path).last_run))
    job.terminate()
    assert "interrupted" in job.complaint()
    assert not child.is_running()


def test_only_a_few_tasks_are_in_flight():
    drawn = []
    with Cluster(2) as cluster:
        ahead = [len(drawn) - done for done, _ in enumerate(cluster.map(str, (drawn.append(0) for _ in range(40))))]
    assert (len(ahead), max(ahead)) == (40, 4)


def test_no_task_starts_no_cluster(monkeypatch):
    monkeypatch.delattr(Cluster, "start")
    with Cluster() as cluster:
        assert list(cluster.map(abs, [])) == []


@pytest.mark.parametrize("error", [ReadError("ours"), OSError(28, "full"), TimeoutError("slow"), KeyError("a bug")])
def test_a_tasks_error_is_raised_as_it_is_and_not_logged(error, capfd):
    def fail(_):
        raise error

    with pytest.raises(type(error)) as raised, Cluster(1) as cluster:
        list(cluster.map(fail, range(5)))
    assert raised.value.args == error.args
    assert capfd.readouterr().err == ""


def test_a_large_task_gives_no_warning(recwarn):
    with Cluster(1) as cluster:
        assert [size for _, size in cluster.map(len, [bytes(20_000_000)])] == [20_000_000]
    assert not [warning for warning in recwarn if "large" in str(warning.message)]


def test_jobs_in_several_threads_leave_dasks_settings_as_they_were():
    import dask

    def job(count):
        with Cluster(1) as cluster:
            return sum(result for _, result in cluster.map(abs, range(count)))

    settings = repr(dask.config.config), sys.path[:]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, [2, 3, 4, 5])) == [1, 3, 6, 10]
    assert (repr(dask.config.config), sys.path) == settings


@pytest.mark.parametrize(
    "where",
    [{"workers": 0}, {"workers": 1.5}, {"workers": 1, "scheduler": "x"}, {"scheduler": ""}, {"client": "tcp://x"}],
)
def test_a_wrong_choice_of_cluster_is_refused_before_a_store_is_made(where, photos, tmp_path):
    with pytest.raises(UsageError):
        rm.build(photos, tmp_path / "store", **where)
    assert not (tmp_path / "store").exists()


def test_a_closed_client_is_refused():
    with local_client(1, False) as client:
        pass
    with pytest.raises(UsageError, match="connected"):
        Cluster(client=client)


@pytest.mark.parametrize("seconds", ["soon", "0", "-1", "nan", "inf"])
def test_a_wait_that_is_no_time_is_refused(seconds, monkeypatch):
    monkeypatch.setenv("REGIONMATCH_WAIT", seconds)
    with pytest.raises(UsageError, match="REGIONMATCH_WAIT"):
        Cluster(1).start()


FORKS = """
import multiprocessing, sys
import regionmatch as rm

def build(name):
    return rm.build(sys.argv[1], f"{sys.argv[2]}/{name}", workers=1, progress=False).images

build("parent")
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(build, ["child"]).get(120), build("parent"))
"""


def test_a_fork_of_a_process_that_has_built_can_build(hosts, photos, expected, tmp_path):
    assert hosts.start(sys.executable, "-c", FORKS, photos, tmp_path).ends().out == "300 300\n"
    assert contents(tmp_path / "child", photos) == expected
