"""Approvals: what a command was denied, the request to a person, and standing grants."""

import fnmatch
import glob
import os
import re
import tempfile
import time
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from ...storage.db.database import Table, Txn
from ..kernel.envelope import Body, Kind
from ..kernel.instructions import Announce, Delete, Instruction
from ..network.hosts import ANY_PUBLIC, described
from ..settings.run import RunSettings
from . import shell

Scope = Literal["once", "run", "always"]
RequestState = Literal["waiting", "allowed", "retried", "denied", "withdrawn"]


class Need(msgspec.Struct, frozen=True):
    kind: Literal["network", "write", "password", "question", "approval"]
    path: str = ""
    hosts: tuple[str, ...] = ()

    @property
    def granted_hosts(self) -> tuple[str, ...]:
        """A stored grant of the network may name none."""
        return self.hosts or (ANY_PUBLIC,)

    def __str__(self) -> str:
        if self.kind == "network":
            return f"to reach {described(self.granted_hosts)}"
        if self.kind == "write":
            return f"to write {self.path}"
        return {"password": "a password", "question": "an answer", "approval": "approval"}[
            self.kind
        ]


class Request(msgspec.Struct, kw_only=True):
    id: str
    run: str
    branch: str
    agent: str
    command: str
    need: Need
    said: str  # The line of its output that shows the denial.
    time: float
    state: RequestState = "waiting"
    by: str = ""
    task: str = ""  # For a checkpoint, whose `command` is what it asks.


class Grant(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    need: Need
    command: str  # This very line is always covered.
    patterns: list[str]  # Any other is, if each of its parts fits one.
    run: str  # With none, it holds for every run on `repo`.
    repo: str
    by: str
    time: float
    expires: float | None


class Answer(Body, frozen=True, kw_only=True):
    """To the agent that waits. A password never travels in it."""

    KIND = Kind.DECISION
    request: str
    outcome: Literal["allowed", "retried", "denied"] = msgspec.field(name="verdict")
    scope: Scope = "once"
    patterns: list[str] = []
    seconds: Annotated[float, msgspec.Meta(ge=0)] = 0
    text: str = ""  # For a checkpoint.

    def summary(self) -> str:
        return self.outcome


REQUESTS = Table("approval", Request)
WAITING = Table("approval-waiting", str)  # run|id
GRANTS = Table("grant", Grant)

_NETWORK = re.compile(
    r"network is unreachable|failure in name resolution|could not resolve host"
    r"|name or service not known|\b(EAI_AGAIN|ENETUNREACH|UnknownHostException)\b"
    r"|dial tcp: lookup |couldn't resolve host",
    re.IGNORECASE,
)
_PASSWORD = re.compile(
    r"^(\[sudo\] |enter )?(\S+ )?pass(word|phrase)( for [^\n]{1,200}?)?: ?($|Traceback)"
    r"|could not read password|a (password|terminal) is required",
    re.IGNORECASE,
)
_READ_ONLY = re.compile(r"read-only file system|permission denied", re.IGNORECASE)
_PATH = re.compile(r"""['"\u2018](/[^'"\u2019\0]+)['"\u2019]|(?<!\S)(/[^\s:'"\0]+)""")


def waiting(txn: Txn, run: str = "") -> list[Request]:
    """Return the requests that wait for an answer in `run`, or with no `run`, in all runs."""
    ids = WAITING.values(txn, run and f"{run}|")
    return list(filter(None, (REQUESTS.get(txn, id) for id in ids)))


def denial(output: str, settings: RunSettings, home: Path) -> tuple[Need, str] | None:
    """Return what a failed command lacked, and the last line of its output that says so.

    That line does not say which host, so a need of the network names none.
    """
    for line in reversed(output.splitlines()):
        if _PASSWORD.search(line):
            return Need("password"), line.partition("Traceback")[0]
        if settings.sandbox.enabled and _NETWORK.search(line):
            return Need("network"), line
        if settings.sandbox.enabled and _READ_ONLY.search(line):
            paths = ["".join(groups) for groups in _PATH.findall(line)]
            if paths and (path := _grantable(paths[-1], settings, home)):
                return Need("write", path), line
    return None


def _grantable(name: str, settings: RunSettings, home: Path) -> str:
    """Return the nearest existing path at or above `name` if it may be granted, or else nothing.

    The store and the user's own code never may, since an agent words the output that names it.
    """
    path = Path(os.path.realpath(name))
    repo = Path(settings.repo)
    nearest = next(outer for outer in (path, *path.parents) if os.path.exists(outer))
    if any(nearest.is_relative_to(repo / folder) for folder in settings.dependency_dirs):
        return str(nearest)
    if any(nearest.is_relative_to(kept) or kept.is_relative_to(nearest) for kept in (home, repo)):
        return ""
    if Path(tempfile.gettempdir()).resolve().is_relative_to(nearest):  # Test reports are there.
        return ""
    return str(nearest)


def grant_for(request: Request, answer: Answer, repo: str, by: str, now: float) -> Grant:
    return Grant(
        id=request.id,
        need=request.need,
        command=request.command,
        patterns=answer.patterns or list(map(glob.escape, shell.parts(request.command) or ())),
        run=request.run if answer.scope == "run" else "",
        repo=repo,
        by=by,
        time=now,
        expires=now + answer.seconds if answer.seconds else None,
    )


def in_force(txn: Txn) -> list[Grant]:
    """Return the grants that have not expired."""
    return [g for g in GRANTS.values(txn) if g.expires is None or g.expires > time.time()]


def granted(txn: Txn, run: str, repo: str, line: str) -> set[Need]:
    """Return the needs that standing grants cover for the command `line`."""
    grants = [g for g in in_force(txn) if g.run == run or (not g.run and g.repo == repo)]
    parts = shell.parts(line) if grants else None

    def covered(need: Need) -> bool:
        patterns = [pattern for grant in grants if grant.need == need for pattern in grant.patterns]
        return bool(parts) and all(
            any(fnmatch.fnmatchcase(part, pattern) for pattern in patterns) for part in parts or ()
        )

    return {grant.need for grant in grants if grant.command == line or covered(grant.need)}


def revoke(grant: Grant) -> list[Instruction]:
    event = Announce("grant.revoked", str(grant.need), {"grant": grant.id}, grant.run)
    return [Delete(GRANTS, grant.id), event]
