"""One progress display and one time limit for a call, however many fits it runs."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib.util import find_spec

from .deadline import OutOfTimeError, check_time, check_timeout, time_limit
from .display import printable
from .errors import BayesPriorError, ConvergenceError

_QUIET_SECONDS, _SECONDS_A_FRAME = 1.0, 0.2
_SECONDS_A_LINE = 15.0  # where no bar can be shown: a log file, or Jupyter without widgets

Advance = Callable[[float, str], None]
"""Called with the steps just finished, and a word on what runs now."""

Status = Callable[[str], None]
"""Called often, with a word on what runs now."""


def silent(status: str) -> None:
    pass


@dataclass
class _Display:
    title: str
    total: float | None
    done: float = 0
    status: str = ""
    started: float = field(default_factory=time.monotonic)
    finished: threading.Event = field(default_factory=threading.Event)

    def advance(self, steps: float, status: str) -> None:
        self.done, self.status = self.done + steps, status

    def show(self) -> None:
        """From a thread of its own, so that one long step is not silent either."""
        if self.finished.wait(_QUIET_SECONDS):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        console = Console(stderr=True)
        if not (find_spec("ipywidgets") if console.is_jupyter else console.is_terminal):
            while not self.finished.wait(_SECONDS_A_LINE):
                print(f"{self.title}, {self._state()}", file=sys.stderr, flush=True)
            return
        with Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[state]}", markup=False),
            console=console,
            transient=True,
            redirect_stdout=False,  # two bars at once would each put back the other's stream
            redirect_stderr=False,
        ) as bar:
            task = bar.add_task(self.title, total=self.total, state="")
            while not self.finished.wait(_SECONDS_A_FRAME):
                bar.update(task, completed=self.done, state=self._state())

    def _state(self) -> str:
        seconds = f"{time.monotonic() - self.started:.0f} s"
        return f"{seconds}: {printable(self.status)}" if self.status else seconds


_display: ContextVar[_Display | None] = ContextVar("display", default=None)


def report(status: str) -> None:
    """Say what runs now, and stop if the call's time is up."""
    check_time()
    if display := _display.get():
        display.status = status


@contextmanager
def progress(
    title: str,
    enabled: bool,
    timeout: float | None,
    total: float | None = None,
    error: type[BayesPriorError] = ConvergenceError,
) -> Iterator[Advance]:
    """Enclose a public call, which raises ``error`` if its time runs out.

    The bar shows only once the work proves long. A call within another reports on that one's bar.
    """
    check_timeout(timeout)
    outer = _display.get()
    display = outer or _Display(title, total)
    thread = threading.Thread(target=display.show, daemon=True) if enabled and not outer else None
    token = _display.set(display)
    try:
        if thread:
            thread.start()
        with time_limit(timeout):
            yield display.advance
    except OutOfTimeError:
        if timeout is None:
            raise
        during = f", at: {display.status}" if display.status else ""
        message = f"The call did not finish in {timeout:g} seconds{during}."
        raise error(f"{message} Raise `timeout`, or pass None.") from None
    finally:
        _display.reset(token)
        if thread:
            display.finished.set()
            thread.join()
