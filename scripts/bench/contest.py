"""The contenders, and running them in turn on the same work."""

import json
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import trees
from stores import Bucket, Link, Store, open_store
from timing import CORES, PROGRAM, TOOLS, Command, Sample, Series, emptied, measure, progress, remove, shell

OBJECT = "key.tar.zst"


@dataclass
class Bench:
    """What the command line asked for, on one medium."""
    medium: str
    work: Path
    runs: int
    scale: float
    given_trees: Mapping[str, Path]
    chosen_trees: Sequence[str]
    options: Sequence[str]
    other_program: Path | None = None

    def tree(self, name: str) -> trees.Tree:
        return trees.prepare(self.work / "trees", name, self.scale, self.given_trees.get(name))

    def trees(self, *defaults: str) -> Sequence[str]:
        return self.chosen_trees or defaults

    def cachepipe(self, name: str = "cachepipe", both: str = "", save: str = "", restore: str = "",
                  wrapper: Command = ()) -> "Contender":
        def command(verb: str, options: str) -> Command:
            return [*wrapper, PROGRAM, verb, "-q", f"--json={self.work}/report.json", *self.options,
                    *shlex.split(f"{both} {options}"), "key"]

        return Contender(name, [*command("save", save), trees.NAME], command("restore", restore))


@dataclass
class Contender:
    """Its commands run beside the tree, and keep it as `stored_as` in $CACHEPIPE_STORE."""
    name: str
    save: Command
    restore: Command
    stored_as: str = OBJECT
    has_packs: bool = False


@dataclass
class Result:
    save: Series = field(default_factory=Series)
    restore: Series = field(default_factory=Series)

    def directions(self) -> list[tuple[str, Series]]:
        return [(name, series) for name, series in (("save", self.save), ("restore", self.restore)) if series]


FLOOR = "the floor"


def peers(remote: bool) -> list[Contender]:
    place, temporary = f'"$CACHEPIPE_STORE/{OBJECT}"', '"$TMPDIR/archive"'
    found = []
    for name, compress, expand in (("zstd", "zstd -q -T0", "zstd -qdc"),
                                   ("pzstd", f"pzstd -qc -p {CORES}", f"pzstd -qdc -p {CORES}")):
        pack, unpack = f"tar --posix -cf - {trees.NAME} | {compress}", "tar --no-same-owner -xpf -"
        if not remote:
            found.append(Contender(f"tar, {name}", shell(f"{pack} >{place}"), shell(f"{expand} {place} | {unpack}")))
            continue
        copy = "s5cmd cp -c 8 -p 8"
        found.append(Contender(f"tar, {name}, s5cmd cp",
                               shell(f"{pack} >{temporary}; {copy} {temporary} {place}"),
                               shell(f"{copy} {place} {temporary}; {expand} {temporary} | {unpack}")))
        found.append(Contender(f"tar, {name}, s5cmd streamed",
                               shell(f"{pack} | s5cmd pipe -c 8 -p 8 {place}"),
                               shell(f"s5cmd cat -c 8 -p 8 {place} | {expand} | {unpack}")))
    return found


def timed(bench: Bench, store: Store, command: Command, cwd: Path) -> Sample:
    report = bench.work / "report.json"
    report.unlink(missing_ok=True)
    settings = {**store.environment, "CACHEPIPE_STORE": store.url, "TMPDIR": str(emptied(bench.work / "tmp"))}
    sample = measure(command, cwd, settings)
    if report.exists():
        sample.report = json.loads(report.read_text())
    return sample


def play(bench: Bench, tree: trees.Tree, store: Store, contender: Contender,
         over: trees.Copier | None) -> tuple[Sample, Sample]:
    """Saves, restores, and checks what was restored."""
    store.delete(contender.stored_as)
    save = timed(bench, store, contender.save, tree.parent)
    destination = emptied(bench.work / "restored")
    if over:
        over(tree, destination)
    restore = timed(bench, store, contender.restore, destination)
    if trees.fingerprint(destination) != tree.fingerprint:
        sys.exit(f"{contender.name} restored a different tree")
    remove(destination)
    save.archive = restore.archive = store.size(contender.stored_as)
    if contender.has_packs:
        save.archive = restore.archive = save.report["archive_bytes"]
        store.delete_packs()
    return save, restore


def floor(bench: Bench, tree: trees.Tree) -> Sample:
    destination = emptied(bench.work / "restored")
    output = measure([TOOLS / "floor", trees.NAME, destination, str(CORES)], tree.parent, {}).output
    remove(destination)
    elapsed, cpu = map(float, output.split())
    return Sample(elapsed, cpu, 0)


def contest(bench: Bench, tree_name: str, kind: str | Link | Store, contenders: Sequence[Contender],
            over: trees.Copier | None = None, with_floor: bool = False) -> dict[str, Result]:
    """Each round runs every contender once, and another one goes first."""
    tree = bench.tree(tree_name)
    results = {contender.name: Result() for contender in contenders}
    with open_store(bench.work / "store", kind) as store:
        if isinstance(store, Bucket):
            store.request("warm-up", "-X", "PUT", "-d", "")
        for turn in range(bench.runs):
            first = turn % len(contenders)
            for contender in [*contenders[first:], *contenders[:first]]:
                save, restore = play(bench, tree, store, contender, over)
                progress(f"{tree_name}, {kind}, {contender.name}: "
                         f"save {save.elapsed:.2f} s, restore {restore.elapsed:.2f} s")
                results[contender.name].restore.append(restore)
                if not over:
                    results[contender.name].save.append(save)
            if with_floor:
                results.setdefault(FLOOR, Result()).restore.append(floor(bench, tree))
    return results


def alone(bench: Bench, tree_name: str, kind: str | Link) -> Result:
    return contest(bench, tree_name, kind, [bench.cachepipe()])["cachepipe"]
