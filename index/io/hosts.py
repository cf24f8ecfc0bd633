"""How many connections each web server gets, and how long it may take. Importing this loads no HTTP library."""

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from regionmatch.index.runtime import number_setting

Result = TypeVar("Result")

_HOST = re.compile(r"\w+://(\[[^]/]*]|[^:/?#]*)")


def is_web(key: str) -> bool:
    return key.startswith(("http://", "https://"))


def host_of(key: str) -> str:
    """The host of a URL that has no login. All the ports of a host share one limit."""
    return found[1].lower() if (found := _HOST.match(key)) else ""


def connection_limit() -> int:
    """The most requests that a job, with all its workers, has open to one host."""
    return int(number_setting("CONNECTIONS", 16, "connections", 1))


def url_seconds() -> float:
    """How long a server may be silent."""
    return number_setting("URL_SECONDS", 20, "seconds", 0.1)


class Allowance(NamedTuple):
    """One task's share of the connections to each host that it reads, and its job's `url_seconds`."""

    connections: Mapping[str, int]
    seconds: float


ALLOWANCE: ContextVar[Allowance | None] = ContextVar("allowance", default=None)
"""The allowance of the running task. Code that runs outside a task has the whole limit."""

WAITING: ContextVar[Callable[[], AbstractContextManager[None]]] = ContextVar("waiting", default=nullcontext)
"""Gives the context in which to wait for a download."""


def allowed(allowance: Allowance, work: Callable[[], Result]) -> Result:
    """Do some work under an allowance."""
    token = ALLOWANCE.set(allowance)
    try:
        return work()
    finally:
        ALLOWANCE.reset(token)
