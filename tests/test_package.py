import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import regionmatch as rm

ROOT = Path(__file__).parent.parent
FOLDERS = {"app": "regionmatch", **{name: f"regionmatch/{name}" for name in ("index", "cluster", "jobs")}}


def test_the_wheel_holds_every_file_of_the_source(tmp_path):
    expected = set()
    for folder, package in FOLDERS.items():
        copy = shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
        expected |= {f"{package}/{path.relative_to(copy)}" for path in copy.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=tmp_path, check=True, capture_output=True
    )
    [wheel] = (tmp_path / "dist").iterdir()
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


def test_make_tries_again_after_a_python_that_cannot_make_an_environment(tmp_path):
    python = tmp_path / "python"  # As Debian's behaves without python3-venv.
    python.write_text('#!/bin/sh\n[ "$1" = -c ] && exit\nmkdir -p "$3/bin"; ln -s "$0" "$3/bin/python"; exit 7\n')
    python.chmod(0o755)
    command = ["make", "demo", f"PYTHON={python}", f"VENV={tmp_path}/venv"]
    for _ in range(2):
        assert " -m venv " in subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout


def test_every_dependency_is_pinned_within_its_range():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = [Requirement(line) for line in (ROOT / "constraints.txt").read_text().splitlines()]
    pins = {canonicalize_name(line.name): next(iter(line.specifier)).version for line in lines}
    for text in [
        *project["dependencies"],
        *(text for extra in project["optional-dependencies"].values() for text in extra),
    ]:
        if (wanted := Requirement(text)).name != "regionmatch":
            assert pins[canonicalize_name(wanted.name)] in wanted.specifier, text


def test_every_public_name_loads_and_every_error_has_the_one_base():
    found = {name: getattr(rm, name) for name in rm.__all__}
    assert {"build", "open", "segment", "distance", "evaluate", "reproduce", "duplicates", "status"} <= set(found)
    assert all(issubclass(value, rm.Error) for name, value in found.items() if name.endswith("Error"))


def test_a_terminal_is_told_of_the_first_compilation_only(tmp_path, monkeypatch, capsys):
    from regionmatch.cli import run

    monkeypatch.setenv("REGIONMATCH_CACHE", str(tmp_path))
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    for first in (True, False):
        assert run(["query"]) == 2
        assert ("compiles its kernels" in capsys.readouterr().err) == first
        (tmp_path / "kernels").mkdir(exist_ok=True)
        (tmp_path / "kernels/some.nbi").touch()
