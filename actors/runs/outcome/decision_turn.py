"""One decision on its way through the manager, with the checks that its rules share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ....storage.db.database import Txn
from ....storage.db.store import Store
from ....storage.errors import Denied
from ...kernel.envelope import Envelope, Refusal
from ...meetings.records import Decide
from ..records import Run, RunState, Steps
from . import call_meeting

SPEC = "spec"  # The spec's name as a decision's target, and as a matter that one may decide on.

GivingUp = Literal["abandon", "terminate"]
# Given a run's id, it raises a `Refusal` if the board has taken the run's accepted work.
WorkGuard = Callable[[Txn, str, GivingUp], None]


class NotAllowed(Refusal):
    code = Denied.code


@dataclass
class DecisionTurn:
    """A check that fails raises a `Refusal`, so that nothing of the decision is committed."""

    store: Store
    run: Run
    decision: Decide
    envelope: Envelope
    guard_work: WorkGuard

    @property
    def hint(self) -> str:
        """What a resumed agent is told."""
        return self.decision.prompt.strip() or "Carry on."

    @property
    def targets_hint(self) -> str:
        """What a person who named no fitting target is told."""
        run = self.run
        targets = list(run.branches) if run.version else []
        targets += run.stuck_specifiers
        if run.spec_is_suspended:
            targets.append(SPEC)
        return f"The targets: {', '.join(targets)}."

    def require_right(self, matter: str, why_needed: str) -> None:
        rights = self.decision.may
        if matter in rights:
            return
        advice = (
            "It waits for an owner." if self.run.meetings.escalated else "They can also escalate."
        )
        raise NotAllowed(
            f"{why_needed}, which {self.decision.by} may not decide on.",
            f"They may decide on: {', '.join(rights) or 'nothing'}. {advice}",
        )

    def require_prompt(self, why_needed: str) -> str:
        prompt = self.decision.prompt.strip()
        if not prompt:
            raise Refusal(f"{why_needed}.", "Give it with --prompt.")
        return prompt

    def require_held_step_if_allowing(self, name: str, suspension: str | None) -> None:
        if self.decision.allow and suspension != "risk":
            raise Refusal(f"{name} holds no risky step.", "Resume it without --allow.")

    def require_work_can_be_given_up(self, verb: GivingUp) -> None:
        if self.run.accepted:
            with self.store.read() as txn:
                self.guard_work(txn, self.run.id, verb)

    def require_active_spec(self) -> None:
        run = self.run
        if run.latest_version.state == "active":
            return
        if run.spec_is_suspended:
            hint = "Decide on it first, with --target spec."
        elif run.pm.stage == "stuck":
            hint = "Resume the pm first."
        elif run.state == "checkpoint":
            hint = f"Let it go on first: folkmoot resume {run.id}"
        else:
            hint = "Use adjust-requirement to take it up again, or to go back."
        raise Refusal(f"Version {run.latest_version.number} of the spec is not settled.", hint)

    def answer(
        self, outcome: str, *, target: str = "", next_state: RunState | None = None
    ) -> Steps:
        """Say what the decision did. With a `next_state`, the meeting closes."""
        return call_meeting.answer_decision(self.run, self.envelope.id, target, outcome, next_state)
