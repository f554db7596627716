"""GitHub's cache protocol, beside its own client. The docstring is the study's line in --help."""

import json
import shlex
import sys
import urllib.parse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import azurite
import trees
from contest import Bench, Contender, contest
from stores import LINKS, Link, Store, serving, shaped
from timing import ROOT, Command, emptied, mebibytes, remove, run, seconds, shell, table

MOCKS = ROOT / "tests/lib"
OFFICIAL = "@actions/cache"


class CacheService(Store):
    """The tests' stand-in for version 2, which holds one entry at a time here."""

    def __init__(self, home: Path, container: azurite.Container, url: str) -> None:
        super().__init__(home)
        self.container = container
        self.url = "gha://"
        self.environment = {"ACTIONS_CACHE_SERVICE_V2": "True", "ACTIONS_RESULTS_URL": url,
                            "ACTIONS_RUNTIME_TOKEN": "runtime-7c41e0", "NPM_TOOLS": str(azurite.NPM_TOOLS)}

    def size(self, name: str) -> int:
        return sum(json.loads(path.read_text())["size"] for path in self.home.glob("entries/*"))

    def delete(self, name: str) -> None:
        for path in self.home.glob("entries/*"):
            run(["curl", "-fsS", "-X", "DELETE", self.container.url(json.loads(path.read_text())["blob"])])
            path.unlink()


@contextmanager
def cache_service(home: Path, link: Link) -> Iterator[CacheService]:
    emptied(home)
    with azurite.container(home / "blobs", link) as container:
        mock: Command = [sys.executable, "-IS", MOCKS / "github_cache.py", home, container.url()]
        (home / "origin").write_text(container.shaped_origin)
        with serving(mock, home / "mock.log", {}, (home / "url").exists):
            port = urllib.parse.urlsplit((home / "url").read_text()).port or 0
            with shaped(port, link, home / "link.log") as origin:
                yield CacheService(home, container, origin)
    remove(home)


def official_client(verb: str) -> Command:
    client = shlex.quote(str(MOCKS / "official_client.mjs"))
    return shell(f"GITHUB_WORKSPACE=$PWD RUNNER_TEMP=$TMPDIR node {client} {verb} key {trees.NAME}")


def github(bench: Bench) -> None:
    """gha:// against GitHub's own client, of whose time it should take 0.6 to restore and 0.75 to save"""
    contenders = [bench.cachepipe(), Contender(OFFICIAL, official_client("save"), official_client("restore"))]
    rows = []
    for tree in bench.trees("node_modules"):
        for link in ("s3", "fast"):
            with cache_service(bench.work / "store", LINKS[link]) as service:
                results = contest(bench, tree, service, contenders)
            pairs = zip(results["cachepipe"].directions(), results[OFFICIAL].directions())
            for (direction, ours), (_, theirs) in pairs:
                rows.append([tree, link, direction, seconds(ours.elapsed), ours.spread(), seconds(ours.cpu),
                             mebibytes(ours.typical.archive), seconds(theirs.elapsed), theirs.spread(),
                             seconds(theirs.cpu), f"{ours.elapsed / theirs.elapsed:.2f}"])
    table(f"GitHub's cache, on {bench.medium}",
          f"Tree | Link | Direction | cachepipe | Spread | CPU | Archive | {OFFICIAL} | Spread | CPU | Ratio", rows)
