"""A container in Azurite, behind a shaped link."""

import base64
import hmac
import subprocess
import urllib.parse
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from stores import Link, free_port, serving, shaped
from timing import ENVIRONMENT, ROOT, Command, emptied, remove, run

NPM_TOOLS = ROOT / "build/tools/npm"
ACCOUNT, CONTAINER = "bench", "bench"
SECRET = b"the benchmark's secret"
KEY = base64.b64encode(SECRET).decode()


def signature() -> str:
    """The query of a shared access signature for the whole account."""
    permissions, expiry, version = "rwdlac", "2099-01-01", "2021-08-06"
    signed = "\n".join([ACCOUNT, permissions, "b", "sco", "", expiry, "", "", version, "", ""])
    return urllib.parse.urlencode({"sv": version, "ss": "b", "srt": "sco", "sp": permissions, "se": expiry,
                                   "sig": base64.b64encode(hmac.digest(SECRET, signed.encode(), "sha256"))})


@dataclass
class Container:
    direct_origin: str
    shaped_origin: str

    def url(self, name: str = "") -> str:
        """A signed one, past the link."""
        return f"{self.direct_origin}/{ACCOUNT}/{CONTAINER}{name and '/'}{name}?{signature()}"


@contextmanager
def container(home: Path, link: Link) -> Iterator[Container]:
    port = free_port()
    origin = f"http://127.0.0.1:{port}"
    azurite: Command = [NPM_TOOLS / "node_modules/.bin/azurite-blob", "--blobHost", "127.0.0.1",
                        "--blobPort", str(port), "--location", emptied(home), "--silent", "--disableTelemetry",
                        "--skipApiVersionCheck"]

    def answers() -> bool:
        return not subprocess.call(["curl", "-s", origin], env=ENVIRONMENT, stdout=subprocess.DEVNULL)

    with (serving(azurite, home / "azurite.log", {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}, answers),
          shaped(port, link, home / "link.log") as shaped_origin):
        made = Container(origin, shaped_origin)
        run(["curl", "-fsS", "-X", "PUT", "-d", "", f"{made.url()}&restype=container"])
        yield made
    remove(home)
