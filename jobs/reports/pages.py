"""Self-contained HTML pages, and the folder that a report goes in."""

import os
from pathlib import Path
from typing import Any

from regionmatch.index.errors import UsageError
from regionmatch.index.search.previews import data_uri


def output_folder(out: str | os.PathLike[str]) -> Path:
    """Make the folder for a report, before the work begins."""
    if "://" in os.fspath(out) or not os.fspath(out):
        raise UsageError(f"--out must be a folder on this machine, not {os.fspath(out)!r}")
    folder = Path(out).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else getattr(error, "strerror", error)
        raise UsageError(f"cannot make the folder {folder}: {reason}; choose another --out") from None
    if not os.access(folder, os.W_OK | os.X_OK):
        raise UsageError(f"cannot write to {folder}; choose another --out")
    return folder


def write_page(path: str | os.PathLike[str], template: str, package: str = __package__, **context: Any) -> None:
    """Fill a template from a package's `templates` folder. It may extend `base.html`, which needs a `title`."""
    import jinja2

    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (package, __package__)])
    pages = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    pages.filters["data_uri"] = lambda picture: data_uri(picture, "png" if picture[1:4] == b"PNG" else "jpeg")
    with open(path, "w", encoding="utf-8", errors="replace") as file:
        file.writelines(pages.get_template(template).generate(context))
