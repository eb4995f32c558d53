"""A time limit that any long loop can consult, without being passed one."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real

_deadline: ContextVar[float] = ContextVar("deadline", default=float("inf"))


class OutOfTimeError(Exception):
    """``latest`` is for whoever has a partial result to attach it on the way up."""

    latest: object = None


def check_timeout(seconds: object) -> None:
    if not (seconds is None or (isinstance(seconds, Real) and float(seconds) > 0)):
        raise ValueError(f"timeout must be a positive number of seconds or None; got {seconds!r}.")


@contextmanager
def time_limit(seconds: float | None, lifted: bool = False) -> Iterator[None]:
    """An enclosing limit that ends sooner still holds, unless it is ``lifted``."""
    end = float("inf") if seconds is None else time.monotonic() + seconds
    token = _deadline.set(end if lifted else min(end, _deadline.get()))
    try:
        yield
    finally:
        _deadline.reset(token)


def check_time() -> None:
    if time.monotonic() > _deadline.get():
        raise OutOfTimeError
