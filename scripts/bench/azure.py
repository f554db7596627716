"""az:// beside tar, zstd and rclone, on Azurite."""

from pathlib import Path

import azurite
import trees
from compare import fastest_peer
from contest import OBJECT, Bench, Contender, contest
from stores import LINKS, Store
from timing import run, seconds, shell, table


class Blobs(Store):
    def __init__(self, home: Path, container: azurite.Container) -> None:
        super().__init__(home)
        self.container = container
        self.url = f"az://{azurite.CONTAINER}"
        endpoint = f"{container.shaped_origin}/{azurite.ACCOUNT}"
        self.environment = {
            "AZURE_STORAGE_ACCOUNT": azurite.ACCOUNT, "AZURE_STORAGE_KEY": azurite.KEY,
            "AZURE_STORAGE_SERVICE_ENDPOINT": endpoint, "RCLONE_CONFIG": "/dev/null",
            "RCLONE_AZUREBLOB_ACCOUNT": azurite.ACCOUNT, "RCLONE_AZUREBLOB_KEY": azurite.KEY,
            "RCLONE_AZUREBLOB_ENDPOINT": endpoint, "RCLONE_AZUREBLOB_NO_CHECK_CONTAINER": "true"}

    def size(self, name: str) -> int:
        headers = run(["curl", "-fsS", "--head", self.container.url(name)])
        return int(headers.lower().split("content-length:")[1].split()[0])

    def delete(self, name: str) -> None:
        run(["curl", "-sS", "-X", "DELETE", self.container.url(name)])


def peers() -> list[Contender]:
    """Through a file, rclone is told to fetch in parallel, which by default it does only from 256 MiB."""
    place, temporary = f":azureblob:{azurite.CONTAINER}/{OBJECT}", '"$TMPDIR/archive"'
    pack, unpack = f"tar --posix -cf - {trees.NAME} | zstd -q -T0", "tar --no-same-owner -xpf -"
    fetch = "rclone copyto --multi-thread-cutoff 8M --multi-thread-chunk-size 8M --multi-thread-streams 8"
    return [Contender("tar, zstd, rclone copyto", shell(f"{pack} >{temporary}; rclone copyto {temporary} {place}"),
                      shell(f"{fetch} {place} {temporary}; zstd -qdc {temporary} | {unpack}")),
            Contender("tar, zstd, rclone streamed", shell(f"{pack} | rclone rcat {place}"),
                      shell(f"rclone cat {place} | zstd -qdc | {unpack}"))]


def azure(bench: Bench) -> None:
    """az:// against tar, zstd and rclone, on Azurite behind the S3-like link"""
    home = bench.work / "azurite"
    with azurite.container(home, LINKS["s3"]) as container:
        for tree in bench.trees("node_modules"):
            results = contest(bench, tree, Blobs(home, container), [bench.cachepipe(), *peers()])
            rows = [[direction, name, seconds(series.elapsed), series.spread(), seconds(series.cpu), series.peak(),
                     f"{series.elapsed / fastest_peer(results, direction)[0].elapsed:.2f}"]
                    for name, result in results.items() for direction, series in result.directions()]
            table(f"{tree} on Azurite, on {bench.medium}",
                  "Direction | Tool | Median | Spread | CPU | Peak memory | Of the fastest peer",
                  sorted(rows, key=lambda row: str(row[0])))
