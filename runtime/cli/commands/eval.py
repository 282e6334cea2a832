"""`folkmoot eval`: on a file of tasks, or on a repository's own history."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import click
import msgspec

from ....actors.evidence.grading import Exercise
from ....storage.errors import Error
from ...config import toml
from ...operations.evaluation.exercises import TryExercise
from ...operations.evaluation.history import TryCommit
from ..options import choices_from, setting_options
from ..terminal import Terminal, command
from . import eval_history, eval_scores

MAX_FILE = 64 << 20
COMMITS = 20


@click.command("eval")
@click.argument("file", required=False)
@click.option("--history", "repo", metavar="REPO", help="Take the jobs from its commits.")
@click.option(
    "--commits",
    type=click.IntRange(1, 1000),
    metavar="N",
    help=f"With --history: the newest N eligible ones.  [default: {COMMITS}]",
)
@click.option("--task", "ids", multiple=True, metavar="ID", help="Only this one. Repeat for more.")
@click.option("--name", default="", help="Start afresh under this name, and do not resume.")
@setting_options
@command
def eval(
    terminal: Terminal,
    file: str | None,
    repo: str | None,
    commits: int | None,
    ids: tuple[str, ...],
    name: str,
    **chosen: Any,
) -> None:
    """Run each task in full and by one agent alone, and grade both on cases that neither saw.

    With --history and neither --model nor --agent, no model is called: each commit is handed in as
    its maintainers wrote it, and again with a hunk left out, which measures the verdict itself.
    """
    if bool(file) == bool(repo):
        raise click.UsageError("Give either a FILE of tasks or --history REPO.")
    if (file and commits) or (repo and ids):
        raise click.UsageError("--commits goes with --history, and --task with a FILE.")
    choices = choices_from(terminal, **chosen)
    terminal.on_interrupt = "Interrupted. The same command goes on from here."
    if file:
        exercises = {exercise.id: exercise for exercise in read_exercises(Path(file), ids)}
        eval_scores.compare(
            terminal,
            list(exercises),
            lambda id, strategy: TryExercise(exercises[id], strategy, name, choices, 2),
        )
        return
    folder = terminal.path(repo or "")
    found = eval_history.eligible(terminal, folder, commits or COMMITS, choices)
    if not (chosen["model"] or chosen["agents"]):
        eval_history.replay(terminal, folder, found, name, choices)
        return
    whole_ids = {entry.commit[:10]: entry.commit for entry in reversed(found.commits)}
    eval_scores.compare(
        terminal,
        list(whole_ids),
        lambda id, strategy: TryCommit(folder, whole_ids[id], strategy, name, choices, 2),
    )


def read_exercises(path: Path, ids: tuple[str, ...]) -> list[Exercise]:
    exercises: list[Exercise] = []
    for line in re.finditer(r"\S.*", text := toml.read_text(path, MAX_FILE)):
        try:
            fields = msgspec.json.decode(line[0], type=dict[str, Any])
            exercises.append(msgspec.convert({k.lower(): v for k, v in fields.items()}, Exercise))
        except (msgspec.DecodeError, msgspec.ValidationError, RecursionError) as error:
            number = text.count("\n", 0, line.start()) + 1
            raise Error(
                f"{path}, line {number}: {str(error).replace('`$.', '`')}.",
                "Each line is a JSON object with id, requirement, module, function and cases.",
            ) from error
    known = Counter(exercise.id for exercise in exercises)
    if not exercises:
        raise Error(f"{path} holds no task.")
    if twice := [id for id, count in known.items() if count > 1]:
        raise Error(f"{path} has the task {twice[0]!r} twice.")
    if unknown := set(ids) - known.keys():
        raise Error(f"{path} has no task {min(unknown)!r}.")
    return [exercise for exercise in exercises if not ids or exercise.id in ids]
