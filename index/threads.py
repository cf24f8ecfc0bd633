"""The threads that searches share."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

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
    """`function` of each item, in order. It must not itself ask for more than one thread."""
    if threads < 2 or len(items) < 2:
        return [function(item) for item in items]
    return list(_pool(os.getpid(), threads).map(function, items))
