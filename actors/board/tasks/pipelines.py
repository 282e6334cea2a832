"""A task's way through the stages of its pipeline."""

from msgspec.structs import replace

from ..transaction import BoardTransaction
from .definition import REVIEW, Stage, TaskDefinition
from .records import Task


def begin(task: Task) -> None:
    """Choose a new task's stages, and put it in the first."""
    if task.pipeline:
        names = [stage.name for stage in _stages_for(task)]
        task.definition = replace(task.definition, stages=names)
    task.progress.stage = task.first_stage


def _stages_for(task: Task) -> list[Stage]:
    stages = task.pipeline.definition.stages if task.pipeline else ()
    return [stage for stage in stages if _applies(stage, task.definition)]


def _applies(stage: Stage, definition: TaskDefinition) -> bool:
    tags = set(definition.tags)
    if stage.risks and definition.risk not in stage.risks:
        return False
    if stage.tags and tags.isdisjoint(stage.tags):
        return False
    return tags.isdisjoint(stage.skip_tags)


def enter_next_stage(board: BoardTransaction, task: Task, summary: str) -> bool:
    """End the current stage, and return whether there was another to enter."""
    if not task.pipeline or not task.progress.stage:
        return False
    task.pipeline.holders[task.progress.stage] = task.holder
    stages = task.definition.stages
    remaining = stages[stages.index(task.progress.stage) + 1 :]
    if not remaining:
        return False
    task.work.news = f"The stage {task.progress.stage} is finished. {summary}"
    reason = f"On to the stage {remaining[0]}."
    _enter(board, task, remaining[0], reason)
    board.move_by_steps(task, "pending", reason)
    return True


def roll_back(board: BoardTransaction, task: Task, why: str) -> None:
    """Send the task back from a review stage to an earlier one.

    At the stage's limit it is escalated, and a person who makes it pending allows one more loop.
    """
    stage = task.current_stage
    assert task.pipeline and stage
    task.pipeline.holders[stage.name] = task.holder
    task.pipeline.rollbacks[stage.name] = task.pipeline.rollbacks.get(stage.name, 0) + 1
    task.work.news = f"The stage {stage.name} sent it back: {why}"
    stages = task.definition.stages
    previous = stages[max(stages.index(stage.name) - 1, 0)]
    target = stage.back_to if stage.back_to in stages else previous
    _enter(board, task, target, f"Back to the stage {target}.")
    if task.pipeline.rollbacks[stage.name] > stage.loops:
        reason = f"The stage {stage.name} has reached its limit of {stage.loops} roll-backs. {why}"
        board.move_by_steps(task, "escalated", reason)
    else:
        board.move_by_steps(task, "pending", f"Back to the stage {target}: {why}")


def _enter(board: BoardTransaction, task: Task, stage: str, reason: str) -> None:
    assert task.pipeline
    stages = task.definition.stages
    task.progress.stage = stage
    task.progress.percent = 100 * stages.index(stage) // len(stages)
    task.routing.preferred_agent = task.pipeline.holders.get(stage, "")
    task.routing.handoff_type = ""
    task.routing.barred = []
    task.history.failures = 0
    board.announce("task.stage", task, reason, stage=stage)


def last_authoring_stage(task: Task) -> str:
    """Return the last stage that is no review, which an objection to the work goes back to."""
    authoring = [stage.name for stage in _stages_for(task) if stage.needs != REVIEW]
    latest_first = reversed(task.definition.stages)
    return next((name for name in latest_first if name in authoring), task.progress.stage)
