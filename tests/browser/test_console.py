"""The console."""

import math

from player import Player, screenshot
from playwright.sync_api import expect
from processes import Cluster, eventually

TOKEN = "a-token-for-this-test"
SIZE = (1440, 900)
FRONTIER_CELLS = 16 * 16


def cells_by_zone(page):
    rows = page.locator("[data-zone]").evaluate_all("rows => rows.map((row) => row.dataset)")
    return {int(row["zone"]): int(row["cells"]) for row in rows}


def test_an_added_zone_takes_cells_a_killed_one_is_recovered_and_a_drained_one_leaves(processes, visit):
    dev = processes.start("dev --zones 2 --bots 2 --listen 127.0.0.1:0")
    page = visit(dev.announced(r"console +(\S+)"), size=SIZE)
    # A zone's count grows while it loads, so the world's is not taken from the page.
    eventually("two zones to have the world", lambda: sum(cells_by_zone(page).values()) >= FRONTIER_CELLS)

    page.get_by_role("button", name="Add a zone").click()
    eventually("zone 3 to take cells", lambda: cells_by_zone(page).get(3, 0) > FRONTIER_CELLS / 10)
    expect(page.locator("#timeline [data-topic=move]").first).to_be_visible()
    screenshot(page, "console")

    page.locator("[data-zone='1']").get_by_role("button", name="Kill").click()
    for topic in ("death", "recovery"):
        expect(page.locator(f"#timeline [data-topic={topic}]")).to_have_count(1)
    page.locator("[data-zone='2']").get_by_role("button", name="Drain").click()
    eventually("one zone to be left", lambda: list(cells_by_zone(page)) == [3])
    eventually("it to have the world", lambda: math.isclose(cells_by_zone(page)[3], FRONTIER_CELLS, rel_tol=0.1))

    dev.child.terminate()
    page.goto("about:blank")
    assert dev.child.wait() == 0


def test_it_asks_for_its_token_and_shows_an_account_as_text(processes, visit):
    cluster = Cluster(processes, "frontier", zones=1, orchestrator_flags=f"--admin-token {TOKEN}")
    name = "<img src=x onerror=alert(1)>"
    player = Player(visit, cluster.page, name=name)
    page = visit(cluster.console, size=SIZE)
    token = page.locator("input[type=password]")
    expect(token).to_be_visible()
    assert cells_by_zone(page) == {}
    token.fill(TOKEN)
    token.press("Enter")

    expect(page.locator("[data-zone='1']")).to_be_visible()
    assert page.get_by_role("button", name="Add a zone").count() == 0
    page.locator("#lookup").fill(name)
    page.locator("#lookup").press("Enter")
    expect(page.locator("#entity")).to_contain_text(name)
    expect(page.locator("#entity")).to_contain_text(player.id)
    assert page.locator("img[src=x]").count() == 0
    screenshot(page, "console-entity")
