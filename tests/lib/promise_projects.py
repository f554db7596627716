"""The projects of promise.py. Each reads its inputs in the ways that are known to fool a restored build.

A project's program writes out/shown, with words such as source=2 and tag=v3. Its test runs check.sh.
"""

import base64
import hashlib
import io
import json
import re
import tarfile
import textwrap
import zipfile

from model import expect


def put(directory, files):
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())


def tarball(top, files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in files.items():
            content = textwrap.dedent(text).encode()
            entry = tarfile.TarInfo(f"{top}/{name}")
            entry.size, entry.mtime = len(content), 10**9
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


class Project:
    """STEPS are keys of commands(). The first comes first, and the others work in any order."""
    STEPS = ["prepare", "build", "test"]

    def __init__(self, history, url):
        self.history, self.inputs, self.url = history, history.inputs, url
        self.registry, self.header = history.top / "registry", history.system / "system.h"

    def has_option(self):
        """An option comes and goes, since one that is dropped is the likeliest to linger."""
        return self.inputs["option"] % 2 == 0

    def work_done(self, log):
        """How much the job compiled, of what a cache could have spared it."""
        return 0

    def check_shown(self, results):
        """A change that the outputs do not show would test nothing."""
        words = results["shown"].decode().split()
        for name, value in {**self.inputs, "option": int(self.has_option())}.items():
            pattern = f"tag=v{value}(-.*)?" if name == "tag" else f"{name}={value}"
            expect(any(re.fullmatch(pattern, word) for word in words), f"the test's own job shows no {pattern}", words)


class C(Project):
    def variables(self):
        return {"CFLAGS": f"-DVARIABLE={self.inputs['variable']}", "CACHEPIPE_CCACHE": "true",
                "CCACHE_STATSLOG": str(self.history.home / "hits")}

    def files(self):
        return {
            ".gitignore": "/build\n/out\n/dep\n",
            "CMakeLists.txt": f"""
                cmake_minimum_required(VERSION 3.16)
                project(app C)
                file(STRINGS undeclared.txt UNDECLARED)
                execute_process(COMMAND git describe OUTPUT_VARIABLE TAG OUTPUT_STRIP_TRAILING_WHITESPACE)
                configure_file(config.h.in config.h)
                add_executable(app main.c config.c system.c dependency.c)
                target_include_directories(app SYSTEM PRIVATE build dep {self.header.parent})
            """,
            "config.h.in": '#cmakedefine01 OPTION\n#define UNDECLARED @UNDECLARED@\n#define TAG "@TAG@"\n',
            "undeclared.txt": f"{self.inputs['undeclared']}\n",
            "config.c": "#include <config.h>\nint option = OPTION, undeclared = UNDECLARED;\nchar tag[] = TAG;\n",
            "system.c": "#include <system.h>\nint header = HEADER, variable = VARIABLE;\n",
            "dependency.c": "#include <dep.h>\nint dependency = DEPENDENCY;\n",
            "main.c": f"""
                #include <stdio.h>
                extern int option, undeclared, header, variable, dependency;
                extern char tag[];
                int main(void) {{
                    printf("source={self.inputs['source']} option=%d undeclared=%d header=%d variable=%d "
                           "dependency=%d tag=%s", option, undeclared, header, variable, dependency, tag);
                }}
            """}

    def publish_and_lock(self):
        version = self.inputs["dependency"]
        put(self.registry, {f"dep-{version}.tgz": tarball("dep", {"dep.h": f"#define DEPENDENCY {version}\n"})})
        put(self.history.origin, {"dep.version": str(version)})

    def commands(self):
        return {"prepare": f"tar xf {self.registry}/dep-$(cat dep.version).tgz && cmake -G Ninja -B build"
                           + " -DOPTION=ON" * self.has_option(),
                "build": "ninja -C build && cp build/app out && build/app >out/shown",
                "test": "ninja -C build && build/app >out/tested && sh check.sh"}

    def work_done(self, log):
        statistics = self.history.home / "hits"
        hits = statistics.read_text().count("_cache_hit") if statistics.exists() else 0
        statistics.unlink(missing_ok=True)
        return log.count("Building C object") - min(hits, log.count("Building C object"))


class Cargo(Project):
    def variables(self):
        return {"VARIABLE": str(self.inputs["variable"]), "CARGO_NET_OFFLINE": "false"}

    def files(self):
        return {
            ".gitignore": "/target\n/out\n",
            "Cargo.toml": f"""
                [package]
                name = "app"
                version = "0.1.0"
                edition = "2021"
                [dependencies]
                dep = {{ git = "file://{self.registry}/dep" }}
                [profile.dev]
                debug = false
                incremental = false
            """,
            "undeclared.txt": str(self.inputs["undeclared"]),
            "build.rs": """
                fn main() {
                    let tag = std::process::Command::new("git").arg("describe").output().unwrap().stdout;
                    println!("cargo:rerun-if-changed=build.rs");
                    println!("cargo:rustc-env=BUILT=undeclared={} variable={} tag={}",
                        std::fs::read_to_string("undeclared.txt").unwrap(), std::env::var("VARIABLE").unwrap(),
                        String::from_utf8_lossy(&tag));
                }
            """,
            "src/main.rs": f"""
                fn main() {{ println!("source={self.inputs['source']} {{}} {{}}", env!("BUILT"), dep::shown()); }}
            """}

    def publish_and_lock(self):
        put(self.registry / "dep", {
            "Cargo.toml": '[package]\nname = "dep"\nversion = "1.0.0"\nedition = "2021"\n[features]\noption = []\n',
            "build.rs": f"""
                fn main() {{
                    let text = std::fs::read_to_string("{self.header}").unwrap();
                    println!("cargo:rerun-if-changed={self.header}");
                    println!("cargo:rustc-env=HEADER={{}}", text.split(' ').last().unwrap());
                }}
            """,
            "src/lib.rs": f"""
                pub fn shown() -> String {{
                    format!("dependency={self.inputs['dependency']} header={{}} option={{}}",
                        env!("HEADER"), cfg!(feature = "option") as u8)
                }}
            """})
        self.history.at_origin(f"(cd {self.registry}/dep; git init -q -b main; git add -A; git commit -qm release)\n"
                               "cargo generate-lockfile")

    def commands(self):
        options = "--locked" + " --features dep/option" * self.has_option()
        return {"prepare": "cargo fetch --locked",
                "build": f"cargo build {options} && cp target/debug/app out && out/app >out/shown",
                "test": f"cargo run {options} >out/tested && sh check.sh"}

    def work_done(self, log):
        return log.count("Compiling dep ")


class Go(Project):
    def variables(self):
        return {"GOPROXY": self.url, "GOSUMDB": "off", "CGO_ENABLED": "1", "VARIABLE": str(self.inputs["variable"])}

    def files(self):
        return {
            ".gitignore": "/out\n",
            "go.mod": f"module sample\n\ngo 1.19\n\nrequire example.com/dep v1.0.{self.inputs['dependency']}\n",
            "include/undeclared.h": f"#define UNDECLARED {self.inputs['undeclared']}\n",
            "native/native.go": f"""
                package native
                // #cgo CFLAGS: -I${{SRCDIR}}/../include -I{self.header.parent}
                // #include <undeclared.h>
                // #include <system.h>
                import "C"
                const Undeclared, Header = C.UNDECLARED, C.HEADER
            """,
            "option.go": "//go:build option\n\npackage main\nfunc init() { option = 1 }\n",
            "main.go": f"""
                package main
                import ("example.com/dep"; "sample/native")
                var option int
                var tag, variable string
                func main() {{
                    println("source={self.inputs['source']}", "tag=" + tag, "variable=" + variable)
                    print("option=", option, " dependency=", dep.Value)
                    print(" undeclared=", native.Undeclared, " header=", native.Header)
                }}
            """,
            "check/check_test.go": """
                package check
                import ("os/exec"; "testing")
                func TestScript(t *testing.T) { if exec.Command("sh", "../check.sh").Run() != nil { t.Fail() } }
            """}

    def publish_and_lock(self):
        version, module = f"v1.0.{self.inputs['dependency']}", "module example.com/dep\n"
        source = f"package dep\nconst Value = {self.inputs['dependency']}\n"
        put(self.registry / "example.com/dep/@v", {
            f"{version}.mod": module, f"{version}.info": json.dumps({"Version": version}),
            f"{version}.zip": zipped({f"example.com/dep@{version}/{name}": text
                                      for name, text in [("go.mod", module), ("dep.go", source)]})})
        self.history.at_origin("go mod download example.com/dep")

    def commands(self):
        return {"prepare": "go mod download",
                "build": "go build -v" + " -tags option" * self.has_option() + ' -o out/app -ldflags "-s -w '
                         '-X main.tag=$(git describe) -X main.variable=$VARIABLE" && out/app 2>out/shown',
                "test": "go test -vet=off ./check"}

    def work_done(self, log):
        return len(re.findall("^(sample/native|example.com/dep)$", log, re.M))


class Npm(Project):
    STEPS = ["install", "build", "test"]
    INSTALL, OMIT_DEV, LOCK = "npm ci", " --omit=dev", "npm install --package-lock-only --ignore-scripts"

    def variables(self):
        return {"npm_config_registry": f"{self.url}/", "npm_config_update_notifier": "false",
                "npm_config_audit": "false", "npm_config_fund": "false", "COREPACK_ENABLE_NETWORK": "0",
                "VARIABLE": str(self.inputs["variable"])}

    def files(self):
        return {
            ".gitignore": "node_modules\n/out\n",
            "package.json": json.dumps({
                "name": "app", "version": "1.0.0", "dependencies": {"dep": f"1.0.{self.inputs['dependency']}"},
                "devDependencies": {"tool": "1.0.0"}, "pnpm": {"onlyBuiltDependencies": ["dep"]},
                "scripts": {"postinstall": "cp undeclared.txt node_modules/.generated"}}),
            "undeclared.txt": f"undeclared={self.inputs['undeclared']}\n",
            "source.txt": f"source={self.inputs['source']}\n",
            # As tsc can, the build keeps a record in node_modules, and writes nothing that it has written before.
            "build.sh": """
                mkdir -p node_modules/.cache
                ! cmp -s source.txt node_modules/.cache/record || exit 0
                cp source.txt node_modules/.cache/record
                cat source.txt node_modules/.generated node_modules/dep/*.txt >out/shown
                echo "tag=$(git describe) option=$(test -e node_modules/tool; echo $?)" >>out/shown
            """}

    def publish(self, name, version, fields, files):
        manifest, index = {"name": name, "version": version, **fields}, self.registry / name
        data = tarball("package", {"package.json": json.dumps(manifest), **files})
        versions = json.loads(index.read_text())["versions"] if index.exists() else {}
        versions[version] = {**manifest, "dist": {
            "tarball": f"{self.url}/{name}-{version}.tgz",
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(data).digest()).decode()}}
        put(self.registry, {f"{name}-{version}.tgz": data,
                            name: json.dumps({"name": name, "dist-tags": {"latest": version}, "versions": versions})})

    def publish_and_lock(self):
        version = self.inputs["dependency"]
        script = f"echo variable=$VARIABLE header=$(cut -d' ' -f3 {self.header}) >built.txt"
        if not (self.registry / "tool").exists():
            self.publish("tool", "1.0.0", {}, {})
        self.publish("dep", f"1.0.{version}", {"scripts": {"install": script}}, {"dep.txt": f"dependency={version}\n"})
        self.history.at_origin(self.LOCK)

    def commands(self):
        return {"install": self.INSTALL + self.OMIT_DEV * self.has_option(), "build": "sh build.sh",
                "test": "cat node_modules/dep/*.txt >out/tested && sh check.sh"}


class Pnpm(Npm):
    INSTALL, OMIT_DEV = "pnpm install --frozen-lockfile", " --prod"
    LOCK = "pnpm install --lockfile-only --no-frozen-lockfile"


def wheel_files(name, version, source):
    info = f"{name}-{version}.dist-info"
    return {f"{name}.py": source, f"{info}/RECORD": "",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"}


class Pip(Project):
    """One dependency is a wheel. The other is built from source, and takes in the header, a variable and an option."""

    def variables(self):
        return {"PIP_INDEX_URL": self.url, "PIP_TRUSTED_HOST": "127.0.0.1", "PIP_DISABLE_PIP_VERSION_CHECK": "1",
                "PIP_CONFIG_FILE": "/dev/null", "CFLAGS": f"variable={self.inputs['variable']}"}

    def files(self):
        return {
            ".gitignore": "/packages\n/out\n__pycache__\n",
            "requirements.txt": f"dep=={self.inputs['dependency']}\n",
            "undeclared.txt": f"undeclared={self.inputs['undeclared']}",
            "app.py": f"""
                import dep, native, sys
                print("source={self.inputs['source']}", open("undeclared.txt").read(),
                      dep.SHOWN, native.SHOWN, sys.argv[1])
            """}

    def publish(self, name, file, data):
        put(self.registry / name, {file: data})
        links = (f'<a href="{path.name}">{path.name}</a>' for path in sorted((self.registry / name).glob(f"{name}-*")))
        put(self.registry / name, {"index.html": "<!DOCTYPE html>" + "".join(links)})

    def publish_and_lock(self):
        version = self.inputs["dependency"]
        self.publish("dep", f"dep-{version}-py3-none-any.whl",
                     zipped(wheel_files("dep", version, f"SHOWN = 'dependency={version}'")))
        if (self.registry / "native").exists():
            return
        self.publish("native", "native-1.tar.gz", tarball("native-1", {
            "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
            "backend.py": f"""
                import os, zipfile
                def build_wheel(directory, config_settings=None, metadata_directory=None):
                    shown = "%s header=%s option=%d" % (
                        os.environ["CFLAGS"], open("{self.header}").read().split()[2], bool(config_settings))
                    with zipfile.ZipFile(directory + "/native-1-py3-none-any.whl", "w") as wheel:
                        for name, text in {wheel_files("native", 1, "SHOWN = '@'")!r}.items():
                            wheel.writestr(name, text.replace("@", shown))
                    return "native-1-py3-none-any.whl"
            """}))

    def commands(self):
        application = "PYTHONPATH=packages python3 app.py tag=$(git describe)"
        return {"prepare": "python3 -m pip install --no-compile --target packages -r requirements.txt native==1"
                           + " --config-settings option=on" * self.has_option(),
                "build": f"{application} >out/shown", "test": f"{application} >out/tested && sh check.sh"}


PROJECTS = {"c": C, "cargo": Cargo, "go": Go, "npm": Npm, "pnpm": Pnpm, "pip": Pip}
