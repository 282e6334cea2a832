"""Finding what a caller names by a shortened id."""

from ...actors.agents.messages import ACTIVITY, Activity
from ...actors.board.tasks.records import TASKS, Task
from ...actors.meetings.records import MEETINGS, Meeting
from ...actors.runs.records import RUNS, Run
from ...storage.content.snapshots import SNAPSHOTS, Snapshot
from ...storage.db.database import Txn
from ...storage.errors import Error, NotFound
from .base import Caller


def find_any_meeting(caller: Caller, prefix: str) -> Meeting:
    """Find a meeting. A run's id stands for its latest, and a task's for its own or its run's."""
    with caller.store.read() as txn:
        if task := TASKS.get(txn, prefix.lower()[:200]):
            return _meeting_of_task(txn, task)
        try:
            return MEETINGS.find(txn, prefix, "meeting")
        except Error:
            runs = RUNS.values(txn, prefix.lower()) if prefix else []
            if len(runs) != 1:
                raise
            return _meeting_of_run(txn, runs[0])


def _meeting_of_run(txn: Txn, run: Run) -> Meeting:
    if not run.last_meeting:
        hint = f"To see what it is doing: folkmoot status {run.id}"
        if run.state == "checkpoint":
            hint = f"It is paused. To carry on: folkmoot resume {run.id}"
        raise NotFound(f"Run {run.id} has had no meeting yet.", hint)
    return MEETINGS.find(txn, run.last_meeting, "meeting")


def _meeting_of_task(txn: Txn, task: Task) -> Meeting:
    if task.gate.step == "meeting":
        return MEETINGS.find(txn, task.gate.waits_on, "meeting")
    if run := RUNS.get(txn, task.code.run):
        return _meeting_of_run(txn, run)
    if task.status == "review":
        hint = f"It is in review. To accept it: folkmoot task review {task.id} approved"
        raise NotFound(f"Task {task.id} has no open meeting.", hint)
    if run := RUNS.get(txn, task.code.accepted_run):
        return _meeting_of_run(txn, run)
    raise NotFound(f"Task {task.id} has no meeting.", f"See: folkmoot task show {task.id}")


def find_run_meeting(caller: Caller, prefix: str) -> Meeting:
    """Find a meeting, and raise if it is on a task and not on a run."""
    return find_any_meeting(caller, prefix).require_run()


def find_meeting_to_read(caller: Caller, prefix: str) -> Meeting:
    """Find a run's meeting, and raise unless the caller may read its evidence."""
    meeting = find_run_meeting(caller, prefix)
    caller.authorise_read("evidence", meeting.run, meeting.materials)
    return meeting


def area_of(snapshot: Snapshot) -> str:
    """Return the area that a card must be able to read, to see the snapshot."""
    if not snapshot.run:
        return "snapshots"
    by_author = {"tester": "tests", "pm": "spec", "coder": "code"}
    return by_author.get(snapshot.author.partition("/")[0], "start")


def open_snapshot(caller: Caller, prefix: str) -> Snapshot:
    """Find a snapshot, if the caller may read it."""
    with caller.store.read() as txn:
        snapshot = SNAPSHOTS.find(txn, prefix, "snapshot")
    if not snapshot.run and not caller.sees_secrets:  # No run has read the settings in it.
        caller.runtime.secrets.learn_from_files(snapshot.tree)
    caller.authorise_read(area_of(snapshot), snapshot.run, snapshot.id)
    return snapshot


def find_activity(caller: Caller, prefix: str, agent: str) -> Activity:
    """Return the last activity of an agent, such as `pm` or `coder/b1`, in a run."""
    run = caller.run(prefix)
    role, _, name = agent.lower().replace(f"/{run.id}", "").partition("/")
    with caller.store.read() as txn:
        last = ACTIVITY.get(txn, f"{run.id}|{run.address(role, name)}")
    if not last:
        raise NotFound(
            f"No agent {agent!r} has worked in run {run.id}.", "Name pm, tester or coder/BRANCH."
        )
    caller.authorise_read("evidence", run.id, last.context)
    return last
