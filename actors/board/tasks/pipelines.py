"""A task's way through the stages of its pipeline."""

from msgspec.structs import replace

from ..records import REVIEW, Stage, Task, TaskDefinition
from ..transaction import BoardTransaction


def begin(task: Task) -> None:
    """Choose a new task's stages, and put it in the first."""
    if task.pipeline:
        names = [stage.name for stage in _stages_for(task)]
        task.definition = replace(task.definition, stages=names)
    task.stage = task.first_stage


def _stages_for(task: Task) -> list[Stage]:
    stages = task.pipeline.stages if task.pipeline else ()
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
    if not task.pipeline or not task.stage:
        return False
    task.stage_holders[task.stage] = task.holder
    stages = task.definition.stages
    remaining = stages[stages.index(task.stage) + 1 :]
    if not remaining:
        return False
    task.news = f"The stage {task.stage} is finished. {summary}"
    reason = f"On to the stage {remaining[0]}."
    _enter(board, task, remaining[0], reason)
    board.move_by_steps(task, "pending", reason)
    return True


def roll_back(board: BoardTransaction, task: Task, why: str) -> None:
    """Send the task back from a review stage to an earlier one.

    At the stage's limit it is escalated, and a person who makes it pending allows one more loop.
    """
    stage = task.current_stage
    assert stage is not None
    task.stage_holders[stage.name] = task.holder
    task.rollbacks[stage.name] = task.rollbacks.get(stage.name, 0) + 1
    task.news = f"The stage {stage.name} sent it back: {why}"
    stages = task.definition.stages
    previous = stages[max(stages.index(stage.name) - 1, 0)]
    target = stage.back_to if stage.back_to in stages else previous
    _enter(board, task, target, f"Back to the stage {target}.")
    if task.rollbacks[stage.name] > stage.loops:
        reason = f"The stage {stage.name} has reached its limit of {stage.loops} roll-backs. {why}"
        board.move_by_steps(task, "escalated", reason)
    else:
        board.move_by_steps(task, "pending", f"Back to the stage {target}: {why}")


def _enter(board: BoardTransaction, task: Task, stage: str, reason: str) -> None:
    stages = task.definition.stages
    task.stage = stage
    task.progress = 100 * stages.index(stage) // len(stages)
    task.preferred_agent = task.stage_holders.get(stage, "")
    task.handoff_type = ""
    task.barred = []
    task.failures = 0
    board.announce("task.stage", task, reason, stage=stage)


def last_authoring_stage(task: Task) -> str:
    """Return the last stage that is no review, which an objection to the work goes back to."""
    authoring = [stage.name for stage in _stages_for(task) if stage.needs != REVIEW]
    latest_first = reversed(task.definition.stages)
    return next((name for name in latest_first if name in authoring), task.stage)
