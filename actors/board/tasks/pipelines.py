"""A task's way through the stages of its pipeline."""

from msgspec.structs import replace

from ..records import REVIEW, Stage, Task
from ..transaction import BoardTransaction


def _due(task: Task) -> list[Stage]:
    terms, tags = task.definition, set(task.definition.tags)
    return [
        stage
        for stage in (task.pipeline.stages if task.pipeline else ())
        if (not stage.risks or terms.risk in stage.risks)
        and (not stage.tags or tags & set(stage.tags))
        and not tags & set(stage.skip_tags)
    ]


def begin(task: Task) -> None:
    if task.pipeline:
        task.definition = replace(task.definition, stages=[stage.name for stage in _due(task)])
    task.stage = next(iter(task.definition.stages), "")


def _enter(board: BoardTransaction, task: Task, stage: str, reason: str) -> None:
    task.stage, task.handoff_type, task.barred, task.failures = stage, "", [], 0
    task.preferred_agent, task.progress = (
        task.stage_holders.get(stage, ""),
        100 * task.definition.stages.index(stage) // len(task.definition.stages),
    )
    board.announce("task.stage", task, reason, stage=stage)


def go_on(board: BoardTransaction, task: Task, news: str) -> bool:
    """Whether there was another stage."""
    if not task.pipeline or not task.stage:
        return False
    task.stage_holders[task.stage] = task.holder
    rest = task.definition.stages[task.definition.stages.index(task.stage) + 1 :]
    if rest:
        task.news = f"The stage {task.stage} is finished. {news}"
        _enter(board, task, rest[0], reason := f"On to the stage {rest[0]}.")
        board.bring(task, "pending", reason)
    return bool(rest)


def roll_back(board: BoardTransaction, task: Task, why: str) -> None:
    """At its limit it is escalated, and a person who makes it pending allows one more loop."""
    stage, stages = task.current_stage, task.definition.stages
    assert stage is not None
    task.stage_holders[stage.name] = task.holder
    loops = task.rollbacks[stage.name] = task.rollbacks.get(stage.name, 0) + 1
    task.news = f"The stage {stage.name} sent it back: {why}"
    back = (
        stage.back_to if stage.back_to in stages else stages[max(stages.index(stage.name) - 1, 0)]
    )
    _enter(board, task, back, f"Back to the stage {back}.")
    if loops > stage.loops:
        board.bring(
            task,
            "escalated",
            f"The stage {stage.name} has reached its limit of {stage.loops} roll-backs. {why}",
        )
    else:
        board.bring(task, "pending", f"Back to the stage {back}: {why}")


def last_making(task: Task) -> str:
    """The stage that a person's objection goes back to."""
    makes = [stage.name for stage in _due(task) if stage.needs != REVIEW]
    return next((name for name in reversed(task.definition.stages) if name in makes), task.stage)
