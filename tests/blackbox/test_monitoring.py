"""The alert rules and the dashboard in conf/ are valid, and use only what the gateway exports."""

import json
import re

import pytest

from support.environment import ROOT
from support.metrics import scrape
from support.process import run_tool

ALERTS = ROOT / "conf" / "alerts.yml"
DASHBOARD = ROOT / "conf" / "grafana-dashboard.json"
DAY = 86400


def dashboard_queries():
    return [target["expr"].replace("$__rate_interval", "1m")
            for panel in json.loads(DASHBOARD.read_text())["panels"]
            for target in panel.get("targets", [])]


def test_the_rules_are_valid():
    run_tool("promtool", "check", "rules", "--lint-fatal", ALERTS)


def test_the_dashboards_queries_parse(tmp_path):
    rules = [{"record": f"query{index}", "expr": query}
             for index, query in enumerate(dashboard_queries())]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    assert rules and f"{len(rules)} rules found".encode() in run_tool(
        "promtool", "check", "rules", tmp_path / "rules.yml")


@pytest.mark.parametrize("path", [ALERTS, DASHBOARD], ids=lambda path: path.name)
def test_every_metric_and_label_value_exists(gateway, path):
    series = scrape(gateway)
    uses = re.findall(r"sandgate_(\w+)(?:\{(.*?)\})?", path.read_text().replace('\\"', '"'))
    assert uses
    for name, selector in uses:
        assert name in {each.partition("{")[0] for each in series}
        for label, values in re.findall(r'(\w+)=~?"([^$].*?)"', selector):
            assert {f"{name}{{{label}={value}}}" for value in values.split("|")} <= series.keys()


def test_the_dashboard_groups_by_labels_that_exist(gateway):
    labels = {(name, label) for series in scrape(gateway)
              for name, label in re.findall(r"(\w+)\{(\w+)=", series)}
    groups = re.findall(r"by \((\w+)\).*?sandgate_(\w+)", "\n".join(dashboard_queries()))
    assert groups
    assert {(name, label) for label, name in groups if label != "instance"} <= labels


BUSY = {'sandgate_requests_total{status="2xx"}': "0+6000x20"}

# One value a minute, and the alerts that fire after 20 minutes.
SITUATIONS = {
    "all is well": ({**BUSY, "sandgate_store_up": "1x20", "sandgate_connections": "600x20",
                     "sandgate_connections_limit": "1000x20",
                     'sandgate_store_notices{mode="refused"}': "1x20",
                     "sandgate_certificate_expiry_timestamp_seconds": f"{60 * DAY}x20"}, []),
    "no replica": ({"up": "0x20"}, ["NoReplica", "ReplicaDown"]),
    "a failover": ({"sandgate_store_up": "1x19 0"}, []),
    "an outage": ({"sandgate_store_up": "1x15 0x5", 'sandgate_store_notices{mode="off"}': "1x20"},
                  ["StoreDown"]),
    "no notices": ({"sandgate_store_up": "1x20", 'sandgate_store_notices{mode="off"}': "1x20"},
                   ["NoticesOff"]),
    "a scanner": ({**BUSY, 'sandgate_errors_total{reason="sandbox_not_found"}': "0+6000x20"}, []),
    "a dead node": ({**BUSY, 'sandgate_errors_total{reason="node_unreachable"}': "0+120x20"},
                    ["FailingRequests"]),
    "overload": ({**BUSY, 'sandgate_errors_total{reason="overloaded"}': "0+120x20",
                  "sandgate_connections": "800x20", "sandgate_connections_limit": "1000x20"},
                 ["Overloaded", "ConnectionsShort"]),
    "no certificate": ({"sandgate_certificate_expiry_timestamp_seconds": "0x20"}, []),
    "a week left": ({"sandgate_certificate_expiry_timestamp_seconds": f"{7 * DAY}x20"},
                    ["CertificateExpiring"]),
    "expired": ({"sandgate_certificate_expiry_timestamp_seconds": "1x20"},
                ["CertificateExpiring", "CertificateExpiringNow"]),
    "a bad file": ({'sandgate_reloads_total{result="failed"}': "0x5 1x15"}, ["ReloadFailed"]),
    "a full disk": ({"sandgate_log_lines_dropped_total": "0+1x20"}, ["LogLinesDropped"]),
    "full nodes": ({"sandgate_fleet_placements_refused_total": "0+1x20"}, ["PlacementsRefused"]),
}


def test_the_right_alerts_fire(tmp_path):
    def scraped(series):
        name, _, labels = series.removesuffix("}").partition("{")
        return f'{name}{{job="sandgate",instance="a",{labels}}}'

    tests = [{"name": name, "interval": "1m",
              "input_series": [{"series": scraped(series), "values": values}
                               for series, values in {"up": "1x20", **inputs}.items()],
              "promql_expr_test": [{
                  "expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "20m",
                  "exp_samples": [{"labels": f'{{alertname="Sandgate{alert}"}}', "value": 1}
                                  for alert in alerts]}]}
             for name, (inputs, alerts) in SITUATIONS.items()]
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    run_tool("promtool", "test", "rules", tmp_path / "tests.yml")
    assert {alert for _, alerts in SITUATIONS.values() for alert in alerts} == set(
        re.findall(r"alert: Sandgate(\w+)", ALERTS.read_text()))
