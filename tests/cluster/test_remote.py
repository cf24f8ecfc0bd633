"""Separately started schedulers and workers."""

import os
import random
import signal
import subprocess
import time
from functools import partial
from importlib import metadata

import psutil
import pytest

import regionmatch as rm
from regionmatch.cluster.tasks import Cluster
from regionmatch.index.errors import ClusterError
from regionmatch.index.store.store import Store
from regionmatch.index.version import __version__
from tests.support.contents import contents
from tests.support.hosts import ROOT, Hosts, pause_worker, tls_settings, until
from tests.support.making import write
from tests.support.minio import closed_port
from tests.support.world import counts, in_sections, in_this_thread

JOINED = "Registered to"
OLDER = "import regionmatch.index.version as version; version.__version__ = '0.0.1'"
WITHOUT = "import sys; sys.path.insert(0, {shadow!r})"


@pytest.fixture(scope="module")
def shadow(tmp_path_factory):
    """A folder that hides regionmatch from a process that has it first on its path."""
    folder = tmp_path_factory.mktemp("shadow")
    (folder / "regionmatch.py").write_text("raise ModuleNotFoundError(name='regionmatch')")
    return str(folder)


@pytest.fixture(scope="module")
def _scheduler(shadow):
    """One that has no regionmatch, and that gives up on a task when it has killed two workers."""
    with Hosts() as hosts:
        yield hosts.scheduler(variables={"PYTHONPATH": shadow, "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"})


@pytest.fixture
def scheduler(_scheduler):
    until(lambda: _scheduler.log.count("Register worker") == _scheduler.log.count("Remove worker"))
    return _scheduler


@pytest.fixture(scope="module")
def secured(certificates):
    with Hosts() as hosts:
        scheduler = hosts.scheduler("tls", tls_settings(certificates / "scheduler"))
        for worker in [hosts.worker(scheduler, variables=tls_settings(certificates / "worker")) for _ in range(2)]:
            worker.says(JOINED)
        yield scheduler


def index(hosts, photos, store, address, **variables):
    return hosts.start("regionmatch", "index", photos, "--store", store, "--scheduler", address, variables=variables)


def test_a_scheduler_with_tls_gives_the_same_store(hosts, secured, certificates, photos, expected, tmp_path):
    job = index(hosts, photos, tmp_path, secured.address, **tls_settings(certificates / "client")).ends()
    assert all(line.endswith(" left") for line in job.log.splitlines())
    assert contents(tmp_path, photos) == expected
    assert rm.status(tmp_path).last_run["progress"]["workers"] == 2


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("none", "there is no certificate"),
        ("missing", "cannot be read"),
        ("another cluster's", "TLS failed"),
        ("untrusted", "trusts this certificate|TLS failed"),
        ("plain", "use tls://"),
    ],
)
def test_a_client_without_credentials_is_refused(fault, cause, secured, certificates, tmp_path, monkeypatch, capfd):
    import dask

    subprocess.run([ROOT / "deploy/make-certificates.sh", tmp_path / "other"], check=True)
    own = tmp_path / ("gone" if fault == "missing" else "other/client")
    authority = certificates / "client" if fault == "untrusted" else own
    files = {"ca-file": authority / "ca.crt", "client.cert": own / "tls.crt", "client.key": own / "tls.key"}
    settings = {} if fault in ("none", "plain") else {f"distributed.comm.tls.{k}": str(v) for k, v in files.items()}
    address = secured.address.replace("tls", "tcp") if fault == "plain" else secured.address
    monkeypatch.setenv("REGIONMATCH_WAIT", "1" if fault == "plain" else "5")
    with dask.config.set(settings), pytest.raises(ClusterError, match=cause), Cluster(scheduler=address) as cluster:
        cluster.start()
    assert capfd.readouterr().err == ""


def test_the_command_refuses_in_one_line_without_a_certificate(hosts, secured, photos, tmp_path):
    assert "no certificate" in index(hosts, photos, tmp_path, secured.address).complaint()


@pytest.mark.parametrize(
    "address", ["tcp://127.0.0.1:{}", "127.0.0.1:{}", "http://127.0.0.1:{}", "127.0.0.1", "127.0.0.1:x"]
)
def test_a_wrong_address_is_named(address, monkeypatch):
    monkeypatch.setenv("REGIONMATCH_WAIT", "0.2")
    with closed_port() as port, pytest.raises(ClusterError, match=r"cannot join the scheduler at .*127\.0\.0\.1"):
        Cluster(scheduler=address.format(port)).start()


def test_a_job_gives_up_when_no_worker_comes(scheduler, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("REGIONMATCH_WAIT", "1.5")
    with pytest.raises(ClusterError, match=r"no worker joined .* within 1.5 s"):
        rm.build(photos, tmp_path, scheduler=scheduler.address)
    assert "no worker joined" in rm.status(tmp_path).last_run["error"]


@pytest.mark.parametrize(
    ("setup", "cause"), [(OLDER, f"has regionmatch 0.0.1, not {__version__}"), (WITHOUT, "has no reg")]
)
def test_a_worker_with_another_version_is_refused_also_when_it_joins_late(setup, cause, hosts, scheduler, shadow):
    sound = hosts.worker(scheduler)
    with Cluster(scheduler=scheduler.address) as early:
        early.start()
        hosts.worker(scheduler, setup.format(shadow=shadow)).says(JOINED)
        with pytest.raises(ClusterError, match=cause), Cluster(scheduler=scheduler.address) as late:
            late.start()
        sound.die()
        with pytest.raises(ClusterError, match=cause):
            list(early.map(abs, [1]))


@pytest.mark.parametrize(
    ("hidden", "instead", "cause"),
    [
        ("photos", "empty", "cannot read the images of"),
        ("store", "empty", "sees no"),
        ("store", "copy", "sees another"),
    ],
)
def test_a_worker_that_cannot_see_a_folder_is_refused(hidden, instead, cause, hosts, scheduler, tmp_path):
    for name in ("photos", "store", "empty"):
        (tmp_path / name).mkdir()
    (tmp_path / "photos/a.jpg").write_bytes(b"never decoded")
    Store(tmp_path / "copy").prepare()
    private = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run(["sh", "-c", " ".join([*private, "true"])], capture_output=True).returncode:
        pytest.skip("this user may not make a mount namespace")
    cover = 'mount --bind "$0" "$1" && shift && exec "$@"', tmp_path / instead, tmp_path / hidden
    hosts.worker(scheduler, before=[*private, "sh", "-c", *cover])
    with pytest.raises(ClusterError, match=f"cannot do this job: it {cause}.* {tmp_path / hidden};"):
        rm.build(tmp_path / "photos", tmp_path / "store", scheduler=scheduler.address)
    assert rm.status(tmp_path / "store").version == 0


def _require(variable):
    if variable not in os.environ:
        raise ClusterError(f"it lacks {variable}")


def test_a_worker_that_joins_late_must_pass_the_jobs_checks(hosts, scheduler):
    sound = hosts.worker(scheduler, variables={"MOUNTED": "yes"})
    with Cluster(scheduler=scheduler.address) as cluster:
        cluster.checks.append(partial(_require, "MOUNTED"))
        assert list(cluster.map(abs, [-1])) == [(-1, 1)]
        sound.die()
        hosts.worker(scheduler)
        with pytest.raises(ClusterError, match="cannot do this job: it lacks MOUNTED"):
            list(cluster.map(abs, [1]))


def test_a_lost_workers_shard_runs_again(hosts, scheduler, photos, expected, tmp_path):
    doomed, _ = (worker.says(JOINED) for worker in [hosts.worker(scheduler) for _ in range(2)])
    job = index(hosts, photos, tmp_path, scheduler.address)
    until(psutil.Process(doomed.pid).children)  # It has begun a shard.
    doomed.die()
    job.ends()
    assert contents(tmp_path, photos) == expected


def test_a_result_that_is_lost_with_its_worker_is_made_again(hosts, scheduler):
    first = hosts.worker(scheduler)
    with Cluster(scheduler=scheduler.address) as cluster:
        results = cluster.map(lambda _: os.getpid(), range(2))
        assert next(results)[1] == first.pid
        until(lambda: not any(cluster.start().processing().values()))
        first.die()
        second = hosts.worker(scheduler)
        assert [pid for _, pid in results] == [second.pid]


def test_a_task_that_keeps_killing_its_workers_is_split(hosts, scheduler):
    def work(numbers):
        return os._exit(1) if len(numbers) > 1 else -numbers[0]

    for _ in range(3):
        hosts.worker(scheduler)
    with Cluster(scheduler=scheduler.address) as cluster:
        results = cluster.map(work, [[1, 2]], split=lambda numbers: [[number] for number in numbers])
        assert sorted(results) == [([1], -1), ([2], -2)]


def test_a_job_gives_up_when_its_last_worker_is_lost(hosts, scheduler, monkeypatch):
    hosts.worker(scheduler).says(JOINED)
    monkeypatch.setenv("REGIONMATCH_WAIT", "1.5")
    with pytest.raises(ClusterError, match="no worker joined"), Cluster(scheduler=scheduler.address) as cluster:
        list(cluster.map(os._exit, [1]))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP], ids=["killed", "ended", "silent"])
def test_a_lost_scheduler_fails_the_job_without_noise(how, hosts, monkeypatch, capfd):
    scheduler = hosts.scheduler()
    hosts.worker(scheduler).says(JOINED)

    def job():
        with Cluster(scheduler=scheduler.address) as cluster:
            cluster.at_exit(abs, 0)
            for _ in cluster.map(time.sleep, [0.1] * 100):
                monkeypatch.setenv("REGIONMATCH_WAIT", "1")
                scheduler.send_signal(how)

    with pytest.raises(ClusterError, match="the scheduler was lost"):
        job()
    assert capfd.readouterr().err == ""


def test_a_cluster_whose_workers_are_all_paused_counts_as_none(hosts, scheduler, monkeypatch):
    hosts.worker(scheduler, options=["--memory-limit", "32MiB"]).says("Pausing worker")
    monkeypatch.setenv("REGIONMATCH_WAIT", "3")
    with pytest.raises(ClusterError, match=r"paused .* memory limit"), Cluster(scheduler=scheduler.address) as cluster:
        list(cluster.map(abs, range(10_000)))


def test_a_task_that_waits_on_a_paused_worker_runs_on_another(hosts, scheduler, monkeypatch):
    def work(number):
        if number == 0:
            pause_worker(holding=2)
        return os.getpid()

    first = hosts.worker(scheduler, options=["--memory-limit", "0"]).says(JOINED)
    with Cluster(scheduler=scheduler.address) as cluster:
        results = cluster.map(work, [0, 1])
        assert next(results) == (0, first.pid)
        second = hosts.worker(scheduler).says(JOINED)
        monkeypatch.setenv("REGIONMATCH_WAIT", "3")
        assert list(results) == [(1, second.pid)]


def test_a_paused_worker_may_finish_the_task_that_it_is_running(hosts, scheduler, monkeypatch):
    def work(seconds):
        pause_worker()
        time.sleep(seconds)

    hosts.worker(scheduler, options=["--memory-limit", "0"]).says(JOINED)
    with Cluster(scheduler=scheduler.address) as cluster:
        cluster.start()
        monkeypatch.setenv("REGIONMATCH_WAIT", "3")
        assert list(cluster.map(work, [6])) == [(6, None)]


@pytest.fixture
def other_dask(tmp_path):
    """Variables with which a process says that its Dask is 2020.1.0."""
    (folder := tmp_path / "distributed-2020.1.0.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: distributed\nVersion: 2020.1.0\n")
    (folder / "entry_points.txt").write_text(metadata.distribution("distributed").read_text("entry_points.txt"))
    return {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}


@pytest.mark.parametrize("blocked", ["[]", "['identity']"], ids=["lets the job join", "fails its handshake"])
def test_a_scheduler_with_another_dask_is_refused_with_both_versions(blocked, hosts, other_dask):
    scheduler = hosts.scheduler(variables=other_dask | {"DASK_DISTRIBUTED__SCHEDULER__BLOCKED_HANDLERS": blocked})
    both = f"scheduler at .* has Dask 2020.1.0, and this job has {metadata.version('distributed')};"
    with pytest.raises(ClusterError, match=both), Cluster(scheduler=scheduler.address) as cluster:
        cluster.start()


def test_a_worker_with_another_dask_is_refused_with_both_versions(hosts, scheduler, other_dask):
    hosts.worker(scheduler, variables=other_dask)
    both = f"has Dask 2020.1.0, and the job has {metadata.version('distributed')};"
    with pytest.raises(ClusterError, match=both), Cluster(scheduler=scheduler.address) as cluster:
        list(cluster.map(abs, [1]))


def test_workers_list_and_plan_a_run_and_pass_its_images_on_through_the_store(hosts, scheduler, photos, tmp_path):
    chance, store, top = random.Random(0), tmp_path / "store", tmp_path / "top"
    pictures = [path.read_bytes() for path in sorted(photos.rglob("*.jpg"))]
    # Names that do not compress make each folder's listing too large to travel with a task's result.
    write(top, {f"{at // 150}/{chance.randbytes(120).hex()}.jpg": data for at, data in enumerate(pictures)})
    hosts.worker(scheduler, options=["--nthreads", 2]).says(JOINED)

    def index(**options):
        with in_sections(150):
            return counts(
                rm.build([top / "0", top / "1"], store, scheduler=scheduler.address, progress=False, **options)
            )

    assert index() == {"added": 300, "encoded": 300}
    assert list((store / "parts").iterdir()) == []
    moved, gone, changed = sorted((top / "0").iterdir())[:3]
    moved.rename(top / "1/moved.jpg")
    gone.unlink()
    changed.write_bytes(changed.read_bytes() + b"\0")
    expected = {"added": 1, "changed": 1, "removed": 2, "moved": 1, "unchanged": 297}
    assert index(dry_run=True) == expected
    assert index() == expected | {"encoded": 1}
    with in_sections(150, own=2):  # The job's process lists these three, which are then too many for it to plan.
        files = sorted((top / "1").iterdir())[:3]
        assert rm.build(files, tmp_path / "few", scheduler=scheduler.address, progress=False).images == 3
    with in_this_thread(300):
        rm.build(top, tmp_path / "fresh", progress=False)
    assert contents(store, top) == contents(tmp_path / "fresh", top)
