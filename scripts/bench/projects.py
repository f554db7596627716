"""Three small projects for whole jobs. Their own code is generated, and their dependencies are real."""

import hashlib
import json
import shutil
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from timing import BUILD, emptied, run
from trees import NPM_CONTENT, npm_content_name, npm_install

COMMITS = 10

# Most commits change one module. These two change only the README, and this one also changes a dependency.
DOCUMENTATION_COMMITS = (3, 8)
DEPENDENCY_COMMIT = 5

# It is given the commit's number, the registry's directory and its origin, and gives each file's text by name.
Project = Callable[[int, Path, str], dict[str, str]]


def version_of(module: int, commit: int) -> int:
    """Commit N changes module N."""
    return int(0 < module <= commit and module not in DOCUMENTATION_COMMITS)


# npm

NPM_DEPENDENCIES = {"eslint": "8.57.0", "express": "4.19.2", "rxjs": "7.8.1"}


def npm_lock(manifest: dict[str, Any], registry: Path, origin: str) -> str:
    """Has npm resolve the manifest once, and puts the packages that it fetched in the registry."""
    home = BUILD / "bench/npm-jobs"
    project = home / manifest["dependencies"]["lodash"]
    if not (project / "package-lock.json").exists():
        (emptied(project) / "package.json").write_text(json.dumps(manifest))
        npm_install(project, home / "cache")
    lock = json.loads((project / "package-lock.json").read_text())
    for package in (package for path, package in lock["packages"].items() if path):
        content = home / "cache" / NPM_CONTENT / npm_content_name(package["integrity"])
        shutil.copy(content, registry / f"{content.name}.tgz")
        package["resolved"] = f"{origin}/{content.name}.tgz"
    return json.dumps(lock, indent=2)


def npm(commit: int, registry: Path, origin: str) -> dict[str, str]:
    lodash = "4.17.20" if commit < DEPENDENCY_COMMIT else "4.17.21"
    manifest = {"name": "site", "version": "1.0.0", "scripts": {"test": "eslint src && node src/main.js"},
                "dependencies": {**NPM_DEPENDENCIES, "lodash": lodash}}
    files = {"package.json": json.dumps(manifest), "package-lock.json": npm_lock(manifest, registry, origin),
             ".npmrc": f"registry={origin}\naudit=false\nfund=false\nupdate-notifier=false\n",
             ".gitignore": "/node_modules\n",
             ".eslintrc.json": '{"extends": "eslint:recommended", "env": {"node": true}}'}
    for module in range(COMMITS):
        files[f"src/m{module}.js"] = f"module.exports = require('lodash').sum([{version_of(module, commit)}]);\n"
    values = ", ".join(f"require('./m{module}')" for module in range(COMMITS))
    files["src/main.js"] = f"require('express');\nconsole.log(require('lodash').VERSION, {values});\n"
    return files


# Cargo

DEBIAN_CRATES = Path("/usr/share/cargo/registry")


def index_dependencies(manifest: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for target, tables in [(None, manifest), *manifest.get("target", {}).items()]:
        for kind, heading in (("normal", "dependencies"), ("build", "build-dependencies")):
            for name, given in tables.get(heading, {}).items():
                wanted = given if isinstance(given, dict) else {"version": given}
                yield {"name": name, "package": wanted.get("package"), "req": wanted.get("version", "*"),
                       "features": wanted.get("features", []), "optional": wanted.get("optional", False),
                       "default_features": wanted.get("default-features", True), "target": target, "kind": kind}


def publish_crates(registry: Path, origin: str) -> None:
    """Makes a sparse registry of Debian's crates, whose versions do not move from one run to the next."""
    (registry / "config.json").write_text(json.dumps({"dl": origin + "/{crate}-{version}.crate"}))
    for source in sorted(DEBIAN_CRATES.iterdir()):
        manifest = tomllib.loads((source / "Cargo.toml").read_text())
        name, version = manifest["package"]["name"], manifest["package"]["version"]
        crate = registry / f"{name}-{version}.crate"
        run(["tar", "-czhf", crate, f"--transform=s,^[^/]*,{crate.stem},", source.name], DEBIAN_CRATES)
        folder = {1: "1", 2: "2", 3: f"3/{name[0]}"}.get(len(name), f"{name[:2]}/{name[2:4]}")
        (registry / folder).mkdir(parents=True, exist_ok=True)
        with open(registry / folder / name, "a") as index:
            print(json.dumps({"name": name, "vers": version, "deps": list(index_dependencies(manifest)),
                              "features": manifest.get("features", {}),
                              "cksum": hashlib.sha256(crate.read_bytes()).hexdigest()}), file=index)


def rust_module(module: int, version: int) -> str:
    functions = "".join(
        f"fn f{n}(words: &[&str]) -> usize {{\n"
        f"    words.iter().map(|word| word.len() * {n + module}).filter(|size| size % 3 > 0).sum()\n}}\n"
        for n in range(15))
    calls = " + ".join(f"f{n}(words)" for n in range(15))
    return f"{functions}pub fn value(words: &[&str]) -> usize {{ {calls} + {version} }}\n"


def cargo(commit: int, registry: Path, origin: str) -> dict[str, str]:
    if commit == 0:
        publish_crates(registry, origin)
    added = "" if commit < DEPENDENCY_COMMIT else 'strsim = "0.10"\n'
    values = ", ".join(f"m{module}::value(&words)" for module in range(COMMITS))
    return {
        "Cargo.toml": '[package]\nname = "count"\nversion = "1.0.0"\nedition = "2021"\n\n'
                      f'[dependencies]\nregex = "1"\nserde_json = "1"\n{added}',
        ".cargo/config.toml": '[source]\ncrates-io = { replace-with = "local" }\n'
                              f'local = {{ registry = "sparse+{origin}/" }}\n',
        ".gitignore": "/target\n",
        "src/main.rs": "".join(f"mod m{module};\n" for module in range(COMMITS)) + "fn main() {\n"
                       '    let words: Vec<_> = regex::Regex::new(" +").unwrap().split("a few  words").collect();\n'
                       f'    println!("{{}}", serde_json::json!([{values}]));\n}}\n',
        **{f"src/m{module}.rs": rust_module(module, version_of(module, commit)) for module in range(COMMITS)}}


# C

C_MODULES, C_FUNCTIONS = 40, 20

MAKEFILE = """\
OBJECTS := $(patsubst src/%.c,build/%.o,$(wildcard src/*.c))
build/program: $(OBJECTS)
\t$(CC) -o $@ $^
build/%.o: src/%.c
\t@mkdir -p build
\t$(CC) -O2 -g -MMD -c -o $@ $<
-include $(OBJECTS:.o=.d)
"""


def c_module(module: int, version: int) -> str:
    # One module in four includes the header that stands for a dependency.
    text = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"
    text += '#include "library.h"\n' if module % 4 == 0 else "#define SEED 1\n"
    for n in range(C_FUNCTIONS):
        text += (f"unsigned m{module}_{n}(unsigned x)\n{{\n\tchar text[64];\n\n"
                 f"\tfor (unsigned i = 0; i < {n + 9}; i++) {{\n"
                 f'\t\tsnprintf(text, sizeof(text), "%u", x ^ i * {module + n});\n'
                 f"\t\tfor (char *at = text; *at; at++)\n\t\t\tx = x % {n + 3} ? x * 33 + *at : x / 7 + strlen(at);\n"
                 "\t}\n\treturn x;\n}\n")
    calls = " + ".join(f"m{module}_{n}(SEED)" for n in range(C_FUNCTIONS))
    return f"{text}unsigned m{module}(void) {{ return {calls} + {version}; }}\n"


def c(commit: int, registry: Path, origin: str) -> dict[str, str]:
    calls = "".join(f'\tunsigned m{module}(void);\n\tprintf("%u ", m{module}());\n' for module in range(C_MODULES))
    return {"Makefile": MAKEFILE, ".gitignore": "/build\n",
            "src/library.h": f"#define SEED {1 if commit < DEPENDENCY_COMMIT else 2}\n",
            "src/main.c": f"#include <stdio.h>\nint main(void)\n{{\n{calls}}}\n",
            **{f"src/m{module}.c": c_module(module, version_of(module, commit)) for module in range(C_MODULES)}}
