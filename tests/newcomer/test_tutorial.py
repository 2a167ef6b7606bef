"""The tutorial, from `worldmesh new` to a trade in a browser, in a folder outside the checkout."""

import math
import os
import re
import subprocess

import processes as running
import tutorial
from player import Player, screenshot
from processes import ROOT, TARGET, eventually


def cargo(project, line, status=0):
    # With the wrapper, clippy reads the game's crates as they are built.
    settings = {"CARGO_TARGET_DIR": str(TARGET), "RUSTC_WORKSPACE_WRAPPER": "clippy-driver"}
    ended = subprocess.run(
        ["cargo", *line.split()], cwd=project, env=os.environ | settings, capture_output=True, text=True, check=False
    )
    assert ended.returncode == status and "warning" not in ended.stderr, ended.stdout + ended.stderr
    return ended.stdout


def stands_near(player, goal):
    """Walks towards `goal`, and says whether the player has stopped there."""

    def way():
        x, _, z = player.get("client.avatar.latest('Place')[0]")
        return goal[0] - x, goal[2] - z

    x, z = way()
    player.hold([key for key, metres in {"d": x, "a": -x, "s": z, "w": -z}.items() if metres > 1])
    return not player.held and math.hypot(*way()) < 2


def has_found_an_apple(player):
    own = player.get("client.avatar.position")
    apples = player.get("client.entities().filter((it) => it.kind === 'Apple').map((it) => it.position)")
    stands_near(player, min(apples, key=lambda apple: math.dist(apple, own), default=own))
    return player.get("client.avatar.get('Basket')[0]") > 0


def test_the_tutorial_leads_to_a_predicted_player_a_pickup_and_a_trade(tmp_path, processes, visit, monkeypatch):
    assert processes.run("new orchard")["name"] == "orchard"
    project, passed = tmp_path / "orchard", []
    assert str(ROOT) in (project / "Cargo.toml").read_text()

    def run_tests():
        cargo(project, "fmt --check")
        passed.append(sum(map(int, re.findall(r"ok\. (\d+) passed", cargo(project, "test")))))

    tutorial.follow(project, run_tests)
    assert passed == [2, 3, 3, 4]

    monkeypatch.setattr(running, "PROGRAM", TARGET / "debug/orchard")
    dev = processes.start("dev --zones 3 --bots 0 --data world --listen 127.0.0.1:0")
    ada, bob = (Player(visit, dev.announced(r"page +(\S+)"), name=name) for name in ("ada", "bob"))
    eventually("an apple", lambda: has_found_an_apple(ada))
    ada.hold("")
    eventually("bob to reach ada", lambda: stands_near(bob, ada.get("client.avatar.latest('Place')[0]")))
    bob.page.keyboard.press("b")
    ada.wait("client.avatar.get('Purse')[0] === 11")
    bob.wait("client.avatar.get('Purse')[0] === 9 && client.avatar.get('Basket')[0] > 0")
    screenshot(bob.page, "orchard")

    # Only a prediction can move an avatar before the server has had the input.
    leap = """() => {
      const x = () => client.avatar.latest("Place")[0][0];
      const before = x();
      return client.sendInput("Walk", { x: before > 0 ? -1 : 1, z: 0 }) && [Math.abs(x() - before)];
    }"""
    assert math.isclose(ada.wait(leap)[0], 0.2)

    sums = processes.run("audit --store sqlite:world/world.db")["sums"]
    assert sums["coins"] == 20 and sums["apples"] == sums["apples_dropped"] > 0

    # The bug that the reader is invited to make.
    apples = project / "server/src/apples.rs"
    apples.write_text(re.sub(r", durable|.*count_mail.*\n", "", apples.read_text()))
    assert re.search(r"P2: apples is \d+, but apples_dropped", cargo(project, "test", status=101))
