"""One cluster, watched by OTLP and by Prometheus, through logins, a cell move and a zone's death."""

import math
import re
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.error import HTTPError

import grpc
import pytest
from processes import ROOT, Processes, eventually
from provisioning import RULES, TARGETS, Prometheus, promtool
from receiver import Receiver, attributes
from series import fetch, scrape, total, translated
from servers import Servers, reserved_port

API = "--api 127.0.0.1:0"
BOTS = 6
CALLER = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def pause_balancing(url):
    """As a tool of an operator's own would, within a trace."""
    with grpc.insecure_channel(url.removeprefix("http://"), [("grpc.enable_http_proxy", 0)]) as channel:
        call = channel.unary_unary("/worldmesh.control.v1.AdminService/PauseBalancing")
        call(b"\x08\x01", metadata=[("traceparent", CALLER)])


def play(stack, folder):
    receiver, processes = Receiver(), Processes(folder)
    stack.callback(receiver.close)
    stack.callback(processes.end_all)
    servers = Servers(processes)
    orchestrator = servers.orchestrator(API, **receiver.variables("grpc"))
    gateway = servers.gateway(**receiver.variables("grpc"))
    zones = [servers.zone(**receiver.variables()) for _ in range(3)]
    prometheus = Prometheus(folder, [server.http for server in [orchestrator, gateway, *zones]])
    stack.callback(prometheus.close)
    zones = {int(zone.announced(r"zone\{id=(\d+)\}: registered")): zone for zone in zones}
    eventually("entities in each zone", lambda: len(prometheus.query("worldmesh_entities > 0")) == 3)
    eventually("every target", lambda: prometheus.query("worldmesh_ready") == [1] * 5)
    pause_balancing(servers.url)

    processes.start(f"bots --gateway {gateway.address} --count {BOTS} --seconds 600 --loss 0.05 --insecure-dev")
    eventually("the logins", lambda: total(scrape(gateway.http), "login_duration_seconds_count") >= BOTS)
    eventually("their spans", lambda: len(receiver.spans("host avatar")) >= BOTS)
    giver = servers.admin("pin 0 0")["to"]
    taker, victim = (zone for zone in zones if zone != giver)
    assert servers.admin(f"pin 0 0 {taker}") == {"from": giver, "to": taker}
    version = servers.admin("status")["map_version"]

    def is_given():
        moves = [span for span in receiver.spans("move cells") if attributes(span.data)["version"] == version]
        return moves and receiver.children(moves[0], "give cells") and moves[0]

    move = eventually("the cell to be given", is_given)
    zones.pop(victim).kill()
    eventually("the recovery", lambda: prometheus.query("worldmesh_recovery_duration_seconds_count") == [1])
    eventually("the gauges to follow", lambda: total(scrape(orchestrator.http), "cluster_unrecovered") == 0)
    return SimpleNamespace(
        receiver=receiver,
        prometheus=prometheus,
        servers=servers,
        orchestrator=orchestrator,
        gateway=gateway,
        zones=zones,
        giver=giver,
        taker=taker,
        victim=victim,
        move=move,
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with ExitStack() as stack:
        yield play(stack, tmp_path_factory.mktemp("cluster"))


def test_one_trace_follows_a_cell_move_through_the_orchestrator_and_two_zones(run):
    [giving] = run.receiver.children(run.move, "give cells")
    adoptions = eventually("the adoptions", lambda: run.receiver.children(giving, "adopt entities"))
    spans = [run.move, giving, adoptions[0]]
    assert [span.service for span in spans] == ["worldmesh-orchestrator", "worldmesh-zone", "worldmesh-zone"]
    assert len({span.instance for span in spans}) == 3
    assert [attributes(span.data)["zone"] for span in spans[1:]] == [run.giver, run.taker]
    assert attributes(run.move.data)["cells"] == 1
    assert sum(attributes(span.data)["entities"] for span in adoptions) == attributes(giving.data)["entities"] > 0


def test_one_trace_follows_a_login_through_the_gateway_the_orchestrator_and_a_zone(run):
    logins = eventually("the logins", lambda: len(found := run.receiver.spans("login")) >= BOTS and found)
    for login in logins:
        assert (login.service, login.data.parent_span_id) == ("worldmesh-gateway", b"")
        for name, service in [("open session", "orchestrator"), ("find avatar", "gateway"), ("host avatar", "zone")]:
            assert {span.service for span in run.receiver.children(login, name)} == {f"worldmesh-{service}"}


def test_one_trace_follows_a_recovery_to_the_zones_that_claim(run):
    [recovery] = eventually("the recovery", lambda: run.receiver.spans("recover zone"))
    assert attributes(recovery.data)["zone"] == run.victim
    [move] = run.receiver.children(recovery, "move cells")
    for claim in eventually("the claims", lambda: run.receiver.children(move, "claim entities")):
        found = attributes(claim.data)
        assert found["zone"] in run.zones and found["from"] == run.victim and found["entities"] > 0
    assert {line.data.trace_id for line in run.receiver.logged("cells move")} >= {recovery.data.trace_id}


def test_an_operators_call_continues_the_callers_trace(run):
    parents = [(span.data.trace_id.hex(), span.data.parent_span_id.hex()) for span in run.receiver.spans("move cells")]
    assert parents.count(tuple(CALLER.split("-")[1:3])) == 1


def test_ticks_and_border_crossings_begin_no_traces(run):
    roots = {(span.service, span.data.name) for span in run.receiver.items["traces"] if not span.data.parent_span_id}
    assert {name for _, name in roots} <= {"login", "move cells", "recover zone"}
    assert "worldmesh-zone" not in {service for service, _ in roots}


def test_every_server_sends_every_signal_under_an_id_of_its_own(run):
    for signal in ["metrics", "logs"]:
        senders = {(item.service, item.instance) for item in run.receiver.items[signal]}
        assert len({instance for _, instance in senders}) == 5
        assert sorted(service[10:] for service, _ in senders) == ["gateway", "orchestrator", "zone", "zone", "zone"]
    assert len({(export.signal, export.protocol) for export in run.receiver.exports}) == 6
    assert {attributes(line.data)["id"] for line in run.receiver.logged("registered, at")} == {*run.zones, run.victim}


def test_the_metrics_tell_what_happened(run):
    leader, gateway = scrape(run.orchestrator.http), scrape(run.gateway.http)
    for name, labels, value in [
        ("leader", {}, 1),
        ("store_up", {}, 1),
        ("balancing_paused", {}, 1),
        ("cluster_zones", {}, 2),
        ("cluster_players", {}, BOTS),
        ("cluster_unrecovered", {}, 0),
        ("zone_deaths_total", {}, 1),
        ("zone_exits_total", {}, 0),
        ("cell_moves_total", {"reason": "pinned"}, 1),
        ("logins_total", {"outcome": "opened"}, BOTS),
    ]:
        assert total(leader, name, **labels) == value, name
    assert total(leader, "cell_moves_total") == run.servers.admin("status")["cell_moves"]
    assert total(gateway, "clients", transport="quic") == total(gateway, "clients") == total(gateway, "players") == BOTS

    def agree():
        owned = sum(total(scrape(zone.http), "entities") for zone in run.zones.values())
        return math.isclose(owned, total(scrape(run.orchestrator.http), "cluster_entities"), rel_tol=0.01)

    eventually("the zones and the leader to agree on the entities", agree)
    for name in [
        "handoffs_total",
        "handoff_delay_seconds_sum",
        "commit_rows_total",
        "claims_total",
        "mirrors",
        "load_ratio",
        "feed_lag_seconds_sum",
        "input_latency_seconds_sum",
        "client_traffic_bytes_total",
        'mail_total{step="accepted"}',
        'snapshot_datagrams_total{fate="lost"}',
        'queue_depth{queue="client_view"}',
    ]:
        eventually(name, lambda name=name: run.prometheus.query(f"worldmesh_{name} > 0"))
    assert run.prometheus.query("worldmesh_tick_phase_duration_seconds_sum == 0") == []


def test_every_dashboard_query_returns_data(run):
    for name, target in TARGETS.items():
        values = run.prometheus.query(target["expr"].replace("$__rate_interval", "5m"))
        assert any(map(math.isfinite, values)), name


def test_otlp_has_the_same_series_as_a_scrape(run):
    for server, service in [
        (run.orchestrator, "orchestrator"),
        (run.gateway, "gateway"),
        (run.zones[run.giver], "zone"),
    ]:
        sent = [item for item in run.receiver.items["metrics"] if item.service == f"worldmesh-{service}"]
        assert translated(sent) == set(scrape(server.http))
        promtool("check", "metrics", stdin=fetch(f"{server.http}/metrics"))


def test_dashboards_and_alerts_use_only_what_otlp_has(run):
    exported = {}
    for name, labels in translated(run.receiver.items["metrics"]):
        exported.setdefault(name, {("instance", "")}).update(labels)
    uses = [(target["expr"], target["legendFormat"]) for target in TARGETS.values()]
    uses += [(rule["expr"], rule["annotations"]["summary"]) for rule in RULES.values()]
    for query, caption in uses:
        selectors = re.findall(r"(worldmesh_\w+)(?:\{(.*?)\})?", query)
        assert selectors and {name for name, _ in selectors} <= set(exported), query
        named = re.findall(r"\w+", " ".join(re.findall(r"\b(?:by|on) \((.*?)\)", query)))
        named += re.findall(r"\{\{ ?(?:\$labels\.)?(\w+) ?\}\}", caption)
        # The result's labels come from the first selector.
        assert set(named) <= {label for label, _ in exported[selectors[0][0]]}, query
        for name, matchers in selectors:
            for label, pattern in re.findall(r'(\w+)(?:=~|!~|!=|=)"(.*?)"', matchers):
                values = [value for its, value in exported[name] if its == label]
                # Each alternative must match, unless they are part of a larger pattern.
                for choice in [pattern] if "(" in pattern else pattern.split("|"):
                    assert any(re.fullmatch(choice, value) for value in values), f"{choice} in {query}"


def test_the_manual_lists_every_metric_and_label_value(run):
    manual, exported = (ROOT / "docs/operations/telemetry.md").read_text(), translated(run.receiver.items["metrics"])
    names = {re.sub(r"^worldmesh_|_(bucket|sum|count)$", "", name) for name, _ in exported}
    rows = re.findall(r"^\| (`.*?) \| [OZG ]+ \|", manual, re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", " ".join(rows))) == names
    values = {value for _, labels in exported for label, value in labels if label != "le"}
    assert {value for value in values if f"`{value}`" not in manual} == set()


def test_players_cannot_read_the_metrics(run):
    with pytest.raises(HTTPError, match="404"):
        fetch(f"http://{run.gateway.address}/metrics")
    assert total(scrape(run.servers.url), "leader") == 1


def test_no_series_is_absent_before_its_first_event(run, servers):
    def starts_with_all(fresh, seasoned):
        wanted = set(scrape(seasoned.http))
        samples = eventually("every series", lambda: set(found := scrape(fresh.http)) == wanted and found)
        counted = {name for (name, _), value in samples.items() if value and name.endswith(("_total", "_count"))}
        # A zone commits even with nothing to save.
        assert {name for name in counted if "commit" not in name and "phase" not in name} == set()

    # With no zone there is no world, and so nothing to lead.
    starts_with_all(servers.orchestrator(API), run.orchestrator)
    nobody, servers.url = reserved_port()
    with nobody:
        starts_with_all(servers.gateway(), run.gateway)
        starts_with_all(servers.zone(), run.zones[run.giver])
