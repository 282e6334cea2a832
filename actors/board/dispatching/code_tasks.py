"""Code tasks: beginning, pausing and ending their runs, and following what a run does."""

from ....storage.text import clip, headline
from ...agents.budgets import CHARGED_TO
from ...agents.messages import Understood
from ...kernel import documents
from ...kernel.envelope import ROUTER, Body, Refused
from ...kernel.instructions import Cancel, Spawn, Start
from ...runs.messages import Abort, AddSteer, Begin, Pause, Unpause
from ...runs.outcome.accept import CAVEATS
from ...runs.outcome.merging import tree_to_deliver
from ...runs.records import RUNS, WORKING, Run, run_id
from ...settings.run import RunSettings
from ..briefing import briefs, layers
from ..hearing import sending
from ..messages import FileTask, FindRecommendedBranch, Prepared, RecommendedBranch
from ..records import ACCEPTED_TREES, ADDRESS, PROJECTS, RUNNER, TASK_OF_RUN
from ..reviews import risks
from ..slots import Slot
from ..tasks import attempts, create, pipelines
from ..tasks.definition import CODE, GENERAL, TaskDefinition
from ..tasks.records import Task
from ..transaction import BoardTransaction

# From the task to its run.


def begin_run(board: BoardTransaction, task: Task, prepared: Prepared) -> None:
    run = run_id(ADDRESS, board.envelope.id)
    task.code.run = run
    cards = dict(prepared.cards)
    for role in ("manager", "chair"):
        board.emit(Spawn(f"{role}/{run}", role, cards.pop(role), run, parent=""))
    board.put(TASK_OF_RUN, run, task.id)
    board.charge(run, board.get(CHARGED_TO, task.scope))
    attempts.record_run(board, task)
    line = board.project(task.project).line
    begin = Begin(
        title=headline(task.definition.title, 72),
        tree=task.code.tree or "",
        head=line.head if line else "",
        kind="",
        settings=prepared.settings,
        cards=cards,
    )
    requirement = briefs.requirement(board, task)
    # Once there was code, the news may quote it, as a reviewer's objection does.
    objection = task.work.news if task.code.accepted_run else ""
    if task.work.news and not objection:
        requirement = f"{requirement}\n\n{task.work.news}"
    ref = documents.publish(board.store, run, "requirement", requirement)
    board.send(_manager(task), begin, ref=ref)
    if objection:
        for role in sending.roles_that_may_see_code(board, task):
            board.send(_manager(task), AddSteer(objection, role))
    if task.code.unmerged_patch:
        advice = "An earlier attempt made this change, on older code. Keep what fits:"
        board.send(_manager(task), AddSteer(f"{advice}\n{task.code.unmerged_patch}", "coder"))
    sending.to_run(board, task, is_new=True)
    task.code.run_state = "created"
    task.code.unmerged_patch = ""
    task.work.news = ""
    _log_context(board, task, prepared.settings)


def _log_context(board: BoardTransaction, task: Task, settings: RunSettings) -> None:
    if settings.experience_log:
        context = documents.load(board.store, settings.experience_log, layers.AgentContext)
        layers.log(board, task, context)


def resume_run(board: BoardTransaction, task: Task) -> None:
    if task.code.run_state == "checkpoint" or task.work.request_id:
        _ask_run(board, task, Unpause())


def pause_run(board: BoardTransaction, task: Task) -> None:
    if task.code.run and (task.code.run_state in WORKING or task.work.request_id):
        _ask_run(board, task, Pause())


def _ask_run(board: BoardTransaction, task: Task, request: Body) -> None:
    """Send the run a request. Until it answers, what the run says of itself is out of date."""
    task.work.request_id = f"{task.id}:{board.next_sequence_number()}"
    board.send(_manager(task), request, id=task.work.request_id)


def release_run(board: BoardTransaction, task: Task) -> None:
    """Part the task from its run, if it has one, and abort that."""
    if not task.code.run:
        return
    board.emit(Cancel(Slot.RECOMMEND.of(task.id)))
    if task.code.run_state != "aborted":  # By the time that it heard, it might have a new meeting.
        board.send(_manager(task), Abort(f"Its task, {task.id}, is {task.status}. {task.reason}"))
    task.code.run = ""
    task.code.run_crash = ""
    task.work.request_id = ""


def _manager(task: Task) -> str:
    return f"manager/{task.code.run}"


# From a run to its task.


def on_run_answer(board: BoardTransaction, _: Understood | Refused) -> None:
    """Follow the run again, now that it has answered the request to pause or resume."""
    request_id = board.envelope.answers
    task_id = request_id.partition(":")[0]
    from_run = board.sender == ROUTER or board.sender.startswith("manager/")
    if not from_run or not board.has_task(task_id):
        return
    task = board.task(task_id)
    if task.work.request_id != request_id or task.holder != RUNNER:
        return
    task.work.request_id = ""
    run = RUNS.get(board.txn, task.code.run)
    if run and task.status != "working" and run.state != "suspended":
        task.code.run_state = run.state
    follow_run(board, task.code.run)


def follow_run(board: BoardTransaction, id: str) -> None:
    """Bring a run's task into line with the run."""
    run = RUNS.get(board.txn, id)
    if not run or run.verification:  # That is no work to track, and nothing to learn from.
        return
    task_id = board.get(TASK_OF_RUN, id)
    task = board.task(task_id) if task_id else _adopt(board, run)
    if not task:
        return
    if task.code.run != id:  # The task has released it.
        if run.state in ("suspended", "aborted"):
            board.delete(TASK_OF_RUN, id)
    elif not task.work.request_id and (task.code.run_state != run.state or run.state == "meeting"):
        _mirror(board, task, run)


def _adopt(board: BoardTransaction, run: Run) -> Task | None:
    """File a task for a run that a person has started, followed up or decided afresh."""
    accepted_tree = board.get(ACCEPTED_TREES, run.id)
    newly_accepted = (
        run.state == "suspended" and tree_to_deliver(board.store, board.txn, run) != accepted_tree
    )
    if run.state not in WORKING and not newly_accepted:
        return None
    is_follow_up = accepted_tree is not None
    title = f"Follow-up: {run.meta.title}" if is_follow_up else run.meta.title
    requirement = documents.load(board.store, run.latest_version.requirement, str)
    definition = TaskDefinition(
        title=title or "A run", description=clip(requirement, 19_000), type=CODE
    )
    filing = FileTask(definition=definition, project=_project_at(board, run.settings.repo))
    task = create.file_task(board, filing, run.meta.by, run_started=True)
    task.code.run = run.id
    task.code.run_state = "created"
    task.code.base = accepted_tree if is_follow_up else run.test_inputs.start
    task.code.tree = task.code.base
    if task.project == GENERAL:
        task.learning.lesson_scope = run.settings.repo
    board.put(TASK_OF_RUN, run.id, task.id)
    if not is_follow_up:
        _log_context(board, task, run.settings)
    attempts.give_to(board, task, RUNNER, f"{run.meta.by} started run {run.id}.")
    board.move(task, "working")
    return task


def _project_at(board: BoardTransaction, directory: str) -> str:
    for project in PROJECTS.values(board.txn):
        if project.path == directory and project.state == "active":
            return project.id
    return GENERAL


def _mirror(board: BoardTransaction, task: Task, run: Run) -> None:
    state_changed = task.code.run_state != run.state
    task.code.run_state = run.state
    if task.code.base is None:
        task.code.base = run.test_inputs.start
        task.code.tree = task.code.base
    if run.state == "suspended":
        _take_accepted_work(board, task, run)
        return
    if run.state == "meeting" and board.project(task.project).provisional and not task.pipeline:
        board.emit(Start(Slot.RECOMMEND.of(task.id), FindRecommendedBranch(run.id)))
    if state_changed:
        _mirror_status(board, task, run)
    if run.state in WORKING:
        _set_candidate(board, task, None)


def _mirror_status(board: BoardTransaction, task: Task, run: Run) -> None:
    crash = task.code.run_crash
    if run.state not in WORKING:
        task.code.run_crash = ""
    if run.state == "aborted":
        board.move_by_steps(task, "cancelled", "Its run was terminated.")
    elif run.state == "meeting":
        board.move_by_steps(task, "waiting_human", f"Its run's meeting is open. {crash}".strip())
    elif run.state == "checkpoint" and (run.controls.error or run.controls.awaits_confirmation):
        board.move_by_steps(
            task, "waiting_human", run.controls.error or "Its spec awaits confirmation."
        )
    elif run.state == "checkpoint":
        board.move_by_steps(task, "working")  # So that this is the status that it resumes in.
        board.move_by_steps(task, "paused", "Its run is paused.")
    else:
        board.move_by_steps(task, "working")


def _take_accepted_work(board: BoardTransaction, task: Task, run: Run) -> None:
    task.code.tree = tree_to_deliver(board.store, board.txn, run)
    if run.folder.without_work is not None:  # The person's own edits are no part of the task.
        earlier = run.folder.deliverables[:-1]
        task.code.base = earlier[-1].delivered if earlier else run.test_inputs.start
    task.code.run = ""
    task.code.accepted_run = run.id
    board.delete(TASK_OF_RUN, run.id)
    board.put(ACCEPTED_TREES, run.id, task.code.tree)
    attempts.close(board, task, "accepted")
    summary = f"Its work was accepted in run {run.id}{CAVEATS[run.accepted_verdict or 'pass']}."
    if not pipelines.enter_next_stage(board, task, summary):
        _set_candidate(board, task, task.code.tree)
        risks.submit(task.gate, meeting_accepted=True)
        board.move_by_steps(task, "review", summary)
        board.mark_changed(task)


def on_recommended(board: BoardTransaction, task: Task, branch: RecommendedBranch) -> None:
    if task.code.run_state == "meeting" and task.code.run:
        _set_candidate(board, task, branch.tree)


def _set_candidate(board: BoardTransaction, task: Task, tree: str | None) -> None:
    """Set the tree that the task's dependents may start early from."""
    if task.code.candidate != tree:
        task.code.candidate = tree
        task.code.candidate_since = board.next_sequence_number()
        board.mark_changed(task)
