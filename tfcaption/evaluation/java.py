"""METEOR and SPICE: the Java programs that are distributed with pycocoevalcap.

pycocoevalcap's wrappers talk to METEOR over a pipe, which hangs when Java fails, and download
SPICE's models into site-packages. Here each program runs once, on files, with a timeout.
"""

import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path

JVM_OPTIONS = (
    # Java otherwise takes its number format and its charset from the system locale.
    "-Duser.language=en",
    "-Duser.country=US",
    "-Dfile.encoding=UTF-8",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
)
# METEOR's paraphrase table fits in 384 MB, but garbage collection then dominates the run time.
METEOR_HEAP_MEGABYTES, HEAP_MEGABYTES_PER_CAPTION = 448, 0.0005
BASE_TIMEOUT_SECONDS, METEOR_SECONDS_PER_CAPTION, SPICE_SECONDS_PER_CAPTION = 300, 0.1, 1.0
METEOR_SCORE_PATTERN = re.compile(r"^Final score:\s+(\d\.\d+(?:E-\d+)?)$", re.MULTILINE)
SPICE_SCORE_PATTERN = re.compile(r"^All tuples\s+f-score:\s+(\d\.\d+) ", re.MULTILINE)


class MetricUnavailableError(Exception):
    """A metric could not be computed. The message gives the reason."""


def compute_meteor(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """Return METEOR 1.5 of tokenized captions, with pycocoevalcap's settings."""
    # METEOR needs the same reference count for every image. It takes the best reference, so
    # repeating one does not change the score.
    reference_count = max(map(len, references))
    caption_count = reference_count * len(predictions)
    heap_megabytes = round(METEOR_HEAP_MEGABYTES + HEAP_MEGABYTES_PER_CAPTION * caption_count)
    padded = (texts[index % len(texts)] for texts in references for index in range(reference_count))
    with tempfile.TemporaryDirectory() as directory:
        _write_lines(Path(directory, "test"), predictions)
        _write_lines(Path(directory, "refs"), padded)
        # The jar finds its resources through URLs made from its own path, which fails on spaces,
        # non-ASCII characters and `%`. With copies, the installation path does not matter.
        shutil.copy(_get_resource_path("meteor", "meteor-1.5.jar"), directory)
        shutil.copy(_get_resource_path("meteor", "data", "paraphrase-en.gz"), directory)
        program = [f"-Xmx{heap_megabytes}m", "-jar", "meteor-1.5.jar"]
        options = ["-r", str(reference_count), "-l", "en", "-norm", "-a", "paraphrase-en.gz"]
        timeout = BASE_TIMEOUT_SECONDS + METEOR_SECONDS_PER_CAPTION * caption_count
        output = _run_java([*program, "test", "refs", *options], directory, timeout)
    return _parse_score(METEOR_SCORE_PATTERN, output)


def compute_spice(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """Return SPICE of tokenized captions, to three decimals. CoreNLP must already be installed."""
    if not _get_resource_path("spice", "lib", "stanford-corenlp-3.6.0-models.jar").exists():
        raise MetricUnavailableError(
            "it needs Stanford CoreNLP 3.6.0. To download that (385 MB) into pycocoevalcap's "
            "directory, run `python -m pycocoevalcap.spice.get_stanford_models`"
        )
    items = [
        {"image_id": index, "test": prediction, "refs": texts}
        for index, (prediction, texts) in enumerate(zip(predictions, references, strict=True))
    ]
    jar_path = _get_resource_path("spice", "spice-1.0.jar")
    timeout = BASE_TIMEOUT_SECONDS + SPICE_SECONDS_PER_CAPTION * sum(map(len, references))
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "in.json").write_text(json.dumps(items), encoding="utf-8")
        # The score is read from stdout: `-out` needs the JavaScript engine that Java 15 removed.
        output = _run_java(["-Xmx8g", "-jar", str(jar_path), "in.json"], directory, timeout)
    return _parse_score(SPICE_SCORE_PATTERN, output)


def _get_resource_path(*parts: str) -> Path:
    return Path(str(files("pycocoevalcap").joinpath(parts[0])), *parts[1:])


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _run_java(arguments: Sequence[str], directory: str, timeout: float) -> str:
    """Run Java in `directory` for at most `timeout` seconds, and return its stdout."""
    executable = shutil.which("java")
    if not executable:
        raise MetricUnavailableError("it needs Java, and there is no `java` on the PATH")
    try:
        process = subprocess.run(
            [executable, *JVM_OPTIONS, *arguments],
            cwd=directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise MetricUnavailableError(f"Java timed out after {timeout:.0f} s") from None
    if process.returncode:
        lines = (process.stderr or process.stdout).strip().splitlines() or ["no message"]
        reason = next((line for line in lines if re.search("Error|Exception", line)), lines[0])
        raise MetricUnavailableError(f"Java exited with status {process.returncode}: {reason}")
    return process.stdout


def _parse_score(pattern: re.Pattern[str], output: str) -> float:
    if not (match := pattern.search(output)):
        raise MetricUnavailableError("Java printed no score")
    return float(match[1])
