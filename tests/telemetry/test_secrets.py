"""A cluster with every secret in use, and its logs at their most talkative."""

import base64
import json
import socket
import ssl
from contextlib import closing
from http.client import HTTPSConnection
from urllib.request import Request

import pytest
from processes import eventually
from series import OPENER, fetch, scrape, total
from servers import Servers, reserved_port, stop

HEADER = "only-the-collector-may-know"
PASSWORD = "only-the-store-may-know"


def hello_by_websocket(address, token):
    """Says hello as a browser would, and returns the connection."""
    host, port = address.split(":")
    link = socket.create_connection((host, int(port)))
    upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    key = base64.b64encode(bytes(16)).decode()
    link.sendall(f"GET /play HTTP/1.1\r\nHost: {address}\r\n{upgrade}Sec-WebSocket-Key: {key}\r\n\r\n".encode())
    assert b" 101 " in link.recv(4096)
    hello = b"\x01" + json.dumps({"protocol": 2, "token": token}).encode()
    # A binary message, with a mask of zeros.
    link.sendall(b"\x82\xfe" + len(hello).to_bytes(2, "big") + bytes(4) + hello)
    return link


def test_refusals_are_counted_and_no_secret_is_logged_or_exported(processes, receiver):
    assert processes.run("keys keys") and processes.run("keys other")
    keys = processes.folder / "keys"
    servers = Servers(processes, "--cert keys/cert.pem --key keys/key.pem --ca keys/ca.pem")
    loud = {"RUST_LOG": "trace", "OTEL_EXPORTER_OTLP_HEADERS": f"authorization={HEADER}"}
    orchestrator = servers.orchestrator("--admin-token-file keys/admin-token", **receiver.variables("grpc") | loud)
    zone = servers.zone("--game asteroids --drain-seconds 0", **receiver.variables() | loud)
    gateway = servers.gateway("--token-key keys/token-public.pem --drain-seconds 0", **receiver.variables() | loud)
    eventually("the world", lambda: (servers.admin("status") or {}).get("map_version"))

    good, forged = (
        processes.run(f"token --account ada --token-key {folder}/token-key.pem")["token"]
        for folder in ["keys", "other"]
    )
    with hello_by_websocket(gateway.address, forged), hello_by_websocket(gateway.address, good):
        eventually("a refusal", lambda: total(scrape(gateway.http), "refusals_total", reason="bad_token") == 1)
        eventually("its close", lambda: total(scrape(gateway.http), "closes_total", reason="unauthorised") == 1)
        eventually("a client", lambda: total(scrape(gateway.http), "clients", transport="websocket") == 1)
        eventually("a session", lambda: receiver.spans("open session"))
    bots = f"bots --game asteroids --gateway {gateway.address} --count 1 --seconds 2 --ca keys/ca.pem"
    assert processes.run(bots) is None
    assert total(scrape(gateway.http), "refusals_total", reason="no_token") >= 1

    admin_token = (keys / "admin-token").read_text()
    headers = {
        "authorization": f"Bearer {admin_token}",
        "content-type": "application/json",
        "origin": orchestrator.http,
    }
    with OPENER.open(Request(f"{orchestrator.http}/api/access", b"{}", headers)) as answer:
        assert answer.status == 200

    # The cluster's own port shows nothing, metrics included, to a peer with no certificate.
    assert total(scrape(orchestrator.http), "refusals_total", reason="peer_certificate") == 0
    tls = ssl.create_default_context(cafile=keys / "ca.pem")
    with pytest.raises(OSError), closing(HTTPSConnection(servers.url.removeprefix("https://"), context=tls)) as peer:
        peer.request("GET", "/metrics")
        peer.getresponse()
    eventually("a peer", lambda: total(scrape(orchestrator.http), "refusals_total", reason="peer_certificate") == 1)

    nobody, url = reserved_port()
    with nobody:
        store = url.replace("http://", f"postgres://ada:{PASSWORD}@") + "/world"
        line = f"orchestrator --listen 127.0.0.1:0 --insecure-dev --store {store}"
        storeless = processes.start(line, **receiver.variables() | loud)
        storeless.announced("(refused)")
        stop(storeless)

    shown = [fetch(f"{server.http}/metrics").encode() for server in [orchestrator, zone, gateway]]
    assert [stop(server) for server in [gateway, zone, orchestrator]] == [0, 0, 0]
    shown += [server.log.read_bytes() for server in processes.started] + [it.body for it in receiver.exports]
    assert receiver.signals() == {"metrics", "traces", "logs"} and receiver.logged("a token is refused")
    assert {export.headers["authorization"] for export in receiver.exports} == {HEADER}
    private_key = (keys / "key.pem").read_text().splitlines()[2]
    for secret in [HEADER, PASSWORD, admin_token, private_key, good.split(".")[2], forged.split(".")[2]]:
        for form in [secret.encode(), secret.encode().hex().encode(), repr(list(secret.encode()))[1:-1].encode()]:
            assert not any(form in text for text in shown), secret
