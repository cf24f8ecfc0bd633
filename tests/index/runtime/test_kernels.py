"""The kernel cache never gives the code of an older source."""

import os
import shutil
import subprocess
import sys

import pytest

CALLEE = """
from regionmatch.index.runtime import inline

@inline
def step(x):
    return x + {}
"""
CALLER = """
from regionmatch.index.runtime import kernel
{}

@kernel
def run(x):
    return {}
"""


def answer(folder, cache=None):
    """What the kernel gives in a new process, and whether it came from the cache."""
    script = "from own.caller import run; print(run(10), len(run.stats.cache_hits))"
    variables = os.environ | {"REGIONMATCH_CACHE": str(cache or folder / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.check_output([sys.executable, "-c", script], cwd=folder, env=variables, text=True).split()


@pytest.mark.parametrize(
    ("callee", "statement", "expression"),
    [
        (CALLEE, "from .callee import step", "step(x)"),
        (CALLEE, "import own.callee as callee", "callee.step(x)"),
        ("STEP = {}", "from own.callee import STEP", "x + STEP"),
    ],
    ids=["relative import", "whole module", "constant"],
)
def test_a_kernel_is_compiled_again_only_when_what_it_uses_changes(tmp_path, callee, statement, expression):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/caller.py").write_text(CALLER.format(statement, expression))
    (tmp_path / "own/callee.py").write_text(callee.format(1))
    assert [answer(tmp_path), answer(tmp_path)] == [["11", "0"], ["11", "1"]]
    (tmp_path / "own/callee.py").write_text(callee.format(2))
    assert answer(tmp_path) == ["12", "0"]


def test_every_process_gives_a_module_the_same_fingerprint():
    script = """if True:
        import sys, regionmatch as rm
        from regionmatch.index.runtime.kernels import _fingerprint
        import regionmatch.index.search.expand, regionmatch.index.prefilter.index
        [getattr(rm, name) for name in sorted(rm.__all__, reverse=sys.argv[1] == "backwards")]
        print([_fingerprint(name) for name, module in sorted(sys.modules.items())
               if name.startswith("regionmatch") and "kernel" in vars(module) and not hasattr(module, "__path__")])
    """
    first, second = (subprocess.check_output([sys.executable, "-c", script, way]) for way in ("forwards", "backwards"))
    assert first == second
    assert first.count(b",") > 10


def package(folder, step):
    (folder / "own").mkdir(parents=True, exist_ok=True)
    (folder / "own/caller.py").write_text(CALLER.format("from .callee import step", "step(x)"))
    (folder / "own/callee.py").write_text(CALLEE.format(step))
    return folder


def test_a_cache_folder_that_cannot_be_written_gives_no_old_kernel_and_leaves_none_elsewhere(tmp_path):
    (tmp_path / "cache").touch()
    assert answer(package(tmp_path, 1)) == ["11", "0"]
    (tmp_path / "own/callee.py").write_text(CALLEE.format(2))
    assert answer(tmp_path) == ["12", "0"]
    assert not list(tmp_path.rglob("*.nb?"))


def test_the_cache_serves_a_copy_of_the_source_and_mends_its_own_damage(tmp_path):
    first, cache = package(tmp_path / "first", 1), tmp_path / "cache"
    assert answer(first, cache) == ["11", "0"]
    [index] = cache.rglob("*.nbi")
    index.write_bytes(b"")
    assert answer(first, cache) == ["11", "0"]
    assert answer(shutil.copytree(first, tmp_path / "second", copy_function=shutil.copy), cache) == ["11", "1"]
