"""What an operation is, and who carries it out for whom."""

import functools
import typing
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

import msgspec

from ...actors.desk import desk
from ...actors.desk.errands import Errand, Finished
from ...actors.kernel import documents
from ...actors.kernel.envelope import Body, Envelope
from ...actors.kernel.instructions import Note, Send
from ...actors.kernel.kernel import Kernel
from ...actors.kernel.records import Registration
from ...actors.runs.records import RUNS, Run
from ...storage.errors import Error
from ...storage.store import Store
from ..assembly import Runtime

T = TypeVar("T")


class Operation(msgspec.Struct, Generic[T], frozen=True, forbid_unknown_fields=True):
    WAKES: ClassVar[bool] = False  # It sets a run's paid work going.

    def perform(self, caller: "Caller") -> T:
        raise NotImplementedError

    @classmethod
    @functools.cache
    def result_type(cls) -> object:
        return typing.get_type_hints(cls.perform)["return"]


@dataclass(frozen=True)
class Caller:
    runtime: Runtime
    me: Registration
    key: str  # A repeat of a call with the same key changes nothing more.

    @property
    def store(self) -> Store:
        return self.runtime.store

    @property
    def kernel(self) -> Kernel:
        return self.runtime.kernel

    def perform(self, operation: Operation[T]) -> T:
        return operation.perform(self)

    def run(self, prefix: str) -> Run:
        with self.store.read() as txn:
            return RUNS.find(txn, prefix, "run")

    def ask(self, to: str, body: Body, run: str = "", ref: str = "") -> Envelope:
        self.kernel.wake(run)
        return self.kernel.ask(self.me, Send(to, body, ref, run=run, id=self.key))

    def errand(self, errand: Errand, result: type[T], run: str = "") -> T:
        reply = self.kernel.ask(self.me, Send(desk.ADDRESS, errand, run=run, id=self.key))
        return documents.load(self.store, reply.open(Finished).result, result)

    def reads(self, area: str, run: str, ref: str) -> None:
        """Pass the gate for content of `area`, and leave a record of it."""
        allowed = self.me.card.may_read(area)
        self.kernel.submit(self.me, [Note("read" if allowed else "refused", area, "", ref, run)])
        if not allowed:
            raise Error(f"The card of {self.me.address} does not let it read {area}.")

    def folder(self, name: str, *, exists: bool = True) -> Path:
        path = Path(name).resolve()
        if exists and not path.is_dir():
            raise Error(f"There is no folder {name}.")
        if path.is_relative_to(self.runtime.home):
            raise Error(f"{name} is in Folkmoot's own home.", "Name another folder.")
        return path
