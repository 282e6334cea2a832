import json
import re
import shutil
import socket
import subprocess
from contextlib import suppress
from importlib.resources import files

import httpx2
import pytest
from support.script import forking
from support.service import eventually

pytestmark = pytest.mark.needs("prometheus", "promtool")
SHIPPED = files("folkmoot.configs") / "monitoring"


@pytest.fixture
def query(service, tmp_path):
    """Asks a Prometheus that has the shipped settings, with the service's port and a quick beat."""
    shutil.copytree(SHIPPED, tmp_path, dirs_exist_ok=True)
    config, target = tmp_path / "prometheus.yml", service.url.removeprefix("http://")
    config.write_text(config.read_text().replace("127.0.0.1:8083", target).replace("15s", "1s"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = {"config.file": config, "storage.tsdb.path": tmp_path, "web.listen-address": address}

    def ask(expression):
        with suppress(httpx2.TransportError):
            got = httpx2.get(f"http://{address}/api/v1/query", params={"query": expression})
            if got.status_code != 503:
                return [
                    float(s["value"][1]) for s in got.raise_for_status().json()["data"]["result"]
                ]
        return []

    with subprocess.Popen(["prometheus", *(f"--{k}={v}" for k, v in flags.items())]) as process:
        try:
            eventually(lambda: ask('up{job="folkmoot"} == 1'))
            yield ask
        finally:
            process.kill()


def test_prometheus_sees_a_run_and_the_dashboard_has_data(service, query):
    assert query("sum(folkmoot_test_runs_total)") == [0]
    run = service.begin(forking(), requirement="Double a marker.")
    meeting = service.meeting(run)
    eventually(lambda: query("folkmoot_meetings_open == 1"))
    assert query('max_over_time(folkmoot_runs{state="executing"}[10m])') == [1]
    service.api.post(f"/api/meetings/{meeting}/decisions", decision="accept")
    eventually(lambda: query("folkmoot_meeting_wait_seconds_count == 1"))

    for series in (
        'messages_total{kind="decision",outcome="delivered"}',
        "routing_seconds_sum",
        "commit_seconds_sum",
        "snapshot_seconds_sum",
        "model_seconds_count",
        'runs{state="suspended"}',
        'branches{state="suspended"}',
        'suspensions_total{kind="technical"}',
        'test_runs_total{verdict="pass"}',
        'tests_total{outcome="failed"}',
        'tool_calls_total{tool="write_file"}',
        "store_bytes",
    ):
        assert query(f"folkmoot_{series} > 0"), series

    panels = json.loads((SHIPPED / "dashboard.json").read_text())["panels"]
    expressions = [target["expr"] for panel in panels for target in panel["targets"]]
    assert len(expressions) > 20
    for expression in expressions:
        assert query(re.sub(r"\$__\w+", "5m", expression)), expression
    for selector in re.findall(r"folkmoot_\w+(?:{.*?})?", (SHIPPED / "alerts.yml").read_text()):
        assert query(selector), selector

    text = service.http.get("/metrics").text
    assert run not in text and "marker" not in text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)


def test_promtool_accepts_the_config_and_its_rules():
    line = ["promtool", "check", "config", SHIPPED / "prometheus.yml"]
    assert "11 rules found" in subprocess.check_output(line, text=True)
