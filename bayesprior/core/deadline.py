"""A time limit that any long loop can consult, without being passed one."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline: ContextVar[float] = ContextVar("deadline", default=float("inf"))


class OutOfTimeError(Exception):
    """``latest`` is for whoever has a partial result to attach it on the way up."""

    latest: object = None


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """An enclosing limit that ends sooner still holds, unless ``seconds`` is None."""
    end = float("inf") if seconds is None else min(time.monotonic() + seconds, _deadline.get())
    token = _deadline.set(end)
    try:
        yield
    finally:
        _deadline.reset(token)


def check_time() -> None:
    if time.monotonic() > _deadline.get():
        raise OutOfTimeError
