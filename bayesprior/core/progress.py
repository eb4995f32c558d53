"""One progress display for a call, however many fits it runs."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .display import printable

_QUIET_SECONDS = 1.0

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
        disable=not (console.is_terminal or console.is_jupyter),
    )
    task = bar.add_task(printable(title), total=total, status="")
    started = time.monotonic()

    def advance(steps: float, status: str) -> None:
        bar.update(task, advance=steps, status=printable(status))
        if time.monotonic() - started > _QUIET_SECONDS:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
