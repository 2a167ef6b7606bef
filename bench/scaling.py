#!/usr/bin/env python3
"""Measures a real Frontier cluster while servers come and go. docs/operations/scaling.md has the results.

It runs the release build as separate processes on loopback, and prints one JSON object. Linux only.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar
from urllib.request import urlopen

Json = dict[str, Any]
T = TypeVar("T")

PROGRAM = Path(os.environ.get("WORLDMESH_TEST_PROGRAM") or Path(__file__).parent.parent / "target/release/worldmesh")
PATIENCE_S = 60
WARM_UP_S = 8
EVEN = 1.25
BOT_KEYS = ["connected", "disconnects", "resumes", "inputs_lost", "longest_stall_ms", "violations"]


def wait_for(what: str, check: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE_S
    while not (found := check()):
        if time.monotonic() > deadline:
            raise SystemExit(f"error: gave up waiting for {what}")
        time.sleep(0.1)
    return found


def cpu_s(pid: int) -> float:
    """Of all the process's threads."""
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def numbers(database: str, query: str) -> list[int]:
    return [int(word) for word in subprocess.check_output(["psql", "-XAtc", query, database]).split()]


class Process:
    def __init__(self, words: list[str], log: Path, environment: dict[str, str]) -> None:
        self.log = log
        with log.open("w") as errors:
            self.child = subprocess.Popen([PROGRAM, *words], env=environment, stdout=subprocess.PIPE, stderr=errors)

    def announced(self, prefix: str) -> str:
        return wait_for(prefix, lambda: re.search(rf"{prefix}(\S+)\s", self.log.read_text()))[1]

    def stop(self) -> bytes:
        self.child.send_signal(signal.SIGTERM)
        return self.child.communicate(timeout=PATIENCE_S)[0]


class Cluster:
    def __init__(self, stack: ExitStack, options: argparse.Namespace, zones: int) -> None:
        self.stack, self.started = stack, 0
        self.folder = Path(options.logs or stack.enter_context(tempfile.TemporaryDirectory()))
        store = options.store or f"sqlite:{stack.enter_context(tempfile.TemporaryDirectory())}/world.db"
        self.environment = os.environ | {"WORLDMESH_INSECURE_DEV": "1", "WORLDMESH_STORE": store}
        self.orchestrator = self.start("orchestrator", "--listen", "127.0.0.1:0")
        self.environment["WORLDMESH_ORCHESTRATOR"] = self.orchestrator.announced("the orchestrator is at ")
        self.zones = [self.start("zone", "--http", "127.0.0.1:0") for _ in range(zones)]
        self.gateway = self.start("gateway", "--listen", "127.0.0.1:0")
        self.wait_for_zones(zones)
        address, count = self.gateway.announced("the gateway is at "), options.bots
        self.bots = count and self.start("bots", f"--gateway={address}", f"--count={count}", "--seconds=3600", "--json")
        wait_for("the bots", lambda: self.ask("status")["clients"] == count)
        time.sleep(WARM_UP_S)

    def start(self, *words: str) -> Process:
        self.started += 1
        process = Process(list(words), self.folder / f"{self.started}-{words[0]}.log", self.environment)
        self.stack.callback(process.child.wait)
        self.stack.callback(process.child.kill)
        return process

    def ask(self, *words: str) -> Json:
        done = subprocess.run([PROGRAM, *words, "--json"], env=self.environment, capture_output=True, check=False)
        if done.returncode != 0:
            raise SystemExit(done.stderr.decode())
        answer: Json = json.loads(done.stdout)
        return answer

    def wait_for_zones(self, count: int) -> None:
        wait_for(f"{count} zones", lambda: len([z for z in self.ask("status")["zones"] if z["entities"]]) == count)

    def stop_bots(self) -> Json:
        report = json.loads(self.bots.stop())
        return {key: report[key] for key in BOT_KEYS} | {"audit_violations": self.ask("audit")["violations"]}


def watch(cluster: Cluster, zones: int, began: float) -> Json:
    """Follows the loads for 50 s after a change. Moves are counted from when they are even, and from 20 s on."""
    seen, slowest = [], 0.0
    while (now := time.monotonic() - began) < 50:
        status = cluster.ask("status")
        loads = [zone["load"] for zone in status["zones"]]
        slowest = max(slowest, *(zone["tick_ms_p99"] for zone in status["zones"]))
        if len(loads) == zones and all(zone["entities"] for zone in status["zones"]):
            seen.append((now, max(loads) * zones / sum(loads), status["cell_moves"]))
        time.sleep(0.5)
    even = next((sample for sample in seen if sample[1] <= EVEN), seen[-1])
    late = [sample for sample in seen if sample[0] >= 20]
    return {
        "even_after_s": round(even[0], 1) if even[1] <= EVEN else None,
        "imbalance_at_20_s": round(late[0][1], 3),
        "worst_imbalance_later": round(max(sample[1] for sample in late), 3),
        "moves_once_even": seen[-1][2] - even[2],
        "moves_after_20_s": seen[-1][2] - late[0][2],
        "worst_tick_ms_p99": round(slowest, 1),
    }


def grow(stack: ExitStack, options: argparse.Namespace) -> Json:
    """From one zone to three, and then one is drained."""
    cluster, began = Cluster(stack, options, 1), time.monotonic()
    cluster.zones += [cluster.start("zone") for _ in range(2)]
    added = watch(cluster, 3, began)
    began = time.monotonic()
    drain = cluster.ask("drain", str(cluster.ask("status")["zones"][0]["id"]))
    drained = {"drain_s": round(drain["seconds"], 2)} | watch(cluster, 2, began)
    return {"added": added, "drained": drained} | cluster.stop_bots()


def restart(stack: ExitStack, options: argparse.Namespace) -> Json:
    """Each zone in turn gets SIGTERM, and is started again."""
    cluster, exits = Cluster(stack, options, options.zones), []
    for zone in cluster.zones:
        began = time.monotonic()
        zone.stop()
        exits.append(round(time.monotonic() - began, 2))
        cluster.start("zone")
        cluster.wait_for_zones(options.zones)
    return {"exit_s": exits} | cluster.stop_bots()


def gateway(stack: ExitStack, options: argparse.Namespace) -> Json:
    """A second gateway starts, and the first gets SIGTERM."""
    cluster = Cluster(stack, options, options.zones)
    cluster.start("gateway", "--listen", "127.0.0.1:0")
    time.sleep(2)
    began = time.monotonic()
    cluster.gateway.stop()
    took = round(time.monotonic() - began, 2)
    time.sleep(3)
    return {"exit_s": took} | cluster.stop_bots()


def costs(stack: ExitStack, options: argparse.Namespace) -> Json:
    """What each kind of server takes over 20 s, in percent of a core: all of its threads, and its tick thread."""
    cluster = Cluster(stack, options, options.zones)
    servers = {"zones": cluster.zones, "gateway": [cluster.gateway], "orchestrator": [cluster.orchestrator]}
    pids = {name: [process.child.pid for process in group] for name, group in servers.items()}
    if options.store:
        others = "pid <> pg_backend_pid() AND backend_type <> 'autovacuum worker'"
        pids["store"] = numbers(options.store, f"SELECT pid FROM pg_stat_activity WHERE {others}")

    def totals() -> dict[str, float]:
        found = {name: 100 * sum(map(cpu_s, group)) for name, group in pids.items()}
        if options.store:
            written = "SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_user_tables"
            found["rows_per_s"] = numbers(options.store, written)[0]
            found["commits_per_s"] = numbers(options.store, "SELECT sum(commit_number) FROM worldmesh.zone")[0]
            found["wal_bytes_per_s"] = numbers(options.store, "SELECT pg_current_wal_lsn() - '0/0'")[0]
        return found

    before, began = totals(), time.monotonic()
    time.sleep(20)
    after, elapsed, status = totals(), time.monotonic() - began, cluster.ask("status")
    rates = {name: (after[name] - before[name]) / elapsed for name in before}
    rates["zone_ticks"] = 100 * sum(zone["load"] for zone in status["zones"])
    rates["gateway_ticks"] = 100 * status["gateways"][0]["load"]
    return {name: round(rate, 1) for name, rate in rates.items()}


def totals_of(zones: list[Process]) -> Counter[str]:
    """The zones' metrics, each summed over its labels."""
    totals: Counter[str] = Counter()
    for zone in zones:
        with urlopen(f"http://{zone.announced('/readyz are at http://')}/metrics") as response:
            for name, value in re.findall(r"^worldmesh_(\w+)\S* (\S+)$", response.read().decode(), re.MULTILINE):
                totals[name] += round(float(value) * (1e6 if name.endswith("_sum") else 1))
    return totals


def soak(stack: ExitStack, options: argparse.Namespace) -> Json:
    """PostgreSQL's size, the mean time of a commit, and the share of mail that is late, in each of ten periods."""
    cluster = Cluster(stack, options, options.zones)
    size = """SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables
              WHERE schemaname = 'worldmesh' AND relname NOT IN ('journal', 'receipt')"""
    periods = []
    before = totals_of(cluster.zones)
    for _ in range(10):
        time.sleep(options.minutes * 6)
        after = totals_of(cluster.zones)
        new, before = after - before, after
        periods.append(
            {
                "size_mb": round(numbers(options.store, size)[0] / 1e6, 1),
                "commit_ms": round(new["commit_duration_seconds_sum"] / new["commit_duration_seconds_count"] / 1e3, 2),
                # Each message is counted as it is sent, and again as it is consumed.
                "late_mail_percent": round(100 * new["mail_late_total"] / (new["mail_total"] / 2), 2),
                "entities": cluster.ask("status")["entities"],
            }
        )
    return {"periods": periods} | cluster.stop_bots()


def main() -> None:
    cases = {case.__name__: case for case in [grow, restart, gateway, costs, soak]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases, help="; ".join(f"{name}: {c.__doc__}" for name, c in cases.items()))
    parser.add_argument("--bots", type=int, default=100)
    parser.add_argument("--zones", type=int, default=3, help="for all cases but grow")
    parser.add_argument("--minutes", type=float, default=30, help="for soak, up to 55")
    parser.add_argument(
        "--store", help="an empty PostgreSQL database on this machine [default: a temporary SQLite file]"
    )
    parser.add_argument("--logs", help="a folder in which to keep the servers' logs")
    options = parser.parse_args()
    if options.bots < (options.case != "costs") or options.zones < 1 + (options.case == "restart"):
        parser.error(f"{options.case} needs more bots or zones")
    if options.case == "soak" and not (options.store and 0 < options.minutes <= 55):
        parser.error("soak needs --store, and runs for up to 55 minutes")
    if not PROGRAM.is_file():
        parser.error("there is no release build; run cargo build --release")
    with ExitStack() as stack:
        print(json.dumps(cases[options.case](stack, options)))


if __name__ == "__main__":
    main()
