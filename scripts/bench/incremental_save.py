"""Incremental saves: their bytes over real histories, beside restic and casync; and their time and memory."""

import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from contest import Bench, timed
from histories import generations
from stores import Store, open_store
from timing import PROGRAM, Sample, Series, emptied, mebibytes, progress, remove, run, seconds, table
from trees import NAME, Tree, fingerprint


def cachepipe(bench: Bench, store: Store, cwd: Path, *arguments: str, is_new_agent: bool = True) -> Sample:
    state = emptied(bench.work / "state") if is_new_agent else bench.work / "state"
    return timed(bench, store, [PROGRAM, *arguments, "-q", f"--json={bench.work}/report.json",
                                f"--state-dir={state}", *bench.options], cwd)


def restore(bench: Bench, store: Store, key: str, tree: Tree) -> Sample:
    """Onto a new agent, and checked."""
    sample = cachepipe(bench, store, emptied(bench.work / "restored"), "restore", key, NAME)
    if fingerprint(bench.work / "restored") != tree.fingerprint:
        sys.exit(f"{key} restored as a different tree")
    return sample


def size_of(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def size_alone(bench: Bench, tree: Tree, *options: str) -> int:
    store = Store(emptied(bench.work / "alone"))
    cachepipe(bench, store, tree.parent, "save", *options, "key", NAME)
    return size_of(store.home)


def save_next(bench: Bench, home: Path, job: int, tree: Tree) -> None:
    cachepipe(bench, Store(home), tree.parent, "save", "--incremental", "--fallback=job-", f"job-{job:02}", NAME)


def restic(bench: Bench, home: Path, job: int, tree: Tree) -> None:
    settings = {"RESTIC_REPOSITORY": str(home), "RESTIC_PASSWORD": "benchmark"}
    if job == 0:
        run(["restic", "--no-cache", "init"], env=settings)
    run(["restic", "--no-cache", "backup", NAME], tree.parent, settings)


def casync(bench: Bench, home: Path, job: int, tree: Tree) -> None:
    run(["casync", "make", "--with=unix", f"--store={home}/chunks", home / f"{job}.caidx", NAME], tree.parent)


TOOLS: dict[str, Callable[[Bench, Path, int, Tree], None]] = {
    "cachepipe": save_next, "restic": restic, "casync": casync}


def histories(bench: Bench) -> None:
    """the bytes of incremental saves over real histories, beside restic and casync"""
    rows = []
    for name in ("node_modules", "ccache", "cargo"):
        trees = generations(name)
        plain = [size_alone(bench, tree) for tree in trees]
        row = [name, str(len(trees)), mebibytes(plain[-1])]
        for tool, save in TOOLS.items():
            progress(f"{name}, {tool}")
            home, shares = emptied(bench.work / "store"), []
            for job, tree in enumerate(trees):
                before = size_of(home)
                save(bench, home, job, tree)
                shares.append((size_of(home) - before) / plain[job])
            if tool == "cachepipe":
                restore(bench, Store(home), f"job-{len(trees) - 1:02}", trees[-1])
            row += [f"{shares[0]:.0%}", f"{statistics.mean(shares[1:]):.1%}"]
        rows.append(row)
    table("Bytes that a save adds to the store, against a plain archive of the same tree",
          "History | Jobs | Plain | " + " | ".join(f"{tool}, first | Later" for tool in TOOLS), rows)


def ageing(bench: Bench) -> None:
    """what a cold restore fetches as an incremental cache grows old, and what prune leaves"""
    rows = []
    for name in ("churn", "cargo", "ccache"):
        store, fetched, stored, packs, sent = Store(emptied(bench.work / "store")), [], [], [], []
        for job, tree in enumerate(generations(name)):
            before, first = size_of(store.home), size_alone(bench, tree, "--incremental")
            save_next(bench, store.home, job, tree)
            sent.append((size_of(store.home) - before) / first)
            run([PROGRAM, "prune", "--store", store.home, "--keep-newest=1"])
            fetched.append(restore(bench, store, f"job-{job:02}", tree).report["archive_bytes"] / first)
            stored.append(size_of(store.home) / first)
            packs.append(len(list(store.home.glob("@packs/*"))))
        rows.append([name, len(sent), f"{statistics.mean(sent[1:]):.1%}", f"{max(fetched):.2f}", f"{max(stored):.2f}",
                     max(packs)])
    table("The worst of any generation, against a first save of the same tree",
          "History | Jobs | Later saves, mean | A cold restore fetches | The key and its packs | Packs", rows)


def save_round(bench: Bench, store: Store, name: str, old: Tree, new: Tree) -> dict[str, Sample]:
    def save(tree: Path, key: str, *options: str, is_new_agent: bool = True) -> Sample:
        return cachepipe(bench, store, tree, "save", *options, f"{name}-{key}", NAME, is_new_agent=is_new_agent)

    samples = {"Plain": save(new.parent, "plain"),
               "First": save(old.parent, "a", "--incremental"),
               "After the change, on a new agent": save(new.parent, "b", "--incremental", f"--fallback={name}-a")}
    restore(bench, store, f"{name}-b", new)
    samples["Restored and not changed"] = save(bench.work / "restored", "c", "--incremental", is_new_agent=False)
    remove(bench.work / "restored")
    return samples


def time_saves(bench: Bench, kind: str, title: str, old: Tree, new: Tree) -> None:
    results: dict[str, Series] = defaultdict(Series)
    with open_store(bench.work / "store", kind) as store:
        for turn in range(bench.runs):
            for work, sample in save_round(bench, store, str(turn), old, new).items():
                progress(f"{work}: {sample.elapsed:.2f} s")
                results[work].append(sample)

    table(f"Saving {title}, on {bench.medium}",
          "Save | Median | Spread | CPU | Peak memory | Requests | Serial share | Of plain",
          ([work, seconds(series.elapsed), series.spread(), seconds(series.cpu), series.peak(),
            series.typical.report["io"]["requests"], series.typical.serial_share() if kind == "local" else "",
            f"{series.elapsed / results['Plain'].elapsed:.2f}"] for work, series in results.items()))


def copy_of(bench: Bench, name: str, tree: Tree) -> Tree:
    parent = emptied(bench.work / name)
    run(["cp", "-a", tree.parent / NAME, parent])
    return Tree(parent, tree.fingerprint)


def incremental_saves(bench: Bench) -> None:
    """the time of incremental saves of node_modules over the S3-like link, against a plain save"""
    old, new = (copy_of(bench, f"job-{job}", tree) for job, tree in enumerate(generations("node_modules")[:2]))
    time_saves(bench, "s3", "node_modules over the S3-like link", old, new)


def incremental_scaling(bench: Bench) -> None:
    """the time, memory and serial share of incremental saves of 100,000 and 1,000,000 files"""
    for name in bench.trees("100k-files", "1m-files"):
        tree = bench.tree(name)
        time_saves(bench, "local", f"{name} to a directory", tree, tree)
        remove(tree.parent)
