"""A real S3 server on loopback, and a guard that keeps every test away from any other."""

import contextlib
import functools
import os
import shutil
import socket
import subprocess
import time
import uuid

import pytest

ACCESS_KEY, SECRET_KEY = "made-up-access-key", "made-up-secret-key"


def variables(endpoint):
    """The AWS variables that lead a client to `endpoint`, and to no file or service with real credentials."""
    return {
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@contextlib.contextmanager
def closed_port():
    """A loopback port that is ours, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def client(endpoint):
    """A boto3 client, to fill and inspect buckets without the code under test."""
    import boto3

    keys = {"aws_access_key_id": ACCESS_KEY, "aws_secret_access_key": SECRET_KEY}
    return boto3.Session(region_name="us-east-1", **keys).client("s3", endpoint_url=endpoint)


shared_client = functools.cache(client)  # Making one takes longer than many tests do.


def new_bucket(endpoint):
    """The URL of a fresh bucket."""
    name = f"test-{uuid.uuid4().hex[:12]}"
    shared_client(endpoint).create_bucket(Bucket=name)
    return f"s3://{name}"


def settings(folder):
    """MinIO's own variables."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }


@contextlib.contextmanager
def server(folder):
    """Run MinIO over `folder`, and give its endpoint."""
    with closed_port() as port:
        address = f"127.0.0.1:{port}"
    os.makedirs(folder, exist_ok=True)
    log = os.path.join(folder, "log")
    command = ["minio", "server", os.path.join(folder, "data"), "--address", address]
    env = settings(folder)
    with open(log, "w") as output, subprocess.Popen(command, env=env, stdout=output, stderr=output) as process:
        try:
            deadline = time.monotonic() + 60
            while not _ready(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"MinIO did not start; see {log}")
                time.sleep(0.05)
            yield f"http://{address}"
        finally:
            process.kill()


def _ready(port):
    from http.client import HTTPConnection

    with contextlib.suppress(OSError), contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    return False


@pytest.fixture(scope="session", autouse=True)
def _no_real_s3():
    with closed_port() as port, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in variables(f"http://127.0.0.1:{port}").items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    """The endpoint of the session's server."""
    if not shutil.which("minio"):
        pytest.skip("put `minio` on PATH (conda-forge's minio-server) to test S3")
    with server(tmp_path_factory.mktemp("minio")) as endpoint:
        yield endpoint


@pytest.fixture
def s3(minio, monkeypatch):
    """The URL of a fresh bucket, with the AWS variables set to reach it."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio)
    return new_bucket(minio)
