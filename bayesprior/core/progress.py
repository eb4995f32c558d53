"""One progress display for a call, however many fits it runs."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from .display import printable

_QUIET_SECONDS = 1.0
_SECONDS_A_LINE = 15.0  # where no bar can be shown: a log file, or Jupyter without widgets

Advance = Callable[[float, str], None]
"""Called with the steps just finished, and a word on what runs now."""

Status = Callable[[str], None]
"""Called often, with a word on what runs now."""


def silent(status: str) -> None:
    pass


@contextmanager
def progress(title: str, total: float | None, enabled: bool) -> Iterator[Advance]:
    """Yield a function that reports progress. The bar shows only once the work proves long."""
    if not enabled:
        yield lambda steps, status: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[status]}", markup=False),
        console=console,
        transient=True,
        redirect_stdout=False,  # two bars at once would each put back the other's stream
        redirect_stderr=False,
        disable=not (find_spec("ipywidgets") if console.is_jupyter else console.is_terminal),
    )
    task = bar.add_task(printable(title), total=total, status="")
    finished = threading.Event()

    def show() -> None:
        """From a thread of its own, so that one long step is not silent either."""
        if not bar.disable and not finished.wait(_QUIET_SECONDS):
            bar.start()
        while bar.disable and not finished.wait(_SECONDS_A_LINE):
            [state] = bar.tasks
            line = f"{state.description}, {state.elapsed:.0f} s: {state.fields['status']}"
            print(line, file=sys.stderr, flush=True)

    display = threading.Thread(target=show, daemon=True)
    display.start()
    try:
        yield lambda steps, status: bar.update(task, advance=steps, status=printable(status))
    finally:
        finished.set()
        display.join()
        if bar.live.is_started:
            bar.stop()
