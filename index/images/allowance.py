"""A limit on the memory that one thread may use for an image. The service sets it; by default there is none."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_allowance: ContextVar[int | None] = ContextVar("allowance", default=None)


class AllowanceExceeded(BaseException):
    """A step needs more than the allowance, and was not begun. Whoever set that may try again with `needed` bytes.

    It is no `Exception`, so that no handler on the way takes it for a fault of the image.
    """

    def __init__(self, needed: int) -> None:
        self.needed = needed


@contextmanager
def memory_allowance(most: int) -> Iterator[None]:
    """Inside the block, a step of this thread that needs over `most` bytes raises `AllowanceExceeded`."""
    token = _allowance.set(most)
    try:
        yield
    finally:
        _allowance.reset(token)


def is_limited() -> bool:
    return _allowance.get() is not None


def require_memory(needed: int) -> None:
    """Call this before a step that holds `needed` bytes at its peak."""
    if (most := _allowance.get()) is not None and needed > most:
        raise AllowanceExceeded(needed)
