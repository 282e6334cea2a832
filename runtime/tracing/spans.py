"""A finished span, the ids that tie spans together, and the attributes that several kinds have."""

from dataclasses import dataclass, field

import xxhash

from ...actors.kernel.envelope import Facts
from ...actors.settings.run import TASK_SCOPE_PREFIX

Attributes = dict[str, str | int | float | list[str]]
OUTCOME = "folkmoot.outcome"


@dataclass
class Span:
    name: str
    attributes: Attributes = field(default_factory=Attributes)
    error: str = ""  # Its `error.type`: a word from the code, and never anyone's text.
    message: str = ""  # The error's text, which counts as content.
    is_client: bool = False  # It waits for another program or a server.
    began: float = 0
    ended: float = 0
    trace: int = 0
    id: int = 0
    parent: int = 0  # 0 for the root.


def task_subject(task: str) -> str:
    """Return a task's subject. A trace's subject is what it is about: a run's id, or this."""
    return TASK_SCOPE_PREFIX + task


def task_of(subject: str) -> str:
    """Return the id of the task that a trace is about, or "" for a run."""
    return subject.removeprefix(TASK_SCOPE_PREFIX) if subject.startswith(TASK_SCOPE_PREFIX) else ""


def subject_of(run: str, address: str) -> str:
    """Return the subject that an actor of a run or of a task's scope works on, or "".

    Subtasks share their parent's scope, so a worker's task is taken from its address.
    """
    if not run.startswith(TASK_SCOPE_PREFIX):
        return run
    _, in_scope, task = address.partition(f"/{run}/")
    return task_subject(task) if in_scope else ""


def trace_id(subject: str, created: float) -> int:
    """The time tells apart tasks of the same id in two data directories."""
    return xxhash.xxh3_128_intdigest(f"{subject}|{created!r}".encode())


def span_id(trace: int, audit_number: int, key: str) -> int:
    """A span that is sent again after a crash has the same id."""
    return xxhash.xxh3_64_intdigest(f"{trace}|{audit_number}|{key}".encode())


def of_subject(subject: str) -> Facts:
    task = task_of(subject)
    return {"folkmoot.task.id": task} if task else {"folkmoot.run.id": subject}


def agent_name(address: str) -> str:
    """An address begins with the name of a role, a built-in worker or an attached agent."""
    return address.partition("/")[0]


def of_agent(name: str, address: str) -> Facts:
    return {"gen_ai.agent.name": name, "gen_ai.conversation.id": address}


def of_tool(name: str) -> Facts:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.type": "function",
    }
