"""With this folder on its path, a Python process has a PNG decoder with real faults, chosen by the picture's width."""

import ctypes
import os
import signal
import time
from pathlib import Path

from regionmatch.index.images.pillow import PngImagePlugin
from regionmatch.index.sources import reading

PngImageFile = PngImagePlugin.PngImageFile
_open, _fetch = PngImageFile._open, reading._fetch


def _first_time(name):
    note = Path(os.environ["HAZARD_NOTES"], name)
    first = not note.exists()
    note.write_text(str(os.getpid()))
    return first


def _hang():
    _first_time("hanging")
    ctypes.PyDLL(None).sleep(1000)  # In C, and holding the interpreter's lock.


def _kill_worker():
    os.kill(os.getppid(), signal.SIGKILL)
    os._exit(0)


_FAULTS = {
    1: lambda: ctypes.string_at(0),
    2: _hang,
    3: lambda: os.kill(os.getpid(), signal.SIGKILL),
    4: lambda: _first_time("child") and os.kill(os.getpid(), signal.SIGKILL),
    5: _kill_worker,
    6: lambda: _first_time("worker") and _kill_worker(),
}


def _faulty_open(self):
    _open(self)
    _FAULTS.get(self.size[0], int)()


PngImageFile._open = _faulty_open
reading._fetch = lambda place, *more: time.sleep(1000) if "stalled" in place else _fetch(place, *more)
