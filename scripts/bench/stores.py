"""Where archives go: a directory, or MinIO behind a shaped link."""

import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from timing import ENVIRONMENT, TOOLS, Command, emptied, remove, run

MB = 1000000
KEY, SECRET, REGION = "benchmark", "benchmark-secret", "us-east-1"


@dataclass
class Link:
    """Rates are in bytes a second, and 0 is no limit. `down` and `up` hold for each connection."""
    delay_ms: int = 0
    down: int = 0
    up: int = 0
    total: int = 0


LINKS = {
    "fast": Link(),
    "s3": Link(delay_ms=20, down=90 * MB, up=45 * MB),
    "slow": Link(total=10 * MB),
    "far": Link(delay_ms=50, down=10 * MB, up=10 * MB),
}


@contextmanager
def serving(command: Command, log: Path, env: Mapping[str, str], ready: Callable[[], bool]) -> Iterator[None]:
    with open(log, "w") as output:
        process = subprocess.Popen(command, env={**ENVIRONMENT, **env}, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 60
        while not ready():
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.02)
        yield
    finally:
        process.kill()
        process.wait()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def shaped(port: int, link: Link, log: Path) -> Iterator[str]:
    """Puts the link in front of a server, and gives the origin to reach it by."""
    shaper: Command = [TOOLS / "shaper", *map(str, (port, link.delay_ms, link.down, link.up, link.total))]
    with serving(shaper, log, {}, lambda: log.read_text().endswith("\n")):
        yield f"http://127.0.0.1:{log.read_text().split()[0]}"


def carried(direction: str, *logs: Path) -> int:
    """The bytes that have gone "up" or "down" these links, on connections that have ended."""
    return sum(int(size) for log in logs for size in re.findall(rf"{direction}=(\d+)", log.read_text()))


class Store:
    """A directory."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.url = str(home)
        self.environment: dict[str, str] = {}

    def __str__(self) -> str:
        return self.url

    def size(self, name: str) -> int:
        return (self.home / name).stat().st_size

    def delete(self, name: str) -> None:
        (self.home / name).unlink(missing_ok=True)

    def delete_packs(self) -> None:
        remove(self.home / "@packs")


class Bucket(Store):
    def __init__(self, home: Path, server_port: int) -> None:
        super().__init__(home)
        self.url = "s3://bench"
        self.direct_url = f"http://127.0.0.1:{server_port}/bench"
        self.link_log = home / "link.log"
        endpoint = f"http://127.0.0.1:{self.link_log.read_text().split()[0]}"
        self.environment = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_REGION": REGION,
                            "AWS_ENDPOINT_URL": endpoint, "S3_ENDPOINT_URL": endpoint}
        self.request("", "-X", "PUT")

    def request(self, name: str, *options: str) -> str:
        return run(["curl", "-fsS", "--aws-sigv4", f"aws:amz:{REGION}:s3", "--user", f"{KEY}:{SECRET}", *options,
                    f"{self.direct_url}/{quote(name)}"])

    def size(self, name: str) -> int:
        return int(self.request(name, "--head").lower().split("content-length:")[1].split()[0])

    def delete(self, name: str) -> None:
        self.request(name, "-X", "DELETE")
        # MinIO takes minutes to empty its trash, and on tmpfs that is memory.
        for path in self.home.glob("data/.minio.sys/tmp/.trash/*"):
            remove(path)

    def delete_packs(self) -> None:
        for path in list(self.home.glob("data/bench/@packs/*")):
            self.delete(f"@packs/{path.name}")

    def replies(self) -> int:
        return self.link_log.read_text().count(".")


@contextmanager
def bucket(home: Path, link: Link) -> Iterator[Bucket]:
    port = free_port()

    def healthy() -> bool:
        return not subprocess.call(["curl", "-fs", f"http://127.0.0.1:{port}/minio/health/cluster"], env=ENVIRONMENT,
                                   stdout=subprocess.DEVNULL)

    emptied(home)
    minio: Command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", "--certs-dir", home / "certs",
                      home / "data"]
    settings = {"HOME": str(home), "MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off",
                "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    with serving(minio, home / "minio.log", settings, healthy), shaped(port, link, home / "link.log"):
        yield Bucket(home, port)


@contextmanager
def open_store(home: Path, kind: str | Link | Store) -> Iterator[Store]:
    if isinstance(kind, Store):
        yield kind
        return
    if kind == "local":
        yield Store(emptied(home))
    else:
        with bucket(home, LINKS[kind] if isinstance(kind, str) else kind) as store:
            yield store
    remove(home)
