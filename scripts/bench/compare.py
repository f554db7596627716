"""cachepipe beside its peers: the tables and the chart."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from contest import FLOOR, Bench, Result, contest, peers
from timing import Series, mebibytes, seconds, table
from trees import COPIERS

TARGET_ROWS = ["node_modules:local", "node_modules:s3", "binaries:local", "noise:s3", "node_modules:over",
               "node_modules:stale"]
ALL_ROWS = [f"{tree}:{store}" for tree in ("node_modules", "binaries", "build", "noise")
            for store in ("local", "s3", "slow")] + ["node_modules:over", "node_modules:stale"]
PLACES = {"local": "local", "over": "over a copy", "stale": "over a stale copy", "fast": "loopback",
          "s3": "S3-like link", "slow": "slow link", "far": "far link"}


@dataclass
class Match:
    work: str
    direction: str
    ours: Series
    peer: Series
    peer_name: str

    @property
    def ratio(self) -> float:
        return self.ours.elapsed / self.peer.elapsed


def fastest_peer(results: dict[str, Result], direction: str) -> tuple[Series, str]:
    rivals = [(dict(result.directions())[direction], name) for name, result in results.items()
              if name not in ("cachepipe", FLOOR)]
    return min(rivals, key=lambda rival: rival[0].elapsed)


def run_row(bench: Bench, row: str, with_peers: bool) -> list[Match]:
    tree, place = row.split(":")
    kind = "local" if place in COPIERS else place
    rivals = peers(remote=kind != "local") if with_peers else []
    results = contest(bench, tree, kind, [bench.cachepipe(), *rivals], over=COPIERS.get(place),
                      with_floor=with_peers and place == "local")
    work = f"{tree}, {PLACES[place]}"
    matches = [Match(work, direction, series, *fastest_peer(results, direction))
               for direction, series in results["cachepipe"].directions() if rivals]
    best = {match.direction: match.peer.elapsed for match in matches}
    report = results["cachepipe"].restore[0].report
    lines = [[direction, name, seconds(series.elapsed), series.spread(), seconds(series.cpu),
              *(["", ""] if name == FLOOR else [series.peak(), mebibytes(series[0].archive)]),
              f"{series.elapsed / best[direction]:.2f}" if best else ""]
             for name, result in results.items() for direction, series in result.directions()]
    table(f"{work}, on {bench.medium} ({report['files']:,} files, {mebibytes(report['content_bytes'])})",
          "Direction | Tool | Median | Spread | CPU | Peak memory | Archive | Of the fastest peer",
          sorted(lines, key=lambda line: str(line[0])))
    return matches


def compare(bench: Bench, rows: Sequence[str], with_peers: bool, chart: Path | None) -> None:
    matches = [match for row in rows for match in run_row(bench, row, with_peers)]
    if not matches:
        return
    matches.sort(key=lambda match: match.direction)
    table(f"Against the fastest peer, on {bench.medium}", "Direction | Work | cachepipe | Peer | Which | Ratio",
          ([match.direction, match.work, seconds(match.ours.elapsed), seconds(match.peer.elapsed), match.peer_name,
            f"{match.ratio:.2f}"] for match in matches))
    if chart:
        chart.write_text(draw(matches, bench.medium))


def draw(matches: Sequence[Match], medium: str) -> str:
    """A bar for each ratio, in front of a grey one for the peer."""
    left, top, pitch = 270, 40, 24
    unit = 300 / max(1.0, *(match.ratio for match in matches))
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{top + pitch * len(matches) + 8}"'
             ' font-family="sans-serif" font-size="13" fill="#222">',
             '<rect width="100%" height="100%" fill="#fff"/>',
             f'<text x="12" y="22" font-weight="bold">Time of cachepipe (blue) and of the fastest peer (grey),'
             f' on {medium}. Shorter is better.</text>']
    for number, match in enumerate(matches):
        y = top + number * pitch
        parts += [f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{match.direction} {match.work}</text>',
                  f'<rect x="{left}" y="{y}" width="{unit:.0f}" height="18" fill="#d5d9de"/>',
                  f'<rect x="{left}" y="{y + 3}" width="{unit * match.ratio:.0f}" height="12" fill="#1f6fc5"/>',
                  f'<text x="{left + 308}" y="{y + 13}">{match.ratio:.2f}'
                  f' ({match.ours.elapsed:.2f} of {match.peer.elapsed:.2f} s)</text>']
    return "\n".join([*parts, "</svg>\n"])
