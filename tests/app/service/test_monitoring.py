"""Following a store as it changes, and what the metrics and their alerts say of it."""

import asyncio
import json
import re
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

import regionmatch as rm
from regionmatch.index.store.runs import Run, timestamp
from regionmatch.index.store.store import Store
from regionmatch.service import history
from tests.app.service.conftest import picture
from tests.support.hosts import until
from tests.support.serving import serving

RULES = Path(__file__).parents[3] / "deploy" / "prometheus"


def metrics(server):
    families = text_string_to_metric_families(server.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return {" ".join([s.name.removeprefix("regionmatch_"), *sorted(s.labels.values())]): s.value for s in samples}


def promtool(*arguments, given=None):
    if not shutil.which("promtool"):
        pytest.skip("install Prometheus, for promtool")
    done = subprocess.run(["promtool", *arguments], input=given, capture_output=True, text=True, cwd=RULES)
    assert done.returncode == 0, done.stdout + done.stderr


def leave_record(store, job="index", **fields):
    run = Run(Store(store), job)
    run.save()
    (store / run.name).write_text(json.dumps(run.record | fields))
    return run.id


def test_promtool_accepts_the_metrics_and_fires_every_alert(server):
    text, rules = server.get("/metrics").text, (RULES / "alerts.yml").read_text()
    promtool("check", "metrics", given=text)
    promtool("check", "rules", "alerts.yml")
    promtool("test", "rules", "alerts.test.yml")
    fired = re.findall(r"alertname: (\w+)\n.*\n +exp_alerts", (RULES / "alerts.test.yml").read_text())
    assert set(fired) == set(re.findall(r"alert: (\w+)", rules))
    absent = set(re.findall(r"regionmatch_\w+", rules)) - set(re.findall(r"^\w+", text, re.MULTILINE))
    assert absent == {"regionmatch_damaged_files"}  # It is unknown until a `verify`, as in test_alerts.py.


def test_the_metrics_count_queries(server, library):
    before = metrics(server)
    for body in (library.image, library.image, b"no image"):
        server.post("/api/search", content=body)
    after = metrics(server)
    names = ("queries_total 200 image", "queries_total 422 image", "query_seconds_count image")
    assert [after[name] - before.get(name, 0) for name in names] == [2, 1, 2]
    assert [after[name] for name in ("images", "failed_images", "store_version", "store_readable")] == [39, 1, 1, 1]


def test_the_service_follows_a_stores_life_and_fails_no_request(own_store, library, tmp_path):
    (photos := tmp_path / "new").mkdir()
    with serving(own_store, "--refresh", "0.05") as server, ThreadPoolExecutor() as pool:
        stop, seen = threading.Event(), []

        def ask():
            while not stop.wait(0.01):
                seen.append(server.post("/api/search", content=library.image).raise_for_status().json()["version"])

        def served(version):
            until(lambda: version in seen or asking.done(), 60)

        asking = pool.submit(ask)
        try:
            for number in range(2):
                picture((9, 9, 9), number).save(photos / f"{number}.png")
                served(rm.build(photos, own_store, workers=1, progress=False).version)
            served(rm.compact(own_store, grace_days=0, workers=1, progress=False).version)
            now = metrics(server)
            assert (now["images"], now["store_version"], now["last_run_failed index"]) == (41, 4, 0)

            (photos / "0.png").unlink()
            gone = {"key": str((photos / "0.png").resolve())}
            assert server.get("/api/thumbnail", params=gone).status_code == 410
            why = server.get("/api/explain", params=gone | {"hit": "sku-1", "picture": True}).json()
            assert "is gone" in why["notes"][0]

            leave_record(own_store, updated=timestamp(time.time() - 120), machine="another")
            leave_record(own_store, progress={"dashboard": "javascript:alert(1)"})
            until(lambda: metrics(server)["running index"], 30)
            assert metrics(server)["last_run_failed index"] == 1  # The retry has not yet made up for it.
            assert (
                metrics(server)["last_success_timestamp_seconds index"] == now["last_success_timestamp_seconds index"]
            )
            running, dead = server.get("/api/monitor").json()["runs"][:2]
            assert (running["progress"], dead["state"]) == ({"dashboard": None}, "dead")

            (own_store / "manifests/00000005.json").write_text("{")
            assert "00000005.json" in until(lambda: server.get("/api/status").json()["problem"], 30)
            assert metrics(server)["store_readable"] == 0
            seen.clear()
            served(4)
        finally:
            stop.set()
        asking.result()
        assert set(seen) == {4}


def test_a_damaged_store_gives_json_errors(own_store, library):
    next(own_store.glob("shards/*/regions/c*")).rename(own_store / "lost")
    with serving(own_store, states=["failed"]) as server:
        assert server.get("/healthz").status_code == 503
        for answer in (server.post("/api/search", content=library.image), server.get("/api/status")):
            assert answer.status_code == 503
            assert "regionmatch verify" in answer.json()["error"]
        assert metrics(server)["store_readable"] == 0


def test_a_finished_runs_record_is_read_once_and_a_spoilt_one_is_left_out(own_store, monkeypatch):
    live, reads, read = leave_record(own_store), [], history.read_run
    (own_store / "runs/99-index.json").write_text("[1]")
    monkeypatch.setattr(history, "read_run", lambda store, run: reads.append(run) or read(store, run))
    monkeypatch.setattr(history, "_FRESH_SECONDS", 0)
    monkeypatch.setattr(history, "_PATIENCE_SECONDS", 60)
    reader = history.History(lambda: Store(own_store))
    asyncio.run(reader.runs())
    reads.clear()
    assert asyncio.run(reader.runs()).begun["index"]["id"] == live
    assert reads == ["99-index", live]
