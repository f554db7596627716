"""The trees that are saved and restored. The made-up ones are the same on every machine."""

import base64
import functools
import json
import random
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from timing import BUILD, GIB, HERE, MIB, emptied, progress, run, shell

# Every tree has this name, in a directory of its own.
NAME = "tree"

NPM_CONTENT = "_cacache/content-v2"


@dataclass
class Tree:
    parent: Path
    fingerprint: str


def fingerprint(parent: Path) -> str:
    """Covers names, bytes, modes, nanosecond mtimes, link text and hard links, as GNU tar sees them."""
    return run(shell("tar --posix --sort=name --owner=0 --group=0 --numeric-owner"
                     " --pax-option=exthdr.name=x,exthdr.mtime=0,delete=atime,delete=ctime"
                     f" -b 512 -cf - {NAME} | cksum"), parent)


@functools.cache
def prose() -> bytes:
    """Text that compresses about as source code does, and is too long for zstd to see it repeat."""
    chance = random.Random(1)
    words = [chance.randbytes(chance.randint(1, 6)).hex().encode() for _ in range(2000)]
    phrases = [b" ".join(chance.choices(words, k=chance.randint(1, 6))) for _ in range(10000)]
    return b"\n".join(chance.choices(phrases, k=1000000))


def write_files(root: Path, sizes: list[int]) -> None:
    text, offset = memoryview(prose()), 0
    for number, size in enumerate(sizes):
        directory = root / f"{number // 4000}/{number // 40 % 100}"
        if number % 40 == 0:
            directory.mkdir(parents=True)
        with open(f"{directory}/{number}.o", "wb") as file:
            while size:
                written = file.write(text[offset:offset + size])
                size, offset = size - written, (offset + written) % len(text)


def tiny_files(count: int) -> Callable[[Path, float], None]:
    return lambda root, scale: write_files(root, [50 + n * 37 % 400 for n in range(max(int(count * scale), 1))])


def large_files(count: int, size: int) -> Callable[[Path, float], None]:
    return lambda root, scale: write_files(root, [int(size * scale)] * count)


def build_tree(root: Path, scale: float) -> None:
    chance = random.Random(2)
    weights = [chance.lognormvariate(0, 2) for _ in range(int(20160 * scale))]
    unit = 1.26 * GIB * scale / sum(weights)
    write_files(root, [int(weight * unit) for weight in weights])


def noise(root: Path, scale: float) -> None:
    chance = random.Random(3)
    with open(root / "noise", "wb") as file:
        for _ in range(max(int(286 * scale), 1)):
            file.write(chance.randbytes(MIB))


def installed_binaries() -> Iterator[Path]:
    for pattern in ("lib*/gcc/**/*", "lib/llvm*/**/*", "lib/*-linux-gnu/*", "lib64/*", "bin/*"):
        for path in sorted(Path("/usr").glob(pattern)):
            if path.is_file() and not path.is_symlink() and path.stat().st_size >= MIB:
                yield path


def binaries(root: Path, scale: float) -> None:
    room = 598 * MIB * scale
    for number, path in enumerate(installed_binaries()):
        if path.stat().st_size <= room:
            room -= path.stat().st_size
            shutil.copyfile(path, root / f"{number}-{path.name}")


def npm_install(project: Path, cache: Path) -> None:
    """Unlike what is measured, this needs the caller's settings, to reach a registry."""
    subprocess.run(["npm", "install", f"--cache={cache}", "--ignore-scripts", "--no-audit", "--no-fund",
                    "--loglevel=error"], cwd=project, stdout=subprocess.DEVNULL, check=True)


def npm_project() -> Path:
    """The project of package.json, installed once, with npm's cache in its directory `cache`."""
    project = BUILD / "bench/npm"
    if not (project / "node_modules/.package-lock.json").exists() or not (project / "cache").exists():
        shutil.copy(HERE / "package.json", emptied(project))
        npm_install(project, project / "cache")
    return project


def node_modules(root: Path, scale: float) -> None:
    run(["cp", "-aT", npm_project() / "node_modules", root])


def npm_content_name(integrity: str) -> Path:
    """Where below NPM_CONTENT npm keeps the package that a lock file gives this digest."""
    algorithm, _, encoded = integrity.partition("-")
    digest = base64.b64decode(encoded).hex()
    return Path(algorithm, digest[:2], digest[2:4], digest[4:])


def npm_cache(root: Path, scale: float) -> None:
    """What `npm ci` leaves: the packages of the lock file, without the lists of versions that resolving fetched."""
    content = npm_project() / "cache" / NPM_CONTENT
    for package in json.loads((npm_project() / "package-lock.json").read_text())["packages"].values():
        name = npm_content_name(package.get("integrity", ""))
        if (content / name).is_file():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(content / name, root / name)


def go_cache(root: Path, scale: float) -> None:
    cache = BUILD / "bench/go-cache"
    if not cache.exists():
        partial = emptied(cache.with_suffix(".partial"))
        run(["go", "build", "-a", "std"], env={"GOCACHE": str(partial), "CGO_ENABLED": "0"})
        partial.rename(cache)
    run(["cp", "-aT", cache, root])


MAKERS: dict[str, Callable[[Path, float], None]] = {
    "node_modules": node_modules,
    "npm-cache": npm_cache,
    "go-cache": go_cache,
    "binaries": binaries,
    "build": build_tree,
    "noise": noise,
    "text": large_files(1, 381 * MIB),
    "tiny": tiny_files(8000),
    "one-file": tiny_files(1),
    "100k-files": tiny_files(100000),
    "1m-files": tiny_files(1000000),
    "1-gib": large_files(8, GIB // 8),
    "10-gib": large_files(80, GIB // 8),
}


def worn_copy(tree: Tree, destination: Path) -> None:
    """As an earlier restore left it, but for one file in a hundred, which only a restore can put right."""
    run(["cp", "-a", tree.parent / NAME, destination])
    for path in sorted(path for path in destination.rglob("*") if path.is_file() and not path.is_symlink())[::100]:
        path.write_bytes(b"")


def stale_copy(tree: Tree, destination: Path) -> None:
    """The same bytes with other mtimes, as a new install leaves them."""
    run(["cp", "-dR", tree.parent / NAME, destination])


Copier = Callable[[Tree, Path], None]
COPIERS: dict[str, Copier] = {"over": worn_copy, "stale": stale_copy}


def prepare(shelf: Path, name: str, scale: float, given: Path | None) -> Tree:
    """Makes a tree on the shelf, unless an earlier run left the same one. Checking that warms the page cache."""
    parent = shelf / name
    stamp, origin = parent / "made-from", f"{given or scale}\n"
    if not stamp.exists() or stamp.read_text() != origin + fingerprint(parent):
        progress(f"preparing {name}")
        (emptied(parent) / NAME).mkdir()
        if given:
            run(["cp", "-aT", given, parent / NAME])
        else:
            MAKERS[name](parent / NAME, scale)
        stamp.write_text(origin + fingerprint(parent))
    return Tree(parent, stamp.read_text().removeprefix(origin))
