"""Windows cannot run regionmatch, so these only pretend to be on it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "command",
    [[Path(sys.executable).with_name("regionmatch"), "--help"], ["-m", "regionmatch"], ["-c", "import regionmatch"]],
    ids=["command", "module", "import"],
)
def test_windows_is_pointed_to_wsl(command, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys, lazy_loader, pathlib; sys.platform = 'win32'")
    variables = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, *command], env=variables, capture_output=True, text=True)
    *before, line = done.stderr.splitlines()
    assert (done.returncode, "install it inside WSL" in line) == (1, True)
    assert line.startswith("ImportError") if "-c" in command else not before
