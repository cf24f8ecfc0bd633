"""What the service refuses."""

import io

import pytest
from PIL import Image

from regionmatch.cli import run
from regionmatch.service import sessions, uploads
from regionmatch.service.access import Access
from tests.app.service.conftest import TOKEN, picture
from tests.support.serving import serving


@pytest.mark.parametrize(
    ("host", "status"),
    {
        "localhost:1": 200,
        "LOCALHOST.": 200,
        "[::1]:8000": 200,
        "photos.example.org": 200,
        "badexample.org": 400,
        "localhost.example.com": 400,
        "127.0.0.1.example.com": 400,
        "example.com@localhost": 400,
        "192.0.2.1": 400,
        "": 400,
    }.items(),
)
def test_the_host_header_is_checked(server, host, status):
    answer = server.get("/api/status", headers={"Host": host})
    assert (answer.status_code, "error" in answer.json()) == (status, status != 200)


def test_off_loopback_any_address_is_a_known_host_and_no_other_name():
    access = Access(TOKEN, ["Photos.lan:8000"], exposed=True)
    assert [access.knows(host) for host in ("192.0.2.1:80", "[2001:db8::1]", "photos.lan", "other.lan")] == [1, 1, 1, 0]


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/api/status", {"Sec-Fetch-Site": "cross-site"}, 403),
        ("/api/status", {"Sec-Fetch-Site": "same-site"}, 403),
        ("/api/status", {"Origin": "http://localhost:1"}, 403),
        ("/api/status", {"Origin": "null"}, 403),
        ("/api/status", {"Origin": "https://a.example.org", "Host": "a.example.org"}, 200),
        ("/", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ("/", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
    ],
)
def test_other_sites_may_only_link_to_the_dashboard(server, path, headers, status):
    answer = server.get(path, headers=headers)
    assert answer.status_code == status
    assert "default-src 'self'" in answer.headers["content-security-policy"]


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--host", "0.0.0.0"], 2, "REGIONMATCH_TOKEN"),
        (["--host", "::"], 2, "REGIONMATCH_TOKEN"),
        (["--port", "70000"], 2, "--port"),
        (["--allowed-host", "https://a.example.org/"], 2, "--allowed-host"),
        (["--max-upload", "nan"], 2, "--max-upload"),
        (["--decode-memory", "nan"], 2, "--decode-memory"),
        (["--refresh", "0"], 2, "--refresh"),
        (["--store", "no-such-store"], 1, "there is no store"),
        ([], 1, "address already in use"),
    ],
)
def test_a_bad_start_gets_one_line(server, library, monkeypatch, capsys, flags, status, cause):
    monkeypatch.setenv("REGIONMATCH_TOKEN", " ")
    assert run(["serve", "--store", str(library.store), "--port", str(server.base_url.port), *flags]) == status
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line


def test_everything_but_health_needs_the_token(locked):
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    routes = set(locked.get("/openapi.json", headers=bearer).json()["paths"]) - {"/healthz"}
    for path in [*routes, "/", "/openapi.json", "/static/main.js", "/static/base.css%2f..%2fmain.js", "/nothing"]:
        for given in (b"", b"Bearer", f"Bearer {TOKEN[:-1]}".encode(), f"Basic {TOKEN}".encode(), b"Bearer \xff"):
            assert locked.get(path, params={"token": TOKEN}, headers={"Authorization": given}).status_code == 401
    assert locked.get("/api/thumbnail?key=sku-1", headers=bearer).status_code == 200
    assert locked.get("/healthz").json() == {"status": "ok"}
    assert TOKEN not in locked.log()


def test_a_session_is_no_token_and_ends(locked, monkeypatch):
    assert "set-cookie" not in locked.post("/sign-in", data={"token": "wrong"}).headers
    host = {"Host": "localhost", "Origin": "https://localhost"}
    cookie, *flags = locked.post("/sign-in", data={"token": TOKEN}, headers=host).headers["set-cookie"].split("; ")
    locked.cookies.clear()
    assert {"HttpOnly", "SameSite=lax", "Secure"} <= set(flags)
    assert TOKEN not in cookie
    assert locked.get("/api/status", headers=host | {"Cookie": cookie}).status_code == 200
    assert locked.get("/api/status", headers=host | {"Cookie": cookie.replace("=1", "=2")}).status_code == 401
    headers = {b"host": b"localhost", b"cookie": cookie.encode()}
    assert (Access(TOKEN).admits(headers), Access("another token").admits(headers)) == (True, False)
    later = sessions._now() + sessions.SESSION_SECONDS + 1
    monkeypatch.setattr(sessions, "_now", lambda: later)
    assert not Access(TOKEN).admits(headers)


def sign_in(server):
    cookie = server.post("/sign-in", data={"token": TOKEN}, headers={"Host": "localhost"}).headers["set-cookie"]
    server.cookies.clear()
    return {"Host": "localhost", "Cookie": cookie.partition(";")[0]}


def test_a_signed_out_cookie_is_refused_here_and_by_a_service_that_starts_later(locked, library):
    kept, ended = sign_in(locked), sign_in(locked)
    assert locked.post("/sign-out", headers=ended).status_code == 303
    with serving(library.store, token=TOKEN) as second:
        for server in (locked, second):
            assert [server.get("/api/status", headers=it).status_code for it in (kept, ended)] == [200, 401]
        second.post("/sign-out", headers=kept)
    assert locked.get("/api/status", headers=kept).status_code == 401


def test_a_service_with_another_cache_folder_refuses_the_cookie(locked, monkeypatch, tmp_path):
    headers = {b"host": b"localhost", b"cookie": sign_in(locked)["Cookie"].encode()}
    monkeypatch.setenv("REGIONMATCH_CACHE", str(tmp_path))
    assert not Access(TOKEN).admits(headers)


def test_the_sign_in_address_shows_the_form_until_one_is_signed_in(locked, server):
    form = locked.get("/sign-in")
    assert (form.status_code, 'name="token"' in form.text) == (200, True)
    for answer in (locked.get("/sign-in", headers=sign_in(locked)), server.get("/sign-in")):
        assert (answer.status_code, answer.headers["location"]) == (303, ".")
    assert locked.post("/", data={"token": "wrong"}).status_code == 401
    assert locked.post("/sign-in", content=bytes(5000)).status_code == 413


def test_no_path_from_a_client_is_opened_or_resolved(server, library, tmp_path):
    picture((1, 2, 3), 0).save(private := tmp_path / "private.png")
    (link := tmp_path / "link").symlink_to(library.photos / "red")
    for name in (private, f"file://{private}", link / "red0.png", library.photos / "blue/../red/red0.png"):
        for url in ("similar?key=", "thumbnail?key=", "explain?hit=sku-1&key=", "explain?key=sku-1&hit="):
            assert server.get(f"/api/{url}{name}").status_code == 404
        assert server.post("/api/search", content=str(name)).status_code == 422
    for within in (str(link), [str(link / "red0.png"), str(link)]):
        assert not server.get("/api/similar", params={"key": "sku-1", "within": within}).json().get("hits")
    for name in ("mask", "out", "url"):
        assert server.post("/api/search", params={name: str(private)}, content=library.image).status_code == 400
    assert server.post("/api/search", files={"image": library.image}, data={"mask": str(private)}).status_code == 422
    assert server.get("/static/..%2fapi.py").status_code == 404


def test_uploads_are_limited_with_or_without_a_length(server, library):
    padded = library.image.ljust(10**6, b"\0")
    for _ in range(uploads.HELD_UPLOADS + 1):  # Each one gives its memory back.
        for body, status in ((padded, 200), (padded + b"\0", 413)):
            assert server.post("/api/search", content=body).status_code == status
            assert server.post("/api/search", content=iter([body[:9], body[9:]])).status_code == status


def test_a_small_file_of_too_many_pixels_is_not_decoded(server, library):
    Image.new("1", (9000, 8000)).save(file := io.BytesIO(), "png")
    for given in ({"content": file.getvalue()}, {"files": {"image": library.image, "mask": file.getvalue()}}):
        assert "64 megapixels" in server.post("/api/search", **given).json()["error"]
    Image.new("1", (5000, 4000)).save(file := io.BytesIO(), "png", transparency=1)
    assert server.post("/api/search?box=0,0,9,9", content=file.getvalue()).json()["hits"]


def test_a_form_holds_an_image_and_perhaps_a_mask(server, library):
    for names in (["file"], ["mask"], ["image", "image"], ["image", "mask", "mask"], ["image", "file"], ["options"]):
        answer = server.post("/api/search", files=[(name, library.image) for name in names])
        assert "one file named image" in answer.json()["error"]
    for kind in ("multipart/form-data", "multipart/form-data; boundary=x"):
        assert server.post("/api/search", content=library.image, headers={"Content-Type": kind}).status_code == 400
