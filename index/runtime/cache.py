"""Where regionmatch keeps, on this machine, what it can make or fetch again."""

import os
from pathlib import Path

import platformdirs


def cache_folder(name: str) -> Path:
    """The folder for one kind of cached file, under `REGIONMATCH_CACHE` or else the user's cache folder."""
    return Path(os.environ.get("REGIONMATCH_CACHE") or platformdirs.user_cache_dir("regionmatch")) / name
