"""A real Prometheus scrapes a real run."""

import json
import re
import shutil
import subprocess
import time
from contextlib import suppress

import httpx
import pytest
import yaml

from detente.cluster.aws.launch import MONITORING
from tests.s3_server import free_ports
from tests.small_runs import small_config
from tests.watched_runs import events, train_with

pytestmark = pytest.mark.cluster
DASHBOARDS = [json.loads(path.read_text()) for path in (MONITORING / "grafana" / "dashboards").iterdir()]
QUERIES = [target["expr"] for board in DASHBOARDS for panel in board["panels"] for target in panel["targets"]]
ALERTS = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"][0]["rules"]


def test_promtool_accepts_the_config_and_the_rules_fire_when_they_should(tmp_path):
    subprocess.run(["promtool", "check", "config", MONITORING / "prometheus.yml"], check=True)
    series = {
        "detente_last_update_timestamp_seconds": "0x40",
        'detente_restarts_total{role="learner"}': "0x20 0+3x20",
        'detente_stalls_total{role="learner"}': "0x20 0+1x20",
        'up{job="detente"}': "1x30 0x10",
        "detente_entropy": "1x20 0.01x20",
        "detente_update": "1+1x40",
    }
    firing = "count by (alertname) (ALERTS{alertstate='firing'})"
    names = ("RunStalled", "ActorsKeepDying", "ActorsKeepStalling", "DriverGone", "EntropyCollapsed")
    checks = [
        {"expr": firing, "eval_time": "19m", "exp_samples": []},
        {
            "expr": firing,
            "eval_time": "39m",
            "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in names],
        },
    ]
    test = {
        "interval": "1m",
        "input_series": [{"series": key, "values": values} for key, values in series.items()],
        "promql_expr_test": checks,
    }
    (tmp_path / "test.yml").write_text(yaml.dump({"rule_files": [str(MONITORING / "alerts.yml")], "tests": [test]}))
    subprocess.run(["promtool", "test", "rules", tmp_path / "test.yml"], check=True)


def test_grafana_is_pointed_at_what_is_here():
    folder = MONITORING / "grafana"
    (source,) = yaml.safe_load((folder / "provisioning" / "datasources" / "prometheus.yml").read_text())["datasources"]
    assert {panel["datasource"]["uid"] for board in DASHBOARDS for panel in board["panels"]} == {source["uid"]}
    texts = (folder / "grafana.env").read_text() + (folder / "provisioning" / "dashboards" / "detente.yml").read_text()
    assert [(MONITORING / path).exists() for path in re.findall(r"/monitoring/(\S+)", texts)] == [True] * 3


def test_every_dashboard_query_and_every_alerts_metric_has_data(tmp_path, capfd):
    from ray.dashboard.modules.reporter.reporter_agent import METRICS_GAUGES

    ours, theirs = free_ports(2)
    settings = (MONITORING / "prometheus.yml").read_text().replace("9464", str(ours)).replace("10s", "1s")
    (tmp_path / "prometheus.yml").write_text(settings)
    shutil.copy(MONITORING / "alerts.yml", tmp_path)
    names = set(re.findall(r"\b(?:detente|ray)_\w+", " ".join([*QUERIES, *(rule["expr"] for rule in ALERTS)])))
    of_gpus = {name for name in names if "gpus" in name or "gram" in name}
    assert {name.removeprefix("ray_") for name in of_gpus} <= METRICS_GAUGES.keys()
    client, empty = httpx.Client(trust_env=False, timeout=60), {*QUERIES, *(names - of_gpus)}

    def values(query):
        with suppress(httpx.TransportError, json.JSONDecodeError):  # it is starting
            found = client.get(f"http://127.0.0.1:{theirs}/api/v1/query", params={"query": query}).json()
            return [float(one["value"][1]) for one in found["data"]["result"] if one["value"][1] != "NaN"]

    def script(monitor):
        for route in ("live", "ready"):
            assert client.get(f"http://127.0.0.1:{ours}/health/{route}").json() == {"update": 1}
        for _ in range(7):
            yield
        deadline = time.monotonic() + 120
        while empty and time.monotonic() < deadline:
            time.sleep(1)
            empty.difference_update([query for query in empty if values(query)])
        while values("detente_update") != [8] and time.monotonic() < deadline:
            time.sleep(1)
        scraped.extend(values("detente_decisions_total"))

    league = ["league.anchors=[random]", "league.eval_every=2", "league.eval_games=7", "env.max_year=1902"]
    run = [
        "run.max_updates=8",
        "run.final_games=0",
        f"monitor.port={ours}",
        "monitor.print_log=true",
        f"run.dir={tmp_path / 'run'}",
    ]
    command, scraped = (
        [
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address=127.0.0.1:{theirs}",
            "--log.level=warn",
        ],
        [],
    )
    with subprocess.Popen(command, cwd=tmp_path) as prometheus:
        try:
            folder = train_with(small_config(*league, *run), script)
        finally:
            prometheus.kill()
    assert empty == set()
    assert scraped == [sum(event["decisions"] for event in events(folder, "update"))]
    assert all(event["run"] == str(folder) and event["game"] and event["version"] for event in events(folder, "game"))
    assert [json.loads(line) for line in capfd.readouterr().err.splitlines() if '"event": "update"' in line] == events(
        folder, "update"
    )
