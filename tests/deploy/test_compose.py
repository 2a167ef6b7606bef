"""The compose file, used as docs/operations/deploy.md says. Each test leaves the cluster as `up` makes it."""

import os
import shutil
import ssl
from collections.abc import Iterator
from pathlib import Path
from socket import create_connection
from typing import Any

import pytest
from containers import PROJECT, STAND_INS, Compose, address, http, inspect, result, run, watch_exit
from player import Player
from playwright.sync_api import sync_playwright
from processes import eventually

BOTS = 25
UP = "up --detach --wait"
SECRETS = ["ca-key.pem", "key.pem", "token-key.pem", "admin-token", "api-token", "store-password"]


@pytest.fixture(scope="module")
def compose(image: str) -> Iterator[Compose]:
    compose = Compose(image)
    compose(UP)
    yield compose
    compose("--profile=bots down --volumes --remove-orphans")


@pytest.fixture(autouse=True)
def logs_on_failure(compose: Compose, request: pytest.FixtureRequest) -> Iterator[None]:
    failed = request.session.testsfailed
    yield
    if request.session.testsfailed > failed:
        print(compose("logs --tail=60"))


def settled(compose: Compose, zones: int, clients: int, without: int | None = None) -> Any:
    """The status, once that many zones all have a share of the world."""

    def check() -> Any:
        status = compose.status() or {"zones": [], "clients": None}
        busy = [zone["id"] for zone in status["zones"] if zone["entities"] and not zone["draining"]]
        whole = len(busy) == len(status["zones"]) == zones and without not in busy
        return whole and status["clients"] == clients and status

    return eventually(f"{zones} busy zones and {clients} clients", check)


def busiest(compose: Compose, status: Any) -> tuple[int, str]:
    """The id and container of the zone with the most entities."""
    zone = max(status["zones"], key=lambda zone: zone["entities"])
    (container,) = (one for one in compose.running("zone") if f"{address(one)}:7000" == zone["address"])
    return zone["id"], container


def start_bots(compose: Compose, accounts: str) -> str:
    return compose(f"run --detach bots --count={BOTS} --accounts={accounts} --json").splitlines()[-1]


def stop_bots(container: str, when: str) -> None:
    run("docker", "stop", container)
    report = result(run("docker", "logs", container))
    print(f"\nthe longest stall {when} was {report['longest_stall_ms']:.0f} ms: {report}")
    assert run("docker", "wait", container) == "0"
    run("docker", "rm", container)
    assert report["connected"] == BOTS and report["trades"] > 0
    assert [report[key] for key in ("disconnects", "stranded", "inputs_lost", "violations")] == [0] * 4


def assert_no_secret_shows(compose: Compose) -> None:
    shown = compose("logs") + compose("run --rm admin status") + compose("run --rm admin status --json")
    assert "registered" in shown
    shown += run("docker", "container", "inspect", *compose.running())
    for name in SECRETS:
        lines = [line for line in compose.key(name).splitlines() if not line.startswith("-----")]
        assert lines and not any(line in shown for line in lines), name


def test_a_browser_plays_by_webtransport_as_a_guest_and_with_a_token(compose: Compose) -> None:
    log: list[str] = []
    token = compose("run --rm admin token --account bo")
    with sync_playwright() as playwright:
        program = os.environ.get("WORLDMESH_TEST_CHROMIUM") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=program)
        for fragment, options in [("", {"name": "ada"}), (f"#token={token}", {})]:
            page = browser.new_page(viewport={"width": 640, "height": 400})
            page.on("console", lambda line: log.append(line.text) if line.type in ("error", "warning") else None)
            page.on("pageerror", lambda error: log.append(str(error)))

            def visit(url: str, _: None, page: Any = page, fragment: str = fragment) -> Any:
                page.goto(url + fragment)
                return page

            # Left to choose, a page on a busy machine may give up on WebTransport before it has answered.
            player = Player(visit, f"http://127.0.0.1:{compose.game_port}", transport="webtransport", **options)
            assert player.get("client.stats.transport") == "webtransport"
            player.wait("client.avatar?.position")
            page.close()
    assert log == []


def test_the_console_needs_its_token(compose: Compose) -> None:
    def call(token: str | None) -> int | None:
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        return http(f"http://127.0.0.1:{compose.console_port}/api/overview", b"{}", headers)

    token = compose("exec orchestrator cat /keys/console/admin-token")
    assert [call(None), call("0" * len(token)), call(token)] == [401, 401, 200]


def test_a_peer_with_no_certificate_is_refused(compose: Compose, tmp_path: Path) -> None:
    def greeting(container: str, member: bool) -> bytes:
        context = ssl.create_default_context(cadata=authority)
        context.set_alpn_protocols(["h2"])
        if member:
            context.load_cert_chain(tmp_path / "member.pem")
        with context.wrap_socket(create_connection((address(container), 7000), 30), server_hostname="localhost") as tls:
            if member:
                tls.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
            return tls.recv(9)

    authority = compose.key("ca.pem")
    (tmp_path / "member.pem").write_text(f"{compose.key('cert.pem')}\n{compose.key('key.pem')}\n")
    for container in compose.running("orchestrator zone"):
        assert greeting(container, member=True)
        with pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"):
            greeting(container, member=False)


def test_each_service_has_only_what_it_needs(compose: Compose) -> None:
    member = {"ca.pem", "cert.pem", "key.pem"}
    for service, files in {
        "orchestrator": member | {"admin-token", "api-token", "store-password"},
        "zone": member | {"store-password"},
        "gateway": member | {"token-public.pem"},
        "postgres": {"store-password"},
    }.items():
        found = compose(f"exec {service} find /keys -type f")
        assert {Path(file).name for file in found.split()} == files, service

    users = [
        line.split()[1]
        for container in compose.running()
        for line in run("docker", "top", container, "-o", "pid,uid,comm").splitlines()
        if line.endswith("worldmesh")
    ]
    assert users == ["65532"] * 5
    for service in ("keys", "admin", "bots"):
        assert compose(f"run --rm --no-deps --entrypoint=id {service} -u") == "65532"

    bound = [inspect(container)["HostConfig"]["PortBindings"] or {} for container in compose.running()]
    assert [binding["HostIp"] for ports in bound for port in ports.values() for binding in port] == ["127.0.0.1"] * 4


@pytest.mark.skipif(not STAND_INS, reason="only the stand-in logs what it receives")
def test_every_server_exports_to_the_telemetry_service(compose: Compose) -> None:
    wanted = [
        f"/v1/{signal} from worldmesh-{role}"
        for signal in ("metrics", "logs")
        for role in ("orchestrator", "zone", "gateway")
    ]
    # Without this, a server whose first lines found no collector might have nothing more to say.
    compose("restart orchestrator zone gateway")
    eventually("metrics and logs", lambda: all(map(compose("logs telemetry").__contains__, wanted)))
    compose(UP)


def test_a_second_up_changes_nothing(compose: Compose) -> None:
    def state() -> Any:
        return [(one, inspect(one)["State"]["StartedAt"]) for one in compose.running()], compose.key("admin-token")

    before = state()
    compose(UP)
    assert state() == before


def test_guests_can_be_shut_out(compose: Compose) -> None:
    guest = "run --rm --no-deps --env=WORLDMESH_TOKEN_KEY= bots --count=1 --seconds=3"
    compose(UP, WORLDMESH_ALLOW_GUESTS="false")
    refused = compose.attempt(guest)
    assert refused.returncode == 1 and "token" in refused.stderr, refused.stderr
    compose(UP)


def test_players_stay_through_scaling_and_faults_and_the_world_outlives_down(compose: Compose) -> None:
    network = f"{PROJECT}_default"
    # The second lot leaves before the faults, to tell what scaling alone costs.
    bots, early_bots = start_bots(compose, "drill-"), start_bots(compose, "early-")
    settled(compose, 3, 2 * BOTS)

    compose("up --detach --scale zone=6")
    settled(compose, 6, 2 * BOTS)
    compose("run --rm admin status")
    zones = {container: watch_exit(container) for container in compose.running("zone")}
    assert len(zones) == 6, "running a command must leave the number of zones alone"

    compose("up --detach --scale zone=2")
    settled(compose, 2, 2 * BOTS)
    stop_bots(early_bots, "in scaling")
    status = settled(compose, 2, BOTS)
    for container in compose.running("zone"):
        zones.pop(container).kill()
    assert [exit.communicate()[0] for exit in zones.values()] == ["0\n"] * 4
    since_the_start = f"logs --since={inspect(bots)['State']['StartedAt']} orchestrator"
    assert "declared dead" not in compose(since_the_start)

    killed, container = busiest(compose, status)
    run("docker", "kill", container)
    settled(compose, 1, BOTS, without=killed)
    # Docker takes `kill` for a wish that it stay down.
    compose("up --detach")
    status = settled(compose, 3, BOTS)

    cut_off, container = busiest(compose, status)
    run("docker", "network", "disconnect", network, container)
    settled(compose, 2, BOTS, without=cut_off)
    run("docker", "network", "connect", network, container)
    settled(compose, 3, BOTS, without=cut_off)
    assert inspect(container)["RestartCount"] >= 1
    assert "declared dead" in compose(since_the_start)

    stop_bots(bots, "in all")
    assert_no_secret_shows(compose)

    def avatars() -> str:
        query = "SELECT id, key FROM worldmesh.entity WHERE key LIKE '%drill-%' ORDER BY id"
        return run("docker", "exec", *compose.running("postgres"), "psql", "--username=worldmesh", "-Atc", query)

    before, exits = avatars(), [watch_exit(one) for one in compose.running("orchestrator zone gateway postgres")]
    assert len(before.splitlines()) == BOTS
    compose("down")
    assert [exit.communicate()[0] for exit in exits] == ["0\n"] * 6
    assert compose("ps --all --quiet") == ""

    compose(f"{UP} zone gateway")
    assert compose.running("telemetry") == []
    assert avatars() == before
    again = result(compose(f"run --rm bots --count={BOTS} --accounts=drill- --seconds=10 --json"))
    assert [again[key] for key in ("connected", "disconnects", "violations")] == [BOTS, 0, 0]
    assert avatars() == before
    audit = compose.admin("audit")
    print(f"the audit: {audit}")
    assert audit["entities"] > BOTS and audit["sums"]
    assert [audit[key] for key in ("quarantined", "dead_letters", "violations")] == [0] * 3
    compose(UP)
