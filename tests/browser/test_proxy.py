"""The pages behind nginx, which serves the gateway under /game/ as docs/operations/deploy.md says."""

import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator

import pytest
from player import Player, screenshot
from playwright.sync_api import expect
from processes import ROOT, Cluster, eventually
from relay import Link, Relay, bind_both

MANUAL = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/operations/deploy.md").read_text(), re.DOTALL)[1]
FEW = {"frontier": "npcs=200", "asteroids": "asteroids=200"}
SETTINGS = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:%d; %s }
}
"""


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def nginx(tmp_path) -> Iterator[Callable[..., str]]:
    """Starts it in front of a gateway, and gives its origin."""
    children = []

    def start(gateway: str, locations: str = MANUAL) -> str:
        tcp, udp = bind_both()
        with tcp, udp:
            port = tcp.getsockname()[1]
        (tmp_path / "nginx.conf").write_text(SETTINGS % (port, locations.replace("http://127.0.0.1:7777", gateway)))
        children.append(subprocess.Popen(["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]))
        eventually("nginx", lambda: children[-1].poll() is not None or is_listening(port))
        return f"http://127.0.0.1:{port}"

    yield start
    for child in children:
        child.kill()
        child.wait()


def forget_failed_handshakes(log: list[str]) -> None:
    log[:] = [line for line in log if "WebTransport" not in line and "QUIC" not in line]


@pytest.mark.parametrize(("game", "path"), [("frontier", "/game/"), ("frontier", "/game"), ("asteroids", "/game/")])
def test_a_page_plays_under_a_path(nginx, processes, visit, log, game, path):
    origin = nginx(Cluster(processes, f"{game} --set {FEW[game]}", zones=1).page)
    page = visit(f"{origin}{path}")
    page.get_by_label("Your name").fill("ada")
    start_s = time.monotonic()
    page.keyboard.press("Enter")
    expect(page.locator("#name")).to_have_text("ada")
    print(f"\n{game} at {path}: playing after {time.monotonic() - start_s:.2f} s")
    eventually("an input to be applied", lambda: page.evaluate("client.stats.roundTripMs"))
    assert page.evaluate("client.stats.transport") == "websocket"
    expect(page.locator(".wm-unloaded")).to_have_count(0)
    page.evaluate("client.leave()")
    forget_failed_handshakes(log)


def test_webtransport_plays_under_a_path_if_udp_is_forwarded(nginx, processes, visit):
    gateway = Cluster(processes, "frontier --set npcs=200", zones=1).page
    with Relay(nginx(gateway), Link(), udp_address=gateway) as relay:
        ada = Player(visit, f"{relay.address}/game", name="ada", transport="webtransport")
        ada.wait("client.stats.roundTripMs")
        ada.get("client.leave()")


@pytest.mark.parametrize("missing", ["/game/main.js", "/game/worldmesh/"])
def test_a_page_whose_scripts_do_not_load_says_so(nginx, processes, visit, log, missing):
    origin = nginx(
        Cluster(processes, "frontier --set npcs=200", zones=1).page, f"{MANUAL} location {missing} {{ return 404; }}"
    )
    page = visit(f"{origin}/game/")
    message = page.get_by_text("scripts have not loaded")
    expect(message).to_have_css("opacity", "1")
    expect(message).to_be_in_viewport()
    screenshot(page, f"unloaded-{missing.split('/')[2]}")
    assert any("404" in line for line in log)
    page.goto("about:blank")
    log.clear()
