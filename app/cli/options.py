"""The flags that several commands share, and those that are made from the library's options."""

import shlex
from collections.abc import Callable, Container
from inspect import Parameter
from typing import Annotated, TypeVar

import typer

from regionmatch.index.errors import Keyword
from regionmatch.index.runtime import Option, declared, with_keywords
from regionmatch.jobs.core import JobOptions

Command = TypeVar("Command", bound=Callable[..., None])


def flag_name(keyword: str) -> str:
    return "-" * min(2, len(keyword)) + keyword.replace("_", "-")


def as_flag(keyword: Keyword) -> str:
    """A keyword that an error names, as it is typed."""
    return flag_name(keyword.name) + ("" if keyword.value is None else f" {shlex.quote(str(keyword.value))}")


def _flag(name: str, option: Option) -> Parameter:
    flag = typer.Option(flag_name(name), metavar=option.metavar, help=option.help)
    kind = bool if option.text is bool else option.text | None
    return Parameter(name, Parameter.KEYWORD_ONLY, default=option.default, annotation=Annotated[kind, flag])


def flags(*options: type, only: Container[str] | None = None) -> Callable[[Command], Command]:
    """Give a command a flag for each declared option, or for `only` some. It receives them as `**options`."""
    known = {name: option for kind in options for name, option in declared(kind).items()}
    made = [_flag(name, option) for name, option in known.items() if option.text and (only is None or name in only)]
    return lambda command: with_keywords(command, made)


Store = Annotated[
    str,
    typer.Option("--store", envvar="REGIONMATCH_STORE", metavar="STORE", help="The store's folder or s3:// prefix."),
]
Root = Annotated[list[str] | None, typer.Option(metavar="OLD=NEW", help=declared(JobOptions)["root"].help)]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
