"""Runs the program. A process never outlives its test, and a failed test shows its log."""

import json
import os
import re
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR") or ROOT / "target").resolve()
PROGRAM = os.environ.get("WORLDMESH_TEST_PROGRAM") or TARGET / "debug/worldmesh"
# Far longer than anything takes, since only a test that is failing anyway waits it out.
PATIENCE_S = 90


def eventually(what, check):
    """Polls `check` until it gives something true, and returns that."""
    deadline = time.monotonic() + PATIENCE_S
    while not (found := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


class Process:
    def __init__(self, folder, log, words, variables):
        self.log, self.words = log, words
        ours = ("WORLDMESH_", "OTEL_")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        environment |= {"TMPDIR": str(folder), "RUST_LOG": "info"} | variables
        with log.open("w") as output:
            self.child = subprocess.Popen(
                [PROGRAM, *words], cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    def announced(self, pattern):
        """What the group in `pattern` matches, once the log has a whole line with it."""
        return eventually(pattern, lambda: re.search(pattern + r".*\n", self.log.read_text()))[1]

    def kill(self):
        self.child.kill()
        self.child.wait()


class Processes:
    def __init__(self, folder):
        self.folder, self.started = folder, []

    def start(self, line, **variables):
        self.started.append(Process(self.folder, self.folder / f"{len(self.started)}.log", line.split(), variables))
        return self.started[-1]

    def run(self, line):
        """The JSON result of a command, or None if it failed."""
        ended = subprocess.run([PROGRAM, *line.split(), "--json"], cwd=self.folder, capture_output=True, check=False)
        return json.loads(ended.stdout.splitlines()[-1]) if ended.returncode == 0 else None

    def end_all(self):
        for process in self.started:
            process.kill()
            print(f"--- worldmesh {' '.join(process.words)}\n{process.log.read_text()}")


class Cluster:
    """Separate processes, with balancing paused so that the borders stay where they are."""

    def __init__(self, processes, game, zones=2, orchestrator_flags=""):
        self.processes = processes
        store = "--store sqlite:world.db --insecure-dev"
        orchestrator = processes.start(f"orchestrator --listen 127.0.0.1:0 {store} {orchestrator_flags}")
        self.console = orchestrator.announced(r"the orchestrator is at (\S+)")
        started = [processes.start(f"zone --orchestrator {self.console} {store} --game {game}") for _ in range(zones)]
        self.gateway, self.page = self.add_gateway()
        self.zones = {int(zone.announced(r"zone\{id=(\d+)\}: registered")): zone for zone in started}
        eventually("every zone to have entities", lambda: self.busy_zones() == zones)
        assert self.admin("balance pause") is not None

    def add_gateway(self):
        flags = "--listen 127.0.0.1:0 --show-zones --insecure-dev"
        gateway = self.processes.start(f"gateway --orchestrator {self.console} {flags}")
        return gateway, "http://" + gateway.announced(r"the gateway is at (\S+)")

    def admin(self, command):
        return self.processes.run(f"{command} --orchestrator {self.console} --insecure-dev")

    def busy_zones(self):
        return sum(zone["entities"] > 0 for zone in (self.admin("status") or {"zones": []})["zones"])
