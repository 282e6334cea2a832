"""Recorded or scripted replies, one JSON object a line."""

import json
import os
import threading
from pathlib import Path
from typing import Any

import msgspec

from ...storage.content.contexts import Call
from ...storage.errors import explain
from ..kernel.effects import Job
from .base import ModelError, NoReply, Reply, Request, Usage, parsed_arguments

MAX_LINE = 32_000_000


class ScriptedCall(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    args: dict[str, Any] | str = {}  # Text stands for arguments exactly as a model wrote them.


class Line(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    agent: str
    branch: str = "main"
    turn: int | None = None  # By default, the one after this agent's last.
    text: str = ""
    calls: list[ScriptedCall] = []
    cut: bool = False
    usage: Usage = Usage()
    refusal: str = ""
    standby: bool = False  # It is for any branch and turn that has no line of its own.
    if_told: str = ""  # A standby line fits only an agent that has been told this text.

    def stands_in_for(self, role: str, request: Request) -> bool:
        """Whether it fits that role's request, in which all of its calls must be allowed."""
        is_allowed = all(call.name in request.allowed for call in self.calls)
        told = (message.text for message in request.messages if message.role == "user")
        is_told = not self.if_told or any(self.if_told in text for text in told)
        return self.agent.lower() == role and is_allowed and is_told


def _speaker(job: Job) -> tuple[str, str]:
    return job.owner.card.role, job.owner.branch or "main"


class Replay:
    """A reply is found by who asks and on which turn, so parallel agents and restarts agree."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._lines: dict[tuple[str, str, int], Line] = {}
        self._standbys: list[Line] = []
        turns: dict[tuple[str, str], int] = {}
        number = 0
        try:
            with open(path, encoding="utf-8-sig") as file:
                while text := file.readline(MAX_LINE + 1):
                    number += 1
                    if len(text) > MAX_LINE:
                        raise ValueError(f"it has more than {MAX_LINE:,} characters")
                    if not text.strip():
                        continue
                    line = msgspec.convert(json.loads(text), Line)
                    if line.standby:
                        self._standbys.append(line)
                    else:
                        who = line.agent.lower(), line.branch.lower()
                        next_turn = turns.get(who, -1) + 1
                        turns[who] = next_turn if line.turn is None else line.turn
                        self._lines[*who, turns[who]] = line
        except (OSError, UnicodeError) as error:
            raise ModelError(f"The replies in {path} cannot be read: {explain(error)}") from error
        except (ValueError, msgspec.ValidationError, RecursionError) as error:
            raise ModelError(f"Line {number} of {path} is not a valid reply: {error}") from error

    def complete(self, request: Request, job: Job) -> Reply:
        role, branch = _speaker(job)
        standbys = (line for line in self._standbys if line.stands_in_for(role, request))
        line = self._lines.get((role, branch, request.turn)) or next(standbys, None)
        if line is None:
            name = Path(self._path).name
            raise NoReply(f"{name} has no reply {request.turn + 1} for the {role} on {branch}.")
        calls = (
            Call("", call.name, call.args if isinstance(call.args, str) else json.dumps(call.args))
            for call in line.calls
        )
        return Reply(line.text, tuple(calls), cut=line.cut, usage=line.usage, refusal=line.refusal)


_recording = threading.Lock()


def record(path: str, request: Request, reply: Reply, job: Job) -> None:
    calls = [ScriptedCall(c.name, parsed_arguments(c) or c.arguments) for c in reply.calls]
    role, branch = _speaker(job)
    line = Line(
        agent=role,
        branch=branch,
        turn=request.turn,
        text=reply.text,
        calls=calls,
        cut=reply.cut,
        usage=reply.usage,
        refusal=reply.refusal,
    )
    with _recording, open(path, "ab") as file:
        file.write(msgspec.json.encode(line) + b"\n")
        file.flush()
        os.fsync(file.fileno())
