#!/usr/bin/env python3
"""Measures what telemetry costs the servers of a real Frontier cluster. docs/operations/telemetry.md has the results.

Three clusters run at once, so that whatever else the machine does falls on all alike: with telemetry off, with a
collector, and with one that is absent. Each round has fresh ones. It prints one JSON object. Linux only.
"""

import argparse
import json
import os
import socket
import statistics
import threading
import time
from collections import Counter
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from scaling import PROGRAM, Cluster, Json, Process

# The threads that do nothing but export, by how their names begin.
EXPORTERS = ("OpenTelemetry", "telemetry")


class Collector(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    received: Counter[str] = Counter()

    def do_POST(self) -> None:
        self.received[self.path] += len(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


class Watched(Cluster):
    def __init__(self, stack: ExitStack, options: argparse.Namespace, variables: dict[str, str]) -> None:
        self.variables = variables
        super().__init__(stack, options, options.zones)

    def start(self, *words: str) -> Process:
        self.environment = {name: value for name, value in self.environment.items() if not name.startswith("OTEL_")}
        self.environment |= self.variables
        return super().start(*words)

    def cpu_s(self) -> tuple[float, float]:
        """Of the servers' threads, and of those that export. The scheduler's own count is in nanoseconds."""
        spent = []
        for server in [self.orchestrator, self.gateway, *self.zones]:
            if server.child.poll() is not None:
                raise SystemExit(f"error: a server exited:\n{server.log.read_text()}")
            for thread in Path(f"/proc/{server.child.pid}/task").iterdir():
                exports = (thread / "comm").read_text().startswith(EXPORTERS)
                spent.append((int((thread / "schedstat").read_text().split()[0]) / 1e9, exports))
        return sum(time for time, _ in spent), sum(time for time, exports in spent if exports)


def measure(options: argparse.Namespace, cases: list[tuple[str, dict[str, str]]]) -> dict[str, list[float]]:
    """For each case, the percent of a core that the servers take, and that exporting takes."""
    with ExitStack() as stack:
        clusters = {name: Watched(stack, options, variables) for name, variables in cases}
        before, began = {name: cluster.cpu_s() for name, cluster in clusters.items()}, time.monotonic()
        time.sleep(options.seconds)
        after, elapsed = {name: cluster.cpu_s() for name, cluster in clusters.items()}, time.monotonic() - began
    return {name: [100 * (b - a) / elapsed for a, b in zip(before[name], after[name], strict=True)] for name in after}


def summary(name: str, rounds: list[dict[str, list[float]]]) -> Json:
    result = {"percent_of_a_core": round(statistics.mean(one[name][0] for one in rounds), 2)}
    if name != "off":
        extra = [100 * (one[name][0] / one["off"][0] - 1) for one in rounds]
        result["percent_over_off"] = round(statistics.mean(extra), 2)
        result["standard_error"] = round(statistics.stdev(extra) / len(extra) ** 0.5, 2)
        result["percent_in_exporters"] = round(statistics.mean(100 * one[name][1] / one[name][0] for one in rounds), 3)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bots", type=int, default=50, help="in each cluster")
    parser.add_argument("--zones", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--seconds", type=int, default=30, help="of each round; a multiple of 10 is fair to exports")
    parser.set_defaults(store=None, logs=None)
    options = parser.parse_args()
    if options.rounds < 2 or min(options.bots, options.zones, options.seconds) < 1:
        parser.error("it needs two rounds or more, and some bots, zones and seconds")
    if not os.access(PROGRAM, os.X_OK):
        parser.error("there is no release build; run cargo build --release")

    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector, socket.socket() as absent:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        # It is bound, so nobody else has the port, and does not listen.
        absent.bind(("127.0.0.1", 0))
        cases = [
            ("off", {"OTEL_SDK_DISABLED": "true"}),
            ("collector", {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}"}),
            ("absent", {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{absent.getsockname()[1]}"}),
        ]
        # Each case takes its turn at being started first.
        rounds = [measure(options, cases[at % 3 :] + cases[: at % 3]) for at in range(options.rounds)]
        collector.shutdown()
    if len(Collector.received) != 3:
        raise SystemExit(f"error: the collector did not get every signal, only {dict(Collector.received)}")
    print(json.dumps({name: summary(name, rounds) for name, _ in cases}))


if __name__ == "__main__":
    main()
