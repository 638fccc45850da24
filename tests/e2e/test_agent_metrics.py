"""Metrics, as promtool and a real Prometheus read them. Everything stays on loopback."""
import json
import os
import re
import shutil
import subprocess
import urllib.error
import urllib.parse
import urllib.request

import pytest

from conftest import ROOT
from recording import AGENT, PRODUCER, advance, db, isogc, stage, until

ALERTS = ROOT / "agent/alerts.yml"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url):
    with DIRECT.open(url, timeout=30) as response:
        return response.read().decode()


def listening(stage, db):
    return re.search(r"metrics at (\S+)", stage.agent(db, "--listen", "0").log())[1]


def series(url, program):
    """The program's values by name and remaining labels."""
    return {name + rest: float(number) for name, rest, number in re.findall(
        rf'^isogc_(\w+){{program="{program}"(.*)}} (\S+)$', fetch(url), re.M)}


def test_metrics_are_exact_valid_and_outlive_the_process(stage, db, tmp_path):
    program = shutil.copy(PRODUCER, tmp_path / 'we"ird\n')
    process = stage.producer("name=x --password hunter2", "lose=1M", "cycles=50", "notice=io_uring",
                             "say", "wait", program=program)
    url = listening(stage, db)  # afterwards, so that no sample is from half way through
    assert url.startswith("http://127.0.0.1:")
    live = until(lambda: (s := series(url, "we_ird_")).get("pauses_total") == 50 and s)
    assert live["processes"] == live["stood_down_processes"] == 1 and live["heap_used_bytes"] > 0
    assert live["lost_bytes_total"] == live["reclaimed_bytes_total"] == 50 << 20
    assert live['cycles_total,scope="global"'] == live["pause_duration_seconds_count"] == 50
    assert live['pause_duration_seconds_bucket,le="3.2768e-05"'] == 0
    assert live['pause_duration_seconds_bucket,le="0.002097152"'] == 50
    assert 50 * 40e-6 < live["pause_seconds_total"] < 50 * 1.3e-3
    text = fetch(url)
    assert "hunter2" not in text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    assert set(re.findall(r"isogc_\w+", ALERTS.read_text())) <= set(re.findall(r"isogc_\w+", text))
    advance(process)
    ended = until(lambda: (s := series(url, "we_ird_"))["processes"] == 0 and s)
    assert ended["pauses_total"] == 50
    assert ended["heap_used_bytes"] == ended["stood_down_processes"] == 0


def test_labels_are_bounded(stage, db, tmp_path):
    url = listening(stage, db)
    original = shutil.copy(PRODUCER, tmp_path)
    for number in range(70):
        os.link(original, tmp_path / f"program{number}")
        stage.producer("say", "wait", program=tmp_path / f"program{number}")
    until(lambda: series(url, "other").get("processes", 0) >= 6)
    assert len(set(re.findall(r'program="(.*?)"', fetch(url)))) == 65


def test_other_requests_and_bad_addresses_are_refused(stage, db):
    url = listening(stage, db)
    for request, status in (url[:-7], 404), (urllib.request.Request(url, b"x"), 405):
        with pytest.raises(urllib.error.HTTPError) as refusal:
            fetch(request)
        assert refusal.value.code == status
    for address, reason in ("70000", "up to 65535"), (url.split("/")[2], "already in use"):
        result = isogc("--db", db, "--listen", address, program=AGENT)
        assert result.returncode == 1 and reason in result.stderr


def test_without_listen_no_port_is_open(stage, db):
    folder = f"/proc/{stage.agent(db).pid}"
    tcp = {f"socket:[{line.split()[9]}]" for name in ("tcp", "tcp6")
           if os.path.exists(f"{folder}/net/{name}") for line in open(f"{folder}/net/{name}")}
    listing = subprocess.run(["ls", "-l", f"{folder}/fd"], capture_output=True, text=True).stdout
    assert "history.db" in listing and not tcp & set(listing.split())


def test_prometheus_scrapes_two_agents(stage, tmp_path):
    targets = [listening(stage, tmp_path / f"{name}.db").split("/")[2] for name in "ab"]
    stage.producer("cycles=9", "say", "wait", program=shutil.copy(PRODUCER, tmp_path / "scraped"))
    (tmp_path / "prometheus.yml").write_text(json.dumps({
        "global": {"scrape_interval": "1s"}, "rule_files": [str(ALERTS)],
        "scrape_configs": [{"job_name": "isogc", "static_configs": [{"targets": targets}]}]}))
    log = tmp_path / "prometheus.log"
    with open(log, "w") as errors:
        stage.start("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data",
                    "--web.listen-address=127.0.0.1:0", cwd=tmp_path, stderr=errors)
    until(lambda: "ready to receive" in log.read_text())
    address = until(lambda: re.search(r'Listening on" address=(\S+)', log.read_text()))[1]
    query = urllib.parse.quote('isogc_pauses_total{program="scraped"} == 9')

    def scraped():
        answer = json.loads(fetch(f"http://{address}/api/v1/query?query={query}"))
        return {result["metric"]["instance"] for result in answer["data"]["result"]}

    until(lambda: scraped() == set(targets))


def test_each_alert_fires_for_its_case_alone(tmp_path):
    inputs = {'isogc_lost_bytes_total{program="leaky"}': "0+3000000x60",
              'isogc_lost_bytes_total{program="burst"}': "0x5 900000000+0x55",
              'isogc_pauses_total{program="slow"}': "0+100x60",
              'isogc_overlong_pauses_total{program="slow"}': "0+10x60",
              'isogc_pauses_total{program="fine"}': "0+100x60",
              'isogc_overlong_pauses_total{program="fine"}': "0+1x60",
              'isogc_stood_down_processes{program="uring"}': "1+0x60",
              'isogc_stood_down_processes{program="fine"}': "0+0x60"}
    expected = {"IsogcLeakGrowing": "leaky", "IsogcPausesOverBudget": "slow",
                "IsogcStoodDown": "uring"}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [{
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in inputs.items()],
        "promql_expr_test": [{
            "expr": 'count by (alertname, program)'
                    ' (max_over_time(ALERTS{alertstate="firing"}[1h]))',
            "eval_time": "55m",
            "exp_samples": [{"labels": f'{{alertname="{alert}",program="{program}"}}', "value": 1}
                            for alert, program in expected.items()]}]}]}))
    subprocess.run(["promtool", "test", "rules", tmp_path / "test.yml"], check=True)
