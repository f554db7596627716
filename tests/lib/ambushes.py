"""ambushes.py kill|signal|starve TOOLS SEED COUNT: strikes each kind of job at COUNT of its moments, or at all.

`kill` is SIGKILL and `signal` is SIGTERM or SIGINT, before a file call; `starve` fails an allocation.
"""

import collections
import dataclasses
import os
import signal
import sys
import time

import model
from model import expect, expect_status, expect_tree, run, within

PATHS = [b"a", b"b"]
MARKER, STAGE_DIR = b".cachepipe-incomplete", b".cachepipe-stage-"
TALLY = os.path.abspath("tally")


def plant(root, version):
    """Two versions of a tree collide in every way."""
    old = version == 1
    dice = model.dice_for(version)
    for name in "a/shut/deep", "a/changes-kind/d" if old else "a/new/d", "b":
        os.makedirs(f"{root}/{name}")
    files = {"a/large": 100000, "a/shut/deep/f": 10, f"a/shut/only-{version}": 5, "b/f": 600, "b/g": 0,
             "a/new" if old else "a/changes-kind": 20}
    for name, size in files.items():
        with open(f"{root}/{name}", "wb") as file:
            file.write(dice.randbytes(size))
    os.truncate(f"{root}/b/f", 50000)
    os.link(f"{root}/a/large", f"{root}/a/shut/link")
    os.symlink(f"to-{version}", os.fsencode(root) + b"/b/caf\xc3\xa9")
    with open(f"{root}/b/same", "w") as file:
        file.write("in both versions")
    for name in "a/shut/deep", "a/shut", "b":
        os.chmod(f"{root}/{name}", 0o555)
    for name in model.snapshot(root.encode()):
        os.utime(os.path.join(root.encode(), name), ns=(0, version * 1234567891), follow_symlinks=False)
    os.utime(f"{root}/b/same", (0, 0))


def part(tree, path):
    return {name: node for name, node in tree.items() if within(name, path)}


def loosely(tree):
    """A kill can fall between a change to a PATH's own directory and the return of its mode and time."""
    return {name: dataclasses.replace(node, mode=None, mtime=None) if name in PATHS else node
            for name, node in tree.items()}


def cachepipe(command, *arguments, **options):
    return run(["cachepipe", command, "--frame-size=64K" if command == "save" else "--fail-on-miss", "--workers=2",
                *arguments, *PATHS], **options)


class Job:
    def __init__(self, how, tools):
        self.how, self.library = how, f"{tools}/{'starve' if how == 'starve' else 'ambush'}.so"

    def strike(self, moment):
        """Runs the job, and gives its result and the tally."""
        self.signal = signal.SIGKILL if self.how == "kill" else (signal.SIGTERM, signal.SIGINT)[moment % 2]
        self.prepare()
        model.remove(TALLY)
        start = time.monotonic()
        result = self.start(env={**os.environ, "LD_PRELOAD": self.library, "AMBUSH_AT": str(moment),
                                 "AMBUSH_SIGNAL": str(int(self.signal)), "AMBUSH_TALLY": TALLY})
        expect(time.monotonic() - start < 10, "it took its time")
        with open(TALLY) as file:
            return result, file.read()

    def trial(self, moment):
        result, tally = self.strike(moment)
        # Short of memory, cachepipe may stop and libarchive may crash, which must do no more harm than a kill.
        # That our own code never does is for tests/unit/job/faults.c to show.
        crashed = result.returncode < 0 or any(
            words in result.stderr for words in (b"Fatal Internal Error in libarchive", b"so stopping at once"))
        self.killed = self.how == "kill" or (self.how == "starve" and crashed)
        if tally != "sprung":
            expect_status(result, 0)
        elif self.how == "starve":
            expect_status(result, 0, 1, 4, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGSEGV)
            expect(result.returncode <= 0 or result.stderr, "it failed without a word")
        else:
            expect_status(result, -self.signal)
        return self.check(result) + " after a crash" * (self.killed and self.how == "starve")


class Save(Job):
    name = "save"

    def prepare(self):
        model.remove("other")

    def start(self, **options):
        return cachepipe("save", "-C", "from", "--store=other", "key", **options)

    def check(self, result):
        left = os.listdir("other") if os.path.exists("other") else []
        expect(self.killed or left in ([], ["key.tar.zst"]), "it left", left)
        if result.returncode >= 0 and not self.killed:
            expect(bool(left) == (result.returncode == 0), f"it ended with {result.returncode} and left {left}")
        published = "key.tar.zst" in left
        if not published:
            expect_status(self.start(), 0)
        with open("other/key.tar.zst", "rb") as got, open("store/key.tar.zst", "rb") as wanted:
            expect(got.read() == wanted.read(), "the archive is not the whole one")
        return "whole" if published else "untouched"


class IncrementalSave(Job):
    """It replaces its own parent, of which so little is left that it takes a second pass."""
    name = "incremental save"

    def __init__(self, how, tools):
        super().__init__(how, tools)
        plant("earlier", 1)
        expect_status(self.start(source="earlier", store="parent"), 0)
        self.trees = {"untouched": model.snapshot(b"earlier"), "whole": model.snapshot(b"from")}

    def prepare(self):
        for name in "other", "state":
            model.remove(name)
        run(["cp", "-a", "parent", "other"], check=True)

    def start(self, source="from", store="other", **options):
        return cachepipe("save", "--incremental", "--update", "--state-dir=state", "-C", source, f"--store={store}",
                         "key", **options)

    def restored(self):
        model.remove("to")
        expect_status(cachepipe("restore", "-C", "to", "--store=other", "--state-dir=elsewhere", "key"), 0)
        found = model.snapshot(b"to")
        return next((state for state, tree in self.trees.items()
                     if not any(model.differences(part(tree, path), part(found, path)) for path in PATHS)), "wrong")

    def check(self, result):
        state = self.restored()
        expect(state != "wrong", "the key holds neither tree")
        if result.returncode >= 0 and not self.killed:
            expect((state == "whole") == (result.returncode == 0), f"it ended with {result.returncode}, and is {state}")
        expect_status(self.start(), 0)
        expect(self.restored() == "whole", "the next save did not store the tree")
        return state


class Restore(Job):
    def __init__(self, how, tools, name, key, over):
        super().__init__(how, tools)
        self.name, self.key, self.over = name, key, over
        self.archive = model.snapshot(b"from")

    def prepare(self):
        for name in "to", "state":
            model.remove(name)
        os.mkdir("to")
        if self.over:
            plant("to", 1)
        self.before = model.snapshot(b"to")
        self.whole = model.restored(self.before, self.archive, PATHS)

    def start(self, **options):
        return cachepipe("restore", "-C", "to", "--store=store", "--state-dir=state", self.key, **options)

    def check_state(self, result):
        """Each PATH is as it was, or whole, or marked. Gives the one of those that sums the destination up."""
        found = model.snapshot(b"to")
        visible = {name: node for name, node in found.items() if STAGE_DIR not in name}
        expect(self.killed or visible == found, "it left its staging behind")
        fit = loosely if self.killed else dict
        states = set()
        for path in PATHS:
            if path + b"/" + MARKER in found:
                states.add("marked")
            elif not model.differences(fit(part(self.before, path)), part(visible, path)):
                states.add("untouched")
            else:
                expect_tree(fit(part(self.whole, path)), part(visible, path), "it is half restored, and unmarked")
                states.add("whole")
        state = "marked" if "marked" in states else states.pop() if len(states) == 1 else "whole in one PATH"
        if result.returncode >= 0 and not self.killed:
            expect(state == {0: "whole", 1: "untouched", 4: "marked"}[result.returncode],
                   f"it ended with {result.returncode}, and the destination is {state}", result.stderr)
        expect(self.killed or state != "whole in one PATH", "only one of the PATHs was restored")
        return state

    def check_next_commands(self, marked):
        model.remove("other")
        saved = cachepipe("save", "-C", "to", "--store=other", "key")
        expect_status(saved, 1 if marked else 0)
        if marked:
            expect(b"half restored" in saved.stderr and not os.path.exists("other/key.tar.zst"), saved.stderr)
            expect_status(cachepipe("restore", "-C", "to", "--store=store", "--soft-fail", "absent"), 4)
        elif os.path.exists("other/key.tar.zst"):
            names = run(["tar", "--zstd", "-tf", "other/key.tar.zst"], check=True).stdout
            expect(b".cachepipe" not in names, "a save packed leftovers", names)

    def check(self, result):
        state = self.check_state(result)
        if self.killed or state == "marked":
            self.check_next_commands(state == "marked")
            expect_status(self.start(), 0)
            expect_tree(self.whole, model.snapshot(b"to"), "the next restore did not heal it")
        return state


def spread(dice, moments, count):
    """One from each stretch, so that a few cover all the phases of a job."""
    count = min(count, len(moments))
    return [dice.choice(moments[len(moments) * i // count:len(moments) * (i + 1) // count]) for i in range(count)]


def main():
    how, tools, seed, count = *sys.argv[1:4], int(sys.argv[4])
    plant("from", 2)
    expect_status(cachepipe("save", "-C", "from", "--store=store", "key"), 0)
    expect_status(cachepipe("save", "-C", "from", "--store=store", "--incremental", "--state-dir=state", "packed"), 0)
    run(["tar", "--posix", "--zstd", "-cf", "store/foreign.tar.zst", "-C", "from", *PATHS], check=True)
    for job in (Save(how, tools), IncrementalSave(how, tools),
                Restore(how, tools, "restore into nothing", "key", False),
                Restore(how, tools, "merge", "key", True), Restore(how, tools, "foreign merge", "foreign", True),
                Restore(how, tools, "incremental merge", "packed", True)):
        total = int(job.strike(0)[1])
        outcomes = collections.Counter()
        dice, moments = model.dice_for(seed, how, job.name), range(1, total + 1)
        # Five in six allocations are OpenSSL's, as it starts.
        early = total * 5 // 6 if how == "starve" else 0
        chosen = spread(dice, moments[:early], count // 4) + spread(dice, moments[early:], count)
        for moment in chosen:
            try:
                outcomes[job.trial(moment)] += 1
            except AssertionError as complaint:
                sys.exit(f"{job.name}, at call {moment} of {total}: {complaint}")
        summary = ", ".join(f"{number} {state}" for state, number in sorted(outcomes.items()))
        print(f"# {job.name}: {len(chosen)} of {total} moments: {summary}")


if __name__ == "__main__":
    main()
