"""Processing many image files in a thread pool."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tfcaption.utils.progress import track_progress

_MAX_THREADS = 8
_MAX_PENDING = 64  # An interrupt waits for the pending tasks.


def map_images[Result](
    function: Callable[[Path], Result], paths: Sequence[Path], title: str
) -> Iterator[Result]:
    """Yield `function(path)` for each path, in order, with a progress bar named `title`."""
    if not paths:
        return
    thread_count = min(_MAX_THREADS, os.process_cpu_count() or 1)
    with ThreadPoolExecutor(thread_count) as pool, track_progress(title, len(paths)) as advance:
        for result in pool.map(function, paths, buffersize=_MAX_PENDING):
            advance(1)
            yield result
