"""The pages of the service itself: agents, cards, grants, settings, trust and the decision log."""

from datetime import UTC, datetime, timedelta
from typing import get_args

from ...actors.meetings.records import Matter
from ...storage.content.decision_log import EntryKind
from ...storage.errors import Error, NotFound
from ...storage.files import git
from ..launch.folders import clone_of
from ..operations.admin.agents import ListAgents
from ..operations.admin.configuring import ListCards, ShowSettings, ShowSettingsFile
from ..operations.admin.people import ListUsers
from ..operations.admin.upkeep import CheckStore
from ..operations.files.folders import Trust
from ..operations.meetings.decision_log import SearchDecisionLog
from ..operations.runs.approvals import ListApprovals, ListGrants
from ..operations.runs.status import ListRuns
from .visit import Visit, view

RUNS_OFFERED = 50  # In the filter of the decision log.


@view("/agents")
def agents(visit: Visit) -> str:
    return visit.page("agents", agents=visit.perform_with_query(ListAgents, "run", "after"))


@view("/cards")
def cards(visit: Visit) -> str:
    run = visit.get("run") and visit.caller.run(visit.get("run")).id
    listing = visit.attempt(ListCards(run=run, limit=1000))
    return visit.page("cards", run=run, listing=listing)


@view("/permissions")
def permissions(visit: Visit) -> str:
    grants = visit.perform_with_query(ListGrants, "after")
    past = visit.perform(ListApprovals(all=True, newest=True, limit=30)).items
    return visit.page("permissions", grants=grants, past=past)


@view("/settings")
def settings(visit: Visit) -> str:
    return visit.page(
        "settings",
        defaults=visit.attempt(ShowSettings()),
        file=visit.attempt(ShowSettingsFile()) if visit.can("manage") else None,
        users=visit.perform(ListUsers(limit=1000)).items,
        matters=get_args(Matter),
    )


@view("/parts/check")
def check(visit: Visit) -> str:
    return visit.part("parts/check", checked=visit.perform(CheckStore()))


@view("/trust")
def trust(visit: Visit) -> str:
    visit.caller.require("manage", "Trusting a repository")
    repo = visit.get("repo")
    # Anyone can send an owner a link, which must not make the service fetch from a new place.
    if git.is_url(repo) and not clone_of(visit.caller.runtime.home, repo).exists():
        raise NotFound("That repository has not been fetched.", "Start a run on it first.")
    found = visit.attempt(Trust(repo, dry_run=True)) if repo else None
    return visit.page("trust", found=found)


def _timestamp(visit: Visit, name: str, days_later: int = 0) -> float:
    """Return the start, in UTC, of the day that the query gives as `name`, or 0 if none."""
    text = visit.get(name)
    if not text:
        return 0
    try:
        day = datetime.fromisoformat(text).replace(tzinfo=UTC)
        return max((day + timedelta(days=days_later)).timestamp(), 1)
    except (ValueError, OverflowError):
        raise Error(f"{name} must be a date, such as 2026-01-31.") from None


@view("/archive")
def decision_log(visit: Visit) -> str:
    since = _timestamp(visit, "since")
    until = _timestamp(visit, "until", days_later=1)
    names = ("text", "run", "branch", "kind", "after")
    listing = visit.perform_with_query(
        SearchDecisionLog, *names, newest=True, limit=30, since=since, until=until
    )
    runs = {run.run: run.title for run in visit.perform(ListRuns(limit=RUNS_OFFERED)).items}
    if chosen := visit.get("run"):
        runs.setdefault(chosen, visit.caller.masked(visit.caller.run(chosen).meta.title))
    return visit.page("decision_log", listing=listing, runs=runs, kinds=get_args(EntryKind))
