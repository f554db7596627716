"""Running commands, timing them, and printing what came of it."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

MIB = 1 << 20
GIB = 1 << 30
CORES = len(os.sched_getaffinity(0))
HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BUILD = ROOT / os.environ.get("BUILD", "build")
TOOLS = BUILD / "scripts/bench/tools"
PROGRAM = BUILD / "cachepipe"
FIRST_RELEASE = "68f771ddd3e3afc8f97aa13b1c6133acfdd66c23"

# No proxy, credential or setting of the caller's may reach what is measured.
ENVIRONMENT = {"PATH": os.environ["PATH"], "HOME": "/nonexistent", "AWS_EC2_METADATA_DISABLED": "true",
               "CACHEPIPE_NO_METADATA": "true"}

Command = Sequence[str | Path]


@dataclass
class Sample:
    elapsed: float
    cpu: float
    peak: int
    output: str = ""
    report: dict[str, Any] = field(default_factory=dict)
    archive: int = 0

    @property
    def serial_time(self) -> float:
        """What explains the idle cores, if at each moment either one or all of them are busy."""
        return (CORES * self.elapsed - self.cpu) / (CORES - 1)

    def serial_share(self) -> str:
        return f"{self.serial_time / self.cpu:.1%}" if CORES > 1 else ""


def shell(pipeline: str) -> Command:
    return ["bash", "-o", "pipefail", "-ec", pipeline]


def run(command: Command, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, env={**ENVIRONMENT, **(env or {})}, stdin=subprocess.DEVNULL,
                          capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} ended with {done.returncode}:\n{done.stderr}")
    return done.stdout


def measure(command: Command, cwd: Path, env: Mapping[str, str]) -> Sample:
    run(["sync", "-f", cwd])
    # A child of this process would start with this process's peak memory as its own.
    with tempfile.NamedTemporaryFile("r", dir="/dev/shm") as usage:
        start = time.perf_counter()
        output = run(["time", "-o", usage.name, "-f", "%U %S %M", *command], cwd, env)
        elapsed = time.perf_counter() - start
        user, system, peak = usage.read().split()
    return Sample(elapsed, float(user) + float(system), int(peak) * 1024, output)


def remove(path: Path) -> None:
    if subprocess.run(["rm", "-rf", path], stderr=subprocess.DEVNULL).returncode:
        run(["chmod", "-R", "u+rwX", path])
        shutil.rmtree(path)


def emptied(path: Path) -> Path:
    remove(path)
    path.mkdir(parents=True)
    return path


class Series(list[Sample]):
    """The runs of one command."""

    @property
    def elapsed(self) -> float:
        return statistics.median(sample.elapsed for sample in self)

    @property
    def cpu(self) -> float:
        return statistics.median(sample.cpu for sample in self)

    @property
    def typical(self) -> Sample:
        """One whole run, for figures that must add up."""
        return sorted(self, key=lambda sample: sample.elapsed)[(len(self) - 1) // 2]

    def spread(self) -> str:
        return f"{min(sample.elapsed for sample in self):.2f}–{max(sample.elapsed for sample in self):.2f} s"

    def peak(self) -> str:
        return mebibytes(max(sample.peak for sample in self))


def seconds(value: float) -> str:
    return f"{value:.2f} s"


def mebibytes(value: float) -> str:
    return f"{value / MIB:.1f} MiB"


def progress(text: str) -> None:
    print(f"  {text}", file=sys.stderr, flush=True)


def table(title: str, heads: str, rows: Iterable[Sequence[object]]) -> None:
    lines = [f"| {' | '.join(map(str, row))} |" for row in rows]
    print(f"\n### {title}\n\n| {heads} |", "|---" * (heads.count("|") + 1) + "|", *lines, sep="\n", flush=True)
