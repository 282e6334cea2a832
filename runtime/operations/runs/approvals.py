"""The one queue of permission requests, and the grants that came of them."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import asdict

from ....actors.runs.records import RUNS
from ....actors.safety import answers, approvals
from ....actors.safety.approvals import GRANTS, REQUESTS, Answer, Grant, Request, Scope
from ..base import Caller, Operation
from ..paging import Page, Paged, page_by_rank
from .subjects import Subject, subject_of_request

OUTCOMES: dict[str, Literal["allowed", "retried", "denied"]] = {
    "allow": "allowed",
    "retry": "retried",
    "deny": "denied",
}


class RequestView(Request, kw_only=True):
    subject: Subject


class ListApprovals(Paged[RequestView], frozen=True, kw_only=True):
    """List the requests that wait for an answer or, with `all`, every one. Oldest first."""

    ROUTE = "GET /api/approvals"
    NEEDS = "view"
    all: bool = False
    newest: bool = False  # Newest first.

    def perform(self, caller: Caller) -> Page[RequestView]:
        with caller.store.read() as txn:
            requests = REQUESTS.values(txn) if self.all else approvals.waiting(txn)
            page = page_by_rank(self, requests, self._rank)
            views = [
                RequestView(**asdict(request), subject=subject_of_request(txn, request))
                for request in page.items
            ]
        return Page(views, page.next)

    def _rank(self, request: Request) -> float:
        return -request.time if self.newest else request.time


class Answered(msgspec.Struct, frozen=True):
    request: Request
    followed: bool  # Its run was being carried out already, so it goes on without the caller.


class AnswerApproval(Operation[Answered], frozen=True):
    """Allow a request, deny it, or have its command tried again once the cause is fixed."""

    ROUTE = "POST /api/approvals/{id}"
    NEEDS = "manage"
    WAKES = True
    SECRETS = ("password",)
    id: str
    answer: Literal["allow", "deny", "retry"]
    scope: Scope = "once"
    patterns: Annotated[list[Annotated[str, Meta(max_length=1000)]], Meta(max_length=50)] = []
    seconds: Annotated[float, Meta(ge=0, le=10**9, description="Until the grant expires.")] = 0
    password: Annotated[str, Meta(max_length=1000)] = ""
    text: Annotated[
        str, Meta(max_length=10_000, description="For a task's question or approval.")
    ] = ""

    def perform(self, caller: Caller) -> Answered:
        with caller.store.read() as txn:
            request = REQUESTS.find(txn, self.id, "request")
            is_of_a_run = RUNS.get(txn, request.run) is not None
        answer = Answer(
            request=request.id,
            outcome=OUTCOMES[self.answer],
            scope=self.scope,
            patterns=self.patterns,
            seconds=self.seconds,
            text=self.text,
        )
        answers.require_fitting(request, answer, self.password)
        followed = not is_of_a_run or caller.kernel.is_awake(request.run)
        passwords = caller.runtime.passwords
        if self.password and request.state == "waiting":
            passwords.setdefault(request.id, self.password)
        try:
            if request.task:
                caller.propose(answer)
            else:
                caller.ask(request.agent, answer, request.run, resumes=True)
        finally:
            with caller.store.read() as txn:
                request = REQUESTS.find(txn, request.id, "request")
            if request.state != "allowed":
                passwords.pop(request.id, None)
        return Answered(request, followed)


class ListGrants(Paged[Grant], frozen=True):
    """List the grants that are in force, oldest first."""

    ROUTE = "GET /api/grants"
    NEEDS = "view"

    def perform(self, caller: Caller) -> Page[Grant]:
        with caller.store.read() as txn:
            return page_by_rank(self, approvals.in_force(txn), lambda grant: grant.time)


class RevokeGrant(Operation[Grant], frozen=True):
    """Revoke a grant. The next command that needs it asks again."""

    ROUTE = "DELETE /api/grants/{id}"
    NEEDS = "manage"
    id: str

    def perform(self, caller: Caller) -> Grant:
        with caller.store.read() as txn:
            grant = GRANTS.find(txn, self.id, "grant")
        caller.kernel.submit(caller.me, approvals.revoke(grant))
        return grant
