import signal
from pathlib import Path

import pytest
from folkmoot.runtime.client import Error
from support.command import branches
from support.files import write
from support.script import TESTS, Script, opening, passing, spec
from support.service import SHOUTER, Service, eventually

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
HEAD = "import sys, threading\nfrom folkmoot.actors import Agent\nclass Plugin(Agent):\n"
COUNTER = f"""{HEAD}
    def on_message(self, envelope):
        self.state["n"] = self.state.get("n", 0) + 1
        if self.text(envelope) == "crash":
            raise ValueError("Told to.")
        self.reply(envelope, str(self.state["n"]))
"""


def test_the_shouter_answers_from_the_command_line_and_after_restarts(fm):
    service = Service(fm)
    (fm.folder / "shouter.py").write_text(SHOUTER)
    fm("agent", "attach", "shouter.py:Shouter", "--id", "shouter")
    assert fm("send", "shouter", "hello", "--wait")["reply"] == "HELLO"
    assert fm("send", "shou", "short", "--wait")["reply"] == "SHORT"
    service.attach("counter", COUNTER)
    assert service.api.ask("counter", "").text == "1"

    service.restart(signal.SIGKILL)
    assert service.api.ask("shouter", "again").text == "AGAIN"
    assert service.api.ask("counter", "").text == "2"

    service.stop()
    assert fm("send", "shouter", "unserved", "--wait")["reply"] == "UNSERVED"
    fm("agent", "detach", "shouter")
    assert "shouter" in fm.error("send", "shouter", "gone", "--wait")


def test_plugins_that_misbehave_stop_nobody_and_are_shown(fm):
    service = Service(fm, "[service]\nturn_deadline = 600\n")
    bad = {
        "raises": "def on_message(self, e): raise ValueError('on purpose')",
        "exits": "def on_message(self, e): sys.exit(7)",
        "stillborn": "def on_start(self): raise OSError('no licence')",
        "blocks": "def on_message(self, e): threading.Event().wait()",
        "bursts": "def on_message(self, e):\n        while True: self.send('shouter', 'x')",
        "floods": "def on_message(self, e): [self.send('floods', 'x') for _ in range(2)]",
    }
    service.attach("shouter", SHOUTER, "Shouter")
    for id, method in bad.items():
        # A loaded machine may never reach the default rate.
        card = {"role": "plugin", "temperament": {"rate": 1}} if id == "floods" else "plugin"
        added = service.attach(id, f"{HEAD}    {method}\n", card=card)
        assert ("error" in added) == (id == "stillborn")
        service.api.send(id, "go")

    assert service.api.ask("shouter", "still here").text == "STILL HERE"
    run = service.begin(passing())
    assert branches(service.api.get(f"/api/meetings/{service.meeting(run)}"))["main"]["passes"]

    crashing = bad.keys() - {"floods", "blocks"}
    eventually(lambda: all(service.agents()[id]["dead_letters"] for id in crashing))
    eventually(lambda: service.agents()["floods"]["throttled"])
    listed = {agent["id"]: agent for agent in fm("agent", "list")["items"]}
    errors = {"raises": "on purpose", "exits": "SystemExit", "stillborn": "no licence"}
    for id, said in (errors | {"bursts": "floods"}).items():
        assert listed[id]["state"] == "failing" and said in listed[id]["error"], listed[id]
    assert listed["floods"]["throttled"] and not listed["shouter"]["error"]
    assert service.metric("agents", state="failing") == len(crashing)
    assert service.metric("dead_letters_total", role="plugin") >= len(crashing)
    assert service.metric("restarts_total", role="plugin") >= 2 * len(crashing)
    assert listed["blocks"]["state"] == "working"
    assert service.metric("throttles_total", role="plugin")
    service.stop()


def test_a_turn_that_crashes_leaves_no_trace_and_its_sender_is_told(service):
    service.attach("counter", COUNTER)
    assert service.api.ask("counter", "").text == "1"
    with pytest.raises(Error, match="Told to"):
        service.api.ask("counter", "crash")
    assert service.api.ask("counter", "").text == "2"
    assert service.agents()["counter"]["state"] != "failing"


def test_attaching_again_reloads_the_code_and_keeps_the_state(service):
    service.attach("reloaded", COUNTER)
    service.api.ask("reloaded", "")
    service.attach("reloaded", COUNTER.replace("+ 1", "+ 10"))
    assert service.api.ask("reloaded", "").text == "11"


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("class Plugin(:\n", "SyntaxError"),
        ("import nowhere\n", "nowhere"),
        ("import sys\nsys.exit(1)\n", "SystemExit"),
        ("class Plugin: pass\n", "Agent"),
        (SHOUTER, "Plugin"),
        (f"{HEAD}    async def on_message(self, envelope): ...\n", "no async"),
    ],
)
def test_a_file_that_holds_no_plugin_is_refused(service, source, said):
    with pytest.raises(Error, match=said):
        service.attach("broken", source)
    assert "broken" not in service.agents()


def test_a_swapped_card_holds_from_the_next_turn(service):
    source = f"""{HEAD}
    def on_message(self, envelope):
        try:
            self.write("a.txt", "a")
        except Exception as error:
            return self.reply(envelope, str(error))
        self.reply(envelope, "written")
"""
    service.attach("copyist", source)
    assert service.api.ask("copyist", "").text == "written"
    service.api.post("/api/cards", agent="copyist", card={"role": "plugin", "workspace": ["read"]})
    assert "lacks the right to write" in service.api.ask("copyist", "").text


def test_the_auditor_example_leaves_notes_on_the_diff(service):
    service.api.post("/api/agents", id="auditor", source=f"{EXAMPLES}/auditor.py:Auditor")
    run = service.begin(opening().code("main", "def double(n):\n    return eval(f'{n} * 2')\n"))
    meeting = service.meeting(run)
    notes = eventually(lambda: service.api.get(f"/api/meetings/{meeting}")["notes"])
    place = [notes[0][key] for key in ("by", "branch", "path", "line", "text")]
    assert place == ["auditor", "main", "calc.py", 2, "This runs text as code."]
    assert "This runs text as code." in service.fm.text("meeting", "show", meeting)[0]
    service.api.request("DELETE", "/api/agents/auditor")


def test_the_ticket_example_takes_the_place_of_the_pm(service):
    script = passing()
    del script.lines[0]  # The pm's reply.
    model = script.save(service.fm.folder / "no-pm.jsonl")
    flags = "--repo", service.fm.repo, "--model", model, "--agent", EXAMPLES / "ticket_pm.toml"
    run = service.fm("run", "--file", EXAMPLES / "ticket.md", *flags)
    view = service.api.get(f"/api/meetings/{run['meeting']}")
    assert [criterion["text"] for criterion in view["criteria"]] == [
        "`double(n)` returns twice `n`."
    ]
    assert branches(view)["main"]["passes"]

    run = service.fm("run", "No bullets here.", *flags, status=3)
    assert "no criteria" in service.api.get(f"/api/meetings/{run['meeting']}")["suspended"]["pm"]


def test_plugins_play_the_tester_and_the_coder_through_a_fork(service):
    source = f"""{HEAD}
    def on_assignment(self, job):
        if job.step == "write-tests":
            self.write("tests/test_calc.py", {TESTS!r})
            names = "test_two", "test_five"
            self.hand_in("submit_tests", tests=[dict(test=t, criterion=1) for t in names])
        elif "fork" in job.ends:
            assert "test_five" in job.inputs["feedback"]
            self.hand_in("fork", observed="7", tried="+", cause="+", directions=["*", "**"])
        else:
            assert "tests/test_calc.py" not in self.files()
            self.write("calc.py", f"def double(n): return n {{job.inputs.get('direction', '+')}} 2")
            self.hand_in("submit", summary="Done.")
"""
    cards = {f"{r}.toml": f'role = "{r}"\nplugin = "team.py:Plugin"\n' for r in ("tester", "coder")}
    write(folder := service.fm.folder / "team", cards | {"team.py": source})
    flags = [f"--agent={folder / name}" for name in cards]
    script = Script().say("pm", spec())
    write(folder, {"folkmoot.toml": "[limits]\ndepth = 1\nrounds = 1\n"})
    run = service.fm.run(script, *flags, "--repo", folder)
    assert {id: b["passes"] for id, b in branches(run).items()} == {
        "main": False,
        "b1": True,
        "b2": False,
    }
