"""Budgets in dollars, on a loopback model that is priced as GPT-5. Its replies are scripted."""

import itertools
import threading

import pytest
from support.board import KEEP, REPORT, Project, frame, part, plan, shown, verdict
from support.script import RIGHT, SUBMIT, TESTS, Script, call, hand_in, put, spec
from support.service import Service

pytestmark = pytest.mark.sandbox
READ = 80_010  # Tokens of each prompt. The server reports 10 of them as cached, and 20 written.
# By the list prices for a million tokens.
PRICE_OF_A_CALL = (80_000 * 1.25 + 10 * 0.125 + 20 * 10) / 10**6


def test_a_run_a_task_and_a_goal_stop_at_their_dollars_and_go_on_with_more(fm, provider):
    may_finish = threading.Event()
    steps = itertools.count()
    commander = [frame(), plan(part("a", 1)), KEEP, REPORT]

    def reply(request):
        role, _, _ = request.place
        if role == "pm":
            return [spec()]
        if role == "tester":
            return [put("tests/test_calc.py", TESTS), hand_in("test_two", "test_five")]
        if "given you this goal" in request.text:
            return [commander.pop(0)]
        if "End by calling verdict" in request.text:
            return [verdict()]
        if not may_finish.is_set():
            return [call("todo", items=[{"text": f"Step {next(steps)}.", "state": "TODO"}])]
        return [put("calc.py", RIGHT), SUBMIT] if role else [shown("The prices are all here.")]

    def assert_spent(calls):
        """Since this was last called, so many calls were made. All add up to the price list."""
        nonlocal counted
        made = len(provider.requests) - counted
        counted += made
        assert made in calls
        assert service.metric("model_cost_dollars_total") == pytest.approx(
            counted * PRICE_OF_A_CALL
        )
        return pytest.approx(made * PRICE_OF_A_CALL)

    counted = 0
    model = provider.serve(fm, Script(), "openai:gpt-5")
    provider.answer = lambda request: {"calls": reply(request), "read": READ}
    service = Service(fm, f'model = "{model}"\n[limits]\ndollars = 0.45\n')

    # Five calls pass $0.45. In a run, the coder's and the tester's may be in flight together.
    run = service.api.post("/api/runs", requirement="Double a number.", repo=str(fm.repo))["run"]
    view = service.settled(run)
    assert view["usage"]["cost"] == assert_spent((5, 6))
    assert "used its budget of $0.45" in str(view["branches"])
    may_finish.set()
    service.decide(run, "resume", strategy={"dollars": 2}, prompt="Go on.")
    assert service.settled(run)["branches"][0]["passes"]
    assert_spent((1,))

    may_finish.clear()
    board = Project(service)
    board.add("t", type="data", risk="low", retries=0)
    assert "The task used its budget of $0.45" in board.until("t", "escalated")["reason"]
    assert_spent((5,))
    may_finish.set()
    fm.settings(f'model = "{model}"\n[limits]\ndollars = 2\n')
    board.move("t", "pending")
    board.until("t", "done")
    assert_spent((1,))

    may_finish.clear()
    fm("goal", "Explain the shop.", "-p", board.id, "--dollars", "0.45", "--detach")
    service.event("task.escalated", lambda event: event["data"]["task"] == "g1")
    assert "The goal g1 used its budget of $0.45" in board.get("g1.a")["reason"]
    assert fm("goal", "show", "g1")["usage"]["cost"] == assert_spent((5,))
    may_finish.set()
    fm("goal", "budget", "g1", "--dollars", "2")
    board.move("g1.a", "pending")
    board.until("g1.a", "done")
