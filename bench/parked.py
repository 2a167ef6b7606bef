#!/usr/bin/env python3
"""Measures what parked characters cost a Frontier cluster, and what it takes to back them up and restore them.

It makes two copies of one world, adds the parked rows to one, and runs them in turn. It runs the release build, or
WORLDMESH_TEST_PROGRAM, as separate processes on loopback, and prints one JSON object. Linux only.

A start includes the wait for the last orchestrator's lease. The copies compress far better than real characters do.
"""

import argparse
import json
import os
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from scaling import PATIENCE_S, PROGRAM, Json, Process

T = TypeVar("T")

POLL_S = 0.01
# Longer than the 5 s over which a zone reports its load.
WARM_UP_S = 8
PLAY_S = 3
LOG_LINES = 15
# An entity's id is stored with its top bit flipped.
FIRST_ID = "(-9223372036854775807 - 1)"
COPIED = "owner, generation, parked, login, since, kind, space, cell_x, cell_z, session, last_input, state"
FIGURES = ["start_s", "load", "tick_ms_p99"]


def note(text: str) -> None:
    print(text, file=sys.stderr)


def wait_for(what: str, check: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE_S
    while not (found := check()):
        if time.monotonic() > deadline:
            raise SystemExit(f"error: gave up waiting for {what}")
        time.sleep(POLL_S)
    return found


def psql(database: str, statement: str) -> str:
    done = subprocess.run(["psql", "-XAtqc", statement, database], stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit("error: psql failed, as it says above")
    return done.stdout.strip()


class Store:
    """A new file or database, which lasts as long as `stack`."""

    def __init__(self, stack: ExitStack, folder: Path, server: str | None, name: str) -> None:
        self.file = None if server else folder / f"{name}.db"
        self.location = f"sqlite:{self.file}"
        if server:
            database = f"worldmesh_parked_{os.getpid()}_{name}"
            psql(server, f"CREATE DATABASE {database}")
            stack.callback(psql, server, f"DROP DATABASE {database} WITH (FORCE)")
            self.location = urlsplit(server)._replace(path=f"/{database}").geturl()
        self.environment = os.environ | {"WORLDMESH_INSECURE_DEV": "1", "WORLDMESH_STORE": self.location}

    def sql(self, statement: str) -> str:
        """Gives the one value that it selects, if any."""
        if not self.file:
            return psql(self.location, f"SET search_path = worldmesh; {statement}")
        with closing(sqlite3.connect(self.file, timeout=PATIENCE_S)) as connection, connection:
            return "".join(str(row[0]) for row in connection.execute(statement))

    def key(self, text: str) -> str:
        """The SQL expression `text` as a value of the column `key`."""
        return text if self.file else f"convert_to({text}, 'UTF8')"

    def is_account(self, name: str) -> str:
        """A condition that the index of keys serves."""
        key = self.key(f"'account:{name}'")
        return f"key = {key}" if self.file else f"key IS NOT NULL AND sha256(key) = sha256({key})"

    def measure(self, *words: str) -> Json:
        """Runs a command to its end. Gives its result, its time and its peak memory."""
        began, peak_kb = time.monotonic(), 0
        with subprocess.Popen([PROGRAM, *words, "--json"], env=self.environment, stdout=subprocess.PIPE) as child:
            while child.poll() is None:
                # What wait4 reports would include this script's own memory, from before the exec.
                with suppress(OSError):
                    for found in re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text()):
                        peak_kb = int(found)
                time.sleep(POLL_S)
            seconds, output = time.monotonic() - began, child.communicate()[0]
        if not output:
            raise SystemExit(f"error: {words[0]} failed, as it says above")
        return {"seconds": round(seconds, 2), "peak_mb": round(peak_kb / 1024, 1), "result": json.loads(output)}


class Cluster:
    """Starts the servers, and waits until its zones run at least `entities`. Closing `stack` kills them."""

    def __init__(self, stack: ExitStack, folder: Path, store: Store, zones: int, entities: int) -> None:
        self.stack, self.folder, self.store, self.environment = stack, folder, store, dict(store.environment)
        self.processes: list[Process] = []
        stack.push(self.show_logs)
        began = time.monotonic()
        log = self.start("orchestrator", "--listen", "127.0.0.1:0").log
        url = wait_for("the orchestrator", lambda: re.search(r"the orchestrator is at (\S+)\s", log.read_text()))[1]
        self.environment["WORLDMESH_ORCHESTRATOR"] = url
        for _ in range(zones):
            self.start("zone")
        gateway = self.start("gateway", "--listen", "127.0.0.1:0")
        self.status_when("the world", lambda status: len(status["zones"]) == zones and status["entities"] >= entities)
        self.start_s = time.monotonic() - began
        self.gateway = gateway.announced("the gateway is at ")

    def show_logs(self, failure: type[BaseException] | None, *_: object) -> None:
        """The end of each, if the run has failed."""
        for process in self.processes if failure is SystemExit else []:
            note("\n".join([f"--- {process.log.name}", *process.log.read_text().splitlines()[-LOG_LINES:]]))

    def start(self, *words: str) -> Process:
        process = Process(list(words), self.folder / f"{len(self.processes)}-{words[0]}.log", self.environment)
        self.stack.callback(process.child.wait)
        self.stack.callback(process.child.kill)
        self.processes.append(process)
        return process

    def status_when(self, what: str, holds: Callable[[Json], bool] = lambda _: True) -> Json:
        def check() -> Json | None:
            done = subprocess.run([PROGRAM, "status", "--json"], env=self.environment, capture_output=True, check=False)
            status: Json | None = json.loads(done.stdout) if done.returncode == 0 else None
            return status if status and holds(status) else None

        return wait_for(what, check)

    def bots(self, accounts: str, count: int) -> Process:
        """Gives them once they are all connected."""
        flags = [f"--gateway={self.gateway}", f"--accounts={accounts}", f"--count={count}", "--seconds=3600"]
        clients = self.status_when("a status")["clients"]
        bots = self.start("bots", *flags, "--json")
        self.status_when("the bots", lambda status: status["clients"] >= clients + count)
        return bots

    def log_in(self, accounts: str) -> Process:
        """Gives one more bot, once its avatar is in the world."""
        bot = self.bots(accounts, 1)
        key = self.store.is_account(f"{accounts}0")
        wait_for("the avatar", lambda: self.store.sql(f"SELECT id FROM entity WHERE {key} AND owner <> 0"))
        return bot

    def plays(self, accounts: str) -> bool:
        """Whether one more bot logs in, and has its inputs applied."""
        bot = self.log_in(accounts)
        time.sleep(PLAY_S)
        report = json.loads(bot.stop())
        played: bool = report["connected"] == 1 and report["inputs_applied"] > 0 and report["violations"] == 0
        if not played:
            note(f"a bot did not play: {json.dumps(report)}")
        return played

    def stop(self) -> None:
        running = [process.child for process in self.processes if process.child.poll() is None]
        for child in running:
            child.terminate()
        for child in running:
            child.wait(PATIENCE_S)


def wait_for_parking(store: Store) -> None:
    # Each store's index of unparked rows knows only its own spelling.
    unparked = "entity INDEXED BY entity_owner WHERE parked = 0" if store.file else "entity WHERE NOT parked"
    playing = f"SELECT count(*) FROM {unparked} AND login <> 0"
    wait_for("the avatars to be parked", lambda: store.sql(playing) == "0")


def generate(folder: Path, store: Store) -> int:
    """Makes a world with one parked avatar. Gives the number of other rows.

    The avatar logs out before it can win or lose any gold, so that its copies keep the game's sums in balance.
    """
    with ExitStack() as stack:
        cluster = Cluster(stack, folder, store, 1, 1)
        entities = int(store.sql("SELECT count(*) FROM entity"))
        cluster.log_in("original").stop()
        wait_for_parking(store)
        cluster.stop()
    return entities


def add_parked(store: Store, count: int) -> None:
    """Copies the avatar to the accounts parked0, parked1 and so on."""
    key = store.key("'account:parked' || n")
    store.sql(
        f"""WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {count}),
                 original AS MATERIALIZED (SELECT * FROM entity WHERE login <> 0)
            INSERT INTO entity (id, key, seed, {COPIED})
            SELECT {FIRST_ID} + world_serial + 1 + n, {key}, n, {COPIED} FROM numbers, original, counters"""
    )
    store.sql(f"UPDATE counters SET world_serial = world_serial + {count}")
    if not store.file:
        # Otherwise autovacuum would do it during the runs.
        psql(store.location, "VACUUM ANALYZE worldmesh.entity")


def run(folder: Path, store: Store, entities: int, options: argparse.Namespace) -> Json:
    """From a cold start to a clean stop. The last login is to a copy, in the world that has them."""
    login = "SELECT coalesce(max(login), 0) FROM entity WHERE " + store.is_account("parked0")
    with ExitStack() as stack:
        cluster = Cluster(stack, folder, store, options.zones, entities)
        bots = cluster.bots("bot", options.bots)
        time.sleep(WARM_UP_S)
        samples = []
        for _ in range(options.seconds):
            time.sleep(1)
            samples.append(cluster.status_when("a status")["zones"])
        sessions = int(store.sql(login))
        logs_in = cluster.plays("parked") and int(store.sql(login)) > sessions
        violations = json.loads(bots.stop())["violations"]
        wait_for_parking(store)
        cluster.stop()
    return {
        "start_s": round(cluster.start_s, 3),
        "load": round(statistics.mean(sum(zone["load"] for zone in zones) for zones in samples), 4),
        "tick_ms_p99": round(statistics.median(max(zone["tick_ms_p99"] for zone in zones) for zones in samples), 2),
        "logs_in": logs_in,
        "violations": violations,
    }


def back_up(folder: Path, store: Store, restored: Store) -> Json:
    file, before = str(folder / "large.backup"), store.measure("audit")["result"]
    exported, imported = store.measure("export", file), restored.measure("import", file)
    after = restored.measure("audit")["result"]
    return {
        "file_mb": round(exported["result"]["bytes"] / 2**20, 1),
        "export_s": exported["seconds"],
        "export_peak_mb": exported["peak_mb"],
        "import_s": imported["seconds"],
        "import_peak_mb": imported["peak_mb"],
        "audit_before": before,
        "audit_after": after,
        "audits_equal": before == after,
    }


def compare(stack: ExitStack, options: argparse.Namespace) -> Json:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    names = ["original", "small", "large", "restored"]
    original, small, large, restored = (Store(stack, folder, options.store, name) for name in names)
    note("making the worlds")
    entities, file = generate(folder, original), str(folder / "original.backup")
    original.measure("export", file)
    for store in [small, large]:
        store.measure("import", file)
    add_parked(large, options.parked)

    # A first start finds no lease to wait out, and the bots' accounts have no avatars yet.
    for store in [small, large]:
        run(folder, store, entities, options)

    runs: dict[str, list[Json]] = {"small": [], "large": []}
    for number in range(options.runs):
        # Neither always goes first.
        for name, store in [("small", small), ("large", large)][:: -1 if number % 2 else 1]:
            runs[name].append(run(folder, store, entities, options))
            note(f"{name}, run {number + 1} of {options.runs}: {json.dumps(runs[name][-1])}")
    medians = {
        name: {figure: round(statistics.median(one[figure] for one in each), 4) for figure in FIGURES}
        for name, each in runs.items()
    }
    return {"parked": options.parked, **medians, "runs": runs, "backup": back_up(folder, large, restored)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parked", type=int, default=1_000_000, help="how many rows to add to the large world")
    parser.add_argument("--runs", type=int, default=5, help="of each world")
    parser.add_argument("--seconds", type=int, default=10, help="for which each run is measured")
    parser.add_argument("--bots", type=int, default=20)
    parser.add_argument("--zones", type=int, default=2)
    parser.add_argument(
        "--store",
        help="the URL of a PostgreSQL database, beside which to create and drop four [default: temporary SQLite files]",
    )
    options = parser.parse_args()
    if min(options.parked, options.runs, options.seconds, options.bots, options.zones) < 1:
        parser.error("every number must be at least 1")
    if options.store and urlsplit(options.store).scheme not in ["postgres", "postgresql"]:
        parser.error("--store takes postgres://USER@HOST/DATABASE; leave it out for SQLite")
    if not PROGRAM.is_file():
        parser.error("there is no release build; run cargo build --release")
    with ExitStack() as stack:
        report = compare(stack, options)
    print(json.dumps(report))
    runs, backup = report["runs"]["small"] + report["runs"]["large"], report["backup"]
    played = all(one["logs_in"] and not one["violations"] for one in runs)
    if not played or not backup["audits_equal"] or backup["audit_after"]["violations"]:
        raise SystemExit("error: a login failed, a promise was broken or the audits differ")


if __name__ == "__main__":
    main()
