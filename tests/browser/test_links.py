"""Play on a slow link and through an outage, on each transport. `pytest -s` shows the figures.

WORLDMESH_TEST_LINK changes any of the `Settings`, as in "kbit=512,later_kbit=128,delay_ms=60,slack=1".
"""

import math
import os
import time
from dataclasses import dataclass

import pytest
from playwright.sync_api import Page
from processes import Cluster, eventually
from relay import Link, Relay


@dataclass
class Settings:
    # Each way.
    delay_ms: float = 20
    kbit: float = 256
    # The slow link's rate changes to this in mid-play, unless it is 0.
    later_kbit: float = 0
    queue_bytes: float = 64_000
    # How long the slow link is measured at each rate.
    seconds: float = 15
    # Or 0, for a short outage and then a longer one.
    outage_s: float = 0
    players: float = 8
    # A time may be this many times its target, since a shared machine is noisy.
    slack: float = 3


GIVEN = (pair.split("=") for pair in os.environ.get("WORLDMESH_TEST_LINK", "").split(",") if pair)
SETTINGS = Settings(**{name: float(value) for name, value in GIVEN})
TRANSPORTS = ["webtransport", "websocket"]
SLOW_LINK_P99_MS = 400
BACK_WITHIN_MS = 500
SETTLING_S = 3

# It draws nothing, so that the figures are the network's. For each input it notes when it was made and seen applied.
PILOT = """async ([account, transport]) => {
    const { Client } = await import("./worldmesh/index.js");
    const { prototype } = (await import("./worldmesh/outbox.js")).Outbox;
    const { acknowledge } = prototype;
    const madeAt = [];
    globalThis.inputs = [];
    prototype.acknowledge = function (applied, nowMs) {
        acknowledge.call(this, applied, nowMs);
        while (inputs.length < this.applied) inputs.push([madeAt[inputs.length], Date.now()]);
    };
    globalThis.client = new Client({ account, transport });
    globalThis.drops = [];
    client.onStatus((_, error) => error && drops.push([Date.now(), error.message]));
    const stick = { turn: [0, 0.1, 0.05], thrust: true, fire: false };
    client.onInput(() => client.sendInput("Stick", stick) && madeAt.push(Date.now()));
    await client.connect();
}"""


def now_ms() -> float:
    return time.time() * 1000


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[math.ceil(len(values) * share) - 1]


class Pilot:
    def __init__(self, page: Page, name: str, transport: str) -> None:
        self.page = page
        page.evaluate(PILOT, [name, transport])

    def delays_ms(self, since_ms: float, until_ms: float) -> list[float]:
        """Those of the inputs that were made between two times."""
        eventually("the inputs to be applied", lambda: self.page.evaluate(f"inputs.at(-1)?.[0] >= {until_ms}"))
        return [applied - made for made, applied in self.page.evaluate("inputs") if since_ms <= made < until_ms]

    def longest_stall(self, since_ms: float) -> tuple[float, float]:
        """The longest time in which no input was applied, and when it ended."""
        times = [applied for _, applied in self.page.evaluate("inputs")]
        return max((end - start, end) for start, end in zip(times, times[1:], strict=False) if end > since_ms)

    def drops(self, since_ms: float) -> list[str]:
        """Why it lost each connection."""
        return [f"{at - since_ms:+.0f} ms: {why}" for at, why in self.page.evaluate("drops")]

    def stat(self, name: str) -> object:
        return self.page.evaluate(f"client.stats.{name}")


def delays_over(seconds: float, pilots: list[Pilot]) -> list[float]:
    since_ms = now_ms()
    time.sleep(seconds)
    return [delay for pilot in pilots for delay in pilot.delays_ms(since_ms, since_ms + seconds * 1000)]


def forget_failed_dials(log: list[str]) -> None:
    """The browser itself reports them. The page has no icon, either."""
    log[:] = [line for line in log if not any(word in line for word in ("WebSocket", "WebTransport", "404"))]


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_slow_link_with_a_deep_queue_is_used_and_not_filled(processes, visit, log, transport):
    # As dense as 10,000 asteroids in the usual level, which a debug build could not run.
    cluster = Cluster(processes, "asteroids --set asteroids=1250 --set level_size_m=500", zones=1)
    link = Link(delay_s=SETTINGS.delay_ms / 1000, kbit=SETTINGS.kbit, queue_bytes=SETTINGS.queue_bytes)
    with Relay(cluster.page, link) as relay:
        page = visit(f"{relay.address}/certificate")
        pilot = Pilot(page, "ada", transport)
        for link.kbit in filter(None, [SETTINGS.kbit, SETTINGS.later_kbit]):
            first_ms = max(delays_over(SETTLING_S, [pilot]), default=math.nan)
            start_s, start_bytes = time.monotonic(), relay.bytes_down
            p99_ms = percentile(delays_over(SETTINGS.seconds, [pilot]), 0.99)
            kbit = (relay.bytes_down - start_bytes) / 125 / (time.monotonic() - start_s)
            print(
                f"\n{transport} on {link.kbit:.0f} kbit/s: p99 input delay {p99_ms:.0f} ms at {kbit:.0f} kbit/s;"
                f" at most {first_ms:.0f} ms in the first {SETTLING_S} s"
            )
            assert p99_ms <= SLOW_LINK_P99_MS * SETTINGS.slack
            # The scene wants more than this, but not more than any link has.
            assert kbit >= 0.58 * min(link.kbit, 256) / math.sqrt(SETTINGS.slack)
        assert [pilot.stat("transport"), pilot.stat("disconnects")] == [transport, 0]
        page.evaluate("client.leave()")
    forget_failed_dials(log)


@pytest.mark.parametrize("outage_s", [SETTINGS.outage_s] if SETTINGS.outage_s else [1.4, 4])
@pytest.mark.parametrize("transport", TRANSPORTS)
def test_play_is_back_soon_after_an_outage_with_no_lasting_delay(processes, visit, log, transport, outage_s):
    cluster = Cluster(processes, "asteroids --set asteroids=250 --set level_size_m=500", zones=1)
    link = Link(delay_s=SETTINGS.delay_ms / 1000)
    with Relay(cluster.page, link) as relay:
        names = [f"pilot {number}" for number in range(int(SETTINGS.players))]
        pilots = [Pilot(visit(f"{relay.address}/certificate"), name, transport) for name in names]
        time.sleep(SETTLING_S)
        before_ms = percentile(delays_over(2, pilots), 0.5)
        link.is_out = True
        time.sleep(outage_s)
        link.is_out, returned_ms = False, now_ms()
        time.sleep(1.5)
        after = delays_over(2, pilots)
        for pilot in pilots:
            assert pilot.page.evaluate("client.status") == "playing"
        stalls = [pilot.longest_stall(returned_ms) for pilot in pilots]
        back_ms = sorted(round(end - returned_ms) for _, end in stalls)
        drops = [pilot.drops(returned_ms) for pilot in pilots]
        print(
            f"\n{transport}, {outage_s} s out: stall {max(stalls)[0]:.0f} ms, back after {back_ms} ms,"
            f" {sum(map(len, drops))} resumes; median input delay {before_ms:.0f} ms before and"
            f" {percentile(after, 0.5):.0f} ms after, p99 {percentile(after, 0.99):.0f} ms"
        )
        assert min(stalls)[0] > outage_s * 500, "the outage had no effect"
        assert back_ms[-1] <= BACK_WITHIN_MS * SETTINGS.slack
        assert percentile(after, 0.5) <= before_ms + 40 * SETTINGS.slack
        # A WebSocket is usually replaced, because a new connection is quicker than TCP's next retransmission.
        assert max(map(len, drops)) <= (1 if transport == "websocket" else 0), drops
        for pilot in pilots:
            pilot.page.evaluate("client.leave()")
    forget_failed_dials(log)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_gateway_that_falls_silent_is_replaced_by_the_next(processes, visit, log, transport):
    cluster = Cluster(processes, "frontier --set npcs=200", zones=1)
    link = Link()
    with Relay(cluster.page, link) as relay:
        page = visit(f"{cluster.page}/certificate")
        options = {"account": "ada", "transport": transport, "gateways": [relay.address, cluster.add_gateway()[1]]}
        join = """async (options) => {
            globalThis.client = new (await import("./worldmesh/index.js")).Client(options);
            await client.connect();
            return client.avatar.id;
        }"""
        avatar = page.evaluate(join, options)
        link.is_out, start_s = True, time.monotonic()
        eventually("a resume", lambda: page.evaluate("client.stats.resumes === 1 && client.status === 'playing'"))
        took_s = time.monotonic() - start_s
        print(f"\n{transport}: playing on the next gateway after {took_s:.1f} s")
        assert took_s < 9, "it waited for the first link to be given up"
        assert page.evaluate("[client.avatar.id, client.stats.transport]") == [avatar, transport]
    forget_failed_dials(log)
