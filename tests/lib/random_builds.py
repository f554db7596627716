"""random_builds.py SEED COUNT: COUNT steps of editing, branching, building, saving and restoring, in random order.

make and ninja build the same sources into a cache each. Their compiler is cat, so that what a clean build gives is
known without running one. Any key may be restored over any state of the checkout.
"""

import collections
import glob
import os
import sys
import time

import model
from model import expect, expect_status, run

MAKEFILE = """
OBJECTS := $(patsubst src/%.c,make/%.o,$(sort $(wildcard src/*.c)))
make/app: $(OBJECTS) ; @echo link; cat $(OBJECTS) >$@
make/%.o: src/%.c link.h ; @echo compile; mkdir -p make; cat $^ >$@
"""
NINJA = """
builddir = ninja
rule cat
  command = cat $in >$out
"""
CACHES = ["make", "ninja"]
HEADERS = ["include/one.h", "include/two.h"]


def succeed(*command):
    result = run(list(command))
    expect_status(result, 0)
    return result.stdout.decode() + result.stderr.decode()


def read(name):
    with open(name) as file:
        return file.read()


def write(name, text):
    with open(name, "w") as file:
        file.write(text)


def units():
    return sorted(glob.glob("src/*.c"))


def write_ninja_file():
    objects = {f"ninja/{os.path.basename(unit)}.o": unit for unit in units()}
    write("../build.ninja", NINJA + "".join(f"build {target}: cat {unit} link.h\n" for target, unit in objects.items())
          + f"build ninja/app: cat {' '.join(objects)}\n")


class Project:
    def __init__(self, dice):
        self.dice, self.branches, self.keys = dice, ["main"], {cache: [] for cache in CACHES}
        self.outcomes = collections.Counter()
        for directory in "checkout/src", "checkout/include":
            os.makedirs(directory)
        os.chdir("checkout")
        for name in "src/a.c", "src/b.c", "src/c.c", *HEADERS:
            write(name, f"{name}\n")
        os.symlink(HEADERS[0], "link.h")
        write("Makefile", MAKEFILE)
        write(".gitignore", "/make\n/ninja\n")
        succeed("git", "init", "-q", "-b", "main")
        self.commit()

    def commit(self):
        succeed("git", "add", "-A")
        succeed("git", "commit", "-q", "--allow-empty", "-m", "change")

    def edit(self):
        name = self.dice.choice([*units(), *HEADERS])
        write(name, f"{name} {self.dice.randrange(3)}\n")

    def revert(self):
        succeed("git", "checkout", "-q", "--", ".")

    def reshape(self):
        """What no build notices by itself, and so is followed by a restore or a clean start."""
        unit, other = self.dice.choice(units()), f"src/{self.dice.choice('abcde')}.c"
        change = self.dice.choice(["add", "remove", "rename", "relink"])
        if change == "add":
            write(other, f"{other}\n")
        elif change == "remove" and len(units()) > 1:
            os.remove(unit)
        elif change == "rename":
            os.rename(unit, other)
        else:
            os.remove("link.h")
            os.symlink(self.dice.choice(HEADERS), "link.h")
        self.commit()
        self.start_job()

    def branch(self):
        self.commit()
        if self.dice.random() < 0.3:
            self.branches.append(f"topic-{len(self.branches)}")
            succeed("git", "branch", self.branches[-1], "main")
        succeed("git", "switch", "-q", self.dice.choice(self.branches))
        self.start_job()

    def clone(self):
        self.commit()
        for name in *CACHES, "src", "include", "link.h", "Makefile", ".git/cachepipe-sources":
            succeed("rm", "-rf", name)
        self.revert()
        if self.dice.random() < 0.5:
            succeed("touch", "-h", "-d", "1 hour ago", *units(), *HEADERS, "link.h")

    def start_job(self):
        for cache in self.dice.sample(CACHES, len(CACHES)):
            if self.keys[cache]:
                self.restore_key(cache, self.dice.choice(self.keys[cache]), "--clean")
            else:
                succeed("rm", "-rf", cache)

    def restore_key(self, cache, key, *options):
        log = succeed("cachepipe", "restore", "--sources=.", *options, key, cache)
        expect(key == "absent" or "Sources: " in log, f"{key} was not restored", log)
        self.outcomes["restores that put times back"] += key != "absent" and "not put back" not in log

    def restore(self):
        cache = self.dice.choice(CACHES)
        key = self.dice.choice([*self.keys[cache][-4:], "absent"])
        self.restore_key(cache, key, *self.dice.choice([[], ["--clean"]]))
        if self.dice.random() < 0.5:
            self.build(cache)

    def save(self):
        cache = self.dice.choice(CACHES)
        if os.path.exists(f"{cache}/app"):
            self.keys[cache].append(f"{cache}-{len(self.keys[cache])}")
            succeed("cachepipe", "save", "--sources=.", *self.dice.choice([[], ["--incremental"]]),
                    self.keys[cache][-1], cache)

    def build(self, cache=None):
        cache = cache or self.dice.choice(CACHES)
        write_ninja_file()
        log = succeed("make", "-s") if cache == "make" else succeed("ninja", "-f", "../build.ninja")
        clean = "".join(read(unit) + read("link.h") for unit in units())
        expect(read(f"{cache}/app") == clean, f"{cache} built the wrong program", [read(f"{cache}/app"), clean])
        self.outcomes["builds with nothing to do" if not log or "no work" in log else "builds"] += 1

    def step(self):
        weights = {self.edit: 4, self.revert: 1, self.reshape: 1, self.branch: 2, self.clone: 2, self.restore: 6,
                   self.save: 4, self.build: 4}
        action = self.dice.choices(list(weights), list(weights.values()))[0]
        time.sleep(0.012)  # Two steps within one tick of the clock would fool make itself.
        action()


def main():
    seed, count = sys.argv[1], int(sys.argv[2])
    os.environ.update(CACHEPIPE_STORE=os.path.abspath("store"), GIT_AUTHOR_NAME="Test", GIT_COMMITTER_NAME="Test",
                      EMAIL="test@example.com")
    project = Project(model.dice_for("builds", seed, 0))
    steps = 0
    # A run in which every build compiles shows nothing, so a short one goes on.
    while steps < count or not project.outcomes["builds with nothing to do"]:
        expect(steps < count + 500, "no build was ever spared")
        try:
            project.step()
        except AssertionError as complaint:
            sys.exit(f"seed {seed}, step {steps}: {complaint}")
        steps += 1
    print(f"# {steps} steps:", ", ".join(f"{n} {what}" for what, n in sorted(project.outcomes.items())))


if __name__ == "__main__":
    main()
