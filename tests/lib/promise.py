"""promise.py PROJECT JOBS SEED ROUNDS: a job under --auto must end as the same job does without cachepipe.

A round is a history of one project. Each job of it runs twice, in new clones at one path: once as it is, and once with
cachepipe. Both must give the same exit statuses, and leave the same files in out/.

The second job of a round changes one source, and must be spared some work, since caching nothing would pass all else.
After that, every kind of change is made once, in a random order, spread over JOBS more jobs.

The system's header lies in ./system. If ./system/status exists, it is taken for dpkg's list of installed packages, and
an upgrade of the header shows there.
"""

import collections
import functools
import http.server
import os
import shlex
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import model
import promise_projects
from model import expect

# Each of these is a number that the project's outputs show. A change adds one to it.
INPUTS = ["source", "undeclared", "option", "variable", "tag", "header", "dependency"]
CHANGES = [*INPUTS, "failure", "steps", "agent"]


class Registry(http.server.SimpleHTTPRequestHandler):
    """Serves a directory, and lets clients cache packages for good and their indexes for ten minutes."""
    downloads = 0

    def end_headers(self):
        is_package = self.path.endswith((".tgz", ".whl", ".zip", ".tar.gz"))
        Registry.downloads += is_package
        self.send_header("Cache-Control", "public, max-age=" + ("31536000, immutable" if is_package else "600"))
        super().end_headers()

    def send_head(self):
        del self.headers["If-Modified-Since"]  # An index may change twice in a second.
        return super().send_head()

    def log_message(self, *_):
        pass


def serve(directory):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Registry, directory=directory))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def remove(path):
    if path.exists():
        subprocess.run(["chmod", "-R", "u+rwX", path], check=True)  # Go's modules are read-only.
        shutil.rmtree(path)


Ending = collections.namedtuple("Ending", "results work log")


class History:
    def __init__(self, name, dice, top):
        self.dice, self.top, self.system = dice, top, Path("system").absolute()
        self.inputs = dict.fromkeys(INPUTS, 1)
        self.is_failing, self.keeps_agent, self.jobs = False, False, 0
        self.origin, self.work, self.home = top / "origin", top / "work", top / "home"
        for directory in self.origin, top / "registry":
            directory.mkdir(parents=True)
        self.project = promise_projects.PROJECTS[name](self, serve(top / "registry"))
        self.layout = [("run", self.project.STEPS)]
        self.at_origin("git init -q -b main")
        self.apply(INPUTS)

    def environment(self, home):
        return {**os.environ, "HOME": str(home), "CI": "true", "GITLAB_CI": "true", "CI_JOB_NAME": "build",
                "CI_COMMIT_BRANCH": "main", "CI_DEFAULT_BRANCH": "main", "CI_JOB_ID": str(self.jobs),
                "CACHEPIPE_STORE": str(self.top / "store"), "GIT_AUTHOR_NAME": "Test", "GIT_COMMITTER_NAME": "Test",
                "EMAIL": "test@example.com", **self.project.variables()}

    def at_origin(self, script):
        """Does what the project's developer would, on a machine of their own."""
        home = self.top / "developer"
        remove(home)
        home.mkdir()
        model.expect_status(model.run(["sh", "-ec", script], cwd=self.origin, env=self.environment(home)), 0)

    def upgrade_header(self):
        """A package's files keep the packager's times, which are older than any build here."""
        version = self.inputs["header"]
        promise_projects.put(self.system, {"system.h": f"#define HEADER {version}\n"})
        os.utime(self.system / "system.h", (1e9 + version, 1e9 + version))
        status = self.system / "status"
        if status.exists():
            others = status.read_text().partition("Package: libpromise-dev\n")[0]
            status.write_text(f"{others}Package: libpromise-dev\nStatus: install ok installed\nSection: libdevel\n"
                              f"Maintainer: Test\nArchitecture: all\nVersion: {version}\nDescription: a header\n\n")

    def choose_layout(self):
        """Orders the steps, cuts them into groups, and says how each group meets cachepipe, if at all."""
        steps = [self.project.STEPS[0], *self.dice.sample(self.project.STEPS[1:], len(self.project.STEPS) - 1)]
        steps.insert(self.dice.randint(0, len(steps)), "lint")
        groups = [[steps[0]]]
        for step in steps[1:]:
            if self.dice.random() < 0.75:
                groups.append([])
            groups[-1].append(step)
        ways = [self.dice.choice(["run", "run", "around", "bare"]) for _ in groups]
        ways[self.dice.randrange(len(ways))] = "run"
        self.layout = list(zip(ways, groups))

    def apply(self, changes):
        for name in set(changes) & set(INPUTS):
            self.inputs[name] += 1
        self.is_failing, self.keeps_agent = "failure" in changes, "agent" in changes
        if "header" in changes:
            self.upgrade_header()
        if "steps" in changes:
            self.choose_layout()
        promise_projects.put(self.origin, {"check.sh": f"exit {3 * self.is_failing}\n", **self.project.files()})
        if "dependency" in changes:
            self.project.publish_and_lock()
        self.at_origin("git add -A; git diff --cached --quiet || git commit -qm change")
        if "tag" in changes:
            self.at_origin(f"git tag -am release v{self.inputs['tag']}; git tag -d v{self.inputs['tag'] - 1} || true")

    def scripts(self, is_cached):
        commands = {"lint": "git diff-index --quiet HEAD", **self.project.commands()}
        for way, group in self.layout:
            script = " && ".join(commands[step] for step in group)
            if not is_cached or way == "bare":
                yield script
            elif way == "around":
                yield f'cachepipe restore --auto && eval "$(cachepipe env)" && {script} && cachepipe save --auto'
            elif group == ["install"]:
                yield f"cachepipe run --auto --skip-on-hit -- {script}"
            else:
                yield f"cachepipe run --auto -- sh -c {shlex.quote(script)}"

    def run_job(self, agent, is_cached):
        """Runs the steps until one fails. `agent` names the home directory, which is put away afterwards."""
        kept = self.top / agent
        if not self.keeps_agent or agent == "new":
            remove(kept)
        kept.mkdir(exist_ok=True)
        kept.rename(self.home)
        remove(self.work)
        model.expect_status(model.run(["git", "clone", "-q", self.origin, self.work]), 0)
        (self.work / "out").mkdir()

        statuses, log, Registry.downloads = [], "", 0
        for script in self.scripts(is_cached):
            step = subprocess.run(["sh", "-c", script], cwd=self.work, env=self.environment(self.home), timeout=170,
                                  stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
            statuses.append(step.returncode)
            log += f"$ {script}\n{step.stdout}"
            if step.returncode != 0:
                break
        work = Registry.downloads + self.project.work_done(log)
        self.home.rename(kept)
        outputs = {path.name: path.read_bytes() for path in (self.work / "out").iterdir()}
        return Ending({"the exit statuses": statuses, **outputs}, work, log)

    def compare(self):
        self.jobs += 1
        plain, cached = self.run_job("plain", False), self.run_job("cached", True)
        references = [plain]

        # A tool may trust what it left on a kept agent. Where cachepipe spoils that trust, so much the better.
        if self.keeps_agent and cached.results != plain.results:
            references.append(self.run_job("new", False))
        elif not self.keeps_agent:
            expect(any(plain.results["the exit statuses"]) == self.is_failing, "the test's own job is wrong", plain.log)
        for name in sorted({*plain.results, *cached.results}, reverse=True):  # Programs, which say least, come last.
            got = cached.results.get(name)
            expect(any(got == reference.results.get(name) for reference in references),
                   f"{name} differs", f"wanted {plain.results.get(name)!r:.200}", f"   got {got!r:.200}",
                   cached.log[-3000:])
        return plain, cached


def play_round(name, jobs, dice, top, tally):
    history = History(name, dice, top)
    deck = dice.sample(CHANGES, len(CHANGES))
    for changes in [], ["source"], *(deck[first::jobs] for first in range(jobs)):
        try:
            if changes:
                history.apply(changes)
            plain, cached = history.compare()
            if not history.is_failing and not history.keeps_agent:
                history.project.check_shown(plain.results)
            expect(history.jobs != 2 or cached.work < plain.work, "no work was spared", cached.log[-3000:])
        except AssertionError as complaint:
            raise AssertionError(f"job {history.jobs}, after a change of {changes}: {complaint}") from None
        tally.update({"jobs": 1, "downloads and compilations spared": plain.work - cached.work})


def main():
    name, jobs, seed, rounds = sys.argv[1], int(sys.argv[2]), sys.argv[3], int(sys.argv[4])
    tally = collections.Counter()
    for number in range(rounds):
        top = Path(f"round-{number}").absolute()
        try:
            play_round(name, jobs, model.dice_for("promise", name, seed, number), top, tally)
        except AssertionError as complaint:
            sys.exit(f"seed {seed}, round {number}, {complaint}")
        remove(top)
    print(f"# {name}:", ", ".join(f"{count} {what}" for what, count in tally.items()))


if __name__ == "__main__":
    main()
