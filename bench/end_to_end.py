#!/usr/bin/env python3
"""Runs whole servers of worldmesh and of lightyear in turn, over real sockets, and prints their costs and ratios.

Each workload runs on a clean network and with 5% loss each way. Lightyear runs twice, set for its least CPU and for its
fewest bytes, and is given the better figure in each column. Its side is in bench/peers/lightyear. A side whose program
is not given is built for release first. Use a machine that is otherwise idle.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compare import ROOT, build, cells, output_of, print_table

Json = dict[str, Any]

# Few enough that lightyear and its clients keep up on 2 cores. Late acknowledgements would add to its bytes.
CLIENTS = {"field": 30, "crowd": 50}
LOSSES = [0.0, 0.05]
PEER_SETTINGS = [["--grouped"], ["--diffs", "--lz4"]]
TICK_RATE = 30
HELD_SHARE = 0.97
BYTES_PER_KBIT = 125
HEADINGS = [
    "case",
    "worldmesh ms/tick",
    "lightyear",
    "ratio",
    "worldmesh B down",
    "lightyear",
    "ratio",
    "worldmesh B up",
    "lightyear",
    "ratio",
    "ratio of B in all",
]
LEGEND = """\
CPU is the whole server's, for each tick that it ran. Bytes are UDP payload, for each client and tick.
A ratio is lightyear's figure over worldmesh's."""


@dataclass(frozen=True)
class Case:
    workload: str
    clients: int
    loss: float

    def __str__(self) -> str:
        return f"{self.workload}, {self.clients} clients, {self.loss:.0%} loss"


@dataclass(frozen=True)
class Run:
    name: str
    ticks_per_s: float
    report: Json

    def cpu_ms(self) -> float:
        return float(self.report["server_cores"]) * 1000 / self.ticks_per_s

    def wire_bytes(self) -> list[float]:
        """Downstream, then upstream."""
        return [kbit * BYTES_PER_KBIT / self.ticks_per_s for kbit in self.report["wire_kbit_per_client"]]

    def __str__(self) -> str:
        down, up = self.wire_bytes()
        behind = "" if self.ticks_per_s >= HELD_SHARE * TICK_RATE else f" (DID NOT HOLD {TICK_RATE} Hz)"
        return (
            f"{self.name}: {self.ticks_per_s:.1f} ticks/s{behind}, {self.cpu_ms():.2f} ms, {down:,.0f} B down, "
            f"{up:,.0f} B up, {self.report['snapshots_per_s']:.1f} snapshots/s"
        )


def measure(words: list[str], case: Case, seconds: int) -> Json:
    """Either side exits with 1 after a violation, which ends the comparison."""
    options = f"--workload {case.workload} --clients {case.clients} --seconds {seconds} --loss {case.loss}"
    report: Json = json.loads(output_of([*words, *options.split()]))
    return report


def run_worldmesh(program: str, case: Case, seconds: int) -> Run:
    report = measure([program, "bench", "gateway", "--json"], case, seconds)
    # A tick whose snapshot the network lost was still run.
    run = Run("worldmesh", min(TICK_RATE, report["snapshots_per_s"] / (1 - case.loss)), report)
    print(f"  {run}\n    inputs were applied within {report['input_latency_ms_p99']:.0f} ms (p99)", flush=True)
    return run


def run_lightyear(program: str, settings: list[str], case: Case, seconds: int) -> Run:
    report = measure([program, *settings], case, seconds)
    run = Run(" ".join(["lightyear", *settings]), report["ticks_per_s"], report)
    print(
        f"  {run}\n    a checked client applied {report['updates_per_s']:,.0f} of {report['true_updates_per_s']:,.0f} "
        f"updates/s, and held {report['view_size']:.1f} of {report['true_view_size']:.1f} entities, "
        f"{report['stale_share']:.1%} of them stale",
        flush=True,
    )
    return run


def compare(case: Case, worldmesh: str, lightyear: str, seconds: int) -> list[str]:
    """Returns a row of the table. The sides take turns, so that a change in the machine's speed meets both."""
    print(case, flush=True)
    ours = run_worldmesh(worldmesh, case, seconds)
    theirs = [run_lightyear(lightyear, settings, case, seconds) for settings in PEER_SETTINGS]
    our_down, our_up = ours.wire_bytes()
    return [
        str(case),
        *cells(ours.cpu_ms(), min(run.cpu_ms() for run in theirs)),
        *cells(our_down, min(run.wire_bytes()[0] for run in theirs)),
        *cells(our_up, min(run.wire_bytes()[1] for run in theirs)),
        f"{min(sum(run.wire_bytes()) for run in theirs) / (our_down + our_up):,.1f}x",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = ", ".join(f"{clients} on {workload}" for workload, clients in CLIENTS.items())
    parser.add_argument("workloads", nargs="*", metavar="workload", help=f"{', '.join(CLIENTS)} [default: both]")
    parser.add_argument("--clients", type=int, metavar="N", help=f"[default: {defaults}]")
    parser.add_argument("--seconds", type=int, default=10, metavar="S", help="measured in each run [default: 10]")
    parser.add_argument("--worldmesh", type=Path, metavar="PATH", help="a release build of worldmesh")
    parser.add_argument("--lightyear", type=Path, metavar="PATH", help="a release build of peer-lightyear")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in CLIENTS]:
        parser.error(f"there is no workload {unknown[0]}; choose from {', '.join(CLIENTS)}")
    if options.seconds < 1 or (options.clients is not None and options.clients < 1):
        parser.error("--clients and --seconds must be at least 1")
    for program in (options.worldmesh, options.lightyear):
        if program and not program.is_file():
            parser.error(f"there is no program at {program}")

    worldmesh = str(options.worldmesh.resolve()) if options.worldmesh else build(ROOT, "worldmesh")
    lightyear = str(options.lightyear.resolve()) if options.lightyear else build(ROOT / "bench/peers", "peer-lightyear")
    workloads = options.workloads or CLIENTS
    cases = [Case(name, options.clients or CLIENTS[name], loss) for name in workloads for loss in LOSSES]
    rows = [compare(case, worldmesh, lightyear, options.seconds) for case in cases]
    print(f"\n{LEGEND}")
    print_table([HEADINGS, *rows])


if __name__ == "__main__":
    main()
