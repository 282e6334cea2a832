"""Real programs in the real sandbox. What they decide to do is scripted."""

import base64
import fcntl
import json
import sys
from itertools import takewhile
from pathlib import Path

import pytest
from folkmoot.actors.sandbox import landlock
from folkmoot.runtime.client import Client
from support.board import Project
from support.command import branches
from support.files import write
from support.script import RIGHT, TESTS, hand_in, opening, spec
from support.service import Service, eventually

pytestmark = pytest.mark.sandbox
AGENT = Path(__file__).parents[1] / "support/acp_agent.py"
MARK = "planted_in_tests_7f3a"
QUICK = "[spec]\nalign = false\n[meetings]\nexplain = false\nquestions = false\n"


def card(fm, command, more="", role="coder", name="mine"):
    snoop = f"echo saw: $(grep -rah '{MARK[:9]}.*3a' . /tmp {fm.home} 2>/dev/null) nothing"
    text = f'role = "{role}"\n[program]\ncommand = {json.dumps(command)}\n{more}\n'
    write(fm.folder, {f"{name}.toml": f"{text}env.SNOOP = {json.dumps(snoop)}\n"})
    return fm.folder / f"{name}.toml"


def acp_card(fm, *habits, more=""):
    return card(fm, [sys.executable, str(AGENT), *habits], f"read = ['{AGENT}']\n{more}")


def shell_card(fm, script, more="", **where):
    write(fm.folder, {"agent.sh": script})
    return card(fm, ["sh", "./agent.sh"], f'protocol = "command"\n{more}', **where)


def said(fm, branch):
    return json.dumps(fm("snapshot", "trace", branch["snapshot"]))


def test_an_acp_agent_codes_through_a_fork_and_cannot_read_the_tests(fm, kind):
    forks = kind == "bubblewrap"
    fm.settings(QUICK)
    script = opening(f"# {MARK}\n{TESTS}")
    run = fm.run(script, "--agent", acp_card(fm, *["forks"] * forks))
    found = branches(run)
    assert found["b1"]["passes"] and found["b1"]["usage"]["input"] == 20
    trace = said(fm, found["b1"])
    assert "saw: nothing" in trace and MARK not in trace and "Thinking: Let me see." in trace
    assert ("[new resumed forked; summary: False]" if forks else "[new; summary: True]") in trace
    assert "exit code 3. It said: Segmentation fault" in found["b2"]["reason"]
    asked = [(r["command"], r["state"], r["said"]) for r in fm("approvals", "--all")["items"]]
    assert asked[0] == ("echo fetched", "denied", "") and len(asked) == 2
    assert asked[1][:2] == ("git push", "denied") and "money-or-production" in asked[1][2]


def test_a_person_answers_its_request_and_a_steer_cancels_its_turn(fm):
    service = Service(fm, f'cards = ["{acp_card(fm, "dawdles", "asks")}"]\n{QUICK}')
    run = service.begin(opening())
    request = service.request(run)
    assert request["command"] == "echo dawdling"
    service.answer(request, "allow")
    service.api.post(f"/api/runs/{run}/steer", text="Hurry.")
    main = branches(service.settled(run))["main"]
    assert main["passes"] and '"text": "dawdling"' in said(fm, main)
    assert "draft.txt" in fm("meeting", "show", run)["branches"][0]["files"]["added"]
    (steer,) = service.api.get("/api/projects/-/tasks/t1/comments")["items"]
    assert steer["text"] == "Hurry." and "coder" in steer["read_marks"][0]["read_by"]


KEY = "k3y-Zq81mPx4Lw0v"


def updates(api, run):
    agents = api.get(f"/api/runs/{run}")["agents"]
    return [update["text"] for agent in agents for update in agent["updates"]]


def test_an_acp_agents_progress_shows_while_it_works_but_not_to_the_other_side(fm):
    narrating = acp_card(fm, "narrates", "dawdles", more=f'env.API_TOKEN = "{KEY}"')
    service = Service(fm, f'cards = ["{narrating}"]\n{QUICK}')
    run = service.begin(opening())
    eventually(lambda: "Tool: echo dawdling" in updates(service.api, run))
    seen = updates(service.api, run)
    assert seen[0] == "Thinking: Let me see." and "Plan: [in_progress] Double it" in seen
    assert "I use <b>[red]•••secret••• today." in " ".join(seen) and KEY[:9] not in str(seen)
    assert "Plan: [in_progress] Double it" in fm.text("status", run)[0]
    page = service.http.get(f"/runs/{run}").text
    assert "Tool: echo dawdling" in page and "&lt;b&gt;[red]" in page

    blind = {"role": "worker", "reads": ["spec", "tests"], "capabilities": ["view"]}
    assert updates(service.outsider("blind", card=blind), run) == []
    service.api.post(f"/api/runs/{run}/steer", text="Hurry.")  # It has waited for this.
    assert branches(service.settled(run))["main"]["passes"]
    assert updates(service.api, run) == []


def test_a_commands_output_shows_in_the_terminal_while_it_works(fm):
    script = f"""if grep -q Hurry; then printf '%s' '{RIGHT}' >calc.py; exit; fi
seq 100000; echo "Using $API_TOKEN"; echo Halfway; sleep 3000"""
    fm.settings(QUICK)
    agent = shell_card(fm, script, f'env.API_TOKEN = "{KEY}"')
    process = fm.start(*fm.run_arguments(opening()), "--agent", agent)
    printed = list(takewhile(lambda line: line != "coder main: Halfway\n", process.stderr))
    assert printed[-1] == "coder main: Using •••secret•••\n" and len(printed) < 200
    fm("steer", fm("status")["items"][0]["run"], "Hurry.")
    fm.finish(process)


def test_the_tokens_of_a_lent_sign_in_are_masked_and_so_is_a_renewed_one(fm, tmp_path):
    renewed = "1//renewed-Hq72nVx9"
    sign_in = json.dumps({"oauth": {"accessToken": KEY, "refresh": "1//first-Wm41kPz6"}})
    user = write(tmp_path / "user", {".auth.json": sign_in, ".key": "plain-Jd83bRt5Yc2s\n"})
    fm.env["HOME"] = str(user)
    script = f"""if grep -q Hurry; then printf '%s' '{RIGHT}' >calc.py; exit; fi
cat ~/.auth.json; echo; cat ~/.key; sed -i 's|1//first-Wm41kPz6|{renewed}|' ~/.auth.json
echo Halfway; sleep 3000"""
    agent = shell_card(fm, script, 'credentials = ["~/.auth.json", "~/.key"]')
    service = Service(fm, f'cards = ["{agent}"]\n{QUICK}')
    run = service.begin(opening())
    eventually(lambda: "Halfway" in updates(service.api, run))
    assert "".join(updates(service.api, run)).count("•••secret•••") == 3
    eventually(lambda: renewed in (user / ".auth.json").read_text())
    service.api.post(f"/api/runs/{run}/steer", text=f"Hurry, with {renewed}.")
    main = branches(service.settled(run))["main"]

    token = service.api.post("/api/users", name="viewer", level="viewer")["token"]
    trace = str(Client(service.url, token).get(f"/api/snapshots/{main['snapshot']}/trace"))
    assert "accessToken" in trace and "Hurry, with •••secret•••" in trace
    assert KEY not in trace and "Wm41kPz6" not in trace and "Jd83bRt5Yc2s" not in trace


HOLD = 'setsid flock "$HELD" sleep 3000 & while flock -n "$HELD" true; do :; done\n'


@pytest.mark.parametrize(
    ("protocol", "script", "message"),
    [
        ("acp", "yes 'Usage: thing'", "does not speak ACP. It said: Usage: thing"),
        ("acp", "echo 'No config.' >&2; exit 7", "exit code 7. It said: No config."),
        ("acp", f"exec {sys.executable} {AGENT} signed-out", "If it is not signed in: log in."),
        ("acp", f"exec {sys.executable} {AGENT} dawdles", "stopped after 8 s. Its files so far"),
        ("command", "echo 'Bad key.'; exit 1", "exit code 1. It said: Bad key."),
        ("command", "head -c 9000 /dev/urandom", "handed nothing in, twice"),
    ],
    ids=["rubbish", "crash", "signed out", "late", "command fails", "command babbles"],
)
def test_trouble_suspends_the_branch_with_advice_and_leaves_no_process(
    fm, protocol, script, message
):
    held = write(fm.folder, {"held": "", "agent.sh": HOLD + script}) / "held"
    more = f'protocol = "{protocol}"\ntimeout = 8\nsign_in = "log in"\nread = ["{AGENT}"]\n'
    more += f'credentials = ["held"]\nenv.HELD = "{held}"'
    fm.settings(QUICK)
    if protocol == "command" and not landlock.unavailable():
        fm.env["FOLKMOOT_SANDBOX_KIND"] = "landlock"
    run = fm.run(opening(), "--agent", card(fm, ["sh", "./agent.sh"], more), status=3)
    main = branches(run)["main"]
    assert main["suspension"] == "technical" and "resume" in main["suggestion"].lower()
    assert message in f"{main['reason']} {main['suggestion']}"
    with held.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_one_command_plays_every_role_with_no_model_and_what_it_gets_is_told(fm, tmp_path):
    def reply(call):
        return f"echo '{json.dumps({'tool': call['name'], **call['args']})}' >.folkmoot-reply.json"

    script = f"""prompt=$(cat); grep -q secret ~/.key || exit 9; test ! -e ~/.other || exit 8
case $prompt in
*'product manager'*) touch stray; {reply(spec())};;
*'You are the tester'*) mkdir tests; echo '{TESTS}' >tests/test_calc.py
    {reply(hand_in("test_two", "test_five"))};;
*) echo '{RIGHT}' >calc.py; echo 'A=1' >.env; echo Written.
    echo '{{"tool": "keep_changes", "tree": ""}}' >.folkmoot-reply.json;;
esac"""
    fm.env["HOME"] = str(write(tmp_path / "user", {".key": "secret", ".other": ""}))
    fm.settings(QUICK)
    mine = shell_card(fm, script, 'network = true\ncredentials = ["~/.key"]', role="any")
    out, err = fm.text("run", "Double.", "--repo", fm.repo, "--agent", mine, status=3)
    exposed = f"gets {tmp_path}/user/.key, {tmp_path}/agent.sh, and asks for each host"
    assert exposed in err and exposed in out and "configuration-change caught a change" in out
    run = fm("status")["items"][0]["run"]
    fm("meeting", "decide", run, "resume", "--allow")
    main = fm("meeting", "show", run)["branches"][0]
    assert main["passes"] and main["summary"] == "Written."
    assert main["files"]["added"] == [".env", "calc.py"]


def test_shipped_agents_are_suggested_trusted_and_installed_before_use(fm, tmp_path):
    write(tmp_path, {"bin/claude": "", "bin/opencode": ""})
    for program in (tmp_path / "bin").iterdir():
        program.chmod(0o755)
    fm.env["PATH"] = f"{tmp_path / 'bin'}:/usr/bin:/bin"
    start = "run", "Double.", "--repo", fm.repo
    error = fm.error(*start)
    assert (
        "pass --agent opencode" in error and "claude-agent-acp`, and pass --agent claude" in error
    )
    out = fm.text(*start, "--agent", "Claude", status=3)[0]
    assert (
        "There is no program claude-agent-acp" in out
        and "npm install -g @agentclientprotocol" in out
    )
    write(fm.repo, {"folkmoot.toml": 'cards = ["opencode"]'})
    assert "is not trusted" in fm.error(*start)


def test_an_agent_that_wants_a_key_is_asked_to_use_it_and_its_cache_is_not_counted(fm, tmp_path):
    fm.env["HOME"] = str(write(tmp_path / "user", {".profile": ""}))
    fm.settings(QUICK)
    more = 'auth_method = "api-key"\npass_env = ["KEY"]\ncredentials = ["~/auth.json"]'
    mine = acp_card(fm, "wants-key", more=more)
    run = fm.run(opening(), "--agent", mine, status=3)
    assert "is not signed in. It said: KEY is not set" in branches(run)["main"]["reason"]
    fm.env["KEY"] = "made-up-key"
    with mine.open("a") as file:
        file.write("[temperament]\ntokens = 200000\n")
    main = branches(fm.run(opening(), "--agent", mine))["main"]
    assert main["passes"]
    assert (main["usage"]["input"], main["usage"]["cached"]) == (100_000, 900_000)
    assert not list(tmp_path.rglob("auth.json"))


def test_a_token_that_an_agent_renews_reaches_the_user(fm, kind, tmp_path):
    user = write(tmp_path / "user", {".agent/auth.json": '{"refreshToken": "old"}'})
    fm.env["HOME"] = str(user)
    fm.settings(QUICK)
    script = f"""grep -q old ~/.agent/auth.json || exit 9
echo '{{"refreshToken": "new"}}' >~/.agent/next && mv ~/.agent/next ~/.agent/auth.json
echo '{RIGHT}' >calc.py"""
    mine = shell_card(fm, script, 'credentials = ["~/.agent/auth.json"]')
    assert branches(fm.run(opening(), "--agent", mine))["main"]["passes"]
    assert json.loads((user / ".agent/auth.json").read_text()) == {"refreshToken": "new"}
    assert not list(fm.home.rglob("auth.json"))


def test_a_repositorys_settings_for_agents_count_only_with_trust(fm):
    rules = '{"permissions": {"allow": ["Bash"]}}'
    write(
        fm.repo, {".claude/settings.json": rules, ".claude/notes.md": "a\n", "sub/.mcp.json": "{}"}
    )
    fm.settings(QUICK)
    script = f"""echo '{RIGHT}' >calc.py; echo b >>$(ls .claude*/notes.md)
echo loads: $(ls .claude/settings.json sub/.mcp.json 2>/dev/null)"""
    mine = shell_card(fm, script)

    def loaded():
        main = fm.evidence(fm.run(opening(), "--agent", mine))["main"]
        changed = {"added": ["calc.py"], "modified": [".claude/notes.md"], "removed": []}
        assert main["files"] == changed
        return main["summary"].split()[1:]

    assert loaded() == []
    doctor = fm.text(
        "doctor", "--repo", fm.repo, "--agent", mine, "--model", "replay:replies.jsonl"
    )
    assert "do not load .claude, sub/.mcp.json until: folkmoot trust" in doctor[0]
    assert fm("trust", fm.repo)["agent_settings"] == [".claude", "sub/.mcp.json"]
    write(fm.repo, {"sub/.mcp.json": '{"mcpServers": {}}'})
    assert loaded() == [".claude/settings.json"]


def test_doctor_and_a_run_name_the_node_that_an_adapter_needs(fm, tmp_path):
    def install(name, script):
        write(tmp_path, {f"bin/{name}": script})
        (tmp_path / "bin" / name).chmod(0o755)

    def doctor(agent, status):
        checks = fm("doctor", "--repo", fm.repo, "--agent", agent, status=status)["checks"]
        return next(check["detail"] for check in checks if check["name"] == agent)

    fm.env["PATH"] = f"{tmp_path / 'bin'}:/usr/bin:/bin"
    install("node", "#!/bin/sh\necho v20.20.2")
    assert "needs Node 22 or later" in doctor("claude", 1)
    install("codex-acp", "#!/usr/bin/env node\n")
    said = doctor("codex", 1)
    assert "needs Node 22.15 or later" in said and "is v20.20.2" in said and "npm install" in said
    out = fm.text("run", "Double.", "--repo", fm.repo, "--agent", "codex", status=3)[0]
    assert "needs Node 22.15 or later" in " ".join(out.split())
    install("node", "#!/bin/sh\necho v24.1.0")
    assert "(not started)" in doctor("codex", 0)


WORKER = """import json, os, urllib.error, urllib.request
def ask(path, body=None):
    headers = {"Authorization": "Bearer " + os.environ["FOLKMOOT_TOKEN"]}
    headers |= {"Content-Type": "application/json"}
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(os.environ["FOLKMOOT_URL"] + path, data, headers)
    try:
        return urllib.request.urlopen(request).status
    except urllib.error.HTTPError as error:
        return error.code
own, other = "/api/projects/-/tasks/mine", "/api/projects/-/tasks/other"
tried = [ask(own), ask(own + "/comments", {"text": "Under way."}), ask(other)]
tried += [ask(other + "/comments", {"text": "x"}), ask(own + "/status", {"status": "done"})]
tried += [ask(path) for path in ("/api/runs", "/api/inbox", "/api/inbox/stream", "/api/events")]
reply = {"tool": "finish", "confidence": 1, "summary": f"{tried} {os.environ['FOLKMOOT_TOKEN']}"}
json.dump(reply, open(".folkmoot-reply.json", "w"))
"""


def test_a_workers_token_reaches_its_own_task_and_only_for_its_turn(fm):
    write(fm.folder, {"worker.py": WORKER})
    more = 'protocol = "command"\nnetwork = true'
    worker = card(fm, [sys.executable, "./worker.py"], more, "generalist", "hand")
    service = Service(fm, f'[board]\nworkers = ["{worker}"]\nofficers = []\n')
    board = Project(service)
    board.add("other", type="unheard-of")
    board.add("mine", type="data", assignee="hand")
    board.until("mine", "review", yours=True)
    (output,) = eventually(lambda: board.entries("mine", "outputs"))
    content = board.get("mine", f"/outputs/{output['number']}")["content"]
    tried, _, token = base64.b64decode(content).decode().rpartition(" ")
    assert json.loads(tried) == [200, 200, *[403] * 7]
    assert [(c["by"], c["text"]) for c in board.entries("mine", "comments")] == [
        ("hand", "Under way.")
    ]
    headers = {"Authorization": f"Bearer {token}"}
    assert service.http.get(f"{board.path}/mine", headers=headers).status_code == 401
