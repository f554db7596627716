"""The static program beside the ordinary one. The docstring is the study's line in --help."""

import os
import platform
from dataclasses import replace

from contest import Bench, contest
from timing import BUILD, CORES, ROOT, progress, run, seconds, table


def static(bench: Bench) -> None:
    """the program of `make static` against the ordinary one, which it should be within 10% of"""
    progress("building the static program")
    run(["make", "-s", "-C", ROOT, f"-j{CORES}", f"BUILD={BUILD}", "static"], env=dict(os.environ))
    ordinary = bench.cachepipe()
    program = BUILD / "static" / platform.machine() / "cachepipe"
    contender = replace(ordinary, name="static", save=[program, *ordinary.save[1:]],
                        restore=[program, *ordinary.restore[1:]])
    rows = []
    for tree in bench.trees("node_modules"):
        results = contest(bench, tree, "local", [ordinary, contender])
        for (direction, ours), (_, usual) in zip(results["static"].directions(), results["cachepipe"].directions()):
            rows.append([tree, direction, seconds(ours.elapsed), ours.spread(), seconds(ours.cpu), ours.peak(),
                         seconds(usual.elapsed), seconds(usual.cpu), usual.peak(),
                         f"{ours.elapsed / usual.elapsed:.2f}"])
    table(f"The static program, on {bench.medium}",
          "Tree | Direction | Static | Spread | CPU | Peak memory | Ordinary | CPU | Peak memory | Ratio", rows)
