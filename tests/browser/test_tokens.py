"""Logging in with a token, on a cluster that has mutual TLS."""

import pytest
from playwright.sync_api import expect
from processes import eventually

TLS = "--cert keys/cert.pem --key keys/key.pem --ca keys/ca.pem"
PUBLIC = "--public-cert keys/cert.pem --public-key keys/key.pem"


@pytest.mark.parametrize(("flags", "transport"), [("", "webtransport"), (PUBLIC, "websocket")], ids=["http", "https"])
def test_a_token_lets_a_player_in_and_a_guest_is_told_why_not(processes, visit, flags, transport):
    assert processes.run("keys keys")
    orchestrator = processes.start(f"orchestrator --listen 127.0.0.1:0 --store sqlite:world.db {TLS}")
    member = "--orchestrator " + orchestrator.announced(r"the orchestrator is at (\S+)") + " " + TLS
    processes.start(f"zone {member} --store sqlite:world.db")
    gateway = processes.start(f"gateway {member} --listen 127.0.0.1:0 --token-key keys/token-public.pem {flags}")
    address = gateway.announced(r"the game's page is at (\S+)")
    assert address.startswith("https" if flags else "http:")
    eventually("the world", lambda: (processes.run(f"status {member}") or {}).get("entities"))

    token = processes.run("token --account ada --token-key keys/token-key.pem")["token"]
    player = visit(f"{address}/?transport={transport}#token={token}")
    expect(player.locator("#name")).to_have_text("ada")
    guest = visit(f"{address}/?transport={transport}&name=ada")
    expect(guest.locator("dialog [role=status]")).to_contain_text("a valid token is needed")
    assert player.evaluate("client.status") == "playing"
