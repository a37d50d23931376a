"""Timers, and measurements in separate processes. Nothing here imports TensorFlow."""

import multiprocessing
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from typing import Any


def measure_seconds(
    function: Callable[[], object], repeats: int = 3, warm_up: bool = True
) -> float:
    """Return the median time of `function`; with `warm_up`, after one call that is not timed."""
    times = []
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm_up:])


def measure_batches(function: Callable, inputs: Sequence, sizes: Sequence[int]) -> list[float]:
    """Return the warm time of `function` on `inputs[:size]`. Small sizes are repeated more."""
    return [measure_seconds(lambda n=n: function(inputs[:n]), max(2, 9 // n)) for n in sizes]


def run_in_subprocess(name: str, *arguments: Any, **options: Any) -> Any:
    """Return the result of this package's `module.function`, called in a new interpreter."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(_call_function, name, arguments, options).result()


def _call_function(name: str, arguments: tuple, options: dict[str, Any]) -> Any:
    module, function = name.split(".")
    return getattr(import_module(f"benchmarks.{module}"), function)(*arguments, **options)


def run_command(*command: object) -> str:
    result = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8")
    if result.returncode:
        raise ChildProcessError(f"{' '.join(result.args[:4])} failed:\n{result.stderr[-2000:]}")
    return result.stdout


def measure_baseline(precision: str, *command: object) -> float:
    """Return the rate that an external script prints last, at the faster of its precisions.

    `--bfloat16` is tried only if `precision` says that the hardware has it: emulation is slow.
    """
    variants = [(), ("--bfloat16",)] if precision == "bfloat16" else [()]
    return max(float(run_command(*command, *flags).split()[-1]) for flags in variants)
