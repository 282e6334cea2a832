"""The real runtime and HTTP application in this process, with a caller for each card and level.

It has a project and a run whose meeting is open. The pm's scripted replies are none at all.
"""

import asyncio
import gc
import json
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from urllib.parse import urlencode

import access_rules as rules
from folkmoot.actors.kernel.envelope import new_id
from folkmoot.actors.kernel.records import ACTORS
from folkmoot.runtime.config import cards, merging, settings
from folkmoot.runtime.connection.local import LocalConnection
from folkmoot.runtime.http import server
from folkmoot.runtime.http.app import Api
from folkmoot.runtime.http.guard import Guard
from folkmoot.runtime.http.sessions import Sessions
from folkmoot.runtime.operations.catalog import OPERATIONS, build
from folkmoot.runtime.service.metrics import Metrics
from msgspec import inspect
from support.files import write
from support.script import Script

SETTINGS = "[service]\nrate = 1000000\n[tests]\nbaseline = false\n[sandbox]\nenabled = false\n"


@dataclass
class Caller:
    name: str
    rule: str  # Its name in the rules.
    address: str = ""
    token: str = ""

    def within(self, who):
        return self.rule in who or self.name in who


def refuses(code, detail):
    return code in ("unauthenticated", "denied") or "does not hold task" in detail


class World(ExitStack):
    def __init__(self, folder, loop):
        super().__init__()
        self._loop, self._folder, self._turn = loop, folder, 0

    def __enter__(self):
        home = write(self._folder / "home", {"folkmoot.toml": SETTINGS})
        repo = str(write(self._folder / "repo", {"README.md": "Hello.\n"}))
        self._link = LocalConnection(home)
        self.callback(self._link.close)
        self.runtime = runtime = self._link.try_to_own().runtime
        self.callers = [Caller("stranger", "stranger")]
        for card in sorted(rules.CARDS):
            self._register(card, card)
        for level in sorted(rules.LEVELS):
            token = self.do("AddUser", name=level, level=level).token
            self.callers.append(Caller(f"human://{level}", level, f"human://{level}", token))
        self.holder = self._register("holder", {"role": "worker", "temperament": {"tasks": 999}})
        self.callers += [Caller(name, name, self.holder) for name in ("badge", "stray")]

        self.do("AddProject", id="app", path=repo)
        model = Script().save(self._folder / "replies.jsonl")
        self.run = self.do("StartRun", requirement="Greet.", repo=repo, model=model).run
        while not (step := self.do("Follow", run=self.run)).settled:
            pass
        self.meeting, self.snapshot = step.view.meeting, step.view.branches[0].snapshot
        self.goal, self.repo = self.do("StartGoal", text="Improve it.", project="app").id, repo

        self.held_task()
        found = merging.load(runtime.store, home, home, settings.Overrides())[0]
        metrics, owner = Metrics(runtime), self.registration("human://owner")
        parts = runtime, Guard(Sessions(runtime, owner, ""), found, metrics), metrics, 15

        async def make():
            return server.application(*parts), Api(*parts).app().routes

        self._app, self.routes = self._loop.call(make)
        gc.freeze()  # Or thousands of requests would have the collector walk every import.
        self.callback(gc.unfreeze)
        return self

    def _register(self, name, card):
        added = self.do("AddAgent", id=f"a-{name}", card=card)
        self.callers.append(Caller(name, name, added.id, added.token))
        return added.id

    def do(self, operation, as_agent="", **fields):
        """As an owner."""
        built = build(OPERATIONS[operation], fields, strict=False)
        return self._link.try_to_own().perform(built, new_id(), as_agent)

    def registration(self, who):
        """Of an address, or of a caller with a token."""
        if isinstance(who, Caller):
            return self.runtime.task_tokens.holder(who.token) or self.registration(who.address)
        with self.runtime.store.read() as txn:
            return ACTORS.get(txn, who)

    def divided(self, who):
        """The callers that a rule refuses, and those that it allows.

        Those with the very same role and rights, and so the same outcome, take turns.
        """
        twins, self._turn = defaultdict(list), self._turn + 1
        for caller in self.callers:
            card = caller.rule in rules.CARDS and cards.shipped(caller.rule)
            rights = card and (card.role, card.capabilities, card.reads, card.sends)
            twins[caller.within(who), repr(rights or caller.name)].append(caller)
        asked = [same[self._turn % len(same)] for same in twins.values()]
        return [c for c in asked if not c.within(who)], [c for c in asked if c.within(who)]

    def held_task(self):
        """A new one, which the holder has claimed, and which the badge is now for."""
        task = self.do("AddTask", project="app", title="Look into it", type="odd").id
        self.do("ClaimTask", self.holder, project="app", task=task)
        for caller, own in zip(self.callers[-2:], (task, "another"), strict=True):
            badge = self.runtime.task_tokens.issued(self.registration(self.holder), own)
            caller.token = self.enter_context(badge)
        return task

    def ask_all(self, callers, method, path, fields):
        """The status and the body that each gets. `fields` makes those of a caller."""

        async def every():
            return await asyncio.gather(*(self._ask(c, method, path, fields(c)) for c in callers))

        return self._loop.call(every)

    async def _ask(self, caller, method, path, fields):
        posts, sent, over = method == "POST", [], asyncio.Event()
        headers = {"host": "localhost", "accept": "application/json, text/event-stream"}
        headers |= {"content-type": "application/json"}
        headers |= {"authorization": f"Bearer {caller.token}"} if caller.token else {}
        body = [{"type": "http.request", "body": json.dumps(fields).encode() * posts}]
        scope = {
            "type": "http",
            "method": method,
            "scheme": "http",
            "path": path,
            "query_string": b"" if posts else urlencode(fields).encode(),
            "headers": [(name.encode(), value.encode()) for name, value in headers.items()],
            "client": ("127.0.0.1", 0),
            "server": ("localhost", 80),
        }

        async def receive():
            if body:
                return body.pop()
            await over.wait()
            return {"type": "http.disconnect"}

        async def send(message):
            sent.append(message)
            if message.get("body"):  # Of a stream, the beginning will do.
                over.set()

        await self._app(scope, receive, send)
        return sent[0]["status"], b"".join(message.get("body", b"") for message in sent)


def sample(kind, known):
    """Valid fields for a struct: those of `known` that it has, and anything for the required."""
    fields = inspect.type_info(kind).fields
    wanted = (field for field in fields if field.required or field.encode_name in known)
    return {field.encode_name: known.get(field.encode_name, _any(field.type)) for field in wanted}


def _any(kind):
    match kind:
        case inspect.Metadata():
            return _any(kind.type)
        case inspect.StructType():
            return sample(kind.cls, {})
        case inspect.LiteralType():
            return kind.values[-1]
        case inspect.IntType() | inspect.FloatType():
            return 1
        case inspect.ListType() | inspect.VarTupleType():
            return [_any(kind.item_type)]
        case inspect.DictType():
            return {}
        case _:
            return "nothing"
