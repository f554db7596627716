"""Histories: one cache as a series of jobs left it. Each generation is kept as a tree of its own."""

import json
import os
import random
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from timing import BUILD, CORES, FIRST_RELEASE, HERE, ROOT, Command, emptied, progress, remove, run, shell
from trees import NAME, Tree, fingerprint, prose

# It works in a directory, and yields the cache after each job.
History = Callable[[Path], Iterator[Path]]


def build(command: Command, cwd: Path, **settings: str) -> None:
    """Unlike what is measured, a package manager needs the caller's settings."""
    subprocess.run(command, cwd=cwd, env={**os.environ, **settings}, stdout=subprocess.DEVNULL, check=True)


def node_modules(work: Path) -> Iterator[Path]:
    """Installed afresh each time, after two dependencies changed."""
    package = json.loads((HERE / "package.json").read_text())
    npm = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline", "--loglevel=error"]
    for change in ({}, {"lodash": "4.17.20", "rxjs": "7.8.0"}, {"react": "18.2.0", "react-dom": "18.2.0"}):
        package["dependencies"].update(change)
        (work / "package.json").write_text(json.dumps(package))
        remove(work / "node_modules")
        build(["npm", "install", *npm], work)
        yield work / "node_modules"


def ccache(work: Path) -> Iterator[Path]:
    """Over the last 12 commits that changed cachepipe's source before its first release, each built afresh."""
    commits = run(["git", "rev-list", "--reverse", "-12", FIRST_RELEASE, "--", "src", "include"], ROOT).split()
    for commit in commits:
        run(shell(f"git archive {commit} | tar -xC {emptied(work / 'source')}"), ROOT)
        run(["make", f"-j{CORES}", "CC=ccache cc"], work / "source", {"CCACHE_DIR": str(work / "ccache")})
        yield work / "ccache"


CARGO_TOML = """
[package]
name = "count"
version = "1.0.0"
edition = "2021"

[dependencies]
clap = { version = "4", features = ["derive"] }
regex = "1"
serde = { version = "1", features = ["derive"] }
serde_json = "1"
"""
# Debian's copies of the crates, whose versions do not move from one run to the next.
CARGO_CONFIG = """
[source]
crates-io = { replace-with = "debian" }
debian = { directory = "/usr/share/cargo/registry" }
"""
MAIN_RS = """
use clap::Parser;

#[derive(Parser)]
struct Options { pattern: String, file: std::path::PathBuf }

#[derive(serde::Serialize)]
struct Count { matches: usize }

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = Options::parse();
    let text = std::fs::read_to_string(options.file)?;
    let matches = regex::Regex::new(&options.pattern)?.find_iter(&text).count();
    LINE
    println!("{}", serde_json::to_string(&Count { matches })?);
    Ok(())
}
"""


def cargo(work: Path) -> Iterator[Path]:
    """The debug build of a small program that uses clap, regex and serde, with one line changed each time."""
    (work / "Cargo.toml").write_text(CARGO_TOML)
    (emptied(work / ".cargo") / "config.toml").write_text(CARGO_CONFIG)
    (work / "src").mkdir()
    for job in range(6):
        line = f'eprintln!("{"very " * job}many: {{}}", matches > {job});'
        (work / "src/main.rs").write_text(MAIN_RS.replace("LINE", line))
        build(["cargo", "build", "--quiet"], work, CARGO_TARGET_DIR=str(work / "target"))
        yield work / "target"


def churn(work: Path) -> Iterator[Path]:
    """Made up: 40 jobs, of which each replaces one file in 20, anywhere in a mix of text and random bytes."""
    chance, text, cache = random.Random(4), prose(), emptied(work / "cache")
    for job in range(40):
        for number in chance.sample(range(1000), 50) if job else range(1000):
            size = min(int(chance.lognormvariate(9, 1.5)), 1000000)
            start = chance.randrange(len(text) - size)
            (cache / str(number)).write_bytes(text[start:start + size] if number % 3 else chance.randbytes(size))
        yield cache


HISTORIES: dict[str, History] = {history.__name__: history for history in (node_modules, ccache, cargo, churn)}


def generations(name: str) -> list[Tree]:
    """Makes a history under build/bench, which takes minutes, unless an earlier run left it there."""
    home = BUILD / "bench/histories" / name
    if not home.exists():
        progress(f"making the history of {name}")
        partial, work = emptied(home.with_suffix(".partial")), emptied(home.with_suffix(".work"))
        for number, cache in enumerate(HISTORIES[name](work)):
            parent = emptied(partial / f"{number:02}")
            run(["cp", "-aT", cache, parent / NAME])
            (parent / "fingerprint").write_text(fingerprint(parent))
        remove(work)
        shutil.move(partial, home)
    return [Tree(parent, (parent / "fingerprint").read_text()) for parent in sorted(home.iterdir())]
