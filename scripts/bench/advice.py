"""Whether the advice after the stall summary helps: a run that earns each piece, and the same run having taken it."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import trees
from contest import OBJECT, Bench, timed
from stores import MB, Link, Store, open_store, serving
from timing import CORES, PROGRAM, ROOT, TOOLS, Series, emptied, progress, run, seconds, shell, table

# Their makers and scales. Each is just large enough for its runs to get advice.
TREES = {"noise": ("noise", 0.5), "little noise": ("noise", 0.1), "text": ("text", 0.125), "much text": ("text", 0.9),
         "tiny": ("tiny", 0.6), "one-file": ("one-file", 1.0)}
LINKS = {"each connection slow": Link(down=15 * MB, up=5 * MB), "full": Link(total=6 * MB), "fast": Link(),
         "far": Link(delay_ms=600)}


@dataclass
class Run:
    """`line` is for the shell. In it $SAVE and $RESTORE are commands, and $WORK is the benchmark's directory."""
    line: str
    store: str = "local"
    saved_with: str | None = None  # The options of a save that comes first, and is not timed.


@dataclass
class Case:
    """`advice` is a pattern. Its first group, if it has one, stands for {} in the line of `after`."""
    situation: str
    tree: str
    advice: str
    before: Run
    after: Run


def cases() -> list[Case]:
    slow_calls = f"LD_PRELOAD={TOOLS}/slow-files.so"
    slow = f"LD_PRELOAD={TOOLS}/slow-directory.so SLOW_DIRECTORY=$WORK"
    one_core = f"taskset -c {min(os.sched_getaffinity(0))}"
    each_slow = Run("$SAVE", "each connection slow")
    few = Run("$RESTORE --connections 4", "each connection slow", "--connections 20 --memory 256M")
    waiting = Run(f"{slow_calls} $RESTORE -j 1", saved_with="")
    high, full = Run("$SAVE --level 9 --frame-size 2M"), Run("$SAVE --part-size 5M --level 1", "full")
    spilling = Run(f"{slow}/tmp $SAVE --staging file", "fast")
    starved = Run(f"{slow}/tmp $SAVE --part-size 16M --memory 40M", "fast")
    return [
        Case("Each connection is slow", "noise", r"(--connections \d+ --memory \w+)",
             each_slow, replace(each_slow, line="$SAVE {}")),
        Case("The same, restoring with 4", "noise", r"(--connections \d+),", few, replace(few, line="$RESTORE {}")),
        Case("File calls wait", "tiny", r"more --workers \(now \d+\), such as (\d+)",
             waiting, replace(waiting, line=f"{slow_calls} $RESTORE -j {{}}")),
        Case("File calls wait", "tiny", "a faster disk", waiting, replace(waiting, line="$RESTORE -j 1")),
        Case("A high level", "text", "a lower --level", replace(high, line=f"{high.line} -j 1"), Run("$SAVE -j 1")),
        Case("One worker", "text", "more --workers", replace(high, line=f"{high.line} -j 1"), high),
        Case("One core", "text", "more cores", replace(high, line=f"{one_core} {high.line}"), high),
        Case("Memory for one worker", "text", "more --memory", replace(high, line=f"{high.line} --memory 64M"), high),
        Case("The link is full", "text", "a higher --level",
             full, replace(full, line="$SAVE --part-size 5M --level 3")),
        Case("The link is full", "text", "a faster link", full, replace(full, store="fast")),
        Case("The same, restoring", "text", "saving at a higher --level",
             Run("$RESTORE", "full", "--level 1"), Run("$RESTORE", "full", "--level 3")),
        Case("The store is far away", "one-file", "a store that answers sooner",
             Run("$SAVE", "far"), Run("$SAVE", "fast")),
        Case("Requests fail", "one-file", "why requests were retried", Run("$SAVE", "failing"), Run("$SAVE", "fast")),
        Case("The spill is slow", "little noise", "--staging memory",
             spilling, replace(spilling, line=f"{slow}/tmp $SAVE")),
        Case("The spill is slow", "little noise", "a faster --spill-dir",
             spilling, replace(spilling, line=f"{spilling.line} --spill-dir $WORK")),
        Case("Parts spill for want of memory", "little noise", "the spill: try more --memory",
             starved, replace(starved, line=f"{slow}/tmp $SAVE --part-size 16M")),
        Case("The store's disk is slow", "little noise", "a faster disk for the store",
             Run(f"{slow}/local $SAVE"), Run("$SAVE")),
        Case("The pipe's reader is slow", "text", "a faster program at the other end",
             Run("$PIPE | (sleep 1.5; cat >/dev/null)"), Run("$PIPE | cat >/dev/null")),
        Case("Another tool's archive", "much text", "saving it with cachepipe",
             Run("$UNPACK <$WORK/foreign.tar.gz"), Run("$RESTORE", saved_with="")),
    ]


@contextmanager
def failing(bench: Bench, store: Store) -> Iterator[Store]:
    """The store behind the tests' relay, which `Course.prepare` tells to refuse requests."""
    home = emptied(bench.work / "relay")
    (home / "rules").touch()
    relay = [sys.executable, str(ROOT / "tests/lib/relay.py"), str(home), store.environment["AWS_ENDPOINT_URL"]]
    with serving(relay, home / "log", {}, lambda: (home / "url").exists() and (home / "url").stat().st_size > 0):
        front = Store(store.home)
        front.url = store.url
        front.environment = {**store.environment, "AWS_ENDPOINT_URL": (home / "url").read_text().strip()}
        yield front


class Course:
    """The stores and the trees, and the runs that have been timed on them."""

    def __init__(self, bench: Bench, stack: ExitStack) -> None:
        self.bench = bench
        self.stores = {name: stack.enter_context(open_store(bench.work / name.replace(" ", "-"), link))
                       for name, link in LINKS.items()}
        self.stores["local"] = stack.enter_context(open_store(bench.work / "local", "local"))
        self.stores["failing"] = stack.enter_context(failing(bench, self.stores["fast"]))
        self.trees = {name: trees.prepare(bench.work / "small-trees" / name, maker, bench.scale * scale, None)
                      for name, (maker, scale) in TREES.items()}
        self.timed: dict[str, Series] = {}
        run(shell(f"tar -cf - {trees.NAME} | gzip -1 >{bench.work}/foreign.tar.gz"), self.trees["much text"].parent)

    def command(self, line: str) -> str:
        program, work = PROGRAM, self.bench.work
        words = {"SAVE": f"{program} save key {trees.NAME}", "PIPE": f"{program} save - {trees.NAME}",
                 "RESTORE": f"{program} restore --fail-on-miss -C {work}/restored key",
                 "UNPACK": f"{program} restore -C {work}/restored -", "WORK": str(work)}
        return "".join(f"{name}={shlex.quote(value)}; " for name, value in words.items()) + f"exec 2>&1; {line}"

    def prepare(self, tree: str, what: Run) -> None:
        self.stores["fast" if what.store == "failing" else what.store].delete(OBJECT)
        emptied(self.bench.work / "restored")
        if what.store == "failing":
            with open(self.bench.work / "relay/rules", "a") as rules:
                rules.write("reset\0\0nth=1\0status=503\0header=Retry-After: 1\0\0")
        if what.saved_with is not None:
            timed(self.bench, self.stores[what.store], shell(self.command(f"$SAVE {what.saved_with}")),
                  self.trees[tree].parent)

    def time(self, tree: str, what: Run) -> Series:
        series = self.timed.setdefault(f"{tree} {what}", Series())
        while len(series) < self.bench.runs:
            self.prepare(tree, what)
            series.append(timed(self.bench, self.stores[what.store], shell(self.command(what.line)),
                                self.trees[tree].parent))
        return series


def follow(course: Course, case: Case) -> list[str]:
    before = course.time(case.tree, case.before)
    given = re.search(case.advice, before.typical.output)
    if not given:
        progress(f"{case.situation}: expected {case.advice!r} in {before.typical.output}")
        return [case.situation, case.advice, seconds(before.elapsed), "", "**not given**"]
    after = course.time(case.tree, replace(case.after, line=case.after.line.format(*given.groups())))
    ratio = after.elapsed / before.elapsed
    progress(f"{case.situation}, {given[0]}: {before.elapsed:.2f} s, then {after.elapsed:.2f} s")
    return [case.situation, given[0].rstrip(","), seconds(before.elapsed), seconds(after.elapsed),
            f"{ratio:.2f}" if ratio < 1 else f"**{ratio:.2f}**"]


def advice(bench: Bench) -> None:
    """each piece of advice: a run that gets it, and the same run having followed it"""
    if CORES < 2:
        sys.exit("advice about cores and workers cannot be followed on one core")
    with ExitStack() as stack:
        course = Course(bench, stack)
        rows = [follow(course, case) for case in cases()]
    table(f"Following the advice, on {bench.medium}", "Situation | Advice | Before | After | Ratio", rows)
