"""Traces of the installed command. The model's replies are scripted."""

import json
import signal
import sys

import pytest
from folkmoot.runtime.config.masking import MASK
from support.board import Project, finish, saying
from support.collector import Collector, Recorder
from support.files import commit, write
from support.provider import Failure
from support.script import (
    GIVE_UP,
    RIGHT,
    WRONG,
    Script,
    call,
    fork,
    hand_in,
    opening,
    passing,
    put,
    shell,
    spec,
)
from support.service import Service, eventually

RUN = "invoke_workflow run"
TASK = "invoke_workflow task"
CODER = f"{RUN} > round > invoke_agent coder"
HEADER_KEY = "k3y-of-the-collector-77"
PASSWORD = "s3cret-of-the-tests-42"
# Each is planted in one kind of text.
MARKERS = ("in_requirement", "in_reply", "in_arguments", "in_result", "in_file", "in_test_message")
MARKERS += ("in_providers_error", "in_hand_in")
TESTS = """import os

from calc import double


def test_five():
    assert not [name for name in os.environ if "otel" in name.lower()]
    assert double(5) == 10, "in_test_message"
"""
ASKING_WORKER = """from folkmoot.actors import Agent


class Plugin(Agent):
    def on_message(self, envelope):
        if envelope.topic == "assigned":
            self.send("board", topic="set_status", task=envelope.data["task"], status="working")
            self.use("write_file", path="a.txt", content="A.", then=self.written)

    def written(self, envelope, result):
        self.send("board", topic="set_status", task=envelope.data["task"], status="escalated",
                  reason="in_hand_in")
"""
WITHOUT = """import sys
sys.modules["opentelemetry"] = sys.modules["folkmoot.runtime.tracing.tracer"] = None
from folkmoot.runtime.cli.main import main
main()
"""


@pytest.fixture
def recorder(fm):
    with Recorder() as recorder:
        fm.env |= recorder.env
        yield recorder


def marked_run(fm, provider, model):
    """Return the arguments of a run with every marker. Its second coder's first call is refused."""
    write(fm.repo, {"notes.txt": f"in_file {PASSWORD}."})
    fm.env["OTEL_EXPORTER_OTLP_HEADERS"] = f"authorization=Bearer%20{HEADER_KEY}"
    fm.env["FOLKMOOT_TESTS_ENV"] = json.dumps(
        json.loads(fm.env["FOLKMOOT_TESTS_ENV"]) | {"DB_PASSWORD": PASSWORD}
    )
    script = Script().say("pm", call("read_file", path="notes.txt"), text="in_reply")
    script.say("pm", spec()).say("tester", put("tests/test_calc.py", TESTS), hand_in("test_five"))
    script.say("main", shell("env; echo in_res''ult; false in_arguments"), text=HEADER_KEY)
    script.say("main", put("calc.py", WRONG), call("submit", summary="in_hand_in"))
    script.say("main", fork("b1", "b2")).code("b1", RIGHT).say("b2", GIVE_UP)
    provider.serve(fm, script)
    refusals = [Failure(400, "in_providers_error")]

    def answer(request):
        if request.place == ("coder", "b2", 0) and refusals:
            return refusals.pop()
        return provider.scripted(request)

    provider.answer = answer
    return "run", "Double a number in_requirement.", "--repo", fm.repo, "--model", model


def only_run(fm):
    (run,) = fm("status")["items"]
    return run["run"]


@pytest.mark.needs("otel-tui")
def test_a_run_that_is_killed_and_paused_is_one_whole_trace_with_no_text(fm, provider):
    with Collector() as collector, Recorder(collector) as recorder:
        fm.env |= recorder.env | {"OTEL_SERVICE_NAME": "our-agents"}
        fm.env["FOLKMOOT_TESTS_FAULTS"] = "1"
        arguments = marked_run(fm, provider, "anthropic:scripted")
        reached, release = provider.hold(("coder", "main", 2))
        process = fm.start(*arguments)
        assert reached.wait(200)
        eventually(lambda: recorder.named("judge"))
        process.kill()
        assert process.wait() == -signal.SIGKILL
        release.set()
        run = only_run(fm)

        fm.text("resume", run, status=1)
        assert f"{RUN}! > round > invoke_agent coder! > chat scripted!" in recorder.paths()
        meeting = fm("resume", run)["meeting"]
        assert not recorder.named("meeting") and recorder.paths()
        fm("meeting", "decide", meeting, "accept", "--target", "b1")

        eventually(lambda: collector.has_shown("our-agents"))
        collector.press("\r")  # It opens the trace as a tree.
        eventually(lambda: collector.has_shown("invoke_agent"))

    assert len({span.trace for span in recorder.spans}) == 1
    paths = {
        path.replace(f"{RUN}!", RUN).replace(f"{RUN} > {RUN}", RUN) for path in recorder.paths()
    }
    assert paths >= {
        f"{RUN} > baseline",
        f"{RUN} > invoke_agent pm > chat scripted",
        f"{RUN} > invoke_agent pm > execute_tool read_file",
        f"{RUN} > invoke_agent tester > execute_tool write_file",
        f"{RUN} > check blind tests > test run",
        f"{CODER} > execute_tool run_command!",
        f"{RUN} > round > judge! > test run",
        f"{RUN} > round > judge > test run",
        f"{CODER}! > chat scripted",
        f"{RUN} > appraise > test run",
        f"{RUN} > pause",
        f"{RUN} > meeting",
        f"{RUN} > merge",
    }
    assert recorder.named("chat scripted")[0].attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.request.model": "scripted",
        "gen_ai.response.model": "scripted-1",
        "gen_ai.response.finish_reasons": ["tool_call"],
        "gen_ai.usage.input_tokens": 110,
        "gen_ai.usage.cache_read.input_tokens": 10,
        "gen_ai.usage.output_tokens": 20,
        "gen_ai.agent.name": "pm",
        "gen_ai.conversation.id": f"pm/{run}",
        "folkmoot.run.id": run,
    }
    assert recorder.named("execute_tool read_file")[0].attributes["gen_ai.tool.call.id"]
    counted = ("folkmoot.verdict", "folkmoot.tests.passed", "folkmoot.tests.failed")
    verdicts = {tuple(map(span.attributes.get, counted)) for span in recorder.named("judge")}
    assert verdicts >= {("fail", 0, 1), ("pass", 1, 0)}  # The pause may have cancelled one.
    assert recorder.named("meeting")[0].attributes["folkmoot.meeting.decision"] == "accept"
    errors = {span.attributes["error.type"] for span in recorder.spans if span.failed}
    assert errors == {"tool_error", "tests_failed", "ModelError", "needs_person", "gave_up"}

    sent = b"".join(recorder.bodies).decode(errors="replace")
    assert not [text for text in (*MARKERS, str(fm.folder), "test_five") if text in sent]
    assert recorder.headers[0]["Authorization"] == f"Bearer {HEADER_KEY}"
    shown_to_models = "".join(request.text for request in provider.requests)
    assert "GIT_PAGER=cat" in shown_to_models and "OTEL_" not in shown_to_models


def test_the_owner_can_add_content_and_secrets_are_masked(fm, provider, recorder):
    fm.settings("[tracing]\ncontent = true\n")
    fm.text(*marked_run(fm, provider, "openai:scripted"), status=1)
    sent = b"".join(recorder.bodies).decode(errors="replace")
    assert [text for text in MARKERS if text not in sent] == []
    assert f"in_file {MASK}" in sent and PASSWORD not in sent and HEADER_KEY not in sent
    chat = recorder.named("chat scripted")[0].attributes
    (reply,) = json.loads(chat["gen_ai.output.messages"])
    assert [part["type"] for part in reply["parts"]] == ["text", "tool_call"]
    assert chat["gen_ai.response.model"] == "scripted-1"


def test_nothing_is_sent_or_imported_unless_the_owner_asks(fm, repo, recorder):
    del fm.env["FOLKMOOT_TRACING_ENABLED"]
    write(repo, {"folkmoot.toml": "[tracing]\nenabled = true\ncontent = true\n"})
    fm("trust", "--repo", repo)
    installed = fm.program
    fm.program = (sys.executable, "-c", WITHOUT)
    fm.run(passing())
    fm.env["FOLKMOOT_TRACING_ENABLED"] = "true"
    assert 'pip install ".[otel]"' in fm.error("status")

    fm.program = installed
    fm("status")  # It has no part in that run.
    assert not recorder.headers
    fm.env["OTEL_EXPORTER_OTLP_PROTOCOL"] = "grpc"
    assert "OTEL_EXPORTER_OTLP_PROTOCOL asks for another protocol" in fm.error("status")
    fm.env["OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"] = "many"
    assert "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in fm.error("status")


def test_a_collector_that_hangs_holds_nothing_up_and_gets_the_outline_later(fm, recorder):
    fm.env["OTEL_EXPORTER_OTLP_TIMEOUT"] = "100000"  # Longer than this test may take.
    fm("status")
    recorder.hangs = True
    del fm.env["FOLKMOOT_TRACING_EXIT_WAIT"]
    run = fm.run(passing())
    assert run["state"] == "meeting" and eventually(lambda: recorder.headers) and not recorder.spans
    assert "did not take the last spans" in (fm.home / "folkmoot.log").read_text()
    recorder.hangs = False
    fm.env |= recorder.env
    fm("status")
    assert not recorder.spans  # A command that only looks does not wait for the collector.
    fm("meeting", "decide", run["meeting"], "accept")
    assert {RUN, CODER, f"{RUN} > meeting"} <= set(recorder.paths())


def test_a_verification_is_a_trace(fm, repo, recorder):
    commit(write(repo, {"calc.py": RIGHT, "tests/test_calc.py": TESTS}))
    write(repo, {"calc.py": WRONG})
    fm("verify", "--repo", repo, status=3)
    assert "invoke_workflow verification > round > judge! > test run" in recorder.paths()
    assert len({span.trace for span in recorder.spans}) == 1
    assert b"in_test_message" not in b"".join(recorder.bodies)


def test_a_service_traces_workers_plugins_and_coding_agents(fm, recorder):
    command = json.dumps(["sh", "-c", "echo in_reply; exit 1"])
    card = f'role = "coder"\n[program]\nprotocol = "command"\ncommand = {command}'
    write(fm.folder, {"card.toml": card})
    service = Service(fm, f"cards = ['{fm.folder}/card.toml']")
    service.attach(
        "asker", ASKING_WORKER, card={"role": "plugin", "capabilities": ["board", "claim"]}
    )
    comment = call("comment", text="in_arguments")
    board = Project(service, saying({"notes-researcher": [comment, finish()]}))
    board.add("notes", type="data", risk="low", assignee="researcher", title="in_requirement")
    board.add("ask", type="data", assignee="asker")
    board.until("notes", "done")
    board.until("ask", "escalated")
    service.settled(service.begin(opening()))
    service.stop()

    worker = f"{TASK} > invoke_agent researcher"
    assert set(recorder.paths()) >= {
        f"{TASK} > prepare task",
        f"{worker} > chat {board.id}.jsonl",
        f"{worker} > execute_tool comment",
        f"{TASK}! > invoke_agent asker! > execute_tool write_file",
        f"{CODER}! > invoke_agent card!",
    }
    for task in ("notes", "ask"):
        spans = [span for span in recorder.spans if span.attributes.get("folkmoot.task.id") == task]
        assert len({span.trace for span in spans}) == 1
    sent = b"".join(recorder.bodies).decode(errors="replace")
    assert not [text for text in MARKERS if text in sent]
