"""crowd.py TOOLS SEED COUNT: COUNT rounds of processes that work at once on one tree and one store, and are killed.

Every file says by its mtime, and most by their bytes too, which version of the tree it belongs to. Each kind of
restore has versions of its own, so a tree shows which restores made it. Under root, root and nobody take turns.
"""

import collections
import concurrent.futures
import dataclasses
import os
import signal
import sys
import time

import model
from model import expect, expect_status, expect_tree, run

MARKER = ".cachepipe-incomplete"
PATHS = ["t", "o/*.o"]
PARTS = {
    "rest": [f"t/{folder}f{n}" for folder in ("", "c/", "c/d/", "z/") for n in range(4)],
    "a": [f"t/a/{folder}f{n}" for folder in ("", "x/", "y/") for n in range(4)],
    "b": [f"t/b/f{n}" for n in range(4)],
    "o": [f"o/f{n}.o" for n in range(8)],
}
MARKERS = {"rest": ["t"], "a": ["t", "t/a"], "b": ["t"], "o": ["o"]}


@dataclasses.dataclass
class Kind:
    """A kind of restore."""
    arguments: list[str]
    versions: list[int]
    parts: list[str]


WHOLE = Kind(PATHS, [1, 2, 3], list(PARTS))
CLEAN = Kind(["--clean", *PATHS], WHOLE.versions, WHOLE.parts)
DEEPER = Kind(["t/a"], [4, 5], ["a"])
WITHOUT_B = Kind(["--exclude=b", "t"], [6], ["rest", "a"])
FILES = Kind(["o/*.o"], [7], ["o"])


def content(name, version):
    """Some files are the same in every version, and so are kept."""
    return f"{name} {'' if 'f0' in name else version}\n".encode() * (9000 if name == "t/z/f3" else 1)


def plant(root, version):
    for name in [*(name for names in PARTS.values() for name in names), f"t/c/only-{version}/f"]:
        os.makedirs(os.path.dirname(f"{root}/{name}"), exist_ok=True)
        with open(f"{root}/{name}", "wb") as file:
            file.write(content(name, version))
        os.utime(f"{root}/{name}", (0, version))
    os.link(f"{root}/t/c/f0", f"{root}/t/z/link")


def version_of(root, part):
    """A part that is not half restored is all of one version."""
    versions = {name: int(os.stat(f"{root}/{name}").st_mtime) for name in PARTS[part]}
    expect(len(set(versions.values())) == 1, f"{root} is a mix", versions)
    for name, version in versions.items():
        with open(f"{root}/{name}", "rb") as file:
            expect(file.read() == content(name, version), f"{root}/{name} has the bytes of another version")
    return versions[PARTS[part][0]]


def check_was_a_tree(root):
    rest, a, b, _ = (version_of(root, part) for part in PARTS)
    expect(a == rest or a in DEEPER.versions, f"no tree ever had {rest} with {a} in t/a")
    expect(b == rest or rest in WITHOUT_B.versions, f"no tree ever had {rest} with {b} in t/b")
    expect(os.path.samefile(f"{root}/t/c/f0", f"{root}/t/z/link"), "a hard link came apart")


def is_marked(part):
    return any(os.path.exists(f"tree/{folder}/{MARKER}") for folder in MARKERS[part])


def cachepipe(*arguments, nobody=False, **settings):
    environment = {**os.environ, "CACHEPIPE_STORE": "store", "CACHEPIPE_STATE_DIR": f"state-{nobody}",
                   "CACHEPIPE_WORKERS": "2", "CACHEPIPE_FRAME_SIZE": "64K", **settings}
    return run(["cachepipe", *arguments], nobody, env=environment)


@dataclasses.dataclass
class Actor:
    role: str
    arguments: list[str]
    kind: Kind | None = None
    version: int = 0
    nobody: bool = False
    delay: float = 0
    doom: int = 0
    status: int = 0
    log: str = ""

    def act(self, tools):
        ambush = {"LD_PRELOAD": f"{tools}/ambush.so", "AMBUSH_AT": str(self.doom), "AMBUSH_TALLY": os.devnull,
                  "AMBUSH_SIGNAL": str(int(signal.SIGKILL))}
        time.sleep(self.delay)
        result = cachepipe(*self.arguments, nobody=self.nobody, **(ambush if self.doom else {}))
        self.status, self.log = result.returncode, result.stderr.decode(errors="replace")

    @property
    def was_killed(self):
        return self.doom > 0 and self.status == -signal.SIGKILL


def cast(dice, name, saved):
    role = dice.choices(["restore", "save", "miss", "fetch", "prune"], [10, 6, 1, 1, 1])[0]
    if role == "restore":
        kind = dice.choice([WHOLE, WHOLE, CLEAN, CLEAN, DEEPER, WITHOUT_B, FILES])
        version = dice.choice(kind.versions)
        key = f"{dice.choice(['plain', 'incremental'])}-{version}"
        actor = Actor(role, ["restore", "-C", "tree", "--fail-on-miss", key, *kind.arguments], kind, version)
    elif role == "save":
        actor = Actor(role, ["save", "-C", "tree", *dice.choice([[], ["--incremental"]]), *PATHS])
        actor.arguments.insert(1, f"saved-{name}")
    elif role == "miss":
        actor = Actor(role, ["restore", "-C", "tree", "absent", *PATHS])
    elif role == "fetch":
        actor = Actor(role, ["restore", dice.choice(saved or ["absent"]), "-C", f"fetched/{name}", "--fail-on-miss"])
    else:
        actor = Actor(role, ["prune", "--max-size=1K", "saved-"])
    actor.nobody = dice.random() < 0.5 and os.geteuid() == 0
    actor.delay = dice.random() * 0.02
    actor.doom = dice.randrange(1, 450 if role == "restore" else 100) if dice.random() < 0.25 else 0
    return actor


def judge(actor, may_be_marked, has_pruned):
    """What came of it, which must be what the others allow."""
    if actor.was_killed:
        return "killed"
    if actor.status == 0:
        return "done"
    if actor.role == "save" and actor.status == 1 and "while it was being saved" in actor.log:
        return "outrun by restores"
    if "half restored" in actor.log and may_be_marked and actor.status == {"save": 1, "miss": 4}.get(actor.role):
        return "refused a half-restored tree"
    if actor.role == "fetch" and (actor.status == 3 or (actor.status == 1 and has_pruned and "packs" in actor.log)):
        return "missed"
    raise AssertionError(f"{actor} failed")


class Crowd:
    def __init__(self, tools):
        self.tools, self.outcomes, self.saved = tools, collections.Counter(), []
        for version in range(1, 8):
            plant(f"version-{version}", version)
            for key, options in ("plain", []), ("incremental", ["--incremental"]):
                expect_status(cachepipe("save", "-C", f"version-{version}", *options, f"{key}-{version}", *PATHS), 0)
        self.heal()

    def heal(self):
        expect_status(cachepipe("restore", "-C", "tree", "--fail-on-miss", "plain-1", *CLEAN.arguments), 0)
        for path in "t", "o":
            wanted = model.snapshot(f"version-1/{path}".encode())
            if path == "o":
                wanted[b"."] = model.Node("d")
            expect_tree(wanted, model.snapshot(f"tree/{path}".encode()), "one more restore did not heal the tree")
        expect(sorted(os.listdir("tree")) == ["o", "t"], "something was left", os.listdir("tree"))
        self.possible = {part: {1} for part in PARTS}

    def check_tree(self, actors, may_be_marked):
        """Each part is what one of the restores made it, unless none of them got to its end."""
        for part in PARTS:
            restores = [actor for actor in actors if actor.kind and part in actor.kind.parts]
            allowed = {actor.version for actor in restores}
            if all(actor.was_killed for actor in restores):
                allowed |= self.possible[part]
            if is_marked(part):
                expect(may_be_marked, f"{part} is marked, and nobody was killed")
                # A marker that spares t/b can be removed by a restore that leaves t/b as this round made it.
                self.possible[part] = allowed
                continue
            version = version_of("tree", part)
            expect(version in allowed, f"{part} is of {version}, not one of {allowed}")
            self.possible[part] = {version}

    def check_archives(self, actors, has_pruned):
        for actor in actors:
            if actor.role == "fetch" and actor.status == 0:
                check_was_a_tree(actor.arguments[3])
            elif actor.role == "save":
                key = actor.arguments[1]
                result = cachepipe("restore", "-C", f"fetched/{key}", "--fail-on-miss", key)
                expect_status(result, *([0, 3] if has_pruned or actor.was_killed else [3 if actor.status else 0]))
                if result.returncode == 0:
                    check_was_a_tree(f"fetched/{key}")
                    self.saved = [*self.saved[-3:], key]
                    self.outcomes["archives", "checked"] += 1
        model.remove("fetched")

    def play(self, dice, number):
        actors = [cast(dice, f"{number}-{n}", self.saved) for n in range(dice.randint(3, 6))]
        was_marked = any(map(is_marked, PARTS))
        with concurrent.futures.ThreadPoolExecutor(len(actors)) as pool:
            list(pool.map(lambda actor: actor.act(self.tools), actors))
        may_be_marked = was_marked or any(actor.kind and actor.was_killed for actor in actors)
        has_pruned = any(actor.role == "prune" for actor in actors)
        try:
            for actor in actors:
                self.outcomes[actor.role, judge(actor, may_be_marked, has_pruned)] += 1
            self.check_tree(actors, may_be_marked)
            self.check_archives(actors, has_pruned)
        except (AssertionError, OSError) as complaint:
            raise AssertionError("\n".join(map(str, [complaint, *actors]))) from None
        if dice.random() < 0.1:
            self.heal()


def main():
    tools, seed, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
    os.umask(0)
    os.chmod(".", 0o777)
    crowd = Crowd(tools)
    for number in range(count):
        try:
            crowd.play(model.dice_for("crowd", seed, number), number)
        except AssertionError as complaint:
            sys.exit(f"seed {seed}, round {number}: {complaint}")
    crowd.heal()
    expect(crowd.outcomes["archives", "checked"] > 0, "no save got through")
    print(f"# {count} rounds:", ", ".join(f"{n} {role} {what}" for (role, what), n in sorted(crowd.outcomes.items())))


if __name__ == "__main__":
    main()
