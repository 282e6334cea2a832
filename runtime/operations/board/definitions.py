"""A task's definition as a caller gives them, where what is left out stays as it is."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from ....actors.board.records import Project
from ....actors.board.tasks.definition import (
    Line,
    Lines,
    Pipeline,
    Priority,
    Prose,
    Risk,
    TaskDefinition,
    Time,
    Word,
    Words,
)
from ...config import workflows
from ..base import Caller


class Given(msgspec.Struct, frozen=True, kw_only=True):
    title: Annotated[str, Meta(max_length=300)] | None = None
    description: Prose | None = None
    goal: Line | None = None
    intent: Line | None = None
    end_state: Line | None = None
    constraints: Lines | None = None
    must_haves: Lines | None = None
    verify: Lines | None = None
    type: (
        Annotated[
            str,
            Meta(
                max_length=100,
                description="code, research, data, docs, review, a pipeline's name, or your own.",
            ),
        ]
        | None
    ) = None
    risk: Risk | None = None
    priority: Priority | None = None
    deadline: Time | None = None
    estimate: Annotated[float, Meta(ge=0, le=10**7, description="In minutes.")] | None = None
    assignee: Word | None = None
    depends_on: Words | None = None
    about: Word | None = None
    stages: Words | None = None
    tags: Words | None = None
    retries: Annotated[int, Meta(ge=0, le=20)] | None = None

    @property
    def values(self) -> dict[str, Any]:
        """The fields that the caller has not left out."""
        fields = {name: getattr(self, name) for name in Given.__struct_fields__}
        return {name: value for name, value in fields.items() if value is not None}

    def resolve(
        self, caller: Caller, project: Project, template: str
    ) -> tuple[TaskDefinition, Pipeline | None]:
        """Return the definition, over the template's, and the pipeline that its type names."""
        home = caller.runtime.home
        base = workflows.template(home, project.path, template) if template else TaskDefinition()
        definition = replace(base, **self.values)
        return definition, workflows.pipeline_for(home, project, definition.type)
