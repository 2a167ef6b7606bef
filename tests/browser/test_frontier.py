"""Frontier's page, on each transport."""

import math

import pytest
from player import Player, screenshot
from playwright.sync_api import expect
from processes import Cluster, eventually
from relay import Link, Relay

TRANSPORTS = ["webtransport", "websocket"]
MARKUP = "<img src=x onerror=alert(1)><b>x"


def assert_a_zone_answers(player):
    player.say("Is anyone there?")
    expect(player.page.locator("#chat")).to_contain_text("Is anyone there?")


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_player_meets_another_crosses_a_border_and_outlives_its_zone(processes, visit, transport):
    cluster = Cluster(processes, "frontier")
    ada, bo = (Player(visit, cluster.page, name=name, transport=transport) for name in ("ada", "bo"))
    assert ada.get("client.stats.transport") == transport
    assert math.dist(ada.sees(bo), bo.get("client.avatar.position")) < 0.1
    start = bo.sees(ada)
    ada.hold("d")
    eventually("a step to be seen", lambda: bo.sees(ada)[0] > start[0] + 1)
    ada.hold("")

    x, z, zone = ada.nearest_cell_of_another_zone()
    ada.walk_to(x, z, until=f"client.zones.owner === {zone}")
    expect(ada.page.locator("[data-figure=zone]")).to_contain_text(str(zone))
    screenshot(ada.page, f"frontier-{transport}")
    ada.walk_to(x, z, until=f"Math.hypot(client.avatar.position[0] - {x}, client.avatar.position[2] - {z}) < 25")
    assert ada.get("client.stats.corrections") == 0

    cluster.zones[zone].kill()
    ada.wait(f"client.zones.owner !== {zone}")
    assert_a_zone_answers(ada)
    for player in (ada, bo):
        assert player.get("[client.status, client.stats.disconnects]") == ["playing", 0]
    assert ada.wait("client.avatar?.id") == ada.id


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_player_follows_a_draining_gateway_to_another(processes, visit, transport):
    cluster = Cluster(processes, "frontier", zones=1)
    ada = Player(visit, cluster.page, name="ada", transport=transport)
    cluster.add_gateway()
    eventually("the second gateway", lambda: len(cluster.admin("status")["gateways"]) == 2)
    cluster.gateway.child.terminate()
    ada.wait("client.stats.resumes === 1 && client.status === 'playing'")
    assert_a_zone_answers(ada)
    assert ada.wait("client.avatar && [client.avatar.id, client.stats.transport]") == [ada.id, transport]


def test_markup_in_names_and_chat_stays_text(processes, visit):
    cluster = Cluster(processes, "frontier", zones=1)
    speaker, listener = Player(visit, cluster.page, name="<i>ada</i>"), Player(visit, cluster.page, name="bo")
    listener.sees(speaker)
    speaker.say(MARKUP)
    for player in (speaker, listener):
        expect(player.page.locator("#chat")).to_contain_text(f"<i>ada</i> {MARKUP}")
        assert player.page.locator("img, i").count() == 0
    expect(speaker.page.locator("#name")).to_have_text("<i>ada</i>")


def test_a_newcomer_needs_one_key_and_a_second_login_says_why_the_first_ended(processes, visit):
    address = processes.start("dev --zones 2 --bots 2 --listen 127.0.0.1:0").announced(r"page +(\S+)")
    page = visit(address)
    name = page.get_by_label("Your name")
    expect(name).to_be_focused()
    screenshot(page, "frontier-lobby")
    chosen = name.input_value()
    page.keyboard.press("Enter")
    expect(page.locator("#name")).to_have_text(chosen)
    Player(visit, address, name=chosen)
    expect(page.locator("dialog [role=status]")).to_contain_text("logged in somewhere else")


def test_a_browser_without_webtransport_falls_back(processes, visit):
    cluster = Cluster(processes, "frontier", zones=1)
    ada = Player(visit, cluster.page, before="delete globalThis.WebTransport", name="ada")
    assert ada.get("client.stats.transport") == "websocket"


def test_dev_uses_webtransport_on_localhost(processes, visit):
    port = processes.start("dev --zones 1 --bots 0 --set npcs=0 --listen localhost:0").announced(r"page +\S+:(\d+)")
    for host in ("localhost", "127.0.0.1"):
        ada = Player(visit, f"http://{host}:{port}", name=host)
        assert ada.get("client.stats.transport") == "webtransport"


def test_a_network_that_drops_udp_falls_back(processes, visit, log):
    cluster = Cluster(processes, "frontier --set npcs=0 --set structures=50", zones=1)
    with Relay(cluster.page, Link(drops_udp=True)) as relay:
        ada = Player(visit, relay.address, name="ada")
        assert ada.get("client.stats.transport") == "websocket"
        assert relay.datagrams_up > 0
        assert_a_zone_answers(ada)
        ada.get("client.leave()")
    # The browser itself reports a handshake that fails.
    log[:] = [line for line in log if "WebTransport" not in line and "QUIC" not in line]


def test_a_guild_talks_banks_and_goes_down_its_dungeon_together(processes, visit):
    cluster = Cluster(processes, "frontier")
    ada, bo = (Player(visit, cluster.page, name=name) for name in ("ada", "bo"))
    ada.say("/nonsense")
    expect(ada.page.locator("#chat")).to_contain_text("/guild NAME")
    for player in (ada, bo):
        player.say("/guild <i>Smiths")
        expect(player.page.locator("#guild")).to_contain_text("<i>Smiths")
    ada.say("/deposit 300")
    expect(bo.page.locator("#guild")).to_contain_text("300 in the bank")
    bo.say("/withdraw 120")
    expect(bo.page.locator("#gold")).to_have_text("1,120")
    ada.say(f"/g {MARKUP}")
    expect(bo.page.locator("#chat .guild")).to_have_text(f"ada {MARKUP}")

    home = bo.get("client.avatar.position")
    ada.page.keyboard.press("g")
    assert ada.wait("client.avatar?.space") == bo.wait("client.avatar?.space")
    bo.wait("client.entities().filter(({ kind }) => kind === 'Structure').length === 24")
    assert math.dist(bo.sees(ada), ada.get("client.avatar.position")) < 0.1
    screenshot(ada.page, "frontier-dungeon")
    guild, keys = (ada.page.locator(part).bounding_box() for part in ("#guild", "#help"))
    assert guild["y"] + guild["height"] < keys["y"]
    ada.page.keyboard.press("g")
    bo.wait("client.avatar?.space === 0")
    eventually("bo to be back", lambda: math.dist(bo.wait("client.avatar?.position"), home) < 0.1)
    assert [player.get("client.stats.corrections") for player in (ada, bo)] == [0, 0]
