"""Asteroids' page, on each transport."""

import pytest
from player import Player, screenshot
from playwright.sync_api import expect
from processes import Cluster


@pytest.mark.parametrize("transport", ["webtransport", "websocket"])
def test_a_ship_is_predicted_exactly_through_a_handoff(processes, visit, transport):
    # A wreck is a correction, so the asteroids are few and far between.
    cluster = Cluster(processes, "asteroids --set asteroids=40 --set level_size_m=20000")
    ada = Player(visit, cluster.page, name="<i>ada</i>", transport=transport)
    expect(ada.page.locator("#name")).to_have_text("<i>ada</i>")
    assert ada.page.locator("i").count() == 0
    ada.hold("waq")
    ada.wait("Math.hypot(...client.avatar.latest('Flight').velocity) > 0.2")

    # The border comes to the ship, whatever its course.
    owner, other = sorted(cluster.zones, key=ada.get("client.zones.owner").__ne__)
    assert cluster.admin(f"drain {owner}") is not None
    ada.wait(f"client.zones.owner === {other}")
    moment = ada.get("client.moment")
    ada.wait(f"client.moment > {moment} + 30")
    screenshot(ada.page, f"asteroids-{transport}")
    assert ada.get("[client.stats.transport, client.stats.corrections, client.stats.disconnects]") == [transport, 0, 0]
