import json
import re
from pathlib import Path

import pytest
from folkmoot.actors import Agent
from folkmoot.actors.kernel.documents import Withheld
from folkmoot.runtime.client import Error
from folkmoot.runtime.harness import Entry, Harness, assignments


class Clerk(Agent):
    def on_start(self):
        self.state["starts"] = self.state.get("starts", 0) + 1

    def on_message(self, envelope):
        text = self.text(envelope)
        match envelope.topic:
            case "keep":
                self.write("notes/kept.txt", text)
            case "find":
                self.use("search_files", pattern=text, then=self.answer)
            case "run":
                self.use("run_command", command=text, then=self.answer)
            case "think":
                self.ask_model(text, then=self.answer)
            case "later":
                self.state["caller"] = envelope.sender
                self.remind("never", 0.1)
                self.cancel("never")
                self.remind(text, 0.2)
            case "twice":
                self.use("list_files", then=self.crash)
                self.use("list_files", then=self.remember)
            case "read":
                self.reply(envelope, self.read(text))

    def answer(self, envelope, result):
        self.reply(envelope, result.output)

    def crash(self, envelope, result):
        raise ValueError("On purpose.")

    def remember(self, envelope, result):
        self.state["listed"] = result.ok

    def on_timer(self, name):
        self.send(self.state["caller"], name)


def test_state_and_workspace_outlive_a_restart():
    with Harness(Clerk) as clerk:
        clerk.tell("a needle", topic="keep")
        clerk.restart()
        assert clerk.state == {"starts": 2}
        assert "notes/kept.txt" in clerk.ask("needle", topic="find")


@pytest.mark.sandbox
def test_a_command_changes_the_workspace():
    with Harness(Clerk) as clerk:
        clerk.ask("echo made > made.txt", topic="run")
        assert clerk.ask("made.txt", topic="read") == "made\n"


def test_timers_ring_unless_cancelled():
    with Harness(Clerk) as clerk:
        clerk.tell("tea", topic="later")
        assert [message.text for message in clerk.received(wait=30)] == ["tea"]


def test_it_asks_the_model_of_its_card(tmp_path):
    (tmp_path / "r.jsonl").write_text(json.dumps({"agent": "plugin", "text": "Scripted."}))
    with Harness(Clerk, model=f"replay:{tmp_path}/r.jsonl") as clerk:
        assert clerk.ask("Well?", topic="think") == "Scripted."


def test_a_crash_is_raised_with_its_cause():
    with Harness(Clerk) as clerk, pytest.raises(Error, match="not a path inside"):
        clerk.tell("../outside", topic="read")


def test_a_crash_on_one_result_does_not_hold_up_the_next_call():
    with Harness(Clerk) as clerk:
        with pytest.raises(Error, match="On purpose"):
            clerk.tell(topic="twice")
        assert clerk.state["listed"]


class Worker(Agent):
    """Takes a task, and then does what its description says."""

    def on_message(self, envelope):
        if envelope.topic == "text":
            raise ValueError("Not a task.")
        task = envelope.data["task"]
        plan = self.get(f"/api/projects/-/tasks/{task}")["description"]
        self.state.setdefault("heard", []).append(envelope.topic)
        self.state[task] = plan
        if plan == f"crash on {envelope.topic}":
            raise ValueError("On purpose.")
        if envelope.topic == "withdrawn" or plan == "ignore":
            return
        if envelope.topic == "offer":
            self.send("board", topic="claim", task=task)
        self.send("board", topic="set_status", task=task, status="working")
        if plan == "finish":
            self.send("board", topic="add_output", task=task, title="Sum", content="42")
            self.send("board", topic="set_status", task=task, status="review", reason="Added.")
        elif plan == "crash on result":
            self.use("list_files", then=self.crash)
        elif plan == "crash on timer":
            self.remind(f"due-{task}", 60)
        elif plan == "crash on withheld content":
            raise Withheld("On purpose.")

    def on_reply(self, envelope):
        if self.state.get(envelope.data.get("id")) == "crash on reply":
            self.crash()

    def on_timer(self, name):
        self.crash()

    def crash(self, *_):
        raise ValueError("On purpose.")


@pytest.fixture
def worker(tmp_path):
    card = tmp_path / "card.toml"
    card.write_text('role = "plugin"\ncapabilities = ["board", "claim"]\n')
    with Harness(Worker, card=str(card)) as harness:
        yield harness


def test_a_task_is_filed_worked_on_sent_back_and_accepted(worker):
    task = worker.file_task("Add", description="finish")
    assert (task.status, task.holder, task.outputs) == ("review", "", {"Sum": "42"})
    assert Entry("move", "plugin", "Added.") in task.thread
    assert worker.move_task(task.id, "working", "Again.").attempts == 2
    assert worker.move_task(task.id, "done").status == "done"
    assert worker.file_task("Add", description="finish", risk="low").status == "done"


@pytest.mark.parametrize(
    ("occasion", "fields", "said", "attempts"),
    [
        ("offer", {}, "on the offer", 0),
        ("assigned", {"assignee": "plugin"}, "on the assignment", 3),
        ("withheld content", {}, "on the offer", 0),
        ("result", {}, "on the result of a call", 3),
        ("reply", {}, "on a reply", 3),
        ("timer", {}, "on its timer due-bad", 3),
    ],
)
def test_a_crash_escalates_its_own_task_and_no_other(worker, occasion, fields, said, attempts):
    worker.file_task("Hold", id="good", description="hold")
    with pytest.raises(Error, match="On purpose"):
        worker.file_task("Crash", id="bad", description=f"crash on {occasion}", **fields)
        worker.skip(180)
    bad = worker.task("bad")
    assert (bad.status, bad.attempts) == ("escalated", attempts)
    assert re.match(f"plugin crashed {said}: (ValueError: )?On purpose", bad.reason)
    with pytest.raises(Error, match="Not a task"):
        worker.tell("Hello")
    good = worker.task("good")
    assert (good.status, good.holder, good.attempts) == ("working", "plugin", 1)
    assert not [entry for entry in good.thread if "crashed" in entry.text]


def test_skipping_time_reaches_the_boards_deadlines(worker):
    worker.file_task("Ignore", id="ignored", description="ignore")
    worker.file_task("Hold", id="held", description="hold", retries=0)
    worker.skip(800)
    assert worker.task("ignored").status == "pending"
    worker.skip(100)
    assert worker.task("ignored").reason == "Nobody claimed it in 3 rounds."
    assert worker.task("held").status == "working"
    worker.skip(900)
    assert worker.task("held").reason == "plugin was silent for 1800 s. It has no retry left."


class Ticker(Agent):
    def on_start(self):
        self.join("#events/shop.*")

    def on_message(self, envelope):
        self.state["event"] = envelope.data
        self.state["began"] = envelope.time
        self.state["rings"] = []
        self.remind("slow", 250)
        self.remind("quick", envelope.data["data"]["every"])

    def on_timer(self, name):
        self.state["rings"].append([name, self.now])
        if name == "quick":
            self.remind("quick", self.state["event"]["data"]["every"])


def test_an_event_reaches_only_a_plugin_that_has_joined_its_group():
    with Harness(Ticker) as ticker:
        ticker.send_event("run.meeting")
        assert ticker.state == {}
        ticker.send_event("shop.opened", "At last.", every=100)
        event = ticker.state["event"]
        assert (event["type"], event["text"]) == ("shop.opened", "At last.")


def test_timers_ring_in_order_at_their_own_times_and_skipped_time_outlives_a_restart():
    with Harness(Ticker) as ticker:
        ticker.skip(86_400)
        ticker.send_event("shop.opened", every=100)
        ticker.skip(100)
        ticker.restart()
        ticker.skip(200)
        names, times = zip(*ticker.state["rings"], strict=True)
        assert names == ("quick", "quick", "slow", "quick")
        assert [each - times[0] for each in times] == pytest.approx([0, 100, 150, 200])
        assert ticker.now >= times[0] + 200 >= ticker.state["began"] + 300


class Coder(Agent):
    def on_assignment(self, assignment):
        self.state["prompt"] = assignment.prompt
        match assignment.inputs["requirement"]:
            case "double":
                self.write("calc.py", self.read("calc.py") * 2)
                self.hand_in("submit", summary="Doubled.")
            case "later":
                self.remind("done", 3600)
            case "list":
                self.use("list_files", then=self.listed)
            case "ask":
                self.ask_model("Well?", then=self.listed)
            case "no summary":
                self.hand_in("submit")
            case _:
                self.give_up("Too hard.", "Split it.")

    def listed(self, envelope, result):
        self.hand_in("submit", summary=result.output)

    def on_timer(self, name):
        self.hand_in("submit", summary="At last.")


def test_an_assignment_is_handed_in_or_given_up_with_the_workspaces_files(tmp_path):
    (tmp_path / "r.jsonl").write_text(json.dumps({"agent": "coder", "text": "Scripted."}))
    with Harness(Coder, card="coder", model=f"replay:{tmp_path}/r.jsonl") as coder:
        work = coder.assign("build", requirement="double", spec="Twice.", files={"calc.py": "x"})
        assert (work.status, work.tool, work.files) == ("handed_in", "submit", {"calc.py": "xx"})
        assert work.fields == {"summary": "Doubled.", "expected": [], "modules": [], "answers": []}
        assert "Twice." in coder.state["prompt"] and "$" not in coder.state["prompt"]

        work = coder.assign("repair", feedback="It fails.")
        assert (work.status, work.reason, work.suggestion) == ("gave_up", "Too hard.", "Split it.")
        assert "calc.py" in coder.assign("repair", requirement="list").fields["summary"]
        assert coder.assign("repair", requirement="ask").fields["summary"] == "Scripted."

        assert coder.assign("repair", requirement="later").status == "working"
        coder.restart()
        coder.skip(3600)
        assert coder.work().fields["summary"] == "At last."


def test_a_hand_in_is_checked_as_in_a_run():
    with Harness(Coder, card="coder") as coder:
        with pytest.raises(Error, match="missing required field `summary`"):
            coder.assign("build", requirement="no summary")
        with pytest.raises(Error, match="submit is not due"):
            coder.assign("propose", requirement="no summary")
        with pytest.raises(Error, match="changes nothing"):
            coder.assign("propose", requirement="double", files={"calc.py": "x"})


def test_the_harness_has_the_steps_of_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "agents.md").read_text()
    documented = set()
    for role, cell in re.findall(r"^\| (pm|tester|coder|any) \| (.+?) \|", manual, re.M):
        roles = assignments.STEPS if role == "any" else [role]
        documented |= {(each, step) for each in roles for step in re.findall(r"`(.+?)`", cell)}
    tables = (assignments.STEPS, assignments.COPY_STEPS)
    known = {(role, step) for table in tables for role in table for step in table[role]}
    assert known == documented


def test_mistakes_in_a_test_are_named(worker):
    with Harness(Coder, card="coder") as coder:
        for mistake, said in (
            (lambda: worker.file_task("A", colour="red"), "colour"),
            (lambda: worker.file_task("A", risk="none"), "risk"),
            (lambda: worker.file_task("A", folder="/no/such/folder"), "/no/such/folder"),
            (lambda: worker.task("t9"), "no task 't9'"),
            (lambda: worker.assign("build"), "card of a role"),
            (lambda: worker.send_event("a.b", files=["x"]), "text and numbers"),
            (lambda: worker.skip(-1), "cannot be skipped"),
            (lambda: worker.skip(float("nan")), "cannot be skipped"),
            (lambda: coder.file_task("A"), 'card="worker"'),
            (lambda: coder.work(), "no assignment"),
            (lambda: coder.assign("write-spec"), "coder has no step"),
            (lambda: coder.assign("repair", width=3), "width must be text"),
            (lambda: coder.assign("repair", ends=["finished"]), "ends with 'finished'"),
            (lambda: coder.assign("build", files={"../x": ""}), "not a path inside"),
        ):
            with pytest.raises(Error, match=said):
                mistake()


def test_an_instance_in_the_place_of_its_class_is_refused():
    with pytest.raises(Error, match="is not a subclass of"):
        Harness(Agent())


def test_a_timer_for_no_number_of_seconds_is_refused():
    class Vague(Agent):
        def on_start(self):
            self.remind("later", float("nan"))

    with pytest.raises(Error, match="not NaN"):
        Harness(Vague)
