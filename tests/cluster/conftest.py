import subprocess

import pytest

import regionmatch as rm
from tests.support.contents import contents
from tests.support.hosts import ROOT, Hosts
from tests.support.making import photo, saved, write


@pytest.fixture
def hosts():
    with Hosts() as started:
        yield started


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Enough images for several shards."""
    files = {f"{seed % 3}/{seed}.jpg": saved(photo(48, 32, seed), "JPEG") for seed in range(300)}
    return write(tmp_path_factory.mktemp("photos"), files)


@pytest.fixture(scope="session")
def expected(photos, tmp_path_factory):
    """The contents of a store that one local worker made of `photos`."""
    store = tmp_path_factory.mktemp("store")
    rm.build(photos, store, workers=1, progress=False)
    found = contents(store, photos)
    assert len(set(found.values())) == 300
    return found


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates") / "tls"
    subprocess.run([ROOT / "deploy/make-certificates.sh", folder], check=True)
    return folder
