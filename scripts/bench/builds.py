"""What a cached build costs. Each docstring is the study's line in --help."""

import random
import sys
from collections import defaultdict
from pathlib import Path

from contest import Bench, timed
from stores import Store, open_store
from timing import CORES, PROGRAM, ROOT, Command, Sample, Series, emptied, mebibytes, remove, run, seconds, shell, table
from trees import write_files

CLEAN, GIT = "A clean build", "git hash-object"
SOURCE_COUNT = 100000


def on_new_agent(bench: Bench, store: Store, command: Command) -> tuple[Sample, bytes]:
    """Runs a job in a new clone with a new home, and gives the program that it leaves."""
    clone = emptied(bench.work / "clone")
    run(["git", "clone", "-q", ROOT, clone])
    sample = timed(bench, store, ["env", f"HOME={emptied(bench.work / 'home')}", *command], clone)
    return sample, (clone / "build/cachepipe").read_bytes()


def unchanged_commit(bench: Bench) -> None:
    """a job on an unchanged commit of cachepipe's own source, over the S3-like link, against a clean build"""
    make: Command = ["make", "-s", f"-j{CORES}"]
    cached: Command = [PROGRAM, "run", "--auto", "--reuse-outputs", *bench.options, "--", *make]
    results: dict[str, Series] = defaultdict(Series)
    with open_store(bench.work / "store", "s3") as store:
        on_new_agent(bench, store, cached)
        for _ in range(bench.runs):
            programs = set()
            for work, command in ((CLEAN, make), ("run --auto --reuse-outputs", cached)):
                sample, program = on_new_agent(bench, store, command)
                results[work].append(sample)
                programs.add(program)
            if len(programs) != 1:
                sys.exit("the cached build gave another program")
    table(f"cachepipe's own source, on {bench.medium}", "Job | Median | Spread | CPU | Of a clean build",
          ([work, seconds(series.elapsed), series.spread(), seconds(series.cpu),
            f"{series.elapsed / results[CLEAN].elapsed:.3f}"] for work, series in results.items()))


def make_repository(bench: Bench) -> Path:
    repository, chance = emptied(bench.work / "repository"), random.Random(5)
    write_files(repository, [int(chance.lognormvariate(7.5, 1.2)) for _ in range(int(SOURCE_COUNT * bench.scale))])
    (repository / ".gitignore").write_text("/out\n")
    run(shell("git init -q && git add -A && git ls-files >.git/names"), repository)
    return repository


def sources_round(bench: Bench, repository: Path) -> dict[str, Sample]:
    store = Store(emptied(bench.work / "store"))
    samples = {GIT: timed(bench, store, shell("git hash-object --stdin-paths <.git/names >/dev/null"), repository)}
    for key, options in (("without", ""), ("with", "--sources .")):
        contender = bench.cachepipe(both=options)
        store.delete("key.tar.zst")
        (emptied(repository / "out") / "program").write_text("built")
        samples[f"save {key}"] = timed(bench, store, [*contender.save[:-1], "out"], repository)

        # As in a new checkout, there are no outputs and every source has a new time.
        remove(repository / "out")
        remove(repository / ".git/cachepipe-sources")
        built_from = (repository / ".gitignore").stat().st_mtime_ns
        run(shell("xargs touch <.git/names"), repository)
        samples[f"restore {key}"] = timed(bench, store, [*contender.restore, "out"], repository)
        if options and (repository / ".gitignore").stat().st_mtime_ns != built_from:
            sys.exit("the sources did not get their times back")
    return samples


def sources(bench: Bench) -> None:
    """what --sources adds for 100,000 sources, against the time that git takes to hash them"""
    repository = make_repository(bench)
    results: dict[str, Series] = defaultdict(Series)
    for _ in range(bench.runs):
        for work, sample in sources_round(bench, repository).items():
            results[work].append(sample)
    remove(repository)
    rows = []
    for direction in ("save", "restore"):
        without, with_them = results[f"{direction} without"], results[f"{direction} with"]
        added = with_them.elapsed - without.elapsed
        rows.append([direction, seconds(added), with_them.spread(), seconds(results[GIT].elapsed),
                     f"{added / results[GIT].elapsed:.2f}", mebibytes(with_them.typical.peak - without.typical.peak)])
    table(f"--sources, on {bench.medium}", f"Direction | Adds | Spread | {GIT} | Ratio | Adds in memory", rows)
