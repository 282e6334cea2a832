"""The rules for carrying out a meeting's decisions, and for who may take them."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from ...storage import snapshots
from ...storage.errors import Denied
from ...storage.store import Store
from ...storage.text import headline, shown
from ..agents.messages import tell
from ..kernel.envelope import Envelope, Priority, Refusal
from ..kernel.instructions import Announce
from ..meetings.records import Decide
from ..testing import layout
from . import accepting, authoring, branching, convening, pausing, planning, scratch
from .common import Steps
from .records import AUTHORS, MAIN, Branch, Run, RunState

SPEC = "spec"
ON_A_SPEC = "accept, resume, abandon, adjust-requirement, adjust-strategy, escalate, terminate"


class NotAllowed(Refusal):
    code = Denied.code


def adjourn(store: Store, run: Run, why: str) -> Steps:
    """Close the open meeting, which the run has moved on from without a decision."""
    if run.meeting:
        yield from scratch.adjourn(run.meeting, why, scratch.edited_in(store, run.meeting))
    run.close_meeting()


def decide(store: Store, run: Run, decision: Decide, envelope: Envelope) -> Steps:
    if decision.meeting != run.meeting or run.meeting != run.called or run.accepting:
        raise Refusal(f"Meeting {decision.meeting} takes no decision now.")
    yield from _Deciding(store, run, decision, envelope).carry_out()


@dataclass
class _Deciding:
    store: Store
    run: Run
    decision: Decide
    envelope: Envelope
    wrote: str = ""

    def carry_out(self) -> Steps:
        run, decision, verb = self.run, self.decision, self.decision.verb
        if run.escalated:
            self._needs("escalated", "This meeting is escalated")
        if decision.allow and verb != "resume":
            raise Refusal("--allow goes with resume.")
        if decision.test_changes and verb != "accept":
            raise Refusal("--test-change goes with accept.")
        if decision.edits and (verb not in ("resume", "fork") or decision.allow):
            also = ", and not with --allow" * decision.allow
            raise Refusal(f"--edits goes with resuming or forking a branch{also}.")
        if changes := decision.strategy.changes:
            self._needs("run", "The strategy concerns the whole run")
            run.strategy = replace(run.strategy, **changes)
            run.setup = run.strategy.applied(run.setup)
        target = decision.target or SPEC * (run.latest.state == "suspended")
        stuck = [role for role in AUTHORS if run.author(role).stage == "stuck"]
        if decision.allow and not target:
            target = self._only_held()
            self.decision = replace(decision, target=target)
        if verb == "adjust-strategy":
            yield from self._adjust_strategy()
        elif verb == "adjust-requirement":
            yield from self._adjust_requirement()
        elif verb == "escalate":
            yield from self._escalate()
        elif verb == "terminate":
            self._needs("run", "Ending the run concerns all of it")
            yield from pausing.halt(run, self.store, "The run was terminated.")
            yield from self._done("", "The run is aborted. Its records stay.", "aborted")
        elif decision.edits:
            yield from self._resume() if verb == "resume" else self._fork()
        elif target == SPEC:
            yield from self._on_spec()
        elif verb == "resume" and (role := target or next(iter(stuck), "")) in AUTHORS:
            yield from self._resume_author(role)
        else:
            rules = {"accept": self._accept, "resume": self._resume, "abandon": self._abandon}
            yield from rules.get(verb, self._fork)()

    def _only_held(self) -> str:
        if len(held := self.run.holding) != 1:
            names = ", ".join(held) or "nobody"
            raise Refusal("Say whose step to allow, with --target.", f"A step is held by: {names}.")
        return held[0]

    def _needs(self, kind: str, what: str) -> None:
        if kind not in (held := self.decision.may):
            raise NotAllowed(
                f"{what}, which {self.decision.by} may not decide on.",
                f"They may decide on: {', '.join(held) or 'nothing'}. "
                + ("It waits for an owner." if self.run.escalated else "They can also escalate."),
            )

    def _done(self, target: str, outcome: str, state: RunState | None = None) -> Steps:
        return convening.decided(self.run, self.envelope.id, target, outcome + self.wrote, state)

    def _prompt(self, needs: str) -> str:
        if not (prompt := self.decision.prompt.strip()):
            raise Refusal(f"{needs}.", "Give it with --prompt.")
        return prompt

    def _adjust_strategy(self) -> Steps:
        if not (changes := self.decision.strategy.changes):
            known = ", ".join(self.decision.strategy.__struct_fields__)
            raise Refusal("Nothing is changed.", f"Pass --set KEY=VALUE, with any of: {known}.")
        said = ", ".join(f"{name} = {json.dumps(value)}" for name, value in changes.items())
        yield from self._done("", f"The strategy is changed: {said}.")

    def _escalate(self) -> Steps:
        if "escalated" in self.decision.may:
            raise Refusal("No level is above an owner's.", "Decide, or leave a note.")
        self.run.escalated = True
        said = f"{self.decision.by} hands meeting {self.run.meeting} over to an owner."
        yield Announce("meeting.escalated", said, {"meeting": self.run.meeting})
        yield tell(
            f"Meeting {self.run.meeting} needs an owner. {self.decision.prompt}", Priority.HIGH
        )
        yield from self._done("", said)

    def _adjust_requirement(self) -> Steps:
        self._needs(SPEC, "That changes the spec")
        target = self.decision.target
        source = self._branch(lambda _: True, moving=True).id if target not in ("", SPEC) else ""
        yield from self._new_version(self._prompt("A new version needs the change"), source)

    def _new_version(self, change: str, source: str = "") -> Steps:
        run = self.run
        yield from planning.open_version(run, self.store, self.decision.by, change, source)
        yield from self._done(SPEC, f"The pm writes version {run.latest.number}.", run.state)

    def _on_spec(self) -> Steps:
        run, verb, version = self.run, self.decision.verb, self.run.latest
        self._needs(SPEC, "That is a decision on the spec")
        if version.state != "suspended":
            raise Refusal("The spec is not suspended.", "Use adjust-requirement to change it.")
        if verb == "fork":
            raise Refusal("A spec cannot be forked.", f"On a spec: {ON_A_SPEC}.")
        if verb == "resume":
            yield from self._new_version(self._prompt("The pm needs your clarification"))
        elif verb == "abandon":
            yield from self._new_version(self.decision.prompt.strip())
            run.pm.context = ""
        else:
            yield from pausing.unpause(run)
            version.state, version.reason = "active", ""
            if version.number != run.version:
                yield from planning.activate(run)
            yield from self._done(SPEC, f"Version {version.number} is active.", "executing")

    def _resume_author(self, role: str) -> Steps:
        run, author = self.run, self.run.author(role)
        # Settled tests can be sent back too, as when a person sides with a coder's dispute.
        if author.stage != "stuck" and not (role == "tester" and author.stage == "done"):
            raise Refusal(f"The {role} is not suspended.", self._targets())
        if role == "tester":
            self._settled()
        kind = author.suspension if author.stage == "stuck" else SPEC
        self._needs(kind, f"The {role}'s suspension is {kind}")
        self._allowable(role, kind)
        yield from authoring.resume(run, role, self._hint(), allow=self.decision.allow)
        state = "planning" if role == "pm" else "executing"
        yield from self._done(role, f"The {role} is back at work.", state)

    def _hint(self) -> str:
        return self.decision.prompt.strip() or "Carry on."

    def _allowable(self, name: str, kind: str | None) -> None:
        if self.decision.allow and kind != "risk":
            raise Refusal(f"{name} holds no risky step.", "Resume it without --allow.")

    def _settled(self) -> None:
        run = self.run
        if run.latest.state == "active":
            return
        hint = "Use adjust-requirement to take it up again, or to go back."
        if run.latest.state == "suspended":
            hint = "Decide on it first, with --target spec."
        elif run.pm.stage == "stuck":
            hint = "Resume the pm first."
        elif run.state == "checkpoint":
            hint = f"Let it go on first: folkmoot resume {run.id}"
        raise Refusal(f"Version {run.latest.number} of the spec is not settled.", hint)

    def _targets(self) -> str:
        run = self.run
        stuck = [role for role in AUTHORS if run.author(role).stage == "stuck"]
        names = [*run.branches] * bool(run.version) + stuck
        return f"The targets: {', '.join(names + [SPEC] * (run.latest.state == 'suspended'))}."

    def _branch(self, likely: Callable[[Branch], bool], *, moving: bool = False) -> Branch:
        """The one that was named, or else the only likely one. It must be as the meeting saw it."""
        run, target, verb = self.run, self.decision.target, self.decision.verb
        if not run.version:
            raise Refusal("There is no active spec yet, and so no code.", self._targets())
        if target and target not in run.branches:
            raise Refusal(f"There is no branch {target!r} to {verb}.", self._targets())
        found = [b for b in run.branches.values() if (b.id == target if target else likely(b))]
        if len(found) != 1:
            raise Refusal(f"Say which branch to {verb}, with --target.", self._targets())
        branch = found[0]
        if not moving and (branch.live or run.frozen.get(branch.id) != branch.snapshot):
            raise Refusal(
                f"{branch.id} is at work, or has moved on from this meeting's materials.",
                f"Steer it or, once it has stopped: folkmoot meeting open {run.id}",
            )
        kind = "technical" if branch.suspension in ("fork", None) else branch.suspension
        self._needs(kind or "", f"{branch.id}'s suspension is {kind}")
        return branch

    def _accept(self) -> Steps:
        best = "pass" if any(b.passes for b in self.run.branches.values()) else "unverified"
        source = self._branch(lambda branch: branch.verdict == best and not branch.abandoned)
        self._settled()
        yield from accepting.accept(self.store, self.run, source, self.decision, self.envelope.id)

    def _abandon(self) -> Steps:
        branch = self._branch(lambda branch: not branch.abandoned)
        if branch.abandoned:
            raise Refusal(f"{branch.id} was abandoned already.", "Resume revives it.")
        branch.abandoned = True
        yield from self._done(branch.id, f"{branch.id} is abandoned.")

    def _resume(self) -> Steps:
        branch = self._branch(lambda b: b.suspension != "fork" and not b.stale)
        self._settled()
        self._allowable(branch.id, None if branch.stale else branch.suspension)
        hint = self._hint() + self._write_edits(branch, branch)
        branching.revive(self.run, branch, "resume", hint, allow=self.decision.allow)
        yield from self._done(branch.id, f"{branch.id} is back at work.", "executing")

    def _write_edits(self, copied: Branch, into: Branch) -> str:
        """The one way for a person to write into a workspace. Returns what its coder is told."""
        if not self.decision.edits:
            return ""
        self._needs("edits", "That writes into a coder's workspace")
        if copied.live or self.run.frozen.get(copied.id) != into.snapshot:
            raise Refusal(f"The scratch copy is of {copied.id} as this meeting froze it.")
        changes = scratch.edits(self.store, self.decision.meeting, self.run, copied.id)
        if not changes:
            raise Refusal(f"The scratch copy of {copied.id} has no edits outside the blind tests.")
        into.tree, into.tested = layout.overlay(self.store, into.tree, changes), None
        names = headline(", ".join(shown(change.path) for change in changes), 2000)
        self.wrote = f" {self.decision.by} edited {names}."
        return f"\nA person has edited these files in your workspace: {names}"

    def _fork(self) -> Steps:
        run, prompt = self.run, self._prompt("A fork needs a strategy")
        with self.store.read() as txn:
            origin = snapshots.get(txn, self.envelope.ref) if self.envelope.ref else None
        if origin is None or not run.version:
            source = self._branch(lambda _: True, moving=True)
            if source.live:  # Its files have moved on from its node, which is what is forked.
                with self.store.read() as txn:
                    origin = snapshots.get(txn, source.snapshot)
        elif origin.run != run.id or not (origin.branch in run.branches or origin.id == run.root):
            raise Refusal(f"Snapshot {origin.id} is not of this run's code.", self._targets())
        else:
            self._needs("technical", "A fork from a snapshot is technical")
            source = run.branches[origin.branch or MAIN]
        self._settled()
        if origin:
            told = source.inherited if source.inherited and source.tree == origin.tree else None
            place = {"snapshot": origin.id, "tree": origin.tree, "context": origin.context}
            source = replace(source, **place, inherited=told, version=origin.version)
        branch = branching.sprout(run, branching.free_name(run, "f"), source, prompt)
        prompt += self._write_edits(run.branches[source.id], branch)
        branching.send_to_work(run, branch, "resume", prompt=prompt)
        yield from self._done(branch.id, f"{branch.id} forks from {source.id}.", "executing")
