"""Code tasks: starting their runs, and following them."""

from ....storage.text import clip, headline
from ...agents.budgets import CHARGED_TO
from ...kernel import documents
from ...kernel.envelope import Body
from ...kernel.instructions import Cancel, Spawn, Start
from ...runs.messages import Abort, AddSteer, Begin, Pause, Unpause
from ...runs.outcome.merging import tree_to_deliver
from ...runs.records import RUNS, WORKING, Run, run_id
from ...settings.run import RunSettings
from .. import mail
from ..briefing import briefs, layers
from ..messages import (
    FileTask,
    FindRecommendedBranch,
    Launch,
    Launched,
    Prepared,
    RecommendedBranch,
)
from ..records import (
    ADDRESS,
    CODE,
    GENERAL,
    LANDED,
    PROJECTS,
    RUNNER,
    TASK_OF_RUN,
    Task,
    TaskDefinition,
)
from ..reviews import risks
from ..tasks import create, lifecycle, pipelines
from ..tasks.states import Status
from ..transaction import BoardTransaction


def launch(board: BoardTransaction, task: Task) -> None:
    """For a run or a general worker."""
    over = _provisional(board, task) if task.tree is None else []
    task.early_start_trees |= {other.id: other.candidate or "" for other in over}
    card = board.builtin_workers.get(task.holder)
    asked = briefs.requirement(board, task)
    if letter := mail.for_its_worker(board, task):  # Guardrails screen it as they do a task.
        asked = f"{asked}\n\n{letter}"
    request = Launch(
        task=task.id,
        project=task.project,
        line=board.project(task.project).line,
        tree=task.tree,
        early_work=[(other.id, other.base or "", other.candidate or "") for other in over],
        for_run=not card,
        has_own_model=bool(card and not card.needs_model),
        requirement=documents.publish(board.store, "", "board", asked),
    )
    board.out.append(Start(f"launch/{task.id}", request))


def _provisional(board: BoardTransaction, task: Task) -> list[Task]:
    """What is not on the line yet, each after all that it builds on."""
    found = {other.id: other for other in board.unmet(task) if other.candidate is not None}
    for other in list(found.values()):
        found |= {
            id: board.task(id) for id in other.early_start_trees if board.task(id).status != "done"
        }
    return sorted(found.values(), key=lambda other: other.candidate_since)


def launched(board: BoardTransaction, task: Task, result: Launched) -> Prepared | None:
    """Nothing, if the provisional work does not merge. It then waits for the real thing."""
    if result.conflicts:
        task.early_start_trees, task.skip_early_start = {}, True
        board.move(task, "pending", f"What it would start from conflicts in {result.conflicts}.")
        return None
    project = board.project(task.project)
    if project.line == result.line_before:
        project.line = result.line
    if task.tree is None:
        task.base = task.tree = result.start
    prepared = documents.load(board.store, result.prepared, Prepared)
    task.background = prepared.background
    return prepared


def begin(board: BoardTransaction, task: Task, prepared: Prepared) -> None:
    run = task.run = run_id(ADDRESS, board.envelope.id)
    team, line = dict(prepared.cards), board.project(task.project).line
    board.out += [Spawn(f"{r}/{run}", r, team.pop(r), run, top=True) for r in ("manager", "chair")]
    board.put(TASK_OF_RUN, run, task.id)
    board.charge(run, board.get(CHARGED_TO, task.scope))
    if attempt := lifecycle.attempt_of(board, task):
        attempt.run = run
    head, title = line.head if line else "", headline(task.definition.title, 72)
    begun = Begin(
        title=title,
        tree=task.tree or "",
        head=head,
        kind="",
        settings=prepared.settings,
        cards=team,
    )
    text = briefs.requirement(board, task)
    board.send(
        f"manager/{run}", begun, ref=documents.publish(board.store, run, "requirement", text)
    )
    if task.unmerged_patch:
        said = f"An earlier attempt made this change, on older code. Keep what fits:\n{task.unmerged_patch}"
        board.send(f"manager/{run}", AddSteer(said, "coder"))
    task.run_state, task.unmerged_patch, task.news = "created", "", ""
    _log(board, task, prepared.settings)


def _log(board: BoardTransaction, task: Task, settings: RunSettings) -> None:
    if settings.experience_log:
        layers.log(
            board, task, documents.load(board.store, settings.experience_log, layers.AgentContext)
        )


def engage(board: BoardTransaction, task: Task) -> None:
    if not task.run:
        launch(board, task)
    elif task.run_state == "checkpoint" or task.request_id:
        _order(board, task, Unpause())


def pause(board: BoardTransaction, task: Task) -> None:
    board.out.append(Cancel(f"launch/{task.id}"))
    if task.run and (task.run_state in WORKING or task.request_id):
        _order(board, task, Pause())


def _order(board: BoardTransaction, task: Task, body: Body) -> None:
    """Until it is answered, what the run says of itself is out of date."""
    task.request_id = f"{task.id}:{board.number('ticket')}"
    board.send(f"manager/{task.run}", body, id=task.request_id)


def answered(board: BoardTransaction, task: Task) -> None:
    task.request_id, run = "", RUNS.get(board.txn, task.run)
    if run and task.status != "working" and run.state != "suspended":
        task.run_state = run.state
    follow(board, task.run)


def let_go(board: BoardTransaction, task: Task) -> None:
    if task.run:
        run, task.run, task.request_id = task.run, "", ""
        board.out.append(Cancel(f"survey/{task.id}"))
        if task.run_state != "aborted":  # By the time that it heard, it might have a new meeting.
            why = f"Its task, {task.id}, is {task.status}. {task.reason}"
            board.send(f"manager/{run}", Abort(why))


def follow(board: BoardTransaction, id: str) -> None:
    """Bring a run's task into line with it."""
    if not (run := RUNS.get(board.txn, id)):
        return
    known = board.get(TASK_OF_RUN, id)
    task = board.task(known) if known else _adopted(board, run)
    if task and task.run != id:  # Its task has let it go.
        if run.state in ("suspended", "aborted"):
            board.put(TASK_OF_RUN, id, None)
    elif task and not task.request_id and (task.run_state != run.state or run.state == "meeting"):
        _mirror(board, task, run)


def _adopted(board: BoardTransaction, run: Run) -> Task | None:
    """A run that a person started, followed up or decided afresh gets a task too."""
    landed = board.get(LANDED, run.id)
    if run.state not in WORKING and not (
        run.state == "suspended" and tree_to_deliver(board.store, board.txn, run) != landed
    ):
        return None
    homes = (
        p.id
        for p in PROJECTS.values(board.txn)
        if p.path == run.settings.repo and p.state == "active"
    )
    asked = clip(documents.load(board.store, run.latest_version.requirement, str), 19_000)
    title = run.title if landed is None else f"Follow-up: {run.title}"
    terms = TaskDefinition(title=title or "A run", description=asked, type=CODE)
    task = create.file_task(
        board, FileTask(definition=terms, project=next(homes, GENERAL)), run.by, running=True
    )
    task.run, task.run_state = run.id, "created"
    task.base = task.tree = run.test_inputs.start if landed is None else landed
    task.lesson_scope = run.settings.repo * (task.project == GENERAL)
    board.put(TASK_OF_RUN, run.id, task.id)
    if landed is None:
        _log(board, task, run.settings)
    lifecycle.give(board, task, RUNNER, f"{run.by} started run {run.id}.")
    board.move(task, "working")
    return task


def _mirror(board: BoardTransaction, task: Task, run: Run) -> None:
    fresh, task.run_state = task.run_state != run.state, run.state
    if task.base is None:
        task.base = task.tree = run.test_inputs.start
    if run.state == "suspended":
        _accept(board, task, run)
        return
    status: Status = "working"
    reason = ""
    if run.state == "aborted":
        status, reason = "cancelled", "Its run was terminated."
    elif run.state == "meeting":
        status, reason = "waiting_human", "Its run's meeting is open."
        if board.project(task.project).provisional and not task.pipeline:
            board.out.append(Start(f"survey/{task.id}", FindRecommendedBranch(run.id)))
    elif run.state == "checkpoint" and (run.error or run.awaits_confirmation):
        status, reason = "waiting_human", run.error or "Its spec awaits confirmation."
    elif run.state == "checkpoint":
        status, reason = "paused", "Its run is paused."
    if fresh:
        if status == "paused":
            board.bring(task, "working")
        board.bring(task, status, reason)
    if run.state in WORKING:
        _offer(board, task, None)


def _offer(board: BoardTransaction, task: Task, tree: str | None) -> None:
    if task.candidate != tree:
        task.candidate, task.candidate_since = tree, board.number("ticket")
        board.stir(task)


def surveyed(board: BoardTransaction, task: Task, found: RecommendedBranch) -> None:
    if task.run_state == "meeting" and task.run:
        _offer(board, task, found.tree)


def _accept(board: BoardTransaction, task: Task, run: Run) -> None:
    task.tree, task.run, task.accepted_run = (
        tree_to_deliver(board.store, board.txn, run),
        "",
        run.id,
    )
    board.put(TASK_OF_RUN, run.id, None)
    board.put(LANDED, run.id, task.tree)
    lifecycle.close_attempt(board, task, "accepted")
    said = f"Its work was accepted in run {run.id}."
    if not pipelines.go_on(board, task, said):
        _offer(board, task, task.tree)
        risks.submit(task.gate, met=True)
        board.bring(task, "review", said)
        board.stir(task)
