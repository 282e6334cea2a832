"""Reading, editing and retiring lessons and skills."""

import re
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ....actors.agents import skills as standard
from ....actors.agents.control_tools.board_tools import Finding
from ....actors.agents.skills import FILE, SkillKind, SkillStatus
from ....actors.board import messages as m
from ....actors.board.briefing import lessons
from ....actors.board.briefing.lessons import LESSONS, PROVEN, Lesson, LessonState
from ....actors.board.records import PROJECTS, Line, Word
from ....actors.kernel.instructions import Announce
from ....actors.tools.files import version_of
from ....storage.content import search
from ....storage.db.database import Txn
from ....storage.errors import Conflict, Error, NotFound
from ....storage.text import folded, headline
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


def _views(txn: Txn, found: list[Lesson]) -> list[LessonView]:
    names = {p.path: p.id for p in PROJECTS.values(txn) if p.path and p.state != "deleted"}
    same = set(LessonView.__struct_fields__) - {"where", "proven"}
    return [
        LessonView(
            **{name: getattr(lesson, name) for name in same},
            where=names.get(lesson.scope, lesson.scope),
            proven=lesson.state == "active" and lesson.confidence >= PROVEN,
        )
        for lesson in found
    ]


class ListLessons(Paged[LessonView], frozen=True, kw_only=True):
    """List what has been learned, newest first."""

    ROUTE = "GET /api/lessons"
    NEEDS = "view"
    project: Annotated[str, Meta(max_length=100, description="Those that hold in it.")] = ""
    state: Literal["", LessonState] = ""
    text: Annotated[str, Meta(max_length=500, description="Words that it must have.")] = ""

    def perform(self, caller: Caller) -> Page[LessonView]:
        let_board_catch_up(caller)
        asked = set(search.stems(self.text))
        with caller.store.read() as txn:
            place = self.project and find_project(txn, self.project).lesson_scope
            found = lessons.in_scope(txn, place) if place else LESSONS.values(txn)
            fit = (x for x in found if self.state in ("", x.state) and asked <= {*x.words})
            items, following = page_by_rank(self, fit, lambda lesson: -lesson.number)
            return Page(_views(txn, items), following)


class ShowLesson(Operation[LessonView], frozen=True):
    """Show a lesson."""

    ROUTE = "GET /api/lessons/{lesson}"
    NEEDS = "view"
    lesson: Word

    def perform(self, caller: Caller) -> LessonView:
        with caller.store.read() as txn:
            if not (found := LESSONS.get(txn, self.lesson.strip().lower())):
                raise NotFound(
                    f"There is no lesson {self.lesson!r}.", "See `folkmoot lesson list`."
                )
            return _views(txn, [found])[0]


class AddLesson(Operation[LessonView], frozen=True):
    """Add a lesson, for a project or for everywhere."""

    ROUTE = "POST /api/lessons"
    NEEDS = "manage"
    text: Line
    kind: Finding = "best_practice"
    project: Word = ""

    def perform(self, caller: Caller) -> LessonView:
        place = self.project and load_project(caller, self.project).lesson_scope
        done = caller.propose(m.PutLesson(scope=place, text=self.text, kind=self.kind))
        return ShowLesson(done.id).perform(caller)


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


def _skill(name: str, found: skills.SkillFolder) -> SkillView:
    skill, where = found.skill, (str(found.folder), found.at_home, found.problem)
    if skill:
        return SkillView(name, skill.description, skill.status, skill.kind, *where)
    return SkillView(name, "", "broken", "", *where)


def _skills(caller: Caller, project: str) -> dict[str, skills.SkillFolder]:
    return skills.discover(caller.runtime.home, project and load_project(caller, project).path)


class ListSkills(Paged[SkillView], frozen=True, kw_only=True):
    """List the data directory's skills and, given a project, those of its repository too."""

    ROUTE = "GET /api/skills"
    NEEDS = "view"
    project: Word = ""

    def perform(self, caller: Caller) -> Page[SkillView]:
        found = _skills(caller, self.project).items()
        return Page(*page_by_position(self, (_skill(*item) for item in found)))


class ShowSkill(Operation[SkillView], frozen=True):
    """Show a skill, with the text of its SKILL.md."""

    ROUTE = "GET /api/skills/{skill}"
    NEEDS = "view"
    skill: Word
    project: Word = ""

    def perform(self, caller: Caller) -> SkillView:
        if not (found := _skills(caller, self.project).get(name := folded(self.skill))):
            raise NotFound(f"There is no skill {name!r}.", "See `folkmoot skill list`.")
        readable = found.skill or (found.at_home and (found.folder / FILE).is_file())
        text = toml.read_text(found.folder / FILE) if readable else ""
        return msgspec.structs.replace(
            _skill(name, found), text=text, version=version_of(text.encode())
        )


class PutSkill(Operation[SkillView], frozen=True):
    """Add a skill to the data directory, or change its status. Given the `version` seen, it
    replaces the text of one."""

    ROUTE = "POST /api/skills/{skill}"
    NEEDS = "manage"
    skill: Word
    text: Annotated[str, Meta(max_length=standard.MAX_SKILL)] = ""
    status: SkillStatus | None = None
    seen: Seen = {}

    def perform(self, caller: Caller) -> SkillView:
        name = folded(self.skill)
        if caller.repeated:
            return ShowSkill(name).perform(caller)
        with guarded_edit(caller, f"the skill {name}", self.seen, ShowSkill(name).perform):
            known = _skills(caller, "").get(name)
            if not (known or self.text):
                raise NotFound(
                    f"The data directory has no skill {name!r}.",
                    "A repository's own is changed there.",
                )
            was = ShowSkill(name).perform(caller).text if known else ""
            text = self.text or was
            standard.parse(text, name)
            if was not in ("", text) and "version" not in self.seen:
                raise Conflict(
                    f"There is a skill {name} already.",
                    "To replace it, add --replace, or give its `version` in `seen`.",
                )
            folder = known.folder if known else caller.runtime.home / "skills" / name
            folder.mkdir(parents=True, exist_ok=True)
            (new := folder / f".{FILE}").write_text(
                standard.with_status(text, self.status) if self.status else text, "utf-8"
            )
            new.replace(folder / FILE)
        caller.kernel.submit(
            caller.me, [Announce("skill.changed", name, {"skill": name})], caller.key
        )
        return ShowSkill(name).perform(caller)


class PromoteLesson(Operation[SkillView], frozen=True):
    """Make a proven lesson a skill, as a draft."""

    ROUTE = "POST /api/lessons/{lesson}/skill"
    NEEDS = "manage"
    lesson: Word
    name: Word = ""
    kind: SkillKind = "principle"

    def perform(self, caller: Caller) -> SkillView:
        lesson = ShowLesson(self.lesson).perform(caller)
        if not lesson.proven:
            said = f"{lesson.id} is {lesson.state}, with a confidence of {lesson.confidence:.2f}."
            raise Conflict(
                said, f"An active one is proven at {PROVEN}. Or write the skill yourself."
            )
        words = "-".join(search.keywords(lesson.text)[:4])[:64]
        name = folded(self.name) or re.sub("-$", "", words.lower())
        writer = caller.again("skill")
        if name in _skills(caller, "") and not writer.repeated:
            raise Conflict(f"There is a skill {name} already.", "Give another name.")
        if not standard.NAME.fullmatch(name):
            raise Error(
                f"{name!r} cannot be a skill's name.", "Use up to 64 letters, digits and -."
            )
        noted = {"status": "draft", "kind": self.kind, "lesson": lesson.id}
        head = {"name": name, "description": headline(lesson.text, 200), "metadata": noted}
        body = f"{lesson.text}\n\nLearned from {'; '.join(lesson.origins)}."
        made = PutSkill(name, standard.render(head, body)).perform(writer)
        caller.propose(m.PutLesson(id=lesson.id, skill=name))
        return made
