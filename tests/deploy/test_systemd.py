"""The units, with their commands run by hand."""

import re
import shlex
import sys

from tests.deploy.files import DEPLOY, TOKEN, swapped, tool
from tests.deploy.visitor import search
from tests.support.contents import contents

UNITS = DEPLOY / "systemd"


def test_systemd_accepts_the_units(tmp_path):
    for unit in UNITS.glob("regionmatch-*"):
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/regionmatch", sys.prefix))
    result = tool("systemd-analyze", "verify", "--recursive-errors=no", *tmp_path.iterdir())
    assert result.returncode == 0, result.stderr
    assert "regionmatch" not in result.stdout + result.stderr


def test_the_units_index_and_answer(hosts, photos, expected, tmp_path, monkeypatch):
    swaps = {"/opt/regionmatch": sys.prefix, "/var/lib/regionmatch": tmp_path, "/srv/photos": photos}

    def start(name, **settings):
        unit = swapped((UNITS / name).read_text(), swaps)
        words = re.search(r"^Environment=(.+)", unit, re.MULTILINE)[1].split()
        words += re.findall(r"^\w+=.*", swapped((UNITS / "settings.env").read_text(), swaps), re.MULTILINE)
        variables = dict(word.split("=", 1) for word in words) | settings
        assert f"CacheDirectory={variables.pop('REGIONMATCH_CACHE').removeprefix('/var/cache/')}\n" in unit
        command = re.search(r"^ExecStart=(.+)", unit, re.MULTILINE)[1]
        command = re.sub(r"\$(\w+)", lambda name: variables.get(name[1], ""), command)
        return hosts.start(*shlex.split(command), variables=variables)

    start("regionmatch-index.service").ends()
    assert contents(tmp_path, photos) == expected
    monkeypatch.setenv("REGIONMATCH_TOKEN", TOKEN)
    service = start("regionmatch-serve.service", SERVE_OPTIONS="--port 0").says("dashboard is at")
    url, image = re.search(r"http://[\d.:]+", service.log)[0], photos / "2/2.jpg"
    assert search(url, "/healthz", "localhost", image) == (401, str(image))
    service.terminate()
    service.ends()
