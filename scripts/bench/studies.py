"""Measurements of cachepipe by itself. Each docstring is the study's line in --help."""

import os
import sys
from dataclasses import replace

from contest import Bench, Contender, alone, contest, timed
from stores import LINKS, bucket
from timing import CORES, TOOLS, mebibytes, remove, run, seconds, table


def slow_link(bench: Bench) -> None:
    """the slow link, against the time that it needs for the bytes"""
    rows = []
    for tree in bench.trees("node_modules"):
        for direction, series in alone(bench, tree, "slow").directions():
            needed = series[0].archive / LINKS["slow"].total
            rows.append([tree, direction, seconds(series.elapsed), seconds(needed), f"{series.elapsed / needed:.3f}"])
    table(f"The slow link, on {bench.medium}", "Tree | Direction | Median | The link alone | Ratio", rows)


def small(bench: Bench) -> None:
    """the time for a one-file cache, and the round trips of a miss and of an existing key"""
    result = alone(replace(bench, runs=bench.runs * 5), "one-file", "local")
    table(f"One file in the local store, on {bench.medium}", "Direction | Median",
          ([direction, f"{series.elapsed * 1000:.1f} ms"] for direction, series in result.directions()))

    rows = []
    tree, cachepipe = bench.tree("one-file"), bench.cachepipe()
    with bucket(bench.work / "store", LINKS["s3"]) as store:
        for command in (cachepipe.restore, cachepipe.save, cachepipe.save, cachepipe.restore):
            before = store.replies()
            sample = timed(bench, store, command, tree.parent)
            rows.append([sample.report["command"], sample.report["result"], store.replies() - before,
                         f"{sample.elapsed * 1000:.0f} ms"])
    table("Round trips for one file, counted by the S3-like link", "Command | Result | Round trips | Elapsed", rows)


def scaling(bench: Bench, *names: str) -> None:
    rows = []
    for tree in names:
        rows += [[direction, f"{series[0].report['files']:,}", mebibytes(series[0].report["content_bytes"]),
                  seconds(series.elapsed), seconds(series.cpu), series.peak()]
                 for direction, series in alone(bench, tree, "local").directions()]
        remove(bench.tree(tree).parent)
    table(f"Scaling, on {bench.medium}", "Direction | Files | Content | Median | CPU | Peak memory",
          sorted(rows, key=lambda row: str(row[0])))


def many_files(bench: Bench) -> None:
    """100,000 against 1,000,000 files"""
    scaling(bench, "100k-files", "1m-files")


def many_bytes(bench: Bench) -> None:
    """1 against 10 GiB; always on disk, where it needs 25 GiB"""
    scaling(bench, "1-gib", "10-gib")


def latency(bench: Bench) -> None:
    """a restore by 1 and by 8 workers, with 100 µs added to each file call"""
    def slowed(workers: int) -> Contender:
        plain = bench.cachepipe(str(workers), restore=f"--workers {workers}")
        return replace(plain, restore=["env", f"LD_PRELOAD={TOOLS}/slow-files.so", *plain.restore])

    for tree in bench.trees("node_modules"):
        results = contest(bench, tree, "local", [slowed(1), slowed(8)])
        table(f"Restoring {tree} with 100 µs added to each file call, on {bench.medium}",
              "Workers | Median | Spread | Speed-up",
              ([workers, seconds(result.restore.elapsed), result.restore.spread(),
                f"{results['1'].restore.elapsed / result.restore.elapsed:.2f}"] for workers, result in results.items()))


def serial(bench: Bench) -> None:
    """the share of a run that is serial"""
    if CORES < 2:
        sys.exit("the serial share cannot be measured on one core")
    pinned = bench.cachepipe("one", wrapper=["taskset", "-c", str(min(os.sched_getaffinity(0)))])
    rows = []
    for tree in bench.trees("node_modules"):
        results = contest(bench, tree, "local", [pinned, bench.cachepipe("all")])
        for (direction, one), (_, every) in zip(results["one"].directions(), results["all"].directions()):
            typical = every.typical
            rows.append([tree, direction, seconds(one.elapsed), seconds(every.elapsed), seconds(typical.serial_time),
                         f"{typical.serial_time / typical.elapsed:.1%}", typical.serial_share(),
                         f"{(CORES * every.elapsed / one.elapsed - 1) / (CORES - 1):.1%}"])
    table(f"The serial share, on {bench.medium}",
          f"Tree | Direction | 1 core | {CORES} cores | Serial time | Of the elapsed time | Of the work | Karp–Flatt",
          rows)


def overhead(bench: Bench) -> None:
    """the cost of a tap and of a report, and their share of a run"""
    costs = {name: float(cost) for cost, name in
             (line.split(" ", 1) for line in run([TOOLS / "report-cost"]).splitlines())}
    table("The cost of observing", "Of one | Time", ([name, f"{cost:.1f} ns"] for name, cost in costs.items()))

    counted = bench.cachepipe("counted", wrapper=["env", f"LD_PRELOAD={TOOLS}/count-clock.so"])
    traced = bench.cachepipe("traced", f"--trace {bench.work}/trace --trace-format perfetto")
    rows = []
    for tree in bench.trees("node_modules"):
        results = contest(bench, tree, "s3", [bench.cachepipe(), counted, traced])
        for (direction, plain), (_, counts), (_, tracing) in zip(*(r.directions() for r in results.values())):
            taps, io = int(counts.typical.output), counts.typical.report["io"]
            reports = io["operations"] + io["requests"]
            spent = (taps * costs["tap, with a monitor"] + reports * costs["report, with a monitor"]) / 1e9
            rows.append([tree, direction, f"{taps:,}", reports, f"{spent * 1000:.2f} ms",
                         f"{spent / plain.elapsed:.3%}", seconds(plain.elapsed), seconds(tracing.elapsed)])
    table(f"Taps and monitors in a run over the S3-like link, on {bench.medium}",
          "Tree | Direction | Taps, at most | Reports | Their cost | Of the run | Median | With --trace", rows)


def split(bench: Bench) -> None:
    """restores with and without --split"""
    variants = [bench.cachepipe("off"), *(bench.cachepipe(s, restore=f"--split {s}") for s in ("0.5", "auto"))]
    rows = []
    for tree in bench.trees("node_modules", "binaries"):
        for kind in ("local", "s3"):
            results = contest(bench, tree, kind, variants)
            rows += [[tree, kind, name, seconds(result.restore.elapsed), result.restore.spread(),
                      f"{result.restore.elapsed / results['off'].restore.elapsed:.2f}"]
                     for name, result in results.items()]
    table(f"Restoring with --split, on {bench.medium}", "Tree | Store | Split | Median | Spread | Of off", rows)


def frames(bench: Bench) -> None:
    """--frame-size on the slow link"""
    variants = [bench.cachepipe("default"),
                *(bench.cachepipe(size, save=f"--frame-size {size}") for size in ("32M", "128M"))]
    table(f"--frame-size on the slow link, on {bench.medium}",
          "Tree | Frame size | Archive | Save | Peak memory | Restore | Peak memory",
          ([tree, name, mebibytes(result.save[0].archive), seconds(result.save.elapsed), result.save.peak(),
            seconds(result.restore.elapsed), result.restore.peak()]
           for tree in bench.trees("node_modules") for name, result in contest(bench, tree, "slow", variants).items()))
