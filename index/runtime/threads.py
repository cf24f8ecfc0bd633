"""The threads that searches share."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """The cores that this process may use, within its affinity and its container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        with open("/sys/fs/cgroup/cpu.max") as limit:
            quota, period = map(int, limit.read().split())
    except (OSError, ValueError):
        return count
    return min(count, -(-quota // period))


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """One pool for each process id, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="regionmatch")


def across(threads: int, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, in order, or the first item's error. The caller is one of the threads.

    Each thread takes the next item for itself, since handing results over one by one makes them queue for the GIL.
    """
    if threads < 2 or len(items) < 2:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    errors: dict[int, BaseException] = {}
    places = iter(range(len(items)))

    def work() -> None:
        for at in places:
            try:
                results[at] = function(items[at])
            except BaseException as error:
                errors[at] = error
            if errors:
                return

    helpers = [_pool(os.getpid(), threads).submit(work) for _ in range(min(threads, len(items)) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():  # A helper that has not started has nothing left to do.
            helper.result()
    if errors:
        raise errors[min(errors)]
    return results
