"""Schedules that file tasks."""

from typing import Annotated

from msgspec import Meta

from ....actors.board import messages as m
from ....actors.board.records import SCHEDULES, Schedule
from ....actors.board.tasks.definition import GENERAL, Word
from ....storage.errors import NotFound
from ..base import Caller, Operation
from ..edits import Seen, guarded_edit
from ..paging import Page, Paged, page_by_position
from .definitions import Given
from .projects import load_project


class ListSchedules(Paged[Schedule], frozen=True):
    """List the schedules that file tasks."""

    ROUTE = "GET /api/schedules"
    NEEDS = "view"

    def perform(self, caller: Caller) -> Page[Schedule]:
        with caller.store.read() as txn:
            return page_by_position(self, SCHEDULES.values(txn))


class AddSchedule(Operation[Schedule], Given, frozen=True, kw_only=True):
    """File a task on a cron schedule."""

    ROUTE = "POST /api/schedules"
    NEEDS = "manage"
    id: Word
    cron: Annotated[str, Meta(min_length=1, max_length=100)]
    zone: Word = "UTC"
    project: Word = GENERAL
    template: Word = ""

    def perform(self, caller: Caller) -> Schedule:
        project = load_project(caller, self.project)
        definition, pipeline = self.resolve(caller, project, self.template)
        put = m.PutSchedule(
            id=self.id,
            project=project.id,
            cron=self.cron,
            zone=self.zone,
            terms=definition,
            pipeline=pipeline,
        )
        id = caller.propose(put).id
        with caller.store.read() as txn:
            return SCHEDULES.find(txn, id, "schedule")


class RemoveSchedule(Operation[m.Committed], frozen=True):
    """Remove a schedule."""

    ROUTE = "DELETE /api/schedules/{id}"
    NEEDS = "manage"
    id: Word
    seen: Seen = {}

    def perform(self, caller: Caller) -> m.Committed:
        id = self.id.strip().lower()

        def read(caller: Caller) -> Schedule:
            with caller.store.read() as txn:
                schedule = SCHEDULES.get(txn, id)
            if not schedule:
                raise NotFound(f"There is no schedule {id!r}.")
            return schedule

        with guarded_edit(caller, f"the schedule {id}", self.seen, read):
            return caller.propose(m.PutSchedule(id=id))
