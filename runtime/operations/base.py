"""What an operation is, and who carries it out for whom."""

import functools
import typing
from collections.abc import Callable, Generator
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
from ...storage.db.database import Txn
from ...storage.db.store import Store
from ...storage.errors import Denied, Error
from ...storage.files import git
from ..config import masking
from ..home.identity import own_task
from ..launch.folders import fresh_clone, user_folder

if TYPE_CHECKING:  # A command that only asks a service has no use for all that these import.
    from ...actors.kernel.kernel import Kernel
    from ..home.runtime import Runtime

T = TypeVar("T")
# A capability on the caller's card. "gate" leaves it to what the card may send and read.
Need = Literal["view", "note", "decide", "manage", "board", "start", "gate"]
WHO_HAS: dict[Need, str] = {
    "view": "a viewer",
    "board": "a viewer or a worker",
    "note": "a reviewer",
    "decide": "a reviewer",
    "manage": "an owner",
    "start": "an owner",
}
Wait = Annotated[float, msgspec.Meta(ge=0, le=60, description="Seconds to wait, at most.")]


class Operation(msgspec.Struct, Generic[T], frozen=True, forbid_unknown_fields=True):
    """One call of the API. A subclass's fields are its arguments, and its docstring is shown."""

    NAME: ClassVar[str]  # Set by a class that was renamed, to keep its `public_name`.
    ROUTE: ClassVar[str]  # A method and a path, whose `{names}` are fields.
    NEEDS: ClassVar[Need]
    WAKES: ClassVar[bool] = False  # Whether it sets a run's paid work going.
    FOR_TASK_TOKENS: ClassVar[bool] = False  # Whether a token limited to its `task` may call it.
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
    """A person or an agent in one call, with the ways in which an operation acts for them."""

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
        """Check that the caller may call the operation, carry it out, and mask its result."""
        if not self._is_on_tokens_task(operation):
            self.require(operation.NEEDS, operation.ROUTE, getattr(operation, "run", ""))
        if operation.WAKES:
            self.runtime.start_plugins()
        if operation.NEEDS in ("decide", "manage") and operation.ROUTE.startswith("POST"):
            masking.require_unmasked(operation)
        try:
            return self.masked(operation.perform(self))
        except Error as error:
            error.message = self.masked(error.message)
            error.hint = self.masked(error.hint)
            raise

    def _is_on_tokens_task(self, operation: Operation[T]) -> bool:
        task = self.token_task
        return operation.FOR_TASK_TOKENS and bool(task) and getattr(operation, "task", "") == task

    @property
    def is_owner(self) -> bool:
        return "manage" in self.me.card.capabilities

    @property
    def sees_secrets(self) -> bool:
        return self.is_owner

    def masked(self, value: T) -> T:
        """Return `value`, with secrets masked unless the caller is an owner."""
        return value if self.sees_secrets else self.runtime.secrets.hidden_in(value)

    @property
    def token_task(self) -> str:
        """The one task to which the caller's token is limited, if it is."""
        return own_task(self.me.card.capabilities)

    def require(self, need: Need, action: str, run: str = "") -> None:
        """Refuse `action` unless the caller has the capability that it needs."""
        if self.token_task:
            why = f"This token is only for reading and adding to task {self.token_task}."
            self.refuse(Denied(why), need, run)
        capabilities = self.me.card.capabilities
        if need != "gate" and need not in capabilities:
            why = f"{action} takes the capability {need}, which {self.me.address} lacks."
            hint = f"It has: {', '.join(capabilities) or 'none'}. That is for {WHO_HAS[need]}."
            self.refuse(Denied(why, hint), need, run)

    def refuse(self, error: Error, topic: str, run: str = "") -> NoReturn:
        """Leave a record of `error`, and raise it."""
        with self.store.read() as txn:
            run = run if RUNS.get(txn, run) else ""
        self.kernel.submit(self.me, [Note("refused", topic, error.message, run=run)])
        raise error

    def run(self, prefix: str) -> Run:
        """Find the run whose id starts with `prefix`."""
        with self.store.read() as txn:
            run = RUNS.find(txn, prefix, "run")
        self._keep_blind(run.id)
        return run

    @property
    def may_be_a_coder(self) -> bool:
        """Whether it is an editor's agent or the like, which has its own changes verified."""
        capabilities = self.me.card.capabilities
        return "start" in capabilities and "manage" not in capabilities

    def _keep_blind(self, run: str) -> None:
        """Refuse a coder anything of a run that gives a coder feedback."""
        if not (self.may_be_a_coder and run):
            return
        with self.store.read() as txn:
            record = RUNS.get(txn, run)
        if record and record.coders_job:
            why = f"Run {run} judges a coder's work by tests that you may not see."
            self.refuse(Denied(why, "Its feedback comes from verify."), "tests", run)

    @property
    def already_committed(self) -> bool:
        """Whether a write with this call's key has been committed."""
        with self.store.read() as txn:
            return REQUESTS.get(txn, self.key) is not None

    def ask(
        self, to: str, body: Body, run: str = "", ref: str = "", *, resumes: bool = False
    ) -> Envelope:
        """Send a message to one of a run's actors, and return its answer.

        Unless the message `resumes` the run, no paid work starts if nobody is carrying it out.
        """
        with self.store.read() as txn:
            record = RUNS.get(txn, run)
        if record and not resumes and record.state in (*WORKING, "checkpoint"):
            for role in ("manager", "chair"):
                self.kernel.wake(run, only=record.address(role))
        else:
            self.kernel.wake(run)
        return self.kernel.ask(self.me, Send(to, body, ref, run=run, id=self.key))

    def wait_until(self, condition: Callable[[Txn], bool], seconds: float) -> bool:
        """Wait for a commit after which `condition` holds, and return whether it does."""
        return bool(self.kernel.poll(lambda txn: condition(txn) or None, seconds))

    def for_step(self, step: object) -> "Caller":
        """Return the caller with a key of its own, for one of an operation's several writes."""
        return replace(self, key=snapshot_id(self.key, step))

    def propose(self, proposal: Body, ref: str = "") -> Committed:
        """Send a proposal to the board, and wait for its commit."""
        self.runtime.open_board()
        send = Send(board.ADDRESS, proposal, ref, id=self.key)
        return self.kernel.ask(self.me, send).open(Committed)

    def earlier_outcome(self) -> Committed | None:
        """For a repeat, return what came of the first call's proposal, whatever changed since."""
        if not self.already_committed:
            return None
        self.runtime.open_board()
        return self.kernel.wait_for_answer(self.key).open(Committed)

    def tell_user_files(self, request: FileRequest, run: str = "") -> Envelope:
        """Send a request to the actor for people's files, and return its answer."""
        return self.kernel.ask(self.me, Send(ADDRESS, request, run=run, id=self.key))

    def ask_user_files(self, request: FileRequest, result: type[T], run: str = "") -> T:
        """Send a request to the actor for people's files, and load its result."""
        reply = self.tell_user_files(request, run)
        return documents.load(self.store, reply.open(Finished).result, result)

    def authorise_read(self, area: str, run: str, ref: str) -> None:
        """Refuse unless the caller's card may read `area`, and leave a record either way."""
        self._keep_blind(run)
        try:
            documents.check_may_read(self.me, run, area)
        except Error as error:
            self.refuse(error, area, run)
        self.kernel.submit(self.me, [Note("read", area, "", ref, run)])

    def folder(self, name: str, *, must_exist: bool = True) -> Path:
        return user_folder(self.runtime.home, name, must_exist=must_exist)

    @contextmanager
    def repository(self, name: str) -> Generator[Path]:
        """Yield a folder, or the home's clone of a git URL, which stays as it is in the block."""
        if not git.is_url(name) or "\0" in name:
            yield self.folder(name)
            return
        with fresh_clone(self.runtime.home, name) as clone:
            yield clone
