"""Replacing a run's requirement, when a person has edited the run's task."""

from ....storage.db.store import Store
from ...agents.prompts import prompt
from ...kernel import documents
from ...kernel.envelope import Envelope
from .. import controls
from ..messages import Redefine
from ..outcome import call_meeting
from ..records import Run, Steps
from . import folder, versions
from .records import MAX_VERSIONS


def on_redefine(run: Run, message: Redefine, envelope: Envelope) -> Steps:
    """Note the new requirement, for `advance` to take once the run is not between two steps."""
    run.controls.new_requirement = envelope.ref
    yield controls.add_steer(run, message.steer, envelope.sender)


def redefine(run: Run, store: Store) -> Steps:
    """Open a version with the new requirement. A run that was paused stays so."""
    new = run.controls.new_requirement
    run.controls.new_requirement = ""
    if run.state in ("suspended", "aborted") or len(run.versions) >= MAX_VERSIONS:
        return  # The task shows that the edit was not read.
    waits_on_spec = run.controls.awaits_confirmation or run.spec_is_suspended
    was_paused = run.state == "checkpoint" and not waits_on_spec
    error = run.controls.error
    by = run.controls.steers[-1].by
    requirement = _with_follow_ups(run, store, documents.load(store, new, str))
    run.controls.last_redefinition = new
    yield from versions.open_version(run, store, by, prompt("redefined"), replacement=requirement)
    folder.require_reading(run)
    yield from call_meeting.adjourn(store, run, f"{by} edited the task.")
    if was_paused:
        controls.pause(run, error)


def _with_follow_ups(run: Run, store: Store, requirement: str) -> str:
    """Return `requirement` with what meetings and follow-ups had added to the one before."""
    before = run.controls.last_redefinition or run.versions[0].requirement
    latest = documents.load(store, run.latest_version.requirement, str)
    added = latest.removeprefix(documents.load(store, before, str))
    return requirement if added in requirement else requirement + added
