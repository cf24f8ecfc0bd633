"""Real clusters, children and commands, crashed, hung and killed."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Client, LocalCluster

import regionmatch as rm
from regionmatch.cluster import isolation
from tests.support.kills import kill_rounds
from tests.support.making import photo, saved
from tests.support.world import album, contents, in_this_thread, names, put

CRASH, HANG, OUT_OF_MEMORY, CHILD_LOST, WORKER_KILLER, WORKER_LOST = (saved(photo(width, 9)) for width in range(1, 7))


@pytest.fixture
def hazards(photos, tmp_path, monkeypatch):
    with in_this_thread():  # So that no kernel is compiled against an image's time.
        rm.build(put(tmp_path / "warm", {"a.png": CRASH, "b.png": 0}), tmp_path / "warm.rm")
    folder = str(Path(__file__).parents[2] / "support/hazards")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", folder, os.pathsep)
    monkeypatch.setenv("HAZARD_NOTES", str(tmp_path))


def command(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-m", "regionmatch", *map(str, arguments)], process_group=0, **pipes)


def test_an_image_that_crashes_or_hangs_its_decoder_is_singled_out(hazards, photos, store, monkeypatch):
    monkeypatch.setenv("REGIONMATCH_IMAGE_SECONDS", "1.5")
    faulty = {"0a.png": CRASH, "0b.png": HANG, "1a.png": OUT_OF_MEMORY, "2a.png": CHILD_LOST, "2stalled.png": 9}
    before = set(psutil.Process().children())
    report = rm.build(put(photos, faulty), store, workers=1)
    assert {Path(key).name: reason for key, reason in report.failed} == {
        "0a.png": "crashed its decoder (segmentation fault)",
        "0b.png": "hung its decoder for 1.5 s",
        "1a.png": "its decoder was killed, most likely for want of memory",
        "2stalled.png": "it could not be read within 1.5 s",
    }
    assert names(store, photos) == ["0.png", "1.png", "2.png", "2a.png", "3.png"]
    assert set(psutil.Process().children()) <= before
    with in_this_thread():  # What was the machine's fault is tried again, and what was the image's is not.
        assert [Path(key).name for key, _ in rm.build(photos, store).failed] == ["0a.png", "0b.png"]


@pytest.mark.parametrize(
    ("image", "deaths_allowed", "failed"),
    [(WORKER_LOST, 3, []), (WORKER_KILLER, 0, ["0a.png"])],
    ids=["lost", "killer"],
)
def test_a_dead_worker_costs_only_the_image_that_kills_it(hazards, photos, store, image, deaths_allowed, failed):
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": deaths_allowed}),
        # 15 seconds after any death, a `LocalCluster` would close the nanny if its worker were being started again.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        report = rm.build(put(photos, {"0a.png": image}), store, client=client)
    assert (report.images, [Path(key).name for key, _ in report.failed]) == (5 - len(failed), failed)


def test_a_child_that_cannot_start_fails_the_job_and_blames_no_image(photos, store, monkeypatch):
    monkeypatch.setattr(isolation.sys, "executable", "false")
    with pytest.raises(rm.ClusterError, match=r"cannot start .* \(exit status 1\)"):
        rm.build(photos, store, workers=1)
    assert rm.status(store).failed == []


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_gives_one_line_a_record_and_no_child_left(hazards, photos, store, tmp_path, stop):
    with command("index", put(photos, {"0a.png": HANG}), "--store", store, "--workers", 1) as run:
        while not ((note := tmp_path / "hanging").exists() and note.read_text()):
            assert run.poll() is None, run.stderr.read()
            time.sleep(0.02)
        child = psutil.Process(int(note.read_text()))
        os.killpg(run.pid, stop)
        run.wait()
        if stop == signal.SIGKILL:
            child.send_signal(signal.SIGALRM)  # As its own timer would, in two minutes.
        lines = [line for line in run.stderr if not line.startswith(("listing:", "encoding:"))]
    last = rm.status(store).last_run
    if stop == signal.SIGKILL:
        assert (lines, last["state"]) == ([], "dead")
    else:
        assert (run.returncode, [line.split(";")[0] for line in lines]) == (1, ["regionmatch: interrupted"])
        assert (child.is_running(), last["state"], last["error"]) == (False, "failed", "it was interrupted")


def test_two_commands_at_once_on_a_new_store_both_take_effect(photos, store, tmp_path):
    sources = [photos, album(tmp_path / "others", [8, 9])]
    for run in [command("index", source, "--store", store, "--workers", 1) for source in sources]:
        errors = run.communicate()[1]
        assert run.returncode == 0, errors
    with in_this_thread():
        rm.build(sources, tmp_path / "fresh")
    assert contents(store) == contents(tmp_path / "fresh")


def test_kill_9_loses_nothing(anywhere, tmp_path):
    assert kill_rounds(tmp_path / "scene", anywhere, 2).total() == 2
