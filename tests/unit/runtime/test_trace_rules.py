"""How audit records and effects become spans."""

import itertools
import json
import random
import threading
import time
from types import SimpleNamespace

import msgspec
import pytest
from folkmoot.actors.cards import Card
from folkmoot.actors.kernel.effects import Cancelled, Effect, Job
from folkmoot.actors.kernel.records import AUDIT, COUNTERS, Audit, Registration
from folkmoot.actors.verdicts.runners.cases import Case
from folkmoot.actors.verdicts.runners.report import Report
from folkmoot.actors.verdicts.runners.runner import RunTests
from folkmoot.runtime.config.secret_values import Secrets
from folkmoot.runtime.config.settings import Tracing
from folkmoot.runtime.home.outlines import OUTLINES, Outline
from folkmoot.runtime.tracing import content, otlp, tracer
from folkmoot.runtime.tracing.describing import Describer
from folkmoot.runtime.tracing.outlining import Outliner
from folkmoot.runtime.tracing.reading import Reading
from folkmoot.runtime.tracing.spans import Span, subject_of
from folkmoot.runtime.tracing.timing import EffectTimer
from folkmoot.storage.content.contexts import Call, ChatMessage
from folkmoot.storage.db.database import numbered
from folkmoot.storage.errors import Error
from support.collector import Recorder
from support.service import eventually

MANAGER = "manager/r"
BRANCH = "branch/r/main"
CODER = "coder/r/main"


def message(sender, recipient, topic, summary=""):
    return Audit(
        time=0,
        outcome="delivered",
        sender=sender,
        recipient=recipient,
        topic=topic,
        summary=summary,
    )


def event(topic, sender=MANAGER, **data):
    return Audit(time=0, outcome="event", sender=sender, recipient="*", topic=topic, data=data)


ROUND = message(MANAGER, BRANCH, "round", "build")
ASSIGN = message(BRANCH, CODER, "assign", "build")


def outlined(store, audits):
    """Each record is read by a new process, which has only the stored outline."""
    stored = msgspec.msgpack.encode(Outline(1.0))
    finished = []
    with store.read() as txn:
        for number, audit in enumerate([event("run.planning"), *audits], 1):
            outliner = Outliner(txn, "r", msgspec.msgpack.decode(stored, type=Outline))
            outliner.read(msgspec.structs.replace(audit, number=number, time=audit.time or number))
            finished += outliner.finished
            stored = msgspec.msgpack.encode(outliner.outline)
    return finished


@pytest.mark.parametrize("seed", range(30))
def test_a_trace_is_whole_whenever_its_run_has_stopped(store, seed):
    choices = [ROUND, ASSIGN, message(MANAGER, "pm/r", "assign"), message(BRANCH, CODER, "stop")]
    choices += [message(CODER, BRANCH, topic) for topic in ("reported", "stuck", "posted")]
    choices += [message(BRANCH, MANAGER, "round_over"), message("board", CODER, "heard")]
    choices += [message("router", CODER, "failed", "timeout: late")]
    choices += [event(f"run.{state}") for state in ("executing", "checkpoint", "meeting")]
    choices += [event(f"meeting.{what}", meeting="m") for what in ("opened", "closed")]
    choices += [event("approval.requested", CODER, approval="a")]
    choices += [event("approval.answered", CODER, approval="a", outcome="denied")]
    audits = random.Random(seed).choices(choices, k=60)
    spans = outlined(store, [*audits, event("run.executing"), event("run.meeting")])
    ids = {span.id for span in spans}
    assert len(ids) == len(spans)
    assert [span.parent for span in spans if span.parent not in ids] == [0]


def test_a_pause_ends_an_assignment_and_the_next_stretch_carries_it_on(store):
    pause = [event("run.checkpoint"), event("run.executing")]
    ending = [message(CODER, BRANCH, "reported", "submit"), event("run.meeting")]
    spans = outlined(store, [ROUND, ASSIGN, *pause, *ending])
    by_id = {span.id: span for span in spans}
    before, after = (span for span in spans if span.name == "invoke_agent coder")
    assert before.attributes["folkmoot.outcome"] == "checkpoint"
    assert after.attributes["folkmoot.outcome"] == "submit"
    stretch = by_id[by_id[after.parent].parent]
    assert stretch.parent == by_id[before.parent].parent
    assert not [span for span in spans if span.error]


@pytest.mark.parametrize(
    ("audit", "errors"),
    [
        (message(CODER, BRANCH, "stuck", "recalled"), []),
        (message(CODER, BRANCH, "stuck", "risk"), ["risk"]),
        (message("router", CODER, "failed", "interrupted: Some text."), ["interrupted"]),
        (message("router", CODER, "failed", "error: Some text."), []),
        (msgspec.structs.replace(ASSIGN, outcome="restarted", summary="Some text."), ["crash"]),
        (event("run.aborted"), ["aborted"]),
    ],
)
def test_a_failure_has_a_type_and_no_text(store, audit, errors):
    spans = outlined(store, [ROUND, ASSIGN, audit, event("run.meeting")])
    assert [span.error for span in spans if span.error] == errors
    assert "Some text" not in repr(spans)


def test_a_subtasks_worker_belongs_to_the_subtask():
    assert subject_of("task-a", "writer/task-a/a.1") == "task-a.1"
    assert subject_of("task-a", "board") == ""


def traced(store, run):
    timer = EffectTimer(store, None)
    job = Job(Registration(BRANCH, "branch", Card("branch"), run="r"))
    effect = timer.wrap(Effect(object, run, lambda _: ("tests", 1)))
    return timer, job, lambda: effect.run(object(), job)


def test_an_effect_that_raises_keeps_its_steps_and_gives_only_the_errors_type(store):
    cases = {"a": Case("passed"), "b": Case("error"), "c": Case("skipped")}

    def run(request, job):
        job.step(RunTests("", (), 1, None), lambda: Report(cases, "Some text."))
        raise Error("Some text.")

    timer, _, start = traced(store, run)
    with pytest.raises(Error):
        start()
    effect, step = timer.finished[0].spans
    assert (effect.error, step.error, step.parent) == ("Error", "", effect.id)
    counts = [step.attributes[f"folkmoot.tests.{n}"] for n in ("passed", "failed", "skipped")]
    assert counts == [1, 1, 1] and step.attributes["folkmoot.verdict"] == "fail"
    assert "Some text" not in repr([effect, step])


def test_a_cancel_is_no_error(store):
    timer, job, start = traced(store, lambda request, job: job.check())
    job.cancel()
    with pytest.raises(Cancelled):
        start()
    (span,) = timer.finished[0].spans
    assert (span.error, span.attributes) == ("", {"folkmoot.outcome": "cancelled"})


def test_a_fault_in_tracing_does_not_fail_the_effect(store, monkeypatch):
    monkeypatch.setattr(Describer, "effect", lambda *_: 1 / 0)
    _, _, start = traced(store, lambda request, job: "result")
    assert start() == "result"


def test_content_is_masked_before_it_is_cut_and_the_newest_messages_are_kept():
    texts = content.Content(lambda text: text.replace("a-long-secret", "MASK"))
    across_the_cut = "x" * (content.MAX_TEXT // 2 - 6) + "a-long-secret" + "x" * 100_000
    calls = (Call("c", "write_file", across_the_cut),) * 64
    messages = [ChatMessage("assistant", across_the_cut, calls), ChatMessage("user", "Newest.")]
    encoded = texts.messages(messages * 50)
    assert len(encoded) < content.MAX_MESSAGES and "a-long" not in encoded
    assert json.loads(encoded)[-1]["parts"] == [{"type": "text", "content": "Newest."}]


def test_a_sampler_keeps_or_drops_a_trace_whole(monkeypatch):
    with Recorder() as recorder:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", recorder.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "100")
        monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
        monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
        ids = itertools.count(1)
        spans = []
        for seed in range(20):
            root = Span("root", trace=random.Random(seed).getrandbits(128), id=next(ids))
            spans += [root, Span("child", trace=root.trace, id=next(ids), parent=root.id)]
        assert otlp.Exporter().send(spans)
    paths = recorder.paths()
    assert 0 < paths.count("root") == paths.count("root > child") < 20


def test_an_endpoint_with_no_scheme_is_refused(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "127.0.0.1:4318")
    with pytest.raises(Error, match="OTEL_EXPORTER_OTLP_TRACES_ENDPOINT is not a URL"):
        otlp.Exporter()


def add_to_trail(store, *audits):
    with store.write() as txn:
        OUTLINES.put(txn, "r", Outline(1.0))
        for number, audit in enumerate(audits, 1):
            AUDIT.put(txn, numbered(number), msgspec.structs.replace(audit, number=number, run="r"))
        COUNTERS.put(txn, "number", len(audits))


def test_a_record_that_cannot_be_outlined_does_not_end_tracing(store):
    add_to_trail(store, event("run.planning"), event("meeting.opened"), event("run.meeting"))
    with store.read() as txn:
        assert [span.name for span in Reading(txn, 0).spans] == ["invoke_workflow run"]


def test_an_exit_does_not_wait_again_for_a_collector_that_has_long_been_silent(store, monkeypatch):
    with Recorder() as recorder:
        recorder.hangs = True
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", recorder.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "100000")
        sender = tracer.Tracer(store, Secrets(store), Tracing(exit_wait=3600))
        add_to_trail(store, event("run.planning"), event("run.meeting"))
        eventually(lambda: recorder.headers)
        an_hour_later = SimpleNamespace(monotonic=lambda: time.monotonic() + 3600)
        monkeypatch.setattr(tracer, "time", an_hour_later)
        closing = threading.Thread(target=sender.close, daemon=True)
        closing.start()
        eventually(lambda: not closing.is_alive())
