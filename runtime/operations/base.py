"""What an operation is, and who carries it out for whom."""

import functools
import hashlib
import os
import threading
import typing
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Generic, Literal, NoReturn, TypeVar

import msgspec

from ...actors.board import records as board
from ...actors.board.messages import Committed
from ...actors.kernel import documents
from ...actors.kernel.envelope import Body, Envelope
from ...actors.kernel.instructions import Note, Send
from ...actors.kernel.records import REQUESTS, Registration
from ...actors.runs.records import RUNS, WORKING, Run
from ...actors.user_files.requests import ADDRESS, FileRequest, Finished
from ...storage.content.snapshots import snapshot_id
from ...storage.db.store import Store
from ...storage.errors import Denied, Error
from ...storage.files import git
from ..config import masking
from ..home.identity import own_task

if TYPE_CHECKING:  # A command that only asks a service has no use for all that these import.
    from ...actors.kernel.kernel import Kernel
    from ..home.runtime import Runtime

T = TypeVar("T")
# A capability on the caller's card. "gate" leaves it to what the card may send and read.
Need = Literal["view", "note", "decide", "manage", "board", "start", "gate"]
Wait = Annotated[float, msgspec.Meta(ge=0, le=60, description="Seconds to wait, at most.")]


class Operation(msgspec.Struct, Generic[T], frozen=True, forbid_unknown_fields=True):
    """Its docstring is its description in the API."""

    NAME: ClassVar[str]  # Set by a class that was renamed, to keep its `public_name`.
    ROUTE: ClassVar[str]  # A method and a path, whose `{names}` are fields.
    NEEDS: ClassVar[Need]
    WAKES: ClassVar[bool] = False  # It sets a run's paid work going.
    OWN: ClassVar[bool] = False  # A token that is limited to its `task` may call it.
    SECRETS: ClassVar[tuple[str, ...]] = ()  # Fields of which not even a digest is stored.

    def perform(self, caller: "Caller") -> T:
        raise NotImplementedError

    @classmethod
    def public_name(cls) -> str:
        """The operation's name on the socket and, in snake case, in MCP and OpenAPI."""
        return vars(cls).get("NAME") or cls.__name__

    @classmethod
    @functools.cache
    def result_type(cls) -> object:
        return typing.get_type_hints(cls.perform)["return"]


@dataclass(frozen=True)
class Caller:
    runtime: "Runtime"
    me: Registration
    key: str  # A repeat of a call with the same key changes nothing more.

    @property
    def store(self) -> Store:
        return self.runtime.store

    @property
    def kernel(self) -> "Kernel":
        return self.runtime.kernel

    def perform(self, operation: Operation[T]) -> T:
        if not (
            operation.OWN and self.own_task and getattr(operation, "task", "") == self.own_task
        ):
            self.require(operation.NEEDS, operation.ROUTE, getattr(operation, "run", ""))
        if operation.WAKES:
            self.runtime.start_plugins()
        if operation.NEEDS in ("decide", "manage") and operation.ROUTE.startswith("POST"):
            masking.require_unmasked(operation)
        try:
            return self.shown(operation.perform(self))
        except Error as error:
            error.message = self.shown(error.message)
            error.hint = self.shown(error.hint)
            raise

    @property
    def sees_secrets(self) -> bool:
        return "manage" in self.me.card.capabilities

    def shown(self, value: T) -> T:
        """`value`, with secrets masked unless the caller is an owner."""
        return value if self.sees_secrets else self.runtime.secrets.hidden_in(value)

    @property
    def own_task(self) -> str:
        return own_task(self.me.card.capabilities)

    def require(self, need: Need, what: str, run: str = "") -> None:
        if self.own_task:
            why = f"This token is only for reading and adding to task {self.own_task}."
            self.refuse(Denied(why), need, run)
        if need != "gate" and need not in (held := self.me.card.capabilities):
            why = f"{what} takes the capability {need}, which {self.me.address} lacks."
            level = {
                "view": "a viewer",
                "board": "a viewer or a worker",
                "manage": "an owner",
                "start": "an owner",
            }.get(need, "a reviewer")
            hint = f"It has: {', '.join(held) or 'none'}. That is for {level}."
            self.refuse(Denied(why, hint), need, run)

    def refuse(self, error: Error, topic: str, run: str = "") -> NoReturn:
        """Leave a record of `error`, and raise it."""
        with self.store.read() as txn:
            run = run if RUNS.get(txn, run) else ""
        self.kernel.submit(self.me, [Note("refused", topic, error.message, run=run)])
        raise error

    def run(self, prefix: str) -> Run:
        with self.store.read() as txn:
            return RUNS.find(txn, prefix, "run")

    @property
    def repeated(self) -> bool:
        """Whether a write with this call's key has been committed."""
        with self.store.read() as txn:
            return REQUESTS.get(txn, self.key) is not None

    def ask(
        self, to: str, body: Body, run: str = "", ref: str = "", *, resumes: bool = False
    ) -> Envelope:
        """Unless it `resumes`, no paid work starts for a run that nobody is carrying out."""
        with self.store.read() as txn:
            found = None if resumes else RUNS.get(txn, run)
        if found and found.state in (*WORKING, "checkpoint"):
            for role in ("manager", "chair"):
                self.kernel.wake(run, only=found.address(role))
        else:
            self.kernel.wake(run)
        return self.kernel.ask(self.me, Send(to, body, ref, run=run, id=self.key))

    def again(self, part: object) -> "Caller":
        """For one of several writes of one operation."""
        return replace(self, key=snapshot_id(self.key, part))

    def propose(self, proposal: Body, ref: str = "") -> Committed:
        self.runtime.open_board()
        send = Send(board.ADDRESS, proposal, ref, id=self.key)
        return self.kernel.ask(self.me, send).open(Committed)

    def earlier_outcome(self) -> Committed | None:
        """For a repeat, what came of the first call's proposal, whatever has changed since."""
        if not self.repeated:
            return None
        self.runtime.open_board()
        return self.kernel.wait_for_answer(self.key).open(Committed)

    def ask_user_files(self, request: FileRequest, result: type[T], run: str = "") -> T:
        reply = self.kernel.ask(self.me, Send(ADDRESS, request, run=run, id=self.key))
        return documents.load(self.store, reply.open(Finished).result, result)

    def authorise_read(self, area: str, run: str, ref: str) -> None:
        """Pass the gate for content of `area`, and leave a record of it."""
        try:
            documents.check_may_read(self.me, run, area)
        except Error as error:
            self.refuse(error, area, run)
        self.kernel.submit(self.me, [Note("read", area, "", ref, run)])

    def folder(self, name: str, *, exists: bool = True) -> Path:
        if not name.startswith("/") or "\0" in name:
            raise Error(f"{name!r} is not an absolute path.")
        path = Path(os.path.realpath(name))
        if exists and not os.path.isdir(path):
            raise Error(f"There is no folder {name}.")
        if path.is_relative_to(self.runtime.home):
            raise Error(f"{name} is in Folkmoot's own data directory.", "Name another folder.")
        return path

    @contextmanager
    def repository(self, name: str) -> Generator[Path]:
        """A folder, or the home's clone of a git URL, which stays as it is within the block."""
        if not git.is_url(name) or "\0" in name:
            yield self.folder(name)
            return
        digest = hashlib.sha256(git.without_password(name).encode()).hexdigest()[:16]
        with _CLONES.setdefault(digest, threading.Lock()):
            git.fetch(name, clone := self.runtime.home / "clones" / digest)
            yield clone


_CLONES: dict[str, threading.Lock] = {}
