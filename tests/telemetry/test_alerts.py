"""The alert rules and Grafana's files, with no cluster."""

import json
import re

import pytest
import yaml
from processes import ROOT
from provisioning import ALERTS, DASHBOARDS, RULES, promtool

STEPS = 60
O, Z, G = (f'instance="{name[0]}",server="{name}"' for name in ["orchestrator", "zone", "gateway"])  # noqa: E741


def stays(value):
    return f"{value}+0x{STEPS}"


def rises(per_step):
    return f"0+{per_step}x{STEPS}"


def jumps(*levels):
    """A counter that reaches each level in turn, in the last few minutes."""
    return " ".join([f"0+0x{STEPS - 20}", *(f"{level} {level}" for level in levels), f"{levels[-1]}+0x20"])


def ends(value):
    """A server that died with this value, 2 minutes ago. With OTLP nothing marks its series as stale."""
    return f"0+0x{STEPS - 10} {value} {value}"


def slow(name, who, bound, share):
    """A histogram with this share of its times in the bucket above `bound`."""
    counts = {bound: 1000 * (1 - share), 2 * bound: 1000, "+Inf": 1000}
    return {f'{name}_seconds_bucket{{{who},le="{le}"}}': rises(count) for le, count in counts.items()}


LEADER, ZONES, GATEWAYS = (
    f"leader{{{O}}}",
    f'cluster_zones{{{O},standing="open"}}',
    f'cluster_gateways{{{O},standing="open"}}',
)
OPENED, DEATHS = f'logins_total{{{O},outcome="opened"}}', f"zone_deaths_total{{{O}}}"
DELIVERED = f'snapshot_datagrams_total{{{G},fate="delivered"}}'
STANDBY = 'instance="standby",server="orchestrator"'
HEALTHY = {
    LEADER: stays(1),
    ZONES: stays(3),
    GATEWAYS: stays(1),
    OPENED: rises(15),
    DELIVERED: rises(1000),
    f"store_up{{{O}}}": stays(1),
    f'queue_bound{{{Z},queue="transfers"}}': stays(100),
    f'queue_bound{{{G},queue="client_view"}}': stays(100),
    f"leader{{{STANDBY}}}": stays(0),
    f"ready{{{STANDBY}}}": stays(0),
    f'cluster_zones{{{STANDBY},standing="open"}}': stays(0),
    f'cluster_gateways{{{STANDBY},standing="open"}}': stays(0),
}


def one(series, fires, quiet):
    return {series: fires}, {series: quiet}


def blip(usual, bad):
    """Wrong only in the last 30 s."""
    return f"{usual}+0x{STEPS - 2} {bad} {bad}"


# For each alert, a change to a healthy cluster that fires it, and a near miss that fires nothing.
CASES = {
    "NoLeader": ({LEADER: ends(1), ZONES: ends(3), GATEWAYS: ends(1)}, {LEADER: blip(1, 0)}),
    "LeaderKeepsChanging": one(f"leader_terms_total{{{O}}}", jumps(1, 2, 3, 4), jumps(1, 2)),
    "NoZones": one(ZONES, stays(0), blip(3, 0)),
    "NoGateways": one(GATEWAYS, stays(0), blip(1, 0)),
    "ServerNotReady": one(f"ready{{{Z}}}", stays(0), ends(0)),
    "PeerRefused": one(f'refusals_total{{{Z},reason="peer_certificate"}}', rises(5), blip(0, 9)),
    "StoreDown": one(f"store_up{{{O}}}", stays(0), blip(1, 0)),
    "CommitsStalled": one(f"commit_age_seconds{{{Z}}}", rises(15), ends(20)),
    "CommitsSlow": (slow("commit_duration", Z, 0.5, 0.05), slow("commit_duration", Z, 0.5, 0.005)),
    "RolledBack": one(f"rollbacks_total{{{O}}}", jumps(1), stays(3)),
    "ZoneDied": one(DEATHS, jumps(1, 2), stays(7)),
    "ZonesKeepDying": one(DEATHS, jumps(1, 2, 3), f"0 1 2 3+0x{STEPS}"),
    "RecoveryStalled": one(f"cluster_unrecovered{{{O}}}", stays(1), blip(0, 1)),
    "LoadHigh": one(f"load_ratio{{{Z}}}", stays(0.8), stays(0.7)),
    "Shedding": one(f'shedding{{{G},what="byte_budgets"}}', stays(1), ends(1)),
    "QueueNearlyFull": (
        {f'queue_depth{{{Z},queue="transfers"}}': stays(90)},
        {f'queue_depth{{{Z},queue="transfers"}}': stays(70), f'queue_depth{{{G},queue="client_view"}}': stays(100)},
    ),
    "Drops": (
        {f'drops_total{{{Z},what="messages"}}': blip(0, 3)},
        {f'drops_total{{{G},what="client_datagrams_over_rate"}}': rises(50)},
    ),
    "EntitiesQuarantined": one(f"cluster_quarantined{{{O}}}", stays(2), ends(2)),
    "HandlerOff": one(f"cluster_handlers_off{{{O}}}", stays(1), ends(1)),
    "DeadLetters": one(f"cluster_dead_letters{{{O}}}", stays(5), ends(5)),
    "EntitiesStuck": one(f"entities_stuck{{{Z}}}", stays(1), blip(0, 40)),
    "GameFaults": one(f'game_faults_total{{{Z},outcome="undone"}}', rises(1), blip(0, 1)),
    "InputsSlow": (slow("input_latency", G, 0.25, 0.05), slow("input_latency", G, 0.25, 0.005)),
    "LossHigh": one(f'snapshot_datagrams_total{{{G},fate="lost"}}', rises(150), rises(80)),
    "LoginsFailing": one(f'logins_total{{{O},outcome="deferred"}}', rises(20), rises(10)),
    "TokensRefused": one(f'refusals_total{{{G},reason="bad_token"}}', rises(20), rises(10)),
}
ALSO_FIRES = {"ZonesKeepDying": ["ZoneDied"]}


def expect(folder, changes, alerts):
    """That exactly these are firing, after 15 minutes of a sample every 15 s."""
    firing = {
        "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": f"{15 * STEPS}s",
        "exp_samples": [{"labels": f'{{alertname="Worldmesh{name}"}}', "value": 1} for name in alerts],
    }
    inputs = [{"series": f"worldmesh_{series}", "values": values} for series, values in (HEALTHY | changes).items()]
    case = {"interval": "15s", "input_series": inputs, "promql_expr_test": [firing]}
    path = folder / "case.yml"
    path.write_text(json.dumps({"rule_files": [str(ALERTS)], "evaluation_interval": "15s", "tests": [case]}))
    promtool("test", "rules", path)


@pytest.mark.parametrize("name", [name.removeprefix("Worldmesh") for name in RULES])
def test_an_alert_fires_for_its_trouble_and_not_for_a_near_miss(tmp_path, name):
    fires, quiet = CASES[name]
    expect(tmp_path, fires, [name, *ALSO_FIRES.get(name, [])])
    expect(tmp_path, quiet, [])


def test_the_rules_and_the_settings_that_load_them_are_valid(tmp_path):
    promtool("check", "rules", "--lint-fatal", ALERTS)
    settings = (ROOT / "deploy/prometheus/otel-lgtm.yml").read_text()
    assert "/worldmesh/alerts.yml" in settings
    (tmp_path / "prometheus.yml").write_text(settings.replace("/worldmesh/alerts.yml", str(ALERTS)))
    promtool("check", "config", tmp_path / "prometheus.yml")


def test_every_alert_has_its_paragraph():
    page = (ROOT / "docs/operations/alerts.md").read_text()
    paragraphs = dict(re.findall(r"^### (Worldmesh\w+)\n\n(\w+)\. \S", page, re.M))
    assert paragraphs == {name: rule["labels"]["severity"].title() for name, rule in RULES.items()}


def test_compose_mounts_each_file_where_the_others_look_for_it():
    service = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["telemetry"]
    mounts = {volume.split(":")[1]: ROOT / volume.split(":")[0] for volume in service["volumes"]}
    [rules] = yaml.safe_load(mounts["/otel-lgtm/prometheus.yaml"].read_text())["rule_files"]
    assert mounts[rules] == ALERTS
    [providers] = (path for at, path in mounts.items() if "/conf/provisioning/dashboards/" in at)
    [provider] = yaml.safe_load(providers.read_text())["providers"]
    folder = provider["options"]["path"]
    assert {path.stem for path in mounts[folder].iterdir()} == set(DASHBOARDS)
    assert service["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"] == f"{folder}/overview.json"


def test_dashboards_have_ids_of_their_own_and_no_panel_covers_another():
    assert len({dashboard["uid"] for dashboard in DASHBOARDS.values()}) == 4
    for dashboard in DASHBOARDS.values():
        places = [panel["gridPos"] for panel in dashboard["panels"]]
        squares = [(it["x"] + x, it["y"] + y) for it in places for x in range(it["w"]) for y in range(it["h"])]
        assert len(set(squares)) == len(squares) and max(squares)[0] < 24
        assert len({panel["id"] for panel in dashboard["panels"]}) == len(places)
