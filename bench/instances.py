#!/usr/bin/env python3
"""Has bots open and leave Frontier's dungeons, and watches what the servers and the store keep of them.

It runs the release build as separate processes on loopback, on SQLite, and prints one JSON object. Linux only.
With the defaults it takes a quarter of an hour.
"""

import argparse
import json
import os
import re
import sqlite3
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

from scaling import Cluster, Json, wait_for

PLACELESS = 2**32 - 1
STEP = 100


def resident_mib(pid: int) -> float:
    return round(int(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024, 1)


def rows_in_instances(cluster: Cluster) -> int:
    """Avatars are left out: one that logged out in a dungeon keeps its row, as it would anywhere."""
    with closing(sqlite3.connect(cluster.environment["WORLDMESH_STORE"].removeprefix("sqlite:"))) as store:
        count = f"SELECT count(*) FROM entity WHERE space NOT IN (0, {PLACELESS}) AND login = 0"
        return int(store.execute(count).fetchone()[0])


def closed(cluster: Cluster) -> int:
    return int(cluster.ask("audit")["sums"].get("dungeons_closed", 0))


def sample(cluster: Cluster) -> Json:
    return {
        "closed": closed(cluster),
        "zones_mib": [resident_mib(zone.child.pid) for zone in cluster.zones],
        "gateway_mib": resident_mib(cluster.gateway.child.pid),
        "orchestrator_mib": resident_mib(cluster.orchestrator.child.pid),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bots", type=int, default=100, help="every tenth goes down dungeons")
    parser.add_argument("--zones", type=int, default=3)
    parser.add_argument("--instances", type=int, default=3 * STEP, help=f"memory is sampled after each {STEP}")
    parser.set_defaults(store=None, logs=None)
    options = parser.parse_args()
    if options.bots < 10 or options.zones < 1:
        parser.error("it needs ten bots and a zone")
    os.environ["WORLDMESH_SET"] = "dungeon_empty_s=1"
    with ExitStack() as stack:
        cluster, began = Cluster(stack, options, options.zones), time.monotonic()
        samples = [sample(cluster)]
        while samples[-1]["closed"] < options.instances:
            while closed(cluster) < min(samples[-1]["closed"] + STEP, options.instances):
                time.sleep(2)
            samples.append(sample(cluster))
            print(json.dumps(samples[-1]), file=sys.stderr)
        seconds, rows_in_use = round(time.monotonic() - began), rows_in_instances(cluster)
        bots = cluster.stop_bots()
        wait_for("the last dungeons to close", lambda: rows_in_instances(cluster) == 0)
        left = {key: cluster.ask("audit")[key] for key in ["dead_letters", "quarantined", "violations"]}
        rows = {"rows_in_use": rows_in_use, "rows_left": rows_in_instances(cluster)}
        print(json.dumps({"seconds": seconds, "samples": samples, "bots": bots} | rows | left))


if __name__ == "__main__":
    main()
