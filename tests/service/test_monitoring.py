import json
import re
import shutil
import socket
import subprocess
import threading
from contextlib import suppress
from functools import partial
from importlib.resources import files
from pathlib import Path

import httpx2
import pytest
import yaml
from folkmoot.actors.kernel.instructions import Announce
from folkmoot.runtime.config import cards
from folkmoot.runtime.connection.local import LocalConnection
from folkmoot.runtime.service.metrics import Metrics
from prometheus_client.parser import text_string_to_metric_families
from support.files import commit, write
from support.script import RIGHT, Script, forking, shell
from support.service import Service, eventually

pytestmark = pytest.mark.needs("prometheus", "promtool")
SHIPPED = files("folkmoot.configs") / "monitoring"


@pytest.fixture
def query(service, tmp_path):
    """Asks a Prometheus with the shipped settings, but for the port and shorter times.

    On a busy machine any scrape may time out, and its series are then gone until the next.
    """
    shutil.copytree(SHIPPED, tmp_path, dirs_exist_ok=True)
    config, target = tmp_path / "prometheus.yml", service.url.removeprefix("http://")
    config.write_text(config.read_text().replace("127.0.0.1:8083", target).replace("15s", "1s"))
    rules = tmp_path / "alerts.yml"
    rules.write_text(re.sub(r"(oldest_seconds.*) > .*", r"\1 > 1", rules.read_text()))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = {"config.file": config, "storage.tsdb.path": tmp_path, "web.listen-address": address}

    def ask(expression):
        with suppress(httpx2.TransportError):
            url = f"http://{address}/api/v1/query"
            got = httpx2.get(url, params={"query": expression}, timeout=90)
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
    assert eventually(lambda: query("sum(folkmoot_test_runs_total)")) == [0]
    run = service.begin(forking(), requirement="Double a marker.")
    meeting = service.meeting(run)
    eventually(lambda: query("folkmoot_meetings_open == 1"))
    eventually(lambda: query('folkmoot_runs{state="meeting"} == 1'))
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
        'verdict_seconds_sum{of="run"}',
    ):
        eventually(partial(query, f"folkmoot_{series} > 0"))
    for verdict, count in {"pass": 1, "unverified": 0, "fail": 1}.items():
        assert service.metric("branch_verdicts_total", verdict=verdict) == count

    panels = json.loads((SHIPPED / "dashboard.json").read_text())["panels"]
    expressions = [target["expr"] for panel in panels for target in panel["targets"]]
    assert len(expressions) > 20
    for expression in expressions:
        eventually(partial(query, re.sub(r"\$__\w+", "5m", expression)))
    for selector in re.findall(r"folkmoot_\w+(?:{.*?})?", (SHIPPED / "alerts.yml").read_text()):
        eventually(partial(query, selector))

    text = service.http.get("/metrics").text
    assert run not in text and "marker" not in text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)


def test_every_metric_and_label_that_is_named_exists_from_the_start(fm):
    """A series that appeared only with its first event would be invisible to `increase`."""
    families = text_string_to_metric_families(Service(fm).http.get("/metrics").text)
    series = [sample for family in families for sample in family.samples]
    groups = yaml.safe_load((SHIPPED / "alerts.yml").read_text())["groups"]
    panels = json.loads((SHIPPED / "dashboard.json").read_text())["panels"]
    uses = [(r["expr"], str(r["annotations"])) for group in groups for r in group["rules"]]
    uses += [(t["expr"], t["legendFormat"]) for panel in panels for t in panel["targets"]]
    for expression, text in uses:
        labels = {"job", "instance"}  # Prometheus adds these.
        for name, matchers in re.findall(r"\b((?:folkmoot|process)_\w+)({.*?})?", expression):
            found = [sample.labels for sample in series if sample.name == name]
            assert found, name
            labels.update(found[0])
            for label, values in re.findall(r'(\w+)[=!~]+"(.*?)"', matchers):
                assert set(values.split("|")) <= {each[label] for each in found}, expression
        groupings = re.findall(r"\b(?:by|on) \((.*?)\)", expression)
        assert set(re.findall(r"\w+", " ".join(groupings))) <= labels, expression
        assert set(re.findall(r"(?:\$labels\.|{{)(\w+)", text)) <= labels, text
    manual = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()
    for name in {sample.name for sample in series if sample.name.startswith("folkmoot_")}:
        short = name.removeprefix("folkmoot_")
        assert "`" + re.sub(r"_total$|_seconds_(bucket|sum|count)$", "", short) + "`" in manual


def test_stalled_work_raises_alerts_that_outlast_a_restart(service, query):
    def firing(alert):
        return query(f'ALERTS{{alertname="Folkmoot{alert}",alertstate="firing"}}')

    assert not any(map(firing, ("RunStopped", "TaskEscalated", "TaskNotTaken", "BudgetSpent")))
    tasks = "/api/projects/general/tasks"
    service.api.post(tasks, id="odd", title="Nobody handles this.", type="odd")
    service.api.post(tasks, id="hard", title="Nor this.", type="odd")
    service.api.post(f"{tasks}/hard/status", status="escalated")
    unreadable = Script().say("pm", usage="none")  # The model call fails, as a provider's can.
    assert service.settled(service.begin(unreadable))["state"] == "checkpoint"
    costly = Script().say("pm", shell("true"), usage={"input": 5000})
    service.meeting(service.begin(costly, {"limits": {"tokens": 1000}}))
    low = Script().say("pm", shell("true"), usage={"input": 850_000})
    service.settled(service.begin(low, {"limits": {"tokens": 1_000_000}}))
    assert service.metric("waiting", kind="stopped") == 1
    assert service.metric("waiting", kind="escalated") == service.metric("tasks_ready") == 1
    assert service.metric("budgets", of="run") == service.metric("budgets") == 2
    alerts = ("RunStopped", "TaskEscalated", "TaskNotTaken", "BudgetSpent", "BudgetLow")
    eventually(lambda: all(map(firing, alerts)))

    age = service.metric("waiting_oldest_seconds", kind="stopped")
    service.stop()
    eventually(lambda: query('up{job="folkmoot"} == 0'))
    assert all(map(firing, alerts))
    service.start(service.url.rpartition(":")[2])
    assert service.metric("waiting_oldest_seconds", kind="stopped") > age
    service.api.post(f"{tasks}/hard/status", status="cancelled")
    eventually(lambda: not firing("TaskEscalated"))


def test_a_goals_budget_is_counted_until_the_goal_is_closed(fm):
    script = Script().say("commander/g-commander", shell("true"), usage={"input": 5000})
    service = Service(fm, f'model = "{script.save(fm.folder / "replies.jsonl")}"\n')
    service.api.post("/api/goals", id="g", text="Tidy up.", tokens=1000)
    eventually(lambda: service.metric("budgets", of="goal", state="spent"))
    service.api.post("/api/projects/general/tasks/g/status", status="cancelled")
    assert service.metric("budgets") == 0


def test_a_verification_is_counted_once_by_its_verdict(fm):
    test = "from calc import double\n\n\ndef test_two():\n    assert double(2) == 4\n"
    commit(write(fm.repo, {"calc.py": RIGHT, "test_calc.py": test}))
    write(fm.repo, {"calc.py": "def double(n):\n    return 0\n"})
    service = Service(fm)
    run = service.api.post("/api/verifications", repo=str(fm.repo), base="trunk")["run"]
    eventually(lambda: service.metric("verifications_total", verdict="refuted"))
    assert service.api.get(f"/api/runs/{run}/verification")["verdict"] == "refuted"
    fm("meeting", "open", run)
    assert service.metric("verdict_seconds_count", of="verification") == 1
    assert service.metric("verdict_seconds_count") == service.metric("verifications_total") == 1
    assert service.metric("branch_verdicts_total") == 0


def test_the_thread_that_counts_verifications_ends_before_the_store_closes(tmp_path):
    link = LocalConnection(tmp_path)
    runtime = link.try_to_own().runtime
    metrics = Metrics(runtime)
    me = runtime.kernel.register_person("human://owner", cards.shipped("owner"))
    facts = {"of": "verification", "seconds": 1, "meeting": "m"}
    runtime.kernel.submit(me, [Announce("verdict.reached", "", facts)])
    link.close()
    count = metrics.registry.get_sample_value
    assert count("folkmoot_verdict_seconds_count", {"of": "verification"}) == 1
    assert not [each for each in threading.enumerate() if each.name.startswith("folkmoot-metrics")]
