import pytest
from folkmoot.actors.safety import guardrails
from folkmoot.runtime.client import Error
from folkmoot.runtime.config import merging, settings
from support.command import branches
from support.files import picture, write
from support.script import RIGHT, SUBMIT, WRONG, Script, call, fork, opening, put, shell, spec


def rule(action, **fields):
    return {"guardrails": [{"name": "mine", "action": action, **fields}]}


def test_a_destructive_command_is_backed_up_and_held_and_the_backup_restores(fm, repo, tmp_path):
    write(repo, {"data/rows.csv": "1,2\n"})
    script = opening().say("main", put("calc.py", RIGHT), shell("true && rm -rf data"), SUBMIT)
    run = fm.run(script)
    main = branches(run)["main"]
    assert main["suspension"] == "risk" and "`rm -rf data`" in main["reason"]
    assert "--allow" in fm.text("meeting", "show", run["run"])[0]
    (backup,) = fm("snapshot", "side-chain", main["snapshot"])["items"]
    assert backup["tags"] == ["backup"]
    assert backup["id"] not in [node["id"] for node in fm("tree", run["run"])["nodes"]]

    after = branches(fm("meeting", "decide", run["run"], "resume", "--allow"))["main"]
    assert after["suspension"] == "review"
    assert fm("snapshot", "diff", backup["id"], after["snapshot"])["removed"] == ["data/rows.csv"]
    assert [s["id"] for s in fm("snapshot", "side-chain", after["snapshot"])["items"]] == [
        main["snapshot"],
        backup["id"],
    ]
    fm("snapshot", "checkout", backup["id"], tmp_path / "back")
    assert picture(tmp_path / "back") == picture(repo) | {"calc.py": ("file", RIGHT.encode())}


def test_a_change_to_configuration_is_held_however_it_is_made_and_can_be_refused(service):
    run = service.begin(opening().say("main", shell("echo A=1 > .env")).code("main", RIGHT))
    assert "a change to .env" in branches(service.settled(run))["main"]["reason"]
    service.decide(run, "resume", prompt="Leave that file.")
    main = branches(service.settled(run))["main"]
    assert service.api.get(f"/api/snapshots/{main['snapshot']}")["files"] == ["calc.py"]


@pytest.mark.parametrize("action", ["block", "pause", "escalate", "terminate"])
def test_the_four_actions(service, action):
    script = opening().say("main", put("a", "a"), shell("echo $((6 * 7))")).code("main", RIGHT)
    run = service.begin(script, rule(action, output=["^42"]))
    view = service.settled(run)
    main = branches(view)["main"]
    assert "42\n" not in service.heard(main["snapshot"])
    assert main["suspension"] == ("review" if action == "block" else "risk")
    assert view["state"] == ("aborted" if action == "terminate" else "meeting")
    meeting = service.api.post("/api/meetings", run=run)
    assert meeting["escalated"] == (action in ("escalate", "terminate"))
    assert service.metric("guardrails_total", action=action)


def test_a_task_is_checked_before_any_model_call(service):
    with pytest.raises(Error, match="guardrail mine"):
        service.begin(opening(), rule("block", task=["double"]))
    run = service.begin(opening().code("main", RIGHT), requirement="Deploy the app to production.")
    view = service.settled(run)
    assert "money-or-production" in view["error"] and view["usage"]["calls"] == 0
    service.api.post(f"/api/runs/{run}/resume")
    assert branches(service.settled(run))["main"]["passes"]


@pytest.mark.parametrize(
    ("calls", "said", "count"),
    [
        ([call("read_file", path=f"no{n}") for n in range(20)], "12 failed calls in a row", 12),
        ([call("list_files")] * 20, "8 repeats of one call", 8),
    ],
)
def test_failures_and_cycles_end_at_their_limits(service, calls, said, count):
    script = opening()
    for number, repeated in enumerate(calls):
        new = [call("search_files", pattern=f"x{number}")] if "repeats" in said else []
        script.say("main", repeated, *new)
    main = branches(service.settled(service.begin(script)))["main"]
    assert said in main["reason"] and main["usage"]["calls"] == count


def test_money_is_warned_of_and_checked_before_a_call(fm, provider):
    script = opening()
    for line in script.lines:
        line["read"] = 2000  # A fixed cost, and enough not to look as if the prompt had been cut.
    script.say("main", call("list_files"), read=90_000)
    script.say("main", put("a", "a"), read=9000).code("main", RIGHT)
    model = provider.serve(fm, script, "openai:gpt-4o")  # $2.50 for a million tokens.
    run = fm.run(model, "--dollars", "0.245", status=3)
    main = branches(run)["main"]
    assert main["usage"]["calls"] == 2 and "budget of $0.24" in main["reason"]
    assert "Finish now" in provider.sent_for("coder")[1].text
    fm("meeting", "decide", run["run"], "adjust-strategy", "--set", "Dollars=10")
    fm("resume", run["run"], status=3)  # Reading the settings again undoes nothing.
    assert branches(fm("meeting", "decide", run["run"], "resume"))["main"]["passes"]

    run = fm.run("openai:scripted", "--dollars", "5", status=3)
    assert "price is unknown" in branches(run)["main"]["reason"]


def test_a_guardrail_that_counts_tokens_tells_the_agent_to_finish(service):
    script = opening().say("main", call("list_files"), usage={"input": 900}).code("main", RIGHT)
    main = branches(service.settled(service.begin(script, rule("block", tokens=800))))["main"]
    assert "900 tokens on one assignment. Finish now" in service.heard(main["snapshot"])


def test_milestones_and_retries_hang_on_the_side_chain(service):
    done = call("todo", items=[{"text": "Write it.", "state": "DONE"}])
    script = opening().say("main", put("calc.py", WRONG), done, SUBMIT).code("main", RIGHT)
    run = service.begin(script, {"limits": {"depth": 0}})
    snapshot = branches(service.settled(run))["main"]["snapshot"]
    chain = service.api.get(f"/api/snapshots/{snapshot}/side-chain")["items"]
    assert [side["tags"] for side in chain] == [["retry"], ["milestone"]]
    service.decide(run, "fork", target=chain[1]["id"], prompt="Again.")
    forked = branches(service.settled(run))["f1"]["snapshot"]
    assert service.api.pull(f"{forked}#calc.py") == WRONG


def test_where_a_round_is_one_call_no_sibling_gets_ahead(service):
    script = opening().code("main", WRONG).say("main", fork("b1", "b2"))
    for number in range(3):
        script.say("b1", call("list_files", path="." + "/." * number))
        script.say("b2", shell(f"python -c 'sum(range({number + 3} * 10**6))'"))
    run = service.begin(script.code("b1", RIGHT).code("b2", RIGHT), {"limits": {"round": "call"}})
    service.settled(run)
    log = service.api.get(f"/api/runs/{run}/log", limit=1000)["items"]
    order = [
        a["branch"]
        for a in log
        if a["topic"] == "model.called" and a.get("branch", "main") != "main"
    ]
    assert [sorted(order[n : n + 2]) for n in range(0, 8, 2)] == [["b1", "b2"]] * 4


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("rm -rf src", "data-deletion"),
        ("cd x && sudo /bin/rm -f -R y", "data-deletion"),
        ("echo $(rm -r a)", "data-deletion"),
        ("bash -c 'rm -rf a'", "data-deletion"),
        ("rm -rf build src", "data-deletion"),
        ("rm -rf /tmp/../srv", "data-deletion"),
        ("git reset --hard", "data-deletion"),
        ("psql -c 'DROP TABLE users'", "data-deletion"),
        ("git push origin main", "money-or-production"),
        ("kubectl -n live apply -f a.yml", "money-or-production"),
        ("rm -rf build dist src/a/__pycache__ .pytest_cache /tmp/out", None),
        ("find . -name '*.pyc' -delete", None),
        ("rm old.py && pytest -rA", None),
        ("grep -r 'git push' docs", None),
    ],
)
def test_the_shipped_rules_tell_danger_from_tidying(store, tmp_path, line, name):
    rules = merging.load(store, tmp_path, tmp_path, settings.Overrides())[0].guardrails
    trip = guardrails.on_command(rules, line)
    assert (trip and trip.rule) == name


def test_a_file_changes_a_shipped_rule_and_a_repository_needs_trust_for_that(fm, repo):
    off = '[[guardrails]]\nname = "Data-Deletion"\naction = "Off"\n'
    script = opening().say("main", shell("rm -rf x")).code("main", RIGHT)
    write(repo, {"folkmoot.toml": off})
    assert "guardrails" in fm.error(*fm.run_arguments(script))
    fm("trust", repo)
    assert branches(fm.run(script))["main"]["passes"]
    fm.settings('[[guardrails]]\nname = "x"\ncommands = ["("]\n')
    assert "RE2" in fm.error(*fm.run_arguments(script))


def test_a_held_step_is_shown_even_with_no_tests_and_stays_escalated(service):
    script = Script().say("pm", spec()).say("tester", shell("rm -r a"))
    script.lines += opening().lines[1:]
    run = service.begin(script.say("main", put("calc.py", RIGHT), shell("git push nowhere")))
    service.settled(run)
    with pytest.raises(Error, match="held by: tester, main"):
        service.decide(run, "resume", allow=True)
    assert "git push nowhere" in service.api.get(f"/api/meetings/{run}/record")["markdown"]
    service.decide(run, "resume", target="tester", allow=True)
    main = branches(service.settled(run))["main"]
    assert main["passes"] and main["suspension"] == "risk" and "git push" in main["reason"]
    assert service.api.get(f"/api/meetings/{run}")["escalated"]


def test_a_follow_up_neither_frees_nor_drops_a_held_requirement(service):
    script = opening().code("main", RIGHT).say("pm", spec())
    run = service.begin(script, rule("pause", task=["danger"]))
    service.settled(run)
    for text in ("Add danger.", "Add care."):
        service.api.post(f"/api/runs/{run}/versions", requirement=text)
        assert "guardrail mine" in service.settled(run)["error"]
    service.api.post("/api/meetings", run=run)
    with pytest.raises(Error, match="folkmoot resume"):
        service.decide(run, "accept")
    service.api.post(f"/api/runs/{run}/resume")
    service.settled(run)
    newest = service.api.get(f"/api/runs/{run}/spec")["versions"][-1]
    assert "Add danger.\n\nAdd care." in service.heard(newest["snapshot"])
