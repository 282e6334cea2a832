"""Reading, editing and retiring lessons and skills."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ....actors.agents import skills as skill_format
from ....actors.agents.control_tools.board_tools import Finding
from ....actors.agents.skills import FILE, SkillKind, SkillStatus
from ....actors.board import messages as m
from ....actors.board.briefing import lessons, promotion
from ....actors.board.briefing.lessons import LESSONS, Lesson, LessonState
from ....actors.board.records import PROJECTS
from ....actors.board.tasks.definition import Line, Word
from ....actors.kernel.instructions import Announce
from ....actors.tools.files import version_of
from ....storage.content import search
from ....storage.db.database import Txn
from ....storage.errors import Conflict, NotFound
from ....storage.text import folded
from ...config import skills, toml
from ..base import Caller, Operation
from ..edits import Seen, guarded_edit
from ..paging import Page, Paged, page_by_position, page_by_rank
from .projects import find_project, let_board_catch_up, load_project


class LessonView(msgspec.Struct, frozen=True):
    id: str
    number: int
    where: str  # A project, a directory that is none, or nothing if it holds everywhere.
    kind: Finding
    text: str
    origins: list[str]
    confidence: float
    state: LessonState
    helped: int
    failed: int
    proven: bool
    skill: str
    updated: float


def _lesson_views(txn: Txn, records: list[Lesson]) -> list[LessonView]:
    project_ids = {p.path: p.id for p in PROJECTS.values(txn) if p.path and p.state != "deleted"}
    copied = set(LessonView.__struct_fields__) - {"where", "proven"}
    return [
        LessonView(
            **{name: getattr(lesson, name) for name in copied},
            where=project_ids.get(lesson.scope, lesson.scope),
            proven=promotion.is_proven(lesson),
        )
        for lesson in records
    ]


def _find_lesson(txn: Txn, id: str) -> Lesson:
    lesson = LESSONS.get(txn, id.strip().lower())
    if not lesson:
        raise NotFound(f"There is no lesson {id!r}.", "See `folkmoot lesson list`.")
    return lesson


class ListLessons(Paged[LessonView], frozen=True, kw_only=True):
    """List what has been learned, newest first."""

    ROUTE = "GET /api/lessons"
    NEEDS = "view"
    project: Annotated[str, Meta(max_length=100, description="Those that hold in it.")] = ""
    state: Literal["", LessonState] = ""
    text: Annotated[str, Meta(max_length=500, description="Words that it must have.")] = ""

    def perform(self, caller: Caller) -> Page[LessonView]:
        let_board_catch_up(caller)
        stems = set(search.stems(self.text))
        with caller.store.read() as txn:
            scope = find_project(txn, self.project).lesson_scope if self.project else ""
            candidates = lessons.in_scope(txn, scope) if scope else LESSONS.values(txn)
            fitting = (
                lesson
                for lesson in candidates
                if self.state in ("", lesson.state) and stems.issubset(lesson.words)
            )
            page = page_by_rank(self, fitting, lambda lesson: -lesson.number)
            return Page(_lesson_views(txn, page.items), page.next)


class ShowLesson(Operation[LessonView], frozen=True):
    """Show a lesson."""

    ROUTE = "GET /api/lessons/{lesson}"
    NEEDS = "view"
    lesson: Word

    def perform(self, caller: Caller) -> LessonView:
        with caller.store.read() as txn:
            return _lesson_views(txn, [_find_lesson(txn, self.lesson)])[0]


class AddLesson(Operation[LessonView], frozen=True):
    """Add a lesson, for a project or for everywhere."""

    ROUTE = "POST /api/lessons"
    NEEDS = "manage"
    text: Line
    kind: Finding = "best_practice"
    project: Word = ""

    def perform(self, caller: Caller) -> LessonView:
        scope = load_project(caller, self.project).lesson_scope if self.project else ""
        committed = caller.propose(m.PutLesson(scope=scope, text=self.text, kind=self.kind))
        return ShowLesson(committed.id).perform(caller)


class ChangeLesson(Operation[LessonView], frozen=True):
    """Edit a lesson, retire it, or make it active again."""

    ROUTE = "POST /api/lessons/{lesson}"
    NEEDS = "manage"
    lesson: Word
    text: Line | None = None
    kind: Finding | None = None
    state: Literal["active", "retired"] | None = None
    seen: Seen = {}

    def perform(self, caller: Caller) -> LessonView:
        id = ShowLesson(self.lesson).perform(caller).id
        with guarded_edit(caller, f"lesson {id}", self.seen, ShowLesson(id).perform):
            caller.propose(m.PutLesson(id=id, text=self.text, kind=self.kind, state=self.state))
        return ShowLesson(id).perform(caller)


class SkillView(msgspec.Struct, frozen=True):
    name: str
    description: str
    status: Literal[SkillStatus, "broken"]
    kind: str
    folder: str
    at_home: bool  # A repository's own is changed there.
    problem: str
    text: str = ""
    version: str = ""  # Of that text.


def _skill_view(name: str, on_disk: skills.SkillFolder) -> SkillView:
    skill = on_disk.skill
    return SkillView(
        name=name,
        description=skill.description if skill else "",
        status=skill.status if skill else "broken",
        kind=skill.kind if skill else "",
        folder=str(on_disk.folder),
        at_home=on_disk.at_home,
        problem=on_disk.problem,
    )


def _skills(caller: Caller, project: str = "") -> dict[str, skills.SkillFolder]:
    """Return the home's skills, and those of `project` if one is named."""
    directory = load_project(caller, project).path if project else ""
    return skills.discover(caller.runtime.home, directory)


class ListSkills(Paged[SkillView], frozen=True, kw_only=True):
    """List the data directory's skills and, given a project, those of its repository too."""

    ROUTE = "GET /api/skills"
    NEEDS = "view"
    project: Word = ""

    def perform(self, caller: Caller) -> Page[SkillView]:
        on_disk = _skills(caller, self.project)
        return page_by_position(self, (_skill_view(name, each) for name, each in on_disk.items()))


class ShowSkill(Operation[SkillView], frozen=True):
    """Show a skill, with the text of its SKILL.md."""

    ROUTE = "GET /api/skills/{skill}"
    NEEDS = "view"
    skill: Word
    project: Word = ""

    def perform(self, caller: Caller) -> SkillView:
        name = folded(self.skill)
        on_disk = _skills(caller, self.project).get(name)
        if not on_disk:
            raise NotFound(f"There is no skill {name!r}.", "See `folkmoot skill list`.")
        file = on_disk.folder / FILE
        readable = on_disk.skill or (on_disk.at_home and file.is_file())
        text = toml.read_text(file) if readable else ""
        view = _skill_view(name, on_disk)
        return msgspec.structs.replace(view, text=text, version=version_of(text.encode()))


class PutSkill(Operation[SkillView], frozen=True):
    """Add a skill to the data directory, or change its status. Given the `version` seen, it
    replaces the text of one."""

    ROUTE = "POST /api/skills/{skill}"
    NEEDS = "manage"
    skill: Word
    text: Annotated[str, Meta(max_length=skill_format.MAX_SKILL)] = ""
    status: SkillStatus | None = None
    seen: Seen = {}

    def perform(self, caller: Caller) -> SkillView:
        name = folded(self.skill)
        show = ShowSkill(name)
        if not caller.already_committed:
            with guarded_edit(caller, f"the skill {name}", self.seen, show.perform):
                self._write(caller, name)
            event = Announce("skill.changed", name, {"skill": name})
            caller.kernel.submit(caller.me, [event], caller.key)
        return show.perform(caller)

    def _write(self, caller: Caller, name: str) -> None:
        existing = _skills(caller).get(name)
        if not (existing or self.text):
            raise NotFound(
                f"The data directory has no skill {name!r}.", "A repository's own is changed there."
            )
        old_text = ShowSkill(name).perform(caller).text if existing else ""
        text = self.text or old_text
        skill_format.parse(text, name)
        if old_text not in ("", text) and "version" not in self.seen:
            raise Conflict(
                f"There is a skill {name} already.",
                "To replace it, add --replace, or give its `version` in `seen`.",
            )
        if self.status:
            text = skill_format.with_status(text, self.status)
        folder = existing.folder if existing else caller.runtime.home / "skills" / name
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f".{FILE}"
        partial.write_text(text, "utf-8")
        partial.replace(folder / FILE)


class PromoteLesson(Operation[SkillView], frozen=True):
    """Make a proven lesson a skill, as a draft."""

    ROUTE = "POST /api/lessons/{lesson}/skill"
    NEEDS = "manage"
    lesson: Word
    name: Word = ""
    kind: SkillKind = "principle"

    def perform(self, caller: Caller) -> SkillView:
        with caller.store.read() as txn:
            lesson = _find_lesson(txn, self.lesson)
        promotion.require_proven(lesson)
        name = folded(self.name) or promotion.default_skill_name(lesson)
        writer = caller.for_step("skill")
        if name in _skills(caller) and not writer.already_committed:
            raise Conflict(f"There is a skill {name} already.", "Give another name.")
        skill = PutSkill(name, promotion.draft_skill(lesson, name, self.kind)).perform(writer)
        caller.propose(m.PutLesson(id=lesson.id, skill=name))
        return skill
