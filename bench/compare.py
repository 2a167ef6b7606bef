#!/usr/bin/env python3
"""Runs the replication workloads on worldmesh and on bevy_replicon in turn, and prints the medians and their ratios.

It builds both sides for release first. The peer's side is in bench/peers/replicon. Use an otherwise idle machine.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORKLOADS = ["field", "crowd", "sparse"]
TICKS = 300
# Replicon takes seconds for each tick of sparse.
PEER_TICKS = {"sparse": 30}
UPDATES_TOLERANCE = 0.01
HEADINGS = [
    "workload",
    "worldmesh ms/tick",
    "replicon ms/tick",
    "ratio",
    "worldmesh B/update",
    "replicon B/update",
    "ratio",
]
CAVEAT = "Replicon scans the whole world for each client, so crowd, where all see all, is the fair test of encoding."


@dataclass(frozen=True)
class Figures:
    cpu_ms_per_tick: float
    bytes_per_update: float
    updates_per_tick: float


def output_of(words: list[str], folder: Path | None = None) -> str:
    try:
        done = subprocess.run(words, cwd=folder, stdout=subprocess.PIPE, text=True, check=False)
    except OSError as error:
        raise SystemExit(f"error: cannot run {words[0]}: {error.strerror}") from None
    if done.returncode != 0:
        raise SystemExit(f"error: {shlex.join(words)} exited with {done.returncode}")
    return done.stdout


def build(folder: Path, program: str) -> str:
    """Returns the program's path as cargo gives it, since the target folder can be configured."""
    words = ["cargo", "build", "--release", "--locked", "--bin", program, "--message-format=json-render-diagnostics"]
    messages = map(json.loads, output_of(words, folder).splitlines())
    return next(str(message["executable"]) for message in messages if message.get("executable"))


def measure(words: list[str]) -> Figures:
    """Either side exits with 1 after a violation, which ends the comparison."""
    report = json.loads(output_of(words))
    return Figures(report["cpu_ms_per_tick"], report["bytes_per_update"], report["updates_per_tick"])


def median(runs: list[Figures]) -> Figures:
    return Figures(
        statistics.median(run.cpu_ms_per_tick for run in runs),
        statistics.median(run.bytes_per_update for run in runs),
        statistics.median(run.updates_per_tick for run in runs),
    )


def compare(workload: str, worldmesh: str, peer: str, runs: int) -> list[str]:
    """Returns a row of the table. The sides take turns, so that a change in the machine's speed meets both."""
    our_runs, peer_runs = [], []
    for run in range(1, runs + 1):
        print(f"{workload}: run {run} of {runs}", file=sys.stderr)
        our_runs.append(measure([worldmesh, "bench", "replication", "--workload", workload, "--json"]))
        peer_runs.append(measure([peer, "--workload", workload, "--ticks", str(PEER_TICKS.get(workload, TICKS))]))
    ours, theirs = median(our_runs), median(peer_runs)
    counts = f"{ours.updates_per_tick:,.0f} updates a tick in worldmesh and {theirs.updates_per_tick:,.0f} in replicon"
    if abs(theirs.updates_per_tick - ours.updates_per_tick) > UPDATES_TOLERANCE * ours.updates_per_tick:
        raise SystemExit(f"error: the two sides ran different worlds: {workload} has {counts}")
    print(f"{workload}: {counts}", file=sys.stderr)
    return [
        workload,
        *cells(ours.cpu_ms_per_tick, theirs.cpu_ms_per_tick),
        *cells(ours.bytes_per_update, theirs.bytes_per_update),
    ]


def cells(ours: float, theirs: float) -> list[str]:
    return [f"{ours:,.2f}", f"{theirs:,.2f}", f"{theirs / ours:,.1f}x"]


def print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *numbers in rows:
        print(name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), sep="  ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="workload", help=f"{', '.join(WORKLOADS)} [default: all]")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="of each side on each workload [default: 3]")
    parser.add_argument("--worldmesh", type=Path, metavar="PATH", help="a release build to use instead of building one")
    options = parser.parse_args()
    # Before Python 3.12, `choices` refuses an empty list.
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"there is no workload {unknown[0]}; choose from {', '.join(WORKLOADS)}")
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if options.worldmesh and not options.worldmesh.is_file():
        parser.error(f"there is no program at {options.worldmesh}")

    workloads = options.workloads or WORKLOADS
    worldmesh = str(options.worldmesh.resolve()) if options.worldmesh else build(ROOT, "worldmesh")
    peer = build(ROOT / "bench/peers", "peer-replicon")
    rows = [compare(workload, worldmesh, peer, options.runs) for workload in workloads]

    runs = "One run" if options.runs == 1 else f"Medians of {options.runs} runs"
    shortened = "".join(f" (replicon on {name}: {ticks})" for name, ticks in PEER_TICKS.items() if name in workloads)
    print(f"{runs} of {TICKS} measured ticks{shortened}. A ratio is replicon's figure over worldmesh's.")
    print_table([HEADINGS, *rows])
    print(CAVEAT)


if __name__ == "__main__":
    main()
