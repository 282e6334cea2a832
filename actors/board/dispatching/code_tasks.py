"""Code tasks: starting their runs, and following them."""

from ....storage.text import clip, headline
from ...agents.budgets import CHARGED_TO
from ...kernel import documents
from ...kernel.envelope import Body
from ...kernel.instructions import Cancel, Spawn, Start
from ...runs.messages import Abort, AddSteer, Begin, Pause, Unpause
from ...runs.outcome.merging import delivered
from ...runs.records import RUNS, WORKING, Run, run_id
from ...settings.run import RunSettings
from .. import mail
from ..briefing import briefs, layers
from ..messages import FileTask, FindRecommendedBranch, Launch, Launched, Prepared, Surveyed
from ..records import ADDRESS, BY_RUN, CODE, GENERAL, LANDED, PROJECTS, RUNNER, Task, TaskDefinition
from ..reviews import risks
from ..tasks import create, lifecycle, pipelines
from ..tasks.states import Status
from ..transaction import BoardTransaction


def launch(sheet: BoardTransaction, task: Task) -> None:
    """For a run or a general worker."""
    over = _provisional(sheet, task) if task.tree is None else []
    task.provisional |= {other.id: other.candidate or "" for other in over}
    card = sheet.crew.get(task.holder)
    asked = briefs.requirement(sheet, task)
    if letter := mail.for_its_worker(sheet, task):  # Guardrails screen it as they do a task.
        asked = f"{asked}\n\n{letter}"
    request = Launch(
        task=task.id,
        project=task.project,
        line=sheet.project(task.project).line,
        tree=task.tree,
        over=[(other.id, other.base or "", other.candidate or "") for other in over],
        run=not card,
        own_model=bool(card and not card.needs_model),
        requirement=documents.publish(sheet.store, "", "board", asked),
    )
    sheet.out.append(Start(f"launch/{task.id}", request))


def _provisional(sheet: BoardTransaction, task: Task) -> list[Task]:
    """What is not on the line yet, each after all that it builds on."""
    found = {other.id: other for other in sheet.unmet(task) if other.candidate is not None}
    for other in list(found.values()):
        found |= {id: sheet.task(id) for id in other.provisional if sheet.task(id).status != "done"}
    return sorted(found.values(), key=lambda other: other.candidate_since)


def launched(sheet: BoardTransaction, task: Task, result: Launched) -> Prepared | None:
    """Nothing, if the provisional work does not merge. It then waits for the real thing."""
    if result.conflicts:
        task.provisional, task.wary = {}, True
        sheet.move(task, "pending", f"What it would start from conflicts in {result.conflicts}.")
        return None
    project = sheet.project(task.project)
    if project.line == result.was:
        project.line = result.line
    if task.tree is None:
        task.base = task.tree = result.start
    prepared = documents.load(sheet.store, result.prepared, Prepared)
    task.background = prepared.background
    return prepared


def begin(sheet: BoardTransaction, task: Task, prepared: Prepared) -> None:
    run = task.run = run_id(ADDRESS, sheet.envelope.id)
    team, line = dict(prepared.cards), sheet.project(task.project).line
    sheet.out += [Spawn(f"{r}/{run}", r, team.pop(r), run, top=True) for r in ("manager", "chair")]
    sheet.put(BY_RUN, run, task.id)
    sheet.charge(run, sheet.get(CHARGED_TO, task.scope))
    if attempt := lifecycle.attempt_of(sheet, task):
        attempt.run = run
    head, title = line.head if line else "", headline(task.terms.title, 72)
    begun = Begin(
        title=title, tree=task.tree or "", head=head, kind="", setup=prepared.setup, cards=team
    )
    text = briefs.requirement(sheet, task)
    sheet.send(
        f"manager/{run}", begun, ref=documents.publish(sheet.store, run, "requirement", text)
    )
    if task.earlier:
        said = (
            f"An earlier attempt made this change, on older code. Keep what fits:\n{task.earlier}"
        )
        sheet.send(f"manager/{run}", AddSteer(said, "coder"))
    task.run_state, task.earlier, task.news = "created", "", ""
    _log(sheet, task, prepared.setup)


def _log(sheet: BoardTransaction, task: Task, setup: RunSettings) -> None:
    if setup.told:
        layers.log(sheet, task, documents.load(sheet.store, setup.told, layers.Told))


def engage(sheet: BoardTransaction, task: Task) -> None:
    if not task.run:
        launch(sheet, task)
    elif task.run_state == "checkpoint" or task.ticket:
        _order(sheet, task, Unpause())


def pause(sheet: BoardTransaction, task: Task) -> None:
    sheet.out.append(Cancel(f"launch/{task.id}"))
    if task.run and (task.run_state in WORKING or task.ticket):
        _order(sheet, task, Pause())


def _order(sheet: BoardTransaction, task: Task, body: Body) -> None:
    """Until it is answered, what the run says of itself is out of date."""
    task.ticket = f"{task.id}:{sheet.number('ticket')}"
    sheet.send(f"manager/{task.run}", body, id=task.ticket)


def answered(sheet: BoardTransaction, task: Task) -> None:
    task.ticket, run = "", RUNS.get(sheet.txn, task.run)
    if run and task.status != "working" and run.state != "suspended":
        task.run_state = run.state
    follow(sheet, task.run)


def let_go(sheet: BoardTransaction, task: Task) -> None:
    if task.run:
        run, task.run, task.ticket = task.run, "", ""
        sheet.out.append(Cancel(f"survey/{task.id}"))
        if task.run_state != "aborted":  # By the time that it heard, it might have a new meeting.
            why = f"Its task, {task.id}, is {task.status}. {task.reason}"
            sheet.send(f"manager/{run}", Abort(why))


def follow(sheet: BoardTransaction, id: str) -> None:
    """Bring a run's task into line with it."""
    if not (run := RUNS.get(sheet.txn, id)):
        return
    known = sheet.get(BY_RUN, id)
    task = sheet.task(known) if known else _adopted(sheet, run)
    if task and task.run != id:  # Its task has let it go.
        if run.state in ("suspended", "aborted"):
            sheet.put(BY_RUN, id, None)
    elif task and not task.ticket and (task.run_state != run.state or run.state == "meeting"):
        _mirror(sheet, task, run)


def _adopted(sheet: BoardTransaction, run: Run) -> Task | None:
    """A run that a person started, followed up or decided afresh gets a task too."""
    landed = sheet.get(LANDED, run.id)
    if run.state not in WORKING and not (
        run.state == "suspended" and delivered(sheet.store, sheet.txn, run) != landed
    ):
        return None
    homes = (
        p.id for p in PROJECTS.values(sheet.txn) if p.path == run.setup.repo and p.state == "active"
    )
    asked = clip(documents.load(sheet.store, run.latest.requirement, str), 19_000)
    title = run.title if landed is None else f"Follow-up: {run.title}"
    terms = TaskDefinition(title=title or "A run", description=asked, type=CODE)
    task = create.file(
        sheet, FileTask(terms=terms, project=next(homes, GENERAL)), run.by, running=True
    )
    task.run, task.run_state = run.id, "created"
    task.base = task.tree = run.grounds.start if landed is None else landed
    task.place = run.setup.repo * (task.project == GENERAL)
    sheet.put(BY_RUN, run.id, task.id)
    if landed is None:
        _log(sheet, task, run.setup)
    lifecycle.give(sheet, task, RUNNER, f"{run.by} started run {run.id}.")
    sheet.move(task, "working")
    return task


def _mirror(sheet: BoardTransaction, task: Task, run: Run) -> None:
    fresh, task.run_state = task.run_state != run.state, run.state
    if task.base is None:
        task.base = task.tree = run.grounds.start
    if run.state == "suspended":
        _accept(sheet, task, run)
        return
    status: Status = "working"
    reason = ""
    if run.state == "aborted":
        status, reason = "cancelled", "Its run was terminated."
    elif run.state == "meeting":
        status, reason = "waiting_human", "Its run's meeting is open."
        if sheet.project(task.project).provisional and not task.pipeline:
            sheet.out.append(Start(f"survey/{task.id}", FindRecommendedBranch(run.id)))
    elif run.state == "checkpoint" and (run.error or run.confirming):
        status, reason = "waiting_human", run.error or "Its spec awaits confirmation."
    elif run.state == "checkpoint":
        status, reason = "paused", "Its run is paused."
    if fresh:
        if status == "paused":
            sheet.bring(task, "working")
        sheet.bring(task, status, reason)
    if run.state in WORKING:
        _offer(sheet, task, None)


def _offer(sheet: BoardTransaction, task: Task, tree: str | None) -> None:
    if task.candidate != tree:
        task.candidate, task.candidate_since = tree, sheet.number("ticket")
        sheet.stir(task)


def surveyed(sheet: BoardTransaction, task: Task, found: Surveyed) -> None:
    if task.run_state == "meeting" and task.run:
        _offer(sheet, task, found.tree)


def _accept(sheet: BoardTransaction, task: Task, run: Run) -> None:
    task.tree, task.run, task.accepted = delivered(sheet.store, sheet.txn, run), "", run.id
    sheet.put(BY_RUN, run.id, None)
    sheet.put(LANDED, run.id, task.tree)
    lifecycle.close_attempt(sheet, task, "accepted")
    said = f"Its work was accepted in run {run.id}."
    if not pipelines.go_on(sheet, task, said):
        _offer(sheet, task, task.tree)
        risks.submit(task.gate, met=True)
        sheet.bring(task, "review", said)
        sheet.stir(task)
