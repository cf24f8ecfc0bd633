"""Decoding a file in a new process, to see its memory or to limit it."""

import subprocess
import sys

_START = """
import re, resource, sys
import numpy as np, pillow_heif, tifffile
from regionmatch.index.errors import ImageError
from regionmatch.index.images.memory import peak_memory
from regionmatch.index.images.picture import decode
def used(field):
    return 1024 * int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
for channels in 3, 4:
    decode(np.full((99, 99, channels), 9, np.uint8), 32)
"""
_PEAKS = """
import ctypes
for path, side, window in eval(sys.argv[1]):
    data = open(path, "rb").read()
    estimate = peak_memory(data, side, window)
    ctypes.CDLL(None).malloc_trim(0)
    open("/proc/self/clear_refs", "w").write("5")
    before = used("VmRSS")
    decode(data, side, window)
    print(estimate, used("VmHWM") - before)
"""
_LIMITED = """
for path, spare in eval(sys.argv[1]):
    data = open(path, "rb").read()
    resource.setrlimit(resource.RLIMIT_DATA, (used("VmData") + spare, -1))
    try:
        print(decode(data, 128).pixels.mean())
    except ImageError as error:
        print(error)
    resource.setrlimit(resource.RLIMIT_DATA, (-1, -1))
"""


def _lines(script, cases):
    command = [sys.executable, "-c", _START + script, repr([(str(path), *rest) for path, *rest in cases])]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()


def peaks(cases):
    """For each (path, side, window), the bytes that `peak_memory` gives and the bytes that decoding made resident."""
    return [tuple(map(int, line.split())) for line in _lines(_PEAKS, cases)]


def outcomes(cases):
    """For each (path, spare bytes), the picture's mean value or the error's message."""
    return _lines(_LIMITED, cases)
