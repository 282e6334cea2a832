"""Filing tasks, and waiting for them."""

import itertools

from folkmoot.runtime.client import Client

from .script import Script, call

_NUMBERS = itertools.count(1)


def finish(summary="Done. Source: the task", confidence=0.9, **more):
    return call("finish", summary=summary, confidence=confidence, **more)


def verdict(verdict="approved", text="Because.", confidence=0.9):
    return call("verdict", verdict=verdict, text=text, confidence=confidence)


def answer(text):
    return call("answer", text=text)


def saying(by_worker):
    """Replies by `TASK-AGENT`. A list among them is one reply with several calls."""
    script = Script()
    for who, replies in by_worker.items():
        role = "commander" if who.endswith("-commander") else "generalist"
        for reply in replies:
            script.say(f"{role}/{who}", *(reply if isinstance(reply, list) else [reply]))
    return script


class Project:
    """A new one, in a folder of its own. `who` is a client, by default the owner's."""

    def __init__(self, service, script=None, **fields):
        self.service, self.id = service, f"p{next(_NUMBERS)}"
        (folder := service.fm.folder / self.id).mkdir()
        self.folder, self.path = folder, f"/api/projects/{self.id}/tasks"
        if script:
            fields["model"] = script.save(service.fm.folder / f"{self.id}.jsonl")
        service.api.post("/api/projects", id=self.id, path=str(folder), **fields)

    def add(self, id="", who=None, **fields):
        return (who or self.service.api).post(
            self.path, **{"id": id, "title": f"Do {id}"} | fields
        )["id"]

    def get(self, id, rest="", **query):
        return self.service.api.get(f"{self.path}/{id}{rest}", **query)

    def post(self, id, action, who=None, **fields):
        return (who or self.service.api).post(f"{self.path}/{id}/{action}".rstrip("/"), **fields)

    def move(self, id, status, who=None, **fields):
        return self.post(id, "status", who, status=status, **fields)

    def entries(self, id, kind):
        return self.get(id, f"/{kind}", limit=1000)["items"]

    def until(self, id, status, **facts):
        """The task, once it is so."""
        with self.service.stream(type="task.*") as events:
            while not {"status": status, **facts}.items() <= (task := self.get(id)).items():
                trouble = task["status"] == "escalated" != status
                assert not trouble, task["reason"]
                next(events)
        return task


def offers(agent: Client):
    """The tasks and rounds that it has been offered since it was last asked."""
    found = agent.receive(0)
    agent.acknowledge(*found)
    return [(m.data["task"], m.data["round"]) for m in found if m.topic == "offer"]


def frame(*must_haves, confidence=0.9, questions=()):
    return call(
        "frame",
        goal="Explain the shop.",
        intent="Newcomers are lost.",
        end_state="They are not.",
        must_haves=must_haves or ["The prices."],
        constraints=[],
        ambiguity=0.7,
        confidence=confidence,
        questions=questions,
    )


def part(id, *covers, **fields):
    usual = {"title": f"Do {id}", "description": f"Do {id} well.", "type": "data", "risk": "low"}
    return {"id": id, "covers": covers} | usual | fields


def plan(*tasks, reason="To begin with.", **fields):
    return call("plan", reason=reason, tasks=tasks, **fields)


def shown(text):
    """Work that is its own evidence for its first must-have."""
    return finish(text, evidence=[{"must_have": 1, "quote": text}])


KEEP = call("keep_plan", weaknesses="It is short.")
REPORT = call("report", text="All is there.", review="It is terse.", confidence=0.9)
