"""PostgreSQL fails over while bots trade and the shop sells.

WORLDMESH_TEST_FAILOVERS sets how often it does, and WORLDMESH_TEST_BOTS how many bots there are.
"""

import json
import os
import signal
import time
from collections import Counter

import pytest
from conftest import SWORD, Shop, World, fields_of, grants_in_mail, reserved_address
from databases import Pair
from processes import PATIENCE_S, eventually

FAILOVERS = int(os.environ.get("WORLDMESH_TEST_FAILOVERS", "2"))
BOTS = int(os.environ.get("WORLDMESH_TEST_BOTS", "12"))
CLEAN = {"violations": 0, "dead_letters": 0, "quarantined": 0}
LONGEST_LAG_S = 5
ORDER_EVERY_S = 0.4
WAIT_FOR_A_COMMIT = """DO $$
DECLARE before numeric := (SELECT sum(commit_number) FROM worldmesh.zone);
BEGIN
    WHILE (SELECT sum(commit_number) FROM worldmesh.zone) = before LOOP PERFORM pg_sleep(0.001); END LOOP;
END $$"""


class Drill:
    def __init__(self, stack, folder, is_synchronous):
        self.databases = Pair(stack, [reserved_address(stack), reserved_address(stack)], is_synchronous)
        self.world = World(stack, folder, self.databases.url, BOTS)
        self.zones = [self.world.processes.start(self.world.lines["zone"]) for _ in range(2)]
        self.shop = Shop(stack, folder, self.world.api)
        self.minted_at_first = [fields_of(self.world.player(bot), "Minted")["items"] for bot in range(BOTS)]
        self.orders = 0

    def stored(self, query):
        return self.databases.primary.sql(f"SET search_path = worldmesh; {query}")

    def sell_for(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.shop.order(self.orders, f"p{self.orders % BOTS}")
            self.orders += 1
            time.sleep(min(left, ORDER_EVERY_S))

    def receipts(self, database):
        keys = database.sql("SELECT convert_from(key, 'UTF8') FROM worldmesh.receipt").split()
        return {int(key.removeprefix("shop-")) for key in keys}

    def fail_over(self, lag_s):
        """Gives the commits and the acknowledged orders that were lost, and whether the epoch changed."""
        self.sell_for(1)
        epoch = self.stored("SELECT epoch FROM world")
        if lag_s is not None:
            self.databases.freeze_replication()
            self.sell_for(lag_s)
            self.databases.primary.sql(WAIT_FOR_A_COMMIT)
        lost_commits = self.databases.crash_primary()
        acknowledged = {number for number in range(self.orders) if self.shop.state(number) != "paid"}
        undone = acknowledged - self.receipts(self.databases.replica)
        logged = len(self.shop.log())

        self.databases.promote()
        self.wait_for_play()
        for number in undone:
            eventually("the repeat", lambda number=number: f"order {number} is sent" in self.shop.log()[logged:])
        assert self.world.audit() == CLEAN
        return lost_commits, len(undone), self.stored("SELECT epoch FROM world") != epoch

    def wait_for_play(self):
        """Until the store has every bot somewhere else than it had, and one more trade."""
        keys = self.stored("SELECT convert_from(key, 'utf8') FROM entity WHERE login > 0 AND NOT parked").split()
        assert len(keys) == BOTS
        before, trades = {key: self.position(key) for key in keys}, self.trades()
        for key in keys:
            eventually(f"{key} to play", lambda key=key: self.position(key) != before[key])
        eventually("a trade", lambda: self.trades() > trades)

    def position(self, key):
        return self.world.processes.run(f"inspect {key.removeprefix('account:')} {self.world.store}")["position"]

    def trades(self):
        return self.world.processes.run(f"audit {self.world.store}")["sums"]["trades"]

    def finish(self):
        """Checks that each order has given one sword, or waits for room in a bag. Gives the bots' report."""
        eventually("every order", lambda: len(self.receipts(self.databases.primary)) == self.orders)
        self.world.bot.child.send_signal(signal.SIGINT)
        assert self.world.bot.child.wait(PATIENCE_S) == 0
        eventually(
            "the logouts", lambda: self.stored("SELECT count(*) FROM entity WHERE login > 0 AND NOT parked") == "0"
        )

        ordered, granted = Counter(number % BOTS for number in range(self.orders)), 0
        for bot in range(BOTS):
            player = self.world.player(bot)
            # Bots sell swords to each other, so a bag does not tell who was given one.
            swords = (fields_of(player, "Minted")["items"] - self.minted_at_first[bot]) / SWORD
            assert swords + grants_in_mail(player) == ordered[bot], f"p{bot}"
            granted += swords
        states = Counter(delivered=granted, sent=self.orders - granted)
        eventually("the shop to agree", lambda: Counter(map(self.shop.state, range(self.orders))) == states)
        assert self.world.audit() == CLEAN
        assert all(process.child.poll() is None for process in [*self.zones, *self.world.running.values()])
        report = json.loads(self.world.bot.log.read_text().splitlines()[-1])
        assert (report["connected"], report["stranded"], report["violations"]) == (BOTS, 0, 0)
        return report


@pytest.fixture
def figures(capsys):
    """Lines that are shown even though the test passes."""
    lines = []
    yield lines
    with capsys.disabled():
        print("", *lines, sep="\n")


def test_a_lagging_replica_gives_one_earlier_world_and_the_shop_repeats_what_was_lost(stack, tmp_path, figures):
    drill, undone_in_all = Drill(stack, tmp_path, is_synchronous=False), 0
    for count in range(FAILOVERS):
        lag_s = LONGEST_LAG_S * (count / max(FAILOVERS - 1, 1)) ** 3
        lost_commits, undone, has_rolled_back = drill.fail_over(lag_s)
        figures.append(f"{lag_s:.3f} s behind: {lost_commits} commits and {undone} orders lost, {has_rolled_back=}")
        # A commit that was never acknowledged is simply made again.
        assert lost_commits > 0 and (has_rolled_back or lag_s < 1)
        undone_in_all += undone
    figures.append(f"{drill.orders} orders; {drill.finish()}")
    assert undone_in_all > 0


def test_a_synchronous_standby_rolls_nothing_back_and_disconnects_nobody(stack, tmp_path, figures):
    drill = Drill(stack, tmp_path, is_synchronous=True)
    for _ in range(FAILOVERS):
        _, undone, has_rolled_back = drill.fail_over(None)
        assert (undone, has_rolled_back) == (0, False)
    report = drill.finish()
    figures.append(f"{drill.orders} orders; {report}")
    assert (report["disconnects"], report["resumes"], report["inputs_lost"]) == (0, 0, 0)
