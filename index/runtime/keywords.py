"""Options that are declared once, as the annotated fields of a `TypedDict`.

A function takes them as `**options: Unpack[TheDict]`, so editors complete them and mypy checks them. The command's
flags and the service's parameters are made from the same fields.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar, get_args

Function = TypeVar("Function", bound=Callable[..., Any])


class Option(NamedTuple):
    """How an option is explained and read.

    help:    one sentence, for `--help` and OpenAPI.
    text:    what the command and HTTP parse its text as: `bool`, `int`, `float`, `str`, or `list[str]` if it may be
             repeated. None keeps the option to Python.
    metavar: what `--help` shows in place of the value.
    check:   returns the value to use, given any but None, or raises `UsageError`.
    local:   it names a file of this machine, or changes the shape of the answer, so HTTP does not offer it.
    """

    help: str
    text: Any = str
    metavar: str | None = None
    check: Callable[[Any], Any] | None = None
    local: bool = False
    default: Any = None


@cache
def declared(options: type) -> dict[str, Option]:
    """The options in a `TypedDict`, by name."""
    return {name: get_args(hint)[1] for name, hint in options.__annotations__.items()}


def checked(options: type, given: Mapping[str, Any]) -> Any:
    """The given options after their checks. Those that are None are left out."""
    known = declared(options)
    if unknown := given.keys() - known:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}; the options are {', '.join(known)}")
    values = ((name, known[name].check, value) for name, value in given.items() if value is not None)
    return {name: check(value) if check else value for name, check, value in values}


def with_keywords(function: Function, keywords: Iterable[inspect.Parameter]) -> Function:
    """Make a function's signature show some keywords in place of its `**options`."""
    signature = inspect.signature(function)
    own = list(signature.parameters.values())[:-1]
    function.__signature__ = signature.replace(parameters=[*own, *keywords])  # type: ignore[attr-defined]
    return function


def spelled_out(function: Function) -> Function:
    """Let `help` and notebooks show each keyword of a function's `**options`, with its type and default."""
    [options] = get_args(function.__annotations__["options"])
    hints = {name: get_args(hint) for name, hint in options.__annotations__.items()}
    keyword = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    return with_keywords(
        function, (keyword(name, default=option.default, annotation=kind) for name, (kind, option) in hints.items())
    )
