"""Whole jobs, over ten commits and on a new agent each time. Each docstring is the study's line in --help."""

import os
import shlex
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import projects
from contest import Bench
from github import MOCKS, cache_service
from stores import LINKS, carried, free_port, serving, shaped
from timing import CORES, PROGRAM, Series, emptied, measure, mebibytes, progress, run, seconds, shell, table

NO_CACHE, RECIPE = "No cache", "actions/cache"

# Where rustup provides Cargo, it must find its toolchains although each job has a new home.
RUSTUP = {"RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))}

NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .; server {{ listen 127.0.0.1:{port}; root files; }}
}}
"""


@contextmanager
def package_registry(home: Path) -> Iterator[str]:
    """Serves the directory `files` behind the S3-like link, and gives the origin to reach it by."""
    port = free_port()
    (emptied(home) / "files").mkdir()
    (home / "nginx.conf").write_text(NGINX.format(port=port))
    nginx = ["env", f"PATH={os.environ['PATH']}:/usr/sbin", "nginx", "-e", "stderr", "-p", str(home),
             "-c", "nginx.conf"]
    with (serving(nginx, home / "nginx.log", {}, (home / "nginx.pid").exists),
          shaped(port, LINKS["s3"], home / "link.log") as origin):
        yield origin


def make_history(repository: Path, project: projects.Project, registry: Path, origin: str) -> list[str]:
    run(["git", "init", "-qb", "main", emptied(repository)])
    for commit in range(projects.COMMITS):
        for name, text in {"README": f"Edition {commit}\n", **project(commit, registry, origin)}.items():
            (repository / name).parent.mkdir(exist_ok=True)
            (repository / name).write_text(text)
        if (repository / "Cargo.toml").exists():
            run(["cargo", "generate-lockfile"], repository, {"HOME": str(registry.parent), **RUSTUP})
        run(shell("git add -A && git -c user.name=a -c user.email=a@example.com commit -qm change"), repository)
    return run(["git", "rev-list", "--reverse", "HEAD"], repository).split()


def recipe(paths: list[str], key: str, script: str) -> str:
    """What an actions/cache step does around the script, with `key` as its key and any earlier one as a fallback."""
    client, listed = f"node {shlex.quote(str(MOCKS / 'official_client.mjs'))}", shlex.quote("\n".join(paths))
    return (f'key=job-{key}; found=$({client} restore "$key" {listed} job- | tail -n 1) || true; {script}; '
            f'[ "$found" = "$key" ] || {client} save "$key" {listed} >&2')


def hash_of(name: str) -> str:
    return f"$(sha256sum {name} | cut -c -64)"


def auto(bench: Bench, *options: str) -> str:
    return shlex.join([str(PROGRAM), "run", "--auto", *options, *bench.options, "--"])


def compare_jobs(bench: Bench, project: projects.Project, scripts: Mapping[str, str]) -> None:
    """Runs each script on each commit. Every script must end by printing what the one with no cache does."""
    registry, service_home, checkout = bench.work / "registry", bench.work / "store", bench.work / "checkout"
    links = {"cache": [service_home / "link.log", service_home / "blobs/link.log"], "registry": [registry / "link.log"]}
    histories: dict[str, list[Series]] = defaultdict(list)
    moved: dict[str, list[int]] = {name: [0, 0, 0] for name in scripts}

    def counters() -> list[int]:
        time.sleep(0.05)  # The link tells of a connection once it has seen it close.
        return [carried("down", *links["cache"]), carried("up", *links["cache"]), carried("down", *links["registry"])]

    with package_registry(registry) as origin, cache_service(service_home, LINKS["s3"]) as service:
        commits = make_history(bench.work / "repository", project, registry / "files", origin)
        names = list(scripts)
        for turn in range(bench.runs):
            for name in names:
                histories[name].append(Series())
            for number, commit in enumerate(commits):
                first = number % len(names)
                for name in names[first:] + names[:first]:
                    run(["git", "clone", "-q", bench.work / "repository", emptied(checkout)])
                    run(["git", "reset", "-q", "--hard", commit], checkout)

                    # The service keeps the entries of each token apart.
                    token = f"{service.environment['ACTIONS_RUNTIME_TOKEN']}.{turn}-{names.index(name)}"
                    settings = {**service.environment, **RUSTUP, "ACTIONS_RUNTIME_TOKEN": token,
                                "CACHEPIPE_STORE": service.url, "HOME": str(emptied(bench.work / "home")),
                                "RUNNER_TEMP": str(emptied(bench.work / "tmp")), "CI": "true",
                                "GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(checkout), "GITHUB_JOB": "test",
                                "GITHUB_REF": "refs/heads/main", "GITHUB_SHA": commit, "GITHUB_RUN_ID": str(number)}
                    before = counters()
                    sample = measure(shell(scripts[name]), checkout, settings)
                    moved[name] = [total + now - then for total, now, then in zip(moved[name], counters(), before)]
                    histories[name][-1].append(sample)
                    progress(f"{project.__name__}, commit {number}, {name}: {sample.elapsed:.2f} s, "
                             f"{sample.cpu:.2f} s of CPU")
                results = {histories[name][-1][-1].output.splitlines()[-1] for name in names}
                if len(results) != 1:
                    sys.exit(f"the jobs of commit {number} ended differently: {results}")

    totals = {name: [sum(job.elapsed for job in jobs) for jobs in runs] for name, runs in histories.items()}
    rows = []
    for name, runs in histories.items():
        total, later = statistics.median(totals[name]), Series(job for jobs in runs for job in jobs[1:])
        rows.append([name, f"{total:.1f} s", f"{min(totals[name]):.1f}–{max(totals[name]):.1f} s",
                     f"{total / statistics.median(totals[RECIPE]):.2f}",
                     seconds(Series(jobs[0] for jobs in runs).elapsed), seconds(later.elapsed), later.spread(),
                     *(mebibytes(size / bench.runs) for size in moved[name])])
    table(f"{len(commits)} commits of the project '{project.__name__}', on {bench.medium}",
          "Cache | All jobs | Spread | Of actions/cache | First job | Later jobs, median | Spread | Cache, down"
          " | Cache, up | Registry, down", rows)


def npm_jobs(bench: Bench) -> None:
    """npm ci and npm test over ten commits: with no cache, with actions/cache, and with --auto"""
    install, test = "npm ci", "npm test --silent"
    compare_jobs(bench, projects.npm, {
        NO_CACHE: f"{install}; {test}",
        RECIPE: recipe(["~/.npm"], hash_of("package-lock.json"), f"{install}; {test}"),
        "--auto": f"{auto(bench)} {install}; {test}",
        "--skip-on-hit": f"{auto(bench, '--skip-on-hit')} {install}; {test}"})


def cargo_jobs(bench: Bench) -> None:
    """the same for cargo build"""
    build, test = "cargo build --locked", "target/debug/count"
    paths = ["~/.cargo/bin", "~/.cargo/registry/index", "~/.cargo/registry/cache", "~/.cargo/git/db", "target"]
    compare_jobs(bench, projects.cargo, {
        NO_CACHE: f"{build}; {test}",
        RECIPE: recipe(paths, hash_of("Cargo.lock"), f"{build}; {test}"),
        "--auto": f"{auto(bench)} {build}; {test}",
        "--reuse-outputs": f"{auto(bench, '--reuse-outputs')} {build}; {test}"})


def c_jobs(bench: Bench) -> None:
    """the same for make, where both actions/cache and plain --auto carry the directory of the job's ccache"""
    build, test = f"make -s -j{CORES}", "build/program"
    with_ccache = f"{build} CC='ccache cc'"
    compare_jobs(bench, projects.c, {
        NO_CACHE: f"{build}; {test}",
        RECIPE: recipe(["~/.cache/ccache"], "$GITHUB_SHA", f"{with_ccache}; {test}"),
        "--auto": f"{auto(bench)} {with_ccache}; {test}",
        "--ccache": f"{auto(bench, '--ccache')} {build}; {test}",
        "--reuse-outputs": f"{auto(bench, '--reuse-outputs')} {build}; {test}"})
