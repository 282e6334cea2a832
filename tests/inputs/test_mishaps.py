"""Odd folders, text and servers that a run meets on its way."""

import os

import pytest
from folkmoot.actors.models import calling
from folkmoot.actors.models.base import ModelError, Request, Transient
from folkmoot.actors.settings.run import Models, RunSettings
from folkmoot.runtime.config.settings import Overrides
from folkmoot.runtime.connection.local import LocalConnection
from folkmoot.runtime.operations.meetings.decision_log import SearchDecisionLog
from folkmoot.runtime.operations.meetings.taking_part import DecideMeeting, NoteInMeeting
from folkmoot.runtime.operations.runs.apply import Apply
from folkmoot.runtime.operations.runs.starting import StartRun
from folkmoot.runtime.operations.runs.status import Follow
from folkmoot.storage.text import clean
from support.bench import new_job
from support.files import commit, write
from support.script import SUBMIT, Script, put, shell, spec

ODD = "nul \0 and lone \ud800"


@pytest.fixture
def inside(repo):
    """A runtime whose home lies in the repository."""
    link = LocalConnection(repo / "home")
    yield link
    link.close()


def meeting_on(link, repo, requirement, *calls, **said):
    script = Script().say("pm", spec(kind="docs", contract=[]), **said)
    model = script.say("main", *calls, SUBMIT, **said).save(repo.parent / "replies.jsonl")
    tests = {"baseline": False, "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}
    flags = {"sandbox": {"enabled": False}, "tests": tests}
    record = str(repo.parent / "recorded.jsonl")
    run = link.call(
        StartRun(requirement, str(repo), model, record=record, choices=Overrides(flags))
    )
    while not (step := link.call(Follow(run.run))).settled:
        pass
    assert step.view.meeting, step.view
    return run


def test_apply_leaves_alone_what_was_skipped_and_what_is_ignored_since(inside, repo):
    commit(write(repo, {"huge": "", "notes/mine": "x"}))
    os.truncate(repo / "huge", 5 << 30)
    run = meeting_on(inside, repo, "Write it up.", put("README.md", "Usage"))
    assert sorted(skipped.path for skipped in run.skipped) == ["home", "huge"]
    inside.call(DecideMeeting(run.run, "accept"))
    write(repo, {".gitignore": "notes/\n", "notes/later": "x"})
    kept = [repo / name for name in ("huge", "home/lock", "notes/mine", "notes/later")]
    before = [path.stat() for path in kept]

    inside.call(Apply(run.run))
    assert (repo / "README.md").read_text() == "Usage"
    assert [path.stat() for path in kept] == before


def test_a_nul_or_a_surrogate_from_anyone_is_stored_and_the_run_goes_on(inside, repo):
    typed = clean(ODD)  # As the command hands on its arguments.
    write(repo, {"AGENTS.md": b"\0\xed\xa0\x80", os.fsdecode(b"\xed\xa0\x80.md"): "x"})
    calls = put("README.md", "\0"), shell(r"printf '\355\240\200'; touch $'\377'")
    run = meeting_on(inside, repo, typed, *calls, text=ODD).run
    assert inside.call(NoteInMeeting(run, typed)).text == typed
    inside.call(DecideMeeting(run, "accept", prompt=typed))
    assert typed in [entry.text for entry in inside.call(SearchDecisionLog(text=typed)).items]
    inside.call(Apply(run))
    assert (repo / "README.md").read_text() == "\0" and (repo / os.fsdecode(b"\xff")).exists()


def test_each_retry_waits_longer_up_to_a_minute(monkeypatch):
    class Scripted:
        def complete(self, request, job):
            raise Transient("It is busy.")

    monkeypatch.setattr(calling.catalog, "provider_for", lambda *_: Scripted())
    job, waits = new_job(), []
    job.check = lambda wait=0: wait and waits.append(wait)
    setup = RunSettings(repo="", models=Models(retries=9))
    with pytest.raises(ModelError, match="10 tries"):
        calling._with_retries("scripted:busy", Request("", []), setup, job)
    assert waits == sorted(waits) and waits[0] < 1 and waits[-2:] == [60, 60]
