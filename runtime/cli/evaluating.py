"""`folkmoot eval`: the full run beside one agent that writes its own tests."""

import math
import re
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Any, get_args

import click
import msgspec

from ...actors.evidence.grading import Exercise
from ...actors.models.base import Usage
from ...storage.errors import Error
from .. import toml
from ..operations.evaluating import Strategy, Trial, TryExercise
from ..settings import Choices
from . import drawing
from .options import choices_from, setting_options
from .terminal import Terminal, command, plain

MAX_FILE = 64 << 20
Z = 1.96


class Share(msgspec.Struct, frozen=True):
    count: int
    of: int
    low: float  # Wilson's 95% interval.
    high: float

    @classmethod
    def among(cls, outcomes: list[bool]) -> "Share":
        count, n = sum(outcomes), len(outcomes)
        if not n:
            return cls(0, 0, 0, 1)
        middle, half = count + Z**2 / 2, Z * math.sqrt(count * (n - count) / n + Z**2 / 4)
        low, high = (round((middle + side * half) / (n + Z**2), 3) for side in (-1, 1))
        return cls(count, n, abs(low), high)

    def __str__(self) -> str:
        return f"{self.count} of {self.of}" + f" ({self.low:.0%} to {self.high:.0%})" * bool(
            self.of
        )


class Score(msgspec.Struct, frozen=True):
    solved: Share
    false_passes: Share  # Of those that it said pass.
    false_alarms: Share  # Of those that it did not.
    usage: Usage
    seconds: float

    @classmethod
    def of(cls, trials: list[Trial]) -> "Score":
        return cls(
            Share.among([trial.solved for trial in trials]),
            Share.among([not trial.solved for trial in trials if trial.claimed]),
            Share.among([trial.solved for trial in trials if not trial.claimed]),
            sum((trial.usage for trial in trials), Usage()),
            round(sum(trial.seconds for trial in trials), 1),
        )

    def column(self) -> dict[str, object]:
        return {
            "Solved": self.solved,
            "False passes, of its passes": self.false_passes,
            "False alarms, of its failures": self.false_alarms,
            "Model calls": self.usage.calls,
            "Tokens": f"{self.usage.tokens:,}",
            "Cost": "?" if self.usage.unpriced else f"${self.usage.cost:.2f}",
            "Seconds": f"{self.seconds:,.0f}",
        }


@click.command("eval")
@click.argument("file")
@click.option("--task", "ids", multiple=True, metavar="ID", help="Only this one. Repeat for more.")
@click.option("--name", default="", help="Start afresh under this name, and do not resume.")
@setting_options
@command
def eval(terminal: Terminal, file: str, ids: tuple[str, ...], name: str, **chosen: Any) -> None:
    """Run each task in full and by one agent alone, and grade both on cases that neither saw."""
    exercises, choices = _read(Path(file), ids), choices_from(terminal, **chosen)
    terminal.on_interrupt = "Interrupted. The same command goes on from here."
    strategies: tuple[Strategy, ...] = get_args(Strategy)
    trials: list[Trial] = []
    for number, exercise in enumerate(exercises, 1):
        for strategy in strategies:
            label = f"[{number}/{len(exercises)}] {exercise.id}, {strategy}"
            trials.append(trial := _finish(terminal, label, exercise, strategy, name, choices))
            said = "pass" if trial.claimed else f"no pass ({trial.ending.rstrip('.')})"
            terminal.say(f"{label}: says {said}, gets {trial.right} of {trial.cases} right.")
    scores = {s: Score.of([t for t in trials if t.strategy == s]) for s in strategies}
    columns, model = [score.column() for score in scores.values()], trials[0].model
    terminal.result(
        {"model": model, "replayed": model.startswith("replay:"), **scores, "trials": trials},
        drawing.table(
            "",
            "The full run",
            "One agent alone",
            rows=([k, *(c[k] for c in columns)] for k in columns[0]),
        ),
        plain(f"With {model}. In brackets, 95% intervals."),
        *[plain(drawing.REPLAYED, "yellow")] * model.startswith("replay:"),
    )


def _finish(
    terminal: Terminal,
    label: str,
    exercise: Exercise,
    strategy: Strategy,
    name: str,
    choices: Choices,
) -> Trial:
    with terminal.err.status(plain(label)) if terminal.err.is_terminal else nullcontext() as status:
        while not (trial := terminal.call(TryExercise(exercise, strategy, name, choices, 2))).done:
            if status:
                status.update(plain(f"{label}, {trial.seconds:.0f} s. {trial.doing}"))
    return trial


def _read(path: Path, ids: tuple[str, ...]) -> list[Exercise]:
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
