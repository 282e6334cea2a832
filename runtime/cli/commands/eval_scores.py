"""The full run beside one agent that writes its own tests, as `folkmoot eval` shows them."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import get_args

import msgspec

from ....actors.models.base import Usage
from ...operations.base import Operation
from ...operations.evaluation.trials import Strategy, Trial
from ...operations.labels import format_cost
from .. import drawing
from ..terminal import Terminal, plain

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
            "Cost": format_cost(self.usage),
            "Seconds": f"{self.seconds:,.0f}",
        }


def compare(
    terminal: Terminal, ids: list[str], trial_of: Callable[[str, Strategy], Operation[Trial]]
) -> None:
    """Try each job by both strategies, and show their scores."""
    strategies: tuple[Strategy, ...] = get_args(Strategy)
    trials: list[Trial] = []
    for number, id in enumerate(ids, 1):
        for strategy in strategies:
            label = f"[{number}/{len(ids)}] {id}, {strategy}"
            trials.append(trial := _finish(terminal, label, trial_of(id, strategy)))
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


def _finish(terminal: Terminal, label: str, operation: Operation[Trial]) -> Trial:
    with terminal.err.status(plain(label)) if terminal.err.is_terminal else nullcontext() as status:
        while not (trial := terminal.call(operation)).done:
            if status:
                status.update(plain(f"{label}, {trial.seconds:.0f} s. {trial.doing}"))
    return trial
