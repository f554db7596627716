"""Restores of incremental caches: their time and memory, against those of a plain archive."""

import sys
from collections import defaultdict

from contest import Bench
from incremental_save import cachepipe
from stores import Store, open_store
from timing import Sample, Series, emptied, mebibytes, progress, remove, seconds, table
from trees import NAME, Tree, fingerprint

PLAIN = "Plain, cold"


def restore_round(bench: Bench, store: Store, tree: Tree, is_checked: bool) -> dict[str, Sample]:
    destination, local = bench.work / "restored", f"--local-cache={bench.work / 'local'}"

    def restore(key: str, *options: str, is_cold: bool = False, has_state: bool = False) -> Sample:
        sample = cachepipe(bench, store, emptied(destination) if is_cold else destination, "restore",
                           "--fail-on-miss", *options, key, NAME, is_new_agent=not has_state)
        if is_checked and fingerprint(destination) != tree.fingerprint:
            sys.exit(f"{key} restored as a different tree")
        return sample

    if is_checked:
        restore("incremental", local, is_cold=True)
    return {PLAIN: restore("plain", is_cold=True),
            "Plain, onto the kept tree": restore("plain"),
            "Cold": restore("incremental", is_cold=True),
            "Onto the kept tree": restore("incremental", has_state=True),
            "Onto the kept tree, without the state": restore("incremental"),
            "Cold, from the local cache": restore("incremental", local, is_cold=True)}


def time_restores(bench: Bench, kind: str, title: str, tree: Tree) -> None:
    results: dict[str, Series] = defaultdict(Series)
    with open_store(bench.work / "store", kind) as store:
        cachepipe(bench, store, tree.parent, "save", "plain", NAME)
        cachepipe(bench, store, tree.parent, "save", "--incremental", "incremental", NAME)
        for turn in range(bench.runs):
            for work, sample in restore_round(bench, store, tree, is_checked=turn == 0).items():
                progress(f"{work}: {sample.elapsed:.2f} s")
                results[work].append(sample)
    remove(bench.work / "restored")
    remove(bench.work / "local")

    table(f"Restoring {title}, on {bench.medium}",
          "Restore | Median | Spread | CPU | Peak memory | Fetched | Requests | Serial share | Of plain",
          ([work, seconds(series.elapsed), series.spread(), seconds(series.cpu), series.peak(),
            mebibytes(series.typical.report["archive_bytes"]), series.typical.report["io"]["requests"],
            series.typical.serial_share() if kind == "local" else "",
            f"{series.elapsed / results[PLAIN].elapsed:.2f}"]
           for work, series in results.items()))


def incremental_restores(bench: Bench) -> None:
    """the time of incremental restores of node_modules over the S3-like link, against a plain one"""
    for name in bench.trees("node_modules"):
        time_restores(bench, "s3", f"{name} over the S3-like link", bench.tree(name))


def incremental_restore_scaling(bench: Bench) -> None:
    """the time, memory and serial share of incremental restores of 100,000 and 1,000,000 files"""
    for name in bench.trees("100k-files", "1m-files"):
        tree = bench.tree(name)
        time_restores(bench, "local", f"{name} from a directory", tree)
        remove(tree.parent)
