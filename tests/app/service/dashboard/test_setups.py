"""The dashboard with real neighbours: a store on S3, nginx in front, and Firefox."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from tests.app.service.conftest import TOKEN
from tests.app.service.dashboard.steps import LONG, button, figure, names, run, upload as choose, visit
from tests.support.hosts import free_port, until
from tests.support.minio import closed_port
from tests.support.serving import serving

MANUAL = Path(__file__).parents[4] / "docs" / "dashboard.md"


def program(name):
    return shutil.which(name) or pytest.skip(f"put {name} on the PATH to test the dashboard with it")


@contextmanager
def listening(command, port, **options):
    """Run a server until the block ends."""

    def ready():
        assert process.poll() is None
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(command, **options) as process:
        try:
            until(ready)
            yield
        finally:
            process.terminate()


def test_a_store_and_its_images_on_s3(page, library, upload):
    files = {
        f"photos/{name}/{n}.png": library.photos / name / f"{name}{n}.png"
        for name in ("red", "green")
        for n in range(3)
    }
    bucket = upload({key: path.read_bytes() for key, path in files.items()} | {"photos/bad.jpg": b"no image"})
    run("build", f"{bucket}/photos", f"{bucket}/store")
    with serving(f"{bucket}/store", "--refresh", "0.1") as server:
        visit(page, server, key=f"{bucket}/photos/green/0.png", box=[0, 0, 60, 60], within="GREEN")
        expect(names(page)).to_have_count(2)
        expect(page.locator("#hits img").first).to_have_js_property("naturalWidth", 120)
        button(page, "Why").click()
        expect(page.get_by_role("dialog").locator("img")).to_be_visible()
        expect(page.get_by_role("alert")).to_have_count(0)
        button(page, "Close").click()

        page.get_by_role("link", name="Monitor").click()
        expect(page.locator("#failures")).to_contain_text(f"{bucket}/photos/bad.jpg")
        upload({"photos/new.png": library.image})
        run("build", f"{bucket}/photos", f"{bucket}/store")
        expect(page.locator("#runs .state")).to_have_text(["done", "done"])
        expect(figure(page, "Version")).to_have_text("2", timeout=LONG)


@pytest.fixture
def proxy(locked, tmp_path):
    """The URL of nginx, set up as the manual says."""
    nginx, port = program("nginx"), free_port()
    certificate = ["-subj", "/CN=127.0.0.1", "-keyout", "photos.key", "-out", "photos.crt"]
    making = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *certificate]
    subprocess.run(making, cwd=tmp_path, check=True, capture_output=True)
    site = re.search(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    for theirs, ours in (("listen 443", f"listen 127.0.0.1:{port}"), ("http://127.0.0.1:8000", locked.url)):
        assert theirs in site
        site = site.replace(theirs, ours)
    site = site.replace("/etc/ssl", str(tmp_path))
    scratch = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    frame = "daemon off; master_process off; pid nginx.pid; events {}"
    (tmp_path / "nginx.conf").write_text(f"{frame} http {{ access_log off; {scratch} {site} }}")
    with listening([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"], port):
        yield f"https://127.0.0.1:{port}"


def test_behind_nginx_with_tls_and_a_sub_path(page, proxy, library, tmp_path):
    asked = []
    page.on("request", lambda sent: asked.append(sent.url))
    page.goto(f"{proxy}/photos#monitor")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#runs")).to_contain_text("39 added")
    assert [(cookie["secure"], cookie["httpOnly"]) for cookie in page.context.cookies()] == [(True, True)]

    page.get_by_role("link", name="Search").click()
    (tmp_path / "large.png").write_bytes(library.image + bytes(2_000_000))  # nginx's own limit is 1 MB.
    choose(page, tmp_path / "large.png")
    expect(page.locator("#hits .caption").first).to_contain_text("red0.pngRed0.000")
    expect(page.locator("#hits img").first).to_have_js_property("naturalWidth", 120)
    button(page, "Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert [url for url in asked if not url.startswith((f"{proxy}/photos", "blob:"))] == []
    stored = "new Promise(done => indexedDB.open('regionmatch /photos/').onsuccess = ({target}) => \
        target.result.transaction('uploads').objectStore('uploads').count().onsuccess = (e) => done(e.target.result))"
    assert page.evaluate(stored) == 0  # Signing out has deleted the upload.


class Firefox:
    """A WebDriver session. Playwright drives only its own build of Firefox."""

    def __init__(self, client, refused):
        quiet = {"network.dns.disabled": True, "network.captive-portal-service.enabled": False}
        quiet |= {"network.connectivity-service.enabled": False, "app.update.disabledForTesting": True}
        quiet |= {"datareporting.policy.dataSubmissionEnabled": False, "media.gmp-manager.updateEnabled": False}
        options = {"binary": str(Path(program("firefox")).resolve()), "args": ["-headless"], "prefs": quiet}
        nowhere = {"proxyType": "manual", "httpProxy": f"127.0.0.1:{refused}", "sslProxy": f"127.0.0.1:{refused}"}
        wanted = {"moz:firefoxOptions": options, "proxy": nowhere, "timeouts": {"implicit": 60_000}}
        self.client, self.path = client, "/session"  # Loopback passes the proxy by, and all else ends there.
        self.path += "/" + self.post("", capabilities={"alwaysMatch": wanted})["sessionId"]

    def post(self, command, **body):
        answer = self.client.post(f"{self.path}{command}", json=body)
        assert answer.is_success, answer.text
        return answer.json()["value"]

    def find(self, selector):
        """Waits for the element."""
        return self.post("/element", using="css selector", value=selector)

    def act(self, selector, action="click", **body):
        [element] = self.find(selector).values()
        self.post(f"/element/{element}/{action}", **body)

    def drag(self, selector, *offsets):
        """From one offset to another, each from the element's middle."""
        start, end = ({"type": "pointerMove", "origin": self.find(selector), "x": x, "y": y} for x, y in offsets)
        steps = [start, {"type": "pointerDown", "button": 0}, end, {"type": "pointerUp", "button": 0}]
        self.post("/actions", actions=[{"type": "pointer", "id": "mouse", "actions": steps}])

    def expect(self, condition):
        until(
            lambda: self.post(
                "/execute/sync", script=f"const $ = s => document.querySelector(s); return {condition}", args=[]
            ),
            60,
        )


@pytest.fixture
def firefox(tmp_path):
    port = free_port()
    command = [program("geckodriver"), "--port", str(port), "--websocket-port", "0", "--profile-root", tmp_path]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
    with closed_port() as refused, listening(command, port, env=os.environ | {"HOME": str(tmp_path)}), client:
        session = Firefox(client, refused)
        try:
            yield session
        finally:
            client.delete(session.path)


def test_in_firefox(firefox, server, library):
    firefox.post("/url", url=server.url)
    firefox.find("#hits li:nth-child(30)")
    firefox.act("#file", "value", text=library.key)
    firefox.expect("$('#picture').naturalWidth === 120 && $('#hits .caption').textContent.includes('red0.pngRed0.000')")
    firefox.drag("#stage", (-70, -50), (70, 50))
    firefox.expect("$('#results-title').textContent === 'Containing that part'")
    firefox.post("/refresh")
    firefox.act("#hits[aria-busy=false] .why")
    firefox.expect("$('dialog[open] img')?.naturalWidth > 0")
    firefox.post("/back")
    firefox.expect("!$('dialog').open && $('#box').offsetWidth > 130 && $('#box').offsetWidth < 150")

    firefox.act("#by-palette")
    firefox.act("[aria-label='Add green']")
    firefox.act("#options-title")
    firefox.act("[name=backdrop]")  # The green pictures' green is their backdrop.
    firefox.expect("$('#hits .name').textContent.startsWith('green') && $('#hits img').naturalWidth === 120")
    firefox.act("#to-monitor")
    firefox.expect("$('#runs').textContent.includes('39 added') && $('#failures').textContent.includes('broken.jpg')")
