"""Threads and memory are limited, and shared fairly."""

import asyncio
import io
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from PIL import Image
from starlette.exceptions import HTTPException
from starlette.requests import Request

import regionmatch as rm
from regionmatch.index.images import decode
from regionmatch.index.images.allowance import require_memory
from regionmatch.index.store.store import Store
from regionmatch.service import budgets, workers
from regionmatch.service.access import Access
from regionmatch.service.api import create_app
from regionmatch.service.budgets import Budget, Ticket
from regionmatch.service.uploads import Receiver
from regionmatch.service.versions import Served, Versions
from tests.support.making import photo, saved
from tests.support.serving import serving


def peak_bytes(process):
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def test_an_upload_that_alone_passes_the_budget_gets_413(server):
    """A progressive JPEG is held whole, so this one of 253 megapixels would need 2 GB."""
    Image.new("CMYK", (64, 64)).save(file := io.BytesIO(), "jpeg", progressive=True)
    start = file.getvalue().index(b"\xff\xc2") + 5
    file.getbuffer()[start : start + 4] = (15_900).to_bytes(2) * 2
    for route in ("search", "thumbnail", "explain?hit=sku-1"):
        answer = server.post(f"/api/{route}", content=file.getvalue())
        assert (answer.status_code, "MB of memory" in answer.json()["error"]) == (413, True)


def test_large_thumbnails_and_uploads_take_turns_within_the_budget(tmp_path):
    Image.new("RGB", (6000, 5000), "teal").save(large := tmp_path.resolve() / "large.png", compress_level=1)
    rm.build(large, tmp_path / "store", workers=1, progress=False)
    with serving(tmp_path / "store", "--decode-memory", "500") as server, ThreadPoolExecutor(6) as pool:
        Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # It forgets the peak so far.
        before = peak_bytes(server.process)
        asked = [pool.submit(server.get, "/api/thumbnail", params={"key": str(large)}) for _ in range(4)]
        asked += [
            pool.submit(server.post, f"/api/search{box}", content=large.read_bytes()) for box in ("", "?box=0,0,99,99")
        ]
        assert [answer.result().status_code for answer in asked] == [200] * 6
        assert peak_bytes(server.process) - before < 500e6  # Each one takes at least 120 MB.


@pytest.fixture
def held(library, monkeypatch):
    """A service in this process, whose `similar` first needs `k` megabytes and then waits for an event."""
    versions, release = Versions(Store(library.store), (), 1), threading.Event()
    versions.opened = Served(rm.status(library.store), collection := rm.open(library.store))
    hits = collection.similar("sku-1")
    monkeypatch.setattr(collection, "similar", lambda _, k: require_memory(k * 10**6) or (release.wait(60) and hits))
    monkeypatch.setattr("regionmatch.service.workers.cores", lambda: 2)
    transport = httpx.ASGITransport(create_app(versions, Access(), 10**6, 10**8 * 2))
    yield httpx.AsyncClient(transport=transport, base_url="http://localhost"), release
    release.set()


def test_a_busy_service_refuses_more_from_one_client_and_serves_another(held):
    client, release = held

    async def crowd():
        def ask(address):
            headers = {"X-Forwarded-For": f"made-up-{random.random()}, {address}"}
            return asyncio.create_task(client.get("/api/similar?key=sku-1&k=1", headers=headers))

        asked = [ask("192.0.2.1") for _ in range(129)]
        refused = await next(asyncio.as_completed(asked))
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        for path in ("/healthz", "/api/status", "/", "/api/thumbnail?key=sku-1"):
            assert (await client.get(path)).status_code == 200
        assert "regionmatch_queries_in_progress 128.0" in (await client.get("/metrics")).text
        other = ask("192.0.2.2")
        await asyncio.wait([task for task in asked if not task.done()], return_when=asyncio.FIRST_COMPLETED)
        release.set()
        assert (await other).status_code == 200
        assert sorted(answer.status_code for answer in await asyncio.gather(*asked)) == [200] * 127 + [429] * 2

    asyncio.run(crowd())


def test_requests_that_wait_for_memory_hold_no_search_up_and_give_up_in_the_end(held, library, monkeypatch):
    client, release = held
    monkeypatch.setattr(budgets, "MOST_WAIT_SECONDS", 1.0)

    async def crowd():
        asked = [asyncio.create_task(client.get("/api/similar?key=sku-1&k=39")) for _ in range(12)]
        for _, answer in zip(range(8), asyncio.as_completed(asked), strict=False):  # Four fit in the budget.
            assert (await answer).status_code == 503
        assert (await client.get("/api/search?palette=red")).status_code == 200
        release.set()
        assert [answer.status_code for answer in await asyncio.gather(*asked)].count(200) == 4

    asyncio.run(crowd())


@pytest.mark.parametrize("cores", [2, 48, 256])
def test_a_small_photo_is_decoded_at_the_first_attempt_however_many_cores_there_are(cores, monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: cores)
    data, attempts = saved(photo(384, 256), "JPEG"), []

    def work():
        attempts.append(data)
        return decode(data, 128)

    async def size():
        with Ticket("client") as ticket:
            return (await workers.Workers(workers.DECODE_MEMORY).run(None, ticket, work, search=True)).size

    assert (asyncio.run(size()), len(attempts)) == ((384, 256), 1)


def test_lines_take_turns_so_a_small_request_passes_large_ones_from_the_same_address():
    async def order():
        budget, served = Budget("things", 100, 50), []

        async def use(client, amount):
            await budget.take(Ticket(client), amount)
            served.append((client, amount))
            await asyncio.sleep(0)
            budget.give(amount)

        await asyncio.gather(*(use("a", 100) for _ in range(5)), use("a", 3), use("b", 100))
        return served

    assert asyncio.run(order()) == [*[("a", 100)] * 2, ("a", 3), ("b", 100), *[("a", 100)] * 3]


@pytest.mark.parametrize("seed", range(20))
def test_a_budget_is_never_passed_and_all_comes_back_whatever_is_refused(seed):
    chance, budget, tickets, used = random.Random(seed), Budget("things", 20, 8), [], []

    async def use():
        for _ in range(chance.randrange(30)):
            await asyncio.sleep(0)
        if tickets and not (victim := chance.choice(tickets)).running and chance.random() < 0.3:
            victim.refuse(429, "refused")
        tickets.append(ticket := Ticket(chance.randrange(3)))
        with ticket:
            await budget.take(ticket, amount := chance.randint(1, 20))
            ticket.running = True
            used.append(amount)
            assert sum(used) <= 20
            await asyncio.sleep(0)
            used.remove(amount)
            budget.give(amount)

    async def crowd():
        outcomes = await asyncio.wait_for(asyncio.gather(*(use() for _ in range(60)), return_exceptions=True), 20)
        assert {type(outcome) for outcome in outcomes} == {type(None), HTTPException}
        assert (budget._held, budget._taken, budget._lines) == (0, 0, {})

    asyncio.run(crowd())


def test_uploads_that_are_being_decoded_leave_room_for_a_small_one():
    receiver = Receiver(1000)

    async def upload(size):
        async def receive():
            return {"type": "http.request", "body": bytes(size), "more_body": False}

        ticket = Ticket("one address")
        try:
            await receiver.read(Request({"type": "http", "headers": []}, receive), ticket)
        except HTTPException as error:
            receiver.release(ticket)
            return error.status_code
        ticket.running = True
        return 200

    assert [asyncio.run(upload(size)) for size in (*[1000] * 4, 100)] == [200, 200, 200, 429, 200]
