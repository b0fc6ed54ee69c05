"""Buffer sizes that several operators work out in the same way."""

from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")


def aligned(*buffer_bytes: int) -> int:
    """The L2 that these buffers take, when allocated in this order."""
    return sum(nbytes + -nbytes % 64 for nbytes in buffer_bytes[:-1]) + buffer_bytes[-1]


def first_without_flaw(choices: Iterator[T], flawed: Callable[[T], bool]) -> T:
    """The first choice that is not flawed, or else the first of all."""
    first = next(choices)
    return next((choice for choice in choices if not flawed(choice)), first) if flawed(first) else first
