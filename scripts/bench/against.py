"""This build beside another, such as the last release."""

from contest import Bench, Contender, contest
from stores import LINKS
from timing import BUILD, progress, seconds, table


def against(bench: Bench) -> None:
    """this build against the program given with --against, on MinIO"""
    if not bench.other_program:
        progress("against: left out, as --against names no program")
        return
    ours = bench.cachepipe("this build")
    save, restore = ([bench.other_program if word == BUILD / "cachepipe" else word for word in command]
                     for command in (ours.save, ours.restore))
    theirs = Contender("the other", save, restore)
    for tree in bench.trees("node_modules"):
        results = contest(bench, tree, LINKS["fast"], [ours, theirs])
        others = dict(results[theirs.name].directions())
        rows = [[direction, name, seconds(series.elapsed), series.spread(), seconds(series.cpu), series.peak(),
                 f"{series.elapsed / others[direction].elapsed:.3f}", f"{series.cpu / others[direction].cpu:.3f}"]
                for name, result in results.items() for direction, series in result.directions()]
        table(f"{tree} on MinIO, on {bench.medium}",
              "Direction | Program | Median | Spread | CPU | Peak memory | Of the other's time | Of its CPU",
              sorted(rows, key=lambda row: str(row[0])))
