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
from ..options import overrides_from, setting_options
from ..terminal import Terminal, command
from . import eval_history, eval_scores, eval_verify

MAX_FILE = 64 << 20
DEFAULT_COMMITS = 20
POLL_SECONDS = 2


@click.command("eval")
@click.argument("file", required=False)
@click.option("--history", "repo", metavar="REPO", help="Take the jobs from its commits.")
@click.option(
    "--commits",
    type=click.IntRange(1, 1000),
    metavar="N",
    help=f"With --history: the newest N eligible ones.  [default: {DEFAULT_COMMITS}]",
)
@click.option("--verify", is_flag=True, help="With --history: measure `verify`, with no model.")
@click.option("--task", "ids", multiple=True, metavar="ID", help="Only this one. Repeat for more.")
@click.option("--name", default="", help="Start afresh under this name, and do not resume.")
@setting_options
@command
def eval(
    terminal: Terminal,
    file: str | None,
    repo: str | None,
    commits: int | None,
    verify: bool,
    ids: tuple[str, ...],
    name: str,
    **flags: Any,
) -> None:
    """Run each task in full and by one agent alone, and grade both on cases that neither saw.

    With --history and neither --model nor --agent, no model is called: each commit is handed in as
    its maintainers wrote it, and again with a hunk left out, which measures the verdict itself.
    """
    if bool(file) == bool(repo):
        raise click.UsageError("Give either a FILE of tasks or --history REPO.")
    if (file and commits) or (repo and ids):
        raise click.UsageError("--commits goes with --history, and --task with a FILE.")
    if verify and (file or flags["model"] or flags["agents"]):
        raise click.UsageError("--verify goes with --history, and calls no model or agent.")
    overrides = overrides_from(terminal, **flags)
    terminal.interrupt_message = "Interrupted. The same command goes on from here."
    if file:
        exercises = {exercise.id: exercise for exercise in read_exercises(Path(file), ids)}
        eval_scores.compare(
            terminal,
            list(exercises),
            lambda id, strategy: TryExercise(
                exercises[id], strategy, name, overrides, wait=POLL_SECONDS
            ),
        )
        return
    folder = terminal.local_path(repo or "")
    if verify:
        eval_verify.verify_commits(terminal, folder, commits or DEFAULT_COMMITS, name, overrides)
        return
    selection = eval_history.select_commits(terminal, folder, commits or DEFAULT_COMMITS, overrides)
    if not (flags["model"] or flags["agents"]):
        eval_history.replay(terminal, folder, selection, name, overrides)
        return
    full_ids = {entry.commit[:10]: entry.commit for entry in reversed(selection.commits)}
    eval_scores.compare(
        terminal,
        list(full_ids),
        lambda id, strategy: TryCommit(
            folder, full_ids[id], strategy, name, overrides, wait=POLL_SECONDS
        ),
    )


def read_exercises(path: Path, ids: tuple[str, ...]) -> list[Exercise]:
    """Return the tasks of a file of JSON lines: those that `ids` names, or else all."""
    exercises: list[Exercise] = []
    text = toml.read_text(path, MAX_FILE)
    for line in re.finditer(r"\S.*", text):
        try:
            fields = msgspec.json.decode(line[0], type=dict[str, Any])
            exercises.append(msgspec.convert({k.lower(): v for k, v in fields.items()}, Exercise))
        except (msgspec.DecodeError, msgspec.ValidationError, RecursionError) as error:
            number = text.count("\n", 0, line.start()) + 1
            raise Error(
                f"{path}, line {number}: {str(error).replace('`$.', '`')}.",
                "Each line is a JSON object with id, requirement, module, function and cases.",
            ) from error
    counts = Counter(exercise.id for exercise in exercises)
    if not exercises:
        raise Error(f"{path} holds no task.")
    if twice := [id for id, count in counts.items() if count > 1]:
        raise Error(f"{path} has the task {twice[0]!r} twice.")
    if unknown := set(ids) - counts.keys():
        raise Error(f"{path} has no task {min(unknown)!r}.")
    return [exercise for exercise in exercises if not ids or exercise.id in ids]
