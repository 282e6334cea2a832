"""What every agent of a run is told: the requirement, and what the pm has learned."""

from msgspec.structs import replace

from ..agents import roles
from ..agents.messages import Assign
from ..cards import Card
from .records import Run


def with_requirement(run: Run, card: Card, assignment: Assign) -> Assign:
    """Return `assignment` with the whole requirement, if the agent's card lets it read that."""
    if not card.may_read("requirement"):
        return assignment
    requirement = {"requirement": run.latest_version.requirement}
    return replace(assignment, documents=assignment.documents | requirement)


def keep_fork_point(run: Run) -> None:
    """Keep the pm's context for forks, as the first spec is accepted.

    A later one may hold words of the coder or the tester, or reads of files that have changed.
    """
    draft = run.latest_version
    is_first_spec = draft.number == 1 and not (draft.clarified or run.version)
    was_steered_alone = any(steer.to == "pm" for steer in run.controls.steers)
    is_forkable = roles.shares_prefix(run.cards["pm"], run.settings)
    draft.fork_point = ""
    if is_first_spec and is_forkable and not was_steered_alone:
        draft.fork_point = run.pm.context


def with_fork_point(run: Run, role: str, assignment: Assign) -> Assign:
    """Return a role's first assignment with the pm's context, if the role may start from that."""
    card = run.cards[role]
    version = run.latest_version
    may_fork = roles.shares_prefix(card, run.settings) and _may_see_all_of(card, run.cards["pm"])
    if not (may_fork and version.fork_point and version.spec):
        return assignment
    if role == "tester" and version.spec.had_logic:  # Its tests would follow the pm's code.
        return assignment
    values = assignment.values | {"for_forks": version.spec.for_forks}
    return replace(assignment, fork_point=version.fork_point, values=values)


def _may_see_all_of(card: Card, pm: Card) -> bool:
    """Whether `card` grants every source that the pm's context may quote."""
    reads_as_much = all(card.may_read(area) for area in pm.reads)
    has_its_servers = all(server in card.mcp for server in pm.mcp)
    return reads_as_much and has_its_servers and "read" in card.workspace
