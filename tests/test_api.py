"""The public API is typed, and docs/api.md lists all of it."""

import dataclasses
import inspect
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import regionmatch as rm

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/api.md").read_text()
CODE = re.findall(r"`([^`\n]+)`", PAGE)
WORDS = {word for code in CODE for word in re.findall(r"\w+", code)}
CLASSES = {name: it for name in rm.__all__ if inspect.isclass(it := getattr(rm, name))}
FUNCTIONS = {name: it for name in rm.__all__ if inspect.isfunction(it := getattr(rm, name))}
METHODS = {name: it for name, it in vars(rm.Collection).items() if inspect.isfunction(it) and name[0] != "_"}
SHARED = {*rm.JobOptions.__annotations__, *rm.SearchOptions.__annotations__}


def test_the_reference_has_every_public_name():
    assert set(rm.__all__) - WORDS == set()


@pytest.mark.parametrize("name", sorted(CLASSES.keys() - {"Profile", "DefaultProfile", "Error"}))
def test_the_reference_has_every_member_of_a_class(name):
    kind = CLASSES[name]
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    members = {*vars(kind), *getattr(kind, "__annotations__", ()), *fields}
    assert {member for member in members if member[0] != "_"} - WORDS == set()


@pytest.mark.parametrize("name", sorted(FUNCTIONS | METHODS))
def test_a_function_spells_out_typed_keywords_and_the_reference_has_just_those(name):
    signature = inspect.signature((FUNCTIONS | METHODS)[name])
    parameters = {key: it for key, it in signature.parameters.items() if key != "self"}
    assert all(it.kind not in (it.VAR_KEYWORD, it.VAR_POSITIONAL) for it in parameters.values())
    assert {it.annotation for it in parameters.values()}.isdisjoint({inspect.Parameter.empty, typing.Any, "Any"})
    [listed] = [set(re.findall(r"\w+", code)[1:]) for code in CODE if code.startswith(f"{name}(")]
    assert parameters.keys() - SHARED <= listed <= parameters.keys()
    returned = signature.return_annotation
    assert not getattr(returned, "__module__", "").startswith("regionmatch") or returned in CLASSES.values()


SCRIPT = """
import regionmatch as rm

report: rm.BuildReport = rm.build("photos", "store", workers=2, root={"/old": "/new"})
with rm.open("store") as collection:
    hits: rm.Hits = collection.search("a.jpg", 5, box=(0, 0, 9, 9), expand=True)[:2]
    key: str = hits[0].key
    collection.similar(key, expnad=True)  # wrong
    collection.search_palette("red", exhaustive="yes")  # wrong
    count: int = hits[0].distance  # wrong
rm.compact("store", workers="two")  # wrong
"""


def test_mypy_finds_a_users_mistakes_and_no_others(tmp_path):
    """Imported packages are skipped, which takes a tenth of the time. The links lay the source out like the wheel."""
    (tmp_path / "regionmatch").mkdir()
    for path in [*(ROOT / "app").iterdir(), ROOT / "cluster", ROOT / "index", ROOT / "jobs"]:
        (tmp_path / "regionmatch" / path.name).symlink_to(path)
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "mypy", "--no-site-packages", "--follow-imports=silent", "script.py"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    wrong = {number for number, line in enumerate(SCRIPT.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"^script.py:(\d+): error", said, re.MULTILINE))) == wrong, said
