"""The Compose file, with its commands run on loopback, and the scripts and the Dockerfile that it rests on."""

import json
import os
import re
import shutil
import stat
import subprocess
import sys

import pytest

import regionmatch as rm
from tests.deploy.files import DEPLOY, TOKEN, swapped, tool
from tests.deploy.visitor import search
from tests.support.contents import contents
from tests.support.hosts import HTTP, ROOT, free_port, tls_settings, until


def config(**variables):
    options = "--env-file", os.devnull, "--file", DEPLOY / "compose.yaml"
    return tool("docker-compose", *options, "config", "--format", "json", env=variables)


@pytest.fixture(scope="module")
def services(photos, certificates):
    result = config(IMAGES=str(photos), TLS=str(certificates), REGIONMATCH_TOKEN=TOKEN)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def test_compose_has_no_default_token():
    result = config(IMAGES="/photos")
    assert result.returncode
    assert "set REGIONMATCH_TOKEN" in result.stderr


def test_only_the_service_is_published_and_it_cannot_reach_the_cluster(services):
    published = {name: [port["host_ip"] for port in it["ports"]] for name, it in services.items() if "ports" in it}
    assert published == {"service": ["127.0.0.1"]}
    assert [name for name, it in services.items() if "cluster" not in it["networks"]] == ["service"]
    for name in ("scheduler", "worker"):
        command = services[name]["command"]
        assert command[command.index("--dashboard-address") + 1].startswith("127.0.0.1:")


def test_the_services_index_and_answer(services, hosts, photos, expected, certificates, tmp_path, monkeypatch):
    swaps = {port: free_port() for port in ("8786", "8787", "8000")} | {"/images": photos, "/store": tmp_path}
    swaps |= {"0.0.0.0": "127.0.0.1", "//scheduler:": "//127.0.0.1:", "every": DEPLOY / "every.sh"}

    def start(name, command=None):
        service = services[name]
        variables = {key: swapped(value, swaps) for key, value in service.get("environment", {}).items() if value}
        for volume in service["volumes"]:
            if volume["target"] == "/etc/regionmatch/tls":
                variables |= tls_settings(certificates / volume["source"])
        return hosts.start(*(swapped(word, swaps) for word in command or service["command"]), variables=variables)

    running = {name: start(name) for name in services if name != "worker"}  # The service too, before there is a store.
    start("worker", [*services["worker"]["command"], "--host", "127.0.0.1"])
    until(lambda: "manifests" in os.listdir(tmp_path) and rm.status(tmp_path).last_run["state"] != "running")
    assert contents(tmp_path, photos) == expected
    monkeypatch.setenv("REGIONMATCH_TOKEN", TOKEN)
    image = photos / "1/1.jpg"
    assert search(f"http://127.0.0.1:{swaps['8000']}", "/healthz", "localhost", image) == (401, str(image))
    for name in ("scheduler", "service"):
        start(name, services[name]["healthcheck"]["test"][1:]).ends()
    for name in ("index", "service"):
        running[name].terminate()
        running[name].ends()


def test_a_scheduler_with_the_images_settings_does_not_start_without_tls(hosts, certificates):
    options = "--protocol", "tcp", "--host", "127.0.0.1", "--port", 0, *HTTP
    scheduler = hosts.start("dask", "scheduler", *options, variables=tls_settings(certificates / "scheduler"))
    until(lambda: scheduler.poll() is not None or "Scheduler at" in scheduler.log)
    assert "encryption required" in scheduler.log


def test_every_goes_on_after_a_failure_and_passes_on_a_stop(hosts, tmp_path):
    run = 'mkdir "$0" && exit 3; trap "echo stopped >&2; exit" TERM; echo again >&2; while :; do sleep 0.05; done'
    every = hosts.start(DEPLOY / "every.sh", 0, "sh", "-c", run, tmp_path / "ran").says("again\n")
    every.terminate()
    assert re.fullmatch(r"every: exit status 3;.*again\nstopped\n", every.ends().log, re.DOTALL)
    assert "whole number" in hosts.start(DEPLOY / "every.sh", "daily", "true").complaint(2)


def test_certificates_are_private_and_never_overwritten(certificates):
    assert stat.S_IMODE(certificates.stat().st_mode) == 0o700
    keys = {path.parent.name: path.read_bytes() for path in certificates.rglob("*.key")}
    assert (set(keys), len(set(keys.values()))) == ({"scheduler", "worker", "client"}, 3)
    assert subprocess.run([DEPLOY / "make-certificates.sh", certificates], capture_output=True).returncode
    assert (certificates / "client/tls.key").read_bytes() == keys["client"]


def test_shellcheck_accepts_the_scripts():
    result = tool("shellcheck", *DEPLOY.glob("*.sh"))
    assert result.returncode == 0, result.stdout


def test_the_image_installs_from_its_context_alone_and_runs_as_a_plain_user(hosts, tmp_path):
    dockerfile, context = (DEPLOY / "Dockerfile").read_text(), tmp_path / "context"
    assert re.findall(r"^USER (\d+):", dockerfile, re.MULTILINE) == re.findall(r"--uid ([1-9]\d+)", dockerfile) != []
    (context / "deploy").mkdir(parents=True)
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, context / name)
    assert all((context / name).is_file() for name in re.findall(r"^COPY --chmod=\d+ (\S+)", dockerfile, re.MULTILINE))

    arguments = re.search(r"/bin/pip (.+)", dockerfile)[1].replace("${EXTRAS}", "parquet").replace('"', "").split()
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--no-compile", "--target", tmp_path / "site"
    hosts.start(sys.executable, "-m", "pip", *arguments, *offline, cwd=context).ends()
    _, *arguments = json.loads(re.search(r"^CMD (.+)", dockerfile, re.MULTILINE)[1])
    installed = {"PYTHONPATH": str(tmp_path / "site")}
    assert "index" in hosts.start(tmp_path / "site/bin/regionmatch", *arguments, variables=installed).ends().out
