"""random_trees.py KIND SEED COUNT: saves random trees, restores them over others, and checks the result.

KIND is native, foreign, or incremental, in which each tree has a random history. Or it is kept, which holds a restore
over a tree that has been meddled with to one into an empty directory; or layered, which does that on overlayfs.
Round N of a seed is the same whatever came before it, and a failure leaves its trees in the working directory.
"""

import dataclasses
import errno
import mmap
import os
import sys
import time

import model
from model import above, expect, expect_status, expect_tree, is_directory, run, within

SOURCE, DESTINATION, OUTSIDE, STORE = (os.path.abspath(name) for name in (b"from", b"to", b"outside", b"store"))
ARCHIVE = STORE + b"/key.tar.zst"

EXCLUDES = {
    "*.tmp": lambda leaf, directory: leaf.endswith(b".tmp"),
    "*.log": lambda leaf, directory: leaf.endswith(b".log"),
    "skip/": lambda leaf, directory: leaf == b"skip" and directory,
}


def pax_time(mtime):
    """libarchive and GNU tar disagree on which way the fraction of a negative time counts."""
    return mtime if mtime >= 0 or mtime % model.SECOND == 0 else None


# Each packer, and what it keeps of a time.
PACKERS = [
    (["tar", "--posix", "--sparse"], pax_time),
    (["tar", "--format=gnu", "--sparse"], lambda mtime: mtime - mtime % model.SECOND),
    # It cuts some names of sparse files short.
    (["bsdtar", "--format=pax", "--no-read-sparse"], lambda mtime: mtime),
]


def is_excluded(excludes, tree, name):
    return any(EXCLUDES[rule](os.path.basename(part), is_directory(tree, part))
               for rule in excludes for part in [name, *above(name)])


def without(excludes, tree):
    return {name: node for name, node in tree.items() if node.kind != "p" and not is_excluded(excludes, tree, name)}


def outermost(names):
    return [name for name in set(names) if not any(within(name, other) for other in set(names) - {name})]


def spelled(names):
    return [b"./" + name for name in names]


class Round:
    generations, may_pipe = 1, True

    def __init__(self, dice):
        self.dice = dice
        root = os.geteuid() == 0
        self.saver_is_nobody, self.restorer_is_nobody = (root and dice.random() < odds for odds in (0.3, 0.6))
        self.may_read_all = root and not self.saver_is_nobody
        self.save_excludes = []

    def some_excludes(self):
        return self.dice.sample(sorted(EXCLUDES), self.dice.choice([0, 0, 1, 2]))

    def some_names(self, tree):
        plain = [name for name in tree if name != b"." and not set(name) & set(b"[*?\\")]
        shallow = [name for name in plain if name.count(b"/") < self.dice.choice([1, 2, 9])]
        return self.dice.sample(shallow, min(len(shallow), self.dice.randint(1, 3)))

    def resources(self):
        dice = self.dice
        return ["--store", STORE, "--workers", str(dice.choice([1, 2, 3, 8])), "--memory", dice.choice(["16M", "256M"]),
                "--staging", dice.choice(["memory", "file"]), "--spill-dir", STORE]

    def prepare(self):
        for path in SOURCE, DESTINATION, OUTSIDE, STORE:
            model.remove(path)
        for path in OUTSIDE, STORE:
            os.mkdir(path)
            os.chmod(path, 0o777)
        model.Grower(self.dice, not self.may_read_all).grow(SOURCE)
        if self.dice.random() < 0.75:
            model.Grower(self.dice, False, OUTSIDE).grow(DESTINATION)
        else:
            os.mkdir(DESTINATION)
        if self.saver_is_nobody:
            model.give_away(SOURCE)
        if self.restorer_is_nobody:
            model.give_away(DESTINATION)

    def finish(self):
        pass

    def choose_saved(self, source):
        """A PATH that is a symlink would be followed."""
        named = self.some_names({name: node for name, node in source.items() if node.kind != "l"})
        return named if named and self.dice.random() < 0.7 else [b"."]

    def save(self):
        """Gives the saved paths, and the entries."""
        self.save_excludes = self.some_excludes()
        source = without(self.save_excludes, model.snapshot(SOURCE))
        paths = self.choose_saved(source)
        archives = []
        for key in "key", "again":
            excludes = [f"--exclude={rule}" for rule in self.save_excludes]
            expect_status(run(["cachepipe", "save", "-C", SOURCE, "--frame-size=64K", *self.resources(), *excludes,
                               key, *spelled(paths)], self.saver_is_nobody), 0)
            with open(os.path.join(STORE, key.encode() + b".tar.zst"), "rb") as file:
                archives.append(file.read())
        expect(archives[0] == archives[1], "two saves of one tree differ")
        return outermost(paths), {name: dataclasses.replace(node, inode=(path, node.inode))
                                  for path in outermost(paths) for name, node in source.items() if within(name, path)}

    def pack(self):
        """The same with another tool."""
        source = without([], model.snapshot(SOURCE))
        paths = [b"."] if self.dice.random() < 0.4 else [name for name in source if name.count(b"/") == 0][1:]
        packer, kept = self.dice.choice(PACKERS)
        compression = self.dice.choice([[], ["--gzip"], ["--zstd"]])
        archive = {name: dataclasses.replace(node, mtime=kept(node.mtime), sparse=node.sparse and "--sparse" in packer)
                   for name, node in source.items() if any(within(name, path) for path in paths)}
        operands = spelled(paths)
        if paths != [b"."] and self.dice.random() < 0.5:
            operands = ["--no-recursion", *spelled(self.dice.sample(list(archive), len(archive)))]
        expect_status(run([*packer, *compression, "-cf", ARCHIVE, "-C", SOURCE, *operands]), 0)
        return paths, archive

    def clear_the_way(self, targets, followed):
        """Takes out what the model does not cover: symlinks that would be followed, and shut parents."""
        for target in targets:
            for name in [*reversed(above(target)), target]:
                path = os.path.normpath(os.path.join(DESTINATION, name))
                if os.path.islink(path):
                    if followed:
                        os.unlink(path)
                elif name != target and os.path.isdir(path):
                    os.chmod(path, 0o755)

    def choose_paths(self, saved, archive, native):
        if self.dice.random() < 0.4:
            return []
        if self.dice.random() < 0.5:
            return saved
        # Another tool's hard link may need an entry that has gone by unselected.
        paths = self.some_names(archive)
        inodes = {node.inode for name, node in archive.items() if any(within(name, path) for path in paths)}
        crossed = any(node.inode in inodes and not any(within(name, path) for path in paths)
                      for name, node in archive.items())
        return paths if native or not crossed else []

    def restore(self, saved, archive, native):
        dice = self.dice
        excludes = self.some_excludes()
        if not native and {node.inode for node in without(excludes, archive).values()} & {
                node.inode for name, node in archive.items() if is_excluded(excludes, archive, name)}:
            excludes = []
        paths = self.choose_paths(saved, archive, native)
        targets = outermost(paths or saved)
        if any(is_excluded(excludes, archive, target) for target in targets):
            excludes = []
        archive = without(excludes, archive)
        clean = bool(paths) and b"." not in paths and dice.random() < 0.5
        named = native or bool(paths)
        self.clear_the_way(paths or saved, followed=named)

        options = [*self.resources(), *(f"--exclude={rule}" for rule in excludes), *["--clean"] * clean]
        key, piped = "key", None
        if self.may_pipe and dice.random() < 0.25:
            with open(ARCHIVE, "rb") as file:
                key, piped = "-", file.read()
        elif native and dice.random() < 0.6:
            options += ["--split", dice.choice(["auto", "0", "1", f"{dice.random():.3f}"]),
                        "--split-granularity", str(dice.choice([1, 1, 4]))]
        before = model.snapshot(DESTINATION)
        result = run(["cachepipe", "restore", "-C", DESTINATION, "--fail-on-miss", *options, key, *spelled(paths)],
                     self.restorer_is_nobody, input=piped, umask=dice.choice([0o022, 0o077, 0]))

        def spared(tree, name):
            return is_excluded(excludes + self.save_excludes, tree, name)

        refused = named and any((is_directory(before, target) and not is_directory(archive, target)) or
                                any(name in before and not is_directory(before, name) for name in above(target))
                                for target in targets)
        expect_status(result, 1 if refused else 0)
        wanted = before if refused else model.restored(before, archive, targets, spared if clean else None)
        expect_tree(wanted, model.snapshot(DESTINATION), result.args)
        expect(not os.listdir(OUTSIDE), result.args, "wrote through a symlink")
        return refused


class History(Round):
    """Each generation edits the tree, replaces the key, and is restored over what the last one left."""
    generations, may_pipe = 4, False

    def __init__(self, dice):
        super().__init__(dice)
        self.restorer_is_nobody = self.saver_is_nobody
        self.save_excludes = self.some_excludes()
        self.paths = None

    def resources(self):
        dice = self.dice
        return [*super().resources(), "--state-dir", STORE + dice.choice([b"/state", b"/state", b"/other-state"]),
                *dice.choice([[], ["--local-cache", STORE + b"/local"]])]

    def edit(self, path, other):
        dice, status = self.dice, os.stat(path)
        change = dice.choice(["mode", "time", "byte", "insertion", "cut", "copy", "link", "rename", "removal"])
        os.chmod(path, 0o644)
        with open(path, "r+b") as file:
            data, place = file.read(), dice.randint(0, max(status.st_size - 1, 0))
            file.seek(place)
            if change == "byte" and data:
                file.write(bytes([data[place] ^ 1]))
            elif change == "insertion":
                file.write(dice.randbytes(dice.choice([1, model.FRAME])) + data[place:])
            elif change == "cut":
                file.truncate()
        # Only the ctime tells of most changes.
        os.chmod(path, 0o400 | dice.randrange(0o1000) if change == "mode" else status.st_mode)
        os.utime(path, ns=(0, status.st_mtime_ns + (change == "time")))
        if change == "copy":
            with open(other, "wb") as file:
                file.write(data)
        elif change == "link":
            os.link(path, other)
        elif change == "rename":
            os.rename(path, other)
        elif change == "removal":
            os.unlink(path)

    def edit_some(self, root):
        tree = model.snapshot(root)
        files = [name for name, node in tree.items() if node.kind == "-" and name not in self.paths and
                 all(tree[holder].mode & 0o700 == 0o700 for holder in above(name))]
        for name in self.dice.sample(files, min(len(files), self.dice.choice([0, 1, 3, 20]))):
            path = os.path.join(root, name)
            self.edit(path, os.path.join(os.path.dirname(path), b"new-%x" % self.dice.getrandbits(64)))
        if self.saver_is_nobody:
            model.give_away(root)

    def save(self):
        if self.paths:
            self.edit_some(SOURCE)
            self.edit_some(DESTINATION)
        source = without(self.save_excludes, model.snapshot(SOURCE))
        self.paths = self.paths or self.choose_saved(source)
        expect_status(run(["cachepipe", "save", "-C", SOURCE, "--incremental", "--frame-size=64K", *self.resources(),
                           self.dice.choice(["--update", "--overwrite"]), "key", *spelled(self.paths),
                           *(f"--exclude={rule}" for rule in self.save_excludes)], self.saver_is_nobody), 0)
        return outermost(self.paths), {name: node for name, node in source.items()
                                       if any(within(name, path) for path in self.paths)}


class Kept(History):
    """Some files stay mapped, and are written to between the saves and restores, which need not move their ctimes."""
    generations = 3

    def __init__(self, dice):
        super().__init__(dice)
        self.saver_is_nobody = self.restorer_is_nobody = False
        self.save_excludes, self.mappings = [], []
        self.format = dice.choice(["--incremental", "--incremental", "--no-incremental"])
        self.options = ["--store", STORE, "--state-dir", STORE + b"/state"]

    def prepare(self):
        for path in SOURCE, DESTINATION, STORE:
            model.remove(path)
        os.mkdir(STORE)
        model.Grower(self.dice, True).grow(SOURCE)
        self.paths = sorted(name for name in model.TOPS if os.path.isdir(os.path.join(SOURCE, name)) and
                            not os.path.islink(os.path.join(SOURCE, name))) or [b"."]
        with open(os.path.join(SOURCE, b"zeros"), "wb") as file:
            file.write(bytes(9 * model.FRAME))
        self.paths += [b"zeros"] * (self.paths != [b"."])

    def finish(self):
        while self.mappings:
            self.mappings.pop().close()

    def edit(self, path, other):
        change, status = self.dice.choice(["map", "map", "attribute", "other"]), os.stat(path)
        if change == "other" or status.st_size == 0:
            return super().edit(path, other)
        os.chmod(path, 0o644)
        with open(path, "r+b") as file:
            if change == "map":
                self.mappings.append(mmap.mmap(file.fileno(), 1))
            else:
                try:
                    os.setxattr(path, "user.note", b"x")
                except OSError as error:
                    expect(error.errno == errno.ENOTSUP, error)
        os.chmod(path, status.st_mode)

    def write_through_mappings(self):
        for mapping in self.mappings:
            if mapping.size() > 0:
                mapping[0] = (mapping[0] + 1) % 256
        # A stamp that is too fresh would not be believed anyway.
        time.sleep(0.015)

    def save(self):
        self.edit_some(SOURCE)
        self.write_through_mappings()
        expect_status(run(["cachepipe", "save", "-C", SOURCE, self.format, "--overwrite", *self.options, "key",
                           *spelled(self.paths)]), 0)
        return self.paths, {name: node for name, node in without([], model.snapshot(SOURCE)).items()
                            if any(within(name, path) for path in self.paths)}

    def restored_in(self, root):
        """What a restore leaves there, of the names that the archive has. Attributes count as content."""
        expect_status(run(["cachepipe", "restore", "-C", root, "--fail-on-miss", *self.options, "key"]), 0)
        return {name: dataclasses.replace(node, content=(node.content, os.listxattr(os.path.join(root, name))
                                                         if node.kind == "-" else None))
                for name, node in model.snapshot(root).items() if name in self.names}

    def restore(self, saved, archive, native):
        if os.path.exists(DESTINATION):
            self.edit_some(DESTINATION)
            if self.dice.random() < 0.3:
                with open(os.path.join(DESTINATION, b"zeros"), "wb") as file:
                    file.truncate(9 * model.FRAME)
        self.write_through_mappings()
        self.names = archive.keys()
        model.remove(OUTSIDE)
        wanted = self.restored_in(OUTSIDE)
        stale = [name for name, node in archive.items() if wanted[name].content[0] != node.content]
        expect(not stale, "the save missed a change to", *stale)
        expect_tree(wanted, self.restored_in(DESTINATION), self.format)
        return False


class Layered(Kept):
    """After the first generation, both trees become the lower layers of overlays."""

    def __init__(self, dice):
        super().__init__(dice)
        self.mounts = []

    def save(self):
        for root in (SOURCE, DESTINATION) if os.path.exists(DESTINATION) and not self.mounts else ():
            super().finish()
            layers = [root + suffix for suffix in (b".lower", b".upper", b".work")]
            for layer in layers:
                model.remove(layer)
            os.rename(root, layers[0])
            for path in root, *layers[1:]:
                os.mkdir(path)
            options = b"lowerdir=%s,upperdir=%s,workdir=%s" % tuple(layers)
            expect_status(run(["mount", "-t", "overlay", "-o", options, "overlay", root]), 0)
            self.mounts.append(root)
        return super().save()

    def finish(self):
        super().finish()
        for root in self.mounts:
            expect_status(run(["umount", root]), 0)


def main():
    kind, seed, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
    entries = restores = refusals = 0
    for number in range(count):
        make_trial = {"incremental": History, "kept": Kept, "layered": Layered}.get(kind, Round)
        trial = make_trial(model.dice_for(kind, seed, number))
        try:
            trial.prepare()
            for _ in range(trial.generations):
                saved, archive = trial.pack() if kind == "foreign" else trial.save()
                for _ in range(2):
                    refusals += trial.restore(saved, archive, kind != "foreign")
                    restores += 1
            trial.finish()
        except AssertionError as complaint:
            sys.exit(f"seed {seed}, round {number}: {complaint}")
        entries += len(archive)
    print(f"# {count} trees of {entries} entries in all; {restores} restores, of which {refusals} rightly refused")


if __name__ == "__main__":
    main()
