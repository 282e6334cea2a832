"""The pages of the service itself: agents, cards, grants, settings and the decision log."""

from datetime import UTC, datetime, timedelta
from typing import get_args

from ...storage.content.decision_log import EntryKind
from ...storage.errors import Error
from ..operations.admin.agents import ListAgents
from ..operations.admin.configuring import ListCards, ShowSettings
from ..operations.admin.people import ListUsers
from ..operations.meetings.decision_log import SearchDecisionLog
from ..operations.runs.approvals import ListApprovals, ListGrants
from .visit import Visit, view


@view("/agents")
def agents(visit: Visit) -> str:
    return visit.page("agents", agents=visit.perform_with_query(ListAgents, "run", "after"))


@view("/cards")
def cards(visit: Visit) -> str:
    return visit.page("cards", cards=visit.all_items(ListCards(run=visit.get("run"))))


@view("/permissions")
def permissions(visit: Visit) -> str:
    grants = visit.perform_with_query(ListGrants, "after")
    past = visit.perform(ListApprovals(all=True, newest=True, limit=30)).items
    return visit.page("permissions", grants=grants, past=past)


@view("/settings")
def settings(visit: Visit) -> str:
    users = visit.perform(ListUsers(limit=1000)).items
    return visit.page("settings", settings=visit.perform(ShowSettings()), users=users)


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
    return visit.page("decision_log", listing=listing, kinds=get_args(EntryKind))
