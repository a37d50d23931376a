"""Progress bars, on stderr so that stdout holds only results."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from importlib.util import find_spec

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)

LOG_INTERVAL_SECONDS = 30

logger = logging.getLogger(__name__)
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def track_progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield `advance(count)`. Terminals get a bar; other streams get periodic log lines."""
    # In a notebook, rich can draw a bar only through ipywidgets.
    is_interactive = bool(find_spec("ipywidgets")) if console.is_jupyter else console.is_terminal
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    bar = Progress(
        *columns,
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not is_interactive,
        redirect_stdout=False,
    )
    bar.add_task(title, total=total)
    [task] = bar.tasks
    last_log_time = time.monotonic()

    def advance(count: int) -> None:
        nonlocal last_log_time
        bar.advance(task.id, count)
        if not is_interactive and time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS:
            last_log_time = time.monotonic()
            remaining = timedelta(seconds=task.time_remaining or 0)
            logger.info(f"{title}: {task.completed:.0f}/{total}, {remaining} left")

    with bar if is_interactive else nullcontext():
        yield advance
