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

Z = 1.96  # Standard deviations, for a 95% interval.


class Share(msgspec.Struct, frozen=True):
    count: int
    of: int
    low: float  # Wilson's 95% interval.
    high: float

    @classmethod
    def among(cls, outcomes: list[bool]) -> "Share":
        count = sum(outcomes)
        total = len(outcomes)
        if not total:
            return cls(count=0, of=0, low=0, high=1)
        middle = count + Z**2 / 2
        margin = Z * math.sqrt(count * (total - count) / total + Z**2 / 4)
        low = round((middle - margin) / (total + Z**2), 3)
        high = round((middle + margin) / (total + Z**2), 3)
        return cls(count=count, of=total, low=abs(low), high=high)  # Rounding can give -0.0.

    def __str__(self) -> str:
        interval = f" ({self.low:.0%} to {self.high:.0%})" if self.of else ""
        return f"{self.count} of {self.of}{interval}"


class Score(msgspec.Struct, frozen=True):
    solved: Share
    false_passes: Share  # Of those that it said pass.
    false_alarms: Share  # Of those that it did not.
    usage: Usage
    seconds: float

    @classmethod
    def of(cls, trials: list[Trial]) -> "Score":
        return cls(
            solved=Share.among([trial.solved for trial in trials]),
            false_passes=Share.among([not trial.solved for trial in trials if trial.claimed]),
            false_alarms=Share.among([trial.solved for trial in trials if not trial.claimed]),
            usage=sum((trial.usage for trial in trials), Usage()),
            seconds=round(sum(trial.seconds for trial in trials), 1),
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
            trial = _finish(terminal, label, trial_of(id, strategy))
            trials.append(trial)
            claim = "pass" if trial.claimed else f"no pass ({trial.ending.rstrip('.')})"
            terminal.say(f"{label}: says {claim}, gets {trial.right} of {trial.cases} right.")
    scores = {s: Score.of([t for t in trials if t.strategy == s]) for s in strategies}
    columns = [score.column() for score in scores.values()]
    rows = ([title, *(column[title] for column in columns)] for title in columns[0])
    model = trials[0].model
    replayed = model.startswith("replay:")
    terminal.result(
        {"model": model, "replayed": replayed, **scores, "trials": trials},
        drawing.table("", "The full run", "One agent alone", rows=rows),
        plain(f"With {model}. In brackets, 95% intervals."),
    )
    if replayed:
        terminal.show(plain(drawing.REPLAYED, "yellow"))


def _finish(terminal: Terminal, label: str, operation: Operation[Trial]) -> Trial:
    """Repeat the call until the trial is over, with a spinner if a person watches."""
    spinner = terminal.err.status(plain(label)) if terminal.err.is_terminal else nullcontext()
    with spinner as status:
        while True:
            trial = terminal.call(operation)
            if trial.done:
                return trial
            if status:
                status.update(plain(f"{label}, {trial.seconds:.0f} s. {trial.doing}"))
