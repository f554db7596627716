"""The path that --auto takes. Each docstring is the study's line in --help."""

import shutil
import sys
from collections import defaultdict
from dataclasses import replace

from compare import PLACES, fastest_peer
from contest import Bench, contest, peers, timed
from stores import open_store
from timing import PROGRAM, Series, emptied, mebibytes, remove, run, seconds, shell, table
from trees import NAME, NPM_CONTENT, fingerprint, npm_project

# A job has secrets in its environment, and every byte that is saved is searched for them.
SECRETS = ["NPM_TOKEN=npm_Zq3vT8kLw1Rb6YhN0sXc4MdJ7uFa2PeG9oVi", "DEPLOY_PASSWORD=tR7mQ2xK9w"]

ENTRIES = {"npm-cache": "*/*/*/*", "go-cache": "*/*"}


def first_saves(bench: Bench) -> None:
    """a first incremental save as --auto makes it, with the search for secrets and the record of use"""
    rows = []
    for tree in bench.trees("npm-cache", "binaries", "go-cache"):
        options = (f"--incremental --level auto --check-secrets --keep-unused 14d "
                   f"--entry {NAME}/{ENTRIES.get(tree, '*')}")
        ours = bench.cachepipe(both=f"--state-dir={bench.work}/tmp/state", save=options, wrapper=["env", *SECRETS])
        for kind in ("local", "s3"):
            results = contest(bench, tree, kind, [replace(ours, has_packs=True), *peers(remote=kind != "local")])
            for direction, series in results["cachepipe"].directions():
                peer, peer_name = fastest_peer(results, direction)
                rows.append([direction, tree, PLACES[kind], seconds(series.elapsed), series.spread(),
                             seconds(series.cpu), series.peak(), f"{series[0].archive / peer[0].archive:.3f}",
                             seconds(peer.elapsed), peer.spread(), peer_name, f"{series.elapsed / peer.elapsed:.2f}"])
    table(f"A first incremental save, and its restore, on {bench.medium}",
          "Direction | Tree | Store | Median | Spread | CPU | Peak memory | Size, of the peer's | Fastest peer | Spread"
          " | Which | Ratio", sorted(rows, key=lambda row: row[0] != "save"))


def new_agent(bench: Bench) -> None:
    """run --auto -- true on a new agent with a warm store, against asking npm for its path and unpacking a tar"""
    tree, checkout, home = bench.tree("npm-cache"), emptied(bench.work / "checkout"), bench.work / "home"
    for name in ("package.json", "package-lock.json"):
        shutil.copy(npm_project() / name, checkout)
    run(shell("git init -qb main && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a"),
        checkout)
    agent = ["env", f"HOME={home}", "npm_config_update_notifier=false", *SECRETS]
    ours = [*agent, str(PROGRAM), "run", "--auto", *bench.options, "--", "true"]
    content, rows = home / ".npm" / NPM_CONTENT, []

    for kind in ("local", "s3"):
        rivals = peers(remote=kind != "local")
        commands, saves = {"cachepipe": ours}, {rival.name: rival.save for rival in rivals}
        for rival in rivals:
            unpack = f'mkdir -p "${{cache:=$(npm config get cache)}}"; cd "$cache"; {rival.restore[-1]}'
            commands[rival.name] = [*agent, *map(str, shell(unpack))]
        results: dict[str, Series] = defaultdict(Series)
        with open_store(bench.work / "store", kind) as store:
            remove(home)
            run(["cp", "-aT", tree.parent / NAME, emptied(content)])
            timed(bench, store, ours, checkout)
            for _ in range(bench.runs):
                for name, command in commands.items():
                    if name in saves:
                        timed(bench, store, saves[name], tree.parent)
                    run(["git", "clone", "-q", checkout, emptied(bench.work / "clone")])
                    emptied(home)
                    results[name].append(timed(bench, store, command, bench.work / "clone"))
                    if command is ours:
                        content.rename(home / ".npm" / NAME)
                    if fingerprint(home / ".npm") != tree.fingerprint:
                        sys.exit(f"{name} restored a different tree")
        own = results.pop("cachepipe")
        peer_name, peer = min(results.items(), key=lambda item: item[1].elapsed)
        rows.append([PLACES[kind], seconds(own.elapsed), own.spread(), seconds(own.cpu), mebibytes(own.typical.peak),
                     seconds(peer.elapsed), peer.spread(), peer_name, f"{own.elapsed / peer.elapsed:.2f}"])
    table(f"run --auto -- true, with npm's cache, on {bench.medium}",
          "Store | Median | Spread | CPU | Peak memory | Fastest peer | Spread | Which | Ratio", rows)
