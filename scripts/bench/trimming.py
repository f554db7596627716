"""Whether a cache of --auto stays small, and loses nothing, while its project keeps changing."""

import base64
import hashlib
import io
import json
import os
import random
import re
import sys
import tarfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from contest import Bench
from timing import PROGRAM, TOOLS, emptied, progress, remove, run, shell, table

JOBS = 40
PARTS = 8
BOUND = 1.5

# For each part of a project, which is a dependency or a source file, its version.
Versions = Sequence[int]
Files = Mapping[str, str]


@dataclass
class Registry:
    """Serves packages on the loopback address, and lists those that are downloaded."""
    url: str = ""
    files: dict[str, bytes] = field(default_factory=dict)
    downloads: list[str] = field(default_factory=list)


@dataclass
class Tool:
    name: str
    files: Callable[[Registry, Versions], Files]
    arguments: Sequence[str]
    worked_on: str  # Matches the part's number in each line of the log, and each download, that shows work on it.
    recent_jobs: int  # How many jobs the preset keeps an entry for, at one job a day.


@contextmanager
def serve() -> Iterator[Registry]:
    registry = Registry()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = registry.files.get(self.path)
            if body and self.path.startswith("/packages/"):
                registry.downloads.append(self.path)
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        registry.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield registry
        finally:
            server.shutdown()


def payload(part: int, version: int) -> str:
    return random.Random(f"{part}.{version}").randbytes(30000).hex()


def publish(registry: Registry, path: str, top: str, files: Files) -> bytes:
    if path not in registry.files:
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w:gz") as archive:
            for name, text in files.items():
                entry = tarfile.TarInfo(f"{top}/{name}")
                entry.size, entry.mtime = len(text), 1700000000
                archive.addfile(entry, io.BytesIO(text.encode()))
        registry.files[path] = data.getvalue()
    return registry.files[path]


def npm_project(registry: Registry, versions: Versions) -> Files:
    top = {"name": "app", "dependencies": {f"part{part}": f"1.0.{version}" for part, version in enumerate(versions)}}
    packages: dict[str, Any] = {"": top}
    for part, version in enumerate(versions):
        path, manifest = f"/packages/part{part}-{version}.tgz", {"name": f"part{part}", "version": f"1.0.{version}"}
        data = publish(registry, path, "package", {
            "package.json": json.dumps(manifest), "data": payload(part, version)})
        packages[f"node_modules/part{part}"] = {
            "version": manifest["version"], "resolved": registry.url + path,
            "integrity": f"sha512-{base64.b64encode(hashlib.sha512(data).digest()).decode()}"}
    return {"package.json": json.dumps(top),
            "package-lock.json": json.dumps({"name": "app", "lockfileVersion": 3, "packages": packages}),
            ".npmrc": f"registry={registry.url}/\naudit=false\nfund=false\nupdate-notifier=false\n"}


def cargo_project(registry: Registry, versions: Versions) -> Files:
    index = f"sparse+{registry.url}/index/"
    registry.files["/index/config.json"] = json.dumps({"dl": f"{registry.url}/packages"}).encode()
    manifest = '[package]\nname = "app"\nversion = "1.0.0"\n[dependencies]\n'
    names = [f"part{part}" for part in range(PARTS)]
    lock = f'version = 3\n[[package]]\nname = "app"\nversion = "1.0.0"\ndependencies = {json.dumps(names)}\n'
    for part, (name, version) in enumerate(zip(names, versions)):
        number = f"1.0.{version}"
        package = f'name = "{name}"\nversion = "{number}"\n'
        data = publish(registry, f"/packages/{name}/{number}/download", f"{name}-{number}", {
            "Cargo.toml": f"[package]\n{package}",
            "src/lib.rs": f'pub static DATA: &str = "{payload(part, version)}";'})
        checksum = hashlib.sha256(data).hexdigest()
        row = json.dumps({"name": name, "vers": number, "deps": [], "features": {}, "cksum": checksum}).encode() + b"\n"
        rows = registry.files.get(f"/index/pa/rt/{name}", b"")
        registry.files[f"/index/pa/rt/{name}"] = rows if row in rows else rows + row
        manifest += f'{name} = {{ version = "={number}", registry = "local" }}\n'
        lock += f'[[package]]\n{package}source = "{index}"\nchecksum = "{checksum}"\n'
    return {"Cargo.toml": manifest, "Cargo.lock": lock, "src/lib.rs": "",
            ".cargo/config.toml": f'[registries.local]\nindex = "{index}"\n'}


def go_project(_: Registry, versions: Versions) -> Files:
    return {"go.mod": "module app\n\ngo 1.19\n",
            **{f"part{part}/data.go": f'package part{part}\n\nvar Data = "{payload(part, version)}"\n'
               for part, version in enumerate(versions)}}


def c_project(_: Registry, versions: Versions) -> Files:
    objects = " ".join(f"part{part}.o" for part in range(PARTS))
    return {"Makefile": f"all: {objects}\n\t@grep -B1 '^cache_miss' ccache.log; true\n"
                        "export CCACHE_STATSLOG = $(CURDIR)/ccache.log\n",
            **{f"part{part}.c": f'const char data{part}[] = "{payload(part, version)}";\n'
               for part, version in enumerate(versions)}}


TOOLS_TRIED = (
    Tool("npm", npm_project, ["--", "npm", "ci"], r"^/packages/part(\d+)", 7),
    Tool("Cargo", cargo_project, ["--", "cargo", "build", "--locked"], r"(?:Compiling |^/packages/)part(\d+)", 5),
    Tool("Go", go_project, ["--", "go", "build", "-v", "./..."], r"^app/part(\d+)", 5),
    Tool("ccache", c_project, ["--ccache", "--", "make", "-s"], r"^# .*part(\d+)\.c\ncache_miss", 5),
)


def history() -> list[Versions]:
    """Each job changes two parts. Every fifth instead goes back three jobs, as a revert or another branch does."""
    chance, jobs = random.Random(40), [[0] * PARTS]
    for number in range(1, JOBS):
        changed = chance.sample(range(PARTS), 2)
        jobs.append(jobs[-3] if number % 5 == 0 else
                    [number if part in changed else version for part, version in enumerate(jobs[-1])])
    return list(jobs)


@dataclass
class Job:
    restored: int
    uploaded: int
    parts_worked_on: set[int]


def bytes_moved(report: Any, command: str) -> int:
    if isinstance(report, dict) and report.get("command") == command and "caches" not in report:
        return int(report["archive_bytes"])
    inner = report.values() if isinstance(report, dict) else report if isinstance(report, list) else []
    return sum(bytes_moved(each, command) for each in inner)


def run_job(work: Path, registry: Registry, tool: Tool, versions: Versions, day: int) -> Job:
    """Runs one commit on a new agent, with cachepipe's clock set to that day."""
    checkout, home, report = emptied(work / "checkout"), emptied(work / "home"), work / "report.json"
    for name, text in tool.files(registry, versions).items():
        (checkout / name).parent.mkdir(exist_ok=True)
        (checkout / name).write_text(text)
    run(shell(f"git init -qb main && git add -A && git -c user.name=a -c user.email=a@b commit -qm {day}"), checkout)
    registry.downloads.clear()
    log = run([*shell('"$@" 2>&1'), "job", "env", f"LD_PRELOAD={TOOLS}/later-days.so", f"LATER_DAYS={day}",
               PROGRAM, "run", "--auto", "--no-soft-fail", f"--json={report}", *tool.arguments], checkout,
              {"HOME": str(home), "CACHEPIPE_STORE": str(work / "store"), "GOPROXY": "off", "GOTELEMETRY": "off",
               "GOTOOLCHAIN": "local", "RUSTUP_AUTO_INSTALL": "0",
               "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))})
    work_done = re.findall(tool.worked_on, "\n".join([log, *registry.downloads]), re.MULTILINE)
    figures = [json.loads(line) for line in report.read_text().splitlines()]
    return Job(bytes_moved(figures, "restore"), bytes_moved(figures, "save"), set(map(int, work_done)))


def replay(work: Path, registry: Registry, tool: Tool, jobs: Sequence[Versions]) -> tuple[list[Job], int]:
    """Runs the jobs on an empty store, and counts the parts that were worked on though an earlier job had them."""
    emptied(work / "store")
    done, seen, lost = [], set[tuple[int, int]](), 0
    for day, versions in enumerate(jobs):
        done.append(run_job(work, registry, tool, versions, day))
        new = {part for part, version in enumerate(versions) if (part, version) not in seen}
        if not new <= done[-1].parts_worked_on:
            sys.exit(f"{tool.name}'s job {day} shows no work on the new parts {new}")
        if redone := done[-1].parts_worked_on - new:
            progress(f"job {day} worked again on the parts {redone}")
        lost += len(redone)
        seen.update(enumerate(versions))
    return done, lost


def kibibytes(size: float) -> str:
    return f"{size / 1024:.0f} KiB"


def trimming(bench: Bench) -> None:
    """a cold restore after 40 daily jobs of npm, Cargo, Go and ccache, against what the recent jobs used"""
    work, jobs, rows = emptied(bench.work / "trimming"), history(), []
    with serve() as registry:
        for tool in TOOLS_TRIED:
            progress(f"{tool.name}: {JOBS} jobs")
            done, lost = replay(work, registry, tool, [*jobs, jobs[-1]])

            # A store that only the recent jobs have filled holds what they used, and nothing else.
            recent = replay(work, registry, tool, [*jobs[-tool.recent_jobs:], jobs[-1]])[0][-1].restored
            largest = max(job.restored for job in done)
            rows.append([tool.name, kibibytes(done[-1].restored), f"{kibibytes(recent)} in {tool.recent_jobs} jobs",
                         f"{done[-1].restored / recent:.2f}", f"{largest / recent:.2f}", BOUND,
                         kibibytes(sum(job.uploaded for job in done)), lost])
    remove(work)
    table(f"Trimming over {JOBS} jobs, on {bench.medium}",
          "Tool | Last cold restore | Recently used | Ratio | For the largest | Aim | All uploads | Parts lost",
          rows)
