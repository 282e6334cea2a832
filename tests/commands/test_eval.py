"""The replies are scripted, so these say nothing of which strategy is better."""

import json
import signal

import pytest
from folkmoot.runtime.cli.commands.eval_scores import Share
from support.files import write
from support.provider import Failure
from support.script import GIVE_UP, RIGHT, SUBMIT, WRONG, opening, put

pytestmark = pytest.mark.sandbox
CASES = [{"args": [2], "returns": 4}, {"args": [987654321], "returns": 1975308642}]
CASES.append({"args": [None], "raises": "TypeError"})


def line(id, **changes):
    task = {"id": id, "requirement": f"Double, {id}.", "module": "calc", "function": "double"}
    return json.dumps(task | {"cases": CASES} | changes)


def test_both_strategies_are_graded_unseen_and_an_evaluation_resumes(fm, provider):
    write(fm.folder, {"tasks.jsonl": f"\ufeff{line('first')}\r\n\r\n{line('second')}\r\n"})
    model = provider.serve(fm, opening().code("main", RIGHT))
    full, down = provider.answer, [True]

    def answer(request):
        if request.place[0]:
            return full(request)
        if "Double, first" in request.text:
            return {"calls": [put("calc.py", f"print('{{}}')\n{WRONG}"), SUBMIT]}
        return (
            Failure(400, "Out of credit.") if down else {"calls": [put("calc.py", RIGHT), GIVE_UP]}
        )

    provider.answer = answer
    reached, release = provider.hold(("tester", "main", 0))
    process = fm.start(*(arguments := ("eval", "tasks.jsonl", "--model", model)))
    assert reached.wait(120)
    process.send_signal(signal.SIGKILL)
    process.wait()
    release.set()
    assert "Out of credit" in fm.error(*arguments)
    down.clear()
    found = fm(*arguments)
    assert len(provider.sent_for("pm")) == 2
    assert not any("987654321" in request.text for request in provider.requests)
    assert [(t["strategy"], t["claimed"], t["right"]) for t in found["trials"]] == [
        *[("full", True, 3), ("solo", True, 2)],
        *[("full", True, 3), ("solo", False, 3)],
    ]
    counts = {
        k: (v["count"], v["of"]) for k, v in found["solo"].items() if k.startswith(("so", "fa"))
    }
    assert counts == {"solved": (1, 2), "false_passes": (1, 1), "false_alarms": (1, 1)}
    assert found["solo"]["usage"]["calls"] == 2 and found["full"]["usage"]["output"] >= 120
    calls = len(provider.requests)
    assert "2 of 2 (34% to 100%)" in fm.text(*arguments)[0] and len(provider.requests) == calls


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{line('a')}\n{{", "line 2"),
        (line("a", cases=[{"args": []}]), "exactly one of returns and raises"),
        (f"{line('a')}\n{line('a')}", "'a' twice"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_spent(fm, text, cause):
    write(fm.folder, {"tasks.jsonl": text})
    assert cause in fm.error("eval", "tasks.jsonl", "--model", "openai:none")


def test_the_interval_is_wilsons():
    assert Share.among([True] * 81 + [False] * 182) == Share(81, 263, 0.255, 0.366)
