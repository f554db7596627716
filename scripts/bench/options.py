"""What an option or another build costs or gains. Each docstring is the study's line in --help."""

import os
import platform
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import median

from contest import OBJECT, Bench, Contender, Result, contest, peers
from timing import (BUILD, CORES, FIRST_RELEASE, PROGRAM, ROOT, emptied, measure, mebibytes, progress, run, seconds,
                    table)

COLUMNS = "Tree | Store | Contender | Direction | Median | Spread | CPU | Peak memory | Archive | Ratio"


def against_first(tree: str, kind: str, results: Mapping[str, Result]) -> Iterator[list[object]]:
    """A row for each contender and direction, with its time as a share of the first contender's."""
    base = dict(next(iter(results.values())).directions())
    for name, result in results.items():
        for direction, series in result.directions():
            yield [tree, kind, name, direction, seconds(series.elapsed), series.spread(), seconds(series.cpu),
                   series.peak(), mebibytes(series[0].archive), f"{series.elapsed / base[direction].elapsed:.2f}"]


def level(bench: Bench) -> None:
    """--level auto: against zstd -3 on the slow link, and against the default on the S3-like and far ones"""
    automatic = bench.cachepipe("--level auto", save="--level auto")
    streamed = next(peer for peer in peers(remote=True) if peer.name == "tar, zstd, s5cmd streamed")
    rows: list[list[object]] = []
    for tree in bench.trees("node_modules"):
        rows += against_first(tree, "slow", contest(bench, tree, "slow", [streamed, automatic]))
        for kind in ("s3", "far"):
            rows += against_first(tree, kind, contest(bench, tree, kind, [bench.cachepipe("default"), automatic]))
    table(f"--level auto, on {bench.medium}", COLUMNS, rows)


def signing(bench: Bench) -> None:
    """signing and checking, against neither"""
    key = bench.work / "signing.pem"
    run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", key])
    contenders = [bench.cachepipe("unsigned"), bench.cachepipe("signed", f"--sign-key {key}")]
    table(f"Signatures, on {bench.medium}", COLUMNS,
          [row for tree in bench.trees("node_modules") for kind in ("local", "s3")
           for row in against_first(tree, kind, contest(bench, tree, kind, contenders))])


def encryption(bench: Bench) -> None:
    """the CPU time that encrypting and decrypting add, as the median ratio of runs taken in turn"""
    key = bench.work / "cache.key"
    key.write_text(measure([PROGRAM, "keygen"], bench.work, {}).output)
    directory = key.read_text().split("# store: ")[1].split()[0]
    encrypted = replace(bench.cachepipe("encrypted", f"--encrypt-key {key}"), stored_as=f"{directory}/{OBJECT}.age")
    rows: list[list[object]] = []
    for tree, kind in product(bench.trees("node_modules", "noise"), ("local", "fast")):
        results = contest(bench, tree, kind, [bench.cachepipe("clear"), encrypted])
        for (direction, clear), (_, sealed) in zip(results["clear"].directions(), results["encrypted"].directions()):
            ratios = [after.cpu / before.cpu for before, after in zip(clear, sealed)]
            rows.append([tree, kind, direction, seconds(clear.cpu), seconds(sealed.cpu), f"{median(ratios):.2f}",
                         f"{min(ratios):.2f}–{max(ratios):.2f}", f"{sealed.elapsed / clear.elapsed:.2f}"])
    table(f"Encryption, on {bench.medium}",
          "Tree | Store | Direction | CPU in the clear | CPU encrypted | Ratio | Spread | Ratio of elapsed times", rows)


def build_first_release() -> Path:
    source = BUILD / "bench/first-release"
    if not (source / "build/cachepipe").exists():
        archive = emptied(source) / "source.tar"
        run(["git", "-C", ROOT, "archive", "-o", archive, FIRST_RELEASE])
        run(["tar", "-C", source, "-xf", archive])
        run(["make", "-s", "-j2", "-C", source, "BUILD=build"])
    return source / "build/cachepipe"


def programs(bench: Bench, title: str, kind: str, named: Mapping[str, Path]) -> None:
    usual = bench.cachepipe()
    contenders = [Contender(name, [program, *usual.save[1:]], [program, *usual.restore[1:]])
                  for name, program in named.items()]
    table(f"{title}, on {bench.medium}", COLUMNS,
          [row for tree in bench.trees("node_modules")
           for row in against_first(tree, kind, contest(bench, tree, kind, contenders))])


def first_release(bench: Bench) -> None:
    """against the first release, which it builds from git, on MinIO"""
    programs(bench, "Against the first release", "fast", {"the first": build_first_release(), "this one": PROGRAM})


def against(bench: Bench) -> None:
    """against the program given with --against, in a directory"""
    if bench.other_program:
        programs(bench, "Against another build", "local", {"the other": bench.other_program, "this one": PROGRAM})
    else:
        progress("against: left out, as --against names no program")


def static(bench: Bench) -> None:
    """the program of `make static` against the ordinary one"""
    progress("building the static program")
    run(["make", "-s", "-C", ROOT, f"-j{CORES}", f"BUILD={BUILD}", "static"], env=dict(os.environ))
    programs(bench, "The static program", "local",
             {"ordinary": PROGRAM, "static": BUILD / "static" / platform.machine() / "cachepipe"})
