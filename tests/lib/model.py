"""Random trees on disk, and what a restore should make of them. Names are bytes; the root is b"."."""

import dataclasses
import os
import random
import stat
import subprocess
import zlib

FRAME = 64 * 1024
NOBODY = 65534
SECOND = 10**9

# Few, so that two trees collide often.
TOPS = [b"a", b"b", b"c d"]
NAMES = TOPS + [b"a.b", b"a-b", b"x.tmp", b"y.log", b"skip", b"tree", b".hidden", b"-dash", b"new\nline", b"\xff\xfe",
                b"caf\xc3\xa9", b"cafe\xcc\x81", b"[x]*?", b"back\\slash", b"trailing ", b"n" * 100, b"N" * 255]
TIMES = [0, 1, -1, -SECOND, -86400 * SECOND - 250, 2**31 * SECOND, 2**33 * SECOND + 999999999]


@dataclasses.dataclass(frozen=True)
class Node:
    """None stands for any value. Names with one `inode` are hard links."""
    kind: str
    mode: int | None = None
    mtime: int | None = None
    content: object = None
    sparse: bool | None = None
    inode: object = None


def parent(name):
    return os.path.dirname(name) or b"."


def above(name):
    """The directories that hold a name, nearest first."""
    return [] if name == b"." else [parent(name), *above(parent(name))]


def within(name, top):
    return top in (name, b".") or name.startswith(top + b"/")


def is_directory(tree, name):
    return name in tree and tree[name].kind == "d"


def snapshot(root):
    tree = {}

    def add(name):
        path = os.path.join(root, name) if name != b"." else root
        status = os.lstat(path)
        kind, mode = stat.filemode(status.st_mode)[0], stat.S_IMODE(status.st_mode)
        shut = kind != "l" and mode & 0o500 != 0o500 and os.geteuid() != 0
        content = os.readlink(path) if kind == "l" else None
        if shut:
            os.chmod(path, mode | 0o500)
        if kind == "-":
            with open(path, "rb") as file:
                content = (status.st_size, zlib.crc32(file.read()))
        sparse = status.st_size > 8 * FRAME and status.st_blocks * 512 < status.st_size // 2
        tree[name] = Node(kind, mode, status.st_mtime_ns, content, sparse, (root, status.st_ino))
        for child in sorted(os.listdir(path)) if kind == "d" else []:
            add(os.path.normpath(os.path.join(name, child)))
        if shut:
            os.chmod(path, mode)

    if os.path.lexists(root):
        add(b".")
    return tree


def differences(wanted, got):
    def first_names(tree):
        first = {}
        return {name: first.setdefault(tree[name].inode or name, name) for name in sorted(tree)}

    found = [f"{name} is missing" for name in wanted if name not in got]
    found += [f"{name} should not be there" for name in got if name not in wanted]
    wanted_links, got_links = first_names(wanted), first_names(got)
    for name in sorted(wanted.keys() & got.keys()):
        for field in "kind", "mode", "mtime", "content", "sparse":
            right, actual = getattr(wanted[name], field), getattr(got[name], field)
            if right not in (None, actual):
                found.append(f"{name} has the {field} {actual}, not {right}")
        if wanted_links[name] != got_links[name]:
            found.append(f"{name} is one file with {got_links[name]}, not with {wanted_links[name]}")
    return found


def remove(root):
    if not os.path.lexists(root):
        return
    if os.path.islink(root) or not os.path.isdir(root):
        return os.unlink(root)
    os.chmod(root, 0o700)
    for child in os.listdir(root):
        remove(os.path.join(root, child))
    os.rmdir(root)


def give_away(root):
    for name in snapshot(root):
        if os.lstat(os.path.join(root, name)).st_uid != NOBODY:
            os.lchown(os.path.join(root, name), NOBODY, NOBODY)


class Grower:
    """Makes a random tree. With `readable`, its owner can read all of it."""

    def __init__(self, dice, readable, outside=b"/nowhere"):
        self.dice, self.readable, self.outside = dice, readable, outside
        self.linkable, self.stamps = [], []

    def grow(self, root):
        self.directory(root, 0)
        for path, mode, mtime in self.stamps:
            os.utime(path, ns=(0, mtime), follow_symlinks=False)
            if mode is not None:
                os.chmod(path, mode)
        os.chmod(root, 0o755)

    def stamp(self, path, usual, needed):
        dice = self.dice
        mode = usual and dice.choice([usual, usual, usual & 0o555, dice.randrange(0o1000)])
        mtime = dice.choice(TIMES) if dice.random() < 0.3 else dice.randrange(2**31 * SECOND)
        self.stamps.append((path, mode | needed if usual and self.readable else mode, mtime))

    def directory(self, path, depth):
        dice = self.dice
        os.mkdir(path)
        names = TOPS + dice.sample(NAMES[3:], 1) if depth == 0 else dice.sample(NAMES, dice.randrange(12 // depth))
        if depth == 1 and dice.random() < 0.1:
            names += [b"%d" % number for number in range(dice.randrange(100, 300))]
        for name in names:
            child, roll = os.path.join(path, name), dice.random()
            if roll < (0.8 if depth == 0 else 0.3) and depth < 5 and not name.isdigit():
                self.directory(child, depth + 1)
            elif roll > 0.88 and self.linkable:
                os.link(dice.choice(self.linkable), child, follow_symlinks=False)
            elif 0.74 < roll < 0.76 and depth > 0:
                os.mkfifo(child)
            elif 0.6 < roll < 0.74:
                os.symlink(dice.choice([b".", b"..", b"t/" * 150, self.outside, dice.choice(NAMES)]), child)
                self.leaf(child, None)
            else:
                self.file(child, small=name.isdigit())
                self.leaf(child, 0o644)
        self.stamp(path, 0o755, 0o500)

    def leaf(self, path, mode):
        self.linkable.append(path)
        self.stamp(path, mode, 0o400)

    def file(self, path, small):
        dice = self.dice
        roll = 1 if small else dice.random()
        with open(path, "wb") as file:
            if roll < 0.06:
                size = 16 * FRAME + dice.choice([0, 1, 4095])
                for _ in range(dice.randrange(4)):
                    file.seek(dice.choice([0, size - 1, dice.randrange(size)]))
                    file.write(dice.randbytes(dice.choice([1, 4096, FRAME + 1])))
                file.truncate(size)
            elif roll < 0.25:
                # A frame also holds the file's header, and the first frames are an eighth, a quarter and a half.
                edge = FRAME * dice.choice([1, 2, 4, 7, 8, 8, 16, 24]) // 8
                file.write(dice.randbytes(edge - dice.choice([-1, 0, 1, 512, dice.randrange(2100, 2600)])))
            else:
                file.write((dice.randbytes(7) * 200)[:dice.choice([0, 1, 511, 512, 513, dice.randrange(1400)])])


def restored(before, archive, targets, spared=None):
    """What merging `targets` of `archive` makes of `before`. `spared` asks for --clean, and says what it leaves."""
    after = dict(before)
    for target in targets:
        incoming = {name: node for name, node in archive.items() if within(name, target)}
        if not incoming:
            continue
        old = {name: after.pop(name) for name in list(after) if within(name, target)}
        for name, node in old.items():
            holders = [holder for holder in above(name) if within(holder, target)]
            if name in incoming or any(holder in incoming and incoming[holder].kind != "d" for holder in holders):
                continue
            if not spared or spared(old, name):
                after[name] = node
                for holder in holders:
                    after.setdefault(holder, dataclasses.replace(old[holder], mtime=None))
        after.update(incoming)
        if not (is_directory(old, target) and is_directory(incoming, target)):
            for holder in above(target):
                was = after.get(holder, Node("d"))
                after[holder] = dataclasses.replace(was, mtime=None)
                if holder in before:
                    break
    return after


def run(arguments, unprivileged=False, **options):
    """Runs a program; a hang is an exception."""
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if unprivileged else {}
    return subprocess.run(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, timeout=60, **user, **options)


def expect(condition, *complaint):
    if not condition:
        raise AssertionError("\n".join(map(str, complaint)))


def expect_status(result, *statuses):
    expect(result.returncode in statuses, result.args, f"ended with {result.returncode}, not {statuses}",
           result.stderr.decode(errors="replace"))


def expect_tree(wanted, got, *context):
    found = differences(wanted, got)
    expect(not found, *context, *found[:10])


def dice_for(*seed):
    return random.Random(" ".join(map(str, seed)))
