"""The service under a memory cap of 2 GB and 1,024 descriptors, beside clients that try to take everything.

    python -m benchmarks.budgets [SECONDS]

32 clients mix the largest allowed uploads with thumbnails of a 196-megapixel PNG. 2,000 connections are silent, stall,
trickle or never read, and each one that is closed comes back. Meanwhile one client makes ordinary searches. All come
from one address, as they would through a proxy. The cap is a control group, so run it as root or in a delegated one.
"""

import asyncio
import io
import os
import resource
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import numpy as np
import uvloop
from PIL import Image

import regionmatch as rm
from tests.support.hosts import until
from tests.support.serving import serving, upload_head

CAP = 2_000_000_000
CLIENTS, STALLED = 32, 2000
MAX_UPLOAD = 64_000_000
SLOWEST_SEARCH_SECONDS = 10


@contextmanager
def capped() -> Iterator[Path]:
    """A new control group below this process's own, with the cap and no swap."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    if "memory" in groups:
        parent, limits = "memory" + groups["memory"], {"memory.limit_in_bytes": CAP, "memory.swappiness": 0}
    else:
        parent, limits = "." + groups[""], {"memory.max": CAP, "memory.swap.max": 0}
    group = Path("/sys/fs/cgroup", parent, f"regionmatch-{os.getpid()}")
    try:
        group.mkdir()
    except OSError as error:
        sys.exit(f"cannot make the control group {group}: {error.strerror}")
    try:
        for name, value in limits.items():
            (group / name).write_text(str(value))
        yield group
    finally:
        group.rmdir()


def file_of(mode: str, size: tuple[int, int], kind: str, **options: object) -> bytes:
    Image.new(mode, size, (40, 120, 200, 200)[: len(mode)]).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def get(url: str) -> list[bytes]:
    return [f"GET {url} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()]


def post(url: str, body: bytes) -> list[bytes]:
    return [upload_head(len(body), url), body]


async def send(writer: asyncio.StreamWriter, request: list[bytes]) -> None:
    for part in map(memoryview, request):
        for start in range(0, len(part), 2**20):
            writer.write(part[start : start + 2**20])
            await writer.drain()


async def ask(port: int, request: list[bytes]) -> str:
    """The status of a request on a new connection. It stops sending once it is answered."""
    try:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        sending = asyncio.create_task(send(writer, request))
        try:
            return (await reader.readuntil(b"\r\n\r\n"))[9:12].decode()
        finally:
            sending.cancel()
            writer.transport.abort()
            await asyncio.gather(sending, return_exceptions=True)
    except (OSError, EOFError):
        return "cut off"


async def stall(port: int, request: list[bytes], trickle: bool, made: Counter[str]) -> None:
    """Send something and read nothing. Learn of a close by writing a byte, or else come back after a while."""
    while True:
        with suppress(OSError):
            _, writer = await asyncio.open_connection("127.0.0.1", port)
            made["connections"] += 1
            try:
                writer.transport.pause_reading()
                await send(writer, request)
                for _ in range(10):
                    await asyncio.sleep(2)
                    await send(writer, [b"a"] if trickle and not writer.is_closing() else [])
            finally:
                writer.transport.abort()
        await asyncio.sleep(0.1)


async def load(port: int, heavy: dict, ordinary: dict, stalled: list, seconds: float) -> tuple[dict, dict, int]:
    statuses, latencies, made = defaultdict(Counter), defaultdict(list), Counter()

    async def client(requests: dict, turn: int) -> None:
        while True:
            name, started = list(requests)[(turn := turn + 1) % len(requests)], time.perf_counter()
            statuses[name]["unanswered"] += 1
            statuses[name].update({(status := await ask(port, requests[name])): 1, "unanswered": -1})
            latencies[name].append(time.perf_counter() - started)
            await asyncio.sleep(1 if status in ("429", "503") else 0.05)

    tasks = [asyncio.create_task(stall(port, *stalled[number % len(stalled)], made)) for number in range(STALLED)]
    tasks += [asyncio.create_task(client(heavy, number)) for number in range(CLIENTS)]
    tasks.append(asyncio.create_task(client(ordinary, 0)))
    done, _ = await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_EXCEPTION)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
    return statuses, latencies, made["connections"]


def make_store(folder: Path) -> tuple[Path, Path]:
    """A store, and its folder of photos: 200 small ones, one of noise whose thumbnail is large, and a huge one."""
    (photos := folder / "photos").mkdir()
    random = np.random.default_rng(0)
    for number in range(200):
        Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8)).resize((384, 256)).save(photos / f"{number}.jpg")
    Image.fromarray(random.integers(0, 256, (512, 512, 3), np.uint8)).save(photos / "noise.jpg")
    (photos / "huge.png").write_bytes(file_of("RGB", (14_000, 14_000), "png", compress_level=1))
    assert rm.build(photos, folder / "store", workers=1, progress=False).images == 202
    return folder / "store", photos


def main(seconds: float = 45) -> bool:
    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * STALLED, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with tempfile.TemporaryDirectory() as folder, capped() as group:
        store, photos = make_store(Path(folder).resolve())
        huge, noise, small = (quote(str(photos / name)) for name in ("huge.png", "noise.jpg", "0.jpg"))
        png = file_of("RGBA", (8000, 8000), "png", compress_level=1)
        jpeg = file_of("RGB", (16_000, 16_000), "jpeg", progressive=True)
        heavy = {
            "thumbnail of a 196 MP PNG": get(f"/api/thumbnail?key={huge}&side=1024"),
            "64 MP PNG of 64 MB": post("/api/search", png.ljust(MAX_UPLOAD, b"\0")),
            "64 MP PNG, with a box": post("/api/search?box=0,0,4000,4000", png),
            "256 MP progressive JPEG of 64 MB": post("/api/thumbnail", jpeg.ljust(MAX_UPLOAD, b"\0")),
            "explanation of a 196 MP PNG": get(f"/api/explain?key={small}&hit={huge}&picture=true"),
        }
        ordinary = {
            "ordinary upload": post("/api/search", (photos / "1.jpg").read_bytes()),
            "ordinary 12 MP upload": post("/api/search", file_of("RGB", (4000, 3000), "jpeg").ljust(4 * 10**6, b"\0")),
            "ordinary similar": get(f"/api/similar?key={small}"),
            "ordinary thumbnail": get(f"/api/thumbnail?key={small}"),
        }
        stalled = [
            *[([], False)] * 8,
            *[([b"GET / HTTP/1.1\r\nCookie: " + b"a" * size], True) for size in (1, 1, 1, 100_000)],
            *[([upload_head(MAX_UPLOAD), bytes(size)], True) for size in (0, 10, 1000, 500_000)],
            *[(get("/healthz"), False)] * 3,
            (get(f"/api/thumbnail?key={noise}&side=512"), False),
        ]
        too_large = post("/api/search", file_of("CMYK", (15_900, 15_900), "jpeg", progressive=True))
        launcher = ["sh", "-c", 'echo $$ > "$0" && exec prlimit --nofile=1024 "$@"', str(group / "cgroup.procs")]
        with serving(store, launcher=launcher) as server:
            port = server.base_url.port
            alone = {name: uvloop.run(ask(port, request)) for name, request in heavy.items()}
            refused = uvloop.run(ask(port, too_large))
            statuses, latencies, made = uvloop.run(load(port, heavy, ordinary, stalled, seconds))
            if server.process.poll() is not None:
                sys.exit("the service died")
            until(lambda: "queries_in_progress 0.0" in server.get("/metrics").text, 300)
            drained = uvloop.run(ask(port, heavy["thumbnail of a 196 MP PNG"]))  # It waits for the decodes under way.
            peak = int(Path(f"/proc/{server.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024

    print(f"{seconds:g} s, {made:,} stalled connections made; peak resident {peak / 1e6:,.0f} MB of {CAP / 1e6:,.0f}")
    print(f"a 253 MP progressive CMYK JPEG gets {refused}; each large request alone gets {', '.join(alone.values())}")
    for name in (*heavy, *ordinary):
        median, slowest = np.median(seen := latencies[name] or [np.inf]), max(seen)
        print(f"{name:<34} median {median:6.2f} s, slowest {slowest:6.2f} s  {dict(+statuses[name])}")
    answered = set().union(*(+statuses[name] for name in heavy)) - {"unanswered"}
    met = [
        refused == "413" and {drained, *alone.values()} == {"200"},
        "200" in answered and answered <= {"200", "429", "503"},
        all((+statuses[name]).keys() - {"unanswered"} == {"200"} for name in ordinary),
        all(max(latencies[name], default=np.inf) < SLOWEST_SEARCH_SECONDS for name in ordinary),
        sum(len(latencies[name]) for name in ordinary) >= seconds,
    ]
    print("passed" if all(met) else f"FAILED {met}")
    return all(met)


if __name__ == "__main__":
    sys.exit(not main(*map(float, sys.argv[1:])))
