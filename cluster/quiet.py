"""Keeping Dask's messages out of the user's logs. Import this module before `distributed`."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_LIBRARIES = ("distributed", "bokeh", "tornado", "asyncio")


@contextmanager
def _loggers_kept(*names: str) -> Iterator[None]:
    kept = [(logger, logger.level, logger.propagate, logger.handlers[:]) for logger in map(logging.getLogger, names)]
    yield
    for logger, level, propagate, handlers in kept:
        logger.setLevel(level)
        logger.propagate, logger.handlers = propagate, handlers


with _loggers_kept("bokeh", "tornado", "tornado.application"):  # Importing Dask changes these loggers.
    from distributed.utils import LoopRunner, sync


async def _thread() -> int:
    return threading.get_ident()


@contextmanager
def quiet_loop() -> Iterator[Any]:
    """An event loop in a thread of its own. Messages from that thread are dropped, and no others."""
    runner = LoopRunner(asynchronous=False)
    with ExitStack() as stack:
        runner.start()
        try:
            thread = sync(runner.loop, _thread)

            def is_the_users(record: logging.LogRecord) -> bool:
                return threading.get_ident() != thread

            handlers = [handler for name in ("", *_LIBRARIES) for handler in logging.getLogger(name).handlers]
            for handler in filter(None, {*handlers, logging.lastResort}):
                handler.addFilter(is_the_users)
                stack.callback(handler.removeFilter, is_the_users)
            yield runner.loop
        finally:
            runner.stop()
