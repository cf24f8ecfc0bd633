import ast
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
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


@pytest.mark.parametrize(
    ("body", "flags", "said"),
    [
        ("def test_it(): pytest.skip('no part')", [], "no part"),
        ("pytest.importorskip('absent')", [], "absent"),
        ("def test_it(): time.sleep(60)", ["--timeout", "0.1"], "Timeout"),
    ],
)
def test_a_test_that_skips_in_ci_or_hangs_fails(tmp_path, pytestconfig, body, flags, said):
    assert float(pytestconfig.getini("timeout")) > 0
    (tmp_path / "test_it.py").write_text(f"import pytest, time\n{body}\n")
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "-p", "pytest_timeout", *flags, tmp_path]
    done = subprocess.run(
        command,
        cwd=ROOT,
        env=os.environ | {"REGIONMATCH_NO_SKIPS": "1", "PYTEST_ADDOPTS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode in (1, 2)
    assert said in done.stdout


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [text for name, texts in project["optional-dependencies"].items() if name != "dev" for text in texts]
    declared = {canonicalize_name(Requirement(text).name) for text in project["dependencies"] + extras}
    imported, providers = set(), packages_distributions()
    for path in (path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                imported |= {name.partition(".")[0] for name in names}
    others = imported - sys.stdlib_module_names - {"regionmatch"}
    assert {name for name in others if declared.isdisjoint(map(canonicalize_name, providers[name]))} == set()
