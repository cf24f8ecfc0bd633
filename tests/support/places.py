"""Fixtures that put files in a bucket, or on a disk of their own."""

import subprocess

import pytest

from tests.support.minio import client


@pytest.fixture
def upload(s3, minio):
    """Put {key: bytes} in the test's bucket, and give the bucket's URL."""
    connection = client(minio)

    def put(files):
        for key, data in files.items():
            connection.put_object(Bucket=s3.removeprefix("s3://"), Key=key, Body=data)
        return s3

    return put


@pytest.fixture
def mount():
    """Mount an empty disk, or bind a folder, at a path, and give the function that unmounts it."""
    mounted = []

    def unmount(path):
        mounted.remove(path)
        subprocess.run(["umount", "--lazy", path], check=True)  # A kept traceback may hold a mapped file.

    def attach(path, bind=None):
        path.mkdir(parents=True, exist_ok=True)
        what = ["--bind", bind] if bind else ["-t", "tmpfs", "tmpfs"]
        if subprocess.run(["mount", *what, path], capture_output=True).returncode:
            pytest.skip("this user may not mount")
        mounted.append(path)
        return lambda: unmount(path)

    yield attach
    for path in mounted[::-1]:
        unmount(path)
