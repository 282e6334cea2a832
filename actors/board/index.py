"""The layout of the board's index, in which each key leads to the id of a task or a lesson.

A key is a prefix and then a number, so whatever shares a prefix is listed oldest first. The
constants and most of the functions here give prefixes.
"""

from typing import NamedTuple

import xxhash

from ...storage.db.database import numbered
from .tasks.definition import PRIORITIES
from .tasks.records import Task
from .tasks.states import HELD, MOVES

ALL_PROJECTS = "*"
# Beside these two, there is a list for each status.
UNARCHIVED = "all"
ARCHIVED = "archived"

ALL_HELD = "held|"
MERGING = "landing|"
OFFERED = "offered|"
READY = "ready|"
WOKEN_GOALS = "woken|"
_NO_DEADLINE = 10**12


def listed(name: str, project: str) -> str:
    """The prefix of a project's tasks in one list: a status, `UNARCHIVED` or `ARCHIVED`."""
    return f"{name}|{project}|"


def goals(project: str) -> str:
    return f"goal|{project}|"


def children(task_id: str) -> str:
    return f"under|{task_id}|"


def dependents(task_id: str) -> str:
    return f"after|{task_id}|"


def early_starters(task_id: str) -> str:
    """The prefix of the tasks that started from this one's work before it was accepted."""
    return f"upon|{task_id}|"


def held_by(agent: str) -> str:
    return f"{ALL_HELD}{agent}|"


def holder_in(key: str) -> str:
    """Return the agent that a key under `ALL_HELD` names."""
    return key.split("|")[1]


def lessons(scope: str) -> str:
    """The prefix of a scope's lessons. It holds a hash, since a path can be longer than a key."""
    return f"lesson|{xxhash.xxh3_64_hexdigest(scope.encode(errors='replace'))}|"


class Lane(NamedTuple):
    """A project's ready tasks that wait for the same agent or type of agent, most urgent first.

    A task that must wait thus holds up no task that another agent could take.
    """

    project: str
    name: str

    @classmethod
    def of_key(cls, key: str) -> "Lane":
        _, project, name, _ = key.split("|")
        return cls(project, name)

    @property
    def prefix(self) -> str:
        return f"{READY}{self.project}|{self.name}|"

    @property
    def end(self) -> str:
        """A position under `READY` that lies after all of this lane's keys."""
        return f"{self.project}|{self.name}|~"


def keys_of(task: Task) -> set[str]:
    """Return all the keys that the task, as it is now, must have in the index."""
    prefixes = [*_lists_of(task), *_links_of(task), *_queues_of(task)]
    number = numbered(task.meta.number)
    return {prefix + number for prefix in prefixes}


def counted_list(key: str) -> tuple[str, str] | None:
    """Return the project and the list that `key` is in, if the project counts that list."""
    name, project, *_ = key.split("|")
    if (name in MOVES or name == ARCHIVED) and project != ALL_PROJECTS:
        return project, name
    return None


def _lists_of(task: Task) -> list[str]:
    projects = (task.project, ALL_PROJECTS)
    prefixes: list[str] = []
    if not task.is_internal:
        names = [ARCHIVED] if task.meta.archived else [task.display_status, UNARCHIVED]
        prefixes += [listed(name, project) for name in names for project in projects]
    if task.is_goal and not task.meta.archived:
        prefixes += [goals(project) for project in projects]
    return prefixes


def _links_of(task: Task) -> list[str]:
    prefixes = [dependents(id) for id in task.definition.depends_on]
    prefixes += [early_starters(id) for id in task.code.early_start_trees]
    if task.hierarchy.parent:
        prefixes.append(children(task.hierarchy.parent))
    return prefixes


def _queues_of(task: Task) -> list[str]:
    prefixes: list[str] = []
    if task.status in HELD:
        prefixes.append(held_by(task.holder))
    if task.code.merging and task.status != "paused":
        prefixes.append(f"{MERGING}{task.project}|")
    if task.status != "pending":
        return prefixes
    if task.goal_state:
        if task.goal_state.needs_commander(task.open_children):
            prefixes.append(WOKEN_GOALS)
    elif task.routing.offer:
        prefixes.append(OFFERED)
    elif not task.open_children:
        prefixes.append(_position_in_lane(task))
    return prefixes


def _position_in_lane(task: Task) -> str:
    lane = Lane(task.project, f"@{task.meant_for}" if task.meant_for else task.needed_type)
    rank = PRIORITIES.index(task.definition.priority)
    deadline = numbered(int(task.definition.deadline or _NO_DEADLINE))
    return f"{lane.prefix}{rank}{deadline}"
