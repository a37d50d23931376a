"""The throughput of `tfcaption serve` under concurrent clients, against `tfcaption caption`.

    python -m benchmarks.server IMAGE_DIRECTORY [--model RUN] [--count 200] [--clients 8]

Both rates are warm: they exclude start-up and the first `WARMUP_COUNT` images. The clients run on
the same machine as the server, and each sends one image at a time.
"""

import argparse
import base64
import http.client
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from tfcaption.data import find_images
from tfcaption.runs.presets import DEFAULT_PRESET

COMMAND = (sys.executable, "-u", "-m", "tfcaption")
WARMUP_COUNT = 32  # A multiple of the command's batch size.

type Measurement = tuple[float, list[str]]  # Images per second, and the captions.


def measure_command(model: str, paths: Sequence[Path]) -> Measurement:
    """Time `tfcaption caption` by the arrival of its lines of output."""
    command = [*COMMAND, "caption", "--json", "--model", model, *map(str, paths)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        lines = [(time.perf_counter(), json.loads(line)["caption"]) for line in process.stdout]
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, "tfcaption caption")
    times, captions = zip(*lines, strict=True)
    rate = (len(paths) - WARMUP_COUNT) / (times[-1] - times[WARMUP_COUNT - 1])
    return rate, list(captions[WARMUP_COUNT:])


def measure_server(model: str, paths: Sequence[Path], client_count: int) -> Measurement:
    """Time `tfcaption serve` on a free loopback port."""
    command = [*COMMAND, "serve", model, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            if not (url := process.stdout.readline().strip()):
                raise subprocess.CalledProcessError(process.wait(), "tfcaption serve")
            with ThreadPoolExecutor(client_count) as clients:
                list(clients.map(lambda path: request_caption(url, path), paths[:WARMUP_COUNT]))
                start = time.perf_counter()
                timed_paths = paths[WARMUP_COUNT:]
                captions = list(clients.map(lambda path: request_caption(url, path), timed_paths))
                return len(captions) / (time.perf_counter() - start), captions
        finally:
            process.terminate()


def request_caption(url: str, path: Path) -> str:
    body = json.dumps({"instances": [{"b64": base64.b64encode(path.read_bytes()).decode()}]})
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    try:
        connection.request("POST", "/v1/models/caption:predict", body)
        response = json.load(connection.getresponse())
    finally:
        connection.close()
    if "error" in response:
        raise RuntimeError(f"{path}: {response['error']}")
    return response["predictions"][0]["caption"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", metavar="IMAGE_DIRECTORY")
    parser.add_argument("--model", metavar="RUN|PRESET", default=DEFAULT_PRESET)
    parser.add_argument("--count", type=int, default=200, help="the number of timed images")
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    paths = find_images([args.images])[: WARMUP_COUNT + args.count]
    if len(paths) <= WARMUP_COUNT:
        parser.error(f"Expected more than {WARMUP_COUNT} images. Received: {len(paths)}")
    ratios = []
    for _ in range(args.repeats):
        command_rate, expected = measure_command(args.model, paths)
        server_rate, captions = measure_server(args.model, paths, args.clients)
        equal_count = sum(a == b for a, b in zip(captions, expected, strict=True))
        ratios.append(server_rate / command_rate)
        print(
            f"caption: {command_rate:.1f} images/s. serve: {server_rate:.1f} images/s. "
            f"Equal captions: {equal_count} of {len(expected)}."
        )
    print(f"serve / caption, median of {args.repeats}: {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    main()
