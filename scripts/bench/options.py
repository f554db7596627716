"""What an option costs or gains, and what a release has. Each docstring is the study's line in --help."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from contest import Bench, Result, contest, peers
from timing import BUILD, emptied, mebibytes, run, seconds, table

FIRST_RELEASE = "68f771ddd3e3afc8f97aa13b1c6133acfdd66c23"
COLUMNS = "Tree | Store | Contender | Direction | Median | Spread | CPU | Peak memory | Archive | Ratio"


def against_first(tree: str, kind: str, results: Mapping[str, Result]) -> Iterator[list[object]]:
    """A row for each contender and direction, with its time as a share of the first contender's."""
    base = dict(next(iter(results.values())).directions())
    for name, result in results.items():
        for direction, series in result.directions():
            yield [tree, kind, name, direction, seconds(series.elapsed), series.spread(), seconds(series.cpu),
                   series.peak(), mebibytes(series[0].archive), f"{series.elapsed / base[direction].elapsed:.2f}"]


def level(bench: Bench) -> None:
    """--level auto: against zstd -3 on the slow link, and against the default on the S3-like one"""
    automatic = bench.cachepipe("--level auto", save="--level auto")
    streamed = next(peer for peer in peers(remote=True) if peer.name == "tar, zstd, s5cmd streamed")
    rows: list[list[object]] = []
    for tree in bench.trees("node_modules"):
        rows += against_first(tree, "slow", contest(bench, tree, "slow", [streamed, automatic]))
        rows += against_first(tree, "s3", contest(bench, tree, "s3", [bench.cachepipe("default"), automatic]))
    table(f"--level auto, on {bench.medium}", COLUMNS, rows)


def signing(bench: Bench) -> None:
    """signing and checking, against neither"""
    key = bench.work / "signing.pem"
    run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", key])
    contenders = [bench.cachepipe("unsigned"), bench.cachepipe("signed", f"--sign-key {key}")]
    table(f"Signatures, on {bench.medium}", COLUMNS,
          [row for tree in bench.trees("node_modules") for kind in ("local", "s3")
           for row in against_first(tree, kind, contest(bench, tree, kind, contenders))])


def build_first_release() -> Path:
    source = BUILD / "bench/first-release"
    if not (source / "build/cachepipe").exists():
        archive = emptied(source) / "source.tar"
        run(["git", "-C", Path(__file__).parents[2], "archive", "-o", archive, FIRST_RELEASE])
        run(["tar", "-C", source, "-xf", archive])
        run(["make", "-s", "-j2", "-C", source, "BUILD=build"])
    return source / "build/cachepipe"


def first_release(bench: Bench) -> None:
    """against the first release, which it builds from git, on MinIO"""
    ours, program = bench.cachepipe("this one"), build_first_release()
    first = replace(ours, name="the first", save=[program, *ours.save[1:]], restore=[program, *ours.restore[1:]])
    table(f"Against the first release, on {bench.medium}", COLUMNS,
          [row for tree in bench.trees("node_modules")
           for row in against_first(tree, "fast", contest(bench, tree, "fast", [first, ours]))])
