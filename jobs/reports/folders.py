"""The folder that a report goes in."""

import os
from pathlib import Path

from regionmatch.index.errors import Keyword, UsageError


def output_folder(out: str | os.PathLike[str]) -> Path:
    """Make the folder for a report, before the work begins."""
    if "://" in os.fspath(out) or not os.fspath(out):
        raise UsageError(Keyword("out"), f" must be a folder on this machine, not {os.fspath(out)!r}")
    folder = Path(out).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else getattr(error, "strerror", error)
        raise UsageError(f"cannot make the folder {folder}: {reason}; choose another ", Keyword("out")) from None
    if not os.access(folder, os.W_OK | os.X_OK):
        raise UsageError(f"cannot write to {folder}; choose another ", Keyword("out"))
    return folder
