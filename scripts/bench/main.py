"""Measures cachepipe. Tables go to standard output as Markdown, and progress to standard error."""

import argparse
import os
import platform
import shlex
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import advice
import auto
import azure
import builds
import github
import incremental_restore
import incremental_save
import jobs
import options
import stalls
import studies
import trimming
from compare import ALL_ROWS, PLACES, TARGET_ROWS, compare
from contest import Bench
from timing import BUILD, CORES, remove, run
from trees import MAKERS

STUDIES: dict[str, Callable[[Bench], None]] = {
    study.__name__.replace("_", "-"): study
    for study in (jobs.npm_jobs, jobs.cargo_jobs, jobs.c_jobs, auto.first_saves, auto.new_agent,
                  studies.slow_link, studies.small, studies.many_files, studies.many_bytes, studies.latency,
                  studies.serial, studies.overhead, studies.split, studies.frames, stalls.stalls, stalls.sweep,
                  incremental_save.histories, incremental_save.ageing, incremental_save.incremental_saves,
                  incremental_save.incremental_scaling, incremental_restore.incremental_restores,
                  incremental_restore.incremental_restore_scaling, builds.unchanged_commit, builds.sources,
                  options.level, options.signing, options.encryption, options.first_release, options.against,
                  options.static, advice.advice, azure.azure, github.github, trimming.trimming)
}
MEDIA = {"tmpfs": Path(f"/dev/shm/cachepipe-bench-{os.getuid()}"), "disk": BUILD / "bench/work",
         "overlayfs": BUILD / "bench/overlay"}


def is_row(name: str) -> bool:
    tree, _, place = name.partition(":")
    return tree in MAKERS and place in PLACES


def parse_arguments() -> argparse.Namespace:
    menu = {
        "TREE:STORE": "one row, beside the peers",
        "targets": f"the default: {' '.join(TARGET_ROWS)}",
        "rows": "the four main trees in every store",
        **{name: str(study.__doc__) for name, study in STUDIES.items()},
        "jobs": "the three studies of whole jobs",
        "all": "rows, and every study",
    }
    parser = argparse.ArgumentParser(
        "scripts/bench/run", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="\n".join(["WHAT is any of:", *(f"  {name:28} {text}" for name, text in menu.items()), "",
                          f"Trees: {' '.join(MAKERS)}", f"Stores: {' '.join(PLACES)}"]))
    add = parser.add_argument
    add("what", nargs="*", metavar="WHAT", default=["targets"])
    add("--runs", type=int, default=5, help="runs of each command (default: 5)")
    add("--on", action="append", choices=list(MEDIA),
        help="where trees and stores lie; overlayfs needs root (default: tmpfs and disk)")
    add("--tree", action="append", default=[], choices=list(MAKERS), metavar="TREE",
        help="run studies on this tree instead of their own")
    add("--use", action="append", default=[], metavar="TREE=DIR", help="copy DIR instead of making TREE")
    add("--scale", type=float, default=1.0, help="multiply the size of each tree but those of npm and Go")
    add("--keep", action="store_true", help="leave the trees for the next run")
    add("--no-peers", action="store_true", help="run only cachepipe in rows")
    add("--options", default="", help="further options for cachepipe, as in --options='-j 4'")
    add("--against", type=Path, metavar="PROGRAM", help="another cachepipe, for the study of that name")
    add("--chart", type=Path, default=BUILD / "bench/chart.svg", help="where to draw the first medium's ratios")
    arguments = parser.parse_intermixed_args()

    groups = {"targets": TARGET_ROWS, "rows": ALL_ROWS, "all": [*ALL_ROWS, *STUDIES],
              "jobs": ["npm-jobs", "cargo-jobs", "c-jobs"]}
    arguments.what = [name for word in arguments.what for name in groups.get(word, [word])]
    arguments.use = {tree: Path(path).resolve() for tree, _, path in (use.partition("=") for use in arguments.use)}
    for name in arguments.what:
        if name not in STUDIES and not is_row(name):
            parser.error(f"{name} is neither a study nor a row")
    for tree, path in arguments.use.items():
        if tree not in MAKERS or not path.is_dir():
            parser.error(f"--use needs a tree and a directory, not {tree}={path}")
    if arguments.runs < 1 or arguments.scale <= 0:
        parser.error("--runs and --scale must be above zero")
    return arguments


def describe_machine() -> str:
    models = [line.split(":")[1].strip() for line in Path("/proc/cpuinfo").read_text().splitlines()
              if line.startswith("model name")]
    return f"{CORES} cores of {models[0] if models else platform.machine()}, Linux {platform.release()}"


@contextmanager
def overlay(place: Path) -> Iterator[None]:
    """Mounts one over an empty layer, with its upper layer on the disk, as a container has it."""
    layers = {name: place.with_suffix(f".{name}") for name in ("lowerdir", "upperdir", "workdir")}
    for layer in layers.values():
        layer.mkdir(exist_ok=True)
    run(["mount", "-t", "overlay", "-o", ",".join(f"{name}={path}" for name, path in layers.items()), "none", place])
    try:
        yield
    finally:
        run(["umount", place])


@contextmanager
def set_up(medium: str, arguments: argparse.Namespace) -> Iterator[Bench]:
    work = MEDIA[medium]
    work.mkdir(parents=True, exist_ok=True)
    with ExitStack() as mounts:
        if medium == "overlayfs":
            mounts.enter_context(overlay(work))
        try:
            yield Bench(medium, work, arguments.runs, arguments.scale, arguments.use, arguments.tree,
                        shlex.split(arguments.options), arguments.against and arguments.against.resolve())
        finally:
            for path in work.iterdir():
                if not (arguments.keep and path.name == "trees"):
                    remove(path)


def main() -> None:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    media = arguments.on or ["tmpfs", "disk"]
    disk = run(["findmnt", "-no", "FSTYPE", "-T", BUILD]).split()[-1]
    print(f"{describe_machine()}; the disk is {disk}. Medians of {arguments.runs}, at scale {arguments.scale:g}.")
    for medium in media:
        with set_up(medium, arguments) as bench:
            compare(bench, list(filter(is_row, arguments.what)), not arguments.no_peers,
                    arguments.chart if medium == media[0] else None)
            for name in arguments.what:
                if name in STUDIES and name != "many-bytes":
                    STUDIES[name](bench)
    if "many-bytes" in arguments.what:
        with set_up("disk", arguments) as bench:
            studies.many_bytes(bench)


if __name__ == "__main__":
    main()
