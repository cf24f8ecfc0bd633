"""What a test does from inside a network namespace: `python -m tests.deploy.visitor FUNCTION ARGUMENT...`."""

import json
import os
import socket
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

from tests.support.hosts import until
from tests.support.minio import client


def answer(url, headers, data=None):
    """A request's status, or 0 for no answer, and its body."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, data, headers), timeout=120) as response:
            return response.status, response.read()
    except OSError as error:
        return getattr(error, "code", 0), b""


def upload(folder, bucket, prefix):
    from concurrent.futures import ThreadPoolExecutor

    endpoint = os.environ["AWS_ENDPOINT_URL"]
    until(lambda: answer(f"{endpoint}/minio/health/cluster", {})[0] == 200)
    s3 = client(endpoint)
    s3.create_bucket(Bucket=bucket)

    def put(path):
        s3.put_object(Bucket=bucket, Key=f"{prefix}/{path.relative_to(folder)}", Body=path.read_bytes())

    with ThreadPoolExecutor(4) as pool:
        return len(list(pool.map(put, Path(folder).rglob("*.jpg"))))


def stored(store, source):
    from tests.support.contents import contents

    return contents(store, source)


def without_certificate(*addresses):
    """What each port sends to a client that has no TLS, and to one that has no certificate."""
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    heard = []
    for host, port in (address.split(":") for address in addresses):
        for wrap in (lambda plain: plain, context.wrap_socket):
            with wrap(socket.create_connection((host, port), 60)) as connection:
                heard.append("")
                with suppress(ssl.SSLError, ConnectionError):
                    connection.sendall(b"GET /health HTTP/1.0\r\n\r\n")
                    heard[-1] = connection.recv(100).hex()
    return heard


def search(url, probe, host, image):
    """Wait for the service, and give its status without the token and its first hit with it."""
    until(lambda: answer(url + probe, {"Host": "localhost"})[0] == 200, 240)
    request, data = f"{url}/api/search?k=1", Path(image).read_bytes()
    token = {"Host": host, "Authorization": f"Bearer {os.environ['REGIONMATCH_TOKEN']}"}
    found = until(lambda: (got := answer(request, token, data))[0] == 200 and got[1])
    return answer(request, {"Host": host}, data)[0], json.loads(found)["hits"][0]["key"]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
