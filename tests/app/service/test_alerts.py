"""The metrics never give 0 for what is unknown, and a real Prometheus alerts on them."""

import asyncio
import json
import shutil
import subprocess
from contextlib import suppress

import httpx
import pytest

import regionmatch as rm
from regionmatch.index.store.store import Store
from regionmatch.service.history import History
from regionmatch.service.metrics import Metrics
from regionmatch.service.versions import Versions
from tests.app.service.conftest import TOKEN
from tests.app.service.test_monitoring import RULES, leave_record, metrics
from tests.support.hosts import free_port, until
from tests.support.serving import serving
from tests.support.world import in_this_thread


def test_prometheus_alerts_once_verify_finds_damage_and_until_it_is_repaired(own_store, tmp_path):
    if not shutil.which("prometheus"):
        pytest.skip("install Prometheus")
    address = f"127.0.0.1:{free_port()}"

    def api(route, **parameters):
        with suppress(httpx.HTTPError):  # It has not started yet.
            answer = httpx.get(f"http://{address}/api/v1/{route}", params=parameters, trust_env=False)
            return answer.raise_for_status().json()["data"]

    def alerts():
        found = (alert for alert in api("alerts")["alerts"] if "Indexed" not in alert["labels"]["alertname"])
        return {alert["labels"]["alertname"]: alert["state"] for alert in found}

    with serving(own_store, token=TOKEN) as server:
        target = {"job_name": "regionmatch", "static_configs": [{"targets": [server.url.removeprefix("http://")]}]}
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "200ms"},
            "rule_files": [str(RULES / "alerts.yml")],
            "scrape_configs": [target | {"authorization": {"credentials": TOKEN}}],
        }
        (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
        with subprocess.Popen(
            [
                "prometheus",
                "--config.file=prometheus.yml",
                "--storage.tsdb.path=data",
                f"--web.listen-address={address}",
            ],
            cwd=tmp_path,
        ) as prometheus:
            try:
                until(lambda: (api("query", query="regionmatch_images == 39") or {}).get("result"))
                assert "firing" not in alerts().values()
                next(own_store.glob("shards/*/regions/c*")).rename(tmp_path / "lost")
                with in_this_thread():
                    assert not rm.verify(own_store, progress=False).ok
                    until(lambda: alerts() == {"RegionmatchStoreDamaged": "firing", "RegionmatchRunFailed": "pending"})
                    assert rm.verify(own_store, repair=True, progress=False).ok
                until(lambda: alerts() == {})
            finally:
                prometheus.terminate()


def test_a_store_that_is_taken_away_keeps_its_last_success(own_store, tmp_path):
    with serving(own_store) as server:
        before = metrics(server)
        own_store.rename(tmp_path / "away")
        after = until(lambda: (now := metrics(server)).get("running index") is None and now, 20)
    assert (before["running index"], after["store_readable"]) == (0, 0)
    assert after["last_success_timestamp_seconds index"] == before["last_success_timestamp_seconds index"] > 0


def scraped(store):
    """The metrics of a service that has not opened its store yet."""
    history = History(lambda: Store(store))
    runs = until(lambda: (runs := asyncio.run(history.runs())).current and runs)
    return Metrics(Versions(Store(store), (), 1), lambda: 0).text(runs).decode()


def test_a_service_that_is_starting_leaves_out_what_it_does_not_know(own_store):
    shutil.rmtree(own_store / "runs")
    text = scraped(own_store)
    unknown = ("store_readable", "images", "failed_images", "damaged_files", "last_success", "last_run_failed")
    assert [name for name in unknown if f"\nregionmatch_{name}" in text] == []


def test_damage_that_an_older_release_recorded_as_done_is_a_failure_and_outlives_a_check_that_dies(own_store):
    leave_record(own_store, "verify", state="done", result={"version": 1, "ok": False, "damaged": 2})
    assert 'regionmatch_last_run_failed{command="verify"} 1.0' in scraped(own_store)
    leave_record(own_store, "verify", state="failed", error="it was interrupted")
    assert "regionmatch_damaged_files 2.0" in scraped(own_store)
