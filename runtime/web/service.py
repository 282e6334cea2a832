"""The pages of the service itself: agents, cards, grants, settings and the archive."""

from datetime import UTC, datetime, timedelta
from typing import get_args

from ...storage.content.archive import EntryKind
from ...storage.errors import Error
from ..operations.admin.agents import ListAgents
from ..operations.admin.configuring import ListCards, ShowSettings
from ..operations.admin.people import ListUsers
from ..operations.meetings.archive import SearchArchive
from ..operations.runs.approvals import ListApprovals, ListGrants
from .visit import Visit, view


@view("/agents")
def agents(visit: Visit) -> str:
    return visit.page("agents", agents=visit.ask(ListAgents, "run", "after"))


@view("/cards")
def cards(visit: Visit) -> str:
    return visit.page("cards", cards=visit.pages(ListCards(run=visit.get("run"))))


@view("/permissions")
def permissions(visit: Visit) -> str:
    grants = visit.ask(ListGrants, "after")
    past = visit.do(ListApprovals(all=True, newest=True, limit=30)).items
    return visit.page("permissions", grants=grants, past=past)


@view("/settings")
def settings(visit: Visit) -> str:
    users = visit.do(ListUsers(limit=1000)).items
    return visit.page("settings", found=visit.do(ShowSettings()), users=users)


def _day(visit: Visit, name: str, after: timedelta) -> float:
    try:
        given = visit.get(name) and datetime.fromisoformat(visit.get(name)).replace(tzinfo=UTC)
        return max((given + after).timestamp(), 1) if given else 0
    except (ValueError, OverflowError):
        raise Error(f"{name} must be a date, such as 2026-01-31.") from None


@view("/archive")
def archive(visit: Visit) -> str:
    span = {"since": _day(visit, "since", timedelta()), "until": _day(visit, "until", timedelta(1))}
    names = ("text", "run", "branch", "kind", "after")
    found = visit.ask(SearchArchive, *names, newest=True, limit=30, **span)
    return visit.page("archive", found=found, kinds=get_args(EntryKind))
