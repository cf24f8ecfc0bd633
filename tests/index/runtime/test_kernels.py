"""The kernel cache never gives the code of an older source."""

import os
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


def answer(folder):
    """What the kernel gives in a new process, and whether it came from the cache."""
    script = "from own.caller import run; print(run(10), len(run.stats.cache_hits))"
    variables = os.environ | {"REGIONMATCH_CACHE": str(folder / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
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
