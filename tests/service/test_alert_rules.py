"""Each shipped alert, under `promtool test rules`. A series has one value a minute."""

import json
import re
import subprocess
from importlib.resources import files
from typing import NamedTuple

import pytest
import yaml
from folkmoot.runtime.cli.main import main

pytestmark = pytest.mark.needs("promtool")
SHIPPED = files("folkmoot.configs") / "monitoring"
GROUPS = yaml.safe_load((SHIPPED / "alerts.yml").read_text())["groups"]
RULES = {rule["alert"].removeprefix("Folkmoot"): rule for g in GROUPS for rule in g["rules"]}
STARTED = "process_start_time_seconds"
LONG_AGO = {STARTED: "-100000x200"}
RESTART = "stale _"  # Two scrapes fail.


class Case(NamedTuple):
    alert: str
    series: dict[str, str]
    firing: list[int]  # Minutes.
    quiet: list[int]


def wait(alert, series, limit):
    """A wait that passes `limit` minutes, outlasts a restart, and then ends."""
    values = f"0+60x{limit + 2} {RESTART} {(limit + 5) * 60} 0x2"
    return Case(alert, {series: values}, list(range(limit + 1, limit + 6)), [limit, limit + 6])


def waits(alert, kinds, limit):
    return [wait(alert, f'folkmoot_waiting_oldest_seconds{{kind="{k}"}}', limit) for k in kinds]


def level(alert, series, fine, bad, minutes=0):
    """A gauge that is bad from minute 2 on, is still so after a restart, and then recovers."""
    values = f"{fine}x1 {bad}x{minutes + 1} {RESTART} {bad} {fine}x2"
    firing = list(range(minutes + 2, minutes + 7))
    return Case(alert, {series: values}, firing, [minutes + 1, minutes + 7])


def counter(alert, series, window):
    """A plain rise; a restart with none; and a count that is there by a restart's first scrape."""
    restarted = {STARTED: f"-100000x4 {RESTART} 420x100"}
    return [
        Case(alert, {series: "0x4 1x100"} | LONG_AGO, [5, window + 3], [4, window + 6]),
        Case(alert, {series: f"1x4 {RESTART} 0x100"} | restarted, [], [4, 6, 7, 8]),
        Case(alert, {series: f"1x4 {RESTART} 1x100"} | restarted, [7, window + 6], [4, window + 8]),
        Case(alert, {series: "_x7 1x100", STARTED: "_x7 420x100"}, [7], [6, window + 8]),
    ]


COST = 'folkmoot_model_cost_dollars_total{provider="%s"}'
COMMITS = 'folkmoot_commit_seconds_bucket{le="%s"}'
CASES = [
    *waits("RunStopped", ["stopped", "interrupted"], 5),
    Case("RunStopped", {'folkmoot_waiting_oldest_seconds{kind="paused"}': "9999x9"}, [], [9]),
    *waits("RunPaused", ["paused"], 24 * 60),
    level("RunsQueued", "folkmoot_runs_queued", 0, 2, minutes=60),
    *waits("TaskEscalated", ["escalated"], 15),
    wait("TaskNotTaken", "folkmoot_task_ready_oldest_seconds", 60),
    wait("MeetingWaits", "folkmoot_meeting_oldest_seconds", 4 * 60),
    *waits("ApprovalWaits", ["permission", "question"], 10),
    *waits("WorkWaits", ["spec", "acceptance", "task", "conflict"], 4 * 60),
    Case(
        "SpendsFast",
        {COST % "anthropic": "0x60 1+1x29 30x99", COST % "openai": "0x60 1+1x29 30x99"} | LONG_AGO,
        firing=[87, 120],
        quiet=[84, 130],
    ),
    Case(  # Neither side of the restart is over the limit alone.
        "SpendsFast",
        {COST % "openai": f"0x60 10+10x2 {RESTART} 0+10x3 30x99"}
        | {STARTED: f"-100000x63 {RESTART} 3960x99"},
        firing=[69],
        quiet=[67, 130],
    ),
    Case("SpendsFast", {COST % "openai": "60x99", STARTED: "0x99"}, [0, 59], [61]),
    level("BudgetLow", 'folkmoot_budgets{of="goal",state="low"}', 0, 1),
    level("BudgetSpent", 'folkmoot_budgets{of="run",state="spent"}', 0, 1),
    Case("Down", {"up": "1 0 0 1 0x4 1"}, [6, 8], [2, 5, 9]),
    *counter("DeadLetters", 'folkmoot_dead_letters_total{role="plugin"}', 15),
    level("AgentStuck", 'folkmoot_agents{state="failing"}', 0, 1, minutes=5),
    level("AgentStuck", 'folkmoot_agents{state="throttled"}', 0, 1, minutes=5),
    level("MailboxBacklog", 'folkmoot_mailbox_depth{role="plugin"}', 500, 501, minutes=10),
    Case("MailboxBacklog", {'folkmoot_mailbox_depth{role="person"}': "900x20"}, [], [20]),
    Case(
        "SlowCommits",
        {COMMITS % "1.0": "0+10x5 50x19 60+10x20"}
        | {COMMITS % bound: "0+10x46" for bound in ("2.5", "+Inf")},
        firing=[16, 25],
        quiet=[15, 32],
    ),
    *counter("HooksDropped", 'folkmoot_hooks_total{outcome="dropped"}', 60),
    *counter("ServerErrors", 'folkmoot_http_requests_total{status="5xx"}', 15),
    Case(
        "StoreNearlyFull",
        {"folkmoot_store_used_bytes": f"80 81 {RESTART} 81 50"}
        | {"folkmoot_store_quota_bytes": f"100 100 {RESTART} 100 100"},
        firing=[1, 2, 3, 4],
        quiet=[0, 5],
    ),
]


def scraped(series):
    name, _, labels = series.removesuffix("}").partition("{")
    return f'{name}{{job="folkmoot",instance="here",{labels}}}'


def for_promtool(case):
    count = f'count(ALERTS{{alertname="Folkmoot{case.alert}",alertstate="firing"}})'
    expected = {minute: [{"labels": "{}", "value": 1}] for minute in case.firing}
    expected |= {minute: [] for minute in case.quiet}
    return {
        "interval": "1m",
        "input_series": [{"series": scraped(s), "values": v} for s, v in case.series.items()],
        "promql_expr_test": [
            {"expr": count, "eval_time": f"{minute}m", "exp_samples": samples}
            for minute, samples in expected.items()
        ],
    }


@pytest.mark.parametrize("alert", RULES)
def test_an_alert_fires_in_time_and_resolves(alert, tmp_path):
    cases = [case for case in CASES if case.alert == alert]
    assert any(min(c.quiet) < min(c.firing) < max(c.quiet) for c in cases if c.firing)
    rules = {"groups": [{"name": alert, "rules": [RULES[alert]]}]}
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    tests = {"rule_files": ["rules.json"], "tests": list(map(for_promtool, cases))}
    (tmp_path / "tests.json").write_text(json.dumps(tests))
    subprocess.run(["promtool", "test", "rules", "tests.json"], cwd=tmp_path, check=True)


def test_promtool_accepts_the_config_and_its_rules():
    line = ["promtool", "check", "config", SHIPPED / "prometheus.yml"]
    assert f"{len(RULES)} rules found" in subprocess.check_output(line, text=True)


def test_each_alert_says_what_to_do_with_commands_that_exist():
    for rule in RULES.values():
        for words in re.findall(r"`folkmoot ([a-z ]+)", rule["annotations"]["description"]):
            command = main
            for word in words.split():
                command = command.get_command(None, word)
                assert command, words
