"""HTML from templates. All text is escaped."""

import os
from collections.abc import Iterator
from functools import cache
from typing import Any

from regionmatch.index.render.previews import data_uri


@cache
def _environment(packages: tuple[str, ...]) -> Any:
    import jinja2

    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in packages])
    pages = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    pages.filters["data_uri"] = data_uri
    return pages


def html(template: str, package: str = __package__, **context: Any) -> Iterator[str]:
    """The text of a template, from a package's `templates` folder or from this one's.

    A template may extend `base.html`, which needs a `title`.
    """
    for text in _environment((package, __package__)).get_template(template).generate(context):
        yield text.encode(errors="replace").decode()  # A name may hold bytes that are not UTF-8.


def write_page(path: str | os.PathLike[str], template: str, package: str = __package__, **context: Any) -> None:
    with open(path, "w", encoding="utf-8") as file:
        file.writelines(html(template, package, **context))
