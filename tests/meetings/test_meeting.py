import json
import time
from pathlib import Path

import pytest
from folkmoot.runtime.client import Client, Error
from support.command import branches
from support.script import (
    RIGHT,
    SUBMIT,
    TESTS,
    WRONG,
    call,
    fork,
    forking,
    hand_in,
    online,
    opening,
    passing,
    put,
    shell,
)
from support.service import eventually


def reviewer(service, name, **fields):
    issued = service.api.post("/api/users", name=name, level="reviewer", **fields)
    return Client(service.url, issued["token"])


def decide(person, run, decision, **fields):
    return person.post(f"/api/meetings/{run}/decisions", decision=decision, **fields)


def test_what_is_illegal_unknown_or_above_a_level_is_refused_and_changes_nothing(service):
    run = service.begin(forking())
    before, kim = service.settled(run), reviewer(service, "kim", decides=["review"])
    forged = {
        "meeting": before["meeting"],
        "verb": "terminate",
        "may": ["run"],
        "by": "human://root",
    }
    refusals = [
        (lambda: service.decide(run, "approve"), "adjust-requirement"),
        (lambda: service.decide(run, "accept", target="b9"), "The targets: main, b1, b2"),
        (lambda: service.decide(run, "accept", target="spec"), "not suspended"),
        (lambda: service.decide(run, "resume", target="b2", allow=True), "no risky step"),
        (lambda: service.decide(run, "adjust-strategy"), "tokens, dollars"),
        (lambda: service.decide(run, "fork", target="b2", strategy={"tries": 1}), "--prompt"),
        (lambda: service.decide(run, "escalate"), "above an owner"),
        (lambda: decide(kim, run, "resume", target="b2"), "may decide on: review"),
        (lambda: decide(kim, run, "terminate"), "may decide on: review"),
        (lambda: decide(kim, run, "adjust-requirement", prompt="More."), "may decide on: review"),
        (lambda: decide(kim, run, "accept", strategy={"tokens": 9}), "may decide on: review"),
        (
            lambda: kim.post(
                "/api/messages",
                to=f"chair/{run}",
                kind="decision",
                topic="decide",
                data=forged,
                wait=30,
            ),
            "human://kim may not",
        ),
    ]
    for attempt, said in refusals:
        with pytest.raises(Error) as refusal:
            attempt()
        assert said in str(refusal.value)
        assert service.settled(run) == before

    decide(kim, run, "escalate", prompt="Not sure of b1.")
    with pytest.raises(Error, match="waits for an owner"):
        decide(kim, run, "accept")
    assert service.decide(run, "accept")["closed"]
    assert service.metric("decisions_total", decision="escalate") == 1


def test_the_second_to_decide_on_a_target_is_told_of_the_first(service):
    run = service.begin(forking())
    service.settled(run)
    decide(reviewer(service, "lee"), run, "abandon", target="b1")
    with pytest.raises(Error, match="human://lee has decided to abandon b1"):
        service.decide(run, "accept", target="b1")
    assert service.decide(run, "accept", target="b1", overrule=True)["closed"]


@pytest.mark.sandbox
def test_a_reminder_comes_and_a_meeting_by_hand_accepts_while_a_sibling_works(service):
    script = opening().code("main", WRONG).say("main", fork("b1", "b2")).code("b1", RIGHT)
    script.say("b2", put("half.txt", "done"), online("true"))
    run = service.begin(script, {"limits": {"remind_after": 0.1}})
    service.request(run)
    assert service.event("branch.overdue", run=run)["branch"] == "b1"
    first = service.api.post("/api/meetings", run=run)["meeting"]
    service.event("meeting.overdue", run=run)
    view = service.api.post("/api/meetings", run=run)
    assert branches(view)["b2"]["state"] == "active" and view["recommended"] == "b1"
    assert not service.api.get(f"/api/meetings/{first}")["open"]

    service.decide(run, "accept")
    after = service.settled(run)
    assert after["state"] == "suspended"
    assert service.api.pull(f"{branches(after)['b2']['snapshot']}#half.txt") == "done"
    eventually(lambda: not service.api.get("/api/approvals")["items"])


@pytest.mark.sandbox
def test_the_scratch_workspace_has_the_tests_and_keeps_its_edits_to_itself(service):
    run = service.begin(passing())
    service.settled(run)

    def use(name, status=0, **args):
        return service.fm("meeting", "tool", run, name, "--args", json.dumps(args), status=status)

    pytest_line = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q"
    assert "2 passed" in use("run_command", command=pytest_line)["output"]
    use("edit_file", path="calc.py", old="* 2", new="* 3")
    assert "2 failed" in use("run_command", 1, command=pytest_line)["output"]
    assert (
        "+    return n * 3"
        in service.api.get(f"/api/meetings/{run}/diff", target="scratch/main")["patch"]
    )
    service.decide(run, "accept", drop_edits=True)
    assert (
        "+    return n * 3" in service.fm("meeting", "show", run, "--diff", "scratch/main")["patch"]
    )
    assert "n * 3" not in service.api.get(f"/api/runs/{run}/patch")["patch"]


def test_work_waits_again_after_an_undo_unless_it_has_left_in_another_form(service, repo):
    run = service.begin(passing(), repo=str(repo))
    service.meeting(run)
    service.decide(run, "accept")

    def waits_after(form):
        service.api.post(f"/api/runs/{run}/apply", form=form)
        return run in [item["id"] for item in service.api.get("/api/waiting")["items"]]

    forms = ("files", "undo", "files", "patch", "undo")
    assert [waits_after(form) for form in forms] == [False, True, False, False, False]


def test_only_an_owners_patch_counts_as_a_delivery(service):
    run = service.begin(passing())
    service.meeting(run)
    service.decide(run, "accept")
    token = service.api.post("/api/users", name="reader", level="viewer")["token"]

    def waits_after_a_download_by(client):
        assert "n * 2" in client.get(f"/api/runs/{run}/patch")["patch"]
        return run in [item["id"] for item in service.api.get("/api/waiting")["items"]]

    assert waits_after_a_download_by(Client(service.url, token))
    assert not waits_after_a_download_by(service.api)


def test_the_agent_asked_answers_and_the_record_is_exported_as_text(service):
    script = opening()
    script.lines[-1]["calls"][-1]["args"]["questions"] = ["Are floats meant?"]
    told = {"duty": "It doubles.", "evidence": "Line 2."}
    submit = call("submit", summary="Done.", modules=[{"path": "calc.py", **told}])
    script.say("main", put("calc.py", RIGHT), submit).say("coder/ask-1", shell("rm calc.py"))
    script.say("coder/ask-1", call("answer", text="<b>Line 2</b> | [here](x)\n# Done"))
    run = service.begin(script)
    before = service.settled(run)["branches"]
    assert "Line 2" in service.fm.text("meeting", "ask", run, "coder", "Where?")[0]
    assert "pm, tester, main" in service.fm.error("meeting", "ask", run, "b7", "Where?")
    assert "did not answer" in service.fm.error("meeting", "ask", run, "pm", "Why?")
    assert service.settled(run)["branches"] == before
    service.decide(run, "accept")

    record = service.fm.text("meeting", "export", run)[0]
    for line in (
        r"| 1\. It doubles. | ok 2/2 |",
        "- calc.py, says the coder: It doubles. Evidence: Line 2.",
        "- tester asks main: Are floats meant?\n- It is open.",
        r"- main says: \<b\>Line 2\</b\> \| \[here\](x) # Done",
        "accept. main is accepted.",
    ):
        assert line in record


def test_the_archive_is_filtered_and_searched_in_chinese_as_in_english(service):
    began, run = time.time(), service.begin(forking())
    service.settled(run)
    for text in (
        "缓存失效导致测试失败",
        "The caches were invalidated",
        "缓慢的存储",
        'a "quote" OR *',
    ):
        service.api.post(f"/api/meetings/{run}/notes", text=text, branch="b2")

    def found(text="", **filters):
        items = service.api.get("/api/archive", text=text, **{"run": run} | filters)["items"]
        return [entry["text"] for entry in items]

    assert found("缓存") == found("测试 失效") == found("败") == ["缓存失效导致测试失败"]
    assert found("invalidate CACHE") == ["The caches were invalidated"]
    assert found('"quote" OR *') == ['a "quote" OR *'] and found("数据库") == found("***") == []
    assert len(found(kind="note", since=began)) == 4 and not found(until=began)
    assert found(kind="snapshot", branch="b2") == ["It gave up: Everything."]
    (entry,) = service.fm("search", "sums", "--run", run, "--kind", "snapshot")["results"]
    log = service.api.get(f"/api/runs/{run}/log", limit=1000)["items"]
    assert entry["by"] == f"coder/{run}/main" and entry["message"] in [
        a.get("envelope") for a in log
    ]
    (service.fm.home / "search.db").unlink()
    assert found("缓存") == ["缓存失效导致测试失败"]


def test_the_testers_questions_are_answered_for_the_meeting_alone(service):
    script = opening(TESTS + "# secret_marker_77\n")
    asked = ["Are floats meant?", "Does `assert double(5) == 10` hold?"]
    script.lines[-1]["calls"][-1]["args"]["questions"] = asked
    submit = call("submit", summary="Done.", answers=["Yes: `return n * 2`."])
    script.code("main", WRONG).say("main", put("calc.py", RIGHT), submit)
    script.say("tester/ask-1", call("answer", text="No, see secret_marker_77."))
    script.say("tester", hand_in("test_two", "test_five"))
    run = service.begin(script, {"limits": {"depth": 0}})
    service.settled(run)
    service.api.post(f"/api/meetings/{run}/questions", agent="tester", text="Is zero tested?")
    found = service.api.get(f"/api/meetings/{run}")["questions"]
    assert [(q["to"], q["question"], q["answer"][:3]) for q in found] == [
        ("main", asked[0], "Yes"),
        ("main", asked[1], ""),
        ("tester", "Is zero tested?", "No,"),
    ]
    assert asked[1] not in str(service.api.get(f"/api/runs/{run}/work", agent="coder/main"))

    service.decide(run, "resume", target="tester", prompt="Look again.")
    service.settled(run)
    for agent, foreign in (("tester", "n * 2"), ("coder/main", "secret_marker")):
        assert foreign not in str(service.api.get(f"/api/runs/{run}/work", agent=agent))


@pytest.mark.sandbox
def test_scratch_edits_reach_a_coder_only_by_a_grant_and_without_the_tests(service):
    script = opening().code("main", WRONG).say("main", SUBMIT)
    run = service.begin(script, {"limits": {"depth": 0, "rounds": 1}})
    script.say("main", SUBMIT).save(Path(service.settled(run)["model"].partition(":")[2]))
    with pytest.raises(Error, match="has no edits"):
        service.decide(run, "resume", edits=True)
    for line in (
        "sed -i 's/+/*/' calc.py",
        "echo '# x' >> tests/test_calc.py; python -m compileall .",
    ):
        service.api.post(f"/api/meetings/{run}/tools/run_command", args={"command": line})
    with pytest.raises(Error, match="writes into a coder's workspace"):
        decide(reviewer(service, "max"), run, "resume", edits=True)
    ada = reviewer(service, "ada", decides=["technical", "edits"])
    assert "human://ada edited calc.py." in decide(ada, run, "resume", edits=True)["outcome"]

    (main,) = service.settled(run)["branches"]
    assert main["passes"] and "A person has edited" in service.heard(main["snapshot"])
    assert service.api.get(f"/api/snapshots/{main['snapshot']}")["files"] == ["calc.py"]
    nodes = service.api.get(f"/api/runs/{run}/tree")["nodes"]
    (only,) = (node for node in nodes if node["branch"] == "main")
    side = service.api.get(f"/api/snapshots/{only['id']}/side-chain")["items"]
    assert only["parent"] == nodes[0]["id"] and [s["tags"] for s in side] == [
        ["technical"],
        ["retry"],
    ]
