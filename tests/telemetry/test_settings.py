"""The `OTEL_*` variables, the logs' formats, and collectors that fail."""

import json
from urllib.error import HTTPError

import pytest
from processes import PATIENCE_S, eventually
from receiver import Receiver, attributes
from series import fetch, scrape, total
from servers import reserved_port, stop

PROTOCOLS = ["grpc", "http/protobuf"]
NEVER = "3600000"
FAILING = "the collector does not take"


def make_a_map(servers, **variables):
    """Gives an orchestrator that has a metric, a log line and a span to export."""
    orchestrator = servers.orchestrator(**variables)
    servers.zone("--game asteroids")
    eventually("a cell map", lambda: (servers.admin("status") or {}).get("map_version"))
    return orchestrator


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_names_headers_and_intervals_are_honoured_and_an_exit_sends_what_is_left(servers, receiver, protocol):
    variables = receiver.variables(protocol) | {
        "OTEL_SERVICE_NAME": "realm",
        "OTEL_RESOURCE_ATTRIBUTES": "service.name=loses,service.instance.id=seven,region=far%20north",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-key=for%20all",
        "OTEL_EXPORTER_OTLP_LOGS_HEADERS": "x-key=for logs",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "OTEL_METRIC_EXPORT_INTERVAL": NEVER,
        "OTEL_BSP_SCHEDULE_DELAY": NEVER,
        "OTEL_BLRP_SCHEDULE_DELAY": NEVER,
    }
    orchestrator = make_a_map(servers, **variables)
    assert receiver.exports == []
    assert stop(orchestrator) == 0
    eventually("the last exports", lambda: len(receiver.exports) == 3)
    keys = {export.signal: export.headers["x-key"] for export in receiver.exports}
    assert keys == {"metrics": "for all", "traces": "for all", "logs": "for logs"}
    assert {export.protocol for export in receiver.exports} == {protocol}
    assert protocol == "grpc" or {export.headers["content-encoding"] for export in receiver.exports} == {"gzip"}
    for items in receiver.items.values():
        assert {(it.service, it.instance, it.resource["region"]) for it in items} == {("realm", "seven", "far north")}


@pytest.mark.parametrize(
    ("variables", "signals"),
    [
        ({"OTEL_METRICS_EXPORTER": "prometheus", "OTEL_LOGS_EXPORTER": "otlp"}, {"traces", "logs"}),
        ({"OTEL_TRACES_EXPORTER": "none", "OTEL_LOGS_EXPORTER": "NONE", "OTEL_SDK_DISABLED": ""}, {"metrics"}),
        ({"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0"}, {"metrics", "logs"}),
        ({"RUST_LOG": "off,worldmesh::commands=info", "OTEL_LOGS_EXPORTER": "none"}, {"metrics", "traces"}),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": ""}, set()),
    ],
)
def test_only_the_signals_that_are_asked_for_are_sent(servers, receiver, variables, signals):
    orchestrator = make_a_map(servers, **receiver.variables() | variables)
    assert total(scrape(orchestrator.http), "leader_terms_total") == 1
    eventually("the signals", lambda: receiver.signals() >= signals)
    assert stop(orchestrator) == 0
    assert receiver.signals() == signals


def test_a_disabled_sdk_sends_and_serves_nothing(servers, receiver):
    orchestrator = make_a_map(servers, **receiver.variables(), OTEL_SDK_DISABLED="true")
    with pytest.raises(HTTPError, match="404"):
        fetch(f"{orchestrator.http}/metrics")
    assert stop(orchestrator) == 0
    assert receiver.exports == [] and "a new cell map" in orchestrator.log.read_text()


def test_a_signal_can_have_an_endpoint_and_a_protocol_of_its_own(servers, receiver):
    variables = {
        "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": receiver.urls["http/protobuf"] + "/just/logs",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": receiver.urls["grpc"].removeprefix("http://"),
        "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "grpc",
        "OTEL_EXPORTER_OTLP_INSECURE": "true",
    }
    assert stop(make_a_map(servers, **variables)) == 0
    eventually("both signals", lambda: len(receiver.signals()) >= 2)
    assert {(it.signal, it.headers.get(":path")) for it in receiver.exports} == {
        ("logs", "/just/logs"),
        ("traces", None),
    }


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_collector_is_reached_by_mutual_tls_only_if_it_is_trusted(processes, servers, protocol):
    assert processes.run("keys keys") and processes.run("keys other")
    receiver = Receiver(processes.folder / "keys")
    try:
        variables = receiver.variables(protocol) | {
            "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE": "keys/cert.pem",
            "OTEL_EXPORTER_OTLP_CLIENT_KEY": "keys/key.pem",
        }
        servers.orchestrator(**variables, OTEL_EXPORTER_OTLP_CERTIFICATE="other/ca.pem").announced(f"({FAILING})")
        assert receiver.exports == []
        servers.orchestrator(**variables, OTEL_EXPORTER_OTLP_CERTIFICATE="keys/ca.pem")
        eventually("an export", lambda: receiver.logged("the orchestrator is at"))
    finally:
        receiver.close()


def assert_warns_once_without_quoting(server, name, value):
    log = server.log.read_text()
    [said] = (line for line in log.splitlines() if name in line)
    assert "WARN" in said and value not in said and "hunter2" not in log


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_SDK_DISABLED", "perhaps"),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_LOGS_EXPORTER", "console,otlp"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "10s"),
        ("OTEL_RESOURCE_ATTRIBUTES", "nowhere"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Bearer hunter2"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "soon"),
    ],
)
def test_an_unsupported_value_is_a_warning_and_the_default_is_used(servers, receiver, name, value):
    orchestrator = make_a_map(servers, **receiver.variables() | {name: value})
    assert stop(orchestrator) == 0
    eventually("every signal", lambda: receiver.signals() == {"metrics", "traces", "logs"})
    assert_warns_once_without_quoting(orchestrator, name, value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://ada:hunter2@127.0.0.1:1"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "missing.pem"),
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "alone.pem"),
    ],
)
def test_an_unusable_address_or_certificate_is_a_warning_and_nothing_is_sent(servers, receiver, name, value):
    orchestrator = make_a_map(servers, **receiver.variables() | {name: value})
    assert total(scrape(orchestrator.http), "leader_terms_total") == 1
    assert stop(orchestrator) == 0
    assert receiver.exports == []
    assert_warns_once_without_quoting(orchestrator, name, value)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("hangs", [False, True], ids=["absent", "hung"])
def test_a_collector_that_is_not_there_holds_nothing_up(servers, receiver, protocol, hangs):
    held, url = reserved_port(listens=hangs)
    with held:
        # An exit that waited for an export would outlast the test's patience.
        variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_EXPORTER_OTLP_TIMEOUT": NEVER}
        variables = receiver.variables(protocol) | variables | {"OTEL_METRIC_EXPORT_INTERVAL": "50"}
        servers.orchestrator()
        zone = servers.zone("--game asteroids --drain-seconds 0", **variables)
        eventually("90 ticks", lambda: total(scrape_when_up(zone), "tick_duration_seconds_count") >= 90)
        assert stop(zone) == 0
    lines = zone.log.read_text().splitlines()
    assert "everything saved" in lines[-1]
    complaints = [line for line in lines if "collector" in line or "xport" in line]
    assert len(complaints) == (0 if hangs else 1)


def scrape_when_up(server):
    server.announced("(registered)")
    return scrape(server.http)


def test_a_collector_that_comes_back_is_mentioned_once_each_way(servers, receiver):
    receiver.status = 401
    orchestrator = servers.orchestrator(
        **receiver.variables() | {"OTEL_METRIC_EXPORT_INTERVAL": "50"}, OTEL_LOGS_EXPORTER="none"
    )
    eventually("many refusals", lambda: len(receiver.exports) > 10)
    receiver.status = 200
    orchestrator.announced("(takes telemetry again)")
    [complaint] = (line for line in orchestrator.log.read_text().splitlines() if "401" in line and "cause" in line)
    assert FAILING in complaint


def test_json_logs_are_one_object_a_line_down_to_the_reason_for_an_exit(servers, receiver):
    servers.orchestrator()
    zone = servers.zone("--game asteroids --log-format json --drain-seconds 0")
    zone.announced("(registered)")
    assert stop(zone) == 0
    lines = [json.loads(line) for line in zone.log.read_text().splitlines()]
    assert all(line.keys() >= {"timestamp", "level", "target", "message"} for line in lines)
    assert (lines[-1]["level"], lines[-1]["span"]) == ("INFO", {"id": 1, "name": "zone"})

    misfit = servers.zone("--game frontier", **receiver.variables(), WORLDMESH_LOG_FORMAT="json")
    assert misfit.child.wait(PATIENCE_S) != 0
    last = [json.loads(line) for line in misfit.log.read_text().splitlines()][-1]
    [sent] = eventually("the reason", lambda: receiver.logged(last["message"]))
    assert last["level"] == sent.data.severity_text == "ERROR"


def test_the_servers_of_dev_have_series_of_their_own(processes, receiver):
    dev = processes.start("dev --zones 2 --bots 0 --listen 127.0.0.1:0", **receiver.variables())
    address = dev.announced(r"orchestrator +(http://\S+)")

    def owned():
        samples = scrape(address)
        counts = [total(samples, "entities", server=name) for name in ["zone", "zone-2"]]
        return all(counts) and sum(counts) == pytest.approx(total(samples, "cluster_entities"), rel=0.01)

    eventually("both zones' entities", owned)
    [load, *_] = eventually(
        "an export", lambda: [it for it in receiver.items["metrics"][::-1] if it.data.name == "worldmesh.load"]
    )
    assert load.service == "worldmesh-dev"
    assert {attributes(point)["server"] for point in load.data.gauge.data_points} == {"zone", "zone-2", "gateway"}
