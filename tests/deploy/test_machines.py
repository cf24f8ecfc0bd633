"""The Kubernetes pods' commands, each on a machine of its own, with TLS, from S3 to S3."""

import json
import os
import shutil
import sys

import psutil
import pytest

import regionmatch as rm
from tests.deploy.files import TOKEN, manifests, pods, swapped, tool
from tests.deploy.network import S3_PORT, network
from tests.support import minio
from tests.support.contents import contents
from tests.support.hosts import tls_settings, until


@pytest.fixture
def machines(hosts, tmp_path):
    if (
        os.geteuid()
        or not (shutil.which("minio") and shutil.which("ip"))
        or tool("unshare", "--net", "true").returncode
    ):
        pytest.skip("needs root, network namespaces, `ip` and `minio`")
    made = network(hosts, ["s3", "scheduler", "worker", "doomed", "index", "search"])
    server = made["s3"].address
    command = "minio", "server", tmp_path / "s3", "--address", f"{server}:{S3_PORT}"
    made.pop("s3").start(*command, variables=minio.settings(tmp_path))
    for relay in [it.start(sys.executable, "-m", "tests.deploy.network", server) for it in made.values()]:
        relay.says("ready")
    return made


def test_machines_index_wang_from_s3_to_s3_while_a_worker_is_killed(data, machines, certificates, tmp_path):
    templates, scheduler_address = pods(), machines["scheduler"].address
    settings = {name: value.replace("BUCKET", "images") for name, value in manifests()[1].items()}
    variables = settings | minio.variables(f"http://127.0.0.1:{S3_PORT}") | {"REGIONMATCH_TOKEN": TOKEN}
    source, store = settings["SOURCE"], settings["REGIONMATCH_STORE"]

    def run(pod, on=None):
        machine, spec = machines[on or pod], templates[pod]["spec"]
        [container] = spec["containers"]
        swaps = {f"$({name})": value for name, value in settings.items()}
        swaps |= {"//scheduler:": f"//{scheduler_address}:", "0.0.0.0": machine.address}
        secrets = [volume["secret"]["secretName"] for volume in spec["volumes"] if "secret" in volume]
        tls = tls_settings(certificates / secrets[0].removeprefix("tls-")) if secrets else {}
        command = [swapped(word, swaps) for word in container["command"] + container["args"]]
        return machine.start(*command, variables=(variables if "envFrom" in container else {}) | tls)

    def visit(*arguments):
        visitor = machines["index"].start(sys.executable, "-m", "tests.deploy.visitor", *arguments, variables=variables)
        return json.loads(visitor.ends().out)

    scheduler, worker, doomed = run("scheduler"), run("worker"), run("worker", "doomed")
    rm.build(data / "wang", tmp_path / "local", progress=False)
    assert visit("upload", data / "wang", "images", "photos") == 1000
    for joining in (worker, doomed):
        joining.says("Registered to")

    job = run("index")
    until(lambda: psutil.Process(doomed.pid).children() or job.poll() is not None)  # It has begun a shard.
    doomed.die()
    assert "1,000 added" in job.ends().out
    assert f"Remove worker addr: tls://{machines['doomed'].address}" in scheduler.log
    assert visit("stored", store, source) == contents(tmp_path / "local", (data / "wang").resolve())

    service, evaluation = run("search"), run("evaluate", "index")
    probe = templates["scheduler"]["spec"]["containers"][0]["readinessProbe"]["exec"]["command"]
    machines["scheduler"].start(*probe).ends()
    ports = [f"{machines[name].address}:{port}" for name in ("scheduler", "worker") for port in machines[name].ports()]
    assert ports == [f"{scheduler_address}:8786", f"{machines['worker'].address}:9000"]
    assert all(heard[:2] in ("", "15") for heard in visit("without_certificate", *ports))  # At most a TLS alert.
    assert "mAP" in evaluation.ends().out

    probe = templates["search"]["spec"]["containers"][0]["readinessProbe"]["httpGet"]
    url, image = f"http://{machines['search'].address}:{probe['port']}", next((data / "wang").rglob("*.jpg"))
    service.says("dashboard is at")
    found = visit("search", url, probe["path"], settings["SERVICE_HOST"], image)
    assert found == [401, f"{source}/{image.relative_to(data / 'wang')}"]
