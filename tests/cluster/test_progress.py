"""Progress on a terminal, in a log and in a notebook."""

import os
import pty
import re
import sys
from contextlib import suppress

import pytest

from regionmatch.cluster import progress
from regionmatch.cluster.progress import Progress
from tests.support.hosts import PATH


@pytest.fixture
def after(monkeypatch):
    """Let some seconds pass."""
    now = [0.0]
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    return lambda seconds: now.append(now.pop() + seconds)


def test_a_log_gets_a_line_now_and_then_with_rate_and_time_left(after, capsys):
    stage = Progress("encoding", 30_000, "images", True)
    for _ in range(30):
        after(1)
        stage.advance(1000)
    stage.close()
    assert capsys.readouterr() == (
        "",
        "encoding: 3,000 of 30,000 images, 1,000 a second, 0:00:27 left\n"
        "encoding: 18,000 of 30,000 images, 1,000 a second, 0:00:12 left\n"
        "encoding: 30,000 of 30,000 images, 1,000 a second, 0:00:00 left\n",
    )


def test_a_slow_rate_is_not_shown_as_zero(after, capsys):
    stage = Progress("verifying", 4, "parts", True)
    after(40)
    stage.advance(1)
    assert capsys.readouterr().err == "verifying: 1 of 4 parts, 0.025 a second, 0:02:00 left\n"


@pytest.mark.parametrize(("seconds", "show"), [(1, True), (100, False)])
def test_a_short_or_hidden_stage_logs_nothing(seconds, show, after, capsys):
    stage = Progress("encoding", 10, "images", show)
    after(seconds)
    stage.advance(10)
    stage.close()
    assert capsys.readouterr() == ("", "")


def test_a_log_that_cannot_be_written_stops_nothing(after, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with suppress(BrokenPipeError), open(writer, "w") as broken:
        monkeypatch.setattr(sys, "stderr", broken)
        stage = Progress("encoding", 10, "images", True)
        after(5)
        stage.advance(5)
        stage.advance(5)
    assert stage.done == 10


def test_a_terminal_gets_a_bar_and_its_cursor_back(hosts, photos, tmp_path):
    screen, terminal = pty.openpty()
    command = "regionmatch", "index", photos, "--store", tmp_path, "--json"
    job = hosts.start(*command, variables={"TERM": "xterm", "COLUMNS": "80", "LANG": "C.UTF-8"}, stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(screen, "rb", 0) as file:
        while data := file.read(4096):
            shown += data
    assert job.ends().out.startswith('{"version": 1, "images": 300')
    text = re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode())
    assert re.search(r"encoding ━+ 300 of 300 images, [\d,.]+ a second, 0:00:00 left", text)
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")


def test_a_notebook_builds_and_gets_one_changing_line(photos, tmp_path):
    manager = pytest.importorskip("jupyter_client.manager")
    kernel = manager.KernelManager(transport="ipc", connection_file=str(tmp_path / "k.json"), ip=str(tmp_path / "k"))
    kernel.start_kernel(env=os.environ | {"PATH": PATH, "IPYTHONDIR": str(tmp_path)})
    client, messages = kernel.client(), []
    try:
        client.start_channels()
        client.wait_for_ready(120)
        cell = "import regionmatch as rm, regionmatch.cluster.progress as p; p._NOTEBOOK_SECONDS = 0.1\n"
        cell += f"print(rm.build({str(photos)!r}, {str(tmp_path / 'store')!r}).images)"
        reply = client.execute_interactive(cell, timeout=240, output_hook=messages.append)
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", reply["content"]
    streams = [message["content"] for message in messages if message["msg_type"] == "stream"]
    out, log = ("".join(it["text"] for it in streams if it["name"] == name) for name in ("stdout", "stderr"))
    assert out == "300\n"
    assert re.fullmatch(r"((\r\w+: [^\r\n]+)+\n)+", log)
    assert "\rencoding: 300 of 300 images" in log
